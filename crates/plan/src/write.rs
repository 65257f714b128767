//! The writes that carry a step out, and what can come of them.

use ksync_api::{ConflictPolicy, ProtectedKind, SyncPolicy, keys};
use ksync_manifest::Object;
use serde_json::Value;

use crate::marks::{Owner, why_kept, why_not_pruned};
use crate::options;
use crate::reclaim::Reclaim;
use crate::request::Rejection;
use crate::step::{Step, Work};

pub(crate) const JOB_TTL: [&str; 2] = ["spec", "ttlSecondsAfterFinished"];

#[derive(Clone, Debug)]
pub enum Write {
    /// The cluster has the object as it should be.
    Nothing,
    /// An object of the same name is being deleted, and is in the way.
    Wait,
    Apply {
        object: Object,
        /// The live object whose conflicts the plan has seen. The apply takes no others.
        force_over: Option<Object>,
        handover: Handover,
        reclaim: Option<Reclaim>,
    },
    /// An apply that fails if the object exists.
    Create(Object),
    /// Deletes `old`, and creates `new` once that is gone. With `adopt`, `old` is first marked as ours.
    Replace { old: Object, new: Object, adopt: bool, keeps_pods: bool },
    /// With the protected kinds that may be deleted.
    Delete(Object, Vec<ProtectedKind>),
    /// Gives a finished hook the TTL that was held back.
    SetTtl { job: Object, seconds: Value },
}

/// When to remove the tools that deployed an object before from its `managedFields`.
#[derive(Clone, Debug)]
pub enum Handover {
    Never,
    AfterApply,
    /// Where ksync has fields already, the others must let go first, or a field that the apply drops would stay.
    AlsoBefore(Object),
}

#[derive(Clone, Debug)]
pub enum Written {
    /// No request was needed.
    Skipped,
    /// The object as it is now.
    Stored(Object),
    /// With the object, if it stays for a grace period.
    Deleted(Option<Object>),
    /// The deletion was accepted, and the object's own finalizers hold it up.
    Finalizing(Object),
    /// Something of the same name is in the way, or the object has changed since it was planned.
    Waiting,
    Rejected(Rejection),
}

impl Written {
    /// Whether the write was made, or was not needed.
    pub fn is_done(&self) -> bool {
        !matches!(self, Self::Waiting | Self::Rejected(_))
    }

    /// Whether the writes that come later may follow.
    pub fn is_complete(&self) -> bool {
        self.is_done() && !matches!(self, Self::Finalizing(_))
    }
}

/// Why a live object must not be deleted, whatever the plan says.
pub fn why_not_deleted(live: &Object, unprotected: &[ProtectedKind]) -> Option<String> {
    why_not_pruned(live, unprotected).or_else(|| Owner::of(live).is_none().then(|| "ksync did not apply it".to_owned()))
}

/// The protected kinds that a replacement of `live` may delete. An update would overwrite a hook's Secret just as well.
pub fn unprotected_in_replacement(live: &Object) -> &'static [ProtectedKind] {
    if live["immutable"] == true && live.annotation(keys::ROLLOUT).is_some() { &[ProtectedKind::Secret] } else { &[] }
}

/// Why the earlier object of `hook` is updated in place.
pub(crate) fn why_not_replaced(live: &Object, hook: &Object) -> Option<String> {
    why_not_pruned(live, if live["data"] == hook["data"] { &[] } else { unprotected_in_replacement(live) })
}

