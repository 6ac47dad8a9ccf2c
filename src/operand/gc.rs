//! nfd-gc.

use super::{
    Builder, Role,
    pod::{Blueprint, Shape},
};

pub(super) fn blueprint<'a>(builder: &mut Builder<'a>) -> Blueprint<'a> {
    let (operand, gc) = (&builder.inputs.spec.operand, &builder.inputs.spec.gc);
    let mut it = Blueprint::new(Role::Gc, &gc.common, Shape::Replicated(&gc.replicated));
    it.arg("gc.interval", "-gc-interval", &gc.interval);
    it.env.extend(gc.common.extra_envs.iter().flatten().cloned());
    it.tolerate(
        &builder
            .newer_or(("gc.tolerations", &gc.common.tolerations), ("operand.gcTolerations", &operand.gc_tolerations)),
    );
    it.node_selector = builder
        .newer_or(("gc.nodeSelector", &gc.common.node_selector), ("operand.gcNodeSelector", &operand.gc_node_selector));
    it.readiness.failure_threshold = None;
    it
}
