//! A plan goes through if the same commit changes or removes what blocks it.

use crate::support::*;

fn pruning() -> Value {
    json!({"sync": {"prune": true}})
}

fn port(name: &str, more: Value) -> String {
    patched(&service(name, json!({"ports": [{"port": 80}]})), json!({"spec": more}))
}

fn object(api_version: &str, kind: &str, name: &str, mut body: Value) -> String {
    (body["apiVersion"], body["kind"], body["metadata"]) = (api_version.into(), kind.into(), json!({"name": name}));
    patched(&body.to_string(), json!({}))
}

fn quota(hard: Value) -> String {
    object("v1", "ResourceQuota", "limits", json!({"spec": {"hard": hard}}))
}

#[test]
fn a_quota_is_raised_or_freed_first_and_a_typo_still_applies_nothing() {
    let f = Fixture::new("quota");
    f.make_cluster_admin("deployer");
    let services = |count: usize| quota(json!({"services": count.to_string()})) + &port("one", json!({}));
    // Kubernetes misses a Service that is made during a quota's first count, until it counts again minutes later.
    f.deploy("web", pruning(), &[("web/app.yaml", &quota(json!({"services": "1"})))]);
    f.wait_object("resourcequota/limits", "has counted", |quota| quota["status"]["used"]["services"] == "0");
    f.update("web", &services(1));
    f.wait_object("resourcequota/limits", "is full", |quota| quota["status"]["used"]["services"] == "1");
    let mut writes = f.writes();
    f.commit("Typo", &[("web/app.yaml", &(services(2) + &port("two", json!({"type": "clusterip"}))))]);
    f.wait_reason("web", "Stalled", reason::APPLY_REFUSED);
    assert!(writes.managed().is_empty());
    f.update("web", &(services(2) + &port("two", json!({}))));
    assert!(f.revisions("web").pop().unwrap().plan().resources.iter().any(|planned| planned.checked_at_apply));
    f.update("web", &(services(2) + &port("three", json!({}))));
    assert!(f.ns.get("service/two").is_none());
    f.update("web", &services(2));
    f.wait_object("resourcequota/limits", "has room", |quota| quota["status"]["used"]["services"] == "1");
    f.update("web", &(quota(json!({"services": "2"})) + &port("four", json!({})) + &port("five", json!({}))));
    assert!(f.ns.get("service/one").is_none());
}

