//! The real `ksync` binary against a real cluster, real git, Helm and Kustomize. One file per behaviour.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a helper fails its test by panicking")]

mod admission;
mod command_line;
mod diagnosis;
mod support;
