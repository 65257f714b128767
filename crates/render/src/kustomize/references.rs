//! Follows every path in a kustomization, and refuses those that lead out of the repository.

use std::collections::{BTreeMap, BTreeSet};

use ksync_api::{Failure, reason};
use ksync_manifest::{Budget, Document, Redactor, read_documents_within};
use ksync_source::{Entry, EntryKind, Tree, join_path};
use serde_json::{Value, json};

use super::Inputs;
use crate::{Result, invalid, render_failed};

pub(crate) const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Yaml,
    Data,
    SecretData,
}

/// What a field of a kustomization names.
#[derive(Clone, Copy)]
enum Target {
    /// A file of objects, or a folder with a kustomization.
    Resources,
    /// The same or inline YAML, where the objects configure generators and transformers.
    Plugins,
    File,
    FileOrInline,
    /// A file, perhaps after `KEY=`.
    Data(Role),
}

/// Paths of fields, in which `*` stands for each item of a list.
const KUSTOMIZATION_FIELDS: &[(&str, Target)] = &[
    ("resources/*", Target::Resources),
    ("bases/*", Target::Resources),
    ("components/*", Target::Resources),
    ("generators/*", Target::Plugins),
    ("transformers/*", Target::Plugins),
    ("validators/*", Target::Plugins),
    ("crds/*", Target::File),
    ("configurations/*", Target::File),
    ("openapi/path", Target::File),
    ("patches/*/path", Target::File),
    ("patchesJson6902/*/path", Target::File),
    ("patchesStrategicMerge/*", Target::FileOrInline),
    ("replacements/*/path", Target::File),
    ("configMapGenerator/*/files/*", Target::Data(Role::Data)),
    ("configMapGenerator/*/envs/*", Target::Data(Role::Data)),
    ("configMapGenerator/*/env", Target::Data(Role::Data)),
    ("secretGenerator/*/files/*", Target::Data(Role::SecretData)),
    ("secretGenerator/*/envs/*", Target::Data(Role::SecretData)),
    ("secretGenerator/*/env", Target::Data(Role::SecretData)),
];

const BUILTIN_PLUGIN_FIELDS: &[(&str, Target)] = &[
    ("path", Target::File),
    ("paths/*", Target::FileOrInline),
    ("targetFilePath", Target::File),
    ("replacements/*/path", Target::File),
    ("files/*", Target::Data(Role::SecretData)),
    ("envs/*", Target::Data(Role::SecretData)),
    ("env", Target::Data(Role::SecretData)),
];

/// The path of the kustomization in a folder.
pub(crate) fn file_in(tree: &Tree, folder: &str) -> Result<Option<String>> {
    let mut found = Vec::new();
    for path in FILE_NAMES.map(|name| join_path(folder, name)) {
        found.extend(tree.find(&path)?.filter(|entry| entry.kind == EntryKind::File).map(|_| path));
    }
    match &found[..] {
        [one, other, ..] => Err(render_failed(format!("there is both {one} and {other}. Remove one"))),
        _ => Ok(found.pop()),
    }
}

/// Kustomize matches field names case-insensitively. In Go, the long s then matches s, and the Kelvin sign matches k.
pub(super) fn is_named(key: &str, name: &str) -> bool {
    key.replace('\u{17f}', "s").replace('\u{212a}', "k").eq_ignore_ascii_case(name)
}

/// Every entry that Kustomize could take for the field `name`.
pub(super) fn fields<'a>(value: &'a Value, name: &str) -> impl Iterator<Item = (&'a String, &'a Value)> {
    value.as_object().into_iter().flatten().filter(move |(key, _)| is_named(key, name))
}

/// The texts at a path of fields, with their JSON pointers.
fn texts_at<'a>(value: &'a Value, path: &str) -> Vec<(String, &'a str)> {
    let mut found = vec![(String::new(), value)];
    for step in path.split('/') {
        let inner = |(pointer, value): (String, &'a Value)| match (step, value) {
            ("*", Value::Array(items)) => {
                items.iter().enumerate().map(|(index, item)| (format!("{pointer}/{index}"), item)).collect()
            }
            _ => fields(value, step).map(|(key, value)| (format!("{pointer}/{key}"), value)).collect::<Vec<_>>(),
        };
        found = found.into_iter().flat_map(inner).collect();
    }
    found
        .into_iter()
        .filter_map(|(pointer, value)| Some((pointer, value.as_str().filter(|text| !text.is_empty())?)))
        .collect()
}

