//! Compares a desired object with the live one. Users may add labels and annotations; all else is put back.

use std::{borrow::Cow, collections::BTreeMap, sync::OnceLock};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kube_predicates::changed_fields;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    fingerprint,
    kind::{Kind, Target},
    normalize::normalized,
    object::Object,
};

/// Lists the labels and annotations that we set, so that one we no longer want is told from a user's.
const MANAGED_KEYS: &str = "nfd.kubernetes.io/managed-keys";
const TEMPLATE_METADATA: &str = "/template/metadata";

type Strings = BTreeMap<String, String>;

/// An object as it should be. It serializes as a manifest.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Desired {
    #[serde(skip)]
    pub target: Target,
    api_version: &'static str,
    kind: &'static str,
    metadata: ObjectMeta,
    #[serde(flatten)]
    fields: Map<String, Value>,
    /// The server stores these fields as they are, so no difference may be overlooked as a default.
    #[serde(skip)]
    verbatim: bool,
    #[serde(skip)]
    fingerprint: OnceLock<u64>,
}

/// How a live object differs from the desired one.
#[derive(Debug)]
pub struct Difference {
    /// What to send: the desired object, with what users may add carried over.
    pub replacement: Desired,
    pub fields: Vec<String>,
    /// Equal for equal differences, whatever else the object holds.
    pub fingerprint: u64,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ManagedKeys {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    labels: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    annotations: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pod_labels: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pod_annotations: Vec<String>,
}

/// The part of a pod template's metadata that can be set.
#[derive(Default, Serialize, Deserialize)]
struct PodMetadata {
    labels: Option<Strings>,
    annotations: Option<Strings>,
}

impl PodMetadata {
    fn of(fields: &Map<String, Value>) -> Self {
        let metadata = fields.get("spec").and_then(|spec| spec.pointer(TEMPLATE_METADATA));
        metadata.and_then(|metadata| Self::deserialize(metadata).ok()).unwrap_or_default()
    }
}

impl Desired {
    /// `content` is anything that serializes to the object's top-level fields; its metadata is not used.
    pub fn new(kind: Kind, metadata: ObjectMeta, content: &impl Serialize) -> Self {
        let mut desired = Self { verbatim: false, ..Self::verbatim(kind, metadata, content) };
        let keys = |map: &Option<Strings>| map.iter().flat_map(Strings::keys).cloned().collect();
        let pod = PodMetadata::of(&desired.fields);
        let managed = json(&ManagedKeys {
            labels: keys(&desired.metadata.labels),
            annotations: keys(&desired.metadata.annotations),
            pod_labels: keys(&pod.labels),
            pod_annotations: keys(&pod.annotations),
        });
        if managed.as_object().is_some_and(|lists| !lists.is_empty()) {
            desired.metadata.annotations.get_or_insert_default().insert(MANAGED_KEYS.into(), managed.to_string());
        }
        desired
    }

    /// For content that we only pass on.
    pub fn verbatim(kind: Kind, metadata: ObjectMeta, content: &impl Serialize) -> Self {
        let Value::Object(mut fields) = json(content) else { unreachable!("an object's content is a struct or a map") };
        fields.retain(|field, _| !matches!(field.as_str(), "apiVersion" | "kind" | "metadata" | "status"));
        let (namespace, name) = (metadata.namespace.as_deref(), metadata.name.as_deref());
        let target = kind.named(namespace.unwrap_or_default(), name.unwrap_or_default());
        Self {
            target,
            api_version: kind.api_version,
            kind: kind.name,
            metadata,
            fields,
            verbatim: true,
            fingerprint: OnceLock::new(),
        }
    }

    pub fn set_owner(&mut self, owner: OwnerReference) {
        self.metadata.owner_references = Some(vec![owner]);
        self.fingerprint.take();
    }

    pub fn has_owner(&self) -> bool {
        self.metadata.owner_references.is_some()
    }

