//! Copies NodeFeatureRules from `nfd.openshift.io` to `nfd.k8s-sigs.io`, where newer operands read them.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube_predicates::Change;
use tokio::time::Instant;

use crate::{
    api::{OPENSHIFT_RULE, UPSTREAM_RULE},
    runtime::{
        apply::Desired,
        client::ApiError,
        controller::{Controller, Pass},
        discovery::Apis,
        events::Notice,
        kind::Target,
        ledger::{Decision, Record},
        object::Object,
        queue::Next,
        source::{Source, Subset},
        store::{Store, WatchState},
        writer::Write,
    },
};

/// Marks a copy. A cluster-scoped object cannot have a namespaced owner, and an owner can be stripped.
const MIRRORED_FROM: &str = "nfd.kubernetes.io/mirrored-from";

pub struct Mirror {
    pub namespace: String,
}

#[derive(Default)]
pub struct Memory {
    record: Record,
    warned_of_clash: bool,
}

impl Mirror {
    fn source_of(&self, rule: &Target) -> Target {
        OPENSHIFT_RULE.named(if rule.namespace.is_empty() { &self.namespace } else { &rule.namespace }, &rule.name)
    }
}

impl Controller for Mirror {
    const NAME: &'static str = "nodefeaturerule";
    const WORKERS: usize = 16;
    type Memory = Memory;

    /// With cluster-scoped copies only the managed namespace is mirrored, or any tenant could taint nodes.
    fn sources(&self, apis: &Apis) -> Vec<Source> {
        let (Some(true), Some(copies)) = (apis.get(&OPENSHIFT_RULE).map(|it| it.namespaced), apis.get(&UPSTREAM_RULE))
        else {
            return Vec::new();
        };
        let namespace = if copies.namespaced { "" } else { &self.namespace };
        vec![Source::new(OPENSHIFT_RULE, namespace, Subset::All), Source::new(UPSTREAM_RULE, "", Subset::All)]
    }

    fn can_act(&self, watches: &[(Source, WatchState)]) -> bool {
        !watches.is_empty() && watches.iter().all(|(_, state)| state.filled && state.broken().is_none())
    }

    fn keys(&self, store: &Store) -> Vec<Target> {
        [OPENSHIFT_RULE, UPSTREAM_RULE]
            .into_iter()
            .flat_map(|kind| store.targets(kind))
            .map(|it| self.source_of(&it))
            .collect()
    }

    fn concerns(&self, _: &Store, changed: &Target, _: &Change<Object>) -> Vec<Target> {
        vec![self.source_of(changed)]
    }

    async fn reconcile(&self, pass: &mut Pass<'_, Self>) -> Result<Next, ApiError> {
        let Some(namespaced) = pass.apis.get(&UPSTREAM_RULE).map(|api| api.namespaced) else { return Ok(Next::Idle) };
        let target = UPSTREAM_RULE.named(if namespaced { &pass.key.namespace } else { "" }, &pass.key.name);
        let existing = pass.store.get(&target);
        let is_foreign = existing.as_ref().is_some_and(|rule| !is_copy_of(pass.key, rule));
        let Some(source) = pass.store.get(pass.key) else {
            // A namespaced copy without an owner was orphaned on purpose.
            let orphan = existing
                .filter(|copy| !is_foreign && !copy.is_deleting() && (!namespaced || copy.controller().is_some()));
            if let Some(copy) = orphan
                && pass.writer.refresh(pass.key).await?.is_none()
            {
                pass.writer.write(&Write::delete(UPSTREAM_RULE, &copy)).await?;
            }
            return Ok(Next::Idle);
        };
        if is_foreign && !pass.memory.warned_of_clash {
            let message = format!(
                "Not mirrored: {} has a rule of this name that is not a copy. Rename one.",
                UPSTREAM_RULE.group()
            );
            pass.writer.announce(&Notice::warning("NameTaken", message).once_about(OPENSHIFT_RULE, &source)).await;
        }
        pass.memory.warned_of_clash = is_foreign;
        if is_foreign || source.is_deleting() {
            return Ok(Next::Idle);
        }
        keep(pass, &source, &copy_of(&source, &target), existing).await
    }
}

async fn keep(
    pass: &mut Pass<'_, Mirror>,
    source: &Object,
    copy: &Desired,
    live: Option<Arc<Object>>,
) -> Result<Next, ApiError> {
    let record = &mut pass.memory.record;
    if let Decision::Write(write) = record.decide(copy, live.as_ref(), pass.may_retry, Instant::now()) {
        // A missing copy or owner reference may be the garbage collector's work, for a deletion not yet seen.
        let disowned =
            live.map_or(record.has_been_reached(), |live| copy.has_owner() && !live.is_controlled_by(source));
        if disowned && !pass.writer.still_current(pass.key, source).await? {
            return Ok(Next::Now);
        }
        let outcome = pass.writer.write(&write).await;
        if let (true, Err(error)) = (record.note(&write, &outcome, Instant::now()), &outcome) {
            let notice = Notice::warning("WriteRefused", format!("Cannot mirror this rule: {error}"));
            pass.writer.announce(&notice.about(OPENSHIFT_RULE, source)).await;
        }
    }
    match record.failure() {
        Some(error) => Err(error.clone()),
        None => Ok(record.contested(Instant::now()).map_or(Next::Idle, |(_, until)| Next::At(until))),
    }
}

fn address(source: &Target) -> String {
    format!("{}/{}", source.namespace, source.name)
}

fn is_copy_of(source: &Target, rule: &Object) -> bool {
    match rule.controller() {
        Some(owner) => {
            (&*owner.api_version, &*owner.kind, &owner.name)
                == (source.kind.api_version, source.kind.name, &source.name)
        }
        None => rule.annotation(MIRRORED_FROM) == Some(&address(source)),
    }
}

fn copy_of(source: &Object, target: &Target) -> Desired {
    let namespace = source.metadata.namespace.clone().filter(|_| !target.namespace.is_empty());
    let metadata = ObjectMeta {
        name: Some(target.name.clone()),
        annotations: Some([(MIRRORED_FROM.to_owned(), address(&source.target(OPENSHIFT_RULE)))].into()),
        owner_references: namespace.as_ref().map(|_| vec![source.as_controller(OPENSHIFT_RULE)]),
        namespace,
        ..ObjectMeta::default()
    };
    Desired::verbatim(UPSTREAM_RULE, metadata, source)
}
