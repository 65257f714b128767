//! A chart in an OCI registry.

use ksync_api::{Failure, reason};
use url::Url;

use super::{MAX_ARCHIVE_BYTES, SECRET_FIELD};
use crate::registry::CHART_LAYERS;
use crate::{AllowedHosts, Registry, RegistryAddress, Result, SecretEntries, http};

/// `chart` is its address without a version.
fn open(chart: &Url, secret: &SecretEntries, hosts: &AllowedHosts) -> Result<Registry> {
    Registry::open(&RegistryAddress::parse(chart.as_str(), false, "the chart's address")?, secret, hosts, SECRET_FIELD)
}

pub(super) fn versions(chart: &Url, secret: &SecretEntries, hosts: &AllowedHosts) -> Result<Vec<String>> {
    Ok(open(chart, secret, hosts)?.tags()?.iter().map(|tag| tag.replace('_', "+")).collect())
}

pub(super) fn pull(chart: &Url, version: &str, secret: &SecretEntries, hosts: &AllowedHosts) -> Result<Vec<u8>> {
    let not_found =
        |problem: String| Failure::new(reason::CHART_NOT_FOUND, format!("{} {problem}", http::display_url(chart)));
    let mut registry = open(chart, secret, hosts)?;
    // A tag cannot hold a plus sign.
    let manifest = registry.manifest(&version.replace('+', "_"))?.ok_or_else(|| {
        not_found(format!("has no version {version}. The repository is the address without the chart's name"))
    })?;
    let layer = manifest.layers().find(|layer| CHART_LAYERS.iter().any(|kind| layer["mediaType"] == *kind));
    registry.blob(layer.ok_or_else(|| not_found(format!("{version} is not a Helm chart")))?, MAX_ARCHIVE_BYTES)
}
