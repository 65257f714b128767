//! `ksync migrate --from-cluster`. The old tools' kinds exist here, but their controllers do not run.

use std::process::Command;

use ksync_testkit::Cluster;
use ksync_testkit::programs::{Program, path_of};

use crate::migrating::{apply, fed};
use crate::support::*;

const CHART: [(&str, &str); 4] = [
    (
        "chart/templates/pods.yaml",
        "{apiVersion: apps/v1, kind: Deployment, metadata: {name: db}, spec: {replicas: 0, selector: {matchLabels: {a: b}}, template: {\
         metadata: {labels: {a: b}, annotations: {sum: '{{ include \"chart/templates/all.yaml\" . | sha256sum }}', \
         release: '{{ .Release.Revision }} {{ .Release.IsUpgrade }}'}}, spec: {containers: [{name: a, image: a}]}}}}",
    ),
    ("chart/Chart.yaml", "{apiVersion: v2, name: chart, version: 1.0.0}"),
    (
        "chart/templates/all.yaml",
        "{apiVersion: v1, kind: Secret, metadata: {name: login}, data: {value: '{{ randAlphaNum 16 | b64enc }}'}}",
    ),
    (
        "chart/templates/hook.yaml",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: hook, annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}}}",
    ),
];

fn install_kinds(f: &Fixture) {
    let flux = |name: &str| format!("{name}.toolkit.fluxcd.io");
    for (group, version, kind, plural) in [
        ("argoproj.io".to_owned(), "v1alpha1", "Application", "applications"),
        ("argoproj.io".to_owned(), "v1alpha1", "ApplicationSet", "applicationsets"),
        (flux("source"), "v1", "GitRepository", "gitrepositories"),
        (flux("kustomize"), "v1", "Kustomization", "kustomizations"),
        (flux("helm"), "v2", "HelmRelease", "helmreleases"),
    ] {
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let versions = json!([{"name": version, "served": true, "storage": true, "schema": schema}]);
        let spec = json!({"names": {"kind": kind, "plural": plural}, "versions": versions});
        f.ns.apply(&patched(
            &widget_definition(&group),
            json!({"metadata": {"name": format!("{plural}.{group}")}, "spec": spec}),
        ));
    }
    f.kubectl("wait crd --all --for condition=Established").ok();
}

