//! One repository of an OCI registry: its tags, manifests and blobs.

mod address;
mod artifacts;
mod cosign;
mod login;

use std::time::{Duration, Instant};

use ksync_api::{Failure, reason};
use serde_json::Value;
use ureq::Body;
use ureq::http::{Method, Response};
use url::Url;

pub use self::address::RegistryAddress;
pub use self::artifacts::Artifacts;
use self::login::Login;
use crate::disk::digest_of;
use crate::http::{self, Client};
use crate::{AllowedHosts, Result, SecretEntries};

pub(crate) const CHART_LAYERS: [&str; 2] =
    ["application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"];
const MANIFESTS: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json, application/vnd.docker.distribution.manifest.list.v2+json";
const DEADLINE: Duration = Duration::from_secs(120);
const MAX_DOCUMENT_BYTES: u64 = 4 << 20;
const MAX_TAG_LIST_BYTES: u64 = 32 << 20;
const MAX_TAGS: usize = 200_000;

/// One visit, with one deadline.
pub struct Registry {
    address: RegistryAddress,
    client: Client,
    secret: SecretEntries,
    login: Login,
    /// Where the spec names the Secret.
    field: &'static str,
}

pub(crate) struct Manifest {
    pub(crate) digest: String,
    pub(crate) bytes: Vec<u8>,
    pub(crate) value: Value,
}

impl Manifest {
    fn of(bytes: Vec<u8>) -> Self {
        Self { digest: digest_of(&bytes), value: serde_json::from_slice(&bytes).unwrap_or_default(), bytes }
    }

    pub(crate) fn layers(&self) -> impl Iterator<Item = &Value> {
        self.value["layers"].as_array().into_iter().flatten()
    }
}

pub(crate) fn is_digest(text: &str) -> bool {
    text.strip_prefix("sha256:")
        .is_some_and(|hash| hash.len() == 64 && hash.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

fn is_tag(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

impl Registry {
    pub fn open(
        address: &RegistryAddress,
        secret: &SecretEntries,
        hosts: &AllowedHosts,
        field: &'static str,
    ) -> Result<Self> {
        http::refuse_unencrypted(&address.api, secret)?;
        let (login, client) =
            (Login::of(secret, address.host())?, Client::new(secret, hosts, Instant::now() + DEADLINE)?);
        let client = client.authorized(&address.api, login.header().filter(|_| matches!(login, Login::Bearer(_))));
        Ok(Self { address: address.clone(), client, secret: secret.clone(), login, field })
    }

    /// `None` for a 404. `relative` is seen from the repository's part of the API.
    fn ask(&mut self, method: &Method, relative: &str, accept: &str) -> Result<Option<(Url, Response<Body>)>> {
        let api = &self.address.api;
        let url = api.join(relative).ok().filter(|url| url.origin() == api.origin());
        let url = url.ok_or_else(|| http::failed(api, "its list of tags continues on another server"))?;
        let (answered_by, mut response) = self.client.follow(method, &url, "", accept)?;
        if response.status() == 401 && answered_by.origin() == url.origin() {
            let anonymous = self.client.clone().authorized(&url, None);
            if let Some(header) = self.login.answer(&anonymous, (&url, &response), &self.secret)? {
                self.client = anonymous.authorized(&url, Some(header));
                response = self.client.follow(method, &url, "", accept)?.1;
            }
        }
        match response.status().as_u16() {
            401 | 403 => Err(http::denied(&self.address.to_string(), self.login != Login::None, self.field)),
            404 => Ok(None),
            _ => Ok(Some((url, response))),
        }
    }

    /// All pages of them. A repository that does not exist has none.
    pub fn tags(&mut self) -> Result<Vec<String>> {
        let (mut tags, mut next) = (Vec::new(), Some("tags/list?n=1000".to_owned()));
        while let Some(page) = next.take() {
            let Some((url, response)) = self.ask(&Method::GET, &page, "application/json")? else {
                if tags.is_empty() {
                    break;
                }
                return Err(http::failed(&self.address.api, "a page of its list of tags is missing"));
            };
            let links = response.headers().get_all("Link").iter().filter_map(|value| value.to_str().ok());
            let link = links.flat_map(|value| value.split('<')).filter_map(|link| link.split_once('>'));
            next = link
                .filter(|(_, about)| about.contains("next"))
                .find_map(|(link, _)| Some(url.join(link).ok()?.into()));
            let list: Value = serde_json::from_slice(&http::read_body(&url, response, MAX_TAG_LIST_BYTES)?)
                .map_err(|_| http::failed(&url, "the answer is not a list of tags. Check the address"))?;
            let names = list["tags"].as_array().into_iter().flatten().filter_map(Value::as_str);
            tags.extend(names.filter(|tag| is_tag(tag)).map(str::to_owned));
            if tags.len() > MAX_TAGS {
                return Err(http::failed(&url, &format!("it has more than {MAX_TAGS} tags. Delete old ones")));
            }
        }
        Ok(tags)
    }

    /// What a tag points to. Registries that limit pulls do not count this request as one.
    pub fn digest(&mut self, tag: &str) -> Result<Option<String>> {
        if !is_tag(tag) {
            return Ok(None);
        }
        let Some((_, response)) = self.ask(&Method::HEAD, &format!("manifests/{tag}"), MANIFESTS)? else {
            return Ok(None);
        };
        let header = response.headers().get("Docker-Content-Digest").and_then(|value| value.to_str().ok());
        match header.filter(|digest| response.status() == 200 && is_digest(digest)) {
            Some(digest) => Ok(Some(digest.to_owned())),
            None => Ok(self.manifest(tag)?.map(|manifest| manifest.digest)),
        }
    }

    /// `reference` is a tag or a digest.
    pub(crate) fn manifest(&mut self, reference: &str) -> Result<Option<Manifest>> {
        if !is_tag(reference) && !is_digest(reference) {
            return Ok(None);
        }
        let Some((url, response)) = self.ask(&Method::GET, &format!("manifests/{reference}"), MANIFESTS)? else {
            return Ok(None);
        };
        let manifest = Manifest::of(http::read_body(&url, response, MAX_DOCUMENT_BYTES)?);
        if is_digest(reference) {
            self.check(reference, &manifest.digest)?;
        }
        Ok(Some(manifest))
    }

    /// The content of one of a manifest's layers.
    pub(crate) fn blob(&mut self, layer: &Value, max_bytes: u64) -> Result<Vec<u8>> {
        let api = self.address.api.clone();
        let digest = layer["digest"].as_str().filter(|digest| is_digest(digest));
        let digest = digest.ok_or_else(|| http::failed(&api, "a layer has no SHA-256 digest"))?;
        let answer = self.ask(&Method::GET, &format!("blobs/{digest}"), "*/*")?;
        let (url, response) = answer.ok_or_else(|| http::failed(&api, "a layer is gone. Push it again"))?;
        let content = http::read_body(&url, response, max_bytes)?;
        self.check(digest, &digest_of(&content)).map(|()| content)
    }

    fn check(&self, wanted: &str, received: &str) -> Result<()> {
        let message =
            format!("{} has sent content with the digest {received} for {wanted}. Push it again", self.address);
        if wanted == received { Ok(()) } else { Err(Failure::new(reason::DIGEST_MISMATCH, message)) }
    }
}
