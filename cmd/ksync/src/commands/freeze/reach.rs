//! Which Applications a freeze reaches, and where its SyncWindow lives.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use ksync_api::{Application, ApplicationStatus, Freeze, SyncWindow};
use ksync_client::freeze::Target;
use ksync_client::heartbeat::Liveness;
use ksync_client::parse_selector;
use ksync_cluster::Selector;
use ksync_view::words::shell_word;

use crate::application::poll::{self, Check};
use crate::application::{App, freshness};
use crate::exit::hinted;
use crate::globals::Globals;
use crate::{installation, invocation};

#[derive(clap::Args, Debug)]
pub(crate) struct ReachFlags {
    /// The Applications
    #[arg(value_name = "APP", conflicts_with_all = ["selector", "all", "all_namespaces"])]
    apps: Vec<String>,
    /// The Applications with these labels, such as team=shop
    #[arg(short = 'l', long, value_name = "LABELS", value_parser = selector, conflicts_with = "all")]
    selector: Option<String>,
    /// Every Application in the namespace
    #[arg(long)]
    pub(super) all: bool,
    /// In every namespace. That SyncWindow is in the controller's namespace, where tenants cannot lift it
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// How long to wait until the controller has seen it
    #[arg(long, default_value = "2m", value_name = "DURATION", value_parser = poll::duration)]
    pub(crate) timeout: Duration,
}

fn selector(text: &str) -> Result<String, &'static str> {
    parse_selector(text)
        .map(|_| text.to_owned())
        .ok_or("expected labels such as team=shop,tier!=test or 'env in (a,b)'")
}

impl ReachFlags {
    /// Another command for the same Applications, in backticks.
    pub(super) fn command(&self, verb: &str, globals: &Globals) -> String {
        let labels = self.selector.as_ref().map(|labels| format!("-l {}", shell_word(labels)));
        let words = self.apps.iter().cloned().chain(labels).chain(self.all_namespaces.then(|| "-A".to_owned()));
        format!(
            "`{} {verb}{}{}`",
            invocation::name(),
            words.map(|word| format!(" {word}")).collect::<String>(),
            globals.as_flags()
        )
    }
}

pub(super) struct Reach {
    pub(super) any: App,
    pub(super) target: Target,
    labels: Selector,
}

impl Reach {
    /// A name with a typo is an error, because its Application would go on syncing.
    pub(super) async fn find(flags: &ReachFlags, globals: &Globals) -> Result<Self> {
        let any = App::open(globals, "").await?;
        for name in &flags.apps {
            any.named(name).get().await?;
        }
        let selector = flags.selector.as_deref().and_then(parse_selector).unwrap_or_default();
        let target = Target { names: flags.apps.clone(), selector, is_cluster_wide: flags.all_namespaces };
        Ok(Self { any, target, labels: Selector::labels(flags.selector.clone().unwrap_or_default()) })
    }

    pub(super) async fn applications(&self) -> Result<Vec<Application>> {
        let namespace = if self.target.is_cluster_wide { "" } else { &self.any.namespace };
        let mut all = self.any.cluster.typed::<Application>(namespace).list(&self.labels).await?;
        all.retain(|one| {
            self.target.names.is_empty()
                || one.metadata.name.as_ref().is_some_and(|name| self.target.names.contains(name))
        });
        Ok(all)
    }

    /// The namespaces for the SyncWindows. Each controller reads the cluster-wide ones from its own.
    pub(super) fn homes(&self, applications: &[Application]) -> BTreeSet<String> {
        if !self.target.is_cluster_wide {
            return [self.any.namespace.clone()].into();
        }
        let homes: BTreeSet<_> = heartbeats(applications)
            .into_iter()
            .filter_map(|lease| Some(lease.split_once('/')?.0.to_owned()))
            .collect();
        if homes.is_empty() { [installation::NAMESPACE.to_owned()].into() } else { homes }
    }

    /// Waits until each status shows it. A controller that does not run reads the windows before it writes anything.
    pub(super) async fn until_seen(&self, is_seen: impl Fn(&ApplicationStatus) -> bool) -> Result<Vec<Application>> {
        let check = async || {
            let applications = self.applications().await?;
            let behind: Vec<_> = applications
                .iter()
                .filter(|one| one.status.as_ref().is_some_and(|status| !is_seen(status)))
                .cloned()
                .collect();
            let mut stopped = Vec::new();
            for heartbeat in heartbeats(&behind) {
                match Liveness::read(&self.any.cluster, Some(&heartbeat)).await? {
                    liveness if liveness.is_stopped() => stopped.push(liveness),
                    _ => {
                        let names = ksync_plan::abridged(behind.iter().map(|one| self.name_of(one)).collect());
                        return Ok(Check::Waiting(format!("the status of {names} does not show it yet")));
                    }
                }
            }
            stopped.iter().for_each(freshness::warn);
            Ok(Check::Done(applications))
        };
        self.any.poll().expect("the controller", check).await
    }

    pub(super) fn name_of(&self, application: &Application) -> String {
        let namespace = application.metadata.namespace.iter().filter(|_| self.target.is_cluster_wide);
        namespace.chain(&application.metadata.name).cloned().collect::<Vec<_>>().join("/")
    }
}

fn heartbeats(applications: &[Application]) -> BTreeSet<String> {
    applications.iter().filter_map(|one| one.status.as_ref()?.heartbeat.clone()).collect()
}

pub(super) fn is_of(freeze: &Freeze, window: &SyncWindow) -> bool {
    (Some(&freeze.namespace), Some(&freeze.name)) == (window.metadata.namespace.as_ref(), window.metadata.name.as_ref())
}

pub(super) fn describe(window: &SyncWindow) -> String {
    let [name, namespace] =
        [&window.metadata.name, &window.metadata.namespace].map(|part| part.as_deref().unwrap_or_default());
    format!("SyncWindow/{name} in {namespace}")
}

pub(super) fn explain(error: ksync_cluster::Error) -> anyhow::Error {
    if error.is_forbidden() {
        hinted(error, "this needs the role kuvryn-sync-freezer in the SyncWindow's namespace")
    } else {
        error.into()
    }
}
