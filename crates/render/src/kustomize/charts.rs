//! A kustomization's `helmCharts`. ksync runs Helm itself, because Kustomize would download them and cannot be confined then.

use ksync_api::{Failure, Helm, Render, reason};
use ksync_manifest::Manifest;
use ksync_source::{ChartArchive, Entry, EntryKind, Remote, join_path};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::references::{fields, is_named, texts_at};
use super::walk::{Visit, Walk};
use crate::load::Loader;
use crate::{Request, Result, ValuesText, at, helm, render_failed};

/// Kustomize leaves the namespace of an object with this annotation to Helm.
pub(super) const MARK: &str = "internal.config.kubernetes.io/helm-generated";

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
struct Settings {
    name: String,
    version: String,
    repo: String,
    release_name: Option<String>,
    name_template: Option<String>,
    namespace: Option<String>,
    values_file: Option<String>,
    additional_values_files: Vec<String>,
    values_inline: Option<Map<String, Value>>,
    values_merge: Precedence,
    #[serde(rename = "includeCRDs", alias = "includeCrds", alias = "includeCRDS")]
    include_crds: bool,
    skip_hooks: bool,
    skip_tests: bool,
    api_versions: Vec<String>,
    kube_version: Option<String>,
    devel: bool,
    #[serde(rename = "debug")]
    _debug: bool,
}

/// How `valuesInline` and the values file are combined.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Precedence {
    #[default]
    Override,
    Merge,
    Replace,
}

enum Chart {
    Committed(Entry),
    Pulled(ChartArchive),
}

/// Replaces the charts in `kustomization` by the folders that will hold their objects.
pub(super) fn take_out(
    walk: &mut Walk<'_>,
    kustomization: &mut Value,
    visit: &Visit,
    place: &dyn Fn(&str) -> String,
) -> Result<()> {
    let listed = |name| {
        fields(kustomization, name)
            .filter_map(|(key, charts)| Some((key.clone(), charts.as_array().filter(|all| !all.is_empty())?.clone())))
            .last()
    };
    if let Some((key, _)) = listed("helmChartInflationGenerator") {
        return Err(render_failed(format!(
            "{}: {key} is not supported. Write it as helmCharts",
            place(&format!("/{key}"))
        )));
    }
    let Some((key, charts)) = listed("helmCharts") else { return Ok(()) };
    if !walk.loader.request.render.fetch_remotes {
        let message = format!(
            "{}: {key} needs {}. Set it, or give the chart an Application of its own",
            place(&format!("/{key}")),
            walk.loader.request.fetch_setting()
        );
        return Err(Failure::new(reason::PATH_REFUSED, message));
    }
    let home = texts_at(kustomization, "helmGlobals/chartHome").pop().map_or("charts", |(_, home)| home).to_owned();
    let mut resources =
        fields(kustomization, "resources").filter_map(|(_, all)| all.as_array()).last().cloned().unwrap_or_default();
    for (index, mut chart) in charts.into_iter().enumerate() {
        let (place, folder) = (place(&format!("/{key}/{index}")), format!(".ksync-chart-{index}"));
        chart.as_object_mut().into_iter().for_each(|entries| entries.retain(|_, value| !value.is_null()));
        let settings =
            serde_json::from_value(chart).map_err(|error| render_failed(format!("{place}: in {key}, {error}")))?;
        let found = inputs_of(walk, settings, visit, (&home, &place));
        let Some(inputs) = walk.unless_unfetched(found)? else { continue };
        let path = walk.in_scratch(visit.root, &join_path(&visit.folder, &folder));
        if walk.inputs.charts.get(&path).is_some_and(|earlier| earlier.namespace() != inputs.namespace()) {
            return Err(render_failed(format!(
                "{place}: this chart is included for two namespaces. Give each an Application of its own"
            )));
        }
        walk.inputs.charts.insert(path, inputs);
        resources.push(folder.into());
    }
    if let Some(entries) = kustomization.as_object_mut() {
        entries.retain(|key, _| !["helmCharts", "helmGlobals", "resources"].iter().any(|name| is_named(key, name)));
        entries.insert("resources".to_owned(), resources.into());
    }
    Ok(())
}

