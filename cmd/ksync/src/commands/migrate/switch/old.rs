//! The old tool's resources: those that are live, and those that an earlier run has saved.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use ksync_cluster::{Cluster, Kind, Mode, Selector};
use ksync_desired::secrets::core_kind;
use ksync_manifest::{GroupKind, Object, ObjectId};
use ksync_migrate::switch;
use ksync_source::SecretEntries;
use serde_json::json;

use super::put;

/// On the Secret that holds a saved resource: `saved`, and `done` once ksync is in charge of it.
pub(super) const LABEL: &str = "sync.kuvryn.io/switch";
const ENTRY: &str = "resource.json";
const KINDS: [(&str, &[&str]); 8] = [
    ("argoproj.io", &["Application", "ApplicationSet", "AppProject"]),
    ("source.toolkit.fluxcd.io", &["GitRepository", "OCIRepository", "HelmRepository", "HelmChart", "Bucket"]),
    ("source.extensions.fluxcd.io", &["ArtifactGenerator"]),
    ("kustomize.toolkit.fluxcd.io", &["Kustomization"]),
    ("helm.toolkit.fluxcd.io", &["HelmRelease"]),
    ("image.toolkit.fluxcd.io", &["ImageRepository", "ImagePolicy", "ImageUpdateAutomation"]),
    ("notification.toolkit.fluxcd.io", &["Provider", "Alert"]),
    ("fluxcd.controlplane.io", &["FluxInstance", "ResourceSet"]),
];

#[derive(Default)]
pub(super) struct Old {
    /// As they were before a switch touched them.
    pub(super) resources: Vec<Object>,
    pub(super) saved: BTreeSet<ObjectId>,
    pub(super) done: BTreeSet<ObjectId>,
}

impl Old {
    pub(super) async fn saved_in(cluster: &Cluster, namespace: &str) -> Result<Self> {
        let mut old = Self::default();
        for secret in cluster.list(&core_kind("Secret"), namespace, &Selector::labels(LABEL)).await? {
            let value = serde_json::from_str(SecretEntries::of(&secret).text(&[ENTRY]).unwrap_or_default());
            let resource = Object::new(value.with_context(|| format!("{secret} holds no saved resource"))?);
            old.saved.insert(resource.id());
            old.done.extend((secret.label(LABEL) == Some("done")).then(|| resource.id()));
            old.resources.push(resource);
        }
        Ok(old)
    }

    pub(super) async fn read(cluster: &Cluster, namespace: &str) -> Result<Self> {
        let mut old = Self::saved_in(cluster, namespace).await?;
        old.resources.extend(old.unsaved(cluster).await?);
        old.resources.sort_by_key(Object::id);
        Ok(old)
    }

    /// The live resources that no run has saved.
    pub(super) async fn unsaved(&self, cluster: &Cluster) -> Result<Vec<Object>> {
        let mut all = Vec::new();
        for (group, kind) in KINDS.iter().flat_map(|(group, kinds)| kinds.iter().map(move |kind| (group, kind))) {
            let Some(kind) = cluster.preferred_kind(&GroupKind::new(group, kind)).await? else { continue };
            let live = cluster.list(&kind, "", &Selector::default()).await?;
            all.extend(
                live.into_iter().filter(|object| !self.saved.contains(&object.id()) && !object.is_being_deleted()),
            );
        }
        Ok(all)
    }
}

/// The repositories and clusters of Argo CD, and what says how each tool is set up.
pub(super) async fn settings(cluster: &Cluster) -> Result<Vec<Object>> {
    let mut all = cluster.list(&core_kind("Secret"), "", &Selector::labels("argocd.argoproj.io/secret-type")).await?;
    all.retain(|secret| secret.annotation(ksync_api::keys::CONVERTED_FROM).is_none());
    all.extend(cluster.list(&core_kind("ConfigMap"), "", &Selector::labels("app.kubernetes.io/part-of=argocd")).await?);
    let deployments = Kind { api_version: "apps/v1".to_owned(), ..core_kind("Deployment") };
    all.extend(cluster.list(&deployments, "", &Selector::labels("app.kubernetes.io/part-of=flux")).await?);
    Ok(all)
}

