//! The reconcile of an instance that is not being deleted.

use std::{collections::BTreeSet, time::Duration};

use futures::future::join_all;
use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    DELETION_POLL, Instances, desired, diagnosis,
    observe::{MainContainer, Observed, holds_our_finalizer},
    plan::{self, Plan},
    report::{self, Facts, Problem, WRITE_REFUSED},
    watches,
};
use crate::{
    api::{
        Cause, FINALIZER, OLD_FINALIZER,
        spec::{ManagementState, Spec},
        status::Status,
    },
    operand::{Operand, Role},
    runtime::{
        client::ApiError, conditions, controller::Pass, events::Notice, kind::Kind, queue::Next, source::Subset,
        writer::Write,
    },
};

const FIRST_REFRESH: Duration = Duration::from_secs(5);
const SLOWEST_REFRESH: Duration = Duration::from_secs(60);

/// The timer for counts. They change with every pod, so events do not refresh them.
#[derive(Clone, Copy)]
pub(super) struct Refresh {
    generation: i64,
    interval: Duration,
    due: Instant,
}

pub(super) async fn reconcile(
    controller: &Instances,
    pass: &mut Pass<'_, Instances>,
    seen: &Observed,
) -> Result<Next, ApiError> {
    let (instance, generation) = (&seen.instance, seen.instance.generation());
    if let Some((kind, served)) = seen.served_instead() {
        if holds_our_finalizer(instance) {
            return set_finalizer(pass, seen, false).await;
        }
        let name = format!("{} ({})", served.name(), kind.group());
        publish(pass, seen, report::standing_by(&name, &seen.status, generation, Timestamp::now()), true).await?;
        return Ok(if served.is_deleting() { Next::At(Instant::now() + DELETION_POLL) } else { Next::Idle });
    }

    let paused = seen.spec().is_ok_and(|spec| spec.management_state == ManagementState::Unmanaged);
    if !paused && (!instance.has_finalizer(FINALIZER) || instance.has_finalizer(OLD_FINALIZER)) {
        return set_finalizer(pass, seen, true).await;
    }

    let mut facts = Facts { paused, ..Facts::default() };
    let mut notices = Vec::new();
    let built = desired::operand(controller, pass, seen);
    match &*built {
        Ok(operand) => {
            if !converge(pass, seen, operand, &mut facts, &mut notices).await? {
                return Ok(Next::Now);
            }
        }
        Err(faults) => {
            pass.memory.records.clear();
            facts.problems.extend(faults.iter().map(Problem::from));
        }
    }
    let contest_ends = note_records(pass, &mut facts);
    note_access(pass, seen, &mut facts);
    note_workloads(pass, seen, (*built).as_ref().ok(), &mut facts);
    let refresh_due = advance_refresh(&mut pass.memory.refresh, generation, facts.all_complete());
    facts.problems.extend(diagnosis::diagnose(pass, seen, &facts.workloads, refresh_due).await);

    announce(pass, seen, &notices).await;
    publish(pass, seen, facts.status(&seen.status, generation, Timestamp::now()), refresh_due).await?;
    if let Some(error) = pass.memory.records.values().find_map(|record| record.failure()) {
        return Err(error.clone());
    }
    Ok(pass.memory.refresh.map(|it| it.due).into_iter().chain(contest_ends).min().map_or(Next::Idle, Next::At))
}

/// Adds or removes our finalizer. The Go operators' old one goes either way.
async fn set_finalizer(pass: &Pass<'_, Instances>, seen: &Observed, held: bool) -> Result<Next, ApiError> {
    let finalizers = seen.foreign_finalizers().into_iter().chain(held.then(|| FINALIZER.into())).collect();
    let reply = pass.writer.write(&Write::finalizers(seen.kind, &seen.instance, finalizers)).await?;
    if reply.is_some_and(|it| it.has_finalizer(FINALIZER) != held || it.has_finalizer(OLD_FINALIZER)) {
        tracing::warn!(name = seen.instance.name(), "admission undid a change to the finalizers; allow {FINALIZER}");
        return Ok(Next::Retry);
    }
    // This write leaves `generation` alone, so its event may be dropped. Never wait for it.
    Ok(Next::Now)
}

