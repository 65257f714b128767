//! Turns a list of pinned inputs into the objects to deploy: fetches them, renders them, and keeps the caches of both.

mod build;
pub mod config_file;
mod credential_hosts;
mod downloads;
mod error;
pub mod git_policy;
mod job;
mod keys;
mod mirrors;
mod off_runtime;
mod origins;
pub mod secrets;
mod snapshot;
mod sources;
mod tenant;

pub use build::{Built, scopes};
pub use credential_hosts::CredentialHosts;
pub use downloads::Waiter;
pub use error::SourceError;
pub use job::{Input, Job};
pub use keys::{Keys, KeysError};
pub use mirrors::{Fetched, Freshness};
pub use origins::Origins;
pub use snapshot::{Sealed, open, seal};
pub use sources::Sources;
