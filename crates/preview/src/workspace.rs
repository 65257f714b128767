//! Finds and renders files with the caller's credentials.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;

use ksync_api::{Application, Failure, History, Plan, Release, Repository, Source, SourceSet, keys, reason};
use ksync_cluster::{Cluster, Selector};
use ksync_desired::{CredentialHosts, Input, Job, Sources, config_file, needs_repositories};
use ksync_manifest::{ObjectId, Redactor};
use ksync_plan::{DesiredState, Key, public_hash};
use ksync_render::ValuesText;
use ksync_rollout::Name;
use ksync_sandbox::AllowedPrograms;
use ksync_source::{Commit, SecretEntries, Tree};
use kube::ResourceExt;
use tempfile::TempDir;

use crate::error::{Error, Result};
use crate::files::{Files, Place, in_checkout};

/// What the caller has on their own machine.
#[derive(Clone, Default)]
pub struct Local {
    /// The root of the files. Commits are looked for here before the Repository is fetched.
    pub root: Option<PathBuf>,
    /// Helm values that win over those of `valuesFrom`.
    pub values: Vec<ValuesText>,
    /// Used in place of the Application's decryption Secret.
    pub age_keys: Option<SecretEntries>,
    pub programs: AllowedPrograms,
}

pub struct Preview {
    pub(crate) cluster: Cluster,
    /// The cluster that the objects go to.
    pub(crate) target: Cluster,
    pub(crate) local: Local,
    /// That of the checkout. The working tree stands for it where a render reads the commit.
    head: Option<Commit>,
    /// Repositories that the files would make or change.
    pub(crate) upcoming: Vec<Repository>,
    /// Applications that the files would remove.
    pub(crate) removed: BTreeSet<Name>,
    /// Applications that the files would make or change.
    pub(crate) redefined: Vec<Application>,
    pub(crate) sources: Sources,
    /// It is not the controller's, so its hashes cannot be compared with stored ones.
    pub(crate) key: Key,
    /// Of every render so far.
    pub(crate) secrets: Redactor,
    _cache: TempDir,
}

impl Preview {
    pub fn new(cluster: Cluster, local: Local) -> Result<Self> {
        let key = Key::new(b"", &RandomState::new().hash_one(()).to_le_bytes());
        let cache = tempfile::Builder::new().prefix("ksync-").tempdir()?;
        let sources = Sources::new(cache.path(), cluster.clone(), Default::default(), local.programs.clone())?;
        Ok(Self {
            target: cluster.clone(),
            cluster,
            head: local.root.as_deref().and_then(|root| in_checkout(root, "HEAD").ok()?.commit),
            local,
            upcoming: Vec::new(),
            removed: BTreeSet::new(),
            redefined: Vec::new(),
            sources,
            key,
            secrets: Redactor::default(),
            _cache: cache,
        })
    }

    /// From now on, renders and plans for the Application's destination.
    pub async fn aim_at(&mut self, application: &Application) -> Result<()> {
        self.target = self.cluster.target_of(&name_of(application).namespace, &application.spec.destination).await?;
        Ok(())
    }

    pub fn target(&self) -> &Cluster {
        &self.target
    }

    pub(crate) fn has_checkout(&self) -> bool {
        self.local.root.is_some()
    }

    pub fn working_tree(&self) -> Files {
        let tree = self.local.root.as_deref().map(Tree::of_folder);
        Files { commit: None, place: tree.map_or(Place::Nowhere, Place::Here), ..Files::default() }
    }

    /// A branch, tag or commit of the local checkout if there is one, and else of the Application's Repository.
    pub async fn commit(&self, application: &Application, revision: &str) -> Result<Files> {
        match &self.local.root {
            Some(root) => Ok(in_checkout(root, revision)?),
            None => self.in_repository(application, &application.spec.source, Some(revision)).await,
        }
    }

    /// The files of a source that is pinned to a commit, from wherever they can be had.
    pub(crate) async fn pinned(&self, application: &Application, source: &Source) -> Result<Files> {
        let Some(commit) = source.revision.as_deref() else { return Ok(Files::default()) };
        match self.local.root.as_deref().and_then(|root| in_checkout(root, commit).ok()) {
            Some(files) => Ok(files),
            None => self.in_repository(application, source, Some(commit)).await,
        }
    }

