//! Turns a list of pinned inputs into the objects to deploy: fetches them, renders them, and keeps the caches of both.

mod alone;
mod build;
pub mod config_file;
mod credential_helpers;
mod credential_hosts;
mod downloads;
mod error;
pub mod git_policy;
mod identities;
mod images;
mod job;
mod keys;
mod mirrors;
mod off_runtime;
mod origins;
mod remotes;
mod repositories;
mod requests;
pub mod secrets;
mod snapshot;
mod sources;
mod tenant;

pub use alone::render_alone;
pub use build::{Built, scopes};
pub use credential_hosts::CredentialHosts;
pub use downloads::Waiter;
pub use error::SourceError;
pub use images::ImagesCommitted;
pub use job::{Input, Job, needs_repositories};
pub use keys::{Keys, KeysError};
pub use mirrors::{Fetched, Freshness};
pub use origins::Origins;
pub use snapshot::{Sealed, open, seal};
pub use sources::Sources;
