//! What is to be done about one object.

use ksync_api::{Failure, ProtectedKind, ResourceRef, reason};
use ksync_manifest::{Object, Origin};
use serde_json::Value;

use crate::desired::DesiredObject;
use crate::diff::{Change, Comparison, Conflict};
use crate::hook::{self, Hook};
use crate::marks::{Owner, why_not_pruned};
use crate::options;
use crate::reclaim::Reclaim;

const NAMED_FIELDS: usize = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Work {
    #[default]
    Nothing,
    Create,
    Update,
    /// No value changes, only who owns it.
    Claim,
    /// Delete, then create.
    Replace,
    Delete,
}

#[derive(Clone, Default)]
pub struct Step {
    /// What to apply; for an object that git no longer has, the live one.
    pub object: Object,
    pub live: Option<Object>,
    /// The object as the server's dry run left it, if that was made and changes something.
    pub outcome: Option<Object>,
    /// Whether the server said that there is no live object, as opposed to not saying.
    pub is_absent: bool,
    /// Whether it has said so in an earlier reconcile, so that someone may have created the object since.
    pub was_absent_earlier: bool,
    pub origin: Option<Origin>,
    /// An index into the changeset's stages; `None` for an object that git no longer has.
    pub stage: Option<usize>,
    pub hook: Option<Hook>,
    /// Whether it is a hook that does not run in this rollout.
    pub is_dormant: bool,
    pub volatile: Vec<String>,
    /// Those of the desired object, and of each earlier one that may still be in the cluster.
    pub secret_fields: Vec<String>,
    pub work: Work,
    pub comparison: Comparison,
    pub warnings: Vec<String>,
    pub blocked: Option<Failure>,
    /// What blocks the step, without the name and the file of the object.
    pub problem: String,
    /// Whether it would be blocked even if the Application's own objects gave up their ports and addresses.
    pub has_outside_obstacle: bool,
    /// The fields that block the step because they cannot be changed in place.
    pub immutable_fields: Vec<String>,
    /// Why an object that git no longer has is not pruned.
    pub kept: Option<String>,
    /// Whether it is an object that git no longer has, and that stays only because pruning is off.
    pub is_unpruned: bool,
    /// Why it cannot be ruled out that another Application wants the object that this would delete.
    pub doubt: Option<String>,
    /// What else would be lost with the object that this deletes, in words.
    pub risk: Option<String>,
    /// The objects of protected kinds that Kubernetes would delete with it.
    pub also_deletes: Vec<ResourceRef>,
    /// The TTL of a Job that is no hook. It is held back until the Job's result is on record.
    pub ttl: Option<Value>,
    /// How and when it is carried out, where that is not as usual.
    pub notes: Vec<String>,
    /// The stage that it precedes, because it stands in the way of an object there.
    pub first_in: Option<usize>,
    /// Whether the Pods of this old workload and those of a new one may not share a node.
    pub holds_nodes: bool,
    pub is_checked_at_apply: bool,
    /// What must change in the live object's `managedFields` before the apply.
    pub reclaim: Option<Reclaim>,
    /// Whether it takes the fields in conflict, whatever the policy is.
    pub takes_fields: bool,
    /// Whether a replacement leaves the Pods for the new object to adopt.
    pub keeps_pods: bool,
    /// Whether a hook and an object that is no hook both have this identity.
    pub shares_name: bool,
    /// Whether it changes no more than the annotations of `restartOnConfigChange`.
    pub only_restamps: bool,
    /// The other name of a generated ConfigMap or Secret.
    pub renamed_from: Option<String>,
    pub renamed_to: Option<String>,
    /// What people have added to the live object. An apply leaves it.
    pub additions: Vec<Conflict>,
}

impl Step {
    pub(crate) fn of(desired: &DesiredObject) -> Self {
        let DesiredObject { object, origin, hook, volatile, secret_fields, .. } = desired.clone();
        Self { object, origin: Some(origin), hook, volatile, secret_fields, ..Self::default() }
    }

    /// The step for a live object of ours that git no longer has. `prune` is as in [`crate::Planner::prune`].
    pub fn for_leftover(live: Object, prune: Option<&[ProtectedKind]>) -> Self {
        Self::for_leftover_kept_if(live, prune, None)
    }

