//! No change, no write: shown from the API server's audit log.

use crate::support::*;

/// Waits through polls and resyncs, and fails if there was a write.
#[track_caller]
fn assert_quiet(f: &Fixture, audit: &mut Writes, applications: &[&str]) {
    f.wait_served("/metrics", &format!(r#"ksync_renders_total{{cache="miss"}} {}"#, applications.len()));
    f.wait_resyncs(3 * applications.len());
    f.wait_polls(3);
    assert_eq!(audit.read(), []);
}

/// The Event comes last, after the status that a test has waited for.
fn settled<'a>(f: &Fixture<'a>, application: &str, event: &str) -> Writes<'a> {
    f.wait_event(application, event);
    f.wait_polls(2);
    f.writes()
}

#[test]
fn a_converged_application_causes_no_write_over_polls_resyncs_and_a_restart() {
    let f = Fixture::with_flags("quiet", QUICK_RESYNCS);
    // Defaults, normalised quantities and stringData all differ between git and the server.
    let workload =
        deployment_with("api", json!({}), json!({"resources": {"requests": {"cpu": "0.01", "memory": "1024Ki"}}}));
    let service =
        "{apiVersion: v1, kind: Service, metadata: {name: api}, spec: {selector: {app: api}, ports: [{port: 80}]}}";
    let objects = workload + &secret("token", "hunter2") + &config_map("website", "1");
    let mut audit = f.writes();
    let policy = json!({"sync": {"prune": true, "selfHeal": true}});
    f.deploy("website", policy, &[("website/a.yaml", &objects), ("website/service.yaml", service)]);
    let chart = [
        ("shopfront/Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0\n"),
        ("shopfront/templates/a.yaml", &config_map("shopfront", "1")),
    ];
    f.wait_ready("website", &f.deploy("shopfront", json!({}), &chart));
    let written: Vec<_> = audit.read().into_iter().map(|write| write.resource).collect();
    for resource in ["deployments", "revisions", "applications", "repositories", "events"] {
        assert!(written.iter().any(|seen| seen == resource), "the audit log does not show writes to {resource}");
    }

    let mut audit = settled(&f, "shopfront", reason::HEALTHY);
    assert_quiet(&f, &mut audit, &["website", "shopfront"]);
    f.restart_controller(QUICK_RESYNCS);
    assert_quiet(&f, &mut audit, &["website", "shopfront"]);
}

#[test]
fn a_plan_that_waits_for_approval_causes_no_write_either() {
    let f = Fixture::with_flags("quiet-manual", QUICK_RESYNCS);
    let commit = f.commit("Add", &[("website/a.yaml", &(config_map("website", "1") + &secret("token", "hunter2")))]);
    f.app("website", json!({}));
    f.wait_phase("website", &commit, Phase::AwaitingApproval);
    let mut audit = settled(&f, "website", reason::AWAITING_APPROVAL);
    f.restart_controller(QUICK_RESYNCS);
    assert_quiet(&f, &mut audit, &["website"]);
}

#[test]
fn an_unrelated_commit_is_only_noted_in_two_statuses_and_the_repositorys_event() {
    let f = Fixture::new("unrelated");
    f.deploy("web", json!({}), &[("web/a.yaml", &config_map("settings", "1"))]);
    let mut audit = settled(&f, "web", reason::HEALTHY);
    let events_of_web = || f.ns.list("events").iter().filter(|event| event["involvedObject"]["name"] != "repo").count();
    let events = events_of_web();
    f.wait_ready("web", &f.commit("Write docs", &[("README.md", "Hello")]));
    f.wait_polls(2);
    let mut written: Vec<_> =
        audit.read().iter().map(|write| format!("{}/{}", write.resource, write.subresource)).collect();
    written.sort();
    written.dedup();
    assert_eq!(written, ["applications/status", "events/", "repositories/status"]);
    assert_eq!(events_of_web(), events);
    assert_eq!(f.revisions("web").len(), 1);
}

