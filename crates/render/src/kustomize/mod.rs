//! Runs `kustomize build` on a copy of the files that it needs.

mod charts;
mod overlay;
mod references;
mod remotes;
mod schema;
mod walk;

use std::borrow::Cow;
use std::collections::BTreeMap;

use ksync_api::Failure;
use ksync_manifest::{Budget, Manifest, Object, Redactor, read_documents_within};
use ksync_source::{Entry, join_path};
use serde_json::{Value, json};

use crate::blame::Layer;
use crate::build::Tools;
use crate::files::{self, Reader};
use crate::helm::{self, Finish, Helm, yaml_safe_json};
use crate::key::Key;
use crate::output::Output;
use crate::programs::{Program, Run, unwritable};
use crate::sops::{DecryptedFile, Keys};
use crate::transform::SecretInputs;
use crate::{Rendered, Result, invalid, render_failed};
pub(crate) use references::{FILE_NAMES, file_in};
use references::{Role, fields, is_named};
use walk::Root;

const ORIGIN: &str = "config.kubernetes.io/origin";
const ORIGIN_OPTION: &str = "originAnnotations";
const SCHEMA_FILE: &str = ".ksync-openapi.json";
const MAX_ORIGIN_BYTES: usize = 64 << 10;

type Files<'a> = BTreeMap<String, Cow<'a, [u8]>>;

/// A file to copy, and the tree that it is in.
struct File {
    /// An index in [`Inputs::roots`].
    root: usize,
    entry: Entry,
    role: Role,
}

/// All paths are those in the scratch folder, where the repository is at the top and remote inputs are below a reserved name.
#[derive(Default)]
pub(crate) struct Inputs {
    /// The repository first.
    roots: Vec<Root>,
    folder: String,
    /// The kustomization in `folder`, with its path.
    top: (String, Value),
    files: BTreeMap<String, File>,
    links: BTreeMap<String, String>,
    /// The other kustomizations that Kustomize gets changed, because they name remote inputs or charts.
    rewritten: BTreeMap<String, Value>,
    /// By the folder that gets their objects.
    charts: BTreeMap<String, helm::Inputs>,
    /// The `literals` of Secret generators.
    literals: Redactor,
    /// Whether any kustomization sets `openapi`.
    chooses_schema: bool,
    /// Whether `top` must stay as it is written, because a generator reads it.
    keeps_top: bool,
}

pub(crate) struct Kustomize<'a> {
    inputs: &'a Inputs,
    tools: Tools<'a>,
    /// The files that were not encrypted.
    plain: BTreeMap<&'a str, Vec<u8>>,
    decrypted: Vec<(&'a str, DecryptedFile)>,
    /// A list of the contents of `decrypted`.
    contents: Value,
    charts: Vec<Helm<'a>>,
    secrets: Redactor,
}

/// How a run differs from the real one.
#[derive(Clone, Copy, Default)]
pub(crate) struct Variant<'a> {
    /// In place of [`SecretInputs::content`].
    pub(crate) altered: Option<&'a Value>,
    pub(crate) shifts_clock: bool,
}

/// Objects that ksync gives to Kustomize, each in a file of its own, so that its origin leads back to it.
type Given = BTreeMap<String, (usize, Manifest)>;