/// Whether Kustomize could take `reference` for something to download.
fn is_remote(reference: &str) -> bool {
    let lower = reference.to_lowercase();
    let first = lower.split('/').next().unwrap_or_default();
    let is_scp_style = first.split_once('@').is_some_and(|(user, host)| {
        !user.is_empty() && (host.contains(':') || (host.contains('.') && lower.contains('/')))
    });
    lower.contains("://")
        || is_scp_style
        || lower.contains("?ref=")
        || ["git::", "gh:", "github.com/", "github.com:", "http:", "https:"]
            .iter()
            .any(|start| lower.starts_with(start))
}

impl<'a> Inputs<'a> {
    pub(crate) fn find(tree: &'a Tree, start: &Entry, budget: &Budget) -> Result<Self> {
        Self::walk(tree, start, budget, |walk| walk.kustomization(&start.path, None))
    }

    /// As if `start` had a kustomization that lists these of its subfolders.
    pub(crate) fn of_subfolders(tree: &'a Tree, start: &Entry, subfolders: &[String], budget: &Budget) -> Result<Self> {
        Self::walk(tree, start, budget, |walk| {
            let (resources, place): (Vec<_>, _) =
                (subfolders.iter().map(|folder| format!("./{folder}")).collect(), &format!("./{}", start.path));
            for (resource, folder) in resources.iter().zip(subfolders) {
                let (file, content) = budget.briefly(|| walk.kustomization(&join_path(&start.path, folder), None))?;
                if content["kind"] == "Component" {
                    let advice =
                        format!("Add a kustomization.yaml to {place} that lists it under components, or move it");
                    return Err(render_failed(format!(
                        "{} is a Component, which cannot be built alone. {advice}",
                        file.path
                    )));
                }
                walk.follow(resource, Target::Resources, Context { place, folder: &start.path, plugins_of: None })?;
            }
            let file = Entry { path: join_path(&start.path, FILE_NAMES[0]), kind: EntryKind::File, id: String::new() };
            Ok((file, json!({"resources": resources})))
        })
    }

    fn walk(
        tree: &'a Tree,
        start: &Entry,
        budget: &Budget,
        root: impl FnOnce(&mut Walk<'_>) -> Result<(Entry, Value)>,
    ) -> Result<Self> {
        let (files, links, literals, chooses_schema, data, seen, pending) = Default::default();
        let mut walk = Walk { tree, budget, files, links, literals, chooses_schema, data, seen, pending };
        let root = root(&mut walk)?;
        while let Some((folder, plugins_of)) = walk.pending.pop() {
            budget.briefly(|| walk.kustomization(&folder, plugins_of.as_deref()))?;
        }
        let Walk { files, links, literals, chooses_schema, data, .. } = walk;
        let reads_itself = data.contains(&root.0.path);
        Ok(Self { tree, folder: start.path.clone(), root, files, links, literals, chooses_schema, reads_itself })
    }
}

struct Walk<'a> {
    tree: &'a Tree,
    budget: &'a Budget,
    files: BTreeMap<String, (Entry, Role)>,
    links: BTreeMap<String, String>,
    literals: Redactor,
    chooses_schema: bool,
    /// The files that generators read.
    data: Vec<String>,
    seen: BTreeSet<(String, Option<String>)>,
    pending: Vec<(String, Option<String>)>,
}

/// Where a reference is written.
#[derive(Clone, Copy)]
struct Context<'a> {
    /// `FILE:LINE`.
    place: &'a str,
    /// What it is relative to.
    folder: &'a str,
    /// Set where resources configure plugins: the folder whose kustomization runs them, and to which their paths are relative.
    plugins_of: Option<&'a str>,
}

