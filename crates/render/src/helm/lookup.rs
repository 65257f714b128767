//! A read-only stand-in for the API server, on loopback, for one run of Helm.
//!
//! Helm gets no credentials: each `lookup` is made by ksync, as the Application, and recorded.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use ksync_manifest::{GroupKind, Object};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use crate::Result;
use crate::cluster::{ApiKind, Lookup, Recorder};

const MAX_REQUEST_BYTES: usize = 16 << 10;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Server<'a> {
    cluster: &'a Recorder<'a>,
    /// Objects that Helm is told do not exist.
    hidden: &'a [Object],
    listener: TcpListener,
    address: SocketAddr,
    /// Starts every path, so that no other process on the machine can read as the Application.
    token: String,
}

impl<'a> Server<'a> {
    pub(super) fn bind(cluster: &'a Recorder<'a>, hidden: &'a [Object]) -> io::Result<Self> {
        let mut token = [0; 16];
        getrandom::fill(&mut token).map_err(|error| io::Error::other(error.to_string()))?;
        let listener = TcpListener::bind("127.0.0.1:0")?;
        Ok(Self { cluster, hidden, address: listener.local_addr()?, listener, token: hex::encode(token) })
    }

    pub(super) fn port(&self) -> u16 {
        self.address.port()
    }

    pub(super) fn kubeconfig(&self) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "ksync", "cluster": {"server": format!("http://{}/{}", self.address, self.token)}}],
            "contexts": [{"name": "ksync", "context": {"cluster": "ksync"}}],
            "current-context": "ksync",
        })
    }

    pub(super) fn serve_during<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Stop<'a>(&'a AtomicBool, SocketAddr);
        impl Drop for Stop<'_> {
            fn drop(&mut self) {
                self.0.store(true, Ordering::SeqCst);
                // A connection wakes the acceptor.
                let _ = TcpStream::connect(self.1);
            }
        }
        let done = AtomicBool::new(false);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for stream in self.listener.incoming().take_while(|_| !done.load(Ordering::SeqCst)).flatten() {
                    scope.spawn(move || self.answer(stream));
                }
            });
            let _stop = Stop(&done, self.address);
            work()
        })
    }

    fn answer(&self, mut stream: TcpStream) -> io::Result<()> {
        stream.set_read_timeout(Some(REQUEST_TIMEOUT))?;
        stream.set_write_timeout(Some(REQUEST_TIMEOUT))?;
        let target = read_get(&mut stream)?.unwrap_or_default();
        let path = target.split('?').next().unwrap_or_default();
        let steps: Vec<_> = path.split('/').skip(1).map(|step| percent_decode_str(step).decode_utf8_lossy()).collect();
        let steps: Vec<&str> = steps.iter().map(|step| &**step).collect();
        let status = |code: u16, reason: &str| {
            (code, json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason}))
        };
        let (code, body) = match steps.split_first().filter(|(token, _)| **token == self.token) {
            Some((_, steps)) => match self.document(steps) {
                Ok(Some(document)) => (200, document),
                Ok(None) => status(404, "NotFound"),
                // The recorder keeps the real cause, and fails the render with it.
                Err(_) => status(403, "Forbidden"),
            },
            None => status(403, "Forbidden"),
        };
        let body = body.to_string();
        let head = format!("Content-Type: application/json\r\nContent-Length: {}\r\nConnection: close", body.len());
        stream.write_all(format!("HTTP/1.1 {code} -\r\n{head}\r\n\r\n{body}").as_bytes())
    }

    fn document(&self, steps: &[&str]) -> Result<Option<Value>> {
        let (api_version, rest) = match steps {
            ["version"] => return Ok(Some(version_document(self.cluster.version()?))),
            ["api"] => return Ok(Some(json!({"kind": "APIVersions", "versions": ["v1"]}))),
            ["apis"] => return Ok(Some(groups_document(self.cluster.kinds()?))),
            ["api", version, rest @ ..] => ((*version).to_owned(), rest),
            ["apis", group, version, rest @ ..] => (format!("{group}/{version}"), rest),
            _ => return Ok(None),
        };
        let mut kinds = self.cluster.kinds()?.iter().filter(|kind| kind.api_version == api_version);
        let (namespace, plural, name) = match *rest {
            [] => return Ok(resources_document(&api_version, kinds)),
            [plural] => ("", plural, ""),
            [plural, name] => ("", plural, name),
            ["namespaces", namespace, plural] => (namespace, plural, ""),
            ["namespaces", namespace, plural, name] => (namespace, plural, name),
            _ => return Ok(None),
        };
        let Some(kind) = kinds.find(|kind| kind.plural == plural) else { return Ok(None) };
        if kind.namespaced && namespace.is_empty() && !name.is_empty() {
            return Ok(None);
        }
        let lookup = Lookup { kind: kind.clone(), namespace: namespace.to_owned(), name: name.to_owned() };
        let mut found = self.cluster.look_up(lookup)?;
        found.retain(|object| !self.hidden.iter().any(|hidden| hidden.id() == object.id()));
        Ok(match name {
            "" => Some(
                json!({"apiVersion": api_version, "kind": format!("{}List", kind.kind), "metadata": {}, "items": found}),
            ),
            _ => found.pop().map(Object::into_value),
        })
    }
}

/// The target of the request, if it is a GET.
fn read_get(stream: &mut TcpStream) -> io::Result<Option<String>> {
    let (mut head, mut length) = (vec![0; MAX_REQUEST_BYTES], 0);
    loop {
        match stream.read(&mut head[length..])? {
            0 => return Ok(None),
            count => length += count,
        }
        let mut headers = [httparse::EMPTY_HEADER; 32];
        let mut request = httparse::Request::new(&mut headers);
        if request.parse(&head[..length]).map_err(io::Error::other)?.is_complete() {
            return Ok(request.path.filter(|_| request.method == Some("GET")).map(str::to_owned));
        }
    }
}

fn version_document(version: &str) -> Value {
    let mut numbers = version.trim_start_matches('v').split('.');
    json!({"gitVersion": version, "major": numbers.next(), "minor": numbers.next()})
}

fn groups_document(kinds: &[ApiKind]) -> Value {
    let mut groups: Vec<(String, Vec<Value>)> = Vec::new();
    for ApiKind { api_version, .. } in kinds {
        let group = GroupKind::from_api_version(api_version, "").group;
        let version = json!({"groupVersion": api_version, "version": api_version.rsplit('/').next()});
        match groups.iter_mut().find(|(name, _)| *name == group) {
            Some((_, versions)) if versions.contains(&version) => {}
            Some((_, versions)) => versions.push(version),
            None if group.is_empty() => {}
            None => groups.push((group, vec![version])),
        }
    }
    let groups =
        groups.iter().map(|(name, all)| json!({"name": name, "versions": all, "preferredVersion": all.first()}));
    json!({"apiVersion": "v1", "kind": "APIGroupList", "groups": groups.collect::<Vec<_>>()})
}

fn resources_document<'a>(api_version: &str, kinds: impl Iterator<Item = &'a ApiKind>) -> Option<Value> {
    let describe = |kind: &ApiKind| json!({"name": kind.plural, "singularName": "", "kind": kind.kind, "namespaced": kind.namespaced, "verbs": ["get", "list"]});
    let resources: Vec<_> = kinds.map(describe).collect();
    (!resources.is_empty()).then(
        || json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": api_version, "resources": resources}),
    )
}
