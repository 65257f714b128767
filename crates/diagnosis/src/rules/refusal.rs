//! Objects that the API server refused, and the servers behind it that it could not reach.

use ksync_manifest::{Object, ObjectId};

use super::references::{self, Checked};
use super::{creation, service};
use crate::case::{Case, Presence};
use crate::edges::table::{MUTATING_WEBHOOKS, SERVICE, VALIDATING_WEBHOOKS};
use crate::edges::{links, reference};
use crate::fault::Fault;
use crate::json::{Json, condition, created, holds};
use crate::words::{between, mentions};
use crate::{Query, Refusal, reason};
use ksync_api::reason::FORBIDDEN;

/// How long a new aggregated API may take to answer.
const API_GRACE: i64 = 60;

pub(super) const WEBHOOK_GONE: &str =
    "Reinstall the webhook's server. If it was uninstalled on purpose, delete its webhook configuration too.";

pub(super) fn examine<'a>(case: &mut Case<'a>, Refusal { object, failure }: &'a Refusal) {
    let said = &*failure.message;
    let mut fault = Fault::new(&failure.reason, said).symptom();
    if let Some(name) = between(said, "failed calling webhook \"", "\"") {
        fault = fault.hint("Repair the webhook's server. If it was uninstalled, delete its webhook configuration too.");
        unreachable_webhook(case, name, said);
    } else if said.contains("because it is being terminated") {
        let namespace = ObjectId::from(&reference(("", "Namespace"), "", object.namespace()));
        case.get(&namespace).object().into_iter().for_each(|namespace| case.follow(namespace, "metadata.namespace"));
    } else if failure.reason == FORBIDDEN {
        fault = fault
            .hint("Grant the Application's service account that verb on that resource, with a Role and a RoleBinding.");
    } else {
        if mentions(said, &["denied the request", "denied request"]) {
            fault = fault.hint(
                "An admission policy rejects the object. Change it as the message says, or ask the policy's owner.",
            );
        } else if let Some(field) = between(said, "is invalid: ", ": ") {
            fault = fault.field(field.trim_start_matches('[')).hint("Correct that field in the manifest.");
        }
        // A missing reference is to blame only if the refusal speaks of it.
        references::any_broken(case, object, |link| {
            let is_tls = link.field.contains("tls") && mentions(said, &["secret", "certificate", "tls"]);
            is_tls
                || said.contains(&link.target.name)
                    && mentions(&said.replace(' ', ""), &[&link.target.kind.to_lowercase()])
        });
        creation::blame_policy(case, object, said);
    }
    case.find(fault);
}

/// Leads through the configuration that holds the webhook to its Service.
pub(super) fn unreachable_webhook(case: &mut Case<'_>, name: &str, said: &str) {
    let lists = [VALIDATING_WEBHOOKS, MUTATING_WEBHOOKS].map(|kind| case.read_or_empty(&Query::all(kind, "")));
    let [Some(validating), Some(mutating)] = lists else { return };
    let holds_it = |configuration: &&Object| configuration["webhooks"].list().iter().any(|hook| hook["name"] == name);
    if let Some(configuration) = validating.into_iter().chain(mutating).find(holds_it) {
        let place = format!("webhooks[name={name}].");
        for link in links(configuration).iter().filter(|link| link.field.starts_with(&place)) {
            case.watch(Query::all((configuration.group(), configuration.kind()), ""));
            case.through(configuration.reference(), "", |case| {
                if let Some(service) = service::backend(case, configuration, link) {
                    case.through(service.reference(), &link.field, |case| service::endpoints(case, service, true));
                }
            });
        }
        return;
    }
    // Few accounts may list webhook configurations, but the error gives the Service's address.
    let host = between(said, "\"https://", ".svc").and_then(|host| host.split_once('.'));
    let Some((service, namespace)) = host.filter(|(_, namespace)| !namespace.contains(['.', '/', ':'])) else { return };
    let resource = reference(SERVICE, namespace, service);
    match case.get(&ObjectId::from(&resource)) {
        Presence::Present(service) => case.through(resource, "", |case| service::endpoints(case, service, true)),
        Presence::Absent => {
            let message = format!(
                "Service {service:?} does not exist in namespace {namespace:?}, but the webhook \
                    {name:?} is served by it"
            );

            case.blame(resource, "", Fault::new(&reason::missing("Service"), message).hint(WEBHOOK_GONE));
        }
        Presence::Unknown => {}
    }
}

pub(super) fn api_service<'a>(case: &mut Case<'a>, api: &'a Object) {
    if holds(api, "Available") {
        return;
    }
    for link in links(api) {
        if let Checked::Valid(service) = references::check(case, api, &link) {
            case.through(service.reference(), &link.field, |case| service::endpoints(case, service, false));
        }
    }
    if case.elapsed(created(api), API_GRACE) {
        case.find(unavailable(api, "").symptom());
    }
}

pub(super) fn unavailable(api: &Object, effect: &str) -> Fault {
    let (service, available) = (&api["spec"]["service"], condition(api, "Available"));
    let hint = format!(
        "Repair the server behind Service {} in namespace {}. If it was uninstalled: `kubectl delete apiservice {}`.",
        service["name"],
        service["namespace"],
        api.name()
    );
    let message = format!("{api} is not available ({}){effect}", available["reason"].text());
    Fault::new(reason::API_SERVICE_UNAVAILABLE, message).quote(available["message"].text()).hint(hint)
}
