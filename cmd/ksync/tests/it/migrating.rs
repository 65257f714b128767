//! `ksync migrate`, and the takeover that its output makes.

use std::io::{Seek, Write};
use std::process::Command;

use ksync_testkit::programs::{Program, path_of};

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
