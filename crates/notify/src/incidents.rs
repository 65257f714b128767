//! Makes one incident of all the messages with the same root cause, and ends it with its last Application.
//!
//! A webhook is read by a program, which gets each Application's own messages.

use ksync_api::{Incident, IncidentMember, Ledger, NotificationEvent, SinkType, Time};
use ksync_plan::public_hash;
use ksync_rollout::Message;
use serde_json::json;

use crate::Notice;

/// They must fit into the sink's status. Further root causes share one incident.
const MOST_INCIDENTS: usize = 100;
const OTHERS: &str = "others";

fn pages(kind: SinkType) -> bool {
    matches!(kind, SinkType::PagerDuty | SinkType::Alertmanager)
}

fn short_id(message: &Message) -> String {
    public_hash(&json!(message.id))[..12].to_owned()
}

/// A chat hears that Degraded Applications have failed as well, but nobody is paged twice.
fn key_of(kind: SinkType, message: &Message) -> String {
    let event = if pages(kind) { String::new() } else { format!("{} ", message.event) };
    match message.root() {
        (_, Some(root)) if message.repository.is_some() => format!("{event}{root}"),
        (reason, Some(root)) => format!("{event}{reason} {}/{root}", root.namespace),
        // Such as one broken line in a base that many overlays share.
        (reason, None) if message.event == NotificationEvent::Failed => {
            format!("{event}{reason} {}", &public_hash(&json!(message.message))[..12])
        }
        _ => format!("{} {}", message.event, message.application),
    }
}

/// The key of the incident that a fault joins or opens. Once an Application has left one, a return of its root cause is news.
fn key_to_join(ledger: &Ledger, root: &str) -> String {
    let keys =
        || (1..=MOST_INCIDENTS + 1).map(|count| if count == 1 { root.to_owned() } else { format!("{root} ({count})") });
    let find = |key: &String| ledger.incidents.iter().find(|incident| incident.key == *key);
    let is_whole = |incident: &Incident| names(incident, |member| !member.is_over) == names(incident, |_| true);
    let open = keys().find(|key| find(key).is_some_and(is_whole));
    open.or_else(|| keys().find(|key| find(key).is_none())).unwrap_or_default()
}

/// Whether it is worth waiting a moment for others with the same root cause.
pub fn may_be_shared(kind: SinkType, ledger: &Ledger, message: &Message) -> bool {
    let is_new = || {
        let key = key_to_join(ledger, &key_of(kind, message));
        ledger.incidents.iter().all(|incident| incident.key != key)
    };
    kind != SinkType::Webhook && (message.event == NotificationEvent::Failed || message.root().1.is_some()) && is_new()
}

/// Notes the message, and gives what to send for it now. `later` are those that wait behind it.
pub fn admit(kind: SinkType, ledger: &mut Ledger, message: &Message, later: &[&Message]) -> Option<Notice> {
    if ledger.handled.insert(short_id(message), message.time).is_some() {
        return None;
    }
    match message.event {
        _ if kind == SinkType::Webhook => Some(Notice::of(message)),
        event if event.is_fault() => report_fault(kind, ledger, message, later),
        _ if pages(kind) => None,
        NotificationEvent::Healthy => {
            let shared = ledger.incidents.iter_mut().filter(|incident| incident.members.len() > 1);
            let members = shared.flat_map(|incident| &mut incident.members);
            let own = members.filter(|member| member.application == message.application && !member.has_recovered);
            let covered = own.map(|member| member.has_recovered = true).count();
            (covered == 0).then(|| Notice::of(message))
        }
        _ => Some(Notice::of(message)),
    }
}

