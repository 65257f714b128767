//! Turns a file tree into objects with YAML, Kustomize, Helm, Jsonnet or a plugin. Everything here blocks.
//!
//! A render has three steps. `load` finds the files and values that it reads, which give the cache key. For a new key,
//! `build` passes exactly those to the renderer, and `transform` works on the objects that come out.

mod blame;
mod build;
mod cache;
mod cluster;
mod files;
mod go_templates;
mod helm;
mod jsonnet;
mod key;
mod kustomize;
mod load;
mod output;
mod patterns;
mod plain;
mod plugin;
mod post_build;
mod programs;
mod sops;
mod transform;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use ksync_api::{Failure, Release, Render, reason};
use ksync_manifest::{Budget, Manifest, ObjectId, ReadError, Redactor, Turns};
use ksync_sandbox::{AllowedProgram, Identity};
use ksync_source::{ChartArchive, FetchedRemote, Remote, RemoteCache, SecretEntries, Tree};
use parking_lot::Mutex;

pub use blame::{Blame, Edits, LiveValue, Question};
pub use cluster::{ApiKind, ClusterReader};
pub use programs::{Limits, Programs};
pub use transform::merge::merge;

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
    /// What `render.substitute.from` names.
    pub variables_from: Vec<VariablesText>,
    /// The Secret with the keys. It is empty if the Application decrypts without one.
    pub decryption: Option<SecretEntries>,
    pub ignores_mac: bool,
    /// Leaves what is encrypted as it is, for a caller that deploys nothing.
    pub tolerates_encryption: bool,
    /// The position among `additionalSources`.
    pub additional_source: Option<usize>,
    /// The remote inputs that have been fetched. It notes those that are missing.
    pub remotes: Option<Arc<dyn RemoteCache>>,
    pub identities: Option<Arc<dyn Identities>>,
    /// What a chart sees as `.Release`. By default, a first install.
    pub release: Option<Release>,
    /// The flag that stands for `render.fetchRemotes`, if the request comes from a command line.
    pub fetch_flag: Option<&'static str>,
}

impl Request {
    fn fetch_setting(&self) -> &'static str {
        self.fetch_flag.unwrap_or("render.fetchRemotes")
    }

    fn refusal_to_fetch(&self, address: impl Display) -> Failure {
        let advice = format!("Set {} to have it fetched, or commit a copy of it", self.fetch_setting());
        Failure::new(reason::PATH_REFUSED, format!("{address} is remote. {advice}"))
    }

    /// `place` is where the files name it.
    fn remote(&self, remote: &Remote, place: &str) -> Result<FetchedRemote> {
        let remotes = self.remotes.as_ref().filter(|_| self.render.fetch_remotes);
        let refused = || self.refusal_to_fetch(remote);
        remotes.ok_or_else(refused).and_then(|remotes| remotes.get(remote)).map_err(|failure| at(place, failure))
    }
}

/// Gets tokens of the Application's service account.
pub trait Identities: Send + Sync {
    fn identity(&self, audience: &str) -> Result<Identity>;
}

/// What `program` is to be told of the Application's service account. On a person's machine there is none.
fn identity_for(program: &AllowedProgram, identities: Option<&dyn Identities>) -> Result<Option<Identity>> {
    program
        .identity
        .as_ref()
        .zip(identities)
        .map(|(wanted, identities)| identities.identity(&wanted.audience))
        .transpose()
}

#[derive(Clone)]
pub struct VariablesText {
    /// For messages.
    pub name: String,
    pub entries: BTreeMap<String, String>,
    pub is_secret: bool,
}

#[derive(Clone, Default)]
pub struct ValuesText {
    /// For messages.
    pub name: String,
    pub text: Vec<u8>,
    pub is_secret: bool,
    /// Set if the text is one value.
    pub target_path: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Rendered {
    /// As written, with hooks and the content of `crds/`. A hook may have a `generateName` and no name.
    pub manifests: Vec<Manifest>,
    /// Values from `valuesFrom` Secrets, decrypted files and Secrets that `lookup` read, and the lines made from them.
    pub secrets: Redactor,
    /// Warnings, for example about skipped files.
    pub notes: Vec<String>,
    /// By index in `manifests`, the JSON pointers of the fields that differ on every render.
    pub volatile: BTreeMap<usize, Vec<String>>,
    /// By index in `manifests` and by pointer, the text that another run gave each of those fields.
    pub samples: BTreeMap<usize, BTreeMap<String, String>>,
    pub is_chart: bool,
    /// Whether the objects may depend on [`Request::release`].
    pub reads_release: bool,
    /// Whether Kustomize or Jsonnet has built a part of a folder that was taken for one of plain files.
    pub has_detected_build: bool,
    /// By index in `manifests`, the JSON pointers of the fields that depend on a secret input. `""` is the whole object.
    /// Where the keys of a map or the length of a list depend on one, it is the pointer of that map or list.
    /// An object's apiVersion, kind, namespace and name are public, and never listed.
    pub secret_fields: BTreeMap<usize, Vec<String>>,
    /// A hash of the inputs of the volatile fields: files, values (including secret ones) and what `lookup` found.
    pub input_key: String,
    /// What `lookup` read. The name is empty for a list.
    pub lookups: Vec<ObjectId>,
    /// The [`ksync_manifest::fingerprint`] of each object that `lookup` asked for by name, or `None` if it was absent.
    /// The chart's own objects, and kinds that the cluster keeps rewriting, are left out.
    pub read: BTreeMap<ObjectId, Option<String>>,

    /// Whether it has needed so much memory that it had to wait for its turn.
    pub is_large: bool,
}

/// Runs a limited number of renders at a time, and caches the results in memory.
pub struct Renderer {
    sandbox: programs::Runner,
    charts: helm::ChartCache,
    cache: cache::Cache,
    large_renders: Turns,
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
        Self {
            sandbox,
            charts: helm::ChartCache::default(),
            cache: cache::Cache::default(),
            large_renders: Turns::default(),
            counts: Mutex::default(),
        }
    }

