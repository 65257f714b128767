//! A proxy that puts the API server at a distance.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::Value;

use super::Cluster;
use crate::must;
use crate::servers::Listener;

pub struct DelayProxy {
    kubeconfig: tempfile::NamedTempFile,
    _listener: Listener,
}

impl Cluster {
    /// A proxy whose clients act as `user`, and wait `delay` longer for each round trip.
    #[track_caller]
    pub fn delay_proxy(&self, user: &str, delay: Duration) -> DelayProxy {
        must(DelayProxy::start(self.kubeconfig_for(user), delay))
    }
}

impl DelayProxy {
    fn start(original: PathBuf, delay: Duration) -> Result<Self> {
        let mut config: Value = serde_json::from_slice(&std::fs::read(original)?)?;
        let address = &mut config["clusters"][0]["cluster"]["server"];
        let server =
            address.as_str().and_then(|url| url.strip_prefix("https://")).context("it has no server")?.to_owned();
        let listener = Listener::start(move |client| {
            let server = TcpStream::connect(&server)?;
            [&client, &server].iter().try_for_each(|stream| stream.set_nodelay(true))?;
            std::thread::scope(|scope| {
                scope.spawn(|| pass_on(&client, &server, delay / 2));
                pass_on(&server, &client, delay / 2);
            });
            Ok(())
        });
        *address = format!("https://{}", listener.address()).into();
        let mut kubeconfig = tempfile::NamedTempFile::new()?;
        write!(kubeconfig, "{config}")?;
        Ok(Self { kubeconfig, _listener: listener })
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.kubeconfig.path().to_owned()
    }
}

/// It reads on while it waits, so that the delay does not limit the bandwidth.
fn pass_on(mut from: &TcpStream, mut to: &TcpStream, delay: Duration) {
    let (sender, receiver) = mpsc::channel::<(Instant, Vec<u8>)>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let _ = receiver.into_iter().try_for_each(|(due, bytes)| {
                std::thread::sleep(due.saturating_duration_since(Instant::now()));
                to.write_all(&bytes)
            });
            let _ = to.shutdown(Shutdown::Both);
        });
        let (mut buffer, sender) = (vec![0; 64 << 10], sender);
        while let Ok(count @ 1..) = from.read(&mut buffer)
            && sender.send((Instant::now() + delay, buffer[..count].to_vec())).is_ok()
        {}
    });
}
