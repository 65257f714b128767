//! What a render reads from the cluster, as the Application's service account.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use ksync_api::{Failure, Render, ValuesFrom, ValuesKind, VariablesFrom, reason};
use ksync_cluster::{Cluster, Error, Kind, Selector};
use ksync_manifest::{ClusterId, GroupKind, Object, ObjectId, fingerprint};
use ksync_render::{ApiKind, ClusterReader, ValuesText, VariablesText};
use ksync_source::SecretEntries;
use parking_lot::Mutex;
use tokio::runtime::Handle;

use crate::error::{Result, SourceError};
use crate::job::Job;
use crate::secrets::{core_kind, refusal};

const DEFAULT_KEY: &str = "values.yaml";
/// Spares a round of discovery on each reconcile of each chart.
const KINDS_FOR: Duration = Duration::from_secs(15);

/// Discovery answers every account alike, so all accounts of a cluster share this.
#[derive(Default)]
pub(crate) struct KnownKinds(Mutex<HashMap<ClusterId, Discovered>>);

pub(crate) type Fingerprints = Vec<(ObjectId, Option<String>)>;

type Discovered = (Instant, Arc<Vec<ApiKind>>);

/// What `valuesFrom` and `substitute.from` name. An optional object that is absent has no fingerprint.
pub(crate) async fn settings(
    job: &Job<'_>,
    home: &str,
    render: &Render,
) -> Result<(Vec<ValuesText>, Vec<VariablesText>, Fingerprints)> {
    let (mut values, mut variables, mut fingerprints) = (Vec::new(), Vec::new(), Vec::new());
    for ValuesFrom { kind, name, key, namespace, target_path, optional } in
        render.helm.iter().flat_map(|helm| &helm.values_from)
    {
        let (field, key, namespace) =
            ("render.helm.valuesFrom", key.as_deref().unwrap_or(DEFAULT_KEY), namespace.as_deref().unwrap_or(home));
        let Some(mut entries) = entries(job, (*kind, namespace, name), (field, *optional), &mut fingerprints).await?
        else {
            continue;
        };
        let missing = format!("{field}: {} {name} has no entry {key}. Add it, or set key", kind.name());
        let text = entries.remove(key).ok_or_else(|| Failure::new(reason::VALUES_NOT_FOUND, missing))?;
        let (name, is_secret) = (format!("{}/{name}/{key}", kind.name()), *kind == ValuesKind::Secret);
        values.push(ValuesText { name, text, is_secret, target_path: target_path.clone() });
    }
    for VariablesFrom { kind, name, namespace, optional } in
        render.substitute.iter().flat_map(|substitute| &substitute.from)
    {
        let object = (*kind, namespace.as_deref().unwrap_or(home), name.as_str());
        let Some(entries) = entries(job, object, ("render.substitute.from", *optional), &mut fingerprints).await?
        else {
            continue;
        };
        let entries =
            entries.into_iter().map(|(key, value)| (key, String::from_utf8_lossy(&value).into_owned())).collect();
        variables.push(VariablesText {
            name: format!("{}/{name}", kind.name()),
            entries,
            is_secret: *kind == ValuesKind::Secret,
        });
    }
    Ok((values, variables, fingerprints))
}

async fn entries(
    job: &Job<'_>,
    (kind, namespace, name): (ValuesKind, &str, &str),
    (field, is_optional): (&str, bool),
    fingerprints: &mut Fingerprints,
) -> Result<Option<BTreeMap<String, Vec<u8>>>> {
    let no_account = format!("{field} is read as a service account of this namespace. Set spec.serviceAccountName");
    let tenant = job.home.ok_or_else(|| Failure::new(reason::SERVICE_ACCOUNT_REQUIRED, no_account))?;
    let id = ObjectId::new(GroupKind::new("", kind.name()), namespace, name);
    let object = match job.upcoming.get(&id) {
        Some(upcoming) => upcoming.clone(),
        None => tenant.get(&core_kind(kind.name()), namespace, name).await.map_err(refusal)?,
    };
    fingerprints.push((id, object.as_ref().map(fingerprint)));
    let Some(object) = object else {
        let message =
            format!("{field}: namespace {namespace} has no {} {name}. Create it, or set optional", kind.name());
        return if is_optional { Ok(None) } else { Err(Failure::new(reason::VALUES_NOT_FOUND, message).into()) };
    };
    Ok(Some(match kind {
        ValuesKind::Secret => {
            SecretEntries::of(&object).iter().map(|(key, value)| (key.to_owned(), value.to_vec())).collect()
        }
        ValuesKind::ConfigMap => {
            let data = object["data"].as_object().into_iter().flatten();
            data.filter_map(|(key, text)| Some((key.clone(), text.as_str()?.into()))).collect()
        }
    }))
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
