//! A program that crashes names no field. The suspects are the changes to its workload, and to what that reads.

use ksync_api::{Action, Cause, ChangedObject, FieldChange, ResourceRef, SinceHealthy};
use ksync_diagnosis::{config_of, reason};
use ksync_manifest::ObjectId;

use crate::protocol::Flow;
use crate::scene::Scene;

const CRASHES: [&str; 4] =
    [reason::CRASH_LOOP_BACK_OFF, reason::CONTAINER_FAILED, reason::JOB_FAILED, reason::INIT_CONTAINER_STUCK];

pub(crate) struct Suspects {
    /// The cause, with the ConfigMaps and Secrets that its Pod reads added to the chain.
    pub(crate) cause: Cause,
    config: Vec<ResourceRef>,
}

impl Suspects {
    pub(crate) fn of(scene: &Scene<'_>, cause: &Cause) -> Flow<Self> {
        let is_own_pod = cause.resource.kind == "Pod" && cause.container.is_some() && cause.field_in.is_none();
        let workload = cause.chain.first().filter(|_| is_own_pod).map(ObjectId::from);
        let config = match workload {
            Some(id) => scene.inventory()?.get(&id).map(config_of).unwrap_or_default(),
            None => Vec::new(),
        };
        Ok(Self { cause: Cause { chain: [&cause.chain[..], &config].concat(), ..cause.clone() }, config })
    }

    pub(crate) fn is_crash(&self) -> bool {
        let cause = &self.cause;
        CRASHES.contains(&&*cause.reason) && cause.resource.kind == "Pod" && cause.field_in.is_none()
    }

    pub(crate) fn has_config(&self) -> bool {
        !self.config.is_empty()
    }

    fn is_config(&self, object: &ChangedObject) -> bool {
        self.config.iter().any(|config| ObjectId::from(config) == ObjectId::from(&object.resource))
    }

    fn is_workload(&self, object: &ChangedObject) -> bool {
        self.cause.chain.first().is_some_and(|first| ObjectId::from(first) == ObjectId::from(&object.resource))
    }

    /// Those that reach the Pod's files or variables.
    pub(crate) fn config_changes<'s>(&self, changes: &'s SinceHealthy) -> impl Iterator<Item = &'s ChangedObject> {
        changes.objects.iter().filter(|object| self.is_config(object))
    }

    pub(crate) fn restarts_pods(&self, changes: &SinceHealthy) -> bool {
        changes.objects.iter().filter(|object| self.is_workload(object)).any(|workload| {
            workload.action != Action::Update
                || workload.more_changes > 0
                || workload.changes.iter().any(|change| change.path.contains("template"))
        })
    }

    /// Makes the change that is to blame the cause's field. False if git has changed nothing that the Pod uses.
    /// `has_run` is false if it is not known with which of the last configurations a Pod has started.
    pub(crate) fn point_at_change(&self, cause: &mut Cause, has_run: bool) -> bool {
        let Some(since) = cause
            .since_healthy
            .as_ref()
            .filter(|since| self.is_crash() && (!since.changed || !since.objects.is_empty()))
        else {
            return true;
        };
        if since.objects.iter().any(|object| self.is_workload(object) && object.action == Action::Create) {
            return true;
        }
        // A new hash in a name or in an annotation only follows from a change of the values.
        let follows = |change: &FieldChange| {
            let is_renamed = |object: &ChangedObject| {
                object.action == Action::Update && change.after.as_ref() == Some(&object.resource.name)
            };
            change.path.contains("metadata.") || self.config_changes(since).any(is_renamed)
        };
        let reaches_pod = |object: &ChangedObject, change: &FieldChange| {
            !follows(change) && (self.is_config(object) || self.is_workload(object) && change.path.contains("template"))
        };
        let mut changes: Vec<_> =
            since.objects.iter().flat_map(|object| object.changes.iter().map(move |change| (object, change))).collect();
        changes.retain(|(object, change)| reaches_pod(object, change));
        let more: i32 = since
            .objects
            .iter()
            .filter(|object| self.is_workload(object) || self.is_config(object))
            .map(|object| object.more_changes)
            .sum();
        let Some((object, change)) = changes.iter().find(|(object, _)| self.is_config(object)).or(changes.first())
        else {
            return more > 0;
        };
        let revision = &since.revision;
        let remark = match changes.len() {
            _ if !has_run => {
                "It is not known with which configuration a Pod last started, so this field is only a guess.".to_owned()
            }
            1 if more == 0 => {
                format!("This field is the only thing that the Pod uses and that has changed since {revision}.")
            }
            _ => format!(
                "Several things that the Pod uses have changed since {revision}, so this field is only a guess."
            ),
        };
        (cause.field_in, cause.field) = (self.is_config(object).then(|| object.resource.clone()), change.path.clone());
        cause.hint = format!("{remark} {}", cause.hint);
        true
    }
}
