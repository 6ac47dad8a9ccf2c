//! `from-helm`. The expected values are what `helm template` gives for NFD's chart 0.19.

use fixture::documents;
use serde_json::{Value, json};

use crate::world::*;

pub const VALUES: &str = "\
image: {repository: mirror.example/nfd, tag: v0.19.1}
global:
  imagePullSecrets: [{name: pull}]
priorityClassName: everyone
master:
  tolerations:
  resources: {limits: null, requests: {cpu: 0.2}}
  securityContext: {runAsNonRoot: null}
  networkPolicy: {enabled: true}
  serviceAccount: {name: mine}
worker:
  priorityClassName: workers
  resources: {limits: {cpu: 1}}
  config:
    core: {sleepInterval: 30s}
topologyUpdater:
  enable: true
";

fn rendered(values: &str, flags: &[&str]) -> impl Fn(&str, &str) -> Value + use<> {
    let objects = documents(&cli(&["render"], &cli(&[&["from-helm"], flags].concat(), values)));
    move |kind, name| {
        objects.iter().find(|it| it["kind"] == kind && it["metadata"]["name"] == name).cloned().unwrap_or_default()
    }
}

#[test]
fn no_values_give_the_charts_defaults_in_either_group() {
    for flags in [&[][..], &["--openshift"]] {
        let object = rendered("", flags);
        let (master, worker) = (object("Deployment", "nfd-master"), object("DaemonSet", "nfd-worker"));
        assert!(["hostNetwork", "tolerations", "affinity"].iter().all(|key| pod_spec(&worker)[key].is_null()));
        assert!(object("NetworkPolicy", "nfd-master").is_null() && !worker.to_string().contains("/usr/src"));
        assert_eq!(worker["spec"]["updateStrategy"], json!({"rollingUpdate": {"maxUnavailable": "10%"}}));
        assert_eq!(container(&worker)["imagePullPolicy"], "IfNotPresent");
        assert_eq!(
            container(&worker)["resources"],
            json!({"requests": {"cpu": "5m", "memory": "64Mi"}, "limits": {"memory": "512Mi"}})
        );
        assert_eq!(
            container(&worker)["readinessProbe"],
            json!({"httpGet": {"path": "/healthz", "port": "http"}, "initialDelaySeconds": 5, "failureThreshold": 10})
        );
        assert_eq!(
            pod_spec(&master)["tolerations"],
            json!([{"key": "node-role.kubernetes.io/control-plane", "operator": "Equal", "value": "", "effect": "NoSchedule"}])
        );
        assert_eq!(container(&master)["startupProbe"]["failureThreshold"], 30);
    }
}

#[test]
fn values_merge_as_in_helm_also_under_a_parent_chart() {
    let nested = |parent: &str| {
        format!("driver: {{enabled: true}}\n{parent}:\n  enabled: true\n  {}", VALUES.replace('\n', "\n  "))
    };
    for values in [VALUES.to_owned(), nested("nfd"), nested("node-feature-discovery")] {
        let object = rendered(&values, &[]);
        let (master, worker) = (object("Deployment", "nfd-master"), object("DaemonSet", "nfd-worker"));
        assert_eq!(container(&master)["resources"], json!({"requests": {"cpu": "0.2", "memory": "128Mi"}}));
        assert_eq!(container(&worker)["resources"]["limits"], json!({"cpu": "1", "memory": "512Mi"}));
        assert!(
            pod_spec(&master)["tolerations"].is_null()
                && container(&master)["securityContext"]["runAsNonRoot"] == false
        );
        assert_eq!(
            [&pod_spec(&master)["priorityClassName"], &pod_spec(&worker)["priorityClassName"]],
            ["everyone", "workers"]
        );
        assert_eq!(
            [&container(&worker)["image"], &pod_spec(&worker)["imagePullSecrets"][0]["name"]],
            ["mirror.example/nfd:v0.19.1", "pull"]
        );
        assert_eq!(object("NetworkPolicy", "nfd-master")["spec"]["egress"][0]["ports"][0]["port"], 80);
        assert_eq!(object("ConfigMap", "nfd-worker")["data"]["nfd-worker-conf"], "core:\n  sleepInterval: 30s\n");
        assert!(object("DaemonSet", "nfd-topology-updater").is_object());
    }
}

#[test]
fn no_value_is_dropped_in_silence() {
    assert_mentions(
        try_cli(&["from-helm"], VALUES).1,
        &[":10: warning: master.serviceAccount: not carried over", "postDeleteCleanup"],
    );
    for (values, complaint) in [
        (
            "nfd:\n  worker:\n    nodeSelecter: {}",
            ":3: error: nfd.worker.nodeSelecter: unknown key; did you mean nodeSelector?",
        ),
        ("enableTaints: true", ":1: error: enableTaints: unknown key; it belongs at master.enableTaints"),
        ("gc: {}\ntopologyUpdater:\n  updateInterval: soon", ":3: error: topologyUpdater.updateInterval"),
        ("image:\n  tag: 4.20", ":2: error: image.tag: must be a string"),
        ("worker: text", "worker: must be a mapping"),
        ("just text", "must be a mapping"),
    ] {
        let (code, text) = try_cli(&["from-helm"], values);
        assert!(code == 1 && text.contains(complaint) && !text.contains("apiVersion"), "{text}");
    }
}

#[test]
fn the_server_takes_what_from_helm_prints() {
    let world = World::new();
    let printed = documents(&cli(&["from-helm"], VALUES)).remove(0);
    assert_eq!(world.add(printed.clone())["spec"], printed["spec"]);
}
