//! Which notifications a status calls for. What has been sent is stored with that same status, so that no resync,
//! restart or second controller sends it again.

use std::collections::BTreeSet;

use ksync_api::NotificationEvent::{self, AwaitingApproval, Degraded, Drifted, Failed, Healthy, RolledBack};
use ksync_api::{
    Application, ApplicationStatus, Cause, Condition, HealthState, Notified, Outgoing, Phase, Plan, Revision,
    SyncState, Time, reason,
};
use ksync_manifest::Redactor;
use kube::ResourceExt;

use super::statement::Statement;
use crate::findings::Awaited;
use crate::protocol::{Message, PlanOutline};

const MOST_IN_OUTBOX: usize = 5;

/// What a message can be about. The Revisions are absent if the reconcile did not get as far as reading them.
pub(super) struct Circumstances<'a> {
    pub(super) newest: Option<&'a Revision>,
    pub(super) active: Option<&'a Revision>,
    /// The one that the failure policy rolls back, or is about to.
    pub(super) undone: Option<&'a Revision>,
    pub(super) awaited: Option<&'a Awaited>,
    pub(super) secrets: &'a Redactor,
    pub(super) now: Time,
}

/// A state that holds now.
struct Fact<'a> {
    event: NotificationEvent,
    revision: Option<&'a Revision>,
    plan: Option<&'a Plan>,
    headline: Statement,
}

/// The messages to send once `status` is stored. Notes them in it.
pub(super) fn take(
    application: &Application,
    status: &mut ApplicationStatus,
    rollouts: &Circumstances<'_>,
) -> Vec<Outgoing> {
    let mut notified = std::mem::take(&mut status.notified);
    if application.spec.notifications.is_empty() {
        return Vec::new();
    }
    // Subscribing a healthy fleet must not flood its channel.
    if let Some(stored) = application.status.as_ref().filter(|stored| notified.is_empty() && stored.is_ready()) {
        let about = stored.latest_revision_name.clone().unwrap_or_default();
        notified.push(Notified { event: Healthy, about, sinks: None });
    }
    let (facts, mut messages) = (facts(status, rollouts), Vec::new());
    notified
        .retain(|notified| facts.iter().any(|fact| fact.event == notified.event) || !is_over(notified.event, status));
    for fact in facts {
        let name = fact.revision.map(ResourceExt::name_any).or_else(|| status.latest_revision_name.clone());
        let why = Some(fact.headline.reason.clone()).filter(|_| fact.event == Failed);
        let about = [name, why].into_iter().flatten().collect::<Vec<_>>().join(" ");
        let (event, mut sinks) = (fact.event, sinks_for(application, fact.event));
        let told = event.is_fault().then(|| sinks.clone());
        // What is broken stays so while its fix rolls out, which must not be blamed for it.
        let is_sent = |one: &&mut Notified| one.event == event && (one.about == about || event == Degraded);
        match notified.iter_mut().find(is_sent) {
            // A sink that was added since hears of a fault that lasts.
            Some(sent) => {
                sinks.retain(|sink| sent.sinks.as_ref().is_some_and(|told| !told.contains(sink)));
                sent.sinks = sent.sinks.take().and(told);
            }
            None => {
                // After any other message, being Healthy again is worth one too.
                notified.retain(|notified| ![event, Healthy].contains(&notified.event) && event != Healthy);
                notified.push(Notified { event, about, sinks: told });
            }
        }
        if !sinks.is_empty() {
            messages.push(Outgoing { sinks, message: serde_json::json!(message(application, status, fact, rollouts)) });
        }
    }
    status.notified = notified;
    messages
}

fn sinks_for(application: &Application, event: NotificationEvent) -> Vec<String> {
    let wanted =
        application.spec.notifications.iter().filter(|one| one.events.is_empty() || one.events.contains(&event));
    Vec::from_iter(BTreeSet::from_iter(wanted.map(|one| one.sink_ref.name.clone())))
}

