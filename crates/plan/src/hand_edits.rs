//! What people have done by hand to an object that ksync manages.

use ksync_manifest::Object;
use serde_json::Value;

use crate::diff::{Change, Conflict};
use crate::ignore::Ignore;
use crate::ownership::{FieldSet, co_owners, entries, is_a_persons, is_an_editors, manager_of};
use crate::path::{FieldPath, Segment};
use crate::step::{Step, Work, abridged};

/// Labels and annotations that steer a tool, and that people are meant to set on live objects.
const INSTRUCTIONS: [&str; 6] = [
    "kubectl.kubernetes.io/",
    "kubernetes.io/change-cause",
    "sync.kuvryn.io/",
    "helm.sh/resource-policy",
    "argocd.argoproj.io/",
    "kustomize.toolkit.fluxcd.io/",
];

/// The entries of `managedFields` that hold what people have set by hand.
pub fn hand_edits(live: &Object) -> impl Iterator<Item = &Value> {
    // Whoever created the object with a whole manifest also owns the server's defaults.
    let is_creator = |entry: &Value| entry["operation"] == "Update" && co_owners(live).any(|other| other == entry);
    entries(live)
        .iter()
        .filter(move |entry| entry["subresource"].is_null() && is_a_persons(entry) && !is_creator(entry))
}

/// The fields and list items that a person has added, and that neither `manifest` nor a controller has.
pub(crate) fn additions(live: &Object, manifest: &Object, ignore: &Ignore) -> Vec<Conflict> {
    let edits: Vec<_> = hand_edits(live).collect();
    if edits.is_empty() {
        return Vec::new();
    }
    let rest = FieldSet::union(entries(live).iter().filter(|entry| !edits.contains(entry)));
    let is_extra = |path: &FieldPath| rest.at(path).is_none() && path.get(manifest.value()).is_none();
    let mut found = Vec::new();
    for entry in edits {
        for leaf in FieldSet::of_entry(entry).leaves().iter().filter(|leaf| is_extra(leaf) && is_content(leaf)) {
            let path = outermost_item(leaf, is_extra);
            if path.get(live.value()).is_some() && !path.names_an_item() && !ignore.touches(live, &path) {
                found.push(Conflict { path, manager: manager_of(entry).to_owned() });
            }
        }
    }
    found.sort();
    found.dedup_by(|one, other| one.path == other.path);
    found
}

/// What git drops, and what would stay only because a person had set it by hand before git had it.
pub(crate) fn dropped_hotfixes(live: &Object, result: &Object) -> Vec<FieldPath> {
    if !entries(result).iter().any(is_an_editors) {
        return Vec::new();
    }
    let (before, editors) =
        (FieldSet::ours(&[live]), FieldSet::union(entries(result).iter().filter(|one| is_an_editors(one))));
    let rest = FieldSet::union(entries(result).iter().filter(|entry| !is_an_editors(entry)));
    let is_dropped = |path: &FieldPath| before.at(path).is_some() && rest.at(path).is_none();
    editors.leaves().iter().filter(|leaf| is_dropped(leaf)).map(|leaf| outermost_item(leaf, is_dropped)).collect()
}

/// Whether the field is a hotfix that git has taken over since, so that ksync and the editor both own it.
pub(crate) fn is_adopted_hotfix(live: &Object, Conflict { path, manager }: &Conflict) -> bool {
    entries(live).iter().any(|entry| manager_of(entry) == manager && is_an_editors(entry))
        && FieldSet::ours(&[live]).at(path).is_some()
}

/// The largest list item around `leaf` that `is_whole`, or else the leaf.
fn outermost_item(leaf: &FieldPath, is_whole: impl Fn(&FieldPath) -> bool) -> FieldPath {
    let mut around = (1..leaf.0.len()).map(|length| FieldPath(leaf.0[..length].to_vec()));
    around
        .find(|path| matches!(path.0.last(), Some(Segment::Keyed(_))) && is_whole(path))
        .unwrap_or_else(|| leaf.clone())
}

fn is_content(path: &FieldPath) -> bool {
    let is_label = |field: &str| ["labels", "annotations"].contains(&field);
    match &path.0[..] {
        [.., Segment::Field(map), Segment::Field(key)] if is_label(map) => {
            !INSTRUCTIONS.iter().any(|prefix| key.starts_with(prefix))
        }
        [.., Segment::Field(map)] if is_label(map) => false,
        _ => !path.starts_with_field("metadata") && !path.starts_with_field("status"),
    }
}

