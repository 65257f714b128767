//! `ksync migrate`, and the takeover that its output makes.

use std::io::{Seek, Write};
use std::process::Command;

use ksync_testkit::programs::{Program, path_of, search_path};

use crate::support::*;

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../testdata/migration");

pub(crate) fn fed(mut command: Command, input: &str) -> Run {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input.as_bytes()).and_then(|()| file.rewind()).unwrap();
    Run::of(command.stdin(file))
}

pub(crate) fn apply(f: &Fixture, flags: &str, manifests: &str) {
    let mut kubectl = f.ns.kubectl();
    kubectl.args(["apply", "--server-side", "-f", "-"]).args(flags.split_whitespace());
    fed(kubectl, manifests).ok();
}

#[test]
fn the_server_accepts_all_that_the_examples_become() {
    let f = Fixture::without_controller("migrated");
    let mut command = ksync_command(&format!("migrate -f argo.yaml flux.yaml --into {}", f.ns));
    let run = Run::of(command.current_dir(EXAMPLES))
        .exits(1)
        .notes("! argo.yaml:23: spec.ignoreDifferences[2]: not carried over")
        .notes("SUSPENDED")
        .says("suspend: true");
    let run =
        run.notes("Applications: 6. Not converted: 0. With an essential loss: 2.").notes("pass --service-account");
    apply(&f, "--dry-run=server --validate=strict", &run.stdout);
}

#[test]
fn bad_input_is_named_and_the_rest_is_still_converted() {
    let migrate = |input: &str| fed(ksync_command("migrate -f -"), input);
    ksync("migrate -f absent.yaml").exits(2).notes("cannot read absent.yaml");
    migrate("a: b\nc: [").exits(2).notes("stdin:");
    migrate(&secret("login", "hunter22")).exits(2).notes("Secret login is skipped").never_says("hunter22");
    let bucket = "---\n{apiVersion: source.toolkit.fluxcd.io/v1, kind: Bucket, metadata: {name: files}}";
    let all = std::fs::read_to_string(format!("{EXAMPLES}/flux.yaml")).unwrap() + bucket;
    migrate(&all).exits(1).notes("Bucket files is NOT CONVERTED").says("name: mailer");
}

#[test]
fn what_the_old_tools_deployed_is_adopted_in_place() {
    let f = Fixture::new("takeover");
    let chart = config_map("RELEASE", "VALUES")
        .replace("RELEASE", "{{ .Release.Name }}")
        .replace("VALUES", "{{ toJson .Values | quote }}");
    let plain = deployment("plain");
    let files = [
        ("chart/Chart.yaml", "{apiVersion: v2, name: chart, version: 1.0.0}"),
        ("chart/values.yaml", "{kept: 1, gone: 2}"),
        ("chart/templates/all.yaml", chart.as_str()),
        ("plain/all.yaml", plain.as_str()),
    ];
    f.commit("Add", &files);
    let settings = ["a.b=007", "a.c=12", r"d\.e=true", "list[0].f=x", "words={x,2}", "gone=null"];
    let release = format!("{}-release", f.ns);
    for (name, settings) in [("argo", &settings[..]), (release.as_str(), &["size=2"][..])] {
        let mut helm = Command::new(path_of(Program::Helm));
        helm.args(["install", name, "-n", f.ns.name(), "--kubeconfig"]).arg(f.cluster.kubeconfig());
        Run::of(helm.arg(f.git.path().join("chart")).args(settings.iter().flat_map(|setting| ["--set", setting]))).ok();
    }
    apply(&f, "--field-manager=kustomize-controller", &plain);
    let live = || {
        ["configmap/argo", &format!("configmap/{release}"), "deployment/plain"].map(|name| {
            let object = f.ns.get(name).unwrap();
            json!([object["metadata"]["uid"], object["data"], object["spec"]])
        })
    };
    let before = live();

    let item = |api_version: &str, kind: &str, name: &str, spec: Value| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec});
    let parameters =
        settings.map(|setting| setting.split_once('=').map(|(name, value)| json!({"name": name, "value": value})));
    let source = json!({"repoURL": f.git.url(), "path": "chart", "helm": {"parameters": parameters}});
    let reference = json!({"kind": "GitRepository", "name": "platform"});
    let from_git = json!({"spec": {"chart": "./chart", "sourceRef": reference}});
    let items = [
        item(
            "argoproj.io/v1alpha1",
            "Application",
            "argo",
            json!({"source": source, "destination": {"name": "in-cluster"}, "syncPolicy": {"automated": {}}}),
        ),
        item(
            "source.toolkit.fluxcd.io/v1",
            "GitRepository",
            "platform",
            json!({"url": f.git.url(), "ref": {"branch": "main"}}),
        ),
        item(
            "kustomize.toolkit.fluxcd.io/v1",
            "Kustomization",
            "plain",
            json!({"path": "./plain", "sourceRef": reference}),
        ),
        item(
            "helm.toolkit.fluxcd.io/v2",
            "HelmRelease",
            "release",
            json!({"chart": from_git, "targetNamespace": f.ns.name(), "values": {"size": 2}}),
        ),
    ];
    // The fixture's own has the name that the Argo CD Application's gets.
    f.ns.delete("repository/repo");
    let command = f.command_as("admin", &format!("migrate -f - --service-account deployer --shard {}", f.ns));
    apply(&f, "", &fed(command, &json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()).ok().stdout);

    for app in ["argo", "plain", "release"] {
        f.wait_reason(app, Condition::READY, reason::AWAITING_APPROVAL);
    }
    let managers = || f.kubectl("get deployment/plain -o jsonpath={.metadata.managedFields[*].manager}").ok();
    managers().says("kustomize-controller").never_says(keys::FIELD_MANAGER);
    for app in ["argo", "plain", "release"] {
        f.ksync(&format!("sync {app} --yes")).ok().notes("0 to create, 1 to update, 0 to delete");
    }
    f.kubectl("delete secret -l owner=helm").ok().says("sh.helm.release.v1.argo");
    assert_eq!(live(), before);
    managers().says(keys::FIELD_MANAGER).never_says("kustomize-controller");
}

