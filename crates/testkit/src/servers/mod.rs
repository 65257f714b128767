//! What ksync talks to besides the cluster, on loopback: TLS, sshd, a proxy, a registry, Gitea and a trace collector.
//! Each ends on drop.

mod collector;
mod gitea;
mod proxy;
mod registry;
mod sshd;
mod web;

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;

pub use collector::Collector;
pub use gitea::{Gitea, GiteaUser};
pub use proxy::Proxy;
pub use registry::Registry;
pub use sshd::{SshKey, SshServer};
pub use web::{Reply, Request, WebServer};

/// Hands each connection to a thread of its own.
pub struct Listener {
    address: SocketAddr,
    stopping: Arc<AtomicBool>,
    acceptor: Option<JoinHandle<()>>,
}

impl Listener {
    #[track_caller]
    pub fn start(serve: impl Fn(TcpStream) -> anyhow::Result<()> + Send + Sync + 'static) -> Self {
        let listener = crate::must(TcpListener::bind("127.0.0.1:0").map_err(Into::into));
        let address = crate::must(listener.local_addr().map_err(Into::into));
        let (stopping, serve) = (Arc::new(AtomicBool::new(false)), Arc::new(serve));
        let stop = stopping.clone();
        let acceptor = std::thread::spawn(move || {
            for stream in listener.incoming().take_while(|_| !stop.load(Ordering::SeqCst)).flatten() {
                let serve = serve.clone();
                // The client sees a failure as a closed connection.
                std::thread::spawn(move || serve(stream));
            }
        });
        Self { address, stopping, acceptor: Some(acceptor) }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.stopping.store(true, Ordering::SeqCst);
        // A connection wakes the acceptor.
        if TcpStream::connect(self.address).is_ok() {
            self.acceptor.take().map(JoinHandle::join);
        }
    }
}
