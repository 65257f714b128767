//! Looks an answer up among the observations, or names the request that would give it.

use ksync_manifest::{Object, ObjectId};

use crate::merge::merge_patch;
use crate::observations::{Known, Live, Observations, Verdict};
use crate::request::{Rejection, Request};
use crate::step::Step;

/// Why the examination of one object ends early.
pub(super) enum Stop {
    Ask(Vec<Request>),
    Rejected(Rejection),
}

impl Stop {
    pub(super) fn rejected(reason: &'static str, problem: impl Into<String>) -> Self {
        Self::Rejected(Rejection::new(reason, problem))
    }

    /// All the results, or all the requests that they need.
    pub(super) fn gather<T>(results: impl Iterator<Item = Result<T, Self>>) -> Result<Vec<T>, Self> {
        let (mut known, mut requests) = (Vec::new(), Vec::new());
        for result in results {
            match result {
                Ok(one) => known.push(one),
                Err(Self::Ask(more)) => requests.extend(more),
                Err(rejected) => return Err(rejected),
            }
        }
        if requests.is_empty() { Ok(known) } else { Err(Self::Ask(requests)) }
    }
}

/// The requests whose answers are lacking.
#[derive(Default)]
pub(super) struct Requests {
    all: Vec<Request>,
    /// Those that several steps may ask for.
    shared: Vec<Request>,
}

impl Requests {
    pub(super) fn settle(&mut self, step: &mut Step, stop: Stop) {
        match stop {
            Stop::Rejected(rejection) => step.block(rejection.reason, &rejection.problem),
            Stop::Ask(requests) => {
                for request in requests {
                    if step.hook.is_none() && !matches!(request, Request::Autoscalers(_)) {
                        self.all.push(request);
                    } else if !self.shared.contains(&request) {
                        self.shared.push(request);
                    }
                }
            }
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.all.is_empty() && self.shared.is_empty()
    }

    pub(super) fn or<T>(self, result: T) -> Result<T, Vec<Request>> {
        if self.is_empty() { Ok(result) } else { Err([self.all, self.shared].concat()) }
    }
}

fn known_or<T>(known: Option<Result<T, &Rejection>>, request: impl FnOnce() -> Request) -> Result<T, Stop> {
    known.ok_or_else(|| Stop::Ask(vec![request()]))?.map_err(|rejection| Stop::Rejected(rejection.clone()))
}

/// The live object at the API version of `object`, whoever owns it.
pub(super) fn live<'a>(seen: &'a Observations, id: &ObjectId, object: &Object) -> Result<Option<Live<'a>>, Stop> {
    match seen.live(id, object.api_version()) {
        Known::Present(live) => Ok(Some(live)),
        Known::Absent => Ok(None),
        Known::Rejected(rejection) => Err(Stop::Rejected(rejection.clone())),
        Known::Unknown => Err(Stop::Ask(vec![Request::Get(object.reference())])),
    }
}

/// The same for an object that needs a dry run in any case.
pub(super) fn live_or_dry_run<'a>(
    seen: &'a Observations,
    id: &ObjectId,
    object: &Object,
) -> Result<Option<Live<'a>>, Stop> {
    match live(seen, id, object) {
        Err(Stop::Ask(_)) if seen.is_new_to_us(id) => Err(Stop::Ask(vec![Request::DryRun(object.clone())])),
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

/// What the server makes of `live` if it is changed to `target`.
pub(super) fn trial<'a>(
    seen: &'a Observations,
    live: &Object,
    target: &Object,
) -> Result<Result<&'a Object, &'a Rejection>, Stop> {
    let mut patch = Object::new(merge_patch(live.value(), target.value()));
    for path in [&["apiVersion"][..], &["kind"], &["metadata", "name"], &["metadata", "namespace"]] {
        let value = path.iter().try_fold(live.value(), |place, key| place.get(key));
        value.into_iter().for_each(|value| patch.set(path, value.clone()));
    }
    seen.trial(&patch).ok_or_else(|| Stop::Ask(vec![Request::TryPatch(patch)]))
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