/// The Secrets from which these resources take variables.
pub(super) async fn variables(cluster: &Cluster, resources: &[Object]) -> Result<Vec<Object>> {
    let (mut names, mut secrets) = (BTreeSet::new(), Vec::new());
    for resource in resources {
        let named = resource.items("/spec/postBuild/substituteFrom").iter().filter(|from| from["kind"] == "Secret");
        names.extend(named.filter_map(|from| Some((resource.namespace(), from["name"].as_str()?))));
    }
    for (namespace, name) in names {
        secrets.extend(cluster.get(&core_kind("Secret"), namespace, name).await?);
    }
    Ok(secrets)
}

/// A Secret, because inline values may be secret.
pub(super) async fn save(cluster: &Cluster, namespace: &str, resource: &Object, state: &str) -> Result<()> {
    let name = format!(
        "switch-{}",
        &ksync_plan::public_hash(&json!([resource.kind(), resource.namespace(), resource.name()]))[..16]
    );
    let (metadata, content) = (
        json!({"name": name, "namespace": namespace, "labels": {LABEL: state}}),
        switch::to_save(resource).value().to_string(),
    );
    put(
        cluster,
        &Object::new(
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {ENTRY: content}}),
        ),
    )
    .await
}

async fn live(cluster: &Cluster, resource: &Object) -> Result<Option<(Kind, Object)>> {
    let Some(kind) = cluster.preferred_kind(&resource.group_kind()).await? else { return Ok(None) };
    Ok(cluster.get(&kind, resource.namespace(), resource.name()).await?.map(|live| (kind, live)))
}

pub(super) async fn pause(cluster: &Cluster, resource: &Object, is_deleted: bool) -> Result<Option<(Kind, Object)>> {
    let Some((kind, live)) = live(cluster, resource).await? else { return Ok(None) };
    let paused = cluster.merge_patch(&kind, live.namespace(), live.name(), &switch::pause(&live, is_deleted)).await;
    Ok(paused
        .map(|paused| Some((kind, paused)))
        .or_else(|error| if error.is_not_found() { Ok(None) } else { Err(error) })?)
}

pub(super) async fn detach(cluster: &Cluster, resource: &Object, retired: &[&Object]) -> Result<()> {
    let Some((kind, live)) = live(cluster, resource).await? else { return Ok(()) };
    Ok(cluster.merge_patch(&kind, live.namespace(), live.name(), &switch::detach(&live, retired)).await.map(drop)?)
}

pub(super) async fn is_syncing(cluster: &Cluster, resource: &Object) -> Result<bool> {
    Ok(resource.kind() == "Application"
        && live(cluster, resource).await?.is_some_and(|(_, live)| switch::is_syncing(&live)))
}

/// One attempt to delete the resource with nothing that it has deployed. Says whether it is gone.
pub(super) async fn retire(cluster: &Cluster, resource: &Object) -> Result<bool> {
    // Taking its finalizer away now would let the garbage collector delete the set's Applications.
    if resource.kind() == "ApplicationSet"
        && live(cluster, resource).await?.is_some_and(|(_, set)| set.is_being_deleted())
    {
        return Ok(false);
    }
    let Some((kind, paused)) = pause(cluster, resource, true).await? else { return Ok(true) };
    // Each deletes exactly the version that the patch has left.
    let deleted = match resource.kind() {
        "ApplicationSet" => cluster.delete_alone(&kind, &paused).await,
        _ => cluster.delete(&kind, &paused, Mode::Write).await,
    };
    let outcome = match deleted {
        // Flux may not be running.
        Ok(Some(_)) if resource.kind() != "ApplicationSet" => cluster
            .merge_patch(&kind, paused.namespace(), paused.name(), &json!({"metadata": {"finalizers": null}}))
            .await
            .map(drop),
        other => other.map(drop),
    };
    match outcome {
        Err(error) if !error.is_conflict() && !error.is_not_found() => Err(error.into()),
        _ => Ok(live(cluster, resource).await?.is_none()),
    }
}
