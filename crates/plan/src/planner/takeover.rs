//! The first rollout over what Argo CD or Flux has deployed.

use ksync_api::{Operation, keys};

use crate::marks::is_own_label;
use crate::order::kind_rank;
use crate::ownership::has_previous_deployer;
use crate::path::Segment;
use crate::step::Step;

/// `None` for a real install. Hooks run only if something changes.
pub(super) fn operation(steps: &[Step]) -> Option<Operation> {
    let objects = || steps.iter().filter(|step| step.stage.is_some() && step.hook.is_none());
    let is_converted = |step: &Step| step.object.annotation(keys::CONVERTED_FROM).is_some();
    // Others create namespaces and CRDs in advance.
    let was_deployed = |step: &Step| {
        step.live
            .as_ref()
            .is_some_and(|live| is_converted(step) || (kind_rank(live) > 0 && has_previous_deployer(live)))
    };
    let only_marks = |step: &Step| {
        let is_mark =
            |path: &[Segment]| matches!(path, [_, _, Segment::Field(key)] if is_own_label(key) || key == keys::DIALECT);
        step.live.is_some() && step.comparison.changes.iter().all(|change| is_mark(&change.path.0))
    };
    let is_quiet = objects().all(|step| is_converted(step) || only_marks(step));
    objects().any(was_deployed).then_some(if is_quiet { Operation::Takeover } else { Operation::Upgrade })
}
