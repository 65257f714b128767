//! `render.kustomize`, and the objects that ksync gives to Kustomize from another renderer.

use std::collections::HashSet;

use ksync_api::{Render, Tool};
use ksync_manifest::{Manifest, Object};
use ksync_source::join_path;
use serde_json::{Map, Value, json};

use super::references::is_named;
use super::{FILE_NAMES, Files, Given, Kustomize, Variant};
use crate::Result;
use crate::helm::yaml_safe_json;

pub(super) const FIELD: &str = "render.kustomize";
/// The folder with the other renderer's objects.
pub(super) const OUTPUT: &str = ".ksync-output";
/// Kustomize takes no object without a name, and no two with the same, which hooks may be. Those get this for a while.
const NAME_MARK: &str = "-ksync-hook-";

/// As `kustomize edit` would: a setting replaces the kustomization's own, and lists are extended.
pub(super) fn edit(kustomization: &mut Value, render: &Render) {
    let (Some(fields), Value::Object(settings)) = (kustomization.as_object_mut(), json!(render.kustomize)) else {
        return;
    };
    let is_argo_cds = render.is_converted_from(Tool::Argocd);
    // Kustomize applies `commonLabels` after `labels`, and Argo CD writes these into the former.
    let selecting = render.kustomize.labels.iter().filter(|labels| is_argo_cds && labels.include_selectors);
    for key in selecting.flat_map(|labels| labels.pairs.keys()) {
        let own = fields.iter_mut().filter(|(name, _)| is_named(name, "commonLabels"));
        own.filter_map(|(_, own)| own.as_object_mut()).for_each(|own| drop(own.remove(key)));
    }
    for (name, setting) in settings {
        let own = fields.keys().rfind(|key| is_named(key, &name)).cloned().and_then(|key| fields.remove(&key));
        let merged = match (own, setting) {
            (own, Value::Array(more)) if name == "images" => {
                merged_images(own.as_ref().and_then(Value::as_array).map_or(&[], Vec::as_slice), &more, is_argo_cds)
            }
            (Some(Value::Array(mut own)), Value::Array(more)) => {
                let is_replaced =
                    |item: &Value| name == "replicas" && more.iter().any(|new| new["name"] == item["name"]);
                own.retain(|item| !is_replaced(item));
                [own, more].concat().into()
            }
            (Some(Value::Object(own)), Value::Object(more)) => {
                own.into_iter().chain(more).collect::<Map<_, _>>().into()
            }
            (_, setting) => setting,
        };
        fields.insert(name, merged);
    }
}

fn merged_images(own: &[Value], more: &[Value], is_argo_cds: bool) -> Value {
    let mut all = own.to_vec();
    for new in more {
        let is_same = |old: &Value| old["name"] == new["name"];
        // Under Argo CD, a later entry for the same image takes the place of the earlier one.
        let old = if is_argo_cds { own } else { &all }.iter().find(|old| is_same(old));
        let merged = merged_image(old.unwrap_or(&Value::Null), new, is_argo_cds);
        match all.iter().position(is_same) {
            Some(at) => all[at] = merged,
            None => all.push(merged),
        }
    }
    all.into()
}

/// Flux keeps what the new entry leaves out, but a tag and a digest go together. Argo CD keeps only what is `*`.
fn merged_image(old: &Value, new: &Value, is_argo_cds: bool) -> Value {
    let field = |key: &'static str| {
        let unit = if key == "newName" { &["newName"][..] } else { &["newTag", "digest"] };
        let keeps = new[key] == "*" || (!is_argo_cds && unit.iter().all(|key| new[key].is_null()));
        Some((key, if keeps { &old[key] } else { &new[key] }.clone())).filter(|(_, value)| !value.is_null())
    };
    [("name", new["name"].clone())]
        .into_iter()
        .chain(["newName", "newTag", "digest"].into_iter().filter_map(field))
        .collect()
}

impl Kustomize<'_> {
    /// The objects keep their origins and their order.
    pub(crate) fn patch(&self, manifests: &[Manifest], variant: Variant<'_>) -> Result<Vec<Manifest>> {
        let patched =
            self.run_with(vec![(join_path(&self.inputs.folder, OUTPUT), manifests.to_vec())], variant, manifests);
        let top = format!("{}: ", self.inputs.top.0);
        patched.map_err(|mut failure| {
            if failure.message.starts_with(&top) {
                failure.message.replace_range(..top.len(), &format!("{FIELD}: "));
            }
            failure
        })
    }
}

/// Adds for each of `outputs` a folder with a kustomization that lists its objects.
pub(super) fn add_files(outputs: Vec<(String, Vec<Manifest>)>, files: &mut Files<'_>) -> Given {
    let mut given = Given::new();
    for (folder, manifests) in outputs {
        let is_hook = |object: &Object| {
            ["helm.sh/hook", "argocd.argoproj.io/hook"].iter().any(|key| object.annotation(key).is_some())
        };
        let mut seen: HashSet<_> =
            manifests.iter().filter(|one| !is_hook(&one.object)).map(|one| one.object.id()).collect();
        let mut names = Vec::new();
        for manifest in manifests {
            let (index, mut object) = (given.len(), manifest.object.clone());

            if object.name().is_empty() || (is_hook(&object) && !seen.insert(object.id())) {
                object.set(&["metadata", "name"], format!("{}{NAME_MARK}{index}-", manifest.object.name()));
            }
            names.push(format!("{index}.yaml"));
            let path = join_path(&folder, &format!("{index}.yaml"));
            files.insert(path.clone(), yaml_safe_json(object.value()).into_bytes().into());
            given.insert(path, (index, manifest));
        }
        files.insert(join_path(&folder, FILE_NAMES[0]), json!({"resources": names}).to_string().into_bytes().into());
    }
    given
}

/// Gives those that ksync has given their origins, names and order back.
pub(super) fn with_own_origins(mut manifests: Vec<Manifest>, given: &Given) -> Vec<Manifest> {
    manifests.sort_by_key(|manifest| given.get(&manifest.origin.path).map(|(index, _)| *index));
    for Manifest { object, origin } in &mut manifests {
        let Some((index, original)) = given.get(&origin.path) else { continue };
        *origin = original.origin.clone();
        let name = object.name().replacen(&format!("{NAME_MARK}{index}-"), "", 1);
        if original.object.name().is_empty() {
            object.remove(&["metadata", "name"]);
        } else if name != object.name() {
            object.set(&["metadata", "name"], name);
        }
    }
    manifests
}
