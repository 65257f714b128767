//! Why a Pod has no node.

use std::collections::BTreeSet;

use ksync_manifest::Object;
use serde_json::{Value, json};

use super::pod::{GATE_GRACE, blame_node};
use super::references::{self, Checked};
use crate::case::{Case, last_seen};
use crate::edges::table::{NODE, POD};
use crate::edges::{Need, containers, ephemeral_pvcs, links, reference};
use crate::fault::Fault;
use crate::json::{Json, condition, created};
use crate::words::{between, listing, mentions};
use crate::{Filter, Labels, Query, quantity, reason};

/// How long a new node may take once a cluster autoscaler has asked for it.
const SCALE_UP: i64 = 600;
/// How long a scheduler may take to look at a Pod, or to look again once its PVCs are bound.
const SCHEDULER_GRACE: i64 = 30;
/// How long a cluster autoscaler may take to notice a Pod.
const AUTOSCALER_GRACE: i64 = 20;
/// A serverless scheduler starts a machine before it says anything.
const SERVERLESS_GRACE: i64 = 180;
const ANTI_AFFINITY: &str = "spec.affinity.podAntiAffinity";
const SELECTOR: &str = "node affinity/selector";
const INSUFFICIENT: &str = "Insufficient ";
const TAINT: &str = "untolerated taint";

pub(super) fn examine<'a>(case: &mut Case<'a>, pod: &'a Object) {
    let scheduled = condition(pod, "PodScheduled");
    let said = scheduled["message"].text();
    let waits_for_pvcs = pvcs(case, pod);
    if scheduled["reason"] == reason::SCHEDULING_GATED {
        return gated(case, pod);
    }
    if waits_for_pvcs && (scheduled.is_null() || mentions(said, &["persistentvolume", "persistent volume"])) {
        return;
    }
    if scheduled.is_null() {
        return unseen(case, pod);
    }
    let is_about_pvcs = mentions(said, &["persistentvolumeclaim"]);
    if is_about_pvcs && !said.contains("not found") && !case.elapsed(created(pod), SCHEDULER_GRACE)
        || is_about_pvcs && !case.has_hidden_reads() && !said.contains("being deleted")
        || scheduled["reason"] != reason::UNSCHEDULABLE
        || room_is_coming(case, pod, said)
    {
        return;
    }
    // A DaemonSet's Pod is meant for one node.
    let terms = &pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    if blame_node(case, terms["nodeSelectorTerms"][0]["matchFields"][0]["values"][0].text()) {
        return;
    }
    if mentions(said, &["volume node affinity", "persistentvolume's node affinity"]) && volume_is_elsewhere(case, pod) {
        return;
    }
    let mut objections = objections(said);
    // The scheduler gives only each node's first objection, so a node that the Pod does not select may raise a taint.
    if objections.iter().any(|objection| objection.contains(SELECTOR))
        && objections.iter().any(|objection| objection.contains(TAINT))
        && let Some(selected) = selected_nodes(case, pod)
    {
        objections.retain(|objection| !objection.contains(if selected.is_empty() { TAINT } else { SELECTOR }));
    }
    let mut obstacles: Vec<Obstacle> = objections.iter().map(|objection| obstacle(case, pod, objection)).collect();
    obstacles.sort_by_key(|obstacle| obstacle.rank);
    if !objections.iter().any(|objection| objection.starts_with(INSUFFICIENT)) {
        let short = resource_beyond_every_node(case, pod);
        obstacles.extend(short.map(|resource| obstacle(case, pod, &format!("{INSUFFICIENT}{resource}"))));
    }
    let Some(first) = obstacles.first() else { return };
    let texts: Vec<&str> = obstacles.iter().map(|obstacle| &*obstacle.text).collect();
    let message = format!("no node can take the Pod: {}", texts.join("; "));
    let is_refused =
        case.events(pod).is_some_and(|events| events.iter().any(|event| event["reason"] == "NotTriggerScaleUp"));
    let may_get_a_node = !is_refused && !case.elapsed(created(pod), AUTOSCALER_GRACE);
    case.find(
        Fault::new(reason::UNSCHEDULABLE, message).field(&first.field).hint(&first.hint).transient_if(may_get_a_node),
    );
}

