//! The references that an object's fields make.

pub(crate) mod calls;
pub(crate) mod table;

use std::collections::BTreeSet;

use ksync_api::ResourceRef;
use ksync_manifest::{GroupKind, Object, ObjectId};
use serde_json::Value;

pub(crate) use table::Need;
use table::{CONTAINER_EDGES, EDGES, Edge, POD_EDGES, POD_SPECS};

use crate::json::{Json, at};

/// One field that names another object.
#[derive(Clone, Debug)]
pub(crate) struct Link<'a> {
    pub(crate) target: ResourceRef,
    pub(crate) field: String,
    pub(crate) need: Need,
    /// The map that holds the name, with its `key`, `port` or `optional`.
    pub(crate) holder: &'a Value,
    /// Empty unless the field is a container's.
    pub(crate) container: &'a str,
}

impl<'a> Link<'a> {
    pub(crate) fn id(&self) -> ObjectId {
        ObjectId::from(&self.target)
    }

    pub(crate) fn is_optional(&self) -> bool {
        self.holder["optional"] == true
    }

    /// Whether admission gives this reference to every Pod.
    pub(crate) fn is_given_to_all(&self) -> bool {
        self.field.contains("[name=kube-api-access-") || self.need == Need::Admission && self.target.name == "default"
    }

    /// Empty unless the field is a volume's.
    pub(crate) fn volume(&self) -> &str {
        crate::words::between(&self.field, "volumes[name=", "]").unwrap_or_default()
    }

    /// The keys that the target must have.
    pub(crate) fn keys(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.holder["items"].list().iter().chain([self.holder]).filter_map(|item| item["key"].as_str())
    }

    /// The field of that name beside the one that holds the target's name.
    pub(crate) fn beside(&self, name: &str) -> String {
        format!("{}.{name}", self.field.rsplit_once('.').map_or("", |(holder, _)| holder))
    }
}

pub(crate) fn pod_spec_path(kind: &GroupKind) -> Option<&'static str> {
    pod_spec_path_where(|group, name| kind.is(group, name))
}

fn pod_spec_path_where(is_kind: impl Fn(&str, &str) -> bool) -> Option<&'static str> {
    POD_SPECS.iter().find(|((group, name), _)| is_kind(group, name)).map(|(_, path)| *path)
}

/// The `metadata` and `spec` that the object's Pods get, or null.
pub(crate) fn pod_template(object: &Object) -> &Value {
    let path = pod_spec_path_where(|group, name| object.is(group, name)).and_then(|path| path.strip_suffix("spec"));
    path.map_or(&Value::Null, |path| at(object.value(), path))
}

/// The containers of a Pod's spec, init containers first, each with its field under the spec.
pub(crate) fn containers(spec: &Value) -> impl Iterator<Item = (String, &Value)> {
    ["initContainers", "containers"].into_iter().flat_map(move |list| {
        spec[list].list().iter().map(move |container| (format!("{list}[name={}]", container["name"].text()), container))
    })
}

pub(crate) fn links(object: &Object) -> Vec<Link<'_>> {
    let mut found = Vec::new();
    let mut add = |from, prefix: &str, edge: &Edge, container| {
        walk(from, edge.0, prefix.to_owned(), &mut |field, holder, name| {
            let target = target(object, edge.1, holder, name, edge.0.ends_with(".name"));
            found.push(Link { target, field, need: edge.2, holder, container });
        });
    };
    if let Some(path) = pod_spec_path(&object.group_kind()) {
        let spec = at(object.value(), path);
        POD_EDGES.iter().for_each(|edge| add(spec, path, edge, ""));
        for (field, container) in containers(spec) {
            let prefix = format!("{path}.{field}");
            CONTAINER_EDGES.iter().for_each(|edge| add(container, &prefix, edge, container["name"].text()));
        }
    }
    for (_, path, kind) in EDGES.iter().filter(|(from, ..)| is_kind(object, *from)) {
        add(object.value(), "", &(path, *kind, Need::Always), "");
    }
    found
}

/// The kinds with a field that usually names an object of this one.
pub(crate) fn kinds_that_name(target: &GroupKind) -> BTreeSet<table::Kind> {
    // A ClusterIssuer is named where an Issuer is.
    let is_it = |(group, kind): table::Kind| target.group == group && target.kind.trim_start_matches("Cluster") == kind;
    let by_pods = POD_EDGES.iter().chain(CONTAINER_EDGES).any(|edge| is_it(edge.1));
    let workloads = POD_SPECS.iter().filter(|_| by_pods).map(|(kind, _)| *kind);
    EDGES.iter().filter(|edge| is_it(edge.2)).map(|edge| edge.0).chain(workloads).collect()
}

pub(crate) fn is_copied_into_pods(kind: &GroupKind) -> bool {
    table::COPIED_INTO_PODS.iter().any(|(group, name)| kind.is(group, name))
}

