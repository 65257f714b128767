//! `ksync plan --local PATH --affected`

use crate::converting::{CHART, charts, release};
use crate::support::*;

#[test]
fn one_comment_has_every_child_that_a_change_touches() {
    let f = Fixture::new("affected");
    let child =
        |name: &str| old_resource("Application", "argocd", name, argo_spec(&f, &format!("envs/{name}"), json!({})));
    let overlay = |name: &str| format!("{{resources: [../../base], namePrefix: {name}-}}");
    let set = json!({
        "generators": [{"git": {"repoURL": f.git.url(), "revision": "HEAD", "directories": [{"path": "teams/*"}]}}],
        "template": {"metadata": {"name": "{{path.basename}}"}, "spec": argo_spec(&f, "{{path}}", json!({}))},
    });
    let commit = f.commit(
        "Add",
        &[
            ("root/apps.yaml", &["dev", "prod", "alone", "old"].map(child).concat()),
            ("root/set.yaml", &old_resource("ApplicationSet", "argocd", "teams", set)),
            ("base/kustomization.yaml", "resources: [map.yaml]"),
            ("base/map.yaml", &config_map("web", "1")),
            ("envs/dev/kustomization.yaml", &overlay("dev")),
            ("envs/prod/kustomization.yaml", &overlay("prod")),
            ("envs/alone/map.yaml", &config_map("alone", "1")),
            ("envs/old/map.yaml", &config_map("old", "1")),
            ("teams/red/map.yaml", &config_map("red", "1")),
        ],
    );
    f.converting_root(json!({}));
    for app in ["root", "dev", "prod", "alone", "old", "red"] {
        f.wait_ready(app, &commit);
    }
    let plan = |flags: &str| f.ksync(&format!("plan --local {} --affected {flags}", f.git.path().display()));
    plan("--exit-code").ok().says("Affected Applications: 0.");

    f.git.write("base/map.yaml", config_map("web", "2")).write("teams/blue/map.yaml", config_map("blue", "1"));
    f.git
        .write("root/apps.yaml", ["dev", "prod", "alone", "new"].map(child).concat())
        .write("envs/new/kustomization.yaml", overlay("new"));
    let answer = plan("-o json").ok().json();
    let effects = answer["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|one| format!("{} {}", one["application"].as_str().unwrap(), one["effect"].as_str().unwrap()));
    assert_eq!(
        Vec::from_iter(effects),
        ["blue Created", "dev Changed", "new Created", "old Removed", "prod Changed", "root Changed"]
    );
    plan("-o markdown --exit-code")
        .exits(1)
        .says("## ksync plan: 6 affected Applications")
        .says("ConfigMap/new-web")
        .never_says("convertedFrom.inherited")
        .says("removed, and its objects stay");
    assert_eq!(f.value("dev-web"), "1");

    let renamed = child("alone").replacen("\"alone\"", "\"renamed\"", 1);
    f.git.write("root/apps.yaml", ["dev", "prod"].map(child).concat() + &renamed);
    f.git.write("teams/red/map.yaml", config_map("other", "1")).write("envs/alone/red.yaml", config_map("red", "1"));
    plan("").says("renamed").says("ConfigMap/alone").never_says("SharedResource").never_says("DELETE ConfigMap/red");

    f.git.write("envs/prod/kustomization.yaml", "resources: [typo]");
    plan("").exits(1).says("typo").says("ConfigMap/dev-web");
}

#[test]
fn any_commit_affects_a_child_that_puts_the_commit_into_its_objects() {
    let f = Fixture::new("affected-commit");
    let helm = json!({"parameters": [{"name": "size", "value": "at-$ARGOCD_APP_REVISION_SHORT"}]});
    let versioned = json!({"chart": {"spec": {"reconcileStrategy": "Revision"}}});
    // The checkout is also the remote, so its HEAD would lead the controller to the new branch.
    let source = json!({"source": {"helm": helm, "targetRevision": "main"}});
    let all = [
        old_resource("Application", "argocd", "argo", argo_spec(&f, "chart", source)),
        charts(&f),
        release(&f, "flux", versioned),
    ];
    let template = CHART[1].1.replace(" data: {", " data: {version: '{{ .Chart.Version }}', ");
    let deployed = f.commit("Add", &[CHART[0], (CHART[1].0, &template), ("root/all.yaml", &all.concat())]);
    f.converting_root(json!({}));
    for app in ["root", "argo", &format!("flux.{}.helm", f.ns.name())] {
        f.wait_ready(app, &deployed);
    }
    let plan = || f.ksync(&format!("plan --local {} --affected", f.git.path().display())).ok();
    plan().says("Affected Applications: 0.");

    f.git.git(["checkout", "--quiet", "-b", "change"]);
    let next = f.git.write("README.md", "").commit("Change nothing that they read");
    plan()
        .says("Affected Applications: 2.")
        .says(&format!("at-{} → at-{}", &deployed[..7], &next[..7]))
        .says(&format!("1.0.0+{} → 1.0.0+{}", &deployed[..12], &next[..12]));
}

#[test]
fn a_check_of_a_pull_request_lets_children_see_what_their_parents_would_make() {
    let f = Fixture::new("groundwork");
    f.make_cluster_admin("deployer");
    let values = |name: &str, size: u8| {
        patched(&config_map(name, "1"), json!({"data": {"values.yaml": format!("size: {size}")}}))
    };
    let reading = |name: &str, more: Value| {
        let from = json!({"values": null, "valuesFrom": [{"kind": "ConfigMap", "name": format!("{name}-values")}]});
        release(&f, name, merged(from, more))
    };
    let apps = old_resource(
        "Kustomization",
        "flux-system",
        "apps",
        flux_spec("apps", json!({"targetNamespace": f.ns.name()})),
    );
    f.commit("Add", &CHART);
    let db = |size| values("db-values", size) + &reading("db", json!({}));
    let commit = f.commit("Add", &[("root/all.yaml", &(charts(&f) + &apps)), ("apps/db.yaml", &db(1))]);
    f.converting_root(json!({}));
    let (home, parent) = (f.ns.name(), "apps.flux-system");
    let helm = |name: &str| format!("{name}.{home}.helm");
    f.wait_object(&format!("application.sync.kuvryn.io/{}", helm("db")), "exists", |_| true);
    ["root", parent, &helm("db")].into_iter().for_each(|app| drop(f.wait_ready(app, &commit)));
    let effects = || {
        let answer = f.ksync(&format!("plan --local {} --affected -o json", f.git.path().display())).ok().json();
        let effect = |one: &Value| ["application", "effect"].map(|key| one[key].as_str().unwrap().to_owned()).join(" ");
        Vec::from_iter(answer["items"].as_array().unwrap().iter().map(effect))
    };

    let namespace =
        patched(r#"{"apiVersion": "v1", "kind": "Namespace"}"#, json!({"metadata": {"name": format!("{home}-new")}}));
    let cache = values("cache-values", 1) + &reading("cache", json!({"targetNamespace": format!("{home}-new")}));
    f.git.write("apps/db.yaml", db(2)).write("apps/cache.yaml", cache).write("root/namespace.yaml", namespace);
    let changed =
        [format!("{parent} Changed"), helm("cache") + " Created", helm("db") + " Changed", "root Changed".to_owned()];
    assert_eq!(effects(), changed);
    f.git.write("root/all.yaml", charts(&f));
    assert_eq!(effects(), [format!("{parent} Removed"), helm("db") + " Removed", "root Changed".to_owned()]);
}