#[test]
fn a_check_walks_the_tree_without_a_cluster_and_fails_on_an_essential_loss() {
    let git = ksync_testkit::GitRepo::new();
    let kustomization = |name: &str, more| old_resource("Kustomization", "flux-system", name, flux_spec(name, more));
    let keys = json!({"decryption": {"provider": "sops", "secretRef": {"name": "age"}}});
    git.write("clusters/prod/all.yaml", kustomization("infra", json!({})) + &kustomization("apps", keys));
    git.write("infra/all.yaml", kustomization("deep", json!({}))).write("deep/map.yaml", config_map("deep", "1"));
    git.write("apps/map.yaml", config_map("web", "1"));
    let check = |flags: &str| ksync(&format!("migrate --check {} {flags}", git.path().display()));
    check("")
        .ok()
        .says("infra/all.yaml:2: Kustomization flux-system/deep: the same objects")
        .says("Kustomization flux-system/apps: needs something from you")
        .says("Resources: 3. The same: 2, of which 0 were not rendered. Need something from you: 1. Differ: 0.");

    git.write("infra/all.yaml", kustomization("deep", json!({"buildMetadata": ["originAnnotations"]})));
    check("").exits(1).says("DIFFERS").says("infra/all.yaml:2: spec.buildMetadata");
    let answer = check("-o json").exits(1).json();
    assert_eq!((&answer["roots"], &answer["resources"][2]["verdict"]), (&json!(["clusters/prod"]), &json!("Differs")));
}

fn check_of(files: &[(&str, &str)], flags: &str) -> Run {
    let git = ksync_testkit::GitRepo::new();
    for (path, content) in files {
        git.write(path, content);
    }
    git.git(["remote", "add", "origin", "https://git.example.com/fleet"]);
    let mut command = ksync_command(&format!("migrate --check {flags}"));
    Run::of(command.env("PATH", search_path(Program::RENDER).unwrap()).current_dir(git.path()))
}

fn argo_application(name: &str, source: Value) -> String {
    let source = merged(json!({"repoURL": "https://git.example.com/fleet"}), source);
    let spec =
        json!({"project": "default", "source": source, "destination": {"name": "in-cluster", "namespace": "argocd"}});
    old_resource("Application", "argocd", name, spec)
}

#[test]
fn a_check_holds_an_application_to_the_sources_of_its_project() {
    let check = |allowed: &str| {
        let project = old_resource("AppProject", "argocd", "team", json!({"sourceRepos": [allowed]}));
        let web = patched(&argo_application("web", json!({"path": "web"})), json!({"spec": {"project": "team"}}));
        check_of(&[("root/all.yaml", &(project + &web)), ("web/map.yaml", &config_map("web", "1"))], ".")
    };
    check("https://git.example.com/*").ok().says("argocd/web: the same objects").never_says("its AppProject");
    check("https://other.example.com/*").exits(1).says("the AppProject team does not allow the source");
}