#[test]
fn a_switch_changes_nothing_goes_one_at_a_time_and_has_a_way_back() {
    let cluster = Cluster::start().unwrap();
    let f = Fixture::on(&cluster, "switch");
    let (home, reference) = (f.ns.name(), json!({"kind": "GitRepository", "name": "platform"}));
    install_kinds(&f);
    // It has the name that the Repository of the Argo CD Application gets.
    f.ns.delete("repository/repo");
    let sync_hook = annotated(&config_map("sync-hook", "1"), json!({"argocd.argoproj.io/hook": "PreSync"}));
    let release = old_resource(
        "HelmRelease",
        home,
        "db",
        json!({"chart": {"spec": {"chart": "./chart", "sourceRef": reference}}, "values": {"token": "${value}"}}),
    );
    let idle = old_resource("Kustomization", home, "idle", json!({"path": "idle", "sourceRef": reference}));
    f.commit("Add", &CHART);
    f.commit(
        "Add",
        &[
            ("flux/web.yaml", &deployment("web")),
            ("flux/db.yaml", &release),
            ("flux/idle.yaml", &idle),
            ("idle/map.yaml", &config_map("idle", "1")),
            ("argo/map.yaml", &config_map("map", "1")),
            ("argo/hook.yaml", &sync_hook),
        ],
    );

    let mut helm = Command::new(path_of(Program::Helm));
    Run::of(
        helm.args(["install", "db", "-n", home, "--kubeconfig"])
            .arg(cluster.kubeconfig())
            .arg(f.git.path().join("chart")),
    )
    .ok();
    let labels = json!({"kustomize.toolkit.fluxcd.io/name": "apps", "kustomize.toolkit.fluxcd.io/namespace": home});
    let deployed = [
        deployment("web"),
        release.replace("${value}", "hunter22"),
        patched(&idle, json!({"spec": {"suspend": true, "path": "elsewhere"}})),
    ]
    .map(|one| patched(&one, json!({"metadata": {"labels": labels}})));
    apply(&f, "--field-manager=kustomize-controller", &deployed.concat());
    apply(&f, "--field-manager=argocd-controller", &config_map("map", "edited"));
    let finalizer = |name: &str| json!({"metadata": {"finalizers": [name]}});
    let spec = json!({"path": "./flux", "prune": true, "targetNamespace": home, "sourceRef": reference, "postBuild": {"substituteFrom": [{"kind": "Secret", "name": "variables"}]}});
    f.ns.apply(&secret("variables", "hunter22"));
    f.ns.apply(
        &[
            old_resource(
                "GitRepository",
                home,
                "platform",
                json!({"url": f.git.url(), "ref": {"branch": "main"}, "interval": "1s"}),
            ),
            patched(&old_resource("Kustomization", home, "apps", spec), finalizer("finalizers.fluxcd.io")),
            patched(
                &old_resource("Application", home, "argo", argo_spec(&f, "argo", json!({}))),
                finalizer("resources-finalizer.argocd.argoproj.io"),
            ),
        ]
        .concat(),
    );
    f.kubectl("rollout status deployment/web").ok();
    let live = || {
        json!([
            f.ns.list("pods")[0]["metadata"]["uid"],
            f.secret_value("login"),
            json!([f.uid("configmap/hook"), f.ns.get("deployment/db").unwrap()["spec"]]),
            f.ns.get("configmap/sync-hook")
        ])
    };
    let (before, switch) =
        (live(), |flags: &str| f.ksync(&format!("migrate --from-cluster {flags} --into {home} --shard {home}")));
    let old =
        || f.kubectl("get applications.argoproj.io,kustomizations,helmreleases -o name").ok().stdout.lines().count();

    switch("typo").exits(2).notes("is named typo");
    switch("--yes")
        .exits(1)
        .says("update ConfigMap")
        .notes("2 of the plans change objects")
        .notes("The old tool is still in charge");
    assert_eq!((old(), &*f.value("map")), (4, "edited"));

    switch("db --yes").ok().says("so it is paused until you switch it too");
    assert_eq!(f.ns.get("kustomization/apps").unwrap()["spec"]["suspend"], true);
    assert_eq!(old(), 3);
    switch("apps --yes").exits(1).says("update Application/idle");
    f.ns.patch("kustomization/idle", &json!({"spec": {"path": "idle"}}));
    switch("apps --yes").ok().says("no changes");
    assert_eq!(live(), before);
    switch("--yes --accept-changes").ok();
    assert_eq!((old(), &*f.value("map")), (0, "1"));
    switch("").ok().notes("switched already");
    f.ksync(&format!("audit db.{home}.helm")).ok().says("db.");
    f.kubectl("get applications.sync.kuvryn.io,revisions -o yaml").ok().never_says("hunter22");

    f.commit("Change", &[("argo/map.yaml", &config_map("map", "2")), ("flux/more.yaml", &config_map("more", "1"))]);
    f.ksync("refresh argo").ok();
    f.wait_value("map", "2");
    f.wait_value("more", "1");
    assert_eq!(live().as_array().unwrap()[..3], before.as_array().unwrap()[..3]);

    assert_eq!(
        (&f.ns.get(&format!("application.sync.kuvryn.io/idle.{home}")).unwrap()["spec"]["suspend"], &*f.value("idle")),
        (&json!(true), "")
    );
    let way_back = switch("--way-back").ok().notes("kubectl apply");
    let printed = |start: &str| {
        let line = way_back.stderr.lines().find_map(|line| line.trim().strip_prefix(start)).unwrap();
        format!("{} {line}", start.split_once(' ').unwrap().1)
    };
    f.ksync(&printed("ksync suspend")).ok();
    assert_eq!(f.ns.get("application.sync.kuvryn.io/argo").unwrap()["spec"]["suspend"], true);
    let mut kubectl = f.ns.kubectl();
    kubectl.args(["apply", "--server-side", "-f", "-"]);
    fed(kubectl, &way_back.stdout).ok();
    assert!(!way_back.stdout.contains("kind: HelmRelease"), "its parent makes it again");
    apply(&f, "--field-manager=kustomize-controller", &deployed[1]);
    assert_eq!((old(), &f.ns.get("kustomization/apps").unwrap()["spec"]["suspend"]), (4, &json!(false)));
    f.kubectl(&printed("kubectl delete secrets")).ok();
    switch("--yes").exits(1).says("neither would be in charge");
    assert_eq!(old(), 4);

    let orphaning = printed("kubectl patch");
    f.kubectl(&orphaning.replace('\'', "").replace(": ", ":")).ok();
    f.kubectl(&printed("kubectl delete applications.sync.kuvryn.io")).ok();
    switch("--yes").exits(2).notes("have left their history");
    let history = printed("kubectl delete revisions.sync.kuvryn.io");
    let selector = history.split('\'').nth(1).unwrap();
    Run::of(f.ns.kubectl().args(["delete", "revisions.sync.kuvryn.io", "-l", selector])).ok();
    switch("--yes").ok().says("no changes");
    assert_eq!((old(), &live().as_array().unwrap()[..3]), (0, &before.as_array().unwrap()[..3]));
}

