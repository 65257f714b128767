//! A watch that never gives up.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use http_body_util::BodyExt;
use ksync_manifest::{GroupKind, Object};
use serde_json::Value;

use crate::read::with_kind;
use crate::{ApiError, Cluster, Error, Kind, Result, Selector};

/// The server ends each request after this long. A quiet watch sends nothing, so only its end shows that it lived.
const SERVER_TIMEOUT: Duration = Duration::from_secs(45);
const CLIENT_TIMEOUT: Duration = Duration::from_secs(55);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

/// What a watch saw. The objects have only their metadata.
#[derive(Debug)]
pub enum WatchEvent {
    /// Everything that exists now. Any change may have been missed before this, deletions too.
    Listed(Vec<Object>),
    Changed(Object),
    Deleted(Object),
}

impl Cluster {
    /// Reports changes until the future is dropped. After any error it lists again, at the kind's current version.
    pub async fn watch(
        &self,
        kind: &GroupKind,
        namespace: &str,
        selector: &Selector,
        mut report: impl FnMut(WatchEvent),
    ) -> Infallible {
        let mut pause = FIRST_PAUSE;
        loop {
            let started = Instant::now();
            let Err(error) = self.list_and_follow(kind, namespace, selector, &mut report).await;
            if started.elapsed() > LONGEST_PAUSE {
                pause = FIRST_PAUSE;
            }
            let expected = matches!(&error, Error::NotInstalled(_) | Error::Api(ApiError { code: 404 | 410, .. }));
            if pause == FIRST_PAUSE && !expected {
                tracing::warn!(kind = kind.kind, namespace, "watch failed, and will be started again: {error}");
            }
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    async fn list_and_follow(
        &self,
        kind: &GroupKind,
        namespace: &str,
        selector: &Selector,
        report: &mut impl FnMut(WatchEvent),
    ) -> Result<Infallible> {
        let kind = self.preferred_kind(kind).await?.ok_or_else(|| Error::NotInstalled(kind.kind.clone()))?;
        let (objects, mut version) = self.list_metadata_at(&kind, namespace, selector).await?;
        report(WatchEvent::Listed(objects));
        loop {
            let following = self.follow(&kind, namespace, selector, &mut version, report);
            // The pause keeps a server that ends every watch at once from being hammered.
            let (ended, ()) =
                tokio::join!(tokio::time::timeout(CLIENT_TIMEOUT, following), tokio::time::sleep(FIRST_PAUSE));
            ended.map_err(|_| self.timed_out(CLIENT_TIMEOUT))??;
        }
    }

    async fn follow(
        &self,
        kind: &Kind,
        namespace: &str,
        selector: &Selector,
        version: &mut String,
        report: &mut impl FnMut(WatchEvent),
    ) -> Result<()> {
        let request = selector
            .request(kind, namespace)?
            .with("watch", "true")
            .with("allowWatchBookmarks", "true")
            .with("resourceVersion", version)
            .with("timeoutSeconds", &SERVER_TIMEOUT.as_secs().to_string())
            .accepting(METADATA);
        let mut body = self.open(&request).await?.into_body();
        let mut pending = Vec::new();
        while let Some(frame) = body.frame().await {
            let Ok(data) = frame.map_err(|error| self.unreachable(&error))?.into_data() else { continue };
            pending.extend_from_slice(&data);
            while let Some(end) = pending.iter().position(|byte| *byte == b'\n') {
                let line: Vec<u8> = pending.drain(..=end).collect();
                if let Some(event) = decode(&line, kind, version)? {
                    report(event);
                }
            }
        }
        Ok(())
    }
}

/// Reads one event and moves `version` on to it.
fn decode(line: &[u8], kind: &Kind, version: &mut String) -> Result<Option<WatchEvent>> {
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
    object.resource_version().clone_into(version);
    match event["type"].as_str() {
        Some("ADDED" | "MODIFIED") => Ok(Some(WatchEvent::Changed(object))),
        Some("DELETED") => Ok(Some(WatchEvent::Deleted(object))),
        Some("BOOKMARK") => Ok(None),
        _ => Err(unusable()),
    }
}
