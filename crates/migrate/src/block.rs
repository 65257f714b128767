//! Keeps what was not converted faithfully from being deployed.

use ksync_api::keys;
use ksync_manifest::Object;
use serde_json::json;

use crate::batch::{Batch, Converter};
use crate::input::{Input, Kind};
use crate::report::{Migration, Note, Outcome, Report, Severity};
use crate::{schema, stand_in};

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

pub(crate) fn finish(mut batch: Batch, results: Vec<Result<Outcome, Note>>, convert: Converter) -> Migration {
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
    for (index, report) in reports.iter().enumerate().filter(|_| is_family) {
        if report.outcome == Outcome::Refused || invalid.iter().any(|(own, _)| *own == index) {
            stand_in::add(&mut batch, index, convert);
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
