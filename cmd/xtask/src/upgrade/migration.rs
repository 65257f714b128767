//! What the current build must have made of the released Revisions.

use anyhow::{Result, ensure};
use serde_json::Value;

use super::snapshot::Snapshot;
use super::stage::Stage;
use super::states::staying;
use super::text;

/// Where a Revision has a keyed hash.
const HASHES: [&str; 6] = [
    "/spec/desiredStateHash",
    "/spec/restores/heldStateHash",
    "/spec/approval/planDigest",
    "/status/plan/digest",
    "/status/drift/digest",
    "/status/approval/planDigest",
];

/// No hash is left that was made with the key that others can read, none is lost, and a restore would keep the history.
pub(super) fn verify(stage: &Stage, before: &Snapshot) -> Result<()> {
    for app in staying() {
        let (application, revisions) = (stage.get(&format!("application/{app}"))?, stage.revisions(app));
        let stored = format!("{application}{}", Value::from(revisions.clone()));
        for revision in &revisions {
            let name = text(&revision["metadata"]["name"]);
            let released = before.get(&format!("revisions/{name}"))?;
            for (field, hash) in HASHES.iter().filter_map(|field| Some((field, released.pointer(field)?.as_str()?))) {
                ensure!(!stored.contains(hash), "the released hash in {field} of {name} is still stored");
                ensure!(revision.pointer(field).is_some(), "{name} has lost {field}");
            }
            ensure!(revision["metadata"]["ownerReferences"].is_null(), "{name} still has an owner");
        }
        ensure!(revisions.last().is_some_and(|newest| newest["spec"]["snapshot"].is_object()), "{app} has no snapshot");
    }
    Ok(())
}
