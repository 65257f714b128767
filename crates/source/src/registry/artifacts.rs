//! A copy of the artifacts in use of one repository of a registry.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use ksync_api::{Failure, reason};
use parking_lot::Mutex;
use serde_json::Value;

use super::cosign::{self, Signed};
use super::{CHART_LAYERS, Manifest, Registry, RegistryAddress, is_digest};
use crate::archive::unpack;
use crate::disk::{self, Blobs};
use crate::pick::Followed;
use crate::{AllowedHosts, Commit, Pick, Result, SecretEntries, Tree};

const MAX_LAYER_BYTES: u64 = 64 << 20;

/// Reads need no network. What they lack fails as `FetchPending`, until it is downloaded.
pub struct Artifacts {
    address: RegistryAddress,
    hosts: AllowedHosts,
    folder: PathBuf,
    followed: Followed,
    /// The digest and the tag that each has led to at the last fetch.
    resolved: Mutex<BTreeMap<Pick, Result<(String, String)>>>,
}

impl Artifacts {
    /// Two share a folder of `cache` only if they have the same `owner` and address.
    pub fn new(cache: &Path, owner: &[&str], address: RegistryAddress, hosts: AllowedHosts) -> Self {
        let folder = cache.join(disk::name_for(&[owner, &[address.api.as_str()]].concat()));
        Self { address, hosts, folder, followed: Followed::default(), resolved: Mutex::default() }
    }

    pub fn address(&self) -> &RegistryAddress {
        &self.address
    }

    /// Brings `pick` up to date, and all else that is in use. Says whether anything has changed.
    pub fn fetch(&self, pick: &Pick, secret: &SecretEntries, signers: Option<&SecretEntries>) -> Result<bool> {
        self.followed.note(pick);
        let (mut registry, mut has_changed) = (self.open(secret)?, false);
        for one in self.followed.all() {
            has_changed |= self.update(&mut registry, &one, signers)?;
        }
        Ok(has_changed)
    }

    pub fn download(&self, pick: &Pick, secret: &SecretEntries, signers: Option<&SecretEntries>) -> Result<()> {
        self.update(&mut self.open(secret)?, pick, signers).map(drop)
    }

    fn open(&self, secret: &SecretEntries) -> Result<Registry> {
        Registry::open(&self.address, secret, &self.hosts, "spec.oci.secretRef")
    }

    /// Only a fault of the registry is an error. That of one artifact is kept for those who use it.
    fn update(&self, registry: &mut Registry, pick: &Pick, signers: Option<&SecretEntries>) -> Result<bool> {
        let before = self.peek(pick, signers);
        let found = match self.pull(registry, pick, signers) {
            Err(failure) if ![reason::REVISION_NOT_FOUND, reason::INVALID_MANIFEST].contains(&&*failure.reason) => {
                return Err(failure);
            }
            found => found,
        };
        self.resolved.lock().insert(pick.clone(), found);
        Ok(self.peek(pick, signers) != before)
    }

    fn pull(&self, registry: &mut Registry, pick: &Pick, signers: Option<&SecretEntries>) -> Result<(String, String)> {
        let missing = |what: String| {
            Failure::new(
                reason::REVISION_NOT_FOUND,
                format!("{} has no {what}. Check the address, or push it", self.address),
            )
        };
        let tag = match pick {
            Pick::Default => "latest".to_owned(),
            Pick::Name(name) => name.replace('+', "_"),
            Pick::Range(range) => {
                let tags = registry.tags()?;
                let highest = Pick::read_range(range)?.highest(tags.iter().map(String::as_str));
                highest.ok_or_else(|| missing(format!("tag in the range {range}")))?.to_owned()
            }
        };
        let digest = if is_digest(&tag) { Some(tag.clone()) } else { registry.digest(&tag)? };
        let (digest, blobs) = (digest.ok_or_else(|| missing(format!("tag {tag:?}")))?, Blobs(self.folder.clone()));
        if self.stored(&digest).is_none() {
            let manifest = registry.manifest(&digest)?.ok_or_else(|| missing(format!("artifact {digest}")))?;
            let unusable = |problem: String| {
                let advice = "Push it with `flux push artifact` or `helm push`";
                Failure::new(reason::INVALID_MANIFEST, format!("{} {tag} {problem}. {advice}", self.address))
            };
            let layer = content_layer(&manifest).ok_or_else(|| unusable("has no layer with files".to_owned()))?;
            let content = registry.blob(layer, MAX_LAYER_BYTES)?;
            unpack(&content).map_err(|error| unusable(format!("cannot be unpacked: {error}")))?;
            blobs.write(&content).and_then(|_| blobs.write(&manifest.bytes))?;
        }
        if let Some(signers) = signers
            && !cosign::is_trusted(&self.signatures(&digest).unwrap_or_default(), signers)?
        {
            let signatures = serde_json::json!(cosign::download(registry, &digest)?).to_string();
            disk::write(&self.signature_file(&digest), signatures.as_bytes())?;
        }
        Ok((digest, tag))
    }

