//! One attempt to deliver a message. The sink and its Secret are read for each, so a correction counts at once.

use std::time::Duration;

use hmac::Mac;
use ksync_api::{NotificationSink, SinkType, Time, keys, reason};
use ksync_cluster::{Cluster, Error};
use ksync_desired::secrets;
use ksync_manifest::Object;
use ksync_notify::{Envelope, Notice};
use ksync_rollout::Name;
use ksync_source::{Answer, SecretEntries};
use tokio::sync::oneshot;

use crate::options::Options;
use crate::signing::signer;

const REQUEST_DEADLINE: Duration = Duration::from_secs(10);

const PAGER_DUTY: &str = "https://events.pagerduty.com/v2/enqueue";
const ROUTING_KEY: [&str; 2] = ["routingKey", "routing_key"];

/// A sink that has all that it needs.
pub(super) struct Sink {
    kind: SinkType,
    secret: SecretEntries,
    /// It changes with the sink's spec, and with its Secret.
    pub(super) version: String,
}

/// Each says why, with no part of the address or of the answer's body.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Undelivered {
    /// Trying again would change nothing.
    Refused(String),
    /// The sink is not set up, or not yet.
    Incomplete(String),
    /// With the pause that the sink asks for.
    Unavailable(String, Duration),
}

impl Undelivered {
    pub(super) fn why(&self) -> &str {
        let (Self::Refused(why) | Self::Incomplete(why) | Self::Unavailable(why, _)) = self;
        why
    }
}

impl From<Error> for Undelivered {
    fn from(error: Error) -> Self {
        match error.is_outage() {
            true => Self::Unavailable(error.to_string(), Duration::ZERO),
            false => Self::Incomplete(error.to_string()),
        }
    }
}

/// Each shard has a ledger of its own in a sink's status.
pub(super) fn ledger_name(options: &Options) -> &str {
    options.shard.as_deref().unwrap_or("-")
}

pub(super) async fn read(cluster: &Cluster, sink: &Name) -> Result<NotificationSink, Undelivered> {
    let found = cluster.typed::<NotificationSink>(&sink.namespace).get(&sink.name).await?;
    found.ok_or_else(|| {
        Undelivered::Incomplete("it does not exist. Create it, or correct spec.notifications".to_owned())
    })
}

pub(super) async fn open(cluster: &Cluster, name: &Name, account: Option<&str>) -> Result<Sink, Undelivered> {
    let NotificationSink { metadata, spec, .. } = read(cluster, name).await?;
    let stored = read_secret(cluster, &name.namespace, &spec.secret_ref.name, account).await?;
    let (mut secret, address) = (SecretEntries::of(&stored), &["url", "address"][..]);
    if spec.kind == SinkType::PagerDuty && secret.text(address).is_none() {
        secret = secret.with([("url", PAGER_DUTY.to_owned())]);
    }
    let own: &[&str] = match spec.kind {
        SinkType::Webhook => &["hmacKey"],
        SinkType::PagerDuty => &ROUTING_KEY,
        _ => address,
    };
    if let Some(missing) = [address, own].into_iter().find(|names| secret.text(names).is_none()) {
        return Err(Undelivered::Incomplete(format!("Secret {} needs the entry {}", secret.name(), missing[0])));
    }
    Ok(Sink {
        kind: spec.kind,
        secret,
        version: format!("{:?} {}", metadata.generation, stored["metadata"]["resourceVersion"]),
    })
}

pub(super) async fn send(
    Sink { kind, secret, .. }: Sink,
    options: &Options,
    notice: &Notice,
) -> Result<(), Undelivered> {
    let routing_key = secret.text(&ROUTING_KEY).unwrap_or_default().trim();
    let envelope = Envelope { console: options.console_url.as_deref(), routing_key, now: Time::now() };
    let (body, mut headers) = (ksync_notify::body(kind, notice, envelope).to_string(), Vec::new());
    if let Some(key) = secret.text(&["hmacKey"]).filter(|_| kind == SinkType::Webhook) {
        let signature = hex::encode(signer(key.as_bytes()).chain_update(&body).finalize().into_bytes());
        headers.push(("X-Kuvryn-Sync-Signature", format!("sha256={signature}")));
        headers.push(("X-Kuvryn-Sync-Event", notice.message.event.to_string()));
    }
    let token = secret.text(&["token"]).filter(|_| kind == SinkType::Alertmanager);
    headers.extend(token.map(|token| ("Authorization", format!("Bearer {}", token.trim()))));
    let (hosts, (report, reported)) = (options.allowed_hosts.clone(), oneshot::channel());
    let post = move || {
        drop(report.send(ksync_source::post_json(&secret, &hosts, &headers, body.as_bytes(), REQUEST_DEADLINE)))
    };
    // Not in the pool for blocking work, where sinks that hang would take the threads of fetches and renders.
    // If no thread can be had, `report` is dropped.
    let _ = std::thread::Builder::new().name("notification".to_owned()).spawn(post);
    match reported.await {
        Ok(Ok(answer)) => judge(answer),
        Ok(Err(failure)) => Err(match &*failure.reason {
            reason::FETCH_FAILED => Undelivered::Unavailable(failure.message, Duration::ZERO),
            reason::HOST_NOT_ALLOWED => Undelivered::Refused(failure.message),
            _ => Undelivered::Incomplete(failure.message),
        }),
        Err(_) => Err(Undelivered::Unavailable("ksync could not start the request".to_owned(), Duration::ZERO)),
    }
}

/// With the controller's rights if the Secret opts in to that, and else with the Application's.
async fn read_secret(
    controller: &Cluster,
    namespace: &str,
    name: &str,
    account: Option<&str>,
) -> Result<Object, Undelivered> {
    let (kind, label) = (secrets::core_kind("Secret"), keys::NOTIFICATION_CREDENTIALS);
    let mut found = controller.get(&kind, namespace, name).await?.filter(|secret| secret.label(label) == Some("true"));
    if let (None, Some(account)) = (&found, account) {
        found = match controller.as_service_account(namespace, account).get(&kind, namespace, name).await {
            Err(error) if error.is_forbidden() => None,
            read => read?,
        };
    }
    let missing = || Undelivered::Incomplete(secrets::not_opted_in(namespace, name, label).message);
    found.ok_or_else(missing)
}

fn judge(Answer { status, retry_after }: Answer) -> Result<(), Undelivered> {
    let answered = format!("it answered {status}");
    match status {
        200..300 => Ok(()),
        300..400 => Err(Undelivered::Refused(format!("{answered}, and no redirect is followed. Store the final url"))),
        408 | 429 | 500.. => Err(Undelivered::Unavailable(answered, retry_after.unwrap_or_default())),
        _ => Err(Undelivered::Refused(format!("{answered}. Check the sink's type, and its Secret"))),
    }
}
