//! `ksync controller`

use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use ksync_controller::Options;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use crate::application::poll;
use crate::exit::Outcome;
use crate::globals::Globals;

/// Run the controller, for all namespaces, until it is stopped. RUST_LOG sets how much it logs
#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    /// The service account of Applications that name none, in each one's own namespace
    #[arg(long, value_name = "NAME")]
    default_service_account: Option<String>,
    /// How often to compare every Application with the cluster although no watch has asked for it
    #[arg(long, default_value = "5m", value_name = "DURATION", value_parser = interval)]
    drift_resync_interval: Duration,
    /// Where to keep fetched repositories; one folder for each controller [default: ksync in the user's cache folder]
    #[arg(long, value_name = "FOLDER")]
    cache_dir: Option<PathBuf>,
    /// Handle only what is labelled sync.kuvryn.io/shard=NAME [default: only what has no such label]
    #[arg(long, value_name = "NAME")]
    shard: Option<String>,
}

fn interval(text: &str) -> Result<Duration, String> {
    let interval = poll::duration(text).map_err(|error| error.to_string())?;
    if interval < Duration::from_secs(1) { Err("it must be at least 1s".to_owned()) } else { Ok(interval) }
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("info,kube_client=off"));
    let logger = tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(std::io::stderr);
    logger.with_ansi(std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none()).init();

    let Args { default_service_account, drift_resync_interval, cache_dir, shard } = args;
    let cache_dir = cache_dir.unwrap_or_else(|| default_cache(shard.as_deref()));
    let options = Options { default_service_account, drift_resync_interval, cache_dir, shard };
    let mut terminate = signal(SignalKind::terminate()).context("cannot listen for signals")?;
    tokio::select! {
        ended = ksync_controller::run(globals.connect().await?, options) => ended?,
        _ = terminate.recv() => {}
        _ = tokio::signal::ctrl_c() => {}
    }
    // Returning would wait for every fetch on a blocking thread, however long its remote hangs.
    std::process::exit(0)
}

/// A container has no home to write to, and gets the folder for temporary files.
fn default_cache(shard: Option<&str>) -> PathBuf {
    let in_cluster = std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
    let home = || std::env::home_dir().filter(|_| !in_cluster).map(|home| home.join(".cache"));
    let base = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(home).unwrap_or_else(std::env::temp_dir);
    base.join("ksync").join(shard.map_or("controller".to_owned(), |shard| format!("controller-{shard}")))
}