impl Step {
    pub(crate) fn set_additions(&mut self, mut additions: Vec<Conflict>, is_applied: bool) {
        let removed = self.reclaim.iter().flat_map(|reclaim| &reclaim.paths);
        additions.retain(|one| !removed.clone().any(|path| one.path.is_within(path) || path.is_within(&one.path)));
        if !is_applied && !additions.is_empty() {
            let fields = additions.iter().map(|one| format!("{} (by {})", one.path, one.manager)).collect();
            self.warnings.push(format!("what was added by hand stays: {}", abridged(fields)));
        }
        self.additions = additions;
    }

    /// The step that also removes what people have added, if they have added anything.
    pub fn removing_additions(&self) -> Option<Self> {
        let live = self.live.as_ref().filter(|_| !self.additions.is_empty())?;
        let mut step = Self { work: Work::Update, only_restamps: false, ..self.clone() };
        for addition @ Conflict { path, .. } in &self.additions {
            let before = path.get(live.value()).cloned();
            step.comparison.changes.push(Change { path: path.clone(), before, after: None });
            step.comparison.conflicts.push(addition.clone());
            step.reclaim.get_or_insert_default().paths.push(path.clone());
        }
        Some(step)
    }
}

#[cfg(test)]
mod tests {
    use ksync_api::IgnoreFields;
    use serde_json::json;

    use super::*;

    fn entry(manager: &str, fields: Value) -> Value {
        let operation = if manager == ksync_api::keys::FIELD_MANAGER { "Apply" } else { "Update" };
        json!({"manager": manager, "operation": operation, "fieldsV1": fields})
    }

    fn found(others: Vec<Value>, ignore: &Ignore) -> Vec<String> {
        let ours =
            json!({"f:spec": {"f:size": {}, "f:env": {r#"k:{"name":"A"}"#: {".": {}, "f:name": {}, "f:value": {}}}}});
        let managed = [vec![entry(ksync_api::keys::FIELD_MANAGER, ours)], others].concat();
        let annotations = json!({"kubectl.kubernetes.io/restartedAt": "now", "note": "x"});
        let env = json!([{"name": "A", "value": "1"}, {"name": "DEBUG", "value": "1"}]);
        let metadata = json!({"managedFields": managed, "annotations": annotations, "finalizers": ["a/b"]});
        let live = Object::new(json!({"metadata": metadata, "spec": {"size": 1, "mode": 2, "env": env}}));
        let manifest = Object::new(json!({"spec": {"size": 1, "env": [env[0]]}}));
        additions(&live, &manifest, ignore).iter().map(|one| one.path.to_string()).collect()
    }

    fn variable() -> Value {
        json!({"f:spec": {"f:env": {r#"k:{"name":"DEBUG"}"#: {".": {}, "f:name": {}, "f:value": {}}}}})
    }

    #[test]
    fn an_item_that_a_person_adds_counts_as_a_whole_unless_it_is_ignored() {
        assert_eq!(found(vec![entry("kubectl-set", variable())], &Ignore::default()), ["spec.env[name=DEBUG]"]);
        let ignore =
            Ignore::parse(&[IgnoreFields { paths: vec!["spec.env".to_owned()], ..Default::default() }]).unwrap();
        assert_eq!(found(vec![entry("kubectl-set", variable())], &ignore), [""; 0]);
    }

    #[test]
    fn controllers_restarts_finalizers_and_the_defaults_of_a_creator_add_nothing() {
        let annotations = json!({".": {}, "f:kubectl.kubernetes.io/restartedAt": {}});
        let metadata = json!({"f:metadata": {"f:annotations": annotations, "f:finalizers": {r#"v:"a/b""#: {}}}});
        let others = vec![
            entry("injector", variable()),
            entry("kubectl-rollout", metadata),
            entry("kubectl-client-side-apply", json!({"f:spec": {"f:size": {}, "f:mode": {}}})),
        ];
        assert_eq!(found(others, &Ignore::default()), [""; 0]);
    }

    #[test]
    fn an_annotation_and_a_field_count_and_an_edit_of_what_git_has_does_not() {
        let fields = json!({"f:metadata": {"f:annotations": {"f:note": {}}}, "f:spec": {"f:mode": {}, "f:size": {}}});
        assert_eq!(
            found(vec![entry("kubectl-edit", fields)], &Ignore::default()),
            ["metadata.annotations.note", "spec.mode"]
        );
    }
}
