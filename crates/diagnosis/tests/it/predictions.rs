//! What a plan is and is not blamed for.

use ksync_diagnosis::Proposal;
use ksync_manifest::Object;
use serde_json::{Value, json};

use crate::world::*;

const NONE: [&str; 0] = [];

fn plain(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    object(api_version, kind, name, None, spec, Value::Null)
}

fn with(mut object: Value, path: &[&str], value: Value) -> Value {
    *path.iter().fold(&mut object, |place, key| &mut place[key]) = value;
    object
}

fn creating(objects: &[Value]) -> Proposal {
    let mut proposal = Proposal::default();
    objects.iter().for_each(|object| proposal.change(Object::new(object.clone()), None, 0));
    proposal
}

fn updating(before: &Value, after: Value, kept: &[Value]) -> Proposal {
    let mut proposal = Proposal::default();
    proposal.change(Object::new(after), Some(Object::new(before.clone())), 0);
    kept.iter().for_each(|object| proposal.keep(Object::new(object.clone()), 0));
    proposal
}

fn predicted(proposal: &Proposal, world: &[Value]) -> Vec<String> {
    let (report, ..) = predict(proposal, world);
    report.causes.iter().map(|cause| format!("{} {}", cause.reason, cause.summary)).collect()
}

/// Its Secret `db` is the one that [`deployment`] needs.
fn secret() -> Value {
    with(plain("v1", "Secret", "db", Value::Null), &["data"], json!({"user": ""}))
}

fn running(containers: Value) -> Value {
    with(deployment(1, 1), &["spec", "template", "spec", "containers"], containers)
}

fn job(account: &str, args: Value) -> Value {
    let spec = json!({"serviceAccountName": account, "containers": [{"name": "job", "args": args}]});
    plain("batch/v1", "Job", "setup", json!({"template": {"spec": spec}}))
}

#[test]
fn a_secret_that_something_will_make_is_not_missing() {
    let web = deployment(1, 0);
    let account = plain("v1", "ServiceAccount", "provider", Value::Null);
    let role = |verb: &str| {
        let role = plain("rbac.authorization.k8s.io/v1", "Role", "provider", Value::Null);
        with(role, &["rules"], json!([{"resources": ["secrets"], "verbs": [verb]}]))
    };
    let binding = plain("rbac.authorization.k8s.io/v1", "RoleBinding", "provider", Value::Null);
    let binding = with(binding, &["roleRef"], json!({"kind": "Role", "name": "provider"}));
    let binding = with(binding, &["subjects"], json!([{"kind": "ServiceAccount", "name": "provider"}]));
    let ingress = plain("networking.k8s.io/v1", "Ingress", "shop", json!({"tls": [{"secretName": "db"}]}));
    let makers = [
        vec![secret()],
        vec![plain("cert-manager.io/v1", "Certificate", "tls", json!({"secretName": "db"}))],
        vec![plain("external-secrets.io/v1", "ExternalSecret", "db", json!({}))],
        vec![plain("bitnami.com/v1alpha1", "SealedSecret", "db", json!({}))],
        vec![with(ingress.clone(), &["metadata", "annotations"], json!({"cert-manager.io/cluster-issuer": "ca"}))],
        vec![plain("example.com/v1", "VaultSecret", "any", json!({"destination": {"name": "db"}}))],
        vec![account.clone(), job("provider", json!(["--secret-name=db"]))],
        vec![account.clone(), job("provider", json!([])), role("create"), binding.clone()],
    ];
    for provider in makers {
        assert_eq!(
            predicted(&creating(&[std::slice::from_ref(&web), &provider[..]].concat()), &[]),
            NONE,
            "{provider:#?}"
        );
    }
    let bystanders = [
        vec![],
        vec![ingress],
        vec![plain("cert-manager.io/v1", "Certificate", "db", json!({"secretName": "other"}))],
        vec![plain("monitoring.coreos.com/v1", "ServiceMonitor", "db", json!({}))],
        vec![plain("example.com/v1", "Queue", "jobs", json!({}))],
        vec![job("default", json!(["migrate", "db"]))],
        vec![account, job("provider", json!([])), role("get"), binding],
    ];
    for others in bystanders {
        let proposal = creating(&[std::slice::from_ref(&web), &others[..]].concat());
        assert_eq!(predicted(&proposal, &[]), ["MissingSecret Deployment/web → Secret/db"], "{others:#?}");
    }
}

