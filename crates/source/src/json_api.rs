//! A server's JSON API, within the rules for every host that a tenant names.

use std::time::{Duration, Instant};

use ksync_api::{Failure, is_loopback, reason};
use serde_json::Value;
use url::Url;

use crate::hosts::is_cluster_name;
use crate::http::{self, Client};
use crate::{AllowedHosts, Result, SecretEntries};

const JSON: &str = "application/json";
const MOST_BYTES: u64 = 32 << 20;

pub struct JsonApi {
    client: Client,
    base: Url,
    has_token: bool,
}

impl JsonApi {
    /// The token is the Secret's entry `key`, or else that of the GitHub App in it. All calls together get `limit`.
    pub fn open(
        base: &str,
        (secret, key): (&SecretEntries, &str),
        hosts: &AllowedHosts,
        limit: Duration,
    ) -> Result<Self> {
        let invalid = |problem: &str| Failure::new(reason::INVALID_URL, format!("the address of the API {problem}"));
        let base = Url::parse(&format!("{}/", base.trim().trim_end_matches('/'))).ok();
        let base = base
            .filter(|base| matches!(base.scheme(), "https" | "http"))
            .ok_or_else(|| invalid("must start with https://"))?;
        let client = Client::new(secret, hosts, Instant::now() + limit)?;
        let token = match secret.text(&[key]) {
            _ if secret.name().is_empty() => None,
            Some(token) if token.trim().bytes().all(|byte| byte.is_ascii_graphic()) => Some(token.trim().to_owned()),
            Some(_) => {
                return Err(secret.invalid(&format!("has spaces or line breaks in {key}. Store the token alone")));
            }
            None if key.is_empty() => {
                let app = secret.clone().with([("githubAppBaseURL", base.to_string())]);
                Some(
                    crate::git::github_app::token(&client, &base, &app)?
                        .ok_or_else(|| secret.invalid("has no githubAppPrivateKey"))?,
                )
            }
            None => return Err(secret.invalid(&format!("has no entry {key}. Add it, or correct the key"))),
        };
        let stays_inside =
            base.host().is_some_and(|host| is_loopback(&host.to_string()) || is_cluster_name(&host.to_owned()));
        if token.is_some() && base.scheme() == "http" && !stays_inside {
            return Err(invalid("would send the token unencrypted. Use https://, or a Service of this cluster"));
        }
        let has_token = token.is_some();
        Ok(Self { client: client.authorized(&base, token.map(|token| format!("Bearer {token}"))), base, has_token })
    }

    pub fn get(&self, path: &str) -> Result<Value> {
        let url = self.url(path)?;
        self.read(&url, self.client.get(&url, JSON)?.1)
    }

    /// `None` for a 404.
    pub fn find(&self, path: &str) -> Result<Option<Value>> {
        let url = self.url(path)?;
        let response = self.client.get(&url, JSON)?.1;
        (response.status() != 404).then(|| self.read(&url, response)).transpose()
    }

    pub fn post(&self, path: &str, body: &Value) -> Result<Value> {
        let url = self.url(path)?;
        self.read(&url, self.client.post(&url, JSON, JSON, body.to_string().as_bytes())?)
    }

    fn url(&self, path: &str) -> Result<Url> {
        self.base.join(path).map_err(|_| http::failed(&self.base, "the path is not valid"))
    }

    fn read(&self, url: &Url, mut response: ureq::http::Response<ureq::Body>) -> Result<Value> {
        match response.status().as_u16() {
            401 | 403 => return Err(http::denied(&http::display_url(url), self.has_token, "its settings")),
            404 => return Err(http::failed(url, "it does not exist, or the token may not see it")),
            201..300 => *response.status_mut() = ureq::http::StatusCode::OK,
            _ => {}
        }
        serde_json::from_slice(&http::read_body(url, response, MOST_BYTES)?)
            .map_err(|_| http::failed(url, "its answer is not JSON. Check the address"))
    }
}
