//! A site with its Applications and a controller.

use std::ops::Deref;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use hmac::{Hmac, KeyInit, Mac};
use ksync_testkit::{AuditEvent, Cluster, wait_until};
use serde_json::json;
use sha2::Sha256;
use tempfile::TempDir;

use super::race::Engine;
use super::site::{Site, in_parallel};
use super::workload::{Content, Workload, app_name};
use super::{Bench, usage};
use crate::controller::Controller;
use crate::setup;

pub(super) const PATIENCE: Duration = Duration::from_secs(10 * 60);
pub(super) const APPLICATION: (&str, &str) = (ksync_api::API_VERSION, "Application");
const WEBHOOK_KEY: &str = "a key for the benchmark alone";
pub(super) const HEALTHY: &str = r#"ksync_applications{sync="Synced",health="Healthy",stalled="false"}"#;
pub(super) const MANAGED_WRITES: &str = r#"ksync_writes_total{target="managed"}"#;
pub(super) const RENDERS: &str = r#"ksync_renders_total{cache="miss"}"#;
pub(super) const POLLS: &str = r#"ksync_reconciles_total{kind="Repository""#;
pub(super) const RESYNCS: &str = r#"ksync_reconciles_total{kind="Application",trigger="timer""#;

pub(super) struct Remote<'a> {
    pub(super) kubeconfig: std::path::PathBuf,
    pub(super) running: Option<&'a Cluster>,
}

pub(super) struct Stage<'a> {
    // First, so that it stops before the rest goes.
    pub(super) controller: Controller,
    /// When the controller last started.
    pub(super) started: Instant,
    /// The Applications in which an object has been edited by hand.
    pub(super) drifted: Vec<usize>,
    site: Site<'a>,
    /// The most that the renderers have used together, in MiB.
    renderers_memory: AtomicU64,
    folder: TempDir,
    /// The origins of the controller's metrics and of its push webhook.
    listeners: [String; 2],
    agent: ureq::Agent,
}

impl<'a> Deref for Stage<'a> {
    type Target = Site<'a>;

    fn deref(&self) -> &Site<'a> {
        &self.site
    }
}

impl<'a> Stage<'a> {
    /// Everything exists before the controller starts.
    pub(super) fn start(bench: &Bench, cluster: &'a Cluster, workload: &'a Workload) -> Result<Self> {
        Self::start_with_clusters(bench, cluster, workload, &[])
    }

