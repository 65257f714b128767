//! What the list says of each Application, and the root causes that several share.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use ksync_api::{API_VERSION, Application, ApplicationStatus, Condition, HealthState, ResourceRef, SyncState};

use crate::filter::Filter;
use crate::route::{AppName, key};

pub(super) struct Row<'a> {
    pub(super) name: AppName,
    pub(super) application: &'a Application,
    pub(super) status: &'a ApplicationStatus,
    /// Most important first.
    pub(super) problems: Vec<Problem<'a>>,
}

pub(super) struct Problem<'a> {
    pub(super) reason: &'a str,
    pub(super) root: Option<ResourceRef>,
    /// What it can have in common with other Applications.
    pub(super) shared_root: Option<ResourceRef>,
    pub(super) message: &'a str,
    pub(super) hint: &'a str,
}

/// One root cause, and the Applications that it affects.
pub(super) struct Shared<'a> {
    pub(super) root: &'a ResourceRef,
    pub(super) problem: &'a Problem<'a>,
    pub(super) affected: Vec<&'a AppName>,
    /// `None` stands for this one.
    pub(super) clusters: BTreeSet<Option<&'a str>>,
}

impl<'a> Row<'a> {
    /// `unseen` stands in for a status that the controller has not written yet.
    pub(super) fn new(application: &'a Application, unseen: &'a ApplicationStatus) -> Self {
        let (name, status) = (AppName::of(application), application.status.as_ref().unwrap_or(unseen));
        let mut row = Self { name, application, status, problems: Vec::new() };
        // The controller names a top cause only when there is a fault, and not while something is only progressing.
        if status.top_cause.is_none() && Condition::find(&status.conditions, Condition::SOURCE_READY).is_none() {
            return row;
        }
        if status.reported_cause().is_some() {
            row.problems.extend(status.diagnosis.iter().map(|cause| Problem {
                reason: &cause.reason,
                root: Some(cause.resource.clone()),
                shared_root: Some(cause.shared_root().clone()),
                message: &cause.message,
                hint: &cause.hint,
            }));
        }
        let outage = Condition::find(&status.conditions, Condition::SOURCE_READY);
        let failure = row
            .unready()
            .filter(|_| status.top_cause.is_some())
            .filter(|ready| row.problems.is_empty() || row.root_of(ready).is_some());
        for failure in
            failure.into_iter().chain(outage.filter(|outage| failure.is_none_or(|own| own.reason != outage.reason)))
        {
            let root = row.root_of(failure);
            let shared_root = root.clone().or_else(|| row.repository().filter(|_| row.is_stalled()));
            row.problems.push(Problem {
                reason: &failure.reason,
                shared_root,
                root,
                message: &failure.message,
                hint: "",
            });
        }
        let account = row.unready().and_then(|ready| status.account_at_fault(&ready.reason));
        let Some(account) = account.map(|name| row.own("v1", "ServiceAccount", name)) else { return row };
        for problem in row.problems.iter_mut().filter(|problem| status.account_at_fault(problem.reason).is_some()) {
            problem.shared_root = Some(account.clone());
            problem.root.get_or_insert_with(|| account.clone());
        }
        row
    }

    fn own(&self, api_version: &str, kind: &str, name: &str) -> ResourceRef {
        let [api_version, kind, namespace, name] = [api_version, kind, &self.name.namespace, name].map(str::to_owned);
        ResourceRef { api_version, kind, namespace, name }
    }

    fn repository(&self) -> Option<ResourceRef> {
        Some(self.own(API_VERSION, "Repository", self.application.spec.source.repository()?))
    }

