//! Starts a local control plane, runs the operator on it and applies a sample. Arguments go to the operator.

use std::process::{Command, ExitCode};

use fixture::{ControlPlane, Operator, Options, RUNTIME, Samples, documents, path, run, wait_until};

const NAMESPACE: &str = "nfd";
/// Makes this program the operator, so that the demo needs no second build.
const AS_OPERATOR: &str = "NFD_DEMO_AS_OPERATOR";

fn main() -> ExitCode {
    if std::env::var_os(AS_OPERATOR).is_some() {
        return nfd_operator::cli::main(std::env::args_os());
    }
    let binary = std::env::current_exe().expect("the demo knows its own path");
    let operator_says = |args: &[String]| run(Command::new(&binary).env(AS_OPERATOR, "").args(args), "");
    let flags: Vec<_> = std::env::args().skip(1).collect();

    println!("Starting etcd, kube-apiserver and kube-controller-manager on loopback…");
    let plane = ControlPlane::start(Options { crds: documents(&operator_says(&["crds".into()])), controllers: "*" });
    plane.create_namespace(NAMESPACE);
    ["nfd-master", "nfd-worker", "nfd-gc", "nfd-prune", "nfd-topology-updater"]
        .iter()
        .for_each(|it| drop(plane.token(NAMESPACE, it)));
    let kubeconfig = plane.kubeconfig_for(&plane.api.url, &plane.audited_admin_token(NAMESPACE, "demo"), NAMESPACE);

    let mut command = Operator::command(&binary, &kubeconfig, NAMESPACE);
    let settings = std::env::vars()
        .filter(|(name, _)| ["RUST_LOG", "OTEL_", "NFD_", "NODE_FEATURE_"].iter().any(|it| name.starts_with(it)));
    let mut operator = Operator::spawn(&plane.sandbox, command.envs(settings).env(AS_OPERATOR, "").args(flags));
    wait_until("the operator", || operator.process.exited().is_some() || operator.probe("/readyz").is_ok());
    if operator.process.exited().is_some() {
        eprint!("{}", operator.log());
        return ExitCode::FAILURE;
    }

    plane.api.create(NAMESPACE, &documents(include_str!("../deploy/samples/openshift.yaml"))[0]);
    let workers = path("apps/v1", "DaemonSet", NAMESPACE, "nfd-worker");
    wait_until("the install", || plane.api.find(&workers).is_some_and(|it| it["status"]["observedGeneration"] == 1));
    for kinds in ["nfd", "deployments,daemonsets,configmaps,networkpolicies"] {
        println!(
            "\n$ kubectl get {kinds}\n{}",
            run(plane.tool("kubectl").args(["get", kinds, "-n", NAMESPACE]), "").trim_end()
        );
    }
    println!("\n$ curl http://127.0.0.1:{}/metrics", operator.metrics_port);
    for (series, count) in Samples::parse(&operator.page()).0 {
        if series.starts_with("nfd_events_total") && count > 0.0 {
            println!("{series} {count}");
        }
    }
    println!(
        "\nThere is no kubelet and no node here, so no pods run and Available stays False.\nTo play, in another terminal:\n"
    );
    println!("  export KUBECONFIG={}", kubeconfig.display());
    println!("  alias kubectl={}", plane.tool("kubectl").get_program().display());
    println!("  tail -f {}", operator.process.log_file().display());
    println!("\nCtrl-C stops everything.");
    _ = RUNTIME.block_on(tokio::signal::ctrl_c());
    ExitCode::SUCCESS
}
