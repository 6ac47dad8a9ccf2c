//! nfd-worker.

use k8s_openapi::api::core::v1::{Affinity, NodeAffinity, NodeSelector, NodeSelectorTerm, Toleration};

use super::{
    Builder, Role, config,
    pod::{Blueprint, Mount, Shape, from_field, node_label},
};
use crate::api::component::FeatureOwner;

pub(super) fn blueprint<'a>(builder: &mut Builder<'a>) -> Blueprint<'a> {
    let spec = builder.inputs.spec;
    let (operand, worker, common) = (&spec.operand, &spec.worker, &spec.worker.common);
    let mut it = Blueprint::new(Role::Worker, common, Shape::PerNode(&worker.per_node));
    it.config =
        builder.config(Role::Worker, &worker.configured, &spec.worker_config.config_data).or(Some(String::new()));
    it.feature_gates(&spec.feature_gates);
    own_features(builder, &mut it, &worker.owner_refs);
    it.limit_go_memory();
    it.env.extend(
        builder.newer_or(("worker.extraEnvs", &common.extra_envs), ("operand.workerEnvs", &operand.worker_envs)),
    );

    it.host_network = builder.is_openshift_group();
    it.affinity = affinity();
    it.tolerations = vec![Toleration {
        operator: Some("Exists".into()),
        effect: Some("NoSchedule".into()),
        ..Toleration::default()
    }];
    it.tolerate(&builder.newer_or(
        ("worker.tolerations", &common.tolerations),
        ("operand.workerTolerations", &operand.worker_tolerations),
    ));
    it.node_selector = builder.newer_or(
        ("worker.nodeSelector", &common.node_selector),
        ("operand.workerNodeSelector", &operand.worker_node_selector),
    );
    it.priority_class = builder.newer_or(
        ("worker.priorityClassName", &common.priority_class_name),
        ("operand.workerPriorityClassName", &operand.worker_priority_class_name),
    );

    let (hooks, features) = (format!("{}/source.d", config::DIRECTORY), format!("{}/features.d", config::DIRECTORY));
    it.mounts = vec![
        Mount::host("host-boot", "/boot", "/host-boot"),
        Mount::host("host-os-release", "/etc/os-release", "/host-etc/os-release"),
        Mount::host("host-sys", "/sys", "/host-sys"),
        Mount::host("nfd-hooks", &hooks, &hooks),
        Mount::host("nfd-features", &features, &features),
        Mount::host("host-usr-lib", "/usr/lib", "/host-usr/lib"),
        Mount::host("host-lib", "/lib", "/host-lib"),
        Mount::host("host-proc-swaps", "/proc/swaps", "/host-proc/swaps"),
    ];
    it.mounts
        .extend(worker.mount_usr_src.unwrap_or(true).then(|| Mount::host("host-usr-src", "/usr/src", "/host-usr/src")));
    it
}

/// A worker that knows its `POD_NAME` makes its DaemonSet own the node's NodeFeature, and its pod too if it knows
/// `POD_UID`. When the owners go, the master strips the node. So it is told neither unless owners are asked for.
fn own_features(builder: &Builder<'_>, it: &mut Blueprint<'_>, owners: &[FeatureOwner]) {
    let [node, pod, daemon_set] =
        [FeatureOwner::Node, FeatureOwner::Pod, FeatureOwner::Ds].map(|owner| owners.contains(&owner));
    it.env.extend((pod || daemon_set).then(|| from_field("POD_NAME", "metadata.name")));
    it.env.extend(pod.then(|| from_field("POD_UID", "metadata.uid")));
    let variables_suffice = daemon_set && !node;
    let surely_has_flag = builder.image.version.is_some() && builder.image.release.accepts(Role::Worker, "owner-refs");
    if surely_has_flag || !variables_suffice {
        let names =
            [("node", node), ("pod", pod), ("ds", daemon_set)].into_iter().filter_map(|(name, is)| is.then_some(name));
        it.arg("worker.ownerRefs", "-owner-refs", &names.collect::<Vec<_>>().join(","));
    }
}

/// Every Linux node on which either Go operator runs a worker, so that a takeover leaves no node without one.
/// That includes nodes with only the newer `control-plane` role label.
fn affinity() -> Affinity {
    let term = |(role, operator): (&str, &str)| NodeSelectorTerm {
        match_expressions: Some(vec![
            node_label(&format!("node-role.kubernetes.io/{role}"), operator, &[]),
            node_label("kubernetes.io/os", "In", &["linux"]),
        ]),
        match_fields: None,
    };
    let node_selector_terms = [("master", "DoesNotExist"), ("worker", "Exists"), ("node", "Exists")].map(term).into();
    let required = Some(NodeSelector { node_selector_terms });
    let nodes =
        NodeAffinity { required_during_scheduling_ignored_during_execution: required, ..NodeAffinity::default() };
    Affinity { node_affinity: Some(nodes), ..Affinity::default() }
}
