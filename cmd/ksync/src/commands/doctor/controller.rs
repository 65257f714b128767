//! Whether a controller is running, in a Pod or outside the cluster. It is detected by its Lease and by what it writes.

use std::time::{Duration, Instant};

use ksync_api::{API_VERSION, Condition, keys};
use ksync_client::heartbeat::Liveness;
use ksync_cluster::{Cluster, Error, Kind, Selector};
use ksync_controller::{LEADER_BLIND_SPOTS, LEADER_VERSION, lease_name};
use ksync_manifest::Object;

use super::finding::{Finding, Verdict};
use super::kind;
use crate::installation::{SELECTOR, VERSION, flags, runs_controller};

/// A leader that has not renewed its Lease for this long has stopped writing.
const RENEWAL_DEADLINE: Duration = Duration::from_secs(10);
/// For a Lease that was given up, or looks long dead. Only a renewal proves that it is running, since the clocks may
/// differ.
const SHORT_DEADLINE: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(250);
const START_OR_FIX: &str = "start the controller, or read the log of its Pods with `kubectl logs`";
const START: &str = "run `ksync install`, or `ksync controller --leader-elect` outside the cluster";

pub(super) struct Search<'a> {
    pub(super) cluster: &'a Cluster,
    pub(super) shard: Option<&'a str>,
    /// The controller's namespace and the caller's, for a caller who may not look everywhere.
    pub(super) homes: [&'a str; 2],
}

/// What a search has found, and the refusal that kept it from the controller's namespace.
struct Found {
    objects: Vec<Object>,
    refusal: Option<Error>,
}

impl Search<'_> {
    pub(super) async fn findings(&self) -> Vec<Finding> {
        let (deployments, (leases, leaders)) = (self.deployments().await, self.leaders().await);
        let (applications, repositories) =
            (self.own("Application", "applications").await, self.own("Repository", "repositories").await);
        let is_installed = !deployments.objects.is_empty();
        let mut findings: Vec<_> = deployments.objects.iter().map(pods).collect();
        findings.extend(deployments.refusal.iter().map(|refusal| Finding::unchecked("Controller Pods", refusal)));
        let handled = [applications.objects.as_slice(), &repositories.objects].concat();
        let unelected = if leaders.is_empty() { self.heartbeat(&applications.objects).await } else { None };
        findings.push(unelected.unwrap_or_else(|| leader(&leases, &leaders, &handled, is_installed)));
        findings.push(version(leaders.first()));
        findings.push(watches(leaders.first(), &applications.objects));
        findings
    }

    /// For a controller without leader election, or a caller who may not list Leases. `None` if it shows nothing.
    async fn heartbeat(&self, applications: &[Object]) -> Option<Finding> {
        let lease = applications.iter().find_map(|application| application["status"]["heartbeat"].as_str())?;
        loop {
            match Liveness::read(self.cluster, Some(lease)).await.ok()? {
                Liveness::Late(_) => tokio::time::sleep(PAUSE).await,
                Liveness::Running | Liveness::Starting => {
                    return Some(Finding::ok("Leader", format!("a controller renews the heartbeat {lease}")));
                }
                stopped @ Liveness::Stopped(_) => {
                    return Some(Finding::failed(
                        "Leader",
                        format!("nobody renews the heartbeat {lease}: {}", stopped.caveat()?),
                        START_OR_FIX,
                    ));
                }
                Liveness::Unknown(_) => return None,
            }
        }
    }

    async fn deployments(&self) -> Found {
        let mut found = self.list(&kind("apps/v1", "Deployment", "deployments"), &Selector::labels(SELECTOR)).await;
        found.objects.retain(|deployment| {
            runs_controller(&deployment["spec"]["template"]["spec"]) && flags::flag(deployment, "--shard") == self.shard
        });
        found
    }

    /// The Leases, and those of them that are being renewed.
    async fn leaders(&self) -> (Found, Vec<Object>) {
        let leases = kind("coordination.k8s.io/v1", "Lease", "leases");
        let selector = Selector { fields: format!("metadata.name={}", lease_name(self.shard)), ..Selector::default() };
        let (first, started) = (self.list(&leases, &selector).await, Instant::now());
        let mut leaders = Vec::new();
        for lease in &first.objects {
            let renewed = lease["spec"]["renewTime"].as_str().and_then(|time| time.parse::<jiff::Timestamp>().ok());
            let is_recent = renewed.is_some_and(|time| jiff::Timestamp::now().duration_since(time).as_secs() < 60);
            let deadline = if is_recent && !holder(lease).is_empty() { RENEWAL_DEADLINE } else { SHORT_DEADLINE };
            loop {
                let now = self.cluster.get(&leases, lease.namespace(), lease.name()).await.ok().flatten();
                let now =
                    now.filter(|now| now["spec"]["renewTime"] != lease["spec"]["renewTime"] && !holder(now).is_empty());
                if now.is_some() || started.elapsed() > deadline {
                    leaders.extend(now);
                    break;
                }
                tokio::time::sleep(PAUSE).await;
            }
        }
        (first, leaders)
    }

    async fn own(&self, name: &str, plural: &str) -> Found {
        let labels = self.shard.map_or(format!("!{}", keys::SHARD), |shard| format!("{}={shard}", keys::SHARD));
        self.list(&kind(API_VERSION, name, plural), &Selector::labels(labels)).await
    }

    async fn list(&self, kind: &Kind, selector: &Selector) -> Found {
        if let Ok(objects) = self.cluster.list(kind, "", selector).await {
            return Found { objects, refusal: None };
        }
        let [controllers, callers] = self.homes;
        let mut found = match self.cluster.list(kind, controllers, selector).await {
            Ok(objects) => Found { objects, refusal: None },
            Err(error) => Found { objects: Vec::new(), refusal: Some(error) },
        };
        if callers != controllers {
            found.objects.extend(self.cluster.list(kind, callers, selector).await.unwrap_or_default());
        }
        found
    }
}

