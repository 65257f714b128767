//! Certificates, keys, tokens and kubeconfigs, new for each cluster.

use std::fs::{self, File};
use std::io::Read;

use anyhow::{Context, Result};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;

use super::{NODE_ADDRESS, SERVICE_ADDRESS};
use crate::cluster::folder::{Folder, USERS};

/// The API server's port inside the cluster's network, and the admin's kubeconfig for that.
pub(super) const INNER_PORT: u16 = 443;
pub(super) const INNER_KUBECONFIG: &str = "inner.kubeconfig";

/// Writes what the components need, and returns a token for each of [`USERS`].
pub(super) fn create(folder: &Folder) -> Result<Vec<String>> {
    // rustls refuses an authority's certificate as a server's, so these are two.
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "ksync local cluster");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let server_key = KeyPair::generate()?;
    let names = ["127.0.0.1", "localhost", "kubernetes.default.svc", NODE_ADDRESS, SERVICE_ADDRESS];
    let server = CertificateParams::new(names.map(String::from))?.signed_by(&server_key, &authority)?;
    let account_key = KeyPair::generate()?;

    let tokens = USERS.iter().map(|_| random_token()).collect::<Result<Vec<_>>>()?;
    let token_lines = USERS.iter().zip(&tokens).map(|(&user, token)| {
        let groups = if user == USERS[0] { ",system:masters" } else { "" };
        format!("{token},{user},{user}{groups}\n")
    });
    for (path, content) in [
        (folder.authority(), authority.pem()),
        (folder.file("server.crt"), server.pem()),
        (folder.file("server.key"), server_key.serialize_pem()),
        (folder.file("accounts.key"), account_key.serialize_pem()),
        (folder.file("accounts.pub"), account_key.public_key_pem()),
        (folder.file("tokens.csv"), token_lines.collect()),
        (folder.file(INNER_KUBECONFIG), kubeconfig(folder, INNER_PORT, USERS[0], &tokens[0])),
    ] {
        fs::write(&path, content).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(tokens)
}

pub(super) fn kubeconfig(folder: &Folder, port: u16, user: &str, token: &str) -> String {
    let cluster = json!({
        "server": format!("https://127.0.0.1:{port}"),
        "certificate-authority": folder.authority().to_string_lossy(),
    });
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "local", "cluster": cluster}],
        "users": [{"name": user, "user": {"token": token}}],
        "contexts": [{"name": "local", "context": {"cluster": "local", "user": user}}],
        "current-context": "local",
    });
    format!("{config:#}\n")
}

fn random_token() -> Result<String> {
    let mut bytes = [0; 16];
    File::open("/dev/urandom")?.read_exact(&mut bytes)?;
    Ok(hex::encode(bytes))
}
