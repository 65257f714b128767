//! A repository with an index.yaml.

use ksync_api::{Chart, Failure, reason};
use serde_json::Value;
use url::Url;

use super::{MAX_ARCHIVE_BYTES, body_of};
use crate::http::{self, Client};
use crate::{Result, SecretEntries};

const MAX_INDEX_BYTES: u64 = 64 << 20;

/// The archive, and the digest that the index gives for it.
pub(super) fn pull(
    client: Client,
    repository: &Url,
    chart: &Chart,
    secret: &SecretEntries,
) -> Result<(Vec<u8>, Option<String>)> {
    let client = client.authorized(repository, secret.authorization("")?);
    let (shown, Chart { name, version, .. }) = (http::display_url(repository), chart);
    let get = |relative: &str, max_bytes, missing: String| {
        let url = repository.join(relative).ok().filter(|url| url.scheme() == "https");
        let url = url
            .ok_or_else(|| http::failed(repository, &format!("its index has no https address for {name} {version}")))?;
        body_of(&client, &url, client.get(&url, "*/*")?.1, max_bytes, &missing)
    };

    let index = get(
        "index.yaml",
        MAX_INDEX_BYTES,
        format!("{shown} has no index.yaml. Use the address that `helm repo add` takes"),
    )?;
    let releases = ksync_manifest::read_subtree("index.yaml", &index, &["entries", name]).map_err(|_| {
        http::failed(repository, "its index.yaml is not valid YAML. Use the address that `helm repo add` takes")
    })?;
    let not_found = |what: String| {
        Failure::new(reason::CHART_NOT_FOUND, format!("{shown} has no {what}. Check it with `helm search repo`"))
    };
    let releases = releases.as_array().ok_or_else(|| not_found(format!("chart {name}")))?;
    let is_wanted = |release: &&Value| {
        release["version"].as_str().is_some_and(|own| own.trim_start_matches('v') == version.trim_start_matches('v'))
    };
    let release = releases.iter().find(is_wanted).ok_or_else(|| not_found(format!("version {version} of {name}")))?;

    let address = release["urls"][0].as_str().ok_or_else(|| not_found(format!("archive for {name} {version}")))?;
    if let Some(registry) = Url::parse(address).and_then(|url| url.join(".")).ok().filter(|url| url.scheme() == "oci") {
        let registry = registry.as_str().trim_end_matches('/');
        let message = format!("{name} {version} has moved to a registry. Set the repository to {registry}");
        return Err(Failure::new(reason::CHART_NOT_FOUND, message));
    }
    let archive = get(address, MAX_ARCHIVE_BYTES, format!("{shown} lists {name} {version}, but its archive is gone"))?;
    let hash =
        release["digest"].as_str().map(|digest| digest.trim_start_matches("sha256:")).filter(|hash| !hash.is_empty());
    Ok((archive, hash.map(|hash| format!("sha256:{}", hash.to_lowercase()))))
}
