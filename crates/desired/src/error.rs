//! Tells a fault of a source from an outage of the API server.

use ksync_api::Failure;

#[derive(Clone, Debug)]
pub enum SourceError {
    /// Redacted, and worded the same each time for the same fault.
    Failed(Failure),
    Outage(ksync_cluster::Error),
}

impl SourceError {
    /// An outage ends a reconcile, so it goes outside; a failure is something to report.
    pub fn split<T>(result: Result<T>) -> std::result::Result<std::result::Result<T, Failure>, ksync_cluster::Error> {
        match result {
            Ok(value) => Ok(Ok(value)),
            Err(Self::Failed(failure)) => Ok(Err(failure)),
            Err(Self::Outage(error)) => Err(error),
        }
    }
}

impl From<Failure> for SourceError {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

pub(crate) type Result<T> = std::result::Result<T, SourceError>;
