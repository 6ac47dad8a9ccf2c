//! One consistent snapshot of all that an instance's reconcile depends on.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, de::IgnoredAny};

use super::{Instances, watches};
use crate::{
    api::{Cause, FINALIZER, Finding, INSTANCE_KINDS, OLD_FINALIZER, spec::Spec, status::Status},
    controllers::BUILT_IN,
    operand::{
        ConfigMaps, Inputs, POD_MONITOR, PRUNE_JOB, Role,
        image::{Probing, RELEASE_ANNOTATION, Running},
        release::Release,
    },
    runtime::{
        controller::Pass,
        kind::{Kind, Target},
        object::Object,
        store::Store,
    },
};

pub(super) type Decoded = Arc<Result<Spec, Finding>>;

pub(super) struct Observed {
    pub kind: Kind,
    pub instance: Arc<Object>,
    spec: Decoded,
    pub status: Status,
    /// The other instances in the namespace.
    pub others: Vec<(Kind, Arc<Object>)>,
    /// Whatever has one of our names, whoever owns it.
    pub objects: BTreeMap<Target, Arc<Object>>,
    pub running: Vec<Running>,
    /// The kinds that can be written now: served, and watched if they are optional.
    pub usable: BTreeSet<Kind>,
}

impl Observed {
    pub fn take(controller: &Instances, pass: &mut Pass<'_, Instances>, instance: Arc<Object>) -> Self {
        let (store, namespace) = (pass.store, controller.namespace.as_str());
        pass.memory.spec.take_if(|(generation, _)| *generation != instance.generation());
        let (_, spec) = pass.memory.spec.get_or_insert_with(|| (instance.generation(), Arc::new(decode(&instance))));
        let all = INSTANCE_KINDS.into_iter().flat_map(|kind| store.list(kind).into_iter().map(move |it| (kind, it)));
        let objects = operand_objects(store, namespace);
        let workload =
            |role: Role| Some(running(role, objects.get(&role.workload_kind().named(namespace, role.name()))?));
        let states = store.states();
        let works = |kind: &Kind| states.iter().all(|(source, state)| source.kind != *kind || state.broken().is_none());
        Self {
            kind: pass.key.kind,
            spec: Arc::clone(spec),
            status: instance.view("status"),
            others: all.filter(|(_, other)| other.uid() != instance.uid()).collect(),
            running: Role::ALL.into_iter().filter_map(workload).collect(),
            usable: states
                .iter()
                .map(|(source, _)| source.kind)
                .filter(|kind| watches::is_essential(*kind) || works(kind))
                .collect(),
            instance,
            objects,
        }
    }

    pub fn spec(&self) -> Result<&Spec, &Finding> {
        (*self.spec).as_ref()
    }

    /// The instance that is served in place of this one, if any.
    ///
    /// The one that owns the operand is served; else the oldest that can be decoded. One that is being deleted
    /// stays in line only while it has clearing up to do.
    pub fn served_instead(&self) -> Option<(Kind, &Object)> {
        let rank = |kind: Kind, it: &Object| {
            let owns = self.objects.values().any(|object| object.is_controlled_by(it));
            let age = it.metadata.creation_timestamp.as_ref().map(|time| time.0);
            (!owns, it.is_deleting(), decode(it).is_err(), age, !holds_our_finalizer(it), it.name().to_owned(), kind)
        };
        let in_line = self.others.iter().filter(|(_, it)| !it.is_deleting() || holds_our_finalizer(it));
        let (best, kind, rival) =
            in_line.map(|(kind, it)| (rank(*kind, it), *kind, &**it)).min_by(|a, b| a.0.cmp(&b.0))?;
        (best < rank(self.kind, &self.instance)).then_some((kind, rival))
    }

    pub fn owned(&self) -> impl Iterator<Item = (&Target, &Arc<Object>)> {
        self.objects
            .iter()
            .filter(|(target, object)| object.is_controlled_by(&self.instance) && self.usable.contains(&target.kind))
    }

