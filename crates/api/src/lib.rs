//! The custom resources of ksync, with their label keys and reasons.
//!
//! Doc comments on these types are the text of `kubectl explain`.
#![allow(clippy::duplicated_attributes, reason = "clippy takes the columns of one kind for repeats")]

mod application;
mod application_set;
mod application_status;
mod audit;
mod blame;
mod common;
mod common_root;
mod converted;
mod health_check;
mod heartbeat;
mod helm;
mod history;
mod image_policy;
pub mod keys;
mod notification;
mod plan;
mod progress;
mod promotion;
pub mod reason;
mod remote_cluster;
mod render;
mod repository;
mod revision;
mod snapshot;
mod source;
mod sync_window;
mod time;
mod versions;

pub use application::*;
pub use application_set::*;
pub use application_status::*;
pub use audit::*;
pub use blame::*;
pub use common::*;
pub use converted::*;
pub use health_check::*;
pub use heartbeat::*;
pub use helm::*;
pub use history::*;
pub use image_policy::*;
pub use notification::*;
pub use plan::*;
pub use progress::*;
pub use promotion::*;
pub use remote_cluster::*;
pub use render::*;
pub use repository::*;
pub use revision::*;
pub use snapshot::*;
pub use source::*;
pub use sync_window::*;
pub use time::*;
pub use versions::*;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

pub const GROUP: &str = "sync.kuvryn.io";
pub const API_VERSION: &str = "sync.kuvryn.io/v1alpha1";

/// The definitions of every kind in this crate.
pub fn definitions() -> Vec<CustomResourceDefinition> {
    vec![
        Repository::crd(),
        Application::definition(),
        Revision::crd(),
        RevisionChunk::crd(),
        HealthCheck::crd(),
        NotificationSink::crd(),
        SyncWindow::crd(),
        ImagePolicy::crd(),
        RemoteCluster::crd(),
        ApplicationSet::crd(),
    ]
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
