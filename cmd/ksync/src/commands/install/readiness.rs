//! Waiting for the installed controller, and explaining why it is not ready.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ksync_api::Cause;
use ksync_cluster::{Cluster, Selector};
use ksync_diagnosis::reason;
use ksync_manifest::Object;

use crate::application::poll::{Check, Poll};
use crate::commands::diagnose;
use crate::deadline::Deadline;
use crate::exit::Outcome;
use crate::installation::{self, DEPLOYMENT, NAMESPACE, flags, settings};
use crate::output::{self, Text, style};

const DIAGNOSE_EVERY: Duration = Duration::from_secs(2);
/// How long a lasting cause must hold before the wait ends early.
const GRACE: Duration = Duration::from_secs(10);

/// It reports what it has last seen, because no time is left for another request after a timeout.
pub(super) async fn wait(cluster: &Cluster, deadline: &Deadline, name: &str, what: &str) -> Result<Outcome> {
    let (mut diagnosed, mut last_without_cause) = (None::<Instant>, Instant::now());
    let (mut awaited, mut seen) = (String::new(), Object::default());
    let (mut causes, mut diagnosis) = (Vec::new(), Text::new());
    let check = async || {
        seen = deployment(cluster, name).await?;
        let Some(missing) = missing(cluster, &seen).await? else { return Ok(Check::Done(true)) };
        awaited.clone_from(&missing);
        if diagnosed.is_none_or(|at| at.elapsed() >= DIAGNOSE_EVERY) {
            diagnosed = Some(Instant::now());
            (causes, diagnosis) = diagnose::explain(cluster, seen.clone()).await?;
            if !causes.iter().any(is_lasting) {
                last_without_cause = Instant::now();
            } else if last_without_cause.elapsed() >= GRACE {
                return Ok(Check::Done(false));
            }
        }
        Ok(Check::Waiting(format!("waiting for {missing}")))
    };
    let is_ready = Poll::new(deadline).until(check).await? == Some(true);
    let image = settings::image_of(&seen).to_owned();
    if is_ready && seen["spec"]["replicas"] == 0 {
        let how = if name == DEPLOYMENT { "--replicas 1" } else { "`kubectl scale`" };
        output::say(format_args!("The {what} is installed, but scaled to 0. Start it with {how}."));
    } else if is_ready {
        output::say(format_args!("The {what} is ready in the namespace {NAMESPACE}, with the image {image}."));
    } else {
        let mut text = Text::new();
        text.end().labelled("", style::BAD, "not ready: ", format_args!("gave up waiting for {awaited}"));
        if !causes.is_empty() {
            text.append(&diagnosis).end();
        }
        output::note(text.labelled("", style::HINT, "hint: ", hint(name, &image, &causes)));
    }
    Ok(Outcome::bad_if(!is_ready))
}

/// Other causes may go away: a node can be added, and a probe can start to pass.
fn is_lasting(cause: &Cause) -> bool {
    const LASTING: [&str; 6] = [
        reason::CRASH_LOOP_BACK_OFF,
        reason::CONTAINER_FAILED,
        reason::CREATE_CONTAINER_CONFIG_ERROR,
        reason::FAILED_CREATE,
        reason::OOM_KILLED,
        reason::RUN_CONTAINER_ERROR,
    ];
    is_about_the_image(cause) || LASTING.contains(&&*cause.reason) || cause.reason.starts_with("Missing")
}

fn is_about_the_image(cause: &Cause) -> bool {
    [reason::IMAGE_PULL_BACK_OFF, reason::INVALID_IMAGE_NAME, reason::ERR_IMAGE_NEVER_PULL].contains(&&*cause.reason)
}

fn hint(name: &str, image: &str, causes: &[Cause]) -> String {
    if image.starts_with("localhost/") && causes.iter().any(is_about_the_image) {
        return format!(
            "no registry serves {image}. Build it with `cargo xtask image` and load it into the nodes, \
             or push it to a registry and pass --image"
        );
    }
    format!(
        "the installed objects stay. Fix the cause and run this again, with a longer --timeout if needed. \
         Its log: `kubectl logs -n {NAMESPACE} deployment/{name} --all-pods`"
    )
}

async fn deployment(cluster: &Cluster, name: &str) -> Result<Object> {
    let kind = installation::kind(cluster, "apps/v1", "Deployment").await?;
    cluster.get(&kind, NAMESPACE, name).await?.with_context(|| format!("someone has deleted Deployment/{name}"))
}

/// What has yet to happen.
async fn missing(cluster: &Cluster, deployment: &Object) -> Result<Option<String>> {
    let count = |field: &str| deployment["status"][field].as_u64().unwrap_or(0);
    let wanted = deployment["spec"]["replicas"].as_u64().unwrap_or(1);
    let is_seen = deployment["status"]["observedGeneration"] == deployment["metadata"]["generation"];
    if !is_seen || ["replicas", "updatedReplicas", "availableReplicas"].map(count) != [wanted; 3] {
        return Ok(Some(format!("the new Pods of {deployment} to be ready")));
    }
    if wanted == 0 || matches!(flags::flag(deployment, "--leader-elect"), None | Some("false")) {
        return Ok(None);
    }
    // A Pod that stands by is ready too, so that alone does not show that anything works.
    let kind = installation::kind(cluster, "coordination.k8s.io/v1", "Lease").await?;
    let leases = cluster.list(&kind, NAMESPACE, &Selector::default()).await?;
    // A leader renews the Lease only if it has started successfully.
    let renewed = leases.iter().map(|lease| &lease["spec"]).filter(|lease| lease["renewTime"] != lease["acquireTime"]);
    let leaders: Vec<_> =
        renewed.filter_map(|lease| Some(lease["holderIdentity"].as_str()?.split_once('_')?.0)).collect();
    let pods = installation::pods(cluster, NAMESPACE).await?;
    let is_led = pods.iter().any(|pod| !pod.is_being_deleted() && leaders.contains(&pod.name()));
    Ok((!is_led).then(|| "one of the new Pods to take the Lease".to_owned()))
}