    /// The same, with a further reason to keep the object, if there is one.
    pub(crate) fn for_leftover_kept_if(live: Object, prune: Option<&[ProtectedKind]>, why: Option<String>) -> Self {
        let mut step = Self { object: live.clone(), work: Work::Delete, ..Self::default() };
        if let Some(why) = why_not_pruned(&live, prune.unwrap_or_default()).or(why) {
            step.keep(why);
        } else if prune.is_none() {
            step.spare("spec.sync.prune is off");
            step.is_unpruned = true;
        }
        Self { live: Some(live), ..step }
    }

    /// Whether it is about a live object that git no longer has.
    pub fn is_left_over(&self) -> bool {
        self.stage.is_none() && self.live.is_some()
    }

    pub fn keep(&mut self, why: String) {
        self.spare(&why);
        self.kept = Some(why);
    }

    /// Whether it destroys something that only a person may decide about.
    pub fn needs_approval(&self) -> bool {
        matches!(self.work, Work::Delete | Work::Replace) && (self.doubt.is_some() || self.risk.is_some())
    }

    pub fn spare(&mut self, why: &str) {
        self.work = Work::Nothing;
        self.warnings.push(format!("no longer in git, but not deleted: {why}"));
    }

    /// Spares a leftover that another Application wants.
    pub fn leave_to(&mut self, claimant: &Owner) {
        (self.blocked, self.risk, self.also_deletes, self.warnings, self.notes) = Default::default();
        self.spare(&format!("it moves to Application {claimant}"));
    }

    /// Leaves a deletion for later, unless a person approves it.
    pub fn hold_back(&mut self, doubt: String) {
        self.warnings
            .push(format!("it may have moved, because {doubt}. Until that is clear, only an approval deletes it"));
        self.doubt = Some(doubt);
    }

    /// Takes the object over from the Application that has applied it, or blocks if that one holds on to it.
    pub fn take_from(&mut self, owner: &Owner, is_held: bool) {
        if is_held {
            self.block(
                reason::SHARED_RESOURCE,
                &format!("Application {owner} manages it. Remove it from one of the two"),
            );
        } else {
            self.warnings.push(format!("taken over from Application {owner}, which no longer wants it"));
        }
    }

    /// Leaves an object that another Application has applied as that one wants it.
    pub fn share_with(&mut self, owner: &Owner) {
        (self.work, self.blocked, self.comparison, self.outcome, self.reclaim) = Default::default();
        self.warnings.push(format!("neither compared nor applied, because Application {owner} manages it"));
    }

    /// Nobody can ask another ksync what it wants, so only `adopt` takes its object.
    pub fn take_from_another_ksync(&mut self, owner: &Owner, is_adopted: bool) {
        let who = match &*owner.installation {
            "" => format!("Application {owner} of the ksync in that cluster"),
            id => format!("Application {owner} of the ksync installation {id}"),
        };
        if is_adopted {
            self.warnings.push(format!("taken over from {who}"));
        } else {
            let advice = "Remove it from one of the two, and set spec.sync.conflictPolicy: adopt to take it over";
            self.block(reason::SHARED_RESOURCE, &format!("{who} manages it. {advice}"));
        }
    }

    pub fn set_comparison(&mut self, comparison: Comparison) {
        self.work = match (comparison.changes.is_empty(), comparison.ownership_moves) {
            (false, _) => Work::Update,
            (true, true) => Work::Claim,
            (true, false) => Work::Nothing,
        };
        self.comparison = comparison;
    }

    pub(crate) fn check_at_apply_time(&mut self) {
        (self.blocked, self.is_checked_at_apply) = (None, true);
        self.warnings.push("checked at apply time, because that needs another step of this sync".to_owned());
    }

    /// Whether it replaces the object, or takes fields, only because of an annotation of Argo CD or Flux.
    pub fn follows_foreign_option(&self) -> bool {
        let replaces =
            self.work == Work::Replace && self.hook.is_none() && !options::has(&self.object, options::REPLACE);
        let reruns = self.work != Work::Nothing && self.live.is_some() && options::runs_in_each_sync(&self.object);
        replaces
            || reruns
            || (options::has(&self.object, options::OVERWRITE) && self.takes_fields && self.comparison.has_conflicts())
    }

    pub fn block(&mut self, reason: &str, problem: &str) {
        self.blocked = Some(self.failure(reason, problem));
        problem.clone_into(&mut self.problem);
    }