#[test]
fn what_the_server_and_other_controllers_fill_in_causes_no_write() {
    let f = Fixture::with_flags("filled-in", QUICK_RESYNCS);
    let (ns, group) = (f.ns.name(), format!("{}.example.com", f.ns));
    f.grant_cluster_wide("deployer", json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]));
    f.clean_up(&format!("crd/gadgets.{group}"));
    f.clean_up(&format!("clusterrole/{ns}"));
    let manifests = format!(
        "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {{name: gadgets.{group}, creationTimestamp: null}}
spec:
  group: {group}
  scope: Namespaced
  names: {{kind: Gadget, plural: gadgets}}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          parts: {{type: array, items: {{type: object, properties: {{size: {{type: integer, default: 1}}}}}}}}
status: {{acceptedNames: {{kind: '', plural: ''}}, conditions: [], storedVersions: []}}
---
{{apiVersion: {group}/v1, kind: Gadget, metadata: {{name: one, labels: {{}}, annotations: null}}, parts: [{{}}]}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{name: {ns}}}
aggregationRule: {{clusterRoleSelectors: [{{matchLabels: {{rbac.authorization.k8s.io/aggregate-to-view: 'true'}}}}]}}
rules: []
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{name: db}}
spec:
  replicas: 0
  selector: {{matchLabels: {{app: db}}}}
  template:
    metadata: {{labels: {{app: db}}, annotations: {{}}, creationTimestamp: null}}
    spec: {{nodeSelector: {{}}, tolerations: [], containers: [{{name: main, image: 'busybox:1.36', env: null, resources: {{}}}}]}}
  volumeClaimTemplates:
  - {{metadata: {{name: data}}, spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1024Mi}}}}}}}}
"
    );
    f.deploy(
        "web",
        json!({"sync": {"selfHeal": true}}),
        &[("web/all.yaml", &(manifests + &config_map("settings", "1")))],
    );
    let mut audit = settled(&f, "web", reason::HEALTHY);
    f.restart_controller(QUICK_RESYNCS);
    assert_quiet(&f, &mut audit, &["web"]);
    assert_eq!(f.events("web", reason::DRIFT_REPAIRED), [""; 0]);
}

#[test]
fn a_status_that_another_controller_keeps_changing_causes_no_dry_run() {
    let f = Fixture::new("churn");
    let group = f.install_widgets();
    f.deploy("web", json!({}), &[("web/a.yaml", &widget(&format!("{group}/v1"), "one"))]);
    let mut audit = settled(&f, "web", reason::HEALTHY);
    let path = format!("/apis/{group}/v1/namespaces/{}/widgets/one/status", f.ns);
    let (mut beats, mut reconciles) = (0, 0);
    f.wait("five reconciles have seen the churn", || {
        beats += 1;
        f.cluster.request("PATCH", &path, Some(&json!({"status": {"beats": beats}}))).success()?;
        for request in audit.requests() {
            assert!(!request.dry_run && !request.is_write(), "{request:?}");
            reconciles += usize::from(request.verb == "get" && request.resource == "widgets");
        }
        if reconciles >= 5 { Ok(()) } else { Err(format!("{reconciles} reconciles")) }
    });
}

#[test]
fn a_plan_too_large_to_store_is_truncated_and_says_so() {
    let f = Fixture::new("large-plan");
    let manifests: String = (0..100).map(|index| config_map(&format!("map-{index}"), &"x".repeat(4000))).collect();
    let commit = f.commit("Add", &[("web/all.yaml", &manifests)]);
    f.app("web", json!({}));
    let summary = f.wait_phase("web", &commit, Phase::AwaitingApproval).plan().summary;
    assert_eq!((summary.create, summary.truncated), (100, true));
}

#[test]
fn a_diagnosis_too_large_to_store_is_truncated_and_says_so() {
    let f = Fixture::new("many-causes");
    let names: Vec<_> = (0..12).map(|number| format!("map-{number}")).collect();
    f.deploy("web", json!({}), &[("web/a.yaml", &names.iter().map(|name| config_map(name, "1")).collect::<String>())]);
    names.iter().for_each(|name| f.ns.delete(&format!("configmap/{name}")));
    let status = f.wait_app("web", "misses all", |status| status.resources.degraded == 12);
    assert_eq!(status.diagnosis.len(), 10);
    assert_contains(&Condition::find(&status.conditions, "Ready").unwrap().message, "truncated to 10 causes");
}

#[test]
fn a_status_write_neither_respells_the_spec_nor_comes_to_own_it() {
    let f = Fixture::new("quiet-spec");
    f.deploy("web", json!({"health": {"timeout": "600s"}}), &[("web/a.yaml", &config_map("web", "1"))]);
    let path = format!("/apis/{}/namespaces/{}/applications/web", ksync_api::API_VERSION, f.ns);
    let stored = f.cluster.request("GET", &path, None).success().unwrap();
    assert_eq!((&stored["spec"]["health"]["timeout"], &stored["metadata"]["generation"]), (&json!("600s"), &json!(1)));
    let entries = stored["metadata"]["managedFields"].as_array().unwrap();
    let (of_status, others): (Vec<_>, Vec<_>) = entries.iter().partition(|entry| entry["subresource"] == "status");
    assert_eq!(of_status[0]["fieldsV1"], json!({"f:status": {}}));
    assert!(others[0]["fieldsV1"]["f:spec"]["f:health"]["f:timeout"].is_object(), "{others:?}");
}
