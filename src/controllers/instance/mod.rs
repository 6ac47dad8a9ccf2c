//! The controller of NodeFeatureDiscovery resources, in both API groups.
//!
//! `observe` takes a snapshot; `plan`, `report` and the steps of `deletion` decide; `serve` and `deletion` act.

pub mod deletion;
mod desired;
mod diagnosis;
mod observe;
mod plan;
mod report;
mod serve;
#[cfg(test)]
mod simulation;
pub mod watches;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use kube_predicates::Change;
use nfd_metrics::Metrics;
use tokio::time::Instant;

use self::observe::Observed;
use crate::{
    api::{
        FINALIZER, INSTANCE_KINDS,
        status::{DEGRADED, Status},
    },
    operand::{self, Role, image::DefaultImage},
    runtime::{
        client::ApiError,
        conditions,
        controller::{Controller, Pass},
        discovery::Apis,
        kind::{Kind, Target},
        ledger::Record,
        object::Object,
        queue::Next,
        source::Source,
        store::{Store, WatchState},
    },
};

/// How often an instance looks again while a deletion is under way. No event is needed for it to end.
const DELETION_POLL: Duration = Duration::from_secs(1);

pub struct Instances {
    pub namespace: String,
    pub default_image: DefaultImage,
    /// How long a deletion may take before the finalizer is released regardless.
    pub deletion_timeout: Duration,
    pub metrics: Arc<Metrics>,
}

#[derive(Default)]
pub struct Memory {
    uid: String,
    /// The spec of this generation.
    spec: Option<(i64, observe::Decoded)>,
    built: Option<desired::Built>,
    records: BTreeMap<Target, Record>,
    /// The last status that we sent, and what the server made of it.
    status: Option<(Status, Status)>,
    refresh: Option<serve::Refresh>,
    diagnoses: BTreeMap<Role, diagnosis::Diagnosis>,
    deleting_since: Option<Instant>,
}

impl Controller for Instances {
    const NAME: &'static str = "nodefeaturediscovery";
    /// The instances of a namespace compete for one operand, so they take turns.
    const WORKERS: usize = 1;
    type Memory = Memory;

    fn sources(&self, apis: &Apis) -> Vec<Source> {
        watches::sources(&self.namespace, apis)
    }

    fn can_act(&self, watches: &[(Source, WatchState)]) -> bool {
        super::all_settled(watches)
            && watches.iter().all(|(source, state)| state.filled || !watches::is_essential(source.kind))
    }

    fn keys(&self, store: &Store) -> Vec<Target> {
        INSTANCE_KINDS.into_iter().flat_map(|kind| store.targets(kind)).collect()
    }

    fn concerns(&self, store: &Store, changed: &Target, change: &Change<Object>) -> Vec<Target> {
        if INSTANCE_KINDS.contains(&changed.kind) {
            // Which instance is served can change when one comes, goes or is edited, but not with its status.
            let only_status = matches!(change, Change::Updated { old, new } if old.differs_only_in_status(new));
            let mut keys = if only_status { Vec::new() } else { self.keys(store) };
            keys.retain(|key| key != changed);
            keys.push(changed.clone());
            keys
        } else if changed.kind == Kind::CONFIG_MAP || operand::is_reserved_name(&changed.name) {
            self.keys(store)
        } else {
            Vec::new()
        }
    }

    fn observed(&self, store: &Store, source: &Source) {
        if !INSTANCE_KINDS.contains(&source.kind) {
            return;
        }
        let all: Vec<_> = INSTANCE_KINDS.into_iter().flat_map(|kind| store.list(kind)).collect();
        let degraded = all.iter().any(|it| conditions::holds(&it.view::<Status>("status").conditions, DEGRADED));
        let marked = all.iter().filter_map(|it| it.metadata.deletion_timestamp.as_ref()).map(|time| time.0.as_second());
        self.metrics.degraded.set(degraded.into());
        self.metrics.deletion_started.set(marked.min().unwrap_or_default());
        self.metrics
            .set_instance(all.iter().find(|it| it.has_finalizer(FINALIZER)).map(|it| (it.name(), it.namespace())));
    }

    async fn reconcile(&self, pass: &mut Pass<'_, Self>) -> Result<Next, ApiError> {
        let Some(instance) = pass.store.get(pass.key) else { return Ok(Next::Idle) };
        if pass.memory.uid != instance.uid() {
            pass.memory = Memory { uid: instance.uid().into(), ..Memory::default() };
        }
        let seen = Observed::take(self, pass, instance);
        if seen.instance.is_deleting() {
            deletion::reconcile(self, pass, &seen).await
        } else {
            serve::reconcile(self, pass, &seen).await
        }
    }
}
