//! What it takes to start a hook.

use ksync_api::{ConflictPolicy, keys, reason};
use ksync_manifest::Object;

use super::lookup::{self, Requests, Stop};
use crate::desired::DesiredObject;
use crate::hook::{self, Role};
use crate::marks::{Owner, why_kept};
use crate::observations::Observations;
use crate::placeholders;
use crate::request::Request;
use crate::step::{Step, Work};
use crate::write::why_not_replaced;

/// The step of a failure hook or a delete hook. It has nothing to do if the run with this stamp has started.
pub fn event_hook(
    seen: &Observations,
    hook: &DesiredObject,
    policy: ConflictPolicy,
    stamp: &str,
) -> Result<Step, Vec<Request>> {
    let (mut step, mut requests) = (Step { work: Work::Create, ..Step::of(hook) }, Requests::default());
    let examined = find(seen, &mut step).and_then(|()| {
        if step.live.as_ref().is_some_and(|live| live.annotation(keys::ROLLOUT) == Some(stamp)) {
            step.work = Work::Nothing;
            return Ok(());
        }
        examine(seen, &mut step, policy, "")
    });
    examined.unwrap_or_else(|stop| requests.settle(&mut step, stop));
    if displaces_a_stranger(&step) {
        step.block(reason::CONFLICT, "an object with this hook's name exists that ksync did not create. Delete it");
    }
    requests.or(step)
}

/// What an earlier tool has left of the same hook is no stranger.
pub(super) fn displaces_a_stranger(step: &Step) -> bool {
    let is_stranger = |live: &Object| Owner::of(live).is_none() && !matches!(hook::role(live), Ok(Role::Hook(_)));
    step.displaces() && step.live.as_ref().is_some_and(is_stranger)
}

pub(super) fn find(seen: &Observations, step: &mut Step) -> Result<(), Stop> {
    placeholders::drop_nulls(&mut step.object, None);
    step.live = lookup::live(seen, &step.object.id(), &step.object)?.map(|(live, _)| live.clone());
    Ok(())
}

pub(super) fn examine(
    seen: &Observations,
    step: &mut Step,
    policy: ConflictPolicy,
    revision: &str,
) -> Result<(), Stop> {
    lookup::validate_creation(seen, &step.object)?;
    if step.object.is("", "Pod")
        && step.object["spec"]["restartPolicy"].as_str().is_none_or(|policy| policy == "Always")
    {
        let problem = "a hook must finish, and this Pod is restarted whenever it ends. Set its restartPolicy to Never or OnFailure";
        return Err(Stop::rejected(reason::APPLY_REFUSED, problem));
    }
    if let Some(why) = why_kept(&step.object).filter(|_| step.hook.as_ref().is_some_and(|hook| hook.delete_on_success))
    {
        step.warnings.push(format!("it stays in spite of its delete policy: {why}"));
    }
    let Some(live) = &step.live else { return Ok(()) };
    if Owner::of(live).is_none() && policy != ConflictPolicy::Adopt {
        let problem = "an object with this hook's name exists that ksync did not create. Delete it, or set \
                       spec.sync.conflictPolicy: adopt";
        return Err(Stop::rejected(reason::CONFLICT, problem));
    }
    if step.shares_name && !step.runs_to_an_end() {
        return Ok(());
    }
    let (kept, is_earlier_run) = (why_not_replaced(live, &step.object), live.annotation(keys::ROLLOUT).is_some());
    if !is_earlier_run {
        step.work = if kept.is_some() { Work::Update } else { Work::Replace };
        step.warnings.push("this hook takes the place of an existing object of its name".to_owned());
    }
    let Some(why) = kept else { return Ok(()) };
    let is_this_rollouts = live.annotation(keys::ROLLOUT).and_then(|stamp| stamp.split('/').next()) == Some(revision);
    if step.runs_to_an_end() && !is_this_rollouts {
        let problem = format!(
            "this hook cannot run again until its last run is deleted, and {why}. Delete it by hand, and remove the marker"
        );
        return Err(Stop::rejected(reason::CONFLICT, problem));
    }
    if live["immutable"] == true && live["data"] != step.object["data"] && !is_this_rollouts {
        let problem = format!("this hook's object is immutable, and is not replaced because {why}. Delete it by hand");
        return Err(Stop::rejected(reason::IMMUTABLE_FIELD, problem));
    }
    step.warnings.push(format!("updated in place, not created again: {why}"));
    Ok(())
}