#[test]
fn a_check_follows_a_bootstrap_from_oci_through_an_artifact_that_moves_its_folder() {
    let from = |kind: &str, name: &str| json!({"sourceRef": {"kind": kind, "name": name}});
    let kustomization = |name, path, more| old_resource("Kustomization", "flux-system", name, flux_spec(path, more));
    let spec = json!({
        "sources": [{"alias": "all", "kind": "OCIRepository", "name": "flux-system"}],
        "artifacts": [
            {"name": "web", "copy": [{"from": "@all/apps/web/", "to": "@artifact/apps/web/"}]},
            {"name": "chart", "copy": [{"from": "@all/charts/shop/", "to": "@artifact/"}]},
        ],
    });
    let generator = old_resource("ArtifactGenerator", "flux-system", "parts", spec)
        .replace("source.toolkit.fluxcd.io/v1", "source.extensions.fluxcd.io/v1beta1");
    let release = |name| {
        let chart = json!({"kind": "OCIRepository", "name": "chart"});
        old_resource("HelmRelease", "shop", name, json!({"chartRef": chart, "upgrade": {"preserveValues": true}}))
    };
    let apps = "---\napiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: apps, namespace: flux-system}\n\
                spec:\n  path: ./apps/all\n  sourceRef: {kind: OCIRepository, name: flux-system}\n";
    let web = kustomization("web", "apps/web", from("ExternalArtifact", "web"));
    let astray = kustomization("astray", "apps/all", from("ExternalArtifact", "web"));
    let chart = json!({"chartRef": {"kind": "ExternalArtifact", "name": "chart"}});
    let packaged = old_resource("HelmRelease", "flux-system", "packaged", chart);
    let files = [
        ("k8s/charts/shop/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}"),
        ("k8s/charts/shop/templates/map.yaml", &config_map("shop", "1")),
        ("k8s/apps/all/release.yaml", &packaged),
        ("k8s/apps/web/.sourceignore", "draft.yaml"),
        ("k8s/apps/web/draft.yaml", "kind: [unfinished"),
        ("k8s/clusters/prod/all.yaml", &(generator + apps)),
        ("k8s/apps/all/web.yaml", &(web + &astray)),
        ("k8s/apps/web/release.yaml", &release("inside")),
        ("k8s/apps/old/release.yaml", &release("beside")),
        ("k8s/apps/old/kustomization.yaml", "resources: [release.yaml]"),
    ];
    check_of(&files, ".")
        .exits(1)
        .says("HelmRelease shop/inside: DIFFERS")
        .says("HelmRelease flux-system/packaged: the same objects")
        .says("./apps/all is outside ./apps/web, the Repository's mountPath")
        .says("not checked: ./k8s/apps/old/release.yaml.")
        .never_says("shop/beside");
}

#[test]
fn a_check_renders_a_chart_with_an_environments_values_and_no_other_revision_or_loose_template() {
    let template = format!(
        "{{{{- range .Values.apps }}}}\n{}{{{{- end }}}}\n",
        argo_application("{{ . }}", json!({"path": "web"}))
    );
    let files = [
        ("root/Chart.yaml", "{apiVersion: v2, name: root, version: 1.0.0}"),
        ("root/values-prod.yaml", "apps: [shop]"),
        ("root/templates/apps.yaml", &template),
        ("skeleton/apps.yaml", &template),
        ("pinned.yaml", &argo_application("pinned", json!({"path": "next", "targetRevision": "v1.0.0"}))),
        ("next/broken.yaml", "a: ["),
        ("web/map.yaml", &config_map("web", "1")),
    ];
    check_of(&files, ".")
        .ok()
        .says("--check ./root --values ./root/values-prod.yaml")
        .says("argocd/pinned: the same settings")
        .says("not checked: ./root/templates/apps.yaml, ./skeleton/apps.yaml.");
    check_of(&files, "./root --values ./root/values-prod.yaml").ok().says("argocd/shop: the same objects");
    check_of(&files, ". --values ./root/values-prod.yaml").exits(2).notes("is no chart");
}

#[test]
fn a_check_stops_at_a_chart_that_deploys_itself_under_new_names() {
    let files = [
        ("root.yaml", &*argo_application("a", json!({"path": "chart"}))),
        ("chart/Chart.yaml", "{apiVersion: v2, name: chart, version: 1.0.0}"),
        (
            "chart/templates/next.yaml",
            &argo_application(
                "{{ .Release.Name }}a",
                json!({"path": "chart", "helm": {"values": "from: {{ .Release.Name }}"}}),
            ),
        ),
    ];
    check_of(&files, "root.yaml").exits(1).says("more than 12 ancestors");
}

#[test]
fn a_check_names_what_a_plan_would_refuse() {
    let mistyped = json!({"metadata": {"annotations": {"argocd.argoproj.io/sync-wave": "first"}}});
    let (root, map) = (argo_application("web", json!({"path": "web"})), patched(&config_map("web", "1"), mistyped));
    check_of(&[("root/web.yaml", &root), ("web/map.yaml", &map)], ".")
        .exits(1)
        .says("it cannot be planned: web/map.yaml")
        .says("use a whole number");
}
