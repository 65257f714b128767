//! What a render reads from the cluster, as the Application's service account.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use ksync_api::{Failure, ValuesFrom, ValuesKind, reason};
use ksync_cluster::{Cluster, Error, Kind, Selector};
use ksync_manifest::{ClusterId, Object, ObjectId, fingerprint};
use ksync_render::{ApiKind, ClusterReader, ValuesText};
use ksync_source::SecretEntries;
use parking_lot::Mutex;
use tokio::runtime::Handle;

use crate::error::{Result, SourceError};
use crate::secrets::{core_kind, refusal};

const DEFAULT_KEY: &str = "values.yaml";
/// Spares a round of discovery on each reconcile of each chart.
const KINDS_FOR: Duration = Duration::from_secs(15);

/// Discovery answers every account alike, so all accounts of a cluster share this.
#[derive(Default)]
pub(crate) struct KnownKinds(Mutex<HashMap<ClusterId, Discovered>>);

pub(crate) type Fingerprints = Vec<(ObjectId, Option<String>)>;

type Discovered = (Instant, Arc<Vec<ApiKind>>);

pub(crate) async fn values(
    tenant: &Cluster,
    namespace: &str,
    wanted: &[ValuesFrom],
) -> Result<(Vec<ValuesText>, Fingerprints)> {
    let (mut values, mut fingerprints) = (Vec::new(), Vec::new());
    for ValuesFrom { kind, name, key } in wanted {
        let (key, is_secret) = (key.as_deref().unwrap_or(DEFAULT_KEY), *kind == ValuesKind::Secret);
        let kind = if is_secret { "Secret" } else { "ConfigMap" };
        let missing =
            |fault: String| Failure::new(reason::VALUES_NOT_FOUND, format!("render.helm.valuesFrom: {fault}"));
        let object = tenant.get(&core_kind(kind), namespace, name).await.map_err(refusal)?;
        let object = object.ok_or_else(|| missing(format!("namespace {namespace} has no {kind} {name}. Create it")))?;
        let text = match is_secret {
            true => SecretEntries::of(&object).iter().find(|(own, _)| *own == key).map(|(_, text)| text.to_vec()),
            false => object["data"][key].as_str().map(Vec::from),
        };
        let text = text.ok_or_else(|| missing(format!("{kind} {name} has no entry {key}. Add it, or set key")))?;
        values.push(ValuesText { name: format!("{kind}/{name}/{key}"), text, is_secret });
        fingerprints.push((object.id(), Some(fingerprint(&object))));
    }
    Ok((values, fingerprints))
}

/// For threads outside the runtime.
pub(crate) struct Reader {
    tenant: Cluster,
    runtime: Handle,
    kinds: Arc<KnownKinds>,
    outage: OnceLock<Error>,
}

impl Reader {
    pub(crate) fn new(tenant: Cluster, kinds: Arc<KnownKinds>) -> Self {
        Self { tenant, runtime: Handle::current(), kinds, outage: OnceLock::new() }
    }

    /// If this is set, the render's outcome says nothing about the chart.
    pub(crate) fn outage(&self) -> Option<Error> {
        self.outage.get().cloned()
    }

    fn wait<T>(&self, request: impl Future<Output = ksync_cluster::Result<T>>) -> ksync_render::Result<T> {
        self.runtime.block_on(request).map_err(|error| match refusal(error) {
            SourceError::Outage(error) => Failure::new(reason::RENDER_FAILED, self.outage.get_or_init(|| error)),
            SourceError::Failed(failure) => {
                Failure { message: format!("the chart's lookup failed: {}", failure.message), ..failure }
            }
        })
    }
}

impl ClusterReader for Reader {
    fn version(&self) -> ksync_render::Result<String> {
        self.wait(self.tenant.version())
    }

    fn kinds(&self, fresh: bool) -> ksync_render::Result<Arc<Vec<ApiKind>>> {
        if let Some((_, kinds)) =
            self.kinds.0.lock().get(self.tenant.id()).filter(|(at, _)| !fresh && at.elapsed() < KINDS_FOR)
        {
            return Ok(kinds.clone());
        }
        let convert =
            |Kind { api_version, kind, plural, namespaced }| ApiKind { api_version, kind, plural, namespaced };
        let mut kinds: Vec<_> = self.wait(self.tenant.all_kinds())?.into_iter().map(convert).collect();
        // A version that does not answer still exists. Hiding it would drop what a chart makes for it, and prune that.
        for api_version in self.wait(self.tenant.api_versions())? {
            if kinds.iter().all(|kind| kind.api_version != api_version) {
                kinds.push(ApiKind { api_version, kind: String::new(), plural: String::new(), namespaced: false });
            }
        }
        kinds.sort();
        let kinds = Arc::new(kinds);
        self.kinds.0.lock().insert(self.tenant.id().clone(), (Instant::now(), kinds.clone()));
        Ok(kinds)
    }

    fn read(&self, kind: &ApiKind, namespace: &str, name: &str) -> ksync_render::Result<Vec<Object>> {
        let ApiKind { api_version, kind, plural, namespaced } = kind.clone();
        let kind = Kind { api_version, kind, plural, namespaced };
        self.wait(async {
            let found = match name {
                "" => self.tenant.list(&kind, namespace, &Selector::default()).await,
                _ => self.tenant.get(&kind, namespace, name).await.map(Vec::from_iter),
            };
            // Helm, too, takes a kind or a namespace that is gone for an empty answer.
            found.or_else(|error| if error.is_not_found() { Ok(Vec::new()) } else { Err(error) })
        })
    }
}
