//! Renders with a program that the operator allows.

use ksync_api::{Failure, Plugin, reason};
use ksync_manifest::Manifest;
use ksync_sandbox::{AllowedProgram, Call, Error, Purpose};
use ksync_source::{Entry, EntryKind, Tree, join_path};

use crate::blame::Layer;
use crate::build::Tools;
use crate::files::{self, Reader, files_under};
use crate::key::Key;
use crate::output::Output;
use crate::programs::unwritable;
use crate::{Renderer, Request, Result, identity_for, render_failed};

const FILES: &str = "files";

pub(crate) struct Inputs<'a> {
    request: &'a Request,
    tree: &'a Tree,
    settings: &'a Plugin,
    program: AllowedProgram,
    folder: String,
    /// By their path from the repository's root.
    files: Vec<(String, Entry)>,
}

impl<'a> Inputs<'a> {
    pub(crate) fn find(request: &'a Request, renderer: &Renderer, tree: &'a Tree, start: &Entry) -> Result<Self> {
        let invalid = |message: String| Failure::new(reason::INVALID_SPEC, message);
        let settings = request.render.plugin.as_ref().ok_or_else(|| invalid("set render.plugin.name".to_owned()))?;
        let mut usable = renderer.sandbox.programs.allowed.usable(Purpose::Plugin, &request.application.0);
        let program = usable.find(|program| program.name == settings.name).cloned().ok_or_else(|| {
            let message = format!(
                "there is no plugin {} for this namespace. It must be in the file that --programs names",
                settings.name
            );
            Failure::new(reason::RENDERER_MISSING, message)
        })?;
        if let Some(name) =
            settings.env.keys().find(|name| !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
        {
            return Err(invalid(format!(
                "render.plugin.env has the name {name:?}. Use letters, digits and underscores"
            )));
        }
        if start.kind != EntryKind::Folder {
            return Err(invalid(format!(
                "{} is a file, and a plugin renders a folder. Correct spec.source.path",
                start.path
            )));
        }
        let top = tree.find("")?.filter(|_| program.whole_repository).unwrap_or_else(|| start.clone());
        let files =
            files_under(tree, &top, &|_, _| true)?.into_iter().map(|(path, file)| (join_path(&top.path, &path), file));
        Ok(Self { request, tree, settings, program, folder: start.path.clone(), files: files.collect() })
    }

    pub(crate) fn files(&self) -> Vec<(Entry, Layer)> {
        self.files.iter().map(|(_, file)| (file.clone(), Layer::Settings)).collect()
    }

    pub(crate) fn add_to(&self, key: &mut Key) {
        key.add(serde_json::json!([self.settings, self.request.render.converted_from]).to_string()).add(&self.folder);
        self.files.iter().fold(key, |key, (path, file)| key.add(path).add(&file.id));
    }

    pub(crate) fn build(&self, Tools { runner, budget, .. }: Tools<'_>) -> Result<Vec<Manifest>> {
        let Self { request, program, folder, .. } = self;
        let identity = identity_for(program, request.identities.as_deref())?;
        let (scratch, mut reader) = (runner.scratch(identity.is_some())?, Reader::new(budget));
        for (path, file) in &self.files {
            budget.briefly(|| {
                scratch.write(&join_path(FILES, path), &reader.read(self.tree, file)?).map_err(unwritable)
            })?;
        }
        let own = [("KSYNC_APP_NAME", &request.application.1), ("KSYNC_APP_NAMESPACE", &request.namespace)];
        let own = own.map(|(name, value)| (name.to_owned(), value.clone()));
        let environment =
            self.settings.env.iter().map(|(name, value)| (format!("KSYNC_ENV_{name}"), value.clone())).chain(own);
        let mut environment: Vec<_> = environment.collect();
        if let Some(from) = request.render.converted_from.as_ref().filter(|from| from.tool == ksync_api::Tool::Argocd) {
            let renamed = environment.iter().map(|(name, value)| (name.replacen("KSYNC", "ARGOCD", 1), value.clone()));
            let old_name = from.name.clone().map(|name| ("ARGOCD_APP_NAME".to_owned(), name));
            let more: Vec<_> =
                renamed.chain(old_name).chain([("ARGOCD_APP_SOURCE_PATH".to_owned(), folder.clone())]).collect();
            environment.extend(more);
        }
        let (inside, token) = (join_path(FILES, folder), identity.as_ref().map(|identity| identity.token.clone()));
        scratch.folder(&inside).map_err(unwritable)?;
        let call =
            Call { scratch: &scratch, folder: &inside, arguments: Vec::new(), environment, input: &[], identity };
        let printed = program.run(call).map_err(|error| {
            let is_the_files_fault =
                matches!(error, Error::Failed { .. } | Error::Killed | Error::TooMuchOutput) && token.is_none();
            let message = token
                .iter()
                .fold(program.explain(&error), |message, token| message.replace(token, ksync_manifest::REDACTED));
            Failure::new(if is_the_files_fault { reason::RENDER_FAILED } else { reason::PROGRAM_FAILED }, message)
        })?;
        let (origin, mut output) = (if folder.is_empty() { "." } else { folder }, Output::new(&[], budget));
        files::take(budget, origin, printed.len())?;
        let unusable = |problem: &str| render_failed(format!("the program {} {problem}", program.name));
        output
            .read(origin, &printed, |_| origin.to_owned())
            .map_err(|error| unusable(&format!("has printed no manifests: {}", error.message)))?;
        if output.manifests.is_empty() {
            return Err(unusable("has printed no objects. It must print YAML or JSON to its standard output"));
        }
        Ok(output.manifests)
    }
}
