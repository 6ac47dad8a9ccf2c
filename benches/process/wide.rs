//! This operator's other features, each through the interface that users call, and ten times the load.

use std::{
    process::Command,
    time::{Duration, Instant},
};

use fixture::{Operator, path, proxy::Server, run};
use serde_json::json;

use crate::{
    Work,
    bench::{Bench, NAMESPACE, instance, instance_path, millis},
};

pub const WORK: &[Work] = &[
    ("subcommands", subcommands),
    ("scrape", scrape),
    ("deletion", deletion),
    ("failover", failover),
    ("recovery", recovery),
    ("rollouts", rollouts),
    ("large config", large_config),
    ("rules", rules),
];

fn config(bytes: usize, round: usize) -> String {
    let rule = "  - {name: gpu, labels: {gpu: \"true\"}, matchFeatures: [{feature: pci.device}]}\n";
    format!("# {round}\nsources:\n  custom:\n{}", rule.repeat(bytes / rule.len()))
}

fn subcommands(bench: &mut Bench) {
    let _operator = bench.installed(&mut bench.command());
    let catalogue = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "nfd-operand-versions"}, "data": {"0.19.0": "nfd"}});
    bench.plane.api.create(NAMESPACE, &catalogue);
    let file = |name: &str, text: String| bench.plane.sandbox.write(name, text).display().to_string();
    let with_config = |bytes| {
        let mut instance = instance();
        instance["spec"]["workerConfig"]["configData"] = config(bytes, 0).into();
        nfd_operator::api::to_yaml(&instance).unwrap()
    };
    let (small, large) = (file("small.yaml", with_config(1000)), file("large.yaml", with_config(1_000_000)));
    let values = file("values.yaml", format!("worker:\n config:\n  {}", config(1000, 0).replace('\n', "\n  ")));
    let saved = file("saved.json", bench.plane.api.get(&crate::bench::workers_path(NAMESPACE)).to_string());
    for (title, args) in [
        ("crds", &["crds"][..]),
        ("check", &["check", &small]),
        ("render", &["render", &small]),
        ("render, 1 MB of config", &["render", &large]),
        ("from-helm", &["from-helm", &values]),
        ("explain", &["explain", &saved, &saved]),
        ("predicates", &["predicates"]),
        ("versions", &["versions"]),
        ("check-uninstall", &["check-uninstall", "--namespace=default"]),
        ("completions", &["completions", "bash"]),
    ] {
        for _ in 0..15 {
            let (mut command, started): (Command, _) = (bench.command(), Instant::now());
            run(command.args(args), "");
            bench.record(format!("`{title}`, ms"), millis(started, Instant::now()));
        }
    }
}

fn scrape(bench: &mut Bench) {
    let (_operator, scrape) = bench.installed_securely(&mut bench.command());
    (0..50).for_each(|_| bench.record("Secure scrape on a new connection, ms", scrape()));
}

fn deletion(bench: &mut Bench) {
    let (_operator, api) = (bench.installed(&mut bench.command()), bench.plane.api.clone());
    for _ in 0..15 {
        let (watch, started) =
            (api.watch(&path("nfd.openshift.io/v1", "NodeFeatureDiscovery", NAMESPACE, "")), Instant::now());
        api.delete(&instance_path(NAMESPACE));
        bench.record("From delete to instance gone, ms", millis(started, watch.until(|event, _| event == "DELETED")));
        api.create(NAMESPACE, &instance());
        bench.await_quiet();
    }
}

fn failover(bench: &mut Bench) {
    let mut leader = bench.installed(bench.command().arg("--leader-elect"));
    for _ in 0..10 {
        let standby = Operator::spawn(&bench.plane.sandbox, bench.command().arg("--leader-elect")).ready();
        standby.logged(&["standing by"]);
        let (watch, started) =
            (bench.plane.api.watch(&path("coordination.k8s.io/v1", "Lease", NAMESPACE, "")), Instant::now());
        leader.process.signal("TERM");
        let taken = watch.until(|_, lease| lease["spec"]["holderIdentity"] != "");
        bench.record("From SIGTERM to the standby leading, ms", millis(started, taken));
        leader = standby;
    }
    leader.process.terminate();
}