    /// The Applications take turns on the RemoteClusters with these kubeconfigs.
    pub(super) fn start_with_clusters(
        bench: &Bench,
        cluster: &'a Cluster,
        workload: &'a Workload,
        remotes: &[Remote<'_>],
    ) -> Result<Self> {
        setup::prepare(cluster, &bench.binary)?;
        let site = Site::new(cluster, workload)?;
        for (index, remote) in remotes.iter().enumerate() {
            for namespace in &site.namespaces {
                if let Some(cluster) = remote.running {
                    setup::create(cluster, "/api/v1/namespaces", &json!({"metadata": {"name": namespace}}))?;
                }
                setup::add_cluster(cluster, namespace, &format!("cluster-{index}"), &remote.kubeconfig, &json!({}))?;
            }
        }
        let metadata = json!({"name": "webhook", "labels": {"sync.kuvryn.io/git-credentials": "true"}});
        let secret = json!({"metadata": metadata, "stringData": {"token": WEBHOOK_KEY}});
        let repository = json!({"git": {"url": site.git.url()}, "webhook": {"secretRef": {"name": "webhook"}}});
        in_parallel(&site.namespaces, 8, |namespace| {
            setup::create(cluster, &format!("/api/v1/namespaces/{namespace}/secrets"), &secret)?;
            site.create(namespace, (ksync_api::API_VERSION, "Repository"), "repo", &repository)
        })?;
        in_parallel(&Vec::from_iter(0..workload.apps), 8, |&app| {
            let source = json!({"repositoryRef": {"name": "repo"}, "path": workload.folder(app)});
            let destination =
                app.checked_rem(remotes.len()).map(|index| json!({"cluster": format!("cluster-{index}")}));
            let sync = json!({"automatic": workload.content != Content::Definitions, "prune": true, "selfHeal": true});
            let spec = json!({"serviceAccountName": workload.account(app), "source": source, "sync": sync, "destination": destination});
            site.create(site.namespace_of(app), APPLICATION, &app_name(app), &spec)
        })?;
        site.all_requests();

        let folder = tempfile::Builder::new().prefix("ksync-bench-").tempdir()?;
        let flags = format!(
            "--drift-resync-interval={}s --metrics-bind-address=127.0.0.1:0 --webhook-bind-address=127.0.0.1:0",
            bench.args.resync
        );
        let started = Instant::now();
        let controller = Controller::start(&bench.binary, &site.kubeconfig(), &flags, folder.path())?;
        let agent =
            ureq::Agent::config_builder().proxy(None).timeout_global(Some(Duration::from_secs(60))).build().new_agent();
        let listeners = listeners(&controller, 0)?;
        Ok(Self {
            controller,
            started,
            drifted: Vec::new(),
            site,
            renderers_memory: 0.into(),
            folder,
            listeners,
            agent,
        })
    }

    pub(super) fn restart_with_an_empty_cache(&mut self) -> Result<()> {
        self.controller.kill()?;
        std::fs::remove_dir_all(self.folder.path().join("cache"))?;
        let logged = self.controller.log()?.len();
        self.started = Instant::now();
        self.controller.kill_and_restart()?;
        self.listeners = listeners(&self.controller, logged)?;
        Ok(())
    }

    /// The sum of the controller's metrics whose name and labels start with `series`.
    pub(super) fn metric(&self, series: &str) -> Result<usize> {
        let text = self.agent.get(format!("{}/metrics", self.listeners[0])).call()?.body_mut().read_to_string()?;
        let values = text.lines().filter(|line| line.starts_with(series)).filter_map(|line| line.rsplit(' ').next());
        values.map(|value| value.parse::<usize>().with_context(|| format!("{series} is {value}"))).sum()
    }

    /// Calls `meanwhile` at least ten times a second.
    pub(super) fn wait_for_metric(&self, series: &str, least: usize, mut meanwhile: impl FnMut()) -> Result<()> {
        let (started, mut moved) = (Instant::now(), (0, Instant::now()));
        while let present = self.metric(series)?
            && present < least
        {
            if present != moved.0 {
                moved = (present, Instant::now());
            }
            ensure!(moved.1.elapsed() < PATIENCE, "{series} has stayed at {present}, below {least}, for {PATIENCE:?}");
            // Each scrape takes processor time from the controller, so there are few until it is nearly done.
            let next_scrape = Instant::now() + Duration::from_millis(2 * (least - present).min(500) as u64);
            loop {
                meanwhile();
                sleep((started.elapsed() / 20).clamp(Duration::from_millis(10), Duration::from_millis(100)));
                if Instant::now() >= next_scrape {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Waits until no reconcile waits or runs, and then a second goes by in which none ends but for resyncs.
    /// Says when that second began.
    pub(super) fn settle(&self) -> Result<Instant> {
        let reconciles = || -> Result<usize> {
            let series = |trigger| format!(r#"ksync_reconciles_total{{kind="Application",trigger="{trigger}""#);
            Ok(self.metric(&series("event"))? + self.metric(&series("progress"))?)
        };
        let is_busy = || self.metric("ksync_queue_").map(|waiting_or_running| waiting_or_running > 0);
        let started = Instant::now();
        loop {
            ensure!(started.elapsed() < PATIENCE, "the controller does not rest within {PATIENCE:?}");
            if is_busy()? {
                sleep(Duration::from_millis(100));
                continue;
            }
            let (since, before) = (Instant::now(), reconciles()?);
            sleep(Duration::from_secs(1));
            if !is_busy()? && reconciles()? == before {
                return Ok(since);
            }
        }
    }

    /// Sends the push webhook to each Repository, as soon as its rate limit allows.
    pub(super) fn announce_push(&self) -> Result<()> {
        in_parallel(&self.namespaces, 4, |namespace| self.announce_push_in(namespace))
    }

    fn announce_push_in(&self, namespace: &str) -> Result<()> {
        let body = "{}";
        let signature = Hmac::<Sha256>::new_from_slice(WEBHOOK_KEY.as_bytes())?.chain_update(body).finalize();
        let signature = format!("sha256={}", hex::encode(signature.into_bytes()));
        let address = format!("{}/hooks/{namespace}/repo", self.listeners[1]);
        let started = Instant::now();
        loop {
            match self.agent.post(&address).header("X-Signature", &signature).send(body) {
                Err(ureq::Error::StatusCode(429)) if started.elapsed() < PATIENCE => sleep(Duration::from_millis(50)),
                sent => return sent.map(drop).context("the push webhook has failed"),
            }
        }
    }

    pub(super) fn renderers_memory(&self) -> u64 {
        self.renderers_memory.load(Ordering::Relaxed)
    }

    pub(super) fn patch(&self, app: usize, kind: &str, patch: &serde_json::Value) {
        self.cluster.patch(self.namespace_of(app), &format!("{kind}/{}", app_name(app)), patch);
    }
}

impl<'a> Engine<'a> for Stage<'a> {
    fn site(&self) -> &Site<'a> {
        &self.site
    }

    fn announce_push(&self) -> Result<()> {
        Stage::announce_push(self)
    }

    fn set_tier(&self, app: usize, tier: &str) {
        self.patch(app, "application", &json!({"spec": {"source": {"render": {"helm": {"values": {"tier": tier}}}}}}));
    }

    fn wait_until_idle(&self) -> Result<()> {
        self.settle()?;
        self.wait_for_metric(HEALTHY, self.workload.apps, || ())
    }

    fn peak_memory(&self) -> u64 {
        usage::peak_memory(self.controller.id()) + self.renderers_memory()
    }

    fn sample_memory(&self) {
        self.renderers_memory.fetch_max(usage::peak_memory_of_children(self.controller.id()), Ordering::Relaxed);
    }
}

/// Looks for the addresses in the log, from the byte `from` on.
fn listeners(controller: &Controller, from: usize) -> Result<[String; 2]> {
    wait_until("the controller listens", Duration::from_secs(60), || {
        let log = controller.log().map_err(|error| error.to_string())?;
        let origin = |what: &str| {
            let line = log[from..].lines().find(|line| line.contains("serving") && line.contains(what));
            line.and_then(|line| line.split(' ').find(|word| word.starts_with("http://"))).map(str::to_owned)
        };
        origin("/metrics").zip(origin("/hooks")).map(Into::into).ok_or_else(|| log[from..].to_owned())
    })
}

pub(super) fn is_new_revision(request: &AuditEvent) -> bool {
    request.verb == "create" && request.resource == "revisions"
}
