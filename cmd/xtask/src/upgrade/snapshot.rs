//! The namespace's objects and history at one moment, and what has become of them.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::stage::Stage;
use super::text;

pub(super) const KINDS: [&str; 8] =
    ["configmaps", "secrets", "deployments", "jobs", "pods", "repositories", "applications", "revisions"];

const OBJECT_FIELDS: &[&str] = &["/metadata/deletionTimestamp", "/data", "/spec"];
/// What a Revision says of its past, whatever happens later.
const HISTORY_FIELDS: &[&str] = &[
    "/spec/applicationRef",
    "/spec/sequence",
    "/spec/source",
    "/spec/subject",
    "/spec/restores/revision",
    "/spec/restores/requestedBy",
    "/status/approval/approvedBy",
    "/status/approval/approvedAt",
    "/status/plan/summary",
];
/// What changes only when a Revision is worked on.
const OUTCOME_FIELDS: &[&str] = &[
    "/status/phase",
    "/status/attempts",
    "/status/startedAt",
    "/status/completedAt",
    "/status/failure/reason",
    "/status/plan/resources",
    "/status/drift/resources",
];

/// Objects by `PLURAL/NAME`.
pub(super) struct Snapshot(BTreeMap<String, Value>);

impl Snapshot {
    pub(super) fn take(stage: &Stage) -> Result<Self> {
        let mut objects = BTreeMap::new();
        for kind in KINDS {
            let list = stage.namespace.list(kind);
            ensure!(!list.is_empty(), "there are no {kind}");
            objects.extend(
                list.into_iter().map(|object| (format!("{kind}/{}", text(&object["metadata"]["name"])), object)),
            );
        }
        Ok(Self(objects))
    }

    pub(super) fn save(&self, path: &Path) -> Result<()> {
        Ok(fs::write(path, format!("{:#}\n", json!(self.0)))?)
    }

    pub(super) fn get(&self, key: &str) -> Result<&Value> {
        self.0.get(key).with_context(|| format!("{key} did not exist"))
    }

    pub(super) fn newest_revision(&self, app: &str) -> Result<&Value> {
        let name = text(&self.get(&format!("applications/{app}"))?["status"]["latestRevisionName"]);
        self.get(&format!("revisions/{name}"))
    }

    /// Every object that has come, gone, or changed in what matters.
    pub(super) fn changes(&self, now: &Self) -> Vec<String> {
        let revision_fields = [HISTORY_FIELDS, OUTCOME_FIELDS].concat();
        let fields = |key: &str| if key.starts_with("revisions/") { &*revision_fields } else { OBJECT_FIELDS };
        let changed = self.0.iter().flat_map(|(key, before)| now.differences(key, before, fields(key)));
        changed
            .chain(now.0.keys().filter(|key| !self.0.contains_key(*key)).map(|key| format!("{key} is new")))
            .collect()
    }

    /// What the Revisions of the Applications that still exist have lost.
    pub(super) fn lost_history(&self, now: &Self) -> Vec<String> {
        let owner = |revision: &Value| format!("applications/{}", text(&revision["spec"]["applicationRef"]["name"]));
        let revisions = self.0.iter().filter(|(_, object)| now.0.contains_key(&owner(object)));
        revisions.flat_map(|(key, before)| now.differences(key, before, HISTORY_FIELDS)).collect()
    }

    fn differences(&self, key: &str, before: &Value, fields: &[&str]) -> Vec<String> {
        let Some(now) = self.0.get(key) else { return vec![format!("{key} is gone")] };
        if now["metadata"]["uid"] != before["metadata"]["uid"] {
            return vec![format!("{key} was deleted and created again")];
        }
        let difference = |field: &&str| {
            let (before, now) = (before.pointer(field)?, now.pointer(field).unwrap_or(&Value::Null));
            (!is_kept(before, now)).then(|| format!("{key}: {field} was {before}, and is {now}"))
        };
        fields.iter().filter_map(difference).collect()
    }
}

/// A newer schema may add fields. The only thing that it may drop is a live value that git did not supply.
fn is_kept(before: &Value, now: &Value) -> bool {
    match before {
        Value::Object(fields) => {
            fields.iter().all(|(key, value)| is_kept(value, &now[key]) || (key == "before" && now["foreign"] == true))
        }
        Value::Array(items) => now.as_array().is_some_and(|now| {
            items.len() == now.len() && items.iter().zip(now).all(|(before, now)| is_kept(before, now))
        }),
        _ => before == now,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn snapshot(objects: Value) -> Snapshot {
        Snapshot(serde_json::from_value(objects).unwrap())
    }

    #[test]
    fn a_new_uid_a_new_value_and_an_object_that_comes_or_goes_are_changes() {
        let before = snapshot(json!({
            "jobs/a": {"metadata": {"uid": "1"}}, "pods/b": {}, "secrets/c": {"data": {"k": "1"}},
            "applications/d": {"spec": {"a": 1}},
        }));
        let now = snapshot(json!({
            "jobs/a": {"metadata": {"uid": "2"}}, "pods/e": {}, "secrets/c": {"data": {"k": "2"}},
            "applications/d": {"spec": {"a": 1, "newDefault": 2}},
        }));
        let changes = before.changes(&now);
        let keys: Vec<_> = changes.iter().filter_map(|change| change.split([':', ' ']).next()).collect();
        assert_eq!(keys, ["jobs/a", "pods/b", "secrets/c", "pods/e"]);
    }

    #[test]
    fn history_is_lost_with_an_approval_and_not_with_a_phase() {
        let with = |status: Value| {
            let revision = json!({"spec": {"applicationRef": {"name": "a"}}, "status": status});
            snapshot(json!({"applications/a": {}, "revisions/a-1": revision}))
        };
        let before = with(json!({"phase": "Healthy", "approval": {"approvedBy": "alice"}}));
        assert!(
            before.lost_history(&with(json!({"phase": "RolledBack", "approval": {"approvedBy": "alice"}}))).is_empty()
        );
        assert_eq!(before.lost_history(&with(json!({"phase": "Healthy"}))).len(), 1);
        assert_eq!(before.lost_history(&snapshot(json!({"applications/a": {}}))), ["revisions/a-1 is gone"]);
    }
}
