//! Loses all of ksync's own objects, and restores them from a backup.

use std::fs;

use anyhow::{Result, ensure};

use super::checks;
use super::stage::{KEYS_SECRET, Stage};
use crate::setup::{REMOTE_USER, USER};

const KINDS: &str = "revisionchunks,revisions,applications,remoteclusters,repositories";

/// Fails if the restore writes to a managed object.
pub(super) fn restore(stage: &mut Stage, keeps_keys: bool) -> Result<()> {
    stage.controller.kill()?;
    let backup = stage.folder.join("backup.yaml");
    fs::write(&backup, kubectl(stage, &["get", KINDS, "-o", "yaml"])?)?;
    for kind in KINDS.split(',') {
        let path = format!("/apis/sync.kuvryn.io/v1alpha1/namespaces/{}/{kind}", stage.namespace);
        stage.cluster.request("DELETE", &path, None).success().map_err(anyhow::Error::msg)?;
    }
    if !keeps_keys {
        stage.namespace.delete(&format!("secret/{KEYS_SECRET}"));
    }

    let mut audit = stage.cluster.audit();
    kubectl(stage, &["create", "--validate=false", "-f", &backup.to_string_lossy()])?;
    stage.controller.restart_with_empty_cache()?;
    checks::wait_until_converged(stage)?;
    checks::writes_stop(stage)?;
    let managed = audit.read().into_iter().filter(|one| {
        one.is_write() && ((one.user == USER && one.impersonated_user.is_some()) || one.user == REMOTE_USER)
    });
    let managed: Vec<_> = managed.map(|write| format!("{} {}", write.verb, write.uri)).collect();
    ensure!(managed.is_empty(), "it has written to managed objects:\n  {}", managed.join("\n  "));
    Ok(())
}

fn kubectl(stage: &Stage, args: &[&str]) -> Result<Vec<u8>> {
    let output = stage.namespace.kubectl().args(args).output()?;
    ensure!(output.status.success(), "kubectl {} failed: {}", args[0], String::from_utf8_lossy(&output.stderr));
    Ok(output.stdout)
}
