//! Tells an immutable field from a mistake, and checks a replacement before anything is deleted.

use ksync_api::{keys, reason};
use ksync_manifest::Object;

use super::lookup::{Stop, validate_deletion};
use crate::diff::Comparison;
use crate::marks::{Owner, why_kept};
use crate::observations::Observations;
use crate::options;
use crate::order::selects;
use crate::step::{Step, Work, abridged};

/// All else in the `spec` of a StatefulSet or a PVC is immutable.
const MUTABLE: [&str; 8] = [
    "spec.replicas",
    "spec.ordinals",
    "spec.template",
    "spec.updateStrategy",
    "spec.revisionHistoryLimit",
    "spec.persistentVolumeClaimRetentionPolicy",
    "spec.minReadySeconds",
    "spec.volumeAttributesClassName",
];
const CACHED_BY_NODES: &str = "a node keeps the old values for as long as one of its Pods uses them, so even Pods that a \
                               rolling restart makes may get those. Give the new object a new name";

/// Handles an update that changes `fields`. They are immutable only if the same object is valid as a new one.
pub(super) fn examine(seen: &Observations, step: &mut Step, live: &Object, fields: Vec<String>) -> Result<(), Stop> {
    step.comparison = Comparison::of_replacement(live, &step.object);
    // For a StatefulSet or a PVC, the server names only `spec`.
    let differing = step.changed_fields().into_iter().map(|(path, _)| path).filter(|path| path.starts_with("spec."));
    let differing = differing.filter(|path| !MUTABLE.iter().any(|mutable| path.starts_with(mutable)));
    let differing = Some(differing.collect::<Vec<_>>()).filter(|paths| fields == ["spec"] && !paths.is_empty());
    let detail = differing.clone().map(|paths| format!(" (it differs at {})", abridged(paths))).unwrap_or_default();
    let what = format!("{} cannot be changed in place{detail}", abridged(fields.clone()));

    let kept = why_kept(live).or_else(|| why_kept(&step.object));
    let obstacle = if let Some(why) = kept {
        Some(format!("It is not replaced, because {why}. Undo the change, or give the object a new name"))
    } else if !options::may_be_replaced(&step.object) {
        Some(format!(
            "Undo the change, or annotate the object {}: enabled to have it deleted and created again",
            keys::REPLACE
        ))
    } else if Owner::of(live) != Owner::labelled_on(&step.object) {
        Some("It is not replaced, because this Application did not apply it. Delete it by hand".to_owned())
    } else {
        None
    };
    if let Some(obstacle) = obstacle {
        step.immutable_fields = differing.unwrap_or(fields);
        return Err(Stop::rejected(reason::IMMUTABLE_FIELD, format!("{what}. {obstacle}")));
    }
    validate_deletion(seen, live)?;
    step.work = Work::Replace;
    step.warnings.push(format!("deleted and created again, because {what}"));
    step.warnings.extend((live["immutable"] == true).then(|| CACHED_BY_NODES.to_owned()));
    step.keeps_pods = can_adopt_pods(&step.object, live);
    step.notes.extend(step.keeps_pods.then(|| "its Pods keep running, and the new object adopts them".to_owned()));
    // Last, because the plan may go on in spite of a refusal that another of its steps lifts.
    super::addresses::validate_after(seen, &step.object, &[live])
}

fn can_adopt_pods(new: &Object, old: &Object) -> bool {
    // A StatefulSet cannot change the host name or the volumes of a Pod that it adopts.
    let identity = |set: &Object| {
        let claims = set.items("/spec/volumeClaimTemplates").iter().map(|claim| claim["metadata"]["name"].clone());
        (set["spec"]["serviceName"].as_str().unwrap_or_default().to_owned(), claims.collect::<Vec<_>>())
    };
    new.group() == "apps"
        && selects(&new["spec"]["selector"], &old["spec"]["template"]["metadata"]["labels"])
        && identity(new) == identity(old)
}
