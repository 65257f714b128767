//! The Applications that a spec names, as far as its service account may know of them.

use ksync_api::{Application, ApplicationRef};
use ksync_plan::Owner as Name;

use crate::protocol::{Flow, Query, need};
use crate::state::State;

/// `home` is the namespace of the Application that has the reference.
pub(crate) fn name_of(home: &str, reference: &ApplicationRef) -> Name {
    Name::new(reference.namespace.as_deref().unwrap_or(home), &reference.name)
}

/// The error completes a sentence that starts with the Application. It does not tell a stranger which ones exist.
pub(crate) fn read<'a>(state: &'a State, name: &Name) -> Flow<Result<&'a Application, &'static str>> {
    if name.namespace != state.name().namespace
        && !state.answers.readable.get(name).copied().ok_or_else(|| need(Query::MayRead(name.clone())))?
    {
        return Ok(Err("is hidden from the service account, which needs the right to get it"));
    }
    Ok(other_application(state, name)?.ok_or("does not exist"))
}

/// Whether a right is missing. No watch reports when it is granted.
pub(crate) fn is_any_hidden(state: &State) -> bool {
    state.answers.readable.values().any(|is_allowed| !is_allowed)
}

/// Whatever the account may know.
pub(crate) fn other_application<'a>(state: &'a State, name: &Name) -> Flow<Option<&'a Application>> {
    let known = state.answers.other_applications.get(name);
    known.map(Option::as_ref).ok_or_else(|| need(Query::OtherApplication(name.clone())))
}
