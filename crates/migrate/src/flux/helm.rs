//! Flux's HelmRelease.

use ksync_api::keys;
use serde_json::{Value, json};

use super::{
    DEPENDENCY, EXPRESSIONS, IGNORING, KUBE_CONFIG, deletion_policy, from_root, ignore_rules, overlay, reference,
    source, start_application,
};
use crate::argo::chart_version;
use crate::batch::Batch;
use crate::draft::{Draft, annotating, put};
use crate::field::Field;
use crate::input::{Input, Kind};
use crate::leftovers::Advice;
use crate::names;
use crate::report::Severity::{ActionNeeded, Essential, Info};
use crate::report::{Note, Outcome};

const LONGEST_RELEASE_NAME: usize = 53;
const NO_RELEASE: &str = "ksync stores no Helm release";
const FAILURES: &str = "strategy.failurePolicy has attempts and rollback";
const HOOKS: &str = "ksync runs a chart's hooks in all rollouts, or in none";
const CRDS: &str = "the policies are Skip, Create and CreateReplace";
const OWN_APPLY: &str = "ksync applies the objects itself, and waits until they are Healthy";

pub(super) const ADVICE: &[Advice] = &[
    KUBE_CONFIG,
    EXPRESSIONS,
    DEPENDENCY,
    ("spec.chart.metadata", Info, "there is no HelmChart object"),
    ("spec.chart.spec.version", Info, "Flux ignores it too, for a chart in git"),
    (
        "spec.chart.spec.valuesFiles",
        Essential,
        "ksync always starts from a published chart's values.yaml; list that first",
    ),
    (
        "spec.chart.spec.verify",
        Essential,
        "ksync verifies only a Repository of type oci, with a key; or pin chart.digest",
    ),
    ("spec.postRenderers", Essential, "only Kustomize's patches and images are converted"),
    ("spec.postRenderStrategy", Info, "the patches apply to hooks too"),
    ("spec.driftDetection.ignore", ActionNeeded, IGNORING),
    ("spec.install.*", Info, OWN_APPLY),
    ("spec.upgrade.*", Info, OWN_APPLY),
    ("spec.waitStrategy", Info, OWN_APPLY),
    ("spec.install.crds", Essential, CRDS),
    ("spec.upgrade.crds", Essential, CRDS),
    ("spec.install.disableHooks", Essential, HOOKS),
    ("spec.upgrade.disableHooks", Essential, HOOKS),
    ("spec.upgrade.preserveValues", Essential, "ksync uses only the values that the Application names"),
    ("spec.install.remediation", Info, FAILURES),
    ("spec.upgrade.remediation", Info, FAILURES),
    ("spec.rollback", Info, FAILURES),
    ("spec.test", Info, "ksync runs no Helm tests"),
    ("spec.uninstall", Info, NO_RELEASE),
    ("spec.persistentClient", Info, NO_RELEASE),
    ("spec.maxHistory", Info, "history.limit goes from 1 to 100"),
];

