//! Lets a set's Applications take a change step by step.

use std::time::Duration;

use ksync_api::{Application, ApplicationStatus, Condition, HealthState, RolloutStep, SetRollout, Time, keys, reason};
use ksync_plan::abridged;
use kube::ResourceExt;

pub struct Advance<'a> {
    /// The Applications whose turn has come, each with the Revision that may begin.
    pub release: Vec<(&'a Application, &'a str)>,
    /// Of the condition `RolledOut`.
    pub reason: &'static str,
    pub message: String,
    pub recheck: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq)]
enum Standing<'a> {
    /// It is suspended, or its cluster is out of reach.
    Absent,
    /// Its status is not about its present spec.
    Unseen,
    Waiting(&'a str),
    RollingOut,
    /// For this much longer.
    Soaking(Duration),
    Failed,
    Done,
}

struct Member<'a> {
    application: &'a Application,
    status: &'a ApplicationStatus,
    standing: Standing<'a>,
}

/// `outdated` are the members that the set could not bring up to date.
pub fn advance<'a>(rollout: &SetRollout, members: &'a [Application], outdated: &[String], now: Time) -> Advance<'a> {
    static UNSEEN: std::sync::LazyLock<ApplicationStatus> = std::sync::LazyLock::new(ApplicationStatus::default);
    let needed = rollout.healthy_for.map_or(ksync_api::DEFAULT_HEALTHY_FOR, Duration::from);
    let (rest, mut steps) = (RolloutStep::default(), Vec::new());
    steps.extend(rollout.steps.iter().chain([&rest]).map(|step| (step, Vec::new())));
    for application in members {
        let status = application.status.as_ref().unwrap_or(&UNSEEN);
        let is_current = status.observed_generation == application.metadata.generation
            && !outdated.contains(&application.name_any());
        let standing = if is_current { standing(application, status, needed, now) } else { Standing::Unseen };
        let step = steps.iter_mut().find(|(step, _)| step.selector.matches(application.labels()));
        step.into_iter().for_each(|(_, own)| own.push(Member { application, status, standing }));
    }
    let has_no_canary = steps[0].1.is_empty();
    steps.retain(|(_, members)| !members.is_empty());
    let count = |members: &[Member<'_>], fits: fn(Standing<'_>) -> bool| {
        members.iter().filter(|one| fits(one.standing)).count()
    };
    let is_finished = |members: &[Member<'_>]| {
        let (done, absent) =
            (count(members, |one| one == Standing::Done), count(members, |one| one == Standing::Absent));
        done > 0 && done + absent == members.len()
    };
    let all = || steps.iter().flat_map(|(_, members)| members);
    let done = all().filter(|one| one.standing == Standing::Done).count();
    let idle = |reason, message| Advance { release: Vec::new(), reason, message, recheck: None };
    let open = steps.iter().position(|(_, members)| !is_finished(members));
    let Some(index) = open.filter(|_| all().any(|one| !matches!(one.standing, Standing::Done | Standing::Absent)))
    else {
        let absent = names(all().filter(|one| one.standing == Standing::Absent));
        let but =
            if absent.is_empty() { absent } else { format!(". Left out, because suspended or out of reach: {absent}") };
        return idle(
            reason::ROLLED_OUT,
            format!("{done} of {} Applications are Synced and Healthy{but}", members.len()),
        );
    };
    let ((step, own), earlier) = (&steps[index], steps[..index].iter().flat_map(|(_, members)| members));
    let place = format!("step {} of {}", index + 1, steps.len());
    let waiting = all().filter(|one| matches!(one.standing, Standing::Waiting(_))).count();
    if has_no_canary && waiting > 0 {
        let advice = "Correct its selector, or give the template that label";
        return idle(
            reason::ROLLOUT_STOPPED,
            format!("the first step selects no Application, so {waiting} wait. {advice}"),
        );
    }
    // One that is failing and has a newer Revision stops nothing. That may be the fix, so it goes first.
    let mut next: Vec<_> = own
        .iter()
        .filter_map(|one| if let Standing::Waiting(revision) = one.standing { Some((one, revision)) } else { None })
        .collect();
    next.sort_by_key(|(one, _)| !is_failing(one.status));
    if let Some(failed) = own.iter().find(|one| one.standing == Standing::Failed) {
        let shares_cause = own
            .iter()
            .filter(|one| one.standing == Standing::Failed && cause_of(one.status).0 == cause_of(failed.status).0);
        let (reason, message) = cause_of(failed.status);
        let message = format!("stopped at {place}, and {waiting} wait. {}: {reason}: {message}", names(shares_cause));
        return idle(reason::ROLLOUT_STOPPED, message);
    }
    let busy = count(own, |one| matches!(one, Standing::RollingOut | Standing::Soaking(_)));
    next.retain(|(one, _)| {
        earlier.clone().all(|before| before.standing == Standing::Absent || has_seen_the_same(before, one))
    });
    next.truncate(step.limit(own.len()).saturating_sub(busy));
    let awaited: Vec<_> =
        own.iter().filter(|one| !matches!(one.standing, Standing::Done | Standing::Waiting(_))).map(describe).collect();
    let what = if awaited.is_empty() { String::new() } else { format!(". Waiting for {}", abridged(awaited)) };
    Advance {
        release: next.into_iter().map(|(one, revision)| (one.application, revision)).collect(),
        recheck: own
            .iter()
            .filter_map(|one| if let Standing::Soaking(left) = one.standing { Some(left) } else { None })
            .min(),
        ..idle(
            reason::PROGRESSING,
            format!("at {place}: {done} of {} are done, and {waiting} wait{what}", members.len()),
        )
    }
}

