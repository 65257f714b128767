//! List items that a manifest repeats. `kubectl apply` and Helm take them, and server-side apply does not.

use std::collections::{BTreeMap, BTreeSet};

use ksync_manifest::Object;
use serde_json::Value;

use crate::order::is_built_in;
use crate::repeat_references;

/// Each list with the fields that identify an item. None means the whole item.
type List = (&'static str, &'static [&'static str]);

const IN_POD: [List; 2] = [("imagePullSecrets", &["name"]), ("hostAliases", &["ip"])];
const IN_CONTAINER: [List; 2] = [("env", &["name"]), ("ports", &["containerPort", "protocol"])];
const POD_SPECS: [&str; 3] = ["/spec", "/spec/template/spec", "/spec/jobTemplate/spec/template/spec"];

/// A list that had repeats.
pub(crate) struct Shortened {
    pointer: String,
    /// For each earlier position, the new one.
    positions: Vec<usize>,
    pub(crate) warnings: Vec<String>,
}

/// The Services among the objects as they can be applied, each with the warnings about it, by its index.
pub(crate) fn services<'a>(
    objects: impl Iterator<Item = &'a Object> + Clone,
) -> BTreeMap<usize, (Object, Vec<String>)> {
    let ports_of = |object: &'a Object| {
        POD_SPECS.into_iter().flat_map(move |spec| {
            let containers = ["initContainers", "containers"].map(|name| object.items(&format!("{spec}/{name}")));
            containers
                .into_iter()
                .flatten()
                .filter_map(move |one| Some(((object, spec), &one["ports"].as_array()?[..])))
        })
    };
    let lists: Vec<_> = objects.clone().filter(|object| is_built_in(object)).flat_map(ports_of).collect();
    let has_repeats = |ports: &[Value]| {
        ports.iter().map(|port| port["containerPort"].as_i64()).collect::<BTreeSet<_>>().len() < ports.len()
    };
    let lists = if lists.iter().any(|(_, ports)| has_repeats(ports)) { &lists[..] } else { &[] };
    let services = objects.enumerate().filter(|(_, object)| object.is("", "Service"));
    let all: Vec<_> = services.clone().map(|(_, service)| service).collect();
    let numbered = |(index, service): (usize, &Object)| {
        let mut service = service.clone();
        let warnings = repeat_references::number_targets(&mut service, lists, &all);
        (index, (service, warnings))
    };
    services.map(numbered).collect()
}

/// Keeps one item for each key, with the last value. `services` may name the object's ports.
pub(crate) fn remove(object: &mut Object, services: &[&Object]) -> Result<Vec<Shortened>, String> {
    let mut lists = vec![("/metadata".to_owned(), ("finalizers", &[][..]))];
    lists.extend(object.is("", "ServiceAccount").then(|| (String::new(), ("secrets", &["name"][..]))));
    let is_known = is_built_in(object);
    for spec in POD_SPECS.into_iter().filter(|_| is_known) {
        for containers in ["initContainers", "containers"].map(|name| format!("{spec}/{name}")) {
            for place in (0..object.items(&containers).len()).map(|index| format!("{containers}/{index}")) {
                repeat_references::keep_variables(object, &place);
                repeat_references::keep_port_names(object, (spec, &place), services)?;
                lists.extend(IN_CONTAINER.map(|list| (place.clone(), list)));
            }
        }
        lists.extend(IN_POD.map(|list| (spec.to_owned(), list)));
    }
    Ok(lists.into_iter().filter_map(|(parent, list)| shorten(object, &parent, list)).collect())
}

fn shorten(object: &mut Object, parent: &str, (name, keys): List) -> Option<Shortened> {
    let pointer = format!("{parent}/{name}");
    let items = Some(object.items(&pointer)).filter(|items| items.len() > 1)?;
    let key = |item: &Value| match keys {
        [] => item.to_string(),
        _ => keys.iter().map(|key| item.get(key).map_or("\"TCP\"".to_owned(), Value::to_string)).collect(),
    };
    let all: Vec<_> = items.iter().map(key).collect();
    let last_of = |at: usize| all.iter().rposition(|key| *key == all[at]).unwrap_or(at);
    // A variable can refer only to those above it, and those below may refer to it.
    let place_of = |at: usize| match items[last_of(at)]["value"].as_str().is_some_and(|value| value.contains("$(")) {
        true => last_of(at),
        false => all.iter().position(|key| *key == all[at]).unwrap_or(at),
    };
    let kept: Vec<_> = (0..items.len()).filter(|at| place_of(*at) == *at).collect();
    if kept.len() == items.len() {
        return None;
    }
    let (mut shortened, mut warnings) = (Vec::new(), Vec::new());
    let holder = object
        .value()
        .pointer(parent)
        .and_then(|holder| holder["name"].as_str())
        .filter(|_| parent.contains("ontainers/"));
    for &at in &kept {
        let same: Vec<_> = items.iter().zip(&all).filter(|(_, key)| **key == all[at]).map(|(item, _)| item).collect();
        let mut item = items[last_of(at)].clone();
        if same.len() > 1 && name == "hostAliases" && item.is_object() {
            item["hostnames"] = same.iter().filter_map(|one| one["hostnames"].as_array()).flatten().cloned().collect();
        } else if same.iter().any(|other| **other != item) {
            let (key, place) = (&item[keys[0]], holder.map(|name| format!(" of container {name}")).unwrap_or_default());
            warnings.push(format!("{name}{place} has {key} more than once, and only the last one counts"));
        }
        shortened.push(item);
    }
    let positions = (0..items.len()).map(|at| kept.partition_point(|kept| *kept < place_of(at))).collect();
    *object.value_mut().pointer_mut(&pointer)? = shortened.into();
    Some(Shortened { pointer, positions, warnings })
}

