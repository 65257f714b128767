//! Argo CD's ApplicationSet.
//!
//! What a template means is often known only once it is filled in. So a set keeps Argo CD's template, and converts each
//! result. Only outside a family, and only if nothing can be lost, is the template itself converted.

use std::sync::LazyLock;

use ksync_api::keys;
use ksync_manifest::{Manifest, Object, Origin};
use regex::{Captures, Regex};
use serde_json::{Value, json};

use super::{describe, repository};
use crate::batch::Batch;
use crate::draft::{Draft, compact, put};
use crate::field::Field;
use crate::input::Input;
use crate::leftovers::{self, Advice};
use crate::options::Options;
use crate::report::Severity::{ActionNeeded, Essential, Info};
use crate::report::{Note, Outcome};

/// Stands for a piece of a template, with its number. It is valid in a name and in a path.
const MARK: &str = "zq9x";
/// The fields of a template whose conversion does not depend on their values.
const OPAQUE: [&str; 9] = [
    "/metadata",
    "/destination/namespace",
    "/path",
    "/releaseName",
    "/valuesObject",
    "/value",
    "/namePrefix",
    "/nameSuffix",
    "/destination/name",
];

pub(super) const ADVICE: &[Advice] = &[
    (
        "spec.generators",
        Essential,
        "ksync has the generators list, clusters, git, matrix, merge, pullRequest and plugin",
    ),
    (
        "spec.syncPolicy.applicationsSync",
        Essential,
        "a set creates, updates and removes its Applications; remove this, since a large removal waits for approval",
    ),
    ("spec.ignoreApplicationDifferences", Info, "a set undoes all edits of its Applications but a suspension"),
    ("spec.preservedFields", Info, "a set keeps the labels and annotations that it has not set"),
    ("spec.strategy.deletionOrder", Info, "Applications are removed at once"),
];

