//! `ksync migrate --from-cluster --way-back`

use std::collections::BTreeMap;

use anyhow::Result;
use ksync_api::Application;
use ksync_cluster::{Cluster, Selector};
use ksync_migrate::switch;

use super::old::{self, Old};
use crate::exit::{Outcome, hinted};
use crate::output::{self, Format};

pub(super) async fn print(cluster: &Cluster, namespace: &str) -> Result<Outcome> {
    let resources: Vec<_> =
        Old::saved_in(cluster, namespace).await?.resources.iter().filter_map(switch::to_restore).collect();
    if resources.is_empty() {
        return Err(hinted(
            format!("no switch has saved anything in the namespace {namespace}"),
            "name its namespace with --into",
        ));
    }
    let switched = switched(cluster, namespace).await?;
    Format::Yaml.print_objects(&resources)?;
    output::say(
        "Save that as old.yaml. With the old tool's controllers running, these commands hand everything back, and delete no workload:",
    );
    let orphan = r#"--type merge -p '{"spec": {"deletionPolicy": "Orphan"}}'"#;
    let for_each = |commands: &dyn Fn(&str, String) -> String| {
        switched.iter().for_each(|(home, names)| output::say(format_args!("  {}", commands(home, names.join(" ")))));
    };
    for_each(&|home, names| format!("ksync suspend {names} -n {home}"));
    let steps = [
        format!(
            "kubectl get applicationsets.sync.kuvryn.io -n {namespace} -o name | xargs -r kubectl patch -n {namespace} {orphan}"
        ),
        format!("kubectl delete applicationsets.sync.kuvryn.io -n {namespace} --all"),
        "kubectl apply --server-side --force-conflicts -f old.yaml".to_owned(),
        format!("kubectl delete secrets -n {namespace} -l {}", old::LABEL),
    ];
    steps.iter().for_each(|step| output::say(format_args!("  {step}")));
    output::say(
        "The old tool then deploys each chart again. That runs its hooks and makes new random values, which may restart Pods.",
    );
    output::say("ksync's Applications stay suspended. Before another switch, remove them, which leaves their objects:");
    for_each(&|home, names| format!("kubectl patch applications.sync.kuvryn.io {names} -n {home} {orphan}"));
    for_each(&|home, names| format!("kubectl delete applications.sync.kuvryn.io {names} -n {home}"));
    Ok(Outcome::Fine)
}

/// The names of the Applications that descend from the switch, by their namespace. Tenants have their own.
async fn switched(cluster: &Cluster, namespace: &str) -> Result<BTreeMap<String, Vec<String>>> {
    let mut names = BTreeMap::<_, Vec<_>>::new();
    for Application { metadata, spec, .. } in cluster.typed::<Application>("").list(&Selector::default()).await? {
        let inherited = spec.source.render.converted_from.as_ref().and_then(|from| from.inherited.as_ref());
        if inherited.is_some_and(|inherited| inherited.namespace == namespace) {
            names.entry(metadata.namespace.unwrap_or_default()).or_default().extend(metadata.name);
        }
    }
    Ok(names)
}
