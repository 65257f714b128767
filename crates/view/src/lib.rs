//! What the command line and the console both show: an Application's state, its graph, and its plan's diffs.
//!
//! Nothing here knows of terminals or HTML, so none of its text is escaped yet.

pub mod diff;
pub mod environments;
mod graph;
pub mod status;
pub mod words;

pub use graph::{Edge, Node, ObjectGraph, subject};