fn inputs_of(walk: &Walk<'_>, settings: Settings, visit: &Visit, (home, place): (&str, &str)) -> Result<helm::Inputs> {
    let (outer, tree) = (walk.loader.request, &walk.inputs.roots[visit.root].tree);
    let Settings { name, version, repo, .. } = &settings;
    let pulled_to = if version.is_empty() || repo.is_empty() { String::new() } else { format!("{name}-{version}/") };
    let path = join_path(&join_path(&visit.folder, home), &format!("{pulled_to}{name}"));
    let folder =
        tree.find(&path).map_err(|failure| at(place, failure))?.filter(|found| found.kind == EntryKind::Folder);
    let chart = match folder {
        Some(folder) => Chart::Committed(folder),
        None if repo.is_empty() => {
            return Err(Failure::new(
                reason::PATH_NOT_FOUND,
                format!("{place}: there is no chart at {path}. Commit it, or set repo"),
            ));
        }
        None => {
            let version = if !version.is_empty() {
                version
            } else if settings.devel {
                ">0.0.0-0"
            } else {
                "*"
            };
            let remote = Remote::Chart { repository: repo.clone(), name: name.clone(), version: version.to_owned() };
            Chart::Pulled(outer.remote(&remote, place)?.chart()?)
        }
    };

    let mut values_from = Vec::new();
    let read = |written: &String| -> Result<ValuesText> {
        let (name, text) = if super::remotes::is_remote(written) {
            let fetched = outer.remote(&Remote::File { url: written.clone() }, place)?;
            let (name, tree) = (fetched.pin.url.clone(), fetched.files()?);
            (name, tree.read(&tree.file(Remote::FILE_NAME)?)?)
        } else {
            let file = tree.file(&join_path(&visit.folder, written)).map_err(|failure| at(place, failure))?;
            (file.path.clone(), tree.read(&file)?)
        };
        Ok(ValuesText { name, text, ..ValuesText::default() })
    };
    let mut file = settings.values_file.as_ref().map(&read).transpose()?;
    if let Some(inline) = settings.values_inline.clone().filter(|inline| !inline.is_empty()) {
        let mut inline = Value::from(inline);
        if !matches!(settings.values_merge, Precedence::Replace) {
            drop_nulls(&mut inline);
        }
        let inline =
            ValuesText { name: place.to_owned(), text: helm::yaml_safe_json(&inline).into(), ..ValuesText::default() };
        values_from.extend(match settings.values_merge {
            Precedence::Override => [file.take(), Some(inline)],
            Precedence::Replace => [file.take().and(None), Some(inline)],
            Precedence::Merge if file.is_some() => [Some(inline), file.take()],
            Precedence::Merge => {
                let text = match &chart {
                    Chart::Pulled(archive) => helm::defaults_of(walk.loader, archive)?,
                    Chart::Committed(_) => tree.read(&tree.file(&join_path(&path, "values.yaml"))?)?,
                };
                [Some(inline), Some(ValuesText { name: format!("{name}/values.yaml"), text, ..ValuesText::default() })]
            }
        });
    }
    let additional = settings.additional_values_files.iter().map(&read).collect::<Result<Vec<_>>>()?;

    let release_name =
        settings.name_template.clone().or(settings.release_name.clone()).unwrap_or_else(|| "release-name".to_owned());
    let helm = Helm { release_name: Some(release_name), skip_crds: !settings.include_crds, ..Helm::default() };
    let request = Request {
        tree: Some(tree.clone()),
        render: Render { helm: Some(helm), fetch_remotes: true, ..Render::default() },
        namespace: settings.namespace.clone().or(visit.namespace.clone()).unwrap_or_else(|| "default".to_owned()),
        values_from: values_from.into_iter().flatten().chain(file).chain(additional).collect(),
        release: None,
        ..outer.clone()
    };
    let loader = Loader { request: &request, ..walk.loader };
    let mut inputs = match &chart {
        Chart::Pulled(archive) => helm::Inputs::of_archive(loader, archive)?,
        Chart::Committed(folder) => helm::Inputs::of_folder(loader, tree, folder)?,
    };
    inputs.inflation = Some(settings.flags());
    Ok(inputs)
}

impl Settings {
    fn flags(&self) -> Vec<String> {
        let switches = [(self.skip_hooks, "--no-hooks"), (self.skip_tests, "--skip-tests")];
        let switches = switches.into_iter().filter(|(is_on, _)| *is_on).map(|(_, flag)| flag.to_owned());
        let versions = self.api_versions.iter().map(|version| format!("--api-versions={version}"));
        switches
            .chain(versions)
            .chain(self.kube_version.iter().map(|version| format!("--kube-version={version}")))
            .collect()
    }
}

/// Kustomize's merge drops them, so the chart's default stays.
fn drop_nulls(value: &mut Value) {
    if let Value::Object(entries) = value {
        entries.retain(|_, entry| !entry.is_null());
        entries.values_mut().for_each(drop_nulls);
    }
}

pub(super) fn marked(mut manifests: Vec<Manifest>) -> Vec<Manifest> {
    manifests.iter_mut().for_each(|manifest| manifest.object.set(&["metadata", "annotations", MARK], "true"));
    manifests
}
