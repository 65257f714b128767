//! Flux's Kustomization.

use ksync_api::keys;
use serde_json::{Value, json};

use super::{
    DEPENDENCY, EXPRESSIONS, IGNORING, KUBE_CONFIG, deletion_policy, from_root, ignore_rules, overlay, reference,
    source, start_application,
};
use crate::batch::Batch;
use crate::draft::{Draft, annotating, compact, put};
use crate::input::Input;
use crate::leftovers::Advice;
use crate::names::FLUX_HOME;
use crate::report::Severity::{ActionNeeded, Essential, Info};
use crate::report::{Note, Outcome};

pub(super) const ADVICE: &[Advice] = &[
    KUBE_CONFIG,
    EXPRESSIONS,
    DEPENDENCY,
    ("spec.retryInterval", Info, "set strategy.failurePolicy.maxAttempts; the retry intervals are fixed"),
    ("spec.deletionPolicy", Info, "deleting the Application leaves its objects, unless you set deletionPolicy"),
    ("spec.buildMetadata", Essential, "put it in a kustomization in git"),
    ("spec.ignoreMissingComponents", Essential, "each component must exist; remove those that do not"),
    ("spec.decryption", Essential, "ksync decrypts with SOPS, as the Application's own service account"),
    ("spec.ignore", Essential, IGNORING),
];

pub(crate) fn kustomization(batch: &mut Batch, input: &Input) -> Result<Outcome, Note> {
    let (spec, path) = (input.spec(), from_root(input.spec().get("path").text().unwrap_or_default()));
    let is_bootstrap = input.name == FLUX_HOME && input.namespace == FLUX_HOME;
    if let Some(parent) = batch.options.parent() {
        let has_its_files = from_root(&parent.path) == path && source::is_parents(batch, input, &spec.get("sourceRef"));
        if is_bootstrap || has_its_files || batch.name_for(input.kind, &input.namespace, &input.name) == parent.name {
            return Ok(crate::argo::as_parent(
                input,
                &[
                    ("postBuild", "source.render.substitute", parent.render.substitute.is_some()),
                    ("patches", "source.render.kustomize.patches", !parent.render.kustomize.patches.is_empty()),
                    (
                        "targetNamespace",
                        "source.render.kustomize.namespace",
                        parent.render.kustomize.namespace.is_some(),
                    ),
                ],
            ));
        }
    } else if is_bootstrap && !batch.is_family() {
        let advice = "this one deploys Flux's own resources; set render.convert on it, and leave the others out";
        input.root().get("metadata.name").note(ActionNeeded, advice);
    }
    let mut draft = start_application(batch, input, true);
    let repository = source::follow(batch, input, &spec.get("sourceRef"), draft.namespace())?;
    // A tenant's copy of Flux's own source stands for that among its children.
    let is_tenant = batch.is_family() && batch.options.into.as_deref() != Some(draft.namespace());
    let stands_for_it = is_tenant && source::is_bootstrap(input, &spec.get("sourceRef"));
    draft.set("source.render.convertedFrom.inherited.repository", stands_for_it.then_some(&*repository));
    draft.set("source.repositoryRef.name", repository);
    draft.set("source.path", path);
    draft.set("source.render.fetchRemotes", true);

    let (target, replaces) = (spec.get("targetNamespace").name(), spec.get("force").flag());
    draft.set("destination.namespace", target.or(Some(&*input.namespace).filter(|own| *own != draft.namespace())));
    let replacing = replaces.then(|| annotating(json!({keys::REPLACE: "enabled"}), None));
    let mut settings = overlay(std::slice::from_ref(&spec), &spec, Vec::from_iter(replacing));
    put(&mut settings, "namespace", target);
    put(&mut settings, "components", spec.get("components").list());
    ["namePrefix", "nameSuffix"].into_iter().for_each(|key| put(&mut settings, key, spec.get(key).text()));
    draft.set("source.render.kustomize", settings);
    spec.get("ignoreMissingComponents").accept(false);
    substitution(batch, input, &mut draft);
    decryption(batch, input, &mut draft);

    let prunes = spec.get("prune").flag();
    draft.set("sync.prune", prunes);
    draft.set("sync.ignoreFields", ignore_rules(&spec.get("ignore"), false));
    let has_checks = spec.get("healthChecks").take().as_array().is_some_and(|checks| !checks.is_empty());
    let waits = spec.get("wait").flag() || has_checks;
    draft.set("source.render.convertedFrom.awaitsChildren", waits && batch.is_family());
    if batch.is_family() || spec.value["deletionPolicy"] == "Orphan" {
        let deletes = spec
            .get("deletionPolicy")
            .text()
            .filter(|policy| *policy != "MirrorPrune")
            .map_or(prunes, |policy| policy != "Orphan");
        draft.set("deletionPolicy", deletion_policy(batch, input).filter(|_| deletes));
    }
    Ok(batch.add_application(draft))
}

fn substitution(batch: &Batch, input: &Input, draft: &mut Draft) {
    let settings = input.spec().get("postBuild");
    let from: Value = settings
        .get("substituteFrom")
        .items()
        .iter()
        .filter_map(|entry| reference(batch, entry, input, draft))
        .collect();
    let mut substitute = compact([("values", settings.get("substitute").map().into()), ("from", from)]);
    let strategy = settings.get("substituteStrategy");
    let is_always = !strategy.accept("WithVariables") && strategy.accept("Always");
    // Otherwise, Flux leaves the text as it is while there is no variable.
    if is_always || substitute != json!({}) {
        let may_skip = !is_always && substitute["values"].is_null();
        put(&mut substitute, "skipWithoutVariables", may_skip);
        put(&mut substitute, "allowUnset", !batch.has_strict_variables);
        // Even without a setting, it substitutes.
        draft.0.set(&["spec", "source", "render", "substitute"], substitute);
    }
}

fn decryption(batch: &mut Batch, input: &Input, draft: &mut Draft) {
    let settings = input.spec().get("decryption");
    if !settings.get("provider").accept("sops") {
        return;
    }
    let secret = batch.secret(&settings.get("secretRef.name"), keys::DECRYPTION_KEY, input, draft.namespace());
    match secret {
        Some(_) => settings.note(Info, "keys other than age keys need sops in the controller's --programs"),
        None => settings.note(
            ActionNeeded,
            "a cloud key needs sops in the controller's --programs, and the account's cloud identity",
        ),
    }
    draft.set(
        "decryption",
        compact([("provider", "sops".into()), ("secretRef.name", secret.into()), ("ignoreMAC", true.into())]),
    );
}
