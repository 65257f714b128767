//! A render with the converted objects in place of the old ones.

use ksync_manifest::{Manifest, Origin, read_documents};
use ksync_migrate::{Migration, Outcome, Report, Severity};
use ksync_render::Rendered;
use ksync_source::Tree;

use super::secret_values;

pub(super) fn replace(old: &Rendered, migration: Migration, mut warnings: Vec<String>) -> Rendered {
    let (volatile, samples, secret_fields, manifests) = Default::default();
    let mut new = Rendered { manifests, volatile, samples, secret_fields, ..old.clone() };
    let carry_over = |new: &mut Rendered, index: usize, manifest: Manifest| {
        let at = new.manifests.len();
        new.volatile.extend(old.volatile.get(&index).map(|own| (at, own.clone())));
        new.samples.extend(old.samples.get(&index).map(|own| (at, own.clone())));
        new.secret_fields.extend(old.secret_fields.get(&index).map(|own| (at, own.clone())));
        new.manifests.push(manifest);
    };
    for (index, _) in
        migration.reports.iter().enumerate().filter(|(_, report)| matches!(report.outcome, Outcome::Skipped(_)))
    {
        carry_over(&mut new, index, old.manifests[index].clone());
    }
    for (mut object, index) in migration.objects.into_iter().zip(migration.made_from) {
        let (origin, pointers) =
            (&old.manifests[index].origin, old.secret_fields.get(&index).map_or(&[][..], Vec::as_slice));
        if object.is("", "Secret") && old.manifests[index].object.is("", "Secret") {
            carry_over(&mut new, index, Manifest { object, origin: origin.clone() });
            continue;
        }
        let (secrets, is_any_left) = secret_values::extract(&mut object, pointers);
        // What is left elsewhere, such as a name or a path, is public once the child is deployed.
        let is_in_settings = |pointer: &String| {
            ["/patches/", "/postRenderers/", "/parameters/", "/kustomize/", "/plugin/", "/sources/"]
                .iter()
                .any(|part| pointer.contains(part))
        };
        if is_any_left && object.kind() == "Application" && pointers.iter().any(is_in_settings) {
            secret_values::withhold(&mut object, origin);
        } else if is_any_left && !old.manifests[index].object.is("", "Secret") {
            new.secret_fields
                .insert(new.manifests.len(), vec![if object["spec"].is_null() { "/data" } else { "/spec" }.to_owned()]);
        }
        new.manifests
            .extend([object].into_iter().chain(secrets).map(|object| Manifest { object, origin: origin.clone() }));
    }
    warnings.splice(0..0, remarks(&migration.reports, &old.manifests));
    new.notes.extend(warnings);
    new
}

fn remarks(reports: &[Report], manifests: &[Manifest]) -> Vec<String> {
    let (mut all, mut installation) = (Vec::new(), Vec::new());
    for (report @ Report { origin, subject, outcome, notes }, Manifest { object, .. }) in reports.iter().zip(manifests)
    {
        match report.loss() {
            Some(note) => all.push(format!("{subject} is blocked: {origin}: {}: {}", note.field, note.message)),
            // A child that lacks something says so itself.
            None if matches!(outcome, Outcome::Converted(_)) => {}
            None => all.extend(
                notes
                    .iter()
                    .filter(|note| note.severity == Severity::ActionNeeded)
                    .map(|note| format!("{subject} ({origin}): {}: {}", note.field, note.message)),
            ),
        }
        installation.extend((*outcome == Outcome::LeftOut(ksync_migrate::INSTALLATION)).then(|| object.to_string()));
    }
    all.extend(ksync_migrate::describe_left_out(installation));
    all
}

/// The line of a field of the object in its file. In a template, it is the first line with the field's key.
pub fn line_of(
    tree: &Tree,
    Manifest { object, origin: Origin { path, line } }: &Manifest,
    pointer: &str,
) -> Option<usize> {
    let content = tree.read(&tree.file(path).ok()?).ok()?;
    let mut documents = read_documents(path, &content).unwrap_or_default();
    documents.retain(|document| document.value["kind"] == object.kind());
    let is_named = |name: Option<&str>| name.is_some_and(|name| object.name().contains(name));
    documents.sort_by_key(|one| {
        (
            line.is_some_and(|line| line != one.line_of("")),
            one.value["metadata"]["name"] != object.name(),
            !is_named(one.value["metadata"]["name"].as_str()),
        )
    });
    let key = format!("{}:", pointer.rsplit('/').find(|key| key.parse::<usize>().is_err())?);
    let by_key = || {
        Some(
            String::from_utf8_lossy(&content)
                .lines()
                .position(|line| line.trim_start_matches([' ', '-']).starts_with(&key))?
                + 1,
        )
    };
    documents.first().map(|document| document.line_of(pointer)).or_else(by_key)
}
