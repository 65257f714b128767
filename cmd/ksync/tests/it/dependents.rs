//! No deletion takes a PVC or a Secret along unasked.

use crate::support::*;

fn database(service: &str) -> String {
    let pvc = json!({"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}});
    let spec = json!({"serviceName": service, "volumeClaimTemplates": [pvc], "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}});
    let object = json!({"kind": "StatefulSet", "metadata": {"annotations": {keys::REPLACE: "enabled"}}, "spec": spec});
    deployment_with("db", object, json!({}))
}

/// The Secret `secret`, which the ConfigMap `owner` owns.
fn add_owned_secret(f: &Fixture, name: &str, owner: &str) {
    let uid = f.ns.get(&format!("configmap/{owner}")).unwrap()["metadata"]["uid"].take();
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": owner, "uid": uid});
    f.ns.apply(&patched(&secret(name, "precious"), json!({"metadata": {"ownerReferences": [owner]}})));
}

#[test]
fn a_stateful_set_that_is_replaced_or_pruned_leaves_its_pvcs() {
    const PVC: &str = "persistentvolumeclaim/data-db-0";
    let f = Fixture::new("keeps-pvcs");
    f.commit("Add", &[("web/db.yaml", &database("one")), ("web/a.yaml", &config_map("a", "1"))]);
    f.app("web", json!({"sync": {"automatic": true, "prune": true}}));
    let is_owned = |pvc: &Value| pvc["metadata"]["ownerReferences"][0]["kind"] == "StatefulSet";
    let uid = f.wait_object(PVC, "has its owner", is_owned)["metadata"]["uid"].take();
    let is_kept = |pvc: &Value| pvc["metadata"]["uid"] == uid && pvc["metadata"]["deletionTimestamp"].is_null();

    f.commit("Replace", &[("web/db.yaml", &database("two"))]);
    let new = f.wait_object("statefulset/db", "is replaced", |set| set["spec"]["serviceName"] == "two");
    assert_eq!(new["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"], "Delete");
    let has_new_owner = |pvc: &Value| pvc["metadata"]["ownerReferences"][0]["uid"] == new["metadata"]["uid"];
    assert!(is_kept(&f.wait_object(PVC, "has the new owner", has_new_owner)));

    f.git.remove("web/db.yaml");
    f.wait_ready("web", &f.commit("Remove", &[]));
    f.wait_gone("pod/db-0");
    let pvc = f.ns.get(PVC).unwrap();
    assert!(is_kept(&pvc) && !is_owned(&pvc), "{pvc}");
}

#[test]
fn the_owner_of_a_secret_is_deleted_only_with_an_approval_that_names_the_secret() {
    let f = Fixture::new("keeps-secrets");
    let spec = json!({"sync": {"prune": true}, "deletionPolicy": "DeleteManagedResources"});
    let [first, second, plain, stays] = ["first", "second", "plain", "stays"].map(|name| config_map(name, "1"));
    f.deploy("web", spec, &[("web/a.yaml", &(first + &plain)), ("web/b.yaml", &(second + &stays))]);
    // Through an object in between.
    add_owned_secret(&f, "two", "second");
    let uid = f.ns.get("configmap/first").unwrap()["metadata"]["uid"].take();
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "first", "uid": uid});
    f.ns.apply(&patched(&config_map("between", "1"), json!({"metadata": {"ownerReferences": [owner]}})));
    add_owned_secret(&f, "one", "between");

    f.git.remove("web/a.yaml");
    f.commit("Remove", &[]);
    assert_contains(&f.wait_reason("web", "Ready", reason::AWAITING_APPROVAL), "would delete Secret/one with it");
    assert_eq!([f.value("plain"), f.value("first")], ["", "1"]);
    assert_eq!(f.ksync("plan web -o json").ok().json()["plan"]["resources"][0]["alsoDeletes"][0]["name"], "one");
    f.ksync("sync web --yes").ok().notes("Secret/one");
    f.wait_gone("secret/one");

    f.ns.delete("application/web");
    f.wait_gone("application/web");
    assert_eq!([f.value("stays"), f.value("second"), f.secret_value("two")], ["", "1", "precious"]);
}
