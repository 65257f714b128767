//! Tells an immutable field from a mistake, and checks a replacement before anything is deleted.

use ksync_api::{keys, reason};
use ksync_manifest::Object;

use super::lookup::{Stop, validate_creation, validate_deletion};
use crate::diff::Comparison;
use crate::marks::{Owner, why_kept};
use crate::observations::Observations;
use crate::step::{Step, Work, abridged};

/// Handles an update that changes `fields`. They are immutable only if the same object is valid as a new one.
pub(super) fn examine(seen: &Observations, step: &mut Step, live: &Object, fields: Vec<String>) -> Result<(), Stop> {
    step.comparison = Comparison::of_replacement(live, &step.object);
    // For a StatefulSet or a PVC, the server names only `spec`.
    let differing = step.changed_fields().into_iter().map(|(path, _)| path).filter(|path| path.starts_with("spec."));
    let differing = Some(differing.collect::<Vec<_>>()).filter(|paths| fields == ["spec"] && !paths.is_empty());
    let detail = differing.clone().map(|paths| format!(" (it differs at {})", abridged(paths))).unwrap_or_default();
    let what = format!("{} cannot be changed in place{detail}", abridged(fields.clone()));

    let kept = why_kept(live).or_else(|| why_kept(&step.object));
    let obstacle = if let Some(why) = kept {
        Some(format!("It is not replaced, because {why}. Undo the change, or give the object a new name"))
    } else if step.object.annotation(keys::REPLACE) != Some("enabled") {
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
    validate_creation(seen, &step.object)?;
    validate_deletion(seen, live)?;
    step.work = Work::Replace;
    step.warnings.push(format!("deleted and created again, because {what}"));
    Ok(())
}