    pub fn counts(&self) -> RenderCounts {
        *self.counts.lock()
    }

    /// The same `Arc` for as long as it is held and the inputs are the same. Without a cluster, `lookup` finds nothing.
    pub fn render(&self, request: &Request, cluster: Option<&dyn ClusterReader>) -> Result<Arc<Rendered>> {
        let request_key = load::request_key(request);
        let owner = (request.application.clone(), request.additional_source);
        if let Some((entry, remotes)) = request_key.as_ref().and_then(|key| self.cache.by_request(&owner, key))
            && (remotes.is_empty() || request.remotes.as_ref().is_some_and(|cache| cache.confirm(&remotes)))
            && entry.answers.are_current(cluster)?
        {
            self.counts.lock().cached += 1;
            return entry.outcome();
        }

        let job = load::Job::load(request, self)?;
        let (outcome, entry) = match self.cache.by_job(&owner, &job.key) {
            Some(entry) if entry.answers.are_current(cluster)? => {
                self.counts.lock().cached += 1;
                (entry.outcome(), entry)
            }
            _ => {
                self.counts.lock().fresh += 1;
                let recorder = cluster::Recorder::new(cluster);
                let outcome = self.with_slot(&job, || self.build_and_transform(&job, &recorder)).map(Arc::new);
                tracing::debug!(namespace = request.application.0, application = request.application.1, "rendered");
                let entry = cache::Entry::new(job.key.clone(), &outcome, recorder.finish()?);
                (outcome, Arc::new(entry))
            }
        };
        let remotes = request.remotes.as_ref().map(|cache| cache.used()).unwrap_or_default();
        self.cache.keep(&owner, (request_key, remotes), entry);
        outcome
    }

    /// Runs `work` as soon as few enough other renders are running.
    fn with_slot<T>(&self, job: &load::Job<'_>, work: impl FnOnce() -> T) -> T {
        // The renders in the slots may all be waiting for this one's turn to end.
        if job.budget.has_turn() { work() } else { self.sandbox.with_slot(work) }
    }

    fn build_and_transform(&self, job: &load::Job<'_>, cluster: &cluster::Recorder<'_>) -> Result<Rendered> {
        let mut rendered = Rendered { input_key: job.input_key.clone(), ..Rendered::default() };
        let built = build::build(self, job, cluster, &mut rendered);
        match built.and_then(|builder| transform::transform(job, &builder, &mut rendered)) {
            Ok(()) => Ok(Rendered { is_large: job.budget.has_turn(), ..rendered }),
            Err(failure) => {
                transform::allow_identities(&mut rendered);
                Err(Failure { message: shortened(&rendered.secrets.redact(&failure.message)), ..failure })
            }
        }
    }
}

/// Keeps both ends: Kustomize and Helm put the cause last.
fn shortened(message: &str) -> String {
    const END: usize = 700;
    if message.len() <= 2 * END {
        return message.to_owned();
    }
    let (head, tail) = (message.floor_char_boundary(END), message.ceil_char_boundary(message.len() - END));
    format!("{} … {}", &message[..head], &message[tail..])
}

/// Whether the same inputs may render well at the next try.
fn is_fault_of_machine(failure: &Failure) -> bool {
    matches!(
        &*failure.reason,
        reason::RENDERER_UNAVAILABLE | reason::RENDERER_MISSING | reason::CACHE_DAMAGED | reason::PROGRAM_FAILED
    )
}

/// For an extra run that the renderer may reject. A run that lacked disk or memory says nothing, and stays a failure.
fn unless_rejected<T>(run: Result<T>, budget: &Budget) -> Result<Option<T>> {
    match run {
        Err(failure) if is_fault_of_machine(&failure) || budget.was_exceeded() => Err(failure),
        run => Ok(run.ok()),
    }
}

fn at(place: &str, failure: Failure) -> Failure {
    Failure { message: format!("{place}: {}", failure.message), ..failure }
}

fn invalid(error: ReadError) -> Failure {
    Failure::new(reason::INVALID_MANIFEST, error)
}

fn render_failed(message: impl Display) -> Failure {
    Failure::new(reason::RENDER_FAILED, message)
}
