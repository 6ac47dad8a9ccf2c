//! What past writes of an object taught us, so that no loop can form with admission or another controller.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{
    apply::Desired,
    client::ApiError,
    object::Object,
    writer::{Action, Write},
};

/// Repairs that follow each other closely add up to this; then the object counts as contested.
const CONTEST: u32 = 60;
/// The very same change coming back is what a controller does, so it weighs more than a new one.
const WEIGHT_OF_A_REPEAT: u32 = 6;
/// The pause between repairs of a contested object.
const TRUCE: Duration = Duration::from_secs(30);
/// This long without a repair, and the count starts again.
const PEACE: Duration = Duration::from_secs(45);
/// A failure that may pass is reported once it has happened this often.
const PERSISTENT: u32 = 4;

/// The history of one object, for as long as we want the same of it.
#[derive(Debug, Default)]
pub struct Record {
    wanted: Option<u64>,
    /// The object has been as wanted, so a difference now is drift.
    reached: bool,
    /// How the server's reply differed from what we want. That difference is admission's, and is accepted.
    accepted: Option<u64>,
    /// The reply to our last write, until the next decision has learnt from it.
    reply: Option<Arc<Object>>,
    /// The last version that was as wanted. One with only another status needs no comparing.
    verified: Option<Arc<Object>>,
    failure: Option<(ApiError, u32)>,
    repairs: Option<Repairs>,
}

#[derive(Debug)]
struct Repairs {
    weight: u32,
    at: Instant,
    difference: u64,
    fields: Vec<String>,
}

#[derive(Debug)]
pub enum Decision {
    InSync,
    Write(Box<Write>),
    /// It differs, but its last write failed or it is contested, and the next one is not due.
    Wait,
}

impl Record {
    /// For an object that was as wanted before this process started.
    pub fn already_reached() -> Self {
        Self { reached: true, ..Self::default() }
    }

    pub fn decide(&mut self, desired: &Desired, live: Option<&Arc<Object>>, may_retry: bool, now: Instant) -> Decision {
        let wanted = desired.fingerprint();
        if self.wanted.replace(wanted).is_some_and(|before| before != wanted) {
            *self = Self { wanted: Some(wanted), ..Self::default() };
        }
        if let Some(reply) = self.reply.take() {
            self.accepted = desired.difference(&reply).map(|it| it.fingerprint);
            self.verified = Some(reply);
        }
        self.repairs.take_if(|repairs| now >= repairs.at + PEACE);
        let action = match live {
            None => Action::Create(desired.clone()),
            Some(live) => {
                let is_verified = self.verified.as_ref().is_some_and(|it| it.differs_only_in_status(live));
                let difference = if is_verified { None } else { desired.difference(live) };
                let Some(difference) = difference.filter(|it| Some(it.fingerprint) != self.accepted) else {
                    (self.reached, self.failure, self.verified) = (true, None, Some(Arc::clone(live)));
                    return Decision::InSync;
                };
                Action::Update { live: Arc::clone(live), difference }
            }
        };
        let in_truce = self.contest().is_some_and(|repairs| now < repairs.at + TRUCE);
        if in_truce || !self.may_send(may_retry) {
            return Decision::Wait;
        }
        Decision::Write(Box::new(Write { target: desired.target.clone(), action }))
    }

    /// Notes that the object should be deleted. `false` while a failed deletion waits for its retry.
    pub fn may_delete(&mut self, may_retry: bool) -> bool {
        if self.wanted.take().is_some() {
            *self = Self::default();
        }
        self.may_send(may_retry)
    }

    /// A conflict has refreshed the cache, so the next write is a different one and need not wait.
    fn may_send(&self, may_retry: bool) -> bool {
        may_retry || self.failure.as_ref().is_none_or(|(error, count)| error.code() == Some(409) && *count < PERSISTENT)
    }

    /// Records the outcome of `write`. Returns whether it is news: a repair, or a failure that now counts.
    pub fn note(&mut self, write: &Write, outcome: &Result<Option<Arc<Object>>, ApiError>, now: Instant) -> bool {
        let reply = match outcome {
            Ok(reply) => reply,
            Err(error) => {
                let known = self.refusal().is_some();
                self.failure = Some((error.clone(), self.failure.as_ref().map_or(1, |(_, count)| count + 1)));
                return !known && self.refusal().is_some();
            }
        };
        self.failure = None;
        let difference = match &write.action {
            Action::Create(_) => 0,
            Action::Update { difference, .. } => difference.fingerprint,
            _ => return false,
        };
        self.reply.clone_from(reply);
        if !std::mem::replace(&mut self.reached, true) {
            return false;
        }
        let was_contested = self.contest().is_some();
        let weight = self.repairs.as_ref().map_or(1, |before| {
            before.weight.saturating_add(if before.difference == difference { WEIGHT_OF_A_REPEAT } else { 1 })
        });
        self.repairs = Some(Repairs { weight, at: now, difference, fields: write.fields().to_vec() });
        !was_contested
    }

    /// Whether a write now would be a repair.
    pub fn has_been_reached(&self) -> bool {
        self.reached
    }

    pub fn failure(&self) -> Option<&ApiError> {
        self.failure.as_ref().map(|(error, _)| error)
    }

    /// A failure that users should hear of.
    pub fn refusal(&self) -> Option<&ApiError> {
        self.failure
            .as_ref()
            .filter(|(error, count)| error.is_definite() || *count >= PERSISTENT)
            .map(|(error, _)| error)
    }

    fn contest(&self) -> Option<&Repairs> {
        self.repairs.as_ref().filter(|repairs| repairs.weight >= CONTEST)
    }

    /// While something keeps changing the object back: the fields, and when to look again.
    pub fn contested(&self, now: Instant) -> Option<(&[String], Instant)> {
        let repairs = self.contest()?;
        Some((&repairs.fields, repairs.at + if now < repairs.at + TRUCE { TRUCE } else { PEACE }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::kind::Kind;

    #[test]
    fn a_fight_settles_at_two_repairs_a_minute_and_ends_with_the_other_side() {
        let version = |value: &str| {
            let json = format!(r#"{{"metadata": {{"name": "a"}}, "data": {{"key": "{value}"}}}}"#);
            Arc::new(serde_json::from_str::<Object>(&json).unwrap())
        };
        let (ours, theirs) = (version("ours"), version("theirs"));
        let desired = Desired::verbatim(Kind::CONFIG_MAP, ours.metadata.clone(), &ours);
        let (mut record, start) = (Record::already_reached(), Instant::now());
        let at = |second| start + Duration::from_secs(second);

        let repairs = (0..200).filter(|second| match record.decide(&desired, Some(&theirs), false, at(*second)) {
            Decision::Write(write) => {
                record.note(&write, &Ok(Some(Arc::clone(&ours))), at(*second));
                true
            }
            _ => false,
        });
        assert_eq!(repairs.collect::<Vec<_>>(), Vec::from_iter((0..10).chain((10..200).step_by(30))));

        assert!(record.contested(at(200)).is_some());
        assert!(matches!(record.decide(&desired, Some(&ours), false, at(190) + PEACE), Decision::InSync));
        assert!(record.contested(at(190) + PEACE).is_none());
    }
}
