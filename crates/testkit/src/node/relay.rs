//! Carries connections from the machine's loopback to the API server.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;

/// Serves in the background. A socket stays in the network namespace it was made in, so `outside` must be made
/// before this process leaves the machine's.
pub(super) fn start(outside: TcpListener, inside_port: u16) {
    thread::spawn(move || {
        for client in outside.incoming().flatten() {
            thread::spawn(move || {
                let Ok(server) = TcpStream::connect(("127.0.0.1", inside_port)) else { return };
                thread::scope(|scope| {
                    scope.spawn(|| pump(&client, &server));
                    pump(&server, &client);
                });
            });
        }
    });
}

fn pump(mut from: &TcpStream, mut to: &TcpStream) {
    let _ = to.set_nodelay(true);
    let _ = std::io::copy(&mut from, &mut to);
    let _ = to.shutdown(Shutdown::Both);
}
