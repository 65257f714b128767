//! Flux's ArtifactGenerator, as far as it only cuts folders out of one source.

use ksync_source::{join_path, parent_path};

use super::{from_root, source};
use crate::batch::Batch;
use crate::field::Field;
use crate::input::{Input, Kind};
use crate::report::{Note, Outcome};

pub(crate) fn artifact_generator(batch: &mut Batch, input: &Input) -> Result<Outcome, Note> {
    let home = batch.home_of(input);
    let names: Result<Vec<_>, _> =
        input.spec().get("artifacts").items().iter().map(|artifact| add(batch, input, artifact, &home)).collect();
    Ok(Outcome::Converted(format!("the Repositories {}", names?.join(", "))))
}

/// `None` if no generator among the inputs makes that artifact.
pub(super) fn add_named(
    batch: &mut Batch,
    (namespace, name): (&str, &str),
    home: &str,
) -> Option<Result<String, Note>> {
    let mut generators =
        batch.all(Kind::ArtifactGenerator).filter(|one| one.namespace == namespace || one.namespace.is_empty());
    generators.find_map(|generator| {
        let artifact =
            generator.spec().get("artifacts").items().into_iter().find(|artifact| artifact.value["name"] == name)?;
        Some(add(batch, generator, &artifact, home))
    })
}

fn add(batch: &mut Batch, input: &Input, artifact: &Field, home: &str) -> Result<String, Note> {
    let name = artifact.get("name").name().ok_or_else(|| artifact.refuse("it must have a name"))?;
    let refusal = || {
        artifact.get("copy").refuse(
            "only whole folders of one source can be copied, and they must keep their places towards each other",
        )
    };
    let (mut places, mut folders) = (Vec::new(), Vec::new());
    for copy in artifact.get("copy").items() {
        let (alias, from, to) = folder_copy(&copy).ok_or_else(refusal)?;
        places.push((alias, without_common_end(&from, &to)));
        folders.push(from);
        copy.get("strategy").accept("Overwrite");
    }
    places.dedup();
    let [(alias, (root, mount))] = &places[..] else { return Err(refusal()) };
    let sources = input.spec().get("sources").items();
    let reference = sources.iter().find(|source| source.get("alias").text() == Some(alias)).ok_or_else(refusal)?;
    let mut draft = batch.start("Repository", home, &batch.name_for(input.kind, &input.namespace, name));
    source::copy_into(batch, input, reference, &mut draft)?;
    let top = draft.0["spec"]["root"].as_str().unwrap_or_default().to_owned();
    let folders: Vec<_> = folders.iter().map(|folder| join_path(&top, folder)).collect();
    draft.set("folders", Some(folders).filter(|all| !all.iter().any(String::is_empty)));
    draft.set("root", join_path(&top, root));
    draft.set("mountPath", &**mount);
    artifact.take_all(&["originRevision", "revision"]);
    Ok(batch.add_copy(input, draft))
}

/// The source's alias, the folder in it, and the folder in the artifact that gets its content.
fn folder_copy<'a>(copy: &Field<'a>) -> Option<(&'a str, String, String)> {
    let (alias, from) = copy.get("from").text()?.strip_prefix('@')?.split_once('/')?;
    let to = from_root(copy.get("to").text()?.strip_prefix("@artifact")?);
    let content = from.strip_suffix("**").filter(|folder| folder.is_empty() || folder.ends_with('/'));
    let folder = from_root(content.or(Some(from).filter(|from| from.ends_with('/')))?);
    // As with `cp -r`, a folder becomes a subfolder.
    let to = if content.is_some() { to } else { join_path(&to, last_name(&folder)) };
    (!folder.contains(['*', '?', '[', '{'])).then_some((alias, folder, to))
}

fn last_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

fn without_common_end(mut from: &str, mut to: &str) -> (String, String) {
    while !from.is_empty() && last_name(from) == last_name(to) {
        (from, to) = (parent_path(from), parent_path(to));
    }
    (from.to_owned(), to.to_owned())
}
