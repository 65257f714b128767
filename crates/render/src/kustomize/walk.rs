//! Follows every reference in a kustomization. A path may not leave its repository, and an address becomes a path.

use std::collections::{BTreeMap, BTreeSet};

use ksync_api::{Failure, reason};
use ksync_manifest::{Document, read_documents_within};
use ksync_source::{Entry, EntryKind, RESERVED_NAME, Remote, Tree, join_path, without_login};
use serde_json::{Value, json};

use super::references::{
    BUILTIN_PLUGIN_FIELDS, FILE_NAMES, KUSTOMIZATION_FIELDS, Role, Target, fields, file_in, texts_at,
};
use super::remotes::{is_remote, meanings};
use super::{File, Inputs, charts, overlay};
use crate::key::Key;
use crate::load::{Loader, start_in};
use crate::{Result, at, invalid, render_failed};

const MAX_REMOTE_DEPTH: usize = 8;

/// The repository, or a remote input.
pub(super) struct Root {
    pub(super) tree: Tree,
    /// Where its files are in the scratch folder.
    pub(super) mount: String,
    /// Its address, for people.
    pub(super) label: String,
    is_file: bool,
}

impl Root {
    pub(super) fn shown(&self, path: &str) -> String {
        match self.label.as_str() {
            "" => path.to_owned(),
            label if self.is_file => label.to_owned(),
            label => format!("{label}//{path}"),
        }
    }
}

/// A folder whose kustomization is read.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Visit {
    pub(super) root: usize,
    pub(super) folder: String,
    /// Set where resources configure plugins: the root and the folder whose kustomization runs them.
    plugins_of: Option<(usize, String)>,
    /// The one that its charts get by default.
    pub(super) namespace: Option<String>,
    /// The remote bases that have led here.
    chain: Vec<String>,
}

pub(super) struct Walk<'a> {
    pub(super) loader: Loader<'a>,
    pub(super) inputs: Inputs,
    /// The files that generators read.
    data: Vec<String>,
    seen: BTreeSet<Visit>,
    pending: Vec<Visit>,
    /// The first input that has not been fetched. The walk goes on, so that all are fetched at once.
    unfetched: Option<Failure>,
}

impl Inputs {
    pub(crate) fn find(loader: Loader<'_>, tree: &Tree, start: &Entry) -> Result<Self> {
        Walk::run(loader, tree, &start.path, |walk, visit| {
            let (path, document) = walk.read_kustomization(visit)?;
            let mut edited = document.value.clone();
            overlay::edit(&mut edited, &loader.request.render);
            let place = |pointer: &str| match document.value.pointer(pointer) {
                Some(_) => format!("{path}:{}", document.line_of(pointer)),
                None => overlay::FIELD.to_owned(),
            };
            let top = walk.kustomization(edited, visit, &place)?;
            walk.inputs.keeps_top = top == document.value;
            Ok((path, top))
        })
    }

    /// As if `start` had a kustomization that lists these of its subfolders. If `files` has the rest of the folder,
    /// it also lists those, and takes `render.kustomize` into itself.
    pub(crate) fn of_scan(
        loader: Loader<'_>,
        (tree, start): (&Tree, &Entry),
        subfolders: &[String],
        files: Option<&[String]>,
    ) -> Result<Self> {
        Walk::run(loader, tree, &start.path, |walk, visit| {
            let place = format!("./{}", start.path);
            for folder in subfolders {
                let below = Visit { folder: join_path(&start.path, folder), ..visit.clone() };
                let (path, document) = loader.budget.briefly(|| walk.read_kustomization(&below))?;
                if document.value["kind"] == "Component" {
                    let advice =
                        format!("Add a kustomization.yaml to {place} that lists it under components, or move it");
                    return Err(render_failed(format!("{path} is a Component, which cannot be built alone. {advice}")));
                }
            }
            let resources = subfolders.iter().chain(files.unwrap_or_default()).map(|path| format!("./{path}"));
            let mut top = json!({"resources": Vec::from_iter(resources)});
            if files.is_some() {
                overlay::edit(&mut top, &loader.request.render);
            }
            let place =
                |pointer: &str| if pointer.starts_with("/resources") { &place } else { overlay::FIELD }.to_owned();
            Ok((join_path(&start.path, FILE_NAMES[0]), walk.kustomization(top, visit, &place)?))
        })
    }

