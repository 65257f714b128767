//! Predictions as the controller records them, and `preflight`. Each kind of fault is in `testdata/diagnosis`.

use ksync_api::{Action, Plan};

use crate::support::*;

fn needing(secret: &str) -> String {
    deployment_with("api", json!({}), json!({"envFrom": [{"secretRef": {"name": secret}}]}))
}

fn idle(manifest: &str) -> String {
    patched(manifest, json!({"spec": {"replicas": 0}}))
}

fn blocking() -> Value {
    json!({"sync": {"automatic": true, "prune": true, "preflight": "block"}})
}

/// Commits the Application's one file, and gives the plan that then waits.
fn waiting(f: &Fixture, app: &str, objects: &str) -> Plan {
    let commit = f.commit("Change", &[(&format!("{app}/a.yaml"), objects)]);
    if f.ns.get(&format!("application/{app}")).is_none() {
        f.wait_fetched(&commit);
        f.app(app, json!({}));
    }
    f.wait_phase(app, &commit, Phase::AwaitingApproval).plan().clone()
}

fn told(plan: &Plan) -> Vec<String> {
    plan.predictions.iter().map(|prediction| format!("{} {}", prediction.reason, prediction.summary)).collect()
}

fn warnings(plan: &Plan, name: &str) -> String {
    let planned = plan.resources.iter().filter(|planned| planned.resource.name == name);
    planned.flat_map(|planned| planned.warnings.clone()).collect::<Vec<_>>().join("\n")
}

#[test]
fn a_prediction_is_shown_in_the_plan_and_at_the_prompt_and_holds_nothing_by_default() {
    let f = Fixture::new("predict-warn");
    let plan = waiting(&f, "shop", &(idle(&needing("db-credentails")) + &secret("db-credentials", "hunter2")));
    assert_eq!(told(&plan), ["MissingSecret Deployment/api → Secret/db-credentails"]);
    f.ksync("plan shop").ok().says("Secret/db-credentails  MissingSecret").says("Did you mean \"db-credentials\"?");
    let terminal = f.on_terminal("admin", "sync shop");
    assert_contains(&terminal.wait_for("Apply this plan?"), "db-credentails");
    terminal.answer("n").exits(1);
    assert_contains(&f.wait_event("shop", "Predicted"), "Secret/db-credentails");

    let before = f.revisions("shop").pop().unwrap();
    f.edit_app("shop", json!({"sync": {"preflight": "skip"}}));
    let skipped = f.wait_revision("shop", "has no prediction", |revision| revision.plan().predictions.is_empty());
    assert_eq!((&skipped.name, &skipped.plan().digest), (&before.name, &plan.digest));

    f.edit_app("shop", json!({"sync": {"preflight": null, "automatic": true}}));
    let applied = f.wait_revision("shop", "is Healthy", |revision| revision.status.phase == Phase::Healthy);
    assert_eq!(told(applied.plan()), told(&plan));
}

