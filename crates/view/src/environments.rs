//! One app across its environments.

use std::collections::BTreeMap;

use ksync_api::{Application, Condition, HealthState, History, SyncState, Time, keys};
use serde::Serialize;

use crate::words;

pub const LABEL: &str = "app.kubernetes.io/name";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Environment {
    pub namespace: String,
    pub name: String,
    pub cluster: Option<String>,
    /// The one that is deployed.
    pub commit: Option<String>,
    pub sync: SyncState,
    pub health: HealthState,
    /// How many later commits have changed any of the environments.
    pub commits_behind: usize,
    /// When the first of those was made.
    pub behind_since: Option<Time>,
    pub waits_for: Option<String>,
    pub wait_ends_at: Option<Time>,
}

impl Environment {
    pub fn lag(&self) -> String {
        let age = self.behind_since.map(|since| format!(", {}", words::age(Some(since.0)))).unwrap_or_default();
        match self.commits_behind {
            0 => String::new(),
            1 => format!("1 commit{age}"),
            count => format!("{count} commits{age}"),
        }
    }
}

fn key(application: &Application) -> (&str, &str) {
    let metadata = &application.metadata;
    (metadata.namespace.as_deref().unwrap_or_default(), metadata.name.as_deref().unwrap_or_default())
}

fn comes_after(later: &Application, earlier: &Application) -> bool {
    let mut after = later.spec.promotion.iter().flat_map(|promotion| &promotion.after);
    after.any(|one| (one.namespace.as_deref().unwrap_or(key(later).0), one.name.as_str()) == key(earlier))
}

/// Those of `all` that are `app` by their name, their set or their label, and those that promotion links to them.
/// Each comes after the ones that it waits for.
pub fn related(app: &str, all: Vec<Application>) -> Vec<Application> {
    let is_it = |one: &Application| {
        let has =
            |label: &str| one.metadata.labels.iter().any(|labels| labels.get(label).is_some_and(|value| value == app));
        key(one).1 == app || has(LABEL) || has(keys::APPLICATION_SET)
    };
    let (mut found, mut rest): (Vec<_>, Vec<_>) = all.into_iter().partition(is_it);
    while let Some(at) =
        rest.iter().position(|one| found.iter().any(|known| comes_after(one, known) || comes_after(known, one)))
    {
        found.push(rest.remove(at));
    }
    found.sort_by(|one, other| key(one).cmp(&key(other)));
    let mut ordered = Vec::new();
    while !found.is_empty() {
        let first = found.iter().position(|one| found.iter().all(|other| !comes_after(one, other)));
        ordered.push(found.remove(first.unwrap_or_default()));
    }
    ordered
}

/// The Revisions know only the commits that have changed something, and that is the lag which matters.
pub fn compare(all: &[(Application, History)]) -> Vec<Environment> {
    let mut first_seen: BTreeMap<&str, (Time, Option<Time>)> = BTreeMap::new();
    for revision in all.iter().flat_map(|(_, history)| history.revisions()) {
        let Some((version, made)) = revision.spec.source.version().zip(revision.metadata.creation_timestamp.as_ref())
        else {
            continue;
        };
        let seen = first_seen.entry(version).or_insert((Time(made.0), revision.spec.committed_at));
        seen.0 = seen.0.min(Time(made.0));
    }
    let environment = |(application, history): &(Application, History)| {
        let ((namespace, name), status) = (key(application), application.status.clone().unwrap_or_default());
        let own = [
            status.deployed_revision.as_deref(),
            history.deployed().and_then(|deployed| deployed.spec.source.version()),
        ];
        let reached = own
            .iter()
            .flatten()
            .filter_map(|version| first_seen.get(version))
            .map(|(seen, committed)| (*committed, *seen))
            .max();
        let is_current =
            status.deployed_revision.is_some() && status.deployed_revision.as_ref() == status.latest_commit();
        let is_later = |(version, (seen, committed)): &(&&str, &(Time, Option<Time>))| {
            !is_current
                && !own.contains(&Some(**version))
                && reached.is_none_or(|reached| (*committed, *seen) >= reached)
        };
        let later: Vec<_> =
            first_seen.iter().filter(is_later).map(|(_, (seen, committed))| committed.unwrap_or(*seen)).collect();
        let promotion = status.promotion.as_ref();
        let evidence = promotion.and_then(|promotion| promotion.waits_for.first()).map(ToString::to_string);
        let activity =
            Condition::find(&status.conditions, Condition::RECONCILING).map(|activity| activity.reason.clone());
        Environment {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            cluster: application.spec.destination.cluster.clone(),
            sync: status.sync.state,
            health: status.health.state,
            commits_behind: later.len().max(usize::from(!is_current && status.latest_commit().is_some())),
            behind_since: later.into_iter().min(),
            wait_ends_at: promotion.and_then(|promotion| promotion.ends_at()),
            waits_for: status.top_cause.clone().or(evidence).or(activity),
            commit: status.deployed_revision.clone(),
        }
    };
    all.iter().map(environment).collect()
}
