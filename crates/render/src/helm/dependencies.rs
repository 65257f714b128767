//! Adds to a chart's folder the dependencies that it does not hold, as `helm dependency build` would.

use ksync_api::{Failure, VersionRange, reason};
use ksync_manifest::{Document, read_documents_within};
use ksync_source::{ChartArchive, Entry, Remote, Tree, join_path};
use serde_json::Value;

use super::files;
use super::scan::Features;
use crate::load::Loader;
use crate::{Result, at, render_failed};

const MAX_FOLDERS: usize = 200;
/// Charts of API version 1 have the second pair.
const LISTS: [(&str, &str); 2] = [("Chart.yaml", "Chart.lock"), ("requirements.yaml", "requirements.lock")];

type Files = Vec<(String, Entry)>;

#[derive(Default)]
pub(super) struct Dependencies {
    /// By their path in the chart.
    pub(super) archives: Vec<(String, ChartArchive)>,
    /// For those from `file://`: the start of their paths in Helm's output, and their folder in the repository.
    folders: Vec<(String, String)>,
}

struct Dependency<'a> {
    name: &'a str,
    alias: &'a str,
    repository: &'a str,
    version: String,
    place: String,
}

impl Dependencies {
    pub(super) fn origin_of(&self, inside: &str) -> Option<String> {
        self.folders.iter().rev().find_map(|(start, folder)| Some(join_path(folder, inside.strip_prefix(start)?)))
    }

    /// Adds the files of local ones to `files`, and gives the features of all. Like Helm, it leaves their own dependencies alone.
    pub(super) fn add_missing(
        &mut self,
        loader: Loader<'_>,
        tree: &Tree,
        folder: &Entry,
        files: &mut Files,
    ) -> Result<Features> {
        let read = |name: &str| -> Result<Option<Document>> {
            let Some(file) = tree.find(&join_path(&folder.path, name))? else { return Ok(None) };
            Ok(read_documents_within(&file.path, &tree.read(&file)?, loader.budget).map_err(render_failed)?.pop())
        };
        let (mut features, mut pending, mut present) = (Features::default(), None, present_in(loader, tree, files)?);
        for (list_name, lock_name) in LISTS {
            let Some(list) = read(list_name)?.filter(|list| list.value["dependencies"].is_array()) else { continue };
            let lock = read(lock_name)?;
            let listed =
                list.value["dependencies"].as_array().into_iter().flatten().enumerate().map(|(index, entry)| {
                    let place = format!(
                        "{}:{}",
                        join_path(&folder.path, list_name),
                        list.line_of(&format!("/dependencies/{index}"))
                    );
                    (index, Dependency::of(entry, place))
                });
            let listed: Vec<_> = listed.filter(|(_, dependency)| !dependency.repository.is_empty()).collect();
            let is_met = |(index, wanted): &(usize, Dependency<'_>), chart: &Committed| {
                let version = wanted
                    .locked(lock.as_ref(), *index, lock_name)
                    .map_or(wanted.version.clone(), |locked| locked.version);
                let fits =
                    version.parse::<VersionRange>().is_ok_and(|range| range.highest([&*chart.version]).is_some());
                // Helm replaces an archive of another version, and never a folder.
                wanted.name == chart.name && (fits || !chart.path.ends_with(".tgz"))
            };
            let is_outdated = |chart: &mut Committed| {
                listed.iter().any(|(_, wanted)| wanted.name == chart.name)
                    && !listed.iter().any(|wanted| is_met(wanted, chart))
            };
            for outdated in present.extract_if(.., is_outdated) {
                files.retain(|(path, _)| *path != outdated.path);
            }
            for (index, dependency) in listed.iter().filter(|wanted| !present.iter().any(|chart| is_met(wanted, chart)))
            {
                let added = match dependency.repository.strip_prefix("file://") {
                    Some(path) => self.add_folder(loader, tree, &join_path(&folder.path, path), dependency, files),
                    None => dependency
                        .locked(lock.as_ref(), *index, lock_name)
                        .and_then(|one| self.add_archive(loader, &one)),
                };
                match added {
                    // The others are asked for too, so that all are fetched at once.
                    Err(failure) if failure.reason == reason::FETCH_PENDING => pending = Some(failure),
                    added => features = features | added?,
                }
            }
        }

        pending.map_or(Ok(features), Err)
    }

