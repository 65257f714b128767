//! References to objects that do not exist, and the producers that should have made them.

use ksync_manifest::Object;

use super::predict::{providers, unmanaged};
use crate::case::{Case, Presence};
use crate::edges::table::PRODUCERS;
use crate::edges::{Link, Need, is_copied_into_pods, is_custom_group, is_kind, links};
use crate::fault::Fault;
use crate::json::{Json, at, created};
use crate::words::{in_namespace, listing, nearest};
use crate::{Filter, Proposal, Query, Verdict, reason};

/// How long a producer, or Kubernetes itself in a new namespace, may take to make an object.
pub(super) const PRODUCER_GRACE: i64 = 30;

#[derive(Clone, Copy)]
pub(super) enum Checked<'a> {
    Valid(&'a Object),
    /// It is absent or lacks a key, and that has been reported.
    Broken,
    Unknown,
}

/// Checks every required reference that `wanted` picks, and tells whether one is broken.
pub(super) fn any_broken<'a>(case: &mut Case<'a>, from: &'a Object, wanted: impl Fn(&Link<'_>) -> bool) -> bool {
    let required = links(from).into_iter().filter(|link| !link.is_optional() && wanted(link));
    required.filter(|link| matches!(check(case, from, link), Checked::Broken)).count() > 0
}

pub(super) fn check<'a>(case: &mut Case<'a>, from: &'a Object, link: &Link<'_>) -> Checked<'a> {
    if case.prediction.as_ref().is_some_and(|prediction| !prediction.affects(from, link)) {
        return Checked::Unknown;
    }
    match case.get(&link.id()) {
        Presence::Unknown => Checked::Unknown,
        // Waiting for it would keep its wave from ever starting.
        Presence::Absent if link.need == Need::Always && case.is_upcoming(&link.id()) => Checked::Unknown,
        Presence::Absent if case.proposal().is_some_and(|proposal| is_expected(case, proposal, from, link)) => {
            Checked::Unknown
        }
        Presence::Absent => {
            missing(case, from, link);
            Checked::Broken
        }
        Presence::Present(target) => {
            let has = |key: &str| keys(target).any(|own| own == key);
            let lacking: Vec<&str> = link.keys().filter(|key| !has(key)).collect();
            if let Some(proposal) = case.proposal() {
                unmanaged::examine(case, proposal, from, target);
                if lacking.iter().any(|key| is_key_expected(case, proposal, from, link, (target, key))) {
                    return Checked::Unknown;
                }
            }
            lacking.iter().for_each(|key| missing_key(case, link, target, key));
            if lacking.is_empty() { Checked::Valid(target) } else { Checked::Broken }
        }
    }
}

/// Whether an object will exist although the plan does not create it.
fn is_expected<'a>(case: &mut Case<'a>, proposal: &Proposal, from: &Object, link: &Link<'_>) -> bool {
    // Where a CRD stands alone, its operator's other kinds are unknown rather than absent.
    let is_half_installed = product(from).is_some() && !case.is_served(&Query::named(&link.id()));
    if is_half_installed || is_created_implicitly(from, link) || providers::will_provide(proposal, from, link) {
        return true;
    }
    let (namespace, name) = (&link.target.namespace, &link.target.name);
    let producer = (link.target.kind == "Secret").then(|| producer(case, namespace, name)).flatten();
    // The producer may lack something too.
    producer
        .inspect(|producer| case.through(link.target.clone(), &link.field, |case| case.follow(producer, "")))
        .is_some()
}

fn is_key_expected(
    case: &mut Case<'_>,
    proposal: &Proposal,
    from: &Object,
    link: &Link<'_>,
    (target, key): (&Object, &str),
) -> bool {
    let id = target.id();
    if proposal.before(&id).is_some_and(|before| keys(before).any(|own| own == key)) {
        return false;
    }
    // An empty one is there to be filled.
    proposal.creates(&id) && keys(target).next().is_none()
        || target["type"] == "kubernetes.io/service-account-token"
        || providers::will_provide(proposal, from, link)
        || target.is("", "Secret")
            && producer(case, &id.namespace, &id.name).is_some_and(|producer| proposal.changes(&producer.id()))
}

pub(super) fn keys(target: &Object) -> impl Iterator<Item = &str> {
    ["data", "binaryData", "stringData"].into_iter().flat_map(|field| target[field].entries()).map(|(key, _)| key)
}

