//! A watch that is never trusted for long.
//!
//! A quiet watch and a dead one look the same, so each is ended after a short while, and a list shows what it missed.
//! One that has delivered is alive, and goes on from its last event: a list would come when the server is busiest.

use std::collections::HashMap;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use http_body_util::BodyExt;
use ksync_manifest::{Interest, Object};
use serde_json::{Value, json};

use crate::metadata::ObjectMetadata;
use crate::read::{selection, with_kind};
use crate::request::JSON;
use crate::{ApiError, Cluster, Error, Kind, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const PROBATION: Duration = Duration::from_secs(1);
/// So that even a watch that delivers some events and loses others is found out.
const MOST_ROUNDS_WITHOUT_LIST: u32 = 10;
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

pub struct Watch {
    pub what: Interest,
    /// How often the watch is started again, and checked against a list if it was silent.
    pub check_interval: Duration,
    /// The longest time between two lists, however busy the watch is.
    pub list_interval: Duration,
    pub detail: Detail,
    /// Whether the first list may come from the server's cache, and a silent round that ends in good order needs none.
    pub spares_lists: bool,
}

/// How much a watch reports.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// Like `Metadata`, but the first list comes without its objects, of which there may be very many.
    Changes,
    Metadata,
    /// Whole objects, except for changes that a later list finds.
    Whole,
}

impl Watch {
    /// One that carries only metadata.
    pub fn new(what: Interest, check_interval: Duration) -> Self {
        Self { what, check_interval, list_interval: Duration::MAX, detail: Detail::Metadata, spares_lists: false }
    }
}

/// What a watch saw. Each object has its identity, version, generation, labels and annotations, and may lack the rest.
#[derive(Debug)]
pub enum WatchEvent {
    /// What the first list found.
    Listed(Vec<Object>),
    Changed(Object),
    /// Under a label selector, also comes with an object's old labels before the `Changed` with its new ones.
    Deleted(Object),
}

impl WatchEvent {
    pub fn objects(&self) -> &[Object] {
        match self {
            Self::Listed(objects) => objects,
            Self::Changed(object) | Self::Deleted(object) => std::slice::from_ref(object),
        }
    }
}

/// The objects as they were last reported, by namespace and name. `None` before the first list.
#[derive(Default)]
struct Seen(Option<HashMap<(String, String), Last>>);

/// What it takes to notice a change, and to report a deletion.
struct Last {
    resource_version: String,
    /// As JSON, which is several times smaller than a map.
    labels: String,
}

/// Where a round has ended that delivered something and met no error.
struct Bookmark {
    resource_version: String,
    rounds_without_list: u32,
    listed_at: Instant,
}

fn key(object: &Object) -> (String, String) {
    (object.namespace().to_owned(), object.name().to_owned())
}

impl Last {
    fn of(object: &Object) -> Self {
        Self {
            resource_version: object.resource_version().to_owned(),
            labels: object["metadata"]["labels"].to_string(),
        }
    }

    fn object(&self, (namespace, name): &(String, String)) -> Object {
        let labels: Value = serde_json::from_str(&self.labels).unwrap_or_default();
        let metadata =
            json!({"name": name, "namespace": namespace, "resourceVersion": self.resource_version, "labels": labels});
        Object::new(json!({"metadata": metadata}))
    }
}

impl Seen {
    fn note(&mut self, event: &WatchEvent) {
        let entry = |object: &Object| (key(object), Last::of(object));
        let seen = self.0.get_or_insert_default();
        match event {
            WatchEvent::Listed(objects) => seen.extend(objects.iter().map(entry)),
            WatchEvent::Changed(object) => seen.extend([entry(object)]),
            WatchEvent::Deleted(object) => drop(seen.remove(&key(object))),
        }
    }

