//! Turns a file tree into objects with YAML, Kustomize or Helm. Everything here blocks.
//!
//! A render has two steps. The first finds the files and values that it reads, which give the cache key.
//! The second, needed only for a new key, passes exactly those to the renderer.

mod blame;
mod cache;
mod check;
mod cluster;
mod helm;
mod job;
mod kustomize;
mod plain;
mod programs;
mod sops;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use ksync_api::{Failure, Render};
use ksync_manifest::{Manifest, ObjectId, ReadError, Redactor};
use ksync_source::{ChartArchive, SecretEntries, Tree};
use parking_lot::Mutex;

pub use blame::{Blame, Question};
pub use cluster::{ApiKind, ClusterReader};
pub use programs::{Limits, Programs};

pub type Result<T> = std::result::Result<T, Failure>;

/// Everything that a render depends on, apart from the cluster.
#[derive(Clone, Default)]
pub struct Request {
    /// The Application's namespace and name. Requests for two Applications share nothing.
    pub application: (String, String),
    pub tree: Option<Tree>,
    pub path: String,
    pub render: Render,
    /// The namespace of objects that name none.
    pub namespace: String,
    /// What `render.helm.chart` names.
    pub chart: Option<ChartArchive>,
    /// What `render.helm.valuesFrom` names.
    pub values_from: Vec<ValuesText>,
    /// The Secret with the age keys.
    pub decryption: Option<SecretEntries>,
}

#[derive(Clone)]
pub struct ValuesText {
    /// For messages.
    pub name: String,
    pub text: Vec<u8>,
    pub is_secret: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Rendered {
    /// As written, with hooks and the content of `crds/`. A hook may have a `generateName` and no name.
    pub manifests: Vec<Manifest>,
    /// Values from `valuesFrom` Secrets, decrypted files and Secrets that `lookup` read.
    pub secrets: Redactor,
    /// Warnings, for example about skipped files.
    pub notes: Vec<String>,
    /// By index in `manifests`, the JSON pointers of the fields that differ on every render.
    pub volatile: BTreeMap<usize, Vec<String>>,
    /// By index in `manifests`, the JSON pointers of the fields that depend on a secret input. `""` is the whole object.
    /// Where the keys of a map or the length of a list depend on one, it is the pointer of that map or list.
    pub secret_fields: BTreeMap<usize, Vec<String>>,
    /// A hash of the inputs of the volatile fields: files, values (including secret ones) and what `lookup` found.
    pub input_key: String,
    /// What `lookup` read. The name is empty for a list.
    pub lookups: Vec<ObjectId>,
    /// The [`ksync_manifest::fingerprint`] of each object that `lookup` asked for by name, or `None` if it was absent.
    /// The chart's own objects, and kinds that the cluster keeps rewriting, are left out.
    pub read: BTreeMap<ObjectId, Option<String>>,
    /// The digest of the archive, for a chart from a chart repository.
    pub chart_digest: Option<String>,
}

/// Runs a limited number of renders at a time, and caches the results in memory.
pub struct Renderer {
    sandbox: programs::Runner,
    charts: helm::ChartCache,
    cache: cache::Cache,
    counts: Mutex<RenderCounts>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct RenderCounts {
    pub cached: u64,
    pub fresh: u64,
}

impl Renderer {
    /// Renderers get their files in folders under `scratch`.
    pub fn new(scratch: &Path, programs: Programs, limits: Limits) -> Self {
        let sandbox = programs::Runner::new(scratch, programs, limits);
        Self { sandbox, charts: helm::ChartCache::default(), cache: cache::Cache::default(), counts: Mutex::default() }
    }

    pub fn counts(&self) -> RenderCounts {
        *self.counts.lock()
    }

    /// The same `Arc` for as long as it is held and the inputs are the same. Without a cluster, `lookup` finds nothing.
    pub fn render(&self, request: &Request, cluster: Option<&dyn ClusterReader>) -> Result<Arc<Rendered>> {
        let request_key = job::request_key(request);
        let known = request_key.as_ref().and_then(|key| self.cache.by_request(&request.application, key));
        if let Some(entry) = known
            && entry.answers.are_current(cluster)?
        {
            self.counts.lock().cached += 1;
            return entry.outcome();
        }

        let job = job::Job::prepare(request, &self.charts)?;
        let (outcome, entry) = match self.cache.by_job(&request.application, &job.key) {
            Some(entry) if entry.answers.are_current(cluster)? => {
                self.counts.lock().cached += 1;
                (entry.outcome(), entry)
            }
            _ => {
                self.counts.lock().fresh += 1;
                let recorder = cluster::Recorder::new(cluster);
                let outcome = self.sandbox.with_slot(|| job.run(&self.sandbox, &self.charts, &recorder)).map(Arc::new);
                tracing::debug!(namespace = request.application.0, application = request.application.1, "rendered");
                let entry = cache::Entry::new(job.key.clone(), &outcome, recorder.finish()?);
                (outcome, Arc::new(entry))
            }
        };
        self.cache.keep(&request.application, request_key, entry);
        outcome
    }
}

fn invalid(error: ReadError) -> Failure {
    Failure::new(ksync_api::reason::INVALID_MANIFEST, error)
}

fn render_failed(message: impl std::fmt::Display) -> Failure {
    Failure::new(ksync_api::reason::RENDER_FAILED, message)
}
