//! `ksync console`

use std::io::ErrorKind;

use anyhow::{Context, Result};
use ksync_api::API_VERSION;
use ksync_cluster::Cluster;
use ksync_console::{Options, Server};

use crate::exit::{Outcome, hinted};
use crate::globals::Globals;
use crate::output::{self, Text};

/// Serve a read-only web console on this machine, until Ctrl-C
///
/// It reads with your credentials. Only the link that it prints gives access. With -n, it lists that namespace. Without
/// -n, it lists all namespaces, or only the context's namespace if you may not list all.
#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    /// The port on 127.0.0.1 [default: any free port]
    #[arg(long)]
    port: Option<u16>,
    /// List every namespace, even if -n is set
    #[arg(short = 'A', long)]
    all_namespaces: bool,
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Outcome> {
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
    let options = Options { port, namespace, user, flags: cluster_only.as_flags() };
    let server = Server::bind(cluster, options).await.map_err(|error| {
        let message = format!("cannot listen on 127.0.0.1:{port}: {error}");
        match error.kind() {
            ErrorKind::AddrInUse | ErrorKind::PermissionDenied => hinted(message, "choose another --port, or none"),
            _ => anyhow::Error::msg(message),
        }
    })?;
    output::say(greeting);
    output::print(Text::from(server.link()?).end())?;
    tokio::select! {
        ended = server.run() => ended.context("the console has stopped")?,
        _ = tokio::signal::ctrl_c() => {}
    }
    Ok(Outcome::Fine)
}

async fn may_list_all(cluster: &Cluster) -> Result<bool> {
    let Some(kind) = cluster.kind(API_VERSION, "Application").await? else { return Ok(true) };
    Ok(!cluster.sample_metadata(&kind, "", 1).await.is_err_and(|error| error.is_forbidden()))
}
