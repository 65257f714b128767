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

/// Gives a repeated port the name that a Service uses, and lets the probes use its number.
pub(crate) fn keep_port_names(
    object: &mut Object,
    (spec, container): (&str, &str),
    services: &[&Object],
) -> Result<(), String> {
    let ports = object.items(&format!("{container}/ports"));
    let labels =
        object.value().pointer(&format!("{}metadata/labels", spec.trim_end_matches("spec"))).unwrap_or(&Value::Null);
    let is_selected = |service: &&&Object| {
        selects(&json!({"matchLabels": service["spec"]["selector"]}), labels) && service["spec"]["selector"].is_object()
    };
    let is_target = |name: &&str| {
        services
            .iter()
            .filter(is_selected)
            .flat_map(|service| service.items("/spec/ports"))
            .any(|port| port["targetPort"] == *name)
    };
    let key = |port: &Value| {
        (
            port["containerPort"].as_i64(),
            port["protocol"].as_str().is_some_and(|own| own != "TCP").then(|| port["protocol"].clone()),
        )
    };
    let mut changes = Vec::new();
    for (index, port) in ports.iter().enumerate() {
        let names: BTreeSet<_> =
            ports.iter().filter(|other| key(other) == key(port)).filter_map(|other| other["name"].as_str()).collect();
        if ports.iter().filter(|other| key(other) == key(port)).count() < 2 || names.is_empty() {
            continue;
        }
        let number = &port["containerPort"];
        match names.iter().copied().filter(is_target).collect::<Vec<_>>()[..] {
            [] => {}
            [name] => {
                let mut named = port.clone();
                named.as_object_mut().into_iter().for_each(|fields| _ = fields.insert("name".to_owned(), name.into()));
                changes.push((format!("{container}/ports/{index}"), named));
            }
            [one, other, ..] => {
                return Err(format!(
                    "Services use the port {number} as both {one} and {other}, and server-side apply can keep only one name. Refer to it by its number in targetPort"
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
