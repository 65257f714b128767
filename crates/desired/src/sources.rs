//! The mirrors of git repositories and the cache of charts. Reads the Secrets, and keeps blocking work off the runtime.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ksync_api::{Application, Chart, Failure, Repository, keys, reason};
use ksync_cluster::Cluster;
use ksync_render::{Limits, Programs, Renderer};
use ksync_source::{AllowedHosts, ChartArchive, ChartHost, Charts, Commit, Mirror, SecretEntries};
use kube::ResourceExt;
use parking_lot::Mutex;

use crate::downloads::{Download, Downloads, Route, Waiter};
use crate::error::{Result, SourceError};
use crate::mirrors::{Fetched, Freshness, Mirrors};
use crate::off_runtime::{blocking, lengthy};
use crate::{credential_hosts, secrets, tenant};

const MAX_CACHE_BYTES: u64 = 10 << 30;
const TRIM_EVERY: Duration = Duration::from_secs(60);

/// Clones share all caches.
#[derive(Clone)]
pub struct Sources {
    pub(crate) controller: Cluster,
    /// The same, for reads of the decryption keys.
    pub(crate) key_reader: Cluster,
    git_folder: PathBuf,
    chart_folder: PathBuf,
    mirrors: Arc<Mirrors>,
    charts: Arc<Charts>,
    pub(crate) renderer: Arc<Renderer>,
    pub(crate) kinds: Arc<tenant::KnownKinds>,
    trimmed: Arc<Mutex<Option<Instant>>>,
    downloads: Downloads,
    /// Without one, a call waits for what it has to fetch.
    waiter: Option<Waiter>,
}

impl Sources {
    /// `controller` is used only to read Secrets that opt in to it.
    pub fn new(cache_dir: &Path, controller: Cluster, hosts: AllowedHosts) -> std::io::Result<Self> {
        let [git_folder, chart_folder, scratch] = ["git", "charts", "scratch"].map(|name| cache_dir.join(name));
        // What a killed process has left.
        let _ = std::fs::remove_dir_all(&scratch);
        for folder in [&git_folder, &chart_folder, &scratch] {
            use std::os::unix::fs::DirBuilderExt;
            std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        }
        Ok(Self {
            key_reader: controller.clone(),
            controller,
            charts: Arc::new(Charts::new(&chart_folder).restricted_to(hosts.clone())),
            mirrors: Arc::new(Mirrors::new(git_folder.clone(), hosts)),
            renderer: Arc::new(Renderer::new(&scratch, Programs::default(), Limits::default())),
            git_folder,
            chart_folder,
            kinds: Arc::default(),
            trimmed: Arc::default(),
            downloads: Downloads::default(),
            waiter: None,
        })
    }

    /// The same sources, but what is not in the cache is fetched in the background and fails as `FetchPending`.
    pub fn without_waiting(&self, waiter: Waiter) -> Self {
        Self { waiter: Some(waiter), ..self.clone() }
    }

    /// The same sources, but the decryption keys are read through `controller`, which may remember them.
    #[must_use]
    pub fn reading_keys_from(self, controller: Cluster) -> Self {
        Self { key_reader: controller, ..self }
    }

    pub fn renders(&self) -> ksync_render::RenderCounts {
        self.renderer.counts()
    }

    /// One poll.
    #[tracing::instrument(name = "fetch", level = "debug", skip_all)]
    pub async fn fetch(&self, repository: &Repository, freshness: Freshness) -> Result<Fetched> {
        let secret = self.git_credentials(repository).await;
        if matches!(secret, Err(SourceError::Failed(_))) {
            self.mirrors.detach(repository).await?;
        }
        let fetched = self.mirrors.fetch(repository, secret?, freshness).await?;
        if fetched.has_changed {
            self.trim();
        }
        Ok(fetched)
    }

    /// Needs no network while the cache is whole. The default is the Repository's revision, then the remote's HEAD.
    pub async fn resolve(&self, repository: &Repository, revision: Option<&str>) -> Result<Commit> {
        let revision = revision.filter(|name| !name.is_empty()).or(repository.spec.git.revision.as_deref());
        let (revision, signers) = (revision.map(str::to_owned), self.signers(repository).await?);
        self.read(repository, move |mirror| {
            let commit = mirror.resolve(revision.as_deref())?;
            signers.iter().try_for_each(|signers| mirror.verify(&commit.id, signers))?;
            Ok(commit)
        })
        .await
    }

    pub async fn read_file(&self, repository: &Repository, commit: &str, path: &str) -> Result<Vec<u8>> {
        let (commit, path) = (commit.to_owned(), path.to_owned());
        self.read(repository, move |mirror| {
            let tree = mirror.tree(&commit)?;
            tree.read(&tree.file(&path)?)
        })
        .await
    }

    /// For each path, something that is equal at two commits if the file or folder is.
    pub async fn versions(
        &self,
        repository: &Repository,
        commit: &str,
        paths: Arc<[String]>,
    ) -> Result<Vec<Option<String>>> {
        let commit = commit.to_owned();
        self.read(repository, move |mirror| {
            let tree = mirror.tree(&commit)?;
            paths.iter().map(|path| Ok(tree.find(path.trim_start_matches('/'))?.map(|entry| entry.id))).collect()
        })
        .await
    }

    /// The Repository was deleted.
    pub fn forget(&self, repository: &ksync_plan::Owner) {
        self.mirrors.forget(repository);
    }

