//! TCP connections, direct or through the Secret's proxy, and git's own protocol over them.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use ureq::{Proxy, ProxyProtocol};

use super::GitAddress;
use super::transport::Stream;
use crate::credentials::basic;
use crate::http::{CONNECT_TIMEOUT, failed, not_allowed};
use crate::{AllowedHosts, Result, SecretEntries};

const GIT_PORT: u16 = 9418;
const MAX_PROXY_RESPONSE_BYTES: usize = 16 << 10;

pub(super) fn start(
    program: &str,
    address: &GitAddress,
    secret: &SecretEntries,
    hosts: &AllowedHosts,
    idle_timeout: Duration,
) -> Result<Stream> {
    let mut stream = connect(address, address.url.port().unwrap_or(GIT_PORT), secret, hosts, idle_timeout)?;
    let request = format!("{program} {}\0host={}\0", address.path, address.host());
    write!(stream, "{:04x}{request}", request.len() + 4).map_err(|error| failed(&address.url, &error.to_string()))?;
    Ok(Box::new(stream))
}

/// `idle_timeout` is the longest wait for one read or write.
pub(super) fn connect(
    address: &GitAddress,
    port: u16,
    secret: &SecretEntries,
    hosts: &AllowedHosts,
    idle_timeout: Duration,
) -> Result<TcpStream> {
    let host = address.url.host_str().unwrap_or_default();
    hosts.check(host, port).map_err(|refused| not_allowed(&address.url, refused))?;
    let connected = match secret.proxy(hosts)? {
        Some(proxy) if proxy.protocol() != ProxyProtocol::Http => {
            return Err(secret.invalid("has a proxy that cannot carry ssh or git. Use an http:// proxy"));
        }
        Some(proxy) => tunnel(&proxy, &format!("{host}:{port}"), hosts, idle_timeout),
        None => dial(address.host(), port, hosts, idle_timeout),
    };
    connected.map_err(|error| match error.downcast() {
        Ok(refused) => not_allowed(&address.url, refused),
        Err(error) => failed(&address.url, &format!("{error}. Check the address, and that the server is up")),
    })
}

fn dial(host: &str, port: u16, hosts: &AllowedHosts, idle_timeout: Duration) -> io::Result<TcpStream> {
    let candidates: Vec<_> = (host, port).to_socket_addrs()?.collect();
    hosts.check_resolved(host, &candidates).map_err(io::Error::other)?;
    let mut connected = Err(io::ErrorKind::NotFound.into());
    for candidate in candidates {
        connected = connected.or_else(|_| TcpStream::connect_timeout(&candidate, CONNECT_TIMEOUT));
    }
    let stream = connected?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(idle_timeout))?;
    stream.set_write_timeout(Some(idle_timeout))?;
    Ok(stream)
}

fn tunnel(proxy: &Proxy, target: &str, hosts: &AllowedHosts, idle_timeout: Duration) -> io::Result<TcpStream> {
    let mut stream = dial(proxy.host(), proxy.port(), hosts, idle_timeout)?;
    let login = proxy.username().map(|user| basic(user, proxy.password().unwrap_or_default()));
    let login = login.map(|login| format!("Proxy-Authorization: {login}\r\n")).unwrap_or_default();
    stream.write_all(format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{login}\r\n").as_bytes())?;
    match read_status(&mut stream)? {
        200 => Ok(stream),
        status => Err(io::Error::other(format!("the proxy answered {status}"))),
    }
}

/// Reads the proxy's response byte by byte, because the SSH server's greeting may follow it directly. libssh2 must
/// read that from the socket itself, and the CONNECT clients of hyper and ureq would consume it.
fn read_status(stream: &mut impl Read) -> io::Result<u16> {
    let mut head = Vec::new();
    while head.len() < MAX_PROXY_RESPONSE_BYTES {
        let mut byte = [0];
        stream.read_exact(&mut byte)?;
        head.extend(byte);
        let mut headers = [httparse::EMPTY_HEADER; 100];
        let mut response = httparse::Response::new(&mut headers);
        let not_http = |_| io::Error::other("the proxy's response is not HTTP");
        if byte == *b"\n" && response.parse(&head).map_err(not_http)?.is_complete() {
            return Ok(response.code.unwrap_or_default());
        }
    }
    Err(io::Error::other("the proxy's response is too long"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_follows_the_proxys_response_stays_unread() {
        for (head, status) in [("HTTP/1.0 200 OK\r\nVia: a\r\n\r\n", 200), ("HTTP/1.1 407\r\n\r\n", 407)] {
            let all = format!("{head}SSH-2.0");
            let mut stream = all.as_bytes();
            assert_eq!((read_status(&mut stream).unwrap(), stream), (status, &b"SSH-2.0"[..]));
        }
        assert!(read_status(&mut &b"SSH-2.0 200\r\n"[..]).unwrap_err().to_string().contains("not HTTP"));
    }
}
