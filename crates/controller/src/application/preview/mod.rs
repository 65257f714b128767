//! What a pass would make of files that it has not been given yet, worked out with the caller's credentials.
//! Nothing here writes to the cluster, and nothing needs a running controller.

mod blame;
mod compare;
mod plan;
mod siblings;

use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::sync::Arc;

pub use compare::{Compared, Side};
use ksync_api::{Application, Failure, Plan, Repository, Source, reason};
use ksync_cluster::Cluster;
use ksync_manifest::Redactor;
use ksync_plan::Key;
use ksync_render::{Rendered, ValuesText};
use ksync_source::{Commit, SecretEntries, Tree};
use kube::ResourceExt;
pub use plan::Planned;
use tempfile::TempDir;

use super::wanted::State;
use crate::Name;
use crate::context::hash_key;
use crate::sources::{SourceError, Sources, Supplied};

/// What the caller has on their own machine.
#[derive(Clone, Default)]
pub struct Local {
    /// The root of the files. Commits are looked for here before the Repository is fetched.
    pub root: Option<PathBuf>,
    /// Helm values that win over those of `valuesFrom`.
    pub values: Vec<ValuesText>,
    /// Used in place of the Application's decryption Secret.
    pub age_keys: Option<SecretEntries>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] ksync_cluster::Error),
    /// Redacted.
    #[error("{}", .0.message)]
    Source(Failure),
    #[error("cannot make a temporary folder: {0}. Choose a writable one with TMPDIR")]
    Folder(#[from] std::io::Error),
}

impl Error {
    /// What is wrong with the files, so that the controller would fail on them too. `None` if the trouble is
    /// the caller's: their rights, their network, their programs or a name that they gave.
    pub fn fault(&self) -> Option<&Failure> {
        const CALLERS: [&str; 8] = [
            reason::FORBIDDEN,
            reason::FETCH_FAILED,
            reason::INVALID_CREDENTIALS,
            reason::AUTHENTICATION_FAILED,
            reason::CACHE_DAMAGED,
            reason::REPOSITORY_NOT_FOUND,
            reason::REVISION_NOT_FOUND,
            reason::RENDERER_MISSING,
        ];
        match self {
            Self::Source(failure) if !CALLERS.contains(&&*failure.reason) => Some(failure),
            _ => None,
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Source(failure)
    }
}

impl From<SourceError> for Error {
    fn from(error: SourceError) -> Self {
        match error {
            SourceError::Failed(failure) => Self::Source(failure),
            SourceError::Outage(error) => Self::Cluster(error),
        }
    }
}

type Result<T> = std::result::Result<T, Error>;

/// One version of an Application's files.
#[derive(Clone, Default)]
pub struct Files {
    /// `None` for the working tree, and for a chart that needs no repository.
    pub commit: Option<Commit>,
    place: Place,
}

#[derive(Clone, Default)]
enum Place {
    #[default]
    Nowhere,
    Here(Tree),
    Remote(Box<Repository>),
}

pub struct Preview {
    cluster: Cluster,
    local: Local,
    sources: Sources,
    key: Key,
    /// Whether `key` is the controller's, so that hashes can be compared with stored ones.
    shares_key: bool,
    /// Of every render so far.
    secrets: Redactor,
    _cache: TempDir,
}

impl Preview {
    pub async fn new(cluster: Cluster, local: Local) -> Result<Self> {
        let stored_key = match hash_key(&cluster).await {
            Err(error) if error.is_outage() => return Err(error.into()),
            key => key.ok(),
        };
        let shares_key = stored_key.is_some();
        let key = stored_key.unwrap_or_else(|| Key::new(&RandomState::new().hash_one(()).to_string()));
        let cache = tempfile::Builder::new().prefix("ksync-").tempdir()?;
        let sources = Sources::new(cache.path(), cluster.clone(), Default::default())?;
        Ok(Self { cluster, local, sources, key, shares_key, secrets: Redactor::default(), _cache: cache })
    }

    pub fn working_tree(&self) -> Files {
        let tree = self.local.root.as_deref().map(Tree::of_folder);
        Files { commit: None, place: tree.map_or(Place::Nowhere, Place::Here) }
    }

