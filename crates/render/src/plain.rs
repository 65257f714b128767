//! A folder of YAML and JSON files. Kustomize builds the subfolders that have a kustomization.

use ksync_api::{Failure, reason};
use ksync_manifest::{
    Budget, Document, Redactor, decode_text, is_clearly_not_a_manifest, manifests_with_pointers, read_documents_within,
};
use ksync_source::{Entry, EntryKind, Tree, parent_path};
use serde::de::IgnoredAny;
use serde_json::Deserializer;

use crate::files::{self, Reader, files_under};
use crate::key::Key;
use crate::sops::{self, Keys};
use crate::transform::compare::Pointers;
use crate::transform::{IDENTITY, check};
use crate::{Rendered, Result, invalid, kustomize};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
const MAX_SKIPPED_NAMED: usize = 10;

pub(crate) struct Inputs<'a> {
    tree: &'a Tree,
    /// Each with its path below the Application's folder.
    files: Vec<(String, Entry)>,
    /// Those that have a kustomization. Their files are not among `files`.
    pub(crate) subfolders: Option<kustomize::Inputs<'a>>,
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
    pub(crate) fn find(tree: &'a Tree, start: &Entry, budget: &Budget) -> Result<Self> {
        let is_wanted =
            |path: &str, kind| kind == EntryKind::Folder || has_extension(path, &EXTENSIONS) || is_kustomization(path);
        let mut files = match start.kind {
            EntryKind::File => vec![(String::new(), start.clone())],
            _ => files_under(tree, start, &is_wanted)?,
        };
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
        let subfolders = (!folders.is_empty()).then(|| kustomize::Inputs::of_subfolders(tree, start, &folders, budget));
        Ok(Self { tree, files, subfolders: subfolders.transpose()? })
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &Entry> {
        self.files.iter().map(|(_, file)| file).chain(self.subfolders.iter().flat_map(kustomize::Inputs::files))
    }

    pub(crate) fn add_to(&self, key: &mut Key) {
        for (relative, file) in &self.files {
            key.add(relative).add(&file.path).add(&file.id);
        }
        self.subfolders.iter().for_each(|subfolders| subfolders.add_to(key));
    }

    pub(crate) fn build(&self, keys: Option<&Keys>, budget: &Budget, rendered: &mut Rendered) -> Result<()> {
        let (mut reader, mut skipped) = (Reader::new(self.tree, budget), Vec::new());
        for (relative, file) in &self.files {
            let path = &file.path;
            if file_name(relative) == ".ksync.yaml" {
                skipped.push(path);
                continue;
            }
            let content = reader.read(file)?;
            let is_unrelated = is_unrelated_invalid_json(relative, &content);
            let mut documents = match is_unrelated {
                true => Vec::new(),
                false => read_documents_within(path, &content, budget).map_err(invalid)?,
            };
            budget.give_back(content.len());
            let (is_encrypted, mut encrypted) = (documents.iter().any(sops::is_encrypted), Vec::new());
            if let Some(keys) = keys.filter(|_| is_encrypted && !documents.iter().any(sops::is_for_sops_operator)) {
                files::take(budget, path, content.len() * Redactor::GROWTH)?;
                let decrypted = keys.decrypt(path, &mut documents)?;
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
