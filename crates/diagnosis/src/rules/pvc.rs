//! Why a PersistentVolumeClaim is not bound.

use ksync_manifest::Object;

use super::references::{self, Checked};
use crate::case::{Case, Presence};
use crate::edges::{Link, Need, links};
use crate::fault::Fault;
use crate::json::{Json, created};
use crate::{Proposal, Query, Verdict, reason};

/// How long binding to a volume that exists may take. If Kubernetes has seen the claim first, it looks again in 15 s.
const BINDING_GRACE: i64 = 20;
/// How long a provisioner may take.
const PROVISIONING_GRACE: i64 = 60;
const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";

pub(super) fn examine<'a>(case: &mut Case<'a>, claim: &'a Object) {
    match claim["status"]["phase"].text() {
        "Bound" => return,
        "Lost" => {
            let message = format!("the PersistentVolume {} of {claim} is gone", claim["spec"]["volumeName"]);
            return case.find(
                Fault::new(reason::CLAIM_LOST, message)
                    .hint("Restore the volume, or delete the claim to get an empty one."),
            );
        }
        _ => {}
    }
    let events = case.events(claim);
    let latest = |reason: &str| {
        events.iter().flatten().rfind(|event| event["reason"] == reason).map(|event| event["message"].text())
    };
    let mut class = None;
    for link in links(claim) {
        // A volume made beforehand binds by a class name that no StorageClass need have.
        if link.target.kind == "StorageClass" && latest("ProvisioningFailed").is_none() && events.is_some() {
            class = case.get(&link.id()).object();
            continue;
        }
        match references::check(case, claim, &link) {
            Checked::Broken => return,
            Checked::Sound(object) if link.target.kind == "StorageClass" => class = Some(object),
            _ => {}
        }
    }
    let waits_for_consumer = match class {
        Some(class) => class["volumeBindingMode"] == "WaitForFirstConsumer",
        // With the class and the Events both out of sight, holding a rollout up would be a guess.
        None => {
            latest("WaitForFirstConsumer").is_some()
                || events.is_none() && claim["spec"]["storageClassName"].is_string()
        }
    };
    if waits_for_consumer && claim.annotation("volume.kubernetes.io/selected-node").is_none() {
        return;
    }
    case.wait(Verdict::progressing(reason::CLAIM_PENDING, format!("{claim} is not bound yet")));
    let pending = |why: &str| Fault::new(reason::CLAIM_PENDING, format!("{claim} is not bound: {why}"));
    let asked = claim.annotation("volume.kubernetes.io/storage-provisioner").unwrap_or_default();
    let provisioner = class.map_or(asked, |class| class["provisioner"].text());
    // If the class is in sight by now, an Event that it was not found is out of date.
    let is_current = |said: &&str| !said.ends_with("not found") || case.is_partly_blind();
    if let Some(said) = latest("ProvisioningFailed").filter(is_current) {
        let fault = pending("provisioning fails")
            .quote(said)
            .hint("Check the claim's size and access modes, and the provisioner's log.");
        let passing = !said.ends_with("not found") && !case.elapsed(created(claim), PROVISIONING_GRACE);
        case.find(fault.passing_if(passing));
    } else if let Some(said) = latest("VolumeMismatch") {
        case.find(
            pending("the volume that it names does not fit")
                .quote(said)
                .field("spec.volumeName")
                .hint("Make the class, size and access modes of the two agree."),
        );
    } else if claim["spec"]["storageClassName"].text().is_empty() || provisioner == NO_PROVISIONER {
        if case.elapsed(created(claim), BINDING_GRACE) {
            case.find(no_volume(claim));
        }
    } else if !provisioner.is_empty() && case.elapsed(created(claim), PROVISIONING_GRACE) {
        let fault = pending(&format!("the provisioner {provisioner:?} has made no volume for it"));
        case.find(
            fault
                .field("spec.storageClassName")
                .hint("Check that this provisioner is installed and running, and read its log."),
        );
    }
}

fn no_volume(claim: &Object) -> Fault {
    let why = "no free PersistentVolume fits it, and no StorageClass provisions one";
    Fault::new(reason::CLAIM_PENDING, format!("{claim} is not bound: {why}")).field("spec.storageClassName").hint(
        "Set storageClassName to a class that provisions volumes, mark one as the default, or create a volume that fits.",
    )
}

pub(super) fn predict<'a>(case: &mut Case<'a>, proposal: &'a Proposal, claim: &'a Object) {
    if claim["status"]["phase"] == "Bound" {
        return;
    }
    let spec = &claim["spec"];
    let mut class = None;
    for link in links(claim) {
        if link.target.kind != "StorageClass" {
            references::check(case, claim, &link);
        } else if spec["volumeName"].is_null() {
            class = predict_class(case, claim, &link);
        }
    }
    let uses_it = |link: &Link<'_>| link.need == Need::Scheduling && link.id() == claim.id();
    let has_consumer = case.workloads.iter().any(|workload| links(workload).iter().any(uses_it));
    // Without the field, the claim gets whichever class is made the default later.
    let needs_a_volume = spec["storageClassName"] == ""
        || class.is_some_and(|class| {
            class["provisioner"] == NO_PROVISIONER
                && (has_consumer || class["volumeBindingMode"] != "WaitForFirstConsumer")
        });
    if proposal.creates(&claim.id())
        && needs_a_volume
        && spec["volumeName"].is_null()
        && has_volume(case, claim, spec["storageClassName"].text()) == Some(false)
    {
        case.find(no_volume(claim));
    }
}

/// Checks the class of a new claim or of a claim template, and gives it if it exists.
pub(super) fn predict_class<'a>(case: &mut Case<'a>, from: &'a Object, link: &Link<'_>) -> Option<&'a Object> {
    case.prediction.as_ref().filter(|prediction| prediction.affects(from, link))?;
    let class = case.get(&link.id());
    // A volume made beforehand binds by a class name that no StorageClass need have.
    if matches!(class, Presence::Absent)
        && link.holder["selector"].is_null()
        && has_volume(case, from, &link.target.name) != Some(true)
    {
        references::check(case, from, link);
    }
    class.object()
}

/// Whether some volume of the class is free, or is kept for a claim in this one's namespace.
fn has_volume(case: &mut Case<'_>, claim: &Object, class: &str) -> Option<bool> {
    let is_open = |volume: &&Object| {
        let holder = &volume["spec"]["claimRef"];
        volume["spec"]["storageClassName"].text() == class
            && (holder.is_null() || holder["namespace"] == claim.namespace())
    };
    let is_planned = case.subject.objects.iter().any(|object| object.is("", "PersistentVolume") && is_open(&object));
    Some(is_planned || case.read_and_watch(Query::all(("", "PersistentVolume"), ""))?.iter().any(is_open))
}
