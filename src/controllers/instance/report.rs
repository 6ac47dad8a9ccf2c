//! From what was observed and done to a status. No I/O.

use jiff::Timestamp;

use crate::{
    api::{
        Finding, quoted,
        status::{
            AVAILABLE, CONDITION_TYPES, DEGRADED, IMAGE_PINNED, PAUSED, PROGRESSING, PodCounts, RESOURCES_SKIPPED,
            SETTINGS_IGNORED, Status, UPGRADEABLE,
        },
    },
    operand::Role,
    runtime::{
        conditions::{self, Condition},
        events::Notice,
        rollout::{Health, Rollout},
    },
};

pub(super) const NOT_SERVED: &str = "AnotherInstanceIsServed";
pub(super) const WRITE_REFUSED: &str = "WriteRefused";
// The Go operators' reasons, spelling included, for whoever matches on them.
const NOT_MET: &str = "ConditionNotBeingMetCurrently";
const ALL_DEPLOYED: &str = "AllInstanceComponentsAreDeployedSuccessfuly";

/// A reason to be Degraded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Problem {
    pub reason: &'static str,
    pub message: String,
}

impl From<&Finding> for Problem {
    fn from(fault: &Finding) -> Self {
        Self { reason: fault.cause.reason(), message: fault.to_string() }
    }
}

#[derive(Default)]
pub(super) struct Facts {
    /// Each component that should run or does, with its workload if we own one.
    pub workloads: Vec<(Role, Option<Rollout>)>,
    /// Every workload and configuration file is as this generation wants it.
    pub applied: bool,
    /// Writes are under way, or will be.
    pub applying: bool,
    pub master_awaits_workers: bool,
    /// The most important first.
    pub problems: Vec<Problem>,
    pub notes: Vec<Finding>,
    pub skipped: Vec<String>,
    pub paused: bool,
    pub pinned_image: Option<String>,
    pub image: Option<String>,
    pub version: Option<String>,
}

impl Facts {
    pub fn all_complete(&self) -> bool {
        self.workloads.iter().all(|(_, rollout)| rollout.as_ref().is_some_and(|it| it.health == Health::Complete))
    }

    fn available(&self) -> Condition {
        let unready = self.workloads.iter().filter(|(role, rollout)| {
            matches!(role, Role::Master | Role::Worker) && rollout.as_ref().is_none_or(|it| it.ready == 0)
        });
        let unready: Vec<_> = unready.map(|(role, _)| role.name()).collect();
        match (unready.is_empty(), self.all_complete()) {
            (true, true) => Condition::new(AVAILABLE, true, ALL_DEPLOYED, ""),
            (true, false) => Condition::new(AVAILABLE, true, "MasterAndWorkerReady", ""),
            _ => {
                Condition::new(AVAILABLE, false, "NoReadyPods", &format!("No pod of {} is ready", unready.join(" or ")))
            }
        }
    }

    /// The message holds no counts, so that it changes only when a workload's health does.
    fn progressing(&self) -> Condition {
        let state = |rollout: Option<&Rollout>| match rollout.map(|it| (it.health, it.desired)) {
            None if self.applying => Some("is being created"),
            Some((Health::Unobserved, _)) => Some("is waiting for its controller"),
            Some((Health::NoneReady, 0)) => Some("matches no node"),
            Some((Health::NoneReady, _)) => Some("has no ready pod yet"),
            Some((Health::Rolling, _)) => Some("is rolling out"),
            Some((Health::PartlyReady, _)) => Some("has pods that are not ready"),
            None | Some((Health::Complete | Health::Failed, _)) => None,
        };
        let mut moving: Vec<_> =
            self.workloads.iter().filter_map(|(role, it)| Some((*role, state(it.as_ref())?))).collect();
        moving.sort_by_key(|(role, _)| *role != Role::Worker);
        if self.master_awaits_workers {
            moving.push((Role::Master, "is updated after all workers, since the operand's API group changes"));
        }
        let reason = match moving.first() {
            None => NOT_MET,
            Some((Role::Worker, _)) => "NFDWorkerDaemonSetProgressing",
            Some((Role::Master, _)) => "NFDMasterDeploymentProgressing",
            Some((Role::Gc, _)) => "NFDGCDeploymentProgressing",
            Some((Role::Topology, _)) => "NFDTopologyDaemonSetProgressing",
        };
        let message = joined(moving.iter().map(|(role, state)| format!("{} {state}", role.name())));
        Condition::new(PROGRESSING, !moving.is_empty(), reason, &message)
    }

