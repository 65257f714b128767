//! What Pods need in order to start, and what they read only then.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use ksync_api::ResourceRef;
use ksync_manifest::{GroupKind, Object, ObjectId};
use serde_json::Value;

use crate::edges::table::{CONFIG_MAP, POD, POD_SPECS, REPLICATION_CONTROLLER, SECRET};
use crate::edges::{
    Link, Need, containers, is_copied_into_pods, is_kind, kinds_that_name, links, pod_spec_path, pod_template,
};
use crate::impact::is_running;
use crate::json::{Json, created, holds};
use crate::labels::Labels;

/// The Pods and workloads of a namespace.
#[derive(Default)]
pub struct Usage {
    /// For each object that is needed, the workloads that need it. A Pod stands for itself only if it has no workload.
    needs: BTreeMap<ObjectId, BTreeSet<ResourceRef>>,
    /// The same for what is read only if it is there.
    optional: BTreeMap<ObjectId, BTreeSet<ResourceRef>>,
    /// The StatefulSets, each with how the names of its PVCs begin.
    claim_prefixes: Vec<(ResourceRef, String)>,
    /// The Pods that have each service account, also those whose workload is gone.
    accounts: BTreeMap<ObjectId, Vec<ResourceRef>>,
    /// The running Pods of each workload.
    pods: BTreeMap<ResourceRef, usize>,
    /// The kinds that could not be listed.
    pub unlisted: Vec<String>,
}

impl Usage {
    /// The kinds to list. The Pods of a ReplicationController stand for it.
    pub fn kinds() -> impl Iterator<Item = GroupKind> {
        let kinds = POD_SPECS.iter().filter(|(kind, _)| *kind != REPLICATION_CONTROLLER);
        kinds.map(|((group, kind), _)| GroupKind::new(group, kind))
    }

    /// Whether a Pod can need an object of this kind.
    pub fn concerns(kind: &GroupKind) -> bool {
        kinds_that_name(kind).contains(&POD) || kind.is("", "Namespace") || kind.is("", "Service")
    }

    pub fn of(objects: &[Object], unlisted: Vec<String>) -> Self {
        let by_uid: BTreeMap<_, _> = objects.iter().map(|object| (object.uid(), object)).collect();
        let mut usage = Self { unlisted, ..Self::default() };
        for object in objects.iter().filter(|object| is_running(object)) {
            let (is_pod, own_links) = (is_kind(object, POD), links(object));
            for account in own_links.iter().filter(|link| is_pod && link.target.kind == "ServiceAccount") {
                usage.accounts.entry(account.id()).or_default().push(object.reference());
            }
            let Some(top) = top_of(object, &by_uid, &usage.unlisted) else { continue };
            // Git asks for a Pod without an optional object only if the Pod is of the workload's present template.
            let may_go = |link: &Link<'_>| link.is_optional() && links(top).iter().any(|own| own.id() == link.id());
            let is_needed = |link: &Link<'_>| {
                link.need != Need::Always
                    && !may_go(link)
                    && !(is_pod && is_copied_into_pods(&link.id().kind))
                    // A Pod that is shutting down starts no container again, but may still call the API server.
                    && (!object.is_being_deleted() || link.target.kind == "ServiceAccount")
            };
            let namespace = ObjectId::new(GroupKind::new("", "Namespace"), "", object.namespace());
            for needed in own_links
                .iter()
                .filter(|link| is_needed(link))
                .map(Link::id)
                .chain([namespace])
                .chain(headless_service(object))
            {
                usage.needs.entry(needed).or_default().insert(top.reference());
            }
            for link in own_links.iter().filter(|link| link.is_optional()) {
                usage.optional.entry(link.id()).or_default().insert(top.reference());
            }
            let prefix =
                |claim: &Value| (top.reference(), format!("{}-{}-", claim["metadata"]["name"].text(), object.name()));
            usage.claim_prefixes.extend(object["spec"]["volumeClaimTemplates"].list().iter().map(prefix));
            *usage.pods.entry(top.reference()).or_default() += usize::from(is_pod && !object.is_being_deleted());
        }
        usage
    }

    pub fn users(&self, id: &ObjectId) -> impl Iterator<Item = &ResourceRef> {
        let direct = self.needs.get(id);
        let is_its_claim = |(set, prefix): &&(ResourceRef, String)| {
            id.kind.is("", "PersistentVolumeClaim")
                && id.namespace == set.namespace
                && direct.is_none_or(|users| !users.contains(set))
                && id.name.strip_prefix(prefix).is_some_and(|ordinal| ordinal.parse::<u32>().is_ok())
        };
        let sets: Vec<_> = self.claim_prefixes.iter().filter(is_its_claim).map(|(set, _)| set).collect();
        direct.into_iter().flatten().chain(sets)
    }

    pub fn pods_with_account(&self, account: &ObjectId) -> &[ResourceRef] {
        self.accounts.get(account).map_or(&[], Vec::as_slice)
    }

    pub fn optional_readers(&self, id: &ObjectId) -> impl Iterator<Item = &ResourceRef> {
        self.optional.get(id).into_iter().flatten()
    }

    pub fn pods_of(&self, workload: &Object) -> usize {
        self.pods.get(&workload.reference()).copied().unwrap_or_default()
    }
}

