//! What the controller records in an Application's status.

use ksync_api::{ApplicationStatus, Cause};

use crate::support::*;

fn start(f: &Fixture<'_>, manifests: &str) -> String {
    let commit = f.commit("Add web", &[("web/all.yaml", manifests)]);
    f.wait_fetched(&commit);
    f.app("web", automatic());
    commit
}

fn wait_cause(f: &Fixture<'_>, reason: &str) -> Cause {
    let has_it = |status: &ApplicationStatus| status.diagnosis.first().is_some_and(|cause| cause.reason == reason);
    f.wait_app("web", &format!("is diagnosed with {reason}"), has_it).diagnosis.remove(0)
}

fn restarts(f: &Fixture<'_>) -> i64 {
    let counts =
        f.ns.list("pods").into_iter().map(|pod| pod["status"]["containerStatuses"][0]["restartCount"].as_i64());
    counts.flatten().min().unwrap_or_default()
}

#[test]
fn a_chain_lands_in_status_and_clears_when_its_root_is_repaired() {
    let f = Fixture::new("chain");
    let commit = start(&f, &deployment_with("web", json!({}), json!({"envFrom": [{"secretRef": {"name": "db"}}]})));
    let cause = wait_cause(&f, "MissingSecret");
    let kinds: Vec<&str> = cause.chain.iter().map(|link| &*link.kind).collect();
    assert_eq!(kinds, ["Deployment", "ReplicaSet", "Pod", "Secret"]);
    assert_eq!(f.status("web").health.state, HealthState::Degraded);
    assert_contains(&f.wait_event("web", reason::DIAGNOSED), "Secret");
    let run = f.ksync("diagnose web").says("Application web is Degraded").has_row(&["Secret/db", "MissingSecret"]);
    assert_eq!(run.code, Some(1));
    f.ksync("graph web").ok().has_row(&["Deployment/web", "Degraded"]).has_row(&["Secret/db", "MissingSecret"]);

    f.ns.apply(&secret("db", "hunter2-hunter2"));
    assert_eq!(f.wait_ready("web", &commit).diagnosis, []);
    f.ksync("diagnose web").ok().says("Application web is Healthy");
}

#[test]
fn a_crash_loop_causes_no_write_while_its_pods_restart_and_are_ready_in_between() {
    let f = Fixture::new("steady");
    let crash = json!({"command": ["sh", "-c", "echo my-own-output; sleep 2; exit 3"]});
    start(&f, &deployment_with("web", json!({"spec": {"replicas": 2}}), crash));
    let cause = wait_cause(&f, "CrashLoopBackOff");
    f.wait_event("web", reason::DIAGNOSED);
    f.wait_polls(2);

    let (mut writes, before) = (f.writes(), restarts(&f));
    f.wait("each Pod has crashed again", || {
        let pods = f.ns.list("pods");
        let is_down = |pod: &Value| pod["status"]["containerStatuses"][0]["ready"] == false;
        if restarts(&f) > before && pods.iter().all(is_down) {
            Ok(())
        } else {
            Err(format!("{} restarts", restarts(&f)))
        }
    });
    f.wait_polls(2);
    assert_eq!(writes.read(), []);
    assert_eq!(f.status("web").diagnosis, [cause]);
    assert!(!json!(f.status("web")).to_string().contains("my-own-output"));
    f.ksync("diagnose web").has_row(&["log:", "my-own-output"]);
}

#[test]
fn healthy_rollouts_raise_no_alarm_and_a_converged_application_reads_no_pods() {
    let f = Fixture::new("calm");
    let version = |number: &str| {
        let container = json!({
            "command": ["sh", "-c", "sleep 3; exec httpd -f -p 8080"],
            "env": [{"name": "VERSION", "value": number}],
            "envFrom": [{"configMapRef": {"name": format!("settings-{number}")}}],
            "readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 1},
        });
        let service = "---\n{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}\n";
        let ingress = "---\n{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web}, spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}}\n";
        deployment_with("web", json!({"spec": {"replicas": 2}}), container)
            + &config_map(&format!("settings-{number}"), number)
            + service
            + ingress
    };
    let follow = |commit: &str| {
        f.wait_app("web", "is Healthy", |status| {
            assert_ne!(status.health.state, HealthState::Degraded, "{:?}", status.diagnosis);
            assert!(status.diagnosis.iter().all(|cause| cause.chain.len() == 1), "{:?}", status.diagnosis);
            status.health.state == HealthState::Healthy && status.deployed_revision.as_deref() == Some(commit)
        });
        f.wait_ready("web", commit);
    };
    follow(&start(&f, &version("1")));
    follow(&f.commit("Change web", &[("web/all.yaml", &version("2"))]));
    assert_eq!(f.events("web", reason::DIAGNOSED), [""; 0]);

    let mut log = f.writes();
    f.ksync("refresh web").ok();
    let requests = log.requests();
    assert!(requests.iter().any(|request| request.resource == "deployments"), "nothing was compared");
    let is_deep = |request: &&ksync_testkit::AuditEvent| {
        matches!(&*request.resource, "pods" | "replicasets") && request.impersonated_user.is_some()
    };
    assert_eq!(requests.iter().find(is_deep), None);
}

