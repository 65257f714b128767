//! The steps of a sync that talk to the cluster.

mod observe;

pub use observe::{Found, Interest, Observation, Refusal, Subject, inspect, objects_in, objects_of, observe, survey};
