//! Whether the cluster has the definitions and the admission policy of this version.

use std::collections::BTreeSet;

use ksync_cluster::{Cluster, Error};
use ksync_manifest::Object;
use serde_json::{Value, json};

use super::finding::Finding;
use super::kind;
use crate::commands::install::apply::refuses_forged_approval;

const OLDEST_MINOR: u64 = 30;
const INSTALL: &str = "run `ksync install --crds-only`, or upgrade the Helm release if ksync has one";

pub(super) fn kubernetes(version: &str) -> Finding {
    let parsed = semver::Version::parse(version.trim_start_matches('v'));
    match parsed.map(|parsed| (parsed.major, parsed.minor)) {
        Ok((1, ..OLDEST_MINOR)) => {
            Finding::failed("Kubernetes", version, format!("upgrade to 1.{OLDEST_MINOR} or later"))
        }
        _ => Finding::ok("Kubernetes", version),
    }
}

pub(super) async fn definitions(cluster: &Cluster) -> Finding {
    const CHECK: &str = "CRDs";
    let compare = async {
        let ours: Vec<_> = ksync_api::definitions().iter().map(|definition| Object::new(json!(definition))).collect();
        // Discovery is open to everyone, so this much can be checked without rights.
        let mut missing = Vec::new();
        for name in ours.iter().filter_map(|definition| definition["spec"]["names"]["kind"].as_str()) {
            missing.extend(cluster.kind(ksync_api::API_VERSION, name).await?.is_none().then_some(name));
        }
        if !missing.is_empty() {
            return Ok(Finding::failed(CHECK, format!("the cluster does not serve {}", missing.join(", ")), INSTALL));
        }
        let definitions = kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions");
        let (mut wanted, mut installed) = (BTreeSet::new(), BTreeSet::new());
        for definition in &ours {
            wanted.extend(fields(definition));
            installed.extend(fields(&cluster.get(&definitions, "", definition.name()).await?.unwrap_or_default()));
        }
        Ok::<_, Error>(match (wanted.difference(&installed).next(), installed.difference(&wanted).next()) {
            (Some(field), _) => {
                Finding::failed(CHECK, format!("they are older than this ksync: {field} is missing"), INSTALL)
            }
            (_, Some(field)) => Finding::warning(
                CHECK,
                format!("they are newer than this ksync, which does not know {field}"),
                "upgrade ksync on this machine",
            ),
            _ => Finding::ok(CHECK, format!("all {} have the fields of this version", ours.len())),
        })
    };
    compare.await.unwrap_or_else(|error| Finding::unchecked(CHECK, &error))
}

/// Every field of a definition, as `Kind.spec.field`, and every value that it enumerates.
fn fields(definition: &Object) -> Vec<String> {
    fn collect(schema: &Value, path: &str, fields: &mut Vec<String>) {
        let schema = schema.get("items").unwrap_or(schema);
        let choices = schema["enum"].as_array().into_iter().flatten().filter_map(Value::as_str);
        fields.extend(choices.map(|choice| format!("{path}={choice}")));
        for (name, inner) in schema["properties"].as_object().into_iter().flatten() {
            let path = format!("{path}.{name}");
            collect(inner, &path, fields);
            fields.push(path);
        }
    }
    let (mut fields, name) = (Vec::new(), definition["spec"]["names"]["kind"].as_str().unwrap_or_default());
    for version in definition.items("/spec/versions") {
        collect(&version["schema"]["openAPIV3Schema"], name, &mut fields);
    }
    fields
}

pub(super) async fn admission(cluster: &Cluster, policy: &[Object]) -> Finding {
    const CHECK: &str = "Admission policy";
    for wanted in policy {
        let singular = wanted.kind().to_lowercase();
        let plural = singular.strip_suffix('y').map_or(format!("{singular}s"), |stem| format!("{stem}ies"));
        match cluster.get(&kind(wanted.api_version(), wanted.kind(), &plural), "", wanted.name()).await {
            Err(error) => return Finding::unchecked(CHECK, &error),
            Ok(None) => {
                return Finding::failed(CHECK, format!("{wanted} is missing, so approvals can be forged"), INSTALL);
            }
            Ok(Some(live)) if !covers(&live["spec"], &wanted["spec"]) => {
                // An apply would leave in place what someone else has added.
                let fix = format!("run `kubectl delete {singular} {}`, then {INSTALL}", wanted.name());
                return Finding::failed(CHECK, format!("{wanted} was edited, or is of another version"), fix);
            }
            Ok(Some(_)) => {}
        }
    }
    match refuses_forged_approval(cluster).await {
        Ok(true) => Finding::ok(CHECK, "it refuses the dry run of a forged approval"),
        Ok(false) => Finding::failed(
            CHECK,
            "it is installed, but does not refuse the dry run of a forged approval",
            "fix the CRDs first; then check that the API server's ValidatingAdmissionPolicy plugin is on",
        ),
        Err(_) => Finding::ok(CHECK, "it is installed and bound; testing it needs permission to create Revisions"),
    }
}

/// Whether `live` is `wanted` with nothing added but the server's defaults. Any other addition may narrow the policy.
fn covers(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (Value::Object(live), Value::Object(wanted)) => {
            let is_default = |value: &Value| *value == json!({}) || *value == "Equivalent" || *value == "*";
            wanted.keys().all(|key| live.contains_key(key))
                && live.iter().all(|(key, value)| wanted.get(key).map_or(is_default(value), |own| covers(value, own)))
        }
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len() && live.iter().zip(wanted).all(|(live, wanted)| covers(live, wanted))
        }
        _ => live == wanted,
    }
}

#[cfg(test)]
mod tests {
    use super::super::finding::Verdict;
    use super::*;

    #[test]
    fn only_a_kubernetes_before_the_oldest_fails() {
        let verdicts = ["v1.29.9-eks-1", "v1.30.0", "v1.100.1", "v2.0.0"].map(|version| kubernetes(version).verdict);
        assert_eq!(verdicts, [Verdict::Failed, Verdict::Ok, Verdict::Ok, Verdict::Ok]);
    }
}