fn missing_key(case: &mut Case<'_>, link: &Link<'_>, target: &Object, key: &str) {
    let (kind, name) = (target.kind(), target.name());
    let lacks = if case.proposal().is_some_and(|plan| plan.changes(&target.id())) { "will have" } else { "has" };
    let message = format!("{kind} {name:?} {lacks} no key {key:?}, {}", purpose(link));
    let hint = match nearest(key, keys(target)) {
        Some(near) => format!("Did you mean {near:?}? Correct the key in the manifest, or add it to the {kind}."),
        None => format!("Add the key to the {kind}, or use one that it has: {}.", listing(keys(target))),
    };
    let item = link.holder["items"].list().iter().position(|item| item["key"] == key);
    let field = link.beside(&item.map_or_else(|| "key".to_owned(), |index| format!("items[{index}].key")));
    let fault = Fault::new(reason::CREATE_CONTAINER_CONFIG_ERROR, message).hint(hint).part(key);
    case.blame_use(target.reference(), &field, fault);
}

fn missing<'a>(case: &mut Case<'a>, from: &'a Object, link: &Link<'_>) {
    let (kind, name, namespace) = (&link.target.kind, &link.target.name, &link.target.namespace);
    let group = link.id().kind.group;
    let served = is_custom_group(&group).then(|| case.kinds_of(&group)).flatten().unwrap_or_default();
    let place =
        if namespace.is_empty() || served.iter().any(|one| one.name() == kind && one["spec"]["namespaced"] == false) {
            String::new()
        } else {
            format!(" in namespace {namespace:?}")
        };
    let user = if link.need == Need::Always { format!("but {from} refers to it") } else { purpose(link) };
    let fault = |state: &str| Fault::new(&reason::missing(kind), format!("{kind} {name:?} {state}, {user}"));
    if let Some(taken) = case.proposal().and_then(|proposal| pruned_source(proposal, link)) {
        let hint = format!("Keep {taken} in git, or change {from} so that it does not need it.");
        // Pruning waits for as long as a Pod needs the object.
        let has_its_copy = from.kind() == "Pod" && is_copied_into_pods(&link.id().kind);
        if taken.id() == link.id() && link.need != Need::Always && !has_its_copy {
            let message = format!(
                "{kind} {name:?} is pruned once it is free, but {from} still needs it. It stays for now, and a new installation would lack it"
            );
            return case.blame(
                link.target.clone(),
                &link.field,
                Fault::new(&reason::missing(kind), message).hint(hint),
            );
        }
        let state = if taken.id() == link.id() {
            "is pruned".to_owned()
        } else {
            format!("is deleted with the pruned {taken}")
        };
        return case.blame(link.target.clone(), &link.field, fault(&state).hint(hint));
    }
    let fault = fault(&format!("does not exist{place}"));
    case.through(link.target.clone(), &link.field, |case| {
        let producer = if kind == "Secret" { producer(case, namespace, name) } else { None };
        let on_its_way = match producer {
            Some(producer) => {
                super::custom::lead_to(case, producer, "");
                !case.elapsed(created(producer), PRODUCER_GRACE)
            }
            None if is_created_implicitly(from, link) => !case.elapsed(created(from), PRODUCER_GRACE),
            None => operator_grace(case, link).is_some_and(|(since, grace)| !case.elapsed(since, grace)),
        };
        if !on_its_way {
            let hint = advice(case, link, producer);
            let fault = fault.hint(hint);
            case.find(if producer.is_some() { fault.symptom().transient_if(true) } else { fault });
        }
    });
    case.wait(Verdict::progressing(reason::NOT_READY, format!("waiting for {} to be created", link.target)));
}

/// Since when, and for how long, an operator of the same subject may be about to make the Secret or ConfigMap.
fn operator_grace(case: &Case<'_>, link: &Link<'_>) -> Option<(Option<jiff::Timestamp>, i64)> {
    const NAMED_GRACE: i64 = 120;
    let is_config = matches!(&*link.target.kind, "Secret" | "ConfigMap") && case.prediction.is_none();
    let near = case
        .subject
        .objects
        .iter()
        .filter(|other| is_config && other.namespace() == link.target.namespace && providers::is_operated(other));
    let graces = near.map(|other| {
        (
            created(other),
            if providers::is_named_after(other, &link.target.name, false) { NAMED_GRACE } else { PRODUCER_GRACE },
        )
    });
    graces.max_by_key(|(since, grace)| (*grace, *since))
}

