//! Argo CD's and Flux's annotations on single objects, ignore rules, and the metadata of a created namespace.

use crate::support::*;

const OPTIONS: &str = "argocd.argoproj.io/sync-options";

fn with(manifest: &str, key: &str, value: &str) -> String {
    annotated(manifest, json!({key: value}))
}

#[test]
fn force_replaces_for_an_immutable_field_and_replace_overwrites_what_others_have_set() {
    let f = Fixture::new("force");
    let files = |value| {
        let frozen = |name| patched(&config_map(name, value), json!({"immutable": true}));
        with(&frozen("argo"), OPTIONS, "Force=true")
            + &with(&frozen("flux"), "kustomize.toolkit.fluxcd.io/force", "enabled")
            + &with(&config_map("whole", value), OPTIONS, "Replace=true")
            + &with(&job("each-time", "true", json!({})), OPTIONS, "Force=true,Replace=true")
    };
    f.deploy("web", json!({}), &[("web/app.yaml", &files("1"))]);
    let (whole, run) = (f.uid("configmap/whole"), f.uid("job/each-time"));
    f.ns.patch("configmap/whole", &json!({"data": {"value": "edited", "added": "1"}}));
    f.update("web", &files("2"));
    assert_eq!([f.value("argo"), f.value("flux")], ["2", "2"]);
    assert_eq!(
        (f.ns.get("configmap/whole").unwrap()["data"].take(), f.uid("configmap/whole")),
        (json!({"value": "2"}), whole)
    );
    assert_ne!(f.uid("job/each-time"), run);
}

#[test]
fn fluxs_annotations_leave_objects_alone() {
    let (f, ssa) = (Fixture::new("flux-ssa"), "kustomize.toolkit.fluxcd.io/ssa");
    let files = |value| {
        with(&config_map("once", value), ssa, "IfNotPresent")
            + &with(&config_map("ignored", value), ssa, "Ignore")
            + &config_map("paused", value)
    };
    f.deploy("web", json!({"sync": {"prune": true, "selfHeal": true}}), &[("web/app.yaml", &files("1"))]);
    f.kubectl("annotate configmap paused kustomize.toolkit.fluxcd.io/reconcile=disabled").ok();
    f.update("web", &files("2"));
    assert_eq!(["once", "ignored", "paused"].map(|name| f.value(name)), ["1", "", "1"]);
    f.ksync("get web").ok().says("ConfigMap/paused: neither compared nor applied");
    f.deploy("other", json!({}), &[("other/app.yaml", &with(&config_map("once", "3"), ssa, "IfNotPresent"))]);
    assert_eq!(f.value("once"), "1");
}

#[test]
fn an_object_of_a_missing_kind_can_be_left_unchecked_until_its_turn() {
    let f = Fixture::new("skip-dry-run");
    f.make_cluster_admin("deployer");
    let group = f.widget_group();
    let unchecked = with(&widget(&format!("{group}/v1"), "one"), OPTIONS, "SkipDryRunOnMissingResource=true");
    let commit = f.commit("Add", &[("web/app.yaml", &(config_map("a", "1") + &unchecked))]);
    f.app("web", automatic());
    f.wait_value("a", "1");
    f.ns.apply(&widget_definition(&group));
    f.wait_ready("web", &commit);
}

#[test]
fn a_rule_ignores_the_fields_of_a_manager_in_its_namespace_only() {
    let f = Fixture::new("ignore-managers");
    let rules =
        json!([{"managers": ["tuner"], "namespace": f.ns.name()}, {"managers": ["other"], "namespace": "elsewhere"}]);
    let files = |value| config_map("a", value) + &config_map("b", "1");
    f.deploy("web", json!({"sync": {"selfHeal": true, "ignoreFields": rules}}), &[("web/app.yaml", &files("1"))]);
    for (name, manager) in [("a", "tuner"), ("b", "other")] {
        f.kubectl(&format!(r#"patch configmap {name} --field-manager={manager} -p {{"data":{{"value":"set"}}}}"#)).ok();
    }
    f.wait_value("b", "1");
    f.update("web", &files("2"));
    assert_eq!(f.value("a"), "set");
}

#[test]
fn a_created_namespace_gets_its_labels_and_later_ones_too() {
    let f = Fixture::new("namespace-labels");
    f.make_cluster_admin("deployer");
    let name = format!("{}-new", f.ns);
    f.clean_up(&format!("namespace/{name}"));
    let sync = json!({"createNamespace": true, "selfHeal": true, "namespaceMetadata": {"labels": {"team": "shop"}}});
    let commit = f.deploy(
        "web",
        json!({"destination": {"namespace": name}, "sync": sync}),
        &[("web/app.yaml", &config_map("a", "1"))],
    );
    f.edit_app("web", json!({"sync": {"namespaceMetadata": {"labels": null, "annotations": {"owner": "ops"}}}}));
    f.wait_ready("web", &commit);
    let metadata = f.cluster.get("", &format!("namespace/{name}")).unwrap()["metadata"].take();
    assert_eq!([&metadata["labels"]["team"], &metadata["annotations"]["owner"]], ["shop", "ops"]);
    assert!(metadata["labels"][keys::APPLICATION].is_null());
}

#[test]
fn replace_leaves_a_bound_claim_its_volume() {
    let f = Fixture::new("replace-claim");
    let (name, size) = (f.ns.name(), json!({"storage": "1Mi"}));
    let wanted = json!({"storageClassName": name, "accessModes": ["ReadWriteOnce"]});
    let volume = merged(wanted.clone(), json!({"capacity": size, "hostPath": {"path": "/run/unused"}}));
    f.clean_up(&format!("persistentvolume/{name}"));
    f.ns.apply(
        &json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": volume})
            .to_string(),
    );
    let claim = |note: &str| {
        let spec = merged(wanted.clone(), json!({"resources": {"requests": size}}));
        let claim =
            json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": spec});
        annotated(&claim.to_string(), json!({"argocd.argoproj.io/sync-options": "Replace=true", "note": note}))
    };
    f.deploy("web", json!({}), &[("web/app.yaml", &claim("one"))]);
    f.update("web", &claim("two"));
    assert_eq!(f.ns.get("persistentvolumeclaim/data").unwrap()["spec"]["volumeName"], name);
}
