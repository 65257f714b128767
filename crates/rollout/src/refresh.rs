//! Passes on the request for a refresh that an approver, who may edit nothing else, has written on a Revision.

use ksync_api::{Application, History, keys};
use kube::ResourceExt;
use serde_json::json;

use crate::protocol::{Action, Flow, Interrupt};

pub(crate) fn pass_on(application: &Application, history: &History) -> Flow<()> {
    let asked = history.revisions().iter().find_map(|one| Some((one, one.annotations().get(keys::REFRESH_REQUESTED)?)));
    let Some((revision, kind)) = asked else { return Ok(()) };
    let repositories = application.spec.repositories().into_iter().filter(|_| kind == "Repository");
    let names = repositories.map(|name| Some(name.to_owned())).collect::<Vec<_>>();
    let requests = if names.is_empty() { vec![None] } else { names };
    let patch = json!({"metadata": {"annotations": {keys::REFRESH_REQUESTED: null}}});
    let done = Action::PatchRevision { revision: Box::new(revision.clone()), patch, events: Vec::new() };
    Err(Interrupt::Write(
        requests.into_iter().map(|repository| Action::RequestRefresh { repository }).chain([done]).collect(),
    ))
}
