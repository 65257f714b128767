//! Which fields of an Application git has set. An annotation holds that, because a backup drops `managedFields`.

use ksync_api::keys;
use ksync_manifest::Object;
use serde_json::{Map, Value, json};

/// Well below the limit for all annotations, which kubectl's copy of the object counts towards too.
const MOST_BYTES: usize = 32 << 10;
const DEEPEST: usize = 32;
/// Down to `source.render.helm.values`, above which the schema limits the keys.
const SHALLOWEST: usize = 4;

/// A tree of keys. A map stands for those of its keys that it lists, and a 1 for the whole value.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Fields(Value);

impl Fields {
    /// Those that `wanted` sets. Where Helm values have too many keys, the deepest maps count as a whole.
    pub(super) fn of(wanted: &Object) -> Self {
        let [labels, annotations] = ["labels", "annotations"].map(|key| keys_of(&wanted["metadata"][key], 1));
        let metadata = json!({"labels": labels, "annotations": annotations});
        let mut trees = (SHALLOWEST..=DEEPEST)
            .rev()
            .map(|depth| json!({"metadata": metadata, "spec": keys_of(&wanted["spec"], depth)}));
        let fitting = trees.find(|tree| tree.to_string().len() <= MOST_BYTES);
        Self(fitting.unwrap_or_else(|| json!({"spec": keys_of(&wanted["spec"], SHALLOWEST)})))
    }

    /// `None` unless discovery has made this very Application. A copy under another name is somebody's own.
    pub(super) fn recorded_on(live: &Object) -> Option<Self> {
        live.annotation(keys::DISCOVERED_FROM)?;
        let record = live.annotation(keys::DISCOVERED_FIELDS).and_then(|text| serde_json::from_str::<Value>(text).ok());
        let recorded = record.and_then(|mut record| Some(record.get_mut(live.name())?.take())).filter(Value::is_object);
        // The first release wrote no annotation.
        recorded.or_else(|| applied_fields(live).map(from_managed_fields)).map(Self)
    }

    /// The value of the annotation on the Application `name`.
    pub(super) fn record(&self, name: &str) -> String {
        json!({name: self.0}).to_string()
    }

    pub(super) fn contains(&self, path: &[&str]) -> bool {
        path.iter().try_fold(&self.0, |tree, key| if tree.is_object() { tree.get(key) } else { Some(tree) }).is_some()
    }

    pub(super) fn remove(&mut self, path: &[&str]) {
        let mut tree = Object::new(self.0.take());
        tree.remove(path);
        self.0 = tree.into_value();
    }

    /// Removes from `live` those of these fields that `wanted` lacks. Says whether there were any.
    pub(super) fn remove_dropped(&self, live: &mut Object, wanted: &Object) -> bool {
        let before = live.clone();
        remove_dropped(&self.0, live.value_mut(), wanted.value());
        *live != before
    }
}

/// Sets in `live` all that `wanted` sets. Maps are merged, and all else is replaced.
pub(super) fn overlay(live: &mut Value, wanted: &Value) {
    match (live, wanted) {
        (Value::Object(live), Value::Object(wanted)) => {
            wanted.iter().for_each(|(key, value)| overlay(live.entry(key).or_insert(Value::Null), value));
        }
        (live, _) => *live = wanted.clone(),
    }
}

fn keys_of(value: &Value, depth: usize) -> Value {
    match value.as_object().filter(|_| depth > 0) {
        Some(map) => map.iter().map(|(key, value)| (key.clone(), keys_of(value, depth - 1))).collect(),
        None => json!(1),
    }
}

fn remove_dropped(tree: &Value, live: &mut Value, wanted: &Value) {
    let Some(live) = live.as_object_mut() else { return };
    live.retain(|key, value| {
        let Some(below) = (if tree.is_object() { tree.get(key) } else { Some(tree) }) else { return true };
        remove_dropped(below, value, &wanted[key]);
        // A map stays for what a person has put into it.
        wanted.get(key).is_some() || value.as_object().is_some_and(|rest| !rest.is_empty())
    });
}

