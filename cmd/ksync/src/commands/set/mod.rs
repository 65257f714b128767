//! `ksync get`, `ksync plan` and `ksync sync` for an ApplicationSet.

mod approval;
mod plan;
mod show;

use std::path::PathBuf;

use anyhow::Result;
use ksync_api::{Application, ApplicationSet};

pub(super) use self::approval::approve;
pub(super) use self::plan::plan;
pub(super) use self::show::show;
use crate::exit::hinted;
use crate::globals::Globals;
use crate::local;

/// The set that `word` names: as `applicationset/NAME`, or by a name that no Application has.
pub(super) async fn named(word: Option<&str>, globals: &Globals) -> Result<Option<ApplicationSet>> {
    let Some(word) = word else { return Ok(None) };
    let cluster = globals.connect().await?;
    let namespace = globals.namespace(&cluster);
    let sets = cluster.typed::<ApplicationSet>(namespace);
    match word.split_once('/') {
        Some((kind, name)) if ["applicationset", "appset"].contains(&kind.to_lowercase().trim_end_matches('s')) => {
            let missing = || {
                hinted(
                    format!("there is no ApplicationSet {name} in the namespace {namespace}"),
                    "`kubectl get applicationsets -A` lists them",
                )
            };
            sets.get(name).await?.map(Some).ok_or_else(missing)
        }
        // Whatever goes wrong here is reported for the Application.
        _ if matches!(cluster.typed::<Application>(namespace).get(word).await, Ok(None)) => {
            Ok(sets.get(word).await.unwrap_or_default())
        }
        _ => Ok(None),
    }
}

/// The same, or the set that a file holds.
pub(super) async fn for_plan(
    word: Option<&str>,
    files: &[PathBuf],
    globals: &Globals,
) -> Result<Option<ApplicationSet>> {
    let [file] = files else { return named(word.filter(|_| files.is_empty()), globals).await };
    let name = file.display().to_string();
    let documents = local::read(file).ok().and_then(|bytes| ksync_manifest::read_documents(&name, &bytes).ok());
    let Some(document) = documents.into_iter().flatten().find(|document| document.value["kind"] == "ApplicationSet")
    else {
        return Ok(None);
    };
    if document.value["apiVersion"] != ksync_api::API_VERSION {
        return Err(hinted(
            format!("{name} is not an ApplicationSet of {}", ksync_api::API_VERSION),
            "`ksync migrate` converts those of Argo CD",
        ));
    }
    let set = serde_json::from_value(document.value);
    Ok(Some(set.map_err(|error| {
        hinted(
            format!("{name} is not a valid ApplicationSet: {error}"),
            "`kubectl explain applicationset --recursive` lists its fields",
        )
    })?))
}
