//! What the conflict policy makes of an object that other managers have a part in.

use ksync_api::{ConflictPolicy, reason};
use ksync_manifest::Object;

use crate::options;
use crate::ownership::{entries, first_manager, has_previous_deployer, is_ours};
use crate::step::{Step, Work, abridged};

const ADOPT: &str = "Stop that tool from managing it, and set spec.sync.conflictPolicy: adopt";

pub(super) fn follow(policy: ConflictPolicy, step: &mut Step, live: &Object) {
    match policy {
        ConflictPolicy::Adopt if options::has(&step.object, options::KEEP_MANAGERS) => {}
        ConflictPolicy::Adopt if step.work == Work::Nothing && has_previous_deployer(live) => step.work = Work::Claim,
        // Under `yield`, only those are left that make the object invalid.
        ConflictPolicy::Fail | ConflictPolicy::Yield if step.comparison.has_conflicts() && !step.takes_fields => {
            step.block_on_conflicts();
        }
        ConflictPolicy::Fail if is_another_tools(live) && !step.has_lost_its_managers() => {
            let manager = first_manager(live).unwrap_or("another tool");
            step.block(reason::CONFLICT, &format!("it exists already, and {manager} has made it. {ADOPT}"));
        }
        ConflictPolicy::Fail if !step.comparison.shared.is_empty() => {
            let fields = step.comparison.shared.iter().map(|one| format!("{} (by {})", one.path, one.manager));
            let fields = abridged(fields.collect());
            step.block(
                reason::CONFLICT,
                &format!("git drops {fields}, which another tool has set too, so it would stay. {ADOPT}"),
            );
        }
        _ => {}
    }
}

/// A Namespace and its default account must exist before anything is deployed, and no prune takes them away.
fn is_another_tools(live: &Object) -> bool {
    let is_given = live.is("", "Namespace") || (live.is("", "ServiceAccount") && live.name() == "default");
    !is_given && !entries(live).iter().any(is_ours)
}
