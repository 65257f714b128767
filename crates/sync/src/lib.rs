//! Queries and writes against one target cluster, for the controller and for previews alike.

mod answer;
mod dependents;
mod execute;
mod helm_releases;
mod observe;
mod predict;
mod rejection;
mod workloads;

pub use answer::{answer, cluster_of, find_object, may_write, read_live_values, read_pending_values, with_answers};
pub use execute::execute;
pub use helm_releases::{HelmRelease, helm_release, helm_releases};
pub use ksync_manifest::Interest;
pub use ksync_rollout::{Forecast, Observation};
pub use observe::{
    Found, Refusal, Subject, impact, inspect, inspect_with_graph, keep_topmost, objects_in, objects_of, observe,
};
pub use predict::{PodTrials, predict};
pub use rejection::outage;
pub use workloads::{pods_of, usage};

/// For one Application.
pub const CONCURRENT_REQUESTS: usize = 8;
