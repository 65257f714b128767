//! The fields of a kustomization that name files.

use ksync_source::{EntryKind, Tree, join_path};
use serde_json::Value;

use crate::{Result, render_failed};

pub(crate) const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Yaml,
    Data,
    SecretData,
}

/// What a field of a kustomization names.
#[derive(Clone, Copy)]
pub(super) enum Target {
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
pub(super) const KUSTOMIZATION_FIELDS: &[(&str, Target)] = &[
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

pub(super) const BUILTIN_PLUGIN_FIELDS: &[(&str, Target)] = &[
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
pub(super) fn texts_at<'a>(value: &'a Value, path: &str) -> Vec<(String, &'a str)> {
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
