//! What ksync consists of in a cluster, for `ksync install`, `uninstall` and `doctor`.

pub(crate) mod console;
pub(crate) mod flags;
pub(crate) mod settings;

use anyhow::{Context, Result};
use clap::error::{ContextKind, ContextValue, ErrorKind};
use ksync_cluster::{Cluster, Kind, Selector};
use ksync_manifest::Object;
use serde_json::{Value, json};

use crate::exit::hinted;
use crate::globals::Globals;

pub(crate) const NAMESPACE: &str = "kuvryn-sync-system";
pub(crate) const DEPLOYMENT: &str = "kuvryn-sync-controller-manager";
pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");
pub(crate) const SELECTOR: &str = "app.kubernetes.io/name=kuvryn-sync";

/// The custom resources and the admission policy.
pub(crate) fn definitions() -> Result<Vec<Object>> {
    let mut objects: Vec<Object> = serde_json::from_value(json!(ksync_api::definitions()))?;
    objects.extend(policy()?);
    Ok(objects)
}

/// The admission policy and its binding.
pub(crate) fn policy() -> Result<Vec<Object>> {
    documents(include_str!("../../../../manifests/admission-policy.yaml"))
}

/// The user roles.
pub(crate) fn roles() -> Result<Vec<Object>> {
    documents(include_str!("../../../../manifests/roles.yaml"))
}

/// Takes the place of the controller's own grant.
pub(crate) fn heartbeat_reader() -> Result<Vec<Object>> {
    documents(include_str!("../../../../manifests/heartbeat-reader.yaml"))
}

pub(crate) fn namespace() -> Result<Vec<Object>> {
    documents(include_str!("../../../../manifests/namespace.yaml"))
}

/// The controller's objects. Its Deployment comes last.
pub(crate) fn controller() -> Result<Vec<Object>> {
    let mut objects = documents(include_str!("../../../../manifests/controller.yaml"))?;
    objects.sort_by_key(|object| object.kind() == "Deployment");
    Ok(objects)
}

fn documents(yaml: &str) -> Result<Vec<Object>> {
    Ok(serde_saphyr::from_multiple(yaml)?)
}

pub(crate) fn refuse_another_namespace(globals: &Globals) -> Result<()> {
    match globals.namespace.as_deref().filter(|name| !["", NAMESPACE].contains(name)) {
        Some(other) => Err(hinted(
            format!("this command keeps the controller in the namespace {NAMESPACE}, not in {other}"),
            "leave out -n; the Helm chart installs into any namespace",
        )),
        None => Ok(()),
    }
}

pub(crate) async fn kind(cluster: &Cluster, api_version: &str, kind: &str) -> Result<Kind> {
    cluster.kind(api_version, kind).await?.with_context(|| format!("the cluster does not serve {api_version} {kind}"))
}

/// The Deployments that run a controller.
pub(crate) struct Controllers {
    /// The one that `ksync install` makes.
    pub(crate) own: Option<Object>,
    pub(crate) others: Vec<Object>,
}

impl Controllers {
    pub(crate) async fn find(cluster: &Cluster) -> Result<Self> {
        let deployments = kind(cluster, "apps/v1", "Deployment").await?;
        let mut others = match cluster.list(&deployments, "", &Selector::labels(SELECTOR)).await {
            Err(error) if error.is_forbidden() => return Err(hinted(error, "this needs a cluster administrator")),
            result => result?,
        };
        others.retain(|found| !found.is_being_deleted() && runs_controller(&found["spec"]["template"]["spec"]));
        let is_own =
            |found: &Object| (found.namespace(), found.name(), release(found)) == (NAMESPACE, DEPLOYMENT, None);
        let own = others.iter().position(is_own).map(|index| others.remove(index));
        Ok(Self { own, others })
    }
}

/// The controllers' Pods that have not ended; in all namespaces for an empty one.
pub(crate) async fn pods(cluster: &Cluster, namespace: &str) -> Result<Vec<Object>> {
    let mut pods = cluster.list(&kind(cluster, "v1", "Pod").await?, namespace, &Selector::labels(SELECTOR)).await?;
    let has_ended = |pod: &Object| matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"));
    pods.retain(|pod| runs_controller(&pod["spec"]) && !has_ended(pod));
    Ok(pods)
}

pub(crate) fn runs_controller(pod: &Value) -> bool {
    pod["containers"].as_array().into_iter().flatten().any(|container| container["args"][0] == "controller")
}

/// The Helm release that an object belongs to.
pub(crate) fn release(object: &Object) -> Option<&str> {
    object.annotation("meta.helm.sh/release-name")
}

/// For a message.
pub(crate) fn place_of(deployment: &Object) -> String {
    let from = release(deployment).map(|name| format!(", from the Helm release {name}")).unwrap_or_default();
    format!("{deployment} in the namespace {}{from}", deployment.namespace())
}

/// Whoever reads a Pod's log typed no command, and may have paired the manifests of one version with another's image.
pub(crate) fn with_advice_for_a_pod(mut error: clap::Error) -> clap::Error {
    let is_controller = std::env::args_os().nth(1).is_some_and(|word| word == "controller");
    if error.kind() == ErrorKind::UnknownArgument && is_controller {
        let advice = format!(
            "in a Pod, correct or remove it in the container's args (the chart's extraArgs), \
             or use an image that knows it: this is ksync {VERSION}"
        );
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![advice.into()]));
    }
    error
}
