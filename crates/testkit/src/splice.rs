//! Joins two connections.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::path::Path;

/// Leads connections to a new socket to a server, for as long as that listens.
pub(crate) fn forward(socket: &Path, address: String) -> std::io::Result<()> {
    let listener = UnixListener::bind(socket)?;
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let Ok(server) = TcpStream::connect(&address) else { break };
            std::thread::spawn(move || splice(&client, &server));
        }
    });
    Ok(())
}

/// Copies both ways until either side ends.
pub(crate) fn splice<A: AsFd + Sync, B: AsFd + Sync>(one: &A, other: &B)
where
    for<'a> &'a A: Read + Write,
    for<'a> &'a B: Read + Write,
{
    std::thread::scope(|scope| {
        scope.spawn(|| pump(one, other));
        pump(other, one);
    });
}

fn pump(mut from: impl Read, mut to: impl Write + AsFd) {
    // Fails for a socket that is not TCP, which has no delay to turn off.
    let _ = rustix::net::sockopt::set_tcp_nodelay(&to, true);
    let _ = std::io::copy(&mut from, &mut to);
    let _ = rustix::net::shutdown(&to, rustix::net::Shutdown::Both);
}
