//! Which SyncWindows freeze an Application.

use std::collections::BTreeMap;

use ksync_api::{Application, Freeze, LabelSelector, SyncWindow, Time, WindowKind};
use kube::ResourceExt;

use crate::schedule::{Status, status};

#[derive(Default)]
pub(crate) struct Verdict {
    pub(crate) frozen_by: Vec<Freeze>,
    /// When one of the windows next opens or closes.
    pub(crate) changes_at: Option<Time>,
}

/// The selector, if the window may reach other namespaces. `home` is the controller's namespace.
pub(crate) fn namespace_selector<'a>(window: &'a SyncWindow, home: &str) -> Option<&'a LabelSelector> {
    window.spec.namespace_selector.as_ref().filter(|_| window.metadata.namespace.as_deref() == Some(home))
}

pub(crate) fn selects(
    window: &SyncWindow,
    home: &str,
    application: &Application,
    namespace_labels: &BTreeMap<String, String>,
) -> bool {
    let is_in_reach = match namespace_selector(window, home) {
        Some(selector) => selector.matches(namespace_labels),
        None => window.metadata.namespace == application.metadata.namespace,
    };
    let names = &window.spec.applications;
    is_in_reach
        && window.spec.selector.matches(application.labels())
        && (names.is_empty() || names.contains(&application.name_any()))
}

/// Each namespace's allow windows are judged alone, so that a tenant's window cannot widen the operator's.
pub(crate) fn judge(windows: &[&SyncWindow], now: Time) -> Verdict {
    let (mut verdict, mut allowing) = (Verdict::default(), BTreeMap::<_, Vec<_>>::new());
    for window in windows {
        let (spec, namespace) = (&window.spec, window.namespace().unwrap_or_default());
        let (name, owner, reason) = (window.name_any(), spec.owner.clone(), spec.reason.clone());
        let freeze = Freeze { namespace: namespace.clone(), name, kind: spec.kind, owner, reason, until: None };
        match status(spec, now.0) {
            Err(reason) => verdict.frozen_by.push(Freeze { kind: WindowKind::Deny, reason, ..freeze }),
            Ok(Status { is_open, until }) => {
                let freeze = Freeze { until: until.map(Time), ..freeze };
                verdict.changes_at = verdict.changes_at.into_iter().chain(freeze.until).min();
                match spec.kind {
                    WindowKind::Deny => verdict.frozen_by.extend(is_open.then_some(freeze)),
                    WindowKind::Allow => allowing.entry(namespace).or_default().push((is_open, freeze)),
                }
            }
        }
    }
    for group in allowing.into_values().filter(|group| group.iter().all(|(is_open, _)| !is_open)) {
        let closed = group.into_iter().map(|(_, freeze)| freeze);
        verdict.frozen_by.extend(closed.min_by_key(|freeze| (freeze.until.is_none(), freeze.until)));
    }
    // The one that lasts longest comes first.
    verdict.frozen_by.sort_by_key(|freeze| std::cmp::Reverse((freeze.until.is_none(), freeze.until)));
    verdict
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn window(namespace: &str, name: &str, spec: Value) -> SyncWindow {
        serde_json::from_value(json!({"metadata": {"namespace": namespace, "name": name}, "spec": spec})).unwrap()
    }

    fn daily(namespace: &str, kind: &str, hour: u8) -> SyncWindow {
        let spec = json!({"kind": kind, "schedule": format!("0 {hour} * * *"), "duration": "1h"});
        window(namespace, &format!("{kind}-{hour}"), spec)
    }

    fn at_noon(windows: &[SyncWindow]) -> Vec<String> {
        let verdict = judge(&Vec::from_iter(windows), Time("2027-01-01T12:30:00Z".parse().unwrap()));
        verdict.frozen_by.into_iter().map(|freeze| freeze.name).collect()
    }

    #[test]
    fn deny_wins_and_one_open_allow_window_of_each_namespace_is_needed() {
        assert_eq!(
            at_noon(&[daily("shop", "deny", 9), daily("shop", "allow", 9), daily("shop", "allow", 12)]),
            [""; 0]
        );
        assert_eq!(at_noon(&[daily("shop", "deny", 12), daily("shop", "allow", 12)]), ["deny-12"]);
        assert_eq!(at_noon(&[daily("shop", "allow", 9), daily("shop", "allow", 15)]), ["allow-15"]);
        assert_eq!(at_noon(&[daily("system", "allow", 9), daily("shop", "allow", 12)]), ["allow-9"]);
    }

    #[test]
    fn a_window_that_cannot_be_read_freezes() {
        assert_eq!(
            at_noon(&[window("shop", "bad", json!({"kind": "allow", "schedule": "x", "duration": "1h"}))]),
            ["bad"]
        );
    }

    #[test]
    fn only_a_window_in_the_controllers_namespace_reaches_others() {
        let metadata = json!({"namespace": "shop", "name": "web", "labels": {"tier": "front"}});
        let application = serde_json::from_value(json!({"metadata": metadata, "spec": {"source": {}}})).unwrap();
        let reaches = |namespace, mut spec: Value| {
            spec["kind"] = json!("deny");
            selects(&window(namespace, "w", spec), "system", &application, &[("env".into(), "prod".into())].into())
        };
        assert!(reaches("system", json!({"namespaceSelector": {"matchLabels": {"env": "prod"}}})));
        assert!(!reaches("system", json!({"namespaceSelector": {"matchLabels": {"env": "dev"}}})));
        assert!(!reaches("system", json!({})) && !reaches("other", json!({"namespaceSelector": {}})));
        assert!(reaches("shop", json!({"applications": ["web"], "selector": {"matchLabels": {"tier": "front"}}})));
        let others = json!({"matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["front"]}]});
        assert!(!reaches("shop", json!({"applications": ["db"]})) && !reaches("shop", json!({"selector": others})));
    }
}
