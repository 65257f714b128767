//! A folder of YAML, JSON and Jsonnet files. Kustomize builds the subfolders that have a kustomization.

use std::cell::RefCell;
use std::collections::BTreeSet;

use ksync_api::{Failure, RenderType, Tool, reason};
use ksync_manifest::{
    Budget, Document, Redactor, decode_text, is_clearly_not_a_manifest, manifests_with_pointers, read_documents_within,
};
use ksync_source::{Entry, EntryKind, Tree, join_path, parent_path};
use serde::de::IgnoredAny;
use serde_json::Deserializer;

use crate::blame::Layer;
use crate::build::Tools;
use crate::files::{self, Reader, files_under};
use crate::key::Key;
use crate::load::{self, Loader};
use crate::patterns::Filter;
use crate::sops::{self, Keys};
use crate::transform::compare::Pointers;
use crate::transform::{IDENTITY, check};
use crate::{Rendered, Result, invalid, jsonnet, kustomize};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
/// Those of the languages that people make manifests with.
const OTHER_LANGUAGES: [&str; 15] = [
    "jsonnet",
    "libsonnet",
    "cue",
    "pkl",
    "dhall",
    "k",
    "ncl",
    "nix",
    "star",
    "gotmpl",
    "tmpl",
    "tpl",
    "j2",
    "jinja",
    "ts",
];
const SKIP_MARK: &str = "+argocd:skip-file-rendering";
const MAX_SKIPPED_NAMED: usize = 10;

pub(crate) struct Inputs<'a> {
    tree: &'a Tree,
    /// Each with its path below the Application's folder.
    files: Vec<(String, Entry)>,
    /// Those that have a kustomization. Their files are not among `files`.
    pub(crate) subfolders: Option<kustomize::Inputs>,
    jsonnet: Option<jsonnet::Inputs>,
    /// Whether Jsonnet would be evaluated although the Application has not chosen it.
    is_detected: bool,
    /// The files in another language that are left as they are.
    unevaluated: Vec<String>,
    is_argo_cds: bool,
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn is_kustomization(path: &str) -> bool {
    kustomize::FILE_NAMES.contains(&file_name(path))
}

fn has_extension(path: &str, extensions: &[&str]) -> bool {
    let extension = file_name(path).rsplit_once('.').map_or("", |(_, extension)| extension);
    extensions.iter().any(|known| extension.eq_ignore_ascii_case(known))
}

/// Whether a `.json` file is not valid JSON and has neither the word `apiVersion` nor `kind`, like a tsconfig.json with
/// comments. Any other file that does not parse is an error, because skipping it would prune its objects.
fn is_unrelated_invalid_json(path: &str, content: &[u8]) -> bool {
    let is_manifest_key = |word: &str| ["apiVersion", "kind"].iter().any(|key| word.eq_ignore_ascii_case(key));
    has_extension(path, &["json"])
        && decode_text(path, content).is_ok_and(|text| {
            !text.split(|c: char| !c.is_alphanumeric()).any(is_manifest_key)
                && Deserializer::from_str(&text).into_iter::<IgnoredAny>().any(|value| value.is_err())
        })
}