pub(crate) fn helm_release(batch: &mut Batch, input: &Input) -> Result<Outcome, Note> {
    let spec = input.spec();
    let mode = spec.get("driftDetection.mode");
    mode.take_with(|mode| (*mode == "warn" || *mode == "disabled").then_some(()));
    let mut draft = start_application(batch, input, mode.accept("enabled"));
    let target = spec.get("targetNamespace").name();
    if target.is_none() && input.namespace.is_empty() && !draft.namespace().is_empty() {
        return Err(input.root().get("metadata").refuse("it names no namespace to deploy to; give that with -n"));
    }
    chart(batch, input, &mut draft)?;
    let (destination, storage) =
        (target.unwrap_or(&input.namespace), spec.get("storageNamespace").name().unwrap_or(&input.namespace));
    draft.set("destination.namespace", destination);
    draft.set("source.render.convertedFrom.releaseNamespace", (storage != destination).then_some(storage));
    let composed = || target.map_or(input.name.clone(), |target| format!("{target}-{}", input.name));
    draft.set(
        "source.render.helm.releaseName",
        shortened(spec.get("releaseName").name().map_or_else(composed, str::to_owned)),
    );
    draft.set("source.render.helm.values", spec.get("values").take_with(Value::as_object).cloned());
    let values_from = |entry: &Field| {
        let mut converted = reference(batch, entry, input, &draft)?;
        put(&mut converted, "key", entry.get("valuesKey").text());
        put(&mut converted, "targetPath", entry.get("targetPath").text());
        Some(converted)
    };
    draft.set(
        "source.render.helm.valuesFrom",
        spec.get("valuesFrom").items().iter().filter_map(values_from).collect::<Value>(),
    );

    let hooks = ["install.disableHooks", "upgrade.disableHooks"].map(|key| spec.get(key));
    let skips_hooks = hooks.iter().all(|field| field.value == true);
    for field in &hooks {
        field.accept(skips_hooks);
    }
    let skipping = skips_hooks.then(|| annotating(json!({keys::HOOK: "skip"}), Some("helm.sh/hook")));
    let renderers: Vec<_> =
        spec.get("postRenderers").items().iter().map(|renderer| renderer.get("kustomize")).collect();
    draft.set("source.render.kustomize", overlay(&renderers, &spec, Vec::from_iter(skipping)));
    crds(&spec, &mut draft);
    spec.get("upgrade.preserveValues").accept(false);

    // An upgrade deletes what has left the chart, and deleting the resource uninstalls it.
    draft.set("sync.prune", true);
    draft.set("deletionPolicy", deletion_policy(batch, input));
    draft.set("sync.createNamespace", spec.get("install.createNamespace").flag());
    draft.set("sync.ignoreFields", ignore_rules(&spec.get("driftDetection.ignore"), true));
    draft.set("history.limit", spec.get("maxHistory").count(0));
    failure_policy(&spec, &mut draft);
    Ok(batch.add_application(draft))
}

/// Flux has one policy for the install and one for upgrades, and ksync has one for both.
fn crds(spec: &Field, draft: &mut Draft) {
    let policy = |field: &Field| ["Skip", "Create", "CreateReplace"].into_iter().find(|policy| field.accept(*policy));
    let (install, upgrade) = (spec.get("install.crds"), spec.get("upgrade.crds"));
    let by_default = if spec.get("install.skipCRDs").flag() { "Skip" } else { "Create" };
    let policies = (policy(&install).unwrap_or(by_default), policy(&upgrade).unwrap_or("Skip"));
    draft.set("source.render.helm.skipCrds", policies == ("Skip", "Skip"));
    draft.set("source.render.helm.skipCrdUpdates", policies != ("Skip", "Skip") && policies.1 != "CreateReplace");
    match policies {
        ("Skip", "Create" | "CreateReplace") => {
            install.note(Info, "ksync treats the install as an upgrade, and creates the CRDs")
        }
        ("CreateReplace", "Skip" | "Create") => {
            install.note(Info, "ksync replaces no CRD that exists before the install")
        }
        _ => {}
    }
}

fn failure_policy(spec: &Field, draft: &mut Draft) {
    let attempts = |field: Field| if field.accept(-1) { Some(100) } else { field.count(1) };
    let [install, upgrade] = ["install", "upgrade"].map(|key| attempts(spec.get(key).get("remediation.retries")));
    draft.set("strategy.failurePolicy.maxAttempts", install.max(upgrade));
    let last = spec.get("upgrade.remediation.remediateLastFailure").take_with(Value::as_bool);
    draft.set("strategy.failurePolicy.action", last.unwrap_or(upgrade > Some(1)).then_some("rollback"));
}

