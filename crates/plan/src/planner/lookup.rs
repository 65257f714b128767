//! Looks an answer up among the observations, or names the request that would give it.

use ksync_manifest::{Object, ObjectId};

use crate::observations::{Known, Live, Observations, Verdict};
use crate::request::{Rejection, Request};

/// Why the examination of one object ends early.
pub(super) enum Stop {
    Ask(Request),
    Rejected(Rejection),
}

impl Stop {
    pub(super) fn rejected(reason: &'static str, problem: impl Into<String>) -> Self {
        Self::Rejected(Rejection::new(reason, problem))
    }
}

fn known_or<T>(known: Option<Result<T, &Rejection>>, request: impl FnOnce() -> Request) -> Result<T, Stop> {
    known.ok_or_else(|| Stop::Ask(request()))?.map_err(|rejection| Stop::Rejected(rejection.clone()))
}

/// The live object at the API version of `object`, whoever owns it.
pub(super) fn live<'a>(seen: &'a Observations, id: &ObjectId, object: &Object) -> Result<Option<Live<'a>>, Stop> {
    match seen.live(id, object.api_version()) {
        Known::Present(live) => Ok(Some(live)),
        Known::Absent => Ok(None),
        Known::Rejected(rejection) => Err(Stop::Rejected(rejection.clone())),
        Known::Unknown => Err(Stop::Ask(Request::Get(object.reference()))),
    }
}

/// The same for an object that needs a dry run in any case.
pub(super) fn live_or_dry_run<'a>(
    seen: &'a Observations,
    id: &ObjectId,
    object: &Object,
) -> Result<Option<Live<'a>>, Stop> {
    match live(seen, id, object) {
        Err(Stop::Ask(_)) if seen.is_new_to_us(id) => Err(Stop::Ask(Request::DryRun(object.clone()))),
        known => known,
    }
}

pub(super) fn dry_run<'a>(
    seen: &'a Observations,
    id: &ObjectId,
    intent: &Object,
    live: Option<Live<'_>>,
) -> Result<Verdict<'a>, Stop> {
    known_or(seen.dry_run(id, intent, live), || Request::DryRun(intent.clone()))
}

pub(super) fn validate_creation(seen: &Observations, object: &Object) -> Result<(), Stop> {
    known_or(seen.creation(object), || Request::ValidateCreate(object.clone()))
}

pub(super) fn validate_deletion(seen: &Observations, live: &Object) -> Result<(), Stop> {
    known_or(seen.deletion(live), || Request::ValidateDelete(live.clone()))
}

pub(super) fn autoscalers<'a>(seen: &'a Observations, namespace: &str) -> Result<&'a [Object], Stop> {
    let known = seen.autoscalers(namespace).map(Result::as_deref);
    known_or(known, || Request::Autoscalers(namespace.to_owned()))
}
