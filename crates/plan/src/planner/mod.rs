//! Works out what applying each desired object would do. It makes no request, but names those whose answers it lacks.

mod deletions;
mod lookup;
mod policy;
mod replace;

use std::collections::{BTreeMap, BTreeSet};

use ksync_api::{ConflictPolicy, Operation, keys, reason};
use ksync_manifest::{Object, ObjectId};
use serde_json::json;

pub use self::deletions::guard_deletions;
use self::lookup::Stop;
use crate::autoscaling;
use crate::changeset::Changeset;
use crate::desired::{Desired, DesiredObject};
use crate::diff::Comparison;
use crate::hook::{self, Role};
use crate::ignore::Ignore;
use crate::inventory::Inventory;
use crate::marks::{Owner, why_kept};
use crate::observations::{Live, Observations, Verdict};
use crate::order::deletion_rank;
use crate::ownership::FieldSet;
use crate::path::{FieldPath, Segment};
use crate::request::Request;
use crate::step::{Step, Work};
use crate::write::JOB_TTL;

/// For a plan that is no Application's: each object keeps the owner that it has, and gets none otherwise.
/// Also says whether any of them, hooks aside, exists.
pub fn keep_owners(desired: &Desired, seen: &Observations) -> Result<(Desired, bool), Vec<Request>> {
    let (mut desired, mut exists, mut requests) = (desired.clone(), false, Requests::default());
    for DesiredObject { object, hook, .. } in &mut desired.objects {
        // If the read is rejected, the object's step will say so.
        let live = lookup::live(seen, &object.id(), object).map_err(|stop| requests.settle(&mut Step::default(), stop));
        let live = live.ok().flatten().map(|(live, _)| live);
        match live.and_then(Owner::of) {
            Some(owner) => owner.mark(object),
            None => Owner::unmark(object),
        }
        exists |= live.is_some() && hook.is_none();
    }
    requests.or((desired, exists))
}

/// The live objects of those that have random values. One that cannot be read is left out, and blocks the plan.
pub fn live_random_objects(desired: &Desired, seen: &Observations) -> Result<BTreeMap<ObjectId, Object>, Vec<Request>> {
    let (mut requests, mut found) = (Requests::default(), BTreeMap::new());
    for DesiredObject { object, .. } in desired.objects.iter().filter(|one| !one.volatile.is_empty()) {
        match lookup::live(seen, &object.id(), object) {
            Ok(live) => found.extend(live.map(|(live, _)| (object.id(), live.clone()))),
            Err(stop) => requests.settle(&mut Step::default(), stop),
        }
    }
    requests.or(found)
}

/// Removing a TTL that ksync has applied before would change a Job that git has not changed.
fn has_applied_ttl(live: &Object) -> bool {
    FieldSet::ours(&[live]).at(&FieldPath(JOB_TTL.map(|name| Segment::Field(name.to_owned())).into())).is_some()
}

/// What an earlier tool has left of the same hook is no stranger.
fn displaces_a_stranger(step: &Step) -> bool {
    let is_stranger = |live: &Object| Owner::of(live).is_none() && !matches!(hook::role(live), Ok(Role::Hook(_)));
    step.displaces() && step.live.as_ref().is_some_and(is_stranger)
}

/// Everything that decides a plan.
#[derive(Clone, Copy)]
pub struct Planner<'a> {
    pub seen: &'a Observations,
    pub desired: &'a Desired,
    /// What was last applied in whole, if that is known and is another Revision's.
    pub deployed: Option<&'a Desired>,
    pub inventory: &'a Inventory,
    pub policy: ConflictPolicy,
    pub ignore: &'a Ignore,
    pub prune: bool,
    /// The namespace to create if it is missing.
    pub create_namespace: Option<&'a str>,
    /// The Revision's name.
    pub revision: &'a str,
    pub operation: Operation,
    /// The number of stages that are applied already. What differs in those is drift, and blocks nothing.
    pub applied: usize,
}

