//! Carries connections between the machine and the cluster's own network.

use std::net::{TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::thread;

use crate::splice::splice;

/// Serves the API server in the background. A socket stays in the network namespace it was made in, so `outside`
/// must be made before this process leaves the machine's.
pub(super) fn start(outside: TcpListener, inside_port: u16) {
    thread::spawn(move || {
        for client in outside.incoming().flatten() {
            thread::spawn(move || {
                TcpStream::connect(("127.0.0.1", inside_port)).map(|server| splice(&client, &server))
            });
        }
    });
}

/// Leads connections to an address inside the cluster to whoever listens on `socket`.
pub(super) fn start_outward(address: (&str, u16), socket: PathBuf) -> std::io::Result<()> {
    let inside = TcpListener::bind(address)?;
    thread::spawn(move || {
        for client in inside.incoming().flatten() {
            let Ok(server) = UnixStream::connect(&socket) else { continue };
            thread::spawn(move || splice(&client, &server));
        }
    });
    Ok(())
}
