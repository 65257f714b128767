//! Deploying to other clusters.

use ksync_testkit::{Fault, Namespace};
use tempfile::NamedTempFile;

use crate::programs::start_with;
use crate::sources_git::wait_repository_reason;
use crate::support::*;

const QUICK_CHECKS: &str = "--watch-check-interval 1s";

fn to(cluster: &str, namespace: &Namespace<'_>) -> Value {
    let destination = json!({"cluster": cluster, "namespace": namespace.name()});
    json!({"serviceAccountName": null, "destination": destination, "sync": {"prune": true, "selfHeal": true}})
}

fn value_in(namespace: &Namespace<'_>, name: &str) -> Value {
    namespace.get(&format!("configmap/{name}")).unwrap_or_default()["data"]["value"].take()
}

#[track_caller]
fn wait_value_in(f: &Fixture, namespace: &Namespace<'_>, name: &str, value: Value) {
    f.wait(&format!("{name} is {value} in {namespace}"), || match value_in(namespace, name) {
        found if found == value => Ok(()),
        found => Err(found.to_string()),
    });
}

/// The administrator's, with the second cluster as the context `far`.
fn both_contexts(f: &Fixture, far: &ksync_testkit::Cluster) -> NamedTempFile {
    let (mut config, other) = (flattened(f.cluster.kubeconfig()), flattened(far.kubeconfig()));
    let context = json!({"cluster": "far", "user": "far"});
    for (kind, entry) in
        [("cluster", &other["clusters"][0]["cluster"]), ("user", &other["users"][0]["user"]), ("context", &context)]
    {
        config[format!("{kind}s")].as_array_mut().unwrap().push(json!({"name": "far", kind: entry}));
    }
    let file = NamedTempFile::new().unwrap();
    std::fs::write(file.path(), config.to_string()).unwrap();
    file
}

#[test]
fn an_added_cluster_is_planned_healed_pruned_and_diagnosed_as_the_one_at_home() {
    let (far, f) = (second_cluster(), Fixture::new("remote"));
    let (there, contexts) = (far.namespace("shop"), both_contexts(&f, &far));
    let with_context = |args: &str| Run::of(f.command_as("admin", args).env("KUBECONFIG", contexts.path()));
    with_context(&format!("cluster add edge --from-context far --shard {} --label env=prod", f.ns))
        .ok()
        .says("The controller has reached edge, which runs Kubernetes v1.34");

    let narrow = format!("cluster add narrow --from-context far --shard {} --label env=dev --namespaces {there}", f.ns);
    with_context(&narrow).ok();
    with_context("cluster add narrow --from-context far").ok().says(&format!("as admin in {there}"));
    f.ksync("clusters -l env=dev").ok().has_row(&["narrow", "Reachable"]);

    there.apply(&config_map("site", "far away"));
    let only_at_home = f.install_widgets() + "/v1";
    let looked_up = config_map("seen", "X").replace(
        "X",
        &r#"'{{ (lookup "v1" "ConfigMap" .Release.Namespace "site").data.value }} {{ .Capabilities.APIVersions.Has "API" }}'"#.replace("\"API\"", &format!("{only_at_home:?}")),
    );
    let files = [
        ("web/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}"),
        ("web/templates/seen.yaml", &looked_up),
        ("web/templates/app.yaml", &(deployment("web") + &config_map("old", "1"))),
    ];
    f.deploy("web", to("edge", &there), &files);
    assert_eq!(value_in(&there, "seen"), "far away false");
    assert!(f.ns.get("deployment/web").is_none());
    f.ksync("clusters").ok().has_row(&["edge", "Reachable", "v1.34", "1/1"]);
    f.ksync("apps").ok().has_row(&["web", "edge", "Synced"]);

    there.patch("configmap/old", &json!({"data": {"value": "edited"}}));
    wait_value_in(&f, &there, "old", json!("1"));

    let needy = deployment_with("web", json!({}), json!({"envFrom": [{"secretRef": {"name": "absent"}}]}));
    f.git.write("web/templates/app.yaml", &needy);
    with_context(&format!("plan web --local {}", f.git.path().display())).says("Secret/absent").says("ConfigMap/old");
    f.edit_app("web", json!({"sync": {"automatic": false}}));
    let broken = f.commit("Read a Secret", &[]);
    f.wait_phase("web", &broken, Phase::AwaitingApproval);
    f.ksync("sync web --yes --no-wait").ok();
    f.wait_app("web", "blames the Secret", |status| {
        status.diagnosis.iter().any(|cause| cause.resource.name == "absent")
    });
    with_context("diagnose web").exits(1).says("Secret/absent").says("Read a Secret");
    with_context("graph web").says("ReplicaSet");
    f.ksync("graph web").exits(2).notes("your kubeconfig has no context for that");

    f.edit_app("web", json!({"sync": {"automatic": true}}));
    let fixed = f.commit("Fix", &[("web/templates/app.yaml", &deployment("web"))]);
    f.wait_ready("web", &fixed);
    wait_value_in(&f, &there, "old", Value::Null);
}

