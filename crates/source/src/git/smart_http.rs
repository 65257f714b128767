//! Git's smart HTTP protocol: one GET for the references, then POSTs for the objects.

use std::io::{self, Read, Write};
use std::sync::Arc;
use std::time::Instant;

use ksync_api::{Failure, reason};
use parking_lot::Mutex;
use ureq::http::Response;
use ureq::{Body, BodyReader};
use url::Url;

use super::transport::{Stream, stream_failure};
use super::{GitAddress, github_app};
use crate::credentials::basic;
use crate::http::{Client, denied_to, display_url, failed, without_suffix};
use crate::{AllowedHosts, Result, SecretEntries};

/// Most hosts take any user name with a token, and GitHub's Apps need this one.
const TOKEN_USER: &str = "x-access-token";

#[derive(Clone)]
pub(super) struct SmartHttp {
    client: Client,
    address: Url,
    /// Where the first request was redirected to.
    base: Arc<Mutex<Url>>,
    /// The digest of the Secret.
    login: String,
    lacks_user: bool,
}

impl SmartHttp {
    pub(super) fn new(
        address: &GitAddress,
        secret: &SecretEntries,
        hosts: &AllowedHosts,
        deadline: Instant,
    ) -> Result<Self> {
        let mut url = address.url.clone();
        let _ = url.set_username("");
        let client = Client::new(secret, hosts, deadline)?;
        let header = match github_app::token(&client, &url, secret)? {
            Some(token) => Some(basic(TOKEN_USER, &token)),
            None => secret.authorization(address.user().as_deref().unwrap_or(TOKEN_USER))?,
        };
        if header.is_none() && secret.ssh_key().is_some() {
            return Err(secret.invalid("has an SSH key, but the address is https. Use an ssh address, or a token"));
        }
        let lacks_user = secret.password().is_some() && secret.username().is_none() && address.user().is_none();
        let (client, base) = (client.authorized(&url, header), Arc::new(Mutex::new(url.clone())));
        Ok(Self { client, base, address: url, login: secret.digest(), lacks_user })
    }

    /// `service` is `git-upload-pack` or `git-receive-pack`.
    pub(super) fn list_references(&self, service: &'static str) -> Result<Stream> {
        let mut url = below(&self.address, "info/refs");
        url.set_query(Some(&format!("service={service}")));
        let (final_url, response) = self.client.get_endpoint(&url, "/info/refs", "*/*")?;
        let moved = without_suffix(&final_url, "/info/refs");
        let answer = self.body_of(&moved, response, &format!("application/x-{service}-advertisement"))?;
        *self.base.lock() = moved;
        Ok(Box::new(Exchange { http: self.clone(), service, request: Vec::new(), answer: Some(answer) }))
    }

    pub(super) fn exchange(&self, service: &'static str) -> Stream {
        Box::new(Exchange { http: self.clone(), service, request: Vec::new(), answer: None })
    }

    fn post(&self, service: &str, request: &[u8]) -> Result<BodyReader<'static>> {
        let (base, [sent, wanted]) =
            (self.base.lock().clone(), ["request", "result"].map(|part| format!("application/x-{service}-{part}")));
        self.body_of(&base, self.client.post(&below(&base, service), &sent, &wanted, request)?, &wanted)
    }

    fn denied(&self, is_push: bool) -> Failure {
        github_app::forget(&self.login);
        let (action, field) =
            if is_push { ("push to", "spec.imageUpdate.secretRef") } else { ("read", "spec.git.auth") };
        let had_credentials = self.client.sends_credentials_to(&self.address);
        let mut failure = denied_to(action, &display_url(&self.address), had_credentials, field);
        if self.lacks_user {
            failure.message += ". Some hosts need the entry username with a token: Bitbucket wants x-token-auth";
        }
        failure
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
            401 | 403 => Err(self.denied(wanted.contains("receive"))),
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
    service: &'static str,
    request: Vec<u8>,
    answer: Option<BodyReader<'static>>,
}

impl Read for Exchange {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let answer = match &mut self.answer {
            Some(answer) => answer,
            None => self.answer.insert(self.http.post(self.service, &self.request).map_err(stream_failure)?),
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
