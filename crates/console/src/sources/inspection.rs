//! One object of a graph, with its Events. Nothing leaves here before it is cleared of secrets.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use jiff::Timestamp;
use ksync_cluster::{Cluster, Result};
use ksync_manifest::{GroupKind, Object, ObjectId};
use ksync_sync::Interest;

use super::{field, interest};
use crate::feed::Source;
use crate::route::AppName;
use crate::secrecy::{Secrecy, SecretSources};

const MAX_EVENTS: usize = 20;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct InspectionOf {
    pub(crate) app: AppName,
    pub(crate) id: ObjectId,
    pub(crate) secrets: SecretSources,
}

pub(crate) struct Inspection {
    uid: String,
    pub(crate) object: Object,
    /// Whether free text is hidden, because some secret values are not known.
    pub(crate) is_masked: bool,
    /// Newest first.
    pub(crate) events: Result<Vec<Event>>,
}

pub(crate) struct Event {
    pub(crate) is_warning: bool,
    pub(crate) reason: String,
    pub(crate) message: String,
    pub(crate) count: u64,
    pub(crate) last_seen: Option<Timestamp>,
}

impl Source for InspectionOf {
    /// `None` if there is no such object.
    type Value = Option<Inspection>;

    async fn target(&self, home: &Cluster) -> Result<Cluster> {
        super::application::target_of(home, &self.app).await
    }

    async fn read(&self, cluster: &Cluster) -> Result<Self::Value> {
        let Some(kind) = cluster.preferred_kind(&self.id.kind).await? else { return Ok(None) };
        let Some(mut object) = cluster.get(&kind, &self.id.namespace, &self.id.name).await? else { return Ok(None) };
        let uid = object.uid().to_owned();
        let mut secrecy = self.secrets.learn(cluster).await?;
        secrecy.clear(&mut object);
        let events = events(cluster, &self.events(&uid), &secrecy).await;
        Ok(Some(Inspection { uid, object, is_masked: secrecy.masks(), events }))
    }

    fn interests(&self, inspection: &Self::Value) -> BTreeSet<Interest> {
        let itself = interest(self.id.kind.clone(), &self.id.namespace, field("metadata.name", &self.id.name));
        inspection.iter().map(|inspection| self.events(&inspection.uid)).chain([itself]).collect()
    }
}

impl InspectionOf {
    fn events(&self, uid: &str) -> Interest {
        let namespace = if self.id.namespace.is_empty() { "default" } else { &self.id.namespace };
        interest(GroupKind::new("", "Event"), namespace, field("involvedObject.uid", uid))
    }
}

async fn events(cluster: &Cluster, place: &Interest, secrecy: &Secrecy) -> Result<Vec<Event>> {
    let Some(kind) = cluster.preferred_kind(&place.kind).await? else { return Ok(Vec::new()) };
    let listed = cluster.list(&kind, &place.namespace, &place.selector).await?;
    // Within one second only their names, by which they are listed, tell their order.
    let mut events: Vec<_> = listed.iter().rev().map(|event| Event::new(event, secrecy)).collect();
    events.sort_by_key(|event| Reverse(event.last_seen));
    events.truncate(MAX_EVENTS);
    Ok(events)
}

impl Event {
    fn new(event: &Object, secrecy: &Secrecy) -> Self {
        let times = [&event["series"]["lastObservedTime"], &event["lastTimestamp"], &event["eventTime"]];
        let reason = event["reason"].as_str().unwrap_or_default();
        Self {
            is_warning: event["type"] == "Warning",
            reason: reason.to_owned(),
            message: secrecy.cleared_event(reason, event["message"].as_str().unwrap_or_default()),
            count: event["series"]["count"].as_u64().or(event["count"].as_u64()).unwrap_or(1),
            last_seen: times.into_iter().find_map(|time| time.as_str()?.parse().ok()),
        }
    }
}

/// The secret values of an Application that the user can read.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SecrecyOf(pub(crate) AppName, pub(crate) SecretSources);

impl Source for SecrecyOf {
    type Value = Secrecy;

    async fn target(&self, home: &Cluster) -> Result<Cluster> {
        super::application::target_of(home, &self.0).await
    }

    async fn read(&self, cluster: &Cluster) -> Result<Secrecy> {
        self.1.learn(cluster).await
    }

    fn interests(&self, _: &Secrecy) -> BTreeSet<Interest> {
        BTreeSet::new()
    }
}