/// The requests whose answers are lacking.
#[derive(Default)]
struct Requests {
    all: Vec<Request>,
    /// Those that several steps may ask for.
    shared: Vec<Request>,
}

impl Requests {
    fn settle(&mut self, step: &mut Step, stop: Stop) {
        match stop {
            Stop::Rejected(rejection) => step.block(rejection.reason, &rejection.problem),
            Stop::Ask(request) if step.hook.is_none() && !matches!(request, Request::Autoscalers(_)) => {
                self.all.push(request);
            }
            Stop::Ask(request) if self.shared.contains(&request) => {}
            Stop::Ask(request) => self.shared.push(request),
        }
    }

    fn is_empty(&self) -> bool {
        self.all.is_empty() && self.shared.is_empty()
    }

    fn or<T>(self, result: T) -> Result<T, Vec<Request>> {
        if self.is_empty() { Ok(result) } else { Err([self.all, self.shared].concat()) }
    }
}

impl Planner<'_> {
    /// What is wrong with one object blocks its step, and no other.
    pub fn changeset(&self) -> Result<Changeset, Vec<Request>> {
        let (stages, groups): (Vec<_>, Vec<_>) = self.desired.stages(self.operation).into_iter().unzip();
        let (mut steps, mut requests) = (Vec::new(), Requests::default());
        for (stage, group) in groups.into_iter().enumerate() {
            steps.extend(group.into_iter().map(|desired| self.step(desired, stage, &mut requests)));
        }
        // The rest depends on which objects exist.
        if requests.is_empty() {
            steps.splice(0..0, self.missing_namespace(&steps, &mut requests));
            steps.extend(self.leftovers(&steps, &mut requests));
        }
        let mut steps = requests.or(steps)?;
        guard_deletions(self.seen, &mut steps)?;
        let gaps = self.inventory.gaps().into_iter().filter(|_| self.prune);
        let warnings = gaps.chain(self.desired.notes.iter().cloned()).collect();
        let review = steps.iter().find(|step| displaces_a_stranger(step)).map(|step| {
            format!("the hook {} replaces an object that ksync did not create and that is no hook, so this plan needs approval", step.object)
        });
        let mut replacements = steps.iter().filter(|step| step.work == Work::Replace);
        let risk = replacements.find_map(|step| {
            Some(format!("{} is replaced, and {}, so this plan needs approval", step.object, step.risk.as_ref()?))
        });
        let review = review.or(risk).or_else(|| self.desired.review.clone());
        let mut changeset = Changeset { stages, steps, warnings, review, ..Changeset::default() };
        changeset.defer_checks(self.applied);
        Ok(changeset)
    }

    /// For a rollout that has not begun. An install over what Helm or another Application has installed becomes an upgrade.
    pub fn first_changeset(self) -> Result<(Changeset, Operation), Vec<Request>> {
        let changeset = self.changeset()?;
        let helm_installed =
            |step: &Step| step.live.as_ref().is_some_and(|live| live.annotation("meta.helm.sh/release-name").is_some());
        let mut objects = changeset.steps.iter().filter(|step| step.stage.is_some() && step.hook.is_none()).peekable();
        let moves_whole = objects.peek().is_some() && objects.all(|step| step.foreign_owner().is_some());
        if self.operation != Operation::Install || !(moves_whole || changeset.steps.iter().any(helm_installed)) {
            return Ok((changeset, self.operation));
        }
        Ok((Self { operation: Operation::Upgrade, ..self }.changeset()?, Operation::Upgrade))
    }

    fn step(&self, desired: &DesiredObject, stage: usize, requests: &mut Requests) -> Step {
        let mut step = Step { stage: Some(stage), work: Work::Create, ..Step::of(desired) };
        let (id, is_applied) = (step.object.id(), stage < self.applied);
        let examined = match step.hook {
            Some(_) => self.examine_hook(&mut step, &id, is_applied),
            None => self.examine(&mut step, &id, is_applied),
        };
        examined.unwrap_or_else(|stop| requests.settle(&mut step, stop));
        step.was_absent_earlier = self.seen.was_absent(&id);
        if (step.work == Work::Create || step.displaces()) && requests.is_empty() {
            step.comparison = Comparison::of_new(&step.object);
        }
        step
    }

    fn examine(&self, step: &mut Step, id: &ObjectId, is_applied: bool) -> Result<(), Stop> {
        // With its TTL, a Job could vanish before anyone has seen how it ended.
        if step.object.is("batch", "Job") && !step.object[JOB_TTL[0]][JOB_TTL[1]].is_null() {
            step.ttl = step.object.remove(&JOB_TTL);
        }
        let Some(known @ (live, _)) = lookup::live_or_dry_run(self.seen, id, &step.object)? else {
            step.is_absent = true;
            if let Verdict::Result { result, warnings } = lookup::dry_run(self.seen, id, &step.object, None)? {
                (step.outcome, step.warnings) = (Some(result.clone()), warnings.to_vec());
            }
            return Ok(());
        };
        (step.live, step.work) = (Some(live.clone()), Work::Update);
        let whole = step.object.clone();
        if let Some(ttl) = step.ttl.clone().filter(|_| has_applied_ttl(live)) {
            step.object.set(&JOB_TTL, ttl);
        }
        let (mut held, mut rescales) = (if is_applied { step.volatile.clone() } else { Vec::new() }, false);
        if autoscaling::would_rescale(&whole, live)
            && let Some(works_at_zero) = self.autoscaler(live)?
        {
            let deployed = self.deployed.filter(|_| !is_applied && !works_at_zero).and_then(|state| state.get(id));
            rescales = deployed.is_some_and(|deployed| autoscaling::crosses_zero(deployed, &whole, live));
            held.extend((!rescales).then(|| autoscaling::REPLICAS.to_owned()));
        }
        step.object = self.ignore.hold(&step.object, live, &held);
        match self.compare(step, id, known, rescales) {
            Err(Stop::Rejected(rejection)) if !rejection.immutable_fields.is_empty() => {
                step.object = whole;
                return replace::examine(self.seen, step, live, rejection.immutable_fields);
            }
            compared => compared?,
        }
        if !is_applied {
            policy::follow(self.policy, step, live);
        }
        Ok(())
    }

    fn compare(&self, step: &mut Step, id: &ObjectId, known @ (live, _): Live<'_>, rescales: bool) -> Result<(), Stop> {
        let try_out = |intent: &Object| {
            Ok(match lookup::dry_run(self.seen, id, intent, Some(known))? {
                Verdict::Converged => (Comparison::default(), None, &[][..]),
                Verdict::Result { result, warnings } => {
                    let mut comparison = Comparison::between(live, result);
                    if rescales {
                        comparison.override_replicas();
                    }
                    (comparison, Some(result), warnings)
                }
            })
        };
        let (mut comparison, mut result, warnings) = try_out(&step.object)?;
        if self.policy == ConflictPolicy::Yield && comparison.has_conflicts() {
            comparison.leave_out_conflicts(&mut step.object);
            let (rest, result_of_rest, _) = try_out(&step.object)?;
            (comparison, result) = (rest.yielding(comparison), result_of_rest);
        }
        step.outcome = result.filter(|_| comparison.has_changes()).cloned();
        step.set_comparison(comparison);
        if step.work != Work::Nothing {
            step.warnings = warnings.to_vec();
        }
        Ok(())
    }

    fn examine_hook(&self, step: &mut Step, id: &ObjectId, is_applied: bool) -> Result<(), Stop> {
        if is_applied {
            step.work = Work::Nothing;
            if self.inventory.covers(id) {
                step.live = self.inventory.get(id).cloned();
                return Ok(());
            }
        }
        step.live = lookup::live(self.seen, id, &step.object)?.map(|(live, _)| live.clone());
        if is_applied {
            return Ok(());
        }
        lookup::validate_creation(self.seen, &step.object)?;
        let Some(live) = &step.live else { return Ok(()) };
        if Owner::of(live).is_none() && self.policy != ConflictPolicy::Adopt {
            let problem = "an object with this hook's name exists that ksync did not create. Delete it, or set \
                           spec.sync.conflictPolicy: adopt";
            return Err(Stop::rejected(reason::CONFLICT, problem));
        }
        let (kept, is_earlier_run) = (why_kept(live), live.annotation(keys::ROLLOUT).is_some());
        if !is_earlier_run {
            step.work = if kept.is_some() { Work::Update } else { Work::Replace };
            step.warnings.push("this hook takes the place of an existing object of its name".to_owned());
        }
        let Some(why) = kept else { return Ok(()) };
        let is_this_rollouts =
            live.annotation(keys::ROLLOUT).and_then(|stamp| stamp.split('/').next()) == Some(self.revision);
        if step.runs_to_an_end() && !is_this_rollouts {
            let problem = format!(
                "this hook cannot run again until its last run is deleted, and {why}. Delete it by hand, and remove the marker"
            );
            return Err(Stop::rejected(reason::CONFLICT, problem));
        }
        step.warnings.push(format!("updated in place, not created again: {why}"));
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

    /// The destination gets none of our labels: other Applications may come to live in it.
    fn missing_namespace(&self, steps: &[Step], requests: &mut Requests) -> Option<Step> {
        let name = self.create_namespace?;
        let object = Object::new(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        let inside = || steps.iter().filter(|step| step.object.namespace() == name);
        let is_accepted = |step: &Step| step.blocked.is_none() && step.work == Work::Create;
        let shows_that_it_exists =
            |step: &Step| step.live.is_some() || (is_accepted(step) && !self.seen.has_old_dry_run(&step.object.id()));
        let id = object.id();
        if inside().next().is_none() || inside().any(shows_that_it_exists) || self.desired.ids().contains(&id) {
            return None;
        }
        // A new dry run shows it too, and needs no right to read Namespaces.
        let unconfirmed = inside().find(|step| is_accepted(step));
        let unconfirmed = unconfirmed.filter(|step| !self.seen.has_rejected_dry_run(&step.object.id()));
        let examined = match (unconfirmed, lookup::live(self.seen, &id, &object)) {
            (Some(step), _) => Err(Stop::Ask(Request::DryRun(step.object.clone()))),
            (None, Ok(Some(_))) => return None,
            (None, Ok(None)) => lookup::dry_run(self.seen, &id, &object, None).map(drop),
            (None, Err(stop)) => Err(stop),
        };
        let mut step = Step { object, stage: Some(0), work: Work::Create, ..Step::default() };
        examined.unwrap_or_else(|stop| requests.settle(&mut step, stop));
        Some(step)
    }

    fn leftovers(&self, steps: &[Step], requests: &mut Requests) -> Vec<Step> {
        // One object can be served by two API groups.
        let wanted_uids: BTreeSet<_> = steps.iter().filter_map(|step| step.live.as_ref()).map(Object::uid).collect();
        let mut left: Vec<_> = self.inventory.entries().filter(|(_, live)| !wanted_uids.contains(live.uid())).collect();
        if !left.is_empty() {
            let wanted = self.desired.ids();
            left.retain(|(id, _)| !wanted.contains(id) && !self.desired.skipped.contains(id));
        }
        left.sort_by_key(|(_, live)| deletion_rank(live));
        let examine = |(_, live): (_, &Object)| {
            let mut step = Step::for_leftover(live.clone(), self.prune);
            if step.work == Work::Delete {
                lookup::validate_deletion(self.seen, live).unwrap_or_else(|stop| requests.settle(&mut step, stop));
            }
            step
        };
        left.into_iter().map(examine).collect()
    }
}
