//! What the Applications of other controllers want. They publish no claims here, so their records must tell.

use std::collections::BTreeSet;
use std::sync::Arc;

use ksync_api::{Application, Plan, Revision, SyncState};
use ksync_manifest::ObjectId;
use ksync_plan::Owner as Name;
use kube::ResourceExt;

use crate::claims::{Claim, Deployer, Silence, Upstream};
use crate::protocol::{Flow, Interrupt, Neighbor, Query, need};
use crate::state::State;

/// The objects of the last render that was planned.
pub(crate) fn wanted_by(revision: &Revision) -> Option<Arc<BTreeSet<ObjectId>>> {
    let wanted = plan_of(revision)?.resources.iter().filter(|planned| !planned.left_git);
    Some(Arc::new(wanted.map(|planned| (&planned.resource).into()).collect()))
}

fn plan_of(revision: &Revision) -> Option<&Plan> {
    revision.status.as_ref()?.plan.as_ref()
}

fn newest_name(application: &Application) -> Option<Name> {
    let name = application.status.as_ref()?.latest_revision_name.as_ref()?;
    Some(Name::new(&application.namespace()?, name))
}

fn newest<'a>(state: &'a State, application: &Application) -> Flow<Option<&'a Revision>> {
    let Some(name) = newest_name(application) else { return Ok(None) };
    state.answers.other_revisions.get(&name).map(Option::as_ref).ok_or_else(|| need(Query::OtherRevision(name)))
}

/// Whether the Application's last plan says that its git no longer has the object.
pub(crate) fn has_dropped(state: &State, application: &Application, id: &ObjectId) -> Flow<bool> {
    let mut planned = newest(state, application)?.and_then(plan_of).into_iter().flat_map(|plan| &plan.resources);
    Ok(planned.any(|planned| planned.left_git && *id == (&planned.resource).into()))
}

/// In doubt, it does.
pub(crate) fn may_share_cluster(state: &State, application: &Application) -> bool {
    let own = state.cluster().identity();
    let status =
        application.status.as_ref().filter(|status| status.observed_generation == application.metadata.generation);
    match application.spec.destination.cluster {
        None => own.is_none(),
        Some(_) => status
            .filter(|status| status.sync.state != SyncState::Unknown)
            .is_none_or(|status| status.cluster.as_deref() == own),
    }
}

/// The claims of those that may want an object which they do not have yet.
pub(crate) fn claims(state: &State, own: Option<&Upstream>) -> Flow<Vec<(Name, Claim)>> {
    let neighbors = state.answers.neighbors.as_ref().ok_or_else(|| need(Query::Neighbors))?;
    // One that is Ready has all that it wants.
    let is_ready = |application: &Application| application.status.as_ref().is_some_and(|status| status.is_ready());
    let unready = neighbors.iter().map(|one| &one.application).filter(|application| !is_ready(application));
    let unread = unready.filter_map(newest_name).filter(|name| !state.answers.other_revisions.contains_key(name));
    let unread: Vec<_> = unread.map(Query::OtherRevision).collect();
    if !unread.is_empty() {
        return Err(Interrupt::Need(unread));
    }
    let mut claims = Vec::new();
    for Neighbor { application, upstream } in neighbors.iter().filter(|one| {
        one.application.metadata.deletion_timestamp.is_none() && may_share_cluster(state, &one.application)
    }) {
        let last_rendered = if is_ready(application) { None } else { newest(state, application)?.and_then(wanted_by) };
        let silence = upstream.as_ref().zip(own).and_then(|(upstream, own)| silence(application, upstream, own));
        let namespace = application.namespace().unwrap_or_default();
        let mut account = application
            .status
            .iter()
            .flat_map(|status| &status.service_account_name)
            .chain(&application.spec.service_account_name);
        let account = Deployer::of(application, account.next().map(String::as_str));
        if account.is_some() && (last_rendered.is_some() || silence.is_some()) {
            let claim = Claim { cluster: state.cluster().clone(), account, last_rendered, silence, ..Claim::default() };
            claims.push((Name::new(&namespace, &application.name_any()), claim));
        }
    }
    Ok(claims)
}

/// One that follows the same branch must have planned our commit, because that may move an object to it.
fn silence(application: &Application, upstream: &Upstream, own: &Upstream) -> Option<Silence> {
    let status = application.status.as_ref();
    let upstream = Upstream { commit: status.and_then(|status| status.desired_revision.clone()), ..upstream.clone() };
    if !own.has_remote_of(&upstream) || !own.follows_same_as(&upstream) {
        return None;
    }
    let is_current =
        |status: &&ksync_api::ApplicationStatus| status.observed_generation == application.metadata.generation;
    match status.filter(is_current).filter(|_| upstream.commit == own.commit).map(|status| status.sync.state) {
        None | Some(SyncState::Planning) => Some(Silence::Fetching),
        Some(SyncState::Unknown) => Some(Silence::Unrendered),
        Some(_) => None,
    }
}
