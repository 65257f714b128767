//! Requests to ksync's own listeners.

use std::time::Duration;

use anyhow::Result;

/// Gives the status and the body.
pub(crate) fn request(method: &str, url: &str, headers: &[(&str, &str)], body: &str) -> Result<(u16, String)> {
    let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
    let agent = config.timeout_global(Some(Duration::from_secs(60))).build().new_agent();
    let request = ureq::http::Request::builder().method(method).uri(url);
    let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    let mut response = if body.is_empty() { agent.run(request.body(())?) } else { agent.run(request.body(body)?) }?;
    Ok((response.status().as_u16(), response.body_mut().read_to_string()?))
}

pub(crate) fn get(url: &str) -> Result<(u16, String)> {
    request("GET", url, &[], "")
}