    pub(crate) async fn in_repository(
        &self,
        application: &Application,
        source: &Source,
        revision: Option<&str>,
    ) -> Result<Files> {
        let repository = self.repository(application, source).await?;
        let commit = self.sources.resolve(&repository, revision).await?;
        Ok(Files {
            commit: Some(commit).filter(|commit| !commit.id.is_empty()),
            place: Place::Remote(Box::new(repository)),
            ..Files::default()
        })
    }

    pub(crate) async fn repository(&self, application: &Application, source: &Source) -> Result<Repository> {
        let missing = |message: String| Failure::new(reason::REPOSITORY_NOT_FOUND, message);
        let Name { namespace, name, .. } = name_of(application);
        let reference = source.repository_ref.as_ref();
        let reference = reference.ok_or_else(|| missing(format!("Application {name} has no Repository")))?;
        if let Some(upcoming) = self.upcoming.iter().find(|one| name_of(*one) == Name::new(&namespace, &reference.name))
        {
            return Ok(upcoming.clone());
        }
        let repository = self.cluster.typed(&namespace).get(&reference.name).await?;
        Ok(repository.ok_or_else(|| missing(format!("there is no Repository {} in {namespace}", reference.name)))?)
    }

    /// Also gives what a chart has looked up in the cluster.
    pub(crate) async fn render(
        &mut self,
        application: &Application,
        files: &Files,
        sources: &SourceSet,
        (namespace, release): (&str, Option<Release>),
    ) -> Result<(DesiredState, Vec<ObjectId>)> {
        let built =
            self.sources.build(&self.job(application, files, sources, (namespace, release)).await?, &self.key).await?;
        self.secrets.merge(&built.secrets);
        let state = built.state.map_err(|failure| self.redacted(failure))?;
        state.desired.collect_secrets(&mut self.secrets);
        Ok((state, built.lookups))
    }