#[test]
fn a_kubeconfig_reaches_no_file_program_or_host_beyond_what_the_operator_allows() {
    let (far, f) = (second_cluster(), Fixture::new("kubeconfig"));
    let sound = flattened(far.kubeconfig());
    let with_user = |user: Value| {
        let mut config = sound.clone();
        config["users"][0]["user"] = user;
        f.remote_cluster("edge", &config);
    };
    with_user(json!({"tokenFile": far.kubeconfig()}));
    f.wait_cluster("edge", reason::INVALID_CREDENTIALS, "names a file in tokenFile");
    with_user(json!({"token": "revoked"}));
    f.wait_cluster("edge", reason::AUTHENTICATION_FAILED, "refuses the credentials");
    f.remote_cluster("edge", &sound);
    f.wait_cluster("edge", reason::CONNECTED, "");

    let token = &sound["users"][0]["user"]["token"];
    with_user(
        json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "/opt/login", "args": [token]}}),
    );
    f.wait_cluster("edge", reason::INVALID_CREDENTIALS, r#"runs "login", which is not allowed"#);
    let command = json!(["/bin/bash", "-c", r#"echo "{\"status\": {\"token\": \"$1\"}}""#, "login"]);
    let _programs = start_with(&f, &json!({"name": "login", "type": "kubeconfigPlugin", "command": command}));
    f.wait_cluster("edge", reason::CONNECTED, "");

    f.restart_controller("--allowed-hosts git.example");
    f.wait_cluster("edge", reason::HOST_NOT_ALLOWED, "127.0.0.1");
}

#[test]
fn a_cluster_that_hangs_is_the_one_cause_of_its_applications_and_holds_up_no_other() {
    let (far, f) = (second_cluster(), Fixture::with_flags("outage", QUICK_CHECKS));
    let (there, proxy) = (far.namespace("outage"), far.fault_proxy("admin"));
    f.remote_cluster("edge", &flattened(&proxy.kubeconfig()));
    f.deploy("far", to("edge", &there), &[("far/app.yaml", &config_map("a", "1"))]);
    f.deploy("near", json!({}), &[("near/app.yaml", &config_map("b", "1"))]);

    proxy.inject(&[], Fault::Silence);
    f.git.write("far/app.yaml", config_map("a", "2"));
    let commit = f.update("near", &config_map("b", "2"));
    let status = f.wait_app("far", "is Unknown", |status| status.state == HealthState::Unknown);
    let causes: Vec<_> = status.diagnosis.iter().map(|cause| (&*cause.reason, &*cause.resource.name)).collect();
    assert_eq!(causes, [(reason::CLUSTER_UNREACHABLE, "edge")]);
    f.ksync("clusters").ok().has_row(&["edge", "Unreachable", "0/1"]);
    f.ksync("diagnose far").exits(1).says("RemoteCluster/edge");

    proxy.heal();
    f.wait_ready("far", &commit);
    assert_eq!(value_in(&there, "a"), "2");
}

#[test]
fn a_name_that_leads_elsewhere_deletes_nothing_and_waits_for_approval() {
    let (far, f) = (second_cluster(), Fixture::with_flags("moved", QUICK_CHECKS));
    far.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": f.ns.name()}}).to_string());
    let far_value =
        |name: &str| far.get(f.ns.name(), &format!("configmap/{name}")).unwrap_or_default()["data"]["value"].take();
    f.remote_cluster("edge", &flattened(far.kubeconfig()));
    f.remote_cluster("alias", &flattened(far.kubeconfig()));
    let commit =
        f.deploy("web", to("edge", &f.ns), &[("web/app.yaml", &(config_map("a", "1") + &config_map("b", "1")))]);

    let uid = far.get(f.ns.name(), "configmap/a").unwrap()["metadata"]["uid"].take();
    f.edit_app("web", json!({"destination": {"cluster": "alias"}}));
    f.wait_ready("web", &commit);
    assert_eq!(far.get(f.ns.name(), "configmap/a").unwrap()["metadata"]["uid"], uid);

    f.ns.apply(&config_map("b", "somebody else's"));
    f.remote_cluster("alias", &flattened(f.cluster.kubeconfig()));
    f.wait_object("remotecluster/alias", "is the cluster at home", |one| one["status"]["installation"].is_null());
    let commit = f.commit("Drop b", &[("web/app.yaml", &config_map("a", "2"))]);
    f.wait_phase("web", &commit, Phase::AwaitingApproval);
    f.ksync("plan web").says("left behind in the cluster edge").says("ConfigMap/b");
    f.ksync("sync web --yes").ok();
    assert_eq!([f.value("a"), f.value("b")], ["2", "somebody else's"]);
    assert_eq!([far_value("a"), far_value("b")], ["1", "1"]);
}

#[test]
fn two_installations_with_the_same_application_keep_off_each_others_objects() {
    let (far, f) = (second_cluster(), Fixture::new("twice"));
    let own = Fixture::on(&far, "local");
    let (shared, name) = (own.ns.name().to_owned(), "web");
    own.deploy(name, json!({"sync": {"prune": true}}), &[("web/app.yaml", &config_map("theirs", "1"))]);
    let labels = |namespace: &str| json!({"metadata": {"labels": {keys::APPLICATION_NAMESPACE: namespace}}});

    f.remote_cluster("edge", &flattened(far.kubeconfig()));
    f.deploy(name, to("edge", &own.ns), &[("web/app.yaml", &(config_map("ours", "1") + &config_map("spare", "1")))]);
    // As if both Applications were in namespaces of one name.
    own.stop_controller();
    own.ns.patch("configmap/theirs", &labels(f.ns.name()));
    f.update(name, &config_map("ours", "2"));
    wait_value_in(&f, &own.ns, "spare", Value::Null);
    assert_eq!(own.value("theirs"), "1");

    own.ns.patch("configmap/theirs", &labels(&shared));
    f.commit("Take theirs", &[("web/app.yaml", &(config_map("ours", "2") + &config_map("theirs", "taken")))]);
    f.wait_reason(name, Condition::READY, reason::SHARED_RESOURCE);
    assert_eq!(own.value("theirs"), "1");

    f.stop_controller();
    own.ns.patch("configmap/ours", &labels(&shared));
    own.restart_controller("");
    let commit = own.commit("Replace", &[("web/app.yaml", &config_map("next", "1"))]);
    own.wait_phase(name, &commit, Phase::AwaitingApproval);
    own.ksync("sync web --yes").ok().never_says("ConfigMap/ours");
    own.wait_gone("configmap/theirs");
    assert_eq!(own.value("ours"), "2");
}

#[test]
fn git_needs_an_allowance_for_a_cluster() {
    let f = Fixture::new("allow-cluster");
    f.remote_cluster("edge", &flattened(f.cluster.kubeconfig()));
    let spec = json!({"source": {"path": "web"}, "destination": {"cluster": "edge"}});
    let definition =
        json!({"apiVersion": ksync_api::API_VERSION, "kind": "Application", "metadata": {"name": "web"}, "spec": spec});
    f.commit("Define", &[(".ksync.yaml", &definition.to_string()), ("web/app.yaml", &config_map("a", "1"))]);
    assert_contains(&wait_repository_reason(&f, "repo", reason::DISCOVERY_FAILED), "allowClusters");
    f.ns.patch("repository/repo", &json!({"spec": {"applicationPolicy": {"allowClusters": ["edge"]}}}));
    f.wait_object("application/web", "exists", |_| true);

    f.app("lost", json!({"destination": {"cluster": "typo"}}));
    assert_contains(&f.wait_reason("lost", Condition::READY, reason::CLUSTER_NOT_FOUND), "ksync cluster add");
}
