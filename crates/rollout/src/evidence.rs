//! What an earlier environment's history shows about a commit or a chart.

use std::time::Duration;

use ksync_api::{Application, ApplicationRef, Evidence, HealthState, History, Phase, PinnedInput, Revision, Time};
use kube::ResourceExt;

/// One Revision of that environment that has begun.
pub(crate) struct Trial {
    /// The oldest and the newest commit that gave its objects.
    pub(crate) commits: Option<[String; 2]>,
    pub(crate) inputs: Vec<PinnedInput>,
    outcome: Outcome,
    /// Completes a sentence that starts with the Application.
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Outcome {
    Proven,
    ProvenAt(Time),
    Failed,
    Open,
}

/// Newest first.
pub(crate) fn trials(application: &Application, history: &History, needed: Duration, now: Time) -> Vec<Trial> {
    let (all, status) = (history.revisions(), application.status.clone().unwrap_or_default());
    let trial = |(index, revision): (usize, &Revision)| {
        // With a Revision missing in between, nobody knows when this one has ended.
        let later = all[index + 1..].iter().zip(revision.spec.sequence + 1..);
        let mut later = later.map(|(next, sequence)| Some(next).filter(|next| next.spec.sequence == sequence));
        let is_latest = status.latest_revision_name == revision.metadata.name;
        let last = match later.clone().next() {
            None => status.deployed_revision.clone().filter(|_| is_latest),
            Some(next) => next.and_then(|next| next.spec.deployed_before.clone()),
        };
        // The Application's status lags behind its Revisions, so it may still name the commit before this one.
        let last = last.filter(|last| revision.is_synced() && Some(last) != revision.spec.deployed_before.as_ref());
        let commits = revision.spec.source.revision.clone().map(|first| [first.clone(), last.unwrap_or(first)]);
        let ended = later
            .find(|next| next.is_none_or(Revision::has_begun))
            .map(|next| next.and_then(began).unwrap_or_default());
        let is_observed = status.state == HealthState::Healthy;
        let (outcome, mut message) = judge(revision, (ended, is_observed), needed, now);
        if let Some(cause) =
            status.diagnosis.first().filter(|_| ended.is_none() && status.state == HealthState::Degraded)
        {
            message = format!("{message}, and is Degraded: {} ({})", cause.reason, cause.resource.kind);
        }
        Trial { commits, inputs: revision.spec.inputs.clone(), outcome, message }
    };
    all.iter().enumerate().rev().filter(|(_, revision)| revision.has_begun()).map(trial).collect()
}

/// No later than its first attempt.
fn began(revision: &Revision) -> Option<Time> {
    let first_attempt =
        revision.status.as_ref().filter(|status| status.attempts <= 1).and_then(|status| status.started_at);
    first_attempt.or(revision.creation_timestamp().map(|time| Time(time.0)))
}

fn judge(
    revision: &Revision,
    (ended, is_healthy_now): (Option<Time>, bool),
    needed: Duration,
    now: Time,
) -> (Outcome, String) {
    let (name, span) =
        (revision.name_any(), format!("{:#}", jiff::SignedDuration::try_from(needed).unwrap_or_default()));
    let open = |why: &str| (Outcome::Open, why.to_owned());
    if let Some(late) = revision.failed_after_rollout() {
        return (Outcome::Failed, format!("has failed with it after the rollout of {name} ({})", late.reason));
    }
    match (revision.phase(), revision.status.as_ref().and_then(|status| status.failure.as_ref())) {
        (Phase::Healthy, _) => {}
        (Phase::RollingBack | Phase::RolledBack, _) => {
            return (Outcome::Failed, format!("has rolled it back ({name})"));
        }
        (Phase::Failed | Phase::Cancelled, Some(failure)) if failure.reason != ksync_api::reason::SUPERSEDED => {
            return (Outcome::Failed, format!("has failed with it in {name} ({})", failure.reason));
        }
        _ if ended.is_some() => return open("has replaced it before it was Healthy"),
        _ => return open("is still rolling it out"),
    }
    if !revision.is_proven() {
        return open("has changed its configuration, and no Pod has read that yet");
    }
    let Some(since) = revision.proven_since().filter(|_| ended.is_some() || is_healthy_now) else {
        return open(if ended.is_some() {
            "was not Healthy with it in the end"
        } else {
            "is not Synced and Healthy with it now"
        });
    };
    match ended {
        Some(ended) if ended < since || ended.since(since) < needed => {
            open(&format!("has replaced it before it was Healthy for {span}"))
        }
        Some(ended) => (Outcome::Proven, format!("was Healthy with it from {} to {} ({name})", since.0, ended.0)),
        None if now.since(since) >= needed => {
            (Outcome::Proven, format!("has been Healthy with it since {} ({name})", since.0))
        }
        None => {
            let end = Time(since.0.saturating_add(needed).unwrap_or(since.0));
            (
                Outcome::ProvenAt(end),
                format!("has been Healthy with it since {}, and must stay so for {span}, until {}", since.0, end.0),
            )
        }
    }
}

/// When the trial that is under way will be enough.
pub(crate) fn next_change(trials: &[Trial]) -> Option<Time> {
    trials.iter().find_map(|trial| if let Outcome::ProvenAt(time) = trial.outcome { Some(time) } else { None })
}

/// The newest of `relevant` that has failed or is proven decides. They come newest first.
pub(crate) fn weigh<'a>(application: &ApplicationRef, relevant: impl Iterator<Item = &'a Trial>) -> Evidence {
    let relevant: Vec<_> = relevant.collect();
    let decisive = relevant.iter().find(|trial| matches!(trial.outcome, Outcome::Proven | Outcome::Failed));
    // A new attempt may still make up for a failure.
    let Some(trial) = decisive.filter(|trial| trial.outcome == Outcome::Proven).or(relevant.first()) else {
        return missing(application, "has not deployed it");
    };
    let sufficient_at = next_change(std::slice::from_ref(trial));
    Evidence { sufficient: trial.outcome == Outcome::Proven, sufficient_at, ..missing(application, &trial.message) }
}

