//! Flux's HelmRelease.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{
    DEPENDENCY, EXPRESSIONS, IGNORING, INTERVAL, KUBE_CONFIG, from_root, ignore_rules, source, start_application,
};
use crate::Severity::{ActionNeeded, Info};
use crate::draft::{Batch, Draft, chart_version, note_move};
use crate::input::{Field, Input};
use crate::leftovers::Advice;
use crate::{Note, Outcome};

const LONGEST_RELEASE_NAME: usize = 53;
const NO_RELEASE: &str = "ksync stores no Helm release";
const FAILURES: &str = "strategy.failurePolicy has attempts and rollback";
const CRDS: &str = "ksync applies and updates a chart's crds/, unless you set render.helm.skipCrds";
const HOOKS: &str = "ksync always runs a chart's hooks";
const OWN_APPLY: &str = "ksync applies the objects itself, and waits until they are Healthy";

pub(super) const ADVICE: &[Advice] = &[
    INTERVAL,
    KUBE_CONFIG,
    EXPRESSIONS,
    DEPENDENCY,
    ("spec.chart.metadata", Info, "there is no HelmChart object"),
    ("spec.chart.spec.interval", Info, "a version is pulled once, and git is polled by its Repository"),
    ("spec.chart.spec.version", Info, "Flux ignores it too, for a chart in git"),
    (
        "spec.chart.spec.reconcileStrategy",
        Info,
        "any commit that changes the objects makes a plan, whatever the chart's version",
    ),
    (
        "spec.chart.spec.valuesFiles",
        ActionNeeded,
        "ksync reads no other values file from a published chart; put its content in values",
    ),
    (
        "spec.chart.spec.ignoreMissingValuesFiles",
        ActionNeeded,
        "each of valuesFiles must exist; remove those that do not",
    ),
    ("spec.chart.spec.verify", ActionNeeded, "ksync does not verify chart signatures; pin chart.digest"),
    ("spec.valuesFrom", ActionNeeded, "an entry must be a whole values file; put the value in one"),
    ("spec.valuesFrom.optional", ActionNeeded, "the entry must exist; remove it if it does not"),
    (
        "spec.postRenderers",
        ActionNeeded,
        "post-renderers are not converted; set their patches and images in render.kustomize",
    ),
    ("spec.commonMetadata", ActionNeeded, "use the chart's values"),
    ("spec.driftDetection.mode", Info, "ksync always reports drift, and sync.selfHeal undoes it"),
    ("spec.driftDetection.ignore", ActionNeeded, IGNORING),
    ("spec.install.*", Info, OWN_APPLY),
    ("spec.upgrade.*", Info, OWN_APPLY),
    ("spec.waitStrategy", Info, OWN_APPLY),
    ("spec.install.crds", ActionNeeded, CRDS),
    ("spec.install.skipCRDs", ActionNeeded, CRDS),
    ("spec.upgrade.crds", ActionNeeded, CRDS),
    ("spec.install.disableHooks", ActionNeeded, HOOKS),
    ("spec.upgrade.disableHooks", ActionNeeded, HOOKS),
    ("spec.upgrade.preserveValues", ActionNeeded, "ksync uses only the values that the Application names"),
    ("spec.install.remediation", Info, FAILURES),
    ("spec.upgrade.remediation", Info, FAILURES),
    ("spec.rollback", Info, FAILURES),
    ("spec.test", Info, "ksync runs no Helm tests"),
    ("spec.uninstall", Info, NO_RELEASE),
    ("spec.storageNamespace", Info, NO_RELEASE),
    ("spec.persistentClient", Info, NO_RELEASE),
    ("spec.maxHistory", Info, "history.limit goes from 1 to 100"),
];

