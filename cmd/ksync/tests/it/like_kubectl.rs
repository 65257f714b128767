//! Seeded pairs of manifests go through ksync and through `kubectl apply`, and must come to the same.
//!
//! `KSYNC_APPLY_SEED` and `KSYNC_APPLY_PAIRS` choose other pairs, and more of them for each kind.

use std::hash::{DefaultHasher, Hash, Hasher};

use ksync_manifest::read_documents;
use ksync_testkit::Namespace;

use crate::support::*;

const VARIANTS: &[u8] = include_bytes!("../../../../testdata/apply-variants.yaml");
/// The cluster chooses these, or they name the tool.
const OWN_TO_EACH: [&str; 6] =
    ["clusterIP", "clusterIPs", "nodePort", "healthCheckNodePort", "controller-uid", "job-name"];

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

fn set(object: &mut Value, path: &str, value: &Value) {
    let mut place = object;
    for key in path.split('/') {
        place = if let Ok(index) = key.parse::<usize>() { &mut place[index] } else { &mut place[key] };
    }
    *place = value.clone();
}

fn manifest(pod: &Value, kind: &Value, name: &str, side: &str) -> Value {
    let (mut object, seed) = (kind["base"].clone(), setting("KSYNC_APPLY_SEED", 1));
    let mut paths: Vec<_> = kind["paths"].as_object().unwrap().iter().map(|(path, all)| (path.clone(), all)).collect();
    if let Some(place) = kind["pod"].as_str() {
        set(&mut object, &format!("{place}/containers"), &json!([{"name": "main"}]));
        paths.extend(pod["paths"].as_object().unwrap().iter().map(|(path, all)| (format!("{place}/{path}"), all)));
    }
    for (path, values) in paths {
        let (mut hasher, values) = (DefaultHasher::new(), values.as_array().unwrap());
        (seed, name, side, &path).hash(&mut hasher);
        let value = &values[hasher.finish() as usize % values.len()];
        if value != "absent" {
            set(&mut object, &path, value);
        }
    }
    set(&mut object, "metadata/name", &name.into());
    set(&mut object, "metadata/annotations/side", &side.into());
    object
}

/// Without the fields that differ between any two objects.
fn comparable(value: &Value) -> Value {
    let is_own = |key: &str| {
        OWN_TO_EACH.iter().any(|own| key.ends_with(own))
            || ["sync.kuvryn.io/", "kubectl.", "deployment.kubernetes", "deprecated."]
                .iter()
                .any(|start| key.starts_with(start))
    };
    match value {
        Value::Object(entries) => entries
            .iter()
            .filter(|(key, _)| !is_own(key))
            .map(|(key, entry)| (key.clone(), comparable(entry)))
            .collect(),
        Value::Array(items) => items.iter().map(comparable).collect(),
        other => other.clone(),
    }
}

/// `None` unless the second manifest has been applied.
fn outcome(namespace: &Namespace, manifest: &Value) -> Option<Value> {
    let name = format!("{}/{}", manifest["kind"].as_str()?.to_lowercase(), manifest["metadata"]["name"].as_str()?);
    let mut live = namespace.get(&name).filter(|live| live["metadata"]["annotations"]["side"] == "second")?;
    let [labels, flag] = [&live["metadata"]["labels"], &live["metadata"]["annotations"]["flag"]].map(Value::clone);
    live["metadata"] = json!({"labels": if labels.is_null() { json!({}) } else { labels }, "flag": flag});
    live["status"] = Value::Null;
    Some(comparable(&live))
}

/// kubectl leaves some fields behind that a new object would not have. For each field, either is right.
fn agrees(ours: &Value, [updated, fresh]: [&Value; 2]) -> bool {
    let all = [ours, updated, fresh];
    match ours {
        _ if ours == updated || ours == fresh => true,
        Value::Object(_) if updated.is_object() && fresh.is_object() => {
            let mut keys = all.into_iter().flat_map(|one| one.as_object().unwrap().keys());
            keys.all(|key| agrees(&ours[key], [&updated[key], &fresh[key]]))
        }
        Value::Array(items) if all.iter().all(|one| one.as_array().map(Vec::len) == Some(items.len())) => {
            items.iter().enumerate().all(|(at, item)| agrees(item, [&updated[at], &fresh[at]]))
        }
        _ => false,
    }
}

#[test]
fn what_kubectl_applies_ksync_applies_with_the_same_result() {
    let f = Fixture::new("like-kubectl");
    f.grant("deployer", json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]));
    let documents: Vec<_> = read_documents("", VARIANTS).unwrap().into_iter().map(|document| document.value).collect();
    let (pod, kinds) = documents.split_first().unwrap();
    let mut pairs = Vec::new();
    for (kind, number) in kinds.iter().flat_map(|kind| (0..setting("KSYNC_APPLY_PAIRS", 2)).map(move |at| (kind, at))) {
        let name = format!("{}-{number}", kind["base"]["kind"].as_str().unwrap().to_lowercase());
        pairs.push((["first", "second"].map(|side| manifest(pod, kind, &name, side)), name));
    }
    let (updated, fresh) = (f.cluster.namespace("updated"), f.cluster.namespace("fresh"));
    for side in [0, 1] {
        pairs.iter().for_each(|(pair, name)| _ = f.git.write(format!("{name}/object.json"), pair[side].to_string()));
        let commit = f.git.commit("Change");
        f.wait_fetched(&commit);
        pairs.iter().filter(|_| side == 0).for_each(|(_, name)| f.app(name, automatic()));
        for namespace in [&updated, &fresh].into_iter().take(side + 1) {
            namespace.kubectl().args(["apply", "--recursive", "--filename"]).arg(f.git.path()).output().unwrap();
        }
        for (_, name) in &pairs {
            f.wait_revision(name, "is applied or blocked", |revision| {
                let is_applied = revision.status.progress.as_ref().is_some_and(|progress| progress.synced);
                revision.is_of(&commit) && (is_applied || revision.status.phase == Phase::Failed)
            });
        }
    }
    let (mut report, mut applied) = (String::new(), 0);
    for ([first, second], name) in &pairs {
        let [ours, theirs, anew] = [&f.ns, &updated, &fresh].map(|namespace| Value::from(outcome(namespace, second)));
        applied += usize::from(!theirs.is_null());
        if (ours.is_null() && !theirs.is_null()) || !agrees(&ours, [&theirs, &anew]) {
            let why = f.revisions(name).pop().unwrap().status.failure;
            report += &format!("{name}\n from {first}\n to {second}\n ksync {ours} {why:?}\n kubectl {theirs}\n");
        }
    }
    println!("kubectl has applied {applied} of {} changes", pairs.len());
    assert!(report.is_empty() && 2 * applied > pairs.len(), "{report}");
}
