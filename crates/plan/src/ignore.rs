//! Fields that git no longer decides once the object exists.

use std::borrow::Cow;
use std::collections::BTreeSet;

use ksync_api::{Failure, IgnoreFields, reason};
use ksync_manifest::Object;
use serde_json::Value;

use crate::ownership::{FieldSet, entries, manager_of};
use crate::path::{FieldPath, Segment};
use crate::pattern::{self, Matcher};
use crate::placeholders;

/// An Application's `ignoreFields`, parsed.
#[derive(Clone, Debug, Default)]
pub struct Ignore(Vec<(IgnoreFields, Vec<Vec<Matcher>>)>);

impl Ignore {
    pub fn parse(rules: &[IgnoreFields]) -> Result<Self, Failure> {
        let parse_rule = |(index, rule): (usize, &IgnoreFields)| {
            if rule.paths.is_empty() && rule.managers.is_empty() {
                let message = format!("spec.sync.ignoreFields[{index}] names no field. Set paths or managers");
                return Err(Failure::new(reason::INVALID_SPEC, message));
            }
            let parse_path = |path: &String| {
                pattern::parse(path).map_err(|problem| {
                    let message = format!("spec.sync.ignoreFields[{index}].paths: {path:?} is not a path: {problem}");
                    Failure::new(reason::INVALID_SPEC, message)
                })
            };
            Ok((rule.clone(), rule.paths.iter().map(parse_path).collect::<Result<_, _>>()?))
        };
        rules.iter().enumerate().map(parse_rule).collect::<Result<_, _>>().map(Self)
    }

    /// Without the rules that hold only between rollouts.
    pub(crate) fn in_a_rollout(&self) -> Cow<'_, Self> {
        match self.0.iter().any(|(rule, _)| rule.applied_on_sync) {
            true => Cow::Owned(Self(self.0.iter().filter(|(rule, _)| !rule.applied_on_sync).cloned().collect())),
            false => Cow::Borrowed(self),
        }
    }

    /// `object` changed so that applying it leaves the ignored fields, and those at `pointers`, as they are in `live`.
    pub fn hold(&self, object: &Object, live: &Object, pointers: &[String]) -> Object {
        let mut patterns = self.patterns(live);
        patterns.extend(pointers.iter().map(|pointer| pattern::from_pointer(pointer)));
        let mut intent = object.clone();
        if patterns.is_empty() {
            return intent;
        }
        let (ours, anyones) = (FieldSet::ours(&[live]), FieldSet::everyones(live));
        let root = Live { value: live.value(), ours: Some(&ours), anyones: Some(&anyones) };
        patterns.iter().for_each(|pattern| hold_matches(pattern, intent.value_mut(), root));
        restore_identity(&mut intent, object);
        intent
    }

    /// A ConfigMap or Secret with the entries that it has once `wanted` is applied.
    pub fn data_after(&self, wanted: &Object, live: Option<&Object>) -> Object {
        let Some(live) = live else { return wanted.clone() };
        let wanted = &mut wanted.clone();
        placeholders::keep_secret_values(wanted, Some(live));
        let (mut after, ours) = (self.hold(wanted, live, &placeholders::filled(wanted, live)), FieldSet::ours(&[live]));
        for field in ["data", "binaryData"] {
            for (key, value) in live[field].as_object().into_iter().flatten() {
                let path = FieldPath([field, key].map(|name| Segment::Field(name.to_owned())).into());
                if after[field][key].is_null() && ours.at(&path).is_none() {
                    after.set(&[field, key], value.clone());
                }
            }
        }
        after
    }

    /// Whether the field is ignored, lies in an ignored one, or holds one.
    pub(crate) fn touches(&self, live: &Object, path: &FieldPath) -> bool {
        self.patterns(live).iter().any(|pattern| {
            let mut place = live.value();
            pattern.iter().zip(&path.0).all(|(matcher, segment)| {
                let (position, child) = (segment.position(place), segment.get(place).unwrap_or(&Value::Null));
                place = child;
                match segment {
                    Segment::Field(name) => matcher.matches_entry(name),
                    _ => position.is_some_and(|position| matcher.matches_item(position, child)),
                }
            })
        })
    }

    fn patterns(&self, live: &Object) -> Vec<Vec<Matcher>> {
        let fits = |wanted: &Option<String>, actual: &str| wanted.as_deref().is_none_or(|wanted| wanted == actual);
        let mut all = Vec::new();
        for (rule, patterns) in &self.0 {
            let IgnoreFields { group, kind, name, namespace, managers, .. } = rule;
            if fits(group, live.group())
                && fits(kind, live.kind())
                && fits(name, live.name())
                && fits(namespace, live.namespace())
            {
                let named = entries(live).iter().filter(|entry| managers.iter().any(|name| name == manager_of(entry)));
                let owned = FieldSet::union(named).leaves().into_iter().filter(|path| !path.names_an_item());
                all.extend(patterns.iter().cloned().chain(owned.filter_map(|path| pattern::of_path(&path))));
            }
        }
        all
    }
}

/// No pattern, however wide, may rename an object or strip the labels that make it ours.
fn restore_identity(intent: &mut Object, object: &Object) {
    let labels = crate::marks::OWN_LABELS.map(|label| vec!["metadata", "labels", label]);
    let identity = [vec!["apiVersion"], vec!["kind"], vec!["metadata", "name"], vec!["metadata", "namespace"]];
    for path in identity.into_iter().chain(labels) {
        if let Some(value) = path.iter().try_fold(object.value(), |place, key| place.get(key)) {
            intent.set(&path, value.clone());
        }
    }
}

