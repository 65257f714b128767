//! The manifests, the chart and the roles, as far as they can be checked without running the image.

use std::process::Command;

use ksync_testkit::programs::{Program, path_of};

use crate::support::*;

pub(crate) const MANIFESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../manifests");

fn objects(run: Run) -> Vec<Value> {
    let objects: Vec<Value> = serde_saphyr::from_multiple(&run.ok().stdout).unwrap();
    // A schema's bounds are floats, which Go writes without the fraction.
    let text = json!(objects).to_string().replace(".0,", ",").replace(".0}", "}");
    let mut objects: Vec<Value> = serde_json::from_str(&text).unwrap();
    objects.sort_by_key(|object| format!("{} {}", object["kind"], object["metadata"]["name"]));
    objects
}

#[track_caller]
fn assert_same(found: &[Value], wanted: &[Value]) {
    let lines = |objects| format!("{:#}", json!(objects));
    let (found, wanted) = (lines(found), lines(wanted));
    assert!(found == wanted, "{}", similar::TextDiff::from_lines(&wanted, &found).unified_diff());
}

fn chart(release: &str, values: &Value) -> Run {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, values.to_string()).unwrap();
    let mut helm = Command::new(path_of(Program::Helm));
    helm.args([
        "template",
        release,
        &format!("{MANIFESTS}/chart"),
        "-n",
        "kuvryn-sync-system",
        "--kube-version=1.34.0",
    ]);
    Run::of(helm.arg("--values").arg(file.path()))
}

#[test]
fn ksync_install_kustomize_and_the_chart_give_the_same_objects() {
    let mut own = objects(ksync("install --dry-run"));
    assert_same(&objects(Run::of(Command::new(path_of(Program::Kustomize)).args(["build", MANIFESTS]))), &own);

    own.retain(|object| object["kind"] != "Namespace");
    let mut charted = objects(chart("kuvryn-sync", &json!({"fullnameOverride": "kuvryn-sync-controller-manager"})));
    for object in &mut charted {
        let annotations = object["metadata"].as_object_mut().unwrap().remove("annotations");
        let outlives_the_release = object["metadata"]["labels"]["app.kubernetes.io/instance"].is_null();
        assert_eq!(annotations, outlives_the_release.then(|| json!({"helm.sh/resource-policy": "keep"})));
    }
    assert_same(&charted, &own);
}

