//! Signed commits. The files in `openpgp/` are commits that GnuPG 2.2 signed, and the public keys.

use std::path::Path;

use ksync_api::{Failure, reason};
use ksync_testkit::GitRepo;
use ksync_testkit::servers::SshKey;

use crate::{anonymous, assert_fails, mirror, repository, secret};

fn verify(git: &GitRepo, commit: &str, keys: &str) -> Result<(), Failure> {
    let (mirror, _cache) = mirror(&git.url());
    mirror.fetch(&anonymous())?;
    mirror.verify(commit, &secret(&[("keys", keys)]))
}

/// Makes the text of a commit object the tip of `main`.
fn store(git: &GitRepo, object: &str) -> String {
    git.git(["hash-object", "-w", "-t", "tree", "/dev/null"]);
    let commit = git.write("object", object).git(["hash-object", "-w", "-t", "commit", "object"]);
    git.git(["update-ref", "refs/heads/main", &commit]);
    commit
}

fn fixture(name: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/openpgp").join(name)).unwrap()
}

#[test]
fn only_a_commit_signed_by_a_trusted_ssh_key_passes() {
    let (git, unsigned) = repository();
    git.git(["config", "gpg.format", "ssh"]);
    git.git(["config", "gpg.ssh.program", SshKey::program().to_str().unwrap()]);
    let stranger = SshKey::new("ed25519", "").public();
    for kind in ["ed25519", "ecdsa", "rsa"] {
        let key = SshKey::new(kind, "");
        git.git(["commit", "--allow-empty", "--message", "Signed", &format!("--gpg-sign={}", key.path().display())]);
        let (commit, public) = (git.git(["rev-parse", "HEAD"]), key.public());
        verify(&git, &commit, &format!("{stranger}{public}")).unwrap();
        verify(&git, &commit, &format!("me@example.com namespaces=\"git\" {public}")).unwrap();
        assert_fails(verify(&git, &commit, &format!("{stranger}# {public}")), reason::UNTRUSTED_COMMIT, "key SHA256:");
        assert_fails(verify(&git, &unsigned, &public), reason::UNTRUSTED_COMMIT, "is not signed");

        let changed = store(&git, &(git.git(["cat-file", "commit", &commit]).replace("Signed", "Changed") + "\n"));
        assert_fails(verify(&git, &changed, &public), reason::UNTRUSTED_COMMIT, "does not match");
    }
    assert_fails(verify(&git, &unsigned, "no key"), reason::INVALID_CREDENTIALS, "has no public key");
}

#[test]
fn only_a_commit_signed_by_a_trusted_and_valid_openpgp_key_passes() {
    let git = GitRepo::new();
    let all: String = ["ed25519.asc", "rsa-subkey.asc", "revoked.asc", "expired.asc"].map(fixture).concat();
    for name in ["ed25519.commit", "rsa-subkey.commit"] {
        let commit = store(&git, &fixture(name));
        verify(&git, &commit, &all).unwrap();
        assert_fails(verify(&git, &commit, &fixture("expired.asc")), reason::UNTRUSTED_COMMIT, "no valid signature");
    }
    for object in [fixture("revoked.commit"), fixture("expired.commit"), fixture("ed25519.commit") + "More\n"] {
        assert_fails(verify(&git, &store(&git, &object), &all), reason::UNTRUSTED_COMMIT, "no valid signature");
    }
}
