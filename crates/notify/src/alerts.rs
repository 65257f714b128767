//! An incident as PagerDuty's Events API v2 and Alertmanager's API v2 get it.

use std::time::Duration;

use ksync_api::{NotificationEvent, Time};
use ksync_plan::{cut, public_hash};
use serde_json::{Value, json};

use crate::Notice;

/// Alertmanager forgets an alert that is not sent again.
pub const ALERT_REFRESH: Duration = Duration::from_secs(60);
/// Long enough for a controller to be replaced.
const ALERT_LIFETIME: Duration = Duration::from_secs(15 * 60);
const LONGEST_SUMMARY: usize = 1000;

fn is_drift(notice: &Notice) -> bool {
    notice.message.event == NotificationEvent::Drifted
}

/// It differs for each time that the fault occurs.
fn identity(notice: &Notice) -> String {
    format!("ksync-{}", &public_hash(&json!([notice.key, notice.message.id]))[..20])
}

fn summary(notice: &Notice) -> String {
    let (reason, root) = notice.root();
    cut(format!("{}: {reason} {root}", notice.title()).trim_end(), LONGEST_SUMMARY)
}

pub(crate) fn pager_duty(notice: &Notice, link: Option<String>, routing_key: &str) -> Value {
    let action = if notice.is_resolved { "resolve" } else { "trigger" };
    let mut event = json!({"routing_key": routing_key, "event_action": action, "dedup_key": identity(notice)});
    if !notice.is_resolved {
        let message = &notice.message;
        event["payload"] = json!({
            "summary": summary(notice),
            "source": format!("{}/{}", message.namespace, message.application),
            "severity": if is_drift(notice) { "warning" } else { "error" },
            "timestamp": message.time,
            "group": message.namespace,
            "class": notice.root().0,
            "custom_details": {"applications": notice.applications, "details": notice.text()},
        });
        event["links"] = link.map(|link| json!({"href": link, "text": "Open in the console"})).into_iter().collect();
    }
    event
}

/// The labels identify it, so they come from the first message alone.
pub(crate) fn alertmanager(notice: &Notice, link: Option<String>, now: Time) -> Value {
    let (message, (reason, root)) = (&notice.message, notice.root());
    let end = if notice.is_resolved {
        now.0.max(message.time.0)
    } else {
        now.0.saturating_add(ALERT_LIFETIME).unwrap_or(now.0)
    };
    let mut alert = json!({
        "labels": {
            "alertname": format!("KsyncApplication{}", message.event),
            "severity": if is_drift(notice) { "warning" } else { "critical" },
            "namespace": message.namespace,
            "application": message.application,
            "reason": reason,
            "root": root,
        },
        "annotations": {"summary": summary(notice), "description": notice.text(), "applications": notice.applications.join(", ")},
        "startsAt": message.time,
        "endsAt": Time(end),
    });
    link.into_iter().for_each(|link| alert["generatorURL"] = link.into());
    json!([alert])
}