#[test]
fn the_charts_values_reach_a_pod_that_is_still_restricted() {
    let values = json!({
        "image": {"repository": "registry.example.com/ksync", "tag": "7"},
        "imagePullSecrets": [{"name": "pull"}],
        "replicas": 2,
        "resources": {"limits": {"memory": "4Gi"}},
        "tmpSizeLimit": "1Gi",
        "defaultServiceAccount": "deployer",
        "driftResyncInterval": "90s",
        "allowedHosts": ["*.example.com", "10.0.0.0/8"],
        "extraArgs": ["--log-format=json"],
        "extraEnv": [{"name": "RUST_LOG", "value": "debug"}],
        "extraVolumes": [{"name": "roots", "configMap": {"name": "roots"}}],
        "extraVolumeMounts": [{"name": "roots", "mountPath": "/roots"}],
        "metrics": {"enabled": false},
        "crds": {"install": false},
        "podLabels": {"team": "platform", "app.kubernetes.io/name": "other"},
        "nodeSelector": {"pool": "system"},
    });
    let objects = objects(chart("ops", &values).never_says("metrics").never_says("CustomResourceDefinition"));
    let deployment = objects.iter().find(|object| object["kind"] == "Deployment").unwrap();
    assert_eq!(deployment["metadata"]["name"], "ops-kuvryn-sync");
    assert_eq!(deployment["spec"]["replicas"], 2);
    let Value::Object(template) = &deployment["spec"]["template"] else { panic!("{deployment}") };
    assert_eq!(template["metadata"]["labels"]["team"], "platform");
    assert_eq!(template["metadata"]["labels"]["app.kubernetes.io/name"], "kuvryn-sync");
    let (pod, manager) = (&template["spec"], &template["spec"]["containers"][0]);
    assert_eq!(manager["image"], "registry.example.com/ksync:7");
    assert_eq!(manager["env"], values["extraEnv"]);
    assert_eq!(manager["resources"]["limits"], values["resources"]["limits"]);
    assert_eq!(manager["volumeMounts"][1], values["extraVolumeMounts"][0]);
    assert_eq!(pod["volumes"], json!([{"name": "tmp", "emptyDir": {"sizeLimit": "1Gi"}}, values["extraVolumes"][0]]));
    for field in ["imagePullSecrets", "nodeSelector"] {
        assert_eq!(pod[field], values[field]);
    }
    let args: Vec<_> = manager["args"].as_array().unwrap().iter().filter_map(Value::as_str).collect();
    for flag in ["--default-service-account=deployer", "--drift-resync-interval=90s", "--log-format=json"] {
        assert!(args.contains(&flag), "{args:?}");
    }
    assert!(args.contains(&"--allowed-hosts=*.example.com,10.0.0.0/8"), "{args:?}");
    // It gets as far as looking for a cluster, so it knows each flag.
    ksync(&args.join(" ")).exits(2).notes("no cluster to talk to");

    let f = Fixture::without_controller("restricted");
    f.account("ops-kuvryn-sync");
    f.kubectl(&format!("label namespace {} pod-security.kubernetes.io/enforce=restricted", f.ns)).ok();
    let create = |spec: &Value| {
        let pod = json!({"metadata": {"name": "manager"}, "spec": spec});
        let path = format!("/api/v1/namespaces/{}/pods?dryRun=All&fieldValidation=Strict", f.ns);
        f.cluster.request("POST", &path, Some(&pod)).success()
    };
    let mut lax = pod.clone();
    lax["securityContext"].take();
    assert_contains(&create(&lax).unwrap_err(), "violates PodSecurity");
    create(pod).unwrap();

    chart("ops", &json!({"replicaCount": 2})).exits(1).notes("replicaCount");
}

#[test]
fn settings_that_cannot_work_are_refused_before_anything_is_installed() {
    ksync("install -- --log-fromat=json").exits(2).notes("would not start").notes("--log-fromat");
    ksync("install -- --drift-resync-interval=5").exits(2).notes("such as 90s");
    ksync("install --crds-only --replicas 2").exits(2).notes("cannot be used with");
    for command in ["install", "uninstall"] {
        ksync(&format!("{command} -n other")).exits(2).notes("the Helm chart installs into any namespace");
    }
}

#[test]
fn a_viewer_reads_an_approver_also_approves_and_an_editor_also_edits() {
    let f = Fixture::new("roles");
    f.cluster.apply(&std::fs::read_to_string(format!("{MANIFESTS}/roles.yaml")).unwrap());
    let commit = f.commit("Add web", &[("web/settings.yaml", &config_map("settings", "1"))]);
    f.app("web", json!({}));
    f.wait_phase("web", &commit, Phase::AwaitingApproval);
    let as_role = |role: &str, args: &str| f.ksync(&format!("{args} --as {role}"));
    for role in ["viewer", "approver", "editor"] {
        f.kubectl(&format!("create rolebinding {role} --clusterrole=kuvryn-sync-{role} --user={role}")).ok();
        f.wait("the role is in force", || {
            Some(as_role(role, "apps")).filter(|run| run.code == Some(0)).ok_or(role.into())
        });
        for command in ["repos", "get web", "plan web", "history web"] {
            as_role(role, command).ok();
        }
    }
    for role in ["viewer", "editor"] {
        as_role(role, "sync web --yes").exits(2).notes("cannot patch");
    }
    for role in ["viewer", "approver"] {
        as_role(role, "suspend web").exits(2).notes("cannot patch");
    }
    as_role("approver", "sync web --yes").ok();
    as_role("editor", "refresh web").ok();
    as_role("editor", "suspend web").ok();
}

