//! The caches of all that is fetched. Reads the Secrets, and keeps blocking work off the runtime.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ksync_api::{Chart, LocalRef, keys};
use ksync_cluster::Cluster;
use ksync_render::{Limits, Programs, Renderer};
use ksync_sandbox::AllowedPrograms;
use ksync_source::{AllowedHosts, ChartArchive, ChartHost, GitAddress};
use kube::ResourceExt;
use parking_lot::Mutex;

use crate::credential_helpers::Tenant;
use crate::downloads::{Download, Downloads, Route, Waiter};
use crate::error::Result;
use crate::identities::Account;
use crate::job::Job;
use crate::mirrors::Mirrors;
use crate::off_runtime::{blocking, lengthy};
use crate::remotes::{Fetcher, Remotes, Wanted};
use crate::repositories::KnownArtifacts;
use crate::{secrets, tenant};

const MAX_CACHE_BYTES: u64 = 10 << 30;
const TRIM_EVERY: Duration = Duration::from_secs(60);

/// Clones share all caches.
#[derive(Clone)]
pub struct Sources {
    pub(crate) controller: Cluster,
    /// The same, for reads of the decryption keys.
    pub(crate) key_reader: Cluster,
    /// Those whose content may be deleted to make room.
    folders: Arc<[PathBuf]>,
    pub(crate) mirrors: Arc<Mirrors>,
    pub(crate) artifacts: Arc<KnownArtifacts>,
    pub(crate) remotes: Arc<Remotes>,
    pub(crate) renderer: Arc<Renderer>,
    pub(crate) kinds: Arc<tenant::KnownKinds>,
    trimmed: Arc<Mutex<Option<Instant>>>,
    downloads: Downloads,
    /// Without one, a call waits for what it has to fetch.
    waiter: Option<Waiter>,
}

impl Sources {
    /// `controller` is used only to read Secrets that opt in to it, and to get the tokens that `programs` need.
    pub fn new(
        cache_dir: &Path,
        controller: Cluster,
        hosts: AllowedHosts,
        programs: AllowedPrograms,
    ) -> std::io::Result<Self> {
        let (folders, scratch) =
            (["git", "charts", "remotes"].map(|name| cache_dir.join(name)), cache_dir.join("scratch"));
        // What a killed process has left.
        let _ = std::fs::remove_dir_all(&scratch);
        for folder in folders.iter().chain([&scratch]) {
            use std::os::unix::fs::DirBuilderExt;
            std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        }
        Ok(Self {
            key_reader: controller.clone(),
            controller,
            mirrors: Arc::new(Mirrors::new(folders[0].clone(), hosts.clone())),
            artifacts: Arc::default(),
            remotes: Arc::new(Remotes::new(Fetcher::new(cache_dir, hosts, programs.clone()))),
            renderer: Arc::new(Renderer::new(
                &scratch,
                Programs { allowed: programs, ..Programs::default() },
                Limits::default(),
            )),
            folders: folders.into(),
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

    /// The request for a refresh that the waiting Application has not answered yet.
    pub(crate) fn open_request(&self) -> Option<&String> {
        self.waiter.as_ref()?.request.as_ref()
    }

    /// All network work but a poll goes through here.
    pub(crate) async fn download(&self, download: Download) -> Result<()> {
        match &self.waiter {
            Some(waiter) => Ok(self.downloads.ask(download, waiter)?),
            None => lengthy(download.work).await,
        }
    }

    /// `secret` is a Secret's name, with the label that it needs.
    pub(crate) async fn tenant(
        &self,
        namespace: &str,
        (secret, label): (Option<&LocalRef>, &str),
        account: Option<Account>,
    ) -> Result<Tenant> {
        let secret = secrets::opted_in(&self.controller, namespace, secret, label).await?.unwrap_or_default();
        Ok(Tenant { namespace: namespace.to_owned(), secret, account })
    }

    pub(crate) async fn fetch_remote(&self, job: &Job<'_>, wanted: &Wanted) -> Result<()> {
        let (name, label) =
            wanted.access.secret.clone().map_or((None, ""), |(name, label)| (Some(LocalRef { name }), label));
        let tenant = self.tenant(&wanted.namespace, (name.as_ref(), label), self.account(job)).await?;
        let (sources, request, count) =
            (self.clone(), self.open_request().cloned(), self.remotes.checked(wanted).map(|(_, count)| count));
        let (url, wanted) = (wanted.remote.input().url, wanted.clone());
        let host = GitAddress::parse(&url.replacen("oci:", "https:", 1))
            .map(|address| address.host().to_owned())
            .unwrap_or_default();
        self.download(Download {
            key: format!("{wanted:?} {count:?} {} {:?}", tenant.secret.digest(), job.account),
            route: Route { namespace: wanted.namespace.clone(), host },
            subject: wanted.remote.to_string(),
            work: Box::new(move || sources.remotes.fetch(&wanted, &tenant, request).map(|()| sources.trim())),
        })
        .await
    }

    pub(crate) async fn cached_chart(&self, job: &Job<'_>, chart: &Chart, check: bool) -> Result<Option<ChartArchive>> {
        let (remotes, namespace, chart) =
            (self.remotes.clone(), job.application.namespace().unwrap_or_default(), chart.clone());
        blocking(move || Ok(remotes.fetcher.charts.cached(&namespace, &chart, check))).await
    }

    pub(crate) async fn pull(&self, job: &Job<'_>, chart: &Chart) -> Result<()> {
        let (namespace, sources, chart) =
            (job.application.namespace().unwrap_or_default(), self.clone(), chart.clone());
        let tenant =
            self.tenant(&namespace, (chart.secret_ref.as_ref(), keys::REGISTRY_CREDENTIALS), self.account(job)).await?;
        self.download(Download {
            key: format!("{namespace} {chart:?} {} {:?}", tenant.secret.digest(), job.account),
            route: Route { namespace: namespace.clone(), host: ChartHost::of(&chart)?.to_string() },
            subject: format!("the chart {} {}", chart.name, chart.version),
            work: Box::new(move || {
                let fetcher = &sources.remotes.fetcher;
                fetcher.charts.pull(&namespace, &chart, &fetcher.chart_secret(&chart, &tenant)?).map(|_| sources.trim())
            }),
        })
        .await
    }

    pub(crate) fn trim(&self) {
        let mut trimmed = self.trimmed.lock();
        if trimmed.is_none_or(|at| at.elapsed() > TRIM_EVERY) {
            *trimmed = Some(Instant::now());
            let folders = self.folders.clone();
            tokio::task::spawn_blocking(move || ksync_source::trim_cache(&folders, MAX_CACHE_BYTES));
        }
    }
}
