//! Flux's ArtifactGenerator, as far as it only cuts folders out of one source.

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
    let (mut places, mut ignore) = (Vec::new(), String::from("/*\n"));
    for copy in artifact.get("copy").items() {
        let (alias, from) = copy
            .get("from")
            .text()
            .and_then(|from| from.strip_prefix('@')?.strip_suffix("**")?.split_once('/'))
            .ok_or_else(refusal)?;
        let to = from_root(copy.get("to").text().and_then(|to| to.strip_prefix("@artifact")).ok_or_else(refusal)?);
        let root = format!("/{}", from_root(from));
        let root = if to.is_empty() { Some(&*root) } else { root.strip_suffix(&format!("/{to}")) };
        places.push((alias, from_root(root.filter(|_| !from.contains(['*', '?', '[', '{'])).ok_or_else(refusal)?)));
        ignore += &format!("!/{from}**\n");
        copy.get("strategy").accept("Overwrite");
    }
    places.dedup();
    let [(alias, root)] = &places[..] else { return Err(refusal()) };
    let sources = input.spec().get("sources").items();
    let reference = sources.iter().find(|source| source.get("alias").text() == Some(alias)).ok_or_else(refusal)?;
    let mut draft = batch.start("Repository", home, &batch.name_for(input.kind, &input.namespace, name));
    source::copy_into(batch, input, reference, &mut draft)?;
    // What the source hides stays hidden, but what it shows again must not widen the artifact.
    let own = draft.0["spec"]["ignore"].as_str().unwrap_or_default().to_owned();
    draft.set("ignore", if own.contains('!') { ignore } else { ignore + &own });
    draft.set("root", &**root);
    artifact.take_all(&["originRevision", "revision"]);
    Ok(batch.add_copy(input, draft))
}
