//! The step for a desired object that is no hook.

use std::borrow::Cow;

use ksync_api::{ConflictPolicy, Operation, keys, reason};
use ksync_manifest::{Object, ObjectId};

use super::lookup::{self, Stop};
use super::obstacles::{Earlier, Outcome, Subject};
use super::settings::Planner;
use super::{policy, replace};
use crate::diff::{Comparison, Conflict};
use crate::marks::Owner;
use crate::observations::{Live, Verdict};
use crate::ownership::FieldSet;
use crate::path::{FieldPath, Segment};
use crate::request::{Flaw, Rejection};
use crate::step::{Step, Work};
use crate::write::JOB_TTL;
use crate::{autoscaling, hand_edits, options, placeholders, restarts};

/// Removing a TTL that ksync has applied before would change a Job that git has not changed.
fn has_applied_ttl(live: &Object) -> bool {
    FieldSet::ours(&[live]).at(&FieldPath(JOB_TTL.map(|name| Segment::Field(name.to_owned())).into())).is_some()
}

fn changes_role(live: &Object, new: &Object) -> bool {
    live.group() == "rbac.authorization.k8s.io"
        && ["kind", "name"].iter().any(|field| new["roleRef"][field] != live["roleRef"][field])
}

impl Planner<'_> {
    pub(super) fn examine(
        &self,
        step: &mut Step,
        id: &ObjectId,
        is_applied: bool,
        earlier: Earlier<'_>,
    ) -> Result<(), Stop> {
        let mut manifest = step.object.clone();
        // With its TTL, a Job could vanish before anyone has seen how it ended.
        if manifest.is("batch", "Job") && !manifest[JOB_TTL[0]][JOB_TTL[1]].is_null() {
            step.ttl = manifest.remove(&JOB_TTL);
        }
        let as_in_git = std::mem::replace(&mut step.object, manifest.clone());
        placeholders::drop_nulls(&mut step.object, None);
        restarts::stamp(&mut step.object, None, self.config_stamps.get(id));
        let Some(known @ (live, _)) = lookup::live_or_dry_run(self.seen, id, &step.object)? else {
            step.is_absent = true;
            if step.ttl.is_some() && !is_applied && self.last_good.and_then(|good| good.get(id)) == Some(&as_in_git) {
                step.work = Work::Nothing;
            } else if let Verdict::Result { result, warnings } = lookup::dry_run(self.seen, id, &step.object, None)? {
                (step.outcome, step.warnings) = (Some(result.clone()), warnings.to_vec());
            }
            return Ok(());
        };
        (step.live, step.work) = (Some(live.clone()), Work::Nothing);
        if let Some(why) = options::marked(live, &[options::NO_RECONCILE]).filter(|_| step.foreign_owner().is_none()) {
            step.warnings.push(format!("neither compared nor applied, because {why} in the cluster"));
            return Ok(());
        }
        let is_hooks_now = step.shares_name && live.annotation(keys::ROLLOUT).is_some();
        if options::is_never_updated(&manifest) || (is_hooks_now && (is_applied || self.changes_nothing())) {
            return Ok(());
        }
        step.work = Work::Update;
        let new = std::mem::replace(&mut step.object, manifest);
        placeholders::drop_nulls(&mut step.object, Some(live));
        match self.update(step, known, is_applied, earlier) {
            Err(Stop::Rejected(rejection)) if !rejection.immutable_fields.is_empty() => {
                step.object = new;
                return replace::examine(self.seen, step, live, rejection.immutable_fields);
            }
            // The server refuses a role that does not exist yet before it sees that no other would do either.
            Err(Stop::Rejected(_)) if changes_role(live, &new) => {
                step.object = new;
                return replace::examine(self.seen, step, live, vec!["roleRef".to_owned()]);
            }
            Err(Stop::Rejected(rejection)) if !is_applied => {
                return keep_if_unchanged(step, earlier() == Some(as_in_git), rejection);
            }
            compared => compared?,
        }
        restarts::explain(step);
        if !is_applied {
            policy::follow(self.policy, step, live);
        }
        Ok(())
    }

    fn changes_nothing(&self) -> bool {
        matches!(self.operation, Operation::Unchanged | Operation::Takeover)
    }

    fn update(
        &self,
        step: &mut Step,
        known @ (live, _): Live<'_>,
        is_applied: bool,
        earlier: Earlier<'_>,
    ) -> Result<(), Stop> {
        if let Some(ttl) = step.ttl.clone().filter(|_| has_applied_ttl(live)) {
            step.object.set(&JOB_TTL, ttl);
        }
        restarts::stamp(&mut step.object, Some(live), self.config_stamps.get(&live.id()));
        let has_platform_selectors = placeholders::keep_platform_selectors(&mut step.object, live);
        let manifest = step.object.clone();
        let (mut held, mut rescales) = (placeholders::filled(&manifest, live), false);
        held.extend(step.volatile.iter().filter(|_| is_applied || self.operation == Operation::Takeover).cloned());
        if autoscaling::would_rescale(&manifest, live)
            && let Some(works_at_zero) = self.autoscaler(live)?
        {
            rescales =
                !works_at_zero && earlier().is_some_and(|earlier| autoscaling::crosses_zero(&earlier, &manifest, live));
            held.extend((!rescales).then(|| autoscaling::REPLICAS.to_owned()));
        }
        let ignore =
            if is_applied || self.changes_nothing() { Cow::Borrowed(self.ignore) } else { self.ignore.in_a_rollout() };
        step.object = ignore.hold(&manifest, live, &held);
        let (seen, ignore, overwrites) =
            (self.seen, &*ignore, !is_applied && options::has(&manifest, options::OVERWRITE));
        step.takes_fields |= overwrites;
        // What the binder has set on a volume or its claim can never be removed.
        let overwrites = overwrites && !live.is("", "PersistentVolumeClaim") && !live.is("", "PersistentVolume");
        let subject = Subject { seen, live: known, manifest: &manifest, earlier, ignore, is_applied, overwrites };
        let compare = |intent: &Object| {
            let mut outcome = subject.compare(intent)?;
            outcome.comparison.override_conflicts(|conflict @ Conflict { path, .. }| {
                (rescales && path.to_string() == "spec.replicas")
                    || (has_platform_selectors && path.ends_with_field("namespaceSelector"))
                    || hand_edits::is_adopted_hotfix(live, conflict)
            });
            Ok(outcome)
        };
        let mut outcome = compare(&step.object)?;
        if self.policy == ConflictPolicy::Yield && !step.takes_fields && outcome.comparison.has_conflicts() {
            outcome.comparison.leave_out_conflicts(&mut step.object);
            let rest = compare(&step.object)?;
            outcome = Outcome {
                comparison: rest.comparison.yielding(outcome.comparison),
                warnings: outcome.warnings,
                ..rest
            };
        }
        let Outcome { comparison, result, warnings, reclaim } = outcome;
        step.outcome = result.filter(|_| comparison.has_changes());
        step.set_comparison(comparison);
        if step.work != Work::Nothing {
            step.warnings = warnings;
        }
        let is_repaired = reclaim.as_ref().is_some_and(|reclaim| reclaim.updates_versions);
        step.notes.extend(is_repaired.then(|| "its managedFields are moved to this API version first".to_owned()));
        step.reclaim = reclaim;
        if self.policy != ConflictPolicy::Yield && step.foreign_owner().is_none() && Owner::of(live).is_some() {
            step.set_additions(hand_edits::additions(live, &manifest, ignore), is_applied);
        }
        Ok(())
    }

    /// Whether an autoscaler has `live` as its target, and then whether that also works at zero.
    fn autoscaler(&self, live: &Object) -> Result<Option<bool>, Stop> {
        let among = |all: &mut dyn Iterator<Item = &Object>| {
            all.filter(|one| autoscaling::scales(one, live)).map(autoscaling::works_at_zero).max()
        };
        if let Some(found) = among(&mut self.desired.objects.iter().map(|desired| &desired.object)) {
            return Ok(Some(found));
        }
        match lookup::autoscalers(self.seen, live.namespace()) {
            Ok(autoscalers) => Ok(among(&mut autoscalers.iter())),
            Err(Stop::Rejected(rejection)) if rejection.reason == reason::FORBIDDEN => {
                Ok(autoscaling::was_autoscaled(live).then_some(false))
            }
            Err(stop) => Err(stop),
        }
    }
}

/// `kubectl apply` sends nothing for an object that is as it was, so no webhook or policy can refuse it.
fn keep_if_unchanged(step: &mut Step, is_deployed: bool, rejection: Rejection) -> Result<(), Stop> {
    step.comparison = step.live.as_ref().map(|live| Comparison::of_replacement(live, &step.object)).unwrap_or_default();
    if rejection.flaw != Flaw::Admission || step.comparison.has_changes() || !is_deployed {
        return Err(Stop::Rejected(rejection));
    }
    step.work = Work::Nothing;
    step.warnings.push(format!("unchanged in git, but cannot be compared: {}", rejection.problem));
    Ok(())
}
