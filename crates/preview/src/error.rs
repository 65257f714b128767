//! Why a preview fails.

use ksync_api::{Failure, reason};
use ksync_desired::SourceError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] ksync_cluster::Error),
    /// Redacted.
    #[error("{}", .0.message)]
    Source(Failure),
    #[error("cannot make a temporary folder: {0}. Choose a writable one with TMPDIR")]
    Folder(#[from] std::io::Error),
}

impl Error {
    /// What is wrong with the files, so that the controller would fail on them too. `None` if the trouble is
    /// the caller's: their rights, their network, their programs or a name that they gave.
    pub fn fault(&self) -> Option<&Failure> {
        const CALLERS: [&str; 10] = [
            reason::FORBIDDEN,
            reason::FETCH_FAILED,
            reason::INVALID_CREDENTIALS,
            reason::AUTHENTICATION_FAILED,
            reason::CACHE_DAMAGED,
            reason::REPOSITORY_NOT_FOUND,
            reason::REVISION_NOT_FOUND,
            reason::AMBIGUOUS_REVISION,
            reason::RENDERER_MISSING,
            reason::RENDERER_UNAVAILABLE,
        ];
        match self {
            Self::Source(failure) if !CALLERS.contains(&&*failure.reason) => Some(failure),
            _ => None,
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Source(failure)
    }
}

impl From<SourceError> for Error {
    fn from(error: SourceError) -> Self {
        match error {
            SourceError::Failed(failure) => Self::Source(failure),
            SourceError::Outage(error) => Self::Cluster(error),
        }
    }
}

pub(crate) type Result<T> = std::result::Result<T, Error>;
