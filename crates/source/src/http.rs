//! HTTP with one tenant's certificate authority and proxy. Credentials go to one origin only.

use std::io;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use ksync_api::{Failure, reason};
use rustls::CertificateError;
use ureq::config::Config;
use ureq::http::{Request, Response, Uri};
use ureq::tls::{Certificate, PemItem, RootCerts, TlsConfig};
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{DefaultConnector, NextTimeout};
use ureq::{Agent, Body, Proxy};
use url::Url;

use crate::hosts::Refused;
use crate::{AllowedHosts, Result, SecretEntries};

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
pub(crate) const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REDIRECTS: usize = 5;
/// Some git hosts answer in the smart protocol only to an agent that starts like this.
const USER_AGENT: &str = concat!("git/2.0 (ksync ", env!("CARGO_PKG_VERSION"), ")");

static SYSTEM_ROOTS: LazyLock<Arc<Vec<Certificate<'static>>>> = LazyLock::new(|| {
    let found = rustls_native_certs::load_native_certs().certs;
    Arc::new(found.iter().map(|der| Certificate::from_der(der).to_owned()).collect())
});

/// Checks exactly the addresses that the client connects to, including those of a proxy.
#[derive(Debug)]
struct CheckingResolver {
    hosts: AllowedHosts,
    /// The proxy of the controller's environment, which no tenant has chosen.
    own_proxy: Option<Uri>,
}

impl Resolver for CheckingResolver {
    fn resolve(&self, uri: &Uri, config: &Config, timeout: NextTimeout) -> Sent<ResolvedSocketAddrs> {
        let addresses = DefaultResolver::default().resolve(uri, config, timeout).map_err(|error| match error {
            // A failed DNS lookup has no `ErrorKind` of its own.
            ureq::Error::Io(_) => ureq::Error::HostNotFound,
            other => other,
        })?;
        let checked = match self.own_proxy.as_ref().is_some_and(|proxy| proxy.authority() == uri.authority()) {
            true => self.hosts.check_link_local(&addresses),
            false => self.hosts.check_resolved(uri.host().unwrap_or_default(), &addresses),
        };
        checked.map_err(|refused| ureq::Error::Io(io::Error::other(refused)))?;
        Ok(addresses)
    }
}

type Sent<T> = std::result::Result<T, ureq::Error>;

#[derive(Clone)]
pub(crate) struct Client {
    agent: Agent,
    hosts: AllowedHosts,
    deadline: Instant,
    /// The Authorization header, and the only origin that gets it.
    authorization: Option<(url::Origin, String)>,
}

impl Client {
    pub(crate) fn new(secret: &SecretEntries, hosts: &AllowedHosts, deadline: Instant) -> Result<Self> {
        #[allow(deprecated, reason = "the cluster's client uses ring too, and a second provider would confuse it")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::Specific(roots(secret)?))
            .unversioned_rustls_crypto_provider(provider);
        let tenants_proxy = secret.proxy(hosts)?;
        let own_proxy = Proxy::try_from_env().filter(|_| tenants_proxy.is_none());
        let resolver =
            CheckingResolver { hosts: hosts.clone(), own_proxy: own_proxy.as_ref().map(|proxy| proxy.uri().clone()) };
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .proxy(tenants_proxy.or(own_proxy))
            .user_agent(USER_AGENT)
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_per_read(Some(IDLE_TIMEOUT));
        let agent = Agent::with_parts(config.build(), DefaultConnector::default(), resolver);
        Ok(Self { agent, hosts: hosts.clone(), deadline, authorization: None })
    }

    pub(crate) fn authorized(self, origin: &Url, header: Option<String>) -> Self {
        Self { authorization: header.map(|header| (origin.origin(), header)), ..self }
    }

    pub(crate) fn sends_credentials_to(&self, url: &Url) -> bool {
        self.authorization.as_ref().is_some_and(|(origin, _)| *origin == url.origin())
    }

    /// Follows redirects, and returns the address where they ended.
    pub(crate) fn get(&self, url: &Url, accept: &str) -> Result<(Url, Response<Body>)> {
        self.get_endpoint(url, "", accept)
    }

    /// Like [`Self::get`], but messages show each address without the `suffix` at the end of its path.
    pub(crate) fn get_endpoint(&self, url: &Url, suffix: &str, accept: &str) -> Result<(Url, Response<Body>)> {
        let mut url = url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let base = without_suffix(&url, suffix);
            let response = self.send(&base, Request::get(url.as_str()).header("Accept", accept), ())?;
            let location = response.headers().get("Location").and_then(|location| location.to_str().ok());
            let Some(location) = location.filter(|_| response.status().is_redirection()) else {
                return Ok((url, response));
            };
            let next = url.join(location).ok().filter(|next| next.scheme() == "https" || next.scheme() == url.scheme());
            url = next.ok_or_else(|| failed(&base, "it redirects to an address that is not https"))?;
        }
        Err(failed(&without_suffix(&url, suffix), "it redirects too often"))
    }

    pub(crate) fn post(&self, url: &Url, content_type: &str, accept: &str, body: &[u8]) -> Result<Response<Body>> {
        self.send(url, Request::post(url.as_str()).header("Content-Type", content_type).header("Accept", accept), body)
    }

    fn send(
        &self,
        url: &Url,
        mut request: ureq::http::request::Builder,
        body: impl ureq::AsSendBody,
    ) -> Result<Response<Body>> {
        if let Some((_, header)) = self.authorization.as_ref().filter(|_| self.sends_credentials_to(url)) {
            request = request.header("Authorization", header);
        }
        let request = request.body(body).map_err(|error| failed(url, &error.to_string()))?;
        self.run(url, request).map_err(|error| match refusal_in(&error) {
            Some(refused) => not_allowed(url, refused),
            None => failed(url, &explain(&error)),
        })
    }

    /// Every request and every redirect goes through this function.
    pub(crate) fn run(&self, url: &Url, request: Request<impl ureq::AsSendBody>) -> Sent<Response<Body>> {
        let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
        self.hosts.check(host, port).map_err(|refused| ureq::Error::Io(io::Error::other(refused)))?;
        let left = self.deadline.saturating_duration_since(Instant::now());
        let request = self.agent.configure_request(request).timeout_global(Some(left)).build();
        self.agent.run(request)
    }
}

