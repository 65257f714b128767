//! What an object's annotations say about how to apply it: ksync's, Argo CD's and Flux's.

use ksync_api::keys;
use ksync_manifest::Object;

/// A label or an annotation, and a word in its comma-separated value.
pub(crate) type Marker = (&'static str, &'static str);

const SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";
const FLUX_SSA: &str = "kustomize.toolkit.fluxcd.io/ssa";

pub(crate) const REPLACE: Marker = (keys::REPLACE, "enabled");
pub(crate) const ARGO_FORCE: Marker = (SYNC_OPTIONS, "Force=true");
pub(crate) const FLUX_FORCE: Marker = ("kustomize.toolkit.fluxcd.io/force", "enabled");
/// A change of the object also takes and removes what other managers have set, as `kubectl replace` does.
pub(crate) const OVERWRITE: Marker = (SYNC_OPTIONS, "Replace=true");
pub(crate) const SKIP_DRY_RUN: Marker = (SYNC_OPTIONS, "SkipDryRunOnMissingResource=true");
pub(crate) const NO_UPDATE: Marker = (keys::UPDATE, "disabled");
pub(crate) const ONLY_CREATE: Marker = (FLUX_SSA, "IfNotPresent");
pub(crate) const KEEP_MANAGERS: Marker = (FLUX_SSA, "Merge");
pub(crate) const IGNORE: Marker = (FLUX_SSA, "Ignore");
pub(crate) const NO_RECONCILE: Marker = ("kustomize.toolkit.fluxcd.io/reconcile", "disabled");

pub(crate) fn words(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|word| !word.is_empty())
}

pub(crate) fn has_word(list: &str, wanted: &str) -> bool {
    words(list).any(|word| word.eq_ignore_ascii_case(wanted))
}

pub(crate) fn has(object: &Object, (key, marker): Marker) -> bool {
    let values = [object.annotation(key), object.label(key)];
    // A wish to keep an object counts, whoever it was meant for.
    let counts = || {
        crate::dialect::counts(object, key)
            || key.ends_with("/prune")
            || marker.starts_with("Prune=")
            || marker.starts_with("Delete=")
    };
    values.into_iter().flatten().any(|list| has_word(list, marker)) && counts()
}

/// `it is marked KEY: WORD`, for the first of the markers that the object has.
pub(crate) fn marked(object: &Object, markers: &[Marker]) -> Option<String> {
    markers.iter().find(|marker| has(object, **marker)).map(|(key, word)| format!("it is marked {key}: {word}"))
}

/// Whether the object is deleted and created again when an immutable field changes.
pub(crate) fn may_be_replaced(object: &Object) -> bool {
    [REPLACE, ARGO_FORCE, FLUX_FORCE].into_iter().any(|marker| has(object, marker))
}

pub(crate) fn is_never_updated(object: &Object) -> bool {
    [NO_UPDATE, ONLY_CREATE].into_iter().any(|marker| has(object, marker))
}

/// Argo CD's way to run a Job in each sync, without making it a hook.
pub(crate) fn runs_in_each_sync(object: &Object) -> bool {
    object.is("batch", "Job") && has(object, ARGO_FORCE) && has(object, OVERWRITE)
}
