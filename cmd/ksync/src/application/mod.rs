//! The Application that a command is about: its client, and a hint for each of the client's errors.

pub(crate) mod follow;
pub(crate) mod poll;
mod problem;

use anyhow::Result;
use ksync_api::{Application, History, Plan, Revision};
use ksync_client::{Client, Error, Refusal, State, name_of};
use ksync_cluster::{Cluster, Typed};

use crate::exit::hinted;
use crate::globals::Globals;
use crate::invocation;
pub(crate) use problem::problem;

pub(crate) struct App {
    pub(crate) cluster: Cluster,
    pub(crate) namespace: String,
    pub(crate) name: String,
    /// The flags that a suggested command needs to reach the same place.
    flags: String,
}

impl App {
    pub(crate) async fn open(globals: &Globals, name: &str) -> Result<Self> {
        let cluster = globals.connect().await?;
        let namespace = globals.namespace(&cluster).to_owned();
        Ok(Self { cluster, namespace, name: name.to_owned(), flags: globals.as_flags() })
    }

    /// A command to suggest, such as `ksync plan web -n shop`, in backticks.
    pub(crate) fn command(&self, verb: &str, rest: &str) -> String {
        let space = if rest.is_empty() { "" } else { " " };
        format!("`{} {verb} {}{space}{rest}{}`", invocation::name(), self.name, self.flags)
    }

    /// The command that approves this plan and no other.
    pub(crate) fn approve_command(&self, revision: &Revision, plan: &Plan) -> String {
        self.command("sync", &format!("--revision {} --digest {}", name_of(revision), plan.digest))
    }

    /// With the live values that its pending plans do not store, as far as the caller may read them.
    pub(crate) async fn with_live_values(&self, mut revision: Revision) -> Result<Revision> {
        ksync_sync::read_pending_values(&self.cluster, &mut revision).await?;
        Ok(revision)
    }

    pub(crate) fn applications(&self) -> Typed<Application> {
        self.cluster.typed(&self.namespace)
    }

    pub(crate) fn client(&self) -> Client<'_> {
        Client::new(&self.cluster, &self.namespace, &self.name)
    }

    pub(crate) async fn get(&self) -> Result<Application> {
        self.client().application().await.hint(self)
    }

    pub(crate) async fn state(&self) -> Result<State> {
        self.client().state().await.hint(self)
    }

    pub(crate) async fn revision(&self, name: &str) -> Result<Revision> {
        self.client().revision(name).await.hint(self)
    }

    pub(crate) async fn history(&self, application: &Application) -> Result<History> {
        Ok(self.client().history(application).await?)
    }

    pub(crate) fn require_active(&self, application: &Application) -> Result<()> {
        ksync_client::require_active(application).hint(self)
    }

    fn explain(&self, error: Error) -> anyhow::Error {
        let hint = match &error {
            // Callers check its type, for example to wait until an outage ends.
            Error::Cluster(error) => return error.clone().into(),
            Error::RepositoryDeleted => return error.into(),
            Error::ApplicationNotFound { similar: Some(name), .. } => format!("did you mean {name}?"),
            Error::ApplicationNotFound { .. } => {
                "`ksync apps -A` lists the Applications of every namespace; choose one with -n".to_owned()
            }
            Error::RepositoryNotFound(_) => {
                "create it, or correct the Application's spec.source.repositoryRef".to_owned()
            }
            Error::RequestForbidden(_) => {
                "the right to approve, roll back and retry is `patch` on revisions.sync.kuvryn.io".to_owned()
            }
            Error::Refused(refusal) => self.advice(refusal),
        };
        hinted(error, hint)
    }

    fn advice(&self, refusal: &Refusal) -> String {
        let command = |verb| self.command(verb, "");
        match refusal {
            Refusal::Suspended { .. } => format!("run {} first", command("resume")),
            Refusal::RevisionNotFound { .. } => format!("{} lists their names", command("history")),
            Refusal::NotPlanned { .. } => format!("{} waits for it", command("plan")),
            Refusal::Superseded { revision, can_be_restored: true, .. } => {
                let rollback = self.command("rollback", &format!("--revision {revision}"));
                format!("read the new plan with {}, or go back with {rollback}", command("plan"))
            }
            Refusal::Superseded { .. } => format!("read the new plan with {}", command("plan")),
            Refusal::NoRevisionToRetry { .. } | Refusal::NotFailed { .. } => {
                format!("{} shows its state", command("get"))
            }
            Refusal::NoRollbackTarget { .. }
            | Refusal::NotHealthy { .. }
            | Refusal::SameState { .. }
            | Refusal::RollbackUnavailable(_)
            | Refusal::RollbackExpired { .. } => format!("{} lists the Revisions", command("history")),
        }
    }
}

pub(crate) trait Hint<T> {
    /// Adds to an error of the client the command that helps.
    fn hint(self, app: &App) -> Result<T>;
}

impl<T, E: Into<Error>> Hint<T> for Result<T, E> {
    fn hint(self, app: &App) -> Result<T> {
        self.map_err(|error| app.explain(error.into()))
    }
}
