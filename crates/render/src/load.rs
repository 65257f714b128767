//! The first step of a render: chooses the renderer, finds its inputs, and computes the cache key from them.

use ksync_api::{Failure, RenderType, reason};
use ksync_manifest::Budget;
use ksync_source::{Entry, Tree, join_path};

use crate::blame::Layer;
use crate::key::Key;
use crate::{Renderer, Request, Result, helm, kustomize, plain};

/// Equal for equal requests. With it, no file is read while the commit stays the same.
pub(crate) fn request_key(request: &Request) -> Option<String> {
    let mut key = Key::default();
    key.add(request.tree.as_ref().map_or(Some(""), Tree::id)?).add(&request.path).add(&request.namespace);
    key.add(serde_json::to_vec(&request.render).ok()?).add(request.chart.as_ref().map_or("", |chart| &chart.digest));
    key.add(serde_json::to_vec(&request.release).ok()?);
    for values in &request.values_from {
        key.add(&values.text);
    }
    Some(add_decryption(&mut key, request).finish())
}

pub(crate) struct Job<'a> {
    pub(crate) key: String,
    pub(crate) input_key: String,
    pub(crate) request: &'a Request,
    pub(crate) inputs: Inputs<'a>,
    /// For all that the three steps parse.
    pub(crate) budget: Budget,
}

pub(crate) enum Inputs<'a> {
    Plain(plain::Inputs<'a>),
    Kustomize(kustomize::Inputs<'a>),
    Helm(helm::Inputs<'a>),
}

impl<'a> Job<'a> {
    pub(crate) fn load(request: &'a Request, renderer: &Renderer) -> Result<Self> {
        let (charts, budget) = (&renderer.charts, Budget::taking_turns(&renderer.large_renders));
        let inputs = match (&request.chart, &request.tree) {
            (Some(_), _) if request.render.kind.is_some_and(|kind| kind != RenderType::Helm) => {
                return Err(helm_settings_unused());
            }
            (Some(archive), _) => Inputs::Helm(helm::Inputs::of_archive(request, archive, charts, &budget)?),
            (None, Some(tree)) => Self::inputs_in(tree, request, charts, &budget)?,
            (None, None) => return Err(Failure::new(reason::INVALID_SPEC, "set spec.source.repositoryRef")),
        };
        let mut key = Key::default();
        key.add(&request.namespace);
        match &inputs {
            Inputs::Plain(inputs) => inputs.add_to(key.add("yaml")),
            Inputs::Kustomize(inputs) => inputs.add_to(key.add("kustomize")),
            Inputs::Helm(inputs) => inputs.add_to(key.add("helm")),
        }
        let input_key = key.finish();
        // These require a new render, but not new random values.
        if let Inputs::Helm(inputs) = &inputs {
            inputs.add_context_to(&mut key);
        }
        Ok(Self { input_key, key: add_decryption(&mut key, request).finish(), request, inputs, budget })
    }

    fn inputs_in(
        tree: &'a Tree,
        request: &'a Request,
        charts: &helm::ChartCache,
        budget: &Budget,
    ) -> Result<Inputs<'a>> {
        let path = join_path("", request.path.trim_start_matches('/'));
        let start = tree.find(&path)?.ok_or_else(|| {
            let message =
                format!("the repository has no {path}. Check spec.source.path, which is relative to its root");
            Failure::new(reason::PATH_NOT_FOUND, message)
        })?;
        let detected = if tree.find(&join_path(&start.path, "Chart.yaml"))?.is_some() {
            RenderType::Helm
        } else if kustomize::file_in(tree, &start.path)?.is_some() {
            RenderType::Kustomize
        } else {
            RenderType::Yaml
        };
        let has_helm_settings = request.render.helm.as_ref().is_some_and(|helm| *helm != Default::default());
        Ok(match request.render.kind.unwrap_or(if has_helm_settings { RenderType::Helm } else { detected }) {
            RenderType::Helm => Inputs::Helm(helm::Inputs::of_folder(request, tree, &start, charts, budget)?),
            _ if has_helm_settings => return Err(helm_settings_unused()),
            RenderType::Kustomize => Inputs::Kustomize(kustomize::Inputs::find(tree, &start, budget)?),
            RenderType::Yaml => Inputs::Plain(plain::Inputs::find(tree, &start, budget)?),
        })
    }

    pub(crate) fn is_helm(&self) -> bool {
        matches!(self.inputs, Inputs::Helm(_))
    }

    /// The files of the repository that the render reads.
    pub(crate) fn files(&self) -> Vec<(Entry, Layer)> {
        match &self.inputs {
            Inputs::Plain(inputs) => inputs.files().map(|file| (file.clone(), Layer::Settings)).collect(),
            Inputs::Kustomize(inputs) => inputs.files().map(|file| (file.clone(), Layer::Settings)).collect(),
            Inputs::Helm(inputs) => inputs.files(),
        }
    }
}

fn helm_settings_unused() -> Failure {
    Failure::new(reason::INVALID_SPEC, "render.helm is set, but render.type is not helm. Remove one of them")
}

fn add_decryption<'k>(key: &'k mut Key, request: &Request) -> &'k mut Key {
    if let Some(secret) = &request.decryption {
        secret.iter().fold(key.add(secret.name()), |key, (name, value)| key.add(name).add(value));
    }
    key
}
