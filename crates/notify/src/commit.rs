//! What an Application reports at the git host.

use ksync_api::{Application, Cause, Condition, Failure, HealthState, SyncState, reason};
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

/// `None` while the status says nothing about the newest commit. `undone` is the failure of what was rolled back.
/// `console` has a slash at its end.
pub fn report(application: &Application, undone: Option<&Failure>, console: Option<&str>) -> Option<Report> {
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
    let (stalled, is_deployed) = (find(Condition::STALLED), status.deployed_revision.as_ref() == Some(commit));
    let explained = |otherwise: &Condition| {
        // Until the commit is deployed, the diagnosis is that of an earlier one.
        let cause = status.reported_cause().filter(|_| is_deployed);
        cause.map_or_else(|| format!("{}: {}", otherwise.reason, otherwise.message), Cause::headline)
    };
    let (state, description) = match () {
        () if !is_reached => (State::Waiting, format!("Waiting: {}", reason::AWAITING_PROMOTION)),
        () if let Some(stalled) = stalled => (State::Failed, explained(stalled)),
        // The condition names the person who has rolled back, which is not for the git host.
        () if ready.reason == reason::ROLLED_BACK => {
            let why = undone
                .filter(|failure| failure.reason != reason::SUPERSEDED)
                .map(|failure| format!(" after {failure}"));
            (State::Failed, format!("{}{}", reason::ROLLED_BACK, why.unwrap_or_default()))
        }
        // That is not the commit's doing.
        () if status.sync.state == SyncState::Drifted => return None,
        () if status.health.state == HealthState::Degraded && is_deployed => (State::Failed, explained(ready)),
        () if status.health.state == HealthState::Degraded
            && status.sync.state == SyncState::Applying
            && let Some(cause) = status.reported_cause() =>
        {
            (State::Failed, cause.headline())
        }
        () if ready.is_true() => (State::Healthy, "Healthy".to_owned()),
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
    fn a_commit_is_blamed_neither_for_an_earlier_one_nor_for_drift() {
        let state = |sync: &str, deployed: &str| {
            let ready = json!({"type": "Ready", "status": "False", "reason": "Degraded", "lastTransitionTime": "2026-01-01T00:00:00Z"});
            let status = json!({"health": {"state": "Degraded"}, "sync": {"state": sync}, "desiredRevision": "new", "deployedRevision": deployed, "conditions": [ready]});
            let application =
                json!({"metadata": {"name": "web", "namespace": "shop"}, "spec": {"source": {}}, "status": status});
            report(&serde_json::from_value(application).unwrap(), None, None).map(|report| report.state)
        };
        assert_eq!(
            [state("AwaitingApproval", "old"), state("Synced", "new"), state("Drifted", "new")],
            [Some(State::Waiting), Some(State::Failed), None]
        );
    }
}
