//! Performs the actions that a decision names.

use ksync_api::{Application, Revision};
use ksync_cluster::Error;
use ksync_rollout::{Action, Outcome, State};
use kube::ResourceExt;
use serde_json::json;
use tracing::Instrument;

use super::queries::{application_of, tenant};
use crate::context::Context;
use crate::runtime::events;

pub(super) async fn perform(context: &Context, state: &State, action: &Action) -> Result<Outcome, Error> {
    let (name, application) = (state.name(), || application_of(state.application()));
    let applications = || context.cluster.typed::<Application>(&name.namespace);
    let revisions = || context.cluster.typed::<Revision>(&name.namespace);
    match action {
        Action::Note(_) => {}
        Action::PublishClaim(claim) => context.claims.lock().publish(name, claim.clone()),
        Action::Wake { repositories, applications } => {
            repositories.iter().for_each(|repository| context.repositories.wake(repository));
            applications.iter().for_each(|application| context.applications.wake(application));
        }
        Action::SetFinalizers { finalizers, .. } => {
            let patch =
                json!({"metadata": {"resourceVersion": application()?.resource_version(), "finalizers": finalizers}});
            return Ok(Outcome::Application(applications().merge_patch(&name.name, &patch).await?.into()));
        }
        Action::SaveStatus { status, .. } => {
            return Ok(Outcome::Application(applications().write_status(application()?, status).await?.into()));
        }
        Action::CreateRevision(revision) => return Ok(Outcome::Revision(revisions().create(revision).await?.into())),
        Action::SaveRevision { revision, .. } => {
            return Ok(Outcome::Revision(revisions().write_status(revision, &revision.status).await?.into()));
        }
        Action::DeleteRevision(revision) => revisions().delete(revision).await?,
        Action::Execute(batch) => {
            let objects = batch.groups.iter().map(Vec::len).sum::<usize>();
            let span = if objects == 0 { tracing::Span::none() } else { tracing::debug_span!("apply", objects) };
            let tenant = tenant(context, name, state.account())?;
            return Ok(Outcome::Executed(ksync_sync::execute(&tenant, batch).instrument(span).await));
        }
        Action::PublishEvents(events) => events::publish(&context.cluster, application()?, events.clone()).await,
        Action::Notify(messages) => {
            let application = application()?;
            let unqueued = messages.iter().flat_map(|message| context.notifier.send(application, message));
            return Ok(Outcome::Events(unqueued.collect()));
        }
    }
    Ok(Outcome::Done)
}
