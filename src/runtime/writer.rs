//! The one place where controllers change the cluster.

use std::{sync::Arc, time::Duration};

use http::Method;
use k8s_openapi::{
    api::core::v1::Event,
    apimachinery::pkg::apis::meta::v1::{DeleteOptions, ObjectMeta, Preconditions},
};
use nfd_metrics::Metrics;
use parking_lot::Mutex;
use serde::{
    Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::Value;
use tokio::time::{Instant, sleep_until};

use super::{
    apply::{Desired, Difference, json},
    client::{ApiError, Client, encode},
    clip,
    election::Leadership,
    kind::{Kind, Target},
    object::Object,
    store::Store,
};

/// How often a write is sent again at once when only the object's status has moved on.
const STATUS_RACES: usize = 8;

/// One change to one object. All but a create are conditional on the UID and `resourceVersion` of `live`.
#[derive(Debug)]
pub struct Write {
    pub target: Target,
    pub action: Action,
}

#[derive(Debug)]
pub enum Action {
    Create(Desired),
    Update { live: Arc<Object>, difference: Difference },
    Delete { live: Arc<Object> },
    SetFinalizers { live: Arc<Object>, finalizers: Vec<String> },
    SetStatus { live: Arc<Object>, status: Value },
}

impl Write {
    pub fn delete(kind: Kind, live: &Arc<Object>) -> Self {
        Self { target: live.target(kind), action: Action::Delete { live: Arc::clone(live) } }
    }

    pub fn finalizers(kind: Kind, live: &Arc<Object>, finalizers: Vec<String>) -> Self {
        Self { target: live.target(kind), action: Action::SetFinalizers { live: Arc::clone(live), finalizers } }
    }

    pub fn status(kind: Kind, live: &Arc<Object>, status: &impl Serialize) -> Self {
        Self { target: live.target(kind), action: Action::SetStatus { live: Arc::clone(live), status: json(status) } }
    }

    pub fn live(&self) -> Option<&Arc<Object>> {
        match &self.action {
            Action::Create(_) => None,
            Action::Update { live, .. }
            | Action::Delete { live }
            | Action::SetFinalizers { live, .. }
            | Action::SetStatus { live, .. } => Some(live),
        }
    }

    /// The fields that an update changes.
    pub fn fields(&self) -> &[String] {
        match &self.action {
            Action::Update { difference, .. } => &difference.fields,
            _ => &[],
        }
    }

    pub fn describe(&self) -> String {
        let target = &self.target;
        match &self.action {
            Action::Create(_) => format!("created {target}"),
            Action::Update { .. } => format!("updated {target} ({})", clip(&self.fields().join(", "), 400)),
            Action::Delete { .. } => format!("deleted {target}"),
            Action::SetFinalizers { finalizers, .. } => format!("set finalizers [{}]", finalizers.join(", ")),
            Action::SetStatus { .. } => "set status".into(),
        }
    }
}

/// A write that the server accepted.
#[derive(Debug)]
pub struct Written {
    pub target: Target,
    pub description: String,
    pub is_status: bool,
    /// The new version of an object that existed before.
    pub updated: Option<Arc<Object>>,
}

/// What all writers share.
pub struct Outlet {
    pub client: Client,
    pub leadership: Leadership,
    pub metrics: Arc<Metrics>,
    /// A 429 pauses every write and the reads before it, not only the request that got it.
    paused_until: Mutex<Option<Instant>>,
}

impl Outlet {
    pub fn new(client: Client, leadership: Leadership, metrics: Arc<Metrics>) -> Self {
        Self { client, leadership, metrics, paused_until: Mutex::default() }
    }

    async fn politely<T>(&self, request: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
        while let Some(until) = { *self.paused_until.lock() }.filter(|until| *until > Instant::now()) {
            sleep_until(until).await;
        }
        request.await.inspect_err(|error| {
            if error.code() == Some(429) {
                let mut until = self.paused_until.lock();
                *until = until.max(Some(Instant::now() + error.retry_after()));
            }
        })
    }

    async fn send<T: DeserializeOwned>(&self, method: Method, path: &str, body: Vec<u8>) -> Result<T, ApiError> {
        self.politely(async {
            if self.leadership.is_held() {
                self.client.send(method, path, body).await
            } else {
                Err(ApiError::NotLeading)
            }
        })
        .await
    }
}

/// Sends the writes of one reconcile, feeds the replies to the store, and keeps a list of what it did.
pub struct Writer<'a> {
    outlet: &'a Outlet,
    store: &'a Store,
    /// `None` until the server has been called.
    written: Mutex<Option<Vec<Written>>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Partial<'a> {
    api_version: &'static str,
    kind: &'static str,
    metadata: ObjectMeta,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<&'a Value>,
}

impl<'a> Writer<'a> {
    pub fn new(outlet: &'a Outlet, store: &'a Store) -> Self {
        Self { outlet, store, written: Mutex::default() }
    }

    pub fn client(&self) -> &Client {
        &self.outlet.client
    }

    /// `None` if it never called the server.
    pub fn into_written(self) -> Option<Vec<Written>> {
        self.written.into_inner()
    }

