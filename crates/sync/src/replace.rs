//! Tells an immutable field from a mistake, and checks a replacement before anything is deleted.

use ksync_api::{keys, reason};
use ksync_cluster::{Cluster, Error, Kind, Mode};
use ksync_manifest::Object;
use ksync_plan::{Comparison, Owner, Step, Work, abridged, why_kept};

use crate::refusal::{Trouble, kind_of};

/// How the server's own validation words it.
const IMMUTABLE: [&str; 7] = [
    "immutable",
    "may not change",
    "may not be changed",
    "cannot change",
    "cannot be changed",
    "updates to",
    "can not be less",
];

/// Handles an update that the server called invalid. A field is immutable only if the same object is valid as a new one.
pub(crate) async fn examine(
    cluster: &Cluster,
    kind: &Kind,
    step: &mut Step,
    live: &Object,
    refusal: Error,
) -> Result<(), Trouble> {
    let causes = refusal.api().into_iter().flat_map(|api| &api.fields);
    let immutable = causes.filter(|cause| IMMUTABLE.iter().any(|words| cause.message.contains(words)));
    let mut fields: Vec<_> = immutable.map(|cause| cause.field.clone()).collect();
    fields.dedup();
    if fields.is_empty() {
        return Err(refusal.into());
    }
    step.comparison = Comparison::of_replacement(live, &step.object);
    // For a StatefulSet or a claim, the server names only `spec`.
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
        return Err(Trouble::refused(reason::IMMUTABLE_FIELD, format!("{what}. {obstacle}")));
    }
    validate_as_new(cluster, kind, &step.object).await?;
    validate_deletion(cluster, live).await?;
    step.work = Work::Replace;
    step.warnings.push(format!("deleted and created again, because {what}"));
    Ok(())
}

/// The server validates and admits a new object before it finds that the name is taken.
pub(crate) async fn validate_as_new(cluster: &Cluster, kind: &Kind, object: &Object) -> Result<(), Trouble> {
    match cluster.create(kind, object, Mode::DryRun).await {
        Err(error) if !error.is_conflict() => Err(error.into()),
        _ => Ok(()),
    }
}

pub(crate) async fn validate_deletion(cluster: &Cluster, live: &Object) -> Result<(), Trouble> {
    match cluster.delete(&kind_of(cluster, live).await?, live, Mode::DryRun).await {
        Err(error) if !error.is_conflict() => Err(error.into()),
        _ => Ok(()),
    }
}
