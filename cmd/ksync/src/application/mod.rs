//! One Application as the commands see it: reading it, asking things of it, and following what comes of that.

mod bad_news;
pub(crate) mod follow;
pub(crate) mod poll;

use anyhow::Result;
use ksync_api::{Application, Revision};
use ksync_cluster::{Cluster, Selector, Typed};
use serde_json::{Value, json};

use crate::exit::hinted;
use crate::globals::Globals;
use crate::invocation;
pub(crate) use bad_news::BadNews;
pub(crate) use ksync_view::{State, name_of};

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

    pub(crate) fn applications(&self) -> Typed<Application> {
        self.cluster.typed(&self.namespace)
    }

    fn revisions(&self) -> Typed<Revision> {
        self.cluster.typed(&self.namespace)
    }

    pub(crate) async fn get(&self) -> Result<Application> {
        match self.applications().get(&self.name).await? {
            Some(application) => Ok(application),
            None => Err(self.not_found().await),
        }
    }

    /// The Application and its newest Revision.
    pub(crate) async fn state(&self) -> Result<State> {
        let application = self.get().await?;
        let latest = match application.status.as_ref().and_then(|status| status.latest_revision_name.as_ref()) {
            Some(name) => self.revisions().get(name).await?,
            None => None,
        };
        Ok(State::new(application, latest))
    }

    /// One of this Application's Revisions.
    pub(crate) async fn revision(&self, name: &str) -> Result<Revision> {
        let found = self.revisions().get(name).await?;
        found.filter(|revision| revision.spec.application_ref.name == self.name).ok_or_else(|| {
            let hint = format!("{} lists their names", self.command("history", ""));
            hinted(format!("Application {} has no Revision {name}", self.name), hint)
        })
    }

    /// The Revisions, oldest first.
    pub(crate) async fn history(&self, application: &Application) -> Result<Vec<Revision>> {
        Ok(ksync_view::history(&self.cluster, application).await?)
    }

    /// The newest Revision that has reached the cluster.
    pub(crate) async fn deployed(&self, application: &Application) -> Result<Option<Revision>> {
        Ok(self.history(application).await?.into_iter().rfind(Revision::has_begun))
    }

    /// Writes an approval, a rollback or a retry on a Revision. `request` gets the caller's user name.
    pub(crate) async fn ask(&self, revision: &Revision, request: impl FnOnce(&str) -> Value) -> Result<String> {
        let user = self.cluster.user_name().await?;
        match self.revisions().merge_patch(name_of(revision), &json!({"spec": request(&user)})).await {
            Ok(_) => Ok(user),
            Err(error) if error.is_forbidden() => {
                Err(hinted(error, "the right to approve, roll back and retry is `patch` on revisions.sync.kuvryn.io"))
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Refuses a request that a suspended Application would not act on.
    pub(crate) fn require_active(&self, application: &Application) -> Result<()> {
        if application.spec.suspend {
            let hint = format!("run {} first", self.command("resume", ""));
            return Err(hinted(format!("Application {} is suspended", self.name), hint));
        }
        Ok(())
    }

    async fn not_found(&self) -> anyhow::Error {
        let others = self.applications().list(&Selector::default()).await.unwrap_or_default();
        let names = others.iter().filter_map(|other| other.metadata.name.as_deref());
        let closest = names.map(|name| (strsim::damerau_levenshtein(name, &self.name), name)).min();
        let hint = match closest {
            Some((0..=2, name)) => format!("did you mean {name}?"),
            _ => "`ksync apps -A` lists the Applications of every namespace; choose one with -n".to_owned(),
        };
        hinted(format!("there is no Application {} in the namespace {}", self.name, self.namespace), hint)
    }
}
