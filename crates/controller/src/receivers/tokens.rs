//! The token of each object of one kind that takes pushes. They are read ahead of time, so that a request never waits for the
//! API server: its duration would tell which Repositories exist.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ksync_api::{Failure, GROUP, ImagePolicy, Repository, SecretSource, keys, reason};
use ksync_cluster::{Cluster, Error, Selector, WatchEvent};
use ksync_desired::{SourceError, secrets};
use ksync_manifest::{GroupKind, Interest, Object};
use ksync_rollout::Name;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};

use super::pace::{Pace, Turn};
use crate::runtime::supervisor::{Role, Supervisor};

const READ_EVERY: Duration = Duration::from_secs(60);
/// A refusal may mean that the token has changed. Anyone can cause one, so it leads to a read only this often.
const DOUBT_EVERY: Duration = Duration::from_secs(5);
const TICK: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Entry {
    /// The object's UID and generation.
    version: Value,
    /// `None` while this version is unread.
    read_at: Option<Instant>,
    may_have_webhook: bool,
    is_doubted: bool,
    token: Option<Arc<str>>,
    pace: Pace,
}

impl Entry {
    fn is_due(&self) -> bool {
        let interval = if self.is_doubted { DOUBT_EVERY } else { READ_EVERY };
        self.read_at.is_none_or(|at| self.may_have_webhook && at.elapsed() >= interval)
    }
}

/// What a push can be for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Repository,
    ImagePolicy,
}

pub(super) struct Tokens {
    pub(super) kind: Kind,
    entries: Mutex<HashMap<Name, Entry>>,
    changed: Notify,
    is_loaded: watch::Sender<bool>,
}

impl Tokens {
    pub(super) fn of(kind: Kind) -> Self {
        Self { kind, entries: Mutex::default(), changed: Notify::new(), is_loaded: watch::Sender::default() }
    }

    /// Waits only until the tokens have been read for the first time.
    pub(super) async fn get(&self, repository: &Name) -> Option<Arc<str>> {
        let _ = self.is_loaded.subscribe().wait_for(|is_loaded| *is_loaded).await;
        self.entries.lock().get(repository)?.token.clone()
    }

    pub(super) fn doubt(&self, repository: &Name) {
        self.entries.lock().get_mut(repository).into_iter().for_each(|entry| entry.is_doubted = true);
    }

    pub(super) fn take_turn(&self, repository: &Name) -> Turn {
        self.entries.lock().get_mut(repository).map_or(Turn::Now, |entry| entry.pace.take(Instant::now()))
    }

    /// Runs forever. `missed` hears of each Repository for which a request was refused under a token that was old.
    pub(super) async fn follow(
        &self,
        cluster: &Cluster,
        supervisor: &Supervisor,
        shard: Option<&str>,
        missed: impl Fn(Name),
    ) {
        let kind = GroupKind::new(GROUP, &format!("{:?}", self.kind));
        let labels = shard.map_or(format!("!{}", keys::SHARD), |shard| format!("{}={shard}", keys::SHARD));
        let what = Interest { kind, namespace: String::new(), selector: Selector::labels(labels) };
        let reading = async {
            self.changed.notified().await;
            loop {
                match self.read_due(cluster, &missed).await {
                    Ok(()) => drop(self.is_loaded.send_replace(true)),
                    Err(error) => {
                        tracing::debug!("cannot read the tokens of push webhooks: {error}");
                        tokio::time::sleep(DOUBT_EVERY).await;
                    }
                }
                let _ = tokio::time::timeout(TICK, self.changed.notified()).await;
            }
        };
        tokio::join!(supervisor.watch(cluster, what, Role::Metadata, |event| self.note(event), |_| ()), reading);
    }

    fn note(&self, event: WatchEvent) {
        let name_of = |object: &Object| Name::new(object.namespace(), object.name());
        let mut entries = self.entries.lock();
        let present = match event {
            WatchEvent::Listed(objects) => objects,
            WatchEvent::Changed(object) => vec![object],
            WatchEvent::Deleted(object) => return drop(entries.remove(&name_of(&object))),
        };
        for object in present {
            let version = json!([object.uid(), object["metadata"]["generation"]]);
            let entry = entries.entry(name_of(&object)).or_default();
            if entry.version != version {
                (entry.version, entry.read_at) = (version, None);
            }
        }
        self.changed.notify_one();
    }

    /// One request at a time. An outage ends the round, and leaves the tokens as they were.
    async fn read_due(&self, cluster: &Cluster, missed: impl Fn(Name)) -> Result<(), Error> {
        let due: Vec<_> = self
            .entries
            .lock()
            .iter()
            .filter(|(_, entry)| entry.is_due())
            .map(|(name, entry)| (name.clone(), entry.version.clone()))
            .collect();
        for (name, version) in due {
            let found = match self.kind {
                Kind::Repository => {
                    cluster.typed::<Repository>(&name.namespace).get(&name.name).await.map(|found| found?.spec.webhook)
                }
                Kind::ImagePolicy => {
                    cluster.typed::<ImagePolicy>(&name.namespace).get(&name.name).await.map(|found| found?.spec.webhook)
                }
            };
            let (webhook, is_unreadable) = match found {
                Ok(webhook) => (webhook, false),
                Err(error) if error.is_outage() => return Err(error),
                Err(_) => (None, true),
            };
            let token = match &webhook {
                Some(webhook) => read(cluster, self.kind, &name.namespace, webhook).await?.ok(),
                None => None,
            };
            let mut entries = self.entries.lock();
            let Some(entry) = entries.get_mut(&name).filter(|entry| entry.version == version) else { continue };
            let was_wrong = std::mem::take(&mut entry.is_doubted) && token.is_some() && token != entry.token;
            (entry.token, entry.read_at) = (token, Some(Instant::now()));
            entry.may_have_webhook = webhook.is_some() || is_unreadable;
            if was_wrong {
                missed(name);
            }
        }
        Ok(())
    }
}

/// The outer error is an outage.
pub(super) async fn read(
    cluster: &Cluster,
    kind: Kind,
    namespace: &str,
    webhook: &SecretSource,
) -> Result<Result<Arc<str>, Failure>, Error> {
    let label = if kind == Kind::Repository { keys::GIT_CREDENTIALS } else { keys::REGISTRY_CREDENTIALS };
    let secret = secrets::opted_in(cluster, namespace, Some(&webhook.secret_ref), label).await;
    Ok(SourceError::split(secret)?.map(Option::unwrap_or_default).and_then(|secret| {
        let message = format!("Secret {} needs the entry token, with what the sender signs with", secret.name());
        secret.text(&["token"]).map(Arc::from).ok_or_else(|| Failure::new(reason::INVALID_CREDENTIALS, message))
    }))
}