impl<'a> Inputs<'a> {
    /// `kind` is YAML or Jsonnet, if the Application has chosen.
    pub(crate) fn find(
        loader: Loader<'_>,
        tree: &'a Tree,
        start: &Entry,
        kind: Option<RenderType>,
    ) -> Result<load::Inputs<'a>> {
        let directory = &loader.request.render.directory;
        let (filter, recurses) =
            (Filter::of(directory)?, directory.recurse.unwrap_or(kind != Some(RenderType::Jsonnet)));
        let is_argo_cds = loader.request.render.tool() == Some(Tool::Argocd);
        let others = RefCell::new(BTreeSet::new());
        let is_wanted = |path: &str, kind| {
            if kind == EntryKind::Folder || !filter.admits(path) {
                return kind == EntryKind::Folder && recurses;
            }
            others.borrow_mut().extend(has_extension(path, &OTHER_LANGUAGES).then(|| path.to_owned()));
            has_extension(path, &EXTENSIONS) || is_kustomization(path)
        };
        let mut files = match start.kind {
            EntryKind::File if has_extension(&start.path, &OTHER_LANGUAGES) => {
                others.borrow_mut().insert(String::new());
                Vec::new()
            }
            EntryKind::File => vec![(String::new(), start.clone())],
            _ => files_under(tree, start, &is_wanted)?,
        };
        let is_yaml = |(path, _): &(String, Entry)| !has_extension(path, &["json"]) && file_name(path) != ".ksync.yaml";
        let is_detected = kind.is_none() && !files.iter().any(is_yaml);
        let is_program = |relative: &String| {
            let is_in_reach = kind == Some(RenderType::Jsonnet)
                || (is_detected && (directory.recurse.is_some() || !relative.contains('/')));
            is_in_reach && has_extension(&join_path(&start.path, relative), &["jsonnet"])
        };
        let (programs, others): (Vec<_>, Vec<_>) = others.into_inner().into_iter().partition(is_program);
        let whole = |paths: Vec<String>| Vec::from_iter(paths.iter().map(|relative| join_path(&start.path, relative)));
        let jsonnet =
            (!programs.is_empty()).then(|| jsonnet::Inputs::find(loader.request, tree, whole(programs))).transpose()?;
        let mut unevaluated = whole(others);
        unevaluated.retain(|path| jsonnet.is_none() || !has_extension(path, &["jsonnet", "libsonnet"]));
        let mut folders: Vec<_> = files
            .iter()
            .filter(|(path, _)| is_kustomization(path))
            .map(|(path, _)| parent_path(path).to_owned())
            .collect();
        folders.retain(|folder| !folder.is_empty());
        let all = folders.clone();
        let is_inside =
            |path: &str| all.iter().any(|folder| path.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/')));
        folders.retain(|folder| !is_inside(folder));
        files.retain(|(path, _)| !is_inside(path) && (path.is_empty() || has_extension(path, &EXTENSIONS)));
        if let Some((_, chart)) = files.iter().find(|(path, _)| file_name(path) == "Chart.yaml") {
            let advice = "which is not plain YAML. Render it in an Application of its own, as type helm";
            let message = format!("./{} is a Helm chart, {advice}", parent_path(&chart.path));
            return Err(Failure::new(reason::INVALID_MANIFEST, message));
        }
        let scan = |files| kustomize::Inputs::of_scan(loader, (tree, start), &folders, files);
        // Flux builds and patches in one run. A second one would see neither generators nor blank values.
        let render = &loader.request.render;
        let is_patched_by_flux = render.is_converted_from(Tool::Flux) && render.kustomize != Default::default();
        let has_only_yaml = start.kind == EntryKind::Folder && jsonnet.is_none() && files.len() + folders.len() > 0;
        if is_patched_by_flux && has_only_yaml {
            let names = files.into_iter().map(|(path, _)| path).filter(|path| file_name(path) != ".ksync.yaml");
            return scan(Some(&Vec::from_iter(names))).map(load::Inputs::Kustomize);
        }
        let subfolders = (!folders.is_empty()).then(|| scan(None)).transpose()?;
        Ok(load::Inputs::Plain(Self { tree, files, subfolders, is_detected, jsonnet, unevaluated, is_argo_cds }))
    }

    pub(crate) fn files(&self) -> Vec<(Entry, Layer)> {
        let own = self.files.iter().map(|(_, file)| file).chain(self.jsonnet.iter().flat_map(jsonnet::Inputs::files));
        own.map(|file| (file.clone(), Layer::Settings))
            .chain(self.subfolders.iter().flat_map(kustomize::Inputs::files))
            .collect()
    }

    pub(crate) fn add_to(&self, key: &mut Key) {
        for (relative, file) in &self.files {
            key.add(relative).add(&file.path).add(&file.id);
        }
        self.subfolders.iter().for_each(|subfolders| subfolders.add_to(key));
        self.jsonnet.iter().for_each(|jsonnet| jsonnet.add_to(key));
        self.unevaluated.iter().map(String::as_str).chain(self.is_argo_cds.then_some(SKIP_MARK)).fold(key, Key::add);
    }

