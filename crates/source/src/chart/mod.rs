//! Packaged charts from HTTPS and OCI repositories.

mod host;
mod index;
mod oci;

use std::collections::HashMap;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use ksync_api::{Chart, Failure, reason};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use ureq::Body;
use ureq::http::Response;
use url::Url;

pub use self::host::ChartHost;
use crate::http::{self, Client};
use crate::{AllowedHosts, Result, SecretEntries, disk};

const DEADLINE: Duration = Duration::from_secs(120);
const MAX_ARCHIVE_BYTES: u64 = 32 << 20;
const MAX_CACHED: usize = 10_000;
const SECRET_FIELD: &str = "render.helm.chart.secretRef";

#[derive(Clone, Debug)]
pub struct ChartArchive {
    /// `NAME-VERSION.tgz`.
    pub name: String,
    /// `sha256:` and the hash of the archive.
    pub digest: String,
    path: PathBuf,
    /// Whether the last read of the file has failed.
    is_damaged: Arc<AtomicBool>,
}

impl ChartArchive {
    fn matches(&self, chart: &Chart) -> bool {
        chart.digest.as_ref().is_none_or(|digest| *digest == self.digest)
    }

    pub fn read(&self) -> Result<Vec<u8>> {
        let content = fs::read(&self.path).ok().filter(|content| digest_of(content) == self.digest);
        self.is_damaged.store(content.is_none(), Ordering::SeqCst);
        content.ok_or_else(|| {
            Failure::new(reason::CACHE_DAMAGED, format!("the cached copy of {} is gone or damaged", self.name))
        })
    }
}

/// Pulls each version once for each namespace and Secret, and keeps it on disk.
pub struct Charts {
    folder: PathBuf,
    hosts: AllowedHosts,
    known: Mutex<HashMap<String, Arc<Slot>>>,
}

/// One version of a chart.
#[derive(Default)]
struct Slot {
    pulling: Mutex<()>,
    /// Never held across the network.
    archive: Mutex<Option<ChartArchive>>,
}

impl Charts {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), hosts: AllowedHosts::default(), known: Mutex::default() }
    }

    pub fn restricted_to(self, hosts: AllowedHosts) -> Self {
        Self { hosts, ..self }
    }

    /// The archive, if it has been pulled before. With `check`, its file is read to verify its digest.
    /// It does not wait for a pull.
    pub fn cached(&self, namespace: &str, chart: &Chart, check: bool) -> Option<ChartArchive> {
        let key = key_of(namespace, chart);
        let slot = self.slot(&key);
        let mut slot = slot.archive.lock();
        if !slot.as_ref().is_some_and(|archive| archive.matches(chart)) {
            let files = fs::read_dir(self.folder.join(&key)).ok()?.flatten();
            let archives =
                files.map(|file| archive(chart, &self.folder.join(&key), &file.file_name().to_string_lossy()));
            *slot = Some(archives.into_iter().find(|archive| archive.matches(chart) && archive.read().is_ok())?);
        }
        disk::mark_used(&self.folder.join(&key));
        slot.clone()
            .filter(|archive| if check { archive.read().is_ok() } else { !archive.is_damaged.load(Ordering::SeqCst) })
    }

    /// The archive must have the digest that the repository lists. It must also have the digest in `chart` or, if there
    /// is none, that of an earlier pull.
    pub fn pull(&self, namespace: &str, chart: &Chart, secret: &SecretEntries) -> Result<ChartArchive> {
        let (repository, key) = (repository_of(chart)?, key_of(namespace, chart));
        let slot = self.slot(&key);
        let _lock = slot.pulling.lock();
        let earlier = slot.archive.lock().clone();
        if let Some(archive) = earlier.as_ref().filter(|archive| archive.matches(chart) && archive.read().is_ok()) {
            disk::mark_used(&self.folder.join(&key));
            return Ok(archive.clone());
        }
        let client = Client::new(secret, &self.hosts, Instant::now() + DEADLINE)?;
        let (content, listed) = match repository.scheme() {
            "oci" => oci::pull(client, &repository, chart, secret)?,
            _ => index::pull(client, &repository, chart, secret)?,
        };
        let digest = digest_of(&content);
        for (expected, expected_by) in [
            (listed.as_ref(), "its repository lists"),
            (chart.digest.as_ref().or(earlier.as_ref().map(|earlier| &earlier.digest)), "it is pinned to"),
        ] {
            if let Some(expected) = expected.filter(|expected| **expected != digest) {
                let (name, version) = (&chart.name, &chart.version);
                let advice = "If it was published again on purpose, set render.helm.chart.digest to the new one";
                let message = format!(
                    "{name} {version} has the digest {digest}, not the {expected} that {expected_by}. {advice}"
                );
                return Err(Failure::new(reason::DIGEST_MISMATCH, message));
            }
        }
        let folder = self.folder.join(&key);
        let archive = archive(chart, &folder, digest.trim_start_matches("sha256:"));
        fs::create_dir_all(&folder)
            .and_then(|()| fs::write(&archive.path, content))
            .map_err(|error| disk::unwritable(&error))?;
        *slot.archive.lock() = Some(archive.clone());
        Ok(archive)
    }

    fn slot(&self, key: &str) -> Arc<Slot> {
        let mut known = self.known.lock();
        if known.len() > MAX_CACHED {
            known.clear();
        }
        known.entry(key.to_owned()).or_default().clone()
    }
}