#[test]
fn uninstalling_releases_the_applications_that_no_other_shard_serves() {
    let cluster = ksync_testkit::Cluster::start().unwrap();
    let run = |args: &str| Run::of(ksync_command(args).env("KUBECONFIG", cluster.kubeconfig()));
    run("install --crds-only").ok();
    let f = Fixture::create(&cluster, "shards");
    cluster.apply(&std::fs::read_to_string(format!("{MANIFESTS}/namespace.yaml")).unwrap());
    for (name, args) in [
        ("kuvryn-sync-controller-manager", json!(["controller"])),
        ("other", json!(["controller", format!("--shard={}", f.ns)])),
    ] {
        let metadata = json!({"namespace": "kuvryn-sync-system", "labels": {"app.kubernetes.io/name": "kuvryn-sync"}});
        let object = json!({"metadata": metadata, "spec": {"replicas": 0}});
        cluster.apply(&deployment_with(name, object, json!({"name": "manager", "args": args})));
    }
    for (name, shard) in [("plain", None), ("sharded", Some(f.ns.name()))] {
        f.app(name, json!({"deletionPolicy": "DeleteManagedResources"}));
        let metadata = json!({"labels": {keys::SHARD: shard}, "finalizers": [keys::FINALIZER]});
        f.ns.patch(&format!("application/{name}"), &json!({"metadata": metadata}));
    }
    run("uninstall").ok().notes("Deployment/other");
    let finalizers = |name| f.ns.get(&format!("application/{name}")).unwrap()["metadata"]["finalizers"].take();
    assert_eq!(["plain", "sharded"].map(finalizers), [Value::Null, json!([keys::FINALIZER])]);
}

#[test]
fn the_charts_programs_reach_the_controller_and_only_an_identity_grants_tokens() {
    let mut programs = json!([{"name": "sops", "type": "sops", "command": ["/tools/sops"]}]);
    chart("ops", &json!({"programs": programs})).never_says("serviceaccounts/token");
    programs[0]["identity"] = json!({"audience": "sts.example", "tokenFileVariable": "TOKEN"});
    let objects = objects(
        chart("ops", &json!({"programs": programs}))
            .says("serviceaccounts/token")
            .says("--programs=/etc/ksync/programs.json"),
    );
    let template = &objects.iter().find(|object| object["kind"] == "Deployment").unwrap()["spec"]["template"];
    let stored = template["metadata"]["annotations"]["sync.kuvryn.io/programs"].as_str().unwrap();
    assert_eq!(serde_json::from_str::<Value>(stored).unwrap(), programs);
    assert_eq!(template["spec"]["volumes"][1]["downwardAPI"]["items"][0]["path"], "programs.json");
}

#[test]
fn ksync_install_and_the_chart_give_the_same_console_and_limit_whom_it_may_be() {
    let of_console = |run| {
        let mut objects = objects(run);
        objects.retain(|object| object["metadata"]["name"] == "kuvryn-sync-console");
        let key = objects.iter_mut().find(|object| object["kind"] == "Secret").unwrap()["data"]["session-key"].take();
        assert!(key.as_str().unwrap().len() > 43);
        objects
    };
    let both = |flags: &str, console: Value| {
        let values = json!({"fullnameOverride": "kuvryn-sync-controller-manager", "console": merged(json!({"enabled": true}), console)});
        let own = of_console(ksync(&format!("install --dry-run --console{flags}")));
        assert_same(&of_console(chart("kuvryn-sync", &values)), &own);
        own[0]["rules"].clone()
    };
    assert_eq!(both("", json!({})), json!([]));
    let rules = both(
        " --console-url https://ksync.example.com/ --console-ingress=nginx --oidc-issuer-url https://id.example.com \
         --oidc-client-id ksync --console-flag=--allowed-groups=oidc:a,oidc:b",
        json!({
            "url": "https://ksync.example.com/",
            "ingress": {"enabled": true, "className": "nginx"},
            "oidc": {"issuerURL": "https://id.example.com", "clientID": "ksync"},
            "allowedGroups": ["oidc:a", "oidc:b"],
        }),
    );
    assert_eq!(rules[0]["resourceNames"], json!(["oidc:a", "oidc:b"]));

    chart("ops", &json!({"console": {"enabled": true, "ingress": {"enabled": true}}})).exits(1).notes("console.url");
    ksync("install --dry-run --console --console-ingress").exits(2).notes("add --console-url");
    ksync("install --dry-run --oidc-client-id ksync").exits(2).notes("add --console");
    ksync("install --dry-run --console --oidc-client-id ksync").exits(2).notes("--oidc-issuer-url");
}