impl Kustomize<'_> {
    pub(crate) fn secret_inputs(&self) -> SecretInputs {
        let files = self.decrypted.iter().enumerate();
        let values =
            files.flat_map(|(at, (_, file))| file.secrets.iter().map(move |input| input.under(&format!("/{at}"))));
        let files = SecretInputs { content: self.contents.clone(), values: values.collect() };
        let charts = SecretInputs::of_parts(self.charts.iter().map(|chart| chart.secret_inputs(&[])).enumerate());
        SecretInputs::of_parts([("files", files), ("charts", charts)])
    }

    pub(crate) fn find_volatile_fields(&self, finish: Finish<'_>, rendered: &mut Rendered) -> Result<()> {
        let run = |shifts_clock| finish(self.run(Variant { shifts_clock, altered: None }, &[])?);
        helm::find_in_kustomization(&self.charts, &run, rendered)
    }

    /// Objects that equal one of `like` share its memory.
    pub(crate) fn run(&self, variant: Variant<'_>, like: &[Manifest]) -> Result<Vec<Manifest>> {
        self.run_with(Vec::new(), variant, like)
    }

    /// Each of `outputs` is a folder that a kustomization lists, with the objects to put there.
    fn run_with(
        &self,
        mut outputs: Vec<(String, Vec<Manifest>)>,
        variant: Variant<'_>,
        like: &[Manifest],
    ) -> Result<Vec<Manifest>> {
        for (index, (folder, chart)) in self.inputs.charts.keys().zip(&self.charts).enumerate() {
            let altered = variant.altered.map(|all| &all["charts"][index.to_string()]).filter(|own| !own.is_null());
            outputs.push((folder.clone(), charts::marked(chart.inflate(altered, variant.shifts_clock)?)));
        }
        let contents = variant.altered.map_or(&self.contents, |all| &all["files"]);
        let decrypted = self
            .decrypted
            .iter()
            .enumerate()
            .map(|(at, (path, file))| ((*path).to_owned(), file.write(&contents[at]).into()));
        let mut files: Files<'_> =
            decrypted.chain(self.plain.iter().map(|(path, content)| ((*path).to_owned(), content.into()))).collect();
        let given = overlay::add_files(outputs, &mut files);
        let output = self.output(&files, !given.is_empty()).map_err(|failure| self.explain(failure, &files, &given))?;
        self.manifests_in(&output, like, &given)
    }

    fn output(&self, files: &Files<'_>, has_given: bool) -> Result<Vec<u8>> {
        let (Tools { runner, budget, .. }, inputs) = (self.tools, self.inputs);
        budget.end_turn_if_small();
        let scratch = runner.scratch(has_given || !self.decrypted.is_empty())?;
        let write = |path: &str, content: &[u8]| scratch.write(path, content).map_err(unwritable);
        files.iter().try_for_each(|(path, content)| write(path, content))?;
        let (mut top, schema_path) = (inputs.top_with_origins(), join_path(&inputs.folder, SCHEMA_FILE));
        if !inputs.chooses_schema
            && !inputs.keeps_top
            && !files.contains_key(&schema_path)
            && !inputs.links.contains_key(&schema_path)
            && !files.values().any(|content| schema::may_be_named_in(content))
            && has_objects(&top)
            && runner.describe(Program::Kustomize, &scratch).is_ok_and(|built_in| built_in == schema::REPLACES)
        {
            top["openapi"] = json!({"path": SCHEMA_FILE});
            write(&schema_path, schema::TEXT.as_bytes())?;
        }
        for (path, kustomization) in inputs.rewritten.iter().chain((!inputs.keeps_top).then_some((&inputs.top.0, &top)))
        {
            write(path, yaml_safe_json(kustomization).as_bytes())?;
        }
        inputs.links.iter().try_for_each(|(link, target)| scratch.link(link, target)).map_err(unwritable)?;
        // The walk has checked that every path stays in its repository, so patches may come from anywhere in it.
        let arguments = ["build", "--load-restrictor=LoadRestrictionsNone", &format!("./{}", inputs.folder)];
        let arguments = arguments.map(str::to_owned).into();
        runner.run(&Run {
            program: Program::Kustomize,
            arguments,
            input: &[],
            scratch: &scratch,
            writable: None,
            port: None,
        })
    }

    fn manifests_in(&self, text: &[u8], like: &[Manifest], given: &Given) -> Result<Vec<Manifest>> {
        let (budget, top) = (self.tools.budget, self.inputs.shown(&self.inputs.top.0));
        let (wants_origins, mut output) =
            (self.inputs.build_options().contains(&json!(ORIGIN_OPTION)), Output::new(like, budget));
        files::take(budget, &top, text.len())?;
        let read = output.read(&top, text, |object| match self.inputs.origin_of(object, wants_origins) {
            Some(path) if given.contains_key(&path) => path,
            path => path.and_then(|path| self.inputs.resolved(&path)).unwrap_or_else(|| top.clone()),
        });
        read.map_err(|error| render_failed(format!("{}: in Kustomize's output, {}", error.path, error.message)))?;
        budget.give_back(text.len());
        Ok(overlay::with_own_origins(output.manifests, given))
    }

    /// Kustomize names no line for broken YAML, and prints whole objects, including Secrets.
    fn explain(&self, failure: Failure, contents: &Files<'_>, given: &Given) -> Failure {
        if failure.reason != ksync_api::reason::RENDER_FAILED {
            return failure;
        }
        let (Self { inputs, tools: Tools { budget, .. }, .. }, mut secrets) = (self, self.secrets.clone());
        secrets.merge(&inputs.literals);
        given.values().for_each(|(_, manifest)| secrets.add_secret(&manifest.object));
        for (path, File { role, .. }) in &inputs.files {
            let content = &contents[path];
            match role {
                Role::Data => {}
                Role::SecretData => {
                    let text = String::from_utf8_lossy(content);
                    secrets.add(&text);
                    text.lines().for_each(|line| secrets.add(line.split_once('=').map_or(line, |(_, value)| value)));
                }
                Role::Yaml => match budget.briefly(|| read_documents_within(&inputs.shown(path), content, budget)) {
                    Ok(documents) => {
                        documents.into_iter().for_each(|found| secrets.add_secret(&Object::new(found.value)))
                    }
                    Err(error) => {
                        return Failure { message: secrets.redact(&error.to_string()).into(), ..invalid(error) };
                    }
                },
            }
        }
        let lines = failure.message.lines().map(str::trim).filter(|line| !line.starts_with("# Warning"));
        let stderr = secrets.redact(&lines.collect::<Vec<_>>().join("\n")).replace('\n', " ");
        let stderr = inputs.roots[1..].iter().fold(stderr, |text, root| text.replace(&root.mount, &root.label));
        render_failed(format!("{}: {}", inputs.shown(&inputs.top.0), stderr.trim_start_matches("Error: ")))
    }
}

