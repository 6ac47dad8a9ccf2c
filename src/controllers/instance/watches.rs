//! What the instance controller watches, and which of those watches readiness depends on.

use std::collections::BTreeMap;

use crate::{
    api::{CATALOGUE, CONFIG_SOURCE_LABEL, INSTANCE_KINDS, OPENSHIFT_INSTANCE},
    controllers::BUILT_IN,
    operand::Role,
    runtime::{
        client::ApiError,
        discovery::Apis,
        kind::Kind,
        source::{Source, Subset},
        store::WatchState,
    },
};

pub fn sources(namespace: &str, apis: &Apis) -> Vec<Source> {
    let optional = INSTANCE_KINDS.into_iter().chain([Kind::POD_MONITOR]).filter(|kind| apis.contains_key(kind));
    let whole = optional.chain(BUILT_IN).filter(|kind| *kind != Kind::CONFIG_MAP);
    let mut sources: Vec<_> = whole.map(|kind| Source::new(kind, namespace, Subset::All)).collect();

    // Other people's ConfigMaps can be huge, so ours are watched one by one.
    let names: Vec<_> = Role::CONFIGURED.map(Role::name).into_iter().chain([CATALOGUE]).collect();
    sources.extend(names.iter().map(|name| Source::new(Kind::CONFIG_MAP, namespace, Subset::Named(name))));
    sources.push(Source::new(
        Kind::CONFIG_MAP,
        namespace,
        Subset::Labelled { label: CONFIG_SOURCE_LABEL, except: names },
    ));

    if apis.contains_key(&Kind::SCC) {
        sources
            .extend([Role::Worker, Role::Topology].map(|role| Source::new(Kind::SCC, "", Subset::Named(role.name()))));
    }
    sources
}

/// The operator cannot work without these. Any other kind is skipped while it cannot be watched.
pub(super) fn is_essential(kind: Kind) -> bool {
    kind.is_workload() || kind == Kind::CONFIG_MAP
}

/// For each resource that readiness depends on, the reason why it is not being watched, if there is one.
pub fn obstacles(watches: &[(Source, WatchState)], discovered: bool) -> BTreeMap<&'static str, Option<String>> {
    let obstacle = |(source, state): &(Source, WatchState)| {
        let explain =
            |error: &ApiError| format!("cannot watch {}: {error}; {}", source.kind.resource(), error.remedy());
        state
            .broken()
            .map(explain)
            .or_else(|| (!state.filled).then(|| format!("still listing {}", source.kind.resource())))
    };
    let mut obstacles = BTreeMap::new();
    for watch in watches.iter().filter(|(source, _)| is_essential(source.kind)) {
        let first: &mut Option<_> = obstacles.entry(watch.0.kind.plural).or_default();
        *first = first.take().or_else(|| obstacle(watch));
    }
    // One API group is enough: each Go operator's RBAC covers only its own.
    let groups: Vec<_> =
        watches.iter().filter(|(source, _)| INSTANCE_KINDS.contains(&source.kind)).map(obstacle).collect();
    let none_served = if discovered { NO_CRD } else { "still asking the API server which APIs it serves" };
    let instances = groups.into_iter().min().unwrap_or_else(|| Some(none_served.into()));
    obstacles.insert(OPENSHIFT_INSTANCE.plural, instances);
    obstacles
}

pub const NO_CRD: &str = "no NodeFeatureDiscovery CRD (nodefeaturediscoveries) is installed; install it with: nfd-operator crds | kubectl apply -f -";
