//! The read-only web console.
//!
//! A page is a function of some feeds, which are reads of the cluster that watches keep fresh. The browser asks for
//! each address twice: as a document, and as a stream that sends the page again whenever it has changed.

mod feed;
mod filter;
mod gate;
mod layout;
mod pages;
mod route;
mod secrecy;
mod serve;
mod sources;

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;

use axum::Router;
use ksync_api::{Application, Repository};
use ksync_cluster::Cluster;
use tokio::net::TcpListener;

use self::feed::Feeds;
use self::gate::Gate;
use self::sources::{DetailOf, GraphOf, InspectionOf, ListOf};
use crate::sources::HeartbeatOf;

pub struct Options {
    /// On loopback; 0 for any that is free.
    pub port: u16,
    /// Whose Applications and Repositories to list; empty for all.
    pub namespace: String,
    /// The caller's user name, according to the API server.
    pub user: String,
    /// What a suggested command needs to reach the same cluster, such as ` --context prod`.
    pub flags: String,
}

struct Console {
    cluster: Cluster,
    options: Options,
    gate: Gate,
    applications: Feeds<ListOf<Application>>,
    repositories: Feeds<ListOf<Repository>>,
    details: Feeds<DetailOf>,
    graphs: Feeds<GraphOf>,
    heartbeats: Feeds<HeartbeatOf>,
    inspections: Feeds<InspectionOf>,
}

pub struct Server {
    listener: TcpListener,
    console: Console,
}

impl Server {
    pub async fn bind(cluster: Cluster, options: Options) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, options.port)).await?;
        let console = Console {
            gate: Gate::new()?,
            applications: Feeds::new(&cluster),
            repositories: Feeds::new(&cluster),
            details: Feeds::new(&cluster),
            graphs: Feeds::new(&cluster),
            heartbeats: Feeds::new(&cluster),
            inspections: Feeds::new(&cluster),
            cluster,
            options,
        };
        Ok(Self { listener, console })
    }

    /// The only address that gives access. Whoever has it reads with the caller's rights.
    pub fn link(&self) -> io::Result<String> {
        Ok(format!("http://{}{}", self.listener.local_addr()?, self.console.gate.base()))
    }

    /// Serves until the future is dropped.
    pub async fn run(self) -> io::Result<()> {
        axum::serve(self.listener, Router::new().fallback(serve::answer).with_state(Arc::new(self.console))).await
    }
}
