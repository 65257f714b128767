//! One HTTP exchange, with a deadline.

use std::fmt::Write;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER, WARNING};
use http::{Method, StatusCode};
use http_body_util::BodyExt;
use jiff::fmt::rfc2822::DateTimeParser;
use kube::client::Body;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::{ApiError, Cluster, Error, FieldError, Kind, Result};

/// Above the 30 s that the server gives an admission webhook, so that its error arrives instead of ours.
const DEADLINE: Duration = Duration::from_secs(40);
const BUSY_RETRIES: u32 = 4;
const BUSY_PAUSE: Duration = Duration::from_millis(500);
/// The most that the API server itself asks for.
const LONGEST_BUSY_PAUSE: Duration = Duration::from_secs(8);
const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':');
pub(crate) const JSON: &str = "application/json";

pub(crate) struct Request {
    method: Method,
    path: String,
    query: Vec<(&'static str, String)>,
    accept: &'static str,
    body: Option<(&'static str, Bytes)>,
}

pub(crate) struct Response {
    pub(crate) status: StatusCode,
    pub(crate) body: Bytes,
    pub(crate) warnings: Vec<String>,
    /// By the server's clock.
    pub(crate) date: Option<jiff::Timestamp>,
}

impl Request {
    pub(crate) fn new(method: Method, segments: &[&str]) -> Result<Self> {
        let mut path = String::new();
        for segment in segments {
            if matches!(*segment, "" | "." | "..") || segment.contains('/') {
                return Err(Error::Malformed(format!("{segment:?} is not a valid name")));
            }
            let _ = write!(path, "/{}", utf8_percent_encode(segment, SEGMENT));
        }
        Ok(Self { method, path, query: Vec::new(), accept: JSON, body: None })
    }

    /// `rest` is empty for the collection, else a name and perhaps a subresource. An empty namespace means all.
    pub(crate) fn to(method: Method, kind: &Kind, namespace: &str, rest: &[&str]) -> Result<Self> {
        let mut segments = version_segments(&kind.api_version);
        if kind.namespaced && !namespace.is_empty() {
            segments.extend(["namespaces", namespace]);
        }
        segments.push(&kind.plural);
        segments.extend(rest);
        Self::new(method, &segments)
    }

    /// Adds a query parameter, unless it is empty.
    pub(crate) fn with(mut self, key: &'static str, value: &str) -> Self {
        if !value.is_empty() {
            self.query.push((key, value.to_owned()));
        }
        self
    }

    pub(crate) fn accepting(self, accept: &'static str) -> Self {
        Self { accept, ..self }
    }

    pub(crate) fn sending(self, content_type: &'static str, text: String) -> Self {
        Self { body: Some((content_type, text.into())), ..self }
    }
}

pub(crate) fn version_segments(api_version: &str) -> Vec<&str> {
    match api_version.split_once('/') {
        Some((group, version)) => vec!["apis", group, version],
        None => vec!["api", api_version],
    }
}

impl Response {
    pub(crate) fn json(&self) -> Result<Value> {
        serde_json::from_slice(&self.body)
            .map_err(|error| Error::Malformed(format!("the API server's answer is not JSON: {error}")))
    }
}

impl Cluster {
    pub(crate) async fn send(&self, request: &Request) -> Result<Response> {
        let exchange = async {
            let (head, body) = self.open(request).await?.into_parts();
            let warnings =
                head.headers.get_all(WARNING).iter().filter_map(|header| warning_text(header.to_str().ok()?));
            let date = head
                .headers
                .get(http::header::DATE)
                .and_then(|date| DateTimeParser::new().parse_timestamp(date.as_bytes()).ok());
            Ok(Response { status: head.status, date, warnings: warnings.collect(), body: self.read_all(body).await? })
        };
        tokio::time::timeout(DEADLINE, exchange).await.unwrap_or_else(|_| Err(self.timed_out(DEADLINE)))
    }

    /// Sends the request and returns as soon as a successful answer begins.
    pub(crate) async fn open(&self, request: &Request) -> Result<http::Response<Body>> {
        let mut retries = 0;
        loop {
            let _under_way = match self.fence.as_ref().filter(|_| request.method != Method::GET) {
                Some(fence) => Some(fence.admit().await.ok_or_else(|| Error::Unreachable {
                    server: self.server.to_string(),
                    cause: "this controller no longer holds the lease".to_owned(),
                })?),
                None => None,
            };
            let client = self.connection.client().await?;
            let response = client.send(self.build(request)?).await.map_err(|error| self.unreachable(&error))?;
            let status = response.status();
            if status.is_success() {
                self.count(request);
                return Ok(response);
            }
            let asked = response.headers().get(RETRY_AFTER).and_then(|seconds| seconds.to_str().ok()?.parse().ok());
            let (asked, body) = (asked.map(Duration::from_secs), self.read_all(response.into_body()).await?);
            if status != StatusCode::TOO_MANY_REQUESTS || retries == BUSY_RETRIES || asked > Some(LONGEST_BUSY_PAUSE) {
                return Err(Error::Api(refusal(status, &body)));
            }
            retries += 1;
            tokio::time::sleep(asked.unwrap_or(BUSY_PAUSE * retries)).await;
        }
    }

    fn count(&self, request: &Request) {
        let is_tenant = self.acting_as.is_some() || self.id.is_remote();
        let is_own_lease = !is_tenant && request.path.starts_with("/apis/coordination.k8s.io/");
        if request.method != Method::GET && !is_own_lease && request.query.iter().all(|(key, _)| *key != "dryRun") {
            let mut writes = self.writes.lock();
            *if is_tenant { &mut writes.as_tenants } else { &mut writes.as_itself } += 1;
        }
    }

    fn build(&self, request: &Request) -> Result<http::Request<Body>> {
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(&request.query).finish();
        let uri = if query.is_empty() { request.path.clone() } else { format!("{}?{query}", request.path) };
        let mut builder = http::Request::builder().method(&request.method).uri(uri).header(ACCEPT, request.accept);
        builder = builder.header(http::header::USER_AGENT, concat!("ksync/", env!("CARGO_PKG_VERSION")));
        if let Some(user) = &self.acting_as {
            builder = builder.header("Impersonate-User", &**user);
            builder =
                self.acting_in_groups.iter().fold(builder, |builder, group| builder.header("Impersonate-Group", group));
        }
        let built = match &request.body {
            Some((content_type, body)) => builder.header(CONTENT_TYPE, *content_type).body(Body::from(body.clone())),
            None => builder.body(Body::from(Bytes::new())),
        };
        built.map_err(|error| Error::Malformed(format!("cannot build a request for {}: {error}", request.path)))
    }

    async fn read_all(&self, body: Body) -> Result<Bytes> {
        Ok(body.collect().await.map_err(|error| self.unreachable(&error))?.to_bytes())
    }

    pub(crate) fn unreachable(&self, error: &dyn std::error::Error) -> Error {
        let root = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
        Error::Unreachable { server: self.server.to_string(), cause: root.to_string() }
    }

    /// The error for requests that got no answer within `deadline`.
    pub fn timed_out(&self, deadline: Duration) -> Error {
        Error::Unreachable { server: self.server.to_string(), cause: format!("no answer within {deadline:?}") }
    }
}

/// The text of a header such as `299 - "text"`.
fn warning_text(header: &str) -> Option<String> {
    serde_json::from_str(&header[header.find('"')?..]).ok()
}

fn refusal(status: StatusCode, body: &[u8]) -> ApiError {
    match serde_json::from_slice::<Value>(body) {
        Ok(body) if body["kind"] == "Status" => ApiError { code: status.as_u16(), ..ApiError::from_status(&body) },
        _ => {
            let text: String = String::from_utf8_lossy(body).trim().chars().take(200).collect();
            ApiError { code: status.as_u16(), message: format!("{status}: {text}"), ..ApiError::default() }
        }
    }
}

impl ApiError {
    pub(crate) fn from_status(status: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let causes = status["details"]["causes"].as_array().into_iter().flatten();
        Self {
            code: status["code"].as_u64().and_then(|code| code.try_into().ok()).unwrap_or(500),
            message: text(&status["message"]),
            name: text(&status["details"]["name"]),
            kind: text(&status["details"]["kind"]),
            fields: causes
                .map(|cause| FieldError { field: text(&cause["field"]), message: text(&cause["message"]) })
                .collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_change_the_path_or_add_a_query() {
        let path = |name| Request::new(Method::GET, &["api", name]).map(|request| request.path);
        assert_eq!(path("system:view?watch=1#x").unwrap(), "/api/system:view%3Fwatch%3D1%23x");
        for name in ["", ".", "..", "a/status"] {
            assert!(path(name).is_err(), "{name:?} was accepted");
        }
    }

    #[test]
    fn a_warning_header_gives_its_text() {
        assert_eq!(warning_text(r#"299 - "use \"v2\" instead""#).unwrap(), r#"use "v2" instead"#);
    }
}