fn recovery(bench: &mut Bench) {
    let operator = bench.installed(bench.command().arg("--leader-elect"));
    bench.plane.stop_server();
    std::thread::sleep(Duration::from_secs(60));
    bench.plane.start_server();
    bench.record("Repair after a 60 s outage, from the server's return, ms", bench.time_repair(NAMESPACE, drop));
    drop(operator);

    let wire = fixture::proxy::Wire::start(&bench.plane.api);
    let kubeconfig = bench.plane.kubeconfig_for(&wire.url, &bench.plane.token(NAMESPACE, "operator"), NAMESPACE);
    let _operator = bench.installed(bench.command().env("KUBECONFIG", kubeconfig));
    wire.go_silent();
    bench.record("Repair after connections go silent, ms", bench.time_repair(NAMESPACE, drop));
}

fn rollouts(bench: &mut Bench) {
    let collector = Server::plain(|_, _| Some(Vec::new()));
    let (live, dead) =
        (format!("http://127.0.0.1:{}", collector.port), format!("http://127.0.0.1:{}", fixture::free_port()));
    for (title, nodes, (variable, value)) in [
        ("1,000 status updates at full speed", 1000, ("NFD_PREDICATES", "")),
        ("10,000 status updates at full speed", 10_000, ("NFD_PREDICATES", "")),
        ("1,000 with `always`", 1000, ("NFD_PREDICATES", "daemonsets=always")),
        ("1,000 with tracing", 1000, ("OTEL_EXPORTER_OTLP_ENDPOINT", &*live)),
        ("1,000 with a dead collector", 1000, ("OTEL_EXPORTER_OTLP_ENDPOINT", &*dead)),
    ] {
        let operator = bench.installed(bench.command().env(variable, value));
        let (writes, cpu) = bench.roll_out(&operator, nodes, Duration::ZERO);
        bench.record(format!("{title}: writes"), writes);
        bench.record(format!("{title}: CPU, ms"), cpu);
        bench.record(format!("{title}: peak RSS, MiB"), operator.memory("VmHWM") / 1024.0);
    }
}

fn large_config(bench: &mut Bench) {
    for (title, bytes) in [("100 KB", 100_000), ("1 MB", 1_000_000)] {
        let operator = bench.installed(&mut bench.command());
        for round in 0..9 {
            let patch = json!({"spec": {"workerConfig": {"configData": config(bytes, round)}}});
            let (watch, started) = (bench.watch_workers(NAMESPACE), Instant::now());
            bench.plane.api.patch(&instance_path(NAMESPACE), patch);
            bench.record(
                format!("{title} of config: from edit to DaemonSet, ms"),
                millis(started, watch.until(|_, _| true)),
            );
            std::thread::sleep(Duration::from_millis(500));
            bench.record(format!("{title} of config: repair, ms"), bench.time_repair(NAMESPACE, drop));
            bench.await_quiet();
        }
        bench.record(format!("{title} of config: peak RSS, MiB"), operator.memory("VmHWM") / 1024.0);
    }
}

fn rules(bench: &mut Bench) {
    let operator = bench.installed(&mut bench.command());
    for count in [500, 5000] {
        let mut repairs = Vec::new();
        let [created, mirrored] =
            bench.mirror(count, || repairs.extend((0..9).map(|_| bench.time_repair(NAMESPACE, drop))));
        bench.record(format!("{count} more rules: created, s"), created);
        bench.record(format!("{count} more rules: mirrored, s"), mirrored);
        bench.record(format!("{count} more rules: peak RSS, MiB"), operator.memory("VmHWM") / 1024.0);
        repairs.into_iter().for_each(|took| bench.record(format!("{count} more rules: a repair meanwhile, ms"), took));
    }
}
