//! `ksync migrate --from-cluster --way-back`

use std::collections::BTreeMap;

use anyhow::Result;
use ksync_api::{Application, Repository};
use ksync_cluster::{Cluster, Selector};
use ksync_manifest::Object;
use ksync_migrate::way_back::{self, Guard, HELM_KEEP};
use ksync_view::words::shell_word;

use super::earlier_runs::{descendants, forget_history, namespace_and_name};
use super::old::{self, Old};
use crate::exit::{Outcome, hinted};
use crate::output::{self, Format};

/// A Kustomization takes away the fields of any other manager that kubectl could name.
const SPARED_MANAGER: &str = "--field-manager=flux-client-side-apply";

pub(super) async fn print(cluster: &Cluster, namespace: &str) -> Result<Outcome> {
    let old = Old::saved_in(cluster, namespace).await?;
    let resources = way_back::to_restore(&old.resources, &old.done);
    if resources.is_empty() {
        return Err(hinted(
            format!("no switch has saved anything in the namespace {namespace}"),
            "name its namespace with --into",
        ));
    }
    let (applications, mut switched) = (descendants(cluster, namespace).await?, BTreeMap::<_, Vec<_>>::new());
    for (home, name) in applications.iter().map(namespace_and_name) {
        switched.entry(home).or_default().push(name);
    }
    Format::Yaml.print_objects(&resources)?;
    output::say("Save that as old.yaml. With the old tool's controllers running, these commands hand everything back:");
    let orphan = r#"--type merge -p '{"spec": {"deletionPolicy": "Orphan"}}'"#;
    let for_each = |commands: &dyn Fn(&str, String) -> String| {
        switched.iter().for_each(|(home, names)| output::say(format_args!("  {}", commands(home, names.join(" ")))));
    };
    for_each(&|home, names| format!("ksync suspend {names} -n {home}"));
    for application in &applications {
        guard_moved(cluster, application, &old.resources)
            .await?
            .iter()
            .for_each(|step| output::say(format_args!("  {step}")));
    }
    let (live, mut stale) = (old.unsaved(cluster).await?, BTreeMap::<_, Vec<_>>::new());
    let repositories = cluster.typed::<Repository>("").list(&Selector::default()).await?;
    for source in way_back::stale_sources(&live, &old.resources, &repositories) {
        stale
            .entry((source.kind().to_lowercase(), source.group(), source.namespace()))
            .or_default()
            .push(source.name());
    }
    for ((kind, group, home), names) in stale {
        output::say(format_args!("  kubectl delete {kind}.{group} {} -n {home}", names.join(" ")));
    }
    let has_suspension = resources.iter().any(|one| one["spec"]["suspend"] == true);
    let manager = if has_suspension { format!(" {SPARED_MANAGER}") } else { String::new() };
    let steps = [
        format!(
            "kubectl get applicationsets.sync.kuvryn.io -n {namespace} -o name | xargs -r kubectl patch -n {namespace} {orphan}"
        ),
        format!("kubectl delete applicationsets.sync.kuvryn.io -n {namespace} --all"),
        format!("kubectl apply --server-side --force-conflicts{manager} -f old.yaml"),
        format!("kubectl delete secrets -n {namespace} -l {}", old::LABEL),
    ];
    steps.iter().for_each(|step| output::say(format_args!("  {step}")));
    output::say(
        "The old tool then makes the children from today's git, prunes what has left it, and deploys each chart again. \
         That runs its hooks and makes new random values, which may restart Pods.",
    );
    output::say(
        "ksync's Applications stay suspended. Before another switch, remove them and their history, which leaves their objects:",
    );
    for_each(&|home, names| format!("kubectl patch applications.sync.kuvryn.io {names} -n {home} {orphan}"));
    for_each(&|home, names| format!("kubectl delete applications.sync.kuvryn.io {names} -n {home}"));
    switched.iter().for_each(|(home, names)| output::say(format_args!("  {}", forget_history(home, names))));
    Ok(Outcome::Fine)
}

/// The commands that keep the old tool from deleting the objects that have moved to this Application since the switch.
async fn guard_moved(cluster: &Cluster, application: &Application, saved: &[Object]) -> Result<Vec<String>> {
    let ((home, name), destination) = (namespace_and_name(application), &application.spec.destination);
    let found = async { ksync_sync::objects_of(&cluster.target_of(&home, destination).await?, application).await };
    let objects = match (found.await, &destination.cluster) {
        (Ok(found), _) => found.objects,
        // The way back must not depend on every cluster.
        (Err(error), Some(_)) => {
            output::say(format_args!("  # Nothing protects the objects that have moved to {name}: {error}"));
            return Ok(Vec::new());
        }
        (Err(error), None) => return Err(error.into()),
    };
    let remark = destination.cluster.as_ref().map(|name| format!("  # in the cluster {name}")).unwrap_or_default();
    let command = |object: &Object, guard| {
        let kind = [object.kind(), object.group()].join(".").trim_end_matches('.').to_lowercase();
        let place = if object.namespace().is_empty() { String::new() } else { format!(" -n {}", object.namespace()) };
        let (verb, change) = match guard {
            Guard::RemoveAnnotation(key) => ("annotate", format!("{key}-")),
            Guard::RemoveLabel(key) => ("label", format!("{key}-")),
            Guard::Keep => ("annotate", format!("{}={} --overwrite {SPARED_MANAGER}", HELM_KEEP.0, HELM_KEEP.1)),
        };
        format!("kubectl {verb} {kind} {}{place} {change}{remark}", shell_word(object.name()))
    };
    let commands =
        |object| way_back::guards(object, application, saved).into_iter().map(move |one| command(object, one));
    Ok(objects.iter().flat_map(commands).collect())
}
