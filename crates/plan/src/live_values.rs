//! Keeps the live values that git did not supply out of stored plans, and puts them back for a reader who may see them.
//!
//! Such a value may be a password that someone has set by hand, and more people may read a Revision than the object.

use ksync_api::PlannedResource;
use ksync_manifest::Object;
use serde_json::Value;

use crate::diff::Change;
use crate::ownership::FieldSet;
use crate::pattern;
use crate::record::{LONGEST_VALUE, cut};
use crate::step::{Step, Work};

pub(crate) const NOT_STORED: &str = "(set in the cluster, and not stored)";
/// This much of a value that was cut is enough to find the same place in the live one.
const ANCHOR: usize = 64;

/// Who has set the fields of a live object.
pub(crate) struct Provenance<'a> {
    live: &'a Object,
    ours: FieldSet,
    others: FieldSet,
}

impl<'a> Provenance<'a> {
    /// `None` if the step's changes hold no value of the live object but those that ksync has applied.
    pub(crate) fn of(step: &'a Step) -> Option<Self> {
        let live = step.live.as_ref().filter(|_| step.work == Work::Update && step.comparison.has_changes())?;
        Some(Self { live, ours: FieldSet::ours(&[live]), others: FieldSet::others(live) })
    }

    pub(crate) fn is_foreign(&self, Change { path, before, .. }: &Change) -> bool {
        // A change of order lists only names.
        let is_live_value = before.is_some() && path.get(self.live.value()) == before.as_ref();
        let holds_more = self.others.at(path).is_some_and(|theirs| Some(theirs) != self.ours.at(path));
        is_live_value && (holds_more || !self.ours.covers(path))
    }
}

/// Fills in the values that the plan does not store, as `live` has them now.
pub fn show_live_values(planned: &mut PlannedResource, live: &Object) {
    for change in planned.changes.iter_mut().filter(|change| change.foreign) {
        let Some(value) = value_at(live.value(), &change.path) else { continue };
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let rest = change.after.as_deref().and_then(|after| after.strip_prefix('…'));
        change.before = Some(match rest.and_then(|rest| text.find(&rest[..rest.floor_char_boundary(ANCHOR)])) {
            Some(start) => format!("…{}", cut(&text[start..], LONGEST_VALUE)),
            None => cut(&text, LONGEST_VALUE),
        });
    }
}

fn value_at<'a>(root: &'a Value, path: &str) -> Option<&'a Value> {
    pattern::parse(path).ok()?.iter().try_fold(root, |place, matcher| match place {
        Value::Object(entries) => entries.iter().find(|(name, _)| matcher.matches_entry(name)).map(|(_, value)| value),
        Value::Array(items) => {
            items.iter().zip(0..).find(|(item, at)| matcher.matches_item(*at, item)).map(|(item, _)| item)
        }
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use ksync_api::ConflictPolicy;
    use ksync_manifest::Redactor;
    use serde_json::json;

    use super::*;
    use crate::{Changeset, Comparison, Key};

    fn object(values: [&str; 2], managers: [&str; 2]) -> Object {
        let entry = |(name, manager): (&str, &str)| {
            let fields = json!({"f:env": {format!(r#"k:{{"name":"{name}"}}"#): {"f:value": {}}}});
            json!({"manager": manager, "operation": "Apply", "apiVersion": "v1", "fieldsV1": fields})
        };
        let entries: Vec<_> = ["A", "B"].into_iter().zip(managers).map(entry).collect();
        let env = json!([{"name": "A", "value": values[0]}, {"name": "B", "value": values[1]}]);
        Object::new(json!({"apiVersion": "v1", "metadata": {"managedFields": entries}, "env": env}))
    }

    #[test]
    fn only_a_value_from_git_is_stored_and_a_reader_gets_the_other_from_the_cluster() {
        let live = object(["old", "hunter2"], ["kuvryn-sync", "kubectl-set"]);
        let result = object(["new", "from git"], ["kuvryn-sync"; 2]);
        let mut step = Step { live: Some(live.clone()), ..Step::default() };
        step.set_comparison(Comparison::between(&live, &result));
        let key = (&Key::new(b"", b"key"), "salt");
        let mut plan = Changeset::default().record([&step], ConflictPolicy::Adopt, &Redactor::default(), key);
        let before =
            |planned: &PlannedResource| planned.changes.iter().flat_map(|one| one.before.clone()).collect::<Vec<_>>();
        assert_eq!(before(&plan.resources[0]), ["old", NOT_STORED]);
        assert_eq!(plan.resources[0].conflicts[0].manager, "kubectl-set");
        show_live_values(&mut plan.resources[0], &live);
        assert_eq!(before(&plan.resources[0]), ["old", "hunter2"]);
    }
}
