//! What differs between two renders. No cluster is asked, so defaults play no part.

use std::collections::{BTreeMap, BTreeSet};

use ksync_api::Operation;
use ksync_manifest::{Object, ObjectId};
use serde_json::Value;

use crate::changeset::Changeset;
use crate::desired::{Desired, DesiredObject, DesiredState};
use crate::diff::{Change, Comparison, list_fields};
use crate::path::{FieldPath, Segment};
use crate::record::is_volatile;
use crate::step::{Step, Work};

impl Changeset {
    /// The steps that lead from `before` to `after`. Fields that differ on every render do not count.
    pub fn between(before: &Desired, after: &Desired) -> Self {
        let (before, after) = (by_identity(before), by_identity(after));
        let identities: BTreeSet<_> = before.keys().chain(after.keys()).collect();
        let steps = identities.into_iter().filter_map(|identity| match (before.get(identity), after.get(identity)) {
            (Some(old), Some(new)) => Some(changed(old, new)),
            (None, Some(new)) => Some(Step { comparison: Comparison::of_new(&new.object), ..step(new, Work::Create) }),
            (old, None) => old.map(|old| step(old, Work::Delete)),
        });
        Self { steps: steps.collect(), ..Self::default() }
    }

    /// Adds the hooks of `new` that `operation` does not run, unless `deployed` has them as they are.
    /// A later rollback runs them without another approval.
    pub fn add_dormant_hooks(&mut self, deployed: Option<&DesiredState>, new: &DesiredState, operation: Operation) {
        if deployed.is_some_and(|deployed| deployed.hash == new.hash) {
            return;
        }
        let hooks = |state: &DesiredState| Desired {
            objects: state.desired.objects.iter().filter(|desired| desired.hook.is_some()).cloned().collect(),
            ..Desired::default()
        };
        for mut step in Self::between(&deployed.map(hooks).unwrap_or_default(), &hooks(new)).steps {
            // A random field may have changed in its other parts.
            if step.work == Work::Nothing && !step.volatile.is_empty() {
                step.work = Work::Update;
            }
            let is_dormant = step.hook.as_ref().is_some_and(|hook| hook.phases(operation).is_empty());
            if is_dormant && matches!(step.work, Work::Create | Work::Update) {
                self.dormant_hooks.push(Step { is_dormant, ..step });
            }
        }
    }
}

/// Hooks of different events may share a name, so each also has its place among its namesakes.
fn by_identity(desired: &Desired) -> BTreeMap<(ObjectId, usize), &DesiredObject> {
    let mut found = BTreeMap::new();
    for each in &desired.objects {
        let id = each.object.id();
        let namesakes = found.range((id.clone(), 0)..=(id.clone(), usize::MAX)).count();
        found.insert((id, namesakes), each);
    }
    found
}

fn step(desired: &DesiredObject, work: Work) -> Step {
    Step { work, ..Step::of(desired) }
}

fn changed(old: &DesiredObject, new: &DesiredObject) -> Step {
    let mut changes = Vec::new();
    compare(Some(old.object.value()), Some(new.object.value()), &FieldPath::default(), &mut changes);
    let (earlier, mut later) = (step(old, Work::Update), step(new, Work::Update));
    changes.retain(|change| !(is_volatile(&earlier, change) && is_volatile(&later, change)));
    // A value that was random may be a password, and is hidden like one that is.
    later.volatile.extend(earlier.volatile);
    later.secret_fields.extend(earlier.secret_fields);
    later.set_comparison(Comparison { changes, ..Comparison::default() });
    later
}

