//! `ksync render`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use ksync_api::{Helm, Render, RenderType};
use ksync_manifest::{Manifest, Object, REDACTED, Redactor};
use ksync_render::{Limits, Programs, Rendered, Renderer, Request, ValuesText};
use ksync_source::{SecretEntries, Tree};
use serde_json::Value;

use crate::exit::{Outcome, hinted};
use crate::globals::Globals;
use crate::output::{self, Format, FormatFlag};

/// Print the objects that a folder of the working tree renders to, without a cluster
///
/// The values of Secrets are left out.
#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    /// A folder of YAML files, a kustomization or a Helm chart
    path: PathBuf,
    /// The renderer [default: helm for Chart.yaml, kustomize for a kustomization, else yaml]
    #[arg(long = "type", value_name = "TYPE")]
    kind: Option<Kind>,
    /// A Helm values file; later ones win
    #[arg(short = 'f', long, value_name = "FILE")]
    values: Vec<PathBuf>,
    /// The Helm release's name [default: the folder's]
    #[arg(long, value_name = "NAME")]
    release_name: Option<String>,
    /// A file of age keys, for files encrypted with SOPS
    #[arg(long, value_name = "FILE", env = "SOPS_AGE_KEY_FILE")]
    age_key_file: Option<PathBuf>,
    #[command(flatten)]
    output: FormatFlag,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum Kind {
    Yaml,
    Kustomize,
    Helm,
}

pub(crate) fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    let request = args.request(globals.namespace.as_deref().unwrap_or("default"))?;
    let renderer = Renderer::new(&std::env::temp_dir(), Programs::default(), Limits::default());
    let rendered = renderer.render(&request, None).map_err(|failure| anyhow!(failure.message))?;
    for note in &rendered.notes {
        output::say(format_args!("note: {note}"));
    }
    for (index, pointers) in &rendered.volatile {
        let object = &rendered.manifests[*index].object;
        output::say(format_args!("note: {object} differs on every render in {}", pointers.join(", ")));
    }
    args.output.format.unwrap_or(Format::Yaml).print_objects(&without_secrets(&rendered))?;
    Ok(Outcome::Fine)
}

impl Args {
    fn request(&self, namespace: &str) -> Result<Request> {
        let (root, path) = locate(&self.path)?;
        let read = |path: &Path| std::fs::read(path).with_context(|| format!("cannot read {}", path.display()));
        let values =
            |path: &PathBuf| Ok(ValuesText { name: path.display().to_string(), text: read(path)?, is_secret: false });
        let keys = |path: &PathBuf| {
            anyhow::Ok(SecretEntries::new(&path.display().to_string(), [("file.agekey".to_owned(), read(path)?)]))
        };
        let kind = self.kind.map(|kind| match kind {
            Kind::Yaml => RenderType::Yaml,
            Kind::Kustomize => RenderType::Kustomize,
            Kind::Helm => RenderType::Helm,
        });
        let kind = kind.or((!self.values.is_empty()).then_some(RenderType::Helm));
        Ok(Request {
            application: (namespace.to_owned(), release_name_for(&root.join(&path))),
            tree: Some(Tree::of_folder(&root)),
            path,
            render: Render { kind, helm: Some(Helm { release_name: self.release_name.clone(), ..Helm::default() }) },
            namespace: namespace.to_owned(),
            chart: None,
            values_from: self.values.iter().map(values).collect::<Result<_>>()?,
            decryption: self.age_key_file.as_ref().map(keys).transpose()?,
        })
    }
}

/// The root of the repository, and the path from there. Outside git, the root is the current folder if that holds the path.
fn locate(path: &Path) -> Result<(PathBuf, String)> {
    let missing = |error| hinted(format!("cannot read {}: {error}", path.display()), "name a folder of manifests");
    let path = path.canonicalize().map_err(missing)?;
    let folder = if path.is_dir() { &path } else { path.parent().unwrap_or(&path) };
    let current = std::env::current_dir().ok().filter(|current| path.starts_with(current));
    let root = folder.ancestors().find(|folder| folder.join(".git").exists()).or(current.as_deref()).unwrap_or(folder);
    Ok((root.to_owned(), path.strip_prefix(root)?.to_string_lossy().into_owned()))
}

fn release_name_for(folder: &Path) -> String {
    let name = folder.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let name = name.replace(|character: char| !character.is_ascii_alphanumeric(), "-");
    Some(name.trim_matches('-')).filter(|name| !name.is_empty()).unwrap_or("release").to_owned()
}

fn without_secrets(rendered: &Rendered) -> Vec<Object> {
    let redact = |Manifest { object, .. }: &Manifest| {
        let mut object = object.clone();
        if object.is("", "Secret") {
            for field in ["data", "stringData"] {
                match object.value_mut().get_mut(field) {
                    Some(Value::Object(entries)) => entries.values_mut().for_each(|value| *value = REDACTED.into()),
                    Some(Value::Null) | None => {}
                    Some(other) => *other = REDACTED.into(),
                }
            }
            if object.annotation(LAST_APPLIED).is_some() {
                object.set(&["metadata", "annotations", LAST_APPLIED], REDACTED);
            }
        }
        redact_inside(object.value_mut(), &rendered.secrets);
        object
    };
    rendered.manifests.iter().map(redact).collect()
}

/// A manifest exported from a cluster has a second copy of its content here.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

fn redact_inside(value: &mut Value, secrets: &Redactor) {
    match value {
        Value::String(text) => *text = secrets.redact(text).into_owned(),
        Value::Number(number) if secrets.redact(&number.to_string()) == REDACTED => *value = REDACTED.into(),
        Value::Array(items) => items.iter_mut().for_each(|item| redact_inside(item, secrets)),
        Value::Object(entries) => entries.values_mut().for_each(|entry| redact_inside(entry, secrets)),
        _ => {}
    }
}
