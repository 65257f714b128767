//! Applying the manifests, and waiting until each takes effect.

use std::time::Duration;

use anyhow::{Context, Result};
use ksync_cluster::{ApplyOptions, Cluster, Kind, Mode};
use ksync_manifest::Object;
use serde_json::json;

use crate::exit::hinted;

const POLICY: &str = "revisions.sync.kuvryn.io";
const DEADLINE: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(100);

pub(super) async fn object(cluster: &Cluster, object: &Object) -> Result<()> {
    let kind = served(cluster, object).await?.ok_or_else(|| {
        let message = format!("the cluster does not serve {} {}", object.api_version(), object.kind());
        hinted(message, "ksync needs Kubernetes 1.30 or later")
    })?;
    match cluster.apply(&kind, object, ApplyOptions { mode: Mode::Write, force: true }).await {
        Err(error) if error.is_forbidden() => return Err(hinted(error, "installing needs a cluster administrator")),
        result => result.with_context(|| format!("cannot install {object}"))?,
    };
    if object.kind() == "CustomResourceDefinition" {
        wait_until(&format!("{object} is established"), async || is_established(cluster, &kind, object).await).await?;
    }
    Ok(())
}

pub(super) async fn until_policy_is_enforced(cluster: &Cluster) -> Result<()> {
    wait_until("the admission policy is enforced", async || refuses_forged_approval(cluster).await).await
}

async fn served(cluster: &Cluster, object: &Object) -> Result<Option<Kind>> {
    Ok(cluster.kind(object.api_version(), object.kind()).await?)
}

async fn is_established(cluster: &Cluster, kind: &Kind, definition: &Object) -> Result<bool> {
    let live = cluster.get(kind, "", definition.name()).await?.unwrap_or_default();
    let condition = |name: &str| live.items("/status/conditions").iter().find(|condition| condition["type"] == name);
    if let Some(clash) = condition("NamesAccepted").filter(|condition| condition["status"] == "False") {
        let message = format!("{definition} cannot be served: {}", clash["message"].as_str().unwrap_or_default());
        return Err(hinted(message, "remove the other definition that uses the name"));
    }
    Ok(condition("Established").is_some_and(|condition| condition["status"] == "True"))
}

/// A policy takes effect some time after it is stored, and nothing but a refused request shows when.
pub(in crate::commands) async fn refuses_forged_approval(cluster: &Cluster) -> Result<bool> {
    let probe = Object::new(json!({
        "apiVersion": ksync_api::API_VERSION,
        "kind": "Revision",
        "metadata": {"generateName": "policy-probe-", "namespace": "default"},
        "spec": {
            "applicationRef": {"name": "probe"},
            "sequence": 1,
            "source": {"repositoryRef": {"name": "probe"}},
            "desiredStateHash": "probe",
            "approval": {"planDigest": "probe", "approvedBy": ""},
        },
    }));
    let Some(kind) = served(cluster, &probe).await? else { return Ok(false) };
    match cluster.create(&kind, &probe, Mode::DryRun).await {
        Ok(_) => Ok(false),
        Err(error) if error.is_denied_by_policy(POLICY) => Ok(true),
        Err(error) => Err(error).context("cannot check the admission policy with a dry run"),
    }
}

async fn wait_until(what: &str, holds: impl AsyncFn() -> Result<bool>) -> Result<()> {
    let waiting = async {
        while !holds().await? {
            tokio::time::sleep(PAUSE).await;
        }
        Ok(())
    };
    tokio::time::timeout(DEADLINE, waiting).await.unwrap_or_else(|_| {
        let message = format!("gave up after {DEADLINE:?} of waiting until {what}");
        Err(hinted(message, "check the API server's log, and that its ValidatingAdmissionPolicy plugin is on"))
    })
}
