//! The git generator: one element for each matching folder, or for each entry of each matching file.

use glob::{MatchOptions, Pattern};
use ksync_api::Failure;
use ksync_manifest::read_documents;
use serde_json::{Value, json};

use crate::element::{Element, flattened, merged, normalized};
use crate::generators::invalid;
use crate::settings::{Git, PathPattern};
use crate::template::Engine;
use crate::world::GitPaths;

const MOST_FILES: usize = 10_000;

pub(crate) fn elements(engine: &Engine<'_>, git: &Git) -> Result<Vec<Element>, Failure> {
    if git.directories.is_empty() == git.files.is_empty() {
        return Err(invalid("set either directories or files"));
    }
    let repository = &git.repository_ref.name;
    let GitPaths { commit, mut folders, files } = engine.world.paths(repository, git.revision.as_deref())?;
    let element = |label: String, own: &Value, folder: &str, file: Option<&str>| Element {
        parameters: merged(
            &if engine.is_go { own.clone() } else { flattened(own) },
            &path_parameters(engine, git, folder, file),
        ),
        trusted: path_parameters(engine, git, "", file.map(|_| "")),
        repository: Some(repository.clone()),
        ..Element::trusted(label, Value::Null)
    };
    if git.files.is_empty() {
        folders.retain(|folder| !folder.split('/').any(|name| name.starts_with('.')));
        let folders = matching(&git.directories, folders, false)?;
        return Ok(folders.iter().map(|folder| element(folder.clone(), &json!({}), folder, None)).collect());
    }
    let (files, mut all) = (matching(&git.files, files, true)?, Vec::new());
    if files.len() > MOST_FILES {
        return Err(invalid(format!("more than {MOST_FILES} files match. Narrow the patterns")));
    }
    for (path, content) in files.iter().zip(engine.world.files(repository, &commit, files.clone())?) {
        let first = read_documents(path, &content).map_err(invalid)?.into_iter().next().map(|document| document.value);
        let (folder, file) = path.rsplit_once('/').unwrap_or((".", path));
        let entries = match first.unwrap_or_default() {
            Value::Null => vec![(path.clone(), json!({}))],
            Value::Array(items) => {
                items.into_iter().enumerate().map(|(at, item)| (format!("{path}[{at}]"), item)).collect()
            }
            other => vec![(path.clone(), other)],
        };
        for (label, entry) in entries {
            if !entry.is_object() {
                return Err(invalid(format!("{label} must be a map of parameters")));
            }
            all.push(element(label, &entry, folder, Some(file)));
        }
    }
    Ok(all)
}

/// As in Argo CD, a star stays within one name for folders, and crosses slashes for files.
fn matching(patterns: &[PathPattern], mut paths: Vec<String>, are_files: bool) -> Result<Vec<String>, Failure> {
    let mut compiled = Vec::new();
    for PathPattern { path, exclude } in patterns {
        let text = path.trim_start_matches("./").trim_matches('/');
        // Two stars within a name mean what one does.
        let names = text
            .split('/')
            .map(|name| if name == "**" && are_files { name.to_owned() } else { name.replace("**", "*") });
        let pattern = Pattern::new(&names.collect::<Vec<_>>().join("/"));
        compiled
            .push((pattern.map_err(|error| invalid(format!("{path:?} is not a pattern: {}", error.msg)))?, *exclude));
    }
    let options = MatchOptions { require_literal_separator: !are_files, ..MatchOptions::new() };
    let is_named = |path: &str, excludes: bool| {
        compiled.iter().any(|(pattern, exclude)| *exclude == excludes && pattern.matches_with(path, options))
    };
    paths.retain(|path| is_named(path, false) && !is_named(path, true));
    paths.sort();
    Ok(paths)
}

fn path_parameters(engine: &Engine<'_>, git: &Git, folder: &str, file: Option<&str>) -> Value {
    let (basename, prefix) = (folder.rsplit('/').next().unwrap_or_default(), &git.path_param_prefix);
    let mut path = json!({"basename": basename, "basenameNormalized": normalized(basename)});
    if let Some(file) = file {
        (path["filename"], path["filenameNormalized"]) = (file.into(), normalized(file).into());
    }
    if engine.is_go {
        (path["path"], path["segments"]) = (folder.into(), folder.split('/').collect());
        return if prefix.is_empty() { json!({"path": path}) } else { json!({prefix: {"path": path}}) };
    }
    let name = if prefix.is_empty() { "path".to_owned() } else { format!("{prefix}.path") };
    let mut flat = flattened(&json!({&name: path}));
    folder.split('/').enumerate().for_each(|(at, segment)| flat[format!("{name}[{at}]")] = segment.into());
    flat[name] = folder.into();
    flat
}
