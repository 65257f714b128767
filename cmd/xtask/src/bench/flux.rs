//! Flux's controllers on the benchmark's workload. Every port that they open is on loopback.

use std::fs::File;
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use ksync_testkit::Cluster;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::race::Engine;
use super::site::{Site, in_parallel};
use super::stage::PATIENCE;
use super::workload::{Format, Workload, app_name};
use super::{Bench, baselines, usage};
use crate::setup::USER;

const SOURCE: (&str, &str) = ("source.toolkit.fluxcd.io/v1", "GitRepository");
const KUSTOMIZATION: (&str, &str) = ("kustomize.toolkit.fluxcd.io/v1", "Kustomization");
const RELEASE: (&str, &str) = ("helm.toolkit.fluxcd.io/v2", "HelmRelease");

pub(super) struct Flux<'a> {
    processes: Vec<Child>,
    pub(super) started: Instant,
    site: Site<'a>,
    folder: TempDir,
}

impl<'a> Flux<'a> {
    pub(super) fn start(bench: &Bench, cluster: &'a Cluster, workload: &'a Workload, concurrent: u16) -> Result<Self> {
        let programs = bench.args.flux.as_ref().context("--flux is not set")?;
        baselines::timed(cluster.kubectl().args(["apply", "--server-side", "--filename"]).arg(programs))?;
        baselines::timed(cluster.kubectl().args(["wait", "--for=condition=Established", "crd", "--all"]))?;
        // As Flux installs itself.
        baselines::timed(cluster.kubectl().args([
            "create",
            "clusterrolebinding",
            "flux",
            "--clusterrole=cluster-admin",
            "--user",
            USER,
        ]))?;
        let site = Site::new(cluster, workload)?;
        let source = json!({"url": site.git.url(), "ref": {"branch": "main"}, "interval": "1m"});
        site.namespaces.iter().try_for_each(|namespace| site.create(namespace, SOURCE, "repo", &source))?;
        in_parallel(&Vec::from_iter(0..workload.apps), 8, |&app| {
            let (kind, spec) = resource(workload, site.namespace_of(app), app);
            site.create(site.namespace_of(app), kind, &app_name(app), &spec)
        })?;
        site.all_requests();

        let folder = tempfile::Builder::new().prefix("ksync-bench-").tempdir()?;
        let storage = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let serves = format!("--storage-addr={storage} --storage-adv-addr={storage} --storage-path=.");
        let deployer = if workload.format == Format::Helm { "helm-controller" } else { "kustomize-controller" };
        let mut flux = Self { processes: Vec::new(), started: Instant::now(), site, folder };
        for (program, flags) in [("source-controller", &*serves), (deployer, "")] {
            let flags = format!("{flags} --concurrent={concurrent} --metrics-addr=0 --health-addr=0 --log-level=error");
            let mut command = Command::new(std::path::absolute(programs.join(program))?);
            command.args(flags.split_whitespace()).current_dir(flux.folder.path()).env_clear();
            command.env("KUBECONFIG", flux.site.kubeconfig()).env("HOME", flux.folder.path());
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(flux.folder.path().join(program))?);
            ksync_testkit::die_with_this_thread(&mut command);
            flux.processes
                .push(command.spawn().with_context(|| format!("cannot run {program} in {}", programs.display()))?);
        }
        Ok(flux)
    }

    fn logs(&self) -> String {
        let programs = ["source-controller", "kustomize-controller", "helm-controller"].into_iter();
        let logs = programs.flat_map(|program| std::fs::read_to_string(self.folder.path().join(program)));
        logs.flat_map(|log| log.lines().last().map(str::to_owned)).collect::<Vec<_>>().join("\n")
    }
}

/// Like the Application, it prunes, acts as a service account and waits for health.
fn resource(workload: &Workload, namespace: &str, app: usize) -> ((&'static str, &'static str), Value) {
    let (source, account) = (json!({"kind": SOURCE.1, "name": "repo"}), workload.account(app));
    let mut spec = json!({"interval": "5m", "serviceAccountName": account});
    if workload.format == Format::Helm {
        spec["chart"] = json!({"spec": {"chart": workload.folder(app), "sourceRef": source}});
        // The default would retry only after the interval.
        spec["install"] = json!({"remediation": {"retries": 3}});
        return (RELEASE, spec);
    }
    (spec["sourceRef"], spec["path"], spec["targetNamespace"]) =
        (source, workload.folder(app).into(), namespace.into());
    (spec["prune"], spec["wait"]) = (true.into(), true.into());
    (KUSTOMIZATION, spec)
}

impl<'a> Engine<'a> for Flux<'a> {
    fn site(&self) -> &Site<'a> {
        &self.site
    }

    fn announce_push(&self) -> Result<()> {
        let patch = json!({"metadata": {"annotations": {"reconcile.fluxcd.io/requestedAt": jiff::Timestamp::now()}}});
        in_parallel(&self.site.namespaces, 4, |namespace| {
            self.site.cluster.patch(namespace, "gitrepository/repo", &patch);
            Ok(())
        })
    }

    fn set_tier(&self, app: usize, tier: &str) {
        let (release, patch) = (format!("helmrelease/{}", app_name(app)), json!({"spec": {"values": {"tier": tier}}}));
        self.site.cluster.patch(self.site.namespace_of(app), &release, &patch);
    }

    fn wait_until_idle(&self) -> Result<()> {
        let (started, is_helm) = (Instant::now(), self.site.workload.format == Format::Helm);
        let (version, kind) = if is_helm { RELEASE } else { KUSTOMIZATION };
        let (path, head) =
            (format!("/apis/{version}/{}s", kind.to_lowercase()), self.site.git.git(["rev-parse", "HEAD"]));
        let is_ready = |object: &&Value| {
            let (status, conditions) = (&object["status"], object["status"]["conditions"].as_array());
            conditions.into_iter().flatten().any(|one| one["type"] == "Ready" && one["status"] == "True")
                && status["observedGeneration"] == object["metadata"]["generation"]
                && (is_helm || status["lastAppliedRevision"].as_str().is_some_and(|at| at.ends_with(head.trim())))
        };
        loop {
            let list = self.site.cluster.request("GET", &path, None).success().map_err(|error| anyhow!(error))?;
            let left =
                self.site.workload.apps - list["items"].as_array().into_iter().flatten().filter(is_ready).count();
            if left == 0 {
                return Ok(());
            }
            ensure!(started.elapsed() < PATIENCE, "{left} are not Ready after {PATIENCE:?}:\n{}", self.logs());
            // Each list takes processor time from Flux, so there are few until it is nearly done.
            std::thread::sleep(Duration::from_millis(20 * left.clamp(10, 200) as u64));
        }
    }

    fn peak_memory(&self) -> u64 {
        self.processes.iter().map(|process| usage::peak_memory(process.id())).sum()
    }
}

impl Drop for Flux<'_> {
    fn drop(&mut self) {
        for process in &mut self.processes {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}
