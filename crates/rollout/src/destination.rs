//! The cluster that an Application deploys to, and what a move to another one leaves behind.

use ksync_api::{API_VERSION, Application, Cause, Failure, ResourceRef, Revision, reason};
use kube::ResourceExt;

use crate::protocol::{Flow, Query, need};
use crate::scene::Scene;
use crate::state::State;

const MOST_NAMED: usize = 100;

/// Why the cluster cannot be used. The inner `None` is for a first attempt that has yet to end.
pub(crate) fn reach(state: &State, application: &Application) -> Flow<Result<(), Option<Failure>>> {
    if application.spec.destination.cluster.is_none() && !state.cluster().is_remote() {
        return Ok(Ok(()));
    }
    let target = state.answers.target.as_ref().ok_or_else(|| need(Query::Target))?;
    Ok(target.reachable.clone().ok_or(None).and_then(|reachable| reachable.map(drop).map_err(Some)))
}

/// The one cause of every Application whose cluster cannot be used.
pub(crate) fn cause(state: &State, application: &Application) -> Option<Cause> {
    let failure = state.answers.target.as_ref()?.reachable.as_ref()?.as_ref().err()?;
    let own = |kind: &str, name: String| ResourceRef {
        api_version: API_VERSION.to_owned(),
        kind: kind.to_owned(),
        namespace: state.name().namespace.clone(),
        name,
    };
    let resource = own("RemoteCluster", application.spec.destination.cluster.clone()?);
    let chain = vec![own("Application", application.name_any()), resource.clone()];
    let (Failure { reason, message }, summary) = (failure.clone(), Cause::summarize(&chain));
    Some(Cause { reason, resource, message, summary, chain, ..Cause::default() })
}

fn describe(revision: &Revision) -> String {
    let name = revision.spec.destination.cluster.as_ref();
    name.map_or_else(|| "the cluster that holds the Application".to_owned(), |name| format!("the cluster {name}"))
}

/// Why nothing is done while the newest Revision is for another cluster than the destination.
pub(crate) fn changed(state: &State) -> Option<Failure> {
    let history = &state.memory.history;
    let newest = history.newest().filter(|newest| !history.is_here(newest))?;
    let message = format!(
        "the destination is no longer {}, for which {} was made. Nothing is done until the source renders for the new one",
        describe(newest),
        newest.name_any()
    );
    Some(Failure::new(reason::DESTINATION_CHANGED, message))
}

/// For the first Revision in another cluster: why it needs an approval, and a warning that names what stays.
pub(crate) fn review(scene: &Scene<'_>, revision: &Revision) -> Flow<Option<(String, String)>> {
    let Some(old) = scene.history.left_behind().filter(|_| !revision.has_begun()) else { return Ok(None) };
    let (from, to) = (describe(old), describe(revision));
    let (change, place) = match from == to {
        true => (
            format!("{to} is now another cluster than the one that {} was deployed to", old.name_any()),
            "the former cluster".to_owned(),
        ),
        false => (format!("the destination has changed from {from} to {to}"), from),
    };
    let objects = match scene.source.state_of(scene.state, old)? {
        Ok(state) => {
            let mut names: Vec<_> = state.ids.iter().take(MOST_NAMED).map(ToString::to_string).collect();
            names.extend((state.ids.len() > MOST_NAMED).then(|| format!("{} more", state.ids.len() - MOST_NAMED)));
            names.join(", ")
        }
        Err(_) => format!("the objects of {}", old.name_any()),
    };
    let warning = format!("left behind in {place}, where ksync neither manages nor deletes them: {objects}");
    Ok(Some((format!("{change}, so this plan needs approval"), warning)))
}
