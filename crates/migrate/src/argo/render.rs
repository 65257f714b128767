//! The settings of Argo CD's renderers.

use std::sync::LazyLock;

use ksync_manifest::read_documents;
use ksync_source::join_path;
use regex::{Captures, Regex};
use serde_json::{Map, Value, json};

use crate::draft::{compact, is_blank, put};
use crate::field::Field;
use crate::input::Input;
use crate::report::Note;
use crate::report::Severity::{ActionNeeded, Essential, Info};

pub(super) struct Context<'a> {
    pub(super) input: &'a Input,
    /// `None` for a published chart.
    pub(super) folder: Option<&'a str>,
    /// Each `$NAME/` that stands for the root of the Repository.
    pub(super) roots: Vec<String>,
    /// Argo CD drops a block that sets nothing from `source`, but not from `sources`. Then it chooses no renderer.
    pub(super) drops_empty_blocks: bool,
}

pub(super) fn sets_nothing(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().all(sets_nothing),
        other => is_blank(other),
    }
}

pub(super) fn convert(source: &Field, context: &Context) -> Result<Value, Note> {
    let types = [("directory", "yaml"), ("kustomize", "kustomize"), ("helm", "helm"), ("chart", "helm")];
    let counts = |block: Field| block.is_set() && !(context.drops_empty_blocks && sets_nothing(block.value));
    let (kind, directory) =
        (types.into_iter().rfind(|(key, _)| counts(source.get(key))).map(|(_, kind)| kind), source.get("directory"));
    let jsonnet = jsonnet(&directory.get("jsonnet"), source, context);
    let mut render = compact([
        ("type", if jsonnet == json!({}) { kind.into() } else { "jsonnet".into() }),
        ("directory", directory.texts(&["include", "exclude"])),
        ("directory.recurse", directory.get("recurse").flag().into()),
        ("jsonnet", jsonnet),
        ("kustomize", kustomize(source, context)),
        ("helm", helm(source, context)?),
    ]);
    let plugin = source.get("plugin");
    if plugin.is_set() {
        let variables = plugin.get("env").items().into_iter().filter_map(|one| {
            let (name, value) = (
                one.get("name").text()?,
                expanded(&one.get("value"), source, context).filter(|text| !has_commit(text))?,
            );
            one.get("value").take();
            Some((name, value))
        });
        let variables: Value = variables.collect();
        put(
            &mut render,
            "plugin",
            plugin.get("name").name().map(|name| compact([("name", name.into()), ("env", variables)])),
        );
        match render["plugin"].is_null() {
            true => {
                render["type"] = "plugin".into();
                plugin.note(Essential, "ksync discovers no plugin; name it, and allow it in --programs");
            }
            false => plugin.note(
                ActionNeeded,
                "allow it in --programs. Of Argo CD's variables, it gets ARGOCD_ENV_* and ARGOCD_APP_NAME, _NAMESPACE and _SOURCE_PATH",
            ),
        }
    }
    Ok(render)
}

/// The variables that stay in a setting until it is rendered, each with the digits of the commit that it stands for.
pub const COMMIT_VARIABLES: [(&str, usize); 3] =
    [("${ARGOCD_APP_REVISION}", 40), ("${ARGOCD_APP_REVISION_SHORT}", 7), ("${ARGOCD_APP_REVISION_SHORT_8}", 8)];

fn has_commit(text: &str) -> bool {
    COMMIT_VARIABLES.iter().any(|(variable, _)| text.contains(variable))
}

/// With Argo CD's variables filled in, except for [`COMMIT_VARIABLES`]. `None` if one of them is unknown.
fn expanded(field: &Field, source: &Field, Context { input, folder, .. }: &Context) -> Option<String> {
    static VARIABLE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\$(?:(\$)|\{(\w+)\}|(\w+))").ok());
    let mut is_known = true;
    let text = VARIABLE.as_ref()?.replace_all(
        if field.is_set() { field.value.as_str()? } else { "" },
        |found: &Captures<'_>| {
            let spec = &input.object["spec"];
            let value = match found.iter().skip(1).flatten().next().map_or("", |name| name.as_str()) {
                "$" => Some("$"),
                "ARGOCD_APP_NAME" => Some(&*input.name),
                "ARGOCD_APP_NAMESPACE" => spec["destination"]["namespace"].as_str(),
                "ARGOCD_APP_PROJECT_NAME" => spec["project"].as_str(),
                "ARGOCD_APP_SOURCE_PATH" => source.value["path"].as_str(),
                "ARGOCD_APP_SOURCE_REPO_URL" => source.value["repoURL"].as_str(),
                "ARGOCD_APP_SOURCE_TARGET_REVISION" => source.value["targetRevision"].as_str(),
                name => {
                    let mut kept = COMMIT_VARIABLES.iter().map(|(variable, _)| *variable).filter(|_| folder.is_some());
                    kept.find(|variable| variable.trim_matches(['$', '{', '}']) == name)
                }
            };
            is_known &= value.is_some();
            value.unwrap_or_default().to_owned()
        },
    );
    Some(text.into_owned()).filter(|_| is_known)
}

/// Entries with a name, a value and one flag.
fn variables(list: &Field, flag: &str, source: &Field, context: &Context) -> Value {
    let convert = |item: &Field| {
        let value = expanded(&item.get("value"), source, context)?;
        let mut converted = json!({"name": item.get("name").text()?, "value": value});
        item.get("value").take();
        put(&mut converted, flag, item.get(flag).flag());
        Some(converted)
    };
    list.items().iter().filter_map(convert).collect()
}