/// Plans and writes. Returns `false`, having written nothing, if the instance turns out to have changed.
async fn converge(
    pass: &mut Pass<'_, Instances>,
    seen: &Observed,
    operand: &Operand,
    facts: &mut Facts,
    notices: &mut Vec<Notice>,
) -> Result<bool, ApiError> {
    let mut plan = plan::plan(seen, operand, &mut pass.memory.records, pass.may_retry, Instant::now());
    if facts.paused {
        pass.memory.records.clear();
        plan.cancel();
    } else if plan.needs_live_instance && !pass.writer.still_current(pass.key, &seen.instance).await? {
        return Ok(false);
    } else if operand.needs_rehearsal && plan.writes().count() > 1 {
        facts.problems = rehearse(pass, &plan).await;
        if !facts.problems.is_empty() {
            plan.cancel();
        }
    }

    let writer = &pass.writer;
    let sequences = plan.sequences.iter().map(async |sequence| {
        let mut outcomes = Vec::new();
        for write in &sequence.writes {
            outcomes.push((sequence.role, write, writer.write(write).await));
            if matches!(outcomes.last(), Some((.., Err(_)))) {
                break;
            }
        }
        outcomes
    });
    for (role, write, outcome) in join_all(sequences).await.into_iter().flatten() {
        plan.lagging.extend(role.filter(|_| outcome.is_err()));
        if pass.memory.records.entry(write.target.clone()).or_default().note(write, &outcome, Instant::now()) {
            notices.push(match (outcome, write.fields()) {
                (Err(error), _) => Notice::warning(WRITE_REFUSED, format!("Cannot write {}: {error}", write.target)),
                (Ok(_), []) => Notice::normal("Repaired", format!("Restored {}, which was missing", write.target)),
                (Ok(_), fields) => {
                    Notice::normal("Repaired", format!("Restored {}: {}", write.target, fields.join(", ")))
                }
            });
        }
    }

    facts.applied = plan.lagging.is_empty();
    facts.applying = !facts.paused && facts.problems.is_empty() && plan.foreign.is_empty();
    facts.master_awaits_workers = plan.master_awaits_workers && !facts.paused;
    facts.notes.clone_from(&operand.notes);
    let foreign =
        |why| Problem { reason: "ForeignObject", message: format!("{why}, so it is left alone; remove it to go on") };
    facts.problems.extend(plan.foreign.iter().map(foreign));
    Ok(true)
}

/// Asks the server first, so that a spec which it finds invalid for one object changes none.
async fn rehearse(pass: &Pass<'_, Instances>, plan: &Plan) -> Vec<Problem> {
    let errors =
        join_all(plan.writes().map(|write| pass.writer.rehearse(write))).await.into_iter().filter_map(Result::err);
    // Admission policies answer 422 as well, but only validation words it this way.
    let invalid = errors.filter(|error| error.code() == Some(422) && error.to_string().contains("\" is invalid: "));
    invalid.map(|error| Problem { reason: Cause::InvalidSpec.reason(), message: error.to_string() }).collect()
}

/// Reports refused and contested writes. Returns when a contest is next to be looked at.
fn note_records(pass: &Pass<'_, Instances>, facts: &mut Facts) -> Option<Instant> {
    let mut ends = Vec::new();
    for (target, record) in &pass.memory.records {
        if let Some(error) = record.refusal() {
            facts.problems.push(Problem { reason: WRITE_REFUSED, message: format!("Cannot write {target}: {error}") });
        }
        if let Some((fields, until)) = record.contested(Instant::now()) {
            let what = if fields.is_empty() { "deleting it".into() } else { format!("changing {}", fields.join(", ")) };
            let message = format!(
                "{target} is contested: something else keeps {what}, so repairs are slowed; stop that, or change the spec to agree"
            );
            facts.problems.push(Problem { reason: "Contested", message });
            ends.push(until);
        }
    }
    ends.into_iter().min()
}