/// The Service that gives the object's Pods their DNS names, by which the members of a cluster find each other.
fn headless_service(object: &Object) -> Option<ObjectId> {
    let name = match object.kind() {
        "StatefulSet" => &object["spec"]["serviceName"],
        "Pod" => &object["spec"]["subdomain"],
        _ => &pod_template(object)["spec"]["subdomain"],
    };
    let name = name.as_str().filter(|name| !name.is_empty() && !object.is_being_deleted())?;
    Some(ObjectId::new(GroupKind::new("", "Service"), object.namespace(), name))
}

/// `None` if that is gone or going, so that Kubernetes is about to delete the object too.
fn top_of<'a>(object: &'a Object, by_uid: &BTreeMap<&str, &'a Object>, unlisted: &[String]) -> Option<&'a Object> {
    let mut top = object;
    for _ in POD_SPECS {
        let Some(owner) = top.controller() else { break };
        let kind = GroupKind::from_api_version(owner["apiVersion"].text(), owner["kind"].text());
        if !Usage::kinds().any(|listed| listed == kind) || unlisted.contains(&kind.kind) {
            break;
        }
        top = by_uid.get(owner["uid"].text())?;
    }
    (!top.is_being_deleted() || is_kind(top, POD)).then_some(top)
}

pub fn starts_pods(object: &Object) -> bool {
    pod_spec_path(&object.group_kind()).is_some()
}

/// A ConfigMap or Secret whose changes do not reach a running container.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReadAtStart {
    pub config: ObjectId,
    /// `None` for all of them.
    pub key: Option<String>,
    pub is_optional: bool,
}

/// Variables, and files that are mounted with `subPath` or for an init container. Only for the workloads that can be restarted.
pub fn read_at_start(workload: &Object) -> BTreeSet<ReadAtStart> {
    if workload.group() != "apps" || workload.kind() == "ReplicaSet" {
        return BTreeSet::new();
    }
    let spec = &pod_template(workload)["spec"];
    let mounts: Vec<_> = containers(spec).flat_map(|(_, container)| container["volumeMounts"].list()).collect();
    let inits = spec["initContainers"].list().iter().filter(|init| init["restartPolicy"] != "Always");
    let read_once: Vec<_> = inits.flat_map(|init| init["volumeMounts"].list()).map(|mount| &mount["name"]).collect();
    let mut found = BTreeSet::new();
    for link in links(workload) {
        let config = link.id();
        if ![CONFIG_MAP, SECRET].iter().any(|(group, kind)| config.kind.is(group, kind)) {
            continue;
        }
        let items = link.holder["items"].list();
        let key_of = |item: &Value| Some(item["key"].text().to_owned());
        let mounted_keys = |mount: &&Value| match mount["subPath"].text() {
            "" if mount["subPathExpr"].is_null() && !read_once.contains(&&mount["name"]) => Vec::new(),
            "" if items.is_empty() => vec![None],
            "" => items.iter().map(key_of).collect(),
            path if items.is_empty() => vec![Some(path.to_owned())],
            path => vec![items.iter().find(|item| item["path"] == path).and_then(key_of)],
        };
        let keys = match link.need {
            Need::Environment => vec![link.holder["key"].as_str().map(str::to_owned)],
            Need::Mount if !link.is_given_to_all() => {
                mounts.iter().filter(|mount| mount["name"] == link.volume()).flat_map(mounted_keys).collect()
            }
            _ => Vec::new(),
        };
        found.extend(keys.into_iter().map(|key| ReadAtStart {
            config: config.clone(),
            key,
            is_optional: link.is_optional(),
        }));
    }
    found
}

/// The label selector of a workload's Pods, as a request takes it.
pub fn pod_selector(workload: &Object) -> String {
    Labels::from_selector(&workload["spec"]["selector"]).to_string()
}

