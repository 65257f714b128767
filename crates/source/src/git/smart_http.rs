//! Git's smart HTTP protocol: one GET for the references, then POSTs for the objects.

use std::io::{self, Read, Write};
use std::sync::Arc;
use std::time::Instant;

use ksync_api::{Failure, reason};
use parking_lot::Mutex;
use ureq::http::Response;
use ureq::{Body, BodyReader};
use url::Url;

use super::GitAddress;
use super::transport::{Stream, stream_failure};
use crate::http::{Client, denied, display_url, failed, without_suffix};
use crate::{AllowedHosts, Result, SecretEntries};

const ADVERTISEMENT: &str = "application/x-git-upload-pack-advertisement";
const REQUEST: &str = "application/x-git-upload-pack-request";
const RESULT: &str = "application/x-git-upload-pack-result";
/// Hosts that take a token as the password take any user name with it, and GitHub's apps need this one.
const TOKEN_USER: &str = "x-access-token";

#[derive(Clone)]
pub(super) struct SmartHttp {
    client: Client,
    address: Url,
    /// Where the first request was redirected to.
    base: Arc<Mutex<Url>>,
}

impl SmartHttp {
    pub(super) fn new(
        address: &GitAddress,
        secret: &SecretEntries,
        hosts: &AllowedHosts,
        deadline: Instant,
    ) -> Result<Self> {
        let header = secret.authorization(address.user().as_deref().unwrap_or(TOKEN_USER))?;
        if header.is_none() && secret.ssh_key().is_some() {
            return Err(secret.invalid("has an SSH key, but the address is https. Use an ssh address, or a token"));
        }
        let mut url = address.url.clone();
        let _ = url.set_username("");
        let client = Client::new(secret, hosts, deadline)?.authorized(&url, header);
        Ok(Self { client, base: Arc::new(Mutex::new(url.clone())), address: url })
    }

    pub(super) fn list_references(&self) -> Result<Stream> {
        let mut url = below(&self.address, "info/refs");
        url.set_query(Some("service=git-upload-pack"));
        let (final_url, response) = self.client.get_endpoint(&url, "/info/refs", "*/*")?;
        let moved = without_suffix(&final_url, "/info/refs");
        let answer = self.body_of(&moved, response, ADVERTISEMENT)?;
        *self.base.lock() = moved;
        Ok(Box::new(Exchange { http: self.clone(), request: Vec::new(), answer: Some(answer) }))
    }

    pub(super) fn upload_pack(&self) -> Stream {
        Box::new(Exchange { http: self.clone(), request: Vec::new(), answer: None })
    }

    fn post(&self, request: &[u8]) -> Result<BodyReader<'static>> {
        let base = self.base.lock().clone();
        self.body_of(&base, self.client.post(&below(&base, "git-upload-pack"), REQUEST, RESULT, request)?, RESULT)
    }

    fn body_of(&self, base: &Url, response: Response<Body>, wanted: &str) -> Result<BodyReader<'static>> {
        let has_credentials = self.client.sends_credentials_to(&self.address);
        match response.status().as_u16() {
            200 if response.body().mime_type() == Some(wanted) => Ok(response.into_body().into_reader()),
            200 => {
                Err(failed(&self.address, "the answer is not a git server's. Use the address that `git clone` takes"))
            }
            401 | 403 if has_credentials && !self.client.sends_credentials_to(base) => {
                let (from, to) = (display_url(&self.address), display_url(base));
                let message = format!("{from} redirects to {to}, and credentials do not follow. Use that address");
                Err(Failure::new(reason::AUTHENTICATION_FAILED, message))
            }
            401 | 403 => Err(denied(&self.address, has_credentials, "spec.git.auth")),
            404 => Err(failed(&self.address, "there is no such repository. Check the address and the credentials")),
            _ => Err(failed(&self.address, &format!("the server answered {}", response.status()))),
        }
    }
}

fn below(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    url.set_path(&format!("{}/{path}", base.path().trim_end_matches('/')));
    url
}

/// Collects what is written, and sends it at the first read.
struct Exchange {
    http: SmartHttp,
    request: Vec<u8>,
    answer: Option<BodyReader<'static>>,
}

impl Read for Exchange {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let answer = match &mut self.answer {
            Some(answer) => answer,
            None => self.answer.insert(self.http.post(&self.request).map_err(stream_failure)?),
        };
        answer.read(buffer)
    }
}

impl Write for Exchange {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.request.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
