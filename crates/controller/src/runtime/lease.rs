//! Leader election on a Lease. Every write names the version that it read, so two candidates cannot both win.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use ksync_api::keys;
use ksync_cluster::{Cluster, Error, Fence, Kind, Mode};
use ksync_manifest::Object;
use serde_json::{Value, json};

use super::supervisor::Supervisor;

/// Annotation on the Lease: the version of its holder.
pub const LEADER_VERSION: &str = "sync.kuvryn.io/version";
/// Annotation on the Lease: why its holder's `/readyz` fails, a line for each watch. Absent while it passes.
pub const LEADER_BLIND_SPOTS: &str = "sync.kuvryn.io/blind-spots";
const VERSION: &str = env!("CARGO_PKG_VERSION");
const BLIND_SPOTS_BYTES: usize = 2048;

/// How long others leave a Lease alone that does not change, by their own clocks.
const DURATION: Duration = Duration::from_secs(15);
/// How long a renewal lets the leader write. The rest of `DURATION` is for its requests that are under way.
const TRUSTED_FOR: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(2);
/// Short, because it is most of the time that a handover takes.
const TRY_EVERY: Duration = Duration::from_millis(500);
const DRAIN: Duration = Duration::from_secs(1);
const REQUEST_DEADLINE: Duration = Duration::from_secs(3);

pub fn lease_name(shard: Option<&str>) -> String {
    shard.map_or("kuvryn-sync".to_owned(), |shard| format!("kuvryn-sync-{shard}"))
}

pub(crate) struct Lease {
    /// Not behind the fence, so that the Lease can be given up after it has closed.
    cluster: Cluster,
    kind: Kind,
    namespace: String,
    name: String,
    identity: String,
    supervisor: Supervisor,
    pub(crate) fence: Fence,
}

impl Lease {
    pub(crate) fn new(cluster: Cluster, namespace: &str, shard: Option<&str>, supervisor: Supervisor) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "ksync".to_owned());

        Self {
            cluster,
            kind: Kind::lease(),
            namespace: namespace.to_owned(),
            name: lease_name(shard),
            identity: format!("{host}_{:016x}", RandomState::new().hash_one(std::process::id())),
            supervisor,
            fence: Fence::default(),
        }
    }

    /// Waits out other holders and outages. Any other error, such as a missing right, would not pass by itself.
    pub(crate) async fn acquire(&self) -> Result<(), Error> {
        tracing::info!(
            lease = self.name,
            namespace = self.namespace,
            identity = self.identity,
            "waiting for the lease"
        );
        let (mut unchanged, mut was_held, mut has_warned) = ((String::new(), Instant::now()), false, false);
        loop {
            let is_free = |lease: Option<&Object>| {
                let version = lease.map(Object::resource_version).unwrap_or_default();
                if unchanged.0 != version {
                    unchanged = (version.to_owned(), Instant::now());
                }
                // Deleting the Lease does not stop its holder.
                was_held = lease.map_or(was_held, |lease| !holder(lease).is_empty());
                !was_held || unchanged.1.elapsed() > DURATION
            };
            match self.take(is_free).await {
                Ok(true) => return Ok(()),
                Err(error) if !error.is_outage() && !error.is_conflict() => return Err(error),
                Err(error) if error.is_outage() && !has_warned => {
                    has_warned = true;
                    tracing::warn!("cannot try for the lease: {error}");
                }
                other => has_warned &= other.is_err(),
            }
            tokio::time::sleep(TRY_EVERY).await;
        }
    }

    /// Renews the Lease, and returns once it is lost.
    pub(crate) async fn hold(&self) {
        while self.fence.is_open() {
            tokio::time::sleep(RENEW_EVERY).await;
            match self.take(|lease| lease.is_none()).await {
                Ok(true) => {}
                Ok(false) => self.fence.close(),
                Err(error) => tracing::warn!("cannot renew the lease: {error}"),
            }
        }
    }

    /// Lets the next candidate in at once, unless a write is still under way that could land after that one's.
    pub(crate) async fn release(&self) {
        self.fence.close();
        if tokio::time::timeout(DRAIN, self.fence.drained()).await.is_err() {
            return tracing::warn!("a write is still under way, so the lease is left to expire");
        }
        let released = async {
            match self.read().await?.filter(|lease| holder(lease) == self.identity) {
                Some(lease) => self.write(&lease, json!({"holderIdentity": null})).await,
                None => Ok(()),
            }
        };
        if let Err(error) = self.in_time(released).await {
            tracing::warn!("cannot give the lease up, so it will expire: {error}");
        }
    }

    /// Takes or renews the Lease, unless someone else has it and it is not `is_free`.
    async fn take(&self, is_free: impl FnOnce(Option<&Object>) -> bool) -> Result<bool, Error> {
        let (started, now) = (Instant::now(), format!("{:.6}", jiff::Timestamp::now()));
        let mut spec =
            json!({"holderIdentity": self.identity, "leaseDurationSeconds": DURATION.as_secs(), "renewTime": now});
        let taking = async {
            let stored = self.read().await?;
            if stored.as_ref().is_none_or(|lease| holder(lease) != self.identity) {
                if !is_free(stored.as_ref()) {
                    return Ok(false);
                }
                spec["acquireTime"] = json!(now);
            }
            match stored {
                Some(lease) => self.write(&lease, spec).await?,
                None => {
                    let metadata = json!({"name": self.name, "namespace": self.namespace, "annotations": {LEADER_VERSION: VERSION}});
                    let lease = json!({"apiVersion": self.kind.api_version, "kind": "Lease", "metadata": metadata, "spec": spec});
                    self.cluster.create(&self.kind, &Object::new(lease), Mode::Write).await?;
                }
            }
            self.fence.open_until(started + TRUSTED_FOR);
            Ok(true)
        };
        self.in_time(taking).await
    }

    async fn read(&self) -> Result<Option<Object>, Error> {
        self.cluster.get(&self.kind, &self.namespace, &self.name).await
    }

    async fn write(&self, lease: &Object, spec: Value) -> Result<(), Error> {
        let blind_spots = self.supervisor.blind_spots().join("\n");
        let blind_spots = &blind_spots[..blind_spots.floor_char_boundary(BLIND_SPOTS_BYTES)];
        let stale = self.supervisor.stale_count();
        let annotations = json!({
            LEADER_VERSION: VERSION,
            LEADER_BLIND_SPOTS: Some(blind_spots).filter(|text| !text.is_empty()),
            keys::STALE_WATCHES: (stale > 0).then(|| stale.to_string()),
        });
        let metadata = json!({"resourceVersion": lease.resource_version(), "annotations": annotations});
        let patch = json!({"metadata": metadata, "spec": spec});
        self.cluster.merge_patch(&self.kind, &self.namespace, &self.name, &patch).await.map(drop)
    }

    async fn in_time<T>(&self, requests: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        tokio::time::timeout(REQUEST_DEADLINE, requests)
            .await
            .unwrap_or_else(|_| Err(self.cluster.timed_out(REQUEST_DEADLINE)))
    }
}

fn holder(lease: &Object) -> &str {
    lease["spec"]["holderIdentity"].as_str().unwrap_or_default()
}
