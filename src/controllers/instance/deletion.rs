//! Taking an instance down. It always ends, and node labels stay unless a prune is asked for.

use std::sync::Arc;

use futures::future::join_all;
use kube::api::ListParams;
use serde::Deserialize;
use tokio::time::Instant;

use super::{
    DELETION_POLL, Instances, diagnosis,
    observe::{MainContainer, Observed, foreign_finalizers, holds_our_finalizer},
};
use crate::{
    api::{Finding, INSTANCE_KINDS},
    operand::{self, PRUNE_JOB, Role},
    runtime::{
        apply::Desired,
        client::{ApiError, Client},
        controller::Pass,
        events::Notice,
        kind::{Kind, Target},
        object::Object,
        queue::Next,
        rollout::Health,
        writer::{Action, Write, Writer},
    },
};

/// The garbage collector's finalizers for `--cascade=orphan` and `--cascade=foreground`.
const ORPHAN: &str = "orphan";
const FOREGROUND: &str = "foregroundDeletion";

enum Step {
    Delete(Vec<Write>),
    Prune(Box<Desired>),
    /// For what, in words.
    Wait(&'static str),
    Release(Option<Notice>),
}

/// What is known beyond the cache.
#[derive(Default)]
struct Probed {
    /// Also true if we could not find out.
    master_pods_remain: bool,
    namespace_is_ending: bool,
}

pub(super) async fn reconcile(
    controller: &Instances,
    pass: &mut Pass<'_, Instances>,
    seen: &Observed,
) -> Result<Next, ApiError> {
    if !holds_our_finalizer(&seen.instance) {
        return Ok(Next::Idle);
    }
    // The clock starts when this process learns of the deletion, so that our own downtime cancels no prune.
    let waited = pass.memory.deleting_since.get_or_insert_with(Instant::now).elapsed();
    let job = || {
        let config_map = |name: &str| seen.config_map(pass.store, name).map(|found| found.view("data"));
        let spec = seen.spec().map_err(Finding::clone)?;
        operand::prune_job(&seen.inputs(controller, spec, &config_map), controller.deletion_timeout)
    };
    let step = next_step(seen, &probe(pass.writer.client(), seen).await, job);

    let awaited = match &step {
        Step::Delete(_) => "the operand to be deleted",
        Step::Prune(_) => "the prune Job to be created",
        Step::Wait(what) => what,
        Step::Release(notice) => return release(pass, seen, notice.clone()).await,
    };
    if waited >= controller.deletion_timeout {
        let message = format!("Gave up waiting for {awaited} after {:?}", controller.deletion_timeout);
        return release(pass, seen, Some(Notice::warning("DeletionTimedOut", message))).await;
    }
    if matches!(step, Step::Delete(_) | Step::Prune(_)) && !pass.writer.still_current(pass.key, &seen.instance).await? {
        return Ok(Next::Now);
    }
    match step {
        Step::Delete(writes) => {
            join_all(writes.iter().map(|write| pass.writer.write(write)))
                .await
                .into_iter()
                .try_for_each(|it| it.map(drop))?;
            return Ok(Next::Now);
        }
        Step::Prune(_) if successor_exists(pass, seen).await? => {
            return release(pass, seen, Some(successor_notice())).await;
        }
        Step::Prune(mut job) => {
            job.set_owner(seen.instance.as_controller(seen.kind));
            let create = Write { target: job.target.clone(), action: Action::Create(*job) };
            match pass.writer.write(&create).await {
                Err(error) if error.is_definite() => return release(pass, seen, Some(not_pruned(error))).await,
                outcome => _ = outcome?,
            }
        }
        Step::Wait(_) | Step::Release(_) => {}
    }
    Ok(Next::At(Instant::now() + DELETION_POLL))
}

fn next_step(seen: &Observed, probed: &Probed, job: impl FnOnce() -> Result<Desired, Finding>) -> Step {
    if seen.instance.has_finalizer(ORPHAN) {
        return Step::Release(None);
    }
    // It goes after the prune, with its owner, and only then may a successor start.
    let job_target = seen.target(Kind::JOB, PRUNE_JOB);
    let left: Vec<_> =
        seen.owned().filter(|(target, object)| **target != job_target && !object.is_deleting()).collect();
    let is_master = |target: &Target| target.kind.is_workload() && target.name == Role::Master.name();
    let delete = |all: bool| {
        Step::Delete(
            left.iter()
                .filter(|(target, _)| all || is_master(target))
                .map(|(target, it)| Write::delete(target.kind, it))
                .collect(),
        )
    };

    if features_go_with_workers(seen) {
        if left.iter().any(|(target, _)| is_master(target)) {
            return delete(false);
        } else if probed.master_pods_remain && !probed.namespace_is_ending {
            return Step::Wait("the master's pods to end");
        }
    }
    if !left.is_empty() {
        return delete(true);
    }
    if !wants_prune(&seen.instance) {
        return Step::Release(None);
    }

    let live_job = seen.objects.get(&job_target);
    if let Some(rollout) = live_job.filter(|it| it.is_controlled_by(&seen.instance)).and_then(|it| it.rollout.as_ref())
    {
        return match &rollout.failure {
            Some(why) => Step::Release(Some(Notice::warning(
                "PruneFailed",
                format!("Job {PRUNE_JOB} failed: {} {}", why.reason, why.message),
            ))),
            None if rollout.health == Health::Complete => {
                Step::Release(Some(Notice::normal("Pruned", "Removed NFD's labels from all nodes")))
            }
            None => Step::Wait("the prune Job to finish"),
        };
    }
    if seen.others.iter().any(|(_, other)| !other.is_deleting()) || seen.served_instead().is_some() {
        return Step::Release(Some(successor_notice()));
    }
    if probed.namespace_is_ending {
        return Step::Release(Some(not_pruned("the namespace is terminating, so no Job can start")));
    }
    if seen.workload(Role::Master).is_some_and(|master| !master.is_controlled_by(&seen.instance)) {
        return Step::Release(Some(not_pruned("a master that this instance does not own is still there")));
    }
    match job() {
        Err(fault) => Step::Release(Some(not_pruned(format!("there is no usable image: {fault}")))),
        Ok(_) if probed.master_pods_remain => Step::Wait("the master's pods to end"),
        // The garbage collector would delete the Job.
        Ok(_) if seen.instance.has_finalizer(FOREGROUND) => Step::Wait("the foreground deletion to end"),
        Ok(_) if live_job.is_some() => Step::Wait("an earlier prune Job to be removed"),
        Ok(job) => Step::Prune(Box::new(job)),
    }
}

/// Whether deleting the workers deletes NodeFeatures, which a running master would answer by stripping the nodes.
/// Pods of an earlier spec are assumed to be of that sort.
fn features_go_with_workers(seen: &Observed) -> bool {
    seen.workload(Role::Worker).filter(|workers| workers.is_controlled_by(&seen.instance)).is_some_and(|workers| {
        MainContainer::of(Role::Worker, workers).env.iter().any(|variable| variable.name == "POD_NAME")
            || workers.rollout.as_ref().is_some_and(|it| it.updated < it.current)
    })
}

/// Read on its own, since the rest of the spec may not decode.
fn wants_prune(instance: &Object) -> bool {
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Wish {
        pruner_on_delete: Option<bool>,
    }
    instance.view::<Wish>("spec").pruner_on_delete == Some(true)
}

async fn probe(client: &Client, seen: &Observed) -> Probed {
    let prune_has_begun = seen.owned().any(|(target, _)| target.kind == Kind::JOB);
    if prune_has_begun || !(wants_prune(&seen.instance) || features_go_with_workers(seen)) {
        return Probed::default();
    }
    let namespace = seen.instance.namespace();
    let (pods, namespace_is_ending) =
        tokio::join!(diagnosis::has_pods(client, Role::Master, namespace), is_ending(client, namespace));
    Probed { master_pods_remain: pods.unwrap_or(true), namespace_is_ending }
}

async fn is_ending(client: &Client, namespace: &str) -> bool {
    client.find(&Kind::NAMESPACE.named("", namespace)).await.is_ok_and(|found| found.is_some_and(|it| it.is_deleting()))
}

/// The instances in `namespace`, read from the server. A group holds none if `is_absent` accepts its error.
pub async fn live_instances(
    client: &Client,
    namespace: &str,
    is_absent: fn(&ApiError) -> bool,
) -> Result<Vec<(Kind, Object)>, ApiError> {
    let mut instances = Vec::new();
    for kind in INSTANCE_KINDS {
        match client.list(kind, namespace, &ListParams::default()).await {
            Err(error) if is_absent(&error) => {}
            page => instances.extend(page?.items.into_iter().map(|instance| (kind, instance))),
        }
    }
    Ok(instances)
}

/// A group that is not served, or not ours to read, holds nothing that we would serve.
async fn servable_instances(writer: &Writer<'_>, namespace: &str) -> Result<Vec<(Kind, Object)>, ApiError> {
    live_instances(writer.client(), namespace, ApiError::is_definite).await
}

async fn successor_exists(pass: &Pass<'_, Instances>, seen: &Observed) -> Result<bool, ApiError> {
    Ok(servable_instances(&pass.writer, seen.instance.namespace()).await?.iter().any(|(_, it)| !it.is_deleting()))
}

fn successor_notice() -> Notice {
    Notice::normal("PruneSkipped", "Node labels stay, since another instance takes over")
}

fn not_pruned(why: impl std::fmt::Display) -> Notice {
    Notice::warning("PruneSkipped", format!("Node labels were not pruned: {why}"))
}

async fn release(pass: &Pass<'_, Instances>, seen: &Observed, notice: Option<Notice>) -> Result<Next, ApiError> {
    if let Some(notice) = notice {
        pass.writer.announce(&notice.once_about(seen.kind, &seen.instance)).await;
    }
    pass.writer.write(&Write::finalizers(seen.kind, &seen.instance, seen.foreign_finalizers())).await?;
    Ok(Next::Idle)
}

/// For shutdown. An operator that goes with its namespace will not be back to finish any deletion there.
pub async fn release_all_if_namespace_is_ending(writer: &Writer<'_>, namespace: &str) -> Result<(), ApiError> {
    if !is_ending(writer.client(), namespace).await {
        return Ok(());
    }
    for (kind, instance) in servable_instances(writer, namespace).await? {
        if holds_our_finalizer(&instance) {
            let finalizers = foreign_finalizers(&instance);
            tracing::info!(name = instance.name(), "releasing the finalizer, since the namespace is terminating");
            writer.write(&Write::finalizers(kind, &Arc::new(instance), finalizers)).await?;
        }
    }
    Ok(())
}
