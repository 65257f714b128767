//! The step for `createNamespace`. The namespace gets none of ksync's labels, since other Applications may live in it.

use ksync_api::{ConflictPolicy, NamespaceMetadata};
use ksync_manifest::Object;
use serde_json::json;

use super::lookup::{self, Requests, Stop};
use crate::desired::Desired;
use crate::diff::Comparison;
use crate::marks::Owner;
use crate::observations::{Live, Observations, Verdict};
use crate::ownership::FieldSet;
use crate::request::Request;
use crate::step::{Step, Work};

#[derive(Clone, Copy)]
pub struct NewNamespace<'a> {
    pub name: &'a str,
    pub metadata: &'a NamespaceMetadata,
}

impl NewNamespace<'_> {
    /// `steps` are those of the desired objects.
    pub(super) fn step(
        self,
        seen: &Observations,
        (desired, steps): (&Desired, &[Step]),
        policy: ConflictPolicy,
        requests: &mut Requests,
    ) -> Option<Step> {
        let object = self.object(Object::default());
        let inside = || steps.iter().filter(|step| step.object.namespace() == self.name);
        let is_accepted = |step: &Step| step.blocked.is_none() && step.work == Work::Create;
        let shows_that_it_exists =
            |step: &Step| step.live.is_some() || (is_accepted(step) && !seen.has_old_dry_run(&step.object.id()));
        let (id, is_bare) = (object.id(), *self.metadata == NamespaceMetadata::default());
        if inside().next().is_none() || (is_bare && inside().any(shows_that_it_exists)) || desired.ids().contains(&id) {
            return None;
        }
        // A new dry run shows it too, and needs no right to read Namespaces.
        let unconfirmed = inside().find(|step| is_bare && is_accepted(step));
        let unconfirmed = unconfirmed.filter(|step| !seen.has_rejected_dry_run(&step.object.id()));
        let mut step = Step { object: object.clone(), stage: Some(0), work: Work::Create, ..Step::default() };
        let examined = match (unconfirmed, lookup::live(seen, &id, &object)) {
            (Some(step), _) => Err(Stop::Ask(vec![Request::DryRun(step.object.clone())])),
            (None, Ok(Some((live, _)))) if self.object(live.clone()) == *live || Owner::of(live).is_some() => {
                return None;
            }
            (None, Ok(Some(live))) => self.update(seen, live, policy, &mut step),
            (None, Ok(None)) => {
                step.comparison = Comparison::of_new(&object);
                lookup::dry_run(seen, &id, &object, None).map(drop)
            }
            (None, Err(stop)) => Err(stop),
        };
        examined.unwrap_or_else(|stop| requests.settle(&mut step, stop));
        (step.work != Work::Nothing).then_some(step)
    }

    /// What another Application has set the same way stays, since all of them are one field manager.
    fn update(self, seen: &Observations, known: Live<'_>, policy: ConflictPolicy, step: &mut Step) -> Result<(), Stop> {
        let (live, ours) = (known.0, FieldSet::ours(&[known.0]));
        let applied = if ours.is_leaf() { Object::default() } else { Object::new(ours.extract(live.value())) };
        (step.object, step.live, step.work) = (self.object(applied), Some(live.clone()), Work::Nothing);
        if let Verdict::Result { result, .. } = lookup::dry_run(seen, &live.id(), &step.object, Some(known))? {
            step.set_comparison(Comparison::between(live, result));
        }
        match policy {
            ConflictPolicy::Fail => step.block_on_conflicts(),
            ConflictPolicy::Yield if step.comparison.has_conflicts() => step.work = Work::Nothing,
            _ => {}
        }
        Ok(())
    }

    fn object(self, mut base: Object) -> Object {
        for (key, value) in [("apiVersion", "v1"), ("kind", "Namespace")] {
            base.set(&[key], value);
        }
        base.set(&["metadata", "name"], self.name);
        for (field, entries) in [("labels", &self.metadata.labels), ("annotations", &self.metadata.annotations)] {
            entries.iter().for_each(|(key, value)| base.set(&["metadata", field, key], json!(value)));
        }
        base
    }
}
