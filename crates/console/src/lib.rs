//! The web console: one person's on loopback, or a team's with sign-in.
//!
//! A page is a function of some feeds, which are reads of the cluster that watches keep fresh. The browser asks for
//! each address twice: as a document, and as a stream that sends the page again whenever it has changed.

mod actions;
mod feed;
mod filter;
mod gate;
mod layout;
mod pages;
mod route;
mod scope;
mod secrecy;
mod serve;
mod shared;
mod sources;

use std::collections::BTreeSet;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use axum::Router;
use ksync_cluster::Cluster;
use parking_lot::Mutex;
use tokio::net::TcpListener;

use self::feed::Feeds;
use self::gate::Gate;
use self::serve::Door;
use self::shared::Shared;
pub use self::shared::{Mapping, OidcOptions, SharedOptions};

#[derive(Default)]
pub struct Options {
    /// Whose resources to list; empty for all that the user may.
    pub namespace: String,
    /// The user's name, according to the API server.
    pub user: String,
    /// What a suggested command needs to reach the same cluster, such as ` --context prod`.
    pub flags: String,
    pub allows_actions: bool,
}

/// What one person sees. Nothing that is read with their rights is kept anywhere else, but see [`sources::ListOf`].
struct Console {
    cluster: Cluster,
    options: Options,
    /// What every path begins with.
    base: String,
    /// Each form has it, and no other site can know it.
    form_token: String,
    is_shared: bool,
    /// Where to look, if they may not list all namespaces.
    namespaces: Mutex<BTreeSet<String>>,
    feeds: Feeds,
}

impl Console {
    fn new(cluster: Cluster, options: Options, base: String, form_token: String) -> Self {
        Self {
            feeds: Feeds::new(&cluster),
            cluster,
            options,
            base,
            form_token,
            is_shared: false,
            namespaces: Mutex::default(),
        }
    }
}

pub struct Server {
    listener: TcpListener,
    door: Door,
}

impl Server {
    /// On loopback. The port is 0 for any that is free.
    pub async fn local(cluster: Cluster, options: Options, port: u16) -> io::Result<Self> {
        let gate = Gate::new()?;
        let console = Console::new(cluster, options, gate.base(), gate::random_token()?);
        Ok(Self {
            listener: TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?,
            door: Door::Local(gate, console.into()),
        })
    }

    pub async fn shared(cluster: Cluster, options: SharedOptions, address: SocketAddr) -> io::Result<Self> {
        Ok(Self {
            listener: TcpListener::bind(address).await?,
            door: Door::Shared(Shared::new(cluster, options)?.into()),
        })
    }

    /// For a local console, the only address that gives access. Whoever has it has the user's rights.
    pub fn link(&self) -> io::Result<String> {
        let base = if let Door::Local(gate, _) = &self.door { gate.base() } else { "/".to_owned() };
        Ok(format!("http://{}{base}", self.listener.local_addr()?))
    }

    /// Serves until the future is dropped.
    pub async fn run(self) -> io::Result<()> {
        let router = Router::new().fallback(serve::answer).with_state(Arc::new(self.door));
        axum::serve(self.listener, router.into_make_service_with_connect_info::<SocketAddr>()).await
    }
}
