//! Lets a plan go through that is blocked only by something that the same plan changes or removes.

mod admission;
mod holders;
mod schema;

use ksync_api::reason;

pub(crate) use self::holders::node_ports;
use crate::changeset::Changeset;
use crate::marks::Owner;
use crate::options;
use crate::order::Stage;
use crate::step::{Step, Work};

impl Changeset {
    /// For the steps from stage `first` on. `account` is the service account that applies them.
    pub(crate) fn order_around_blockers(&mut self, first: usize, account: Option<&Owner>) {
        let is_ahead = |step: &Step| step.stage.is_none_or(|stage| stage >= first);
        let writes = |step: &Step| is_ahead(step) && !matches!(step.work, Work::Nothing | Work::Claim);
        let writing: Vec<_> = (0..self.steps.len()).filter(|index| writes(&self.steps[*index])).collect();
        let deleted: Vec<_> = writing.iter().copied().filter(|index| self.steps[*index].work == Work::Delete).collect();
        let is_quota = |step: &Step| step.object.kind() == "ResourceQuota" && step.blocked.is_none();
        let quotas: Vec<_> = writing.iter().copied().filter(|index| is_quota(&self.steps[*index])).collect();
        let mut given_up = Vec::new();
        for &index in &writing {
            let others =
                || writing.iter().copied().filter(|other| *other != index && self.steps[*other].blocked.is_none());
            let step = &self.steps[index];
            let mut obstacles: Vec<_> = match &step.blocked {
                Some(_) => others().filter(|other| admission::lifts(self, &self.steps[*other], step)).collect(),
                None => Vec::new(),
            };
            if admission::is_short_of_one(step) {
                let is_peer = |other: &usize| self.steps[*other].object.kind() == step.object.kind();
                let chosen = obstacles.iter().copied().filter(is_peer).find(|other| !given_up.contains(other));
                given_up.extend(chosen);
                obstacles.retain(|other| !is_peer(other) || Some(*other) == chosen);
            }
            let is_forbidden = step.blocked.as_ref().is_some_and(|failure| failure.reason == reason::FORBIDDEN);
            let granting = account.filter(|_| is_forbidden).and_then(|account| admission::grants(self, account, step));
            obstacles.extend(granting.into_iter().flatten());
            let is_deferred = step.blocked.is_some()
                && (!obstacles.is_empty()
                    || is_checked_later(step)
                    || others()
                        .take_while(|other| *other < index)
                        .any(|earlier| self.brings(&self.steps[earlier], step)));
            let holders = deleted.iter().copied().filter(|old| holders::holds_up(self, &self.steps[*old].object, step));
            let raised = quotas.iter().copied().filter(|quota| holders::makes_room(&self.steps[*quota], step));
            let obstacles: Vec<_> = obstacles.into_iter().chain(holders).chain(raised).collect();
            if is_deferred {
                self.steps[index].check_at_apply_time();
            } else if step.blocked.is_some() {
                self.name_kept_obstacle(index);
                continue;
            }
            obstacles.into_iter().for_each(|obstacle| self.put_before(obstacle, index));
        }
        for old in deleted {
            self.steps[old].holds_nodes =
                self.steps.iter().any(|step| holders::holds_nodes(&self.steps[old].object, step));
        }
    }

    fn put_before(&mut self, obstacle: usize, dependent: usize) {
        let (name, Some(stage)) = (self.steps[dependent].object.to_string(), self.steps[dependent].stage) else {
            return;
        };
        let step = &mut self.steps[obstacle];
        if obstacle > dependent && step.first_in.is_none() {
            (step.first_in, step.stage) = (Some(stage), step.stage.map(|_| stage));
            let done = if step.work == Work::Delete { "deleted" } else { "applied" };
            step.notes.push(format!("{done} first, because it stands in the way of {name}"));
        }
    }

    fn name_kept_obstacle(&mut self, index: usize) {
        let step = &self.steps[index];
        let would_lift = |kept: &&Step| {
            kept.is_left_over()
                && kept.work == Work::Nothing
                && admission::lifts(self, &Step { work: Work::Delete, ..(*kept).clone() }, step)
        };
        let Some((kept, failure)) = self.steps.iter().find(would_lift).zip(step.blocked.clone()) else { return };
        let why = kept.kept.as_deref().unwrap_or("spec.sync.prune is off");
        let problem = format!("{}. {} has left git, but stays because {why}. Delete it", step.problem, kept.object);
        self.steps[index].block(&failure.reason, &problem);
    }

