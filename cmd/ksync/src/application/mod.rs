//! The Application that a command is about: its client, and a hint for each of the client's errors.

mod ending;
pub(crate) mod follow;
pub(crate) mod freshness;
pub(crate) mod poll;
mod problem;

use anyhow::Result;
use ksync_api::{Application, History, Plan, Revision};
use ksync_client::{Client, Error, Refusal, State, is_forcible, name_of};
use ksync_cluster::{Cluster, Typed};

use self::poll::Poll;
use crate::deadline::Deadline;
use crate::exit::hinted;
use crate::globals::Globals;
use crate::invocation;
mod selection;

pub(crate) use ending::Ending;

pub(crate) use problem::problem;
pub(crate) use selection::Selection;

#[derive(Clone)]
pub(crate) struct App {
    pub(crate) cluster: Cluster,
    pub(crate) namespace: String,
    pub(crate) name: String,
    /// The flags that a suggested command needs to reach the same place.
    flags: String,
    pub(crate) deadline: Deadline,
    /// How many Applications the command is about.
    crowd: usize,
}

impl App {
    pub(crate) async fn open(globals: &Globals, name: &str) -> Result<Self> {
        let cluster = globals.connect().await?;
        let namespace = globals.namespace(&cluster).to_owned();
        Ok(Self {
            cluster,
            namespace,
            name: name.to_owned(),
            flags: globals.as_flags(),
            deadline: globals.deadline.clone(),
            crowd: 1,
        })
    }

    /// Another Application of the same namespace.
    pub(crate) fn named(&self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self.clone() }
    }

    /// With several Applications, each line of progress names its own, and each is checked less often.
    pub(crate) fn poll(&self) -> Poll {
        if self.crowd > 1 { Poll::among(&self.deadline, &self.name, self.crowd) } else { Poll::new(&self.deadline) }
    }

    /// A command to suggest, such as `ksync plan web -n shop`, in backticks.
    pub(crate) fn command(&self, verb: &str, rest: &str) -> String {
        let space = if rest.is_empty() { "" } else { " " };
        format!("`{} {verb} {}{space}{rest}{}`", invocation::name(), self.name, self.flags)
    }

    /// The command that approves this plan and no other.
    pub(crate) fn approve_command(&self, revision: &Revision, plan: &Plan) -> String {
        let force = if is_forcible(plan) { " --force" } else { "" };
        self.command("sync", &format!("--revision {} --digest {}{force}", name_of(revision), plan.digest))
    }

    /// With the live values that its pending plans do not store, as far as the caller may read them.
    pub(crate) async fn with_live_values(&self, mut revision: Revision) -> Result<Revision> {
        ksync_sync::read_pending_values(&self.cluster, &mut revision).await?;
        Ok(revision)
    }

    /// The same for one plan.
    pub(crate) async fn read_live_values(&self, revision: &Revision, plan: &mut Plan) -> Result<()> {
        if let Some(cluster) = ksync_sync::cluster_of(&self.cluster, revision).await? {
            ksync_sync::read_live_values(&cluster, plan).await?;
        }
        Ok(())
    }

    /// The cluster that it deploys to, with the caller's own credentials.
    pub(crate) async fn target(&self, application: &Application) -> ksync_cluster::Result<Cluster> {
        self.cluster.target_of(&self.namespace, &application.spec.destination).await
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
                "the right to approve, roll back, retry and refresh is `patch` on revisions.sync.kuvryn.io".to_owned()
            }
            Error::OverrideForbidden(_) => "besides the right to approve, this needs the role kuvryn-sync-freeze-overrider in the SyncWindow's namespace".to_owned(),
            Error::Refused(refusal) => self.advice(refusal),
        };
        hinted(error, hint)
    }

    fn advice(&self, refusal: &Refusal) -> String {
        let command = |verb| self.command(verb, "");
        match refusal {
            Refusal::Suspended { .. } => format!("run {} first", command("resume")),
            Refusal::Frozen { .. } => "sync it when the freeze has ended, or pass --override-freeze, which needs a right of its own and is recorded".to_owned(),
            Refusal::RevisionNotFound { .. } => format!("{} lists their names", command("history")),
            Refusal::NotPromoted { .. } => "wait for the evidence, or pass --override-promotion, which is recorded".to_owned(),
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
