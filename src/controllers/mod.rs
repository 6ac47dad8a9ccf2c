//! The controllers, and the resources that they watch.

pub mod instance;
pub mod mirror;
pub mod stray;

use kube_predicates::{
    Predicate,
    terms::{generation, metadata, status},
};

use crate::{
    api::{KUBERNETES_INSTANCE, OPENSHIFT_INSTANCE, OPENSHIFT_RULE, UPSTREAM_RULE},
    runtime::{kind::Kind, object::Object, pipeline::Expressions, rollout::health, source::Source, store::WatchState},
};

/// The kinds that only some clusters serve.
pub const DISCOVERED: [Kind; 6] =
    [OPENSHIFT_INSTANCE, KUBERNETES_INSTANCE, OPENSHIFT_RULE, UPSTREAM_RULE, Kind::SCC, Kind::POD_MONITOR];

/// The kinds that every cluster serves.
pub const BUILT_IN: [Kind; 6] =
    [Kind::DEPLOYMENT, Kind::DAEMON_SET, Kind::JOB, Kind::CONFIG_MAP, Kind::NETWORK_POLICY, Kind::DISRUPTION_BUDGET];

/// A workload's counts change with every pod, so only its health is followed.
pub fn default_expression(kind: Option<Kind>) -> Predicate<Object> {
    generation() | metadata() | if kind.is_some_and(Kind::is_workload) { health() } else { status() }
}

pub fn default_expressions() -> Expressions {
    DISCOVERED.into_iter().chain(BUILT_IN).map(|kind| (kind.plural, default_expression(Some(kind)))).collect()
}

/// Whether each watch has either listed its objects or failed to.
fn all_settled(watches: &[(Source, WatchState)]) -> bool {
    watches.iter().all(|(_, state)| state.filled || state.failure.is_some())
}
