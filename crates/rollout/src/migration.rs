//! Brings the Revisions of release 0.1.0 to the present format. [`crate::snapshots`] adds their snapshots.
//!
//! Their hashes have a key that others can read, and their owner reference would not survive a restore.

use ksync_api::{Application, Revision, keys};
use kube::ResourceExt;
use serde_json::json;

use crate::history;
use crate::protocol::{Flow, Query, need};
use crate::state::State;

pub(crate) fn migrate(state: &State, application: &Application) -> Flow<()> {
    let key = &state.settings.key;
    let rekey = |hash: &mut String| key.rekeyed(hash).into_iter().for_each(|new| *hash = new);
    for revision in state.memory.history.revisions() {
        if revision.spec.application_uid.is_none() {
            return migrate_revision(state, application, revision, rekey);
        }
        // It was given for a plan as the old release showed it.
        if let Some(digest) = revision.spec.approval.as_ref().and_then(|approval| key.rekeyed(&approval.plan_digest)) {
            return Err(history::patch(revision, json!({"spec": {"approval": {"planDigest": digest}}}), Vec::new()));
        }
    }
    Ok(())
}

/// The status comes first, since the spec says that all is done.
fn migrate_revision(
    state: &State,
    application: &Application,
    revision: &Revision,
    rekey: impl Fn(&mut String),
) -> Flow<()> {
    if state.memory.abridged.contains(&revision.name_any()) {
        return Err(need(Query::Revision(revision.name_any())));
    }
    if let Some(mut status) = revision.status.clone() {
        status.plan.iter_mut().chain(&mut status.drift).for_each(|plan| rekey(&mut plan.digest));
        status.approval.iter_mut().for_each(|approval| rekey(&mut approval.plan_digest));
        history::save(state, revision, status, Vec::new())?;
    }
    let mut spec = revision.spec.clone();
    rekey(&mut spec.desired_state_hash);
    spec.restores.iter_mut().for_each(|restore| rekey(&mut restore.held_state_hash));
    spec.approval.iter_mut().for_each(|approval| rekey(&mut approval.plan_digest));
    let metadata = json!({"ownerReferences": null, "labels": {keys::SHARD: application.labels().get(keys::SHARD)}});
    let spec = json!({
        "applicationUID": application.uid(),
        "desiredStateHash": spec.desired_state_hash,
        "restores": spec.restores,
        "approval": spec.approval,
        "inputs": spec.sources().inputs(),
        "earlier": history::earlier(&state.memory.history, spec.sequence),
    });
    Err(history::patch(revision, json!({"metadata": metadata, "spec": spec}), Vec::new()))
}
