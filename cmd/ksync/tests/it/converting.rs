//! `render.convert`: the repositories of Argo CD and Flux, deployed as they are.

use crate::application_sets::wait_members;
use crate::support::*;

pub(crate) const CHART: [(&str, &str); 2] = [
    ("chart/Chart.yaml", "{apiVersion: v2, name: chart, version: 1.0.0}"),
    (
        "chart/templates/all.yaml",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Release.Name }}'}, data: {value: '{{ .Values.size }}'}}",
    ),
];

pub(crate) fn release(f: &Fixture, name: &str, more: Value) -> String {
    let source = json!({"kind": "GitRepository", "name": "charts", "namespace": "flux-system"});
    let spec = json!({"chart": {"spec": {"chart": "./chart", "sourceRef": source}}, "values": {"size": 1}});
    old_resource("HelmRelease", f.ns.name(), name, merged(spec, more))
}

pub(crate) fn charts(f: &Fixture) -> String {
    old_resource(
        "GitRepository",
        "flux-system",
        "charts",
        json!({"url": f.git.url(), "ref": {"branch": "main"}, "interval": "1s"}),
    )
}

#[test]
fn a_flux_tree_runs_to_any_depth_with_references_across_its_applications() {
    let f = Fixture::new("flux-tree");
    let kustomization = |name: &str, more| old_resource("Kustomization", "flux-system", name, flux_spec(name, more));
    let variables = json!({"substitute": {"SIZE": "7"}});
    let apps = json!({"dependsOn": [{"name": "sources"}], "postBuild": variables, "targetNamespace": f.ns.name()});
    let controller = json!({"metadata": {"labels": {"app.kubernetes.io/part-of": "flux"}}});
    let patch = "{resources: [../base], patches: [{target: {kind: HelmRelease}, patch: '- {op: replace, path: /spec/values/size, value: \"${SIZE}\"}'}]}";
    f.commit("Add", &CHART);
    f.commit(
        "Add",
        &[
            ("root/flux.yaml", &patched(&deployment("source-controller"), controller)),
            (
                "root/self.yaml",
                &old_resource("Kustomization", "flux-system", "flux-system", flux_spec("root", json!({}))),
            ),
            ("root/all.yaml", &(kustomization("sources", json!({})) + &kustomization("apps", apps))),
            ("sources/charts.yaml", &charts(&f)),
            ("sources/.sourceignore", "draft.yaml"),
            ("sources/draft.yaml", "kind: [unfinished"),
            ("base/kustomization.yaml", "resources: [release.yaml]"),
            // It has the name of the Kustomization that deploys it.
            ("base/release.yaml", &release(&f, "apps", json!({}))),
            ("apps/kustomization.yaml", patch),
        ],
    );
    f.converting_root(json!({}));
    f.wait_value("apps", "7");
    let chart = format!("apps.{}.helm", f.ns);
    wait_members(&f, &["apps.flux-system", &chart, "root", "sources.flux-system"]);
    assert_eq!(f.ns.get("deployment/source-controller"), None);
    f.ksync(&format!("plan root --revision {}", f.revisions("root")[0].name))
        .ok()
        .says("Application/apps.flux-system")
        .says("the old tool's own installation is left out: Deployment");

    let commit = f.commit("Grow", &[("apps/kustomization.yaml", &patch.replace("${SIZE}", "${SIZE}0"))]);
    f.wait_value("apps", "70");
    for app in ["root", "apps.flux-system", "sources.flux-system", &chart] {
        f.wait_ready(app, &commit);
    }
    let mut writes = f.writes();
    f.restart_with_empty_cache("");
    f.wait_polls(4);
    assert_eq!(writes.managed(), [""; 0]);
}

