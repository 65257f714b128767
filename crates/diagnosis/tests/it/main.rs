//! The engine on made-up snapshots: what depends on time, on order or on size. Real faults are in `testdata/diagnosis`.
#![allow(clippy::unwrap_used, reason = "a helper fails its test by panicking")]

mod details;
mod hosted;
mod operators;
mod predictions;
mod properties;
mod rules;
mod services;
mod warnings;
mod world;
