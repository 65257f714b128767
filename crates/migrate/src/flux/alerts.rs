//! Flux's Provider and Alert.

use ksync_api::{InheritedAlert, LocalRef, NotificationEvent, SinkType, Subscription, keys};
use serde_json::{Value, json};

use crate::batch::Batch;
use crate::input::{Input, Kind};
use crate::leftovers::Advice;
use crate::report::Outcome;
use crate::report::Severity::{ActionNeeded, Info};

const MOST_SUBSCRIPTIONS: usize = 16;

pub(super) const ADVICE: &[Advice] = &[("spec.*", Info, "ksync's messages have their own form and their own events")];

fn sink_type(provider: &Input) -> Option<SinkType> {
    let spec = &provider.object["spec"];
    // That is the API for bots, which takes no incoming webhook's message.
    let kind = spec["type"]
        .as_str()
        .filter(|_| !spec["address"].as_str().is_some_and(|address| address.contains("chat.postMessage")))?;
    // Flux has PagerDuty's key in the resource, and the address in its Secret would lack the path.
    let is_complete = kind != "pagerduty" || (spec["secretRef"].is_null() && spec["address"].is_string());
    serde_json::from_value(kind.replace("msteams", "teams").into()).ok().filter(|_| is_complete)
}

pub(crate) fn provider(batch: &mut Batch, input: &Input) -> Outcome {
    let (spec, mut draft) = (input.spec(), batch.start_like("NotificationSink", input));
    let Some(kind) = sink_type(input) else {
        spec.get("type").note(ActionNeeded, "ksync has no such sink, so these alerts end");
        return Outcome::LeftOut("it only sends alerts");
    };
    spec.get("type").take();
    let secret = match spec.get("address").text().filter(|_| !spec.get("secretRef").is_set()) {
        Some(address) => {
            let mut secret = batch.start("Secret", draft.namespace(), &format!("{}.sink", draft.name()));
            secret.0.set(&["metadata", "labels", keys::NOTIFICATION_CREDENTIALS], "true");
            secret.0.set(&["stringData", "url"], address);
            if kind == SinkType::PagerDuty {
                let url = format!("{}/v2/enqueue", address.trim_end_matches('/'));
                secret.0.set(
                    &["stringData"],
                    json!({"url": url, "routingKey": spec.get("channel").text().unwrap_or_default()}),
                );
            }
            Some(batch.add(secret))
        }
        None => batch.secret(&spec.get("secretRef.name"), keys::NOTIFICATION_CREDENTIALS, input, draft.namespace()),
    };
    draft.set("type", json!(kind));
    draft.set("secretRef.name", secret);
    batch.add_as_result(draft)
}

pub(crate) fn alert(batch: &mut Batch, input: &Input) -> Outcome {
    let spec = input.spec();
    let name = spec.get("providerRef.name").name().unwrap_or_default();
    if spec.get("suspend").flag()
        || batch.find(Kind::Provider, &input.namespace, name).is_some_and(|one| sink_type(one).is_none())
    {
        return Outcome::LeftOut("it is suspended, or its Provider is left out");
    }
    let source = |source: &crate::field::Field| {
        let kind = source.get("kind").text().filter(|kind| ["Kustomization", "HelmRelease"].contains(kind));
        let (namespace, name) =
            (source.get("namespace").text().unwrap_or(&input.namespace), source.get("name").text()?);
        Some(format!("{}/{namespace}/{name}", kind?))
    };
    let events = match spec.get("eventSeverity").text() {
        Some("error") => vec![NotificationEvent::Failed, NotificationEvent::RolledBack, NotificationEvent::Degraded],
        _ => Vec::new(),
    };
    let sink_ref = LocalRef { name: batch.name_for(Kind::Provider, &input.namespace, name) };
    let alert = InheritedAlert {
        sources: spec.get("eventSources").items().iter().filter_map(source).collect(),
        subscription: Subscription { sink_ref, events },
    };
    batch.alerts.extend((!batch.alerts.contains(&alert)).then_some(alert));
    Outcome::Converted("a subscription of each Application that it selects".to_owned())
}

/// For the Application of `input` in `home`.
pub(super) fn subscriptions(batch: &Batch, input: &Input, home: &str) -> Value {
    let names = [&*input.name, "*"].map(|name| format!("{}/{}/{name}", input.object.kind(), input.namespace));
    let is_in_reach = |sink: &str| match &batch.options.into {
        Some(into) => into == home,
        None => batch.made.iter().any(|made| {
            made.object.kind() == "NotificationSink" && (made.object.namespace(), made.object.name()) == (home, sink)
        }),
    };
    let mut all: Vec<&Subscription> = Vec::new();
    for InheritedAlert { subscription, .. } in
        batch.alerts.iter().filter(|alert| names.iter().any(|name| alert.sources.contains(name)))
    {
        let sink = &subscription.sink_ref.name;
        if !is_in_reach(sink) {
            input.spec().note(
                ActionNeeded,
                format_args!("the sink {sink} is not in its namespace, so it gets no alerts there"),
            );
        } else if all.iter().all(|other| other.sink_ref.name != *sink) && all.len() < MOST_SUBSCRIPTIONS {
            all.push(subscription);
        }
    }
    json!(all)
}
