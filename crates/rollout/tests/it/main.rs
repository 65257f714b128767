//! Drives `decide` against a model of git and of the cluster. The tests in `cmd/ksync` use the real ones.
#![allow(clippy::unwrap_used, clippy::panic, reason = "clippy knows only the test functions themselves as tests")]

mod budgets;
mod histories;
mod imports;
mod referee;
mod scenarios;
mod sim;
