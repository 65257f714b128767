//! What one Application would make of a change, and another one needs: settings, namespaces and kinds.

use std::collections::BTreeSet;
use std::sync::Arc;

use ksync_api::{Action, Application, Plan, reason};
use ksync_desired::UpcomingObjects;
use ksync_manifest::{GroupKind, Object, ObjectId};
use ksync_plan::Desired;
use kube::ResourceExt;

use crate::plan::Planned;

#[derive(Default)]
pub(crate) struct Groundwork {
    pub(crate) settings: Arc<UpcomingObjects>,
    /// These two each have the name of their RemoteCluster.
    namespaces: BTreeSet<(Option<String>, String)>,
    kinds: BTreeSet<(Option<String>, GroupKind)>,
}

/// The ConfigMaps and Secrets that the Application's render reads.
pub(crate) fn settings_of(application: &Application) -> Vec<ObjectId> {
    let home = application.namespace().unwrap_or_default();
    let id = |(kind, namespace, name): (_, _, String)| ObjectId::new(GroupKind::new("", kind), namespace, &name);
    application.spec.sources().settings_read(&home).map(id).collect()
}

impl Groundwork {
    /// Gives the settings that this changes. `old` is what the Application renders without the change.
    pub(crate) fn add(
        &mut self,
        application: &Application,
        (old, new): (Option<&Desired>, &Desired),
        plan: &Plan,
    ) -> Vec<ObjectId> {
        let cluster = &application.spec.destination.cluster;
        for object in new.objects.iter().map(|one| &one.object) {
            let text = |value: &serde_json::Value| value.as_str().unwrap_or_default().to_owned();
            if object.is("", "Namespace") {
                self.namespaces.insert((cluster.clone(), object.name().to_owned()));
            } else if object.is("apiextensions.k8s.io", "CustomResourceDefinition") {
                let kind = GroupKind::new(&text(&object["spec"]["group"]), &text(&object["spec"]["names"]["kind"]));
                self.kinds.insert((cluster.clone(), kind));
            }
        }
        if application.spec.sync.create_namespace {
            self.namespaces.insert((cluster.clone(), application.destination_namespace().to_owned()));
        }
        let is_setting = |id: &ObjectId| cluster.is_none() && (id.kind.is("", "ConfigMap") || id.kind.is("", "Secret"));
        let has_changed = |object: &&Object| old.and_then(|old| old.get(&object.id())) != Some(object);
        let steady = new.objects.iter().filter(|one| one.volatile.is_empty()).map(|one| &one.object);
        let written = steady
            .filter(|object| is_setting(&object.id()))
            .filter(has_changed)
            .map(|object| (object.id(), Some(object.clone())));
        let deleted = plan.resources.iter().filter(|one| one.action == Action::Delete);
        let all =
            written.chain(deleted.map(|one| ObjectId::from(&one.resource)).filter(is_setting).map(|id| (id, None)));
        let changed: Vec<_> = all.filter(|(id, object)| self.settings.get(id) != Some(object)).collect();
        let ids = changed.iter().map(|(id, _)| id.clone()).collect();
        Arc::make_mut(&mut self.settings).extend(changed);
        ids
    }

    /// Lifts the blocks that are only for want of a namespace or a kind.
    pub(crate) fn unblock(&self, cluster: &Option<String>, Planned { plan, failure, .. }: &mut Planned) {
        let mut was_failure = false;
        for planned in &mut plan.resources {
            let id = ObjectId::from(&planned.resource);
            let lifted = planned.blocked.take_if(|blocked| match &*blocked.reason {
                reason::NAMESPACE_NOT_FOUND => self.namespaces.contains(&(cluster.clone(), id.namespace.clone())),
                reason::UNKNOWN_KIND => self.kinds.contains(&(cluster.clone(), id.kind.clone())),
                _ => false,
            });
            if let Some(lifted) = lifted {
                was_failure |= failure.as_ref().is_some_and(|failure| failure.reason == lifted.reason);
                (planned.checked_at_apply, planned.origin) = (true, None);
                planned
                    .warnings
                    .push("checked at apply time, because that needs another Application's change".to_owned());
            }
        }
        if was_failure {
            *failure = plan.resources.iter().find_map(|planned| planned.blocked.clone());
        }
    }
}
