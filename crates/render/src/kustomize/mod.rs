//! Runs `kustomize build` on a copy of the files that it needs.

mod references;
mod schema;

use std::borrow::Cow;
use std::collections::BTreeMap;

use ksync_api::Failure;
use ksync_manifest::{Budget, Manifest, Object, Redactor, read_documents_within};
use ksync_source::{Entry, Tree, join_path};
use serde_json::{Value, json};

use crate::files::{self, Reader};
use crate::key::Key;
use crate::output::Output;
use crate::programs::{Program, Run, Runner, unwritable};
use crate::sops::{DecryptedFile, Keys};
use crate::transform::SecretInputs;
use crate::{Rendered, Result, invalid, render_failed};
pub(crate) use references::{FILE_NAMES, file_in};
use references::{Role, fields, is_named};

const ORIGIN: &str = "config.kubernetes.io/origin";
const ORIGIN_OPTION: &str = "originAnnotations";
const SCHEMA_FILE: &str = ".ksync-openapi.json";
const MAX_ORIGIN_BYTES: usize = 64 << 10;

pub(crate) struct Inputs<'a> {
    tree: &'a Tree,
    folder: String,
    /// The kustomization in `folder`.
    root: (Entry, Value),
    files: BTreeMap<String, (Entry, Role)>,
    links: BTreeMap<String, String>,
    /// The `literals` of Secret generators.
    literals: Redactor,
    /// Whether any kustomization sets `openapi`.
    chooses_schema: bool,
    /// Whether a generator reads the root kustomization, which must then stay as it is written.
    reads_itself: bool,
}

pub(crate) struct Kustomize<'a> {
    inputs: &'a Inputs<'a>,
    runner: &'a Runner,
    budget: &'a Budget,
    /// The files that were not encrypted.
    plain: BTreeMap<&'a str, Vec<u8>>,
    decrypted: Vec<(&'a str, DecryptedFile)>,
    /// A list of the contents of `decrypted`.
    contents: Value,
}

impl Kustomize<'_> {
    pub(crate) fn secret_inputs(&self) -> SecretInputs {
        let files = self.decrypted.iter().enumerate();
        let values =
            files.flat_map(|(at, (_, file))| file.secrets.iter().map(move |input| input.under(&format!("/{at}"))));
        SecretInputs { content: self.contents.clone(), values: values.collect() }
    }

    /// Runs with `contents` in the decrypted files. Objects that equal one of `like` share its memory.
    pub(crate) fn run(&self, contents: &Value, like: &[Manifest]) -> Result<Vec<Manifest>> {
        self.manifests_in(&self.output(contents)?, like)
    }

    fn files(&self, contents: &Value) -> BTreeMap<&str, Cow<'_, [u8]>> {
        let decrypted =
            self.decrypted.iter().enumerate().map(|(at, (path, file))| (*path, file.write(&contents[at]).into()));
        decrypted.chain(self.plain.iter().map(|(path, content)| (*path, content.into()))).collect()
    }

    fn output(&self, contents: &Value) -> Result<Vec<u8>> {
        self.budget.end_turn_if_small();
        let scratch = self.runner.scratch(!self.decrypted.is_empty())?;
        let (mut files, schema_path) = (self.files(contents), join_path(&self.inputs.folder, SCHEMA_FILE));
        let mut root = self.inputs.root_with_origins();
        if !self.inputs.chooses_schema
            && !files.contains_key(&*schema_path)
            && !self.inputs.links.contains_key(&schema_path)
            && !files.values().any(|content| schema::may_be_named_in(content))
            && has_objects(&root)
            && self.runner.describe(Program::Kustomize, &scratch).is_ok_and(|built_in| built_in == schema::REPLACES)
        {
            root["openapi"] = json!({"path": SCHEMA_FILE});
            files.insert(&schema_path, schema::TEXT.as_bytes().into());
        }
        if !self.inputs.reads_itself {
            files.insert(&self.inputs.root.0.path, crate::helm::yaml_safe_json(&root).into_bytes().into());
        }
        files.iter().try_for_each(|(path, content)| scratch.write(path, content)).map_err(unwritable)?;
        self.inputs.links.iter().try_for_each(|(link, target)| scratch.link(link, target)).map_err(unwritable)?;
        // `references` has checked that every path stays in the repository, so patches may come from anywhere in it.
        let arguments = ["build", "--load-restrictor=LoadRestrictionsNone", &format!("./{}", self.inputs.folder)];
        let arguments = arguments.map(str::to_owned).into();
        self.runner.run(&Run {
            program: Program::Kustomize,
            arguments,
            input: &[],
            scratch: &scratch,
            writable: None,
            port: None,
        })
    }

    fn manifests_in(&self, text: &[u8], like: &[Manifest]) -> Result<Vec<Manifest>> {
        let (root, mut output) = (&self.inputs.root.0.path, Output::new(like, self.budget));
        let wants_origins = self.inputs.build_options().contains(&json!(ORIGIN_OPTION));
        files::take(self.budget, root, text.len())?;
        let read = output.read(root, text, |object| self.inputs.origin_of(object, wants_origins));
        read.map_err(|error| render_failed(format!("{}: in Kustomize's output, {}", error.path, error.message)))?;
        self.budget.give_back(text.len());
        Ok(output.manifests)
    }
}