/// The scheduler does not weigh a Pod's requests against a node that it has ruled out already.
fn resource_beyond_every_node(case: &mut Case<'_>, pod: &Object) -> Option<&'static str> {
    ["cpu", "memory"].into_iter().find(|resource| {
        let wanted = quantity::of_pod(&pod["spec"], "requests", resource);
        let is_too_small =
            |node: &&Object| quantity::of(&node["status"]["allocatable"][resource]).is_some_and(|all| all < wanted);
        // A few nodes are enough to find one that fits.
        let mut queries = [Query::new(NODE, "", Filter::Sample), Query::all(NODE, "")].into_iter();
        wanted > 0
            && queries.all(|query| {
                case.read_optional(&query).is_some_and(|nodes| !nodes.is_empty() && nodes.iter().all(is_too_small))
            })
    })
}

/// Whether the cause is that anti-affinity leaves a Pod no node.
pub fn lacks_a_node_of_its_own(cause: &ksync_api::Cause) -> bool {
    cause.reason == reason::UNSCHEDULABLE && cause.field.rsplit('.').next() == ANTI_AFFINITY.rsplit('.').next()
}

/// Continues to the PVCs that are missing or unbound, and tells whether there are any.
fn pvcs<'a>(case: &mut Case<'a>, pod: &'a Object) -> bool {
    let mut waits = false;
    let mut found = Vec::new();
    for link in links(pod).into_iter().filter(|link| link.need == Need::Scheduling) {
        match references::check(case, pod, &link) {
            Checked::Valid(pvc) => found.push((pvc, link.field)),
            Checked::Broken => waits = true,
            Checked::Unknown => {}
        }
    }
    for (name, pvc) in ephemeral_pvcs(pod) {
        found.extend(case.get(&pvc).object().map(|pvc| (pvc, format!("spec.volumes[name={name}]"))));
    }
    for (pvc, field) in found.into_iter().filter(|(pvc, _)| pvc["status"]["phase"] != "Bound") {
        case.follow(pvc, &field);
        if condition(pod, "PodScheduled")["message"].text().contains("persistent volumes to bind") {
            let message = format!("{pvc} has a consumer, but no free PersistentVolume fits it on any node");
            let hint = "Add a volume of its class, size and access mode, or use a class that provisions volumes.";
            case.blame(pvc.reference(), &field, Fault::new(reason::CLAIM_PENDING, message).hint(hint));
        }
        waits = true;
    }
    waits
}

fn gated(case: &mut Case<'_>, pod: &Object) {
    if case.elapsed(created(pod), GATE_GRACE) {
        let gates = listing(pod["spec"]["schedulingGates"].list().iter().map(|gate| gate["name"].text()));
        let fault = Fault::new(reason::SCHEDULING_GATED, format!("the Pod is held by the scheduling gate {gates}"));
        case.find(
            fault
                .field("spec.schedulingGates")
                .hint("Check the controller that should remove the gate.")
                .transient_if(true),
        );
    }
}

/// Finds the volume that only other nodes can use, and tells whether there is one.
fn volume_is_elsewhere<'a>(case: &mut Case<'a>, pod: &'a Object) -> bool {
    links(pod).into_iter().filter(|link| link.need == Need::Scheduling).any(|link| {
        let Some(pvc) = case.get(&link.id()).object() else { return false };
        let volume = reference(("", "PersistentVolume"), "", pvc["spec"]["volumeName"].text());
        let Some(volume) = (!volume.name.is_empty()).then(|| case.get(&(&volume).into()).object()).flatten() else {
            return false;
        };
        let terms = volume["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"].list();
        let terms: Vec<_> = terms.iter().map(Labels::from_selector).collect();
        let fits = |node: &&Object| {
            terms.iter().any(|term| term.matches(&node["metadata"]["labels"]))
                && untolerated(&pod["spec"], node).next().is_none()
        };
        if terms.is_empty() || selected_nodes(case, pod).unwrap_or_default().iter().any(fits) {
            return false;
        }
        let wanted = terms.iter().map(Labels::to_string).collect::<Vec<_>>().join(" or ");
        let fault = Fault::new(
            reason::VOLUME_NODE_CONFLICT,
            format!("{volume} can be used only on nodes with {wanted}, and the Pod can run on no such node"),
        );
        let hint =
            "Let the Pod run on such a node, or add one. Otherwise move the data to a volume that its nodes can use.";
        case.through(pvc.reference(), &link.field, |case| {
            case.blame_use(volume.reference(), "", fault.field("spec.nodeAffinity").hint(hint))
        });
        true
    })
}

