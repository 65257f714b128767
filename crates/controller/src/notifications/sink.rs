//! One attempt to deliver a message. The sink and its Secret are read for each, so a correction counts at once.

use std::time::{Duration, Instant};

use hmac::Mac;
use ksync_api::{Application, NotificationSink, SinkType, keys, reason};
use ksync_cluster::{Cluster, Error};
use ksync_desired::secrets;
use ksync_rollout::{Message, Name};
use ksync_source::{AllowedHosts, Answer, SecretEntries};
use serde_json::json;
use tokio::sync::oneshot;

use super::slack;
use crate::signing::signer;

const REQUEST_DEADLINE: Duration = Duration::from_secs(10);

/// A message on its way.
pub(super) struct Parcel {
    pub(super) message: Message,
    /// Only its identity, for Events.
    pub(super) application: Application,
    pub(super) account: Option<String>,
    pub(super) made: Instant,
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

impl From<Error> for Undelivered {
    fn from(error: Error) -> Self {
        match error.is_outage() {
            true => Self::Unavailable(error.to_string(), Duration::ZERO),
            false => Self::Incomplete(error.to_string()),
        }
    }
}

pub(super) async fn attempt(
    cluster: &Cluster,
    hosts: &AllowedHosts,
    sink: &Name,
    parcel: &Parcel,
) -> Result<(), Undelivered> {
    let found = cluster.typed::<NotificationSink>(&sink.namespace).get(&sink.name).await?;
    let absent = || Undelivered::Incomplete("it does not exist. Create it, or correct spec.notifications".to_owned());
    let spec = found.ok_or_else(absent)?.spec;
    let secret = read_secret(cluster, &sink.namespace, &spec.secret_ref.name, parcel.account.as_deref()).await?;
    let message = &parcel.message;
    let (body, headers) = match spec.kind {
        SinkType::Slack => (slack::body(message).to_string(), Vec::new()),
        SinkType::Webhook => {
            let unsigned = || Undelivered::Incomplete(format!("Secret {} needs the entry hmacKey", secret.name()));
            let (key, body) = (secret.text(&["hmacKey"]).ok_or_else(unsigned)?, json!(message).to_string());
            let signature = hex::encode(signer(key.as_bytes()).chain_update(&body).finalize().into_bytes());
            let signature = ("X-Kuvryn-Sync-Signature", format!("sha256={signature}"));
            (body, vec![signature, ("X-Kuvryn-Sync-Event", message.event.to_string())])
        }
    };
    let (hosts, (report, reported)) = (hosts.clone(), oneshot::channel());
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
) -> Result<SecretEntries, Undelivered> {
    let (kind, label) = (secrets::core_kind("Secret"), keys::NOTIFICATION_CREDENTIALS);
    let mut found = controller.get(&kind, namespace, name).await?.filter(|secret| secret.label(label) == Some("true"));
    if let (None, Some(account)) = (&found, account) {
        found = match controller.as_service_account(namespace, account).get(&kind, namespace, name).await {
            Err(error) if error.is_forbidden() => None,
            read => read?,
        };
    }
    let missing = || Undelivered::Incomplete(secrets::not_opted_in(namespace, name, label).message);
    found.as_ref().map(SecretEntries::of).ok_or_else(missing)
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
