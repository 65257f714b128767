//! Warnings and faults that need time or a client-side apply, and so have no scenario.

use serde_json::{Value, json};

use crate::world::*;

fn warnings(object: &Value, now: i64) -> Vec<String> {
    let report = search(&subject(std::slice::from_ref(object)), &[], now);
    assert_eq!(reasons(&report), [""; 0]);
    report.warnings.into_iter().map(|warning| warning.reason).collect()
}

#[test]
fn a_variable_that_is_set_twice_is_a_warning_unless_it_builds_on_itself() {
    for (later, wanted) in [("slow", &["DuplicateVariable"][..]), ("$(MODE),slow", &[]), ("fast", &[])] {
        let mut web = deployment(1, 1);
        let env = json!([{"name": "MODE", "value": "fast"}, {"name": "MODE", "value": later}]);
        web["spec"]["template"]["spec"]["containers"][0] = json!({"name": "app", "env": env});
        assert_eq!(warnings(&web, 1), wanted, "{later}");
    }
}

#[test]
fn a_load_balancer_has_a_minute_to_get_its_address() {
    let mut front = object("v1", "Service", "front", None, json!({"type": "LoadBalancer"}), json!({}));
    assert_eq!([warnings(&front, 59), warnings(&front, 61)], [&[][..], &["LoadBalancerPending"]]);
    front["status"] = json!({"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}});
    assert_eq!(warnings(&front, 61), [""; 0]);
}

#[test]
fn runs_pile_up_from_the_third() {
    let template = json!({"spec": {"template": {"spec": {"containers": [{"name": "app"}]}}}});
    let cron = |runs| {
        object(
            "batch/v1",
            "CronJob",
            "report",
            None,
            json!({"jobTemplate": template}),
            json!({"active": vec![json!({}); runs]}),
        )
    };
    assert_eq!([warnings(&cron(2), 1), warnings(&cron(3), 1)], [&[][..], &["RunsPileUp"]]);
}

#[test]
fn a_slow_init_container_is_degraded_only_if_its_command_cannot_end() {
    let state = |script: &str| {
        let mut slow = pod("a", json!({"state": {"waiting": {"reason": "PodInitializing"}}}));
        let env = json!([{"name": "API_URL", "value": "http://api"}]);
        slow["spec"]["containers"][0]["envFrom"] = json!([]);
        slow["spec"]["initContainers"] = json!([{"name": "wait", "command": ["sh", "-c", script], "env": env}]);
        slow["status"]["initContainerStatuses"] =
            json!([{"name": "wait", "state": {"running": {"startedAt": time(0)}}}]);
        let report = judge(&subject(&[deployment(1, 0)]), &[replica_set(), slow], 60).0;
        report.health.into_values().next().unwrap().state.to_string()
    };
    let bounded = "for i in 1 2 3; do wget $API_URL && break; sleep 30; done";
    assert_eq!(["migrate", "tail -f log & migrate", bounded].map(state), ["Progressing"; 3]);
    assert_eq!(["tail -f log", "until wget $API_URL; do sleep 1; done"].map(state), ["Degraded"; 2]);
}

#[test]
fn a_wrong_port_is_blamed_on_its_own_variable_and_a_policy_that_denies_all_egress_on_the_call() {
    let mut web = deployment(1, 1);
    let env = json!([{"name": "DB_HOST", "value": "db"}, {"name": "DB_PORT", "value": "5433"}]);
    web["spec"]["template"]["spec"]["containers"][0] = json!({"name": "app", "env": env});
    let db = object("v1", "Service", "db", None, json!({"ports": [{"port": 5432}]}), json!({}));
    let denial = json!({"podSelector": {}, "policyTypes": ["Egress"]});
    let world = [db, object("networking.k8s.io/v1", "NetworkPolicy", "deny", None, denial, json!({}))];
    let fields = |web: Value| {
        let warnings = search(&subject(&[web]), &world, 1).warnings;
        let mut fields: Vec<_> = warnings.into_iter().map(|warning| warning.field).collect();
        fields.sort();
        fields
    };
    assert_eq!(fields(web), ["spec.egress", "spec.template.spec.containers[name=app].env[name=DB_PORT].value"]);
    assert_eq!(fields(deployment(1, 1)), [""; 0]);
}

#[test]
fn a_workload_without_replicas_is_no_warning_but_is_named_as_not_checked() {
    let report = search(&subject(&[deployment(0, 0)]), &[], 1);
    assert!(report.warnings.is_empty());
    assert_eq!(report.not_checked.last().unwrap(), "what is scaled to zero: Deployment/web");
}

#[test]
fn a_name_that_a_search_suffix_completes_is_not_missing() {
    let warnings = |suffix: &str| {
        let mut web = deployment(1, 1);
        let container = json!({"name": "app", "env": [{"name": "DB_HOST", "value": "db"}]});
        web["spec"]["template"]["spec"] = json!({"containers": [container], "dnsConfig": {"searches": [suffix]}});
        let mut db = object("v1", "Service", "db", None, json!({}), json!({}));
        db["metadata"]["namespace"] = "shared".into();
        search(&subject(&[web]), &[db], 1).warnings.len()
    };
    let suffixes = ["shared.svc.cluster.local", "corp.example", "other.svc.cluster.local", "svc.cluster.local"];
    assert_eq!(suffixes.map(warnings), [0, 0, 1, 1]);
}

#[test]
fn a_policy_that_blocks_a_call_and_dns_says_both() {
    let mut web = deployment(1, 1);
    web["spec"]["template"]["spec"]["containers"][0] =
        json!({"name": "app", "env": [{"name": "DB_HOST", "value": "db"}]});
    let mut db = deployment(1, 1);
    (db["metadata"]["name"], db["spec"]["template"]["metadata"]["labels"]) = ("db".into(), json!({"app": "db"}));
    let service = object("v1", "Service", "db", None, json!({"selector": {"app": "db"}}), json!({}));
    let denial = json!({"podSelector": {}, "policyTypes": ["Egress"]});
    let world = [db, service, object("networking.k8s.io/v1", "NetworkPolicy", "deny", None, denial, json!({}))];
    let said = search(&subject(&[web]), &world, 1).warnings.remove(0).message;
    assert!(said.ends_with("connect to Deployment/db, nor ask the cluster's DNS"), "{said}");
}

#[test]
fn two_budgets_for_one_pod_block_its_eviction() {
    let spec = json!({"maxUnavailable": 1, "selector": {"matchLabels": {"app": "web"}}});
    let budgets =
        ["a", "b"].map(|name| object("policy/v1", "PodDisruptionBudget", name, None, spec.clone(), json!({})));
    let count = |budgets| search(&subject(&[deployment(2, 2)]), budgets, 1).warnings.len();
    assert_eq!([count(&budgets[..1]), count(&budgets)], [0, 1]);
}

#[test]
fn a_budget_over_a_pod_without_a_workload_can_block_too() {
    let spec = json!({"minAvailable": 2, "selector": {"matchLabels": {"app": "web"}}});
    let budget = object("policy/v1", "PodDisruptionBudget", "web", None, spec, json!({}));
    let mut alone = pod("a", json!({"ready": true}));
    alone["metadata"]["ownerReferences"] = json!([]);
    assert_eq!(search(&subject(&[alone]), &[budget], 1).warnings[0].reason, "DisruptionsBlocked");
}

#[test]
fn a_wrong_port_in_a_call_does_not_hide_a_wrong_target_of_the_service() {
    let (mut web, mut caller, mut front) = (deployment(1, 1), deployment(1, 1), service());
    web["spec"]["template"]["spec"]["containers"][0] = json!({"name": "app", "ports": [{"containerPort": 8080}]});
    let container = json!({"name": "app", "env": [{"name": "API", "value": "http://front:81"}]});
    caller["metadata"]["name"] = "caller".into();
    caller["spec"]["template"] =
        json!({"metadata": {"labels": {"app": "caller"}}, "spec": {"containers": [container]}});
    front["spec"]["ports"][0]["targetPort"] = 9090.into();
    let report = search(&subject(&[web, caller, front.clone()]), &[front], 1);
    assert_eq!(report.warnings.len(), 2, "{:#?}", report.warnings);
}
