//! One-off freezes: making one, and ending it early.

use std::collections::BTreeMap;

use ksync_api::{Freeze, FreezeOverride, LabelSelector, SyncWindow, SyncWindowSpec, Time, WindowKind};
use ksync_cluster::{Cluster, Result, Selector};
use serde_json::json;

/// Which Applications a freeze is for.
#[derive(Clone, Debug, Default)]
pub struct Target {
    /// Empty for any name.
    pub names: Vec<String>,
    pub selector: LabelSelector,
    pub is_cluster_wide: bool,
}

impl Target {
    /// Whether ending the window frees nothing but what was named.
    pub fn covers(&self, window: &SyncWindowSpec) -> bool {
        let has_same_names = self.names.is_empty() == window.applications.is_empty()
            && window.applications.iter().all(|name| self.names.contains(name));
        self.has_scope_of(window) && has_same_names && window.selector == self.selector
    }

    pub fn has_scope_of(&self, window: &SyncWindowSpec) -> bool {
        window.namespace_selector.is_some() == self.is_cluster_wide
    }
}

/// Makes the window in the caller's name. A cluster-wide one counts only in the controller's namespace.
pub async fn freeze(
    cluster: &Cluster,
    namespace: &str,
    target: &Target,
    until: Time,
    reason: &str,
) -> Result<SyncWindow> {
    let spec = SyncWindowSpec {
        kind: WindowKind::Deny,
        until: Some(until),
        reason: reason.to_owned(),
        selector: target.selector.clone(),
        applications: target.names.clone(),
        namespace_selector: target.is_cluster_wide.then(LabelSelector::default),
        owner: cluster.user_name().await?,
        ..SyncWindowSpec::default()
    };
    let mut window = SyncWindow { spec, ..SyncWindow::default() };
    window.metadata.generate_name = Some("freeze-".to_owned());
    window.metadata.namespace = Some(namespace.to_owned());
    cluster.typed(namespace).create(&window).await
}

/// Ends the one-off freezes that are in force and that `is_meant`. They stay for a while, to show who has ended them.
pub async fn unfreeze(
    cluster: &Cluster,
    namespace: &str,
    is_meant: impl Fn(&SyncWindowSpec) -> bool,
) -> Result<Vec<SyncWindow>> {
    let (api, now, user) = (cluster.typed::<SyncWindow>(namespace), Time::now(), cluster.user_name().await?);
    let is_in_force =
        |spec: &SyncWindowSpec| spec.from.is_none_or(|from| from <= now) && spec.until.is_some_and(|until| now < until);
    let mut windows = api.list(&Selector::default()).await?;
    windows.retain(|window| window.spec.is_one_off_freeze() && is_in_force(&window.spec) && is_meant(&window.spec));
    for window in &windows {
        let patch = json!({"spec": {"until": now, "liftedBy": user}});
        api.merge_patch(window.metadata.name.as_deref().unwrap_or_default(), &patch).await?;
    }
    Ok(windows)
}

/// What an approval must say to get past these freezes.
pub(crate) fn overrides(frozen_by: &[Freeze]) -> Vec<FreezeOverride> {
    let mut windows = BTreeMap::<_, Vec<_>>::new();
    frozen_by.iter().for_each(|freeze| windows.entry(freeze.namespace.clone()).or_default().push(freeze.name.clone()));
    windows.into_iter().map(|(namespace, windows)| FreezeOverride { namespace, windows }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn naming_one_application_ends_no_wider_freeze() {
        let names = |names: &[&str]| names.iter().map(|name| (*name).to_owned()).collect::<Vec<_>>();
        let covers = |asked: &[&str], frozen: &[&str]| {
            Target { names: names(asked), ..Target::default() }
                .covers(&SyncWindowSpec { applications: names(frozen), ..SyncWindowSpec::default() })
        };
        assert!(covers(&["web"], &["web"]) && covers(&["web", "db"], &["db"]) && covers(&[], &[]));
        assert!(!covers(&["web"], &["web", "db"]) && !covers(&["web"], &[]) && !covers(&[], &["web"]));
        let everywhere =
            SyncWindowSpec { namespace_selector: Some(LabelSelector::default()), ..SyncWindowSpec::default() };
        assert!(!Target::default().covers(&everywhere));
    }
}
