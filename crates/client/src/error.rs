//! Why a request was not made.

use ksync_api::Phase;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] ksync_cluster::Error),
    /// `similar` is another Application in the namespace with almost that name.
    #[error("there is no Application {name} in the namespace {namespace}")]
    ApplicationNotFound { name: String, namespace: String, similar: Option<String> },
    #[error(transparent)]
    RepositoryNotFound(ksync_cluster::Error),
    /// The admission policy has refused an approval that overrides a freeze.
    #[error(transparent)]
    OverrideForbidden(ksync_cluster::Error),
    #[error("the Repository was deleted")]
    RepositoryDeleted,
    /// The caller may not patch Revisions, which approvals, rollbacks and retries need.
    #[error(transparent)]
    RequestForbidden(ksync_cluster::Error),
    #[error(transparent)]
    Refused(#[from] Refusal),
}

/// The Application's state does not allow the request.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("{revision} is not promoted: {missing}")]
    NotPromoted { revision: String, missing: String },
    #[error("Application {application} is suspended")]
    Suspended { application: String },
    #[error("Application {application} is frozen {freeze}")]
    Frozen { application: String, freeze: String },
    #[error("Application {application} has no Revision {revision}")]
    RevisionNotFound { application: String, revision: String },
    #[error("{revision} has no plan yet")]
    NotPlanned { revision: String },
    #[error("{revision} was superseded by {newest}, so nothing was approved")]
    Superseded { revision: String, newest: String, can_be_restored: bool },
    #[error("there is nothing to retry: {application} has no Revision")]
    NoRevisionToRetry { application: String },
    #[error("there is nothing to retry: the newest Revision, {revision}, is {phase}")]
    NotFailed { revision: String, phase: Phase },
    #[error("{application} has no earlier Healthy Revision to go back to")]
    NoRollbackTarget { application: String },
    #[error("{revision} is {phase}; only a Healthy Revision can be restored")]
    NotHealthy { revision: String, phase: Phase },
    #[error("{revision} is what {application} deploys already")]
    SameState { application: String, revision: String },
    #[error("{newest} was created first, so the rollback request has expired")]
    RollbackExpired { newest: String },
    /// With the controller's words.
    #[error("{0}")]
    RollbackUnavailable(String),
}