/// The PVCs that are made for a Pod's ephemeral volumes, each with its volume's name.
pub(crate) fn ephemeral_pvcs(pod: &Object) -> impl Iterator<Item = (&str, ObjectId)> {
    pod["spec"]["volumes"].list().iter().filter(|volume| volume["ephemeral"].is_object()).map(|volume| {
        let name = volume["name"].text();
        (name, ObjectId::from(&reference(table::PVC, pod.namespace(), &format!("{}-{name}", pod.name()))))
    })
}

pub(crate) fn is_kind(object: &Object, (group, kind): (&str, &str)) -> bool {
    object.group() == group && kind.strip_prefix('*').map_or(object.kind() == kind, |end| object.kind().ends_with(end))
}

/// Whether the kind's controller is not a part of Kubernetes.
pub(crate) fn is_custom(object: &Object) -> bool {
    is_custom_group(object.group())
}

pub fn is_custom_group(group: &str) -> bool {
    let is_added_on = group == table::GATEWAY_API || group.starts_with("snapshot.");
    is_added_on || group.contains('.') && !group.ends_with(".k8s.io")
}

/// Names an object that may not exist. The namespace is dropped if the kind has none.
pub(crate) fn reference((group, kind): (&str, &str), namespace: &str, name: &str) -> ResourceRef {
    let version = table::usual_version(group, kind);
    ResourceRef {
        api_version: if group.is_empty() { version.to_owned() } else { format!("{group}/{version}") },
        kind: kind.to_owned(),
        namespace: if table::is_cluster_scoped(group, kind) { String::new() } else { namespace.to_owned() },
        name: name.to_owned(),
    }
}

/// The references that an Application, a Repository or a NotificationSink makes.
pub(crate) fn own_links(object: &Object) -> Vec<Link<'_>> {
    let mut found = Vec::new();
    for (_, path, kind) in table::OWN_EDGES.iter().filter(|(from, ..)| is_kind(object, *from)) {
        walk(object.value(), path, String::new(), &mut |field, holder, name| {
            let target = target(object, *kind, holder, name, path.ends_with(".name"));
            found.push(Link { target, field, need: Need::Always, holder, container: "" });
        });
    }
    found
}

/// The owners that an object names.
pub(crate) fn owners(object: &Object) -> impl Iterator<Item = ResourceRef> {
    let owners = object["metadata"]["ownerReferences"].list().iter();
    owners.map(|owner| target(object, ("", ""), owner, owner["name"].text(), true))
}

/// The workload that has the Pod's template, as far as the Pod itself tells.
pub(crate) fn workload_of(pod: &Object) -> Option<ResourceRef> {
    let owner = pod.controller()?;
    let owner = target(pod, ("", ""), owner, owner["name"].text(), true);
    let deployment = pod.label("pod-template-hash").and_then(|hash| owner.name.strip_suffix(hash)?.strip_suffix('-'));
    let deployment = deployment.map(|name| reference(("apps", "Deployment"), pod.namespace(), name));
    deployment.or(Some(owner)).filter(|one| pod_spec_path(&ObjectId::from(one).kind).is_some())
}

/// `is_reference` tells a holder that is a reference of its own from one that merely has a field with a name in it.
fn target(from: &Object, usual: (&str, &str), holder: &Value, name: &str, is_reference: bool) -> ResourceRef {
    let said = |key: &str| holder[key].as_str().filter(|_| is_reference);
    let kind = said("kind").filter(|kind| !kind.is_empty()).unwrap_or(usual.1);
    // An empty group is the core one, except beside a kind that the core does not have.
    let group = said("group").or(said("apiGroup")).filter(|group| !group.is_empty() || !kind.ends_with(usual.1));
    // Linkerd and others write `core` for the group that has no name.
    let group = group.map_or(usual.0, |group| if group == "core" { "" } else { group });
    let mut target = reference((group, kind), said("namespace").unwrap_or(from.namespace()), name);
    if let Some(version) = said("apiVersion").filter(|version| !version.is_empty()) {
        version.clone_into(&mut target.api_version);
    }
    target
}

/// Calls `found` with the field, the holder and the name at each place that `path` matches.
fn walk<'a>(value: &'a Value, path: &str, field: String, found: &mut impl FnMut(String, &'a Value, &str)) {
    let join = |key: &str| if field.is_empty() { key.to_owned() } else { format!("{field}.{key}") };
    let Some((step, rest)) = path.split_once('.') else {
        if let Some(name) = value[path].as_str().filter(|name| !name.is_empty()) {
            found(join(path), value, name);
        }
        return;
    };
    let Some(key) = step.strip_suffix("[]") else {
        if !value[step].is_null() {
            walk(&value[step], rest, join(step), found);
        }
        return;
    };
    for (index, item) in value[key].list().iter().enumerate() {
        // A name survives what admission adds to a Pod's lists; a position does not.
        let name = item["name"].as_str().filter(|_| rest != "name");
        let place = name.map_or_else(|| index.to_string(), |name| format!("name={name}"));
        walk(item, rest, format!("{}[{place}]", join(key)), found);
    }
}
