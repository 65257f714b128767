//! What the controller asks of the API server and of git, beyond the budgets that the benchmark checks.

use ksync_testkit::AuditEvent;
use ksync_testkit::servers::WebServer;

use crate::sources_git::store_secret;
use crate::support::*;

/// All but watches and their lists, which Applications share, and the polls of the Repository.
fn own_requests(audit: &mut Writes) -> Vec<String> {
    let is_own = |request: &AuditEvent| {
        !matches!(&*request.resource, "repositories" | "revisionchunks")
            && !request.name.starts_with("repo.")
            && request.name != "kuvryn-sync-keys"
            && (request.impersonated_user.is_some()
                || !matches!(&*request.verb, "list" | "watch")
                || request.resource == "revisions")
    };
    let describe = |request: AuditEvent| {
        format!("{} {} {}", if request.dry_run { "dry-run" } else { &request.verb }, request.resource, request.name)
    };
    audit.requests().into_iter().filter(is_own).map(describe).collect()
}

fn in_wave(manifest: &str, wave: usize) -> String {
    annotated(manifest, json!({"sync.kuvryn.io/sync-wave": wave.to_string()}))
}

#[test]
fn waves_and_hooks_cost_no_request_for_the_objects_of_other_stages() {
    let f = Fixture::new("stage-costs");
    let maps: String = (0..60).map(|number| in_wave(&config_map(&format!("map-{number}"), "1"), number / 6)).collect();
    let hook = |weight: usize| {
        let annotations = json!({"helm.sh/hook": "pre-install", "helm.sh/hook-weight": weight.to_string()});
        job(&format!("hook-{weight}"), "true", json!({"metadata": {"annotations": annotations}}))
    };
    let mut audit = f.writes();
    f.deploy("web", json!({}), &[("web/all.yaml", &(maps + &(0..3).map(hook).collect::<String>()))]);
    let requests = own_requests(&mut audit);
    assert_eq!(requests.iter().filter(|request| request.contains(" configmaps map-")).count(), 2 * 60, "{requests:#?}");
    assert_eq!(requests.iter().filter(|request| request.starts_with("dry-run jobs")).count(), 3, "{requests:#?}");
}

#[test]
fn an_object_that_appears_while_its_wave_waits_is_not_taken_over() {
    let f = Fixture::new("appears");
    let gated = deployment_with("db", json!({}), json!({"envFrom": [{"configMapRef": {"name": "gate"}}]}));
    let commit = f.commit("Add", &[("web/all.yaml", &(gated + &in_wave(&config_map("late", "1"), 1)))]);
    f.app("web", automatic());
    f.wait_app("web", "waits for the gate", |status| status.diagnosis.iter().any(|one| one.resource.name == "gate"));
    f.ns.apply(&(config_map("late", "1") + &config_map("gate", "open")));
    f.wait_revision("web", "is blocked", |revision| revision.is_of(&commit) && revision.status.failure.is_some());
    assert_contains(&f.wait_reason("web", "Ready", reason::CONFLICT), "ConfigMap/late");
    assert!(f.ns.get("configmap/late").unwrap()["metadata"]["labels"].is_null());
}

#[test]
fn values_from_the_cluster_are_read_again_only_when_they_change_and_share_a_watch() {
    let f = Fixture::with_flags("values-costs", QUICK_RESYNCS);
    let values = |name: &str, text: &str| {
        f.ns.apply(&format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{values.yaml: '{text}'}}}}"
        ));
    };
    values("first", "size: small");
    values("second", "other: 1");
    let from = json!([{"kind": "ConfigMap", "name": "first"}, {"kind": "ConfigMap", "name": "second"}]);
    let (mut watches, template) = (f.cluster.audit(), config_map("web", "{{ .Values.size }}"));
    let chart =
        [("web/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}"), ("web/templates/a.yaml", &template)];
    f.deploy("web", json!({"source": {"render": {"helm": {"valuesFrom": from}}}}), &chart);
    f.wait_event("web", reason::HEALTHY);
    let mut audit = f.writes();
    f.wait_resyncs(3);
    assert_eq!(own_requests(&mut audit), [""; 0]);
    values("first", "size: large");
    f.wait_value("web", "large");
    let reads: Vec<_> =
        own_requests(&mut audit).into_iter().filter(|request| request.starts_with("get configmaps")).collect();
    assert_eq!(reads.first().map(String::as_str), Some("get configmaps first"));
    assert!(watches.read().iter().all(|request| request.verb != "watch" || request.namespace != f.ns.name()));
}

