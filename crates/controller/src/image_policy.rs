//! Scans the registry of an ImagePolicy.

use std::sync::Arc;
use std::time::Duration;

use ksync_api::{Condition, ImagePolicy, Time, reason};
use ksync_cluster::Error;
use ksync_desired::SourceError;
use ksync_images::Image;
use ksync_rollout::{Conditions, Name, backoff};

use crate::context::Context;
use crate::receivers;
use crate::runtime::queue::Trigger;
use crate::runtime::{counters, events};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(5 * 60);
const AFTER_FAILURE: Duration = Duration::from_secs(60);

pub(crate) async fn reconcile(context: Arc<Context>, name: Name, trigger: Trigger) -> Option<Duration> {
    let scanned = scan(&context, &name).await;
    counters::count_reconcile("ImagePolicy", trigger, scanned.is_ok());
    scanned.unwrap_or_else(|error| {
        tracing::warn!(image_policy = %name, "{error}");
        Some(backoff(1))
    })
}

async fn scan(context: &Context, name: &Name) -> Result<Option<Duration>, Error> {
    let policies = context.cluster.typed::<ImagePolicy>(&name.namespace);
    let Some(policy) = policies.get(&name.name).await?.filter(|policy| context.handles(&policy.metadata)) else {
        return Ok(None);
    };
    let chosen = SourceError::split(context.sources.scan(&policy).await)?;
    let (stored, now) = (policy.status.clone().unwrap_or_default(), Time::now());
    let conditions = Conditions { stored: &stored.conditions, generation: policy.metadata.generation, now };
    let mut status = stored.clone();
    let ready = match &chosen {
        Ok(Image { name, tag, digest }) => {
            (status.latest_tag, status.latest_digest) = (tag.clone(), digest.clone());
            (status.latest_image, status.last_scanned_at) = (format!("{name}:{tag}@{digest}"), Some(now));
            conditions.make(Condition::READY, true, reason::IMAGE_SELECTED, &format!("chose {}", status.latest_image))
        }
        Err(failure) => conditions.failed(Condition::READY, failure),
    };
    let webhook =
        receivers::obstacle(context, receivers::Kind::ImagePolicy, &name.namespace, policy.spec.webhook.as_ref())
            .await?;
    let webhook = webhook.map(|why| conditions.failed(Condition::WEBHOOK_READY, &why));
    (status.conditions, status.observed_generation) =
        ([Some(ready), webhook].into_iter().flatten().collect(), policy.metadata.generation);
    if status != stored {
        policies.write_status(&policy, &status).await?;
    }
    events::publish(&context.cluster, &policy, conditions.events(&status.conditions)).await;
    let interval = policy.spec.interval.map_or(DEFAULT_INTERVAL, Duration::from);
    Ok(Some(if chosen.is_ok() { interval } else { interval.min(AFTER_FAILURE) }))
}
