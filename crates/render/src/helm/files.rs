//! Which files of a chart's folder its output can depend on.

use std::collections::BTreeSet;

use glob::{MatchOptions, Pattern};
use ksync_api::{Failure, reason};
use ksync_source::{Entry, EntryKind, Tree, join_path};

use super::scan::{Features, files_named};
use super::values::Values;
use super::{ChartCache, archive};
use crate::Result;
use crate::files::files_under;

const IGNORE_FILE: &str = ".helmignore";
const SETTINGS: [&str; 7] = [
    "Chart.yaml",
    "Chart.lock",
    "values.yaml",
    "values.schema.json",
    "requirements.yaml",
    "requirements.lock",
    IGNORE_FILE,
];

/// The files with their paths in the chart, and the features of chart and values together.
///
/// A README, or the values file of another environment, counts only if a template uses `.Files`.
pub(super) fn find(
    tree: &Tree,
    folder: &Entry,
    values: Features,
    cache: &ChartCache,
) -> Result<(Vec<(String, Entry)>, Features)> {
    if tree.find(&join_path(&folder.path, "Chart.yaml"))?.is_none() {
        let message = format!("./{} has no Chart.yaml. Point spec.source.path at the chart's folder", folder.path);
        return Err(Failure::new(reason::PATH_NOT_FOUND, message));
    }
    let ignore_file = tree.find(&join_path(&folder.path, IGNORE_FILE))?.filter(|file| file.kind == EntryKind::File);
    let rules = ignore_file.map(|file| tree.read(&file)).transpose()?.unwrap_or_default();
    let rules = String::from_utf8_lossy(&rules);

    let collect = |everything: bool| {
        let wanted = |path: &str, kind| {
            path == IGNORE_FILE || ((everything || is_read_by_helm(path, kind)) && !is_ignored(&rules, path, kind))
        };
        let files = files_under(tree, folder, &wanted)?;
        let features = files.iter().try_fold(values, |features, (path, file)| {
            features_of(tree, path, file, cache).map(|found| features | found)
        })?;
        Ok((files, features))
    };
    let (files, features) = collect(false)?;
    if features.has(Features::FILES) { collect(true) } else { Ok((files, features)) }
}

fn features_of(tree: &Tree, path: &str, file: &Entry, cache: &ChartCache) -> Result<Features> {
    match archive::is_archive(path) {
        true => cache.features(&format!("archive {}", file.id), || archive::features(&file.path, &tree.read(file)?)),
        false => cache.features(&file.id, || Ok(Features::of(&tree.read(file)?))),
    }
}

/// The paths of the files that neither Helm reads nor `.Files` names. Empty if a template computes a name.
pub(super) fn unused(
    tree: &Tree,
    files: &[(String, Entry)],
    values: &Values,
    cache: &ChartCache,
) -> Result<BTreeSet<String>> {
    let (mut used, mut unused): (Vec<_>, Vec<_>) =
        files.iter().partition(|(path, _)| is_read_by_helm(path, EntryKind::File));
    let mut templates = if unused.is_empty() { Vec::new() } else { values.texts() };
    // A named file may name more, through `tpl`.
    while !unused.is_empty() && !used.is_empty() {
        for (path, file) in used {
            match features_of(tree, path, file, cache)?.has(Features::FILES) {
                true if archive::is_archive(path) => {
                    templates.extend(archive::files(&tree.read(file)?)?.into_iter().map(|(_, content)| content));
                }
                true => templates.push(tree.read(file)?),
                false => {}
            }
        }
        let names: Option<Vec<_>> = templates.drain(..).map(|template| files_named(&template)).collect();
        let Some(names) = names else { return Ok(BTreeSet::new()) };
        let names: BTreeSet<_> = names.into_iter().flatten().collect();
        (used, unused) = unused.into_iter().partition(|(path, _)| names.contains(in_own_chart(path)));
    }
    Ok(unused.into_iter().map(|(path, _)| path.clone()).collect())
}

/// A path as the subchart that holds it sees it.
pub(super) fn in_own_chart(path: &str) -> &str {
    path.strip_prefix("charts/").and_then(|rest| rest.split_once('/')).map_or(path, |(_, inner)| in_own_chart(inner))
}

fn is_read_by_helm(path: &str, kind: EntryKind) -> bool {
    match path.split_once('/') {
        Some(("templates" | "crds", _)) => true,
        Some(("charts", rest)) => rest.split_once('/').is_none_or(|(_, inner)| is_read_by_helm(inner, kind)),
        Some(_) => false,
        None if kind == EntryKind::Folder => matches!(path, "templates" | "crds" | "charts"),
        None => SETTINGS.contains(&path),
    }
}

/// Whether `.helmignore` certainly excludes a path. Helm applies the file too, so in doubt the answer is no.
fn is_ignored(rules: &str, path: &str, kind: EntryKind) -> bool {
    let rules = rules.lines().map(str::trim).filter(|rule| !rule.is_empty() && !rule.starts_with('#'));
    let applies = |rule: &str| {
        let pattern = rule.trim_end_matches('/');
        let subject = if pattern.contains('/') { path } else { path.rsplit('/').next().unwrap_or(path) };
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let matches =
            Pattern::new(pattern.trim_start_matches('/')).is_ok_and(|glob| glob.matches_with(subject, options));
        // Applying more kinds of rule would change the input key of deployed charts, and so their random passwords.
        let is_simple = !rule.contains(['[', '\\', '?']) && rule.matches('*').count() <= 1;
        is_simple && matches && (pattern == rule || kind == EntryKind::Folder)
    };
    !rules.clone().any(|rule| rule.starts_with('!')) && rules.clone().any(applies)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_ignored_only_if_helm_certainly_ignores_it() {
        for (rules, path, expected) in [
            ("# notes\n*.bak", "conf/.a.bak", true),
            ("/conf/*", "conf/a", true),
            ("conf/*", "conf/deep/a", false),
            ("conf/", "conf", false),
            ("*.BAK", "a.bak", false),
            ("{a,b}", "a", false),
            ("[!a]", "b", false),
            ("*.bak\n!a.bak", "a.bak", false),
        ] {
            assert_eq!(is_ignored(rules, path, EntryKind::File), expected, "{rules} {path}");
        }
        assert!(is_ignored("conf/", "deep/conf", EntryKind::Folder));
    }
}
