//! An HTTP server for callers who may be hostile: bounded in threads, connections, memory and time.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::net::IpAddr;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

const MOST_CONNECTIONS: usize = 256;
/// For the one request of a connection, from its first byte to the answer's last.
const DEADLINE: Duration = Duration::from_secs(10);
const BUFFER_BYTES: usize = 32 << 10;
const AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(50);

/// Serves on a thread of its own, so that a flood takes no turns from the reconciles or from renewing the lease.
pub(super) fn start<Answer: Future<Output = Response<String>> + Send + 'static>(
    listener: std::net::TcpListener,
    answer: impl Fn(Request<Incoming>) -> Answer + Clone + Send + Sync + 'static,
) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    listener.set_nonblocking(true)?;
    let listener = {
        let _entered = runtime.enter();
        TcpListener::from_std(listener)?
    };
    let serve = async move {
        let mut open: Vec<(IpAddr, JoinHandle<()>)> = Vec::new();
        loop {
            let Ok((stream, peer)) = listener.accept().await else {
                tokio::time::sleep(AFTER_FAILED_ACCEPT).await;
                continue;
            };
            open.retain(|(_, task)| !task.is_finished());
            // Turning the newcomer away would let idle connections lock everyone out.
            if open.len() >= MOST_CONNECTIONS {
                open.remove(to_evict(open.iter().map(|(peer, _)| *peer))).1.abort();
            }
            let answer = answer.clone();
            let service = service_fn(move |request| {
                let answering = answer(request);
                async { Ok::<_, Infallible>(answering.await) }
            });
            let connection = http1::Builder::new()
                .keep_alive(false)
                .half_close(true)
                .max_buf_size(BUFFER_BYTES)
                .serve_connection(TokioIo::new(stream), service);
            open.push((peer.ip(), tokio::spawn(async { drop(tokio::time::timeout(DEADLINE, connection).await) })));
            // Or a stream of newcomers would displace connections that have not had a turn yet.
            tokio::task::yield_now().await;
        }
    };
    std::thread::Builder::new().name("push-webhooks".to_owned()).spawn(move || runtime.block_on(serve)).map(drop)
}

/// The oldest connection of the peer that has the most. `peers` has one item for each, oldest first.
fn to_evict(peers: impl Iterator<Item = IpAddr>) -> usize {
    let mut counts = HashMap::new();
    for (index, peer) in peers.enumerate() {
        counts.entry(peer).or_insert((0, std::cmp::Reverse(index))).0 += 1;
    }
    counts.into_values().max().map_or(0, |(_, oldest)| oldest.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_peer_with_the_most_connections_loses_its_oldest() {
        let evicted = |peers: &[u8]| to_evict(peers.iter().map(|last| IpAddr::from([192, 0, 2, *last])));
        assert_eq!([evicted(&[1, 2, 3, 2]), evicted(&[3, 2, 1]), evicted(&[1, 1, 1])], [1, 0, 0]);
    }
}
