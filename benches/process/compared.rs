//! The work that any operator can be given. Each floor is a bare client that sends the same writes.

use std::{
    process::Command,
    time::{Duration, Instant},
};

use fixture::{Operator, path};
use serde_json::{Value, json};

use crate::{
    Work,
    bench::{Bench, IMAGE, KINDS, NAMESPACE, cpu, instance, instance_path, millis, workers_path},
};

const REPEATS: usize = 25;
/// Where the bare client works. The operator is stopped first: the server would have its watches to serve too.
const BARE: &str = "bare";

// The last two leave much behind.
pub const WORK: &[Work] = &[
    ("size and idle memory", idle),
    ("start", start),
    ("install", install),
    ("edit and drift", edit_and_drift),
    ("status updates", status_updates),
    ("unrelated ConfigMaps", config_maps),
    ("rules", rules),
];

fn idle(bench: &mut Bench) {
    bench.record("Binary, MiB", std::fs::metadata(&bench.binary).unwrap().len() as f64 / f64::from(1 << 20));
    let operator = bench.installed(&mut bench.command());
    std::thread::sleep(Duration::from_secs(10));
    bench.record("Idle RSS with one instance, MiB", operator.memory("VmRSS") / 1024.0);
    bench.record("… of which not backed by a file", operator.memory("RssAnon") / 1024.0);
}

fn start(bench: &mut Bench) {
    for _ in 0..REPEATS / 2 {
        bench.clear(NAMESPACE);
        bench.plane.api.create(NAMESPACE, &instance());
        bench.await_quiet();
        let (took, operator) =
            bench.time_install(NAMESPACE, || Operator::spawn(&bench.plane.sandbox, &mut bench.command()));
        bench.await_quiet();
        drop(operator);
        bench.record("From exec to operand installed, ms", took);
    }
}

/// The creates of the objects that the operator made, for the bare client's namespace.
fn same_objects(bench: &Bench) -> Vec<(&'static str, String, Value)> {
    bench.plane.create_namespace(BARE);
    let copies = |(api_version, kind, _): (&str, &str, _)| {
        let copy = |mut object: Value| {
            let metadata = object["metadata"].take();
            object["metadata"] = ["name", "labels", "annotations", "ownerReferences"]
                .into_iter()
                .map(|key| (key, metadata[key].clone()))
                .collect();
            ("POST", path(api_version, kind, BARE, ""), object)
        };
        bench.plane.api.list(&path(api_version, kind, NAMESPACE, "")).into_iter().map(copy).collect::<Vec<_>>()
    };
    KINDS.into_iter().flat_map(copies).collect()
}

fn install(bench: &mut Bench) {
    let operator = bench.installed(&mut bench.command());
    let (objects, api) = (same_objects(bench), bench.plane.api.clone());
    for _ in 0..REPEATS {
        bench.uninstall();
        let (took, _) = bench.time_install(NAMESPACE, || api.create(NAMESPACE, &instance()));
        bench.record("From create to all seven objects, ms", took);
        bench.await_quiet();
    }
    drop(operator);
    for _ in 0..REPEATS {
        bench.clear(BARE);
        bench.await_quiet();
        let (floor, _) = bench.time_install(BARE, || {
            api.create(BARE, &instance());
            bench.bare.patch(&instance_path(BARE), json!({"metadata": {"finalizers": ["nfd-finalizer"]}}));
            bench.bare.together(objects.len(), objects.clone())
        });
        bench.record("… floor", floor);
    }
}

