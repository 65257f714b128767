//! One POST to a secret address. No error contains any part of the address.

use std::io::ErrorKind;
use std::time::{Duration, Instant};

use ksync_api::{Failure, reason};
use ureq::http::{Request, Response};
use url::Url;

use crate::http::{self, Client};
use crate::{AllowedHosts, Result, SecretEntries};

pub struct Answer {
    pub status: u16,
    pub retry_after: Option<Duration>,
}

/// Sends JSON to the Secret's `url`, and follows no redirect. Only a `FetchFailed` is worth a retry.
pub fn post_json(
    secret: &SecretEntries,
    hosts: &AllowedHosts,
    headers: &[(&str, String)],
    body: &[u8],
    limit: Duration,
) -> Result<Answer> {
    let invalid = || secret.invalid("needs the entry url, with an address that starts with https:// or http://");
    let url = secret.text(&["url", "address"]).and_then(|text| Url::parse(text).ok());
    let url = url.filter(|url| matches!(url.scheme(), "https" | "http")).ok_or_else(invalid)?;
    let request = Request::post(url.as_str())
        .header("Content-Type", "application/json")
        .header("User-Agent", concat!("ksync/", env!("CARGO_PKG_VERSION")));
    let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, value));
    let request = request.body(body).map_err(|_| invalid())?;
    let response =
        Client::new(secret, hosts, Instant::now() + limit)?.run(&url, request).map_err(
            |error| match http::refusal_in(&error) {
                Some(refused) => {
                    Failure::new(reason::HOST_NOT_ALLOWED, format!("the host in Secret {} {refused}", secret.name()))
                }
                None => Failure::new(reason::FETCH_FAILED, explain(&error)),
            },
        )?;

    Ok(Answer { status: response.status().as_u16(), retry_after: crate::rate_limits::retry_after(response.headers()) })
}

/// One request to a server that the operator has chosen, with no redirect. The Secret may have `ca.crt`.
pub fn exchange(secret: &SecretEntries, request: Request<Vec<u8>>, limit: Duration) -> Result<Response<Vec<u8>>> {
    const MOST_BYTES: u64 = 1 << 20;
    let failed = |error: ureq::Error| Failure::new(reason::FETCH_FAILED, explain(&error));
    let url =
        Url::parse(&request.uri().to_string()).map_err(|error| Failure::new(reason::INVALID_URL, error.to_string()))?;
    let client = Client::new(secret, &AllowedHosts::default(), Instant::now() + limit)?;
    let (head, mut body) = client.run(&url, request).map_err(failed)?.into_parts();
    Ok(Response::from_parts(head, body.with_config().limit(MOST_BYTES).read_to_vec().map_err(failed)?))
}

/// A fixed text, because the error's own message may quote the address.
fn explain(error: &ureq::Error) -> &'static str {
    http::known_cause(error).unwrap_or(match error {
        ureq::Error::Io(error) if error.kind() == ErrorKind::ConnectionRefused => "it refused the connection",
        _ if http::certificate_error(error).is_some() => "its certificate is not valid",
        _ => "the connection failed",
    })
}
