//! Works out what applying each desired object would do. It makes no request, but names those whose answers it lacks.

mod addresses;
mod deletions;
mod hooks;
mod lookup;
mod namespace;
mod obstacles;
mod policy;
mod replace;
mod settings;
mod takeover;
mod update;

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use ksync_api::{Operation, reason};
use ksync_manifest::{Object, ObjectId};

pub use self::deletions::guard_deletions;
pub use self::hooks::event_hook;
use self::lookup::{Requests, Stop};
pub use self::namespace::NewNamespace;
use self::obstacles::Earlier;
pub use self::settings::Planner;
use crate::changeset::Changeset;
use crate::desired::{Desired, DesiredObject};
use crate::diff::Comparison;
use crate::marks::Owner;
use crate::observations::Observations;
use crate::order::deletion_rank;
use crate::request::Request;
use crate::step::{Step, Work};
use crate::{hook, options, renames};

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

impl Planner<'_> {
    /// What is wrong with one object blocks its step, and no other.
    pub fn changeset(&self) -> Result<Changeset, Vec<Request>> {
        let (stages, groups): (Vec<_>, Vec<_>) = self.desired.stages(self.operation).into_iter().unzip();
        let (mut steps, mut requests) = (Vec::new(), Requests::default());
        let (shared_names, mut warnings) = (self.desired.shared_names(), self.desired.notes.clone());
        let deployed = LazyCell::new(|| {
            let plain = self.deployed.iter().flat_map(|deployed| &deployed.objects).filter(|one| one.hook.is_none());
            plain.map(|one| (one.object.id(), &one.object)).collect::<BTreeMap<_, _>>()
        });
        for (stage, desired) in
            groups.into_iter().enumerate().flat_map(|(stage, group)| std::iter::repeat(stage).zip(group))
        {
            match options::marked(&desired.object, &[options::IGNORE, options::NO_RECONCILE]) {
                Some(why) => warnings.push(format!("{} is neither applied nor pruned, because {why}", desired.object)),
                None => {
                    let earlier =
                        || (stage >= self.applied).then(|| deployed.get(&desired.object.id()).copied().cloned())?;
                    let step = Step { stage: Some(stage), work: Work::Create, ..Step::of(desired) };
                    let step = Step { shares_name: shared_names.contains(&step.object.id()), ..step };
                    steps.push(self.examined(step, stage < self.applied, &earlier, &mut requests));
                }
            }
        }
        // The rest depends on which objects exist.
        if requests.is_empty() {
            let namespace = self
                .create_namespace
                .and_then(|new| new.step(self.seen, (self.desired, &steps), self.policy, &mut requests));
            steps.splice(0..0, namespace);
            steps.extend(self.leftovers(&steps, &mut requests));
        }
        let mut steps = requests.or(steps)?;
        if !self.defers_guards || steps.iter().any(|step| step.work == Work::Replace) {
            guard_deletions(self.seen, &mut steps)?;
        }
        addresses::check(self.seen, &mut steps)?;
        self.deployed.into_iter().for_each(|deployed| renames::pair(&mut steps, deployed));
        warnings.splice(0..0, self.inventory.gaps().into_iter().filter(|_| self.prune.is_some()));
        let review = steps.iter().find(|step| hooks::displaces_a_stranger(step)).map(|step| {
            format!("the hook {} replaces an object that ksync did not create and that is no hook, so this plan needs approval", step.object)
        });
        let mut replacements = steps.iter().filter(|step| step.work == Work::Replace);
        let risk = replacements.find_map(|step| {
            Some(format!("{} is replaced, and {}, so this plan needs approval", step.object, step.risk.as_ref()?))
        });
        let review = review.or(risk).or_else(|| self.desired.review.clone());
        let mut changeset = Changeset { stages, steps, warnings, review, ..Changeset::default() };
        changeset.order_around_blockers(self.applied, self.account);
        changeset.check_against_new_schemas();
        Ok(changeset)
    }

    /// For a rollout that has not begun. An install over what Helm or another Application has installed becomes an upgrade.
    pub fn first_changeset(self) -> Result<(Changeset, Operation), Vec<Request>> {
        if self.takes_over && self.operation == Operation::Install {
            let quiet = Self { operation: Operation::Takeover, ..self }.changeset()?;
            match takeover::operation(&quiet.steps) {
                Some(Operation::Takeover) => return Ok((quiet, Operation::Takeover)),
                Some(operation) => return Ok((Self { operation, ..self }.changeset()?, operation)),
                None => {}
            }
        }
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

    fn examined(&self, mut step: Step, is_applied: bool, earlier: Earlier<'_>, requests: &mut Requests) -> Step {
        let id = step.object.id();
        let examined = match step.hook {
            Some(_) => self.examine_hook(&mut step, &id, is_applied),
            None => self.examine(&mut step, &id, is_applied, earlier),
        };
        examined.unwrap_or_else(|stop| requests.settle(&mut step, stop));
        // The cluster does not serve the object's new API version yet.
        if let Some(live) = self.inventory.get(&id).filter(|_| step.work == Work::Create && step.hook.is_none())
            && step.blocked.as_ref().is_some_and(|failure| failure.reason == reason::UNKNOWN_KIND)
        {
            (step.work, step.comparison) = (Work::Update, Comparison::of_replacement(live, &step.object));
            step.notes.push(format!("it moves from {} to {}", live.api_version(), step.object.api_version()));
        }
        // The object cannot be read, as when its conversion webhook is down.
        let is_unread = step.live.is_none() && !step.is_absent && step.hook.is_none();
        if is_unread
            && step.blocked.as_ref().is_some_and(|failure| failure.reason == reason::WEBHOOK_UNAVAILABLE)
            && let Some(earlier) = earlier()
        {
            (step.work, step.comparison) = (Work::Update, Comparison::of_manifests(&earlier, &step.object));
        }
        deletions::name_surplus_pvcs(&mut step);
        step.was_absent_earlier = self.seen.was_absent(&id);
        if (step.work == Work::Create || step.displaces()) && requests.is_empty() {
            step.comparison = Comparison::of_new(&step.object);
        }
        step
    }

    fn examine_hook(&self, step: &mut Step, id: &ObjectId, is_applied: bool) -> Result<(), Stop> {
        if is_applied {
            step.work = Work::Nothing;
            if self.inventory.covers(id) {
                step.live = self.inventory.get(id).cloned();
                return Ok(());
            }
        }
        hooks::find(self.seen, step)?;
        if is_applied { Ok(()) } else { hooks::examine(self.seen, step, self.policy, self.revision) }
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
            // A chart may render it only for the install, and keep an ID or a key in it.
            let is_helms = hook::is_helms(live) && !hook::runs_to_an_end(live);
            let why = is_helms.then(|| "Helm deletes no hook that leaves a chart".to_owned());
            let mut step = Step::for_leftover_kept_if(live.clone(), self.prune, why);
            if step.work == Work::Delete {
                lookup::validate_deletion(self.seen, live).unwrap_or_else(|stop| requests.settle(&mut step, stop));
            }
            step
        };
        left.into_iter().map(examine).collect()
    }
}
