//! TCP connections, direct or through the Secret's proxy, and git's own protocol over them.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use ureq::{Proxy, ProxyProtocol};

use super::GitAddress;
use super::transport::Stream;
use crate::credentials::basic;
use crate::http::{CONNECT_TIMEOUT, failed};
use crate::{Result, SecretEntries};

const GIT_PORT: u16 = 9418;
const MAX_PROXY_ANSWER: usize = 16 << 10;

pub(super) fn upload_pack(address: &GitAddress, secret: &SecretEntries, patience: Duration) -> Result<Stream> {
    let mut stream = connect(address, address.url.port().unwrap_or(GIT_PORT), secret, patience)?;
    let request = format!("git-upload-pack {}\0host={}\0", address.path, address.host());
    write!(stream, "{:04x}{request}", request.len() + 4).map_err(|error| failed(&address.url, &error.to_string()))?;
    Ok(Box::new(stream))
}

/// `patience` is how long the other side may be silent.
pub(super) fn connect(
    address: &GitAddress,
    port: u16,
    secret: &SecretEntries,
    patience: Duration,
) -> Result<TcpStream> {
    let connected = match secret.proxy()? {
        Some(proxy) if proxy.protocol() != ProxyProtocol::Http => {
            return Err(secret.invalid("has a proxy that cannot carry ssh or git. Use an http:// proxy"));
        }
        Some(proxy) => tunnel(&proxy, &format!("{}:{port}", address.url.host_str().unwrap_or_default()), patience),
        None => dial(address.host(), port, patience),
    };
    connected.map_err(|error| failed(&address.url, &format!("{error}. Check the address, and that the server is up")))
}

fn dial(host: &str, port: u16, patience: Duration) -> io::Result<TcpStream> {
    let mut connected = Err(io::ErrorKind::NotFound.into());
    for candidate in (host, port).to_socket_addrs()? {
        connected = connected.or_else(|_| TcpStream::connect_timeout(&candidate, CONNECT_TIMEOUT));
    }
    let stream = connected?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(patience))?;
    stream.set_write_timeout(Some(patience))?;
    Ok(stream)
}

fn tunnel(proxy: &Proxy, target: &str, patience: Duration) -> io::Result<TcpStream> {
    let mut stream = dial(proxy.host(), proxy.port(), patience)?;
    let login = proxy.username().map(|user| basic(user, proxy.password().unwrap_or_default()));
    let login = login.map(|login| format!("Proxy-Authorization: {login}\r\n")).unwrap_or_default();
    stream.write_all(format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{login}\r\n").as_bytes())?;
    // Byte by byte, because what follows the answer is the server's.
    let mut answer = Vec::new();
    while !answer.ends_with(b"\r\n\r\n") && answer.len() < MAX_PROXY_ANSWER {
        let mut byte = [0];
        stream.read_exact(&mut byte)?;
        answer.extend(byte);
    }
    match String::from_utf8_lossy(&answer).split(' ').nth(1).and_then(|code| code.parse().ok()) {
        Some(200u16) => Ok(stream),
        code => Err(io::Error::other(format!("the proxy answered {}", code.unwrap_or_default()))),
    }
}