/// What Kubernetes puts in every namespace, and what cert-manager makes for an annotation.
pub(super) fn is_created_implicitly(from: &Object, link: &Link<'_>) -> bool {
    let issuers = ["cert-manager.io/issuer", "cert-manager.io/cluster-issuer", "kubernetes.io/tls-acme"];
    match (&*link.target.kind, &*link.target.name) {
        ("ServiceAccount", "default") | ("ConfigMap", "kube-root-ca.crt") => true,
        ("Secret", _) => link.need == Need::Always && issuers.iter().any(|key| from.annotation(key).is_some()),
        _ => false,
    }
}

/// The Certificate, ExternalSecret or the like that should make a Secret.
pub(crate) fn producer<'a>(case: &mut Case<'a>, namespace: &str, secret: &str) -> Option<&'a Object> {
    let makes_it = |candidate: &&Object| product(candidate) == Some(secret) && candidate.namespace() == namespace;
    case.subject.objects.iter().find(makes_it).or_else(|| {
        let lists: Vec<_> =
            PRODUCERS.iter().map(|(kind, _)| case.read_and_watch(Query::all(*kind, namespace))).collect();
        lists.into_iter().flatten().flatten().find(makes_it)
    })
}

/// The name of the Secret that a producer makes.
pub(super) fn product(producer: &Object) -> Option<&str> {
    let paths = PRODUCERS.iter().filter(|(kind, _)| is_kind(producer, *kind)).flat_map(|(_, paths)| *paths);
    paths.map(|path| at(producer.value(), path).text()).find(|name| !name.is_empty())
}

/// The pruned object that is the link's target, or that has made it.
fn pruned_source<'a>(proposal: &'a Proposal, link: &Link<'_>) -> Option<&'a Object> {
    let id = link.id();
    let makes_it = |pruned: &Object| {
        link.target.kind == "Secret" && pruned.namespace() == id.namespace && product(pruned) == Some(&id.name)
    };
    proposal.pruned().find(|pruned| pruned.id() == id || makes_it(pruned))
}

fn purpose(link: &Link<'_>) -> String {
    let volume = link.volume();
    match link.need {
        Need::Environment => format!("so container {:?} cannot start", link.container),
        Need::Mount | Need::Scheduling => format!("so volume {volume:?} cannot be mounted"),
        Need::Pull => "so the image is pulled without its credentials, and that fails".to_owned(),
        Need::Admission | Need::Always => "so no Pod can be created".to_owned(),
    }
}

fn advice(case: &mut Case<'_>, link: &Link<'_>, producer: Option<&Object>) -> String {
    let (id, kind) = (link.id(), &link.target.kind);
    if let Some(producer) = producer {
        let (word, namespace) = (producer.kind().to_lowercase(), in_namespace(producer.namespace()));
        let describe = format!("kubectl describe {word} {}{namespace}", producer.name());
        return format!("{producer} should have created it. See `{describe}`, and check that its controller runs.");
    }
    if case.is_upcoming(&id) {
        return format!("The {kind} is in git, but is applied later than what needs it. Give it an earlier sync wave.");
    }
    if !case.is_served(&Query::named(&id)) {
        return format!(
            "The cluster has no kind {kind} in {}. Install its CRD, or correct the kind or its API group.",
            link.target.api_version
        );
    }
    let others = case.read_optional(&Query { filter: Filter::Names, ..Query::named(&id) }).unwrap_or_default();
    let names = || others.iter().map(|other| other.name());
    if let Some(near) = nearest(&id.name, names()).filter(|_| !kind.ends_with("Class") || others.len() == 1) {
        return format!("Did you mean {near:?}? Correct the name, or create the {kind}.");
    }
    match link.need {
        _ if link.field.starts_with("webhooks[") => super::refusal::WEBHOOK_GONE.to_owned(),
        _ if kind.ends_with("Class") && !others.is_empty() => {
            format!("Create the {kind}, or use one that the cluster has: {}.", listing(names()))
        }
        Need::Environment | Need::Mount => {
            format!("Create the {kind}, or correct the name. If the Pod does not need it, set `optional: true`.")
        }
        Need::Pull => {
            let namespace = in_namespace(&id.namespace);
            format!(
                "Create it with `kubectl create secret docker-registry {}{namespace} …`, or correct the name.",
                id.name
            )
        }
        _ => format!("Create the {kind}, or correct the name."),
    }
}
