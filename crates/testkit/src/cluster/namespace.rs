//! A namespace that belongs to one test.

use std::fmt;
use std::process::Command;

use anyhow::{Result, anyhow};
use serde_json::{Value, json};

use super::{Cluster, unique_suffix};
use crate::wait::{PATIENCE, wait_until};

/// A namespace with a unique name, from [`Cluster::namespace`]. It displays as its name, and is deleted on drop.
pub struct Namespace<'a> {
    cluster: &'a Cluster,
    name: String,
}

impl<'a> Namespace<'a> {
    pub(super) fn create(cluster: &'a Cluster, prefix: &str) -> Result<Self> {
        let name = format!("{prefix}-{}", unique_suffix());
        let created = cluster.api.request("POST", "/api/v1/namespaces", Some(&json!({"metadata": {"name": name}})))?;
        created.success().map_err(|error| anyhow!("cannot create the namespace {name}: {error}"))?;
        let namespace = Self { cluster, name };
        // Pods are refused until this exists.
        let account = format!("/api/v1/namespaces/{namespace}/serviceaccounts/default");
        wait_until("the namespace has its default service account", PATIENCE, || cluster.api.probe(&account))?;
        Ok(namespace)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Leaves the namespace in the cluster, and gives its name.
    pub fn keep(self) -> String {
        std::mem::take(&mut std::mem::ManuallyDrop::new(self).name)
    }

    /// [`Cluster::kubectl`] in this namespace.
    #[track_caller]
    pub fn kubectl(&self) -> Command {
        let mut command = self.cluster.kubectl();
        command.args(["--namespace", &self.name]);
        command
    }

    /// [`Cluster::apply`] in this namespace.
    #[track_caller]
    pub fn apply(&self, yaml: &str) {
        super::apply_with(self.kubectl(), yaml);
    }

    /// [`Cluster::get`] in this namespace.
    #[track_caller]
    pub fn get(&self, object: &str) -> Option<Value> {
        self.cluster.get(&self.name, object)
    }

    /// [`Cluster::list`] in this namespace.
    #[track_caller]
    pub fn list(&self, kind: &str) -> Vec<Value> {
        self.cluster.list(&self.name, kind)
    }

    /// [`Cluster::patch`] in this namespace.
    #[track_caller]
    pub fn patch(&self, object: &str, patch: &Value) -> Value {
        self.cluster.patch(&self.name, object, patch)
    }

    /// [`Cluster::delete`] in this namespace.
    #[track_caller]
    pub fn delete(&self, object: &str) {
        self.cluster.delete(&self.name, object);
    }
}

impl fmt::Display for Namespace<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.name)
    }
}

impl Drop for Namespace<'_> {
    fn drop(&mut self) {
        let _ = self.cluster.api.request("DELETE", &format!("/api/v1/namespaces/{self}"), None);
    }
}
