//! Answers a registry's challenge.

use http_auth::ChallengeParser;
use ksync_api::{Failure, keys, reason};
use serde_json::Value;
use ureq::Body;
use ureq::http::Response;
use url::{Position, Url};

use super::MAX_DOCUMENT_BYTES;
use crate::credentials::basic;
use crate::http::{self, Client};
use crate::{ChartHost, Result, SecretEntries};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Login {
    None,
    /// The Authorization header for the registry or for its token service, whichever asks.
    Basic(String),
    /// That header with a token which the registry itself takes.
    Bearer(String),
    /// An OAuth 2 refresh token, as Azure's registries use.
    Refresh(String),
}

impl Login {
    pub(super) fn of(secret: &SecretEntries, host: &str) -> Result<Self> {
        if let Some(header) = secret.authorization("")? {
            return Ok(if header.starts_with("Bearer ") { Self::Bearer(header) } else { Self::Basic(header) });
        }
        let entry = ChartHost::parse(host).and_then(|host| host.docker_entry(secret)).unwrap_or_default();
        let text = |key: &str| entry[key].as_str().map(str::trim).filter(|text| !text.is_empty());
        let refresh =
            secret.text(&["identityToken"]).or(text("identitytoken")).map(|token| Self::Refresh(token.into()));
        Ok(refresh
            .or_else(|| Some(Self::Bearer(format!("Bearer {}", text("registrytoken")?))))
            .or_else(|| Some(Self::Basic(format!("Basic {}", text("auth")?))))
            .or_else(|| Some(Self::Basic(basic(text("username")?, entry["password"].as_str()?))))
            .unwrap_or(Self::None))
    }

    pub(super) fn header(&self) -> Option<String> {
        match self {
            Self::Basic(header) | Self::Bearer(header) => Some(header.clone()),
            Self::None | Self::Refresh(_) => None,
        }
    }

    /// The Authorization header that answers the 401 to `url`. `None` if the login is refused.
    pub(super) fn answer(
        &self,
        client: &Client,
        (url, response): (&Url, &Response<Body>),
        secret: &SecretEntries,
    ) -> Result<Option<String>> {
        let Some(mut service) = token_service(url, response)? else { return Ok(self.header()) };
        if *self != Self::None {
            check_token_service(client, url, &service, secret)?;
        }
        let response = match self {
            Self::Refresh(token) => {
                let mut form = url::form_urlencoded::Serializer::new(String::new());
                form.extend_pairs(service.query_pairs());
                form.extend_pairs([("grant_type", "refresh_token"), ("client_id", "ksync"), ("refresh_token", token)]);
                service.set_query(None);
                client.post(
                    &service,
                    "application/x-www-form-urlencoded",
                    "application/json",
                    form.finish().as_bytes(),
                )?
            }
            _ => client.clone().authorized(&service, self.header()).get(&service, "application/json")?.1,
        };
        if matches!(response.status().as_u16(), 400 | 401 | 403) {
            return Ok(None);
        }
        let answer: Value =
            serde_json::from_slice(&http::read_body(&service, response, MAX_DOCUMENT_BYTES)?).unwrap_or_default();
        let token = answer["token"].as_str().or(answer["access_token"].as_str());
        token.map(|token| Some(format!("Bearer {token}"))).ok_or_else(|| http::failed(&service, "it gave no token"))
    }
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
    let realm = parameter("realm").and_then(|realm| Url::parse(&realm).ok());
    let realm = realm.filter(|realm| ["https", registry.scheme()].contains(&realm.scheme()));
    let mut url = realm.ok_or_else(|| http::failed(registry, "it names no https service to log in at"))?;
    url.query_pairs_mut()
        .extend_pairs(["service", "scope"].into_iter().filter_map(|name| Some((name, parameter(name)?))));
    Ok(Some(url))
}

/// A registry that passes requests on may pass another's challenge back, so a path could choose the service.
/// No path has a say in what the registry's root names.
fn check_token_service(client: &Client, registry: &Url, service: &Url, secret: &SecretEntries) -> Result<()> {
    let host = &service[Position::BeforeHost..Position::AfterPort];
    if service.origin() == registry.origin() || ChartHost::parse(host).is_some_and(|host| host.is_named_by(secret)) {
        return Ok(());
    }
    let mut root = registry.clone();
    root.set_path("/v2/");
    root.set_query(None);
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
            let header = Login::of(&secret, host).unwrap().header();
            assert_eq!(header.as_deref(), expected.then_some("Basic YTpi"), "{server} {host}");
        }
    }
}
