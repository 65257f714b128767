//! Performs the actions that a decision names.

use std::sync::Arc;

use ksync_api::{Application, Repository, Revision, Snapshot};
use ksync_cluster::Error;
use ksync_desired::Keys;
use ksync_manifest::Object;
use ksync_rollout::{Action, Outcome, State, Topic};
use kube::ResourceExt;
use serde_json::{Value, json};
use tracing::Instrument;

use super::queries::application_of;
use super::{snapshots, target};
use crate::context::Context;
use crate::runtime::events;

pub(super) async fn perform(
    context: &Context,
    keys: &Arc<Keys>,
    state: &State,
    action: &Action,
) -> Result<Outcome, Error> {
    let (name, application) = (state.name(), || application_of(state.application()));
    let applications = || context.cluster.typed::<Application>(&name.namespace);
    let revisions = || context.cluster.typed::<Revision>(&name.namespace);
    match action {
        Action::Note(_) => {}
        Action::PublishClaim(claim) => {
            context.claims.lock().publish(name, (**claim).clone());
            context.watches.notify(&Topic::Claim(name.clone()));
        }
        Action::Wake { repositories, applications } => {
            repositories.iter().for_each(|repository| context.repositories.wake(repository));
            applications.iter().for_each(|application| context.applications.wake(application));
        }
        Action::RequestRefresh { repository } => {
            let patch = json!({"metadata": {"annotations": {ksync_api::keys::REQUESTED_AT: jiff::Timestamp::now()}}});
            let Some(repository) = repository else {
                return Ok(Outcome::Application(applications().merge_patch(&name.name, &patch).await?.into()));
            };
            let patched = context.cluster.typed::<Repository>(&name.namespace).merge_patch(repository, &patch).await;
            patched.map(drop).or_else(|error| if error.is_not_found() { Ok(()) } else { Err(error) })?;
        }
        Action::SetFinalizers { finalizers, .. } => {
            let patch =
                json!({"metadata": {"resourceVersion": application()?.resource_version(), "finalizers": finalizers}});
            return Ok(Outcome::Application(applications().merge_patch(&name.name, &patch).await?.into()));
        }
        Action::SaveStatus { status, .. } => {
            let stored = applications().write_status(application()?, status).await?;
            context.notifier.observe(name, Some(&stored));
            return Ok(Outcome::Application(stored.into()));
        }
        Action::CreateRevision(revision, desired) => {
            let mut revision = revision.clone();
            revision.spec.snapshot = Some(snapshots::store(&context.cluster, keys, &revision, desired).await?);
            return stored_with_chunks(
                context,
                &revision,
                revision.spec.snapshot.as_ref(),
                revisions().create(&revision).await,
            )
            .await;
        }
        Action::SealRevision { revision, state: desired, patch } => {
            let mut snapshot = None;
            if let Some(desired) = desired {
                snapshot = Some(snapshots::store(&context.cluster, keys, revision, desired).await?);
            }
            // A merge patch would keep the fields that only the old snapshot has.
            let (mut patch, mut whole) = (Object::new(patch.clone()), json!(snapshot));
            if let Some(fields) = whole.as_object_mut() {
                for name in ["data", "chunks", "secretFields"] {
                    fields.entry(name).or_insert(Value::Null);
                }
            }
            patch.set(&["spec", "snapshot"], whole);
            let stored = patch_revision(context, revision, patch).await;
            let outcome = stored_with_chunks(context, revision, snapshot.as_ref(), stored).await?;
            snapshots::delete_chunks(&context.cluster, revision, revision.spec.snapshot.as_ref()).await;
            return Ok(outcome);
        }
        Action::PatchRevision { revision, patch, .. } => {
            return Ok(Outcome::Revision(patch_revision(context, revision, Object::new(patch.clone())).await?.into()));
        }
        Action::SaveRevision { revision, .. } => {
            // The server keeps its own copy of the spec.
            let mut lean = revision.clone();
            lean.spec.snapshot = None;
            return Ok(Outcome::Revision(revisions().write_status(&lean, &revision.status).await?.into()));
        }
        Action::DeleteRevision(revision) => {
            revisions().delete(revision).await?;
            snapshots::delete_chunks(&context.cluster, revision, revision.spec.snapshot.as_ref()).await;
        }
        Action::Execute(batch) => {
            let objects = batch.groups.iter().map(Vec::len).sum::<usize>();
            let span = if objects == 0 { tracing::Span::none() } else { tracing::debug_span!("apply", objects) };
            let tenant = target::tenant(context, name, state.account(), state.cluster())?;
            if objects > 0 {
                target::confirm(context, &tenant).await?;
            }
            return Ok(Outcome::Executed(ksync_sync::execute(&tenant, batch).instrument(span).await));
        }
        Action::PublishEvents(events) => events::publish(&context.cluster, application()?, events.clone()).await,
    }
    Ok(Outcome::Done)
}

async fn patch_revision(context: &Context, revision: &Revision, mut patch: Object) -> Result<Revision, Error> {
    patch.set(&["metadata", "resourceVersion"], revision.resource_version());
    context
        .cluster
        .typed(&revision.namespace().unwrap_or_default())
        .merge_patch(&revision.name_any(), patch.value())
        .await
}

/// Deletes the new chunks if the server has refused the Revision. After an outage, it may have been stored all the same.
async fn stored_with_chunks(
    context: &Context,
    revision: &Revision,
    new: Option<&Snapshot>,
    stored: Result<Revision, Error>,
) -> Result<Outcome, Error> {
    if stored.as_ref().is_err_and(|error| !error.is_outage()) {
        snapshots::delete_chunks(&context.cluster, revision, new).await;
    }
    Ok(Outcome::Revision(stored?.into()))
}