fn compare(before: Option<&Value>, after: Option<&Value>, path: &FieldPath, changes: &mut Vec<Change>) {
    let (before, after) = (before.filter(|value| !value.is_null()), after.filter(|value| !value.is_null()));
    let whole = || Change { path: path.clone(), before: before.cloned(), after: after.cloned() };
    match (before, after) {
        _ if before == after => {}
        (Some(Value::Object(old)), Some(Value::Object(new))) => {
            for name in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
                compare(old.get(name), new.get(name), &path.join(Segment::Field(name.clone())), changes);
            }
        }
        (Some(Value::Array(old)), Some(Value::Array(new))) => match (named(old), named(new)) {
            (Some(old), Some(new)) => compare_named(&old, &new, path, changes),
            _ if old.len() == new.len() || old.iter().chain(new).all(Value::is_object) => {
                for index in 0..old.len().max(new.len()) {
                    compare(old.get(index), new.get(index), &path.join(Segment::Index(index)), changes);
                }
            }
            _ => changes.push(whole()),
        },
        (Some(only), None) | (None, Some(only)) => {
            let mut fields = Vec::new();
            list_fields(only, path, &mut fields);
            if before.is_some() {
                fields.iter_mut().for_each(|field| field.before = field.after.take());
            }
            // An empty map has no fields, and still means something: `emptyDir: {}`.
            changes.extend(if fields.is_empty() { vec![whole()] } else { fields });
        }
        _ => changes.push(whole()),
    }
}

type Named = Vec<(Segment, Value)>;

/// The items without their names, if each has one of its own.
fn named(items: &[Value]) -> Option<Named> {
    let names: BTreeSet<_> = items.iter().filter_map(|item| item["name"].as_str()).collect();
    let split = |item: &Value| {
        let mut rest = Object::new(item.clone());
        let name = rest.remove(&["name"]).unwrap_or_default().to_string();
        (Segment::Keyed([("name".to_owned(), name)].into()), rest.into_value())
    };
    (names.len() == items.len()).then(|| items.iter().map(split).collect())
}

fn compare_named(old: &Named, new: &Named, path: &FieldPath, changes: &mut Vec<Change>) {
    fn item<'a>(items: &'a Named, key: &Segment) -> Option<&'a Value> {
        items.iter().find(|(own, _)| own == key).map(|(_, value)| value)
    }
    for (key, _) in new.iter().chain(old.iter().filter(|(key, _)| item(new, key).is_none())) {
        compare(item(old, key), item(new, key), &path.join(key.clone()), changes);
    }
    let order = |own: &Named, other: &Named| {
        let shared = own.iter().filter(|(key, _)| item(other, key).is_some());
        Some(Value::from(format!("order: {}", shared.map(|(key, _)| key.to_string()).collect::<String>())))
    };
    let (before, after) = (order(old, new), order(new, old));
    if before != after {
        changes.push(Change { path: path.clone(), before, after });
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn differences(before: Value, after: Value) -> Vec<String> {
        let mut changes = Vec::new();
        compare(Some(&before), Some(&after), &FieldPath::default(), &mut changes);
        let shown = |value: Option<Value>| value.map_or("-".to_owned(), |value| value.to_string());
        changes
            .into_iter()
            .map(|change| format!("{} {} {}", change.path, shown(change.before), shown(change.after)))
            .collect()
    }

    #[test]
    fn an_item_in_front_does_not_shift_the_others() {
        let (a, b) = (json!({"name": "A", "value": "1"}), json!({"name": "B", "value": "2"}));
        assert_eq!(differences(json!({"env": [b]}), json!({"env": [a, b]})), [r#"env[name=A].value - "1""#]);
        assert_eq!(differences(json!({"env": [a, b]}), json!({"env": [b]})), [r#"env[name=A].value "1" -"#]);
        assert_eq!(differences(json!({"env": [a, b]}), json!({"env": [b, a]})).len(), 1);
    }

    #[test]
    fn an_empty_map_counts_and_a_null_does_not() {
        assert_eq!(differences(json!({"a": null}), json!({"emptyDir": {}})), ["emptyDir - {}"]);
        assert_eq!(differences(json!({"args": ["a"]}), json!({"args": ["a", "b"]})), [r#"args ["a"] ["a","b"]"#]);
    }
}