/// One place in the live object, and who owns what below it.
#[derive(Clone, Copy)]
struct Live<'a> {
    value: &'a Value,
    ours: Option<&'a FieldSet>,
    anyones: Option<&'a FieldSet>,
}

impl Live<'_> {
    fn child(self, segment: &Segment) -> Self {
        Self {
            value: segment.get(self.value).unwrap_or(&Value::Null),
            ours: self.ours.and_then(|set| set.0.get(segment)),
            anyones: self.anyones.and_then(|set| set.0.get(segment)),
        }
    }

    /// What to send for this place to stay as it is. Omitting a field that only ksync owns would reset it.
    fn held(self) -> Option<Value> {
        match (self.ours, self.anyones) {
            _ if self.value.is_null() => None,
            (Some(ours), _) => Some(ours.extract(self.value)),
            (None, Some(_)) => None,
            (None, None) => Some(self.value.clone()),
        }
    }

    /// How the server addresses the item at `index` of the list `intent`.
    fn item(self, intent: &Value, index: usize) -> Option<Segment> {
        match self.anyones.filter(|set| !set.is_leaf()) {
            Some(set) => set.0.keys().find(|segment| segment.position(intent) == Some(index)).cloned(),
            None => Some(Segment::Index(index)),
        }
    }
}

fn hold_matches(pattern: &[Matcher], intent: &mut Value, live: Live<'_>) {
    let Some((matcher, rest)) = pattern.split_first() else { return };
    if let Value::Object(entries) = intent {
        // Inside a value that is owned as a whole, what live has added must be sent along too.
        let whole = live.anyones.is_none_or(FieldSet::is_leaf);
        let live_names = live.value.as_object().into_iter().flat_map(|entries| entries.keys());
        let live_names = live_names.filter(|name| whole || live.child(&Segment::Field((*name).clone())).ours.is_some());
        let names: BTreeSet<String> = entries.keys().chain(live_names).cloned().collect();
        for name in names.into_iter().filter(|name| matcher.matches_entry(name)) {
            let child = live.child(&Segment::Field(name.clone()));
            if rest.is_empty() {
                match child.held() {
                    Some(value) => entries.insert(name, value),
                    None => entries.remove(&name),
                };
            } else if let Some(entry) = entries.get_mut(&name) {
                hold_matches(rest, entry, child);
            }
        }
        return;
    }
    for index in (0..intent.as_array().map_or(0, Vec::len)).rev() {
        // An item that is new in git is created whole.
        let Some(child) = live.item(intent, index).map(|item| live.child(&item)) else { continue };
        if child.value.is_null()
            || !(matcher.matches_item(index, &intent[index]) || matcher.matches_item(index, child.value))
        {
            continue;
        }
        if !rest.is_empty() {
            hold_matches(rest, &mut intent[index], child);
        } else if let Some(value) = child.held() {
            intent[index] = value;
        } else if let Some(items) = intent.as_array_mut() {
            items.remove(index);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn held(path: &str, git: Value, live: Value, ours: Value, others: Value) -> Value {
        let managed = json!([
            {"manager": "kuvryn-sync", "operation": "Apply", "fieldsV1": {"f:spec": ours}},
            {"manager": "other", "operation": "Update", "fieldsV1": {"f:spec": others}},
        ]);
        let live = Object::new(json!({"metadata": {"managedFields": managed}, "spec": live}));
        let ignore = Ignore::parse(&[IgnoreFields { paths: vec![path.to_owned()], ..Default::default() }]).unwrap();
        ignore.hold(&Object::new(json!({"spec": git})), &live, &[])["spec"].clone()
    }

    #[test]
    fn a_field_that_only_ksync_owns_is_sent_with_its_live_value_even_if_git_drops_it() {
        for git in [json!({"replicas": 1}), json!({})] {
            let sent = held("spec.replicas", git, json!({"replicas": 3}), json!({"f:replicas": {}}), json!({}));
            assert_eq!(sent, json!({"replicas": 3}));
        }
    }

    #[test]
    fn a_field_that_another_manager_owns_is_left_out() {
        let sent = held(
            "/spec/replicas",
            json!({"replicas": 1}),
            json!({"replicas": 3}),
            json!({}),
            json!({"f:replicas": {}}),
        );
        assert_eq!(sent, json!({}));
    }

    #[test]
    fn a_new_list_item_keeps_its_ignored_field() {
        let git = json!({"pods": [{"name": "new", "image": "n"}, {"name": "api", "image": "1"}]});
        let live = json!({"pods": [{"name": "api", "image": "2"}]});
        let others = json!({"f:pods": {r#"k:{"name":"api"}"#: {"f:image": {}}}});
        let sent = held("spec.pods[*].image", git, live, json!({}), others);
        assert_eq!(sent, json!({"pods": [{"name": "new", "image": "n"}, {"name": "api"}]}));
    }

    #[test]
    fn inside_an_atomic_list_the_live_value_is_sent() {
        let (git, live) = (json!({"hooks": [{"url": "u"}]}), json!({"hooks": [{"url": "u", "ca": "injected"}]}));
        assert_eq!(held("spec.hooks[0].ca", git, live.clone(), json!({}), json!({"f:hooks": {}})), live);
    }
}
