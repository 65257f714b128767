//! Finds the account and the bindings that this command has made. What the caller may not read is left out.

use ksync_api::Application;
use ksync_cluster::{Cluster, Selector};
use ksync_manifest::Object;

use super::objects::{CREATED_BY, RBAC, account_name, binding_name, marked};
use super::store::{get, kind_of};

/// That of the Application `name` in the namespace `home`.
pub(crate) async fn account(cluster: &Cluster, home: &str, name: &str) -> Option<Object> {
    made_here(cluster, marked("v1", "ServiceAccount", home, &account_name(name))).await
}

/// Those of the Application `name` in the namespace `home`.
pub(crate) async fn bindings(cluster: &Cluster, home: &str, name: &str, existing: Option<&Application>) -> Vec<Object> {
    let (name, version) = (binding_name(home, name), format!("{RBAC}/v1"));
    let local = |namespace: &str| marked(&version, "RoleBinding", namespace, &name);
    let listed = cluster.list(&kind_of(&local(home)), "", &Selector::name(&name)).await.unwrap_or_default();
    let destination = existing.map_or(home, Application::destination_namespace);
    let mut namespaces: Vec<_> = listed.iter().map(Object::namespace).chain([destination]).collect();
    namespaces.sort_unstable();
    namespaces.dedup();
    let mut found = Vec::from_iter(made_here(cluster, marked(&version, "ClusterRoleBinding", "", &name)).await);
    for namespace in namespaces {
        found.extend(made_here(cluster, local(namespace)).await);
    }
    found
}

pub(super) async fn made_here(cluster: &Cluster, object: Object) -> Option<Object> {
    get(cluster, &object).await.ok()?.filter(|live| live.annotation(CREATED_BY).is_some())
}