fn standing<'a>(application: &Application, status: &'a ApplicationStatus, needed: Duration, now: Time) -> Standing<'a> {
    let activity = Condition::find(&status.conditions, Condition::RECONCILING);
    let held = status
        .latest_revision_name
        .as_ref()
        .filter(|_| activity.is_some_and(|one| one.reason == reason::AWAITING_ROLLOUT_STEP));
    match (held, status.proven_since.filter(|_| status.is_ready())) {
        // Suspending it is a first response to a failure, and must not let the others go ahead.
        _ if application.spec.suspend && is_failing(status) => Standing::Failed,
        _ if application.spec.suspend
            || status.diagnosis.iter().any(|cause| cause.resource.kind == "RemoteCluster") =>
        {
            Standing::Absent
        }
        (Some(revision), _) if application.annotations().get(keys::RELEASED_REVISION) == Some(revision) => {
            Standing::RollingOut
        }
        (Some(revision), _) => Standing::Waiting(revision),
        _ if is_failing(status) => Standing::Failed,
        (_, Some(since)) if now.since(since) >= needed => Standing::Done,
        (_, Some(since)) => Standing::Soaking(needed - now.since(since)),
        (_, None) => Standing::RollingOut,
    }
}

fn is_failing(status: &ApplicationStatus) -> bool {
    let says = |kind, fits: fn(&Condition) -> bool| Condition::find(&status.conditions, kind).is_some_and(fits);
    status.state == HealthState::Degraded
        || says(Condition::STALLED, Condition::is_true)
        || says(Condition::READY, |ready| [reason::ROLLING_BACK, reason::ROLLED_BACK].contains(&&*ready.reason))
}

/// An earlier step may be Healthy only because the commit has not reached it yet.
fn has_seen_the_same(before: &Member<'_>, later: &Member<'_>) -> bool {
    let follows = |member: &Member<'_>| {
        let source = &member.application.spec.source;
        let chart =
            source.chart().map(|chart| (chart.name.clone(), chart.version.clone(), chart.version_range.clone()));
        (source.repository_ref.clone(), source.revision.clone(), chart)
    };
    follows(before) != follows(later)
        || before.status.desired_revision == later.status.desired_revision
        || before.status.desired_revision.as_ref() == later.status.latest_commit()
}

fn cause_of(status: &ApplicationStatus) -> (&str, String) {
    let ready =
        Condition::find(&status.conditions, Condition::READY).map(|ready| (&*ready.reason, ready.message.clone()));
    status
        .diagnosis
        .first()
        .map(|cause| (&*cause.reason, format!("{}: {}", cause.summary, cause.message)))
        .or(ready)
        .unwrap_or_default()
}