fn key_of(namespace: &str, chart: &Chart) -> String {
    let secret = chart.secret_ref.as_ref().map_or("", |secret| &secret.name);

    disk::name_for(&[namespace, secret, &chart.repository, &chart.name, &chart.version])
}

fn archive(chart: &Chart, folder: &Path, hash: &str) -> ChartArchive {
    let name = format!("{}-{}.tgz", chart.name, chart.version);
    ChartArchive { name, digest: format!("sha256:{hash}"), path: folder.join(hash), is_damaged: Arc::default() }
}

fn digest_of(content: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(content)))
}

fn is_made_of(text: &str, others: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
}

/// Whether a chart's version is one version and not a range. Helm accepts `2024.01.05`, which the semver crate refuses.
pub fn is_exact_version(version: &str) -> bool {
    let release = version.trim_start_matches('v').split(['-', '+']).next().unwrap_or_default();
    let numbers: Vec<_> = release.split('.').map(str::parse::<u64>).collect();
    matches!(numbers[..], [Ok(_), Ok(_), Ok(_)]) && is_made_of(version, ".-+")
}

fn invalid(problem: &str) -> Failure {
    Failure::new(reason::INVALID_SPEC, format!("render.helm.chart.{problem}"))
}

/// Checks the spec, and gives the repository's address.
fn repository_of(chart: &Chart) -> Result<Url> {
    if !is_exact_version(&chart.version) {
        return Err(invalid(&format!("version {:?} is not one exact version. Write it like 1.2.3", chart.version)));
    }
    if !is_made_of(&chart.name, ".-_/") || chart.name.split('/').any(|part| matches!(part, "" | "." | "..")) {
        return Err(invalid(&format!("name {:?} is not a chart's name", chart.name)));
    }
    address_of(chart)
}

/// With a `/` at its end.
fn address_of(chart: &Chart) -> Result<Url> {
    // An oci address keeps a backslash, which would turn into a slash on the way and lead out of the registry's API.
    if chart.repository.contains('\\') {
        return Err(invalid("repository has a backslash in it. Write / instead"));
    }
    match Url::parse(&format!("{}/", chart.repository.trim().trim_end_matches('/'))) {
        Ok(url) if !url.username().is_empty() || url.password().is_some() => {
            Err(invalid("repository has credentials in it. Move them to a Secret, and name that in secretRef"))
        }
        Ok(url) if url.has_host() && matches!(url.scheme(), "https" | "oci") => Ok(url),
        _ => Err(invalid("repository must start with https:// or oci://")),
    }
}

/// The body of an answer to `url`. `missing` is the failure for a 404.
fn body_of(client: &Client, url: &Url, response: Response<Body>, max_bytes: u64, missing: &str) -> Result<Vec<u8>> {
    match response.status().as_u16() {
        200 => {}
        401 | 403 => return Err(http::denied(url, client.sends_credentials_to(url), SECRET_FIELD)),
        404 => return Err(Failure::new(reason::CHART_NOT_FOUND, missing)),
        _ => return Err(http::failed(url, &format!("the server answered {}", response.status()))),
    }
    let mut content = Vec::new();
    let read = response.into_body().into_reader().take(max_bytes + 1).read_to_end(&mut content);
    read.map_err(|error| http::failed(url, &http::explain(&error.into())))?;
    if content.len() as u64 > max_bytes {
        return Err(http::failed(url, &format!("it is larger than {} MiB", max_bytes >> 20)));
    }
    Ok(content)
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn a_chart_in_use_outlasts_one_that_was_pulled_later() {
        let cache = tempfile::tempdir().unwrap();
        let [old, new] = [1, 2].map(|number| {
            let chart =
                serde_json::json!({"repository": "oci://a.invalid", "name": "a", "version": format!("{number}.0.0")});
            let chart: Chart = serde_json::from_value(chart).unwrap();
            let folder = cache.path().join(key_of("team", &chart));
            fs::create_dir(&folder).unwrap();
            fs::write(folder.join(hex::encode(Sha256::digest("chart"))), "chart").unwrap();
            fs::File::open(folder).unwrap().set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(number)).unwrap();
            chart
        });
        let charts = Charts::new(cache.path());
        charts.cached("team", &old, false).unwrap();
        disk::trim_cache(&[cache.path().to_owned()], 1);
        assert_eq!([old, new].map(|chart| charts.cached("team", &chart, true).is_some()), [true, false]);
    }
}