/// Adds the messages to the outbox of a status that is about to be written, and drops those that are too old.
pub(super) fn post(status: &mut ApplicationStatus, messages: Vec<Outgoing>, now: Time) {
    let is_recent = |one: &Outgoing| {
        serde_json::from_value(one.message["time"].clone()).is_ok_and(|time| now.since(time) < Message::LIFETIME)
    };
    status.outbox.retain(is_recent);
    status.outbox.extend(messages);
    status.outbox.drain(..status.outbox.len().saturating_sub(MOST_IN_OUTBOX));
}

/// A state ends only when its end is seen, not when it is out of sight or a Pod is between two crashes.
fn is_over(event: NotificationEvent, status: &ApplicationStatus) -> bool {
    let sync = status.sync.state;
    match event {
        AwaitingApproval => matches!(sync, SyncState::Applying | SyncState::Pruning | SyncState::Synced),
        Degraded => status.health.state == HealthState::Healthy,
        Drifted => sync == SyncState::Synced,
        Failed => {
            let is_in_sight = sync != SyncState::Unknown && status.health.state != HealthState::Suspended;
            is_in_sight || Condition::find(&status.conditions, Condition::RECONCILING).is_some()
        }
        Healthy | RolledBack => false,
    }
}

fn facts<'a>(status: &ApplicationStatus, rollouts: &Circumstances<'a>) -> Vec<Fact<'a>> {
    let said = |kind| Condition::find(&status.conditions, kind).map(|said| Statement::new(&said.reason, &said.message));
    let (ready, sync) = (said(Condition::READY).unwrap_or_default(), status.sync.state);
    let (newest, active) = (rollouts.newest, rollouts.active);
    let fact = |event, revision: Option<&'a Revision>, headline| Fact {
        event,
        revision,
        plan: revision.and_then(|revision| revision.status.as_ref()?.plan.as_ref()),
        headline,
    };
    let drift = active.and_then(|active| active.status.as_ref()?.drift.as_ref());
    let mut facts = Vec::new();
    if status.health.state == HealthState::Degraded && active.is_some() {
        facts.push(fact(Degraded, active, status.diagnosis.first().map_or(ready.clone(), Statement::from)));
    }
    if sync == SyncState::Drifted {
        let otherwise = Statement::new(reason::DRIFTED, "objects in the cluster differ from git. See `ksync drift`");
        let headline = if ready.reason == reason::DRIFTED { ready.clone() } else { otherwise };
        facts.push(Fact { plan: drift, ..fact(Drifted, active, headline) });
    }
    let undone = rollouts.undone.and_then(|undone| Some((undone, undone.status.as_ref()?.failure.as_ref()?.into())));
    match (said(Condition::STALLED), undone) {
        (Some(failure), _) => {
            // What stops a source from rendering has no Revision.
            let own = |revision: &Revision| Some(revision.status.as_ref()?.failure.as_ref()?.reason.clone());
            let failed = newest.filter(|newest| own(newest).as_ref() == Some(&failure.reason));
            facts.push(fact(Failed, failed, failure));
        }
        // A rollout that the failure policy undoes never stalls.
        (None, Some((undone, failure))) if newest.is_some_and(|newest| !newest.is_good()) => {
            facts.push(fact(Failed, Some(undone), failure));
        }
        // What is deployed may be fine, but no commit reaches it.
        (None, _) => facts.extend(said(Condition::SOURCE_READY).map(|outage| fact(Failed, None, outage))),
    }
    if ready.reason == reason::ROLLED_BACK && newest.is_some() {
        facts.push(fact(RolledBack, newest, ready.clone()));
    }
    if sync == SyncState::AwaitingApproval && newest.is_some_and(|newest| newest.phase() == Phase::AwaitingApproval) {
        let otherwise = Statement::new(reason::AWAITING_APPROVAL, "a plan awaits approval");
        facts.push(fact(AwaitingApproval, newest, said(Condition::RECONCILING).unwrap_or(otherwise)));
    } else if ready.reason == reason::AWAITING_APPROVAL && drift.is_some() {
        facts.push(Fact { plan: drift, ..fact(AwaitingApproval, active, ready.clone()) });
    }
    if status.is_ready() && said(Condition::SOURCE_READY).is_none() {
        facts.push(fact(Healthy, newest, ready));
    }
    facts
}