fn edit_and_drift(bench: &mut Bench) {
    let operator = bench.installed(&mut bench.command());
    let (api, bare) = (bench.plane.api.clone(), bench.bare.clone());
    let objects = same_objects(bench);
    bench.clear(BARE);
    api.together(1, objects);
    // The server's work for an edit grows with the instance, so the floor's has the same finalizer and status.
    let served = api.get(&instance_path(NAMESPACE));
    api.create(BARE, &instance());
    bare.patch(&instance_path(BARE), json!({"metadata": {"finalizers": served["metadata"]["finalizers"]}}));
    bare.patch(&(instance_path(BARE) + "/status"), json!({"status": served["status"]}));

    let measures = ["From spec edit to DaemonSet, ms", "From drift to DaemonSet put right, ms"];
    time_changes(bench, NAMESPACE, measures, |_, _, _| {});
    drop(operator);
    time_changes(bench, BARE, ["… floor of an edit", "… floor of a repair"], |mut workers, field, value| {
        workers["spec"]["template"]["spec"]["containers"][0][field] = value;
        workers["metadata"]["managedFields"].take();
        bare.call("PUT", &workers_path(BARE), &workers).json();
    });
}

/// Edits and drifts by turns. `follow` gets the DaemonSet, and the field of its container that needs a new value.
fn time_changes(bench: &mut Bench, namespace: &str, [edit, drift]: [&str; 2], follow: impl Fn(Value, &str, Value)) {
    let api = bench.plane.api.clone();
    for round in 0..REPEATS {
        let env = json!([{"name": "ROUND", "value": format!("round-{round}")}]);
        let (before, watch) = (api.get(&workers_path(namespace)), bench.watch_workers(namespace));
        let started = Instant::now();
        api.patch(&instance_path(namespace), json!({"spec": {"operand": {"workerEnvs": env}}}));
        follow(before, "env", env);
        let arrived = watch.until(|_, workers| workers.to_string().contains(&format!("round-{round}")));
        bench.record(edit, millis(started, arrived));
        bench.await_quiet();
        bench.record(drift, bench.time_repair(namespace, |drifted| follow(drifted, "image", IMAGE.into())));
        bench.await_quiet();
    }
}

fn status_updates(bench: &mut Bench) {
    let operator = bench.installed(&mut bench.command());
    // The floor receives the same events, and throws them away unread.
    let plane = &bench.plane;
    let header = plane.sandbox.write("header", format!("Authorization: Bearer {}", plane.token(NAMESPACE, "operator")));
    let mut curl = Command::new("curl");
    curl.args([
        "--silent",
        "--fail",
        "--output",
        "/dev/null",
        "--header",
        &format!("@{}", header.display()),
        "--cacert",
    ]);
    curl.arg(plane.sandbox.directory.join("server.crt"));
    let bare = plane
        .sandbox
        .spawn("curl", curl.arg(format!("{}{}?watch=1", plane.api.url, path("apps/v1", "DaemonSet", NAMESPACE, ""))));
    bench.await_quiet();
    let before = cpu(&bare);
    let (writes, used) = bench.roll_out(&operator, 1000, Duration::from_secs(25));
    bench.record("1,000 DaemonSet status updates in 25 s: writes", writes);
    bench.record("… operator CPU, ms", used);
    bench.record("… CPU of curl on the same watch, ms", cpu(&bare) - before);
}

fn config_maps(bench: &mut Bench) {
    bench.clear(NAMESPACE);
    let (at, filler) = (path("v1", "ConfigMap", NAMESPACE, ""), "x".repeat(50_000));
    let unrelated =
        |n| ("POST", at.clone(), json!({"metadata": {"name": format!("other-{n}")}, "data": {"filler": filler}}));
    (0..20).for_each(|batch| bench.plane.api.together(4, (batch * 100..batch * 100 + 100).map(unrelated)));
    bench.plane.api.create(NAMESPACE, &instance());
    let (_, operator) = bench.time_install(NAMESPACE, || Operator::spawn(&bench.plane.sandbox, &mut bench.command()));
    bench.await_quiet();
    bench.record("Peak RSS beside 2,000 ConfigMaps of 50 KB, MiB", operator.memory("VmHWM") / 1024.0);
}

fn rules(bench: &mut Bench) {
    let _operator = bench.installed(&mut bench.command());
    let [_, mirrored] = bench.mirror(500, || {});
    bench.record("500 rules created and mirrored, s", mirrored);
}
