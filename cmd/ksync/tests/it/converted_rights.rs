//! What a converted child may use: accounts, Secrets and the sources of other namespaces.

use crate::converting::{CHART, charts, release};
use crate::support::*;

#[test]
fn a_child_gets_no_account_secret_or_setting_that_its_parent_may_not_give() {
    let f = Fixture::new("bounded");
    f.account("mighty");
    let home = f.ns.name();
    let source = json!({"url": "https://elsewhere.invalid/a", "secretRef": {"name": "login"}});
    let project = json!({"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": home}], "namespaceResourceBlacklist": [{"group": "", "kind": "Secret"}]});
    let all = [
        old_resource("Kustomization", home, "tenant", flux_spec("map", json!({"serviceAccountName": "mighty"}))),
        old_resource(
            "Kustomization",
            home,
            "keys",
            flux_spec("map", json!({"decryption": {"provider": "sops", "secretRef": {"name": "age"}}})),
        ),
        old_resource("GitRepository", home, "theft", source),
        old_resource("AppProject", "argocd", "team", project),
        old_resource("Application", "argocd", "secret", argo_spec(&f, "secret", json!({"project": "team"}))),
        old_resource("Application", "argocd", "map", argo_spec(&f, "map", json!({"project": "team"}))),
    ];
    f.commit(
        "Add",
        &[
            ("root/all.yaml", &all.concat()),
            ("map/map.yaml", &config_map("map", "1")),
            ("secret/all.yaml", &secret("s", "1")),
        ],
    );
    f.converting_root(json!({}));
    f.wait_value("map", "1");
    let blocked = |name: &str| f.wait_reason(&format!("{name}.{home}"), Condition::READY, reason::NOT_CONVERTED);
    assert_contains(&blocked("tenant"), "must be allowed to impersonate");
    assert_contains(&blocked("keys"), "allowDecryptionSecrets");
    let theft = f.ns.get(&format!("repository/theft.{home}")).unwrap();
    assert_contains(theft["spec"]["blocked"].as_str().unwrap(), "allowCredentialHosts");
    assert_contains(&f.wait_reason("secret", Condition::READY, reason::FORBIDDEN), "AppProject team");
    assert_eq!(f.ns.get("secret/s"), None);
    f.ksync(&format!("plan --local {} --affected", f.git.path().display())).ok().says("Affected Applications: 0.");

    f.ns.apply(&secret("private", "hunter22"));
    let peek = format!(
        "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: map}}, data: {{value: 'found {{{{ len (lookup \"v1\" \"Secret\" \"{home}\" \"private\") }}}}'}}}}"
    );
    let escape = old_resource("Kustomization", home, "escape", flux_spec("secret", json!({})));
    f.commit(
        "Try",
        &[("map/Chart.yaml", CHART[0].1), ("map/templates/map.yaml", &peek), ("map/templates/escape.yaml", &escape)],
    );
    f.wait_value("map", "found 0");
    assert_contains(&blocked("escape"), "the AppProject team of its parent would not bound it");

    f.ns.patch("repository/repo", &json!({"spec": {"applicationPolicy": {"allowAutomatic": false}}}));
    f.wait_object("application/map", "syncs by hand", |map| map["spec"]["sync"]["automatic"] != true);
    f.wait_revision("root", "warns", |latest| {
        format!("{:?}", latest.status).contains("applicationPolicy lacks allowAutomatic")
    });

    let own = json!({"apiVersion": ksync_api::API_VERSION, "kind": "Application", "metadata": {"name": "own"}, "spec": {"serviceAccountName": "mighty"}});
    f.commit("Escape", &[("root/own.yaml", &own.to_string())]);
    f.wait_app("root", "refuses it", |status| {
        format!("{:?}", status.conditions).contains("root/own.yaml:1: Application/own is one of ksync's own")
    });
}

#[test]
fn a_secret_variable_reaches_a_release_and_shows_in_no_application() {
    let f = Fixture::new("secret-variable");
    f.ns.apply(&secret("cluster", "hunter22"));
    let variables = json!({"postBuild": {"substituteFrom": [{"kind": "Secret", "name": "cluster"}]}});
    f.commit("Add", &CHART);
    f.commit(
        "Add",
        &[
            (
                "root/all.yaml",
                &(charts(&f) + &old_resource("Kustomization", f.ns.name(), "apps", flux_spec("apps", variables))),
            ),
            ("apps/all.yaml", &release(&f, "web", json!({"values": {"size": "${value}"}}))),
        ],
    );
    f.converting_root(json!({}));
    f.wait_value("web", "hunter22");
    let patch = json!({"patch": patched(&config_map("web", "${value}"), json!({}))});
    f.commit(
        "Patch",
        &[("apps/all.yaml", &release(&f, "web", json!({"postRenderers": [{"kustomize": {"patches": [patch]}}]})))],
    );
    assert_contains(
        &f.wait_reason(&format!("web.{}.helm", f.ns), Condition::READY, reason::NOT_CONVERTED),
        "a secret value would be readable",
    );
    f.kubectl("get applications,revisions -o yaml").ok().never_says("hunter22");
}

#[test]
fn a_tenants_child_uses_a_source_of_another_namespace() {
    let f = Fixture::new("shared-source");
    let tenant = f.cluster.namespace("shared-source-tenant");
    let other = tenant.name();
    f.make_cluster_admin("deployer");
    tenant.apply(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "team"}}).to_string());
    let rules = json!([{"apiGroups": ["", "sync.kuvryn.io"], "resources": ["*"], "verbs": ["*"]}]);
    let rbac = |kind: &str, body: Value| {
        merged(json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": "team"}}), body)
            .to_string()
    };
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "team"});
    tenant.apply(&rbac("Role", json!({"rules": rules})));
    tenant.apply(&rbac(
        "RoleBinding",
        json!({"roleRef": role, "subjects": [{"kind": "ServiceAccount", "name": "team"}]}),
    ));
    let own = json!({"serviceAccountName": "team"});
    let team = old_resource("Kustomization", other, "team", flux_spec("team", own.clone()));
    let db = patched(&release(&f, "db", own), json!({"metadata": {"namespace": other}}));
    let chart = [CHART[0], ("chart/templates/map.yaml", &config_map("from-chart", "1"))];
    f.commit("Add", &[chart[0], chart[1], ("root/all.yaml", &(charts(&f) + &team)), ("team/db.yaml", &db)]);
    f.converting_root(json!({}));
    f.wait("the release is deployed", || {
        tenant.get("configmap/from-chart").ok_or_else(|| f.ksync(&format!("apps -n {other}")).stdout)
    });
}
