//! Why a workload is unhealthy. Pods are not cached: they are read, a page at a time, when a workload stalls.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::ListParams;
use serde::Deserialize;

use super::{Instances, observe::Observed, report::Problem};
use crate::{
    operand::Role,
    runtime::{
        client::{ApiError, Client},
        clip,
        controller::Pass,
        kind::Kind,
        object::Object,
        rollout::{Health, Rollout, WorkloadCondition},
    },
};

const PAGE: u32 = 100;
const MOST_PAGES: usize = 50;

/// The last look at one workload.
pub(super) struct Diagnosis {
    generation: i64,
    rollout: Rollout,
    problem: Option<Problem>,
}

/// A workload is looked into when its health changes, and on the timer while it makes no progress.
pub(super) async fn diagnose(
    pass: &mut Pass<'_, Instances>,
    seen: &Observed,
    workloads: &[(Role, Option<Rollout>)],
    timer_is_due: bool,
) -> Vec<Problem> {
    let mut earlier = std::mem::take(&mut pass.memory.diagnoses);
    let mut problems = Vec::new();
    for (role, rollout) in workloads {
        let Some(rollout) = rollout.clone().filter(|it| !matches!(it.health, Health::Complete | Health::Unobserved))
        else {
            continue;
        };
        let Some(workload) = seen.workload(*role).filter(|_| rollout.desired > 0) else { continue };
        let (generation, failure) = (workload.generation(), rollout.failure.as_deref().map(|it| failed(*role, it)));
        let diagnosis = match earlier
            .remove(role)
            .filter(|it| it.generation == generation && it.rollout.health == rollout.health)
        {
            Some(last) if !timer_is_due => last,
            Some(last) if last.problem.is_none() && last.rollout != rollout => Diagnosis { rollout, ..last },
            last => {
                let problem = look(pass.writer.client(), *role, workload, &rollout).await.unwrap_or_else(|error| {
                    tracing::debug!(%error, "cannot read pods");
                    last.and_then(|it| it.problem)
                });
                Diagnosis { generation, rollout, problem }
            }
        };
        problems.extend(diagnosis.problem.iter().cloned().chain(failure));
        pass.memory.diagnoses.insert(*role, diagnosis);
    }
    problems
}

fn failed(role: Role, condition: &WorkloadCondition) -> Problem {
    match condition.type_.as_str() {
        "ReplicaFailure" => refused(role, &condition.message),
        _ => Problem { reason: "ProgressDeadlineExceeded", message: format!("{}: {}", role.name(), condition.message) },
    }
}

/// Leaves out the refused pod's random name, which would make each attempt look like news.
fn refused(role: Role, message: &str) -> Problem {
    let why = message.split_once(" is forbidden: ").map_or(message, |(_, why)| why);
    Problem { reason: "FailedCreate", message: format!("{}: its pods are refused: {}", role.name(), clip(why, 500)) }
}

async fn look(client: &Client, role: Role, workload: &Object, rollout: &Rollout) -> Result<Option<Problem>, ApiError> {
    let mut params = pods_of(role).limit(PAGE);
    let mut newest = None;
    for _ in 0..MOST_PAGES {
        let page = client.list::<Object>(Kind::POD, workload.namespace(), &params).await?;
        if let Some(problem) = page.items.iter().filter(|pod| !pod.is_deleting()).find_map(|pod| trouble(role, pod)) {
            return Ok(Some(problem));
        }
        newest = page.items.into_iter().filter_map(|pod| pod.metadata.creation_timestamp).chain(newest).max();
        match page.metadata.continue_.filter(|token| !token.is_empty()) {
            Some(token) => params = params.continue_token(&token),
            None => break,
        }
    }
    if role.workload_kind() != Kind::DAEMON_SET || rollout.current >= rollout.desired {
        return Ok(None);
    }
    // A DaemonSet tells of refused pods only in Events. One from before its newest pod is history.
    let params = ListParams::default().fields(&format!("involvedObject.uid={},reason=FailedCreate", workload.uid()));
    let events = client.list::<Event>(Kind::EVENT, workload.namespace(), &params).await?.items;
    let latest = events.into_iter().max_by(|a, b| a.last_timestamp.cmp(&b.last_timestamp));
    Ok(latest.filter(|event| event.last_timestamp >= newest).map(|event| refused(role, &event.message)))
}

fn pods_of(role: Role) -> ListParams {
    ListParams::default().labels(&format!("app={}", role.name()))
}

/// Whether a pod of `role` is still running, or about to.
pub(super) async fn has_pods(client: &Client, role: Role, namespace: &str) -> Result<bool, ApiError> {
    let params = pods_of(role).fields("status.phase!=Succeeded,status.phase!=Failed");
    Ok(!client.list::<Object>(Kind::POD, namespace, &params).await?.items.is_empty())
}

fn trouble(role: Role, pod: &Object) -> Option<Problem> {
    let status: PodStatus = pod.view("status");
    let unschedulable = status.conditions.iter().find(|it| it.reason == "Unschedulable");
    let mut containers = status.init_container_statuses.iter().chain(&status.container_statuses).filter(|it| !it.ready);
    let (reason, detail) = unschedulable
        .map(|condition| ("Unschedulable", clip(&condition.message, 500)))
        .or_else(|| containers.find_map(ContainerStatus::trouble))?;
    let node = pod.view::<Placement>("spec").node().map_or("no node".into(), |node| format!("node {node}"));
    Some(Problem { reason, message: format!("{}: pod {} on {node} is {reason}: {detail}", role.name(), pod.name()) })
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Event {
    message: String,
    last_timestamp: Option<Time>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Placement {
    node_name: Option<String>,
    affinity: k8s_openapi::api::core::v1::Affinity,
}

impl Placement {
    /// Until a DaemonSet's pod is scheduled, only its affinity names its node.
    fn node(self) -> Option<String> {
        self.node_name.or_else(|| {
            let terms =
                self.affinity.node_affinity?.required_during_scheduling_ignored_during_execution?.node_selector_terms;
            terms
                .into_iter()
                .flat_map(|term| term.match_fields)
                .flatten()
                .flat_map(|field| field.values)
                .flatten()
                .next()
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodStatus {
    conditions: Vec<WorkloadCondition>,
    init_container_statuses: Vec<ContainerStatus>,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: String,
    image: String,
    ready: bool,
    restart_count: i32,
    state: State,
    last_state: State,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct State {
    waiting: Cause,
    terminated: Option<Cause>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Cause {
    reason: String,
    message: String,
    exit_code: i32,
}

impl ContainerStatus {
    /// A failing container passes through several states. Each cycle has one name here, so the status holds still.
    fn trouble(&self) -> Option<(&'static str, String)> {
        let (name, waiting) = (&self.name, &self.state.waiting);
        let ended = self.state.terminated.as_ref().or(self.last_state.terminated.as_ref());
        let crashes = waiting.reason == "CrashLoopBackOff"
            || (self.restart_count > 1 && ended.is_some_and(|it| it.exit_code != 0));
        Some(match waiting.reason.as_str() {
            "ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName" => (
                "ImagePullBackOff",
                format!("cannot pull {}; check the image and spec.operand.imagePullSecrets", self.image),
            ),
            "CreateContainerConfigError" | "CreateContainerError" => {
                ("CreateContainerError", clip(&waiting.message, 500))
            }
            _ if ended.is_some_and(|it| it.reason == "OOMKilled") => {
                ("OOMKilled", format!("container {name} ran out of memory; raise resources.limits.memory"))
            }
            _ if crashes => ("CrashLoopBackOff", format!("container {name} keeps exiting; read its log")),
            _ => return None,
        })
    }
}