#[test]
fn a_child_that_would_differ_is_blocked_with_its_line_and_holds_up_no_sibling() {
    let f = Fixture::new("blocked-child");
    let child = |name: &str| old_resource("Application", "argocd", name, argo_spec(&f, name, json!({})));
    let odd = format!(
        "apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {{name: odd}}\nspec:\n  destination: {{name: in-cluster, namespace: {}}}\n  \
         syncPolicy: {{automated: {{}}}}\n  source:\n    repoURL: {}\n    path: chart\n    helm:\n      kubeVersion: v1.20.0\n",
        f.ns,
        f.git.url()
    );
    f.commit("Add", &CHART);
    f.commit(
        "Add",
        &[
            ("root/kustomization.yaml", "resources: [odd.yaml, others.yaml]"),
            ("root/odd.yaml", &odd),
            ("root/others.yaml", &(child("plain") + &child("broken"))),
            ("plain/map.yaml", &config_map("plain", "1")),
            ("plain/below/map.yaml", &config_map("below", "1")),
            (
                "broken/all.yaml",
                &deployment_with("web", json!({}), json!({"envFrom": [{"configMapRef": {"name": "absent"}}]})),
            ),
        ],
    );
    f.converting_root(json!({}));
    f.wait_value("plain", "1");
    assert_contains(
        &f.wait_reason("odd", Condition::READY, reason::NOT_CONVERTED),
        "root/odd.yaml:11: spec.source.helm.kubeVersion",
    );
    assert_eq!([f.value("odd"), f.value("below")], ["", ""], "Argo CD reads no subfolder");
    f.wait_app("root", "names the causes of both children", |status| status.diagnosis.len() == 2);
    f.ksync("diagnose root").exits(1).says("Application/broken").says("ConfigMap/absent").says("root/odd.yaml:11");

    let commit = f.commit(
        "Mend",
        &[
            ("root/odd.yaml", &odd.replace("kubeVersion: v1.20.0", "values: 'size: 2'")),
            ("broken/map.yaml", &config_map("absent", "1")),
        ],
    );
    f.wait_value("odd", "2");
    f.wait_ready("root", &commit);
}

#[test]
fn a_chart_of_applications_deploys_its_sets_and_removing_children_is_guarded() {
    let f = Fixture::new("argo-tree");
    let finalizer = json!({"metadata": {"finalizers": ["resources-finalizer.argocd.argoproj.io"]}});
    let child = patched(&old_resource("Application", "argocd", "NAME", argo_spec(&f, "NAME", json!({}))), finalizer);
    let children = format!("{{{{ range .Values.apps }}}}\n{}{{{{ end }}}}", child.replace("NAME", "{{ . }}"));
    let set = json!({
        "generators": [{"git": {"repoURL": f.git.url(), "revision": "HEAD", "directories": [{"path": "teams/*"}]}}],
        "goTemplate": true,
        "template": {"metadata": {"name": "{{.path.basename}}", "annotations": {"argocd.argoproj.io/sync-wave": "1"}}, "spec": argo_spec(&f, "{{.path.path}}", json!({"destination": {"namespace": "{{ with .path }}NS{{ else }}{{ .absent }}{{ end }}".replace("NS", f.ns.name())}}))},
    });
    f.commit(
        "Add",
        &[
            ("root/Chart.yaml", "{apiVersion: v2, name: root, version: 1.0.0}"),
            ("root/values.yaml", "apps: [a, b, sets]"),
            ("root/templates/apps.yaml", &children),
            (
                "a/map.jsonnet",
                "{apiVersion: 'v1', kind: 'ConfigMap', metadata: {name: 'a'}, data: {value: std.toString(1 + 1)}}",
            ),
            ("b/kustomization.yaml", "resources: [map.yaml]"),
            ("b/.argocd-source.yaml", "kustomize: {namePrefix: new-}"),
            ("b/map.yaml", &config_map("b", "1")),
            ("sets/set.yaml", &old_resource("ApplicationSet", "argocd", "teams", set)),
            ("teams/red/map.yaml", &config_map("red", "1")),
        ],
    );
    f.converting_root(json!({}));
    for (name, value) in [("a", "2"), ("new-b", "1"), ("red", "1")] {
        f.wait_value(name, value);
    }
    f.commit("Drop b", &[("root/values.yaml", "apps: [a, sets]")]);
    f.wait_gone("configmap/new-b");
    wait_members(&f, &["a", "red", "root", "sets"]);

    f.commit("Drop all", &[("root/values.yaml", "apps: []")]);
    f.wait_reason("root", Condition::READY, reason::AWAITING_APPROVAL);
    f.ksync("plan root").ok().says("Application/a");
    assert_eq!([f.value("a"), f.value("red")], ["2", "1"]);
}

