//! Judges each change by its resource's expression, and counts the verdict.

use std::collections::BTreeMap;

use kube_predicates::{Change, EventKind, Filter, Predicate, Verdict};
use nfd_metrics::{Metrics, PassDrop};

use super::object::Object;

/// The name under which events that no expression can drop are counted.
pub const LIFECYCLE: &str = "lifecycle";

/// The expression for each resource, by its lower-case plural.
pub type Expressions = BTreeMap<&'static str, Predicate<Object>>;

pub struct Pipeline {
    stages: BTreeMap<&'static str, Stage>,
}

/// One resource's filter, with its counters looked up once.
pub struct Stage {
    pub filter: Filter<Object>,
    events: [PassDrop; 3],
    terms: Vec<PassDrop>,
    lifecycle: PassDrop,
}

impl Pipeline {
    pub fn new(expressions: Expressions, metrics: &Metrics) -> Self {
        let stage = |(resource, predicate): (&'static str, Predicate<Object>)| {
            metrics.declare_resource(resource, &predicate.to_string());
            let filter = Filter::new(predicate);
            let events = EventKind::ALL.map(|event| metrics.events(resource, event.as_str()));
            let terms = filter.terms().iter().map(|term| metrics.verdicts(resource, term)).collect();
            (resource, Stage { filter, events, terms, lifecycle: metrics.verdicts(resource, LIFECYCLE) })
        };
        Self { stages: expressions.into_iter().map(stage).collect() }
    }

    /// # Panics
    /// If `resource` was given no expression: every watched resource has one.
    pub fn stage(&self, resource: &str) -> &Stage {
        &self.stages[resource]
    }
}

impl Stage {
    pub fn judge(&self, change: &Change<Object>) -> Verdict<'_> {
        let verdict = self.filter.judge(change);
        self.events[change.kind() as usize].count(verdict.passed());
        if verdict.lifecycle().is_some() {
            self.lifecycle.count(true);
        }
        self.terms.iter().zip(verdict.answers()).for_each(|(counters, (_, answer))| counters.count(answer));
        verdict
    }
}

/// The terms that were true, or `lifecycle`.
pub fn reasons<'a>(verdict: &Verdict<'a>) -> Vec<&'a str> {
    let held = verdict.answers().filter_map(|(term, answer)| answer.then_some(term));
    verdict.lifecycle().map(|_| LIFECYCLE).into_iter().chain(held).collect()
}

#[cfg(test)]
mod tests {
    use kube_predicates::terms::{generation, metadata};

    use super::*;
    use crate::runtime::{kind::Kind, rollout::health};

    #[test]
    fn a_counted_verdict_on_a_workload_allocates_nothing() {
        let version = |ready: u32| {
            let metadata =
                r#""metadata": {"name": "a", "generation": 1, "labels": {"app": "a"}, "annotations": {"b": "c"}}"#;
            let json = format!(r#"{{{metadata}, "status": {{"observedGeneration": 1, "numberReady": {ready}}}}}"#);
            serde_json::from_str::<Object>(&json).unwrap().of_kind(Kind::DAEMON_SET)
        };
        let pipeline =
            Pipeline::new([("daemonsets", generation() | metadata() | health())].into(), &Metrics::new("test"));
        let changes = [Change::updated(version(0), version(1)), Change::updated(version(1), version(2))];
        let mut verdicts = [false; 2];
        let used = allocation_counter::measure(|| {
            verdicts = changes.each_ref().map(|it| pipeline.stage("daemonsets").judge(it).passed())
        });
        assert_eq!((verdicts, used.count_total), ([true, false], 0));
    }
}