#[test]
fn block_holds_an_automatic_sync_without_a_write_until_the_fault_clears_or_a_person_approves() {
    let f = Fixture::with_flags("predict-block", "--drift-resync-interval 2s --metrics-bind-address 127.0.0.1:0");
    let commit = f.commit("Add", &[("shop/a.yaml", &needing("db"))]);
    f.wait_fetched(&commit);
    let reports_beyond = |what: &str, earlier: usize| {
        f.wait(what, || {
            let (metrics, series) = (f.served("/metrics"), r#"ksync_watch_events_total{kind="Secret"} "#);
            let reports = metrics.lines().find_map(|line| line.strip_prefix(series)?.parse::<usize>().ok());
            reports.filter(|reports| *reports > earlier).ok_or(metrics)
        })
    };
    let at_start = reports_beyond("the controller's keys and the clusters' credentials are listed", 1);
    f.app("shop", blocking());
    reports_beyond("the missing Secret is watched", at_start);
    let message = f.wait_reason("shop", Condition::READY, reason::AWAITING_APPROVAL);
    assert_contains(&message, "preflight is block, and ksync predicts MissingSecret (Deployment/api → Secret/db)");
    f.wait_event("shop", reason::AWAITING_APPROVAL);
    f.wait_polls(2);
    let (mut audit, mut looks) = (f.writes(), 0);
    f.wait("the Secret has been looked for three more times", || {
        let requests = audit.requests();
        assert!(requests.iter().all(|request| !request.is_write()), "{requests:#?}");
        let reads: Vec<_> = requests.iter().filter(|request| request.verb == "get" && request.name == "db").collect();
        assert!(reads.iter().all(|read| read.impersonated_user == Some(f.user_of("deployer"))), "{reads:#?}");
        looks += reads.len();
        if looks >= 3 { Ok(()) } else { Err(looks.to_string()) }
    });
    assert_eq!(f.ns.get("deployment/api"), None);

    f.ns.apply(&secret("db", "hunter2"));
    f.wait_ready("shop", &commit);

    let commit = f.commit("Break", &[("shop/a.yaml", &idle(&needing("other")))]);
    f.wait_phase("shop", &commit, Phase::AwaitingApproval);
    f.ksync("sync shop --yes").ok();
    let approved = f.wait_phase("shop", &commit, Phase::Healthy);
    assert!(approved.status.approval.is_some() && approved.plan().predictions.len() == 1);
}

#[test]
fn taking_away_what_is_still_in_use_is_predicted_for_own_workloads_and_for_others() {
    let f = Fixture::new("predict-prune");
    let user = |name: &str, map: &str| {
        let variable = json!({"name": "V", "valueFrom": {"configMapKeyRef": {"name": map, "key": "value"}}});
        idle(&deployment_with(name, json!({}), json!({"env": [variable]})))
    };
    let maps = |names: &[&str]| names.iter().map(|name| config_map(name, "1")).collect::<String>();
    let staying = user("api", "own") + &maps(&["a", "b", "c"]);
    let all = staying.clone() + &maps(&["own", "shared", "keyed", "unused", "v1"]) + &user("web", "v1");
    f.deploy("shop", blocking(), &[("shop/a.yaml", &all)]);
    f.ns.apply(&user("theirs", "shared"));
    f.ns.apply(&user("reader", "keyed"));

    // `web` moves on to `v2`, and only its old ReplicaSet goes on naming `v1`.
    let rekeyed = patched(&config_map("keyed", "1"), json!({"data": {"value": null, "other": "1"}}));
    let plan = waiting(&f, "shop", &(staying + &rekeyed + &maps(&["v2"]) + &user("web", "v2")));
    let expected = [
        "MissingConfigMap Deployment/api → ConfigMap/own",
        "CreateContainerConfigError Deployment/reader → ConfigMap/keyed",
        "MissingConfigMap Deployment/theirs → ConfigMap/shared",
    ];
    assert_eq!(told(&plan), expected);
    assert_contains(&plan.predictions[0].message, "\"own\" is pruned");
    assert!(f.ns.get("configmap/own").is_some());
}

#[test]
fn a_pod_is_tried_although_its_account_is_not_there_yet_and_an_account_that_cannot_tell_says_nothing() {
    let f = Fixture::new("predict-admit");
    f.kubectl(&format!("label namespace {} pod-security.kubernetes.io/enforce=baseline", f.ns)).ok();
    let account = "---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: runner}}\n";
    let pod = json!({"spec": {"template": {"spec": {"serviceAccountName": "runner"}}}});
    let container = json!({"securityContext": {"capabilities": {"add": ["NET_ADMIN"]}}, "envFrom": [{"secretRef": {"name": "db"}}]});
    let workload = deployment_with("api", pod, container);
    let plan = waiting(&f, "shop", &(account.to_owned() + &workload));
    let refused = format!("FailedCreate Deployment/api → Namespace/{}", f.ns);
    assert_eq!(told(&plan), [&refused, "MissingSecret Deployment/api → Secret/db"]);
    assert_eq!(f.ns.list("pods"), [Value::Null; 0]);

    f.account("narrow");
    let rule = json!({"apiGroups": ["apps", ""], "resources": ["deployments", "serviceaccounts"], "verbs": ["*"]});
    f.grant("narrow", json!([rule]));
    f.edit_app("shop", json!({"serviceAccountName": "narrow"}));
    f.wait_revision("shop", "waits with no prediction", |revision| {
        revision.status.phase == Phase::AwaitingApproval && revision.plan().predictions.is_empty()
    });
}

#[test]
fn a_quota_is_predicted_to_stop_only_the_pods_that_need_more_room() {
    let f = Fixture::new("predict-quota");
    f.ns.apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: team}, spec: {hard: {pods: '1'}}}");
    let counts = |pods: &str| {
        f.wait_object("resourcequota/team", "has counted", |quota| quota["status"]["used"]["pods"] == pods)
    };
    let api = |spec: Value, seconds: &str| {
        deployment_with("api", json!({"spec": spec}), json!({"command": ["sleep", seconds]}))
    };
    counts("0");
    let plan = waiting(&f, "shop", &api(json!({"replicas": 3}), "1000"));
    assert_eq!(told(&plan), ["FailedCreate Deployment/api → ResourceQuota/team"]);
    assert_eq!(plan.predictions[0].field, "spec.replicas");

    assert_eq!(told(&waiting(&f, "shop", &api(json!({}), "1000"))), [""; 0]);
    f.ksync("sync shop --yes").ok();
    counts("1");
    let plan = waiting(&f, "shop", &api(json!({}), "2000"));
    assert_eq!(told(&plan), ["FailedCreate Deployment/api → ResourceQuota/team"]);
    let one_at_a_time = json!({"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}});
    assert_eq!(told(&waiting(&f, "shop", &api(one_at_a_time, "2000"))), [""; 0]);
}

#[test]
fn an_admission_policy_that_refuses_only_pods_is_predicted_without_quoting_a_secret() {
    let f = Fixture::new("predict-policy");
    let name = f.ns.name();
    let own = json!({"matchLabels": {"kubernetes.io/metadata.name": name}});
    let pods = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]});
    let rule = json!({"expression": "false", "messageExpression": "'refused: ' + object.spec.containers[0].args[0]"});
    let policy =
        json!({"matchConstraints": {"namespaceSelector": own, "resourceRules": [pods]}, "validations": [rule]});
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    for (kind, spec) in [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)] {
        let version = "admissionregistration.k8s.io/v1";
        f.clean_up(&format!("{kind}/{name}"));
        f.ns.apply(&json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}).to_string());
    }
    f.wait("the policy is in force", || {
        let run = f.kubectl("run probe --image=busybox --dry-run=server -- word");
        if run.stderr.contains("refused: word") { Ok(()) } else { Err(run.stderr) }
    });
    let workload = deployment_with("api", json!({}), json!({"args": ["hunter2-hunter2"]}));
    let plan = waiting(&f, "shop", &(workload + &secret("db", "hunter2-hunter2")));
    assert_eq!(told(&plan), ["FailedCreate Deployment/api"]);
    assert_contains(&plan.predictions[0].message, "refused: ");
    assert!(!json!(plan).to_string().contains("hunter2"));
}

