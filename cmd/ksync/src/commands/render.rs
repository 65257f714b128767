//! `ksync render`

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use ksync_api::{GitRemote, RepositorySpec};
use ksync_desired::Alone;
use ksync_manifest::{Manifest, Object, REDACTED, Redactor};
use ksync_render::{Rendered, Request};
use ksync_source::Tree;
use serde_json::{Value, json};

use crate::exit::Outcome;
use crate::globals::Globals;
use crate::local::{RenderFlags, ToolFlags, locate, release_name_for};
use crate::output::{self, Format, FormatFlag};

/// Print the objects that a folder of the working tree renders to, without a cluster
///
/// The values of Secrets are left out.
#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    /// A folder of YAML or Jsonnet files, a kustomization or a Helm chart
    path: PathBuf,
    #[command(flatten)]
    flags: RenderFlags,
    #[command(flatten)]
    tools: ToolFlags,
    #[command(flatten)]
    output: FormatFlag,
}

pub(crate) fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    let request = args.request(globals.namespace.as_deref().unwrap_or("default"))?;
    let cache = tempfile::Builder::new().prefix("ksync-").tempdir()?;
    let origin = ksync_source::origin_of(&locate(&args.path)?.0).unwrap_or_default();
    let repository =
        RepositorySpec { git: GitRemote { url: origin, ..GitRemote::default() }, ..RepositorySpec::default() };
    let rendered = Alone::new(cache.path(), args.tools.programs.read()?)
        .render(&request, &repository)
        .map_err(|failure| anyhow!(failure.message))?;
    for note in &rendered.notes {
        output::say(format_args!("note: {note}"));
    }
    for (index, pointers) in &rendered.volatile {
        let object = &rendered.manifests[*index].object;
        output::say(format_args!("note: {object} differs on every render in {}", pointers.join(", ")));
    }
    args.output.format().unwrap_or(Format::Yaml).print_objects(&without_secrets(Arc::unwrap_or_clone(rendered)))?;
    Ok(Outcome::Fine)
}

impl Args {
    fn request(&self, namespace: &str) -> Result<Request> {
        let (root, path) = locate(&self.path)?;
        Ok(Request {
            application: (namespace.to_owned(), release_name_for(&root.join(&path))),
            tree: Some(Tree::of_folder(&root)),
            path,
            render: self.flags.render(),
            namespace: namespace.to_owned(),
            values_from: self.flags.values()?,
            decryption: self.tools.age_keys()?,
            fetch_flag: Some("--fetch-remotes"),
            ..Request::default()
        })
    }
}

/// Takes the objects over, because a copy would double the memory of a large render.
fn without_secrets(rendered: Rendered) -> Vec<Object> {
    let redact = |(index, Manifest { mut object, .. })| {
        for pointer in rendered.secret_fields.get(&index).into_iter().flatten() {
            if pointer.is_empty() {
                let metadata = json!({"name": object.name()});
                object = Object::new(
                    json!({"apiVersion": object.api_version(), "kind": object.kind(), "metadata": metadata}),
                );
            } else if let Some(field) = object.value_mut().pointer_mut(pointer) {
                *field = REDACTED.into();
            }
        }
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
    rendered.manifests.into_iter().enumerate().map(redact).collect()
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