    /// `files` are those of the main source. They stand for any other that follows the same branch too.
    pub(crate) async fn job<'a>(
        &'a self,
        application: &'a Application,
        files: &Files,
        sources: &'a SourceSet,
        (namespace, release): (&'a str, Option<Release>),
    ) -> Result<Job<'a>> {
        let local = |tree, commit: Option<&Commit>| Input::Local {
            tree,
            checkout: self.local.root.clone(),
            commit: commit.or(self.head.as_ref()).map(|commit| commit.id.clone()),
        };
        let input = match (&files.place, &files.commit) {
            (Place::Here(tree), commit) => Some(local(tree.clone(), commit.as_ref())),
            (Place::Remote(repository), commit) => Some(Input::Repository {
                repository: repository.clone(),
                revision: commit.as_ref().map(|commit| commit.id.clone()),
            }),
            (Place::Nowhere, _) => None,
        };
        let mut inputs = Vec::new();
        for (index, source) in sources.iter().enumerate() {
            let is_same =
                (&source.repository_ref, &source.revision) == (&sources.main.repository_ref, &sources.main.revision);
            inputs.push(match &source.repository_ref {
                _ if (index == 0 || is_same) && input.is_some() => input.clone(),
                None => None,
                Some(named) if files.local_for.contains(&named.name) => {
                    self.local.root.as_deref().map(|root| local(Tree::of_folder(root), None))
                }
                Some(_) => Some(Input::Repository {
                    repository: Box::new(self.repository(application, source).await?),
                    revision: source.revision.clone(),
                }),
            });
        }
        let mut job = Job::new(&self.target, application, sources, namespace, (inputs, release));
        if needs_repositories(sources) && is_stored(application) {
            job.repositories = self.cluster.typed(&name_of(application).namespace).list(&Selector::default()).await?;
            job.repositories.splice(0..0, self.upcoming.iter().cloned());
        }
        job.account.clone_from(&application.spec.service_account_name);
        // The controller would have no keys for an Application that names none.
        let may_decrypt = application.spec.decryption.is_some() || !is_stored(application);
        let (values, age_keys) = (self.local.values.clone(), self.local.age_keys.clone().filter(|_| may_decrypt));
        Ok(Job { values, age_keys, upcoming: files.upcoming.clone(), ..job })
    }

    /// What a chart would see as `.Release` in the Application's next rollout.
    pub(crate) async fn next_release(&self, application: &Application, history: &History) -> Result<Release> {
        let (next, own) = (history.next_release(), application.name_any());
        if next.is_upgrade || history.active().is_some() {
            return Ok(next);
        }
        let source = &application.spec.source;
        let (namespace, name) =
            (source.release_namespace(application.destination_namespace()), source.release_name(&own));
        Ok(ksync_sync::helm_release(&self.target, namespace, name)
            .await?
            .map_or(next, |number| source.adopted_release(number)))
    }

    pub(crate) async fn history(&self, application: &Application) -> Result<History> {
        let Name { namespace, name, .. } = name_of(application);
        let selector = Selector::labels(format!("{}={name}", keys::APPLICATION));
        let mut history = History::of(application, self.cluster.typed(&namespace).list(&selector).await?);
        history.set_cluster(self.target.id().identity());
        Ok(history)
    }

    /// The Application as `files` define it, if it comes from a `.ksync.yaml` that they hold.
    pub(crate) async fn as_defined_in(
        &self,
        files: &Files,
        stored: &Application,
        notes: &mut Vec<String>,
    ) -> Result<Application> {
        // A revision of its own is not the one that Applications are read from.
        let path = stored.annotations().get(keys::DISCOVERED_FROM).filter(|_| stored.spec.source.revision.is_none());
        let Some(path) = path else { return Ok(stored.clone()) };
        let content = match (&files.place, &files.commit) {
            (Place::Here(tree), _) => tree.file(path).and_then(|file| tree.read(&file)).map_err(Error::from),
            (Place::Remote(repository), Some(commit)) => {
                self.sources.read_file(repository, &commit.id, path).await.map_err(Error::from)
            }
            _ => return Ok(stored.clone()),
        };
        let name = stored.name_any();
        let spec = match content {
            Err(Error::Source(failure)) if failure.reason == reason::PATH_NOT_FOUND => None,
            content => {
                let repository = self.repository(stored, &stored.spec.source).await?;
                let mut hosts = CredentialHosts::new(&self.cluster, &repository).knowing(stored);
                config_file::spec_in(&repository, &mut hosts, path, &content?, &name).await?
            }
        };
        let Some(mut spec) = spec else {
            notes.push(format!("{path} does not define {name} here, so the settings in the cluster are used"));
            return Ok(stored.clone());
        };
        spec.suspend |= stored.spec.suspend;
        Ok(Application { spec, ..stored.clone() })
    }

    /// Hides the secret values of all that has been rendered so far.
    pub fn redact(&self, text: &str) -> String {
        self.secrets.redact(text).into_owned()
    }

    pub(crate) fn redacted(&self, failure: Failure) -> Failure {
        Failure::new(&failure.reason, self.secrets.redact(&failure.message))
    }
}

pub(crate) fn name_of(object: &impl ResourceExt) -> Name {
    Name::new(&object.namespace().unwrap_or_default(), &object.name_any())
}

/// Whether the Application is in the cluster, rather than made up to hold the settings for a folder.
pub(crate) fn is_stored(application: &Application) -> bool {
    application.metadata.uid.is_some()
}

/// Whether the render depends on objects in the cluster, which may have changed since an earlier one.
pub(crate) fn reads_cluster(sources: &SourceSet, lookups: &[ObjectId]) -> bool {
    !lookups.is_empty() || sources.iter().any(|source| source.render.objects_read("").next().is_some())
}

/// Gives the plan a digest of what it shows. That owes nothing to secret values, so it may be published.
pub(crate) fn with_public_digest(plan: Plan) -> Plan {
    let plan = Plan { digest: String::new(), ..plan };
    Plan { digest: public_hash(&serde_json::json!(plan)), ..plan }
}
