//! A repository with an index.yaml.

use std::time::{Duration, Instant};

use ksync_api::{Failure, reason};
use serde_json::Value;
use url::Url;

use super::{MAX_ARCHIVE_BYTES, SECRET_FIELD, oci};
use crate::http::{self, Client};
use crate::{AllowedHosts, Result, SecretEntries};

const DEADLINE: Duration = Duration::from_secs(120);
const MAX_INDEX_BYTES: u64 = 64 << 20;
const ADVICE: &str = "Use the address that `helm repo add` takes";

pub(super) struct Index<'a> {
    repository: &'a Url,
    secret: &'a SecretEntries,
    hosts: &'a AllowedHosts,
    client: Client,
    text: Vec<u8>,
}

impl<'a> Index<'a> {
    pub(super) fn download(repository: &'a Url, secret: &'a SecretEntries, hosts: &'a AllowedHosts) -> Result<Self> {
        http::refuse_unencrypted(repository, secret)?;
        let client =
            Client::new(secret, hosts, Instant::now() + DEADLINE)?.authorized(repository, secret.authorization("")?);
        let index = Self { repository, secret, hosts, client, text: Vec::new() };
        Ok(Self { text: index.get("index.yaml", MAX_INDEX_BYTES, &format!("has no index.yaml. {ADVICE}"))?, ..index })
    }

    fn not_found(&self, problem: &str) -> Failure {
        Failure::new(reason::CHART_NOT_FOUND, format!("{} {problem}", http::display_url(self.repository)))
    }

    fn get(&self, relative: &str, max_bytes: u64, if_missing: &str) -> Result<Vec<u8>> {
        let url = self
            .repository
            .join(relative)
            .ok()
            .filter(|url| ["https", self.repository.scheme()].contains(&url.scheme()));
        let mut url =
            url.ok_or_else(|| http::failed(self.repository, "its index has no https address for the chart"))?;
        // As in Helm, a query that the repository needs, such as a signed token, goes with each relative address.
        if url.origin() == self.repository.origin()
            && Url::parse(relative).is_err()
            && self.repository.query().is_some()
        {
            url.set_query(self.repository.query());
        }
        let (_, response) = self.client.get(&url, "*/*")?;
        match response.status().as_u16() {
            401 | 403 => {
                Err(http::denied(&http::display_url(&url), self.client.sends_credentials_to(&url), SECRET_FIELD))
            }
            404 => Err(self.not_found(if_missing)),
            _ => http::read_body(&url, response, max_bytes),
        }
    }

    fn part(&self, keys: &[&str]) -> Result<Value> {
        ksync_manifest::read_subtree("index.yaml", &self.text, keys)
            .map_err(|_| http::failed(self.repository, &format!("its index.yaml is not valid YAML. {ADVICE}")))
    }

    pub(super) fn check(&self) -> Result<()> {
        let is_index = self.part(&["apiVersion"])?.is_string();
        is_index
            .then_some(())
            .ok_or_else(|| http::failed(self.repository, &format!("its index.yaml is no index. {ADVICE}")))
    }

    fn releases(&self, name: &str) -> Result<Vec<Value>> {
        match self.part(&["entries", name])? {
            Value::Array(releases) => Ok(releases),
            _ => Err(self.not_found(&format!("has no chart {name}. Check it with `helm search repo`"))),
        }
    }

    pub(super) fn versions(&self, name: &str) -> Result<Vec<String>> {
        Ok(self.releases(name)?.iter().filter_map(|release| release["version"].as_str()).map(str::to_owned).collect())
    }

    /// Like Helm, it ignores the digest in the index: well-known repositories have it wrong.
    pub(super) fn pull(&self, name: &str, version: &str) -> Result<Vec<u8>> {
        let is_wanted = |release: &Value| {
            release["version"]
                .as_str()
                .is_some_and(|own| own.trim_start_matches('v') == version.trim_start_matches('v'))
        };
        let release = self.releases(name)?.into_iter().find(is_wanted);
        let release = release.ok_or_else(|| {
            self.not_found(&format!("has no version {version} of {name}. Check it with `helm search repo`"))
        })?;
        let address = release["urls"][0]
            .as_str()
            .ok_or_else(|| self.not_found(&format!("has no archive for {name} {version}")))?;
        let Some(mut chart) = Url::parse(address).ok().filter(|url| url.scheme() == "oci") else {
            return self.get(address, MAX_ARCHIVE_BYTES, &format!("lists {name} {version}, but its archive is gone"));
        };
        let path = chart.path().to_owned();
        let (path, tag) = path.split_once(':').unwrap_or((&path, version));
        chart.set_path(path);
        // The index has chosen this host, so it gets the login only if that is its own.
        let is_own = (chart.host_str(), chart.port()) == (self.repository.host_str(), self.repository.port());
        oci::pull(&chart, tag, &if is_own { self.secret.clone() } else { self.secret.without_login() }, self.hosts)
    }
}