    /// A kustomization that applies `render.kustomize` to another renderer's output.
    pub(crate) fn of_output(loader: Loader<'_>) -> Result<Self> {
        let tree = loader.request.tree.clone().unwrap_or_else(Tree::empty);
        let start = if loader.request.tree.is_some() { Some(start_in(&tree, loader.request)?) } else { None };
        let folder = start.as_ref().map_or("", |start| match start.kind {
            EntryKind::Folder => &start.path,
            _ => ksync_source::parent_path(&start.path),
        });
        Walk::run(loader, &tree, folder, |walk, visit| {
            let mut top = json!({});
            overlay::edit(&mut top, &loader.request.render);
            let mut top = walk.kustomization(top, visit, &|_| overlay::FIELD.to_owned())?;
            top["resources"] = json!([overlay::OUTPUT]);
            Ok((join_path(folder, FILE_NAMES[0]), top))
        })
    }
}

impl<'a> Walk<'a> {
    fn run(
        loader: Loader<'a>,
        tree: &Tree,
        folder: &str,
        top: impl FnOnce(&mut Self, &Visit) -> Result<(String, Value)>,
    ) -> Result<Inputs> {
        let repository = Root { tree: tree.clone(), mount: String::new(), label: String::new(), is_file: false };
        let inputs = Inputs { roots: vec![repository], folder: folder.to_owned(), ..Inputs::default() };
        let (data, seen, pending, unfetched) = Default::default();
        let mut walk = Self { loader, inputs, data, seen, pending, unfetched };
        walk.inputs.top = top(&mut walk, &Visit { folder: folder.to_owned(), ..Visit::default() })?;
        while let Some(visit) = walk.pending.pop() {
            let (path, document) = loader.budget.briefly(|| walk.read_kustomization(&visit))?;
            let shown = walk.inputs.shown(&path);
            let value = walk.kustomization(document.value.clone(), &visit, &|pointer| {
                format!("{shown}:{}", document.line_of(pointer))
            })?;
            walk.inputs.rewritten.extend((value != document.value).then_some((path, value)));
        }
        walk.inputs.keeps_top &= walk.data.contains(&walk.inputs.top.0);
        walk.unfetched.map_or(Ok(walk.inputs), Err)
    }

    /// With its path in the scratch folder.
    fn read_kustomization(&mut self, Visit { root, folder, .. }: &Visit) -> Result<(String, Document)> {
        let shown = self.inputs.roots[*root].shown(folder);
        let missing = || {
            let message = format!(
                "{}{shown} has no kustomization.yaml. Add one, or name the files in it",
                if *root == 0 { "./" } else { "" }
            );
            Failure::new(reason::PATH_NOT_FOUND, message)
        };
        let path = file_in(&self.inputs.roots[*root].tree, folder)?.ok_or_else(missing)?;
        let file = self.find(*root, &path)?.ok_or_else(missing)?;
        let first = self.documents(*root, &file)?.into_iter().next();
        let Some(document) = first.filter(|document| document.value.is_object()) else {
            let path = self.inputs.roots[*root].shown(&path);
            return Err(render_failed(format!("{path} is empty, or not a map. List the manifests under resources")));
        };
        let path = self.in_scratch(*root, &file.path);
        self.inputs.files.insert(path.clone(), File { root: *root, entry: file, role: Role::Yaml });
        Ok((path, document))
    }

