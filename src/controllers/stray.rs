//! Tells the author of an instance outside the managed namespace why nothing happens.

use std::time::Duration;

use kube_predicates::Change;
use tokio::time::Instant;

use crate::{
    api::INSTANCE_KINDS,
    runtime::{
        client::ApiError,
        controller::{Controller, Pass},
        discovery::Apis,
        events::Notice,
        kind::Target,
        object::Object,
        queue::Next,
        source::{Source, Subset},
        store::{Store, WatchState},
    },
};

/// The time that an operator of the other namespace gets to claim its instance.
const GRACE: Duration = Duration::from_secs(3);

pub struct Strays {
    pub namespace: String,
}

#[derive(Default)]
pub struct Memory {
    uid: String,
    /// When to warn; `None` once that is done.
    due: Option<Instant>,
}

impl Controller for Strays {
    const NAME: &'static str = "stray";
    const WORKERS: usize = 1;
    type Memory = Memory;

    fn sources(&self, apis: &Apis) -> Vec<Source> {
        let elsewhere = |kind| Source::new(kind, "", Subset::Outside { namespace: self.namespace.clone() });
        INSTANCE_KINDS.into_iter().filter(|kind| apis.contains_key(kind)).map(elsewhere).collect()
    }

    fn can_act(&self, watches: &[(Source, WatchState)]) -> bool {
        super::all_settled(watches)
    }

    fn keys(&self, store: &Store) -> Vec<Target> {
        INSTANCE_KINDS.into_iter().flat_map(|kind| store.targets(kind)).collect()
    }

    fn concerns(&self, _: &Store, changed: &Target, _: &Change<Object>) -> Vec<Target> {
        vec![changed.clone()]
    }

    async fn reconcile(&self, pass: &mut Pass<'_, Self>) -> Result<Next, ApiError> {
        let untouched = |it: &Object| it.finalizers().is_empty() && it.raw("status").is_none();
        let Some(stray) = pass.store.get(pass.key).filter(|it| untouched(it)) else { return Ok(Next::Idle) };
        if pass.memory.uid != stray.uid() {
            pass.memory = Memory { uid: stray.uid().into(), due: Some(Instant::now() + GRACE) };
        }
        if pass.memory.due.take_if(|due| *due <= Instant::now()).is_some() {
            let message =
                format!("The operator manages only the namespace {}. Create this resource there.", self.namespace);
            pass.writer
                .announce(&Notice::warning("NamespaceNotManaged", message).once_about(pass.key.kind, &stray))
                .await;
        }
        Ok(pass.memory.due.map_or(Next::Idle, Next::At))
    }
}
