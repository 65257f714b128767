//! The real `ksync` binary against a real cluster, real git, Helm and Kustomize. One file per behaviour.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a helper fails its test by panicking")]

mod admission;
mod approvals;
mod bad_sources;
mod blame;
mod command_line;
mod conflicts;
mod console;
mod creating;
mod credentials;
mod crowds;
mod deploying;
mod diagnosis;
mod discovery;
mod doctor;
mod failover;
mod failures;
mod health;
mod identity;
mod impact;
#[cfg(target_os = "linux")]
mod in_cluster;
mod installing;
mod manual;
mod migrating;
mod notifications;
mod operating;
mod ordering;
mod predictions;
mod previews;
mod pruning;
mod pushes;
mod quiet;
mod render;
mod restored_definitions;
mod secrecy;
mod self_heal;
mod silent_remotes;
mod sources_git;
mod sources_helm;
mod support;
mod telemetry;
mod tenancy;
mod timeouts;
mod watching;
