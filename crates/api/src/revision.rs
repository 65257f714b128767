//! The Revision kind.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    AuditAction, AuditEntry, Condition, Destination, EndedHook, Failure, FreezeOverride, HealthStatus, LocalRef,
    OutdatedConfig, PinnedInput, Plan, Progress, Snapshot, Source, SourceSet, Time, is_default,
};

/// The desired state, and the requests that people have made for it. Only approval, rollback and retry can be edited.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "sync.kuvryn.io", version = "v1alpha1", kind = "Revision", namespaced)]
#[kube(status = "RevisionStatus", shortname = "rev", shortname = "revs", category = "ksync")]
#[kube(derive = "PartialEq", derive = "Default")]
#[kube(doc = "One desired state of an Application, with its plan, approval and outcome. The controller creates it.")]
#[kube(printcolumn(name = "Application", type_ = "string", json_path = ".spec.applicationRef.name"))]
#[kube(printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"))]
#[kube(printcolumn(name = "Commit", type_ = "string", json_path = ".spec.source.revision"))]
#[kube(printcolumn(name = "Approver", type_ = "string", json_path = ".status.approval.approvedBy"))]
#[kube(printcolumn(name = "Reason", type_ = "string", json_path = ".status.failure.reason"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
pub struct RevisionSpec {
    /// The Application, in the same namespace.
    pub application_ref: LocalRef,
    /// The UID that the Application had when it last took this Revision over. Another UID shows that the Application
    /// was restored or created again. History is tied to the Application's name, not to this.
    #[serde(rename = "applicationUID", default, skip_serializing_if = "is_default")]
    pub application_uid: Option<String>,
    /// The position in the Application's history, counted from 1.
    pub sequence: i64,
    /// The Application's source at the time, pinned to a commit.
    pub source: Source,
    /// The Application's additional sources at the time, pinned in the same way.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 16))]
    pub additional_sources: Vec<Source>,
    /// The Application's destination at the time.
    #[serde(default, skip_serializing_if = "is_default")]
    pub destination: Destination,
    /// Every input of the render, each fixed to a commit or a digest.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inputs: Vec<PinnedInput>,
    /// What a chart sees as .Release. Absent in the Revisions of ksync 0.1.0, which rendered each chart as a first install.
    #[serde(default, skip_serializing_if = "is_default")]
    pub release: Option<Release>,
    /// Set while nobody has approved that ksync acts on the annotations that 0.1.0 ignored in this Application: failure
    /// hooks, delete hooks, and Argo CD's and Flux's options for replacing objects.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_unapproved_annotations: bool,
    /// The identity of the cluster that the objects are in. Absent for the cluster that holds the Revision.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster: Option<String>,
    /// The commit that was deployed when this Revision was made: the last one that the Revision before it stands for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deployed_before: Option<String>,
    /// The first line of the commit's message.
    #[serde(default, skip_serializing_if = "is_default")]
    pub subject: String,
    /// The name of the commit's author, as git has it. Nobody has checked it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub author: String,
    /// When the commit was made.
    #[serde(default, skip_serializing_if = "is_default")]
    pub committed_at: Option<Time>,
    /// A keyed hash of the rendered objects. Like every keyed hash, it includes the ID of its key.
    pub desired_state_hash: String,
    /// The rendered objects, compressed and encrypted. It is dropped once no rollback can need it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub snapshot: Option<Snapshot>,
    /// The phases that the earlier Revisions had when this one was created. A restore from a backup loses statuses.
    #[serde(default, skip_serializing_if = "is_default")]
    pub earlier: Vec<EarlierRevision>,
    /// Set when the objects of the earlier Revisions were gone, so that this one installs the Application again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reinstall: bool,
    /// Set when this Revision is a rollback.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restores: Option<Restore>,
    /// Approves status.plan, or the repair in status.drift. Written by `ksync sync`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approval: Option<ApprovalRequest>,
    /// Asks to go back to this Revision. Written by `ksync rollback`. The controller removes it when it has acted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rollback: Option<RollbackRequest>,
    /// Asks for one more attempt. Written by `ksync retry`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retry: Option<RetryRequest>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Release {
    /// The value of .Release.Revision.
    pub revision: i64,
    /// The value of .Release.IsUpgrade.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_upgrade: bool,
}