    /// The problem, with the name and the file of the object.
    pub fn failure(&self, reason: &str, problem: &str) -> Failure {
        let place = self.origin.as_ref().map(|origin| format!(" ({origin})")).unwrap_or_default();
        Failure::new(reason, format!("{}{place}: {problem}", self.object))
    }

    /// Blocks the step if it would take fields from another manager.
    pub fn block_on_conflicts(&mut self) {
        if self.blocked.is_some() || !self.comparison.has_conflicts() {
            return;
        }
        let fields =
            self.comparison.conflicts.iter().map(|conflict| format!("{} (by {})", conflict.path, conflict.manager));
        let advice = match &self.reclaim {
            Some(reclaim)
                if self.comparison.conflicts.iter().any(|conflict| reclaim.paths.contains(&conflict.path)) =>
            {
                ", which cannot stay beside what git has. Remove that, sync with --force, or set spec.sync.conflictPolicy: adopt"
            }
            _ => {
                ". Sync with --force to take the fields once. To settle this for good, set spec.sync.conflictPolicy to adopt or \
                 yield, or list them in spec.sync.ignoreFields"
            }
        };
        let problem = format!("another manager has set {}{advice}", abridged(fields.collect()));
        self.block(reason::CONFLICT, &problem);
    }

    /// Whether a workload gets new Pods.
    pub fn restarts_pods(&self) -> bool {
        let is_in_template = |change: &Change| change.path.to_string().starts_with("spec.template");
        (self.work == Work::Replace && !self.keeps_pods) || self.comparison.changes.iter().any(is_in_template)
    }

    /// Whether it is a hook that only has to exist. A custom resource that goes after its success must have had one.
    pub fn is_done_once_applied(&self) -> bool {
        let must_succeed = |hook: &Hook| hook.delete_on_success && !crate::order::is_built_in(&self.object);
        self.hook.as_ref().is_some_and(|hook| hook.is_helms && !must_succeed(hook)) && !self.runs_to_an_end()
    }

    pub fn runs_to_an_end(&self) -> bool {
        hook::runs_to_an_end(&self.object)
    }

    /// Whether the step is blocked only by edits to an object of its own Application.
    pub fn is_blocked_by_edits(&self) -> bool {
        let is_ours = self.live.as_ref().and_then(Owner::of).is_some() && self.foreign_owner().is_none();
        is_ours
            && self.comparison.has_conflicts()
            && self.comparison.shared.is_empty()
            && self.blocked.as_ref().is_some_and(|failure| failure.reason == reason::CONFLICT)
    }

    /// Lifts that block, because a person has approved taking the fields.
    pub fn force(&mut self) {
        (self.blocked, self.takes_fields) = (None, true);
    }

    /// Lifts that block if `applied`, an earlier state of the object, has set every field in conflict.
    pub(crate) fn take_back_edits(&mut self, applied: &Object) {
        if self.comparison.conflicts.iter().all(|conflict| conflict.path.get(applied.value()).is_some()) {
            self.force();
            self.warnings.push(
                "the fields in conflict were edited after ksync had set them, so self-heal takes them back".to_owned(),
            );
        }
    }

    /// Whether the live object has this Application's labels and no `managedFields`. A restore leaves it so, and so
    /// does the first of the two writes that change a field's type.
    pub(crate) fn has_lost_its_managers(&self) -> bool {
        let owner = Owner::labelled_on(&self.object);
        self.live.as_ref().is_some_and(|live| {
            crate::ownership::entries(live).is_empty()
                && live.controller().is_none()
                && owner.is_some()
                && Owner::labelled_on(live) == owner
        })
    }

    /// The other Application that has applied the live object. One that is only ever created is taken from nobody.
    pub fn foreign_owner(&self) -> Option<Owner> {
        let live = self.live.as_ref().filter(|_| self.hook.is_some() || !options::is_never_updated(&self.object))?;
        Owner::of(live).filter(|owner| Some(owner) != Owner::labelled_on(&self.object).as_ref())
    }

    /// Whether this has to be approved by name, because it destroys something or takes it from someone.
    pub fn is_drastic(&self) -> bool {
        matches!(self.work, Work::Replace | Work::Delete) || self.comparison.has_conflicts() || self.displaces()
    }

