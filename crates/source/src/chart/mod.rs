//! Packaged charts from HTTPS and OCI repositories.

mod host;
mod index;
mod oci;

use std::collections::HashMap;
use std::fs;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ksync_api::{Chart, Failure, reason};
use parking_lot::Mutex;

use url::Url;

pub use self::host::ChartHost;
use self::index::Index;
use crate::disk::digest_of;
use crate::{AllowedHosts, Pick, Result, SecretEntries, disk, http};

const MAX_ARCHIVE_BYTES: u64 = 32 << 20;
const MAX_CACHED: usize = 10_000;
const SECRET_FIELD: &str =
    "render.helm.chart.secretRef, or in the secretRef of a Repository of type helm with this address";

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
        content.ok_or_else(|| disk::damaged(&self.name))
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

    /// The highest version of the chart in `range`.
    pub fn highest(&self, chart: &Chart, range: &str, secret: &SecretEntries) -> Result<String> {
        let (repository, wanted) = (address_of(named(chart)?)?, Pick::read_range(range)?);
        let versions = match repository.scheme() {
            "oci" => oci::versions(&in_registry(&repository, chart), secret, &self.hosts)?,
            _ => Index::download(&repository, secret, &self.hosts)?.versions(&chart.name)?,
        };
        let highest = wanted.highest(versions.iter().map(String::as_str).filter(|version| is_exact_version(version)));
        highest.map(str::to_owned).ok_or_else(|| {
            let (shown, name) = (http::display_url(&repository), &chart.name);
            let message =
                format!("{shown} has no version of {name} in the range {range}. Check it with `helm search repo`");
            Failure::new(reason::CHART_NOT_FOUND, message)
        })
    }

    /// Fails unless `url` is a chart repository. A registry has no index to ask for.
    pub fn check(&self, url: &str, secret: &SecretEntries) -> Result<()> {
        let repository = repository_address(url)
            .map_err(|problem| Failure::new(reason::INVALID_URL, format!("spec.helm.url {problem}")))?;
        if repository.scheme() == "oci" { Ok(()) } else { Index::download(&repository, secret, &self.hosts)?.check() }
    }

    /// The archive must have the digest in `chart` or, if there is none, that of an earlier pull.
    pub fn pull(&self, namespace: &str, chart: &Chart, secret: &SecretEntries) -> Result<ChartArchive> {
        let (repository, key) = (repository_of(chart)?, key_of(namespace, chart));
        let slot = self.slot(&key);
        let _lock = slot.pulling.lock();
        let earlier = slot.archive.lock().clone();
        if let Some(archive) = earlier.as_ref().filter(|archive| archive.matches(chart) && archive.read().is_ok()) {
            disk::mark_used(&self.folder.join(&key));
            return Ok(archive.clone());
        }
        let content = match repository.scheme() {
            "oci" => oci::pull(&in_registry(&repository, chart), &chart.version, secret, &self.hosts)?,
            _ => Index::download(&repository, secret, &self.hosts)?.pull(&chart.name, &chart.version)?,
        };
        let (digest, pinned) =
            (digest_of(&content), chart.digest.as_ref().or(earlier.as_ref().map(|earlier| &earlier.digest)));
        if let Some(pinned) = pinned.filter(|pinned| **pinned != digest) {
            let (name, version) = (&chart.name, &chart.version);
            let advice = "If it was published again on purpose, set render.helm.chart.digest to the new one";
            let message =
                format!("{name} {version} has the digest {digest}, not the {pinned} that it is pinned to. {advice}");
            return Err(Failure::new(reason::DIGEST_MISMATCH, message));
        }
        let folder = self.folder.join(&key);
        let archive = archive(chart, &folder, digest.trim_start_matches("sha256:"));
        disk::write(&archive.path, &content)?;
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
        return Err(invalid(&format!(
            "version {:?} is not one exact version. Write it like 1.2.3, or use versionRange",
            chart.version
        )));
    }
    address_of(named(chart)?)
}

fn in_registry(repository: &Url, chart: &Chart) -> Url {
    let mut address = repository.clone();
    address.set_path(&format!("{}{}", repository.path(), chart.name));
    address
}

fn named(chart: &Chart) -> Result<&Chart> {
    if !is_made_of(&chart.name, ".-_/") || chart.name.split('/').any(|part| matches!(part, "" | "." | "..")) {
        return Err(invalid(&format!("name {:?} is not a chart's name", chart.name)));
    }
    Ok(chart)
}

fn address_of(chart: &Chart) -> Result<Url> {
    repository_address(&chart.repository).map_err(|problem| invalid(&format!("repository {problem}")))
}

/// With a `/` at the end of its path. The caller decides whether plain HTTP will do.
fn repository_address(text: &str) -> std::result::Result<Url, &'static str> {
    // An oci address keeps a backslash, which would turn into a slash on the way and lead out of the registry's API.
    if text.contains('\\') {
        return Err("has a backslash in it. Write / instead");
    }
    match Url::parse(text.trim()) {
        Ok(url) if !url.username().is_empty() || url.password().is_some() => {
            Err("has credentials in it. Move them to a Secret, and name that in secretRef")
        }
        Ok(mut url) if url.has_host() && matches!(url.scheme(), "https" | "oci" | "http") => {
            url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
            Ok(url)
        }
        _ => Err("must start with https:// or oci://"),
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    use sha2::{Digest, Sha256};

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