    fn add_archive(&mut self, loader: Loader<'_>, dependency: &Dependency<'_>) -> Result<Features> {
        let Dependency { name, repository, version, place, .. } = dependency;
        if repository.starts_with('@') || repository.starts_with("alias:") {
            let advice = "Write its address, or commit Chart.lock";
            return Err(render_failed(format!(
                "{place}: {repository} is a name that only your own Helm knows. {advice}"
            )));
        }
        let remote =
            Remote::Chart { repository: (*repository).to_owned(), name: (*name).to_owned(), version: version.clone() };
        let archive = loader.request.remote(&remote, place)?.chart()?;
        let (path, features) =
            (format!("charts/{}", archive.name.replace('/', "-")), loader.renderer.charts.features_of(&archive)?);
        if self.archives.iter().all(|(other, _)| *other != path) {
            self.archives.push((path, archive));
        }
        Ok(features)
    }

    fn add_folder(
        &mut self,
        loader: Loader<'_>,
        tree: &Tree,
        path: &str,
        Dependency { name, alias, place, .. }: &Dependency<'_>,
        files: &mut Files,
    ) -> Result<Features> {
        let chart = tree.find(&join_path(path, "Chart.yaml")).map_err(|failure| at(place, failure))?;
        let Some(folder) = chart.and(tree.find(path)?) else {
            return Err(Failure::new(
                reason::PATH_NOT_FOUND,
                format!("{place}: there is no chart at {path}. Check the path"),
            ));
        };
        if self.folders.len() >= MAX_FOLDERS {
            return Err(render_failed(format!(
                "{place}: the chart has more than {MAX_FOLDERS} local dependencies. Split it"
            )));
        } else if name.contains('/') || matches!(*name, "" | "." | "..") {
            return Err(render_failed(format!("{place}: {name:?} is not a chart's name")));
        }
        let inside = format!("charts/{name}/");
        self.folders.push((format!("charts/{alias}/"), folder.path.clone()));
        if files.iter().any(|(path, _)| path.starts_with(&inside)) {
            return Ok(Features::default());
        }
        let (own, features) = files::find(tree, &folder, Features::default(), &loader.renderer.charts)?;
        files.extend(own.into_iter().map(|(path, file)| (format!("{inside}{path}"), file)));
        Ok(features)
    }
}

impl<'a> Dependency<'a> {
    fn of(entry: &'a Value, place: String) -> Self {
        let text = |key: &str| entry[key].as_str().unwrap_or_default().trim();
        let version = match &entry["version"] {
            Value::Number(number) => number.to_string(),
            _ => Some(text("version")).filter(|version| !version.is_empty()).unwrap_or("*").to_owned(),
        };
        let alias = Some(text("alias")).filter(|alias| !alias.is_empty()).unwrap_or(text("name"));
        Self { name: text("name"), alias, repository: text("repository"), version, place }
    }

    /// With the version that the lock file has chosen, if there is one.
    fn locked(&self, lock: Option<&'a Document>, index: usize, lock_name: &str) -> Result<Self> {
        let own = Self { version: self.version.clone(), place: self.place.clone(), ..*self };
        let Some(entries) = lock.and_then(|lock| lock.value["dependencies"].as_array()) else { return Ok(own) };
        let range = self
            .version
            .parse::<VersionRange>()
            .map_err(|problem| render_failed(format!("{}: {problem}", self.place)))?;
        let is_alias = !self.repository.contains("://");
        let fits = |one: &Self| {
            let is_same_place =
                is_alias || one.repository.trim_end_matches('/') == self.repository.trim_end_matches('/');
            one.name == self.name && is_same_place && range.highest([&*one.version]).is_some()
        };
        // One chart may be listed twice, under two aliases.
        let mut candidates =
            entries.get(index).into_iter().chain(entries).map(|entry| Self::of(entry, self.place.clone()));
        candidates.find(fits).ok_or_else(|| {
            let advice = "Run `helm dependency update`, and commit it";
            render_failed(format!(
                "{}: {lock_name} has no {} {} from that repository. {advice}",
                self.place, self.name, self.version
            ))
        })
    }
}

/// A chart in `charts/`.
struct Committed {
    path: String,
    name: String,
    version: String,
}

fn present_in(loader: Loader<'_>, tree: &Tree, files: &Files) -> Result<Vec<Committed>> {
    let mut charts = Vec::new();
    for (path, file) in files {
        let description = match path.strip_prefix("charts/") {
            Some(rest) if rest.split_once('/').is_some_and(|(_, name)| name == "Chart.yaml") => Some(tree.read(file)?),
            Some(rest) if rest.ends_with(".tgz") && !rest.contains('/') => {
                super::archive::own_file(&tree.read(file)?, "Chart.yaml").map_err(render_failed)?
            }
            _ => None,
        };
        let documents =
            loader.budget.briefly(|| read_documents_within(path, &description.unwrap_or_default(), loader.budget));
        charts.extend(documents.iter().flatten().map(|document| {
            let Dependency { name, version, .. } = Dependency::of(&document.value, String::new());
            Committed { path: path.clone(), name: name.to_owned(), version }
        }));
    }
    Ok(charts)
}
