//! The values that a rollback has taken out, and that a new commit would deploy again.

use ksync_manifest::Redactor;

use crate::changeset::Changeset;
use crate::desired::Desired;
use crate::diff::Change;
use crate::record::{is_volatile, shown_path};
use crate::step::{Step, Work, abridged};

impl Changeset {
    /// Warns of each change from `restored` that both `held` and `new` make, and names them all.
    pub fn warn_of_brought_back(&mut self, [restored, held, new]: [&Desired; 3], secrets: &Redactor) -> Vec<String> {
        let undone = Self::between(restored, held).steps;
        let mut all = Vec::new();
        for step in Self::between(restored, new).steps.iter().filter(|step| step.hook.is_none()) {
            let id = step.object.id();
            let is_same = |other: &&Step| other.hook.is_none() && other.work == step.work && other.object.id() == id;
            let Some(earlier) = undone.iter().find(is_same) else { continue };
            let is_back = |change: &&Change| earlier.comparison.changes.contains(change) && !is_volatile(step, change);
            // A field may be secret in only one of the states.
            let hidden =
                Step { secret_fields: [&step.secret_fields[..], &earlier.secret_fields].concat(), ..Step::default() };
            let fields =
                step.comparison.changes.iter().filter(is_back).map(|one| shown_path(&hidden, &one.path, secrets));
            let (name, warning) = match (step.work, abridged(fields.collect())) {
                (Work::Create, _) => (step.object.to_string(), "this object".to_owned()),
                (Work::Delete, _) => (format!("the removal of {}", step.object), "its removal".to_owned()),
                (_, fields) if fields.is_empty() => continue,
                (_, fields) => (format!("{fields} of {}", step.object), format!("this change of {fields}")),
            };
            // An object that the rollback has left in place, or that stays now, is as it was.
            let changes = |own: &&mut Step| own.hook.is_none() && own.object.id() == id && own.work != Work::Nothing;
            if let Some(own) = self.steps.iter_mut().find(changes) {
                own.warnings.push(format!("a rollback has undone {warning}"));
                all.push(name);
            }
        }
        all
    }
}

#[cfg(test)]
mod tests {
    use ksync_manifest::{Object, Origin};
    use serde_json::{Value, json};

    use super::*;
    use crate::desired::DesiredObject;

    fn state(maps: &[(&str, Value)]) -> Desired {
        let object = |(name, data): &(&str, Value)| {
            let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data});
            DesiredObject::new(Object::new(object), Origin::default(), Vec::new(), Vec::new()).unwrap()
        };
        Desired { objects: maps.iter().map(object).collect(), ..Desired::default() }
    }

    fn brought_back(new: &[(&str, Value)]) -> Vec<String> {
        let restored = state(&[("a", json!({"image": "1", "size": "1"}))]);
        let (held, new) = (state(&[("a", json!({"image": "2", "size": "1"})), ("b", json!({}))]), state(new));
        Changeset::between(&restored, &new).warn_of_brought_back([&restored, &held, &new], &Redactor::default())
    }

    #[test]
    fn only_the_very_values_and_objects_that_were_rolled_back_count() {
        assert_eq!(brought_back(&[("a", json!({"image": "2", "size": "2"}))]), ["data.image of ConfigMap/a"]);
        assert_eq!(brought_back(&[("a", json!({"image": "3", "size": "2"})), ("c", json!({}))]), [""; 0]);
        assert_eq!(brought_back(&[("a", json!({"image": "1", "size": "1"})), ("b", json!({}))]), ["ConfigMap/b"]);
    }
}
