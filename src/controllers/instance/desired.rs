//! The operand for an instance, built once for each state of its inputs: most reconciles change none of them.

use std::{cell::RefCell, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::{Instances, observe::Observed};
use crate::{
    api::Finding,
    operand::{self, Operand, image::Running},
    runtime::{controller::Pass, kind::Kind, store::Store},
};

type Outcome = Arc<Result<Operand, Vec<Finding>>>;

pub(super) struct Built {
    outcome: Outcome,
    generation: i64,
    has_scc_api: bool,
    /// The ConfigMaps that were asked for, each with its version if it was there.
    read: Vec<(String, Option<u128>)>,
    /// The live workloads, if the image's version had to be told from them.
    running: Option<Vec<Running>>,
}

impl Built {
    fn is_current(&self, seen: &Observed, store: &Store) -> bool {
        self.generation == seen.instance.generation()
            && self.has_scc_api == seen.usable.contains(&Kind::SCC)
            && self.read.iter().all(|(name, version)| seen.config_map(store, name).map(|it| it.revision()) == *version)
            && self.running.as_ref().is_none_or(|running| *running == seen.running)
    }
}

pub(super) fn operand(controller: &Instances, pass: &mut Pass<'_, Instances>, seen: &Observed) -> Outcome {
    let store = pass.store;
    let current = pass.memory.built.take().filter(|built| built.is_current(seen, store));
    Arc::clone(&pass.memory.built.insert(current.unwrap_or_else(|| build(controller, seen, store))).outcome)
}

fn build(controller: &Instances, seen: &Observed, store: &Store) -> Built {
    let read = RefCell::new(Vec::new());
    let config_map = |name: &str| {
        let found = seen.config_map(store, name);
        read.borrow_mut().push((name.to_owned(), found.as_ref().map(|it| it.revision())));
        found.map(|it| it.view("data"))
    };
    let spec = seen.spec().map_err(|fault| vec![fault.clone()]);
    let mut outcome = spec.and_then(|spec| operand::build(&seen.inputs(controller, spec, &config_map)));
    if let Ok(operand) = &mut outcome {
        operand
            .set_owner(&OwnerReference { block_owner_deletion: Some(true), ..seen.instance.as_controller(seen.kind) });
    }
    let version_is_stated = outcome.as_ref().is_ok_and(|operand| operand.image.version.is_some());
    Built {
        outcome: Arc::new(outcome),
        generation: seen.instance.generation(),
        has_scc_api: seen.usable.contains(&Kind::SCC),
        read: read.take(),
        running: (!version_is_stated).then(|| seen.running.clone()),
    }
}
