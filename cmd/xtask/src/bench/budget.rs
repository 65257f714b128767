//! Holds each Application's requests in the audit log against its budget.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use ksync_testkit::AuditEvent;

use super::figures::Table;
use crate::setup::USER;

/// A workload is ready at once if its controller is done with it within this time. ksync waits a second longer.
const AT_ONCE: SignedDuration = SignedDuration::from_secs(4);
/// The Repository, its Secrets, the Applications that it defines, its status and its Event.
const MOST_FOR_A_POLL: usize = 10;
/// The workload's kinds whose status Kubernetes writes.
const WITH_STATUS: [&str; 3] = ["deployments", "poddisruptionbudgets", "horizontalpodautoscalers"];

pub(super) fn first_deployment(objects: usize) -> usize {
    2 * objects + 7
}

pub(super) fn commit(changed_objects: usize) -> usize {
    if changed_objects == 0 { 1 } else { 2 * changed_objects + 6 }
}

/// The requests of one period, by the Application that they are for.
#[derive(Default)]
pub(super) struct Spending {
    applications: BTreeMap<usize, Vec<AuditEvent>>,
    repository: usize,
}

impl Spending {
    /// `requests` are those of all users.
    pub(super) fn of(requests: &[AuditEvent]) -> Self {
        let mut spending = Self::default();
        for request in requests.iter().filter(|request| request.user == USER || is_workload_update(request)) {
            match application_of(request) {
                Some(application) => spending.applications.entry(application).or_default().push(request.clone()),
                None => spending.repository += usize::from(request.user == USER && !is_shared(request)),
            }
        }
        spending
    }

    /// Checks the most expensive of the Applications that `is_meant` picks.
    pub(super) fn check(&self, table: &mut Table, what: &str, budget: usize, is_meant: impl Fn(usize) -> bool) {
        let meant: Vec<_> = self.applications.iter().filter(|(app, _)| is_meant(**app)).map(|(_, own)| own).collect();
        let costs: Vec<_> = meant.iter().filter(|own| is_ready_at_once(own)).map(|own| cost(own)).collect();
        let what = format!("{what}: requests of one Application (the most among {} of {})", costs.len(), meant.len());
        table.bound(&what, costs.into_iter().max().unwrap_or_default(), budget);
    }

    pub(super) fn reads_beyond_status_changes(&self) -> usize {
        self.applications.values().map(|own| cost(own)).sum()
    }

    /// A status may have changed at any time since the proof of convergence was stored, which costs one read.
    /// So does the object that was repaired since in each of the `drifted` Applications.
    pub(super) fn check_restart(&self, table: &mut Table, what: &str, drifted: &[usize]) {
        let is_about_status = |one: &AuditEvent| one.verb == "get" && WITH_STATUS.contains(&&*one.resource);
        let others = |own: &Vec<AuditEvent>| own.iter().filter(|one| one.user == USER && !is_about_status(one)).count();
        let costs = self.applications.iter().map(|(app, own)| others(own).saturating_sub(drifted.contains(app).into()));
        let most = costs.max().unwrap_or_default();
        table.bound(&format!("{what}: requests of one Application, beside reads of what has changed"), most, 1);
    }

    /// So that no Application's request can pass for the Repository's.
    pub(super) fn check_repository(&self, table: &mut Table, what: &str, polls: usize) {
        table.bound(&format!("{what}: the Repository's requests"), self.repository, MOST_FOR_A_POLL * polls);
    }
}

/// The names of an Application's objects, Revisions and Events all start with its own.
pub(super) fn application_of(request: &AuditEvent) -> Option<usize> {
    [&request.name, &request.uri].into_iter().find_map(|text| text.split_once("app-")?.1.get(..5)?.parse().ok())
}

/// Watches, the lists that check them, discovery, and what the controller reads at its start.
fn is_shared(request: &AuditEvent) -> bool {
    let is_watching = matches!(&*request.verb, "list" | "watch") && request.namespace.is_empty();
    is_watching || request.name == "kuvryn-sync-keys" || matches!(&*request.resource, "" | "revisionchunks")
}

fn is_workload_update(request: &AuditEvent) -> bool {
    request.user != USER && WITH_STATUS.contains(&&*request.resource) && request.is_write()
}

fn is_ready_at_once(requests: &[AuditEvent]) -> bool {
    let applied = requests.iter().find(|one| one.user == USER && one.resource == "deployments" && one.is_write());
    let updated = requests.iter().rfind(|request| is_workload_update(request) && request.resource == "deployments");
    applied.zip(updated).is_none_or(|(applied, updated)| updated.at.duration_since(applied.at) < AT_ONCE)
}

/// Each change in a workload's status may cost one read on top of the budget.
fn cost(requests: &[AuditEvent]) -> usize {
    let count = |fits: fn(&AuditEvent) -> bool| requests.iter().filter(|request| fits(request)).count();
    let reads = count(|one| one.user == USER && WITH_STATUS.contains(&&*one.resource) && one.verb == "get");
    count(|request| request.user == USER) - reads.min(count(is_workload_update))
}
