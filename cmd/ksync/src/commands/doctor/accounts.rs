//! Accounts with rights in the whole cluster that live beside the workloads, where any Pod can use them.

use ksync_api::Application;
use ksync_cluster::{Cluster, Error, Selector};
use ksync_manifest::Object;

use super::finding::Finding;
use super::kind;
use crate::commands::create::CREATED_BY;

const CHECK: &str = "Accounts";

pub(super) async fn findings(cluster: &Cluster) -> Vec<Finding> {
    match exposed(cluster).await {
        Ok(found) if found.is_empty() => {
            vec![Finding::ok(CHECK, "none with cluster-wide rights is in its Application's destination")]
        }
        Ok(found) => found,
        Err(error) => vec![Finding::unchecked(CHECK, &error)],
    }
}

async fn exposed(cluster: &Cluster) -> Result<Vec<Finding>, Error> {
    let kind = kind("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "clusterrolebindings");
    let mut bindings = cluster.list(&kind, "", &Selector::default()).await?;
    bindings
        .retain(|binding| binding["roleRef"]["name"] == "cluster-admin" || binding.annotation(CREATED_BY).is_some());
    let applications = cluster.typed::<Application>("").list(&Selector::default()).await?;
    Ok(applications.iter().filter_map(|application| finding(application, &bindings)).collect())
}

fn finding(application: &Application, bindings: &[Object]) -> Option<Finding> {
    let (name, namespace) = (application.metadata.name.as_ref()?, application.metadata.namespace.as_deref()?);
    let in_use = application.status.as_ref().and_then(|status| status.service_account_name.as_deref());
    let account = application.spec.service_account_name.as_deref().or(in_use)?;
    let binds_it = |binding: &&Object| {
        let mut subjects = binding.items("/subjects").iter().filter(|subject| subject["kind"] == "ServiceAccount");
        subjects.any(|subject| subject["namespace"] == namespace && subject["name"] == account)
    };
    let binding = bindings.iter().find(binds_it).filter(|_| application.destination_namespace() == namespace)?;
    let role = binding["roleRef"]["name"].as_str()?;
    let message = format!(
        "{account} of Application {namespace}/{name} has the role {role} in the whole cluster, and anyone who may start a Pod in {namespace} can use it"
    );
    let fix = match binding.annotation(CREATED_BY) {
        Some(_) => {
            format!("run `ksync create app {name} -n {namespace}` again with its flags and --update, which moves it")
        }
        None => {
            "move the Application and its account to a namespace in which only administrators may start Pods".to_owned()
        }
    };
    Some(Finding::warning(CHECK, message, fix))
}
