//! Runs `kustomize build` on a copy of the files that it needs.

mod references;

use std::collections::BTreeMap;

use ksync_api::Failure;
use ksync_manifest::{Manifest, Object, Origin, Redactor, manifests_of, read_documents};
use ksync_source::{Entry, Tree, join_path};
use serde_json::{Value, json};

use crate::job::{Budget, Key};
use crate::programs::{Program, Run, Runner, unwritable};
use crate::sops::Keys;
use crate::{Rendered, Result, invalid, render_failed};
pub(crate) use references::{FILE_NAMES, file_in};
use references::{Role, fields, is_named};

const ORIGIN: &str = "config.kubernetes.io/origin";
const ORIGIN_OPTION: &str = "originAnnotations";

pub(crate) struct Inputs<'a> {
    tree: &'a Tree,
    folder: String,
    /// The kustomization in `folder`.
    root: (Entry, Value),
    files: BTreeMap<String, (Entry, Role)>,
    links: BTreeMap<String, String>,
    /// The `literals` of Secret generators.
    literals: Redactor,
}

impl Inputs<'_> {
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

    pub(crate) fn render(&self, runner: &Runner, keys: Option<&Keys>, rendered: &mut Rendered) -> Result<()> {
        let (mut budget, mut contents) = (Budget::default(), BTreeMap::new());
        for (path, (file, _)) in &self.files {
            let content = budget.read(self.tree, file)?;
            let decrypted = keys.map(|keys| keys.decrypt_file(path, &content, &mut rendered.secrets)).transpose()?;
            contents.insert(path.as_str(), decrypted.flatten().unwrap_or(content));
        }
        let (root, wants_origins) = self.root_with_origins();
        contents.insert(&self.root.0.path, crate::helm::yaml_safe_json(&root).into_bytes());

        let scratch = runner.scratch(keys.is_some())?;
        contents.iter().try_for_each(|(path, content)| scratch.write(path, content)).map_err(unwritable)?;
        self.links.iter().try_for_each(|(link, target)| scratch.link(link, target)).map_err(unwritable)?;
        // `references` has checked that every path stays in the repository, so patches may come from anywhere in it.
        let arguments = ["build", "--load-restrictor=LoadRestrictionsNone", &format!("./{}", self.folder)];
        let arguments = arguments.map(str::to_owned).into();
        let run =
            Run { program: Program::Kustomize, arguments, input: &[], scratch: &scratch, writable: None, port: None };
        let output = runner.run(&run).map_err(|failure| self.explain(failure, &contents, &mut rendered.secrets))?;

        let unusable = |message: &str, at: &str| render_failed(format!("{at}: in Kustomize's output, {message}"));
        let documents = read_documents("", &output).map_err(|error| unusable(&error.message, &self.root.0.path))?;
        for mut document in documents {
            let origin = Origin { path: self.origin_of(&mut document.value, wants_origins), line: None };
            let manifests = manifests_of("", document).map_err(|error| unusable(&error.message, &origin.path))?;
            rendered.manifests.extend(manifests.into_iter().map(|made| Manifest { origin: origin.clone(), ..made }));
        }
        Ok(())
    }

    /// The root kustomization, with origin annotations turned on, and whether they were already on.
    fn root_with_origins(&self) -> (Value, bool) {
        let mut root = self.root.1.clone();
        let options = fields(&root, "buildMetadata").filter_map(|(_, options)| options.as_array()).last();
        let mut options = options.cloned().unwrap_or_default();
        let wants_origins = options.contains(&json!(ORIGIN_OPTION));
        // Without a list there are no objects, and an added field would keep Kustomize from saying that it is empty.
        if let Some(fields) =
            root.as_object_mut().filter(|fields| !wants_origins && fields.values().any(Value::is_array))
        {
            options.push(json!(ORIGIN_OPTION));
            fields.retain(|name, _| !is_named(name, "buildMetadata"));
            fields.insert("buildMetadata".to_owned(), options.into());
        }
        (root, wants_origins)
    }

    fn origin_of(&self, object: &mut Value, keep_annotation: bool) -> String {
        let text = object["metadata"]["annotations"][ORIGIN].as_str().unwrap_or_default();
        let origin = read_documents("", text.as_bytes()).ok().and_then(|mut documents| documents.pop());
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
    fn explain(&self, failure: Failure, contents: &BTreeMap<&str, Vec<u8>>, secrets: &mut Redactor) -> Failure {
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
                Role::Yaml => match read_documents(path, content) {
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