    pub fn target(&self, kind: Kind, name: &str) -> Target {
        kind.named(self.instance.namespace(), name)
    }

    pub fn workload(&self, role: Role) -> Option<&Arc<Object>> {
        self.objects.get(&self.target(role.workload_kind(), role.name()))
    }

    /// The finalizers without ours, in their order.
    pub fn foreign_finalizers(&self) -> Vec<String> {
        foreign_finalizers(&self.instance)
    }

    pub fn config_map(&self, store: &Store, name: &str) -> Option<Arc<Object>> {
        store.get(&self.target(Kind::CONFIG_MAP, name))
    }

    pub fn inputs<'a>(&'a self, controller: &'a Instances, spec: &'a Spec, config_map: ConfigMaps<'a>) -> Inputs<'a> {
        Inputs {
            kind: self.kind,
            namespace: self.instance.namespace(),
            spec,
            default_image: &controller.default_image,
            config_map,
            running: &self.running,
            has_scc_api: self.usable.contains(&Kind::SCC),
        }
    }
}

fn decode(instance: &Object) -> Result<Spec, Finding> {
    let json = serde_json::from_str(instance.raw("spec").unwrap_or("null"));
    Spec::decode(json.map_err(|error| Cause::InvalidSpec.at("", error.to_string()))?)
}

pub(super) fn holds_our_finalizer(instance: &Object) -> bool {
    instance.has_finalizer(FINALIZER) || instance.has_finalizer(OLD_FINALIZER)
}

pub(super) fn foreign_finalizers(instance: &Object) -> Vec<String> {
    instance.finalizers().iter().filter(|it| ![FINALIZER, OLD_FINALIZER].contains(&it.as_str())).cloned().collect()
}

/// Ours are found by name, since the Go operators left some without labels.
fn operand_objects(store: &Store, namespace: &str) -> BTreeMap<Target, Arc<Object>> {
    let per_role =
        BUILT_IN.into_iter().filter(|kind| *kind != Kind::JOB).map(|kind| (kind, namespace)).chain([(Kind::SCC, "")]);
    per_role
        .flat_map(|(kind, namespace)| Role::ALL.map(|role| kind.named(namespace, role.name())))
        .chain([Kind::JOB.named(namespace, PRUNE_JOB), Kind::POD_MONITOR.named(namespace, POD_MONITOR)])
        .filter_map(|target| store.get(&target).map(|object| (target, object)))
        .collect()
}

/// The little that we need to know of a live pod template.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct MainContainer {
    name: String,
    pub image: String,
    liveness_probe: Option<Probe>,
    pub env: Vec<Named>,
}

#[derive(Deserialize)]
pub(super) struct Named {
    pub name: String,
}

#[derive(Deserialize)]
struct Probe {
    grpc: Option<IgnoredAny>,
    exec: Option<IgnoredAny>,
}

impl MainContainer {
    pub fn of(role: Role, workload: &Object) -> Self {
        #[derive(Default, Deserialize)]
        struct Workload {
            template: Template,
        }
        #[derive(Default, Deserialize)]
        struct Template {
            spec: Pod,
        }
        #[derive(Default, Deserialize)]
        struct Pod {
            containers: Vec<MainContainer>,
        }
        let containers = workload.view::<Workload>("spec").template.spec.containers;
        containers.into_iter().min_by_key(|container| container.name != role.name()).unwrap_or_default()
    }
}

fn running(role: Role, workload: &Object) -> Running {
    let MainContainer { image, liveness_probe, .. } = MainContainer::of(role, workload);
    let probe = match liveness_probe {
        Some(Probe { grpc: Some(_), .. }) => Probing::Grpc,
        Some(Probe { exec: Some(_), .. }) => Probing::Exec,
        Some(_) => Probing::Http,
        None => Probing::None,
    };
    Running { role, image, release: workload.annotation(RELEASE_ANNOTATION).and_then(Release::named), probe }
}
