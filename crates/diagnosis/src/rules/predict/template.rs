//! What will go wrong with the Pods of a template.

use ksync_manifest::Object;

use super::{admission, node_fit, unmanaged};
use crate::case::Case;
use crate::edges::{Link, Need, containers, links, pod_spec_path, pod_template};
use crate::fault::Fault;
use crate::json::{Json, holds};
use crate::proposal::pod_count;
use crate::rules::{endless, image, pod, pvc, references};
use crate::{Proposal, reason};

pub(super) fn predict<'a>(case: &mut Case<'a>, proposal: &'a Proposal, workload: &'a Object) {
    let has_ended = matches!(workload["status"]["phase"].text(), "Succeeded" | "Failed")
        || workload.kind() == "Job" && (holds(workload, "Complete") || holds(workload, "Failed"));
    if has_ended {
        return;
    }
    let spec = &pod_template(workload)["spec"];
    let pvcs = workload["spec"]["volumeClaimTemplates"].list();
    // A volume claim template takes the place of a volume of its name.
    let is_replaced = |link: &Link<'_>| pvcs.iter().any(|pvc| pvc["metadata"]["name"] == link.volume());
    let is_changed = proposal.changes(&workload.id());
    for link in links(workload) {
        match link.need {
            _ if link.is_optional() || link.is_given_to_all() || is_replaced(&link) => {}
            Need::Mount if !pod::is_mounted(spec, &link) => {}
            // Only the registry knows whether it is needed.
            Need::Pull => {
                if let Some(secret) = is_changed.then(|| case.get(&link.id()).object()).flatten() {
                    unmanaged::examine(case, proposal, workload, secret);
                }
            }
            Need::Always => pvc_template(case, proposal, workload, &link),
            _ => {
                references::check(case, workload, &link);
                comes_too_late(case, proposal, workload, &link);
            }
        }
    }
    if proposal.starts_pods(workload) {
        image_names(case, proposal, workload);
        endless::predict(case, workload);
        admission::predict(case, proposal, workload);
        node_fit::predict(case, proposal, workload);
    }
}

/// PVCs that already exist no longer need their class.
fn pvc_template<'a>(case: &mut Case<'a>, proposal: &Proposal, set: &'a Object, link: &Link<'_>) {
    let grows = proposal.before(&set.id()).map_or(proposal.creates(&set.id()), |old| pod_count(old) < pod_count(set));
    if grows || proposal.prunes(&link.id()) {
        pvc::predict_class(case, set, link);
    }
}

fn comes_too_late(case: &mut Case<'_>, proposal: &Proposal, workload: &Object, link: &Link<'_>) {
    let is_later = proposal.creates(&link.id()) && proposal.stage(&link.id()) > proposal.stage(&workload.id());
    // A hook of Helm's is made as soon as the Pods need it.
    let is_helms_hook = |object: &Object| {
        object.annotation("helm.sh/hook").is_some() && object.annotation(ksync_api::keys::DIALECT).is_none()
    };
    if is_later
        && !proposal.get(&link.id()).is_some_and(is_helms_hook)
        && proposal.starts_pods(workload)
        && workload.kind() != "CronJob"
    {
        let target = &link.target;
        let warning = format!(
            "it needs {target}, which is created in a later wave that waits for it. Give {target} an earlier sync wave"
        );
        case.warn(workload, warning);
    }
}

fn image_names(case: &mut Case<'_>, proposal: &Proposal, workload: &Object) {
    let path = pod_spec_path(&workload.group_kind()).unwrap_or_default();
    // Admission may rewrite images.
    let pod = proposal.admitted_pod(workload).unwrap_or(workload);
    for (place, container) in containers(&pod_template(pod)["spec"]) {
        if image::is_malformed(container["image"].text()) {
            let (name, image) = (&container["name"], &container["image"]);
            let message = format!("container {name} names the image {image}, which is not a valid name");
            let fault = Fault::new(reason::INVALID_IMAGE_NAME, message).hint(image::MALFORMED).part(name.text());
            case.find(fault.field(format!("{path}.{place}.image")));
        }
    }
}
