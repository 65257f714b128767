//! Argo CD's AppProject.

use ksync_api::ProjectMember;
use ksync_manifest::Object;
use serde_json::{Value, json};

use super::bounds::{self, BOUNDS};
use crate::batch::Batch;
use crate::draft::{Draft, compact};
use crate::field::{Field, is_name};
use crate::input::{Input, Kind};
use crate::leftovers::Advice;
use crate::names::ARGO_HOME;
use crate::report::Severity::{ActionNeeded, Essential, Info};
use crate::report::{Note, Outcome};

/// On the Applications of a project, for its windows.
pub(super) const LABEL: &str = "project.sync.kuvryn.io/name";

pub(super) const ADVICE: &[Advice] = &[
    ("spec.roles", Info, "bind ksync's roles to people"),
    ("spec.orphanedResources", Info, "ksync reports only what it has deployed"),
    ("spec.signatureKeys", Essential, "set git.verify on the Repositories"),
    ("spec.destinationServiceAccounts", Essential, "set serviceAccountName on each Application"),
    ("spec.syncWindows.manualSync", Info, "a person can override a window with `ksync sync --override-freeze`"),
    ("spec.syncWindows", ActionNeeded, "write it as a SyncWindow, which selects by name or by label"),
];

pub(crate) fn project(batch: &mut Batch, input: &Input) -> Outcome {
    let (spec, home) = (input.spec(), batch.home_of(input));
    for (at, window) in spec.get("syncWindows").items().iter().enumerate() {
        add_window(batch, input, window, &format!("{}-{}", input.name, at + 1));
    }
    if let Some(namespaces) = own_namespaces(batch, input) {
        let account = batch.add(batch.start("ServiceAccount", &home, &account_name(&input.name)));
        for namespace in namespaces {
            batch.add(Draft(Object::new(json!({
                "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding",
                "metadata": {"name": format!("ksync-{account}"), "namespace": namespace},
                "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "admin"},
                "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": home}],
            }))));
        }
    }
    spec.take_all(&["description", "sourceNamespaces"]);
    spec.get("permitOnlyProjectScopedClusters").accept(false);
    spec.take_all(&BOUNDS);
    let mut draft = batch.start("ConfigMap", &home, &ProjectMember::config_map(&input.name));
    draft.0.set(&["data", "spec"], bounds::of(spec.value).to_string());
    batch.add_as_result(draft)
}

fn account_name(project: &str) -> String {
    format!("project-{project}")
}

/// Those in which an account of its own is to be admin, if that says all that the project allows.
fn own_namespaces<'a>(batch: &Batch, project: &'a Input) -> Option<Vec<&'a str>> {
    let destinations = project.object.items("/spec/destinations").iter();
    let namespaces: Option<Vec<_>> =
        destinations.map(|one| one["namespace"].as_str().filter(|name| is_name(name))).collect();
    let has_no_other =
        !batch.is_family() && batch.options.service_account.is_none() && !batch.home_of(project).is_empty();
    namespaces.filter(|all| {
        has_no_other && !all.is_empty() && project.object.items("/spec/clusterResourceWhitelist").is_empty()
    })
}

fn add_window(batch: &mut Batch, project: &Input, window: &Field, name: &str) {
    let texts =
        |key: &str| Vec::from_iter(window.value[key].as_array().into_iter().flatten().filter_map(Value::as_str));
    let (applications, others) = (texts("applications"), [texts("namespaces"), texts("clusters")].concat());
    let is_for_all = (applications.contains(&"*") || others.contains(&"*")) && window.value["andOperator"] != true;
    let is_by_name = others.is_empty() && !applications.is_empty() && applications.iter().all(|name| is_name(name));
    // A deny window that is too wide stops a rollout, and one that is too narrow lets one through.
    if !is_for_all && !is_by_name {
        window.note(ActionNeeded, "a SyncWindow selects by name or by label, so it now holds for the whole project");
    }
    window.take_all(&["applications", "namespaces", "clusters", "andOperator"]);
    window.get("manualSync").accept(false);
    let name_of = |name: &&str| batch.name_for(Kind::ArgoApplication, &project.namespace, name);
    let names = Value::from_iter(applications.iter().filter(|_| is_by_name).map(name_of));
    let mut draft = batch.start("SyncWindow", &batch.home_of(project), name);
    draft.0.set(&["spec"], window.texts(&["kind", "schedule", "duration", "timeZone"]));
    draft.set("reason", window.get("description").text());
    draft.set("applications", names);
    draft.set("selector.matchLabels", json!({LABEL: project.name}));
    batch.add(draft);
}

/// Holds the Application to its project. `place` is its server and its cluster's name.
pub(super) fn join(batch: &Batch, input: &Input, [server, cluster]: [String; 2], draft: &mut Draft) {
    let field = input.spec().get("project");
    let name = field.name().unwrap_or("default");
    let project = batch.all(Kind::AppProject).find(|project| project.name == name);
    if name != "default" || project.is_some() || batch.is_family() {
        draft.0.set(&["metadata", "labels", LABEL], name);
    }
    match project {
        Some(project) if own_namespaces(batch, project).is_some() => {
            draft.set("serviceAccountName", account_name(name))
        }
        Some(project) if bounds::of(&project.object["spec"]) == json!({}) => return,
        Some(_) => {}
        None if name == "default" => return,
        None if !batch.is_family() => {
            return field
                .note(Info, "the AppProject is not in the input, so only the service account bounds the Application");
        }
        None => {}
    }
    let sources = super::source::all(input).into_iter().filter_map(|source| source.value["repoURL"].as_str());
    let sources: Value = sources.map(ksync_source::without_login).collect();
    let member = compact([
        ("name", name.into()),
        ("namespace", input.namespace.as_str().into()),
        ("sources", sources),
        ("server", server.into()),
        ("cluster", cluster.into()),
    ]);
    draft.set("source.render.convertedFrom.project", member);
}

/// Refuses what would get a parent past its project. Argo CD reads only its own namespace, and none of Flux's kinds.
pub(crate) fn keep_to_parents(batch: &Batch, input: &Input) -> Result<(), Note> {
    let project = batch.options.parent().and_then(|parent| parent.render.converted_from.as_ref()?.project.as_ref());
    let Some(project) = project else { return Ok(()) };
    let is_argo_cds = input.kind.is_secret() || input.object.group() == "argoproj.io";
    let is_in_control = [&*project.namespace, ARGO_HOME, "openshift-gitops"].contains(&&*input.namespace);
    let stays_inside = input.kind == Kind::ArgoApplication && input.object["spec"]["project"] == project.name;
    match stays_inside || (is_argo_cds && is_in_control) {
        true => Ok(()),
        false => Err(input.root().get("kind").refuse(format_args!(
            "the AppProject {} of its parent would not bound it. Deploy it from an Application of the project default",
            project.name
        ))),
    }
}
