//! The test kit, against the real programs.

mod cluster;
mod git;
mod lifetime;
