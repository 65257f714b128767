//! All the steps of a sync, and the rules that look at them together.

use ksync_api::{Action, Failure, Plan, SecretFieldsOf};

use crate::desired::Desired;
use crate::marks::Owner;
use crate::order::Stage;
use crate::secret_fields::paths_for;
use crate::step::{Step, Work};

/// From this many objects on, deleting more than half of them needs approval.
const LARGE_APPLICATION: usize = 10;

#[derive(Clone, Default)]
pub struct Changeset {
    pub stages: Vec<Stage>,
    /// Those with a stage in the order of applying, then the leftovers in the order of deleting.
    pub steps: Vec<Step>,
    /// They are shown and approved, and nothing is written for them.
    pub dormant_hooks: Vec<Step>,
    pub warnings: Vec<String>,
    /// Why the other steps need approval even under automatic sync.
    pub review: Option<String>,
    /// Why the deletions need approval even under automatic sync.
    pub caution: Option<String>,
    /// Whether live values may be secrets that the redactor does not know.
    pub hides_live_values: bool,
}

impl Changeset {
    /// In the order of writing, with the deletions that the stage needs.
    pub fn in_stage(&self, stage: usize) -> impl Iterator<Item = &Step> {
        let first = self.steps.iter().filter(move |step| step.first_in == Some(stage));
        first.chain(self.steps.iter().filter(move |step| step.stage == Some(stage) && step.first_in.is_none()))
    }

    pub fn deletions(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().filter(|step| step.work == Work::Delete)
    }

    /// Hides the secret fields of another Revision too, whose values the live objects may hold.
    pub fn hide(&mut self, stored: &[SecretFieldsOf]) {
        for step in self.steps.iter_mut().filter(|step| !stored.is_empty() && step.comparison.has_changes()) {
            step.secret_fields.extend(paths_for(stored, &step.object.id()).cloned());
        }
    }

    /// The first thing that stops the sync, and how many others there are.
    pub fn blocker(&self) -> Option<Failure> {
        let mut blockers = self.steps.iter().filter_map(|step| step.blocked.as_ref());
        let first = blockers.next()?;
        Some(match blockers.count() {
            0 => first.clone(),
            more => Failure::new(&first.reason, format!("{} ({more} more objects are blocked)", first.message)),
        })
    }

    /// Lifts the blocks that come only from edits to fields that `earlier`, a state applied before, has set.
    pub fn take_back_edits(&mut self, earlier: &Desired) {
        for step in self.steps.iter_mut().filter(|step| step.is_blocked_by_edits()) {
            if let Some(applied) = earlier.objects.iter().find(|applied| applied.object.id() == step.object.id()) {
                step.take_back_edits(&applied.object);
            }
        }
    }

    /// Asks for approval if the deletions look like an accident, such as a wrong path or an emptied folder.
    pub fn guard_against_mass_deletion(&mut self) {
        let is_ours = |step: &&Step| {
            step.hook.is_none() && step.live.as_ref().and_then(Owner::of).is_some() && step.foreign_owner().is_none()
        };
        let existing = self.steps.iter().filter(is_ours).count();
        let staying = self.steps.iter().filter(is_ours).filter(|step| step.stage.is_some()).count();
        let deleted = self.deletions().count();
        let what = if deleted > 0 && staying == 0 {
            "everything that it may".to_owned()
        } else if existing >= LARGE_APPLICATION && deleted * 2 > existing {
            format!("{deleted} of its {existing} objects")
        } else {
            return;
        };
        self.caution = Some(format!("this plan deletes {what}, so it needs approval even under automatic sync"));
    }
}

impl Step {
    /// Whether someone who approved `plan` has seen whatever is drastic about this step.
    pub fn is_covered_by(&self, plan: &Plan, secrets: &ksync_manifest::Redactor) -> bool {
        let id = self.object.id();
        let is_it = |planned: &&ksync_api::PlannedResource| !planned.dormant && id == (&planned.resource).into();
        // A hook may have the name of another step.
        let mut namesakes = plan.resources.iter().filter(is_it).peekable();
        if namesakes.peek().is_none() {
            // Deletions are the last to be cut from a stored plan, and its digest covers them still.
            let is_cut = plan.summary.truncated && plan.resources.iter().all(crate::record::is_conspicuous);
            return is_cut && self.work == Work::Delete && self.also_deletes.is_empty();
        }
        namesakes.any(|planned| self.is_shown_by(planned, secrets))
    }

    fn is_shown_by(&self, planned: &ksync_api::PlannedResource, secrets: &ksync_manifest::Redactor) -> bool {
        let listed = |conflict: &crate::diff::Conflict| {
            let path = crate::record::shown_path(self, &conflict.path, secrets);
            planned.conflicts.iter().any(|seen| seen.manager == conflict.manager && seen.path == path)
        };
        self.comparison.conflicts.iter().all(listed)
            && (planned.destructive || !matches!(self.work, Work::Replace | Work::Delete))
            && self.also_deletes.iter().all(|dependent| planned.also_deletes.contains(dependent))
            && (planned.action == Action::Update || !self.displaces())
    }
}

#[cfg(test)]
mod tests {
    use ksync_manifest::Object;
    use serde_json::json;

    use super::*;

    fn object(kind: &str, name: &str) -> Object {
        let managed = json!([{"manager": "kuvryn-sync", "operation": "Apply"}]);
        let metadata = json!({"name": name, "namespace": "shop", "managedFields": managed});
        let mut object = Object::new(json!({"apiVersion": "v1", "kind": kind, "metadata": metadata}));
        Owner::new("a", "b").mark(&mut object);
        object
    }

    fn needs_approval(staying: usize, deleted: usize) -> bool {
        let live = object("ConfigMap", "any");
        let stays = Step { object: live.clone(), live: Some(live.clone()), stage: Some(0), ..Step::default() };
        let steps = [vec![stays; staying], vec![Step::for_leftover(live, Some(&[])); deleted]].concat();
        let mut changeset = Changeset { steps, ..Changeset::default() };
        changeset.guard_against_mass_deletion();
        changeset.caution.is_some()
    }

    #[test]
    fn deleting_everything_or_most_of_a_large_application_needs_approval() {
        assert!(needs_approval(0, 1) && needs_approval(4, 6));
        assert!(!needs_approval(0, 0) && !needs_approval(5, 5) && !needs_approval(1, 8));
    }
}
