//! The last step of a render, for the output of any renderer: finds its volatile and secret fields, and checks it.

mod alter;
pub(crate) mod check;
pub(crate) mod compare;
pub(crate) mod merge;
mod secret_errors;
mod secret_fields;

use crate::build::Builder;
use crate::load::Job;
use crate::{Rendered, Result};
pub(crate) use alter::{SecretInput, SecretInputs};
pub(crate) use secret_errors::without_secrets;

/// Every message about an object needs these, so they are never secret, even if SOPS has encrypted them.
pub(crate) const IDENTITY: [&str; 4] = ["/apiVersion", "/kind", "/metadata/namespace", "/metadata/name"];

pub(crate) fn transform(job: &Job<'_>, builder: &Builder<'_>, rendered: &mut Rendered) -> Result<()> {
    let built = rendered.manifests.len();
    settle(job, builder, rendered)?;
    secret_fields::find(builder, built, &job.budget, rendered)?;
    allow_identities(rendered);
    Ok(())
}

/// Gives the objects their final form. This may add some at the end.
pub(crate) fn settle(job: &Job<'_>, builder: &Builder<'_>, rendered: &mut Rendered) -> Result<()> {
    builder.find_volatile_fields(rendered)?;
    allow_identities(rendered);
    let request = job.request;
    check::manifests(&rendered.manifests, (&request.render, &request.namespace), request.tolerates_encryption)
}

pub(crate) fn allow_identities(rendered: &mut Rendered) {
    for manifest in &rendered.manifests {
        let identity = IDENTITY.iter().filter_map(|pointer| manifest.object.value().pointer(pointer)?.as_str());
        identity.for_each(|public| rendered.secrets.allow(public));
    }
}