    pub fn fingerprint(&self) -> u64 {
        *self.fingerprint.get_or_init(|| {
            let owners: Vec<_> = self.metadata.owner_references.iter().flatten().map(|owner| &owner.uid).collect();
            fingerprint(&(&self.fields, &self.metadata.labels, &self.metadata.annotations, owners))
        })
    }

    /// The same object, to replace another version than the one that it was made for.
    pub(super) fn at_version(&self, resource_version: Option<String>) -> Cow<'_, Self> {
        let mut replacement = Cow::Borrowed(self);
        if self.metadata.resource_version != resource_version {
            replacement.to_mut().metadata.resource_version = resource_version;
        }
        replacement
    }

    /// Whether `live` selects the same pods. Kinds without a selector always do.
    pub fn has_selector_of(&self, live: &Object) -> bool {
        let theirs: Value = live.view("spec");
        let ours = self.fields.get("spec").unwrap_or(&Value::Null);
        ["selector", "podSelector"].iter().all(|selector| ours[selector] == theirs[selector])
    }

    /// `None` if `live` is as it should be.
    pub fn difference(&self, live: &Object) -> Option<Difference> {
        let live_fields = live.content_fields().map(|field| (field.to_owned(), live.view(field))).collect();
        let replacement = self.replacing(live, &live_fields);
        let comparable = |metadata: &ObjectMeta, fields: &Map<String, Value>| {
            let mut document = if self.verbatim { fields.clone() } else { normalized(fields) };
            document.insert("metadata".into(), json(metadata));
            Value::Object(document)
        };
        let (theirs, ours) =
            (comparable(&live.metadata, &live_fields), comparable(&replacement.metadata, &replacement.fields));
        let changes = changed_fields(&theirs, &ours);
        let fields: Vec<_> = changes.iter().map(|change| change.path.to_string()).collect();
        let fingerprint = fingerprint(&(&fields, changes.iter().map(|change| change.old).collect::<Vec<_>>()));
        (!fields.is_empty()).then_some(Difference { replacement, fields, fingerprint })
    }

    fn replacing(&self, live: &Object, live_fields: &Map<String, Value>) -> Self {
        let mut managed: ManagedKeys =
            live.annotation(MANAGED_KEYS).and_then(|keys| serde_json::from_str(keys).ok()).unwrap_or_default();
        managed.annotations.push(MANAGED_KEYS.into());

        let mut metadata = live.metadata.clone();
        metadata.labels = overlay(metadata.labels, &managed.labels, &self.metadata.labels);
        metadata.annotations = overlay(metadata.annotations, &managed.annotations, &self.metadata.annotations);
        for owner in self.metadata.owner_references.iter().flatten() {
            if live.controller().is_none_or(|controller| controller.uid != owner.uid) {
                let owners = metadata.owner_references.get_or_insert_default();
                owners.retain(|other| other.uid != owner.uid && other.controller != Some(true));
                owners.push(owner.clone());
            }
        }

        let mut replacement = Self { metadata, fingerprint: OnceLock::new(), ..self.clone() };
        if let Some(template) = replacement.fields.get_mut("spec").and_then(|spec| spec.pointer_mut(TEMPLATE_METADATA))
            && !self.verbatim
        {
            let (theirs, ours) = (PodMetadata::of(live_fields), PodMetadata::of(&self.fields));
            *template = json(&PodMetadata {
                labels: overlay(theirs.labels, &managed.pod_labels, &ours.labels),
                annotations: overlay(theirs.annotations, &managed.pod_annotations, &ours.annotations),
            });
        }
        replacement
    }
}

/// Their entries, less those that we set before, plus ours.
fn overlay(theirs: Option<Strings>, ours_before: &[String], ours: &Option<Strings>) -> Option<Strings> {
    let mut merged = theirs.unwrap_or_default();
    merged.retain(|key, _| !ours_before.contains(key));
    merged.extend(ours.clone().unwrap_or_default());
    (!merged.is_empty()).then_some(merged)
}

/// Kubernetes types have string keys and finite numbers, so this cannot fail.
pub(crate) fn json(value: &impl Serialize) -> Value {
    serde_json::to_value(value).expect("Kubernetes types serialize to JSON")
}
