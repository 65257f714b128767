//! The second step of a render: the renderer turns the loaded inputs into objects, and the post-build changes those.

use ksync_manifest::{Manifest, Object};
use serde_json::Value;

use crate::cluster::Recorder;
use crate::kustomize::{Kustomize, Variant};
use crate::load::{Inputs, Job};
use crate::post_build::PostBuild;
use crate::programs::Runner;
use crate::sops::Keys;
use crate::transform::{SecretInput, SecretInputs};
use crate::{Rendered, Renderer, Result, helm};

/// What every renderer works with.
#[derive(Clone, Copy)]
pub(crate) struct Tools<'a> {
    pub(crate) runner: &'a Runner,
    pub(crate) cluster: &'a Recorder<'a>,
    pub(crate) budget: &'a ksync_manifest::Budget,
}

/// A render that has run once, and can run again to show what its output depends on.
pub(crate) struct Builder<'a> {
    program: Program<'a>,
    /// The objects that follow the program's, and never vary: those of plain files, Jsonnet or a plugin.
    copied: Vec<Manifest>,
    /// What SOPS had encrypted in those, if the post-build may move it.
    encrypted: SecretInputs,
    post_build: PostBuild<'a>,
}

enum Program<'a> {
    None,
    Kustomize(Kustomize<'a>),
    Helm(helm::Helm<'a>),
}

/// Puts the objects into `rendered`. After a failure, that holds the secrets which the message may quote.
pub(crate) fn build<'a>(
    renderer: &'a Renderer,
    job: &'a Job<'a>,
    cluster: &'a Recorder<'a>,
    rendered: &mut Rendered,
) -> Result<Builder<'a>> {
    let tools = Tools { runner: &renderer.sandbox, cluster, budget: &job.budget };
    let needs_keys = !job.is_helm() || job.request.render.has_post_build();
    let keys = needs_keys.then(|| Keys::of(job.request, tools.runner)).transpose()?.flatten();
    let post_build = job.post_build.prepare(job, tools, keys.as_ref(), rendered)?;
    let program = match &job.inputs {
        Inputs::Plain(crate::plain::Inputs { subfolders: Some(inputs), .. }) | Inputs::Kustomize(inputs) => {
            Program::Kustomize(inputs.build(tools, keys.as_ref(), rendered)?)
        }
        Inputs::Helm(inputs) => Program::Helm(inputs.build(tools, rendered)?),
        Inputs::Plain(_) | Inputs::Plugin(_) => Program::None,
    };
    let built = rendered.manifests.len();
    match &job.inputs {
        Inputs::Plain(inputs) => inputs.build(tools, keys.as_ref(), rendered)?,
        Inputs::Plugin(inputs) => rendered.manifests = inputs.build(tools)?,
        Inputs::Kustomize(_) | Inputs::Helm(_) => {}
    }
    let (copied, mut encrypted) = (rendered.manifests[built..].to_vec(), SecretInputs::default());
    if post_build.changes_anything() {
        let fields = std::mem::take(&mut rendered.secret_fields);
        encrypted = SecretInputs::of_parts(fields.into_iter().map(|(index, pointers)| {
            let Manifest { object, origin } = &rendered.manifests[index];
            let values = pointers.iter().map(|pointer| SecretInput::new(&origin.path, "", pointer)).collect();
            (index - built, SecretInputs { content: object.value().clone(), values })
        }));
        rendered.manifests = post_build.apply(std::mem::take(&mut rendered.manifests), None)?;
    }
    Ok(Builder { program, copied, encrypted, post_build })
}

impl Builder<'_> {
    pub(crate) fn secret_inputs(&self, manifests: &[Manifest]) -> SecretInputs {
        let program = match &self.program {
            Program::None => SecretInputs::default(),
            Program::Kustomize(kustomize) => kustomize.secret_inputs(),
            Program::Helm(helm) => helm.secret_inputs(manifests),
        };
        let copied = SecretInputs { content: self.encrypted.content.clone(), values: self.encrypted.values.clone() };
        SecretInputs::of_parts([
            ("program", program),
            ("copied", copied),
            ("postBuild", self.post_build.secret_inputs()),
        ])
    }

    /// Runs with `altered` in place of [`SecretInputs::content`]. Objects that equal one of `like` share its memory.
    pub(crate) fn build_altered(&self, altered: &Value, like: &[Manifest]) -> Result<Vec<Manifest>> {
        let mut manifests = match &self.program {
            Program::None => Vec::new(),
            Program::Kustomize(kustomize) => {
                kustomize.run(Variant { altered: Some(&altered["program"]), ..Variant::default() }, like)?
            }
            Program::Helm(helm) => helm.template_altered(&altered["program"], like)?,
        };
        manifests.extend(self.copied.iter().enumerate().map(|(index, Manifest { object, origin })| {
            Manifest {
                object: altered["copied"]
                    .get(index.to_string())
                    .map_or_else(|| object.clone(), |other| Object::new(other.clone())),
                origin: origin.clone(),
            }
        }));
        self.post_build.apply(manifests, Some(&altered["postBuild"]))
    }

    pub(crate) fn find_volatile_fields(&self, rendered: &mut Rendered) -> Result<()> {
        let finish = |built: Vec<Manifest>| self.post_build.apply([built, self.copied.clone()].concat(), None);
        match &self.program {
            Program::None => Ok(()),
            Program::Kustomize(kustomize) => kustomize.find_volatile_fields(&finish, rendered),
            Program::Helm(helm) => helm.find_volatile_fields(&finish, rendered),
        }
    }

    /// Whether the renderer copies this object from a file that is not secret, whatever its other inputs are.
    pub(crate) fn only_copies(&self, manifest: &Manifest) -> bool {
        !self.post_build.changes_anything()
            && matches!(&self.program, Program::Helm(helm) if helm.is_from_crds_folder(manifest))
    }
}