impl Walk<'_> {
    fn kustomization(&mut self, folder: &str, plugins_of: Option<&str>) -> Result<(Entry, Value)> {
        let missing = || {
            let message = format!("./{folder} has no kustomization.yaml. Add one, or name the files in it");
            Failure::new(reason::PATH_NOT_FOUND, message)
        };
        let path = file_in(self.tree, folder)?.ok_or_else(missing)?;
        let file = self.tree.find_noting_links(&path, &mut self.links)?.ok_or_else(missing)?;
        self.files.insert(file.path.clone(), (file.clone(), Role::Yaml));
        let first = self.documents(&file)?.into_iter().next();
        let Some(document) = first.filter(|document| document.value.is_object()) else {
            return Err(render_failed(format!("{path} is empty, or not a map. List the manifests under resources")));
        };
        for (name, charts) in
            ["helmCharts", "helmChartInflationGenerator"].iter().flat_map(|name| fields(&document.value, name))
        {
            if charts.as_array().is_some_and(|charts| !charts.is_empty()) {
                let line = document.line_of(&format!("/{name}"));
                let advice = "Render the chart in an Application of its own, as type helm";
                return Err(render_failed(format!("{path}:{line}: {name} is not supported. {advice}")));
            }
        }
        self.chooses_schema |= fields(&document.value, "openapi").next().is_some();
        for (_, literal) in texts_at(&document.value, "secretGenerator/*/literals/*") {
            self.literals.add(literal.split_once('=').map_or(literal, |(_, value)| value));
        }
        for (fields, target) in KUSTOMIZATION_FIELDS {
            for (pointer, reference) in texts_at(&document.value, fields) {
                let place = &format!("{}:{}", file.path, document.line_of(&pointer));
                self.follow(reference, *target, Context { place, folder, plugins_of })?;
            }
        }
        Ok((file, document.value))
    }

    fn follow(&mut self, reference: &str, target: Target, context: Context<'_>) -> Result<()> {
        let Context { place, folder, plugins_of } = context;
        let is_inline = reference.contains('\n') || reference.trim_start().starts_with('{');
        let (reference, role) = match target {
            Target::FileOrInline if is_inline => return Ok(()),
            Target::Plugins if is_inline => {
                let documents = read_documents_within(place, reference.as_bytes(), self.budget).map_err(invalid)?;
                return documents.iter().try_for_each(|document| self.plugin(&document.value, place, folder));
            }
            Target::Data(role) => {
                (reference.split_once('=').filter(|(key, _)| !is_remote(key)).map_or(reference, |(_, path)| path), role)
            }
            _ => (reference, Role::Yaml),
        };
        if is_remote(reference) {
            let message = format!(
                "{place}: {} is remote, and nothing is downloaded. Commit a copy of it",
                without_login(reference)
            );
            return Err(Failure::new(reason::PATH_REFUSED, message));
        }
        let path = join_path(folder, reference);
        let at_place = |failure: Failure| Failure { message: format!("{place}: {}", failure.message), ..failure };
        let Some(entry) = self.tree.find_noting_links(&path, &mut self.links).map_err(at_place)? else {
            let message = format!("{place}: there is no {path}. Check the path, and that the file is committed");
            return Err(Failure::new(reason::PATH_NOT_FOUND, message));
        };
        self.data.extend(matches!(target, Target::Data(_)).then(|| entry.path.clone()));
        let plugins_of = match target {
            Target::Plugins => Some(folder),
            Target::Resources => plugins_of,
            _ if entry.kind == EntryKind::Folder => {
                return Err(Failure::new(reason::PATH_NOT_FOUND, format!("{place}: {path} is a folder. Name a file")));
            }
            _ => None,
        };
        let visit = (entry.path.clone(), plugins_of.map(str::to_owned));
        if entry.kind == EntryKind::Folder {
            self.pending.extend(self.seen.insert(visit.clone()).then_some(visit));
            return Ok(());
        }
        if let Some(folder) = plugins_of {
            for document in self.documents(&entry)? {
                self.plugin(&document.value, &format!("{}:{}", entry.path, document.line), folder)?;
            }
        }
        self.files.insert(entry.path.clone(), (entry, role));
        Ok(())
    }

    fn plugin(&mut self, settings: &Value, place: &str, folder: &str) -> Result<()> {
        if settings["apiVersion"] != "builtin" || settings["kind"] == "HelmChartInflationGenerator" {
            let kind = settings["kind"].as_str().unwrap_or("this");
            let advice = "Use Kustomize's built-in generators and transformers, or commit the plugin's output";
            return Err(render_failed(format!("{place}: {kind} needs a plugin, and none is run. {advice}")));
        }
        for (fields, target) in BUILTIN_PLUGIN_FIELDS {
            for (_, reference) in texts_at(settings, fields) {
                self.follow(reference, *target, Context { place, folder, plugins_of: None })?;
            }
        }
        Ok(())
    }

    fn documents(&self, file: &Entry) -> Result<Vec<Document>> {
        read_documents_within(&file.path, &self.tree.read(file)?, self.budget).map_err(invalid)
    }
}

/// People put tokens in the addresses of private bases. Those are often not valid URLs (`git::https://…`).
fn without_login(reference: &str) -> String {
    let login = reference.split_once("://").and_then(|(scheme, rest)| {
        let (login, _) = rest.split('/').next()?.rsplit_once('@')?;
        Some(login).filter(|_| scheme.contains("http"))
    });
    login.map_or_else(|| reference.to_owned(), |login| reference.replacen(&format!("{login}@"), "", 1))
}