fn pods(deployment: &Object) -> Finding {
    const CHECK: &str = "Controller Pods";
    let (name, namespace) = (deployment.name(), deployment.namespace());
    let [wanted, ready, updated] = [
        &deployment["spec"]["replicas"],
        &deployment["status"]["readyReplicas"],
        &deployment["status"]["updatedReplicas"],
    ]
    .map(|count| count.as_u64().unwrap_or(0));
    let message = format!("{ready} of {wanted} are ready in {deployment} in {namespace}");
    let diagnose = format!("`ksync diagnose deployment/{name} -n {namespace}` names the cause");
    match ready {
        _ if wanted == 0 => Finding::failed(
            CHECK,
            message,
            format!("run `kubectl scale deployment/{name} -n {namespace} --replicas=1`"),
        ),
        0 => Finding::failed(CHECK, message, diagnose),
        _ if ready < wanted => Finding::warning(CHECK, message, diagnose),
        _ if updated < wanted || deployment["status"]["unavailableReplicas"].as_u64() > Some(0) => {
            Finding::warning(CHECK, format!("{message}, and its rollout has not ended"), diagnose)
        }
        _ => Finding::ok(CHECK, message),
    }
}

fn leader(leases: &Found, leaders: &[Object], handled: &[Object], is_installed: bool) -> Finding {
    const CHECK: &str = "Leader";
    let fix = if is_installed { "fix the controller's Pods, or read their log with `kubectl logs`" } else { START };
    let holds = |lease: &Object| format!("{} holds {lease} in {}", holder(lease), lease.namespace());
    let unanswered =
        handled.iter().find(|object| object["status"]["observedGeneration"] != object["metadata"]["generation"]);
    match (leaders, leases.objects.first(), &leases.refusal) {
        ([lease], ..) => Finding::ok(CHECK, holds(lease)),
        ([one, other, ..], ..) => Finding::failed(
            CHECK,
            format!("two controllers do the same work: {}, and {}", holds(one), holds(other)),
            "stop one, or start both with the same -n so that they share one Lease",
        ),
        ([], _, Some(refusal)) => Finding::unchecked(CHECK, refusal),
        ([], Some(lease), _) => Finding::failed(CHECK, format!("nobody renews {lease} in {}", lease.namespace()), fix),
        ([], None, _) => match unanswered {
            Some(object) => Finding::failed(
                CHECK,
                format!("there is no Lease, and no controller has answered {object} in {}", object.namespace()),
                fix,
            ),
            None if handled.is_empty() => {
                Finding::failed(CHECK, "there is no Lease, and no other sign of a controller", fix)
            }
            None => Finding::warning(
                CHECK,
                "there is no Lease; a controller has answered every change, but may have stopped since",
                "start it with --leader-elect, so that it can be seen",
            ),
        },
    }
}

