//! Why a PersistentVolumeClaim is not bound.

use ksync_manifest::Object;

use super::references::{self, Checked};
use crate::case::{Case, Presence};
use crate::edges::table::STORAGE_CLASS;
use crate::edges::{Link, Need, links};
use crate::fault::Fault;
use crate::json::{Json, created};
use crate::words::listing;
use crate::{Filter, Proposal, Query, Verdict, reason};

/// How long binding to a volume that exists may take. If Kubernetes has seen the PVC first, it looks again in 15 s.
const BINDING_GRACE: i64 = 20;
/// How long a provisioner may take.
const PROVISIONING_GRACE: i64 = 60;
const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";

pub(super) fn examine<'a>(case: &mut Case<'a>, pvc: &'a Object) {
    match pvc["status"]["phase"].text() {
        "Bound" => return,
        "Lost" => {
            let message = format!("the PersistentVolume {} of {pvc} is gone", pvc["spec"]["volumeName"]);
            return case.find(
                Fault::new(reason::CLAIM_LOST, message)
                    .hint("Restore the volume, or delete the PVC to get an empty one."),
            );
        }
        _ => {}
    }
    let events = case.events(pvc);
    let latest = |reason: &str| {
        events.iter().flatten().rfind(|event| event["reason"] == reason).map(|event| event["message"].text())
    };
    let mut class = None;
    for link in links(pvc) {
        // A statically provisioned volume binds by class name, even if no such StorageClass exists.
        if link.target.kind == "StorageClass" && latest("ProvisioningFailed").is_none() && events.is_some() {
            class = case.get(&link.id()).object();
            continue;
        }
        match references::check(case, pvc, &link) {
            Checked::Broken => return,
            Checked::Valid(object) if link.target.kind == "StorageClass" => class = Some(object),
            _ => {}
        }
    }
    let waits_for_consumer = match class {
        Some(class) => class["volumeBindingMode"] == "WaitForFirstConsumer",
        // If neither the class nor the Events can be read, blocking a rollout would be a guess.
        None => {
            latest("WaitForFirstConsumer").is_some() || events.is_none() && pvc["spec"]["storageClassName"].is_string()
        }
    };
    if waits_for_consumer && pvc.annotation("volume.kubernetes.io/selected-node").is_none() {
        return;
    }
    case.wait(Verdict::progressing(reason::CLAIM_PENDING, format!("{pvc} is not bound yet")));
    let pending = |why: &str| Fault::new(reason::CLAIM_PENDING, format!("{pvc} is not bound: {why}"));
    let asked = pvc.annotation("volume.kubernetes.io/storage-provisioner").unwrap_or_default();
    let provisioner = class.map_or(asked, |class| class["provisioner"].text());
    // If the class exists by now, an Event that it was not found is out of date.
    let is_current = |said: &&str| !said.ends_with("not found") || case.has_hidden_reads();
    if let Some(said) = latest("ProvisioningFailed").filter(is_current) {
        let fault = pending("provisioning fails")
            .quote(said)
            .hint("Check the PVC's size and access modes, and the provisioner's log.");
        let transient = !said.ends_with("not found") && !case.elapsed(created(pvc), PROVISIONING_GRACE);
        case.find(fault.transient_if(transient));
    } else if let Some(said) = latest("VolumeMismatch") {
        case.find(
            pending("the volume that it names does not fit")
                .quote(said)
                .field("spec.volumeName")
                .hint("Make the class, size and access modes of the two agree."),
        );
    } else if pvc["spec"]["storageClassName"].text().is_empty() || provisioner == NO_PROVISIONER {
        if case.elapsed(created(pvc), BINDING_GRACE) {
            no_volume(case, pvc);
        }
    } else if !provisioner.is_empty() && case.elapsed(created(pvc), PROVISIONING_GRACE) {
        let fault = pending(&format!("the provisioner {provisioner:?} has not created a volume for it"));
        case.find(
            fault
                .field("spec.storageClassName")
                .hint("Check that this provisioner is installed and running, and read its log."),
        );
    }
}

fn no_volume(case: &mut Case<'_>, pvc: &Object) {
    let why = "no free PersistentVolume fits it, and no StorageClass provisions one";
    let classes = case.read_optional(&Query::new(STORAGE_CLASS, "", Filter::Names)).filter(|all| !all.is_empty());
    let classes = classes
        .map(|all| format!(" The cluster has {}.", listing(all.iter().map(|class| class.name()))))
        .unwrap_or_default();
    let hint = format!(
        "Set storageClassName to a class that provisions volumes, mark one as the default, or create a volume that fits.{classes}"
    );
    case.find(
        Fault::new(reason::CLAIM_PENDING, format!("{pvc} is not bound: {why}"))
            .field("spec.storageClassName")
            .hint(hint),
    );
}

pub(super) fn predict<'a>(case: &mut Case<'a>, proposal: &'a Proposal, pvc: &'a Object) {
    if pvc["status"]["phase"] == "Bound" {
        return;
    }
    let spec = &pvc["spec"];
    let mut class = None;
    for link in links(pvc) {
        if link.target.kind != "StorageClass" {
            references::check(case, pvc, &link);
        } else if spec["volumeName"].is_null() {
            class = predict_class(case, pvc, &link);
        }
    }
    let uses_it = |link: &Link<'_>| link.need == Need::Scheduling && link.id() == pvc.id();
    let has_consumer = case.workloads.iter().any(|workload| links(workload).iter().any(uses_it));
    // Without the field, the PVC gets whichever class is made the default later.
    let needs_a_volume = spec["storageClassName"] == ""
        || class.is_some_and(|class| {
            class["provisioner"] == NO_PROVISIONER
                && (has_consumer || class["volumeBindingMode"] != "WaitForFirstConsumer")
        });
    if proposal.creates(&pvc.id())
        && needs_a_volume
        && spec["volumeName"].is_null()
        && has_volume(case, pvc, spec["storageClassName"].text()) == Some(false)
    {
        no_volume(case, pvc);
    }
}

/// Checks the class of a new PVC or of a volume claim template, and gives it if it exists.
pub(super) fn predict_class<'a>(case: &mut Case<'a>, from: &'a Object, link: &Link<'_>) -> Option<&'a Object> {
    case.prediction.as_ref().filter(|prediction| prediction.affects(from, link))?;
    let class = case.get(&link.id());
    // A statically provisioned volume binds by class name, even if no such StorageClass exists.
    if matches!(class, Presence::Absent)
        && link.holder["selector"].is_null()
        && has_volume(case, from, &link.target.name) != Some(true)
    {
        references::check(case, from, link);
    }
    class.object()
}

/// Whether some volume of the class is free, or is kept for a PVC in this one's namespace.
fn has_volume(case: &mut Case<'_>, pvc: &Object, class: &str) -> Option<bool> {
    let is_open = |volume: &&Object| {
        let holder = &volume["spec"]["claimRef"];
        volume["spec"]["storageClassName"].text() == class
            && (holder.is_null() || holder["namespace"] == pvc.namespace())
    };
    let is_planned = case.subject.objects.iter().any(|object| object.is("", "PersistentVolume") && is_open(&object));
    Some(is_planned || case.read_and_watch(Query::all(("", "PersistentVolume"), ""))?.iter().any(is_open))
}