/// The address without its query, and without `suffix` at the end of its path.
pub(crate) fn without_suffix(url: &Url, suffix: &str) -> Url {
    let mut base = url.clone();
    base.set_path(url.path().strip_suffix(suffix).unwrap_or(url.path()));
    base.set_query(None);
    base
}

fn roots(secret: &SecretEntries) -> Result<Arc<Vec<Certificate<'static>>>> {
    let Some(pem) = secret.text(&["ca.crt", "caFile"]) else { return Ok(SYSTEM_ROOTS.clone()) };
    let own = ureq::tls::parse_pem(pem.as_bytes()).filter_map(|item| match item {
        Ok(PemItem::Certificate(certificate)) => Some(certificate),
        _ => None,
    });
    let all: Vec<_> = own.chain(SYSTEM_ROOTS.iter().cloned()).collect();
    if all.len() == SYSTEM_ROOTS.len() {
        return Err(secret.invalid("has a ca.crt without a certificate. Store it in PEM format"));
    }
    Ok(Arc::new(all))
}

/// The same error always gives the same message: it has no times, local ports or text from the server.
pub(crate) fn explain(error: &ureq::Error) -> String {
    let advice = "Check the address, and that the server is up";
    match (known_cause(error), error) {
        (Some(cause), _) => cause.to_owned(),
        (None, ureq::Error::Io(error)) => format!("{error}. {advice}"),
        (None, error) => format!("{error}. {advice}"),
    }
}

/// A fixed text for the errors that have one.
pub(crate) fn known_cause(error: &ureq::Error) -> Option<&'static str> {
    Some(match error {
        ureq::Error::Timeout(_) => "it did not answer in time",
        ureq::Error::HostNotFound => "its name does not resolve. Check the address",
        _ => match certificate_error(error)? {
            CertificateError::Expired | CertificateError::ExpiredContext { .. } => "its certificate has expired",
            CertificateError::NotValidYet | CertificateError::NotValidYetContext { .. } => {
                "its certificate is not valid yet"
            }
            CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => {
                "its certificate is not valid for its name. Check the address"
            }
            CertificateError::UnknownIssuer | CertificateError::BadSignature => {
                "its certificate is not signed by a known authority. Put the authority in the Secret's ca.crt"
            }
            _ => return None,
        },
    })
}

pub(crate) fn certificate_error(error: &ureq::Error) -> Option<&CertificateError> {
    let tls_error = match error {
        ureq::Error::Rustls(error) => error,
        ureq::Error::Io(error) => error.get_ref()?.downcast_ref()?,
        _ => return None,
    };
    let rustls::Error::InvalidCertificate(error) = tls_error else { return None };
    Some(error)
}

pub(crate) fn refusal_in(error: &ureq::Error) -> Option<Refused> {
    let ureq::Error::Io(error) = error else { return None };
    error.get_ref()?.downcast_ref().copied()
}

pub(crate) fn not_allowed(url: &Url, refused: Refused) -> Failure {
    Failure::new(reason::HOST_NOT_ALLOWED, format!("cannot fetch {}: its host {refused}", display_url(url)))
}

/// An address without the parts that may be secret: the user, and the query of a signed redirect.
pub(crate) fn display_url(url: &Url) -> String {
    format!("{}://{}", url.scheme(), &url[url::Position::BeforeHost..url::Position::AfterPath])
}

pub(crate) fn failed(url: &Url, cause: &str) -> Failure {
    Failure::new(reason::FETCH_FAILED, format!("cannot fetch {}: {cause}", display_url(url)))
}

/// The failure for a 401 or 403. `field` is where the spec names the Secret.
pub(crate) fn denied(url: &Url, had_credentials: bool, field: &str) -> Failure {
    let what = match had_credentials {
        true => "refused the credentials. Check that they are current and may read it".to_owned(),
        false => format!("asks for credentials. Name a Secret that has them in {field}"),
    };
    Failure::new(reason::AUTHENTICATION_FAILED, format!("{} {what}", display_url(url)))
}

#[cfg(test)]
mod tests {
    use rustls::pki_types::UnixTime;

    use super::*;

    #[test]
    fn an_error_is_classified_by_its_type_and_not_by_its_text() {
        let time = UnixTime::since_unix_epoch(Duration::ZERO);
        for (error, expected) in [
            (CertificateError::ExpiredContext { time, not_after: time }, "its certificate has expired"),
            (CertificateError::NotValidYetContext { time, not_before: time }, "its certificate is not valid yet"),
        ] {
            let error = rustls::Error::InvalidCertificate(error);
            assert_eq!(known_cause(&io::Error::other(error.to_string()).into()), None);
            assert_eq!(known_cause(&io::Error::other(error.clone()).into()), Some(expected));
            assert_eq!(known_cause(&error.into()), Some(expected));
        }
    }
}
