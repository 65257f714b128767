//! What an Application reports at the git host.

use ksync_api::{Application, Condition, HealthState, SyncState, reason};
use ksync_plan::cut;

use crate::fenced;
use crate::notice::describe;

/// Marks ksync's comment, so that a commit gets only one.
pub const COMMENT_MARK: &str = "<!-- ksync:blame -->";
/// GitHub takes 140 characters.
const LONGEST_DESCRIPTION: usize = 135;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Waiting,
    Healthy,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    pub commit: String,
    /// The name of the check.
    pub context: String,
    pub state: State,
    pub description: String,
    pub link: Option<String>,
    /// The commit that blame names, and the Markdown for it.
    pub comment: Option<(String, String)>,
}

/// `None` while the status says nothing about the newest commit. `console` has a slash at its end.
pub fn report(application: &Application, console: Option<&str>) -> Option<Report> {
    let (metadata, status) = (&application.metadata, application.status.as_ref()?);
    let (namespace, name) = (metadata.namespace.as_ref()?, metadata.name.as_ref()?);
    let find = |kind| Condition::find(&status.conditions, kind);
    let (commit, ready) = (status.latest_commit()?, find(Condition::READY)?);
    if application.spec.suspend
        || find(Condition::SOURCE_READY).is_some()
        || status.observed_generation != metadata.generation
    {
        return None;
    }
    let is_reached = status.desired_revision.as_ref() == Some(commit);
    let is_held = [SyncState::AwaitingApproval, SyncState::OutOfSync, SyncState::Planning].contains(&status.sync.state)
        && status.deployed_revision.as_ref() != Some(commit);
    let has_failed = find(Condition::STALLED).is_some() || ready.reason == reason::ROLLED_BACK;
    let (state, description) = match () {
        () if !is_reached => (State::Waiting, format!("Waiting: {}", reason::AWAITING_PROMOTION)),
        () if has_failed || (status.health.state == HealthState::Degraded && !is_held) => {
            let unexplained = || format!("{}: {}", ready.reason, ready.message);
            let explained =
                status.top_cause.clone().filter(|cause| !status.diagnosis.is_empty() && *cause != ready.reason);
            (State::Failed, explained.unwrap_or_else(unexplained))
        }
        () if ready.is_true() => (State::Healthy, "Healthy".to_owned()),
        // That is not the commit's doing.
        () if status.sync.state == SyncState::Drifted => return None,
        () => (State::Waiting, format!("Waiting: {}", find(Condition::RECONCILING).unwrap_or(ready).reason)),
    };
    let link = console.map(|console| format!("{console}apps/{namespace}/{name}"));
    let blamed = status.diagnosis.iter().filter(|_| state == State::Failed).find_map(|cause| {
        let commit = cause.origin.as_ref().filter(|origin| origin.source.is_empty())?.commit.clone()?;
        let details = fenced(&describe("Cause", std::slice::from_ref(cause)).concat());
        let link = link.as_ref().map(|link| format!("\n\n[Open in the console]({link})")).unwrap_or_default();
        Some((
            commit,
            format!("{COMMENT_MARK}\nksync traces a fault of `{namespace}/{name}` to this commit.\n\n{details}{link}"),
        ))
    });
    let description = cut(&description.replace(char::is_control, " "), LONGEST_DESCRIPTION);
    Some(Report {
        commit: commit.clone(),
        context: format!("ksync/{namespace}/{name}"),
        state,
        description,
        link,
        comment: blamed,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_commit_that_waits_is_not_blamed_for_what_is_deployed() {
        let state = |sync: &str, deployed: &str| {
            let ready = json!({"type": "Ready", "status": "False", "reason": "Degraded", "lastTransitionTime": "2026-01-01T00:00:00Z"});
            let status = json!({"health": {"state": "Degraded"}, "sync": {"state": sync}, "desiredRevision": "new", "deployedRevision": deployed, "conditions": [ready]});
            let application =
                json!({"metadata": {"name": "web", "namespace": "shop"}, "spec": {"source": {}}, "status": status});
            report(&serde_json::from_value(application).unwrap(), None).unwrap().state
        };
        assert_eq!([state("AwaitingApproval", "old"), state("Synced", "new")], [State::Waiting, State::Failed]);
    }
}