fn version(leader: Option<&Object>) -> Finding {
    const CHECK: &str = "Versions";
    let fix = "use the controller's version on this machine, or upgrade the controller, as `ksync install` does";
    match leader.map(|lease| lease.annotation(LEADER_VERSION).unwrap_or("of an unknown version")) {
        Some(VERSION) => Finding::ok(CHECK, format!("the controller and this ksync are {VERSION}")),
        Some(other) => Finding::warning(CHECK, format!("the controller is {other}, and this ksync {VERSION}"), fix),
        None => Finding::new(
            CHECK,
            Verdict::Unchecked,
            format!("this ksync is {VERSION}; only a leader reports the controller's version"),
            "",
        ),
    }
}

fn watches(leader: Option<&Object>, applications: &[Object]) -> Finding {
    const CHECK: &str = "Watches";
    let mut conditions = applications.iter().flat_map(|application| application.items("/status/conditions"));
    let stale = conditions.find(|condition| condition["type"] == Condition::WATCHING && condition["status"] == "False");
    let fix = "grant the controller list and watch on that kind, or fix its API; until then, changes are noticed late";
    let problems =
        leader.map_or(stale.and_then(|stale| stale["message"].as_str()), |lease| lease.annotation(LEADER_BLIND_SPOTS));
    let is_stale = leader.is_none_or(|lease| lease.annotation(keys::STALE_WATCHES).is_some());
    match problems {
        Some(problems) if is_stale => Finding::failed(CHECK, problems, fix),
        Some(problems) => Finding::warning(CHECK, problems, "run this again in a moment"),
        None if leader.is_some() => Finding::ok(CHECK, "none is stale"),
        None => Finding::new(
            CHECK,
            Verdict::Unchecked,
            "no Application reports a stale one; only a leader reports on all watches",
            "",
        ),
    }
}

fn holder(lease: &Object) -> &str {
    lease["spec"]["holderIdentity"].as_str().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_stale_watch_fails_and_one_that_is_starting_only_warns() {
        let verdict =
            |annotations| watches(Some(&Object::new(json!({"metadata": {"annotations": annotations}}))), &[]).verdict;
        assert_eq!(verdict(json!({})), Verdict::Ok);
        assert_eq!(verdict(json!({LEADER_BLIND_SPOTS: "any text"})), Verdict::Warning);
        assert_eq!(verdict(json!({LEADER_BLIND_SPOTS: "any text", keys::STALE_WATCHES: "1"})), Verdict::Failed);
    }

    #[test]
    fn a_leader_of_another_or_no_version_is_a_warning() {
        let verdict =
            |annotations| version(Some(&Object::new(json!({"metadata": {"annotations": annotations}})))).verdict;
        assert_eq!(verdict(json!({LEADER_VERSION: VERSION})), Verdict::Ok);
        assert_eq!(verdict(json!({LEADER_VERSION: "0.0.1"})), Verdict::Warning);
        assert_eq!(verdict(json!({})), Verdict::Warning);
    }
}
