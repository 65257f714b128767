//! The server that a chart's credentials go to.

use std::fmt;

use ksync_api::{Chart, Failure, reason};
use serde_json::Value;
use url::{Position, Url};

use crate::{Result, SecretEntries};

/// A name or an address, with its port unless that is 443.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ChartHost(String);

impl ChartHost {
    /// It reads the address as a pull does, so that no spelling can mean one host here and another there.
    pub fn of(chart: &Chart) -> Result<Self> {
        let address = super::address_of(chart)?;
        Self::parse(&address[Position::BeforeHost..Position::AfterPort])
            .ok_or_else(|| Failure::new(reason::INVALID_SPEC, "render.helm.chart.repository has no valid host"))
    }

    /// Takes `HOST`, `HOST:PORT`, or an https or oci address, whose path does not count.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let bare = ["https://", "oci://"].into_iter().find_map(|scheme| text.strip_prefix(scheme)).unwrap_or(text);
        let url = Url::parse(&format!("https://{bare}")).ok().filter(|_| !bare.contains("://"))?;
        Some(Self(match &url[Position::BeforeHost..Position::AfterPort] {
            "index.docker.io" | "registry-1.docker.io" => "docker.io".to_owned(),
            other => other.to_owned(),
        }))
    }

    /// Whether the Secret's owner has named this host, in the annotation or in a Docker login.
    pub fn is_named_by(&self, secret: &SecretEntries) -> bool {
        secret.hosts().any(|named| self.is(named)) || self.docker_entry(secret).is_some()
    }

    /// This host's entry in a Secret made by `kubectl create secret docker-registry`.
    pub(crate) fn docker_entry(&self, secret: &SecretEntries) -> Option<Value> {
        let config: Value = serde_json::from_str(secret.text(&[".dockerconfigjson"])?).ok()?;
        config["auths"].as_object()?.iter().find(|(server, _)| self.is(server)).map(|(_, entry)| entry.clone())
    }

    fn is(&self, text: &str) -> bool {
        Self::parse(text).as_ref() == Some(self)
    }
}

impl fmt::Display for ChartHost {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use ksync_api::keys;
    use ksync_manifest::Object;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_names_exactly_its_hosts_with_their_ports() {
        let annotations = json!({keys::HOSTS: "charts.example, oci://Registry.example:5000/team,http://plain.example"});
        let secret = SecretEntries::of(&Object::new(json!({"metadata": {"annotations": annotations}})));
        for (repository, expected) in [
            ("https://charts.example/stable", true),
            ("oci://CHARTS.example:443", true),
            ("oci://registry.example:5000/other", true),
            ("oci://registry.example", false),
            ("https://charts.example:8443", false),
            ("https://charts.example.other", false),
            ("https://sub.charts.example", false),
            ("https://other.example/charts.example", false),
            ("https://other.example#charts.example", false),
            ("https://charts.example@other.example", false),
            ("oci://charts.example/..\\..\\files", false),
            ("https://plain.example", false),
            ("https://http", false),
        ] {
            let host = ChartHost::of(&Chart { repository: repository.to_owned(), ..Chart::default() });
            assert_eq!(host.is_ok_and(|host| host.is_named_by(&secret)), expected, "{repository}");
        }
    }
}
