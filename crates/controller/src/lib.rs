//! The reconcilers for Repositories and Applications, and the runtime around them.

mod accounts;
mod application;
mod application_set;
mod commit_statuses;
mod context;
mod delivery;
mod endpoints;
mod fetches;
mod heartbeat;
mod image_policy;
mod notifications;
mod options;
mod receivers;
mod remote_cluster;
mod remotes;
mod repository;
mod restores;
mod retention;
mod run;
mod runtime;
mod set_repositories;
mod sets;
mod signing;
mod triggers;
mod windows;

pub use options::{Options, RunError};
pub use run::run;
pub use runtime::lease::{LEADER_BLIND_SPOTS, LEADER_VERSION, lease_name};
