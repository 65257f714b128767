//! Converts the resources of Argo CD and Flux to ksync's. Nothing here does I/O.
//!
//! No setting can be dropped silently: reading a field marks it, and whatever is unmarked at the end is listed.

mod argo;
mod batch;
mod block;
mod credentials;
mod draft;
mod field;
mod flux;
mod ignore;
mod input;
mod installation;
mod leftovers;
mod names;
mod options;
mod report;
mod schema;
mod stand_in;
pub mod switch;
pub mod way_back;

use ksync_manifest::{Manifest, ReadError};

pub use self::argo::{COMMIT_VARIABLES, check_project, convert_member, convert_unfinished, override_source};
use self::batch::Batch;
pub use self::block::{block, is_blocked};
pub use self::credentials::{Credential, credentials_of};
use self::input::{Input, Kind};
pub use self::input::{is_convertible, is_installation};
pub use self::installation::{INSTALLATION, describe_left_out};
pub use self::options::{Family, KnownCluster, Options, Parent};
pub use self::report::{Migration, NeededSecret, Note, Outcome, Report, Severity};

/// Only a template that deploys itself under ever new names makes an Application with more.
pub const MOST_ANCESTORS: usize = 12;

/// `files` are names and contents.
pub fn migrate(files: &[(String, Vec<u8>)], options: &Options) -> Result<Migration, ReadError> {
    let mut inputs = Vec::new();
    for (name, content) in files {
        inputs.extend(Input::read(name, content, options.namespace.as_deref().unwrap_or_default())?);
    }
    Ok(run(&inputs, options))
}

/// The same for objects. There is one report for each.
pub fn convert(manifests: &[Manifest], options: &Options) -> Migration {
    let namespace = options.namespace.as_deref().unwrap_or_default();
    run(&Vec::from_iter(manifests.iter().map(|manifest| Input::of(manifest, namespace))), options)
}

fn run(inputs: &[Input], options: &Options) -> Migration {
    let mut batch = Batch::new(inputs, options);
    let mut order: Vec<_> = inputs.iter().enumerate().collect();
    order.sort_by_key(|(_, input)| input.kind);
    let mut results: Vec<_> =
        order.into_iter().map(|(at, input)| (at, batch.attempt(at, input, convert_one))).collect();
    results.sort_by_key(|(at, _)| *at);
    let refused: Vec<_> = results.iter().filter(|(_, result)| result.is_err()).map(|(at, _)| &inputs[*at]).collect();
    inputs.iter().for_each(|input| flux::note_refused_dependencies(&batch, input, &refused));
    for (input, (_, result)) in inputs.iter().zip(&results) {
        if matches!(result, Ok(Outcome::Converted(_))) && !input.kind.is_secret() {
            leftovers::list(input, argo::advice(input.kind).unwrap_or_else(|| flux::advice(input.kind)));
        }
    }
    block::finish(batch, results.into_iter().map(|(_, result)| result).collect(), convert_one)
}

fn convert_one(batch: &mut Batch, input: &Input) -> Result<Outcome, Note> {
    if input.kind < Kind::Receiver {
        argo::keep_to_parents(batch, input)?;
    }
    match input.kind {
        Kind::ArgoRepository => Ok(argo::repository_secret(input)),
        Kind::ArgoCluster => argo::cluster_secret(batch, input),
        Kind::AppProject => Ok(argo::project(batch, input)),
        Kind::ArgoApplication => argo::application(batch, input),
        Kind::ApplicationSet => argo::application_set(batch, input),
        Kind::GitRepository | Kind::OciRepository | Kind::Bucket => flux::source(batch, input),
        Kind::HelmRepository => flux::helm_repository(batch, input),
        Kind::ArtifactGenerator => flux::artifact_generator(batch, input),
        Kind::Kustomization => flux::kustomization(batch, input),
        Kind::HelmRelease => flux::helm_release(batch, input),
        Kind::ImagePolicy => flux::image_policy(batch, input),
        Kind::ImageAutomation => flux::image_automation(batch, input),
        Kind::Provider => Ok(flux::provider(batch, input)),
        Kind::Alert => Ok(flux::alert(batch, input)),
        Kind::HelmChart | Kind::ImageRepository if input.spec().has_used_parts() => {
            Ok(Outcome::Converted("a part of each resource that uses it".to_owned()))
        }
        Kind::HelmChart | Kind::ImageRepository => Ok(Outcome::LeftOut("nothing beside it uses it")),
        Kind::Receiver => Ok(Outcome::LeftOut("ksync polls; for push webhooks, set spec.webhook on the Repository")),
        Kind::Installation => Ok(Outcome::LeftOut(INSTALLATION)),
        Kind::OtherOfTheTools => Err(input.root().get("kind").refuse("there is no conversion for this kind")),
        Kind::Secret | Kind::Foreign => Ok(Outcome::Skipped("it is not a resource of Argo CD or Flux")),
    }
}
