//! An Argo CD Application's `source` or `sources`.

use ksync_api::Tool;
use ksync_source::{join_path, remote_identity};
use serde_json::{Value, json};

use super::render::{self, Context, chart_version};
use super::repository;
use crate::batch::Batch;
use crate::draft::{Draft, put};
use crate::field::Field;
use crate::input::{Input, Kind};
use crate::options::Parent;
use crate::report::Note;
use crate::report::Severity::{Essential, Info};

pub(super) fn all(input: &Input) -> Vec<Field<'_>> {
    let (single, several) = (input.spec().get("source"), input.spec().get("sources").items());
    if several.is_empty() { Vec::from_iter(Some(single).filter(|single| single.value.is_object())) } else { several }
}

fn folder_of(source: &Field) -> String {
    join_path("", source.get("path").text().unwrap_or_default().trim_start_matches('/'))
}

/// Whether it deploys the parent's own folder with the parent's name, or with no settings that would make it another.
pub(super) fn is_parents(batch: &Batch, input: &Input, parent: &Parent) -> bool {
    let own = parent.repository.as_ref().and_then(|name| batch.options.repository(name));
    let [source] = &all(input)[..] else { return false };
    let is_same_url = own
        .zip(source.value["repoURL"].as_str())
        .is_some_and(|(own, url)| remote_identity(own.spec.url()) == remote_identity(url));
    let old_name = parent.render.converted_from.as_ref().and_then(|from| from.name.as_ref()).unwrap_or(&parent.name);
    let is_plain = ["helm", "kustomize", "plugin"].iter().all(|key| render::sets_nothing(&source.value[key]))
        && parent.render.helm.is_none();
    // A parent that a person has written may just lack these, and is told so.
    let is_converted = parent.render.converted_from.as_ref().is_some_and(|from| from.inherited.is_some());
    let is_plain = is_plain && (!is_converted || reads_like(source, parent) && places_like_parent(batch, input));
    folder_of(source) == join_path("", parent.path.trim_start_matches('/'))
        && source.value["chart"].is_null()
        && (input.name == *old_name
            || (is_same_url && is_plain && super::destination::is_home(&input.spec().get("destination"))))
}

/// Whether the parent reads the same files of the folder.
pub(super) fn reads_like(source: &Field, parent: &Parent) -> bool {
    let (theirs, own) = (&source.value["directory"], &parent.render.directory);
    let pattern = |key: &str| theirs[key].as_str().filter(|text| !text.is_empty());
    let recurses = own.recurse.unwrap_or(!parent.render.is_converted_from(Tool::Argocd));
    (pattern("include"), pattern("exclude")) == (own.include.as_deref(), own.exclude.as_deref())
        && (recurses || theirs["recurse"] != true)
}

/// Whether the parent puts the objects that name no namespace into the same one.
pub(super) fn places_like_parent(batch: &Batch, input: &Input) -> bool {
    let is_unplaced =
        |one: &Input| matches!(one.kind, Kind::Foreign | Kind::Secret) && one.object.namespace().is_empty();
    let namespace = input.object["spec"]["destination"]["namespace"].as_str().filter(|name| !name.is_empty());
    namespace.is_none() || namespace == batch.options.namespace.as_deref() || !batch.inputs.iter().any(is_unplaced)
}

/// `patch` comes last in each source.
pub(super) fn convert(batch: &mut Batch, input: &Input, draft: &mut Draft, patch: Option<Value>) -> Result<(), Note> {
    let (spec, all) = (input.spec(), all(input));
    if !spec.get("sources").items().is_empty() {
        spec.get("source").leave_out(Info, "Argo CD ignores it too, in favour of sources");
    }
    let deploys =
        |source: &&Field| !source.get("ref").is_set() || source.get("path").is_set() || source.get("chart").is_set();
    let mut converted = Vec::new();
    for source in all.iter().filter(deploys) {
        let mut one = convert_one(batch, input, (source, &all), draft.namespace())?;
        put(&mut one, "render.convertedFrom", draft.0["spec"]["source"]["render"]["convertedFrom"].clone());
        put(&mut one, "render.convertedFrom.name", (draft.name() != input.name).then_some(&*input.name));
        let has_text = source.get("helm.values").is_set() && !source.value["helm"]["valuesObject"].is_object();
        put(&mut one, "render.convertedFrom.hasValuesText", has_text && source.value["chart"].is_null());
        let mut patches = one["render"]["kustomize"]["patches"].as_array().cloned().unwrap_or_default();
        patches.extend(patch.clone());
        put(&mut one, "render.kustomize.patches", patches);
        converted.push(one);
    }
    // One that no values file names does nothing in Argo CD either.
    for source in all.iter().filter(|source| source.get("ref").text().is_some()) {
        source.take_all(&["repoURL", "targetRevision"]);
    }
    let mut converted = converted.into_iter();
    draft.set("source", converted.next().ok_or_else(|| spec.get("source").refuse("it has no source"))?);
    draft.set("additionalSources", converted.collect::<Value>());
    Ok(())
}

fn convert_one(batch: &mut Batch, input: &Input, (source, all): (&Field, &[Field]), home: &str) -> Result<Value, Note> {
    let files = source.get("helm.valueFiles").value.as_array().map_or(&[][..], Vec::as_slice);
    let prefix = |other: &Field| other.value["ref"].as_str().map(|name| format!("${name}/"));
    let is_named = |other: &&Field| {
        prefix(other).is_some_and(|prefix| files.iter().filter_map(Value::as_str).any(|file| file.starts_with(&prefix)))
    };
    let (mut converted, chart) = (json!({}), source.get("chart").text());
    // The source with the files, whose name in `ref` makes `$NAME/` the root of the Repository.
    let with_files = if chart.is_some() { all.iter().find(is_named) } else { Some(source) };
    if let Some(with_files) = with_files {
        let (name, revision) =
            repository::with_files(batch, &with_files.get("repoURL"), &with_files.get("targetRevision"), home)?;
        put(&mut converted, "repositoryRef.name", name);
        put(&mut converted, "revision", revision);
    }
    let is_same = |other: &&Field| {
        let place = |one: &Field| {
            (
                one.value["repoURL"].as_str().map(remote_identity),
                one.value["targetRevision"].as_str().unwrap_or("HEAD").to_owned(),
            )
        };
        with_files.is_some_and(|own| place(own) == place(other))
    };
    let folder = chart.is_none().then(|| folder_of(source));
    let context = Context {
        input,
        folder: folder.as_deref(),
        roots: all.iter().filter(is_same).filter_map(prefix).collect(),
        drops_empty_blocks: input.spec().get("sources").items().is_empty(),
    };
    put(&mut converted, "render", render::convert(source, &context)?);
    put(&mut converted, "path", folder.as_deref());
    match chart {
        Some(name) => {
            let mut chart = repository::with_chart(batch, &source.get("repoURL"), home)?;
            chart["name"] = name.into();
            chart_version(&source.get("targetRevision"), &mut chart);
            put(&mut converted, "render.helm.chart", chart);
            // Argo CD ignores it too.
            source.get("path").take();
        }
        None => put(&mut converted, "render.fetchRemotes", true),
    }
    if input.object["status"]["sourceType"] == "Plugin" && !source.get("plugin").is_set() {
        source
            .get("path")
            .note(Essential, "a plugin renders it in Argo CD; allow one in --programs, and set render.plugin");
    }
    Ok(converted)
}
