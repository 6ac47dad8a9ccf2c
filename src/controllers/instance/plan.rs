//! From the desired and the observed objects to a list of writes. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use tokio::time::Instant;

use super::observe::Observed;
use crate::{
    api::status::{DEGRADED, PAUSED, PROGRESSING},
    operand::{Component, Operand, Role, image::running_release},
    runtime::{
        apply::Desired,
        conditions,
        kind::Target,
        ledger::{Decision, Record},
        rollout::Health,
        writer::{Action, Write},
    },
};

const HELM_RELEASE: &str = "meta.helm.sh/release-name";

#[derive(Default)]
pub(super) struct Plan {
    /// These go out together.
    pub sequences: Vec<Sequence>,
    /// The components whose workload or configuration differs, and is not written now.
    pub lagging: BTreeSet<Role>,
    /// The objects that have our names and are not ours, each with the reason.
    pub foreign: Vec<String>,
    pub master_awaits_workers: bool,
    /// Some write would do harm if the instance has been deleted or changed without our knowing.
    pub needs_live_instance: bool,
}

/// Writes in order. One that fails ends the sequence.
pub(super) struct Sequence {
    pub role: Option<Role>,
    pub writes: Vec<Write>,
}

impl Plan {
    pub fn writes(&self) -> impl Iterator<Item = &Write> {
        self.sequences.iter().flat_map(|sequence| &sequence.writes)
    }

    /// Gives up all writes.
    pub fn cancel(&mut self) {
        self.lagging.extend(self.sequences.drain(..).filter_map(|sequence| sequence.role));
    }
}

struct Planner<'a> {
    seen: &'a Observed,
    earlier: BTreeMap<Target, Record>,
    records: &'a mut BTreeMap<Target, Record>,
    /// This process knows nothing yet, but the status shows that this spec was applied before.
    resumed: bool,
    may_retry: bool,
    now: Instant,
    plan: Plan,
}

/// `records` is brought up to date, and keeps only the objects that still matter.
pub(super) fn plan(
    seen: &Observed,
    operand: &Operand,
    records: &mut BTreeMap<Target, Record>,
    may_retry: bool,
    now: Instant,
) -> Plan {
    let before = &seen.status.conditions;
    let applied = conditions::find(before, PROGRESSING).is_some_and(|it| {
        it.observed_generation == Some(seen.instance.generation()) && it.reason != super::report::NOT_SERVED
    }) && !conditions::holds(before, PAUSED)
        && conditions::find(before, DEGRADED).is_none_or(|it| it.reason != super::report::WRITE_REFUSED);
    let (resumed, earlier) = (applied && records.is_empty(), std::mem::take(records));
    let mut planner = Planner { seen, earlier, records, resumed, may_retry, now, plan: Plan::default() };

    // The master comes last, since it may have to wait for the workers.
    operand.components.iter().rev().for_each(|component| planner.component(component, operand));
    operand.shared.iter().for_each(|object| planner.independent(object));
    for (target, live) in seen.owned() {
        if !live.is_deleting()
            && operand.objects().all(|desired| desired.target != *target)
            && planner.record(target).may_delete(may_retry)
        {
            planner.plan.needs_live_instance = true;
            planner.plan.sequences.push(Sequence { role: None, writes: vec![Write::delete(target.kind, live)] });
        }
    }
    planner.plan
}

impl Planner<'_> {
    fn component(&mut self, component: &Component, operand: &Operand) {
        let role = component.role;
        // The ConfigMap and policies of someone else's workload are not ours to adopt or to create.
        let core = || component.config_map.iter().chain([&component.workload]);
        if core().filter(|object| self.is_foreign(object)).count() > 0 {
            self.plan.lagging.insert(role);
            return;
        }
        component.policies.iter().for_each(|object| self.independent(object));
        if role == Role::Master && self.workers_go_first(operand) {
            self.plan.master_awaits_workers = true;
            self.plan.lagging.insert(role);
            return;
        }

        let mut writes = Vec::new();
        for object in core() {
            match self.decide(object) {
                Decision::InSync => {}
                Decision::Write(write) => writes.push(*write),
                Decision::Wait => {
                    self.plan.lagging.insert(role);
                    break;
                }
            }
        }
        // New pods must not start on the old file. Where there is no old file, they simply wait for the new one.
        if writes.iter().all(|write| matches!(write.action, Action::Create(_))) {
            self.plan
                .sequences
                .extend(writes.into_iter().map(|write| Sequence { role: Some(role), writes: vec![write] }));
        } else {
            self.plan.sequences.push(Sequence { role: Some(role), writes });
        }
    }

    /// A master of another API group would find no NodeFeature for a node whose worker is old, and strip it.
    fn workers_go_first(&self, operand: &Operand) -> bool {
        let changes_group =
            running_release(&self.seen.running).is_some_and(|it| it.api_group != operand.image.release.api_group);
        let written = self.plan.sequences.iter().any(|sequence| sequence.role == Some(Role::Worker));
        let rolled_out = self.seen.workload(Role::Worker).and_then(|it| it.health()) == Some(Health::Complete);
        let has_workers = operand.components.iter().any(|component| component.role == Role::Worker);
        changes_group && has_workers && (written || !rolled_out || self.plan.lagging.contains(&Role::Worker))
    }

    fn independent(&mut self, object: &Desired) {
        if self.seen.usable.contains(&object.target.kind)
            && !self.is_foreign(object)
            && let Decision::Write(write) = self.decide(object)
        {
            self.plan.sequences.push(Sequence { role: None, writes: vec![*write] });
        }
    }

    /// Also notes the reason in the plan.
    fn is_foreign(&mut self, desired: &Desired) -> bool {
        let Some(live) =
            self.seen.objects.get(&desired.target).filter(|live| !live.is_controlled_by(&self.seen.instance))
        else {
            return false;
        };
        let reason = match (live.controller(), live.annotation(HELM_RELEASE)) {
            (Some(owner), _) => format!("is controlled by {} {}", owner.kind, owner.name),
            (_, Some(release)) => format!("belongs to the Helm release {release}"),
            _ if !desired.has_selector_of(live) => "selects other pods".into(),
            _ => return false,
        };
        self.plan.foreign.push(format!("{} {reason}", desired.target));
        true
    }

    fn decide(&mut self, desired: &Desired) -> Decision {
        let (seen, may_retry, now) = (self.seen, self.may_retry, self.now);
        let live = seen.objects.get(&desired.target);
        let record = self.record(&desired.target);
        let decision = record.decide(desired, live, may_retry, now);
        // A lost object or owner reference may be the garbage collector's work, for a deletion not yet seen.
        let disowned = live.map_or(record.has_been_reached(), |live| !live.is_controlled_by(&seen.instance));
        self.plan.needs_live_instance |= disowned && matches!(decision, Decision::Write(_));
        decision
    }

    fn record(&mut self, target: &Target) -> &mut Record {
        let fresh = if self.resumed { Record::already_reached } else { Record::default };
        self.records.entry(target.clone()).or_insert_with(|| self.earlier.remove(target).unwrap_or_else(fresh))
    }
}