/// Where a pointer into the manifest leads now.
pub(crate) fn moved(pointer: String, lists: &[Shortened]) -> String {
    let moved = lists.iter().find_map(|list| {
        let inside = pointer.strip_prefix(&list.pointer)?.strip_prefix('/')?;
        let (index, rest) = inside.split_at(inside.find('/').unwrap_or(inside.len()));
        Some(format!("{}/{}{rest}", list.pointer, list.positions.get(index.parse::<usize>().ok()?)?))
    });
    moved.unwrap_or(pointer)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn variables(pairs: &[(&str, &str)]) -> Value {
        pairs.iter().map(|(name, value)| json!({"name": name, "value": value})).collect()
    }

    #[test]
    fn the_last_value_counts_and_stands_where_references_still_resolve() {
        let env = variables(&[("A", "1"), ("B", "$(A)"), ("A", "2"), ("C", "x"), ("D", "y"), ("C", "$(D)")]);
        let spec = json!({"containers": [{"name": "main", "env": env}]});
        let mut pod = Object::new(json!({"apiVersion": "v1", "kind": "Pod", "spec": spec}));
        let lists = remove(&mut pod, &[]).unwrap();
        assert_eq!(
            pod["spec"]["containers"][0]["env"],
            variables(&[("A", "2"), ("B", "1"), ("D", "y"), ("C", "$(D)")])
        );
        assert_eq!(
            lists[0].warnings[0],
            r#"env of container main has "A" more than once, and only the last one counts"#
        );
        assert_eq!(moved("/spec/containers/0/env/4/value".to_owned(), &lists), "/spec/containers/0/env/2/value");
    }

    #[test]
    fn a_variable_may_build_on_its_earlier_value() {
        let env = variables(&[("A", "$(B)-1"), ("A", "$(A) -2 $$(A)"), ("A", "$(A) -3")]);
        let mut pod = Object::new(json!({"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{"env": env}]}}));
        remove(&mut pod, &[]).unwrap();
        assert_eq!(pod["spec"]["containers"][0]["env"], variables(&[("A", "$(B)-1 -2 $$(A) -3")]));
    }

    #[test]
    fn a_repeated_port_keeps_the_name_that_a_service_uses() {
        let after = |targets: &[&str]| {
            let ports = ["http", "metrics"].map(|name| json!({"name": name, "containerPort": 80}));
            let container = json!({"ports": ports, "readinessProbe": {"httpGet": {"port": "metrics"}}});
            let mut pod = Object::new(
                json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"labels": {"app": "web"}}, "spec": {"containers": [container]}}),
            );
            let ports: Vec<_> = targets.iter().map(|name| json!({"targetPort": name})).collect();
            let service = Object::new(
                json!({"apiVersion": "v1", "kind": "Service", "spec": {"selector": {"app": "web"}, "ports": ports}}),
            );
            let (service, _) = services([&pod, &service].into_iter()).remove(&1).unwrap();
            remove(&mut pod, &[&service]).unwrap();
            (pod["spec"]["containers"][0].clone(), service["spec"]["ports"].clone())
        };
        let wanted =
            json!({"ports": [{"name": "http", "containerPort": 80}], "readinessProbe": {"httpGet": {"port": 80}}});
        assert_eq!(after(&["http"]), (wanted.clone(), json!([{"targetPort": "http"}])));
        assert_eq!(after(&["metrics", "http"]), (wanted, json!([{"targetPort": 80}, {"targetPort": "http"}])));
    }

    #[test]
    fn ports_differ_by_protocol_and_host_aliases_add_up() {
        let ports = json!([{"containerPort": 53}, {"containerPort": 53, "protocol": "UDP"}, {"containerPort": 53, "protocol": "TCP"}]);
        let aliases = json!([{"ip": "a", "hostnames": ["x"]}, {"ip": "a", "hostnames": ["y"]}]);
        let spec = json!({"containers": [{"ports": ports}], "hostAliases": aliases});
        let mut pod = Object::new(json!({"apiVersion": "v1", "kind": "Pod", "spec": spec}));
        remove(&mut pod, &[]).unwrap();
        assert_eq!(pod.items("/spec/containers/0/ports").len(), 2);
        assert_eq!(pod["spec"]["hostAliases"], json!([{"ip": "a", "hostnames": ["x", "y"]}]));
    }
}
