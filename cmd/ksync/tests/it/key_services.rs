//! The real `sops` as an allowed program, with GnuPG's keys and a real Vault.

use std::net::TcpListener;
use std::process::{Command, Stdio};

use ksync_testkit::programs::{Program, path_of};
use ksync_testkit::{die_with_this_thread, eventually};

use crate::programs::start_with;
use crate::sources_git::store_secret;
use crate::support::*;

const ENCRYPT: &str = "--encrypt --in-place --encrypted-regex ^stringData$";

fn sops(settings: Value) -> Value {
    merged(json!({"name": "sops", "type": "sops", "command": [path_of(Program::Sops)]}), settings)
}

fn decrypting() -> Value {
    json!({"decryption": {"provider": "sops", "secretRef": {"name": "keys"}}, "sync": {"automatic": true}})
}

#[track_caller]
fn output_of(command: &mut Command, args: &str) -> String {
    Run::of(command.args(args.split(' '))).ok().stdout
}

#[test]
fn a_pgp_key_decrypts_and_only_ignore_mac_lets_a_changed_file_pass() {
    let (f, home) = (Fixture::new("pgp"), tempfile::tempdir().unwrap());
    f.git.write("web/a.yaml", secret("login", "hunter22"));
    let run = |program: &std::path::Path, args: &str| {
        output_of(Command::new(program).env("GNUPGHOME", home.path()).current_dir(f.git.path()), args)
    };
    run("gpg".as_ref(), "--batch --passphrase= --quick-generate-key ops@example.com rsa2048 encr never");
    let listed = run("gpg".as_ref(), "--list-keys --with-colons");
    let fingerprint = listed.lines().find_map(|line| line.strip_prefix("fpr:")).unwrap().trim_matches(':');
    run(&path_of(Program::Sops), &format!("{ENCRYPT} --pgp {fingerprint} web/a.yaml"));
    let key = run("gpg".as_ref(), "--export-secret-keys --armor");
    run("gpgconf".as_ref(), "--kill all");
    store_secret(&f, "keys", keys::DECRYPTION_KEY, json!({"sops.asc": key}));
    let commit = f.commit("Add a Secret", &[]);
    f.app("web", decrypting());
    assert_contains(&f.wait_reason("web", Condition::READY, reason::DECRYPTION_FAILED), "--programs");
    let _programs = start_with(&f, &sops(json!({})));
    f.wait_ready("web", &commit);
    assert_eq!(f.secret_value("login"), "hunter22");

    let renamed = std::fs::read_to_string(f.git.path().join("web/a.yaml")).unwrap().replace("login", "other");
    let commit = f.commit("Rename it by hand", &[("web/a.yaml", &renamed)]);
    assert_contains(&f.wait_reason("web", Condition::READY, reason::DECRYPTION_FAILED), "ignoreMAC");
    f.edit_app("web", json!({"decryption": {"ignoreMAC": true}}));
    f.wait_ready("web", &commit);
    assert_eq!(f.secret_value("other"), "hunter22");
    f.kubectl("get applications,revisions,events -o yaml").ok().never_says("hunter22");
}

#[test]
fn a_vault_token_goes_only_to_the_server_that_its_secret_names() {
    let (f, home) = (Fixture::without_controller("vault"), tempfile::tempdir().unwrap());
    f.git.write("web/a.yaml", secret("login", "hunter22"));
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let authority = home.path().join("vault-ca.pem");
    let command = |program| {
        let mut command = Command::new(path_of(program));
        command.env_clear().env("HOME", home.path()).env("VAULT_TOKEN", "r00t-t0ken").env("VAULT_CACERT", &authority);
        command.env("VAULT_ADDR", format!("https://{address}")).current_dir(f.git.path());
        command
    };
    let mut server = command(Program::Vault);
    server.args([
        "server",
        "-dev-tls",
        "-dev-no-store-token",
        "-dev-root-token-id=r00t-t0ken",
        &format!("-dev-listen-address={address}"),
    ]);
    server
        .arg("-dev-tls-cert-dir")
        .arg(home.path())
        .env_remove("VAULT_CACERT")
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    die_with_this_thread(&mut server);
    let mut server = server.spawn().unwrap();
    eventually("Vault is unsealed", || {
        let output = command(Program::Vault).args(["secrets", "enable", "transit"]).output().unwrap();
        output.status.success().then_some(()).ok_or_else(|| String::from_utf8_lossy(&output.stderr).into_owned())
    });
    output_of(&mut command(Program::Vault), "write -f transit/keys/team");
    output_of(
        &mut command(Program::Sops),
        &format!("{ENCRYPT} --hc-vault-transit https://{address}/v1/transit/keys/team web/a.yaml"),
    );

    let settings = json!({"ports": [address.port()], "paths": [authority], "env": {"VAULT_CACERT": authority}});
    let (_programs, commit) = (start_with(&f, &sops(settings)), f.commit("Add a Secret", &[]));
    store_secret(&f, "keys", keys::DECRYPTION_KEY, json!({"sops.vault-token": "r00t-t0ken"}));
    let bind_to = |hosts: &str| f.ns.patch("secret/keys", &json!({"metadata": {"annotations": {keys::HOSTS: hosts}}}));
    for (name, hosts) in [("unbound", ""), ("web", "vault.example")] {
        bind_to(hosts);
        f.app(name, merged(decrypting(), json!({"source": {"path": "web"}})));
        assert_contains(
            &f.wait_reason(name, Condition::READY, reason::PROGRAM_FAILED),
            "web/a.yaml cannot be decrypted",
        );
    }
    f.ns.delete("application/unbound");
    bind_to(&address.to_string());
    f.wait_ready("web", &commit);
    assert_eq!(f.secret_value("login"), "hunter22");
    f.kubectl("get applications,revisions,events -o yaml").ok().never_says("r00t");
    server.kill().unwrap();
    server.wait().unwrap();
}