#[test]
fn an_ignored_difference_is_no_drift_and_is_still_applied_by_a_sync() {
    let f = Fixture::new("ignored-difference");
    let rules = json!({"ignoreDifferences": [{"kind": "ConfigMap", "jqPathExpressions": [".data.value"]}]});
    let map = |value: &str, other: &str| patched(&config_map("web", value), json!({"data": {"other": other}}));
    f.commit(
        "Add",
        &[
            ("root/web.yaml", &old_resource("Application", "argocd", "web", argo_spec(&f, "web", rules))),
            ("web/app.yaml", &map("1", "a")),
        ],
    );
    f.converting_root(json!({}));
    f.wait_value("web", "1");
    f.ns.patch("configmap/web", &json!({"data": {"value": "tuned"}}));
    f.ksync("drift web").ok().says("No drift");
    f.update("web", &map("2", "b"));
    assert_eq!(f.value("web"), "2");
}

#[test]
fn a_chart_sees_the_commit_as_in_argo_cd_and_the_values_files_as_in_flux() {
    let f = Fixture::new("dialects");
    let helm = json!({"parameters": [{"name": "size", "value": "at-$ARGOCD_APP_REVISION_SHORT"}]});
    let replaced = json!({"chart": {"spec": {"valuesFiles": ["./other.yaml"]}}, "values": null});
    let all = [
        old_resource("Application", "argocd", "argo", argo_spec(&f, "chart", json!({"source": {"helm": helm}}))),
        charts(&f),
        release(&f, "flux", replaced),
    ];
    f.commit("Add", &CHART);
    let first = f.commit(
        "Add",
        &[("root/all.yaml", &all.concat()), ("chart/values.yaml", "size: {kept: 1}"), ("other.yaml", "size: {own: 2}")],
    );
    f.converting_root(json!({}));
    f.wait_value("flux", "map[own:2]");
    f.wait_value("argo", &format!("at-{}", &first[..7]));
    let second = f.commit("Change nothing that it reads", &[("README.md", "")]);
    f.wait_value("argo", &format!("at-{}", &second[..7]));
}

#[test]
fn a_release_creates_its_crds_and_updates_them_only_if_flux_would() {
    let f = Fixture::new("flux-crds");
    f.make_cluster_admin("deployer");
    let group = f.widget_group();
    let commit = |note: &str, more: Value| {
        let definition = annotated(&widget_definition(&group), json!({"note": note}));
        let chart = [("chart/crds/widgets.yaml", &*definition), ("chart/templates/map.yaml", &config_map("a", note))];
        let root = ("root/all.yaml", &*(charts(&f) + &release(&f, "db", more)));
        f.commit(
            "Change",
            &[chart[0], chart[1], root, ("chart/Chart.yaml", "{apiVersion: v2, name: db, version: 1.0.0}")],
        );
    };
    let definition = format!("crd/widgets.{group}");
    commit("first", json!({}));
    f.converting_root(json!({}));
    f.wait_value("a", "first");
    commit("second", json!({}));
    f.wait_value("a", "second");
    assert_eq!(f.ns.get(&definition).unwrap()["metadata"]["annotations"]["note"], "first");
    commit("third", json!({"upgrade": {"crds": "CreateReplace"}}));
    f.wait_object(&definition, "is updated", |live| live["metadata"]["annotations"]["note"] == "third");

    for (name, policy) in [("keeps", "Skip"), ("replaces", "CreateReplace")] {
        let settings = json!({"upgrade": {"crds": policy}, "postRenderers": [{"kustomize": {"patches": [{
            "target": {"kind": "ConfigMap"},
            "patch": json!([{"op": "replace", "path": "/metadata/name", "value": name}]).to_string(),
        }]}}]});
        f.commit("Install it again", &[(&format!("root/{name}.yaml"), &release(&f, name, settings))]);
        f.wait_value(name, "third");
    }
    assert_contains(f.ns.get(&definition).unwrap()["metadata"]["labels"][keys::APPLICATION].as_str().unwrap(), "db.");
}