    pub(super) fn unready(&self) -> Option<&'a Condition> {
        Condition::find(&self.status.conditions, Condition::READY).filter(|ready| !ready.is_true())
    }

    fn root_of(&self, failure: &Condition) -> Option<ResourceRef> {
        self.application.repository_at_fault(self.status, &failure.reason).and_then(|_| self.repository())
    }

    pub(super) fn is_stalled(&self) -> bool {
        Condition::find(&self.status.conditions, Condition::STALLED).is_some_and(Condition::is_true)
    }

    /// Lower is worse.
    pub(super) fn rank(&self) -> u8 {
        match (self.status.health.state, self.status.sync.state) {
            (HealthState::Degraded, _) => 0,
            _ if self.is_stalled() || !self.problems.is_empty() => 1,
            (HealthState::Suspended, _) => 6,
            (_, SyncState::AwaitingApproval) => 2,
            (_, SyncState::Drifted) => 3,
            (HealthState::Progressing, _) => 4,
            (HealthState::Healthy, SyncState::Synced) => 7,
            _ => 5,
        }
    }

    pub(super) fn passes(&self, filter: &Filter) -> bool {
        let is_rooted = |problem: &Problem<'_>| {
            [&problem.root, &problem.shared_root].into_iter().flatten().any(|root| key(root) == filter.root)
        };
        (filter.namespace.is_empty() || filter.namespace == self.name.namespace)
            && (filter.health.is_empty() || filter.health == self.status.health.state.to_string())
            && (filter.sync.is_empty()
                || filter.sync == self.status.sync.state.to_string()
                || filter.sync == Condition::STALLED && self.is_stalled())
            && (filter.root.is_empty() || self.problems.iter().any(is_rooted))
            && (filter.search.is_empty() || self.mentions(&filter.search))
    }

    fn mentions(&self, search: &str) -> bool {
        let source = &self.application.spec.source;
        let mut texts = vec![format!("{}/{}", self.name.namespace, self.name.name), source.path.clone()];
        texts.extend(source.repository().map(str::to_owned));
        let (status, cluster) = (self.status, &self.application.spec.destination.cluster);
        texts.extend(
            [&status.deployed_revision, &status.desired_revision, &status.predicted].into_iter().flatten().cloned(),
        );
        texts.extend([status.health.state.to_string(), status.sync.state.to_string()]);
        texts.extend(
            self.is_stalled()
                .then(|| Condition::STALLED.to_owned())
                .into_iter()
                .chain(cluster.iter().map(|name| format!("cluster={name}"))),
        );
        for origin in status.diagnosis.iter().filter_map(|cause| cause.origin.as_ref()) {
            texts.extend(origin.commit.iter().chain([&origin.path, &origin.subject, &origin.author]).cloned());
        }
        texts.extend(self.application.metadata.labels.iter().flatten().map(|(key, value)| format!("{key}={value}")));
        for problem in &self.problems {
            texts.extend([problem.reason.to_owned(), problem.message.to_owned()]);
            texts.extend(problem.root.iter().map(ResourceRef::to_string));
        }
        let text = texts.join(" ").to_lowercase();
        search.to_lowercase().split_whitespace().all(|word| text.contains(word))
    }
}

/// Those that affect the most Applications come first.
pub(super) fn shared_roots<'a>(rows: &[&'a Row<'a>]) -> Vec<Shared<'a>> {
    let mut roots: BTreeMap<_, Shared<'_>> = BTreeMap::new();
    for row in rows {
        for problem in &row.problems {
            let Some(root) = &problem.shared_root else { continue };
            // Without an object at its root, only the very same error is shared, such as one in a common base.
            let error = if problem.root.is_none() { problem.message } else { "" };
            let shared = roots.entry((key(root), problem.reason, error)).or_insert(Shared {
                root,
                problem,
                affected: Vec::new(),
                clusters: BTreeSet::new(),
            });
            shared.clusters.insert(row.application.spec.destination.cluster.as_deref());
            if shared.affected.last() != Some(&&row.name) {
                shared.affected.push(&row.name);
            }
        }
    }
    let mut shared: Vec<_> = roots.into_values().filter(|shared| shared.affected.len() > 1).collect();
    shared.sort_by_key(|shared| Reverse(shared.affected.len()));
    shared
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn app(name: &str, status: Value) -> Application {
        let spec = json!({"source": {"repositoryRef": {"name": "platform"}}});
        let metadata = json!({"name": name, "namespace": "shop", "labels": {"team": name}});
        serde_json::from_value(json!({"metadata": metadata, "spec": spec, "status": status})).unwrap()
    }

    fn lacking(name: &str, namespace: &str) -> Application {
        let root = json!({"apiVersion": "v1", "kind": "Secret", "namespace": namespace, "name": "db"});
        let cause = json!({"reason": "MissingSecret", "resource": root, "message": "it is gone", "chain": [], "origin": {"commit": "5d1c09be", "path": "a"}});
        let top = "MissingSecret: Secret/db";
        app(name, json!({"health": {"state": "Degraded"}, "topCause": top, "diagnosis": [cause, cause]}))
    }

    fn unfetched(name: &str) -> Application {
        let since = "2026-01-01T00:00:00Z";
        let ready = json!({"type": "Ready", "status": "False", "reason": "FetchFailed", "lastTransitionTime": since});
        app(name, json!({"health": {"state": "Healthy"}, "topCause": "FetchFailed", "conditions": [ready]}))
    }

    #[test]
    fn a_root_is_shared_only_by_different_applications_that_name_the_same_object() {
        let unseen = ApplicationStatus::default();
        let apps = [lacking("a", "one"), lacking("b", "one"), lacking("c", "two"), unfetched("d"), unfetched("e")];
        let rows = apps.each_ref().map(|app| Row::new(app, &unseen));
        let found: Vec<_> = shared_roots(&rows.each_ref())
            .iter()
            .map(|shared| (key(shared.root), shared.affected.iter().map(|app| &*app.name).collect::<String>()))
            .collect();
        let repository = "Repository.sync.kuvryn.io/shop/platform";
        assert_eq!(found, [(repository.into(), "de".to_owned()), ("Secret/one/db".into(), "ab".into())]);
    }

    #[test]
    fn a_search_needs_all_its_words_in_any_case() {
        let (app, unseen) = (lacking("api", "one"), ApplicationStatus::default());
        let finds =
            |search: &str| Row::new(&app, &unseen).passes(&Filter { search: search.into(), ..Filter::default() });
        assert!(finds("shop/API") && finds("secret/db gone") && finds("team=api") && finds("platform"));
        assert!(finds("degraded") && finds("5d1c09") && !finds("api web"));
    }
}