/// How many of the Pods have a container that started by `time`, and whether one that started later is Ready.
pub fn started_by(pods: &[Object], time: Timestamp) -> (usize, bool) {
    let is_old = |pod: &&Object| {
        let starts =
            pod.items("/status/containerStatuses").iter().map(|one| one["state"]["running"]["startedAt"].text());
        starts.filter_map(|start| start.parse::<Timestamp>().ok()).any(|start| start <= time)
    };
    let (old, new): (Vec<_>, Vec<_>) = pods.iter().filter(|pod| !pod.is_being_deleted()).partition(is_old);
    (old.len(), new.into_iter().any(|pod| holds(pod, "Ready")))
}

/// Like [`started_by`], for an immutable object. A node keeps its copy until no Pod there uses it.
/// `nodes` are those that have had one so far, and lose those that no longer do.
pub fn served_old_copy(
    pods: &[Object],
    time: Timestamp,
    nodes: &mut Vec<String>,
    is_first_look: bool,
) -> (usize, bool) {
    let node = |pod: &Object| pod["spec"]["nodeName"].text().to_owned();
    let placed = || pods.iter().filter(|pod| !node(pod).is_empty());
    nodes.extend(placed().filter(|pod| created(pod) <= Some(time)).map(node));
    // The old Pods have gone unseen, and may have been on any node.
    if is_first_look && nodes.is_empty() {
        nodes.extend(placed().map(node));
    }
    nodes.retain(|name| placed().any(|pod| node(pod) == *name));
    nodes.sort();
    nodes.dedup();
    let (old, new): (Vec<_>, Vec<_>) =
        placed().filter(|pod| !pod.is_being_deleted()).partition(|pod| nodes.contains(&node(pod)));
    (old.len(), new.into_iter().any(|pod| holds(pod, "Ready")))
}

/// How a container of the Pods has ended since `time`, if one has, although it should keep running.
pub fn ended_since(pods: &[Object], time: Timestamp) -> Option<String> {
    pods.iter().filter(|pod| !pod.is_being_deleted() && pod["status"]["reason"].is_null()).find_map(|pod| {
        pod.items("/status/containerStatuses").iter().find_map(|container| {
            let ends = ["state", "lastState"].map(|field| &container[field]["terminated"]);
            let end =
                ends.into_iter().find(|end| end["finishedAt"].text().parse().is_ok_and(|at: Timestamp| at > time))?;
            Some(format!("container {} of {pod} has ended with exit code {}", container["name"], end["exitCode"]))
        })
    })
}