#[test]
fn the_way_back_protects_an_object_that_has_left_its_release_and_deletes_stale_sources() {
    let cluster = Cluster::start().unwrap();
    let f = Fixture::on(&cluster, "switch-moved");
    let (home, reference) = (f.ns.name(), json!({"kind": "GitRepository", "name": "platform"}));
    install_kinds(&f);
    let maps = |names: &[&str]| {
        let labels = json!({"metadata": {"labels": {"helm.toolkit.fluxcd.io/name": "db"}}});
        names.iter().map(|name| patched(&config_map(name, "1"), labels.clone())).collect::<String>()
    };
    let files = |in_chart: &[&str], in_folder: &[&str]| {
        f.commit("Add", &[CHART[1], ("chart/templates/all.yaml", &maps(in_chart)), ("web/all.yaml", &maps(in_folder))])
    };
    let helm_upgrade = || {
        let mut helm = Command::new(path_of(Program::Helm));
        helm.args(["upgrade", "--install", "db", "-n", home, "--kubeconfig"]).arg(cluster.kubeconfig());
        Run::of(helm.arg(f.git.path().join("chart"))).ok();
    };
    files(&["stays", "moves"], &["web"]);
    helm_upgrade();
    apply(&f, "--field-manager=kustomize-controller", &maps(&["web"]));
    let source = json!({"url": f.git.url(), "ref": {"branch": "main"}, "interval": "1s"});
    let labels = json!({"kustomize.toolkit.fluxcd.io/name": "web", "kustomize.toolkit.fluxcd.io/namespace": home});
    let of_web = ["in-git", "dropped"].map(|name| old_resource("GitRepository", home, name, source.clone()));
    f.commit("Add a source", &[("web/source.yaml", &of_web[0])]);
    f.ns.apply(&of_web.map(|one| patched(&one, json!({"metadata": {"labels": labels}}))).concat());
    let old = [
        ("GitRepository", "platform", source),
        ("HelmRelease", "db", json!({"chart": {"spec": {"chart": "./chart", "sourceRef": reference}}})),
        ("Kustomization", "web", json!({"path": "web", "targetNamespace": home, "sourceRef": reference})),
    ];
    f.ns.apply(&old.map(|(kind, name, spec)| old_resource(kind, home, name, spec)).concat());
    let switch = |flags: &str| f.ksync(&format!("migrate --from-cluster {flags} --into {home} --shard {home}")).ok();
    switch("--yes");

    let uid = f.uid("configmap/moves");
    files(&["stays"], &["web", "moves"]);
    f.wait_object("configmap/moves", "has moved", |live| {
        live["metadata"]["labels"][keys::APPLICATION] == format!("web.{home}")
    });
    let way_back = switch("--way-back").stderr;
    let guards = Vec::from_iter(way_back.lines().filter_map(|line| line.trim().strip_prefix("kubectl annotate ")));
    assert_eq!(guards.len(), 1, "{way_back}");
    assert_contains(&way_back, &format!("kubectl delete gitrepository.source.toolkit.fluxcd.io in-git -n {home}\n"));
    f.ksync(&format!("suspend web.{home} db.{home}.helm")).ok();
    f.kubectl(&format!("annotate {}", guards[0])).ok();
    helm_upgrade();
    assert_eq!(f.uid("configmap/moves"), uid);
}