    /// Adds all objects but those of the subfolders that Kustomize builds.
    pub(crate) fn build(&self, tools: Tools<'_>, keys: Option<&Keys>, rendered: &mut Rendered) -> Result<()> {
        self.read(keys, tools.budget, rendered)?;
        if let Some(jsonnet) = &self.jsonnet {
            rendered.manifests.extend(jsonnet.build(self.tree, tools)?);
        }
        rendered.has_detected_build = self.subfolders.is_some() || (self.is_detected && self.jsonnet.is_some());
        let program = self.unevaluated.iter().find(|path| has_extension(path, &["jsonnet"]));
        match (self.unevaluated.first(), program) {
            (Some(first), _) if rendered.manifests.is_empty() => {
                let advice = if program.is_some() {
                    "Set render.type to jsonnet"
                } else {
                    "Set render.plugin to a program that can"
                };
                let message =
                    format!("there are no manifests, and {} is not evaluated. {advice}", program.unwrap_or(first));
                return Err(Failure::new(reason::INVALID_MANIFEST, message));
            }
            (_, Some(program)) => {
                rendered.notes.push(format!("skipped {program}, which is evaluated only with type jsonnet"))
            }
            _ => {}
        }
        Ok(())
    }

    fn read(&self, keys: Option<&Keys>, budget: &Budget, rendered: &mut Rendered) -> Result<()> {
        let (mut reader, mut skipped) = (Reader::new(budget), Vec::new());
        for (relative, file) in &self.files {
            let path = &file.path;
            if file_name(relative) == ".ksync.yaml" {
                skipped.push(path);
                continue;
            }
            let content = reader.read(self.tree, file)?;
            if self.is_argo_cds && content.windows(SKIP_MARK.len()).any(|bytes| bytes == SKIP_MARK.as_bytes()) {
                budget.give_back(content.len());
                continue;
            }
            if let Some(line) = content.split(|byte| *byte == b'\n').position(|line| line.starts_with(b"#@ load(")) {
                let message = format!(
                    "{path}:{}: this is a template for ytt. Set render.plugin to a program that runs it",
                    line + 1
                );
                return Err(Failure::new(reason::INVALID_MANIFEST, message));
            }
            let is_unrelated = is_unrelated_invalid_json(relative, &content);
            let mut documents = match is_unrelated {
                true => Vec::new(),
                false => read_documents_within(path, &content, budget).map_err(invalid)?,
            };
            budget.give_back(content.len());
            let (is_encrypted, mut encrypted) = (documents.iter().any(sops::is_encrypted), Vec::new());
            if let Some(keys) = keys.filter(|_| is_encrypted && !documents.iter().any(sops::is_for_sops_operator)) {
                files::take(budget, path, content.len() * Redactor::GROWTH)?;
                let decrypted = keys.decrypt(path, &content, &mut documents)?;
                rendered.secrets.add_all(&decrypted.values.into());
                encrypted = decrypted.pointers;
            }
            documents.retain(|document| !sops::is_only_metadata(document));
            if documents.iter().all(is_clearly_not_a_manifest) {
                skipped.extend((is_unrelated || !documents.is_empty()).then_some(path));
                budget.give_back(documents.iter().map(|each| each.value_bytes() + each.layout_bytes()).sum());
                continue;
            }
            let mut encrypted = encrypted.into_iter();
            for document in documents {
                budget.give_back(document.layout_bytes());
                add_objects(path, document, &encrypted.next().unwrap_or_default(), rendered)?;
            }
            check::count(rendered.manifests.len())?;
        }
        let named = skipped.iter().take(MAX_SKIPPED_NAMED);
        rendered.notes.extend(named.map(|path| match is_kustomization(path) {
            true => format!("skipped {path}, which takes effect only with type kustomize"),
            false => format!("skipped {path}, which is not a Kubernetes manifest"),
        }));
        if let Some(more @ 1..) = skipped.len().checked_sub(MAX_SKIPPED_NAMED) {
            rendered.notes.push(format!("skipped {more} more files that are not Kubernetes manifests"));
        }
        Ok(())
    }
}

/// `encrypted` has the pointers of the document's values that were encrypted.
fn add_objects(path: &str, document: Document, encrypted: &Pointers, rendered: &mut Rendered) -> Result<()> {
    for (manifest, prefix) in manifests_with_pointers(path, document).map_err(invalid)? {
        let start = format!("{prefix}/");
        let inside = encrypted.range(start.clone()..).take_while(|pointer| pointer.starts_with(&start));
        let fields = inside.map(|pointer| &pointer[prefix.len()..]).filter(|field| !IDENTITY.contains(field));
        let fields: Vec<_> = fields.map(str::to_owned).collect();
        rendered.secret_fields.extend((!fields.is_empty()).then_some((rendered.manifests.len(), fields)));
        rendered.manifests.push(manifest);
    }
    Ok(())
}
