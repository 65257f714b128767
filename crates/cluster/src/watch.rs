//! A watch that is never trusted for long.
//!
//! A quiet watch and a dead one look the same, so each is ended after a short while, and a list shows what it missed.

use std::collections::HashMap;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use http_body_util::BodyExt;
use ksync_manifest::{GroupKind, Object};
use serde_json::{Value, json};

use crate::read::with_kind;
use crate::{ApiError, Cluster, Error, Kind, Result, Selector};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const PROBATION: Duration = Duration::from_secs(1);
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

pub struct Watch {
    pub kind: GroupKind,
    /// Empty for all.
    pub namespace: String,
    pub selector: Selector,
    /// How often the watch is checked against a list, and started again.
    pub check_interval: Duration,
}

/// What a watch saw. The objects have only their metadata.
#[derive(Debug)]
pub enum WatchEvent {
    /// What the first list found.
    Listed(Vec<Object>),
    Changed(Object),
    /// Under a label selector, also comes with an object's old labels before the `Changed` with its new ones.
    Deleted(Object),
}

/// The objects as they were last reported, cut down to what a `Deleted` needs. `None` before the first list.
#[derive(Default)]
struct Seen(Option<HashMap<(String, String), Object>>);

impl Seen {
    fn note(&mut self, event: &WatchEvent) {
        let key = |object: &Object| (object.namespace().to_owned(), object.name().to_owned());
        let entry = |object: &Object| {
            let fields = ["name", "namespace", "resourceVersion", "labels"];
            let metadata: Value = fields.into_iter().map(|field| (field, object["metadata"][field].clone())).collect();
            (key(object), Object::new(json!({"metadata": metadata})))
        };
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
        let known = self.0.as_ref()?.get(&(object.namespace().to_owned(), object.name().to_owned()))?;
        (known["metadata"]["labels"] != object["metadata"]["labels"]).then(|| known.clone())
    }

    /// The events that lead from what was reported to `listed`.
    fn missed(&self, listed: Vec<Object>) -> Vec<WatchEvent> {
        let Some(seen) = &self.0 else { return vec![WatchEvent::Listed(listed)] };
        let mut unlisted: HashMap<_, _> = seen.iter().collect();
        let mut events = Vec::new();
        for object in listed {
            let known = unlisted.remove(&(object.namespace().to_owned(), object.name().to_owned()));
            if known.is_none_or(|known| known.resource_version() != object.resource_version()) {
                events.push(WatchEvent::Changed(object));
            }
        }
        events.extend(unlisted.into_values().cloned().map(WatchEvent::Deleted));
        events
    }
}

impl Cluster {
    /// Reports changes until the future is dropped. `confirm` hears of every attempt: that the watch is open and
    /// agrees with a list, or why not.
    pub async fn watch(
        &self,
        watch: &Watch,
        mut report: impl FnMut(WatchEvent),
        mut confirm: impl FnMut(Result<()>),
    ) -> Infallible {
        let (mut seen, mut pause, mut has_failed) = (Seen::default(), FIRST_PAUSE, false);
        loop {
            let started = Instant::now();
            // After a failure, opening proves nothing: the watch must last a short round to its end.
            let length = if has_failed { PROBATION } else { watch.check_interval };
            let opened = || {
                if !has_failed {
                    confirm(Ok(()))
                }
            };
            let round = self.round(watch, length, &mut seen, &mut report, opened).await;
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

    /// Lists at the kind's current version, then follows from there for `length`.
    async fn round(
        &self,
        watch: &Watch,
        length: Duration,
        seen: &mut Seen,
        report: &mut impl FnMut(WatchEvent),
        opened: impl FnOnce(),
    ) -> Result<()> {
        let kind = self.preferred_kind(&watch.kind).await?;
        let (listed, version) = match &kind {
            Some(kind) => self.list_metadata_at(kind, &watch.namespace, &watch.selector).await?,
            None => Default::default(),
        };
        let missed = seen.missed(listed);
        let mut deliver = |event| {
            if let Some(old) = seen.relabelled(&event).filter(|_| !watch.selector.labels.is_empty()) {
                report(WatchEvent::Deleted(old));
            }
            seen.note(&event);
            report(event);
        };
        missed.into_iter().for_each(&mut deliver);
        let kind = kind.ok_or_else(|| Error::NotInstalled(watch.kind.kind.clone()))?;

        let request = watch
            .selector
            .request(&kind, &watch.namespace)?
            .with("watch", "true")
            .with("resourceVersion", &version)
            .with("timeoutSeconds", &length.as_secs().max(1).to_string())
            .accepting(METADATA);
        // The server should end the request. On a half-open connection, it cannot.
        let limit = length + Duration::from_secs(5);
        let deadline = tokio::time::Instant::now() + limit;
        let response =
            tokio::time::timeout_at(deadline, self.open(&request)).await.map_err(|_| self.timed_out(limit))??;
        opened();
        tokio::time::timeout_at(deadline, self.follow(response.into_body(), &kind, deliver))
            .await
            .map_err(|_| self.timed_out(limit))?
    }

    async fn follow(
        &self,
        mut body: kube::client::Body,
        kind: &Kind,
        mut deliver: impl FnMut(WatchEvent),
    ) -> Result<()> {
        let mut pending = Vec::new();
        while let Some(frame) = body.frame().await {
            let Ok(data) = frame.map_err(|error| self.unreachable(&error))?.into_data() else { continue };
            pending.extend_from_slice(&data);
            while let Some(end) = pending.iter().position(|byte| *byte == b'\n') {
                deliver(decode(&pending.drain(..=end).collect::<Vec<u8>>(), kind)?);
            }
        }
        Ok(())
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