/// Whether it is a StatefulSet that has Kubernetes delete its PVCs with it.
pub fn deletes_its_pvcs(live: &Object) -> bool {
    live.is("apps", "StatefulSet") && live["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete"
}

impl Step {
    /// A hook gets `stamp`, so that one that is found again is known to have been started by this attempt.
    pub fn write(&self, sync: &SyncPolicy, stamp: &str) -> Write {
        match (&self.live, self.work) {
            (_, Work::Nothing) => Write::Nothing,
            (Some(live), _) if live.is_being_deleted() => Write::Wait,
            (Some(live), Work::Delete) => Write::Delete(live.clone(), sync.prune_protected.clone()),
            _ if self.hook.is_some() => self.start_hook(stamp),
            // Nothing is deleted for a new object that the server has not accepted. The next plan checks it.
            (Some(live), Work::Replace) if !self.is_checked_at_apply => Write::Replace {
                old: live.clone(),
                new: self.object.clone(),
                adopt: false,
                keeps_pods: self.keeps_pods,
            },
            (None, _) if self.was_absent_earlier => Write::Create(self.object.clone()),
            (live, _) => {
                let handover = match live.clone().filter(|live| Owner::of(live).is_some()) {
                    _ if self.has_lost_its_managers() => Handover::AfterApply,
                    _ if sync.conflict_policy != ConflictPolicy::Adopt
                        || self.object.label(keys::APPLICATION).is_none() =>
                    {
                        Handover::Never
                    }
                    _ if options::has(&self.object, options::KEEP_MANAGERS) => Handover::Never,
                    Some(ours) => Handover::AlsoBefore(ours),
                    None => Handover::AfterApply,
                };
                let forces = self.comparison.has_conflicts() || self.comparison.overrides || self.reclaim.is_some();
                let (force_over, reclaim) = (live.clone().filter(|_| forces), self.reclaim.clone());
                Write::Apply { object: self.object.clone(), force_over, handover, reclaim }
            }
        }
    }

    fn start_hook(&self, stamp: &str) -> Write {
        let mut hook = self.object.clone();
        hook.set(&["metadata", "annotations", keys::ROLLOUT], stamp);
        // A Job with a TTL could vanish before its result is read. `clean_up_hook` gives the TTL back.
        hook.remove(&JOB_TTL);
        match &self.live {
            Some(live) if live.annotation(keys::ROLLOUT) == Some(stamp) => Write::Nothing,
            // One that is not ours was left by the tool that ran the hook before. The plan has checked the policy.
            Some(live) if why_not_replaced(live, &hook).is_none() && (!self.shares_name || self.runs_to_an_end()) => {
                Write::Replace { old: live.clone(), new: hook, adopt: Owner::of(live).is_none(), keeps_pods: false }
            }
            None if self.was_absent_earlier => Write::Create(hook),
            live => Write::Apply { object: hook, force_over: live.clone(), handover: Handover::Never, reclaim: None },
        }
    }

    /// For a hook whose result is recorded: deletes it, or else lets its TTL run.
    pub fn clean_up_hook(&self, delete: bool) -> Option<Write> {
        let live = self.live.as_ref().filter(|live| !live.is_being_deleted())?;
        // The object that has the hook's name would then be missing.
        if delete && why_kept(live).is_none() && (!self.shares_name || self.runs_to_an_end()) {
            return Some(Write::Delete(live.clone(), Vec::new()));
        }
        let ttl = |job: &Object| job[JOB_TTL[0]][JOB_TTL[1]].clone();
        let seconds = ttl(&self.object);
        (!seconds.is_null() && ttl(live).is_null()).then(|| Write::SetTtl { job: live.clone(), seconds })
    }

    /// For a Job that is no hook and whose result is recorded: lets its TTL run.
    pub fn release_ttl(&self) -> Option<Write> {
        let (job, seconds) = (self.live.clone().filter(|live| !live.is_being_deleted())?, self.ttl.clone()?);
        let is_held_back = self.object[JOB_TTL[0]][JOB_TTL[1]].is_null() && job[JOB_TTL[0]][JOB_TTL[1]] != seconds;
        is_held_back.then_some(Write::SetTtl { job, seconds })
    }

    /// What a step whose write is not complete waits for.
    pub fn describe_wait(&self) -> String {
        let finalizers = self.live.iter().flat_map(|live| live.items("/metadata/finalizers"));
        let finalizers: Vec<_> = finalizers.filter_map(Value::as_str).collect();
        match finalizers.as_slice() {
            [] => format!("{} to be deleted", self.object),
            held => format!("{} to be deleted, which the finalizer {} holds up", self.object, held.join(", ")),
        }
    }
}
