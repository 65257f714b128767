//! The first step of a render: chooses the renderer, finds its inputs, and computes the cache key from them.

use ksync_api::{Failure, Render, RenderType, reason};
use ksync_manifest::Budget;
use ksync_source::{Entry, Tree, join_path};

use crate::blame::Layer;
use crate::key::Key;
use crate::{Renderer, Request, Result, helm, kustomize, plain, plugin, post_build};

/// Equal for equal requests. With it, no file is read while the commit stays the same.
pub(crate) fn request_key(request: &Request) -> Option<String> {
    let mut key = Key::default();
    key.add(request.tree.as_ref().map_or(Some(""), Tree::id)?).add(&request.path).add(&request.namespace);
    key.add(serde_json::to_vec(&request.render).ok()?).add(request.chart.as_ref().map_or("", |chart| &chart.digest));
    key.add(serde_json::to_vec(&request.release).ok()?);
    for values in &request.values_from {
        key.add(&values.text).add(&values.name);
    }
    for variables in &request.variables_from {
        key.add(&variables.name).add(serde_json::to_vec(&variables.entries).ok()?);
    }
    Some(add_decryption(&mut key, request).finish())
}

pub(crate) struct Job<'a> {
    pub(crate) key: String,
    pub(crate) input_key: String,
    pub(crate) request: &'a Request,
    pub(crate) inputs: Inputs<'a>,
    pub(crate) post_build: post_build::Inputs,
    /// For all that the three steps parse.
    pub(crate) budget: Budget,
}

pub(crate) enum Inputs<'a> {
    Plain(plain::Inputs<'a>),
    Kustomize(kustomize::Inputs),
    Helm(Box<helm::Inputs>),
    Plugin(plugin::Inputs<'a>),
}

/// What finding the inputs works with.
#[derive(Clone, Copy)]
pub(crate) struct Loader<'a> {
    pub(crate) request: &'a Request,
    pub(crate) renderer: &'a Renderer,
    pub(crate) budget: &'a Budget,
}

impl<'a> Job<'a> {
    pub(crate) fn load(request: &'a Request, renderer: &Renderer) -> Result<Self> {
        let budget = Budget::taking_turns(&renderer.large_renders);
        let loader = Loader { request, renderer, budget: &budget };
        let inputs = match (&request.chart, &request.tree) {
            (Some(archive), _) => {
                chosen_renderer(&request.render)?;
                Inputs::Helm(helm::Inputs::of_archive(loader, archive)?.into())
            }
            (None, Some(tree)) => Self::inputs_in(tree, request, loader)?,
            (None, None) => return Err(Failure::new(reason::INVALID_SPEC, "set spec.source.repositoryRef")),
        };
        let post_build = post_build::Inputs::find(loader, matches!(inputs, Inputs::Kustomize(_)))?;
        let mut key = Key::default();
        key.add(&request.namespace);
        match &inputs {
            Inputs::Plain(inputs) => inputs.add_to(key.add("yaml")),
            Inputs::Kustomize(inputs) => inputs.add_to(key.add("kustomize")),
            Inputs::Helm(inputs) => inputs.add_to(key.add("helm")),
            Inputs::Plugin(inputs) => inputs.add_to(key.add("plugin")),
        }
        post_build.add_to(&mut key);
        let input_key = key.finish();
        // These require a new render, but not new random values.
        if let Inputs::Helm(inputs) = &inputs {
            inputs.add_context_to(&mut key);
        }
        post_build.add_context_to(&mut key);
        Ok(Self { input_key, key: add_decryption(&mut key, request).finish(), request, inputs, post_build, budget })
    }

    fn inputs_in(tree: &'a Tree, request: &'a Request, loader: Loader<'_>) -> Result<Inputs<'a>> {
        let start = start_in(tree, request)?;
        let kind = match chosen_renderer(&request.render)? {
            None if tree.find(&join_path(&start.path, "Chart.yaml"))?.is_some() => Some(RenderType::Helm),
            None if kustomize::file_in(tree, &start.path)?.is_some() => Some(RenderType::Kustomize),
            chosen => chosen,
        };
        if matches!(kind, Some(RenderType::Helm | RenderType::Kustomize | RenderType::Plugin))
            && request.render.directory != Default::default()
        {
            let message = "render.directory applies only to YAML and Jsonnet. Remove it, or set render.type";
            return Err(Failure::new(reason::INVALID_SPEC, message));
        }
        Ok(match kind {
            Some(RenderType::Helm) => Inputs::Helm(helm::Inputs::of_folder(loader, tree, &start)?.into()),
            Some(RenderType::Kustomize) => Inputs::Kustomize(kustomize::Inputs::find(loader, tree, &start)?),
            Some(RenderType::Plugin) => Inputs::Plugin(plugin::Inputs::find(request, loader.renderer, tree, &start)?),
            Some(RenderType::Yaml | RenderType::Jsonnet) | None => plain::Inputs::find(loader, tree, &start, kind)?,
        })
    }

    pub(crate) fn is_helm(&self) -> bool {
        matches!(self.inputs, Inputs::Helm(_))
    }

    /// The files of the repository that the render reads.
    pub(crate) fn files(&self) -> Vec<(Entry, Layer)> {
        let own = match &self.inputs {
            Inputs::Plain(inputs) => inputs.files(),
            Inputs::Kustomize(inputs) => inputs.files(),
            Inputs::Helm(inputs) => inputs.files(),
            Inputs::Plugin(inputs) => inputs.files(),
        };
        [self.post_build.files(), own].concat()
    }
}

pub(crate) fn start_in(tree: &Tree, request: &Request) -> Result<Entry> {
    let path = join_path("", request.path.trim_start_matches('/'));
    tree.find(&path)?.ok_or_else(|| {
        let message = format!("the repository has no {path}. Check spec.source.path, which is relative to its root");
        Failure::new(reason::PATH_NOT_FOUND, message)
    })
}

/// The one that `render.type` names, or that has settings.
fn chosen_renderer(render: &Render) -> Result<Option<RenderType>> {
    let settings = [
        ("helm", RenderType::Helm, render.helm.as_ref().is_some_and(|helm| *helm != Default::default())),
        ("jsonnet", RenderType::Jsonnet, render.jsonnet.is_some()),
        ("plugin", RenderType::Plugin, render.plugin.is_some()),
    ];
    let mut chosen = render.kind;
    for (name, kind, _) in settings.into_iter().filter(|(.., is_set)| *is_set) {
        if *chosen.get_or_insert(kind) != kind {
            let message = format!("render.{name} is set, but render.type is not {name}. Remove one of them");
            return Err(Failure::new(reason::INVALID_SPEC, message));
        }
    }
    Ok(chosen)
}

fn add_decryption<'k>(key: &'k mut Key, request: &Request) -> &'k mut Key {
    if let Some(secret) = &request.decryption {
        key.add([u8::from(request.ignores_mac)]);
        secret.iter().fold(key.add(secret.name()), |key, (name, value)| key.add(name).add(value));
    }
    key
}
