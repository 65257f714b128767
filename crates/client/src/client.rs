//! Reads one Application and its Revisions, and writes requests on them.

use ksync_api::{Application, History, Revision, keys};
use ksync_cluster::{Cluster, Selector, Typed};
use serde_json::{Value, json};

use crate::error::{Error, Refusal, Result};
use crate::state::{State, name_of};

/// The most edits by which a name can differ and still be suggested.
const TYPO_DISTANCE: usize = 2;

/// One Application, with the rights of the caller.
#[derive(Clone, Copy)]
pub struct Client<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) namespace: &'a str,
    pub(crate) name: &'a str,
}

/// Selects the Revisions of the Application with this name.
pub fn history_selector(application: &str) -> Selector {
    Selector::labels(format!("{}={application}", keys::APPLICATION))
}

impl<'a> Client<'a> {
    pub fn new(cluster: &'a Cluster, namespace: &'a str, name: &'a str) -> Self {
        Self { cluster, namespace, name }
    }

    pub async fn application(&self) -> Result<Application> {
        match self.applications().get(self.name).await? {
            Some(application) => Ok(application),
            None => Err(self.not_found().await),
        }
    }

    /// The Application and its newest Revision.
    pub async fn state(&self) -> Result<State> {
        let application = self.application().await?;
        let latest = match application.status.as_ref().and_then(|status| status.latest_revision_name.as_ref()) {
            Some(name) => self.revisions().get(name).await?,
            None => None,
        };
        Ok(State::new(application, latest))
    }

    /// One of this Application's Revisions.
    pub async fn revision(&self, name: &str) -> Result<Revision> {
        let found = self.revisions().get(name).await?;
        let not_found = || Refusal::RevisionNotFound { application: self.name.to_owned(), revision: name.to_owned() };
        Ok(found.filter(|revision| revision.spec.application_ref.name == self.name).ok_or_else(not_found)?)
    }

    pub async fn history(&self, application: &Application) -> ksync_cluster::Result<History> {
        Ok(History::of(application, self.revisions().list(&history_selector(self.name)).await?))
    }

    pub(crate) fn applications(&self) -> Typed<Application> {
        self.cluster.typed(self.namespace)
    }

    /// Writes an approval, a rollback or a retry in the caller's name, and returns that name.
    pub(crate) async fn request(&self, revision: &Revision, spec: impl FnOnce(&str) -> Value) -> Result<String> {
        let user = self.cluster.user_name().await?;
        match self.revisions().merge_patch(name_of(revision), &json!({"spec": spec(&user)})).await {
            Ok(_) => Ok(user),
            Err(error) if error.is_forbidden() => Err(Error::RequestForbidden(error)),
            Err(error) => Err(error.into()),
        }
    }

    /// Null removes the annotation.
    pub(crate) async fn annotate(&self, revision: &Revision, key: &str, value: Value) -> Result<()> {
        let patched =
            self.revisions().merge_patch(name_of(revision), &json!({"metadata": {"annotations": {key: value}}})).await;
        patched
            .map(drop)
            .map_err(|error| if error.is_forbidden() { Error::RequestForbidden(error) } else { error.into() })
    }

    pub(crate) fn revisions(&self) -> Typed<Revision> {
        self.cluster.typed(self.namespace)
    }

    async fn not_found(&self) -> Error {
        let others = self.applications().list(&Selector::default()).await.unwrap_or_default();
        let names = others.iter().filter_map(|other| other.metadata.name.as_deref());
        let closest = names.map(|name| (strsim::damerau_levenshtein(name, self.name), name)).min();
        let similar = closest.filter(|(edits, _)| *edits <= TYPO_DISTANCE).map(|(_, name)| name.to_owned());
        Error::ApplicationNotFound { name: self.name.to_owned(), namespace: self.namespace.to_owned(), similar }
    }
}