impl<'a> Inputs<'a> {
    pub(crate) fn files(&self) -> impl Iterator<Item = &Entry> {
        self.files.values().map(|(file, _)| file)
    }

    pub(crate) fn add_to(&self, key: &mut Key) {
        key.add(&self.folder);
        for (path, (file, _)) in &self.files {
            key.add(path).add(&file.id);
        }
        for (link, target) in &self.links {
            key.add(link).add(target);
        }
    }

    pub(crate) fn build(
        &'a self,
        runner: &'a Runner,
        keys: Option<&Keys>,
        budget: &'a Budget,
        rendered: &mut Rendered,
    ) -> Result<Kustomize<'a>> {
        let (mut reader, mut plain) = (Reader::new(self.tree, budget), BTreeMap::new());
        let (mut decrypted, mut contents) = (Vec::new(), Vec::new());
        for (path, (file, _)) in &self.files {
            let bytes = reader.read(file)?;
            match keys.map(|keys| keys.decrypt_file(path, &bytes, budget, &mut rendered.secrets)).transpose()?.flatten()
            {
                Some((file, content)) => {
                    decrypted.push((path.as_str(), file));
                    contents.push(content);
                }
                None => drop(plain.insert(path.as_str(), bytes)),
            }
        }
        // Kustomize needs many times ksync's memory for the same files, so it must not get what ksync would refuse.
        let mut yaml = plain.iter().filter(|(path, _)| self.files[**path].1 == Role::Yaml);
        budget
            .briefly(|| yaml.try_for_each(|(path, bytes)| files::documents_if_valid(path, bytes, budget).map(drop)))?;

        let kustomize = Kustomize { inputs: self, runner, budget, plain, decrypted, contents: contents.into() };
        let explain =
            |failure| self.explain(failure, &kustomize.files(&kustomize.contents), budget, &mut rendered.secrets);
        let output = kustomize.output(&kustomize.contents).map_err(explain)?;
        rendered.manifests = kustomize.manifests_in(&output, &[])?;
        Ok(kustomize)
    }

    fn build_options(&self) -> Vec<Value> {
        let options = fields(&self.root.1, "buildMetadata").filter_map(|(_, options)| options.as_array()).last();
        options.cloned().unwrap_or_default()
    }

    /// The root kustomization, with origin annotations turned on.
    fn root_with_origins(&self) -> Value {
        let (mut root, mut options) = (self.root.1.clone(), self.build_options());
        let wants_origins = options.contains(&json!(ORIGIN_OPTION));
        if let Some(fields) = root.as_object_mut().filter(|_| !wants_origins && has_objects(&self.root.1)) {
            options.push(json!(ORIGIN_OPTION));
            fields.retain(|name, _| !is_named(name, "buildMetadata"));
            fields.insert("buildMetadata".to_owned(), options.into());
        }
        root
    }

    fn origin_of(&self, object: &mut Value, keep_annotation: bool) -> String {
        let text = object["metadata"]["annotations"][ORIGIN].as_str().unwrap_or_default();
        let origin = read_documents_within("", text.as_bytes(), &Budget::new(MAX_ORIGIN_BYTES))
            .ok()
            .and_then(|mut documents| documents.pop());
        if !keep_annotation && let Some(Value::Object(metadata)) = object.get_mut("metadata") {
            let annotations = metadata.get_mut("annotations").and_then(Value::as_object_mut);
            if annotations.is_some_and(|annotations| annotations.remove(ORIGIN).is_some() && annotations.is_empty()) {
                metadata.remove("annotations");
            }
        }
        let path = origin.and_then(|origin| {
            let relative = origin.value["path"].as_str().or(origin.value["configuredIn"].as_str())?;
            Some(self.tree.find(&join_path(&self.folder, relative)).ok()??.path)
        });
        path.unwrap_or_else(|| self.root.0.path.clone())
    }

    /// Kustomize names no line for broken YAML, and prints whole objects, including Secrets.
    fn explain(
        &self,
        failure: Failure,
        contents: &BTreeMap<&str, Cow<'_, [u8]>>,
        budget: &Budget,
        secrets: &mut Redactor,
    ) -> Failure {
        if failure.reason != ksync_api::reason::RENDER_FAILED {
            return failure;
        }
        secrets.merge(&self.literals);
        for (path, (_, role)) in &self.files {
            let content = &contents[path.as_str()];
            match role {
                Role::Data => {}
                Role::SecretData => {
                    let text = String::from_utf8_lossy(content);
                    secrets.add(&text);
                    text.lines().for_each(|line| secrets.add(line.split_once('=').map_or(line, |(_, value)| value)));
                }
                Role::Yaml => match budget.briefly(|| read_documents_within(path, content, budget)) {
                    Ok(documents) => {
                        documents.into_iter().for_each(|found| secrets.add_secret(&Object::new(found.value)))
                    }
                    Err(error) => return invalid(error),
                },
            }
        }
        let lines = failure.message.lines().map(str::trim).filter(|line| !line.starts_with("# Warning"));
        let stderr = secrets.redact(&lines.collect::<Vec<_>>().join("\n")).replace('\n', " ");
        render_failed(format!("{}: {}", self.root.0.path, stderr.trim_start_matches("Error: ")))
    }
}

/// Without a list there are none, and an added field would keep Kustomize from saying that the kustomization is empty.
fn has_objects(kustomization: &Value) -> bool {
    kustomization.as_object().is_some_and(|fields| fields.values().any(Value::is_array))
}