#[test]
fn evidence_that_the_service_account_may_not_read_is_said_to_be_hidden() {
    let f = Fixture::new("hidden");
    f.account("narrow");
    f.grant("narrow", json!([{"apiGroups": ["apps"], "resources": ["*"], "verbs": ["*"]}]));
    let web = deployment_with("web", json!({}), json!({"envFrom": [{"secretRef": {"name": "db"}}]}));
    f.wait_fetched(&f.commit("Add web", &[("web/all.yaml", &web)]));
    f.app("web", json!({"serviceAccountName": "narrow", "sync": {"automatic": true}}));
    let cause = wait_cause(&f, "ReplicasUnavailable");
    assert_eq!(cause.summary, "Deployment/web");
    assert!(cause.message.ends_with("not visible: could not list Pods: forbidden"), "{}", cause.message);
    assert_eq!(f.events("web", reason::DIAGNOSED), [""; 0]);
}

#[test]
fn an_apply_that_a_webhook_cannot_answer_leads_to_the_cause_in_its_pods() {
    let f = Fixture::new("webhook");
    let ns = f.ns.name();
    f.clean_up(&format!("validatingwebhookconfiguration/{ns}"));
    let configurations = ["validatingwebhookconfigurations", "mutatingwebhookconfigurations"];
    f.grant_cluster_wide(
        "deployer",
        json!([{"apiGroups": ["admissionregistration.k8s.io"], "resources": configurations, "verbs": ["list"]}]),
    );
    f.ns.apply(&deployment_with("policy", json!({}), json!({"envFrom": [{"secretRef": {"name": "policy-key"}}]})));
    f.ns.apply(&format!(
        "---
{{apiVersion: v1, kind: Service, metadata: {{name: policy}}, spec: {{selector: {{app: policy}}, ports: [{{port: 443}}]}}}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {{name: {ns}}}
webhooks:
  - name: {ns}.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {ns}}}}}
    rules: [{{apiGroups: [''], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}}]
    clientConfig: {{service: {{namespace: {ns}, name: policy}}}}"
    ));
    f.wait("the webhook is in force", || {
        let run = f.kubectl("create configmap probe --dry-run=server");
        if run.stderr.contains("failed calling webhook") { Ok(()) } else { Err(run.to_string()) }
    });
    start(&f, &config_map("settings", "1"));
    let cause = wait_cause(&f, "MissingSecret");
    assert!(cause.summary.starts_with("ConfigMap/settings → ValidatingWebhookConfiguration/"), "{}", cause.summary);
    assert!(cause.summary.ends_with("Secret/policy-key"), "{}", cause.summary);
}

#[test]
fn a_health_check_decides_and_one_that_errors_holds_the_next_wave() {
    let f = Fixture::new("health-check");
    let (ns, group) = (f.ns.name(), format!("{}.example.com", f.ns));
    super::suite::define(f.cluster, (&group, "v1", "Widget", true));
    f.clean_up(&format!("crd/widgets.{group}"));
    f.clean_up(&format!("healthcheck/{ns}"));
    f.grant("deployer", json!([{"apiGroups": [group], "resources": ["widgets"], "verbs": ["*"]}]));
    let rules = json!([
        {"expression": "object.status.phase == 'Broken'", "state": "Degraded", "message": "the widget is broken"},
        {"expression": "object.status.phase == 'Up'", "state": "Healthy"},
    ]);
    let spec = json!({"group": group, "kind": "Widget", "rules": rules});
    f.cluster.apply(
        &json!({"apiVersion": ksync_api::API_VERSION, "kind": "HealthCheck", "metadata": {"name": ns}, "spec": spec})
            .to_string(),
    );
    let later = json!({"name": "later", "annotations": {keys::SYNC_WAVE: "1"}});
    let commit = start(
        &f,
        &format!(
            "---\n{{apiVersion: {group}/v1, kind: Widget, metadata: {{name: one}}}}\n---\n{}\n",
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": later})
        ),
    );
    assert_contains(&wait_cause(&f, "HealthCheckError").message, "no such key: status");
    assert_eq!(f.ns.get("configmap/later"), None);

    let set_phase = |phase: &str| {
        let path = format!("/apis/{group}/v1/namespaces/{ns}/widgets/one/status");
        f.cluster.request("PATCH", &path, Some(&json!({"status": {"phase": phase}}))).success().unwrap();
    };
    set_phase("Up");
    f.wait_ready("web", &commit);
    assert!(f.ns.get("configmap/later").is_some());
    set_phase("Broken");
    assert_contains(&wait_cause(&f, "HealthCheck").message, "the widget is broken");
    assert_eq!(f.status("web").health.state, HealthState::Degraded);
}
