//! The APIs of GitHub, GitLab and Gitea. Everything here blocks.

mod commits;
mod pull_requests;

use std::time::Duration;

use ksync_source::{AllowedHosts, JsonApi, Result, SecretEntries};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

pub use commits::{CheckState, CommitCheck};
pub use ksync_api::GitProvider as Provider;

const LIMIT: Duration = Duration::from_secs(60);
const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// One repository on a git host.
pub struct Forge {
    provider: Provider,
    api: JsonApi,
    /// The repository's path below the API.
    path: String,
}

impl Forge {
    /// `address` is that of the API or of the server, or empty for the public one. `token` is a Secret and its key.
    pub fn open(
        provider: Provider,
        address: &str,
        repository: &str,
        token: (&SecretEntries, &str),
        hosts: &AllowedHosts,
    ) -> Result<Self> {
        let encoded = |text| utf8_percent_encode(text, SEGMENT).to_string();
        let path = match provider {
            Provider::GitLab => format!("projects/{}", encoded(repository)),
            _ => repository.splitn(2, '/').fold("repos".to_owned(), |path, name| format!("{path}/{}", encoded(name))),
        };
        Ok(Self { provider, api: JsonApi::open(&api_of(provider, address), token, hosts, LIMIT)?, path })
    }
}

fn api_of(provider: Provider, address: &str) -> String {
    let (public, suffix) = match provider {
        Provider::GitHub => ("https://api.github.com", "/api/v3"),
        Provider::GitLab => ("https://gitlab.com", "/api/v4"),
        Provider::Gitea => ("", "/api/v1"),
    };
    let address = Some(address.trim().trim_end_matches('/')).filter(|address| !address.is_empty()).unwrap_or(public);
    let is_complete = address.ends_with(suffix) || (provider == Provider::GitHub && address.contains("://api."));
    if is_complete { address.to_owned() } else { format!("{address}{suffix}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_api_is_found_from_the_server_or_from_its_own_address() {
        for (provider, address, api) in [
            (Provider::GitHub, "", "https://api.github.com"),
            (Provider::GitHub, "https://git.example/", "https://git.example/api/v3"),
            (Provider::GitLab, "", "https://gitlab.com/api/v4"),
            (Provider::Gitea, "https://git.example/api/v1/", "https://git.example/api/v1"),
        ] {
            assert_eq!(api_of(provider, address), api);
        }
    }
}