#[test]
fn an_artifact_holds_only_its_folders_and_a_suspended_child_leaves_its_objects() {
    let f = Fixture::new("flux-artifact");
    let copy = json!({"from": "@all/apps/web/**", "to": "@artifact/apps/web/"});
    let source = json!({"alias": "all", "kind": "GitRepository", "name": "charts"});
    let spec = json!({"sources": [source], "artifacts": [{"name": "web", "copy": [copy, {"from": "@all/base/**", "to": "@artifact/base/"}]}]});
    let generator = old_resource("ArtifactGenerator", "flux-system", "parts", spec)
        .replace("source.toolkit.fluxcd.io/v1", "source.extensions.fluxcd.io/v1beta1");
    let child = |name: &str, path: &str, suspend: bool| {
        let more = json!({"sourceRef": {"kind": "ExternalArtifact", "name": "web"}, "targetNamespace": f.ns.name(), "suspend": suspend});
        old_resource("Kustomization", "flux-system", name, flux_spec(path, more))
    };
    let sources = charts(&f) + &generator;
    f.commit(
        "Add",
        &[
            ("root/all.yaml", &(sources.clone() + &child("all", ".", false))),
            ("apps/web/map.yaml", &config_map("web", "1")),
            ("base/map.yaml", &config_map("base", "1")),
            ("apps/other/map.yaml", &config_map("other", "1")),
        ],
    );
    f.converting_root(json!({}));
    ["web", "base"].into_iter().for_each(|name| f.wait_value(name, "1"));
    assert_eq!(f.ns.get("configmap/other"), None);

    let name = "application.sync.kuvryn.io/all.flux-system";
    f.commit("Suspend", &[("root/all.yaml", &(sources.clone() + &child("all", ".", true)))]);
    f.wait_object(name, "is suspended", |live| live["spec"]["suspend"] == true);
    f.commit("Remove", &[("root/all.yaml", &sources)]);
    f.wait_gone(name);
    assert_eq!([f.value("web"), f.value("base")], ["1", "1"]);
}

#[test]
fn a_child_is_created_in_its_wave() {
    let f = Fixture::new("argo-waves");
    let child = old_resource("Application", "argocd", "late", argo_spec(&f, "late", json!({})));
    let all =
        |script| job("prepare", script, json!({})) + &annotated(&child, json!({"argocd.argoproj.io/sync-wave": "1"}));
    let failing = f.commit("Add", &[("root/all.yaml", &all("exit 1")), ("late/map.yaml", &config_map("late", "1"))]);
    f.converting_root(json!({}));
    f.wait_phase("root", &failing, Phase::Failed);
    assert_eq!(f.ns.get("application.sync.kuvryn.io/late"), None);
    f.commit("Fix", &[("root/all.yaml", &all("true").replace("prepare", "prepare-again"))]);
    f.ns.delete("job/prepare");
    f.wait_value("late", "1");
}

#[test]
fn a_chart_that_deploys_itself_under_new_names_comes_to_an_end() {
    let f = Fixture::new("endless");
    let spec = argo_spec(&f, "root", json!({"source": {"helm": {"values": "from: {{ .Release.Name }}"}}}));
    let next = old_resource("Application", "argocd", "{{ .Release.Name }}a", spec);
    f.commit(
        "Add",
        &[("root/Chart.yaml", "{apiVersion: v2, name: root, version: 1.0.0}"), ("root/templates/next.yaml", &next)],
    );
    f.converting_root(json!({}));
    let last = format!("root{}", "a".repeat(12));
    f.wait_object(&format!("application.sync.kuvryn.io/{last}"), "exists", |_| true);
    assert_contains(&f.wait_reason(&last, "Stalled", reason::NOT_CONVERTED), "12 ancestors");
}

