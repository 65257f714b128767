//! Who has access, and what a browser may do with a response.

use std::io;

use axum::http::header::HOST;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Request, StatusCode};
use subtle::ConstantTimeEq;

/// On every answer.
pub(crate) const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'self'; frame-ancestors 'none'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
];

pub(crate) fn random_token() -> io::Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(hex::encode(bytes))
}

pub(crate) fn is_same(one: &str, other: &str) -> bool {
    one.as_bytes().ct_eq(other.as_bytes()).into()
}

/// Any port will do, so that a tunnel works. Another name is a site that has pointed its DNS at loopback.
pub(crate) fn names_loopback(headers: &HeaderMap) -> bool {
    let authority = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    matches!(authority.as_ref().map(Authority::host), Some("127.0.0.1" | "localhost" | "[::1]"))
}

/// The token is the first step of every path. A cookie would also go to other users' servers on this machine,
/// because cookies ignore ports.
pub(crate) struct Gate {
    token: String,
}

impl Gate {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self { token: random_token()? })
    }

    /// What every path begins with.
    pub(crate) fn base(&self) -> String {
        format!("/{}/", self.token)
    }

    /// The path below the base, or the refusal.
    pub(crate) fn admit<'a, B>(&self, request: &'a Request<B>) -> Result<&'a str, (StatusCode, &'static str)> {
        if !names_loopback(request.headers()) {
            return Err((StatusCode::FORBIDDEN, "The console answers only as 127.0.0.1 or localhost.\n"));
        }
        let path = request.uri().path().trim_start_matches('/');
        let (token, rest) = path.split_once('/').unwrap_or((path, ""));
        if !is_same(token, &self.token) {
            return Err((
                StatusCode::FORBIDDEN,
                "Open the link that `ksync console` printed. Each run has a new one.\n",
            ));
        }
        Ok(rest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_request_with_the_token_under_a_loopback_name_gets_in() {
        let gate = Gate::new().unwrap();
        let ask = |method: &str, host: &str, path: &str| {
            let request = Request::builder().method(method).uri(path).header(HOST, host).body(()).unwrap();
            gate.admit(&request).map(str::to_owned).map_err(|(status, _)| status.as_u16())
        };
        let path = format!("{}apps/a/b", gate.base());
        for host in ["127.0.0.1:80", "127.0.0.1", "localhost:9000", "[::1]:9000"] {
            assert_eq!(ask("GET", host, &path).as_deref(), Ok("apps/a/b"), "{host}");
        }
        for host in ["", "example.com", "localhost.example.com:80", "127.0.0.1.example.com", "127.0.0.12"] {
            assert_eq!(ask("GET", host, &path), Err(403), "{host}");
        }
        for other in ["/", "/apps/a/b", &path[..20], &Gate::new().unwrap().base()] {
            assert_eq!(ask("GET", "localhost", other), Err(403), "{other}");
        }
    }
}