pub(crate) fn missing(application: &ApplicationRef, message: &str) -> Evidence {
    Evidence { application: application.clone(), message: message.to_owned(), ..Evidence::default() }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn at(minute: i64) -> Time {
        Time(jiff::Timestamp::from_second(60 * minute).unwrap())
    }

    /// Each is Healthy from the minute at which it begins, unless its status says otherwise.
    fn outcomes(revisions: &[(i64, i64, Value)], now: i64) -> Vec<Outcome> {
        let application = json!({"metadata": {"name": "web"}, "spec": {"source": {}}, "status": {"state": "Healthy"}});
        let application: Application = serde_json::from_value(application).unwrap();
        let revision = |(sequence, minute, more): &(i64, i64, Value)| {
            let progress = ksync_api::Progress::default();
            let mut status = json!({"phase": "Healthy", "progress": progress, "startedAt": at(*minute), "healthySince": at(*minute)});
            status.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
            let spec =
                json!({"applicationRef": {"name": "web"}, "sequence": sequence, "source": {}, "desiredStateHash": ""});
            serde_json::from_value(json!({"metadata": {"name": "web-1"}, "spec": spec, "status": status})).unwrap()
        };
        let history = History::of(&application, revisions.iter().map(revision).collect());
        trials(&application, &history, Duration::from_secs(600), at(now))
            .iter()
            .rev()
            .map(|trial| trial.outcome)
            .collect()
    }

    #[test]
    fn a_revision_is_proven_once_it_has_been_healthy_long_enough_even_if_another_has_followed() {
        let revisions = [(1, 0, json!({})), (2, 10, json!({})), (3, 19, json!({}))];
        assert_eq!(outcomes(&revisions, 28), [Outcome::Proven, Outcome::Open, Outcome::ProvenAt(at(29))]);
        assert_eq!(outcomes(&revisions, 29)[2], Outcome::Proven);
    }

    #[test]
    fn a_status_that_lags_gives_a_revision_no_earlier_commit() {
        let commits = |deployed_before: &[&str], latest: &str, deployed: &str| {
            let status = json!({"latestRevisionName": latest, "deployedRevision": deployed});
            let application = json!({"metadata": {"name": "web"}, "spec": {"source": {}}, "status": status});
            let application: Application = serde_json::from_value(application).unwrap();
            let revision = |(before, number): (&&str, i64)| {
                let (name, source) = (format!("web-{number}"), json!({"revision": format!("c{number}")}));
                let spec = json!({"applicationRef": {"name": "web"}, "sequence": number, "source": source,
                    "desiredStateHash": "", "deployedBefore": before});
                let progress = ksync_api::Progress { synced: true, ..Default::default() };
                let status = json!({"phase": "Healthy", "progress": progress});
                serde_json::from_value(json!({"metadata": {"name": name}, "spec": spec, "status": status})).unwrap()
            };
            let history = History::of(&application, deployed_before.iter().zip(1..).map(revision).collect());
            let all = trials(&application, &history, Duration::ZERO, at(0));
            Vec::from_iter(all.into_iter().rev().map(|trial| trial.commits.unwrap().join("..")))
        };
        assert_eq!(commits(&["c0", "c1b"], "web-2", "c2b"), ["c1..c1b", "c2..c2b"]);
        assert_eq!(commits(&["c0", "c1"], "web-2", "c1"), ["c1..c1", "c2..c2"]);
        assert_eq!(commits(&["c0", "c1", "c2"], "web-1", "c1"), ["c1..c1", "c2..c2", "c3..c3"]);
        assert_eq!(commits(&["c0", "c1", "c1"], "web-3", "c3"), ["c1..c1", "c2..c2", "c3..c3"]);
    }

    #[test]
    fn time_counts_only_while_it_is_known_to_be_good() {
        assert_eq!(outcomes(&[(1, 1, json!({})), (3, 60, json!({}))], 60)[0], Outcome::Open);
        let late = json!({"time": at(50), "reason": "OOMKilled", "message": ""});
        for (status, outcome) in [
            (json!({"failedAfterRollout": late}), Outcome::Failed),
            (json!({"phase": "RolledBack"}), Outcome::Failed),
            (json!({"healthySince": null}), Outcome::Open),
            (json!({"outdatedConfig": [ksync_api::OutdatedConfig::default()]}), Outcome::Open),
            (json!({"configTriedAt": at(55)}), Outcome::ProvenAt(at(65))),
        ] {
            assert_eq!(outcomes(&[(1, 0, status.clone())], 60), [outcome], "{status}");
        }
    }
}
