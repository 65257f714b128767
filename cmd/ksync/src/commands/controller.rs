//! `ksync controller`

use std::net::SocketAddr;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use etcetera::BaseStrategy;
use ksync_controller::Options;
use ksync_source::AllowedHosts;
use tokio::signal::unix::{SignalKind, signal};

use crate::application::poll;
use crate::exit::{self, Outcome, hinted};
use crate::globals::Globals;
use crate::local::ProgramsFlag;
use crate::telemetry::{LogFormat, Telemetry};

/// Run the controller, for all namespaces, until it is stopped. It keeps its keys in the namespace of -n. RUST_LOG sets how much it logs
#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    /// The service account of Applications that name none, in each one's own namespace
    #[arg(long, value_name = "NAME")]
    default_service_account: Option<String>,
    /// How often to compare every Application with the cluster although no watch has asked for it
    #[arg(long, default_value = "5m", value_name = "DURATION", value_parser = interval)]
    drift_resync_interval: Duration,
    /// How long to keep the Revisions of a deleted Application, so that it can be restored or created again
    #[arg(long, default_value = "720h", value_name = "DURATION", value_parser = interval)]
    history_retention: Duration,
    /// Where to keep fetched repositories; one folder for each controller [default: ksync in the user's cache folder]
    #[arg(long, value_name = "FOLDER")]
    cache_dir: Option<PathBuf>,
    /// Handle only what is labelled sync.kuvryn.io/shard=NAME [default: only what has no such label]
    #[arg(long, value_name = "NAME")]
    shard: Option<String>,
    /// Work only while holding a Lease in the namespace of -n, so that several controllers can stand by for each other
    #[arg(long, num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true", value_name = "BOOL")]
    leader_elect: Option<bool>,
    /// Where to serve /healthz and /readyz, such as :8081; 0 for nowhere
    #[arg(long, default_value = "0", value_name = "ADDRESS", value_parser = address)]
    health_probe_bind_address: Address,
    /// Where to serve /metrics, such as :8080; 0 for nowhere
    #[arg(long, default_value = "0", value_name = "ADDRESS", value_parser = address)]
    metrics_bind_address: Address,
    /// Whether /metrics has series for each Application. Unless it is on loopback, they need the metrics token
    #[arg(long, num_args = 0..=1, require_equals = true, default_value = "true", default_missing_value = "true", value_name = "BOOL")]
    application_metrics: Option<bool>,
    /// Where to take push webhooks, such as :9292; 0 for nowhere
    #[arg(long, default_value = "0", value_name = "ADDRESS", value_parser = address)]
    webhook_bind_address: Address,
    /// The hosts that git remotes, chart repositories, registries and notification sinks may name, such as
    /// github.com,*.example.com,10.0.0.0/8. The word public stands for every host on the internet. Link-local addresses are refused unless they are listed themselves
    #[arg(long, default_value = "*", value_name = "PATTERNS")]
    allowed_hosts: AllowedHosts,
    /// The address of the shared console, for links in notifications and commit statuses
    #[arg(long, value_name = "URL", value_parser = web_address)]
    console_url: Option<String>,
    #[command(flatten)]
    programs: ProgramsFlag,
    /// How to write the log
    #[arg(long, default_value = "text", value_name = "FORMAT")]
    log_format: LogFormat,
    /// How often each watch is started again, and checked against a list if it was silent
    #[arg(long, default_value = "30s", value_name = "DURATION", value_parser = interval)]
    watch_check_interval: Duration,
}

/// `None` for a listener that is off.
#[derive(Clone, Debug)]
struct Address(Option<SocketAddr>);

fn address(text: &str) -> Result<Address, String> {
    if text == "0" {
        return Ok(Address(None));
    }
    // A Pod in an IPv6 cluster may have no other address at which it can be probed.
    let is_ipv6 = std::env::var("KUBERNETES_SERVICE_HOST").is_ok_and(|host| host.contains(':'));
    let any = if is_ipv6 { "[::]" } else { "0.0.0.0" };
    let whole =
        if text.starts_with(':') { format!("{any}{text}") } else { text.replacen("localhost:", "127.0.0.1:", 1) };
    whole.parse().map(|address| Address(Some(address))).map_err(|_| "write :PORT, IP:PORT, or 0".to_owned())
}

fn interval(text: &str) -> Result<Duration, String> {
    let interval = poll::duration(text).map_err(|error| error.to_string())?;
    if interval < Duration::from_secs(1) { Err("it must be at least 1s".to_owned()) } else { Ok(interval) }
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    let telemetry = Telemetry::start(args.log_format)?;
    let cluster = globals.connect().await?;
    let options = Options {
        default_service_account: args.default_service_account,
        drift_resync_interval: args.drift_resync_interval,
        history_retention: args.history_retention,
        cache_dir: args.cache_dir.unwrap_or_else(|| default_cache(args.shard.as_deref())),
        shard: args.shard,
        watch_check_interval: args.watch_check_interval,
        health_probe_address: args.health_probe_bind_address.0,
        metrics_address: args.metrics_bind_address.0,
        has_application_metrics: args.application_metrics == Some(true),
        webhook_address: args.webhook_bind_address.0,
        allowed_hosts: args.allowed_hosts,
        console_url: args.console_url,
        programs: args.programs.read()?,
        namespace: globals.namespace(&cluster).to_owned(),
        elects_leader: args.leader_elect == Some(true),
    };
    check_cache(&options.cache_dir)?;
    let mut terminate = signal(SignalKind::terminate()).context("cannot listen for signals")?;
    let stop = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = tokio::signal::ctrl_c() => {}
        }
    };
    let ended = ksync_controller::run(cluster, options, stop).await;
    telemetry.finish();
    // Returning would wait for every fetch on a blocking thread, however long its remote hangs.
    std::process::exit(exit::report(ended.map(|()| Outcome::Fine).map_err(Into::into)).into())
}

/// Before it stands by: a replica that passed for ready would replace a working one, and fail only as the leader.
fn check_cache(folder: &Path) -> Result<()> {
    let probe = folder.join(format!("probe-{}", std::process::id()));
    let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder);
    made.and_then(|()| std::fs::write(&probe, "ksync")).and_then(|()| std::fs::remove_file(&probe)).map_err(|cause| {
        hinted(
            format!("cannot use {} as the cache: {cause}", folder.display()),
            "in a Pod, mount a writable volume such as an emptyDir at /tmp; or choose another folder with --cache-dir",
        )
    })
}

/// A container has no home to write to, and gets the folder for temporary files.
fn default_cache(shard: Option<&str>) -> PathBuf {
    let has_cache =
        std::env::var_os("KUBERNETES_SERVICE_HOST").is_none() || std::env::var_os("XDG_CACHE_HOME").is_some();
    let folders = etcetera::choose_base_strategy().ok().filter(|_| has_cache);
    let base = folders.map_or_else(std::env::temp_dir, |folders| folders.cache_dir());
    base.join("ksync").join(shard.map_or("controller".to_owned(), |shard| format!("controller-{shard}")))
}

fn web_address(text: &str) -> Result<String, &'static str> {
    let url =
        url::Url::parse(text).ok().filter(|url| ["https", "http"].contains(&url.scheme()) && url.query().is_none());
    url.map(|url| format!("{}/", url.as_str().trim_end_matches('/')))
        .ok_or("expected an address such as https://ksync.example.com")
}