    /// The object as it was, if the event changes its labels.
    fn relabelled(&self, event: &WatchEvent) -> Option<Object> {
        let WatchEvent::Changed(object) = event else { return None };
        let (key, known) = self.0.as_ref()?.get_key_value(&key(object))?;
        (known.labels != Last::of(object).labels).then(|| known.object(key))
    }

    /// Lists, and gives the events that lead there from what was reported, with the list's version.
    async fn missed(
        &mut self,
        cluster: &Cluster,
        kind: Option<&Kind>,
        watch: &Watch,
    ) -> Result<(Vec<WatchEvent>, String)> {
        let (mut changed, mut version) = (Vec::new(), String::new());
        let Interest { namespace, selector, .. } = &watch.what;
        if let (Some(kind), Detail::Changes, None) = (kind, watch.detail, &self.0) {
            let mut seen = HashMap::new();
            let note = |listed: ObjectMetadata| {
                let object = listed.into_object(kind);
                seen.insert(key(&object), Last::of(&object));
            };
            version = cluster.for_each_metadata(kind, namespace, selector, note).await?;
            self.0 = Some(seen);
            return Ok((vec![WatchEvent::Listed(changed)], version));
        }
        if let (Some(kind), true, None) = (kind, watch.spares_lists, &self.0) {
            let (objects, version) = cluster.cached_metadata(kind, namespace, selector).await?;
            return Ok((vec![WatchEvent::Listed(objects)], version));
        }
        let mut unlisted: HashMap<_, _> = self.0.iter().flatten().collect();
        if let (Some(kind), Detail::Whole, None) = (kind, watch.detail, &self.0) {
            let keep = |mut object: Object| {
                object.remove(&["metadata", "managedFields"]);
                changed.push(object);
            };
            version = cluster.for_each(kind, namespace, selector, JSON, keep).await?;
        } else if let Some(kind) = kind {
            let compare = |listed: ObjectMetadata| {
                let known = unlisted.remove(&(listed.namespace.clone(), listed.name.clone()));
                if known.is_none_or(|known| known.resource_version != listed.resource_version) {
                    changed.push(listed.into_object(kind));
                }
            };
            version = cluster.for_each_metadata(kind, namespace, selector, compare).await?;
        }
        if self.0.is_none() {
            return Ok((vec![WatchEvent::Listed(changed)], version));
        }
        let deleted = unlisted.into_iter().map(|(key, known)| WatchEvent::Deleted(known.object(key)));
        Ok((changed.into_iter().map(WatchEvent::Changed).chain(deleted).collect(), version))
    }
}

