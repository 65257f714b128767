//! `ksync impact`

use crate::support::*;

const ROUTING: &str = "
---
{apiVersion: v1, kind: Service, metadata: {name: api}, spec: {selector: {app: api}, ports: [{port: 80}]}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: shop}
spec: {defaultBackend: {service: {name: api, port: {number: 80}}}}
";

fn using(name: &str, reference: Value) -> String {
    deployment_with(name, json!({"spec": {"replicas": 0}}), json!({"envFrom": [{"secretRef": reference}]}))
}

/// Each affected object as `effect Kind/name`, in order of the alphabet.
fn effects(answer: &Value) -> Vec<String> {
    let word = |value: &Value| value.as_str().unwrap().to_owned();
    let line = |entry: &Value| {
        format!("{} {}/{}", word(&entry["effect"]), word(&entry["resource"]["kind"]), word(&entry["resource"]["name"]))
    };
    let mut lines: Vec<_> = answer["affected"].as_array().unwrap().iter().map(line).collect();
    lines.sort();
    lines
}

#[test]
fn a_loss_spreads_along_required_uses_and_stops_at_optional_ones() {
    let f = Fixture::without_controller("impact");
    let users = using("api", json!({"name": "db"})) + &using("stats", json!({"name": "db", "optional": true}));
    let stats = "---\n{apiVersion: v1, kind: Service, metadata: {name: stats}, spec: {selector: {app: stats}, ports: [{port: 80}]}}\n";
    f.ns.apply(
        &(secret("db", "hunter2-hunter2")
            + &secret("idle", "1")
            + &users
            + ROUTING
            + stats
            + &using("other", json!({"name": "x"}))),
    );
    let answer = f.ksync("impact secret/db -o json").ok().never_says("hunter2").json();
    assert_eq!(
        effects(&answer),
        ["breaks Deployment/api", "breaks Ingress/shop", "breaks Service/api", "optional Deployment/stats"]
    );
    let chain: Vec<_> = answer["affected"][2]["chain"].as_array().unwrap().iter().map(|link| &link["kind"]).collect();
    assert_eq!(chain, ["Ingress", "Service", "Deployment", "Secret"]);
    f.ksync("impact secret/db --exit-code")
        .exits(1)
        .has_row(&["Deployment/api", "cannot start"])
        .says("envFrom[0].secretRef.name");
    f.ksync("impact secret/idle --exit-code").ok().says("No use of Secret/idle was found.");
    f.ksync(&format!("impact namespace/{}", f.ns)).ok().has_row(&["Deployment/other", "deleted"]);

    f.ksync("impact secret/bd").exits(2).notes("did you mean secret/db?");
    f.ksync("impact db").exits(2).notes("KIND/NAME");
    f.grant_user("alice", json!([{"apiGroups": ["apps"], "resources": ["*"], "verbs": ["list"]}]));
    let mut audit = f.cluster.audit();
    let partly = f
        .ksync_as("alice", "impact secret/db -o json")
        .ok()
        .says("could not get Secret db")
        .says("could not list Services");
    assert_eq!(effects(&partly.json()), ["breaks Deployment/api", "optional Deployment/stats"]);
    f.ksync_as("alice", "impact secret/idle --exit-code").exits(2).says("in what you may read").says("not visible");
    let mut requests = audit.read();
    requests.retain(|request| request.user == "alice" && request.namespace == f.ns.name());
    assert!(!requests.is_empty() && !requests.iter().any(|request| request.is_write()), "{requests:#?}");
}

#[test]
fn a_service_with_other_pods_survives_and_a_pod_speaks_for_its_workload() {
    let f = Fixture::without_controller("impact-pods");
    let template = json!({"spec": {"template": {"metadata": {"labels": {"tier": "front"}}}}});
    let service = "---\n{apiVersion: v1, kind: Service, metadata: {name: front}, spec: {selector: {tier: front}, ports: [{port: 80}]}}\n";
    let store = "---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: store}
spec:
  selector: {matchLabels: {app: store}}
  template: {metadata: {labels: {app: store}}, spec: {containers: [{name: main, image: 'busybox:1.36'}]}}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}]
";
    let fronts = ["blue", "green"].map(|name| deployment_with(name, template.clone(), json!({}))).concat();
    f.ns.apply(&(fronts + service + store));
    eventually("the Pods exist", || (f.ns.list("pod").len() == 3).then_some(()).ok_or("too few".to_owned()));
    f.ksync("impact deployment/blue --exit-code")
        .ok()
        .has_row(&["Service/front", "still has Pods of Deployment/green"]);
    assert_eq!(effects(&f.ksync("impact pvc/data-store-0 -o json").ok().json()), ["breaks StatefulSet/store"]);
    let both = effects(&f.ksync("impact configmap/kube-root-ca.crt -o json").ok().json());
    assert!(both.contains(&"breaks Service/front".to_owned()), "{both:?}");
}

#[test]
fn applications_are_hit_through_their_objects_their_settings_and_each_other() {
    let f = Fixture::new("impact-apps");
    f.ns.apply(&(secret("db", "1") + &config_map("values", "{}")));
    let deletes = json!({"deletionPolicy": "DeleteManagedResources"});
    f.deploy("web", deletes, &[("web/a.yaml", &(using("api", json!({"name": "db"})) + &secret("kept", "1")))]);
    let helm = json!({"valuesFrom": [{"kind": "ConfigMap", "name": "values"}]});
    f.app("shop", json!({"dependsOn": [{"name": "web"}], "source": {"render": {"helm": helm}}}));
    let of = |target: &str| effects(&f.ksync(&format!("impact {target} -o json")).ok().json());
    assert_eq!(of("secret/db"), ["breaks Application/shop", "breaks Application/web", "breaks Deployment/api"]);
    f.ksync("impact secret/db").ok().says("Applications affected: web, shop.");
    assert_eq!(of("configmap/values"), ["breaks Application/shop"]);
    assert_eq!(of("repository/repo"), ["breaks Application/shop", "breaks Application/web"]);
    assert_eq!(of("application/web"), ["breaks Application/shop", "deleted Deployment/api"]);
    // Or the finalizer would outlive the controller, and keep the namespace.
    f.ns.delete("application/shop");
    f.ns.delete("application/web");
    f.wait_gone("application/web");
}

#[test]
fn a_caller_in_another_namespace_may_have_the_address_in_a_config_map() {
    let f = Fixture::without_controller("impact-caller");
    f.ns.apply(&service("api", json!({"ports": [{"port": 80}]})));
    let address = config_map("settings", &format!("http://api.{}.svc", f.ns.name()));
    let caller = deployment_with("caller", json!({}), json!({"envFrom": [{"configMapRef": {"name": "settings"}}]}));
    let elsewhere = f.cluster.namespace("callers");
    elsewhere.apply(&(address + &caller));
    f.ksync("impact service/api").ok().says("Deployment/caller");
}