    /// After a force-push, a new cache lacks the commits of earlier Revisions.
    pub async fn commit_to_render(&self, repository: &Repository, revision: Option<&str>) -> Result<Commit> {
        match (self.resolve(repository, revision).await, revision) {
            (Err(SourceError::Failed(failure)), Some(id)) if failure.reason == reason::REVISION_NOT_FOUND => {
                let (input, id) = (format!("commit {id}"), id.to_owned());
                self.download_into_mirror(repository, &input, move |mirror, secret| mirror.fetch_commit(secret, &id))
                    .await?;
                self.resolve(repository, revision).await
            }
            (outcome, _) => outcome,
        }
    }

    /// Reads from a Repository's mirror, which is fetched first if it is missing or damaged.
    pub(crate) async fn read<T: Send + 'static>(
        &self,
        repository: &Repository,
        read: impl Fn(&Mirror) -> ksync_source::Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let (mirror, read) = (self.mirror(repository).await?, Arc::new(read));
        let (rebuilds, attempt) = (mirror.rebuilds(), || {
            let (mirror, read) = (mirror.clone(), read.clone());
            blocking(move || read(&mirror))
        });
        match attempt().await {
            Err(SourceError::Failed(failure)) if failure.reason == reason::CACHE_DAMAGED => {
                self.download_into_mirror(repository, "a new copy", move |mirror, secret| {
                    mirror.repair(secret, rebuilds)
                })
                .await?;
                attempt().await
            }
            outcome => outcome,
        }
    }

    async fn download_into_mirror(
        &self,
        repository: &Repository,
        input: &str,
        work: impl FnOnce(&Mirror, &SecretEntries) -> ksync_source::Result<()> + Send + 'static,
    ) -> Result<()> {
        let (mirror, secret) = (self.mirror(repository).await?, self.git_credentials(repository).await?);
        let (namespace, host) = (repository.namespace().unwrap_or_default(), mirror.address().host().to_owned());
        self.download(Download {
            // Corrected credentials must not wait for the backoff of the wrong ones.
            key: format!("{namespace} {} {input} {}", mirror.folder().display(), secret.digest()),
            route: Route { namespace, host },
            subject: format!("{input} of Repository/{}", repository.name_any()),
            work: Box::new(move || work(&mirror, &secret)),
        })
        .await
    }

    /// All network work but a poll goes through here.
    async fn download(&self, download: Download) -> Result<()> {
        match &self.waiter {
            Some(waiter) => Ok(self.downloads.ask(download, waiter)?),
            None => lengthy(download.work).await,
        }
    }

    async fn mirror(&self, repository: &Repository) -> Result<Arc<Mirror>> {
        match self.mirrors.of(repository) {
            Some(mirror) => Ok(mirror),
            None => self.mirrors.open(repository, &self.git_credentials(repository).await?),
        }
    }

    async fn git_credentials(&self, repository: &Repository) -> Result<SecretEntries> {
        let (namespace, name) = (repository.namespace().unwrap_or_default(), repository.spec.git.auth.as_ref());
        let name = name.map(|auth| &auth.secret_ref);
        Ok(secrets::opted_in(&self.controller, &namespace, name, keys::GIT_CREDENTIALS).await?.unwrap_or_default())
    }

    async fn signers(&self, repository: &Repository) -> Result<Option<SecretEntries>> {
        let (namespace, name) = (repository.namespace().unwrap_or_default(), repository.spec.git.verify.as_ref());
        let name = name.map(|verify| &verify.secret_ref);
        secrets::opted_in(&self.controller, &namespace, name, keys::GIT_CREDENTIALS).await
    }

    pub(crate) async fn chart(&self, application: &Application, chart: &Chart, check: bool) -> Result<ChartArchive> {
        let namespace = application.namespace().unwrap_or_default();
        let cached = || {
            let (charts, namespace, chart) = (self.charts.clone(), namespace.clone(), chart.clone());
            blocking(move || Ok(charts.cached(&namespace, &chart, check)))
        };
        if let Some(archive) = cached().await? {
            return Ok(archive);
        }
        credential_hosts::check_pull(&self.controller, application, chart).await?;
        self.pull(&namespace, chart).await?;
        let lost =
            format!("{} {} has left the cache as soon as it was pulled. Check --cache-dir", chart.name, chart.version);
        cached().await?.ok_or_else(|| Failure::new(reason::CACHE_DAMAGED, lost).into())
    }

    async fn pull(&self, namespace: &str, chart: &Chart) -> Result<()> {
        let name = chart.secret_ref.as_ref();
        let secret = secrets::opted_in(&self.controller, namespace, name, keys::REGISTRY_CREDENTIALS).await?;
        let (secret, sources) = (secret.unwrap_or_default(), self.clone());
        let (namespace, chart) = (namespace.to_owned(), chart.clone());
        self.download(Download {
            key: format!("{namespace} {chart:?} {}", secret.digest()),
            route: Route { namespace: namespace.clone(), host: ChartHost::of(&chart)?.to_string() },
            subject: format!("the chart {} {}", chart.name, chart.version),
            work: Box::new(move || sources.charts.pull(&namespace, &chart, &secret).map(|_| sources.trim())),
        })
        .await
    }

    fn trim(&self) {
        let mut trimmed = self.trimmed.lock();
        if trimmed.is_none_or(|at| at.elapsed() > TRIM_EVERY) {
            *trimmed = Some(Instant::now());
            let folders = [self.git_folder.clone(), self.chart_folder.clone()];
            tokio::task::spawn_blocking(move || ksync_source::trim_cache(&folders, MAX_CACHE_BYTES));
        }
    }
}
