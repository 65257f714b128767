//! `ksync console`

pub(crate) mod shared;

use std::io::ErrorKind;

use anyhow::{Context, Result};
use ksync_api::API_VERSION;
use ksync_cluster::Cluster;
use ksync_console::{Options, Server};
use tokio::signal::unix::{SignalKind, signal};

use crate::exit::{Outcome, hinted};
use crate::globals::Globals;
use crate::output::{self, Text};

/// Serve the web console, for you on this machine or for a team, until Ctrl-C
///
/// It reads with your credentials. Only the link that it prints gives access. With -n, it lists that namespace. Without
/// -n, it lists all namespaces, or only the context's namespace if you may not list all. With --listen, people sign in, and
/// each reads and acts with their own rights.
#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    /// The port on 127.0.0.1 [default: any free port]
    #[arg(long, conflicts_with = "listen")]
    port: Option<u16>,
    /// List every namespace, even if -n is set
    #[arg(short = 'A', long, conflicts_with = "listen")]
    all_namespaces: bool,
    /// Offer buttons that approve, roll back, retry, refresh, suspend and freeze; a shared console always has them
    #[arg(long, conflicts_with = "listen")]
    allow_actions: bool,
    #[command(flatten)]
    shared: shared::Flags,
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    if args.shared.is_wanted() {
        return shared::run(args.shared, globals).await;
    }
    let cluster = globals.connect().await?;
    let user = cluster.user_name().await?;
    let is_wide = args.all_namespaces || globals.namespace.is_none() && may_list_all(&cluster).await?;
    let namespace = if is_wide { String::new() } else { globals.namespace(&cluster).to_owned() };
    let place = if is_wide { "all namespaces".to_owned() } else { format!("the namespace {namespace}") };
    let greeting = format!("Showing {place} of {} as {user}. Open this link; Ctrl-C stops.", cluster.server());

    // Each suggested command names its own namespace.
    let mut cluster_only = globals.clone();
    cluster_only.namespace = None;
    let port = args.port.unwrap_or(0);
    let options = Options { namespace, user, flags: cluster_only.as_flags(), allows_actions: args.allow_actions };
    let server = Server::local(cluster, options, port).await.map_err(|error| {
        let message = format!("cannot listen on 127.0.0.1:{port}: {error}");
        match error.kind() {
            ErrorKind::AddrInUse | ErrorKind::PermissionDenied => hinted(message, "choose another --port, or none"),
            _ => anyhow::Error::msg(message),
        }
    })?;
    serve(server, &greeting).await
}

async fn serve(server: Server, greeting: &str) -> Result<Outcome> {
    let mut termination = signal(SignalKind::terminate())?;
    output::say(greeting);
    output::print(Text::from(server.link()?).end())?;
    tokio::select! {
           ended = server.run() => ended.context("the console has stopped")?,
           _ = tokio::signal::ctrl_c() => {}
    _ = termination.recv() => {}
       }
    Ok(Outcome::Fine)
}

async fn may_list_all(cluster: &Cluster) -> Result<bool> {
    let Some(kind) = cluster.kind(API_VERSION, "Application").await? else { return Ok(true) };
    Ok(!cluster.sample_metadata(&kind, "", 1).await.is_err_and(|error| error.is_forbidden()))
}
