//! An HTTP or HTTPS server whose answers a closure gives, often by asking a real server behind it.

use std::io::{BufRead, BufReader, Read, Write};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::Listener;
use crate::must;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// The path and the query.
    pub target: String,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
}

pub struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Request {
    pub(crate) fn read(reader: &mut impl BufRead) -> Result<Self> {
        ensure!(reader.fill_buf()?.first().is_some_and(u8::is_ascii_uppercase), "this is not HTTP");
        let mut lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let first = lines.next().context("the request is empty")?;
        let headers =
            lines.filter_map(|line| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned())));
        let mut words = first.split(' ').map(str::to_owned);
        let (method, target) = words.next().zip(words.next()).context("the request has no target")?;
        let mut request = Self { method, target, headers: headers.collect(), body: Vec::new() };
        reader.take(request.header("content-length").unwrap_or("0").parse()?).read_to_end(&mut request.body)?;
        Ok(request)
    }

    /// `name` is in lower case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    pub fn body(&self) -> &[u8] {
        &self.body
    }

    /// The answer of the plain HTTP server that `url` is on.
    #[track_caller]
    pub fn forward_to(&self, url: &str) -> Reply {
        must(self.forward(&url.split('/').take(3).collect::<Vec<_>>().join("/")))
    }

    fn forward(&self, origin: &str) -> Result<Reply> {
        let mut request = ureq::http::Request::builder().method(&*self.method).uri(format!("{origin}{}", self.target));
        for name in ["accept", "content-type"] {
            request = self.header(name).into_iter().fold(request, |request, value| request.header(name, value));
        }
        let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent();
        let response =
            if self.body.is_empty() { agent.run(request.body(())?) } else { agent.run(request.body(&self.body)?) }?;
        let kind = response.body().mime_type().unwrap_or_default().to_owned();
        let mut reply = Reply::status(response.status().as_u16()).with_header("Content-Type", &kind);
        response.into_body().into_reader().read_to_end(&mut reply.body)?;
        Ok(reply)
    }
}

impl Reply {
    pub fn status(status: u16) -> Self {
        Self { status, headers: Vec::new(), body: Vec::new() }
    }

    pub fn ok(body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..Self::status(200) }
    }

    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }
}

pub struct WebServer {
    listener: Listener,
    is_tls: bool,
    requests: Arc<Mutex<Vec<Request>>>,
}

/// One authority for the process, with a server's certificate from an intermediate under it.
static TLS: std::sync::LazyLock<Tls> = std::sync::LazyLock::new(|| must(issue()));

struct Tls {
    authority: String,
    chain: String,
    key: String,
    config: Arc<ServerConfig>,
}

fn issue() -> Result<Tls> {
    let authority = |name: &str| {
        let mut settings = CertificateParams::default();
        settings.distinguished_name.push(DnType::CommonName, name);
        settings.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        settings
    };
    let root = CertifiedIssuer::self_signed(authority("test root"), KeyPair::generate()?)?;
    let intermediate = CertifiedIssuer::signed_by(authority("test intermediate"), KeyPair::generate()?, &root)?;
    let key = KeyPair::generate()?;
    let leaf = CertificateParams::new(["127.0.0.1".to_owned()])?.signed_by(&key, &intermediate)?;
    #[allow(deprecated, reason = "loopback needs no post-quantum key exchange")]
    let cryptography = Arc::new(rustls::crypto::ring::default_provider());
    let config = ServerConfig::builder_with_provider(cryptography).with_safe_default_protocol_versions()?;
    let chain = vec![leaf.der().clone(), intermediate.der().clone()];
    let secret = rustls::pki_types::PrivatePkcs8KeyDer::from(key.serialize_der()).into();
    let config = Arc::new(config.with_no_client_auth().with_single_cert(chain, secret)?);
    Ok(Tls { authority: root.pem(), chain: leaf.pem() + &intermediate.pem(), key: key.serialize_pem(), config })
}

impl WebServer {
    pub fn http(answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::start(false, answer)
    }

    pub fn https(answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::start(true, answer)
    }

    /// What a client must trust, in PEM format.
    pub fn authority() -> &'static str {
        &TLS.authority
    }

    /// The certificate chain and the key, in PEM format, for another kind of server on loopback.
    pub fn identity() -> (&'static str, &'static str) {
        (&TLS.chain, &TLS.key)
    }

    fn start(is_tls: bool, answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let requests = Arc::<Mutex<Vec<Request>>>::default();
        let log = requests.clone();
        let answer = move |request: &Request| {
            log.lock().push(request.clone());
            answer(request)
        };
        let listener = Listener::start(move |stream| match is_tls {
            true => exchange(StreamOwned::new(ServerConnection::new(TLS.config.clone())?, stream), &answer),
            false => exchange(stream, &answer),
        });
        Self { listener, is_tls, requests }
    }

    /// Without a `/` at the end.
    pub fn url(&self) -> String {
        format!("http{}://{}", if self.is_tls { "s" } else { "" }, self.listener.address())
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().clone()
    }
}

fn exchange(stream: impl Read + Write, answer: &impl Fn(&Request) -> Reply) -> Result<()> {
    let mut stream = BufReader::new(stream);
    let Reply { status, headers, body } = answer(&Request::read(&mut stream)?);
    let mut head = format!("HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {}\r\n", body.len());
    head.extend(headers.iter().flat_map(|(name, value)| [name, ": ", value, "\r\n"]));
    stream.get_mut().write_all(&[head.as_bytes(), b"\r\n", &body].concat())?;
    Ok(stream.get_mut().flush()?)
}