#[test]
fn a_blocked_child_holds_up_pruning_only_of_what_may_have_moved_to_it() {
    let f = Fixture::new("blocked-prune");
    let child = |name: &str, more: Value| old_resource("Application", "argocd", name, argo_spec(&f, name, more));
    let blocked = |name: &str| child(name, json!({"unheardOf": true}));
    let maps = |names: &[&str]| names.iter().map(|name| config_map(name, "1")).collect::<String>();
    let root = child("web", json!({})) + &blocked("odd");
    let files = [
        ("root/all.yaml", &*root),
        ("web/all.yaml", &maps(&["a", "b", "c", "moved"])),
        ("odd/all.yaml", &maps(&["d"])),
    ];
    f.commit("Add", &files);
    f.converting_root(json!({}));
    f.wait_value("c", "1");
    f.wait_reason("odd", Condition::READY, reason::NOT_CONVERTED);
    let uid = f.uid("configmap/moved");
    let commit =
        f.commit("Drop and move", &[("web/all.yaml", &maps(&["a", "b"])), ("odd/all.yaml", &maps(&["d", "moved"]))]);
    f.wait_gone("configmap/c");
    f.wait_ready("web", &commit);
    assert_eq!(f.uid("configmap/moved"), uid);
    f.ksync(&format!("plan web --local {}", f.git.path().display())).ok().says("0 to delete");
    f.ksync(&format!("plan --local {} --affected", f.git.path().display())).ok().says("Affected Applications: 0.");

    let root = child("web", json!({})) + &child("odd", json!({"source": {"plugin": {"env": []}}}));
    f.commit("Use a plugin", &[("root/all.yaml", &root)]);
    f.wait_app("odd", "is blocked for it", |status| {
        json!(status.conditions).to_string().contains("discovers no plugin")
    });
    f.commit("Move what only a plugin shows", &[("web/all.yaml", &maps(&["a"])), ("odd/b.tpl", &maps(&["b"]))]);
    assert_contains(&f.wait_reason("web", Condition::READY, reason::AWAITING_APPROVAL), "odd is blocked");
    let later = f.commit("Something else", &[("notes/README", "Notes")]);
    f.wait_fetched(&later);
    f.restart_controller(QUICK_RESYNCS);
    f.wait_resyncs(8);
    assert_eq!((&*f.value("b"), f.uid("configmap/moved")), ("1", uid));
}

#[test]
fn the_last_definition_counts_as_under_argo_cd() {
    let f = Fixture::new("repeated-objects");
    let sources = ["first", "second"].map(|path| json!({"repoURL": f.git.url(), "path": path}));
    let child =
        |name| old_resource("Application", "argocd", name, argo_spec(&f, "unused", json!({"sources": sources})));
    let blank_wave = json!({"metadata": {"annotations": {"argocd.argoproj.io/sync-wave": ""}}});
    f.commit(
        "Add",
        &[
            ("root/apps.yaml", &old_resource("Application", "argocd", "apps", argo_spec(&f, "apps", json!({})))),
            ("apps/a.yaml", &old_resource("Application", "argocd", "web", argo_spec(&f, "first", json!({})))),
            ("apps/b.yaml", &child("web")),
            ("first/a.yaml", &(config_map("across", "1") + &config_map("within", "1"))),
            ("first/b.yaml", &patched(&config_map("within", "2"), blank_wave)),
            ("second/a.yaml", &config_map("across", "2")),
        ],
    );
    f.converting_root(json!({}));
    ["across", "within"].into_iter().for_each(|name| f.wait_value(name, "2"));
    let plan = f.ksync(&format!("plan web --revision {}", f.revisions("web")[0].name));
    plan.ok().says("ConfigMap/across is defined twice").says("the last one counts");
}
