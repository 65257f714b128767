//! The plan of a Revision that was saved to a file.

use anyhow::{Result, anyhow};
use ksync_api::Revision;
use ksync_manifest::read_documents;

use super::{Answer, Args, stored};
use crate::exit::hinted;
use crate::local;

pub(super) fn answer(args: &Args) -> Result<Answer> {
    let hint = "save one with `kubectl get revision NAME -o yaml`; for a file of Helm values, add --local PATH";
    let [file] = args.flags.values_files() else { return Err(hinted("-f takes one saved Revision", hint)) };
    let name = file.display().to_string();
    let mut documents = read_documents(&name, &local::read(file)?).map_err(|failure| anyhow!("{failure}"))?;
    let document = documents.pop().filter(|last| documents.is_empty() && last.value["kind"] == "Revision");
    let document = document.ok_or_else(|| hinted(format!("{name} does not hold exactly one Revision"), hint))?;
    let revision: Revision = serde_json::from_value(document.value)
        .map_err(|error| hinted(format!("{name} is not a valid Revision: {error}"), hint))?;
    let owner = &revision.spec.application_ref.name;
    if let Some(app) = args.app.as_ref().filter(|app| *app != owner) {
        return Err(hinted(format!("{name} is a Revision of {owner}, and not of {app}"), "leave the name out"));
    }
    Ok(stored::recorded(None, &revision, args.detail))
}
