//! HTTP with one tenant's certificate authority and proxy. Credentials go to one origin only.

use std::io::{self, Read};

use std::time::{Duration, Instant};

use hyper_util::client::proxy::matcher::Matcher;
use ksync_api::{Failure, reason};
use rustls::CertificateError;
use ureq::config::Config;
use ureq::http::{Method, Request, Response, Uri};

use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{ConnectProxyConnector, Connector, NextTimeout, TcpConnector};
use ureq::{Agent, Body, Proxy};
use url::Url;

use crate::hosts::Refused;
use crate::tls::Tls;
use crate::{AllowedHosts, Result, SecretEntries, rate_limits};

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
pub(crate) const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REDIRECTS: usize = 5;
/// A server that asks for a longer pause gets it too, but the request then fails.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const MAX_RETRIES: usize = 3;
/// Some git hosts answer in the smart protocol only to an agent that starts like this.
const USER_AGENT: &str = concat!("git/2.0 (ksync ", env!("CARGO_PKG_VERSION"), ")");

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
    /// `NO_PROXY`, if the proxy is that of the environment.
    exemptions: Option<String>,
    /// Tells the callers of one server apart.
    login: String,
    /// The Authorization header, and the only origin that gets it.
    authorization: Option<(url::Origin, String)>,
}

impl Client {
    pub(crate) fn new(secret: &SecretEntries, hosts: &AllowedHosts, deadline: Instant) -> Result<Self> {
        let tenants_proxy = secret.proxy(hosts)?;
        let own_proxy = Proxy::try_from_env().filter(|_| tenants_proxy.is_none());
        let exemptions = own_proxy.is_some().then(no_proxy);
        let resolver =
            CheckingResolver { hosts: hosts.clone(), own_proxy: own_proxy.as_ref().map(|proxy| proxy.uri().clone()) };
        let config = Agent::config_builder()
            .proxy(tenants_proxy.or(own_proxy))
            .user_agent(USER_AGENT)
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_per_read(Some(IDLE_TIMEOUT));
        let connector =
            ().chain(ConnectProxyConnector::default()).chain(TcpConnector::default()).chain(Tls::trusting(secret)?);
        let agent = Agent::with_parts(config.build(), connector, resolver);
        Ok(Self { agent, hosts: hosts.clone(), deadline, exemptions, login: secret.digest(), authorization: None })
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
        self.follow(&Method::GET, url, suffix, accept)
    }

    pub(crate) fn follow(
        &self,
        method: &Method,
        url: &Url,
        suffix: &str,
        accept: &str,
    ) -> Result<(Url, Response<Body>)> {
        let mut url = url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let base = without_suffix(&url, suffix);
            let request = || Request::builder().method(method).uri(url.as_str()).header("Accept", accept);
            let response = self.patiently(&base, || self.send(&base, request(), ()))?;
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
        let request = || Request::post(url.as_str()).header("Content-Type", content_type).header("Accept", accept);
        self.patiently(url, || self.send(url, request(), body))
    }

    /// Sends nothing for as long as the server has asked.
    fn patiently(&self, url: &Url, send: impl Fn() -> Result<Response<Body>>) -> Result<Response<Body>> {
        let caller = format!("{} {}", url.origin().ascii_serialization(), self.login);
        for _ in 0..=MAX_RETRIES {
            let wait = rate_limits::time_to_wait(&caller);
            if wait > LONGEST_WAIT || (!wait.is_zero() && Instant::now() + wait > self.deadline) {
                break;
            }
            std::thread::sleep(wait);
            let response = send()?;
            match rate_limits::asked_pause(response.status().as_u16(), response.headers()) {
                Some(length) => rate_limits::pause(&caller, length),
                None => return Ok(response),
            }
        }
        Err(failed(
            url,
            "the server limits the rate of requests, and ksync waits for as long as it has asked. Poll less often",
        ))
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
        let is_direct = self.exemptions.as_ref().is_some_and(|list| is_exempt(list, request.uri()));
        let request = self.agent.configure_request(request).timeout_global(Some(left));
        self.agent.run(if is_direct { request.proxy(None) } else { request }.build())
    }
}

fn no_proxy() -> String {
    std::env::var("NO_PROXY").or_else(|_| std::env::var("no_proxy")).unwrap_or_default()
}

/// As curl and git read `NO_PROXY`. The HTTP client knows neither networks, nor spaces, nor parent domains.
fn is_exempt(list: &str, uri: &Uri) -> bool {
    Matcher::builder().all("http://proxy").no(list.replace(' ', ",")).build().intercept(uri).is_none()
}

/// The body of an answer with the status 200.
pub(crate) fn read_body(url: &Url, response: Response<Body>, max_bytes: u64) -> Result<Vec<u8>> {
    if response.status() != 200 {
        return Err(failed(url, &format!("the server answered {}", response.status())));
    }
    let mut content = Vec::new();
    let read = response.into_body().into_reader().take(max_bytes + 1).read_to_end(&mut content);
    read.map_err(|error| failed(url, &explain(&error.into())))?;
    if content.len() as u64 > max_bytes {
        return Err(failed(url, &format!("it is larger than {} MiB", max_bytes >> 20)));
    }
    Ok(content)
}

/// Nothing that is a secret may go over plain HTTP.
pub(crate) fn refuse_unencrypted(url: &Url, secret: &SecretEntries) -> Result<()> {
    if matches!(url.scheme(), "http" | "git") && secret.has_login() {
        let message = format!("{}:// would send the credentials unencrypted. Use an encrypted address", url.scheme());
        return Err(Failure::new(reason::INVALID_URL, message));
    }
    Ok(())
}

/// The address without its query, and without `suffix` at the end of its path.
pub(crate) fn without_suffix(url: &Url, suffix: &str) -> Url {
    let mut base = url.clone();
    base.set_path(url.path().strip_suffix(suffix).unwrap_or(url.path()));
    base.set_query(None);
    base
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
pub(crate) fn denied(address: &str, had_credentials: bool, field: &str) -> Failure {
    denied_to("read", address, had_credentials, field)
}

/// `action` is what the credentials were for, such as "push to".
pub(crate) fn denied_to(action: &str, address: &str, had_credentials: bool, field: &str) -> Failure {
    let what = match had_credentials {
        true => format!("refused the credentials. Check that they are current and may {action} it"),
        false => format!("asks for credentials. Name a Secret that has them in {field}"),
    };
    Failure::new(reason::AUTHENTICATION_FAILED, format!("{address} {what}"))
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

    #[test]
    fn no_proxy_may_hold_networks_spaces_and_parent_domains() {
        let list = "10.0.0.0/8, corp.example  .svc";
        for (host, expected) in [
            ("10.1.2.3", true),
            ("11.1.2.3", false),
            ("git.corp.example", true),
            ("xcorp.example", false),
            ("a.svc", true),
        ] {
            assert_eq!(is_exempt(list, &format!("https://{host}:8443/a").parse().unwrap()), expected, "{host}");
        }
    }
}
