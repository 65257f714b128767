//! Real things to test ksync against: a throwaway Kubernetes cluster, git servers, and the programs they need.
//!
//! Everything blocks. Helpers meant for the body of a test panic with an explanation instead of returning an error.
//!
//! ```no_run
//! use ksync_testkit::{Cluster, eventually};
//!
//! let namespace = Cluster::shared().namespace("example");
//! namespace.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}");
//! eventually("the ConfigMap exists", || namespace.get("configmap/settings").ok_or("not found".into()));
//! ```
#![allow(clippy::panic, reason = "a test helper fails its test by panicking")]

mod browser;
mod cluster;
mod git;
#[cfg(target_os = "linux")]
pub mod image;
#[cfg(target_os = "linux")]
mod node;
mod process;
pub mod programs;
pub mod servers;
mod splice;
mod wait;

pub use browser::Browser;
pub use cluster::{Audit, AuditEvent, Cluster, DelayProxy, Fault, FaultProxy, Namespace, Response, Webhook, flattened};
pub use git::GitRepo;
pub use process::die_with_this_thread;
pub use wait::{eventually, wait_until};

/// The value, or a panic that gives the error's causes on one line.
#[track_caller]
fn must<T>(result: anyhow::Result<T>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error:#}"),
    }
}
