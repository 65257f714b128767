//! What a cause tells of the changes since the last Healthy Revision.

use ksync_api::{Action, Cause, ChangedObject, FieldChange, SinceHealthy};
use ksync_manifest::{ObjectId, Redactor};

use crate::changeset::Changeset;
use crate::desired::Desired;
use crate::record::{MOST_FIELDS, action, cut, shown};
use crate::step::{Step, Work};

/// A status holds this much for each of its causes.
const MOST_OBJECTS: usize = 5;
const MOST_CHANGES: usize = 12;
const LONGEST_TEXT: usize = 256;

/// The objects that differ, redacted. Fields that differ on every render do not count.
pub struct Difference(Vec<ChangedObject>);

impl Difference {
    /// `secrets` must hold those of both states.
    pub fn between(earlier: &Desired, later: &Desired, secrets: &Redactor) -> Self {
        let changed = |step: &Step| {
            let changes = if step.work == Work::Update || step.renamed_from.is_some() {
                &step.comparison.changes[..]
            } else {
                &[]
            };
            let shown = changes.iter().take(MOST_FIELDS).map(|change| shown(step, change, secrets, LONGEST_TEXT));
            ChangedObject {
                resource: step.object.reference(),
                action: if step.renamed_from.is_some() { Action::Update } else { action(step) },
                changes: shown.map(|change| FieldChange { path: cut(&change.path, LONGEST_TEXT), ..change }).collect(),
                more_changes: number(changes.len().saturating_sub(MOST_FIELDS)),
            }
        };
        let mut steps = Changeset::between(earlier, later).steps;
        crate::renames::pair(&mut steps, earlier);
        Self(
            steps
                .iter()
                .filter(|step| action(step) != Action::Unchanged && step.renamed_to.is_none())
                .map(changed)
                .collect(),
        )
    }

    /// What fits into a status, beginning with the cause's own objects and its field.
    pub fn for_cause(&self, cause: &Cause, revision: &str) -> SinceHealthy {
        let chain: Vec<_> = cause.chain.iter().map(ObjectId::from).collect();
        let mut objects: Vec<_> = self.0.iter().collect();
        objects.sort_by_cached_key(|object| {
            chain.iter().position(|link| *link == ObjectId::from(&object.resource)).unwrap_or(chain.len())
        });
        let (mut room, count) = (MOST_CHANGES, objects.len().min(MOST_OBJECTS));
        let abridged = objects.into_iter().take(count).enumerate().map(|(index, object)| {
            let mut object = object.clone();
            object.changes.sort_by_key(|change| !change.path.starts_with(&cause.field));
            // Each of the objects that follow gets at least one.
            let kept = object.changes.len().min(room - (count - index - 1));
            object.more_changes += number(object.changes.split_off(kept).len());
            room -= kept;
            object
        });
        SinceHealthy {
            revision: revision.to_owned(),
            changed: true,
            objects: abridged.collect(),
            more_objects: number(self.0.len() - count),
            last_edit: None,
        }
    }
}

fn number(count: usize) -> i32 {
    count.try_into().unwrap_or(i32::MAX)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use ksync_manifest::{Manifest, Object, Origin};
    use serde_json::{Value, json};

    use super::*;
    use crate::{Owner, Target};

    fn desired(objects: &[(&str, &str, Value)]) -> Desired {
        let manifest = |(kind, name, data): &(&str, &str, Value)| Manifest {
            object: Object::new(json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "data": data})),
            origin: Origin::default(),
        };
        let (owner, scopes) = (Owner::new("a", "b"), BTreeMap::new());
        let target = Target::new(&owner, "shop", &scopes);
        let volatile = BTreeMap::from([(0, vec!["/data/random".to_owned()])]);
        Desired::prepare(
            &objects.iter().map(manifest).collect::<Vec<_>>(),
            (&volatile, &BTreeMap::new()),
            &BTreeMap::new(),
            &target,
        )
        .unwrap()
    }

    #[test]
    fn neither_secret_values_nor_random_ones_are_told() {
        let state = |password: &str| {
            let (random, url) = (json!({"random": password.len()}), json!({"url": format!("db://{password}")}));
            desired(&[("ConfigMap", "a", random), ("ConfigMap", "b", url), ("Secret", "c", json!({"key": password}))])
        };
        let (old, new, mut secrets) = (state("old-password"), state("newer-password"), Redactor::default());
        [&old, &new].iter().for_each(|state| state.collect_secrets(&mut secrets));
        let since = Difference::between(&old, &new, &secrets).for_cause(&Cause::default(), "good");
        assert_eq!(since.objects.iter().map(|object| &*object.resource.name).collect::<Vec<_>>(), ["b", "c"]);
        assert!(!json!(since).to_string().contains("-password"), "{since:?}");
    }

    #[test]
    fn a_large_difference_is_cut_and_keeps_the_field_of_the_cause() {
        let state = |value: &str| {
            let data: Value = ('a'..='z').map(|key| (key.to_string(), Value::from(value.repeat(5000)))).collect();
            desired(&["1", "2", "3", "4", "5", "6", "7"].map(|name| ("ConfigMap", name, data.clone())))
        };
        let (old, new) = (state("x"), state("y"));
        let chain = vec![new.objects[6].object.reference()];
        let cause = Cause { chain, field: "data.z".to_owned(), ..Cause::default() };
        let since = Difference::between(&old, &new, &Redactor::default()).for_cause(&cause, "good");
        let first = &since.objects[0];
        assert_eq!((&*first.resource.name, &*first.changes[0].path, first.more_changes), ("7", "data.z", 18));
        assert_eq!((since.objects.len(), since.more_objects), (5, 2));
        assert!(json!(since).to_string().len() < 10_000);
    }
}
