//! The steps of a sync that talk to the cluster.

mod execute;
mod gather;
mod inventory;
mod memo;
mod observe;
mod predict;
mod refusal;
mod replace;
mod whereabouts;

pub use execute::{Execution, Executor};
pub use gather::{Planner, keep_owners, scopes};
pub use inventory::Inventory;
pub use memo::Memo;
pub use observe::{
    Found, Interest, Observation, Refusal, Subject, impact, inspect, objects_in, objects_of, observe, survey,
};
pub use predict::{Forecast, predict};
pub use refusal::GRANT_ADVICE;
pub use whereabouts::{Directory, Whereabouts};

/// For one Application.
const CONCURRENT_REQUESTS: usize = 8;