    /// A branch, tag or commit of the local checkout if there is one, and else of the Application's Repository.
    pub async fn commit(&self, application: &Application, revision: &str) -> Result<Files> {
        match &self.local.root {
            Some(root) => Ok(in_checkout(root, revision)?),
            None => self.in_repository(application, &application.spec.source, Some(revision)).await,
        }
    }

    /// The files of a source that is pinned to a commit, from wherever they can be had.
    async fn pinned(&self, application: &Application, source: &Source) -> Result<Files> {
        let Some(commit) = source.revision.as_deref() else { return Ok(Files::default()) };
        match self.local.root.as_deref().and_then(|root| in_checkout(root, commit).ok()) {
            Some(files) => Ok(files),
            None => self.in_repository(application, source, Some(commit)).await,
        }
    }

    async fn in_repository(&self, application: &Application, source: &Source, revision: Option<&str>) -> Result<Files> {
        let repository = self.repository(application, source).await?;
        let commit = self.sources.commit_to_render(&repository, revision).await?;
        Ok(Files { commit: Some(commit), place: Place::Remote(Box::new(repository)) })
    }

    async fn repository(&self, application: &Application, source: &Source) -> Result<Repository> {
        let missing = |message: String| Failure::new(reason::REPOSITORY_NOT_FOUND, message);
        let Name { namespace, name } = name_of(application);
        let reference = source.repository_ref.as_ref();
        let reference = reference.ok_or_else(|| missing(format!("Application {name} has no git repository")))?;
        let repository = self.cluster.typed(&namespace).get(&reference.name).await?;
        Ok(repository.ok_or_else(|| missing(format!("there is no Repository {} in {namespace}", reference.name)))?)
    }

    async fn render(
        &mut self,
        application: &Application,
        files: &Files,
        source: &Source,
        namespace: &str,
    ) -> Result<(State, Arc<Rendered>)> {
        let (repository, supplied) = self.supplied(application, files);
        let source = Source { revision: files.commit.as_ref().map(|commit| commit.id.clone()), ..source.clone() };
        let rendered =
            self.sources.render_with(&self.cluster, application, repository, &source, namespace, supplied).await?;
        let state =
            State::of(&rendered, &self.cluster, &name_of(application), namespace, &self.key, &mut self.secrets).await?;
        Ok((state.map_err(|failure| self.redacted(failure))?, rendered))
    }

    fn supplied<'f>(&self, application: &Application, files: &'f Files) -> (Option<&'f Repository>, Supplied) {
        let (tree, repository) = match &files.place {
            Place::Nowhere => (None, None),
            Place::Here(tree) => (Some(tree.clone()), None),
            Place::Remote(repository) => (None, Some(&**repository)),
        };
        // The controller would have no keys for an Application that names none.
        let may_decrypt = application.spec.decryption.is_some() || !is_stored(application);
        let age_keys = self.local.age_keys.clone().filter(|_| may_decrypt);
        (repository, Supplied { tree, root: self.local.root.clone(), values: self.local.values.clone(), age_keys })
    }

    /// Hides the secret values of all that has been rendered so far.
    pub fn redact(&self, text: &str) -> String {
        self.secrets.redact(text).into_owned()
    }

    fn redacted(&self, failure: Failure) -> Failure {
        Failure::new(&failure.reason, self.secrets.redact(&failure.message))
    }
}

fn in_checkout(root: &std::path::Path, revision: &str) -> ksync_source::Result<Files> {
    let (commit, tree) = Tree::of_checkout(root, revision)?;
    Ok(Files { commit: Some(commit), place: Place::Here(tree) })
}

fn name_of(application: &Application) -> Name {
    Name::new(&application.namespace().unwrap_or_default(), &application.name_any())
}

/// Whether the Application is in the cluster, rather than made up to hold the settings for a folder.
fn is_stored(application: &Application) -> bool {
    application.metadata.uid.is_some()
}

/// Whether the render depends on objects in the cluster, which may have changed since an earlier one.
fn reads_cluster(source: &Source, rendered: &Rendered) -> bool {
    !rendered.lookups.is_empty() || source.render.helm.as_ref().is_some_and(|helm| !helm.values_from.is_empty())
}

/// Gives the plan a digest of what it shows. That owes nothing to secret values, so it may be published.
fn sealed(plan: Plan) -> Plan {
    let plan = Plan { digest: String::new(), ..plan };
    Plan { digest: Key::new("").hash(&serde_json::json!(plan)), ..plan }
}
