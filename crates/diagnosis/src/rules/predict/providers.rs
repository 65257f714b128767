//! Objects that a sync creates indirectly. If there is a good reason to expect an object, no fault is predicted.

use ksync_manifest::Object;
use serde_json::Value;

use crate::Proposal;
use crate::edges::table::{GATEWAY_API, JOB, POD, PRODUCERS};
use crate::edges::{Link, Need, containers, is_custom, is_kind, links, pod_template};
use crate::json::Json;
use crate::rules::references::is_created_implicitly;
use crate::words::plural;

/// The ends of API groups whose objects only configure something, and make nothing that a manifest could name.
const PASSIVE_GROUPS: [&str; 7] =
    [GATEWAY_API, "cert-manager.io", "istio.io", "traefik.io", "cilium.io", "keda.sh", ksync_api::GROUP];
const PASSIVE_KINDS: [&str; 7] =
    ["ServiceMonitor", "PodMonitor", "PrometheusRule", "Probe", "SecretStore", "ClusterSecretStore", "BackendConfig"];
const SERVING_CERTIFICATE: &str = "service.beta.openshift.io/serving-cert-secret-name";

/// Whether something in the plan is likely to make the link's target, or to fill it. Known producers are not asked.
pub(in crate::rules) fn will_provide(proposal: &Proposal, from: &Object, link: &Link<'_>) -> bool {
    let is_pruned = proposal.prunes(&link.id());
    let is_near = |other: &&Object| other.namespace().is_empty() || other.namespace() == link.target.namespace;
    proposal.subject.objects.iter().filter(is_near).any(|other| asks_for(other, link))
        || operated(proposal).filter(is_near).any(|resource| is_named_after(resource, &link.target.name, is_pruned))
        || !is_pruned && proposal.changed().any(|workload| may_write(proposal, workload, from, link))
}

/// The custom resources that the plan writes, and from which an operator may make anything.
pub(in crate::rules) fn operated(proposal: &Proposal) -> impl Iterator<Item = &Object> {
    proposal.changed().filter(|object| is_operated(object))
}

pub(in crate::rules) fn is_operated(object: &Object) -> bool {
    let is_passive = PASSIVE_GROUPS.iter().any(|group| object.group().ends_with(group))
        && object.group() != "trust.cert-manager.io"
        || PASSIVE_KINDS.contains(&object.kind())
        || PRODUCERS.iter().any(|(kind, _)| is_kind(object, *kind));
    is_custom(object) && !is_passive
}

/// By an issuer annotation or a volume claim template.
fn asks_for(other: &Object, link: &Link<'_>) -> bool {
    let name = &*link.target.name;
    match &*link.target.kind {
        "Secret" => {
            other.annotation(SERVING_CERTIFICATE) == Some(name)
                || links(other).iter().any(|own| own.target == link.target && is_created_implicitly(other, own))
        }
        "PersistentVolumeClaim" => other["spec"]["volumeClaimTemplates"].list().iter().any(|pvc| {
            let stem = format!("{}-{}-", pvc["metadata"]["name"].text(), other.name());
            name.strip_prefix(&stem).is_some_and(|ordinal| ordinal.parse::<u32>().is_ok())
        }),
        _ => false,
    }
}

/// Operators name what they make after their resource, or as its spec says.
pub(in crate::rules) fn is_named_after(resource: &Object, name: &str, exactly: bool) -> bool {
    fn says(value: &Value, name: &str) -> bool {
        *value == name || value.list().iter().chain(value.entries().map(|(_, item)| item)).any(|item| says(item, name))
    }
    let words = |text: &str| format!("-{}-", text.replace('.', "-"));
    let is_shared = resource.kind() == "Prometheus" && name == "prometheus-operated"
        || resource.kind() == "Alertmanager" && name == "alertmanager-operated";
    resource.name() == name
        || !exactly && (is_shared || words(name).contains(&words(resource.name())) || says(&resource["spec"], name))
}

/// Charts make certificates and passwords with a Job, and some servers make their own Secrets when they start.
fn may_write(proposal: &Proposal, workload: &Object, from: &Object, link: &Link<'_>) -> bool {
    let spec = &pod_template(workload)["spec"];
    let runs_once = is_kind(workload, JOB) || is_kind(workload, POD);
    let can_start =
        workload.id() != from.id() || link.need == Need::Environment && spec["initContainers"][0].is_object();
    if !spec.is_object() || !can_start || !runs_once && link.target.kind != "Secret" {
        return false;
    }
    let account = spec["serviceAccountName"].as_str().unwrap_or("default");
    let names_it = |text: &Value| {
        let mut words = text.text().split(|letter: char| !letter.is_alphanumeric() && !"-.".contains(letter));
        words.any(|word| word == link.target.name)
    };
    let is_told_to = containers(spec).any(|(_, container)| {
        let variables = container["env"].list().iter().map(|variable| &variable["value"]);
        container["command"].list().iter().chain(container["args"].list()).chain(variables).any(names_it)
    });
    runs_once && account != "default" && is_told_to || is_allowed(proposal, (workload.namespace(), account), link)
}

/// Whether the plan's own roles let the service account write the link's target.
fn is_allowed(proposal: &Proposal, (namespace, account): (&str, &str), link: &Link<'_>) -> bool {
    let resource = plural(&link.target.kind).to_lowercase();
    let has = |list: &Value, words: &[&str]| list.list().iter().any(|own| *own == "*" || words.contains(&own.text()));
    let allows = |rule: &Value| {
        has(&rule["verbs"], &["create", "update", "patch"])
            && has(&rule["resources"], &[&resource])
            && (rule["resourceNames"].list().is_empty() || has(&rule["resourceNames"], &[&link.target.name]))
    };
    let objects = || proposal.subject.objects.iter();
    let bindings = objects().filter(|binding| {
        let is_it = |subject: &Value| {
            subject["name"] == account && subject["namespace"].as_str().unwrap_or(binding.namespace()) == namespace
        };
        ["", &link.target.namespace].contains(&binding.namespace()) && binding["subjects"].list().iter().any(is_it)
    });
    bindings.map(|binding| &binding["roleRef"]).any(|granted| {
        let is_granted = |role: &&Object| granted["kind"] == role.kind() && granted["name"] == role.name();
        granted["kind"] == "ClusterRole" && matches!(granted["name"].text(), "edit" | "admin" | "cluster-admin")
            || objects().filter(is_granted).flat_map(|role| role["rules"].list()).any(allows)
    })
}
