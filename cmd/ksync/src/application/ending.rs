//! How a command has ended for one Application, for people and for programs.

use anyhow::Result;
use ksync_api::{Cause, HealthState, SyncState};
use ksync_client::{State, name_of};
use serde::Serialize;

use super::App;
use crate::exit::Outcome;
use crate::output::{self, Text};

#[derive(Serialize)]
pub(crate) struct Ending {
    application: String,
    namespace: String,
    /// One word, such as `Healthy` or `TimedOut`.
    result: &'static str,
    /// The newest Revision.
    revision: Option<String>,
    /// The one that is deployed.
    commit: Option<String>,
    sync: SyncState,
    health: HealthState,
    causes: Vec<Cause>,
    /// The text, without its colours.
    message: String,
    #[serde(skip)]
    text: Text,
    #[serde(skip)]
    pub(crate) outcome: Outcome,
}

impl Ending {
    pub(crate) fn new(app: &App, outcome: Outcome, result: &'static str, text: &Text) -> Self {
        Self {
            application: app.name.clone(),
            namespace: app.namespace.clone(),
            result,
            revision: None,
            commit: None,
            sync: SyncState::Unknown,
            health: HealthState::Unknown,
            causes: Vec::new(),
            message: text.to_plain().trim_end().to_owned(),
            text: text.clone(),
            outcome,
        }
    }

    pub(crate) fn fine(app: &App, state: &State, result: &'static str, text: &Text) -> Self {
        Self::new(app, Outcome::Fine, result, text).at(state)
    }

    pub(crate) fn problem(app: &App, state: &State, result: &'static str, text: &Text) -> Self {
        Self::new(app, Outcome::Problem, result, text).at(state)
    }

    /// Reports the error on stderr.
    pub(super) async fn failed(app: &App, error: anyhow::Error) -> Self {
        let state = if crate::exit::is_timeout(&error) { None } else { app.state().await.ok() };
        let Some(state) = state else { return Self::reporting(app, Outcome::Incomplete, "Error", error) };
        let result = match app.liveness(&state).await {
            _ if state.application.spec.suspend => "Suspended",
            Ok(liveness) if liveness.is_stopped() => "Stale",
            _ => "Error",
        };
        Self::reporting(app, Outcome::Incomplete, result, error).at(&state)
    }

    /// For a wait whose timeout has the exit code 1, whether the cluster was slow or a request hung.
    pub(crate) fn if_timed_out(app: &App, error: anyhow::Error) -> Result<Self> {
        if crate::exit::is_timeout(&error) {
            Ok(Self::reporting(app, Outcome::Problem, "TimedOut", error))
        } else {
            Err(error)
        }
    }

    fn reporting(app: &App, outcome: Outcome, result: &'static str, error: anyhow::Error) -> Self {
        let message = format!("{error:#}");
        crate::exit::report(Err(if app.crowd > 1 { error.context(app.name.clone()) } else { error }));
        Self { message, ..Self::new(app, outcome, result, &Text::new()) }
    }

    fn at(self, State { status, latest, .. }: &State) -> Self {
        Self {
            revision: latest.as_ref().map(|latest| name_of(latest).to_owned()),
            commit: status.deployed_revision.clone(),
            sync: status.sync.state,
            health: status.health.state,
            causes: status.diagnosis.clone(),
            ..self
        }
    }

    pub(crate) fn print(&self) -> Result<Outcome> {
        output::print(&self.text)?;
        Ok(self.outcome)
    }
}