fn message(application: &Application, status: &ApplicationStatus, fact: Fact, about: &Circumstances<'_>) -> Message {
    let redact = |text: &str| about.secrets.redact(text).into_owned();
    let redacted =
        |cause: &Cause| Cause { message: redact(&cause.message), hint: redact(&cause.hint), ..cause.clone() };
    let (namespace, name) = (application.namespace().unwrap_or_default(), application.name_any());
    let revision = fact.revision.map(ResourceExt::name_any);
    let approve_command = revision.as_ref().filter(|_| fact.event == AwaitingApproval).map(|revision| {
        let digest = fact.plan.map(|plan| format!(" --digest {}", plan.digest)).unwrap_or_default();
        format!("ksync sync {name} -n {namespace} --revision {revision}{digest}")
    });
    let awaited = about.awaited.zip(approve_command.as_ref());
    let headline = awaited.map_or(fact.headline.message, |(awaited, command)| awaited.message(command));
    let stored = application.resource_version().unwrap_or_default();
    let failure = Some(&*fact.headline.reason).filter(|_| fact.event == Failed);
    Message {
        id: format!("{}-{stored}-{}", application.uid().unwrap_or_default(), fact.event),
        time: about.now,
        event: fact.event,
        repository: failure.and_then(|reason| application.repository_at_fault(status, reason)).map(str::to_owned),
        service_account: failure.and_then(|reason| status.account_at_fault(reason)).map(str::to_owned),
        approve_command,
        namespace,
        application: name,
        revision,
        commit: fact
            .revision
            .map_or(status.desired_revision.clone(), |revision| revision.spec.source.version().map(str::to_owned)),
        subject: fact.revision.map(|revision| redact(&revision.spec.subject)).unwrap_or_default(),
        reason: fact.headline.reason,
        message: redact(&headline),
        causes: status.diagnosis.iter().filter(|_| matches!(fact.event, Degraded | Failed)).cloned().collect(),
        plan: fact.plan.map(|plan| PlanOutline {
            digest: plan.digest.clone(),
            summary: plan.summary,
            predictions: plan.predictions.iter().map(redacted).collect(),
            warnings: plan.first_warnings(),
        }),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// An Application whose status is stored after each step, as a reconcile would.
    struct Story(Application);

    impl Story {
        fn subscribed() -> Self {
            let mut application = Application::new("web", Default::default());
            application.spec.notifications.push(Default::default());
            Self(application)
        }

        /// `state` is the Revision, its phase, the sync and health states, and Ready's reason or another condition.
        fn step(&mut self, state: &str) -> String {
            let [name, phase, sync, health, why] = state.split(' ').collect::<Vec<_>>()[..] else { panic!("{state}") };
            let condition = |kind: &str, holds: bool| -> Value {
                let status = if holds { "True" } else { "False" };
                json!({"type": kind, "status": status, "reason": why, "lastTransitionTime": Time::default()})
            };
            let other =
                ["Stalled", "Reconciling", "SourceReady"].contains(&why).then(|| condition(why, why != "SourceReady"));
            let conditions: Vec<_> =
                [condition("Ready", ["Healthy", "SourceReady"].contains(&why))].into_iter().chain(other).collect();
            let status = json!({
                "sync": {"state": sync}, "health": {"state": health}, "conditions": conditions, "latestRevisionName": name,
                "notified": self.0.status.clone().unwrap_or_default().notified,
            });
            let mut status = serde_json::from_value(status).unwrap();
            let mut revision = Revision::new(name, Default::default());
            revision.status = Some(serde_json::from_value(json!({"phase": phase})).unwrap());
            let newest = Some(&revision).filter(|_| health != "Unknown");
            let (secrets, now) = (&Redactor::default(), Time::default());
            let about = Circumstances { newest, active: newest, undone: None, awaited: None, secrets, now };
            let messages = take(&self.0, &mut status, &about);
            self.0.status = Some(status);
            messages.iter().map(|one| one.message["event"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
        }
    }

    #[test]
    fn each_transition_is_sent_once_whatever_outage_comes_between() {
        let mut story = Story::subscribed();
        for (state, sent) in [
            ("a AwaitingApproval AwaitingApproval Progressing Reconciling", "AwaitingApproval"),
            ("b AwaitingApproval AwaitingApproval Progressing Reconciling", "AwaitingApproval"),
            ("b Applying Applying Progressing Reconciling", ""),
            ("b Healthy Synced Healthy Healthy", "Healthy"),
            ("b Healthy Synced Progressing PodNotReady", ""),
            ("b Healthy Synced Healthy Healthy", ""),
            ("b Healthy Synced Degraded CrashLoopBackOff", "Degraded"),
            ("b Healthy Synced Progressing PodNotReady", ""),
            ("b Healthy Synced Degraded OOMKilled", ""),
            ("b Healthy Synced Healthy Healthy", "Healthy"),
            ("b Healthy Drifted Healthy Drifted", "Drifted"),
            ("b Healthy Synced Healthy Healthy", "Healthy"),
            ("c Healthy Synced Healthy Healthy", "Healthy"),
            ("c Healthy Synced Healthy SourceReady", "Failed"),
            ("c Healthy Synced Healthy Healthy", "Healthy"),
            ("d Failed Synced Degraded Stalled", "Degraded Failed"),
            ("d Applying Applying Progressing Reconciling", ""),
            ("d Failed Synced Degraded Stalled", "Failed"),
            ("e Applying Applying Degraded Reconciling", ""),
            ("e Healthy OutOfSync Healthy RolledBack", "RolledBack"),
            ("f Healthy Synced Healthy Healthy", "Healthy"),
        ] {
            assert_eq!(story.step(state), sent, "{state}");
            let stored = story.0.status.clone();
            let outage = format!("{} Pending Unknown Unknown ApiUnavailable", &state[..1]);
            assert_eq!([state, &outage, state].map(|state| story.step(state)), ["", "", ""], "{state} again");
            assert_eq!(story.0.status, stored);
        }
    }

    #[test]
    fn a_new_subscription_hears_of_present_trouble_but_not_of_health() {
        for (state, sent) in
            [("a Healthy Synced Healthy Healthy", ""), ("a Healthy Drifted Healthy Drifted", "Drifted")]
        {
            let mut story = Story(Application::new("web", Default::default()));
            assert_eq!((&*story.step(state), story.0.status.as_ref().unwrap().notified.len()), ("", 0));
            story.0.spec.notifications.push(Default::default());
            assert_eq!(story.step(state), sent);
        }
    }

    #[test]
    fn a_sink_that_is_added_to_a_broken_application_is_told_once() {
        let (mut story, state) = (Story::subscribed(), "a Healthy Synced Degraded CrashLoopBackOff");
        assert_eq!(story.step(state), "Degraded");
        story.0.spec.notifications.push(serde_json::from_value(json!({"sinkRef": {"name": "pager"}})).unwrap());
        assert_eq!([story.step(state), story.step(state)], ["Degraded", ""]);
    }

    #[test]
    fn an_outage_of_git_ends_for_an_application_that_does_not_become_healthy() {
        let mut story = Story::subscribed();
        let sent = ["Drifted", "SourceReady", "Drifted", "SourceReady"]
            .map(|why| story.step(&format!("a Healthy Drifted Healthy {why}")));
        assert_eq!(sent, ["Drifted", "Failed", "", "Failed"]);
    }
}