#[test]
fn warnings_are_no_predictions_and_hold_nothing() {
    let f = Fixture::new("predict-warnings");
    f.grant_cluster_wide("deployer", json!([{"apiGroups": [""], "resources": ["nodes"], "verbs": ["list"]}]));
    f.grant("deployer", json!([{"apiGroups": [""], "resources": ["endpoints"], "verbs": ["*"]}]));
    f.kubectl("create secret generic by-hand --from-literal=value=1").ok();
    let nowhere = json!({"spec": {"template": {"spec": {"nodeSelector": {"pool": "gpu"}}}}});
    let deprecated = "---\n{apiVersion: v1, kind: Endpoints, metadata: {name: legacy}}\n";
    let commit = f.commit("Add", &[("shop/a.yaml", &(patched(&needing("by-hand"), nowhere) + deprecated))]);
    f.wait_fetched(&commit);
    f.app("shop", blocking());
    let revision = f.wait_phase("shop", &commit, Phase::Observing);
    let plan = revision.plan();
    assert_eq!(told(plan), [""; 0]);
    assert_contains(&warnings(plan, "api"), "it needs Secret/by-hand, which exists, but nothing manages it");
    assert_contains(&warnings(plan, "api"), "fit no current node: none matches the nodeSelector pool=gpu");
    assert_contains(&warnings(plan, "legacy"), "deprecated");
}

#[test]
fn an_application_that_brings_all_it_needs_and_starts_no_pod_costs_no_request() {
    let f = Fixture::new("predict-cost");
    let rest = "---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: api}}\n---\n\
        {apiVersion: v1, kind: Service, metadata: {name: api}, spec: {selector: {app: api}, ports: [{port: 80}]}}\n";
    let pod = json!({"spec": {"replicas": 0, "template": {"spec": {"serviceAccountName": "api"}}}});
    let workload = deployment_with("api", pod, json!({"envFrom": [{"configMapRef": {"name": "api"}}]}));
    let mut audit = f.writes();
    let plan = waiting(&f, "shop", &(workload + &config_map("api", "1") + rest));
    assert!(plan.resources.iter().all(|planned| planned.action == Action::Create) && plan.predictions.is_empty());
    let mut requests = audit.requests();
    requests.retain(|request| request.impersonated_user.is_some() && !request.resource.is_empty());
    assert!(!requests.is_empty());
    // The plan itself lists what is the Application's, and reads and dry-runs each object.
    requests.retain(|request| request.name != "api" && !request.uri.contains("labelSelector=sync.kuvryn.io"));
    assert_eq!(requests, []);
}