impl Cluster {
    /// Reports changes until the future is dropped. `confirm` hears of every attempt: that the watch is open and
    /// has missed nothing, or why not.
    pub async fn watch(
        &self,
        watch: &Watch,
        mut report: impl FnMut(WatchEvent),
        mut confirm: impl FnMut(Result<()>),
    ) -> Infallible {
        let (mut seen, mut pause, mut has_failed) = (Seen::default(), FIRST_PAUSE, false);
        let mut bookmark = None;
        loop {
            let started = Instant::now();
            // After a failure, opening proves nothing: the watch must last a short round to its end.
            let length = if has_failed { PROBATION } else { watch.check_interval.min(watch.list_interval) };
            let opened = || {
                if !has_failed {
                    confirm(Ok(()))
                }
            };
            let round = self.round(watch, length, bookmark.take(), &mut seen, &mut report, opened).await;
            let needs_no_list = |end: &Bookmark| {
                end.rounds_without_list < MOST_ROUNDS_WITHOUT_LIST
                    && end.listed_at.elapsed().saturating_add(length) < watch.list_interval
            };
            let round = round.map(|end| bookmark = end.filter(needs_no_list));
            if round.is_ok() || started.elapsed() > LONGEST_PAUSE {
                pause = FIRST_PAUSE;
            }
            if std::mem::replace(&mut has_failed, round.is_err()) || has_failed {
                confirm(round);
            }
            // Also after a clean end, or a server that ends every watch at once would be hammered.
            tokio::time::sleep(pause.saturating_sub(started.elapsed())).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// Follows for `length`, from the bookmark or else from a list at the kind's current version.
    async fn round(
        &self,
        watch: &Watch,
        length: Duration,
        from: Option<Bookmark>,
        seen: &mut Seen,
        report: &mut impl FnMut(WatchEvent),
        opened: impl FnOnce(),
    ) -> Result<Option<Bookmark>> {
        let kind = self.preferred_kind(&watch.what.kind).await?;
        let (listed_at, (missed, version), rounds_without_list) = match from.filter(|_| kind.is_some()) {
            Some(from) => (from.listed_at, (Vec::new(), from.resource_version), from.rounds_without_list + 1),
            None => (Instant::now(), seen.missed(self, kind.as_ref(), watch).await?, 0),
        };
        let mut deliver = |event| {
            if let Some(old) = seen.relabelled(&event).filter(|_| !watch.what.selector.labels.is_empty()) {
                report(WatchEvent::Deleted(old));
            }
            seen.note(&event);
            report(event);
        };
        missed.into_iter().for_each(&mut deliver);
        let kind = kind.ok_or_else(|| Error::NotInstalled(watch.what.kind.kind.clone()))?;

        let request = selection(&kind, &watch.what.namespace, &watch.what.selector)?
            .with("watch", "true")
            .with("resourceVersion", &version)
            .with("timeoutSeconds", &length.as_secs().max(1).to_string())
            .accepting(if watch.detail == Detail::Whole { JSON } else { METADATA });
        // The server should end the request. On a half-open connection, it cannot.
        let limit = length + Duration::from_secs(5);
        let deadline = tokio::time::Instant::now() + limit;
        let response =
            tokio::time::timeout_at(deadline, self.open(&request)).await.map_err(|_| self.timed_out(limit))??;
        opened();
        let followed = tokio::time::timeout_at(deadline, self.follow(response.into_body(), &kind, deliver));
        let last = followed.await.map_err(|_| self.timed_out(limit))??;
        let last = last.or(watch.spares_lists.then_some(version));
        Ok(last.map(|resource_version| Bookmark { resource_version, rounds_without_list, listed_at }))
    }

    /// Gives the version of the last event.
    async fn follow(
        &self,
        mut body: kube::client::Body,
        kind: &Kind,
        mut deliver: impl FnMut(WatchEvent),
    ) -> Result<Option<String>> {
        let (mut pending, mut last) = (Vec::new(), None);
        while let Some(frame) = body.frame().await {
            let Ok(data) = frame.map_err(|error| self.unreachable(&error))?.into_data() else { continue };
            pending.extend_from_slice(&data);
            while let Some(end) = pending.iter().position(|byte| *byte == b'\n') {
                let event = decode(&pending.drain(..=end).collect::<Vec<u8>>(), kind)?;
                if let WatchEvent::Changed(object) | WatchEvent::Deleted(object) = &event {
                    last = Some(object.resource_version().to_owned());
                }
                deliver(event);
            }
        }
        Ok(last)
    }
}

fn decode(line: &[u8], kind: &Kind) -> Result<WatchEvent> {
    let unusable = || Error::Malformed(format!("a watch of {} sent an unusable event", kind.plural));
    let mut event = Object::new(serde_json::from_slice::<Value>(line).map_err(|_| unusable())?);
    let payload = event.remove(&["object"]).ok_or_else(unusable)?;
    if event["type"] == "ERROR" {
        return Err(Error::Api(ApiError::from_status(&payload)));
    }
    let object = with_kind(payload, kind);
    if object.resource_version().is_empty() {
        return Err(unusable());
    }
    match event["type"].as_str() {
        Some("ADDED" | "MODIFIED") => Ok(WatchEvent::Changed(object)),
        Some("DELETED") => Ok(WatchEvent::Deleted(object)),
        _ => Err(unusable()),
    }
}