    /// Reads an object from the server, and corrects the store with it.
    pub async fn refresh(&self, target: &Target) -> Result<Option<Arc<Object>>, ApiError> {
        self.written.lock().get_or_insert_default();
        let before = self.store.get(target);
        let found = self.outlet.politely(self.client().find(target)).await?.map(Arc::new);
        match (&found, before) {
            (Some(object), _) => self.store.learn(target, Some(Arc::clone(object))),
            (None, Some(before)) => self.store.learn_deleted(target, before.uid()),
            (None, None) => {}
        }
        Ok(found)
    }

    /// Whether the server still has `cached`, status aside. Ask before a step that a stale cache would make harmful.
    pub async fn still_current(&self, target: &Target, cached: &Object) -> Result<bool, ApiError> {
        Ok(self.refresh(target).await?.is_some_and(|live| live.differs_only_in_status(cached)))
    }

    /// Returns the object as the server now has it. A write that came too late fails with 409.
    pub async fn write(&self, write: &Write) -> Result<Option<Arc<Object>>, ApiError> {
        self.written.lock().get_or_insert_default();
        let target = &write.target;
        let mut live = write.live().cloned();
        let mut races = 0;
        let reply = loop {
            let error = match self.send(write, live.as_deref(), "").await {
                Ok(reply) => break reply.map(|reply| Arc::new(reply.of_kind(target.kind))),
                Err(error) if error.code() == Some(409) || (error.code() == Some(404) && live.is_some()) => error,
                Err(error) => return Err(error),
            };
            races += 1;
            live = match (live, self.refresh(target).await?, &write.action) {
                (_, None, Action::Delete { .. } | Action::SetFinalizers { .. } | Action::SetStatus { .. }) => {
                    return Ok(None);
                }
                (
                    Some(before),
                    Some(now),
                    Action::Update { .. } | Action::Delete { .. } | Action::SetFinalizers { .. },
                ) if races < STATUS_RACES
                    && before.revision() != now.revision()
                    && before.differs_only_in_status(&now) =>
                {
                    Some(now)
                }
                _ => {
                    return Err(ApiError::Refused {
                        code: 409,
                        message: error.to_string(),
                        retry_after: Duration::ZERO,
                    });
                }
            };
        };
        // Removing the last finalizer of a marked object deletes it.
        let reply = reply.filter(|object| !object.is_deleting() || !object.finalizers().is_empty());
        match (&reply, &live) {
            (None, Some(gone)) => self.store.learn_deleted(target, gone.uid()),
            _ => self.store.learn(target, reply.clone()),
        }
        self.outlet.metrics.count_write(target.kind.plural);
        self.written.lock().get_or_insert_default().push(Written {
            target: target.clone(),
            description: write.describe(),
            is_status: matches!(write.action, Action::SetStatus { .. }),
            updated: live.and(reply.clone()),
        });
        Ok(reply)
    }

    /// Has the server judge a create or an update without storing it.
    pub async fn rehearse(&self, write: &Write) -> Result<(), ApiError> {
        match write.action {
            Action::Create(_) | Action::Update { .. } => {
                self.send(write, write.live().map(|live| &**live), "?dryRun=All").await.map(drop)
            }
            _ => Ok(()),
        }
    }

    async fn send(&self, write: &Write, live: Option<&Object>, query: &str) -> Result<Option<Object>, ApiError> {
        let Write { target, action } = write;
        let uid = live.and_then(|live| live.metadata.uid.clone());
        let resource_version = live.and_then(|live| live.metadata.resource_version.clone());
        let partial = |finalizers, status| {
            let (name, uid, resource_version) = (Some(target.name.clone()), uid.clone(), resource_version.clone());
            let metadata = ObjectMeta { name, uid, resource_version, finalizers, ..ObjectMeta::default() };
            encode(&Partial { api_version: target.kind.api_version, kind: target.kind.name, metadata, status })
        };
        let (method, path, body) = match action {
            Action::Create(desired) => (Method::POST, target.kind.path(&target.namespace), encode(desired)),
            Action::Update { difference, .. } => {
                (Method::PUT, target.path(), encode(&difference.replacement.at_version(resource_version)))
            }
            Action::SetFinalizers { finalizers, .. } => {
                (Method::PATCH, target.path(), partial(Some(finalizers.clone()), None))
            }
            Action::SetStatus { status, .. } => (Method::PUT, target.path() + "/status", partial(None, Some(status))),
            Action::Delete { .. } => {
                let options = encode(&DeleteOptions {
                    preconditions: Some(Preconditions { resource_version, uid }),
                    propagation_policy: Some("Background".into()),
                    ..DeleteOptions::default()
                });
                return self.outlet.send(Method::DELETE, &target.path(), options).await.map(|IgnoredAny| None);
            }
        };
        self.outlet.send(method, &(path + query), body).await.map(Some)
    }

    /// Events are best effort: a failure is logged, and fails nothing.
    pub async fn announce(&self, event: &Event) {
        let path = Kind::EVENT.path(event.metadata.namespace.as_deref().unwrap_or_default());
        match self.outlet.send::<IgnoredAny>(Method::POST, &path, encode(event)).await {
            Ok(_) => self.outlet.metrics.count_write(Kind::EVENT.plural),
            Err(error) if error.code() == Some(409) => {}
            Err(error) => tracing::warn!(%error, event = event.message, "cannot record an Event"),
        }
    }
}
