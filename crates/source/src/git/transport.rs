//! Runs libgit2's protocol over our own connections.
//!
//! Its built-in transports take certificate authorities, known hosts and timeouts from process-wide settings,
//! which tenants cannot share.

use std::cell::RefCell;
use std::io::{self, Read, Write};
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use git2::transport::{Service, SmartSubtransport, SmartSubtransportStream, Transport};
use ksync_api::Failure;
use parking_lot::Mutex;

use super::smart_http::SmartHttp;
use super::{GitAddress, socket, ssh};
use crate::{AllowedHosts, Result, SecretEntries, http};

/// What libgit2 is told to fetch from; the real address is in the [`Session`].
pub(super) const URL: &str = "ksync://remote";

#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub(super) time: Duration,
    pub(super) bytes: u64,
}

pub(super) type Stream = Box<dyn SmartSubtransportStream>;

/// One fetch or push.
pub(super) struct Session {
    address: GitAddress,
    secret: SecretEntries,
    hosts: AllowedHosts,
    http: Option<SmartHttp>,
    limits: Limits,
    deadline: Instant,
    received: Mutex<u64>,
    /// libgit2 keeps only an error's text, and not always that.
    failure: Mutex<Option<Failure>>,
}

thread_local! {
    /// libgit2 makes a transport on the fetching thread, and has no way to pass it an argument.
    static CURRENT: RefCell<Option<Arc<Session>>> = const { RefCell::new(None) };
}

/// Must run before any other use of libgit2.
#[expect(unsafe_code, reason = "git2 has no safe way to add a transport")]
pub(super) fn register() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let make = |remote: &git2::Remote<'_>| {
            let session = CURRENT.with_borrow(Clone::clone).ok_or_else(|| git2::Error::from_str("no fetch runs"))?;
            Transport::smart(remote, session.http.is_some(), Subtransport(session))
        };
        // SAFETY: this must not race with the making of a transport, and every `Mirror` waits for `ONCE` first.
        if let Err(error) = unsafe { git2::transport::register("ksync", make) } {
            tracing::error!(%error, "cannot set up git");
        }
    });
}

impl Session {
    pub(super) fn new(
        address: &GitAddress,
        secret: &SecretEntries,
        hosts: &AllowedHosts,
        limits: Limits,
    ) -> Result<Arc<Self>> {
        let deadline = Instant::now() + limits.time;
        let scheme = address.url.scheme();
        http::refuse_unencrypted(&address.url, secret)?;
        Ok(Arc::new(Self {
            http: scheme.starts_with("http").then(|| SmartHttp::new(address, secret, hosts, deadline)).transpose()?,
            address: address.clone(),
            secret: secret.clone(),
            hosts: hosts.clone(),
            limits,
            deadline,
            received: Mutex::default(),
            failure: Mutex::default(),
        }))
    }

    /// Runs `fetch`, in which [`URL`] leads to this session's remote. The outer error is the connection's.
    pub(super) fn run<T>(self: &Arc<Self>, fetch: impl FnOnce() -> T) -> Result<T> {
        CURRENT.set(Some(self.clone()));
        let outcome = fetch();
        CURRENT.set(None);
        self.failure.lock().take().map_or(Ok(outcome), Err)
    }

    pub(super) fn check_deadline(&self) -> io::Result<()> {
        if Instant::now() < self.deadline {
            return Ok(());
        }
        Err(self.fail(self.failed("it did not answer in time")))
    }

    fn open(&self, service: Service) -> Result<Stream> {
        let idle_timeout = self.limits.time.min(http::IDLE_TIMEOUT);
        let is_push = matches!(service, Service::ReceivePackLs | Service::ReceivePack);
        let program = if is_push { "git-receive-pack" } else { "git-upload-pack" };
        match &self.http {
            Some(http) if matches!(service, Service::UploadPackLs | Service::ReceivePackLs) => {
                http.list_references(program)
            }
            Some(http) => Ok(http.exchange(program)),
            None if self.address.url.scheme() == "ssh" => {
                ssh::start(program, &self.address, &self.secret, &self.hosts, idle_timeout)
            }
            None => socket::start(program, &self.address, &self.secret, &self.hosts, idle_timeout),
        }
    }

    fn failed(&self, cause: &str) -> Failure {
        http::failed(&self.address.url, cause)
    }

    fn fail(&self, failure: Failure) -> io::Error {
        self.failure.lock().get_or_insert(failure);
        io::Error::other("the connection failed")
    }

    fn read_failed(&self, error: io::Error) -> io::Error {
        if let Err(timeout) = self.check_deadline() {
            return timeout;
        }
        self.fail(match error.downcast::<StreamFailure>() {
            Ok(StreamFailure(failure)) => failure,
            Err(error) if matches!(error.kind(), io::ErrorKind::TimedOut | io::ErrorKind::WouldBlock) => {
                self.failed("it did not answer in time")
            }
            Err(error) => self.failed(&http::explain(&error.into())),
        })
    }
}

/// A `Failure` inside an `io::Error`.
#[derive(Debug)]
struct StreamFailure(Failure);

impl std::fmt::Display for StreamFailure {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(formatter)
    }
}

impl std::error::Error for StreamFailure {}

pub(super) fn stream_failure(failure: Failure) -> io::Error {
    io::Error::other(StreamFailure(failure))
}

struct Subtransport(Arc<Session>);

impl SmartSubtransport for Subtransport {
    fn action(&self, _: &str, service: Service) -> std::result::Result<Stream, git2::Error> {
        match self.0.open(service) {
            Ok(stream) => Ok(Box::new(Limited { stream, session: self.0.clone() })),
            Err(failure) => Err(git2::Error::from_str(&self.0.fail(failure).to_string())),
        }
    }

    fn close(&self) -> std::result::Result<(), git2::Error> {
        Ok(())
    }
}

struct Limited {
    stream: Stream,
    session: Arc<Session>,
}

impl Read for Limited {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let session = &self.session;
        session.check_deadline()?;
        let count = self.stream.read(buffer).map_err(|error| session.read_failed(error))?;
        let mut received = session.received.lock();
        *received += count as u64;
        if *received > session.limits.bytes {
            let limit = session.limits.bytes >> 20;
            let cause = format!("it is larger than {limit} MiB. Keep the manifests in a smaller repository");
            return Err(session.fail(session.failed(&cause)));
        }
        Ok(count)
    }
}

impl Write for Limited {
    // A failed write is not recorded: the last one only ends the session, and the server may close before it.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
