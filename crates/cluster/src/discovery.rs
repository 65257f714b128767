//! Which kinds the cluster serves. Each group is asked for by itself, so a broken one hurts no other.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::Method;
use ksync_manifest::GroupKind;
use parking_lot::Mutex;
use serde_json::Value;

use crate::request::{Request, version_segments};
use crate::{Cluster, Error, Result};

/// How long a kind is taken to exist without asking again.
const PRESENT_FOR: Duration = Duration::from_secs(120);
/// How long one is taken not to: enough to spare a request for each of many objects in one reconcile.
const ABSENT_FOR: Duration = Duration::from_millis(200);

/// A kind at one version, as the server serves it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Kind {
    pub api_version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
}

impl Kind {
    pub fn lease() -> Self {
        let [api_version, kind, plural] = ["coordination.k8s.io/v1", "Lease", "leases"].map(str::to_owned);
        Self { api_version, kind, plural, namespaced: true }
    }

    pub fn group_kind(&self) -> GroupKind {
        GroupKind::from_api_version(&self.api_version, &self.kind)
    }

    fn from_entry(api_version: &str, entry: &Value) -> Option<Self> {
        let plural = entry["name"].as_str().filter(|name| !name.contains('/'))?;
        Some(Self {
            api_version: api_version.to_owned(),
            kind: entry["kind"].as_str()?.to_owned(),
            plural: plural.to_owned(),
            namespaced: entry["namespaced"] == true,
        })
    }
}

/// Discovery documents by path; null for a 404.
#[derive(Default)]
pub(crate) struct Cache(Mutex<HashMap<String, (Instant, Arc<Value>)>>);