fn report_fault(kind: SinkType, ledger: &mut Ledger, message: &Message, later: &[&Message]) -> Option<Notice> {
    let find = |key: &str| ledger.incidents.iter().position(|incident| incident.key == key);
    let root = key_of(kind, message);
    let own = key_to_join(ledger, &root);
    let key = if find(&own).is_none() && ledger.incidents.len() >= MOST_INCIDENTS { OTHERS } else { &own };
    let known = find(key);
    let at = known.unwrap_or_else(|| {
        let mut brief =
            Message { plan: None, causes: message.causes.iter().take(1).cloned().collect(), ..message.clone() };
        brief.causes.iter_mut().for_each(|cause| cause.since_healthy = None);
        ledger.incidents.push(Incident {
            key: key.to_owned(),
            message: json!(brief),
            members: Vec::new(),
            is_told: !pages(kind),
        });
        ledger.incidents.len() - 1
    });
    // It fails in another way now.
    let others =
        ledger.incidents.iter_mut().filter(|incident| incident.key != key).flat_map(|incident| &mut incident.members);
    others
        .filter(|member| (&member.application, member.event) == (&message.application, message.event))
        .for_each(|member| member.is_over = true);
    let incident = &mut ledger.incidents[at];
    // Another Revision of a lone Application has failed in the same way.
    let is_repeated = incident.members.iter().all(|member| member.application == message.application);
    let alike = later.iter().filter(|other| known.is_none() && other.event.is_fault() && key_of(kind, other) == root);
    for one in [&message].into_iter().chain(alike) {
        incident.members.retain(|member| (&member.application, member.event) != (&one.application, one.event));
        incident.members.push(IncidentMember {
            application: one.application.clone(),
            event: one.event,
            is_over: false,
            has_recovered: false,
        });
    }
    match () {
        () if pages(kind) => None,
        () if key == OTHERS => Some(Notice::of(message)),
        () => is_repeated.then(|| Notice { applications: names(incident, |_| true), ..Notice::of(message) }),
    }
}

fn names(incident: &Incident, counts: impl Fn(&IncidentMember) -> bool) -> Vec<String> {
    let names = incident.members.iter().filter(|member| counts(member)).map(|member| member.application.clone());
    Vec::from_iter(std::collections::BTreeSet::from_iter(names))
}

/// Gives what is to be sent about the incidents. Call [`told`] for each that has arrived.
pub fn due(
    kind: SinkType,
    ledger: &mut Ledger,
    is_over: impl Fn(&IncidentMember) -> bool,
    is_refresh: bool,
) -> Vec<Notice> {
    let mut notices = Vec::new();
    ledger.incidents.retain_mut(|incident| {
        incident.members.iter_mut().for_each(|member| member.is_over |= is_over(member));
        let is_resolved = incident.members.iter().all(|member| member.is_over);
        let applications = names(incident, |member| is_resolved || !member.is_over);
        let Ok(message) = serde_json::from_value(incident.message.clone()) else { return false };
        let has_news = match kind {
            // A lone Application's own Healthy message ends it in a chat.
            _ if is_resolved => {
                pages(kind) || (kind != SinkType::Webhook && applications.len() > 1 && incident.key != OTHERS)
            }
            SinkType::Alertmanager => !incident.is_told || is_refresh,
            _ => !incident.is_told,
        };
        let has_recovered = is_resolved && incident.members.iter().all(|member| member.has_recovered);
        notices.extend(has_news.then(|| Notice {
            message,
            key: incident.key.clone(),
            applications,
            is_resolved,
            has_recovered,
        }));
        has_news || !is_resolved
    });
    notices
}

/// A chat hears of the end only if it hears of Healthy Applications.
pub fn is_wanted(kind: SinkType, notice: &Notice, wants_healthy: bool) -> bool {
    pages(kind) || !notice.is_resolved || wants_healthy
}

pub fn told(ledger: &mut Ledger, notice: &Notice) {
    ledger.incidents.retain(|incident| incident.key != notice.key || !notice.is_resolved);
    ledger
        .incidents
        .iter_mut()
        .filter(|incident| incident.key == notice.key)
        .for_each(|incident| incident.is_told = true);
}

/// Forgets the messages that nobody will offer again.
pub fn trim(ledger: &mut Ledger, now: Time) {
    ledger.handled.retain(|_, made| now.since(*made) < 2 * Message::LIFETIME);
}

#[cfg(test)]
mod tests {
    use ksync_api::{Cause, ResourceRef};

    use super::*;

    fn from(application: &str, event: NotificationEvent, root: &str) -> Message {
        let resource = ResourceRef { kind: "Secret".into(), name: root.into(), ..ResourceRef::default() };
        let causes = Vec::from_iter(event.is_fault().then(|| Cause {
            reason: "MissingSecret".into(),
            resource,
            ..Cause::default()
        }));
        let id = format!("{application} {event} {root}");
        Message { id, application: application.into(), event, causes, ..crate::slack::tests::message("") }
    }

    fn titles(kind: SinkType, ledger: &mut Ledger, messages: &[Message]) -> Vec<String> {
        let all = Vec::from_iter(messages);
        let admitted = (0..all.len()).filter_map(|at| admit(kind, ledger, all[at], &all[at + 1..]));
        admitted.map(|notice| notice.title()).collect()
    }

