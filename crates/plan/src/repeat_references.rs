//! Keeps the meaning of what refers to a repeated variable or port, before the repeats are removed.

use std::collections::{BTreeMap, BTreeSet};

use ksync_manifest::Object;
use serde_json::{Value, json};

use crate::order::selects;

/// Each repeat could double a value.
const LONGEST_VALUE: usize = 64 << 10;
const HANDLERS: [&str; 5] =
    ["readinessProbe", "livenessProbe", "startupProbe", "lifecycle/postStart", "lifecycle/preStop"];

fn set(object: &mut Object, pointer: &str, value: Value) {
    object.value_mut().pointer_mut(pointer).into_iter().for_each(|place| place.clone_from(&value));
}

/// Writes a value that a later one hides into the variables that read it.
pub(crate) fn keep_variables(object: &mut Object, container: &str) {
    let env = object.items(&format!("{container}/env"));
    let (mut hidden, mut changes) = (BTreeMap::<String, String>::new(), Vec::new());
    for (index, variable) in env.iter().enumerate() {
        let (reference, written) =
            (format!("$({})", variable["name"].as_str().unwrap_or_default()), variable["value"].as_str());
        let expand = |part: &str| {
            hidden.iter().fold(part.to_owned(), |part, (name, value)| {
                if part.matches(name).count() * value.len() < LONGEST_VALUE { part.replace(name, value) } else { part }
            })
        };
        // `$$` is an escaped dollar sign.
        let value = written.map(|text| text.split("$$").map(expand).collect::<Vec<_>>().join("$$"));
        changes.extend((value.as_deref() != written).then(|| (index, json!(value))));
        match value.filter(|_| env[index + 1..].iter().any(|later| later["name"] == variable["name"])) {
            Some(value) => hidden.insert(reference, value),
            None => hidden.remove(&reference),
        };
    }
    changes.into_iter().for_each(|(index, value)| set(object, &format!("{container}/env/{index}/value"), value));
}

/// The names of a repeated port.
fn names_of<'a>(port: &Value, ports: &'a [Value]) -> BTreeSet<&'a str> {
    let key = |port: &Value| (port["containerPort"].as_i64(), port["protocol"].as_str().unwrap_or("TCP").to_owned());
    let same: Vec<_> = ports.iter().filter(|other| key(other) == key(port)).collect();
    same.iter().filter(|_| same.len() > 1).filter_map(|other| other["name"].as_str()).collect()
}

fn is_selected(service: &Object, object: &Object, spec: &str) -> bool {
    let labels = object.value().pointer(&format!("{}metadata/labels", spec.trim_end_matches("spec")));
    let selector = &service["spec"]["selector"];
    selector.is_object() && selects(&json!({"matchLabels": selector}), labels.unwrap_or(&Value::Null))
}

fn is_target(name: &str, (object, spec): (&Object, &str), services: &[&Object]) -> bool {
    let selecting = services.iter().filter(|service| is_selected(service, object, spec));
    selecting.flat_map(|service| service.items("/spec/ports")).any(|port| port["targetPort"] == name)
}

/// The lists of ports of all containers, each with its object and the pointer to its Pod spec.
pub(crate) type PortLists<'a> = [((&'a Object, &'static str), &'a [Value])];

/// A port can keep only the first of the names that Services use, so a Service gets its number for any other.
/// Gives a warning for each.
pub(crate) fn number_targets(service: &mut Object, lists: &PortLists<'_>, services: &[&Object]) -> Vec<String> {
    let selected: Vec<_> = lists.iter().filter(|((object, spec), _)| is_selected(service, object, spec)).collect();
    let number_for = |name: &str| {
        let all = selected.iter().flat_map(|(pod, ports)| ports.iter().map(move |port| (*pod, port, *ports)));
        let named: Vec<_> = all.filter(|(_, port, _)| port["name"] == name).collect();
        let (_, lost, _) = named.iter().find(|(pod, port, ports)| {
            names_of(port, ports).into_iter().any(|other| other < name && is_target(other, *pod, services))
        })?;
        let number = &lost["containerPort"];
        named.iter().all(|(_, port, _)| port["containerPort"] == *number).then(|| number.clone())
    };
    let mut warnings = Vec::new();
    for index in 0..service.items("/spec/ports").len() {
        let name = service["spec"]["ports"][index]["targetPort"].as_str().unwrap_or_default();
        let Some(number) = number_for(name) else { continue };
        warnings.push(format!("the targetPort {name} is applied as {number}, because that port has another name too"));
        set(service, &format!("/spec/ports/{index}/targetPort"), number);
    }
    warnings
}

/// Gives a repeated port the name that a Service uses, and lets the probes use its number.
pub(crate) fn keep_port_names(
    object: &mut Object,
    (spec, container): (&str, &str),
    services: &[&Object],
) -> Result<(), String> {
    let (ports, mut changes) = (object.items(&format!("{container}/ports")), Vec::new());
    for (index, port) in ports.iter().enumerate() {
        let (names, number) = (names_of(port, ports), &port["containerPort"]);
        if names.is_empty() {
            continue;
        }
        match names.into_iter().filter(|name| is_target(name, (object, spec), services)).collect::<Vec<_>>()[..] {
            [] => {}
            [name] => {
                let mut named = port.clone();
                named.as_object_mut().into_iter().for_each(|fields| _ = fields.insert("name".to_owned(), name.into()));
                changes.push((format!("{container}/ports/{index}"), named));
            }
            [one, other, ..] => {
                return Err(format!(
                    "Services use the port {number} as both {one} and {other}, and server-side apply can keep only one name. Other Pods have {other} at another number, so give this port only one of the names"
                ));
            }
        }
        let places = HANDLERS
            .iter()
            .flat_map(|handler| ["httpGet", "tcpSocket"].map(|action| format!("{container}/{handler}/{action}/port")));
        let uses_it = |place: &String| {
            object.value().pointer(place).is_some_and(|used| used.is_string() && *used == port["name"])
        };
        changes.extend(places.filter(uses_it).map(|place| (place, number.clone())));
    }
    changes.into_iter().for_each(|(pointer, value)| set(object, &pointer, value));
    Ok(())
}
