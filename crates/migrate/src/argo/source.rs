//! An Argo CD Application's `source` or `sources`.

use ksync_manifest::read_documents;
use ksync_source::join_path;
use serde_json::{Value, json};

use super::parameters;
use crate::Note;
use crate::Severity::{ActionNeeded, Info};
use crate::draft::{Batch, Draft, chart_repository, chart_version};
use crate::input::{Field, Input};

pub(super) fn convert(batch: &mut Batch, input: &Input, draft: &mut Draft) -> Result<(), Note> {
    let (at, source, others) = choose(&input.spec())?;
    if source.get("plugin").is_set() {
        return Err(source
            .get("plugin")
            .refuse("plugins are not converted; allow it in --programs, and set render.plugin"));
    }
    // The source in git, whose name in `ref` makes `$NAME/` the root of the Application's Repository.
    let git = match source.get("chart").text() {
        Some(name) => {
            let last = input.status()["history"].as_array().and_then(|history| history.last()).unwrap_or(&Value::Null);
            chart(&source, name, last["revisions"].get(at).unwrap_or(&last["revision"]), draft)?;
            others.first()
        }
        None => Some(&source),
    };
    let mut roots = Vec::new();
    if let Some(git) = git {
        repository(batch, git, draft)?;
        let same = |other: &&Field| ["repoURL", "targetRevision"].iter().all(|key| other.value[key] == git.value[key]);
        for other in others.iter().chain([&source]).filter(same) {
            other.get("repoURL").take();
            other.get("targetRevision").take();
            roots.extend(other.get("ref").text().map(|name| format!("${name}/")));
        }
    }
    let folder = (!source.get("chart").is_set()).then(|| join_path("", source.get("path").text().unwrap_or_default()));
    draft.set("source.path", folder.as_deref());
    renderer(input, &source, draft);
    helm(input, &source.get("helm"), folder.as_deref(), &roots, draft)
}

/// The one source that deploys something with its index, and those that only hold values files.
fn choose<'a>(spec: &Field<'a>) -> Result<(usize, Field<'a>, Vec<Field<'a>>), Note> {
    let (single, several) = (spec.get("source"), spec.get("sources"));
    if several.items().is_empty() {
        return if single.value.is_object() {
            Ok((0, single, Vec::new()))
        } else {
            Err(single.refuse("it has no source"))
        };
    }
    single.leave_out(Info, "Argo CD ignores it too, in favour of sources");
    let deploys =
        |source: &Field| !source.get("ref").is_set() || source.get("path").is_set() || source.get("chart").is_set();
    let (mut deploying, others): (Vec<_>, Vec<_>) =
        several.items().into_iter().enumerate().partition(|(_, source)| deploys(source));
    match (deploying.pop(), deploying.is_empty()) {
        (Some((at, source)), true) => Ok((at, source, others.into_iter().map(|(_, other)| other).collect())),
        _ => Err(several
            .refuse("several sources are not converted; convert the first, and add the others as additionalSources")),
    }
}

fn repository(batch: &mut Batch, source: &Field, draft: &mut Draft) -> Result<(), Note> {
    let (url, revision) = (source.get("repoURL"), source.get("targetRevision"));
    let name = batch.add_repository(batch.start_repository(draft.namespace(), None, &url)?);
    if url.value.as_str().is_some_and(|url| url.starts_with("http") || url.starts_with("git://")) {
        url.note(
            Info,
            format_args!("credentials are not carried over: if it is private, set git.auth on Repository {name}"),
        );
    } else {
        url.note(
            ActionNeeded,
            format_args!(
                "credentials are not carried over: set git.auth on Repository {name}, with a key and known_hosts"
            ),
        );
    }
    draft.set("source.repositoryRef.name", name);
    let wanted = revision.text().filter(|wanted| *wanted != "HEAD");
    if wanted.is_some_and(|wanted| wanted.contains(['*', '^', '~', '<', '>', '=', ' ']) || wanted.ends_with(".x")) {
        revision.note(
            ActionNeeded,
            "ranges are not converted: move this one from source.revision to git.semver of the Repository",
        );
    }
    draft.set("source.revision", wanted);
    Ok(())
}

