//! The real `sops` as an allowed program, with GnuPG's keys and a real Vault.

use std::net::TcpListener;
use std::process::{Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use ksync_api::keys;
use ksync_manifest::Object;
use ksync_render::{Limits, Programs, Renderer, Request};
use ksync_source::SecretEntries;
use ksync_testkit::programs::{Program, path_of};
use ksync_testkit::{die_with_this_thread, eventually};
use serde_json::{Value, json};

use crate::{Files, assert_fails, objects, render};

const SECRET: &str = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: db\nstringData:\n  password: hunter22\n";
const ENCRYPT: &str = "--encrypt --in-place --encrypted-regex ^stringData$";

fn allowing_sops(mut settings: Value) -> Renderer {
    (settings["name"], settings["type"], settings["command"]) =
        (json!("sops"), json!("sops"), json!([path_of(Program::Sops)]));
    let allowed = serde_json::from_value(json!([settings])).unwrap();
    Renderer::new(&std::env::temp_dir(), Programs { allowed, ..Programs::default() }, Limits::default())
}

#[track_caller]
fn output_of(command: &mut Command, args: &str) -> Vec<u8> {
    let output = command.args(args.split(' ')).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

#[test]
fn a_pgp_key_decrypts_and_only_ignore_mac_lets_a_changed_file_pass() {
    let (files, home) = (Files::new(&[("app/db.yaml", SECRET)]), tempfile::tempdir().unwrap());
    let run = |program: &std::path::Path, args: &str| {
        output_of(Command::new(program).env("GNUPGHOME", home.path()).current_dir(files.path()), args)
    };
    run("gpg".as_ref(), "--batch --passphrase= --quick-generate-key ops@example.com rsa2048 encr never");
    let listed = String::from_utf8(run("gpg".as_ref(), "--list-keys --with-colons")).unwrap();
    let fingerprint = listed.lines().find_map(|line| line.strip_prefix("fpr:")).unwrap().trim_matches(':');
    run(&path_of(Program::Sops), &format!("{ENCRYPT} --pgp {fingerprint} app/db.yaml"));
    let key = run("gpg".as_ref(), "--export-secret-keys --armor");
    run("gpgconf".as_ref(), "--kill all");
    let request = Request {
        decryption: Some(SecretEntries::new("keys", [("sops.asc".to_owned(), key)])),
        ..files.request("app")
    };
    assert_fails(render(&request), "--programs");
    let rendered = allowing_sops(json!({})).render(&request, None).unwrap();
    assert_eq!(objects(&rendered)[0]["stringData"]["password"], "hunter22");
    assert!(!rendered.secrets.redact("hunter22").contains("hunter22"));

    files.write(
        "app/db.yaml",
        std::fs::read_to_string(files.path().join("app/db.yaml")).unwrap().replace("name: db", "name: other"),
    );
    let request = Request { decryption: request.decryption, ..files.request("app") };
    assert_fails(allowing_sops(json!({})).render(&request, None), "ignoreMAC");
    let rendered = allowing_sops(json!({})).render(&Request { ignores_mac: true, ..request }, None).unwrap();
    assert_eq!(objects(&rendered)[0]["metadata"]["name"], "other");
}

#[test]
fn a_vault_token_goes_only_to_the_server_that_its_secret_names() {
    let (files, home) = (Files::new(&[("app/db.yaml", SECRET)]), tempfile::tempdir().unwrap());
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let authority = home.path().join("vault-ca.pem");
    let command = |program| {
        let mut command = Command::new(path_of(program));
        command.env_clear().env("HOME", home.path()).env("VAULT_TOKEN", "r00t-t0ken").env("VAULT_CACERT", &authority);
        command.env("VAULT_ADDR", format!("https://{address}")).current_dir(files.path());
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
        &format!("{ENCRYPT} --hc-vault-transit https://{address}/v1/transit/keys/team app/db.yaml"),
    );

    let decrypt = |hosts: &str| {
        let metadata = json!({"name": "keys", "annotations": {keys::HOSTS: hosts}});
        let secret = Object::new(
            json!({"metadata": metadata, "data": {"sops.vault-token": BASE64_STANDARD.encode("r00t-t0ken")}}),
        );
        let renderer =
            allowing_sops(json!({"ports": [address.port()], "paths": [authority], "env": {"VAULT_CACERT": authority}}));
        renderer.render(&Request { decryption: Some(SecretEntries::of(&secret)), ..files.request("app") }, None)
    };
    assert_eq!(objects(&decrypt(&address.to_string()).unwrap())[0]["stringData"]["password"], "hunter22");
    for hosts in ["", "vault.example"] {
        assert!(!assert_fails(decrypt(hosts), "app/db.yaml cannot be decrypted").contains("r00t"));
    }
    server.kill().unwrap();
    server.wait().unwrap();
}
