//! The kinds, names, columns and fields that the API server serves.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::Loss;
use crate::upgrade::stage::Stage;
use crate::upgrade::{items, text};

/// Each field's schema, by a name such as `Application.spec.dependsOn[].name`. Other names have an empty one.
#[derive(Default)]
pub(super) struct Crds(BTreeMap<String, Value>);

impl Crds {
    pub(super) fn installed(stage: &Stage) -> Result<Self> {
        let mut crds = Self::default();
        let definitions = stage.cluster.list("", "customresourcedefinitions");
        for spec in definitions.iter().map(|crd| &crd["spec"]).filter(|spec| spec["group"] == "sync.kuvryn.io") {
            let (names, kind) = (&spec["names"], text(&spec["names"]["kind"]));
            let mut others = Vec::new();
            for name in items(&names["shortNames"]).chain(items(&names["categories"])).chain([&names["plural"]]) {
                others.push(format!("{kind} name {}", text(name)));
            }
            for version in items(&spec["versions"]).filter(|version| version["served"] == true) {
                others.push(format!("{kind} version {}", text(&version["name"])));
                let columns = items(&version["additionalPrinterColumns"]);
                others.extend(columns.map(|column| format!("{kind} column {}", text(&column["name"]))));
                if version["storage"] == true {
                    crds.add(kind, &version["schema"]["openAPIV3Schema"]);
                }
            }
            crds.0.extend(others.into_iter().map(|name| (name, json!({}))));
        }
        ensure!(crds.count() > 0, "ksync's CRDs are not installed");
        Ok(crds)
    }

    fn add(&mut self, path: &str, schema: &Value) {
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            self.add(&format!("{path}.{name}"), field);
        }
        for inner in [&schema["items"], &schema["additionalProperties"]].into_iter().filter(|inner| inner.is_object()) {
            self.add(&format!("{path}[]"), inner);
        }
        self.0.insert(path.to_owned(), schema.clone());
    }

    pub(super) fn count(&self) -> usize {
        self.0.keys().filter(|name| name.contains('.')).count()
    }

    pub(super) fn losses(&self, now: &Self) -> Vec<Loss> {
        let losses = self.0.iter().flat_map(|(path, before)| match now.0.get(path) {
            Some(now) => narrowed(path, before, now),
            None => vec![Loss::new(path, "it is missing")],
        });
        losses.collect()
    }
}

/// The ways in which a value that was valid is refused now, or means something else.
fn narrowed(path: &str, before: &Value, now: &Value) -> Vec<Loss> {
    let mut changed = Vec::new();
    changed.extend((before["type"] != now["type"]).then_some("type"));
    changed.extend((!before["default"].is_null() && before["default"] != now["default"]).then_some("default"));
    changed.extend((before["enum"].is_null() && !now["enum"].is_null()).then_some("enum"));
    for (limits, sign) in [(["maximum", "maxLength", "maxItems"], 1.0), (["minimum", "minLength", "minItems"], -1.0)] {
        let room = |limit: &Value| limit.as_f64().map_or(f64::INFINITY, |limit| limit * sign);
        changed.extend(limits.into_iter().filter(|limit| room(&now[limit]) < room(&before[limit])));
    }
    let loss = |key| Loss::new(path, format!("its {key} was {}, and is {}", before[key], now[key]));
    let mut losses: Vec<_> = changed.into_iter().map(loss).collect();

    let is_in = |list: &Value, value: &Value| items(list).any(|item| item == value);
    let dropped = items(&before["enum"]).filter(|value| now["enum"].is_array() && !is_in(&now["enum"], value));
    losses.extend(
        dropped.map(|value| Loss::new(format!("{path}={}", value.as_str().unwrap_or("null")), "it is refused")),
    );
    let required = items(&now["required"]).filter(|name| !is_in(&before["required"], name)).map(text);
    let required = required.filter(|name| now["properties"][name]["default"].is_null());
    losses.extend(required.map(|name| Loss::new(format!("{path}.{name}"), "it is required now")));
    losses
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lost(before: Value, now: Value) -> Vec<String> {
        let crds = |schema| {
            let mut crds = Crds::default();
            crds.add("A", &schema);
            crds
        };
        crds(before).losses(&crds(now)).into_iter().map(|loss| loss.name).collect()
    }

    #[test]
    fn a_schema_may_widen_and_not_narrow() {
        for (wide, narrow, name) in [
            (json!({"items": {"properties": {"b": {}}}}), json!({"items": {}}), "A[].b"),
            (json!({"enum": ["x", "y"]}), json!({"enum": ["x"]}), "A=y"),
            (json!({}), json!({"enum": ["x"]}), "A"),
            (json!({"maxLength": 2}), json!({"maxLength": 1}), "A"),
            (json!({}), json!({"minimum": 1}), "A"),
            (json!({}), json!({"required": ["b"]}), "A.b"),
            (json!({"default": 1}), json!({}), "A"),
        ] {
            assert_eq!(lost(wide.clone(), narrow.clone()), [name]);
            assert!(lost(narrow, wide).is_empty(), "{name}");
        }
        assert_eq!(lost(json!({"type": "string"}), json!({"type": "integer"})), ["A"]);
    }
}