fn describe(member: &Member<'_>) -> String {
    let why = match member.standing {
        Standing::Absent => "suspended or out of reach",
        Standing::Unseen => "not up to date",
        Standing::Soaking(_) => "Healthy, but not for long enough",
        _ if member.status.is_ready() => "no Pod has read its configuration",
        _ => Condition::find(&member.status.conditions, Condition::READY).map_or("", |ready| &ready.reason),
    };
    format!("{} ({why})", member.application.name_any())
}

fn names<'a>(members: impl Iterator<Item = &'a Member<'a>>) -> String {
    abridged(members.map(|one| one.application.name_any()).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The first is the canary. `w` waits, `d` is done, `s` soaks, `f` fails, `F` fails and waits, `o` is done at an
    /// older commit, `u` is out of reach, `S` fails and is suspended, and `W` waits without the label of the canary.
    fn next(standings: &str) -> (Vec<String>, &'static str) {
        let now = Time(jiff::Timestamp::from_second(1000).unwrap());
        let member = |(at, standing): (usize, char)| {
            let condition = |kind, holds: bool, reason| json!({"type": kind, "status": if holds { "True" } else { "False" }, "reason": reason, "lastTransitionTime": now});
            let mut conditions = vec![condition("Ready", "dso".contains(standing), "Any")];
            conditions.extend(
                "wFW".contains(standing).then(|| condition("Reconciling", true, reason::AWAITING_ROLLOUT_STEP)),
            );
            let cause = json!({"reason": "Down", "resource": {"apiVersion": "", "kind": "RemoteCluster", "name": ""}, "message": "", "chain": []});
            let status = json!({
                "state": if "fFS".contains(standing) { "Degraded" } else { "Healthy" },
                "conditions": conditions,
                "latestRevisionName": "next",
                "desiredRevision": if standing == 'o' { "old" } else { "new" },
                "provenSince": if standing == 's' { now } else { Time::default() },
                "diagnosis": Vec::from_iter((standing == 'u').then_some(cause)),
            });
            let metadata =
                json!({"name": at.to_string(), "labels": {"canary": (at == 0 && standing != 'W').to_string()}});
            serde_json::from_value(
                json!({"metadata": metadata, "spec": {"source": {}, "suspend": standing == 'S'}, "status": status}),
            )
            .unwrap()
        };
        let steps = json!([{"selector": {"matchLabels": {"canary": "true"}}}, {"maxAtOnce": "50%"}]);
        let rollout = serde_json::from_value(json!({"steps": steps, "healthyFor": "1m"})).unwrap();
        let members: Vec<Application> = standings.chars().enumerate().map(member).collect();
        let advance = advance(&rollout, &members, &[], now);
        (advance.release.iter().map(|(application, _)| application.name_any()).collect(), advance.reason)
    }

    #[test]
    fn a_step_begins_when_the_one_before_is_proven_and_a_failure_stops_all_but_its_fix() {
        for (standings, released, reason) in [
            ("wwwww", "0", reason::PROGRESSING),
            ("swwww", "", reason::PROGRESSING),
            ("owwww", "", reason::PROGRESSING),
            ("uwwww", "", reason::PROGRESSING),
            ("dwwww", "12", reason::PROGRESSING),
            ("ddsww", "3", reason::PROGRESSING),
            ("duwww", "23", reason::PROGRESSING),
            ("fwwww", "", reason::ROLLOUT_STOPPED),
            ("ddfww", "", reason::ROLLOUT_STOPPED),
            ("wwFww", "0", reason::PROGRESSING),
            ("dwwwF", "41", reason::PROGRESSING),
            ("ddddu", "", reason::ROLLED_OUT),
            ("ddSww", "", reason::ROLLOUT_STOPPED),
            ("Wwwww", "", reason::ROLLOUT_STOPPED),
        ] {
            let (names, found) = next(standings);
            assert_eq!((&*names.concat(), found), (released, reason), "{standings}");
        }
    }
}
