//! Converts the resources of Argo CD and Flux to ksync's. Nothing here does I/O.
//!
//! No setting can be dropped silently: reading a field marks it, and whatever is unmarked at the end is listed.

mod argo;
mod draft;
mod flux;
mod input;
mod leftovers;

use ksync_manifest::{Object, Origin, ReadError};

use draft::Batch;
use input::{Input, Kind};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The namespace for inputs that do not set one.
    pub namespace: Option<String>,
    /// The namespace of all new objects. By default, each stays in the namespace of its input.
    pub into: Option<String>,
    /// The service account of Applications whose input does not set one.
    pub service_account: Option<String>,
    pub shard: Option<String>,
}

#[derive(Debug, PartialEq)]
pub struct Migration {
    /// Repositories, then Applications.
    pub objects: Vec<Object>,
    /// One for each input, in their order.
    pub reports: Vec<Report>,
}

#[derive(Debug, PartialEq)]
pub struct Report {
    pub origin: Origin,
    /// The input, such as `HelmRelease shop/web`.
    pub subject: String,
    pub outcome: Outcome,
    /// In the order of their lines.
    pub notes: Vec<Note>,
}

#[derive(Debug, PartialEq)]
pub enum Outcome {
    /// What it has become, such as `Application shop/web`.
    Converted(String),
    /// It deploys something, and ksync will not. Its one note says why.
    Refused,
    /// There is nothing to convert, for this reason.
    Skipped(&'static str),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Note {
    pub line: usize,
    /// Such as `spec.sources[1].helm.skipCrds`.
    pub field: String,
    pub severity: Severity,
    /// It quotes no value but names and options.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Unless someone acts, ksync may deploy something else, or nothing.
    ActionNeeded,
    /// The same objects are deployed, in another way.
    Info,
}

/// `files` are names and contents.
pub fn migrate(files: &[(String, Vec<u8>)], options: &Options) -> Result<Migration, ReadError> {
    let mut inputs = Vec::new();
    for (name, content) in files {
        inputs.extend(Input::read(name, content, options.namespace.as_deref().unwrap_or_default())?);
    }
    let mut batch = Batch::new(&inputs, options);
    // GitRepositories first, so that they keep their names; HelmRepositories last, when their use is known.
    let mut order: Vec<_> = inputs.iter().enumerate().collect();
    order.sort_by_key(|(_, input)| input.kind);
    let mut results: Vec<_> = order.into_iter().map(|(at, input)| (at, batch.attempt(input, convert))).collect();
    results.sort_by_key(|(at, _)| *at);
    let refused: Vec<_> = results.iter().filter(|(_, result)| result.is_err()).map(|(at, _)| &inputs[*at]).collect();
    inputs.iter().for_each(|input| flux::note_refused_dependencies(&batch, input, &refused));
    let reports = inputs.iter().zip(results).map(|(input, (_, result))| report(input, result)).collect();
    Ok(Migration { objects: batch.into_objects(), reports })
}

fn convert(batch: &mut Batch, input: &Input) -> Result<Outcome, Note> {
    match input.kind {
        Kind::ArgoApplication => argo::application(batch, input),
        Kind::GitRepository => flux::git_repository(batch, input),
        Kind::Kustomization => flux::kustomization(batch, input),
        Kind::HelmRelease => flux::helm_release(batch, input),
        Kind::HelmRepository => Ok(flux::helm_repository(input)),
        Kind::ApplicationSet => Err(input
            .root()
            .get("kind")
            .refuse("convert the Applications that it has generated, from `kubectl get -o yaml`")),
        Kind::OtherOfTheTools => Err(input.root().get("kind").refuse("there is no conversion for this kind")),
        Kind::Foreign => Ok(Outcome::Skipped("it is not a resource of Argo CD or Flux")),
    }
}

fn report(input: &Input, result: Result<Outcome, Note>) -> Report {
    let (outcome, notes) = match result {
        Ok(outcome @ Outcome::Converted(_)) => {
            leftovers::list(
                input,
                if input.kind == Kind::ArgoApplication { argo::ADVICE } else { flux::advice(input.kind) },
            );
            (outcome, input.notes())
        }
        Ok(outcome) => (outcome, Vec::new()),
        Err(note) => (Outcome::Refused, vec![note]),
    };
    Report { origin: input.origin(), subject: input.to_string(), outcome, notes }
}
