//! Asking the controller to fetch a Repository, or to compare an Application with the cluster, now.

use std::collections::BTreeMap;

use ksync_api::{Condition, Failure, Repository, RepositoryState, keys};
use ksync_cluster::Typed;
use serde_json::{Value, json};

use crate::{Client, Error, Result, State};

/// How a requested fetch went.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fetch {
    Pending,
    Done,
    Failed(Failure),
}

impl Fetch {
    pub fn of(repository: &Repository) -> Self {
        let annotations = &repository.metadata.annotations;
        let status = repository.status.as_ref().filter(|status| is_handled(annotations, &status.last_handled_request));
        let Some(status) = status else { return Self::Pending };
        match Condition::find(&status.conditions, Condition::READY) {
            Some(ready) if status.state == RepositoryState::Failed => {
                Self::Failed(Failure::new(&ready.reason, &ready.message))
            }
            _ => Self::Done,
        }
    }
}

impl Client<'_> {
    pub async fn request_fetch(&self, repository: &str) -> Result<()> {
        match self.repositories().merge_patch(repository, &request()).await {
            Ok(_) => Ok(()),
            Err(error) if error.is_not_found() => Err(Error::RepositoryNotFound(error)),
            Err(error) if error.is_forbidden() => self.ask_as_approver("Repository", error).await,
            Err(error) => Err(error.into()),
        }
    }

    pub async fn check_fetch(&self, repository: &str) -> Result<Fetch> {
        if self.state().await?.is_passing_a_request_on() {
            return Ok(Fetch::Pending);
        }
        Ok(Fetch::of(&self.repositories().get(repository).await?.ok_or(Error::RepositoryDeleted)?))
    }

    pub async fn request_comparison(&self) -> Result<()> {
        match self.applications().merge_patch(self.name, &request()).await {
            Err(error) if error.is_forbidden() => self.ask_as_approver("Application", error).await,
            patched => Ok(patched.map(drop)?),
        }
    }

    /// An approver may edit only Revisions, so the controller passes the request on.
    async fn ask_as_approver(&self, kind: &str, refusal: ksync_cluster::Error) -> Result<()> {
        let Some(latest) = self.state().await?.latest else { return Err(refusal.into()) };
        self.annotate(&latest, keys::REFRESH_REQUESTED, json!(kind)).await
    }

    /// The state after the requested comparison, or `None` until that is done.
    pub async fn check_comparison(&self) -> Result<Option<State>> {
        if self.state().await?.is_passing_a_request_on() {
            return Ok(None);
        }
        // Read again, since the Revision is read after the Application.
        let state = self.state().await?;
        Ok(is_handled(&state.application.metadata.annotations, &state.status.last_handled_request).then_some(state))
    }

    fn repositories(&self) -> Typed<Repository> {
        self.cluster.typed(self.namespace)
    }
}

impl State {
    pub fn is_passing_a_request_on(&self) -> bool {
        self.latest
            .iter()
            .flat_map(|latest| &latest.metadata.annotations)
            .any(|all| all.contains_key(keys::REFRESH_REQUESTED))
    }
}

fn request() -> Value {
    json!({"metadata": {"annotations": {keys::REQUESTED_AT: jiff::Timestamp::now()}}})
}

/// Compares with the current annotation: if someone has asked after us, the answer to them is good for us too.
fn is_handled(annotations: &Option<BTreeMap<String, String>>, handled: &Option<String>) -> bool {
    handled.is_some() && annotations.as_ref().and_then(|all| all.get(keys::REQUESTED_AT)) == handled.as_ref()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::with_condition;

    #[test]
    fn only_the_answer_to_the_latest_request_counts() {
        let fetch = |handled: Option<&str>, state: &str| {
            let mut status = with_condition("Ready", "False", "FetchFailed");
            (status["lastHandledRequest"], status["state"]) = (json!(handled), json!(state));
            let metadata = json!({"annotations": {keys::REQUESTED_AT: "2"}});
            let repository = json!({"metadata": metadata, "spec": {"git": {"url": "u"}}, "status": status});
            Fetch::of(&serde_json::from_value(repository).unwrap())
        };
        assert_eq!(fetch(None, "Ready"), Fetch::Pending);
        assert_eq!(fetch(Some("1"), "Failed"), Fetch::Pending);
        assert_eq!(fetch(Some("2"), "Ready"), Fetch::Done);
        assert_eq!(fetch(Some("2"), "Failed"), Fetch::Failed(Failure::new("FetchFailed", "")));
    }
}