#[test]
fn a_set_is_not_switched_again_while_its_members_are_left_suspended() {
    let cluster = Cluster::start().unwrap();
    let f = Fixture::on(&cluster, "switch-set");
    let home = f.ns.name();
    install_kinds(&f);
    f.ns.delete("repository/repo");
    f.commit("Add", &[("red/map.yaml", &config_map("red", "1"))]);
    apply(&f, "--field-manager=argocd-controller", &config_map("red", "1"));
    let template = json!({"metadata": {"name": "{{name}}"}, "spec": argo_spec(&f, "{{name}}", json!({}))});
    let spec = json!({"generators": [{"list": {"elements": [{"name": "red"}]}}], "template": template});
    let install = || {
        f.ns.apply(&old_resource("ApplicationSet", home, "teams", spec.clone()));
        let uid = f.uid("applicationsets.argoproj.io/teams");
        let owner = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "name": "teams", "uid": uid, "controller": true});
        let member = old_resource("Application", home, "red", argo_spec(&f, "red", json!({})));
        f.ns.apply(&patched(&member, json!({"metadata": {"ownerReferences": [owner]}})));
    };
    let switch = || f.ksync(&format!("migrate --from-cluster --yes --into {home} --shard {home}"));
    install();
    switch().ok().says("no changes");
    assert_eq!(f.ns.get("applications.argoproj.io/red"), None);

    f.ksync("suspend red").ok();
    install();
    f.kubectl("delete secrets -l sync.kuvryn.io/switch").ok();
    switch().exits(1).says("neither would be in charge");
    assert!(f.ns.get("applications.argoproj.io/red").is_some());
}

#[test]
fn a_tenant_that_uses_fluxs_own_source_and_waits_for_another_namespace_is_switched_without_a_change() {
    let cluster = Cluster::start().unwrap();
    let f = Fixture::on(&cluster, "tenant");
    let home = f.ns.name();
    install_kinds(&f);
    f.kubectl("create namespace flux-system").ok();
    let tenant = cluster.namespace("tenant");
    let (other, account) = (tenant.name(), "--serviceaccount");
    f.kubectl(&format!("create rolebinding admin -n {other} --clusterrole admin {account} {other}:default")).ok();
    let source = json!({"url": f.git.url(), "ref": {"branch": "main"}, "interval": "0m1s"});
    let source = old_resource("GitRepository", "flux-system", "flux-system", source);
    let root = old_resource("Kustomization", "flux-system", "flux-system", flux_spec("root", json!({})));
    let base =
        old_resource("Kustomization", "flux-system", "base", flux_spec("base", json!({"targetNamespace": home})));
    let own = json!({"serviceAccountName": "default", "targetNamespace": other, "dependsOn": [{"name": "base", "namespace": "flux-system"}]});
    let team = old_resource("Kustomization", other, "team", flux_spec("team", own));
    let inner = old_resource(
        "Kustomization",
        other,
        "inner",
        flux_spec("inner", json!({"serviceAccountName": "default", "targetNamespace": other})),
    );
    let children = [source, root, base, team];
    let map = |value| config_map("map", value);
    f.commit(
        "Add",
        &[
            ("root/all.yaml", &children.concat()),
            ("base/map.yaml", &map("1")),
            ("team/inner.yaml", &inner),
            ("inner/map.yaml", &map("1")),
        ],
    );
    let deployed_by = |manifest: &str, namespace: &str, name: &str| {
        let labels =
            json!({"kustomize.toolkit.fluxcd.io/name": name, "kustomize.toolkit.fluxcd.io/namespace": namespace});
        patched(manifest, json!({"metadata": {"labels": labels}}))
    };
    let maps = [home, other].map(|namespace| patched(&map("1"), json!({"metadata": {"namespace": namespace}})));
    let live = children.map(|child| deployed_by(&child, "flux-system", "flux-system")).concat();
    let mut kubectl = cluster.kubectl();
    kubectl.args(["apply", "--server-side", "--field-manager=kustomize-controller", "-f", "-"]);
    fed(kubectl, &(live + &deployed_by(&inner, other, "team") + &maps.concat())).ok();
    cluster.apply(include_str!("../../../../manifests/roles.yaml"));

    f.ksync(&format!("migrate --from-cluster --yes --into {home} --shard {home}")).ok().never_says("update");
    let added = patched(&config_map("added", "1"), json!({}));
    f.commit("Change", &[("inner/map.yaml", &map("2")), ("team/added.yaml", &added)]);
    f.wait("both have the change", || {
        let has_both =
            tenant.get("configmap/added").is_some() && tenant.get("configmap/map").unwrap()["data"]["value"] == "2";
        has_both.then_some(()).ok_or_else(|| f.ksync("apps -A").stdout)
    });
}
