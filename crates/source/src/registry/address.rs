//! Names one repository of a registry.

use std::fmt;

use ksync_api::{Failure, reason};
use url::{Position, Url};

use crate::Result;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RegistryAddress {
    /// With its port.
    host: String,
    path: String,
    /// Ends in `/v2/PATH/`.
    pub(super) api: Url,
}

impl RegistryAddress {
    /// `text` is `oci://HOST/PATH`, and `field` is where the user has written it.
    pub fn parse(text: &str, is_plain_http: bool, field: &str) -> Result<Self> {
        Self::read(text, is_plain_http, field, "oci://HOST/PATH")
    }

    /// `form` is what the field expects.
    fn read(text: &str, is_plain_http: bool, field: &str, form: &str) -> Result<Self> {
        let invalid = |problem: &str| Failure::new(reason::INVALID_URL, format!("{field} {problem}"));
        let malformed = || invalid(&format!("is not the address of a registry's repository. Write {form}"));
        let url =
            Url::parse(text.trim()).ok().filter(|url| url.scheme() == "oci" && url.has_host()).ok_or_else(malformed)?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(invalid("has credentials in it. Move them to a Secret, and name that in secretRef"));
        }
        let (host, path) = (&url[Position::BeforeHost..Position::AfterPort], url.path().trim_matches('/'));
        if path.contains([':', '@']) {
            return Err(invalid("has a tag or a digest in it. Write the address without that"));
        }
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-/".contains(c);
        if path.is_empty() || !path.chars().all(is_plain) || url.query().is_some() {
            return Err(malformed());
        }
        let api_host = if matches!(host, "docker.io" | "index.docker.io") { "registry-1.docker.io" } else { host };
        let api = Url::parse(&format!("http{}://{api_host}/v2/{path}/", if is_plain_http { "" } else { "s" }));
        Ok(Self { host: host.to_owned(), path: path.to_owned(), api: api.map_err(|_| malformed())? })
    }

    /// As a container's `image` is read: `nginx` is `docker.io/library/nginx`.
    pub fn of_image(image: &str, is_plain_http: bool) -> Result<Self> {
        let whole = match image.trim().split_once('/') {
            None => format!("docker.io/library/{}", image.trim()),
            Some(("docker.io", name)) if !name.contains('/') => format!("docker.io/library/{name}"),
            Some((first, _)) if first.contains(['.', ':']) || first == "localhost" => image.trim().to_owned(),
            Some(_) => format!("docker.io/{}", image.trim()),
        };
        Self::read(&format!("oci://{whole}"), is_plain_http, "spec.image", "HOST/PATH")
    }

    pub fn host(&self) -> &str {
        &self.host
    }
}

impl fmt::Display for RegistryAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "oci://{}/{}", self.host, self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_is_read_as_the_kubelet_reads_it() {
        for (image, api) in [
            ("nginx", "https://registry-1.docker.io/v2/library/nginx/"),
            ("docker.io/nginx", "https://registry-1.docker.io/v2/library/nginx/"),
            ("team/api", "https://registry-1.docker.io/v2/team/api/"),
            ("localhost:5000/a/b", "https://localhost:5000/v2/a/b/"),
        ] {
            assert_eq!(RegistryAddress::of_image(image, false).unwrap().api.as_str(), api);
        }
        for (image, words) in
            [("nginx:1", "a tag"), ("a.example/b@sha256:0", "a tag"), ("a.example/b\\..", "HOST/PATH")]
        {
            assert!(RegistryAddress::of_image(image, false).unwrap_err().message.contains(words), "{image}");
        }
    }
}
