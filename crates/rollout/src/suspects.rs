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

    /// Whether these changes reach the Pod's files or variables, and start no new Pod.
    pub(crate) fn only_reconfigure(&self, changes: &SinceHealthy) -> bool {
        let is = |object: &ChangedObject, one: &ResourceRef| ObjectId::from(one) == ObjectId::from(&object.resource);
        let has = |all: &[ResourceRef]| changes.objects.iter().any(|object| all.iter().any(|one| is(object, one)));
        has(&self.config) && !has(self.cause.chain.get(..1).unwrap_or_default())
    }

    /// Makes the change that is to blame the cause's field. False if git has changed nothing that the Pod uses.
    /// `has_run` says that a Pod is known to have started under the Revision that it is compared with.
    pub(crate) fn point_at_change(&self, cause: &mut Cause, has_run: bool) -> bool {
        let is_crash = CRASHES.contains(&&*cause.reason) && cause.resource.kind == "Pod" && cause.field_in.is_none();
        let Some(since) =
            cause.since_healthy.as_ref().filter(|since| is_crash && (!since.changed || !since.objects.is_empty()))
        else {
            return true;
        };
        let is_same = |one: &ResourceRef, other: &ResourceRef| ObjectId::from(one) == ObjectId::from(other);
        let is_workload =
            |object: &ChangedObject| cause.chain.first().is_some_and(|first| is_same(first, &object.resource));
        let is_config = |object: &ChangedObject| self.config.iter().any(|config| is_same(config, &object.resource));
        if since.objects.iter().any(|object| is_workload(object) && object.action == Action::Create) {
            return true;
        }
        // A new hash in a name or in an annotation only follows from a change of the values.
        let follows = |change: &FieldChange| {
            let is_renamed = |object: &ChangedObject| {
                object.action == Action::Update && change.after.as_ref() == Some(&object.resource.name)
            };
            change.path.contains("metadata.") || since.objects.iter().filter(|object| is_config(object)).any(is_renamed)
        };
        let reaches_pod = |object: &ChangedObject, change: &FieldChange| {
            !follows(change) && (is_config(object) || is_workload(object) && change.path.contains("template"))
        };
        let mut changes: Vec<_> =
            since.objects.iter().flat_map(|object| object.changes.iter().map(move |change| (object, change))).collect();
        changes.retain(|(object, change)| reaches_pod(object, change));
        let more: i32 = since
            .objects
            .iter()
            .filter(|object| is_workload(object) || is_config(object))
            .map(|object| object.more_changes)
            .sum();
        let Some((object, change)) = changes.iter().find(|(object, _)| is_config(object)).or(changes.first()) else {
            return more > 0;
        };
        let revision = &since.revision;
        let remark = match changes.len() {
            _ if !has_run => {
                format!(
                    "No Pod is known to have started with the configuration of {revision}, so this field is only a guess."
                )
            }
            1 if more == 0 => {
                format!("This field is the only thing that the Pod uses and that has changed since {revision}.")
            }
            _ => format!(
                "Several things that the Pod uses have changed since {revision}, so this field is only a guess."
            ),
        };
        (cause.field_in, cause.field) = (is_config(object).then(|| object.resource.clone()), change.path.clone());
        cause.hint = format!("{remark} {}", cause.hint);
        true
    }
}