#[test]
fn a_restart_reads_only_what_has_changed_and_still_repairs_it() {
    let f = Fixture::new("restart-costs");
    let objects = config_map("one", "1") + &config_map("two", "2") + &secret("token", "hunter2");
    f.deploy("web", json!({"sync": {"selfHeal": true}}), &[("web/all.yaml", &objects)]);
    f.wait_event("web", reason::HEALTHY);
    f.stop_controller();
    let mut audit = f.writes();
    f.restart_with_empty_cache(QUICK_RESYNCS);
    f.wait_resyncs(3);
    assert_eq!(own_requests(&mut audit).iter().filter(|request| !request.contains(" revisions ")).count(), 0);
    f.stop_controller();
    f.ns.patch("configmap/two", &json!({"data": {"value": "edited"}}));
    f.restart_with_empty_cache(QUICK_RESYNCS);
    f.wait_value("two", "2");
    assert!(own_requests(&mut audit).iter().all(|request| !request.starts_with("dry-run secrets")));
}

#[test]
fn repositories_share_a_fetch_only_with_the_same_credentials() {
    let f = Fixture::new("shared-fetch");
    let backend = f.git.url();
    let server = WebServer::https(move |request| request.forward_to(&backend));
    let private = |name: &str, interval: &str| {
        store_secret(&f, name, keys::GIT_CREDENTIALS, json!({"ca.crt": WebServer::authority(), "token": "same"}));
        let git = json!({"url": format!("{}/repo.git", server.url()), "auth": {"secretRef": {"name": name}}});
        f.repository(name, json!({"pollInterval": interval, "git": git}));
    };
    let is_at = |name: &str, commit: &str| {
        f.wait_repository(name, "is at the commit", |status| status.observed_revision.as_deref() == Some(commit));
    };
    let first = f.commit("First", &[("web/a.yaml", &config_map("web", "1"))]);
    f.repository("slow", json!({"pollInterval": "1h"}));
    private("private", "1h");
    store_secret(&f, "other", keys::GIT_CREDENTIALS, json!({"ca.crt": WebServer::authority(), "token": "other"}));
    let git = json!({"url": format!("{}/repo.git", server.url()), "auth": {"secretRef": {"name": "other"}}});
    f.repository("other", json!({"git": git}));
    ["slow", "private"].into_iter().for_each(|name| is_at(name, &first));
    let second = f.commit("Second", &[("web/a.yaml", &config_map("web", "2"))]);
    ["slow", "other"].into_iter().for_each(|name| is_at(name, &second));
    f.wait_polls(2);
    is_at("private", &first);

    // One that has lost its credentials keeps what it had, and gets no more from the other's fetches.
    private("twin", "1s");
    f.app("web", json!({"source": {"repositoryRef": {"name": "private"}}, "sync": {"automatic": true}}));
    f.wait_ready("web", &second);
    f.ns.delete("secret/private");
    f.ns.patch("repository/private", &json!({"metadata": {"annotations": {"sync.kuvryn.io/requested-at": "now"}}}));
    f.wait_repository("private", "has failed", |status| status.conditions.iter().all(|ready| !ready.is_true()));
    is_at("twin", &f.commit("Third", &[("web/a.yaml", &config_map("web", "3"))]));
    f.edit_app("web", json!({"sync": {"prune": true}}));
    assert_eq!(f.wait_app("web", "is reconciled", |_| true).desired_revision, Some(second));
}

#[test]
fn health_that_keeps_changing_is_reported_once_as_flapping() {
    let f = Fixture::new("flapping");
    let group = f.install_widgets();
    f.deploy("web", json!({}), &[("web/a.yaml", &widget(&format!("{group}/v1"), "one"))]);
    let path = format!("/apis/{group}/v1/namespaces/{}/widgets/one/status", f.ns);
    for state in [HealthState::Degraded, HealthState::Healthy].into_iter().cycle().take(5) {
        let stalled =
            json!({"type": "Stalled", "status": if state == HealthState::Healthy { "False" } else { "True" }});
        f.cluster.request("PATCH", &path, Some(&json!({"status": {"conditions": [stalled]}}))).success().unwrap();
        f.wait_app("web", &format!("is {state:?}"), |status| status.state == state);
    }
    assert_contains(&f.wait_reason("web", "Flapping", "Flapping"), "3 times");
    f.wait_event("web", "Flapping");
    f.ksync("get web").says("from Healthy to Degraded 3 times");
}
