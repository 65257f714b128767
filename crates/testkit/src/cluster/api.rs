//! Plain HTTPS requests to the API server, over connections that stay open.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use super::folder::Folder;

const MOST_CONNECTIONS: usize = 64;

/// An answer from the API server.
#[derive(Debug)]
pub struct Response {
    pub status: u16,
    /// The JSON body, or a string if the body is not JSON.
    pub body: Value,
}

impl Response {
    /// The body of a 2xx answer, or an error that quotes any other.
    pub fn success(self) -> Result<Value, String> {
        if (200..300).contains(&self.status) { Ok(self.body) } else { Err(format!("{}: {}", self.status, self.body)) }
    }
}

pub(crate) struct Api {
    agent: ureq::Agent,
    server: String,
    authorization: String,
}

impl Api {
    /// A client for one of the kubeconfigs in a cluster's folder.
    pub(crate) fn new(folder: &Folder, kubeconfig: &Path) -> Result<Self> {
        let config: Value = serde_json::from_slice(&Folder::read(kubeconfig)?)?;
        let text = |pointer| config.pointer(pointer).and_then(Value::as_str).context("the kubeconfig was changed");
        let authority = Certificate::from_pem(&Folder::read(&folder.authority())?)?;
        #[allow(deprecated, reason = "loopback needs no post-quantum key exchange")]
        let cryptography = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::new_with_certs(&[authority]))
            .unversioned_rustls_crypto_provider(cryptography);
        let agent = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .proxy(None)
            .http_status_as_error(false)
            .max_idle_connections(MOST_CONNECTIONS)
            .max_idle_connections_per_host(MOST_CONNECTIONS)
            .timeout_global(Some(Duration::from_secs(60)));
        Ok(Self {
            agent: agent.build().new_agent(),
            server: text("/clusters/0/cluster/server")?.to_owned(),
            authorization: format!("Bearer {}", text("/users/0/user/token")?),
        })
    }

    pub(crate) fn request(&self, method: &str, path: &str, body: Option<&Value>) -> Result<Response> {
        self.request_accepting("application/json, */*", method, path, body)
    }

    pub(crate) fn request_accepting(
        &self,
        accept: &str,
        method: &str,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Response> {
        let content_type = match body {
            Some(Value::Array(_)) if method == "PATCH" => "application/json-patch+json",
            _ if method == "PATCH" && path.contains("force=") => "application/apply-patch+yaml",
            _ if method == "PATCH" => "application/merge-patch+json",
            _ => "application/json",
        };
        let request = ureq::http::Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.server))
            .header("Authorization", &self.authorization)
            .header("Accept", accept)
            .header("Content-Type", content_type);
        let response = match body {
            Some(body) => self.agent.run(request.body(body.to_string())?),
            None => self.agent.run(request.body(())?),
        };
        let mut response = response.with_context(|| format!("{method} {path} got no answer"))?;
        let bytes = response.body_mut().with_config().limit(u64::MAX).read_to_vec()?;
        let body = serde_json::from_slice(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into());
        Ok(Response { status: response.status().as_u16(), body })
    }

    /// Passes a client's request on with this user's token, and gives the answer as it arrives.
    pub(crate) fn pass_on(&self, request: &crate::servers::Request) -> Result<ureq::http::Response<ureq::Body>> {
        let mut builder =
            ureq::http::Request::builder().method(&*request.method).uri(format!("{}{}", self.server, request.target));
        for name in ["accept", "content-type", "impersonate-user"] {
            builder = request.header(name).into_iter().fold(builder, |builder, value| builder.header(name, value));
        }
        builder = builder.header("Authorization", &self.authorization);
        let body = request.body();
        Ok(if body.is_empty() { self.agent.run(builder.body(())?) } else { self.agent.run(builder.body(body)?) }?)
    }

    /// A GET in the shape that waiting wants.
    pub(crate) fn probe(&self, path: &str) -> Result<Value, String> {
        self.request("GET", path, None).map_err(|error| format!("{error:#}"))?.success()
    }
}
