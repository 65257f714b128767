//! Keeps secret values out of the spec of a converted Application, which more people may read than its Secrets.

use ksync_manifest::{Object, Origin, Redactor, pointer_step, with_patch};
use ksync_migrate::Migration;
use serde_json::{Value, json};

const VALUES: &str = "/spec/source/render/helm/values";
const VARIABLES: &str = "/spec/source/render/substitute/values";
/// Where the old resources have them.
const MOVES: [(&str, &str); 4] = [
    ("/spec/values", VALUES),
    ("/spec/source/helm/valuesObject", VALUES),
    ("/spec/source/helm/values", VALUES),
    ("/spec/postBuild/substitute", VARIABLES),
];

/// `pointers` are the secret fields of the old resource. Gives the Secrets that now hold them, and whether any is left.
pub(super) fn extract(application: &mut Object, pointers: &[String]) -> (Vec<Object>, bool) {
    let (mut moved, mut is_any_left) = (json!({}), false);
    for pointer in pointers {
        let new = MOVES.iter().find_map(|(old, new)| {
            let rest = pointer.strip_prefix(old).filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
            Some((*new, rest))
        });
        match new.filter(|_| application.kind() == "Application") {
            Some((place, rest)) => {
                let keys: Vec<_> =
                    rest.split('/').skip(1).map(|key| key.replace("~1", "/").replace("~0", "~")).collect();
                application
                    .value_mut()
                    .pointer_mut(place)
                    .into_iter()
                    .for_each(|from| take(from, &mut moved[place], &keys));
            }
            None => is_any_left = true,
        }
    }
    let mut secrets = Vec::new();
    for (place, suffix, list) in
        [(VALUES, "values", ["helm", "valuesFrom"]), (VARIABLES, "variables", ["substitute", "from"])]
    {
        let Some(content) = moved.get(place).filter(|content| content.is_object()) else { continue };
        // To the API server, an empty map that once had entries is null.
        if application.value().pointer(place) == Some(&json!({})) {
            application.remove(&Vec::from_iter(place.split('/').skip(1)));
        }
        let name = format!("{}.{suffix}", application.name());
        let entries = if place == VALUES { json!({"values.yaml": content.to_string()}) } else { content.clone() };
        let metadata = json!({"name": name, "namespace": application.namespace(), "annotations": application["metadata"]["annotations"]});
        secrets.push(Object::new(
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": entries}),
        ));
        let path = [&["spec", "source", "render"][..], &list].concat();
        let mut all = application.items(&format!("/{}", path.join("/"))).to_vec();
        all.push(json!({"kind": "Secret", "name": name}));
        application.set(&path, all);
    }
    (secrets, is_any_left)
}

/// For an Application with a secret value that no Secret can hold for it.
pub(super) fn withhold(application: &mut Object, origin: &Origin) {
    let tool = application["spec"]["source"]["render"]["convertedFrom"]["tool"].clone();
    application.remove(&["spec", "additionalSources"]);
    application.set(
        &["spec", "source"],
        json!({"repositoryRef": {"name": "none"}, "render": {"convertedFrom": {"tool": tool}}}),
    );
    let advice = "Pass it in Helm's values or in postBuild.substitute, and not in a patch or a parameter";
    ksync_migrate::block(
        application,
        &format!("{origin}: a secret value would be readable in the Application's spec. {advice}"),
    );
}

/// For resources from a cluster, in which Flux has filled in the variables of these Secrets.
pub fn move_secret_values(migration: &mut Migration, secrets: &[Object]) {
    fn find(value: &Value, pointer: String, secrets: &Redactor) -> Vec<String> {
        let inside = |(key, inner): (&String, _)| find(inner, format!("{pointer}/{}", pointer_step(key)), secrets);
        let is_secret = |text: &str| secrets.redact(text) != text;
        match value {
            Value::Object(entries) => entries.iter().flat_map(inside).collect(),
            Value::Array(items) if items.iter().all(|item| find(item, String::new(), secrets).is_empty()) => Vec::new(),
            Value::String(text) if !is_secret(text) => Vec::new(),
            Value::Number(number) if !is_secret(&number.to_string()) => Vec::new(),
            Value::Null | Value::Bool(_) => Vec::new(),
            _ => vec![pointer],
        }
    }
    let (mut redactor, mut all) = (Redactor::default(), Vec::new());
    secrets.iter().for_each(|secret| redactor.add_secret(secret));
    for (mut object, input) in migration.objects.drain(..).zip(migration.made_from.drain(..)) {
        let in_place = |(old, new): (&str, &str)| {
            find(object.value().pointer(new).unwrap_or(&Value::Null), old.to_owned(), &redactor)
        };
        let pointers: Vec<_> = [MOVES[0], MOVES[3]].into_iter().flat_map(in_place).collect();
        let (secrets, _) = extract(&mut object, &pointers);
        if object.kind() == "Application"
            && !find(&object["spec"]["source"]["render"]["kustomize"]["patches"], String::new(), &redactor).is_empty()
        {
            withhold(&mut object, &migration.reports[input].origin);
        }
        all.extend(secrets.into_iter().chain([object]).map(|object| (object, input)));
    }
    (migration.objects, migration.made_from) = all.into_iter().unzip();
}

/// Helm merges maps and replaces lists, so a list moves whole.
fn take(from: &mut Value, to: &mut Value, keys: &[String]) {
    let Some(entries) = from.as_object_mut() else { return };
    match keys {
        [] => std::mem::take(entries).into_iter().for_each(|(key, value)| to[&key] = with_patch(&to[&key], &value)),
        [key, rest @ ..] if !rest.is_empty() && entries.get(key).is_some_and(Value::is_object) => {
            take(&mut entries[key], &mut to[key], rest)
        }
        [key, ..] => entries.remove(key).into_iter().for_each(|value| to[key] = value),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_secret_values_move_and_a_list_moves_whole() {
        let values = json!({"db": {"user": "a", "pass/word": "hunter2"}, "hosts": ["x", "hunter3"], "size": 1});
        let mut application =
            Object::new(json!({"kind": "Application", "spec": {"source": {"render": {"helm": {"values": values}}}}}));
        let pointers = ["/spec/values/db/pass~1word", "/spec/values/hosts/1"].map(str::to_owned);
        let (secrets, is_any_left) = extract(&mut application, &pointers);
        assert_eq!(application.value().pointer(VALUES).unwrap(), &json!({"db": {"user": "a"}, "size": 1}));
        let moved: Value = serde_json::from_str(secrets[0]["stringData"]["values.yaml"].as_str().unwrap()).unwrap();
        assert_eq!((moved, is_any_left), (json!({"db": {"pass/word": "hunter2"}, "hosts": ["x", "hunter3"]}), false));
        assert!(extract(&mut application, &["/spec/path".to_owned()]).1);
    }
}