impl Cache {
    fn entries(&self) -> parking_lot::MutexGuard<'_, HashMap<String, (Instant, Arc<Value>)>> {
        self.0.lock()
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A group's versions, the preferred one first.
fn versions(group: &Value) -> Vec<&str> {
    let preferred = group["preferredVersion"]["groupVersion"].as_str();
    let all = list(&group["versions"]).iter().filter_map(|version| version["groupVersion"].as_str());
    preferred.into_iter().chain(all.filter(|version| Some(*version) != preferred)).collect()
}

impl Cluster {
    /// The kind at exactly this version, or `None` if the server says that it has none.
    pub async fn kind(&self, api_version: &str, kind: &str) -> Result<Option<Kind>> {
        for max_age in [PRESENT_FOR, ABSENT_FOR] {
            if let Some(found) = self.kind_within(api_version, kind, max_age).await? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// The kind at the version that the server prefers, or `None` if the server says that it has none.
    pub async fn preferred_kind(&self, wanted: &GroupKind) -> Result<Option<Kind>> {
        if wanted.group.is_empty() {
            return self.kind("v1", &wanted.kind).await;
        }
        for max_age in [PRESENT_FOR, ABSENT_FOR] {
            let group = self.document(&["apis", &wanted.group], max_age).await?;
            for version in versions(&group) {
                if let Some(found) = self.kind_within(version, &wanted.kind, max_age).await? {
                    return Ok(Some(found));
                }
            }
        }
        Ok(None)
    }

    /// The kind that kubectl would take `word` for: `deploy`, `Deployment`, `deployments.apps`.
    pub async fn find_kind(&self, word: &str) -> Result<Option<Kind>> {
        let word = word.to_lowercase();
        let (name, group) = word.split_once('.').map_or((&*word, None), |(name, group)| (name, Some(group)));
        let answers_to = |entry: &Value| {
            let names = [&entry["name"], &entry["singularName"], &entry["kind"]].into_iter();
            names.chain(list(&entry["shortNames"])).filter_map(Value::as_str).any(|own| own.eq_ignore_ascii_case(name))
        };
        let served = self.served().await?;
        let mut candidates = served.into_iter().filter(|(_, entry)| answers_to(entry)).map(|(kind, _)| kind);
        Ok(candidates.find(|kind| group.is_none_or(|group| kind.group_kind().group == group)))
    }

    /// Every kind at every version, preferred versions first. A group that does not answer has the kinds that it
    /// last had, which are none if it never has.
    pub async fn all_kinds(&self) -> Result<Vec<Kind>> {
        Ok(self.served().await?.into_iter().map(|(kind, _)| kind).collect())
    }

    /// The kinds of a group and of the groups below it, each with whether it has a status subresource. Every named
    /// group is below the empty one, and then one that does not answer is left out.
    pub async fn kinds_under(&self, group: &str) -> Result<Vec<(Kind, bool)>> {
        let groups = self.document(&["apis"], PRESENT_FOR).await?;
        let below = list(&groups["groups"])
            .iter()
            .filter_map(|one| one["name"].as_str())
            .filter(|name| group.is_empty() || name.ends_with(&format!(".{group}")));
        let mut kinds: Vec<(Kind, bool)> = Vec::new();
        for name in [group].into_iter().chain(below).filter(|name| !name.is_empty()) {
            for version in versions(&*self.document(&["apis", name], PRESENT_FOR).await?) {
                let document = match self.document(&version_segments(version), PRESENT_FOR).await {
                    Err(_) if group.is_empty() => continue,
                    read => read?,
                };
                let entries = list(&document["resources"]);
                for kind in entries.iter().filter_map(|entry| Kind::from_entry(version, entry)) {
                    let has_status = entries.iter().any(|entry| entry["name"] == format!("{}/status", kind.plural));
                    if kinds.iter().all(|(known, _)| known.group_kind() != kind.group_kind()) {
                        kinds.push((kind, has_status));
                    }
                }
            }
        }
        Ok(kinds)
    }

    /// The server's version, such as `v1.34.3`.
    pub async fn version(&self) -> Result<String> {
        Ok(self.document(&["version"], PRESENT_FOR).await?["gitVersion"].as_str().unwrap_or_default().to_owned())
    }

    /// Drops what is known about a kind after the server has denied serving it.
    pub(crate) fn forget(&self, kind: &Kind) {
        let prefix = format!("apis/{}", kind.group_kind().group);
        self.discovery.entries().retain(|path, _| !path.starts_with(&prefix));
    }

    /// Every API version that the server lists, whether or not it answers for it.
    pub async fn api_versions(&self) -> Result<Vec<String>> {
        let groups = self.document(&["apis"], ABSENT_FOR).await?;
        Ok(["v1"].into_iter().chain(list(&groups["groups"]).iter().flat_map(versions)).map(str::to_owned).collect())
    }

    async fn served(&self) -> Result<Vec<(Kind, Value)>> {
        let all = self.api_versions().await?;
        let paths: Vec<_> = all.iter().map(|version| version_segments(version)).collect();
        let documents = futures::future::join_all(paths.iter().map(|path| self.document(path, PRESENT_FOR))).await;
        let mut served = Vec::new();
        for (version, document) in all.iter().zip(documents) {
            let last_known =
                || self.discovery.entries().get(&version_segments(version).join("/")).map(|(_, known)| known.clone());
            let document = match document.or_else(|error| last_known().ok_or(error)) {
                Ok(document) => document,
                // An aggregated API whose server is down, or does not trust the API server, must not hide all others.
                Err(Error::Api(error)) if matches!(error.code, 401 | 403 | 500..) && version != "v1" => continue,
                Err(error) => return Err(error),
            };
            let entries = list(&document["resources"]).iter();
            served.extend(entries.filter_map(|entry| Some((Kind::from_entry(version, entry)?, entry.clone()))));
        }
        Ok(served)
    }

    async fn kind_within(&self, api_version: &str, kind: &str, max_age: Duration) -> Result<Option<Kind>> {
        let document = self.document(&version_segments(api_version), max_age).await?;
        let entries = list(&document["resources"]).iter().filter(|entry| entry["kind"] == kind);
        Ok(entries.filter_map(|entry| Kind::from_entry(api_version, entry)).next())
    }

    async fn document(&self, segments: &[&str], max_age: Duration) -> Result<Arc<Value>> {
        let path = segments.join("/");
        if let Some((_, document)) = self.discovery.entries().get(&path).filter(|(at, _)| at.elapsed() < max_age) {
            return Ok(document.clone());
        }
        let fetched = match Request::new(Method::GET, segments) {
            // No server has a group or version of that name.
            Err(Error::Malformed(_)) => return Ok(Arc::default()),
            request => self.send(&request?).await,
        };
        let document = match fetched {
            Err(error) if error.is_not_found() => Arc::default(),
            response => Arc::new(response?.json()?),
        };
        let mut entries = self.discovery.entries();
        // Manifests can ask for any number of groups that do not exist.
        entries.retain(|_, (at, known)| !known.is_null() || at.elapsed() < PRESENT_FOR);
        entries.insert(path, (Instant::now(), document.clone()));
        Ok(document)
    }
}