fn chart(source: &Field, name: &str, deployed: &Value, draft: &mut Draft) -> Result<(), Note> {
    let field = source.get("repoURL");
    let url = field.text().ok_or_else(|| field.refuse("the chart has no repository"))?;
    // Argo CD writes a registry without a scheme.
    let url = chart_repository(&field, &if url.contains("://") { url.to_owned() } else { format!("oci://{url}") })?;
    field.note(Info, "credentials are not carried over: if it is private, set chart.secretRef");
    let version = chart_version(&source.get("targetRevision"), deployed);
    draft.set("source.render.helm.chart", json!({"repository": url, "name": name, "version": version}));
    Ok(())
}

fn renderer(input: &Input, source: &Field, draft: &mut Draft) {
    let types = [("directory", "yaml"), ("kustomize", "kustomize"), ("helm", "helm"), ("chart", "helm")];
    let chosen = types.into_iter().rfind(|(key, _)| source.get(key).is_set()).map(|(_, kind)| kind);
    draft.set("source.render.type", chosen);
    let jsonnet = source.get("directory.jsonnet");
    jsonnet.accept(json!({}));
    let detected = input.status()["sourceType"].as_str();
    let may_be_plain = chosen.map_or(detected.is_none_or(|detected| detected == "Directory"), |kind| kind == "yaml");
    if !source.get("directory.recurse").flag() && may_be_plain {
        source.get("path").note(
            ActionNeeded,
            "if this is a folder of plain manifests: Argo CD did not read its subfolders, so set render.directory.recurse to false",
        );
    }
    if detected == Some("Plugin") {
        source
            .get("path")
            .note(ActionNeeded, "a plugin renders it in Argo CD; allow it in --programs, and set render.plugin");
    }
}

fn helm(input: &Input, helm: &Field, folder: Option<&str>, roots: &[String], draft: &mut Draft) -> Result<(), Note> {
    let mut release = helm.get("releaseName").name();
    if draft.name() != input.name && release.is_none() {
        if helm.is_set() || folder.is_none() {
            release = Some(&input.name);
        } else {
            helm.note(ActionNeeded, format_args!("if this is a chart, set render.helm.releaseName to {}", input.name));
        }
    }
    draft.set("source.render.helm.releaseName", release);

    let mut files = Vec::new();
    for (at, file) in helm.get("valueFiles").items().iter().enumerate() {
        // A published chart's own values come first in any case.
        if !(at == 0 && folder.is_none() && file.accept("values.yaml")) {
            files.extend(file.take_with(|value| values_file(value.as_str()?, folder, roots)));
        }
    }
    draft.set("source.render.helm.valuesFiles", files);

    draft.set("source.render.helm.values", inline_values(helm)?);
    draft.set(
        "source.render.helm.parameters",
        Value::from_iter(helm.get("parameters").items().iter().filter_map(parameters::convert)),
    );
    draft.set("source.render.helm.skipCrds", helm.get("skipCrds").flag().then_some(true));
    draft
        .set("source.render.helm.ignoreMissingValuesFiles", helm.get("ignoreMissingValueFiles").flag().then_some(true));
    for key in ["skipSchemaValidation", "passCredentials"] {
        helm.get(key).accept(false);
    }
    // ksync runs no test hook either way, and nor does Argo CD.
    helm.get("skipTests").flag();
    helm.get("namespace").accept(input.spec().get("destination.namespace").value.clone());
    Ok(())
}

/// The file's path from the root of the Application's Repository, if it is one file there.
fn values_file(file: &str, folder: Option<&str>, roots: &[String]) -> Option<String> {
    let path = match (roots.iter().find_map(|root| file.strip_prefix(root)), file.strip_prefix('/')) {
        (Some(rest), _) => join_path("", rest),
        (None, Some(rest)) => folder.map(|_| join_path("", rest))?,
        (None, None) => join_path(folder?, file),
    };
    (!file.contains("://") && !path.contains(['$', '*', '?', '[', '{']) && !path.starts_with("../")).then_some(path)
}

fn inline_values(helm: &Field) -> Result<Value, Note> {
    let text = helm.get("values");
    if let Some(object) = helm.get("valuesObject").take_with(Value::as_object) {
        text.leave_out(Info, "Argo CD ignores it too, in favour of valuesObject");
        return Ok(object.clone().into());
    }
    let documents = read_documents("", text.text().unwrap_or_default().as_bytes());
    match &documents.map_err(|error| text.refuse(format_args!("in its line {}: {}", error.line, error.message)))?[..] {
        [] => Ok(json!({})),
        [document] if document.value.is_object() => Ok(document.value.clone()),
        _ => Err(text.refuse("it must be one YAML map")),
    }
}