#[test]
fn a_claim_template_makes_claims_and_needs_its_class() {
    let set = |class: Value| {
        let claims = json!([{"metadata": {"name": "data"}, "spec": {"storageClassName": class}}]);
        plain("apps/v1", "StatefulSet", "db", json!({"volumeClaimTemplates": claims, "template": {"spec": {}}}))
    };
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data-db-0"}}]);
    let backup = plain("v1", "Pod", "backup", json!({"volumes": volumes}));
    assert_eq!(predicted(&creating(&[set(Value::Null), backup.clone()]), &[]), NONE);
    assert_eq!(predicted(&creating(&[backup]), &[]).len(), 1);
    assert_eq!(
        predicted(&creating(&[set(json!("fast"))]), &[]),
        ["MissingStorageClass StatefulSet/db → StorageClass/fast"]
    );
}

#[test]
fn a_key_may_come_only_from_a_producer_that_changes() {
    let web = running(json!([{"name": "app", "env": [{"valueFrom": {"secretKeyRef": {"name": "db", "key": "pin"}}}]}]));
    let producer = plain("external-secrets.io/v1", "ExternalSecret", "db", json!({}));
    let world = [secret(), producer.clone()];
    assert_eq!(predicted(&creating(std::slice::from_ref(&web)), &world).len(), 1);
    assert_eq!(predicted(&creating(&[web, producer]), &world), NONE);
}

#[test]
fn pruning_a_producer_takes_the_secret_that_it_owns() {
    let producer = plain("external-secrets.io/v1", "ExternalSecret", "provider", json!({"target": {"name": "db"}}));
    let mut proposal = Proposal::default();
    proposal.keep(Object::new(deployment(1, 1)), 0);
    proposal.prune(Object::new(producer.clone()));
    let owned = with(secret(), &["metadata", "ownerReferences"], json!([{"uid": "provider"}]));
    assert_eq!(predicted(&proposal, &[producer.clone(), owned]), ["MissingSecret Deployment/web → Secret/db"]);
    assert_eq!(predicted(&proposal, &[producer, secret()]), NONE);
}

#[test]
fn new_pod_labels_leave_a_service_empty_unless_it_selects_what_pods_gain_later() {
    let old = with(running(json!([])), &["spec", "template", "metadata", "labels", "tier"], json!("front"));
    let new = with(old.clone(), &["spec", "template", "metadata", "labels", "tier"], json!("edge"));
    let labels = json!({"app": "web", "tier": "front", "role": "leader"});
    let pod = with(pod("a", json!({"ready": true})), &["metadata", "labels"], labels);
    let selecting = |selector| with(service(), &["spec", "selector"], selector);
    let front = selecting(json!({"app": "web", "tier": "front"}));
    let expected = ["NoReadyEndpoints Service/front"];
    assert_eq!(
        predicted(&updating(&old, new.clone(), std::slice::from_ref(&front)), &[old.clone(), pod.clone()]),
        expected
    );
    // Someone else's Service suffers the same.
    assert_eq!(predicted(&updating(&old, new.clone(), &[]), &[old.clone(), pod.clone(), front]), expected);

    let mut proposal = updating(&old, new, &[]);
    proposal.change(Object::new(selecting(json!({"app": "web", "role": "leader"}))), None, 0);
    assert_eq!(predicted(&proposal, &[old, pod]), NONE);
}

#[test]
fn a_named_port_that_a_template_drops_is_missed_unless_admission_adds_it() {
    let serving = |name: &str| running(json!([{"name": "app", "ports": [{"name": name, "containerPort": 80}]}]));
    let ports = json!([{"port": 80, "targetPort": 80}, {"port": 81, "targetPort": "admin"}]);
    let service = with(service(), &["spec", "ports"], ports);
    let old_pod =
        with(pod("a", json!({"ready": true})), &["spec"], serving("admin")["spec"]["template"]["spec"].take());
    let mut proposal = updating(&serving("admin"), serving("http"), &[service]);
    assert_eq!(predicted(&proposal, std::slice::from_ref(&old_pod)), ["PortNotFound Service/front"]);
    proposal.record_trial(Object::new(serving("http")).id(), Ok(Object::new(old_pod.clone())));
    assert_eq!(predicted(&proposal, &[old_pod]), NONE);
}

