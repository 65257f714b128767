//! Git behind OpenSSH's server.

use std::process::Command;

use ksync_api::reason;
use ksync_testkit::servers::{Proxy, SshKey, SshServer};

use crate::{anonymous, assert_fails, fetch_head, mirror, repository, secret};

#[test]
fn each_kind_of_key_works_with_each_kind_of_known_host() {
    let (git, commit) = repository();
    let keys = [("ed25519", ""), ("ecdsa", ""), ("rsa", ""), ("ed25519", "open sesame")];
    let keys = keys.map(|(kind, passphrase)| (kind, passphrase, SshKey::new(kind, passphrase)));
    let server = SshServer::start(&keys.each_ref().map(|(.., key)| key));
    for (kind, passphrase, key) in &keys {
        let known = server.known_host(kind);
        let secret = secret(&[("sshPrivateKey", &key.private()), ("passphrase", passphrase), ("known_hosts", &known)]);
        assert_eq!(fetch_head(&server.url(git.path()), &secret), Ok(commit.clone()), "{kind} {passphrase}");
    }
}

#[test]
fn later_commits_arrive_through_a_proxy_and_with_hashed_host_names() {
    let ((git, _), key, proxy) = (repository(), SshKey::new("ed25519", ""), Proxy::start());
    let server = SshServer::start(&[&key]);
    let file = key.path().with_file_name("known_hosts");
    std::fs::write(&file, format!("# comment\n{}", server.known_host("ed25519"))).unwrap();
    assert!(Command::new(SshKey::program()).arg("-Hf").arg(&file).output().unwrap().status.success());
    let (known, address) = (std::fs::read_to_string(file).unwrap(), format!("http://{}", proxy.address()));
    let secret = secret(&[("identity", &key.private()), ("known_hosts", &known), ("proxy", &address)]);

    let (mirror, _cache) = mirror(&server.url(git.path()));
    assert!(mirror.fetch(&secret).unwrap());
    assert!(!mirror.fetch(&secret).unwrap());
    let commit = git.write("a", "2").commit("Change a");
    assert!(mirror.fetch(&secret).unwrap());
    assert_eq!((mirror.resolve(None).unwrap().id, proxy.requests().len()), (commit, 3));
}

#[test]
fn a_host_must_be_known_and_show_its_known_key() {
    let ((git, _), key) = (repository(), SshKey::new("ed25519", ""));
    let server = SshServer::start(&[&key]);
    let url = server.url(git.path());
    let fetch = |known: &str| fetch_head(&url, &secret(&[("sshPrivateKey", &key.private()), ("known_hosts", known)]));
    let right = server.known_host("ed25519");
    for known in [String::new(), right.replace(&server.host(), "example.com"), format!("{right}@revoked {right}")] {
        assert_fails(fetch(&known), reason::INVALID_CREDENTIALS, "ssh-keyscan");
    }
    assert_fails(
        fetch(&format!("{} {}", server.host(), key.public())),
        reason::AUTHENTICATION_FAILED,
        "a different server",
    );
    assert_fails(fetch_head(&url, &anonymous()), reason::INVALID_CREDENTIALS, "spec.git.auth");
}

#[test]
fn a_wrong_key_passphrase_or_path_is_told_apart() {
    let ((git, _), key, stranger) = (repository(), SshKey::new("ed25519", "right"), SshKey::new("ed25519", ""));
    let server = SshServer::start(&[&key]);
    let fetch = |path: &str, key: &SshKey, passphrase: &str| {
        let known = server.known_host("ed25519");
        let secret = secret(&[("sshPrivateKey", &key.private()), ("passphrase", passphrase), ("known_hosts", &known)]);
        fetch_head(&format!("{}{path}", server.url(git.path())), &secret)
    };
    assert_fails(fetch("", &stranger, ""), reason::AUTHENTICATION_FAILED, "refused the SSH key");
    assert_fails(fetch("", &key, "wrong"), reason::INVALID_CREDENTIALS, "passphrase");
    assert_fails(fetch("/it's not here", &key, "right"), reason::FETCH_FAILED, "no such repository");
}