impl Inputs {
    /// Those of the repository.
    pub(crate) fn files(&self) -> Vec<(Entry, Layer)> {
        let own = self.files.values().filter(|file| file.root == 0).map(|file| (file.entry.clone(), Layer::Settings));
        let charts = self.charts.iter().filter(|(path, _)| self.root_of(path).0 == 0);
        own.chain(charts.flat_map(|(_, chart)| chart.files())).collect()
    }

    pub(crate) fn add_to(&self, key: &mut Key) {
        key.add(&self.folder).add(json!([self.top.1, self.rewritten]).to_string());
        for (path, file) in &self.files {
            key.add(path).add(&file.entry.id);
        }
        for (link, target) in &self.links {
            key.add(link).add(target);
        }
        for (path, chart) in &self.charts {
            chart.add_to(key.add(path));
            chart.add_context_to(key);
        }
    }

    pub(crate) fn build<'a>(
        &'a self,
        tools: Tools<'a>,
        keys: Option<&Keys>,
        rendered: &mut Rendered,
    ) -> Result<Kustomize<'a>> {
        let kustomize = self.prepare(tools, keys, rendered)?;
        rendered.manifests = kustomize.run(Variant::default(), &[])?;
        Ok(kustomize)
    }

    /// Reads and decrypts the files.
    pub(crate) fn prepare<'a>(
        &'a self,
        tools: Tools<'a>,
        keys: Option<&Keys>,
        rendered: &mut Rendered,
    ) -> Result<Kustomize<'a>> {
        let (budget, mut plain, mut decrypted, mut contents) = (tools.budget, BTreeMap::new(), Vec::new(), Vec::new());
        let mut reader = Reader::new(budget);
        for (path, File { root, entry, .. }) in &self.files {
            let (bytes, shown) = (reader.read(&self.roots[*root].tree, entry)?, self.shown(path));
            match keys
                .map(|keys| keys.decrypt_file(&shown, &bytes, budget, &mut rendered.secrets))
                .transpose()?
                .flatten()
            {
                Some((file, content)) => {
                    decrypted.push((path.as_str(), file));
                    contents.push(content);
                }
                None => drop(plain.insert(path.as_str(), bytes)),
            }
        }
        // Kustomize needs many times ksync's memory for the same files, so it must not get what ksync would refuse.
        let mut yaml = plain.iter().filter(|(path, _)| self.files[**path].role == Role::Yaml);
        budget.briefly(|| {
            yaml.try_for_each(|(path, bytes)| files::documents_if_valid(&self.shown(path), bytes, budget).map(drop))
        })?;
        let charts = self.charts.values().map(|chart| chart.prepare(tools)).collect::<Result<Vec<_>>>()?;
        charts.iter().for_each(|chart| chart.add_secrets(&mut rendered.secrets));
        rendered.is_chart |= !charts.is_empty();
        let secrets = rendered.secrets.clone();
        Ok(Kustomize { inputs: self, tools, plain, decrypted, contents: contents.into(), charts, secrets })
    }

    /// The index of the root that holds `path`, and the path from there.
    fn root_of<'p>(&self, path: &'p str) -> (usize, &'p str) {
        let mut remote = self.roots.iter().enumerate().skip(1);
        remote
            .find_map(|(index, root)| Some((index, path.strip_prefix(&root.mount)?.trim_start_matches('/'))))
            .unwrap_or((0, path))
    }

    /// A path as its author knows it.
    fn shown(&self, path: &str) -> String {
        let (root, inside) = self.root_of(path);
        self.roots[root].shown(inside)
    }

    /// The same, with the links in it followed.
    fn resolved(&self, path: &str) -> Option<String> {
        let (root, inside) = self.root_of(path);
        let found = self.roots[root].tree.find(inside).ok().flatten().map(|file| file.path);
        found.or_else(|| (root > 0).then(|| inside.to_owned())).map(|inside| self.roots[root].shown(&inside))
    }

    fn build_options(&self) -> Vec<Value> {
        let options = fields(&self.top.1, "buildMetadata").filter_map(|(_, options)| options.as_array()).last();
        options.cloned().unwrap_or_default()
    }

    /// With origin annotations turned on.
    fn top_with_origins(&self) -> Value {
        let (mut top, mut options) = (self.top.1.clone(), self.build_options());
        let wants_origins = options.contains(&json!(ORIGIN_OPTION));
        if let Some(fields) = top.as_object_mut().filter(|_| !wants_origins && has_objects(&self.top.1)) {
            options.push(json!(ORIGIN_OPTION));
            fields.retain(|name, _| !is_named(name, "buildMetadata"));
            fields.insert("buildMetadata".to_owned(), options.into());
        }
        top
    }

    /// Also removes the annotations that only the build needed.
    fn origin_of(&self, object: &mut Value, keep_annotation: bool) -> Option<String> {
        let text = object["metadata"]["annotations"][ORIGIN].as_str().unwrap_or_default();
        let origin = read_documents_within("", text.as_bytes(), &Budget::new(MAX_ORIGIN_BYTES))
            .ok()
            .and_then(|mut documents| documents.pop());
        for key in [charts::MARK].into_iter().chain((!keep_annotation).then_some(ORIGIN)) {
            if let Some(Value::Object(metadata)) = object.get_mut("metadata")
                && let Some(Value::Object(annotations)) = metadata.get_mut("annotations")
                && annotations.remove(key).is_some()
                && annotations.is_empty()
            {
                metadata.remove("annotations");
            }
        }
        let origin = origin?.value;
        Some(join_path(&self.folder, origin["path"].as_str().or(origin["configuredIn"].as_str())?))
    }
}

/// Without a list there are none, and an added field would keep Kustomize from saying that the kustomization is empty.
fn has_objects(kustomization: &Value) -> bool {
    kustomization.as_object().is_some_and(|fields| fields.values().any(Value::is_array))
}
