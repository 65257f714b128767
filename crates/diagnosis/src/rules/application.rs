//! An Application that another deploys. Its own diagnosis has the rest of the chain.

use ksync_api::{Cause, ResourceRef};
use ksync_manifest::Object;

use crate::case::Case;
use crate::fault::Fault;
use crate::json::{Json, condition, holds};

const MOST_CAUSES: usize = 3;

pub(super) fn examine<'a>(case: &mut Case<'a>, application: &'a Object) {
    if case.prediction.is_some() || case.verdict(application).is_healthy() {
        return;
    }
    let causes: Vec<Cause> = serde_json::from_value(application["status"]["diagnosis"].clone()).unwrap_or_default();
    if causes.is_empty() && holds(application, "Stalled") {
        let stalled = condition(application, "Stalled");
        let hint = format!("See `ksync get {} -n {}`.", application.name(), application.namespace());
        case.find(Fault::new(stalled["reason"].text(), stalled["message"].text()).hint(hint));
    }
    let (own, is_degraded) = (application.reference(), application["status"]["state"] == "Degraded");
    for Cause { reason, message, hint, chain, .. } in causes.into_iter().take(MOST_CAUSES) {
        let links: Vec<_> = chain.into_iter().filter(|link| *link != own).collect();
        lead(case, &links, Fault::new(&reason, message).hint(hint).transient_if(!is_degraded));
    }
}

fn lead(case: &mut Case<'_>, chain: &[ResourceRef], fault: Fault) {
    match chain {
        [] => case.find(fault),
        [first, rest @ ..] => case.through(first.clone(), "", |case| lead(case, rest, fault)),
    }
}
