//! What a credentials Secret holds. The entry names of Flux and Argo CD work too.

use std::collections::BTreeMap;
use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use ksync_api::{Failure, keys, reason};
use ksync_manifest::Object;

use crate::{AllowedHosts, Result};

/// The decoded entries of a Secret. The default means that there is no Secret.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct SecretEntries {
    name: String,
    entries: BTreeMap<String, Vec<u8>>,
    /// The annotation that lists hosts.
    hosts: String,
}

impl SecretEntries {
    pub fn new(name: &str, entries: impl IntoIterator<Item = (String, Vec<u8>)>) -> Self {
        Self { name: name.to_owned(), entries: entries.into_iter().collect(), hosts: String::new() }
    }

    pub fn of(secret: &Object) -> Self {
        let data = secret["data"].as_object().into_iter().flatten();
        let entries = data.filter_map(|(key, text)| Some((key.clone(), BASE64.decode(text.as_str()?).ok()?)));
        let hosts = secret.annotation(keys::HOSTS).unwrap_or_default().to_owned();
        Self { hosts, ..Self::new(secret.name(), entries) }
    }

    pub fn hosts(&self) -> impl Iterator<Item = &str> {
        self.hosts.split(',').flat_map(str::split_whitespace)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.entries.iter().map(|(key, value)| (key.as_str(), value.as_slice()))
    }

    /// The same for two Secrets that give the same access, whatever their names are.
    pub fn digest(&self) -> String {
        let entries = self.iter().map(|(key, value)| format!("{key}={}", BASE64.encode(value)));
        let parts: Vec<_> = entries.chain([self.hosts.clone()]).collect();
        crate::disk::name_for(&parts.iter().map(String::as_str).collect::<Vec<_>>())
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The first of these entries that is set, without the line break that `echo` and editors add.
    pub fn text(&self, keys: &[&str]) -> Option<&str> {
        let texts = keys.iter().filter_map(|key| str::from_utf8(self.entries.get(*key)?).ok());
        texts.map(|text| text.trim_end_matches(['\r', '\n'])).find(|text| !text.is_empty())
    }

    /// Whether it holds more than certificates and a proxy.
    pub fn has_login(&self) -> bool {
        let others = ["bearerToken", "identityToken", ".dockerconfigjson", "githubAppPrivateKey"];
        self.password().or(self.ssh_key()).or(self.text(&others)).is_some()
    }

    /// Only its certificates, its proxy, and the Docker logins, each of which names its own host.
    #[must_use]
    pub fn without_login(&self) -> Self {
        let mut rest = self.clone();
        rest.entries.retain(|key, _| ["ca.crt", "caFile", "proxy", ".dockerconfigjson"].contains(&key.as_str()));
        rest
    }

    /// The same with more entries.
    #[must_use]
    pub fn with(mut self, entries: impl IntoIterator<Item = (&'static str, String)>) -> Self {
        self.entries.extend(entries.into_iter().map(|(key, value)| (key.to_owned(), value.into_bytes())));
        self
    }

    pub(crate) fn username(&self) -> Option<&str> {
        self.text(&["username"])
    }

    pub(crate) fn password(&self) -> Option<&str> {
        self.text(&["token", "password"])
    }

    pub(crate) fn ssh_key(&self) -> Option<&str> {
        self.text(&["sshPrivateKey", "ssh-privatekey", "identity"])
    }

    /// The proxy must be an allowed host too, or tenants could use it to bypass `hosts`.
    pub(crate) fn proxy(&self, hosts: &AllowedHosts) -> Result<Option<ureq::Proxy>> {
        let invalid = |_| self.invalid("has a proxy entry that is not an address. Write it as http://HOST:PORT");
        let Some(address) = self.text(&["proxy"]) else { return Ok(None) };
        let proxy = ureq::Proxy::new(address).map_err(invalid)?;
        if !matches!(proxy.protocol(), ureq::ProxyProtocol::Http | ureq::ProxyProtocol::Https) {
            return Err(self.invalid("has a SOCKS proxy, which is not supported. Use one that allows CONNECT"));
        }
        hosts.check(proxy.host(), proxy.port()).map_err(|refused| {
            Failure::new(reason::HOST_NOT_ALLOWED, format!("the proxy in Secret {} {refused}", self.name))
        })?;
        Ok(Some(proxy))
    }

    /// The value of the Authorization header.
    pub(crate) fn authorization(&self, default_user: &str) -> Result<Option<String>> {
        if let Some(token) = self.text(&["bearerToken"]) {
            if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
                return Err(self.invalid("has a bearerToken with spaces or line breaks in it. Store the token alone"));
            }
            return Ok(Some(format!("Bearer {token}")));
        }
        Ok(self.password().map(|password| basic(self.username().unwrap_or(default_user), password)))
    }

    /// `problem` completes a sentence that starts with "Secret NAME".
    pub(crate) fn invalid(&self, problem: &str) -> Failure {
        Failure::new(reason::INVALID_CREDENTIALS, format!("Secret {} {problem}", self.name))
    }
}

pub(crate) fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", BASE64.encode(format!("{user}:{password}")))
}

impl fmt::Debug for SecretEntries {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Secret/{}", self.name)
    }
}

/// People put tokens in HTTP addresses. Those are often not valid URLs, such as `git::https://…` or a pattern.
pub fn without_login(address: &str) -> String {
    let web = address.split_once("://").filter(|(scheme, _)| scheme.to_lowercase().contains("http"));
    let Some((scheme, rest)) = web else { return address.to_owned() };
    let login = rest.split('/').next().and_then(|authority| authority.rfind('@')).map_or(0, |at| at + 1);
    format!("{scheme}://{}", &rest[login..])
}
