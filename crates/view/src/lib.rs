//! What the command line and the console both show: an Application's state, its graph, and its plan's diffs.
//!
//! Nothing here knows of terminals or HTML, so none of its text is escaped yet.

pub mod diff;
mod history;
mod picture;
mod state;
pub mod words;

pub use history::{history, history_selector};
pub use picture::{Edge, Node, Picture, subject};
pub use state::{Pending, State, name_of};
