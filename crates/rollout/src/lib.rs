//! Decides what the controller does next for one Application. Nothing here does I/O or reads a clock.
//!
//! A reconcile is a loop around [`decide`]. The driver answers the queries or performs the actions that it names, puts
//! the results into the [`State`], and asks again until the answer is to wait.
//!
//! [`decide`] starts from the top each time. A function that lacks a fact, or wants something written, returns that
//! as its error, so the code after it can rely on the fact or on the write.

mod advance;
mod attempts;
mod audit;
mod blame;
mod claims;
mod clock;
mod conditions;
mod config_changes;
mod config_reads;
mod convergence;
mod decide;
mod deletion;
mod destination;
mod drift;
mod event_hooks;
mod evidence;
mod failure;
mod findings;
mod flapping;
mod flaps;
mod force;
mod freeze;
mod gate;
mod heal_backoff;
mod health;
mod history;
mod hooks;
mod jobs;
mod journal;
mod late_failure;
mod leftovers;
mod migration;
mod name_index;
mod neighbors;
mod ownership;
mod peers;
mod pending;
mod planning;
mod predictions;
mod preview;
mod promotion;
mod protocol;
mod pruning;
mod random_values;
mod recovery;
mod refresh;
mod report;
mod retention;
mod reviews;
mod rollback;
mod rollback_plan;
mod scene;
mod schedule;
mod snapshots;
mod soak;
mod source;
mod stages;
mod state;
mod suspects;
mod windows;

pub use claims::{Claim, Claims, Deployer, Silence, Upstream, says_none};
pub use clock::{Clock, backoff};
pub use conditions::Conditions;
pub use decide::decide;
pub use journal::Happening;
/// The namespace and name of an Application or a Repository.
pub use ksync_plan::Owner as Name;
pub use name_index::NameIndex;
pub use preview::{Previewed, preview};
pub use protocol::{
    Action, Answer, Batch, Blame, Blamed, Commit, Event, Execution, Forecast, Inputs, Message, Neighbor, Next, Note,
    Observation, Outage, Outcome, PlanOutline, Query, Rendering, Resolution, Rights, Target, Topic, Until,
    WatchedRecords,
};
pub use retention::{Chore, due_chore, is_spent};
pub use source::keep_chart_digests;
pub use state::{Basis, Memory, Settings, Sightings, StaleWatch, State};