fn unseen(case: &mut Case<'_>, pod: &Object) {
    let is_serverless = mentions(pod["spec"]["schedulerName"].text(), &["fargate", "virtual", "serverless"]);
    if case.elapsed(created(pod), if is_serverless { SERVERLESS_GRACE } else { SCHEDULER_GRACE }) {
        let message = format!("the scheduler {} has not looked at the Pod", pod["spec"]["schedulerName"]);
        let hint = "Check that a scheduler of that name runs, or remove schedulerName.";
        case.find(Fault::new(reason::UNSCHEDULABLE, message).field("spec.schedulerName").hint(hint));
    }
}

/// Whether the Pod only waits for a preemption, for a Pod that is shutting down, or for a node that is being added.
fn room_is_coming<'a>(case: &mut Case<'a>, pod: &'a Object, said: &str) -> bool {
    if pod["status"]["nominatedNodeName"].is_string() {
        return true;
    }
    if mentions(said, &["insufficient", "anti-affinity", "free ports", "too many pods", "spread"]) {
        let mut labels = pod["metadata"]["labels"].clone();
        if let Some(labels) = labels.as_object_mut() {
            labels.retain(|key, _| !mentions(key, &["-hash", "pod-template-generation", "pod-name", "-index"]));
        }
        let siblings = Query::new(POD, pod.namespace(), Filter::Labels(Labels::from_map(&labels)));
        let leaving = case
            .read_optional(&siblings)
            .unwrap_or_default()
            .into_iter()
            .filter(|other| other["spec"]["nodeName"].is_string());
        let gone_by = leaving.filter_map(|other| other["metadata"]["deletionTimestamp"].time()).max();
        if gone_by.is_some() && !case.elapsed(gone_by, SCHEDULER_GRACE) {
            return true;
        }
    }
    let events = case.events(pod).unwrap_or_default();
    let order = events.iter().find(|event| matches!(event["reason"].text(), "TriggeredScaleUp" | "Nominated"));
    order.is_some_and(|order| !case.elapsed(last_seen(order), SCALE_UP))
}

/// The scheduler's reasons without their node counts, which change as the cluster scales.
fn objections(said: &str) -> BTreeSet<&str> {
    let list = said.split_once("are available: ").map_or(said, |(_, list)| list);
    let list = list.split_once(". ").map_or(list, |(list, _)| list).trim_end_matches('.');
    list.split(", ").map(|part| part.trim_start_matches(|letter: char| letter.is_ascii_digit()).trim()).collect()
}

struct Obstacle {
    /// Lower is more likely to be the mistake: most clusters have nodes that are tainted on purpose.
    rank: u8,
    text: String,
    field: String,
    hint: String,
}

