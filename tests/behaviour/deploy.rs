//! What `deploy/` installs.

use fixture::{documents, path, run};
use serde_json::json;

use crate::world::*;

#[test]
fn the_chart_installs_in_any_namespace_as_a_restricted_pod_and_creates_no_instance() {
    let world = World::apart(Vec::new(), "deployment,replicaset");
    world.add(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "0123", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}));
    run(
        world
            .plane()
            .tool("helm")
            .args(["install", "nfd-operator", "--namespace", "0123"])
            .arg(project("deploy/helm/nfd-operator")),
        "",
    );
    world.plane().await_crds(&crds("cluster"));
    let pod = fixture::wait_for("the pod to be admitted", || world.api.list(&path("v1", "Pod", "0123", "")).pop());
    assert!(pod["spec"]["containers"][0]["resources"]["requests"]["memory"].is_string());
    assert!([OPENSHIFT, KUBERNETES].iter().all(|group| world.api.list(&path(group, INSTANCE, "", "")).is_empty()));

    // The pre-delete hook's command, as its service account.
    let guard = || attempt(world.command().arg("check-uninstall"), "");
    assert_eq!(guard().0, 0);
    world.create(json!({}));
    let (code, text) = guard();
    assert_eq!(code, 1);
    assert_mentions(text, &["kubectl delete", "nodefeaturediscoveries.nfd.openshift.io/nfd-instance"]);
}

#[test]
fn the_kustomize_bases_apply_in_another_namespace() {
    for base in ["kubernetes", "openshift"] {
        let monitoring = [("ServiceMonitor", "servicemonitors"), ("PrometheusRule", "prometheusrules")];
        let world = World::apart(
            monitoring.map(|(kind, plural)| loose_crd("monitoring.coreos.com", kind, plural, "Namespaced")).into(),
            "",
        );
        let copy = world.plane().sandbox.directory.join(base);
        run(
            std::process::Command::new("cp").arg("-r").arg(project(&format!("deploy/kustomize/{base}"))).arg(&copy),
            "",
        );
        let file = std::fs::read_to_string(copy.join("kustomization.yaml")).unwrap();
        let moved: Vec<_> =
            file.lines().map(|line| if line.starts_with("namespace:") { "namespace: moved" } else { line }).collect();
        std::fs::write(copy.join("kustomization.yaml"), moved.join("\n")).unwrap();

        let built = run(world.plane().tool("kubectl").arg("kustomize").arg(&copy), "");
        assert!(!built.contains("openshift-nfd") && !built.contains("namespace: node-feature-discovery-operator"));
        run(world.plane().tool("kubectl").args(["apply", "-f", "-"]), &built);
        let kubeconfig =
            world.plane().kubeconfig_for(&world.api.url, &world.plane().token("moved", "nfd-manager"), "moved");
        let _operator = world.spawn(&mut fixture::Operator::command(BINARY, &kubeconfig, "moved"));
        world.plane().await_crds(&documents(&std::fs::read_to_string(copy.join("crds.yaml")).unwrap()));
        world.api.create(
            "moved",
            &documents(&std::fs::read_to_string(project(&format!("deploy/samples/{base}.yaml"))).unwrap())[0],
        );
        fixture::wait_for("the install", || world.api.find(&path("apps/v1", "DaemonSet", "moved", "nfd-worker")));
    }
}

#[test]
fn the_operator_may_do_no_more_than_it_must() {
    let world = World::new();
    let own = world.namespace.as_str();
    for (verb, group, resource, namespace) in [
        ("get", "", "secrets", own),
        ("patch", "", "nodes", ""),
        ("create", "rbac.authorization.k8s.io", "rolebindings", own),
        ("update", "apiextensions.k8s.io", "customresourcedefinitions", ""),
        ("create", "apps", "daemonsets", "default"),
        ("list", "", "configmaps", "default"),
        ("delete", "apps", "deployments", own),
        ("delete", "security.openshift.io", "securitycontextconstraints", ""),
    ] {
        let review = json!({"spec": {"resourceAttributes": {"verb": verb, "group": group, "resource": resource, "namespace": namespace}}});
        let answer = world.plane().client(&world.token).call(
            "POST",
            "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
            &review,
        );
        assert_eq!(answer.json()["status"]["allowed"], false, "{verb} {resource}");
    }
    let all = chart("nfd", &[]);
    assert!(["aggregate-to", "nodes/proxy", "'*'", "\"*\""].iter().all(|grant| !all.contains(grant)));
    let pruner =
        documents(&all).into_iter().find(|it| it["kind"] == "ClusterRole" && it["metadata"]["name"] == "nfd-prune-nfd");
    assert_eq!(pruner.unwrap()["rules"][0]["resources"], json!(["nodes", "nodes/status"]));
}
