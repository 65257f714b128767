//! Git over SSH, to a host whose key is known.

use std::io::{self, Read, Write};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use ksync_api::{Failure, reason};
use ssh2::{Channel, CheckResult, ErrorCode, KnownHostFileKind, MethodType, Session};

use super::transport::{Stream, stream_failure};
use super::{GitAddress, socket};
use crate::http::failed;
use crate::{AllowedHosts, Result, SecretEntries};

const SSH_PORT: u16 = 22;
/// libssh2's codes for a server that rejects the key.
const KEY_REFUSED: [i32; 1] = [-18];

pub(super) fn start(
    program: &str,
    address: &GitAddress,
    secret: &SecretEntries,
    hosts: &AllowedHosts,
    idle_timeout: Duration,
) -> Result<Stream> {
    if secret.name().is_empty() {
        let message = "an ssh address needs spec.git.auth: a Secret with the entries sshPrivateKey and known_hosts";
        return Err(Failure::new(reason::INVALID_CREDENTIALS, message));
    }
    let key = secret.ssh_key().ok_or_else(|| secret.invalid("has no sshPrivateKey, which an ssh address needs"))?;
    let ssh_failed = |error: ssh2::Error| failed(&address.url, error.message());
    let (host, port) = (address.host(), address.url.port().unwrap_or(SSH_PORT));
    let scan = format!("Check the output of `ssh-keyscan -p {port} {host}`, and store it in the entry known_hosts");

    let mut session = Session::new().map_err(ssh_failed)?;
    let known = known_keys(&session, secret.text(&["known_hosts", "knownHosts"]).unwrap_or_default(), host, port);
    if known.is_empty() {
        return Err(secret.invalid(&format!("has no key of this host. {scan}")));
    }
    // The server has several keys, and must present one that is known.
    let algorithms = known.iter().map(|(kind, _)| if *kind == "ssh-rsa" { "rsa-sha2-512,rsa-sha2-256" } else { kind });
    session.method_pref(MethodType::HostKey, &algorithms.collect::<Vec<_>>().join(",")).map_err(ssh_failed)?;
    session.set_timeout(idle_timeout.as_millis() as u32);
    session.set_tcp_stream(socket::connect(address, port, secret, hosts, idle_timeout)?);
    session.handshake().map_err(ssh_failed)?;
    if !session.host_key().is_some_and(|(presented, _)| known.iter().any(|(_, key)| key == presented)) {
        let name = secret.name();
        let message = format!(
            "the host key of {host} is not the one in Secret {name}, so this may be a different server. {scan}"
        );
        return Err(Failure::new(reason::AUTHENTICATION_FAILED, message));
    }

    let user = address.user().unwrap_or_else(|| secret.username().unwrap_or("git").to_owned());
    let passphrase = secret.text(&["passphrase", "password"]);
    let key = format!("{}\n", key.replace("\r\n", "\n"));
    session.userauth_pubkey_memory(&user, None, &key, passphrase).map_err(|error| match error.code() {
        ErrorCode::Session(code) if KEY_REFUSED.contains(&code) => {
            let message = format!("{address} refused the SSH key. Add its public key to the repository's deploy keys");
            Failure::new(reason::AUTHENTICATION_FAILED, message)
        }
        _ => secret.invalid("has an sshPrivateKey that cannot be used. Check the key and the entry passphrase"),
    })?;
    let mut channel = session.channel_session().map_err(ssh_failed)?;
    // git-shell accepts only single quotes around the path, which a general shell quoter does not guarantee.
    channel.exec(&format!("{program} '{}'", address.path.replace('\'', r"'\''"))).map_err(ssh_failed)?;
    Ok(Box::new(Program { channel, address: address.clone(), has_output: false }))
}

/// The keys that a known_hosts file has for a host, each with its type.
fn known_keys<'a>(session: &Session, file: &'a str, host: &str, port: u16) -> Vec<(&'a str, Vec<u8>)> {
    let lines: Vec<Vec<&str>> = file.lines().map(|line| line.split_whitespace().collect()).collect();
    let revoked = |key: &str| lines.iter().any(|words| matches!(words[..], ["@revoked", _, _, own, ..] if own == key));
    let of_host = |words: &Vec<&'a str>| {
        let [hosts, kind, key, ..] = words[..] else { return None };
        let mut known = session.known_hosts().ok()?;
        known.read_str(&format!("{hosts} {kind} {key}"), KnownHostFileKind::OpenSSH).ok()?;
        let decoded = BASE64.decode(key).ok().filter(|_| !revoked(key))?;
        matches!(known.check_port(host, port, &decoded), CheckResult::Match).then_some((kind, decoded))
    };
    lines.iter().filter_map(of_host).collect()
}

struct Program {
    channel: Channel,
    address: GitAddress,
    has_output: bool,
}

impl Read for Program {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.channel.read(buffer)?;
        if count == 0 && !self.has_output {
            let cause = "there is no such repository, or the key may not read it. Check the path";
            return Err(stream_failure(failed(&self.address.url, cause)));
        }
        self.has_output = true;
        Ok(count)
    }
}

impl Write for Program {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.channel.write(bytes)
    }

    // A channel's own flush discards what has been received.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