fn note_access(pass: &Pass<'_, Instances>, seen: &Observed, facts: &mut Facts) {
    let forbidden = pass.forbidden.iter().filter(|source| !matches!(source.subset, Subset::Outside { .. }));
    for kind in forbidden.map(|source| source.kind).collect::<BTreeSet<_>>() {
        let message = format!("the operator may not list or watch {}", kind.resource());
        if watches::is_essential(kind) {
            facts.problems.push(Problem { reason: "Forbidden", message: format!("{message}; restore its RBAC") });
        } else {
            facts.skipped.push(format!("{} is skipped: {message}", kind.name));
        }
    }
    if seen.spec().is_ok_and(|spec| spec.prometheus.enable) && !pass.apis.contains_key(&Kind::POD_MONITOR) {
        facts
            .notes
            .push(Cause::NoEffect.at("prometheus.enable", "has no effect until the cluster serves the PodMonitor API"));
    }
}

/// Reads the workloads from the store again, since it now holds the replies to our writes.
fn note_workloads(pass: &Pass<'_, Instances>, seen: &Observed, operand: Option<&Operand>, facts: &mut Facts) {
    let default = Spec::default();
    let spec = seen.spec().unwrap_or(&default);
    for role in Role::ALL {
        let live = pass
            .store
            .get(&seen.target(role.workload_kind(), role.name()))
            .filter(|it| it.is_controlled_by(&seen.instance));
        if role.is_enabled(spec) {
            facts.workloads.push((role, live.as_ref().and_then(|it| it.rollout.clone())));
        }
        facts.image = facts.image.take().or_else(|| live.map(|it| MainContainer::of(role, &it).image));
    }
    facts.pinned_image = Some(spec.operand.image.clone()).filter(|image| !image.is_empty());
    facts.version = match operand.map(|operand| &operand.image) {
        Some(image) if facts.image.as_ref() == Some(&image.reference) => image.version.clone(),
        _ => seen.status.version.clone().filter(|_| facts.image == seen.status.image),
    };
}

/// Returns whether counts may be refreshed now.
fn advance_refresh(timer: &mut Option<Refresh>, generation: i64, all_complete: bool) -> bool {
    let now = Instant::now();
    let running = timer.filter(|it| it.generation == generation);
    let is_due = all_complete || running.is_none_or(|it| it.due <= now);
    if is_due {
        let interval = running.map_or(FIRST_REFRESH, |it| (it.interval * 2).min(SLOWEST_REFRESH));
        *timer = (!all_complete).then_some(Refresh { generation, interval, due: now + interval });
    }
    is_due
}

/// Writes the status if it says something new. New counts alone are written only if `counts_due`.
async fn publish(
    pass: &mut Pass<'_, Instances>,
    seen: &Observed,
    mut status: Status,
    counts_due: bool,
) -> Result<(), ApiError> {
    // Our CRDs have short names. The Go operators' have none, and prune all of the status but its conditions.
    if pass.apis.get(&seen.kind).is_some_and(|api| api.short_names.is_empty()) {
        status = Status { conditions: status.conditions, ..Status::default() };
    }
    // What the server made of our last write is as good as what we sent.
    let last = pass.memory.status.as_ref().filter(|(_, stored)| *stored == seen.status);
    let current = last.map_or(&seen.status, |(sent, _)| sent);
    let uncounted = |it: &Status| Status { master: None, worker: None, gc: None, topology: None, ..it.clone() };
    if status == *current || status == seen.status || (!counts_due && uncounted(&status) == uncounted(current)) {
        return Ok(());
    }
    let reply = pass.writer.write(&Write::status(seen.kind, &seen.instance, &status)).await;
    // Counts that could not be written stay due.
    let Some(reply) = reply.inspect_err(|_| pass.memory.refresh = None)? else { return Ok(()) };
    pass.flipped = conditions::flipped(&seen.status.conditions, &status.conditions);
    announce(pass, seen, &report::warnings(&seen.status, &status)).await;
    pass.memory.status = Some((status, reply.view("status")));
    Ok(())
}

async fn announce(pass: &Pass<'_, Instances>, seen: &Observed, notices: &[Notice]) {
    join_all(notices.iter().map(async |notice| pass.writer.announce(&notice.about(seen.kind, &seen.instance)).await))
        .await;
}