#[test]
fn a_dead_webhook_and_a_policy_that_the_commit_removes_or_changes_go_first() {
    let f = Fixture::new("admission-first");
    f.make_cluster_admin("deployer");
    let (name, version) = (f.ns.name(), "admissionregistration.k8s.io/v1");
    for kind in ["validatingwebhookconfiguration", "validatingadmissionpolicy", "validatingadmissionpolicybinding"] {
        f.clean_up(&format!("{kind}/{name}"));
    }
    let policy = |most: u8| {
        let rule =
            json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["configmaps"]});
        let scope = json!({"resourceRules": [rule], "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}});
        let spec = json!({"matchConstraints": scope, "validations": [{"expression": format!("int(object.data.value) <= {most}")}]});
        let binding = json!({"policyName": name, "validationActions": ["Deny"]});
        object(version, "ValidatingAdmissionPolicy", name, json!({"spec": spec}))
            + &object(version, "ValidatingAdmissionPolicyBinding", name, json!({"spec": binding}))
    };
    let maps = |value| {
        patched(&config_map("a", value), json!({"metadata": {"labels": {"checked": "yes"}}})) + &config_map("b", value)
    };
    let wait_refused = |map: &str| {
        let change = format!(r#"patch configmap {map} --dry-run=server -p {{"data":{{"value":"2"}}}}"#);
        f.wait("it is in force", || f.kubectl(&change).code.filter(|code| *code != 0).ok_or_else(String::new));
    };
    f.commit("Add", &[("web/app.yaml", &(maps("1") + &policy(1) + &dead_webhook(name, json!({}))))]);
    f.app("web", json!({"sync": {"automatic": true, "prune": true}}));
    f.wait_revision("web", "is Healthy", |revision| revision.status.phase == Phase::Healthy);
    ["a", "b"].into_iter().for_each(wait_refused);
    f.update("web", &(maps("2") + &policy(2)));
    assert_eq!([f.value("a"), f.value("b")], ["2", "2"]);
}

#[test]
fn an_old_service_gives_up_its_port_first_or_is_named_if_pruning_is_off() {
    let f = Fixture::new("node-port");
    f.deploy(
        "web",
        json!({}),
        &[("web/app.yaml", &(port("old", json!({"type": "NodePort"})) + &config_map("a", "1")))],
    );
    let number = f.ns.get("service/old").unwrap()["spec"]["ports"][0]["nodePort"].take();
    let new = port("new", json!({"type": "NodePort", "ports": [{"port": 80, "nodePort": number}]}));
    let commit = f.commit("Rename", &[("web/app.yaml", &(new + &config_map("a", "1")))]);
    assert_contains(&f.wait_reason("web", "Stalled", reason::APPLY_REFUSED), "Service/old has left git");
    f.edit_app("web", json!({"sync": {"prune": true, "automatic": false}}));
    f.wait_phase("web", &commit, Phase::AwaitingApproval);
    f.ksync("sync web --yes").ok().notes("deleted first, because it stands in the way of Service/new");
    assert!(f.ns.get("service/old").is_none());
}

#[test]
fn no_service_is_deleted_for_one_that_cannot_be_created() {
    let f = Fixture::new("service-safe");
    f.make_cluster_admin("deployer");
    f.ns.apply(&port("foreign", json!({})));
    f.deploy("web", pruning(), &[("web/app.yaml", &port("old", json!({"type": "NodePort"})))]);
    let number = f.ns.get("service/old").unwrap()["spec"]["ports"][0]["nodePort"].take();
    let holding = |name, more| {
        patched(&port(name, more), json!({"spec": {"type": "NodePort", "ports": [{"port": 80, "nodePort": number}]}}))
    };
    let replacing = |ip| annotated(&holding("old", json!({"clusterIP": ip})), json!({keys::REPLACE: "enabled"}));
    let (mut writes, taken) = (f.writes(), f.ns.get("service/foreign").unwrap()["spec"]["clusterIP"].take());
    for (manifest, complaint) in [
        (holding("new", json!({"sessionAffinity": "Nope"})), "Nope"),
        (replacing(taken.clone()), "outside this Application"),
    ] {
        let failed = f.wait_phase("web", &f.commit("Change", &[("web/app.yaml", &manifest)]), Phase::Failed);
        assert_contains(&failed.status.failure.unwrap().message, complaint);
    }
    assert!(writes.managed().is_empty());
    f.ns.delete("service/foreign");
    f.wait_object("service/old", "has the address", |old| old["spec"]["clusterIP"] == taken);
}

#[test]
fn an_old_workload_gives_up_the_quota_that_its_successor_needs() {
    let f = Fixture::new("pod-quota");
    f.make_cluster_admin("deployer");
    let with = |name| quota(json!({"pods": "1"})) + &deployment(name);
    f.deploy("web", pruning(), &[("web/app.yaml", &with("old"))]);
    f.update("web", &with("new"));
}

#[test]
fn an_old_workload_gives_up_its_node_once_its_successor_finds_no_other() {
    let f = Fixture::new("anti-affinity");
    let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {}});
    let pod = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}});
    let with =
        |name| config_map("a", "1") + &deployment_with(name, json!({"spec": {"template": {"spec": pod}}}), json!({}));
    f.deploy("web", pruning(), &[("web/app.yaml", &with("old"))]);
    let (mut writes, commit) = (f.writes(), f.commit("Rename", &[("web/app.yaml", &with("new"))]));
    f.wait_ready("web", &commit);
    assert_eq!(writes.managed(), ["patch deployments/new", "delete deployments/old"]);
    f.latest_plan("web").says("only if anti-affinity or a quota leaves");
}

#[test]
fn a_binding_waits_for_its_role_whatever_that_is_called() {
    let f = Fixture::new("role-name");
    let (version, rules) =
        ("rbac.authorization.k8s.io/v1", json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]));
    let binding = json!({"roleRef": {"kind": "Role", "name": "app:reader"}, "subjects": [{"kind": "ServiceAccount", "name": "default"}]});
    let both = object(version, "Role", "app:reader", json!({"rules": rules}))
        + &object(version, "RoleBinding", "app:reader", binding);
    f.deploy("web", json!({}), &[("web/app.yaml", &both)]);
    f.kubectl("get rolebinding app:reader").ok();
}

#[test]
fn a_role_lets_through_only_what_it_grants_even_if_that_comes_before_it() {
    let f = Fixture::new("role-first");
    let group = "rbac.authorization.k8s.io";
    let own = json!([{"apiGroups": [group], "resources": ["roles", "rolebindings"], "verbs": ["*"]}]);
    f.kubectl("create serviceaccount limited").ok();
    f.grant("limited", own);
    let all = |resources: &[&str]| {
        let (version, rule) =
            (format!("{group}/v1"), json!({"apiGroups": [""], "resources": resources, "verbs": ["*"]}));
        let subject = json!({"kind": "ServiceAccount", "name": "limited", "namespace": f.ns.name()});
        let binding = json!({"roleRef": {"apiGroup": group, "kind": "Role", "name": "more"}, "subjects": [subject]});
        object(&version, "Role", "more", json!({"rules": [rule]}))
            + &object(&version, "RoleBinding", "more", binding)
            + &object("v1", "ServiceAccount", "extra", json!({}))
            + &config_map("a", "1")
    };
    f.commit("Add", &[("web/app.yaml", &all(&["configmaps"]))]);
    f.app("web", merged(automatic(), json!({"serviceAccountName": "limited"})));
    assert_contains(&f.wait_reason("web", "Ready", reason::FORBIDDEN), "serviceaccounts");
    assert_eq!(f.ns.get("role/more"), None);
    f.update("web", &all(&["configmaps", "serviceaccounts"]));
    assert_eq!(f.value("a"), "1");
}