    /// Whether it is a hook that takes the place of an object which is no earlier run of it.
    pub(crate) fn displaces(&self) -> bool {
        self.hook.is_some() && self.live.is_some() && matches!(self.work, Work::Replace | Work::Update)
    }

    /// Whether it changes the data of an existing Secret, random values aside.
    pub fn changes_secret_data(&self) -> bool {
        self.object.is("", "Secret") && self.changes_any(|change| change.path.starts_with_field("data"))
    }

    /// The same for a field that depends on a secret input.
    pub fn changes_secret_field(&self) -> bool {
        self.changes_any(|change| crate::secret_fields::overlap(&self.secret_fields, &change.path).is_some())
    }

    fn changes_any(&self, is_meant: impl Fn(&Change) -> bool) -> bool {
        let Some(live) = &self.live else { return false };
        let mut changes = self.comparison.changes.iter().filter(|change| is_meant(change));
        // A hook's changes list all of its fields.
        let differs =
            |change: &Change| change.after.is_some() && change.path.get(live.value()) != change.after.as_ref();
        changes.any(|change| differs(change) && !crate::record::is_volatile(self, change))
    }

    /// Whether the cluster no longer holds what this step applied earlier.
    pub fn has_drifted(&self) -> bool {
        self.hook.is_none()
            && !self.has_expired()
            && !self.only_restamps
            && matches!(self.work, Work::Create | Work::Update | Work::Replace)
    }

    /// Whether someone has changed what the object does, and not only its labels. An addition counts only from `since` on,
    /// because it outlasts rollouts.
    pub fn is_tampered_with(&self, since: ksync_api::Time) -> bool {
        let has_effect = |path: &crate::path::FieldPath| !path.starts_with_field("metadata");
        let is_recent = |manager: &str| {
            let mut entries =
                self.live.iter().flat_map(crate::ownership::entries).filter(|entry| entry["manager"] == manager);
            entries.any(|entry| {
                entry["time"]
                    .as_str()
                    .and_then(|time| time.parse().ok())
                    .is_some_and(|time| ksync_api::Time(time) >= since)
            })
        };
        self.has_drifted() && (self.is_absent || self.comparison.changes.iter().any(|change| has_effect(&change.path)))
            || self.additions.iter().any(|addition| has_effect(&addition.path) && is_recent(&addition.manager))
    }

    /// Whether the object, once applied, is gone because it asked to be deleted when it had finished.
    pub fn has_expired(&self) -> bool {
        self.is_absent && self.ttl.is_some()
    }

    /// Whether fields differ although nobody else has changed or removed them.
    pub fn differs_by_itself(&self) -> bool {
        let is_ours_still = self.live.as_ref().and_then(Owner::of).is_some() && self.foreign_owner().is_none();
        let Comparison { changes, ownership_moves, .. } = &self.comparison;
        self.work == Work::Update
            && is_ours_still
            && !ownership_moves
            && changes.iter().all(|change| change.before.is_some())
    }

    /// The changed fields, each with the manager that holds it if that is known.
    pub fn changed_fields(&self) -> Vec<(String, Option<&str>)> {
        let manager = |path: &crate::path::FieldPath| {
            let conflict = self.comparison.conflicts.iter().find(|conflict| path.0.starts_with(&conflict.path.0));
            conflict.map(|conflict| conflict.manager.as_str())
        };
        self.comparison.changes.iter().map(|change| (change.path.to_string(), manager(&change.path))).collect()
    }

    /// What happened to a drifted object, in a few words.
    pub fn describe_drift(&self) -> String {
        if self.live.is_none() {
            return format!("{} was deleted", self.object);
        }
        let describe = |(path, manager): (String, Option<&str>)| match manager {
            Some(manager) => format!("{path} (by {manager})"),
            None => path,
        };
        let fields: Vec<_> = self.changed_fields().into_iter().map(describe).collect();
        if fields.is_empty() {
            return format!("{} was changed", self.object);
        }
        format!("{} was changed at {}", self.object, abridged(fields))
    }
}

/// The first few, and how many more there are.
pub fn abridged(mut items: Vec<String>) -> String {
    let more = items.len().saturating_sub(NAMED_FIELDS);
    items.truncate(NAMED_FIELDS);
    if more == 0 { items.join(", ") } else { format!("{} and {more} more", items.join(", ")) }
}