fn obstacle<'a>(case: &mut Case<'a>, pod: &'a Object, objection: &str) -> Obstacle {
    let new = |rank, text: String, field: &str, hint: &str| Obstacle {
        rank,
        text,
        field: field.to_owned(),
        hint: hint.to_owned(),
    };
    let spec = &pod["spec"];
    if let Some(resource) = objection.strip_prefix(INSUFFICIENT) {
        let asking = containers(spec).filter(|(_, container)| !container["resources"]["requests"][resource].is_null());
        let (fields, amounts): (Vec<_>, Vec<_>) =
            asking.map(|(field, container)| (field, container["resources"]["requests"][resource].scalar())).unzip();
        let field =
            fields.last().map(|field| format!("spec.{field}.resources.requests.{resource}")).unwrap_or_default();
        let text = format!(
            "it requests {resource}: {}, more than any node has free (Insufficient {resource})",
            amounts.join(" + ")
        );
        let nodes = selected_nodes(case, pod).unwrap_or_default();
        let largest = nodes
            .into_iter()
            .map(|node| &node["status"]["allocatable"][resource])
            .max_by_key(|amount| quantity::of(amount));
        let offer = largest.map(|amount| {
            if amount.is_null() {
                format!(" No node has any {resource}.")
            } else {
                format!(" The largest node has {} of {resource} in all.", amount.scalar())
            }
        });
        new(
            0,
            text,
            &field,
            &format!("Lower the request, or add a node with room for it.{}", offer.unwrap_or_default()),
        )
    } else if objection.contains(SELECTOR) && spec["nodeSelector"].is_object() {
        let wanted = Labels::from_map(&spec["nodeSelector"]);
        new(2, format!("nodes do not match its nodeSelector {wanted}"), "spec.nodeSelector", &node_labels(case, pod))
    } else if objection.contains(SELECTOR) {
        let terms =
            &spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"];
        let terms: Vec<String> = terms.list().iter().map(|term| Labels::from_selector(term).to_string()).collect();
        let text = format!("nodes do not match its node affinity {}", terms.join(" or "));
        new(2, text, "spec.affinity.nodeAffinity", &affinity_labels(case, pod))
    } else if objection.contains(TAINT) {
        let named = between(objection, "{", "}").map(|taint| taint.replace(": ", "=").trim_end_matches('=').to_owned());
        let text = match named.or_else(|| untolerated_taints(case, pod)) {
            Some(taint) => format!("it does not tolerate the taint {taint}"),
            None => "it does not tolerate the nodes' taints".to_owned(),
        };
        new(3, text, "spec.tolerations", "Add a toleration if the Pod belongs on those nodes, or remove the taint.")
    } else if objection.contains("anti-affinity") {
        let hint = "Add nodes, run fewer replicas, or make the rule preferred. A rolling update \
            needs one more node, or maxSurge: 0.";
        new(1, "pod anti-affinity keeps it off nodes that run a matching Pod".to_owned(), ANTI_AFFINITY, hint)
    } else if objection.contains("pod affinity") {
        let text = "its pod affinity requires a Pod that runs on no node".to_owned();
        new(
            1,
            text,
            "spec.affinity.podAffinity",
            "Start the Pods that it must be near, or correct the affinity's selector.",
        )
    } else if objection.contains("topology spread") {
        let keys =
            listing(spec["topologySpreadConstraints"].list().iter().map(|constraint| constraint["topologyKey"].text()));
        let hint = "Check that the nodes have that label, or set whenUnsatisfiable to ScheduleAnyway.";
        new(1, format!("its topology spread over {keys} cannot be met"), "spec.topologySpreadConstraints", hint)
    } else if mentions(objection, &["persistentvolumeclaim"]) {
        new(1, objection.to_owned(), "spec.volumes", "See why its PVCs are not bound: `kubectl describe pvc`.")
    } else if objection.contains("free ports") {
        let ports = containers(spec)
            .flat_map(|(_, container)| container["ports"].list())
            .filter(|port| port["hostPort"].is_i64());
        let text = format!("its hostPort {} is taken", listing(ports.map(|port| port["hostPort"].scalar())));
        new(1, text, "", "Remove the hostPort, or run at most one such Pod for each node.")
    } else {
        new(4, objection.to_owned(), "", "Compare the nodes with the error above: `kubectl describe nodes`.")
    }
}

