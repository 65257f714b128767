//! Which kinds may use an object, and what its loss does to each use.

use std::collections::BTreeMap;

use ksync_api::GROUP;
use ksync_manifest::{GroupKind, Object};

use super::Effect;
use crate::edges::table::{
    APPLICATION, AUTOSCALER, GATEWAY_API, Kind, OWN_EDGES, PVC, REPOSITORY, ROUTE, STORAGE_CLASS,
};
use crate::edges::{Link, Need, is_custom_group, is_kind, kinds_that_name, pod_spec_path, reference};

const ROUTES: [&str; 5] = ["HTTPRoute", "GRPCRoute", "TLSRoute", "TCPRoute", "UDPRoute"];

/// The kinds that may refer to an object of this one, each with whether it may do so from outside the namespace.
pub(super) fn referrers(target: &GroupKind) -> BTreeMap<Kind, bool> {
    let mut kinds = kinds_that_name(target);
    kinds.extend(OWN_EDGES.iter().filter(|(.., (group, kind))| target.is(group, kind)).map(|(from, ..)| *from));
    // These say beside the name which kind they mean.
    kinds.extend((pod_spec_path(target).is_some() || is_custom_group(&target.group)).then_some(AUTOSCALER));
    kinds.extend(is_custom_group(&target.group).then_some(PVC));
    kinds.extend(target.is("", "ConfigMap").then_some(APPLICATION));
    if kinds.remove(&ROUTE) {
        kinds.extend(ROUTES.map(|kind| (GATEWAY_API, kind)));
    }
    kinds.into_iter().map(|kind| (kind, kind.0 == GATEWAY_API || is_cluster_wide(kind))).collect()
}

pub(super) fn is_cluster_wide(kind: Kind) -> bool {
    reference(kind, "any", "").namespace.is_empty() || kind.1.ends_with("WebhookConfiguration")
}

/// What it means for `user` that the target of `link` is deleted or broken. `None` if nothing.
pub(super) fn judge(user: &Object, link: &Link<'_>, effect: Effect) -> Option<(Effect, String)> {
    let optional = |words: &str| Some((Effect::Optional, words.to_owned()));
    let words = match link.need {
        _ if link.is_optional() => return optional("the reference is marked optional"),
        Need::Pull => {
            return optional("its images are pulled without these credentials, which fails if they are private");
        }
        Need::Admission => "no new Pod is admitted",
        Need::Scheduling => "no new Pod is scheduled",
        Need::Mount => "no new Pod can start",
        Need::Environment => {
            return Some((Effect::Breaks, format!("container {:?} cannot start again", link.container)));
        }
        Need::Always if user.group() == GROUP => match link.field.split(['.', '[']).nth(1).unwrap_or_default() {
            "notifications" => return optional("its notifications are not delivered"),
            "webhook" => return optional("pushes are noticed only by polling"),
            "dependsOn" => "its next rollout waits",
            "serviceAccountName" => {
                return optional("ksync acts under this name, with its rights, whether or not it exists");
            }
            _ if is_kind(user, APPLICATION) => "it cannot be synced; what is deployed keeps running",
            _ if is_kind(user, REPOSITORY) => "it cannot be fetched",
            _ => "nothing can be sent to it",
        },
        Need::Always if user.kind() == "HorizontalPodAutoscaler" && effect != Effect::Deleted => return None,
        Need::Always
            if is_kind(user, PVC) && user["status"]["phase"] == "Bound" && link.target.kind != "PersistentVolume" =>
        {
            let is_class = link.target.kind == STORAGE_CLASS.1;
            return optional(if is_class {
                "it is bound already, but cannot grow any more"
            } else {
                "it already has its data"
            });
        }
        Need::Always if user.kind() == "StatefulSet" => "its new replicas get no volume",
        Need::Always if user.kind().ends_with("WebhookConfiguration") => "the webhook cannot be called",
        Need::Always if link.target.kind == "Service" => "requests for this backend fail",
        Need::Always => "it cannot work without it",
    };
    Some((Effect::Breaks, words.to_owned()))
}
