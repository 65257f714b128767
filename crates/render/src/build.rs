//! The second step of a render: YAML, Kustomize or Helm turns the loaded inputs into objects.

use ksync_manifest::Manifest;
use serde_json::Value;

use crate::cluster::Recorder;
use crate::load::{Inputs, Job};
use crate::sops::Keys;
use crate::transform::SecretInputs;
use crate::{Rendered, Renderer, Result, helm, kustomize};

/// A renderer that has run once, and can run again to show what its output depends on.
pub(crate) enum Builder<'a> {
    /// Its output is its input, so there is nothing to find out.
    Plain,
    /// With the objects of the plain files beside the folders that it builds.
    Kustomize(kustomize::Kustomize<'a>, Vec<Manifest>),
    Helm(helm::Helm<'a>),
}

/// Puts the objects into `rendered`. After a failure, that holds the secrets which the message may quote.
pub(crate) fn build<'a>(
    renderer: &'a Renderer,
    job: &'a Job<'a>,
    cluster: &'a Recorder<'a>,
    rendered: &mut Rendered,
) -> Result<Builder<'a>> {
    let (sandbox, budget) = (&renderer.sandbox, &job.budget);
    let keys = || Keys::of(job.request.decryption.as_ref());
    match &job.inputs {
        Inputs::Plain(inputs) => {
            let keys = keys()?;
            let subfolders =
                inputs.subfolders.as_ref().map(|inputs| inputs.build(sandbox, keys.as_ref(), budget, rendered));
            let (subfolders, built) = (subfolders.transpose()?, rendered.manifests.len());
            rendered.builds_subfolders = subfolders.is_some();
            inputs.build(keys.as_ref(), budget, rendered)?;
            Ok(subfolders.map_or(Builder::Plain, |one| Builder::Kustomize(one, rendered.manifests[built..].to_vec())))
        }
        Inputs::Kustomize(inputs) => {
            Ok(Builder::Kustomize(inputs.build(sandbox, keys()?.as_ref(), budget, rendered)?, Vec::new()))
        }
        Inputs::Helm(inputs) => inputs.build(sandbox, cluster, budget, rendered).map(Builder::Helm),
    }
}

impl Builder<'_> {
    pub(crate) fn secret_inputs(&self, manifests: &[Manifest]) -> SecretInputs {
        match self {
            Self::Plain => SecretInputs::default(),
            Self::Kustomize(kustomize, _) => kustomize.secret_inputs(),
            Self::Helm(helm) => helm.secret_inputs(manifests),
        }
    }

    /// Runs with `altered` in place of [`SecretInputs::content`]. Objects that equal one of `like` share its memory.
    pub(crate) fn build_altered(&self, altered: &Value, like: &[Manifest]) -> Result<Vec<Manifest>> {
        match self {
            Self::Plain => Ok(like.to_vec()),
            Self::Kustomize(kustomize, plain) => Ok([kustomize.run(altered, like)?, plain.clone()].concat()),
            Self::Helm(helm) => helm.template_altered(altered, like),
        }
    }

    /// Whether the renderer copies this object from a file that is not secret, whatever its other inputs are.
    pub(crate) fn only_copies(&self, manifest: &Manifest) -> bool {
        matches!(self, Self::Helm(helm) if helm.is_from_crds_folder(manifest))
    }
}
