//! An HTTP proxy that opens tunnels, to loopback only.

use std::io::{self, BufReader, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::Arc;

use anyhow::ensure;
use parking_lot::Mutex;

use super::{Listener, Request};

pub struct Proxy {
    listener: Listener,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Proxy {
    pub fn start() -> Self {
        let requests = Arc::<Mutex<Vec<Request>>>::default();
        let log = requests.clone();
        let listener = Listener::start(move |client| {
            let mut from_client = BufReader::new(&client);
            let request = Request::read(&mut from_client)?;
            let target: SocketAddr = request.target.parse()?;
            ensure!(request.method == "CONNECT" && target.ip().is_loopback(), "only tunnels to loopback are opened");
            log.lock().push(request);
            let server = TcpStream::connect(target)?;
            (&client).write_all(b"HTTP/1.1 200 Connection established\r\n\r\n")?;
            std::thread::scope(|scope| {
                scope.spawn(|| (io::copy(&mut &server, &mut &client), client.shutdown(Shutdown::Write)));
                let _ = (io::copy(&mut from_client, &mut &server), server.shutdown(Shutdown::Write));
            });
            Ok(())
        });
        Self { listener, requests }
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address()
    }

    /// The `CONNECT` requests so far.
    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().clone()
    }
}
