//! What [`crate::decide`] and its driver say to each other.

mod action;
mod event;
mod message;
mod next;
mod query;
mod topic;

pub use action::{Action, Batch, Execution, Note, Outage, Outcome};
pub(crate) use action::{Purpose, Remark, Work};
pub use event::Event;
pub use message::{Message, PlanOutline};
pub use next::Next;
pub(crate) use next::{Flow, Interrupt, need, note, write};
pub(crate) use query::is_pending;
pub use query::{
    Answer, Blame, Blamed, Commit, Forecast, Inputs, Neighbor, Observation, Query, Rendering, Resolution, Rights,
    Target, WatchedRecords,
};
pub use topic::{Topic, Until};