fn chart(batch: &mut Batch, input: &Input, draft: &mut Draft) -> Result<(), Note> {
    let reference = input.spec().get("chartRef");
    if !reference.is_set() {
        return templated_chart(batch, input, &input.spec().get("chart.spec"), draft);
    }
    if reference.get("kind").accept("HelmChart") {
        let (namespace, name) =
            (reference.get("namespace").name().unwrap_or(&input.namespace), reference.get("name").name());
        let chart = batch.find(Kind::HelmChart, namespace, name.unwrap_or_default());
        let chart = chart.ok_or_else(|| {
            reference.refuse("the HelmChart must be beside the HelmRelease; or write it as spec.chart")
        })?;
        templated_chart(batch, chart, &chart.spec(), draft).map_err(|note| reference.refuse(note.message))?;
        if ["verify", "valuesFiles"]
            .iter()
            .map(|key| chart.spec().get(key))
            .any(|field| field.is_set() && !field.has_used_parts())
        {
            reference.note(Essential, format_args!("something essential of {chart} is lost"));
        }
        return Ok(());
    }
    draft.set("source.repositoryRef.name", source::follow(batch, input, &reference, draft.namespace())?);
    draft.set("source.render.convertedFrom.versionsChart", reference.value["kind"] == "OCIRepository");
    Ok(())
}

/// `chart` is the spec of a HelmChart, or the template for one.
fn templated_chart(batch: &mut Batch, owner: &Input, chart: &Field, draft: &mut Draft) -> Result<(), Note> {
    let name = chart.get("chart").text().ok_or_else(|| chart.get("chart").refuse("it must name the chart"))?;
    let (reference, files) = (chart.get("sourceRef"), chart.get("valuesFiles"));
    let (ignores_missing, strategy) = (
        chart.get("ignoreMissingValuesFiles").flag(),
        chart
            .get("reconcileStrategy")
            .take_with(|own| own.as_str().filter(|own| ["ChartVersion", "Revision"].contains(own))),
    );
    chart.get("interval").take();
    if !files.items().is_empty() {
        files.note(
            Info,
            "Flux adds its HelmChart's generation to the chart's version, so a label with that may change once",
        );
    }
    if reference.value["kind"] == "HelmRepository" {
        let mut published = source::chart_of(batch, owner, &reference, draft)?;
        published["name"] = name.into();
        chart_version(&chart.get("version"), &mut published);
        draft.set("source.render.helm.chart", published);
        // They replace the chart's own values, which is the same only if those come first.
        if files
            .items()
            .first()
            .is_some_and(|first| first.value.as_str().is_some_and(|path| from_root(path) == "values.yaml"))
        {
            let others =
                files.list().into_iter().skip(1).map(|path| format!("{}{}", ksync_api::IN_CHART, from_root(path)));
            draft.set("source.render.helm.valuesFiles", Value::from_iter(others));
            draft.set("source.render.helm.ignoreMissingValuesFiles", ignores_missing);
        }
        return Ok(());
    }
    draft.set("source.repositoryRef.name", source::follow(batch, owner, &reference, draft.namespace())?);
    let paths: Vec<_> = files.list().into_iter().map(from_root).collect();
    if name.ends_with(".tgz") {
        chart.get("chart").note(Essential, "ksync renders no packaged chart from git; unpack it");
    }
    if strategy != Some("Revision") {
        chart
            .get("reconcileStrategy")
            .note(Info, "any commit that changes the objects is deployed, whatever the chart's version");
    }
    draft.set("source.path", from_root(name));
    draft.set("source.render.fetchRemotes", true);
    draft.set("source.render.convertedFrom.versionsChart", strategy == Some("Revision"));
    draft.set("source.render.helm.valuesFiles", paths);
    draft.set("source.render.helm.ignoreMissingValuesFiles", ignores_missing);
    chart.get("version").accept("*");
    Ok(())
}

/// As Flux does it. The name is part of the objects' names, so it must not change.
fn shortened(name: String) -> String {
    if name.len() <= LONGEST_RELEASE_NAME { name } else { format!("{}-{}", &name[..40], &names::hash(&name)[..12]) }
}
