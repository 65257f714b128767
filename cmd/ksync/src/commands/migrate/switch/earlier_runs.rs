//! What earlier switches have left of ksync's own resources.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use ksync_api::{Application, Revision, keys};
use ksync_cluster::{Cluster, Selector};
use ksync_manifest::Object;

use crate::exit::hinted;
use crate::output;

/// The Applications that descend from the switch into `namespace`. Tenants have theirs in their own.
pub(super) async fn descendants(cluster: &Cluster, namespace: &str) -> Result<Vec<Application>> {
    let mut all = cluster.typed::<Application>("").list(&Selector::default()).await?;
    all.retain(|one| {
        let inherited = one.spec.source.render.converted_from.as_ref().and_then(|from| from.inherited.as_ref());
        inherited.is_some_and(|inherited| inherited.namespace == namespace)
    });
    Ok(all)
}

pub(super) fn namespace_and_name(Application { metadata, .. }: &Application) -> (String, String) {
    (metadata.namespace.clone().unwrap_or_default(), metadata.name.clone().unwrap_or_default())
}

pub(super) fn forget_history(namespace: &str, names: &[String]) -> String {
    format!(
        "kubectl delete revisions.sync.kuvryn.io -n {namespace} -l '{} in ({})'",
        keys::APPLICATION,
        names.join(",")
    )
}

/// A new Application goes on from the Revisions of its name, and would undo what the old tool has done since.
/// `upcoming` are the namespaces and names of those that the switch makes.
pub(super) async fn refuse_old_history(cluster: &Cluster, upcoming: BTreeSet<(&str, &str)>) -> Result<()> {
    let mut stale = BTreeMap::<_, Vec<_>>::new();
    for (namespace, name) in upcoming {
        if cluster.typed::<Application>(namespace).get(name).await?.is_none() {
            let own = Selector::labels(format!("{}={name}", keys::APPLICATION));
            if cluster.typed::<Revision>(namespace).list(&own).await?.iter().any(Revision::has_begun) {
                stale.entry(namespace).or_default().push(name.to_owned());
            }
        }
    }
    if stale.is_empty() {
        return Ok(());
    }
    let commands = Vec::from_iter(stale.iter().map(|(namespace, names)| forget_history(namespace, names)));
    Err(hinted(
        "deleted Applications of the same names have left their history, from which ksync would undo what the old tool has done since",
        format!("save it with `ksync audit -A` if you need it, and run `{}`", commands.join(" && ")),
    ))
}

/// Deletes what a run that was not confirmed has made of resources that the old tool no longer has.
pub(super) async fn remove_obsolete(cluster: &Cluster, namespace: &str, wanted: &[Object]) -> Result<()> {
    for application in descendants(cluster, namespace).await? {
        let (home, name) = namespace_and_name(&application);
        let is_wanted =
            wanted.iter().any(|one| (one.kind(), one.namespace(), one.name()) == ("Application", &home, &name));
        let has_maker = [keys::APPLICATION, keys::APPLICATION_SET]
            .iter()
            .any(|key| application.metadata.labels.iter().any(|all| all.contains_key(*key)));
        let has_deployed = application.status.as_ref().is_some_and(|status| status.deployed_revision.is_some());
        if !is_wanted
            && !has_maker
            && !has_deployed
            && !application.spec.sync.automatic
            && application.metadata.finalizers.as_ref().is_none_or(Vec::is_empty)
        {
            cluster.typed(&home).delete(&application).await?;
            output::say(format_args!(
                "Deleted Application {home}/{name} of an earlier run: the old tool no longer has it."
            ));
        }
    }
    Ok(())
}