    /// Gives the kustomization as Kustomize is to get it. `place` gives `FILE:LINE` for a JSON pointer.
    fn kustomization(&mut self, value: Value, visit: &Visit, place: &dyn Fn(&str) -> String) -> Result<Value> {
        self.inputs.chooses_schema |= fields(&value, "openapi").next().is_some();
        for (_, literal) in texts_at(&value, "secretGenerator/*/literals/*") {
            self.inputs.literals.add(literal.split_once('=').map_or(literal, |(_, value)| value));
        }
        let own_namespace = texts_at(&value, "namespace").pop().map(|(_, namespace)| namespace.to_owned());
        let (visit, mut rewritten) =
            (Visit { namespace: own_namespace.or(visit.namespace.clone()), ..visit.clone() }, value.clone());
        for (fields, target) in KUSTOMIZATION_FIELDS {
            for (pointer, reference) in texts_at(&value, fields) {
                let followed = self.follow(reference, *target, &visit, &place(&pointer));
                if let Some((local, field)) =
                    self.unless_unfetched(followed)?.flatten().zip(rewritten.pointer_mut(&pointer))
                {
                    *field = local.into();
                }
            }
        }
        charts::take_out(self, &mut rewritten, &visit, place)?;
        Ok(rewritten)
    }

    pub(super) fn unless_unfetched<T>(&mut self, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(failure) if failure.reason == reason::FETCH_PENDING => {
                self.unfetched.get_or_insert(failure);
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    /// Gives what Kustomize must read in place of a remote reference.
    fn follow(&mut self, written: &str, target: Target, visit: &Visit, place: &str) -> Result<Option<String>> {
        let is_inline = written.contains('\n') || written.trim_start().starts_with('{');
        let (reference, role) = match target {
            Target::FileOrInline if is_inline => return Ok(None),
            Target::Plugins if is_inline => {
                let documents =
                    read_documents_within(place, written.as_bytes(), self.loader.budget).map_err(invalid)?;
                let runner = (visit.root, visit.folder.clone());
                return documents
                    .iter()
                    .try_for_each(|document| self.plugin(&document.value, place, &runner))
                    .map(|()| None);
            }
            Target::Data(role) => {
                (written.split_once('=').filter(|(key, _)| !is_remote(key)).map_or(written, |(_, path)| path), role)
            }
            _ => (written, Role::Yaml),
        };
        let (root, path) = match is_remote(reference) {
            true => self.mount(reference, matches!(target, Target::Resources | Target::Plugins), place)?,
            false => (visit.root, join_path(&visit.folder, reference)),
        };
        let Root { is_file, .. } = self.inputs.roots[root];
        let found =
            self.find(root, if is_file { Remote::FILE_NAME } else { &path }).map_err(|failure| at(place, failure))?;
        let shown = self.inputs.roots[root].shown(&path);
        let Some(entry) = found else {
            let message = format!("{place}: there is no {shown}. Check the path, and that the file is committed");
            return Err(Failure::new(reason::PATH_NOT_FOUND, message));
        };
        // A generator names its entry after the file.
        let scratch_path = self.in_scratch(root, if is_file { &path } else { &entry.path });
        let local = is_remote(reference).then(|| {
            let depth = self.in_scratch(visit.root, &visit.folder).split('/').filter(|name| !name.is_empty()).count();
            format!("{}./{}{scratch_path}", &written[..written.len() - reference.len()], "../".repeat(depth))
        });
        self.data.extend(matches!(target, Target::Data(_)).then(|| scratch_path.clone()));
        let plugins_of = match target {
            Target::Plugins => Some((visit.root, visit.folder.clone())),
            Target::Resources => visit.plugins_of.clone(),
            _ if entry.kind == EntryKind::Folder => {
                return Err(Failure::new(reason::PATH_NOT_FOUND, format!("{place}: {shown} is a folder. Name a file")));
            }
            _ => None,
        };
        if entry.kind == EntryKind::Folder {
            let chain = if local.is_some() {
                longer(&visit.chain, without_login(reference), place)?
            } else {
                visit.chain.clone()
            };
            let next = Visit { root, folder: entry.path, plugins_of, namespace: visit.namespace.clone(), chain };
            // Which way has led here matters only for finding a cycle.
            let is_new = self.seen.insert(Visit { chain: vec![next.chain.len().to_string()], ..next.clone() });
            self.pending.extend(is_new.then_some(next));
            return Ok(local);
        }
        if let Some(runner) = plugins_of {
            for document in self.documents(root, &entry)? {
                self.plugin(
                    &document.value,
                    &format!("{}:{}", self.inputs.shown(&scratch_path), document.line),
                    &runner,
                )?;
            }
        }
        self.inputs.files.insert(scratch_path, File { root, entry, role });
        Ok(local)
    }

    /// The root that a remote reference leads to, and the path in it.
    fn mount(&mut self, reference: &str, may_be_folder: bool, place: &str) -> Result<(usize, String)> {
        let refused = |problem: &str| {
            Failure::new(reason::PATH_REFUSED, format!("{place}: {} {problem}", without_login(reference)))
        };
        if !self.loader.request.render.fetch_remotes {
            return Err(at(place, self.loader.request.refusal_to_fetch(without_login(reference))));
        }
        let mut outcome =
            Err(refused("is not an address that can be fetched. Write https://HOST/REPOSITORY//PATH?ref=REVISION"));
        for (remote, path) in meanings(reference, may_be_folder) {
            outcome = self.loader.request.remote(&remote, place).map(|fetched| (remote, fetched, path));
            if !outcome.as_ref().is_err_and(|failure| failure.reason == reason::PATH_NOT_FOUND) {
                break;
            }
        }
        let (remote, fetched, path) = outcome?;
        // Not named after its pin, so that a new commit with the same files is no change.
        let mount = format!("{RESERVED_NAME}/{}", &Key::default().add(format!("{remote:?}")).finish()[..16]);
        if let Some(known) = self.inputs.roots.iter().position(|root| root.mount == mount) {
            return Ok((known, path));
        }
        let (label, mut tree) = (fetched.pin.url.clone(), fetched.files()?);
        if let Some(remotes) = &self.loader.request.remotes {
            tree = tree.with_submodules(remote.url(), remotes.clone());
        }
        self.inputs.roots.push(Root { tree, mount, label, is_file: matches!(remote, Remote::File { .. }) });
        Ok((self.inputs.roots.len() - 1, path))
    }

    fn plugin(&mut self, settings: &Value, place: &str, (root, folder): &(usize, String)) -> Result<()> {
        if settings["apiVersion"] != "builtin" || settings["kind"] == "HelmChartInflationGenerator" {
            let kind = settings["kind"].as_str().unwrap_or("this");
            let advice = "Use Kustomize's built-in generators and transformers or its helmCharts, or set render.plugin";
            return Err(render_failed(format!("{place}: {kind} needs a plugin, and none is run. {advice}")));
        }
        for (fields, target) in BUILTIN_PLUGIN_FIELDS {
            for (_, reference) in texts_at(settings, fields) {
                if self
                    .follow(
                        reference,
                        *target,
                        &Visit { root: *root, folder: folder.clone(), ..Visit::default() },
                        place,
                    )?
                    .is_some()
                {
                    let message =
                        format!("{place}: the settings of a plugin cannot name a remote file. Commit a copy of it");
                    return Err(Failure::new(reason::PATH_REFUSED, message));
                }
            }
        }
        Ok(())
    }

    pub(super) fn in_scratch(&self, root: usize, path: &str) -> String {
        join_path(&self.inputs.roots[root].mount, path)
    }

    /// Notes the links on the way.
    fn find(&mut self, root: usize, path: &str) -> Result<Option<Entry>> {
        let mut links = BTreeMap::new();
        let found = self.inputs.roots[root].tree.find_noting_links(path, &mut links)?;
        for (link, target) in links {
            self.inputs.links.insert(self.in_scratch(root, &link), self.in_scratch(root, &target));
        }
        Ok(found)
    }

    fn documents(&self, root: usize, file: &Entry) -> Result<Vec<Document>> {
        let root = &self.inputs.roots[root];
        read_documents_within(&root.shown(&file.path), &root.tree.read(file)?, self.loader.budget).map_err(invalid)
    }
}

fn longer(chain: &[String], base: String, place: &str) -> Result<Vec<String>> {
    let (is_cycle, chain) = (chain.contains(&base), [chain, &[base]].concat());
    let problem = match chain.len() {
        _ if is_cycle => "form a cycle".to_owned(),
        length if length > MAX_REMOTE_DEPTH => format!("are more than {MAX_REMOTE_DEPTH} deep"),
        _ => return Ok(chain),
    };
    Err(render_failed(format!(
        "{place}: the remote bases {problem}: {}. Remove one of these references",
        chain.join(" → ")
    )))
}