/// The ConfigMaps and Secrets that the object's Pods read.
pub fn config_of(workload: &Object) -> Vec<ResourceRef> {
    let read = links(workload)
        .into_iter()
        .filter(|link| matches!(link.need, Need::Environment | Need::Mount) && !link.is_given_to_all());
    read.map(|link| link.target).collect::<BTreeSet<_>>().into_iter().collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(api_version: &str, kind: &str, name: &str, owner: Option<&str>, pod: &Value) -> Object {
        let owner = owner.map(|kind| json!({"apiVersion": "apps/v1", "kind": kind, "uid": kind, "controller": true}));
        let metadata =
            json!({"name": name, "namespace": "shop", "uid": kind, "ownerReferences": Vec::from_iter(owner)});
        let spec = if kind == "Pod" { pod.clone() } else { json!({"template": {"spec": pod}}) };
        Object::new(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}))
    }

    #[test]
    fn a_node_serves_its_old_copy_until_it_has_had_no_pod() {
        let pod = |node: &str, created: &str| {
            let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
            Object::new(
                json!({"metadata": {"creationTimestamp": created}, "spec": {"nodeName": node}, "status": status}),
            )
        };
        let [before, change, after] = ["2026-01-01T00:00:00Z", "2026-01-02T00:00:00Z", "2026-01-03T00:00:00Z"];
        let mut nodes = Vec::new();
        let mut count = |pods: &[Object]| served_old_copy(pods, change.parse().unwrap(), &mut nodes, false);
        assert_eq!(count(&[pod("a", before)]), (1, false));
        assert_eq!(count(&[pod("a", after)]), (1, false));
        assert_eq!(count(&[pod("a", after), pod("b", after)]), (1, true));
        assert_eq!(count(&[]), (0, false));
        assert_eq!(count(&[pod("a", after)]), (0, true));

        let first_look = |pods: &[Object]| served_old_copy(pods, change.parse().unwrap(), &mut Vec::new(), true);
        assert_eq!(first_look(&[pod("a", after)]), (1, false));
        assert_eq!(first_look(&[pod("a", before), pod("b", after)]), (1, true));
    }

    #[test]
    fn a_stateful_set_without_pods_needs_its_claims() {
        let mut set = object("apps/v1", "StatefulSet", "db", None, &json!({}));
        set.set(&["spec", "volumeClaimTemplates"], json!([{"metadata": {"name": "data"}}]));
        let usage = Usage::of(&[set], Vec::new());
        let users =
            |name| usage.users(&ObjectId::new(GroupKind::new("", "PersistentVolumeClaim"), "shop", name)).count();
        assert_eq!(["data-db-0", "data-db-old"].map(users), [1, 0]);
    }

    #[test]
    fn an_old_pod_counts_for_its_workload_until_that_is_gone() {
        let reading = |name| json!({"containers": [{"name": "main", "envFrom": [{"configMapRef": {"name": name}}]}]});
        let all = [
            object("apps/v1", "Deployment", "web", None, &reading("new")),
            object("apps/v1", "ReplicaSet", "web-1", Some("Deployment"), &reading("old")),
            object("v1", "Pod", "web-1-a", Some("ReplicaSet"), &reading("old")),
        ];
        let old = ObjectId::new(GroupKind::new("", "ConfigMap"), "shop", "old");
        let users = |objects| Usage::of(objects, Vec::new()).users(&old).map(ToString::to_string).collect::<Vec<_>>();
        assert_eq!(users(&all), ["Deployment/web"]);
        assert!(users(&all[..1]).is_empty() && users(&all[1..]).is_empty());
        assert_eq!(Usage::of(&all, Vec::new()).pods_of(&all[0]), 1);
    }

    #[test]
    fn what_is_optional_is_needed_only_by_a_pod_of_an_earlier_template() {
        let mounting = |name| json!({"volumes": [{"name": "conf", "configMap": {"name": name, "optional": true}}]});
        let usage = Usage::of(
            &[
                object("apps/v1", "StatefulSet", "db", None, &mounting("new")),
                object("v1", "Pod", "db-0", Some("StatefulSet"), &mounting("old")),
                object("v1", "Pod", "db-1", Some("StatefulSet"), &mounting("new")),
            ],
            Vec::new(),
        );
        let users = |name| usage.users(&ObjectId::new(GroupKind::new("", "ConfigMap"), "shop", name)).count();
        assert_eq!(["old", "new"].map(users), [1, 0]);
    }

    #[test]
    fn a_running_pod_no_longer_needs_its_priority_class() {
        let spec = json!({"priorityClassName": "high"});
        let class = ObjectId::new(GroupKind::new("scheduling.k8s.io", "PriorityClass"), "", "high");
        let users =
            |(version, kind)| Usage::of(&[object(version, kind, "web", None, &spec)], Vec::new()).users(&class).count();
        assert_eq!([("v1", "Pod"), ("apps/v1", "Deployment")].map(users), [0, 1]);
    }

    #[test]
    fn a_mounted_file_is_read_at_start_with_a_sub_path_or_by_an_init_container() {
        let mut volumes = ["live", "fixed", "copied"].map(|name| json!({"name": name, "configMap": {"name": name}}));
        volumes[2]["configMap"]["items"] = json!([{"key": "seed", "path": "seed.sql"}]);
        let mounts = json!([{"name": "live"}, {"name": "fixed", "subPath": "app.ini"}]);
        let init = json!({"name": "init", "volumeMounts": [{"name": "copied"}]});
        let pod = json!({"volumes": volumes, "initContainers": [init], "containers": [{"name": "main", "volumeMounts": mounts}]});
        let reads = read_at_start(&object("apps/v1", "Deployment", "web", None, &pod));
        let reads: Vec<_> = reads.iter().map(|read| (&*read.config.name, read.key.as_deref())).collect();
        assert_eq!(reads, [("copied", Some("seed")), ("fixed", Some("app.ini"))]);
    }

    #[test]
    fn pods_need_the_service_that_gives_them_their_names() {
        let mut set = object("apps/v1", "StatefulSet", "db", None, &json!({}));
        set.set(&["spec", "serviceName"], "peers");
        let usage = Usage::of(&[set, object("v1", "Pod", "solo", None, &json!({"subdomain": "peers"}))], Vec::new());
        let users = |name| usage.users(&ObjectId::new(GroupKind::new("", "Service"), "shop", name)).count();
        assert_eq!(["peers", "db"].map(users), [2, 0]);
    }
}
