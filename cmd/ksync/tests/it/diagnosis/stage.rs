//! One scenario on a real cluster.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use ksync_api::{Cause, Failure};
use ksync_cluster::{ApplyOptions, Kind, Mode};
use ksync_manifest::Object;
use ksync_sync::{Observation, Refusal, Subject, inspect, observe};
use ksync_testkit::Cluster;
use tokio::runtime::Runtime;

use super::beforehand;
use super::scenario::Scenario;
use crate::support::*;

const PATIENCE: Duration = Duration::from_secs(180);
/// Many scenarios run at once on few cores.
const PAUSE: Duration = Duration::from_secs(2);
const CONTROLLER: &str = "example-controller";

pub(super) struct Stage<'a> {
    pub(super) cluster: &'a Cluster,
    pub(super) client: &'a ksync_cluster::Cluster,
    pub(super) runtime: &'a Runtime,
}

struct Part {
    kind: Kind,
    object: Object,
}

impl Part {
    fn has_role(&self, role: Option<&str>) -> bool {
        self.object.annotation("scenario/role") == role
    }

    fn path(&self) -> String {
        let Kind { api_version, plural, namespaced, .. } = &self.kind;
        let root = if api_version.contains('/') { "apis" } else { "api" };
        let scope = if *namespaced { format!("/namespaces/{}", self.object.namespace()) } else { String::new() };
        format!("/{root}/{api_version}{scope}/{plural}/{}", self.object.name())
    }
}