    /// Whether `earlier` brings what the blocked step lacks.
    fn brings(&self, earlier: &Step, step: &Step) -> bool {
        let (Some(failure), object, own) = (&step.blocked, &earlier.object, &step.object) else { return false };
        let defines_it = object.kind() == "CustomResourceDefinition"
            && object["spec"]["group"] == own.group()
            && object["spec"]["names"]["kind"] == own.kind();
        let makes_its_namespace =
            object.is("", "Namespace") && earlier.work == Work::Create && object.name() == own.namespace();
        let runs_before =
            earlier.stage < step.stage && earlier.stage.is_some_and(|stage| self.stages[stage] != Stage::Foundation);
        let is_its_role = own["roleRef"]["kind"] == object.kind() && own["roleRef"]["name"] == object.name();
        match failure.reason.as_str() {
            _ if earlier.stage.is_none() || step.stage.is_none() => false,
            // An operator in an earlier wave may install the kind, or a hook create the namespace.
            reason::UNKNOWN_KIND => defines_it || runs_before,
            reason::NAMESPACE_NOT_FOUND => makes_its_namespace || (runs_before && earlier.hook.is_some()),
            reason::WEBHOOK_UNAVAILABLE => {
                runs_before
                    || matches!(object.kind(), "Service" | "Deployment")
                    || (defines_it && step.problem.contains("conversion webhook"))
            }
            // The account's rights there may come with the namespace.
            reason::FORBIDDEN => is_its_role || (makes_its_namespace && self.binds_rights_in(own.namespace())),
            reason::APPLY_REFUSED | reason::SERVER_ERROR => {
                let is_missing =
                    ["not found", "does not exist", "was found"].iter().any(|words| step.problem.contains(words));
                defines_it
                    || (is_missing && admission::names(&step.problem, object.name()))
                    || admission::permits(object, step)
            }
            _ => false,
        }
    }

    fn binds_rights_in(&self, namespace: &str) -> bool {
        self.steps.iter().any(|step| step.object.kind() == "RoleBinding" && step.object.namespace() == namespace)
    }

    /// The server cannot check an object against a CRD that is not applied yet, and a typo must apply nothing.
    pub(crate) fn check_against_new_schemas(&mut self) {
        let is_definition = |step: &&Step| step.stage.is_some() && step.object.kind() == "CustomResourceDefinition";
        let definitions: Vec<_> = self.steps.iter().filter(is_definition).map(|step| step.object.clone()).collect();
        for step in self.steps.iter_mut().filter(|step| step.is_checked_at_apply && step.stage.is_some()) {
            if let Some(problem) = definitions
                .iter()
                .find_map(|definition| schema::violation(definition, &step.object, step.live.as_ref()))
            {
                (step.is_checked_at_apply, step.warnings) = (false, Vec::new());
                step.block(reason::APPLY_REFUSED, &problem);
            }
        }
    }
}

fn is_checked_later(step: &Step) -> bool {
    step.blocked.as_ref().is_some_and(|failure| failure.reason == reason::UNKNOWN_KIND)
        && options::has(&step.object, options::SKIP_DRY_RUN)
}

#[cfg(test)]
mod tests {
    use ksync_manifest::Object;
    use serde_json::{Value, json};

    use super::*;
    use crate::hook::HookPhase;