pub(crate) fn application_set(batch: &mut Batch, input: &Input) -> Result<Outcome, Note> {
    let (spec, mut draft) = (input.spec(), batch.start_like("ApplicationSet", input));
    let before = batch.made.len();
    let generators = generators(batch, input, &spec.get("generators"), draft.namespace())?;
    let has_own_templates = generators.to_string().contains(r#""template":"#) || spec.get("templatePatch").is_set();
    draft.0.set(&["spec", "generators"], generators);
    draft.set("goTemplate", spec.get("goTemplate").flag());
    draft.set("goTemplateOptions", spec.get("goTemplateOptions").list());
    spec.get("applyNestedSelectors").flag();
    spec.get("syncPolicy.applicationsSync").accept("sync");
    let (is_in_charge, rolls) = (batch.options.is_in_charge, rollout(&spec.get("strategy"), &mut draft));
    let deletes = !spec.get("syncPolicy.preserveResourcesOnDeletion").flag() && is_in_charge;

    let template = spec.get("template");
    if template.get("spec").is_set() && !template.value["spec"].is_object() {
        return Err(template.get("spec").refuse("it must be a map. To make fields from a template, use templatePatch"));
    }
    match try_template(batch, input, &template, draft.namespace()).filter(|_| !has_own_templates && !batch.is_family())
    {
        Some(converted) => draft.set("template", converted),
        None => {
            draft.set("template", own_template(template.take()));
            draft.set("templatePatch", spec.get("templatePatch").text());
            let mut patch = compact([
                ("serviceAccountName", batch.options.service_account.clone().into()),
                ("deletionPolicy", deletes.then_some("DeleteManagedResources").into()),
                // Argo CD syncs each step itself.
                ("sync.automatic", (rolls && is_in_charge).into()),
            ]);
            if !is_in_charge {
                (patch["sync"], patch["deletionPolicy"]) =
                    (json!({"automatic": false, "selfHeal": false}), "Orphan".into());
            }
            let mut inherited = batch.inherited_in(draft.namespace());
            let named = batch.made.iter().enumerate().filter(|(at, made)| {
                made.object.kind() == "Repository" && (*at >= before || batch.options.parent().is_some())
            });
            let named = named
                .filter(|(_, made)| batch.inputs[made.input].object.group() == "argoproj.io")
                .map(|(_, made)| made.object.name().to_owned());
            let own = named.chain(batch.options.parent().and_then(|parent| parent.repository.clone()));
            if let Some(allowed) = inherited.as_mut().map(|inherited| &mut inherited.policy.allow_repositories) {
                allowed.extend(own);
                allowed.sort();
                allowed.dedup();
            }
            draft.0.set(&["spec", "convert"], compact([("patch", patch), ("inherited", json!(inherited))]));
        }
    }
    Ok(batch.add_as_result(draft))
}

/// With only the metadata that a set's template has.
fn own_template(template: &Value) -> Value {
    let mut own = compact(["name", "labels", "annotations"].map(|key| (key, template["metadata"][key].clone())));
    own = compact([("metadata", own), ("spec", template["spec"].clone())]);
    let deletes = template["metadata"]["finalizers"].to_string().contains("resources-finalizer");
    put(&mut own, "spec.deletionPolicy", deletes.then_some("DeleteManagedResources"));
    own
}

/// An export has empty fields in each generator's template, which would override those of the set's.
fn without_blanks(value: &Value) -> Value {
    let Some(entries) = value.as_object() else { return value.clone() };
    let is_blank = |(key, inner): &(&String, Value)| *inner == "" || (*inner == json!({}) && *key != "automated");
    entries.iter().map(|(key, inner)| (key, without_blanks(inner))).filter(|entry| !is_blank(entry)).collect()
}

fn generators(batch: &mut Batch, input: &Input, list: &Field, home: &str) -> Result<Value, Note> {
    let mut all = Vec::new();
    for generator in list.items() {
        let mut converted = compact([("selector", generator.get("selector").take().clone())]);
        for (kind, fields) in generator.entries().into_iter().filter(|(kind, _)| *kind != "selector") {
            let Some(mut own) = fields.value.as_object().cloned() else { continue };
            let template = own.remove("template").map(|template| own_template(&without_blanks(&template)));
            own.extend(
                template.filter(|template| *template != json!({})).map(|template| ("template".to_owned(), template)),
            );
            match kind {
                "matrix" | "merge" => {
                    own.insert("generators".to_owned(), generators(batch, input, &fields.get("generators"), home)?);
                    fields.take_all(&["mergeKeys", "template"]);
                }
                "git" => {
                    let url = fields.get("repoURL");
                    if url.value.as_str().is_some_and(|url| url.contains("{{")) {
                        return Err(url.refuse("a git generator reads one Repository, so its address cannot be a template"));
                    }
                    let revision = fields.get("revision");
                    let is_template = revision.value.as_str().is_some_and(|text| text.contains("{{"));
                    let (name, exact) = repository::with_files(batch, &url, &if is_template { fields.get("none") } else { revision }, home)?;
                    own.retain(|key, _| key != "repoURL" && (key != "revision" || is_template));
                    own.extend(exact.filter(|_| !is_template).map(|exact| ("revision".to_owned(), exact.into())));
                    own.insert("repositoryRef".to_owned(), json!({"name": name}));
                }
                "pullRequest" => {
                    let Some(host) = ["github", "gitlab", "gitea"].into_iter().find(|host| own.contains_key(*host)) else { continue };
                    for (field, pointer) in [("tokenRef.secretName", "/tokenRef/secretName"), ("appSecretName", "/appSecretName")] {
                        let secret = batch.secret(&fields.get(host).get(field), keys::GIT_CREDENTIALS, input, home);
                        own[host].pointer_mut(pointer).into_iter().zip(secret).for_each(|(place, name)| *place = name.into());
                    }
                    fields.note(Info, "a request from a fork gets no Application, unless you set allowForks");
                }
                "plugin" => fields.note(ActionNeeded, "its ConfigMap and its labelled Secret must be beside the set, with the token written as $SECRET:KEY"),
                "list" | "clusters" => {}
                _ => continue,
            }
            if !matches!(kind, "matrix" | "merge") {
                fields.take();
            }
            converted[kind] = own.into();
        }
        all.push(if converted == json!({}) { generator.value.clone() } else { converted });
    }
    Ok(all.into())
}

fn rollout(strategy: &Field, draft: &mut Draft) -> bool {
    if strategy.get("type").text() != Some("RollingSync") {
        strategy.get("rollingSync").take();
        return false;
    }
    let step = |step: &Field| {
        let most =
            step.get("maxUpdate").take_with(|most| Some(most.clone()).filter(|most| *most != 0 && *most != "0%"));
        compact([
            ("selector.matchExpressions", step.get("matchExpressions").take().clone()),
            ("maxAtOnce", most.into()),
        ])
    };
    draft.set("rollout.steps", strategy.get("rollingSync.steps").items().iter().map(step).collect::<Value>());
    true
}

fn as_application(name: &str, namespace: &str, template: Value) -> Input {
    let mut object = Object::new(template);
    for (path, value) in
        [(&["apiVersion"][..], "argoproj.io/v1alpha1"), (&["kind"], "Application"), (&["metadata", "name"], name)]
    {
        object.set(path, value);
    }
    object.remove(&["metadata", "namespace"]);
    Input::of(&Manifest { object, origin: Origin { path: String::new(), line: None } }, namespace)
}

fn map_texts(value: &Value, pointer: &str, change: &mut dyn FnMut(&str, &str) -> String) -> Value {
    match value {
        Value::String(text) => change(text, pointer).into(),
        Value::Array(items) => items.iter().map(|item| map_texts(item, pointer, change)).collect(),
        Value::Object(entries) => entries
            .iter()
            .map(|(key, inner)| (change(key, pointer), map_texts(inner, &format!("{pointer}/{key}"), change)))
            .collect(),
        other => other.clone(),
    }
}

/// Converts the template with a mark for each of its pieces, to learn what is lost in any case, and which Repositories it
/// needs. Gives the result if that holds for all values.
fn try_template(batch: &mut Batch, set: &Input, template: &Field, home: &str) -> Option<Value> {
    static PIECE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"(?s)\{\{.*?\}\}").ok());
    let (piece, mut pieces, mut is_exact) = (PIECE.as_ref()?, Vec::new(), true);
    let mut original = Some(template.value.clone()).filter(Value::is_object)?;
    let has_clusters = set.object["spec"]["generators"]
        .as_array()
        .is_some_and(|all| all.iter().all(|one| one.to_string().contains(r#""clusters":"#)));
    let server = original["spec"]["destination"]["server"].as_str().map(|server| server.replace(' ', ""));
    if let Some(server) = server.filter(|server| has_clusters && ["{{server}}", "{{.server}}"].contains(&&**server)) {
        original["spec"]["destination"] = compact([
            ("name", server.replace("server", "name").into()),
            ("namespace", original["spec"]["destination"]["namespace"].clone()),
        ]);
    }
    // The generator gives the names of the RemoteClusters.
    is_exact &= !has_clusters || batch.clusters.iter().all(|known| known.name == known.old_name);
    let marked = map_texts(&original, "", &mut |text, pointer| {
        let is_pin = pointer.ends_with("/targetRevision") && (text.contains("head_sha") || text.contains("branch"));
        is_exact &= !text.contains("{{")
            || is_pin
            || OPAQUE.iter().any(|own| pointer.ends_with(own) || pointer.contains(&format!("{own}/")));
        is_exact &= !["{{-", "-}}", "end}}", "end }}"].iter().any(|word| text.contains(word));
        let mark = |found: &Captures<'_>| {
            pieces.push(found[0].to_owned());
            format!("{MARK}{}{MARK}", pieces.len() - 1)
        };
        let marked = piece.replace_all(text, mark).into_owned();
        // So that the rest of the template is looked at too.
        if pointer.ends_with("/repoURL") && marked.starts_with(MARK) {
            format!("https://{MARK}.invalid/{marked}")
        } else {
            marked
        }
    });
    let member = as_application(marked["metadata"]["name"].as_str().unwrap_or("member"), home, marked.clone());
    let before = batch.made.len();
    let described = describe(batch, &member);
    if described.is_ok() {
        leftovers::list(&member, super::ADVICE);
    }
    let mut index = 0;
    batch.made.retain(|made| {
        index += 1;
        index <= before || !made.object.value().to_string().contains(MARK)
    });
    for note in member.notes.take().into_iter().chain(described.as_ref().err().cloned()) {
        let holds_a_piece =
            marked.pointer(&note.pointer).is_some_and(|value| value.to_string().contains(MARK) && !value.is_object());
        is_exact &= !(holds_a_piece && note.severity == Essential);
        if !holds_a_piece && (described.is_ok() || note.pointer != "/spec/source") {
            let (pointer, field) = (format!("/spec/template{}", note.pointer), format!("spec.template.{}", note.field));
            set.notes.borrow_mut().insert(Note { line: set.line_of(&pointer), pointer, field, ..note });
        }
    }
    template.take();
    let mut converted = described.ok().filter(|_| is_exact)?.0;
    converted.remove(&["metadata", "labels", keys::SHARD]);
    converted.remove(&["metadata", "annotations", keys::PRUNE]);
    let metadata = compact(["name", "labels", "annotations"].map(|key| (key, converted["metadata"][key].clone())));
    Some(map_texts(&json!({"metadata": metadata, "spec": converted["spec"]}), "", &mut |text, _| {
        pieces
            .iter()
            .enumerate()
            .fold(text.to_owned(), |text, (at, piece)| text.replace(&format!("{MARK}{at}{MARK}"), piece))
    }))
}

/// Converts one result of a set's template, and gives its metadata and spec, and the Repositories that it needs. The
/// error starts with the field.
pub fn convert_member(object: &Value, options: &Options) -> Result<(Value, Vec<Object>), String> {
    let mut object = Object::new(object.clone());
    let deletion = object.remove(&["spec", "deletionPolicy"]).filter(|policy| *policy == "DeleteManagedResources");
    let member = as_application(object.name(), options.into.as_deref().unwrap_or_default(), object.value().clone());
    // It is not among the batch's inputs, so it keeps its name.
    let mut batch = Batch::new(&[], options);
    let described = describe(&mut batch, &member).map(|draft| batch.add_application(draft));
    leftovers::list(&member, super::ADVICE);
    if let Some(note) =
        described.err().or_else(|| member.notes.take().into_iter().find(|note| note.severity == Essential))
    {
        return Err(format!("{}: {}", note.field, note.message));
    }
    let mut objects: Vec<_> = batch.made.into_iter().map(|made| made.object).collect();
    let mut application = objects.pop().unwrap_or_default();
    application.remove(&["metadata", "labels", keys::SHARD]);
    application.remove(&["metadata", "annotations", keys::PRUNE]);
    let mut converted = compact([("metadata", application["metadata"].clone()), ("spec", application["spec"].clone())]);
    put(&mut converted, "spec.deletionPolicy", deletion);
    Ok((converted, objects))
}

/// The spec for a result of the template whose parameters are missing in part, whatever it would lose.
pub fn convert_unfinished(object: &Value, options: &Options) -> Value {
    let mut object = Object::new(map_texts(object, "", &mut |text, pointer| match text {
        _ if !text.contains("{{") && !text.contains("<no value>") && !text.is_empty() => text.to_owned(),
        _ if pointer.ends_with("/repoURL") => format!("https://{MARK}.invalid/{MARK}"),
        _ => MARK.to_owned(),
    }));
    let deletion = object.remove(&["spec", "deletionPolicy"]);
    let member = as_application(MARK, options.into.as_deref().unwrap_or_default(), object.into_value());
    let described = describe(&mut Batch::new(&[], options), &member);
    let mut spec = described.map_or_else(|_| json!({}), |draft| draft.0["spec"].clone());
    put(&mut spec, "deletionPolicy", deletion);
    spec
}
