//! What every test starts from: `use crate::support::*;`.
//!
//! ```ignore
//! let f = Fixture::new("example");
//! let commit = f.commit("Add settings", &[("web/settings.yaml", &config_map("settings", "1"))]);
//! f.app("web", json!({"sync": {"automatic": true}}));
//! f.wait_ready("web", &commit);
//! assert_eq!(f.value("settings"), "1");
//! f.ksync("history web").ok().says("Add settings");
//! ```

mod console;
mod controller;
mod fixture;
mod manifests;
mod old_tools;
mod remote;
mod rights;
mod run;
mod terminal;
mod waits;

pub(crate) use console::Console;
pub(crate) use controller::Controller;
pub(crate) use fixture::{Fixture, Writes, automatic, cluster, merged};
pub(crate) use ksync_api::{Condition, HealthState, Phase, SyncState, keys, reason};
pub(crate) use ksync_testkit::servers::Collector;
pub(crate) use ksync_testkit::{eventually, flattened};
pub(crate) use manifests::{
    annotated, config_map, dead_webhook, deployment, deployment_with, job, patched, secret, service, widget,
    widget_definition,
};
pub(crate) use old_tools::{argo_spec, flux_spec, old_resource};
pub(crate) use remote::second_cluster;
pub(crate) use run::{Run, assert_contains, ksync, ksync_command};
pub(crate) use serde_json::{Value, json};
pub(crate) use waits::{QUICK_RESYNCS, Rev, http_get};