    #[test]
    fn one_root_cause_is_one_message_in_a_chat_and_so_is_its_end() {
        let each = |event| Vec::from_iter((0..50).map(|number| from(&format!("app-{number}"), event, "db")));
        let (ledger, mut broken) = (&mut Ledger::default(), each(NotificationEvent::Degraded));
        broken.push(from("other", NotificationEvent::Degraded, "cache"));
        assert_eq!(titles(SinkType::Webhook, &mut Ledger::default(), &broken).len(), 51);
        assert_eq!(
            titles(SinkType::Teams, ledger, &broken),
            ["50 Applications in shop are Degraded", "shop/other is Degraded"]
        );
        assert_eq!(titles(SinkType::Teams, ledger, &broken), [""; 0], "they are offered again after a restart");

        let mut healthy = each(NotificationEvent::Healthy);
        healthy.push(from("other", NotificationEvent::Healthy, ""));
        assert_eq!(titles(SinkType::Teams, ledger, &healthy), ["shop/other is Healthy"]);
        assert!(due(SinkType::Teams, ledger, |member| member.application != "app-7", true).is_empty());
        let [end] = &due(SinkType::Teams, ledger, |_| true, false)[..] else { panic!("{ledger:?}") };
        assert_eq!(end.title(), "50 Applications in shop have recovered");
        told(ledger, end);
        assert_eq!(ledger.incidents, []);
    }

    #[test]
    fn a_root_cause_that_returns_is_news_although_one_application_never_recovered() {
        let first = ["a", "b"].map(|name| from(name, NotificationEvent::Degraded, "db"));
        let again = [Message { id: "again".into(), ..first[1].clone() }];
        let sent = |kind| {
            let ledger = &mut Ledger::default();
            titles(kind, ledger, &first);
            due(kind, ledger, |member| member.application == "b", false).iter().for_each(|one| told(ledger, one));
            let at_once = titles(kind, ledger, &again);
            (
                at_once,
                Vec::from_iter(due(kind, ledger, |_| false, true).into_iter().map(|one| one.applications.join(" "))),
            )
        };
        assert_eq!(sent(SinkType::Slack).0, ["shop/b is Degraded"]);
        assert_eq!(sent(SinkType::PagerDuty).1, ["b"]);
        assert_eq!(sent(SinkType::Alertmanager).1, ["a", "b"]);
    }

    #[test]
    fn a_pager_is_told_until_it_has_heard_and_only_once_for_a_fault_that_goes_on_to_fail() {
        let (ledger, kind) = (&mut Ledger::default(), SinkType::PagerDuty);
        let events = [NotificationEvent::Degraded, NotificationEvent::Failed, NotificationEvent::AwaitingApproval];
        assert_eq!(titles(kind, ledger, &events.map(|event| from("web", event, "db"))), [""; 0]);
        assert_eq!(due(kind, ledger, |_| false, false).len(), 1);
        let trigger = due(kind, ledger, |_| false, false).remove(0);
        told(ledger, &trigger);
        assert!(due(kind, ledger, |member| member.event == NotificationEvent::Failed, true).is_empty());
        assert_eq!(due(SinkType::Alertmanager, ledger, |_| false, true).len(), 1);
        let [first, last] = [trigger, due(kind, ledger, |_| true, false).remove(0)]
            .map(|one| crate::body(kind, &one, Default::default()));
        assert_eq!([&first["event_action"], &last["event_action"]], ["trigger", "resolve"]);
        assert_eq!(first["dedup_key"], last["dedup_key"]);
    }

    #[test]
    fn the_same_error_or_the_same_account_is_one_root_cause_until_the_failure_is_another() {
        let failed = |application: &str, text: &str| Message {
            revision: None,
            message: text.into(),
            ..from(application, NotificationEvent::Failed, &format!("{application} {text}"))
        };
        let denied = |application: &str| Message {
            service_account: Some("deployer".into()),
            ..failed(application, application)
        };
        let (ledger, kind) = (&mut Ledger::default(), SinkType::Slack);
        let first = [failed("a", "base/a.yaml:5"), failed("b", "base/a.yaml:5"), failed("c", "c/a.yaml:1")];
        assert_eq!(titles(kind, ledger, &first), ["2 Applications in shop have failed", "shop/c has failed"]);
        assert_eq!(titles(kind, ledger, &["a", "b", "d"].map(denied)), ["3 Applications in shop have failed"]);
        let ended = Vec::from_iter(due(kind, ledger, |_| false, false).iter().map(Notice::title));
        assert_eq!(ended, ["2 Applications in shop no longer report this fault"]);
    }
}
