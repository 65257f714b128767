//! A chart in an OCI registry.

use http_auth::ChallengeParser;
use ksync_api::{Chart, Failure, keys, reason};
use serde_json::Value;
use ureq::Body;
use ureq::http::Response;
use url::Url;

use super::{ChartHost, MAX_ARCHIVE_BYTES, SECRET_FIELD, body_of};
use crate::credentials::basic;
use crate::http::{self, Client};
use crate::{Result, SecretEntries};

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const CHART_LAYERS: [&str; 2] = ["application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"];
const MAX_DOCUMENT_BYTES: u64 = 4 << 20;

/// The archive, and the digest that its manifest gives for it.
pub(super) fn pull(
    client: Client,
    repository: &Url,
    chart: &Chart,
    secret: &SecretEntries,
) -> Result<(Vec<u8>, Option<String>)> {
    let (shown, Chart { name, version, .. }) = (http::display_url(repository), chart);
    let host = &repository[url::Position::BeforeHost..url::Position::AfterPort];
    let api_host = if host == "docker.io" { "registry-1.docker.io" } else { host };
    let address = |rest: &str| {
        Url::parse(&format!("https://{api_host}/v2{}{name}/{rest}", repository.path()))
            .map_err(|error| http::failed(repository, &error.to_string()))
    };
    // A tag cannot hold a plus sign.
    let url = address(&format!("manifests/{}", version.replace('+', "_")))?;
    let login = secret.authorization("")?.or_else(|| docker_login(secret, host));
    let has_login = login.is_some();

    let (mut client, (answered_by, mut response)) = (client.clone(), client.get(&url, MANIFEST)?);
    if response.status() == 401 && answered_by.origin() == url.origin() {
        let header = match token_service(&url, &response)? {
            Some(service) => {
                if has_login {
                    check_token_service(&client, &url, &service, secret)?;
                }
                Some(token(&client, &service, login)?)
            }
            None => login,
        };
        client = client.authorized(&url, header);
        response = client.get(&url, MANIFEST)?.1;
    }
    if matches!(response.status().as_u16(), 401 | 403) {
        return Err(http::denied(repository, has_login, SECRET_FIELD));
    }
    let missing =
        format!("{shown} has no version {version} of {name}. The repository is the address without the chart's name");
    let manifest: Value =
        serde_json::from_slice(&body_of(&client, &url, response, MAX_DOCUMENT_BYTES, &missing)?).unwrap_or_default();

    let mut layers = manifest["layers"].as_array().into_iter().flatten();
    let layer = layers.find(|layer| CHART_LAYERS.iter().any(|kind| layer["mediaType"] == *kind));
    let is_digest = |text: &&str| {
        text.strip_prefix("sha256:").is_some_and(|hash| hash.bytes().all(|byte| byte.is_ascii_hexdigit()))
    };
    let Some(digest) = layer.and_then(|layer| layer["digest"].as_str()).filter(is_digest) else {
        return Err(Failure::new(reason::CHART_NOT_FOUND, format!("{shown}{name}:{version} is not a Helm chart")));
    };
    let url = address(&format!("blobs/{digest}"))?;
    Ok((body_of(&client, &url, client.get(&url, "*/*")?.1, MAX_ARCHIVE_BYTES, &missing)?, Some(digest.to_owned())))
}

/// Where to ask for a token, if the answer wants one.
fn token_service(registry: &Url, response: &Response<Body>) -> Result<Option<Url>> {
    let headers = response.headers().get_all("WWW-Authenticate").iter().filter_map(|value| value.to_str().ok());
    let mut challenges = headers.flat_map(ChallengeParser::new).flatten();
    let Some(challenge) = challenges.find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer")) else {
        return Ok(None);
    };
    let parameter = |name: &str| {
        let (_, value) = challenge.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?;
        Some(value.to_unescaped())
    };
    let realm = parameter("realm").and_then(|realm| Url::parse(&realm).ok()).filter(|realm| realm.scheme() == "https");
    let mut url = realm.ok_or_else(|| http::failed(registry, "it names no https service to log in at"))?;
    url.query_pairs_mut()
        .extend_pairs(["service", "scope"].into_iter().filter_map(|name| Some((name, parameter(name)?))));
    Ok(Some(url))
}

/// A registry that passes requests on may pass another's challenge back, so a chart's path could choose the service.
/// No path has a say in what the registry's root names.
fn check_token_service(client: &Client, registry: &Url, service: &Url, secret: &SecretEntries) -> Result<()> {
    let host = &service[url::Position::BeforeHost..url::Position::AfterPort];
    if service.origin() == registry.origin() || ChartHost::parse(host).is_some_and(|host| host.is_named_by(secret)) {
        return Ok(());
    }
    let mut root = registry.clone();
    root.set_path("/v2/");
    let (answered_by, response) = client.get(&root, "*/*")?;
    if response.status().is_server_error() || response.status() == 429 {
        return Err(http::failed(&root, &format!("the server answered {}", response.status())));
    }
    let own = token_service(&root, &response)?.filter(|_| answered_by.origin() == root.origin());
    if own.is_some_and(|own| own.origin() == service.origin()) {
        return Ok(());
    }
    let message = format!(
        "{} asks for a login at {host}, which is not the registry's own token service. If the credentials may go \
         there, list that host in the annotation {} of Secret {}",
        http::display_url(registry),
        keys::HOSTS,
        secret.name()
    );
    Err(Failure::new(reason::AUTHENTICATION_FAILED, message))
}

/// Exchanges the login for a token.
fn token(client: &Client, service: &Url, login: Option<String>) -> Result<String> {
    let client = client.clone().authorized(service, login);
    let missing = format!("{} knows no such chart", http::display_url(service));
    let answer = body_of(&client, service, client.get(service, "application/json")?.1, MAX_DOCUMENT_BYTES, &missing)?;
    let answer: Value = serde_json::from_slice(&answer).unwrap_or_default();
    let token = answer["token"].as_str().or(answer["access_token"].as_str());
    token.map(|token| format!("Bearer {token}")).ok_or_else(|| http::failed(service, "it gave no token"))
}

/// The login for `host` in a Secret made by `kubectl create secret docker-registry`.
fn docker_login(secret: &SecretEntries, host: &str) -> Option<String> {
    let entry = ChartHost::parse(host)?.docker_entry(secret)?;
    let encoded = entry["auth"].as_str().map(|encoded| format!("Basic {}", encoded.trim()));
    encoded.or_else(|| Some(basic(entry["username"].as_str()?, entry["password"].as_str()?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_docker_login_is_used_only_for_its_own_registry() {
        for (server, host, expected) in [
            ("https://index.docker.io/v1/", "docker.io", true),
            ("Registry.example:5000", "registry.example:5000", true),
            ("registry.example:5000", "registry.example", false),
            ("registry.example", "registry.example.other", false),
            ("http://registry.example", "registry.example", false),
        ] {
            let config = serde_json::json!({"auths": {server: {"auth": "YTpi"}}}).to_string();
            let secret = SecretEntries::new("login", [(".dockerconfigjson".to_owned(), config.into_bytes())]);
            assert_eq!(docker_login(&secret, host).as_deref(), expected.then_some("Basic YTpi"), "{server} {host}");
        }
    }
}