    /// The artifact as if it were a commit. With `signers`, one of their keys must have signed it.
    pub fn resolve(&self, pick: &Pick, signers: Option<&SecretEntries>) -> Result<Commit> {
        let found = self.peek(pick, signers);
        // A digest never moves, so only a missing one or a missing signature is worth another look.
        if found.is_err() || !matches!(pick, Pick::Name(name) if is_digest(name)) {
            self.followed.note(pick);
        }
        found
    }

    fn peek(&self, pick: &Pick, signers: Option<&SecretEntries>) -> Result<Commit> {
        let pending = || Failure::new(reason::FETCH_PENDING, format!("{pick} of {} is being fetched", self.address));
        let (digest, tag) = match (self.resolved.lock().get(pick).cloned(), pick) {
            (_, Pick::Name(name)) if self.stored(name).is_some() => (name.clone(), name.clone()),
            (resolved, _) => resolved.ok_or_else(pending)??,
        };
        let manifest = self.stored(&digest).ok_or_else(pending)?;
        if let Some(signers) = signers {
            let signatures = self.signatures(&digest).ok_or_else(pending)?;
            if !cosign::is_trusted(&signatures, signers)? {
                let problem = if signatures.is_empty() { "is not signed" } else { "is signed by no trusted key" };
                let named = if is_digest(&tag) { String::new() } else { format!(":{tag}") };
                let advice = format!("Run `cosign sign --key` with a key in Secret {}", signers.name());
                return Err(Failure::new(
                    reason::UNTRUSTED_COMMIT,
                    format!("{}{named}@{digest} {problem}. {advice}", self.address),
                ));
            }
        }
        let note = |name: &str| manifest.value["annotations"][format!("org.opencontainers.image.{name}")].as_str();
        let subject = [Some(&*tag).filter(|tag| !is_digest(tag)), note("revision")].into_iter().flatten();
        Ok(Commit {
            id: digest,
            subject: subject.collect::<Vec<_>>().join(" from ").chars().take(200).collect(),
            author: String::new(),
            time: note("created").and_then(|time| time.parse().ok()).map_or(0, jiff::Timestamp::as_second),
        })
    }

    /// A chart's files are at the root.
    pub fn tree(&self, digest: &str) -> Result<Tree> {
        let layer = self.stored(digest).and_then(|manifest| content_layer(&manifest).cloned());
        let layer = layer.ok_or_else(|| disk::damaged(&self.address.to_string()))?;
        let blobs = Blobs(self.folder.clone());
        Ok(Tree::lazy(digest, move || {
            let content = blobs.read(layer["digest"].as_str().unwrap_or_default())?;
            let files = unpack(&content).map_err(|error| Failure::new(reason::INVALID_MANIFEST, error))?;
            if layer["mediaType"] != CHART_LAYERS[0] {
                return Ok(files);
            }
            Ok(files.into_iter().filter_map(|(path, file)| Some((path.split_once('/')?.1.to_owned(), file))).collect())
        }))
    }

    /// The manifest, if its layer is there too.
    fn stored(&self, digest: &str) -> Option<Manifest> {
        let blobs = Blobs(self.folder.clone());
        let manifest = Manifest::of(blobs.read(digest).ok()?);
        blobs.has(content_layer(&manifest)?["digest"].as_str()?).then_some(manifest)
    }

    fn signature_file(&self, digest: &str) -> PathBuf {
        self.folder.join(format!("{digest}.signatures"))
    }

    fn signatures(&self, digest: &str) -> Option<Vec<Signed>> {
        serde_json::from_slice(&fs::read(self.signature_file(digest)).ok()?).ok()
    }
}

/// The first that is a compressed archive. A chart may have a provenance file before it.
fn content_layer(manifest: &Manifest) -> Option<&Value> {
    manifest.layers().find(|layer| layer["mediaType"].as_str().is_some_and(|kind| kind.ends_with("gzip")))
}
