//! The addresses that a Repository may have.

use std::fmt;

use ksync_api::{Failure, reason};
use percent_encoding::percent_decode_str;
use url::Url;

/// Why a text is no address. It never holds the text, which may have a password in it.
#[derive(Debug)]
pub enum BadAddress {
    Malformed(String),
    HasPassword,
}

impl BadAddress {
    /// `field` is where the user wrote the address, and `password_place` where a password belongs instead.
    pub fn describe(&self, field: &str, password_place: &str) -> String {
        match self {
            Self::Malformed(problem) => {
                format!("{field} {problem}. Write https://HOST/PATH, ssh://USER@HOST/PATH or USER@HOST:PATH")
            }
            Self::HasPassword => format!("{field} has a password in it. Move it to {password_place}"),
        }
    }
}

impl From<BadAddress> for Failure {
    fn from(bad: BadAddress) -> Self {
        Self::new(reason::INVALID_URL, bad.describe("spec.git.url", "a Secret, and name that in spec.git.auth"))
    }
}

/// A remote on the network. It displays without its user name, which may be a token.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GitAddress {
    pub(super) url: Url,
    /// The path for git on the server. In an scp-style address it is relative.
    pub(super) path: String,
}

impl GitAddress {
    /// The origin of the host's web server, and the repository's path there. Only loopback is asked over plain HTTP.
    pub fn on_the_web(&self) -> (String, &str) {
        let scheme = if self.url.scheme() == "http" && ksync_api::is_loopback(self.host()) { "http" } else { "https" };
        let port = self.url.port().filter(|_| self.url.scheme().starts_with("http")).map(|port| format!(":{port}"));
        (
            format!("{scheme}://{}{}", self.host(), port.unwrap_or_default()),
            self.path.trim_matches('/').trim_end_matches(".git"),
        )
    }

    pub fn parse(text: &str) -> Result<Self, BadAddress> {
        let invalid = |problem: &str| BadAddress::Malformed(problem.to_owned());
        let text = text.trim();
        if text.starts_with(['/', '.', '~']) || text.to_lowercase().starts_with("file:") {
            return Err(invalid("is a local path, which the controller does not read"));
        }
        if text.contains(char::is_control) {
            return Err(invalid("has a control character in it"));
        }
        let scp_style = text.split_once(':').filter(|(host, path)| {
            !text.contains("://") && !host.contains('/') && !path.starts_with(':') && !path.is_empty()
        });
        let parsed = match scp_style {
            Some((host, path)) => Url::parse(&format!("ssh://{host}/{}", path.trim_start_matches('/'))),
            None => Url::parse(text),
        };
        let url = parsed.ok().filter(Url::has_host).ok_or_else(|| invalid("is not an address"))?;
        if !matches!(url.scheme(), "https" | "http" | "ssh" | "git") {
            return Err(invalid(&format!("has the unknown scheme {}", url.scheme())));
        }
        if url.password().is_some() {
            return Err(BadAddress::HasPassword);
        }
        let path = match scp_style {
            Some((_, path)) => path.to_owned(),
            None => decoded(url.path().strip_prefix('/').filter(|rest| rest.starts_with('~')).unwrap_or(url.path())),
        };
        if path.starts_with('-') || path.contains(char::is_control) || url.query().is_some() {
            return Err(invalid("has a path that git does not accept"));
        }
        Ok(Self { url, path })
    }

    /// A name for a Repository of this remote: `platform` for `git@example.com:team/Platform.git`.
    pub fn short_name(&self) -> String {
        let path = self.path.trim_end_matches('/').trim_end_matches(".git").trim_end_matches('/').to_lowercase();
        let last = path.rsplit('/').next().unwrap_or_default();
        let name: String = last.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).take(50).collect();
        Some(name.trim_matches('-')).filter(|name| !name.is_empty()).unwrap_or("git").to_owned()
    }

    /// The address without its user name, which may be a token. `None` unless it is an HTTP address with a user name.
    pub fn without_web_user(&self) -> Option<String> {
        (self.url.scheme().starts_with("http") && self.user().is_some()).then(|| self.to_string())
    }

    /// Whether a login for one is a login for the other: they have the same scheme, host and port.
    pub fn is_on_same_server(&self, other: &Self) -> bool {
        let server = |url: &Url| (url.scheme().to_owned(), url.host_str().map(str::to_lowercase), url.port());
        server(&self.url) == server(&other.url)
    }

    pub(super) fn user(&self) -> Option<String> {
        Some(decoded(self.url.username())).filter(|user| !user.is_empty())
    }

    /// Without the brackets of an IPv6 address.
    pub fn host(&self) -> &str {
        self.url.host_str().unwrap_or_default().trim_matches(['[', ']'])
    }
}

/// The same for the usual spellings of one repository's address: over HTTPS or SSH, with or without `.git`.
pub fn remote_identity(text: &str) -> String {
    let Ok(address) = GitAddress::parse(text) else { return text.to_owned() };
    // A host serves one repository over HTTPS and over SSH, but on two HTTP ports it runs two servers.
    let port = address.url.port().filter(|_| address.url.scheme() != "ssh").map(|port| format!(":{port}"));
    let path = address.path.trim_matches('/').trim_end_matches(".git").trim_end_matches('/');
    format!("{}{}/{path}", address.host().trim_end_matches('.'), port.unwrap_or_default()).to_lowercase()
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

impl fmt::Display for GitAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&crate::http::display_url(&self.url))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_spellings_of_one_remote_have_one_identity() {
        for same in [
            "https://me@Git.example:443/Team/shop.git/",
            "git@git.example:team/shop.git",
            "ssh://git@git.example:2222/team/shop",
        ] {
            assert_eq!(remote_identity(same), "git.example/team/shop");
        }
        assert_eq!(remote_identity("http://git.example:8080/team/shop"), "git.example:8080/team/shop");
    }

    #[test]
    fn an_address_gives_its_user_host_and_path() {
        for (text, user, path) in [
            ("git@example.com:team/app.git", Some("git"), "team/app.git"),
            ("example.com:/srv/app.git", None, "/srv/app.git"),
            ("ssh://deploy@example.com:2222/team/my%20app", Some("deploy"), "/team/my app"),
            ("ssh://example.com/~ops/app", None, "~ops/app"),
            (" https://org@example.com/app\n", Some("org"), "/app"),
        ] {
            let address = GitAddress::parse(text).unwrap();
            assert_eq!((address.user().as_deref(), address.host(), &*address.path), (user, "example.com", path));
        }
    }

    #[test]
    fn the_short_name_is_always_a_valid_name() {
        let names = ["git@example.com:team/My_App.git", "https://example.com/a/.github/", "https://example.com/"];
        assert_eq!(names.map(|text| GitAddress::parse(text).unwrap().short_name()), ["my-app", "github", "git"]);
    }

    #[test]
    fn local_paths_helpers_and_options_are_refused() {
        for text in ["file:///srv/app", "FILE:/srv", "/srv/app", "../app", "app", "ext::sh", "h:-u", "ftp://h/a", ""] {
            assert!(matches!(GitAddress::parse(text), Err(BadAddress::Malformed(_))), "{text}");
        }
    }

    #[test]
    fn no_message_shows_a_password_or_a_user() {
        let failure = Failure::from(GitAddress::parse("https://me:hunter2@example.com/app").unwrap_err());
        assert!(failure.message.contains("has a password") && !failure.message.contains("hunter2"));
        assert_eq!(GitAddress::parse("https://t0ken@example.com/app").unwrap().to_string(), "https://example.com/app");
    }
}
