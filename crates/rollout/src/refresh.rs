//! Passes on the request for a refresh that an approver, who may edit nothing else, has written on a Revision.

use ksync_api::{Application, History, keys};
use kube::ResourceExt;
use serde_json::json;

use crate::protocol::{Action, Flow, Interrupt};

pub(crate) fn pass_on(application: &Application, history: &History) -> Flow<()> {
    let asked = history.revisions().iter().find_map(|one| Some((one, one.annotations().get(keys::REFRESH_REQUESTED)?)));
    let Some((revision, kind)) = asked else { return Ok(()) };
    let repository = application.spec.source.repository_ref.as_ref().filter(|_| kind == "Repository");
    let patch = json!({"metadata": {"annotations": {keys::REFRESH_REQUESTED: null}}});
    Err(Interrupt::Write(vec![
        Action::RequestRefresh { repository: repository.map(|repository| repository.name.clone()) },
        Action::PatchRevision { revision: Box::new(revision.clone()), patch, events: Vec::new() },
    ]))
}