#[test]
fn an_autoscaler_needs_requests_from_the_template_or_from_a_limit_range() {
    let spec = json!({"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "targetCPUUtilizationPercentage": 80});
    let autoscaler = plain("autoscaling/v1", "HorizontalPodAutoscaler", "web", spec);
    let proposal = updating(&deployment(1, 1), running(json!([{"name": "app"}])), &[autoscaler]);
    let old_pod = pod("a", json!({"ready": true}));
    assert_eq!(predicted(&proposal, &[old_pod]), ["ResourceRequestMissing HorizontalPodAutoscaler/web"]);
    let range = plain("v1", "LimitRange", "defaults", json!({"limits": [{"defaultRequest": {"cpu": "1"}}]}));
    assert_eq!(predicted(&proposal, &[range]), NONE);
}

#[test]
fn a_refusal_by_a_rule_that_the_plan_changes_is_not_believed() {
    let web = running(json!([{"name": "app"}]));
    let refused = |others: &[Value], refusal: &str| {
        let mut proposal = creating(&[std::slice::from_ref(&web), others].concat());
        proposal.record_trial(Object::new(web.clone()).id(), Err(format!("pods \"web\" is forbidden: {refusal}")));
        predicted(&proposal, &[]).len()
    };
    let cases = [
        ("violates PodSecurity \"baseline:latest\": privileged", plain("v1", "Namespace", "shop", Value::Null)),
        ("failed quota: team: must specify cpu for: app", plain("v1", "LimitRange", "defaults", Value::Null)),
        ("denied request", plain("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", "p", Value::Null)),
    ];
    for (refusal, rule) in cases {
        assert_eq!((refused(&[], refusal), refused(&[rule], refusal)), (1, 0), "{refusal}");
    }
}

#[test]
fn a_quota_or_a_limit_range_leads_to_the_container_and_the_amount_that_it_refuses() {
    let sized = |name: &str, cpu: &str, memory: &str| json!({"name": name, "resources": {"requests": {"cpu": cpu}, "limits": {"memory": memory}}});
    let web = running(json!([sized("app", "2", "2048Mi"), sized("tiny", "1m", "64Mi"), sized("last", "1", "64Mi")]));
    let range = plain("v1", "LimitRange", "bounds", Value::Null);
    let (large, small) = (
        "maximum memory usage per Container is 1Gi, but limit is 2Gi",
        "minimum cpu usage per Container is 10m, but request is 1m",
    );
    for (refusal, field) in [
        (large, "app].resources.limits.memory"),
        (&*format!("[{small}, {large}]"), "tiny].resources.requests.cpu"),
        ("exceeded quota: q, requested: cpu=3001m, used: cpu=0, limited: cpu=1", "app].resources.requests.cpu"),
        ("failed quota: q: must specify limits.cpu for: app,tiny; requests.memory for: last", "app].resources"),
    ] {
        let mut proposal = creating(std::slice::from_ref(&web));
        proposal.record_trial(Object::new(web.clone()).id(), Err(format!("pods \"web\" is forbidden: {refusal}")));
        let (report, ..) = predict(&proposal, std::slice::from_ref(&range));
        assert_eq!(report.causes[0].field, format!("spec.template.spec.containers[name={field}"), "{refusal}");
    }
}

#[test]
fn new_workloads_must_fit_together_in_the_quota_that_the_plan_leaves() {
    let quota = |cpu: &str| plain("v1", "ResourceQuota", "team", json!({"hard": {"requests.cpu": cpu}}));
    // Each Pod requests 9.
    let workloads = [with(deployment(1, 0), &["metadata", "name"], json!("api")), deployment(1, 0), secret()];
    let planned = |cpu| predicted(&creating(&[&workloads[..], &[quota(cpu)]].concat()), &[quota("1")]);
    assert_eq!(planned("17500m"), ["FailedCreate Deployment/web → ResourceQuota/team"]);
    assert_eq!(planned("18"), NONE);
}

#[test]
fn only_a_name_that_is_sure_to_be_refused_is_an_invalid_image() {
    let count = |image| predicted(&creating(&[running(json!([{"name": "app", "image": image}]))]), &[]).len();
    assert_eq!(["a", "Registry.example:5000/a/b_c:V1.2", "[::1]:5000/a", "a:1@sha256:ab", " "].map(count), [0; 5]);
    assert_eq!(["a:", "/a:1", "a//b", "a/B:1", "a:<no value>", "a:1:2", "a@", ":1"].map(count), [1; 8]);
}

#[test]
fn what_the_plan_does_not_touch_costs_no_read_and_is_not_blamed_on_it() {
    let settings = |value| with(plain("v1", "ConfigMap", "settings", Value::Null), &["data", "mode"], json!(value));
    let (report, _, reads) = predict(&updating(&settings("a"), settings("b"), &[deployment(1, 0), service()]), &[]);
    assert_eq!((reasons(&report), reads), (vec![], 0));
}

#[test]
fn a_dependency_is_warned_of_if_nothing_keeps_it_or_it_comes_too_late() {
    let warnings = |proposal: &Proposal, secret: Value| predict(proposal, &[secret]).1.join("\n");
    let made_by = |manager: &str| with(secret(), &["metadata", "managedFields"], json!([{"manager": manager}]));
    let helms = |secret| with(secret, &["metadata", "labels"], json!({"app.kubernetes.io/managed-by": "Helm"}));
    let mut proposal = creating(&[deployment(1, 0)]);
    assert!(warnings(&proposal, helms(made_by("kubectl-create"))).contains("nothing manages it"));
    assert_eq!(warnings(&proposal, helms(made_by("Go-http-client"))), "");
    assert_eq!(warnings(&proposal, made_by("argocd-controller")), "");
    proposal.abandon(Object::new(secret()).id());
    assert!(warnings(&proposal, made_by("argocd-controller")).contains("no longer in git"));

    let mut proposal = creating(&[deployment(1, 0)]);
    proposal.change(Object::new(secret()), None, 1);
    assert!(warnings(&proposal, service()).contains("later wave"));
}

#[test]
fn a_script_that_ends_is_no_warning_whatever_its_container_is_called() {
    let warns = |list: &str, script: &str| {
        let mut spec =
            json!({"restartPolicy": "Never", "containers": [{"name": "work", "image": "work"}], "initContainers": []});
        spec[list]
            .as_array_mut()
            .unwrap()
            .push(json!({"name": "sidecar", "image": "shell", "command": ["sh", "-c", script]}));
        let job = object("batch/v1", "Job", "report", None, json!({"template": {"spec": spec}}), json!({}));
        !predict(&creating(&[job]), &[]).1.is_empty()
    };
    for list in ["containers", "initContainers"] {
        assert!(warns(list, "echo started && tail -f log"), "{list}");
        assert!(
            !warns(list, "until [ -f done ]; do sleep 1; done") && !warns(list, "echo 'tail -f log' > run.sh"),
            "{list}"
        );
    }
}

#[test]
fn a_priority_class_that_goes_breaks_a_workload_and_not_a_pod_that_exists() {
    let class = with(
        plain("scheduling.k8s.io/v1", "PriorityClass", "high", Value::Null),
        &["metadata", "namespace"],
        json!(""),
    );
    let mut proposal = Proposal::default();
    proposal.prune(Object::new(class.clone()));
    let spec = json!({"priorityClassName": "high", "containers": [{"name": "app"}]});
    let pod = object("v1", "Pod", "loose", None, spec.clone(), json!({"phase": "Running"}));
    assert_eq!(predicted(&proposal, &[class.clone(), pod.clone()]), NONE);
    let mut in_git = Proposal::default();
    in_git.prune(Object::new(class.clone()));
    in_git.keep(Object::new(pod), 0);
    assert!(predict(&in_git, &[]).0.causes[0].message.contains("is pruned, so no Pod can be created"));
    let web = with(deployment(1, 1), &["spec", "template", "spec"], spec);
    assert_eq!(predicted(&proposal, &[class, web]), ["MissingPriorityClass Deployment/web → PriorityClass/high"]);
}