#[test]
fn a_raised_quota_goes_before_the_hook_whose_pod_needs_it() {
    let f = Fixture::new("quota-for-hook");
    f.make_cluster_admin("deployer");
    f.deploy("web", json!({}), &[("web/app.yaml", &quota(json!({"pods": "0"})))]);
    let hook = job("migrate", "true", json!({"metadata": {"annotations": {keys::HOOK: "pre-sync"}}}));
    f.update("web", &(quota(json!({"pods": "1"})) + &hook));
    f.latest_plan("web").says("applied first, because it stands in the way of Job/migrate");
}

#[test]
fn a_binding_that_moves_to_a_new_role_is_blocked_before_any_write_or_replaced() {
    let f = Fixture::new("role-ref");
    let all = |role: &str, marks: Value| {
        let (version, rule) =
            ("rbac.authorization.k8s.io/v1", json!({"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}));
        let reference = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": role});
        let binding = object(version, "RoleBinding", "reader", json!({"roleRef": reference}));
        object(version, "Role", role, json!({"rules": [rule]})) + &annotated(&binding, marks)
    };
    f.deploy("web", pruning(), &[("web/app.yaml", &all("old", json!({})))]);
    f.commit("Rename", &[("web/app.yaml", &all("new", json!({})))]);
    assert_contains(&f.wait_reason("web", "Stalled", reason::IMMUTABLE_FIELD), "roleRef");
    assert_eq!(f.ns.get("role/new"), None);
    f.update("web", &all("new", json!({keys::REPLACE: "enabled"})));
    f.latest_plan("web").says("REPLACE RoleBinding/reader");
    assert_eq!(f.ns.get("rolebinding/reader").unwrap()["roleRef"]["name"], "new");

    // The missing role hides the typo until the role is there.
    let typo = all("third", json!({keys::REPLACE: "enabled", "not a key": "1"}));
    f.wait_phase("web", &f.commit("Rename again", &[("web/app.yaml", &typo)]), Phase::Failed);
    assert_eq!(f.ns.get("rolebinding/reader").unwrap()["roleRef"]["name"], "new");
}

fn with_conversion(group: &str, conversion: Value) -> String {
    let spec = json!({"type": "object", "properties": {"size": {"type": "integer"}}});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
    let versions =
        ["v1", "v2"].map(|name| json!({"name": name, "served": true, "storage": name == "v1", "schema": schema}));
    patched(&widget_definition(group), json!({"spec": {"versions": versions, "conversion": conversion}}))
}

fn dead_conversion(f: &Fixture) -> Value {
    let client = json!({"service": {"namespace": f.ns.name(), "name": "none"}});
    json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}})
}

#[test]
fn a_commit_that_removes_a_dead_conversion_webhook_goes_through() {
    let f = Fixture::new("conversion");
    f.make_cluster_admin("deployer");
    let group = f.widget_group();
    let definition = |conversion| with_conversion(&group, conversion);
    let (plain, one) = (definition(json!({"strategy": "None"})), widget(&format!("{group}/v2"), "one"));
    f.deploy("web", json!({}), &[("web/app.yaml", &(plain.clone() + &one))]);
    f.commit("Convert", &[("web/app.yaml", &(definition(dead_conversion(&f)) + &one))]);
    let get = format!("get widgets.v2.{group} one -o json");
    f.wait("it cannot be read", || f.kubectl(&get).code.filter(|code| *code != 0).ok_or_else(String::new));
    f.update("web", &(plain + &one.replace("size: 1", "size: 2")));
    assert_eq!(f.kubectl(&get).ok().json()["spec"]["size"], 2);
}

#[test]
fn an_object_that_can_no_longer_be_read_is_not_free_of_drift() {
    let f = Fixture::new("unreadable");
    f.make_cluster_admin("deployer");
    let group = f.widget_group();
    f.ns.apply(&with_conversion(&group, json!({"strategy": "None"})));
    f.deploy("web", json!({}), &[("web/app.yaml", &widget(&format!("{group}/v2"), "one"))]);
    f.ksync("drift web").ok().says("No drift");
    f.ns.apply(&with_conversion(&group, dead_conversion(&f)));
    let run = f
        .wait("ksync says so", || Some(f.ksync("drift web")).filter(|run| run.code != Some(0)).ok_or_else(String::new));
    run.exits(2).notes("could not be compared").notes("conversion webhook");
}
