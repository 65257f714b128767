//! Why a PersistentVolumeClaim is not bound.

use ksync_manifest::Object;

use super::references::{self, Checked};
use crate::case::Case;
use crate::edges::links;
use crate::fault::Fault;
use crate::json::{Json, created};
use crate::{Verdict, reason};

/// How long binding to a volume that exists may take.
const BINDING_GRACE: i64 = 5;
/// How long a provisioner may take.
const PROVISIONING_GRACE: i64 = 60;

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
    } else if claim["spec"]["storageClassName"].text().is_empty() || provisioner == "kubernetes.io/no-provisioner" {
        if case.elapsed(created(claim), BINDING_GRACE) {
            let hint = "Set storageClassName to a class that provisions volumes, mark one as the \
                default, or create a volume that fits.";
            case.find(
                pending("no free PersistentVolume fits it, and no StorageClass provisions one")
                    .field("spec.storageClassName")
                    .hint(hint),
            );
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