pub(crate) fn helm_release(batch: &mut Batch, input: &Input) -> Result<Outcome, Note> {
    let spec = input.spec();
    if spec.get("chartRef").is_set() {
        return Err(spec
            .get("chartRef")
            .refuse("write it as spec.chart with a HelmRepository, of the type oci for a registry"));
    }
    let mut draft = start_application(batch, input);
    let target = spec.get("targetNamespace").name();
    if target.is_none() && input.namespace.is_empty() && !draft.namespace().is_empty() {
        return Err(input.root().get("metadata").refuse("it names no namespace to deploy to; give that with -n"));
    }
    chart(batch, input, &mut draft)?;
    draft.set("destination.namespace", target.unwrap_or(&input.namespace));
    let composed = || target.map_or(input.name.clone(), |target| format!("{target}-{}", input.name));
    let release = spec.get("releaseName").name().map_or_else(composed, str::to_owned);
    draft.set("source.render.helm.releaseName", shortened(release));
    draft.set("source.render.helm.values", spec.get("values").take_with(Value::as_object).cloned());
    let values_from: Value =
        spec.get("valuesFrom").items().iter().filter_map(|entry| values_from(entry, input, &draft)).collect();
    draft.set("source.render.helm.valuesFrom", values_from);
    // An upgrade deletes what has left the chart.
    draft.set("sync.prune", true);
    draft.set("sync.createNamespace", spec.get("install.createNamespace").flag());
    draft.set("sync.ignoreFields", ignore_rules(&spec.get("driftDetection.ignore")));
    draft.set("history.limit", spec.get("maxHistory").count(0));
    spec.get("install.crds").accept("Create");
    for key in ["install.crds", "upgrade.crds"] {
        spec.get(key).accept("CreateReplace");
    }
    for key in ["install.disableHooks", "upgrade.disableHooks", "install.skipCRDs", "upgrade.preserveValues"] {
        spec.get(key).accept(false);
    }
    Ok(batch.add_application(draft))
}

fn chart(batch: &mut Batch, input: &Input, draft: &mut Draft) -> Result<(), Note> {
    let chart = input.spec().get("chart.spec");
    let name = chart.get("chart").text().ok_or_else(|| chart.get("chart").refuse("it must name the chart"))?;
    let (reference, files) = (chart.get("sourceRef"), chart.get("valuesFiles"));
    chart.get("ignoreMissingValuesFiles").accept(false);
    match reference.get("kind").text() {
        Some("HelmRepository") => {
            let mut published = source::chart_of(batch, input, &reference, draft)?;
            let status = input.status();
            let deployed = status.pointer("/history/0/chartVersion").unwrap_or(&status["lastAppliedRevision"]);
            published["name"] = name.into();
            published["version"] = chart_version(&chart.get("version"), deployed).into();
            draft.set("source.render.helm.chart", published);
            chart.get("reconcileStrategy").accept("ChartVersion");
            if let Some(first) = files.items().first() {
                first.accept("values.yaml");
            }
        }
        Some("GitRepository") => {
            source::use_git(batch, input, &reference, draft)?;
            let paths: Vec<_> = files.items().iter().filter_map(Field::text).map(from_root).collect();
            if !paths.is_empty() && !paths.contains(&from_root(&format!("{name}/values.yaml"))) {
                files.note(ActionNeeded, "these now add to the chart's values.yaml, but in Flux they replaced it");
            }
            draft.set("source.path", from_root(name));
            draft.set("source.render.helm.valuesFiles", paths);
            chart.get("reconcileStrategy").accept("Revision");
            chart.get("version").accept("*");
        }
        _ => {
            return Err(reference.get("kind").refuse("only charts from git and from chart repositories are converted"));
        }
    }
    Ok(())
}

fn values_from(entry: &Field, input: &Input, draft: &Draft) -> Option<Value> {
    let kind = entry.value["kind"].as_str().filter(|kind| ["ConfigMap", "Secret"].contains(kind))?;
    let name = (!entry.get("targetPath").is_set()).then(|| entry.get("name").name())??;
    entry.get("kind").take();
    entry.get("optional").accept(false);
    note_move(entry, kind, name, input, draft);
    let mut converted = json!({"kind": kind, "name": name});
    if let Some(key) = entry.get("valuesKey").text() {
        converted["key"] = key.into();
    }
    Some(converted)
}

/// As Flux does it. The name is part of the objects' names, so it must not change.
fn shortened(name: String) -> String {
    if name.len() <= LONGEST_RELEASE_NAME {
        return name;
    }
    format!("{}-{}", &name[..40], &hex::encode(Sha256::digest(&name))[..12])
}