    fn object(kind: &str, name: &str, spec: Value) -> Object {
        let metadata = json!({"name": name, "namespace": "shop"});
        Object::new(json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": spec}))
    }

    fn created(object: Object) -> Step {
        Step { object, stage: Some(0), work: Work::Create, ..Step::default() }
    }

    fn deleted(object: Object) -> Step {
        Step::for_leftover(object, Some(&[]))
    }

    fn ordered(steps: Vec<Step>) -> Changeset {
        let stages = vec![Stage::Wave { phase: HookPhase::Sync, wave: 0, alone: None }];
        let mut changeset = Changeset { stages, steps, ..Changeset::default() };
        changeset.order_around_blockers(0, None);
        changeset
    }

    /// The names in the order of writing, or `None` if the plan stays blocked.
    fn order(other: Step, reason: &str, complaint: &str) -> Option<String> {
        let mut refused = created(object("Service", "api", json!({"ports": [{"nodePort": 30001}]})));
        refused.block(reason, complaint);
        let changeset = ordered(if other.stage.is_some() { vec![other, refused] } else { vec![refused, other] });
        let names: Vec<_> = changeset.in_stage(0).map(|step| step.object.name()).collect();
        changeset.blocker().is_none().then(|| names.join(" "))
    }

    #[test]
    fn a_refusal_waits_only_for_what_the_sync_brings() {
        let goes =
            |kind, name, reason, complaint| order(created(object(kind, name, json!({}))), reason, complaint).is_some();
        let missing = r#"serviceaccount "app:runner" not found"#;
        assert!(goes("ServiceAccount", "app:runner", reason::APPLY_REFUSED, missing));
        assert!(!goes("ServiceAccount", "app", reason::APPLY_REFUSED, missing));
        assert!(!goes("Deployment", "api", reason::APPLY_REFUSED, r#"Service "api" is invalid: spec: bad"#));
        assert!(!goes("Deployment", "api", reason::APPLY_REFUSED, r#"admission webhook "a" denied the request: api"#));
        assert!(goes("Namespace", "shop", reason::NAMESPACE_NOT_FOUND, ""));
        assert!(!goes("Namespace", "other", reason::NAMESPACE_NOT_FOUND, ""));
    }

    #[test]
    fn what_holds_the_port_goes_first_and_does_not_excuse_a_typo() {
        let holder = |port| deleted(object("Service", "old", json!({"ports": [{"nodePort": port}]})));
        let taken = r#"Service "api" is invalid: spec.ports[0].nodePort: provided port is already allocated"#;
        assert_eq!(order(holder(30001), reason::APPLY_REFUSED, taken).unwrap(), "old api");
        assert_eq!(order(holder(30002), reason::APPLY_REFUSED, taken), None);
        assert_eq!(order(holder(30001), reason::APPLY_REFUSED, r#"Service "api" is invalid: spec.type: bad"#), None);
    }

    #[test]
    fn nothing_goes_first_that_is_in_nobodys_way() {
        let goes_first = |new, old| ordered(vec![created(new), deleted(old)]).steps[1].first_in.is_some();
        let ingress =
            |name| object("Ingress", name, json!({"rules": [{"host": "shop", "http": {"paths": [{"path": "/"}]}}]}));
        assert!(!goes_first(ingress("new"), ingress("old")));
        let policy = |selector| object("NetworkPolicy", "deny", json!({"podSelector": selector}));
        let pod = || object("Pod", "web", json!({"containers": []}));
        assert!(
            goes_first(pod(), policy(json!({}))) && !goes_first(pod(), policy(json!({"matchLabels": {"app": "db"}})))
        );
    }

    #[test]
    fn an_ingress_with_other_paths_goes_first_only_if_its_host_is_what_was_refused() {
        let goes_first = |old_host: &str, complaint: &str| {
            let ingress = |name: &str, host: &str| {
                object("Ingress", name, json!({"rules": [{"host": host, "http": {"paths": [{"path": name}]}}]}))
            };
            let mut new = created(ingress("new", "shop"));
            new.block(reason::APPLY_REFUSED, &format!("admission webhook \"policy\" denied the request: {complaint}"));
            ordered(vec![new, deleted(ingress("old", old_host))]).steps[1].first_in.is_some()
        };
        assert!(goes_first("shop", "the host must be unique"));
        assert!(!goes_first("blog", "the host must be unique") && !goes_first("shop", "the host is not allowed"));
    }

    #[test]
    fn a_full_quota_gives_way_only_as_far_as_needed() {
        let full = "exceeded quota: limits, requested: services=1, used: services=2, limited: services=2";
        let quota = |hard| object("ResourceQuota", "limits", json!({"hard": hard}));
        let changed =
            |hard| Step { live: Some(quota(json!({"services": "2"}))), work: Work::Update, ..created(quota(hard)) };
        assert!(order(changed(json!({"services": 3})), reason::APPLY_REFUSED, full).is_some());
        assert!(order(changed(json!({"services": 2, "secrets": 9})), reason::APPLY_REFUSED, full).is_none());
        let mut steps = vec![created(object("Service", "new", json!({})))];
        steps[0].block(reason::APPLY_REFUSED, full);
        steps.extend(["a", "b"].map(|name| deleted(object("Service", name, json!({})))));
        assert_eq!(ordered(steps.clone()).in_stage(0).count(), 2);
        steps.insert(0, steps[0].clone());
        assert!(ordered(steps.clone()).blocker().is_none());
        steps.pop();
        assert!(ordered(steps).blocker().is_some());
    }

    #[test]
    fn defaults_and_a_class_that_allows_growth_let_a_refused_object_through() {
        let defaults = |limits| created(object("LimitRange", "defaults", json!({"limits": [limits]})));
        let lacking = "failed quota: limits: must specify requests.cpu for: app";
        assert!(order(defaults(json!({"defaultRequest": {"cpu": 1}})), reason::APPLY_REFUSED, lacking).is_some());
        assert!(order(defaults(json!({"max": {"memory": 1}})), reason::APPLY_REFUSED, lacking).is_none());
        let grows = |name, allows: bool| {
            let mut class = object("StorageClass", name, json!({}));
            class.set(&["allowVolumeExpansion"], allows);
            let mut pvc = created(object("PersistentVolumeClaim", "data", json!({"storageClassName": "fast"})));
            pvc.block(reason::APPLY_REFUSED, "the storageclass that provisions the pvc must support resize");
            ordered(vec![created(class), pvc]).blocker().is_none()
        };
        assert!(grows("fast", true) && !grows("fast", false) && !grows("slow", true));
    }

    #[test]
    fn an_old_workload_goes_first_only_if_it_holds_what_the_new_pods_need() {
        let pod = |name, port| object("Pod", name, json!({"containers": [{"ports": [{"hostPort": port}]}]}));
        let is_first =
            |port| ordered(vec![created(pod("new", 80)), deleted(pod("old", port))]).steps[1].first_in.is_some();
        assert!(is_first(80) && !is_first(81));
    }

    #[test]
    fn an_old_workload_that_the_new_pods_avoid_stays_while_other_nodes_may_be_free() {
        let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {}});
        let affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
        let pod = |name| object("Pod", name, json!({"containers": [], "affinity": affinity}));
        let old = ordered(vec![created(pod("new")), deleted(pod("old"))]).steps.remove(1);
        assert!(old.holds_nodes && old.first_in.is_none());
    }
}
