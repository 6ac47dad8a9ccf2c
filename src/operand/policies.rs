//! What surrounds the workloads: NetworkPolicies, disruption budgets and the PodMonitor.

use k8s_openapi::{
    api::{
        networking::v1::{
            NetworkPolicy, NetworkPolicyEgressRule, NetworkPolicyIngressRule, NetworkPolicyPort, NetworkPolicySpec,
        },
        policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec},
    },
    apimachinery::pkg::{
        apis::meta::v1::{LabelSelector, LabelSelectorRequirement, ObjectMeta},
        util::intstr::IntOrString,
    },
};
use serde::Serialize;

use super::{
    Builder, Inputs, POD_MONITOR, Role, or,
    pod::{Blueprint, PORT_NAME, Shape},
    set,
    workload::selector,
};
use crate::runtime::{apply::Desired, kind::Kind};

/// The API server, and DNS. OpenShift's DNS pods listen on 5353, and OVN matches after service translation.
const EGRESS: [(&str, i32); 6] = [("TCP", 443), ("TCP", 6443), ("TCP", 53), ("UDP", 53), ("TCP", 5353), ("UDP", 5353)];
const KUBELET: (&str, i32) = ("TCP", 10250);

impl Builder<'_> {
    pub(super) fn policies(&self, blueprint: &Blueprint<'_>) -> Vec<Desired> {
        [self.network_policy(blueprint), self.disruption_budget(blueprint)].into_iter().flatten().collect()
    }

    fn network_policy(&self, blueprint: &Blueprint<'_>) -> Option<Desired> {
        let (role, settings) = (blueprint.role, &blueprint.settings.network_policy);
        settings.enabled.unwrap_or(self.is_openshift_group()).then_some(())?;
        let port = |(protocol, number): (&str, i32)| NetworkPolicyPort {
            protocol: Some(protocol.into()),
            port: Some(IntOrString::Int(number)),
            end_port: None,
        };
        // Nothing needs to reach the pods on each node, unless they are scraped.
        let reachable = matches!(blueprint.shape, Shape::Replicated(_)) || self.inputs.spec.prometheus.enable;
        let ingress = reachable
            .then(|| NetworkPolicyIngressRule { ports: Some(vec![port(("TCP", self.port(blueprint)))]), from: None });
        let egress = EGRESS.into_iter().chain((role == Role::Topology).then_some(KUBELET)).map(port).collect();
        let spec = NetworkPolicySpec {
            pod_selector: selector(role).into(),
            policy_types: Some(vec!["Ingress".into(), "Egress".into()]),
            ingress: set(settings.ingress.clone().unwrap_or_else(|| ingress.into_iter().collect())),
            egress: set(settings
                .egress
                .clone()
                .unwrap_or_else(|| vec![NetworkPolicyEgressRule { ports: Some(egress), to: None }])),
        };
        let policy = NetworkPolicy { spec: Some(spec), ..NetworkPolicy::default() };
        Some(Desired::new(Kind::NETWORK_POLICY, self.inputs.metadata(role.name()), &policy))
    }

    fn disruption_budget(&self, blueprint: &Blueprint<'_>) -> Option<Desired> {
        let Shape::Replicated(replicated) = blueprint.shape else { return None };
        let settings = Some(&replicated.pod_disruption_budget).filter(|settings| settings.enable)?;
        let spec = PodDisruptionBudgetSpec {
            selector: Some(selector(blueprint.role)),
            min_available: settings
                .min_available
                .clone()
                .or(settings.max_unavailable.is_none().then_some(IntOrString::Int(1))),
            max_unavailable: settings.max_unavailable.clone(),
            unhealthy_pod_eviction_policy: Some(or(&settings.unhealthy_pod_eviction_policy, "AlwaysAllow").into()),
        };
        let budget = PodDisruptionBudget { spec: Some(spec), ..PodDisruptionBudget::default() };
        Some(Desired::new(Kind::DISRUPTION_BUDGET, self.inputs.metadata(blueprint.role.name()), &budget))
    }
}

#[derive(Serialize)]
struct PodMonitor<'a> {
    spec: PodMonitorSpec<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PodMonitorSpec<'a> {
    selector: LabelSelector,
    pod_metrics_endpoints: [Endpoint<'a>; 1],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Endpoint<'a> {
    port: &'a str,
    path: &'a str,
    interval: &'a str,
    honor_labels: bool,
}

pub(super) fn pod_monitor(inputs: &Inputs<'_>) -> Option<Desired> {
    let settings = Some(&inputs.spec.prometheus).filter(|settings| settings.enable)?;
    let values = Some(Role::ALL.map(|role| role.name().to_owned()).into());
    let any_component = LabelSelectorRequirement { key: "app".into(), operator: "In".into(), values };
    let interval = or(&settings.scrape_interval, "10s");
    let spec = PodMonitorSpec {
        selector: LabelSelector { match_expressions: Some(vec![any_component]), match_labels: None },
        pod_metrics_endpoints: [Endpoint { port: PORT_NAME, path: "/metrics", interval, honor_labels: true }],
    };
    let metadata = ObjectMeta { labels: set(settings.labels.clone()), ..inputs.metadata(POD_MONITOR) };
    Some(Desired::new(Kind::POD_MONITOR, metadata, &PodMonitor { spec }))
}