/// What the nodes have for the labels that the affinity tests.
fn affinity_labels(case: &mut Case<'_>, pod: &Object) -> String {
    let nodes = case.read_optional(&Query::new(NODE, "", Filter::Names)).unwrap_or_default();
    let terms =
        pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
            .list();
    let keys: BTreeSet<_> =
        terms.iter().flat_map(|term| term["matchExpressions"].list()).map(|test| test["key"].text()).collect();
    let offer = |key: &str| match nodes.iter().filter_map(|node| node.label(key)).collect::<BTreeSet<_>>() {
        none if none.is_empty() => format!("No node has the label {key}. "),
        values => format!("The nodes have {key} set to {}. ", listing(values)),
    };
    keys.into_iter().filter(|_| !nodes.is_empty()).take(2).map(offer).collect::<String>()
        + "Correct the affinity, or label a node to match it."
}

fn node_labels(case: &mut Case<'_>, pod: &Object) -> String {
    let nodes = case.read_optional(&Query::new(NODE, "", Filter::Names)).unwrap_or_default();
    let unmet = pod["spec"]["nodeSelector"]
        .entries()
        .find(|(key, value)| nodes.iter().all(|node| node.label(key) != value.as_str()));
    let Some((key, _)) = unmet.filter(|_| !nodes.is_empty()) else {
        return "Correct the selector, or label a node to match it.".to_owned();
    };
    let values: BTreeSet<&str> = nodes.iter().filter_map(|node| node.label(key)).collect();
    if values.is_empty() {
        format!("No node has the label {key}. Correct the selector, or label a node.")
    } else {
        format!("The nodes have {key} set to {}. Correct the selector, or label a node.", listing(values))
    }
}

/// The nodes that the Pod's selector and affinity admit; of a large cluster, only some if it has neither.
fn selected_nodes<'a>(case: &mut Case<'a>, pod: &Object) -> Option<Vec<&'a Object>> {
    let selector = Labels::from_map(&pod["spec"]["nodeSelector"]);
    let terms = required_terms(&pod["spec"]);
    let filter = match terms.as_slice() {
        _ if !selector.is_empty() => Filter::Labels(selector),
        [only] if !only.is_empty() => Filter::Labels(only.clone()),
        _ => Filter::Sample,
    };
    let mut nodes = case.read_optional(&Query::new(NODE, "", filter))?;
    nodes.retain(|node| terms.is_empty() || terms.iter().any(|term| term.matches(&node["metadata"]["labels"])));
    Some(nodes)
}

/// The terms of a Pod's node affinity, of which a node must meet one. Comparisons of numbers are taken as met.
pub(super) fn required_terms(spec: &Value) -> Vec<Labels> {
    let required = &spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let read = |term: &Value| {
        let tests =
            term["matchExpressions"].list().iter().filter(|test| !matches!(test["operator"].text(), "Gt" | "Lt"));
        Labels::from_selector(&json!({"matchExpressions": tests.collect::<Vec<_>>()}))
    };
    required["nodeSelectorTerms"].list().iter().map(read).collect()
}

/// Newer schedulers do not name the taints.
fn untolerated_taints(case: &mut Case<'_>, pod: &Object) -> Option<String> {
    let nodes = selected_nodes(case, pod)?;
    let names: BTreeSet<String> = nodes.into_iter().flat_map(|node| untolerated(&pod["spec"], node)).collect();
    (!names.is_empty()).then(|| listing(names))
}

/// The taints of a node that keep a Pod with this spec off it.
pub(super) fn untolerated(spec: &Value, node: &Object) -> impl Iterator<Item = String> {
    let tolerates = |taint: &Value, toleration: &Value| {
        let agrees = |field: &str| toleration[field].text().is_empty() || toleration[field] == taint[field];
        agrees("key")
            && agrees("effect")
            && (toleration["operator"] == "Exists" || toleration["value"].text() == taint["value"].text())
    };
    let repels = move |taint: &&Value| {
        taint["effect"] != "PreferNoSchedule" && !spec["tolerations"].list().iter().any(|own| tolerates(taint, own))
    };
    let name =
        |taint: &Value| format!("{}={}", taint["key"].text(), taint["value"].text()).trim_end_matches('=').to_owned();
    node["spec"]["taints"].list().iter().filter(repels).map(name)
}
