//! Crashes, refusals, stale views and outages, after Sieve (OSDI 2022).
//!
//! The oracle: the cluster ends as in a run without faults, nothing is deleted or pruned that that run kept, and
//! then there are no more writes.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use fixture::{
    Samples, path,
    proxy::{Fault, Passing, Wire},
    wait_for, wait_until, wait_within,
};
use serde_json::{Value, json};

use crate::{
    monitoring::secure,
    takeover::{http_probe, install_as_go},
    world::*,
};

fn is_repaired(world: &World) -> bool {
    container(&world.workers())["image"] != "other"
}

fn play_job_controller(world: &World) {
    if world.find("Job", "nfd-prune").is_some_and(|job| job["status"]["conditions"].is_null()) {
        world.finish_prune(true);
    }
}

#[derive(Clone, Copy, Debug)]
enum Scenario {
    Install,
    Edit,
    Takeover,
    DeleteWithPrune,
}

#[derive(Clone, Copy, Debug)]
enum Trouble {
    KilledBefore,
    KilledAfter,
    Answered(Fault),
}

#[derive(Debug, PartialEq)]
struct Ending {
    operand: BTreeMap<String, Value>,
    /// The spec, the finalizers and the conditions; null once the instance is gone.
    instance: Value,
    /// How often each workload has been rolled.
    generations: Vec<Value>,
    pruned: bool,
}

impl Scenario {
    /// Leaves the cluster with work for an operator that is not running yet.
    fn prepare(self, world: &World) {
        if let Self::Edit | Self::DeleteWithPrune = self {
            let _operator = world.start(&[NO_RESYNC]);
            world.install(json!({"prunerOnDelete": true, "topologyUpdater": true}));
        }
        match self {
            Self::Install => world.create(json!({})),
            Self::Edit => {
                let spec =
                    json!({"workerConfig": {"configData": "core: {}"}, "enableTaints": true, "topologyUpdater": false});
                world.patch(INSTANCE, "nfd-instance", json!({"spec": spec}));
            }
            Self::Takeover => drop(install_as_go(world, "example.com/nfd:4.21", http_probe())),
            Self::DeleteWithPrune => world.delete(),
        }
    }

    /// The state, once the operator claims to be done.
    fn ending(self, world: &World) -> Option<Ending> {
        play_job_controller(world);
        let instance = match (self, world.find(INSTANCE, "nfd-instance")) {
            (Self::DeleteWithPrune, None) if world.find("Job", "nfd-prune").is_none() => Value::Null,
            (Self::DeleteWithPrune, _) => return None,
            (_, found) => {
                let it = found.filter(|it| it["status"]["observedGeneration"] == it["metadata"]["generation"])?;
                let conditions: Vec<_> = items(&it["status"]["conditions"])
                    .iter()
                    .map(|it| [&it["type"], &it["status"], &it["message"]])
                    .collect();
                json!([it["spec"], it["metadata"]["finalizers"], conditions])
            }
        };
        let workloads = ["Deployment", "DaemonSet"].into_iter().flat_map(|kind| world.api.list(&world.path(kind, "")));
        let generations = workloads.map(|it| it["metadata"]["generation"].clone()).collect();
        let jobs = world
            .plane()
            .requests(&world.namespace)
            .into_iter()
            .filter(|it| it.uri.ends_with("/jobs") && it.response_status["code"] == 201)
            .count();
        assert!(jobs <= 1, "the nodes were pruned twice");
        Some(Ending { operand: world.operand(), instance, generations, pruned: jobs == 1 })
    }

