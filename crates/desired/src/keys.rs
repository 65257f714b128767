//! The controller's keys, in the one Secret that it may write.

use aes_gcm::{Aes256Gcm, KeyInit};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use hmac::Mac;
use ksync_api::keys::KEYS_SECRET;
use ksync_api::{GROUP, Revision};
use ksync_cluster::{ApplyOptions, Cluster, Error, Mode};
use ksync_manifest::Object;
use ksync_plan::{Key, keyed};
use ksync_source::SecretEntries;
use serde_json::{Map, json};

use crate::secrets::core_kind;

const HASH_KEY: &str = "hashKey";
const HASH_SEED: &str = "hashSeed";
const SEAL_KEY: &str = "sealKey";
const METRICS_TOKEN: &str = "metricsToken";
const INSTALLATION: &str = "installationID";
const SHORTEST_KEY: usize = 16;

pub struct Keys {
    pub hash: Key,
    pub(crate) seal: Aes256Gcm,
    pub seal_id: String,
    /// What a scraper must send to see the names of Applications.
    pub metrics_token: Vec<u8>,
    /// Marks this ksync's objects in remote clusters. A restore into a new cluster brings it along.
    pub installation: String,
}

#[derive(Debug, thiserror::Error)]
pub enum KeysError {
    #[error(transparent)]
    Cluster(Error),
    #[error(
        "cannot use the Secret {KEYS_SECRET} in the namespace {0}: {1}. The controller keeps its keys there, and needs get, \
         create and patch on it. Upgrade the controller's Role, or choose another namespace with -n"
    )]
    Refused(String, Box<Error>),
    #[error(
        "the entry {1} of the Secret {KEYS_SECRET} in the namespace {0} is shorter than {SHORTEST_KEY} bytes. Restore the \
         Secret from a backup, or delete it to get new keys"
    )]
    TooShort(String, &'static str),
}

impl Keys {
    pub(crate) fn new(seed: &[u8], hash_key: &[u8], seal_key: &[u8]) -> Self {
        let derived = |purpose: &str| keyed(seal_key).chain_update(purpose).finalize().into_bytes();
        Self {
            hash: Key::new(seed, hash_key),
            seal: Aes256Gcm::new(&derived("seal")),
            seal_id: hex::encode(&derived("id")[..4]),
            metrics_token: Vec::new(),
            installation: String::new(),
        }
    }

    /// Reads the keys from the controller's namespace, and makes those that are missing.
    pub async fn load(cluster: &Cluster, namespace: &str) -> Result<Self, KeysError> {
        let secret = loop {
            match complete_secret(cluster, namespace).await {
                // Another controller was quicker.
                Err(error) if error.is_conflict() => {}
                Err(error) if error.is_outage() || error.api().is_none() => return Err(KeysError::Cluster(error)),
                completed => {
                    break completed.map_err(|error| KeysError::Refused(namespace.to_owned(), Box::new(error)))?;
                }
            }
        };
        let entries = SecretEntries::of(&secret);
        let entry = |name: &'static str| {
            let found = entries.iter().find(|(own, bytes)| *own == name && bytes.len() >= SHORTEST_KEY);
            found.map(|(_, bytes)| bytes).ok_or_else(|| KeysError::TooShort(namespace.to_owned(), name))
        };
        let metrics_token = entry(METRICS_TOKEN)?.trim_ascii().to_vec();
        let installation = String::from_utf8_lossy(entry(INSTALLATION)?.trim_ascii()).into_owned();
        Ok(Self { metrics_token, installation, ..Self::new(entry(HASH_SEED)?, entry(HASH_KEY)?, entry(SEAL_KEY)?) })
    }
}

async fn complete_secret(cluster: &Cluster, namespace: &str) -> Result<Object, Error> {
    let kind = core_kind("Secret");
    let secret = match cluster.get(&kind, namespace, KEYS_SECRET).await? {
        Some(secret) => secret,
        // RBAC can limit an apply to one name, and a plain create it cannot.
        None => {
            let empty = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": KEYS_SECRET, "namespace": namespace}});
            cluster.apply(&kind, &Object::new(empty), ApplyOptions { mode: Mode::Write, force: false }).await?.object
        }
    };
    let mut missing = Map::new();
    for name in [HASH_SEED, HASH_KEY, SEAL_KEY].into_iter().filter(|name| secret["data"][name].is_null()) {
        let released = if name == HASH_SEED { released_seed(cluster).await? } else { None };
        missing.insert(name.to_owned(), BASE64.encode(released.unwrap_or(random::<32>()?.to_vec())).into());
    }
    if secret["data"][METRICS_TOKEN].is_null() {
        missing.insert(METRICS_TOKEN.to_owned(), BASE64.encode(hex::encode(random::<32>()?)).into());
    }
    // Not random, so that losing the Secret does not disown the objects.
    if secret["data"][INSTALLATION].is_null() {
        missing.insert(INSTALLATION.to_owned(), BASE64.encode(cluster.identity().await?).into());
    }
    if missing.is_empty() {
        return Ok(secret);
    }
    let patch = json!({"metadata": {"resourceVersion": secret.resource_version()}, "data": missing});
    cluster.merge_patch(&kind, namespace, KEYS_SECRET, &patch).await
}

/// What release 0.1.0 has hashed with, if there are Revisions that may be from it. As a seed, it need not be secret.
async fn released_seed(cluster: &Cluster) -> Result<Option<Vec<u8>>, Error> {
    let not_installed = || Error::NotInstalled("Revision".to_owned());
    let revisions = cluster.kind(ksync_api::API_VERSION, "Revision").await?.ok_or_else(not_installed)?;
    if cluster.sample_metadata(&revisions, "", 1).await?.is_empty() {
        return Ok(None);
    }
    let kind = cluster.kind("apiextensions.k8s.io/v1", "CustomResourceDefinition").await?.ok_or_else(not_installed)?;
    let name = format!("{}.{GROUP}", cluster.typed::<Revision>("").kind().plural);
    Ok(Some(cluster.get(&kind, "", &name).await?.ok_or_else(not_installed)?.uid().into()))
}

pub(crate) fn random<const N: usize>() -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| Error::Malformed(format!("cannot get random bytes: {error}")))?;
    Ok(bytes)
}
