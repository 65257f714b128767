//! What a person asks of an Application: approve, roll back, retry, suspend, freeze, refresh and follow.
//!
//! Each module has a pure decision, and the [`Client`] methods that carry it out. Nothing here prints or sleeps: the
//! caller shows the results, and chooses when to check again.

pub mod approve;
mod client;
mod error;
#[cfg(test)]
mod fixtures;
pub mod follow;
pub mod freeze;
pub mod heartbeat;
pub mod prune;
pub mod refresh;
pub mod retry;
pub mod rollback;
mod selector;
mod state;
mod suspend;
pub mod wait;

pub use client::{Client, history_selector};
pub use error::{Error, Refusal, Result};
pub use selector::parse_selector;
pub use state::{NextStep, Pending, State, is_forcible, name_of, require_active};