    /// Runs with `trouble` at one write, or without. Returns the ending, what was deleted, and the number of writes.
    fn run(self, trouble: Option<(Trouble, usize, &Ending)>) -> (Ending, BTreeSet<String>, usize) {
        let world = World::new();
        let proxy = world.proxy();
        self.prepare(&world);
        let (mut seen, plan) = (0, trouble.map(|(trouble, at, _)| (trouble, at)));
        proxy.on_write(move |_| {
            seen += 1;
            let (trouble, _) = plan.filter(|(_, at)| seen == at + 1)?;
            Some(match trouble {
                Trouble::KilledBefore => Fault::Swallow,
                Trouble::KilledAfter => Fault::Withhold,
                Trouble::Answered(fault) => fault,
            })
        });
        let mut operator = world.start_behind(&proxy.url);
        let what = format!("{self:?} with {plan:?}");
        if let Some((trouble, _)) = plan {
            wait_until(&what, || {
                play_job_controller(&world);
                proxy.struck() == 1
            });
            if !matches!(trouble, Trouble::Answered(_)) {
                drop(operator);
                operator = world.start_behind(&proxy.url);
            }
        }
        let ending = wait_for(&what, || self.ending(&world).filter(|it| trouble.is_none_or(|(.., clean)| it == clean)));
        if !ending.instance.is_null() {
            let operator = operator.ready();
            world.await_idle(&operator);
            world.assert_quiet_restart(operator);
        }
        let writes = proxy.writes();
        for Passing { method, path, body, .. } in writes.iter().filter(|write| write.method != "POST") {
            let preconditions = if method == "DELETE" { &body["preconditions"] } else { &body["metadata"] };
            assert!(
                preconditions["uid"].is_string() && preconditions["resourceVersion"].is_string(),
                "{method} {path}"
            );
        }
        let deleted = writes
            .iter()
            .filter(|write| write.method == "DELETE")
            .map(|write| write.path.replace(&world.namespace, ""));
        (ending, deleted.collect(), writes.len())
    }

    /// The quick run draws one kill and one answer for each write; the long run tries them all.
    fn survives_every_trouble(self) {
        let (clean, deleted, writes) = self.run(None);
        let mut random = fastrand::Rng::with_seed(writes as u64);
        for at in 0..writes {
            let kills = [Trouble::KilledBefore, Trouble::KilledAfter];
            let answers =
                [Fault::Refuse(409), Fault::Refuse(429), Fault::Refuse(500), Fault::Refuse(504), Fault::LoseReply]
                    .map(Trouble::Answered);
            let troubles = match is_long_run() {
                true => [&kills[..], &answers, &[Trouble::Answered(Fault::Swallow)]].concat(),
                false => vec![kills[random.usize(..2)], answers[random.usize(..5)]],
            };
            for trouble in troubles {
                assert_eq!(self.run(Some((trouble, at, &clean))).1, deleted, "{self:?} with {trouble:?} at write {at}");
            }
        }
    }
}

#[test]
fn an_install_survives_trouble_at_each_write() {
    Scenario::Install.survives_every_trouble();
}

#[test]
fn an_edit_survives_trouble_at_each_write() {
    Scenario::Edit.survives_every_trouble();
}

#[test]
fn a_takeover_survives_trouble_at_each_write() {
    Scenario::Takeover.survives_every_trouble();
}

#[test]
fn a_deletion_survives_trouble_at_each_write() {
    Scenario::DeleteWithPrune.survives_every_trouble();
}

#[test]
fn lagging_watches_cause_no_repeated_write_and_a_relist_finds_what_went() {
    let world = World::new();
    let proxy = world.proxy();
    let operator = world.spawn(world.command_via(&proxy.url).arg("--resync-period=100ms")).ready();
    proxy.hold(&["deployments", "daemonsets", "configmaps", "networkpolicies"]);
    world.install(json!({}));
    world.await_resyncs(&operator, 3);
    assert_eq!(proxy.writes().len(), 9, "the finalizer, seven objects and the status");
    proxy.cut_watches(false);
    wait_until("the held events", || operator.metric("nfd_events_total", &["create"]) == 8.0);
    drop(operator);

    let operator = world.start_behind(&proxy.url).ready();
    proxy.hold(&["daemonsets", "nodefeaturediscoveries"]);
    world.api.delete(&world.path("DaemonSet", "nfd-worker"));
    proxy.cut_watches(true);
    world.when("DaemonSet", "nfd-worker", |_| true);
    assert_eq!(operator.metric("nfd_events_total", &["daemonsets", "delete"]), 1.0);
    assert_eq!(
        operator.metric("nfd_events_total", &["deployments"]),
        2.0,
        "a relisted object that has not changed is no event"
    );
}