impl Stage<'_> {
    /// Gives the cause that a broken scenario ends with.
    pub(super) fn play(&self, scenario: &Scenario) -> Result<Option<Cause>, String> {
        // Deleting a namespace takes some hundred requests, and this one goes with the cluster.
        let namespace = std::mem::ManuallyDrop::new(self.cluster.namespace("scenario"));
        let scenario = scenario.in_namespace(namespace.name());
        let mut parts = Vec::new();
        let outcome = self.set_up(&scenario, namespace.name(), &mut parts).and_then(|()| {
            if scenario.is_repaired || scenario.headers("searched").next().is_some() {
                // The controller's verdict must be that of a twin.
                self.judge(&Scenario { is_repaired: true, ..scenario.clone() }, &parts)?;
                return self.search(&scenario, &parts);
            }
            let cause = self.judge(&scenario, &parts)?;
            if let Some(cause) = cause.as_ref().filter(|_| scenario.headers("steady").next().is_some()) {
                self.see_it_stay(cause, &parts)?;
            }
            Ok(cause)
        });

        let is_shared = |part: &&Part| part.kind.kind == "CustomResourceDefinition";
        for part in parts.iter().rev().filter(|part| !is_shared(part)) {
            self.cluster.request("DELETE", &format!("{}?propagationPolicy=Background", part.path()), None);
        }
        outcome
    }

    fn set_up(&self, scenario: &Scenario, namespace: &str, parts: &mut Vec<Part>) -> Result<(), String> {
        let mut uid = String::new();
        let (present, planned) = beforehand::split(scenario)?;
        for (index, object) in present.iter().chain(&planned).enumerate() {
            if index == present.len() {
                beforehand::check(self, scenario, namespace, &planned)?;
            }
            let mut object: Object = serde_json::from_str(&object.value().to_string().replace("$UID", &uid)).unwrap();
            let kind = until("its kind is served", || {
                Ok(self
                    .runtime
                    .block_on(self.client.kind(object.api_version(), object.kind()))
                    .unwrap()
                    .ok_or(object.to_string()))
            })?;
            if kind.namespaced && object.namespace().is_empty() {
                object.set(&["metadata", "namespace"], namespace);
            }
            let status = object.remove(&["status"]);
            parts.retain(|earlier| earlier.object.id() != object.id());
            parts.push(Part { kind, object });
            let part = parts.last().unwrap();
            if !part.has_role(Some("desired")) {
                uid = self.apply(part, Mode::Write)?.uid().to_owned();
                self.act_as_its_controller(part, status)?;
                self.wait_for(part)?;
            }
        }
        for part in parts.iter().filter(|part| part.has_role(Some("deleted"))) {
            self.cluster.request("DELETE", &part.path(), None).success()?;
        }
        Ok(())
    }

    fn apply(&self, part: &Part, mode: Mode) -> Result<Object, String> {
        let applied =
            self.runtime.block_on(self.client.apply(&part.kind, &part.object, ApplyOptions { mode, force: true }));
        applied.map(|applied| applied.object).map_err(|error| error.to_string())
    }

    fn act_as_its_controller(&self, part: &Part, status: Option<Value>) -> Result<(), String> {
        let patch = |subresource: &str, patch: Value| {
            let path = format!("{}{subresource}?fieldManager={CONTROLLER}", part.path());
            self.cluster.request("PATCH", &path, Some(&patch)).success()
        };
        if let Some(status) = status {
            patch("/status", json!({"status": status}))?;
        }
        if let Some(key) = part.object.annotation("scenario/annotate") {
            patch("", json!({"metadata": {"annotations": {key: "1"}}}))?;
        }
        Ok(())
    }

    fn wait_for(&self, part: &Part) -> Result<(), String> {
        let Some(word) = part.object.annotation("scenario/until") else { return Ok(()) };
        until(&format!("{} has {word}", part.object), || {
            let live = self.live(part).unwrap_or_default();
            let is_true = |condition: &Value| condition["type"] == word && condition["status"] == "True";
            let field = &live["status"][word];
            let has_it = !field.is_null() && *field != 0 || live.items("/status/conditions").iter().any(is_true);
            Ok(if has_it { Ok(()) } else { Err(live["status"].to_string()) })
        })
    }

    fn live(&self, part: &Part) -> Option<Object> {
        self.runtime.block_on(self.client.get(&part.kind, part.object.namespace(), part.object.name())).unwrap()
    }

    fn look(&self, parts: &[Part], previous: Vec<Cause>) -> Observation {
        self.runtime.block_on(observe(self.client, self.subject(parts, previous))).unwrap()
    }

    fn subject(&self, parts: &[Part], previous: Vec<Cause>) -> Subject {
        let managed = parts.iter().filter(|part| part.has_role(None) || part.has_role(Some("deleted")));
        let refusal = |part: &Part| {
            let failure = Failure::new(reason::APPLY_REFUSED, self.apply(part, Mode::DryRun).err()?);
            Some(Refusal { object: part.object.clone(), failure })
        };
        let refused = parts.iter().filter(|part| part.has_role(Some("desired"))).filter_map(refusal).collect();
        let objects = managed.filter_map(|part| self.live(part)).collect();
        Subject { objects, refused, previous, ..Subject::default() }
    }

    /// What only `ksync diagnose` finds, once all is Healthy. A twin gives nothing.
    fn search(&self, scenario: &Scenario, parts: &[Part]) -> Result<Option<Cause>, String> {
        until("the search finds what the scenario expects", || {
            let mut report = self.runtime.block_on(inspect(self.client, &self.subject(parts, Vec::new()))).unwrap();
            report.warnings.retain(|warning| scenario.headers("intended").all(|reason| reason != warning.reason));
            let is_warning = scenario.headers("searched").eq(["warning"]);
            let seen = format!("{:#}", json!({"causes": report.causes, "warnings": report.warnings}));
            Ok(match (&report.causes[..], &report.warnings[..]) {
                ([], []) if scenario.is_repaired => Ok(None),
                _ if scenario.is_repaired => Err(seen),
                ([], [one]) if is_warning && scenario.is_answered_by(one) => Ok(Some(one.clone())),
                ([one], []) if !is_warning && scenario.is_answered_by(one) => Ok(Some(one.clone())),
                _ => Err(seen),
            })
        })
    }

    /// The cause must not change by a byte while its Pod goes through further states.
    fn see_it_stay(&self, cause: &Cause, parts: &[Part]) -> Result<(), String> {
        let mut versions = BTreeSet::new();
        until("the Pod has changed twice more", || {
            let pod =
                self.cluster.get(&cause.resource.namespace, &cause.resource.to_string()).ok_or("the Pod is gone")?;
            versions.insert(pod["metadata"]["resourceVersion"].to_string());
            let causes = self.look(parts, vec![cause.clone()]).causes;
            if causes != std::slice::from_ref(cause) {
                return Err(format!("{:#} became {:#}", json!(cause), json!(causes)));
            }
            Ok(if versions.len() > 2 { Ok(()) } else { Err(pod["status"].to_string()) })
        })
    }

    fn judge(&self, scenario: &Scenario, parts: &[Part]) -> Result<Option<Cause>, String> {
        let mut previous = Vec::new();
        until("the verdict is the expected one", || {
            let Observation { causes, explained, health, .. } = self.look(parts, std::mem::take(&mut previous));
            previous.clone_from(&causes);
            let seen = format!("{:#}", json!(causes));
            let is_unhealthy = health.values().any(|verdict| verdict.state != HealthState::Healthy);
            match causes.as_slice() {
                _ if scenario.is_repaired && explained => Err(format!("a false alarm: {seen}")),
                [] if scenario.is_repaired && !is_unhealthy => Ok(Ok(None)),
                [cause] if !scenario.is_repaired && scenario.is_answered_by(cause) => Ok(Ok(Some(cause.clone()))),
                [cause, ..] if explained && cause.reason != scenario.reason() => Err(format!("a wrong cause: {seen}")),
                _ => Ok(Err(seen)),
            }
        })
    }
}

/// Repeats `look` while its inner result is an error. An outer error ends the wait at once.
pub(super) fn until<T>(what: &str, mut look: impl FnMut() -> Result<Result<T, String>, String>) -> Result<T, String> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match look()? {
            Ok(value) => return Ok(value),
            Err(last) if Instant::now() > deadline => return Err(format!("gave up waiting until {what}: {last}")),
            Err(_) => std::thread::sleep(PAUSE),
        }
    }
}
