//! The steps of a sync that talk to the cluster.

mod observe;

pub use observe::{Interest, Observation, Refusal, Subject, inspect, observe, survey};
