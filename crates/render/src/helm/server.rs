//! An HTTP server on loopback that answers GET requests with JSON, for one run of Helm.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::mpsc;

use axum::Router;
use axum::http::{StatusCode, Uri, header};
use percent_encoding::percent_decode_str;
use serde_json::Value;
use tokio::sync::oneshot;

pub(super) type Response = (StatusCode, Value);

/// An address, and where to send the response.
type Request = (Uri, oneshot::Sender<Response>);

pub(super) struct Server {
    listener: TcpListener,
    address: SocketAddr,
    /// Every path starts with it, so that no other process on the machine can use the server.
    token: String,
}

impl Server {
    pub(super) fn bind() -> io::Result<Self> {
        let mut token = [0; 16];
        getrandom::fill(&mut token).map_err(|error| io::Error::other(error.to_string()))?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        Ok(Self { address: listener.local_addr()?, listener, token: hex::encode(token) })
    }

    pub(super) fn port(&self) -> u16 {
        self.address.port()
    }

    pub(super) fn url(&self) -> String {
        format!("http://{}/{}", self.address, self.token)
    }

    /// Serves while `work` runs. `respond` gets the path segments after the token. It runs outside the async runtime,
    /// so it may block.
    pub(super) fn serve_during<T>(
        self,
        respond: impl Fn(&[&str]) -> Response + Send,
        work: impl FnOnce() -> T,
    ) -> io::Result<T> {
        let (sender, requests) = mpsc::channel::<Request>();
        std::thread::scope(|scope| {
            // Inside the scope, so that a panic in `work` stops the server too.
            let (stop, stopped) = oneshot::channel::<()>();
            let server = scope.spawn(|| self.serve(sender, stopped));
            scope.spawn(move || {
                for (uri, reply) in requests {
                    let segments = uri.path().split('/').skip(2);
                    let segments: Vec<_> = segments.map(|text| percent_decode_str(text).decode_utf8_lossy()).collect();
                    let _ = reply.send(respond(&segments.iter().map(|text| &**text).collect::<Vec<_>>()));
                }
            });
            let output = work();
            drop(stop);
            server.join().map_err(|_| io::Error::other("the server failed"))?.map(|()| output)
        })
    }

    fn serve(self, requests: mpsc::Sender<Request>, stopped: oneshot::Receiver<()>) -> io::Result<()> {
        let forward = move |uri: Uri| async move {
            let (reply, response) = oneshot::channel();
            let _ = requests.send((uri, reply));
            let (status, body) = response.await.unwrap_or((StatusCode::INTERNAL_SERVER_ERROR, Value::Null));
            (status, [(header::CONTENT_TYPE, "application/json")], body.to_string())
        };
        let router = Router::new().route(&format!("/{}/{{*path}}", self.token), axum::routing::get(forward));
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            tokio::select! {
                result = axum::serve(tokio::net::TcpListener::from_std(self.listener)?, router) => result,
                _ = stopped => Ok(()),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::TcpStream;

    use super::*;

    #[test]
    fn only_a_get_with_the_token_is_answered_and_an_idle_connection_does_not_delay_the_end() {
        let server = Server::bind().unwrap();
        let (address, token) = (server.address, server.token.clone());
        let send = |request: String| {
            let (mut stream, mut response) = (TcpStream::connect(address).unwrap(), String::new());
            write!(stream, "{request} HTTP/1.0\r\n\r\n").unwrap();
            stream.read_to_string(&mut response).unwrap();
            response
        };
        let _idle = TcpStream::connect(address).unwrap();
        let requests =
            [format!("GET /{token}/api/a%3Ab?timeout=32s"), format!("DELETE /{token}/api"), "GET /other/api".into()];
        let echo = |segments: &[&str]| (StatusCode::OK, segments.into());
        let [get, delete, other] = server.serve_during(echo, || requests.map(send)).unwrap();
        assert!(get.starts_with("HTTP/1.0 200") && get.ends_with(r#"["api","a:b"]"#), "{get}");
        assert!(delete.starts_with("HTTP/1.0 405"), "{delete}");
        assert!(other.starts_with("HTTP/1.0 404"), "{other}");
    }
}