fn applied_fields(live: &Object) -> Option<&Value> {
    let mut entries = live.items("/metadata/managedFields").iter();
    entries.find(|entry| entry["manager"] == keys::FIELD_MANAGER && entry["operation"] == "Apply")?.get("fieldsV1")
}

fn from_managed_fields(set: &Value) -> Value {
    let fields = set.as_object().into_iter().flatten();
    let fields =
        fields.filter_map(|(key, below)| Some((key.strip_prefix("f:")?.to_owned(), from_managed_fields(below))));
    Value::Object(fields.collect::<Map<_, _>>())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn application(spec: Value) -> Object {
        let annotations = json!({keys::DISCOVERED_FROM: ".ksync.yaml"});
        Object::new(json!({"metadata": {"name": "web", "labels": {}, "annotations": annotations}, "spec": spec}))
    }

    fn recorded(spec: Value) -> Object {
        let mut object = application(spec);
        let record = Fields::of(&object).record("web");
        object.set(&["metadata", "annotations", keys::DISCOVERED_FIELDS], record);
        object
    }

    #[track_caller]
    fn after(mut live: Object, wanted: Value) -> Value {
        Fields::recorded_on(&live).unwrap().remove_dropped(&mut live, &application(wanted));
        live["spec"].clone()
    }

    #[test]
    fn what_git_has_dropped_goes_and_what_a_person_has_set_stays() {
        let mut live = recorded(json!({
            "sync": {"automatic": true},
            "dependsOn": [{"name": "db"}],
            "decryption": {"secretRef": {"name": "keys"}},
            "values": {"a/b": 1, "null": null, "empty": {}, "kept": 1},
        }));
        overlay(live.value_mut(), &json!({"spec": {"suspend": true, "sync": {"prune": true}, "values": {"own": 1}}}));
        assert_eq!(
            after(live, json!({"values": {"kept": 2}})),
            json!({"suspend": true, "sync": {"prune": true}, "values": {"kept": 1, "own": 1}})
        );
    }

    #[test]
    fn the_record_has_no_values_and_is_void_on_a_copy() {
        let mut live = recorded(json!({"values": {"password": "hunter22", "list": ["hunter22"]}}));
        assert!(!live.annotation(keys::DISCOVERED_FIELDS).unwrap().contains("hunter22"));
        live.set(&["metadata", "name"], "copy");
        assert_eq!(Fields::recorded_on(&live), None);
    }

    #[test]
    fn without_a_readable_record_managed_fields_tell() {
        for record in [Value::Null, json!("{"), json!("[]"), json!(r#"{"web": 1}"#)] {
            let mut live = application(json!({"sync": {"automatic": true}, "dependsOn": [], "suspend": true}));
            live.set(&["metadata", "annotations", keys::DISCOVERED_FIELDS], record);
            assert_eq!(Fields::recorded_on(&live), None);
            let set = json!({"f:spec": {"f:dependsOn": {}, "f:sync": {".": {}, "f:automatic": {}}}});
            let entry = json!({"manager": keys::FIELD_MANAGER, "operation": "Apply", "fieldsV1": set});
            live.set(&["metadata", "managedFields"], json!([entry]));
            assert_eq!(after(live, json!({})), json!({"suspend": true}));
        }
    }

    #[test]
    fn many_values_are_recorded_as_a_whole() {
        let values: Value = (0..10_000).map(|index| (format!("key-{index}"), json!(1))).collect();
        let source = |values| json!({"render": {"helm": {"values": values}}});
        let mut live = recorded(json!({"source": source(values)}));
        assert!(live.annotation(keys::DISCOVERED_FIELDS).unwrap().len() < 1000);
        live.set(&["spec", "suspend"], true);
        let wanted = source(json!({"key-1": 1}));
        assert_eq!(after(live, json!({"source": wanted})), json!({"source": wanted, "suspend": true}));
    }
}
