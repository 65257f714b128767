//! Keeps what was not converted faithfully from being deployed.

use ksync_api::{Tool, keys};
use ksync_manifest::Object;
use serde_json::json;

use crate::batch::Batch;
use crate::field::is_name;
use crate::input::{Input, Kind};
use crate::names;
use crate::report::{Migration, Note, Outcome, Report, Severity};
use crate::schema;

/// Makes an Application, a set or a Repository do nothing but say why. False for any other kind.
pub fn block(object: &mut Object, why: &str) -> bool {
    match object.kind() {
        "Application" => object.set(&["spec", "source", "render", "convertedFrom", "blocked"], why),
        "ApplicationSet" => object.set(&["spec", "generators"], json!([{"blocked": why}])),
        "Repository" => object.set(&["spec", "blocked"], why),
        _ => return false,
    }
    true
}

pub fn is_blocked(object: &Object) -> bool {
    ["/spec/source/render/convertedFrom/blocked", "/spec/generators/0/blocked", "/spec/blocked"]
        .iter()
        .any(|at| object.value().pointer(at).is_some())
}

pub(crate) fn finish(mut batch: Batch, results: Vec<Result<Outcome, Note>>) -> Migration {
    let (inputs, is_family) = (batch.inputs, batch.is_family());
    let mut invalid = Vec::new();
    for made in &batch.made {
        // The API server would refuse all that the parent deploys along with it.
        if let Some(problem) = schema::violation(&made.object) {
            inputs[made.input]
                .spec()
                .note(Severity::Essential, format_args!("as {}, its {problem}", made.object.kind()));
            invalid.push((made.input, made.object.id()));
        }
    }
    if !is_family {
        note_lossy_sources(&batch);
    }
    batch.made.retain(|made| !invalid.contains(&(made.input, made.object.id())));
    let reports: Vec<_> = inputs.iter().zip(results).map(|(input, result)| report(input, result)).collect();
    for (index, input) in inputs.iter().enumerate().filter(|_| is_family) {
        if reports[index].outcome == Outcome::Refused || invalid.iter().any(|(own, _)| *own == index) {
            add_stand_in(&mut batch, input);
        }
    }
    let mut made = batch.made;
    made.retain_mut(|made| {
        let (report, object) = (&reports[made.input], &mut made.object);
        if is_family {
            object.set(&["metadata", "annotations", keys::CONVERTED_FROM], &*report.subject);
        }
        match (report.loss(), object.kind()) {
            (None, _) | (_, "Secret") => {}
            // Its siblings may use the same.
            (_, "Repository" | "RemoteCluster")
                if inputs[made.input].kind.is_application() || inputs[made.input].kind == Kind::ApplicationSet => {}
            (Some(note), _) if is_family => {
                return block(object, &format!("{}: {}: {}", report.origin, note.field, note.message));
            }
            (_, "Application") => object.set(&["spec", "suspend"], true),
            (_, "ApplicationSet") if object["spec"]["convert"].is_object() => {
                object.set(&["spec", "convert", "patch", "suspend"], true)
            }
            (_, "ApplicationSet") => object.set(&["spec", "template", "spec", "suspend"], true),
            // It would choose other images, or push elsewhere.
            (_, kind) => return kind != "ImagePolicy" && object["spec"]["imageUpdate"].is_null(),
        }
        true
    });
    made.sort_by_key(|made| matches!(made.object.kind(), "Application" | "ApplicationSet"));
    let (objects, made_from) = made.into_iter().map(|made| (made.object, made.input)).unzip();
    Migration { objects, made_from, reports, secrets: batch.secrets.into_iter().collect() }
}

fn report(input: &Input, result: Result<Outcome, Note>) -> Report {
    let (outcome, notes) = match result {
        Ok(outcome) => (outcome, input.notes.take().into_iter().collect()),
        Err(note) => (Outcome::Refused, vec![note]),
    };
    Report { origin: input.origin.clone(), subject: input.to_string(), outcome, notes }
}

/// Outside a family, a Repository is not blocked, so that it can be corrected. Its Applications wait in its place.
fn note_lossy_sources(batch: &Batch) {
    let is_lossy = |input: &Input| input.notes.borrow().iter().any(|note| note.severity == Severity::Essential);
    for source in
        batch.made.iter().filter(|made| made.object.kind() == "Repository" && is_lossy(&batch.inputs[made.input]))
    {
        let uses = |object: &Object| {
            object.namespace() == source.object.namespace()
                && object["spec"]["source"]["repositoryRef"]["name"] == source.object.name()
        };
        for user in batch.made.iter().filter(|made| made.input != source.input && uses(&made.object)) {
            let origin = &batch.inputs[source.input];
            if origin.object.group() != "argoproj.io" {
                batch.inputs[user.input]
                    .spec()
                    .note(Severity::Essential, format_args!("something essential of {origin} is lost"));
            }
        }
    }
}

/// Without it, a child that could be converted before would be pruned.
fn add_stand_in(batch: &mut Batch, input: &Input) {
    let is_first =
        batch.find(input.kind, &input.namespace, &input.name).is_some_and(|first| std::ptr::eq(first, input));
    if !is_first || !is_name(&input.name) || !is_name(&input.namespace) {
        return;
    }
    let home = batch.home_of(input);
    let name = batch.name_for(input.kind, &input.namespace, &input.name);
    let draft = match input.kind {
        kind if kind.is_application() || kind == Kind::OtherOfTheTools => {
            let tool = if kind == Kind::ArgoApplication { Tool::Argocd } else { Tool::Flux };
            let mut draft = batch.start_application(input, tool);
            draft.set("source.repositoryRef.name", "none");
            draft
        }
        Kind::ApplicationSet => {
            let mut draft = batch.start("ApplicationSet", &home, &name);
            draft.0.set(&["spec", "template"], json!({}));
            draft
        }
        Kind::GitRepository | Kind::OciRepository | Kind::HelmRepository | Kind::Bucket => {
            let mut draft = batch.start("Repository", &home, &name);
            draft.set("git.url", format!("https://{}.invalid", names::plain(&name)));
            draft
        }
        _ => return,
    };
    batch.add_copy(input, draft);
}