#[test]
fn a_deleted_instance_seen_late_harms_no_successor() {
    let world = World::new();
    let proxy = world.proxy();
    let stale = world.start_behind(&proxy.url).ready();
    world.install(json!({"prunerOnDelete": true}));
    // It learns of the deletion, but all that it tries is refused; and then it learns nothing more.
    proxy.on_write(|_| Some(Fault::Refuse(500)));
    world.delete();
    wait_until("its attempts", || proxy.struck() > 0);
    proxy.hold(&["nodefeaturediscoveries", "deployments", "daemonsets", "configmaps", "networkpolicies"]);
    stale.process.signal("STOP");

    world.patch(INSTANCE, "nfd-instance", json!({"metadata": {"finalizers": null}}));
    wait_until("the garbage collector", || world.operand().is_empty());
    let other = world.start(&[NO_RESYNC]);
    world.install(json!({}));
    drop(other);
    let (clean, uid) = (world.operand(), world.workers()["metadata"]["uid"].clone());

    proxy.on_write(|_| None);
    stale.process.signal("CONT");
    wait_until("it to find the successor", || {
        stale.metric("controller_runtime_reconcile_total", &["nodefeaturediscovery", "requeue"]) >= 2.0
    });
    proxy.cut_watches(true);
    world.edit(json!({"prunerOnDelete": false}));
    assert_eq!((world.operand(), &world.workers()["metadata"]["uid"]), (clean, &uid));
    assert!(!proxy.writes().iter().any(|write| write.path.contains("/jobs")));
}

#[test]
fn an_orphaning_seen_late_does_not_get_its_owner_references_back() {
    let world = World::new();
    let proxy = world.proxy();
    let operator = world.start_behind(&proxy.url).ready();
    world.install(json!({}));
    world.await_idle(&operator);
    proxy.hold(&["nodefeaturediscoveries"]);
    world.api.call("DELETE", &world.path(INSTANCE, "nfd-instance"), &json!({"propagationPolicy": "Orphan"})).json();
    world.gone(INSTANCE, "nfd-instance");
    assert!(world.operand().values().map(|object| &object["owners"]).eq([&json!([]); 7]));
}

#[test]
fn an_outage_is_ridden_out_with_the_lease_and_the_scraper_kept() {
    let world = World::apart(crds("cluster"), "");
    let (operator, scraper) = secure(&world, &["--leader-elect", NO_RESYNC]);
    world.install(json!({}));
    assert_eq!(scraper.scrape().code, 200);
    world.plane().stop_server();

    let (began, outage) = (std::time::Instant::now(), Duration::from_secs(if is_long_run() { 60 } else { 0 }));
    wait_within(Duration::from_secs(120), "the outage to show", || {
        assert_eq!((scraper.scrape().code, operator.probe("/healthz").code), (200, 200));
        (operator.probe("/readyz").text.contains("cannot reach the API server") && began.elapsed() >= outage)
            .then_some(())
    });
    world.plane().start_server();
    set_image(&world, "other");
    wait_until("the repair", || is_repaired(&world));
    let operator = operator.ready();
    assert!(!operator.log().contains("standing by"));
    assert_eq!(Samples::parse(&scraper.scrape().text).sum("leader_election_master_status", &[]), 1.0);
}

#[test]
fn a_connection_that_goes_silent_is_replaced() {
    let world = World::new();
    let wire = Wire::start(&world.api);
    let _operator = world.start_behind(&wire.url).ready();
    world.install(json!({}));
    wire.go_silent();
    set_image(&world, "other");
    wait_until("the repair", || is_repaired(&world));
}