fn jsonnet(settings: &Field, source: &Field, context: &Context) -> Value {
    let [external, arguments] = ["extVars", "tlas"].map(|key| variables(&settings.get(key), "code", source, context));
    compact([("extVars", external), ("tlas", arguments), ("libs", settings.get("libs").list().into())])
}

fn kustomize(source: &Field, context: &Context) -> Value {
    let settings = source.get("kustomize");
    let filled_in = |field: &Field| field.take_with(|value| value.as_str().and(expanded(field, source, context)));
    let pairs = |key: &str, has_variables: bool| {
        let pair = |(key, field): (&str, Field)| {
            let value =
                if has_variables && field.value.is_string() { filled_in(&field)?.into() } else { field.scalar()? };
            Some((key.to_owned(), value))
        };
        Map::from_iter(settings.get(key).entries().into_iter().filter_map(pair))
    };
    let labels = Some(pairs("commonLabels", true)).filter(|pairs| !pairs.is_empty());
    let (spares_selectors, includes_templates) =
        (settings.get("labelWithoutSelector").flag(), settings.get("labelIncludeTemplates").flag());
    let labels = labels.map(|pairs| {
        compact([
            ("pairs", pairs.into()),
            ("includeSelectors", (!spares_selectors).into()),
            ("includeTemplates", includes_templates.into()),
        ])
    });
    let replicas = settings.get("replicas").items().into_iter().filter_map(|entry| {
        let count = entry.get("count").take_with(|count| count.as_i64().or_else(|| count.as_str()?.parse().ok()))?;
        Some(json!({"name": entry.get("name").text()?, "count": count}))
    });
    settings.take_all(&["forceCommonLabels", "forceCommonAnnotations"]);
    settings.accept_off(&["ignoreMissingComponents"]);
    let mut overlay = settings.texts(&["namespace", "namePrefix", "nameSuffix"]);
    put(
        &mut overlay,
        "images",
        settings.get("images").items().iter().filter_map(filled_in).map(|text| image(&text)).collect::<Value>(),
    );
    put(&mut overlay, "replicas", replicas.collect::<Value>());
    put(&mut overlay, "labels", Vec::from_iter(labels));
    put(
        &mut overlay,
        "commonAnnotations",
        pairs("commonAnnotations", settings.get("commonAnnotationsEnvsubst").flag()),
    );
    put(&mut overlay, "patches", patches(&settings.get("patches")));
    put(&mut overlay, "components", settings.get("components").list());
    overlay
}

/// `[OLD=]NAME[:TAG][@DIGEST]`
fn image(text: &str) -> Value {
    let (old, new) = text.split_once('=').map_or((None, text), |(old, new)| (Some(old), new));
    let ksync_manifest::ImageRef { name, tag, digest } = ksync_manifest::ImageRef::split(new);
    compact([
        ("name", old.unwrap_or(name).into()),
        ("newName", old.map(|_| name).into()),
        ("newTag", tag.into()),
        ("digest", digest.into()),
    ])
}

pub(crate) fn patches(list: &Field) -> Vec<Value> {
    const TARGET: [&str; 7] = ["group", "version", "kind", "name", "namespace", "labelSelector", "annotationSelector"];
    let convert = |entry: &Field| {
        let mut patch = json!({"patch": entry.get("patch").text()?});
        if entry.get("target").value.is_object() {
            patch["target"] = entry.get("target").texts(&TARGET);
        }
        Some(patch)
    };
    list.items().iter().filter_map(convert).collect()
}

pub(crate) fn chart_version(field: &Field, chart: &mut Value) {
    let wanted = field.text().unwrap_or("*");
    chart[if ksync_source::is_exact_version(wanted) { "version" } else { "versionRange" }] = wanted.into();
}

fn helm(source: &Field, context: &Context) -> Result<Value, Note> {
    let (helm, mut files) = (source.get("helm"), Vec::new());
    for (at, file) in helm.get("valueFiles").items().iter().enumerate() {
        // A published chart's own values come first in any case.
        if !(at == 0 && context.folder.is_none() && file.accept("values.yaml")) {
            let is_ref =
                file.value.as_str().is_some_and(|text| context.roots.iter().any(|root| text.starts_with(root)));
            let text = if is_ref { file.value.as_str().map(str::to_owned) } else { expanded(file, source, context) };
            files.extend(file.take_with(|_| values_file(&text?, context)));
        }
    }
    helm.accept_off(&["skipSchemaValidation", "passCredentials"]);
    // ksync runs no test hook either way, and nor does Argo CD.
    helm.get("skipTests").flag();
    helm.get("namespace").accept(context.input.object["spec"]["destination"]["namespace"].clone());
    Ok(compact([
        ("releaseName", helm.get("releaseName").name().into()),
        ("valuesFiles", files.into()),
        ("values", inline_values(&helm)?),
        ("parameters", variables(&helm.get("parameters"), "forceString", source, context)),
        ("skipCrds", helm.get("skipCrds").flag().into()),
        ("ignoreMissingValuesFiles", helm.get("ignoreMissingValueFiles").flag().into()),
    ]))
}

/// The file's path from the root of the source's Repository, if it is one file there.
fn values_file(file: &str, Context { folder, roots, .. }: &Context) -> Option<String> {
    let path = match (roots.iter().find_map(|root| file.strip_prefix(root)), file.strip_prefix('/')) {
        (Some(rest), _) => join_path("", rest.trim_start_matches('/')),
        (None, Some(rest)) => folder.map(|_| join_path("", rest))?,
        (None, None) if folder.is_none() => {
            let path = Some(join_path("", file))
                .filter(|path| !path.contains(['$', '*', '?', '[', '{', ':']) && !path.starts_with("../"));
            return Some(format!("{}{}", ksync_api::IN_CHART, path?));
        }
        (None, None) => join_path((*folder)?, file),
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
