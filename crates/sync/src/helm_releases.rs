//! Reads the releases that Helm itself has made.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use ksync_cluster::{Cluster, Error, Selector};
use ksync_manifest::Object;
use serde_json::Value;

/// A release holds its whole chart.
const LARGEST_RELEASE: u64 = 64 << 20;

pub struct HelmRelease {
    pub name: String,
    /// `None` if the record cannot be read.
    pub chart: Option<String>,
}

/// The number of the last release of this name that Helm itself has made.
pub async fn helm_release(cluster: &Cluster, namespace: &str, name: &str) -> Result<Option<i64>, Error> {
    let Some(kind) = cluster.kind("v1", "Secret").await? else { return Ok(None) };
    let selector = Selector::labels(format!("owner=helm,name={name},status!=uninstalled"));
    match cluster.list_metadata(&kind, namespace, &selector).await {
        Err(error) if error.is_outage() => Err(error),
        listed => Ok(listed.iter().flatten().filter_map(|record| record.label("version")?.parse().ok()).max()),
    }
}

/// Those that are installed in the namespace. Whoever may not list Secrets finds none.
pub async fn helm_releases(cluster: &Cluster, namespace: &str) -> Result<Vec<HelmRelease>, Error> {
    let Some(kind) = cluster.kind("v1", "Secret").await? else { return Ok(Vec::new()) };
    let records = match cluster
        .list(&kind, namespace, &Selector::labels("owner=helm,status notin (uninstalled,superseded)"))
        .await
    {
        Err(error) if error.is_forbidden() => Vec::new(),
        listed => listed?,
    };
    let release =
        |record: &Object| Some(HelmRelease { name: record.label("name")?.to_owned(), chart: chart_of(record) });
    let mut releases: Vec<_> = records.iter().filter_map(release).collect();
    releases.dedup_by(|one, other| one.name == other.name);
    Ok(releases)
}

fn chart_of(record: &Object) -> Option<String> {
    let packed = BASE64_STANDARD.decode(BASE64_STANDARD.decode(record["data"]["release"].as_str()?).ok()?).ok()?;
    let json = std::io::BufReader::new(flate2::read::GzDecoder::new(&packed[..]).take(LARGEST_RELEASE));
    serde_json::from_reader::<_, Value>(json).ok()?["chart"]["metadata"]["name"].as_str().map(str::to_owned)
}