    fn pinned(&self) -> Condition {
        match &self.pinned_image {
            Some(image) => {
                let message =
                    format!("spec.operand.image pins {}, so upgrades of the operator leave it as it is", quoted(image));
                Condition::new(IMAGE_PINNED, true, "OperandImageSetExplicitly", &message)
            }
            None => Condition::new(IMAGE_PINNED, false, "OperandImageManagedByOperator", ""),
        }
    }

    pub fn status(&self, before: &Status, generation: i64, now: Timestamp) -> Status {
        let (available, progressing) = (self.available(), self.progressing());
        let degraded = Condition::new(
            DEGRADED,
            !self.problems.is_empty(),
            self.problems.first().map_or(NOT_MET, |problem| problem.reason),
            &joined(self.problems.iter().map(|problem| problem.message.clone())),
        );
        let healthy = available.holds() && !progressing.holds() && !degraded.holds();
        let upgradeable = Condition::new(UPGRADEABLE, healthy, if healthy { "CanBeUpgraded" } else { NOT_MET }, "");
        let paused =
            if self.paused { "spec.managementState is Unmanaged, so nothing is written to the operand" } else { "" };
        let occasional = [
            (PAUSED, "Unmanaged", paused.to_owned()),
            (SETTINGS_IGNORED, "NoEffect", joined(self.notes.iter().map(Finding::to_string))),
            (RESOURCES_SKIPPED, "Forbidden", joined(self.skipped.iter().cloned())),
        ];
        let occasional = occasional.iter().filter(|(.., message)| !message.is_empty());
        let conditions = [available, upgradeable, progressing, degraded, self.pinned()]
            .into_iter()
            .chain(occasional.map(|(type_, reason, message)| Condition::new(type_, true, reason, message)));
        let mut status = stamped(conditions, before, generation, now);

        // `kubectl wait` trusts a condition whose generation is current, so Available lags until the rollout ends.
        if status.conditions[0].holds() && !(self.applied && self.all_complete()) {
            let earlier = conditions::find(&before.conditions, AVAILABLE);
            let mut observed = earlier.and_then(|it| it.observed_generation).unwrap_or_default();
            // While False it followed every generation, and it may be pods of an earlier one that made it True.
            let rolling = self.workloads.iter().flat_map(|(_, it)| it).any(|it| it.updated < it.current);
            if earlier.is_some_and(|it| !it.holds()) && (rolling || !self.applied) {
                observed = observed.min(generation - 1);
            }
            status.conditions[0].observed_generation = Some(observed);
        }
        let counts = |wanted| {
            let (_, rollout) = self.workloads.iter().find(|(role, _)| *role == wanted)?;
            rollout.as_ref().map(|it| PodCounts { desired: it.desired, updated: it.updated, ready: it.ready })
        };
        let [master, worker, gc, topology] = Role::ALL.map(counts);
        Status { image: self.image.clone(), version: self.version.clone(), master, worker, gc, topology, ..status }
    }
}

/// The status of an instance that waits for the one named `served` to go.
pub(super) fn standing_by(served: &str, before: &Status, generation: i64, now: Timestamp) -> Status {
    let message = format!("{served} is served in this namespace. This instance starts when that one is deleted");
    let conditions =
        [AVAILABLE, UPGRADEABLE, PROGRESSING, DEGRADED].map(|type_| Condition::new(type_, false, NOT_SERVED, &message));
    stamped(conditions, before, generation, now)
}

/// Conditions of other types are someone else's, and stay.
fn stamped(ours: impl IntoIterator<Item = Condition>, before: &Status, generation: i64, now: Timestamp) -> Status {
    let ours = ours.into_iter().map(|condition| condition.stamped(&before.conditions, generation, now));
    let theirs = before.conditions.iter().filter(|it| !CONDITION_TYPES.contains(&it.type_.as_str())).cloned();
    Status { conditions: ours.chain(theirs).collect(), observed_generation: Some(generation), ..Status::default() }
}

/// A Warning for each condition that has just come to hold, or holds for a new reason.
pub(super) fn warnings(before: &Status, after: &Status) -> Vec<Notice> {
    let is_news = |now: &&Condition| {
        let known =
            conditions::find(&before.conditions, &now.type_).is_some_and(|it| it.holds() && it.reason == now.reason);
        // A refused write has an Event of its own.
        [DEGRADED, IMAGE_PINNED].contains(&now.type_.as_str()) && now.holds() && now.reason != WRITE_REFUSED && !known
    };
    after.conditions.iter().filter(is_news).map(|it| Notice::warning(&it.reason, &it.message)).collect()
}

fn joined(parts: impl Iterator<Item = String>) -> String {
    parts.take(20).collect::<Vec<_>>().join("; ")
}
