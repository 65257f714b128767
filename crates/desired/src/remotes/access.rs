//! With which credentials a remote input is fetched. Git never chooses: they go only where a Repository sends them.

use ksync_api::{Failure, LocalRef, Repository, RepositorySpec, reason};
use ksync_source::{GitAddress, Remote, Result, remote_identity};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Access {
    /// The Secret's name, and the label that it needs.
    pub(crate) secret: Option<(String, &'static str)>,
    /// Another spelling of a git remote's address, which the Secret is for.
    pub(crate) url: Option<String>,
}

impl Access {
    pub(crate) fn with((secret, label): (Option<&LocalRef>, &'static str)) -> Self {
        Self { secret: secret.map(|secret| (secret.name.clone(), label)), url: None }
    }

    /// `own` is the Repository with the files, and `all` are those of its namespace.
    pub(super) fn to(remote: &Remote, own: Option<&Repository>, all: &[Repository]) -> Result<Self> {
        let (own, all) = (own.map(|own| &own.spec), all.iter().map(|one| &one.spec));
        let is_on_own_server = |own: &&RepositorySpec| {
            let address = |url: &str| GitAddress::parse(url.split('?').next().unwrap_or(url)).ok();
            address(&own.git.url).zip(address(remote.url())).is_some_and(|(own, other)| own.is_on_same_server(&other))
        };
        let by_server = own.filter(is_on_own_server).map(|own| Self::with(own.credentials()));
        Ok(match remote {
            Remote::Git { url, .. } => {
                let same = own
                    .into_iter()
                    .chain(all)
                    .find(|one| !one.git.url.is_empty() && remote_identity(&one.git.url) == remote_identity(url));
                same.map(|same| Self { url: Some(same.git.url.clone()), ..Self::with(same.credentials()) })
                    .or(by_server)
                    .unwrap_or_default()
            }
            Remote::File { .. } => by_server.unwrap_or_default(),
            Remote::Chart { repository, .. } => match chart_repository(repository, all) {
                Some(same) => Self::with(same.credentials()),
                None if is_plain_http(repository) && !is_loopback(repository) => return Err(unencrypted()),
                None => Self::default(),
            },
        })
    }
}

/// The Repository of type helm with this address.
pub(crate) fn chart_repository<'a>(
    url: &str,
    mut all: impl Iterator<Item = &'a RepositorySpec>,
) -> Option<&'a RepositorySpec> {
    all.find(|one| {
        one.helm.as_ref().is_some_and(|helm| helm.url.trim().trim_end_matches('/') == url.trim().trim_end_matches('/'))
    })
}

pub(crate) fn is_plain_http(url: &str) -> bool {
    url.trim_start_matches(|c: char| c <= ' ').to_lowercase().replace(['\t', '\r', '\n'], "").starts_with("http:")
}

/// Nobody can read or change what does not leave the machine.
fn is_loopback(url: &str) -> bool {
    GitAddress::parse(url).is_ok_and(|url| ksync_api::is_loopback(url.host()))
}

pub(crate) fn unencrypted() -> Failure {
    let advice = "Use https://, or create a Repository of type helm with that address in this namespace";
    Failure::new(
        reason::INVALID_SPEC,
        format!("the chart's repository starts with http://, which is not encrypted. {advice}"),
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn credentials_go_only_where_a_repository_sends_them() {
        let repository = |spec| Repository::new("a", serde_json::from_value(spec).unwrap());
        let git =
            |url: &str, name: &str| repository(json!({"git": {"url": url, "auth": {"secretRef": {"name": name}}}}));
        let own = git("https://git.example/team/app", "own");
        let charts =
            repository(json!({"helm": {"url": "https://charts.example/stable/", "secretRef": {"name": "charts"}}}));
        let all = [
            git("git@other.example:lib.git", "key"),
            charts,
            repository(json!({"helm": {"url": "http://old.example"}})),
        ];
        let base = |url: &str| Remote::Git { url: url.into(), revision: String::new() };
        let chart = |url: &str| Remote::Chart { repository: url.into(), name: "a".into(), version: "1".into() };
        for (remote, expected) in [
            (base("https://git.example/ops/lib"), Some("own")),
            (base("https://git.example:8443/ops/lib"), Some("")),
            (base("http://git.example/ops/lib"), Some("")),
            (base("https://git.example@elsewhere.example/lib"), Some("")),
            (base("https://other.example/lib"), Some("key")),
            (base("https://other.example/more"), Some("")),
            (chart("https://charts.example/stable"), Some("charts")),
            (chart("https://charts.example/incubator"), Some("")),
            (chart("https://git.example/team/app"), Some("")),
            (chart("http://old.example/"), Some("")),
            (chart("HTTP://new.example"), None),
        ] {
            let secret = Access::to(&remote, Some(&own), &all).ok().map(|access| access.secret.unwrap_or_default().0);
            assert_eq!(secret.as_deref(), expected, "{remote}");
        }
    }
}