#[test]
fn a_denied_write_is_reported_retried_slowly_and_recovers() {
    let world = World::apart(crds("cluster"), "");
    let operator = world.start(&[NO_RESYNC]);
    world.install(json!({}));
    let admission = "admissionregistration.k8s.io/v1";
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["configmaps"]});
    let validation = json!({"expression": "false", "messageExpression": "'frozen for ' + oldObject.metadata.name"});
    world.add(json!({"apiVersion": admission, "kind": "ValidatingAdmissionPolicy", "metadata": {"name": "freeze"},
        "spec": {"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]}}));
    world.add(
        json!({"apiVersion": admission, "kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": "freeze"},
        "spec": {"policyName": "freeze", "validationActions": ["Deny"]}}),
    );
    wait_until("the policy", || {
        !world
            .api
            .call("PATCH", &(world.path("ConfigMap", "nfd-worker") + "?dryRun=All"), &json!({"data": {"a": "b"}}))
            .is_ok()
    });

    world.edit(json!({"workerConfig": {"configData": "core: {}"}, "enableTaints": true}));
    assert_mentions(world.becomes("Degraded", "WriteRefused"), &["ConfigMap nfd-worker", "frozen for"]);
    let retries = || operator.metric("workqueue_retries_total", &["nodefeaturediscovery"]);
    wait_until("retries", || retries() >= 7.0);
    let attempts = world.writes().iter().filter(|write| write.ends_with("configmaps/nfd-worker")).count();
    assert!(attempts as f64 <= retries() + 1.0, "only the back-off's timer sends it again: {attempts}");
    assert_mentions(json!(world.events("WriteRefused")), &["frozen for"]);
    assert_eq!(world.events("WriteRefused").len(), 1);
    assert_eq!(
        [&world.workers()["metadata"]["generation"], &world.master()["metadata"]["generation"]],
        [1, 2],
        "the workers wait for their file"
    );

    world.api.delete(&path(admission, "ValidatingAdmissionPolicyBinding", "", "freeze"));
    world.becomes("Degraded", "False");
    assert_eq!(world.workers()["metadata"]["generation"], 2);
}

#[test]
fn admission_that_mutates_differently_each_time_settles() {
    let world = World::new();
    let proxy = world.proxy();
    let mutate = || {
        proxy.on_write(|write| {
            if let Some(Value::Array(env)) = write.body.pointer_mut("/spec/template/spec/containers/0/env") {
                env.push(json!({"name": "INJECTED", "value": fastrand::u64(..).to_string()}));
            }
            None
        });
    };
    let settle = |then: &dyn Fn()| {
        mutate();
        let operator = world.spawn(world.command_via(&proxy.url).arg("--resync-period=100ms")).ready();
        then();
        world.assert_at_rest(&operator);
        proxy.writes().iter().filter(|write| write.path.contains("/apps/")).count()
    };
    assert_eq!(settle(&|| world.install(json!({}))), 3);
    assert_eq!(settle(&|| {}), 3, "after a restart, one write for each mutated object");
}

#[test]
fn admission_that_undoes_the_finalizer_is_named_and_retried_slowly() {
    let world = World::new();
    let proxy = world.proxy();
    proxy.on_write(|write| {
        write.body["metadata"]["finalizers"].take();
        None
    });
    let operator = world.start_behind(&proxy.url).ready();
    world.create(json!({}));
    let retries = || operator.metric("workqueue_retries_total", &["nodefeaturediscovery"]);
    wait_until("retries", || retries() >= 5.0);
    operator.logged(&["admission undid", "nfd-finalizer"]);
    assert!(proxy.writes().len() as f64 <= retries() + 3.0 && world.operand().is_empty());

    proxy.on_write(|_| None);
    world.observed();
    assert_eq!(world.operand().len(), 7);
}

#[test]
fn a_fight_with_another_controller_slows_down_and_is_reported() {
    let world = World::new();
    let operator = world.start(&[]);
    world.install(json!({}));
    wait_until("the operator to back off", || {
        set_image(&world, "other");
        world.condition("Degraded")["reason"] == "Contested"
    });
    set_image(&world, "other");
    assert_mentions(world.condition("Degraded"), &["DaemonSet nfd-worker", "containers[0].image"]);
    world.assert_at_rest(&operator);
    assert!(world.events("Repaired").len() <= 12 && !is_repaired(&world));

    world.edit(json!({"operand": {"imagePullPolicy": "Never"}}));
    assert!(is_repaired(&world), "a new spec does not wait");
}

#[test]
fn a_large_config_and_rapid_edits_end_with_the_last() {
    let world = World::new();
    let operator = world.start(&[]);
    let large = format!("core: {{}}\n{}", "# 56789\n".repeat(900 * 128));
    world.install(json!({"workerConfig": {"configData": large}}));
    assert!(world.get("ConfigMap", "nfd-worker")["data"]["nfd-worker-conf"] == large);
    let edit = |n| {
        (
            "PATCH",
            world.path(INSTANCE, "nfd-instance"),
            json!({"spec": {"workerConfig": {"configData": format!("n: {n}")}}}),
        )
    };
    world.api.together(1, (1..=200).map(edit));
    world.observed();
    assert_eq!(world.get("ConfigMap", "nfd-worker")["data"]["nfd-worker-conf"], "n: 200");
    assert_eq!(world.condition("Degraded")["status"], "False");
    world.assert_at_rest(&operator);
}

#[test]
fn revoked_rights_are_named_and_their_return_needs_no_restart() {
    let world = World::new();
    let proxy = world.proxy();
    let operator = world.start_behind(&proxy.url).ready();
    world.install(json!({}));
    let rights = world.revoke("networking.k8s.io", "networkpolicies");
    proxy.cut_watches(false);
    assert_mentions(world.becomes("ResourcesSkipped", "True"), &["networkpolicies"]);
    assert!(operator.probe("/readyz").is_ok());

    world.revoke("apps", "daemonsets");
    proxy.cut_watches(false);
    world.when(INSTANCE, "nfd-instance", |it| {
        condition(it, "Degraded")["message"].to_string().contains("daemonsets.apps")
    });
    wait_until("readiness to say why", || operator.probe("/readyz").text.contains("cannot watch daemonsets.apps"));
    wait_until("the gauge", || operator.metric("nfd_watch_up", &["daemonsets"]) == 0.0);
    assert_eq!(operator.log().matches("cannot watch daemonsets.apps").count(), 1);
    operator.logged(&["forbidden", "grant the operator the RBAC rules"]);

    set_image(&world, "other");
    world.api.patch(&world.role(), rights);
    wait_until("the repair", || is_repaired(&world));
    world.when(INSTANCE, "nfd-instance", |it| {
        condition(it, "Degraded")["status"] == "False" && condition(it, "ResourcesSkipped").is_null()
    });
    drop(operator.ready());
}

#[test]
fn an_aggregated_api_that_is_down_stops_nothing_else() {
    let world = World::apart(crds("cluster"), "");
    world
        .api
        .call(
            "POST",
            "/apis/apiregistration.k8s.io/v1/apiservices",
            &json!({"metadata": {"name": "v1.security.openshift.io"},
        "spec": {"group": "security.openshift.io", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1,
            "service": {"namespace": "default", "name": "absent"}}}),
        )
        .json();
    wait_until("it to be down", || world.api.call("GET", "/apis/security.openshift.io/v1", &Value::Null).code == 503);
    let _operator = world.start(&[NO_RESYNC]);
    world.install(json!({}));
    assert_eq!(world.operand().len(), 7);
}

#[test]
fn memory_series_and_open_files_stay_flat() {
    let world = World::new();
    let operator = world.start(&[NO_RESYNC]);
    let (events, cycles) = if is_long_run() { (50_000, 250) } else { (300, 8) };
    let churn = |round: u32| {
        for cycle in 0..cycles {
            let name = format!("cycle-{round}-{cycle}");
            world.add(instance(OPENSHIFT, &name, json!({})));
            world.when(INSTANCE, &name, |it| it["status"].is_object());
            if cycle == 0 {
                let status = world.path("DaemonSet", "nfd-worker") + "/status";
                world.api.together(
                    1,
                    (1..=events).map(|n| ("PATCH", status.clone(), json!({"status": {"numberMisscheduled": n}}))),
                );
            }
            world.api.delete(&world.path(INSTANCE, &name));
            world.gone(INSTANCE, &name);
        }
        wait_until("the last event", || {
            operator.metric("nfd_events_total", &["nodefeaturediscoveries", "delete"]) == f64::from(round * cycles)
        });
        let samples = Samples::parse(&operator.page());
        // Each status code has a series, and a rare one may turn up late.
        (
            operator.memory("RssAnon"),
            samples.0.keys().filter(|it| !it.starts_with("rest_client_")).count(),
            samples.sum("process_open_fds", &[]),
        )
    };
    let (warm, later) = (churn(1), churn(2));
    println!("KiB, series and files: {warm:?}, then {later:?}");
    assert!(later.0 < warm.0 + 512.0 && later.1 == warm.1 && later.2 <= warm.2, "{warm:?}, then {later:?}");
}