impl Release {
    pub const FIRST: Self = Self { revision: 1, is_upgrade: false };

    /// The one that follows a release which Helm itself has made.
    pub fn after_helms(revision: i64) -> Self {
        Self { revision: revision.saturating_add(1), is_upgrade: true }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EarlierRevision {
    /// Its position in the history.
    pub sequence: i64,
    /// Its phase.
    pub phase: Phase,
    /// Whether its workloads failed after the rollout.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed_after_rollout: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Restore {
    /// The Revision that is restored.
    pub revision: String,
    /// The hash of the desired state that is rolled back. The rollback stays in effect while git renders to this hash.
    pub held_state_hash: String,
    /// The release for which that state was rendered.
    #[serde(default, skip_serializing_if = "is_default")]
    pub held_release: Option<Release>,
    /// The user who requested it. Absent when the failure policy started it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub requested_by: Option<String>,
    /// Whether the sync and upgrade hooks run too. Otherwise only rollback hooks do.
    #[serde(default, skip_serializing_if = "is_default")]
    pub run_hooks: bool,
    /// The digest of the rollback plan that the user has read. Any other plan needs an approval.
    #[serde(default, skip_serializing_if = "is_default")]
    pub plan_digest: Option<String>,
    /// Whether the rollback takes the fields in conflict that this plan lists.
    #[serde(default, skip_serializing_if = "is_default")]
    pub force: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApprovalRequest {
    /// The digest of the plan that was reviewed. No other plan is applied.
    #[schemars(length(min = 1, max = 128))]
    pub plan_digest: String,
    /// The approver's own user name; the API server refuses any other.
    pub approved_by: String,
    /// Takes the fields in conflict that the plan lists, this once.
    #[serde(default, skip_serializing_if = "is_default")]
    pub force: bool,
    /// Applies the plan although the evidence that spec.promotion asks for is missing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub override_promotion: bool,
    /// The SyncWindows that do not hold this plan. This needs the verb override on syncwindows in each namespace.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 2))]
    pub overrides: Vec<FreezeOverride>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RollbackRequest {
    /// The Application's newest Revision. The request expires when there is a newer one.
    pub from: String,
    /// Whether to run the sync and upgrade hooks too. Otherwise only rollback hooks run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub run_hooks: bool,
    /// The digest of status.rollbackPlan, if the user has read that. Any other plan then needs an approval.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 128))]
    pub plan_digest: Option<String>,
    /// Takes the fields in conflict that the plan with that digest lists, this once.
    #[serde(default, skip_serializing_if = "is_default")]
    pub force: bool,
    /// The requester's own user name; the API server refuses any other.
    pub requested_by: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RetryRequest {
    /// The value of status.attempts. The request expires when that value changes.
    pub after_attempt: i32,
    /// The requester's own user name; the API server refuses any other.
    pub requested_by: String,
}

/// The plan and how its rollout went.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
// It has one writer, and tracking an owner for each field would cost the API server a fifth of each write.
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct RevisionStatus {
    /// The current phase of the rollout.
    #[serde(default)]
    pub phase: Phase,
    /// What the rollout does. It no longer changes once the rollout has begun.
    #[serde(default, skip_serializing_if = "is_default")]
    pub plan: Option<Plan>,
    /// Whether the Revision has had another plan before. Its name alone then does not say which plan is meant.
    #[serde(default, skip_serializing_if = "is_default")]
    pub plan_has_changed: bool,
    /// The approval under which the rollout began. Absent when it needed none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approval: Option<Approval>,
    /// Why the plan needs an approval whatever the sync policy is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs_approval: Option<String>,
    /// Whether the approval has covered the annotations that spec.hasUnapprovedAnnotations is about.
    #[serde(default, skip_serializing_if = "is_default")]
    pub annotations_approved: bool,
    /// Whether it was recovered from a backup, and git has not been read since. Whatever else git then has needs an
    /// approval, because it may have been rolled back after the backup.
    #[serde(default, skip_serializing_if = "is_default")]
    pub awaits_git: bool,
    /// How many attempts have begun.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attempts: i32,
    /// The service account of the last attempt.
    #[serde(default, skip_serializing_if = "is_default")]
    pub service_account_name: Option<String>,
    /// When the last attempt began.
    #[serde(default, skip_serializing_if = "is_default")]
    pub started_at: Option<Time>,
    /// When the last attempt ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub completed_at: Option<Time>,
    /// How far the rollout has come. Absent until it begins.
    #[serde(default, skip_serializing_if = "is_default")]
    pub progress: Option<Progress>,
    /// The failure hooks and delete hooks that have ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ended_hooks: Vec<EndedHook>,
    /// The ConfigMaps and Secrets that have changed since running Pods read them. Until a Pod has run with each, this
    /// Revision is not the default target of a rollback.
    #[serde(default, skip_serializing_if = "is_default")]
    pub outdated_config: Vec<OutdatedConfig>,
    /// When a Pod first became Ready with such changed values. That may be long after the rollout.
    #[serde(default, skip_serializing_if = "is_default")]
    pub config_tried_at: Option<Time>,
    /// Why one of its objects cannot be compared with the cluster, while a newer Revision waits.
    #[serde(default, skip_serializing_if = "is_default")]
    pub not_compared: Option<Failure>,
    /// The Application's health when the last attempt ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub health: Option<HealthStatus>,
    /// Since when the objects have been Healthy, without being Degraded in between. It is kept up to date for as long
    /// as this Revision is the deployed one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub healthy_since: Option<Time>,
    /// Set when its own workloads have failed after the rollout ended Healthy. It is then not the default target of a
    /// rollback. The mark is removed once the Revision has been Healthy for 30 minutes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed_after_rollout: Option<LateFailure>,
    /// Whether the objects are Degraded for a reason that is not held against this Revision: a node, a dependency or drift.
    #[serde(default, skip_serializing_if = "is_default")]
    pub excused: bool,
    /// The Revision that was deployed before this one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub previous_revision: Option<String>,
    /// Why the last attempt failed, or what blocks the plan.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failure: Option<Failure>,
    /// The plan that would bring the cluster back to this Revision. Absent when nothing differs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub drift: Option<Plan>,
    /// How many approved repairs of drift were made. It is part of drift's digest, so an approval is valid only once.
    #[serde(default, skip_serializing_if = "is_default")]
    pub repairs: i32,
    /// What a rollback to this Revision would do. It is present for a short time after someone has asked for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rollback_plan: Option<RollbackPlan>,
    /// What has happened besides the rollout while this Revision was deployed, oldest first, at most 50 entries.
    #[serde(default, skip_serializing_if = "is_default")]
    pub audit: Vec<AuditEntry>,
    /// Ready, which is True once the rollout has ended Healthy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LateFailure {
    /// When it was first seen.
    pub time: Time,
    /// The reason of the cause, such as CrashLoopBackOff.
    pub reason: String,
    /// The evidence.
    pub message: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RollbackPlan {
    /// The value of the annotation sync.kuvryn.io/rollback-plan-requested that this answers.
    pub request: String,
    /// The plan. Absent if there can be none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub plan: Option<Plan>,
    /// Why there is no plan, or what blocks it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failure: Option<Failure>,
}

impl RevisionSpec {
    pub fn sources(&self) -> SourceSet {
        let remotes = self.inputs.iter().filter(|input| !input.url.is_empty()).cloned().collect();
        SourceSet { main: self.source.clone(), additional: self.additional_sources.clone(), remotes }
    }

    /// A spec that says only where a state comes from.
    pub fn of(sources: SourceSet) -> Self {
        Self {
            inputs: sources.inputs(),
            source: sources.main,
            additional_sources: sources.additional,
            ..Self::default()
        }
    }

    /// Whether it is a rollback that holds git back. A rollback to what git asks for ends a hold.
    pub fn holds_git_back(&self) -> bool {
        self.hash_in_git() != self.desired_state_hash
    }

    /// The hash of what git rendered when the Revision was made. While git still renders that, no other is needed.
    pub fn hash_in_git(&self) -> &str {
        self.restores.as_ref().map_or(&self.desired_state_hash, |restore| &restore.held_state_hash)
    }

    /// The release for which git was rendered then.
    pub fn release_in_git(&self) -> Option<Release> {
        self.restores.as_ref().map_or(self.release, |restore| restore.held_release)
    }
}

impl Revision {
    /// By name. Only release 0.1.0 set an owner, and the garbage collector is about to delete what another one owns.
    pub fn belongs_to(&self, application: &crate::Application) -> bool {
        let mut owners = self.metadata.owner_references.iter().flatten();
        application.metadata.name.as_ref() == Some(&self.spec.application_ref.name)
            && owners.all(|owner| Some(&owner.uid) == application.metadata.uid.as_ref())
    }

    pub fn phase(&self) -> Phase {
        self.status.as_ref().map(|status| status.phase).unwrap_or_default()
    }

    /// Whether the rollout ended Healthy and was not rolled back afterwards.
    pub fn is_good(&self) -> bool {
        self.phase() == Phase::Healthy
    }

    pub fn failed_after_rollout(&self) -> Option<&LateFailure> {
        self.status.as_ref()?.failed_after_rollout.as_ref()
    }

    /// Whether it is good, has not failed since, and its Pods have run with its configuration.
    pub fn is_proven(&self) -> bool {
        self.is_good()
            && self.failed_after_rollout().is_none()
            && self.status.iter().flat_map(|status| &status.outdated_config).all(|config| config.has_run)
    }

    /// Since when it has been Synced and Healthy, with Pods that have read its configuration.
    pub fn proven_since(&self) -> Option<Time> {
        let status = self.status.as_ref().filter(|status| self.is_proven() && status.drift.is_none())?;
        let repairs = status.audit.iter().filter(|entry| entry.action == AuditAction::DriftRepair);
        repairs.map(|entry| entry.time).chain(status.config_tried_at).chain([status.healthy_since?]).max()
    }

    /// Whether ksync may act on the annotations that 0.1.0 ignored.
    pub fn may_use_new_annotations(&self) -> bool {
        let is_approved = self.status.as_ref().is_some_and(|status| status.annotations_approved);
        is_approved || (self.spec.release.is_some() && !self.spec.has_unapproved_annotations)
    }

    /// Whether it came from a backup that does not say how it ended. A rollback to it needs an approval.
    pub fn has_lost_outcome(&self) -> bool {
        self.phase() == Phase::Cancelled
            && !self.has_begun()
            && self.status.iter().any(|one| one.needs_approval.is_some())
    }

    /// Whether anything of this Revision may have reached the cluster.
    pub fn has_begun(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.progress.is_some())
    }

    /// Whether every wave has been applied.
    pub fn is_synced(&self) -> bool {
        self.status.as_ref().and_then(|status| status.progress.as_ref()).is_some_and(|progress| progress.synced)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Pending,
    Planning,
    AwaitingApproval,
    Applying,
    Observing,
    Healthy,
    Failed,
    RollingBack,
    RolledBack,
    Cancelled,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Approval {
    /// The authenticated user who approved, or who asked for the rollback.
    pub approved_by: String,
    /// When the controller acted on it.
    pub approved_at: Time,
    /// The plan that it covers.
    pub plan_digest: String,
    /// Whether it has taken fields from other managers.
    #[serde(default, skip_serializing_if = "is_default")]
    pub force: bool,
}
