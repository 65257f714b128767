//! `ksync render`, which needs no cluster.

use ksync_testkit::GitRepo;
use ksync_testkit::programs::{Program, search_path};

use crate::support::*;

/// Runs in a folder of the work tree.
fn render(git: &GitRepo, folder: &str, args: &str) -> Run {
    let mut command = ksync_command(&format!("render {args}"));
    command.env("PATH", search_path(&[Program::Helm, Program::Kustomize]).unwrap()).env_remove("SOPS_AGE_KEY_FILE");
    Run::of(command.current_dir(git.path().join(folder)))
}

#[test]
fn uncommitted_files_are_rendered_with_bases_from_above_and_without_secret_values() {
    let git = GitRepo::new();
    git.write("base/all.yaml", config_map("settings", "on") + &secret("login", "hunter22"));
    git.write("base/kustomization.yaml", "resources: [all.yaml]");
    git.write("prod/kustomization.yaml", "{resources: [../base], namePrefix: prod-}");
    let list = render(&git, "prod", ". -o json").ok().never_says("hunter22").json();
    assert_eq!(list["kind"], "List");
    assert_eq!(list["items"][0]["metadata"]["name"], "prod-settings");
    assert_eq!(list["items"][1]["stringData"], json!({"value": "[redacted]"}));
    render(&git, "", "base --type yaml").ok().says("value: \"on\"").notes("skipped base/kustomization.yaml");
}

#[test]
fn a_chart_takes_values_a_release_name_and_a_namespace() {
    let git = GitRepo::new();
    git.write("My_Chart/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}").write("prod.yaml", "size: large");
    let value = "{{ .Release.Name }} {{ .Release.Namespace }} {{ .Values.size }} {{ uuidv4 }}";
    git.write("My_Chart/templates/a.yaml", config_map("a", value));
    render(&git, "", "My_Chart")
        .ok()
        .says("my-chart default")
        .notes("ConfigMap/a differs on every render in /data/value");
    render(&git, "", "My_Chart -n shop -f prod.yaml --release-name own").ok().says("own shop large");
}

#[test]
fn a_fault_is_named_and_nothing_is_printed() {
    let git = GitRepo::new();
    git.write("app/a.yaml", config_map("a", "1")).write("app/b.yaml", "kind: Service\nmetadata:\n\tname: b\n");
    assert_eq!(render(&git, "", "app").exits(2).notes("app/b.yaml:3").notes("not tabs").stdout, "");
    render(&git, "", "gone").exits(2).notes("cannot read gone");
}

#[test]
fn a_field_that_depends_on_a_decrypted_value_is_not_printed() {
    let git = GitRepo::new();
    git.write("chart/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}").write("secret.yaml", "pin: ab");
    git.write("chart/templates/a.yaml", config_map("a", "{{ upper .Values.pin }}"));
    let run = |program, args: &str| {
        let mut command = std::process::Command::new(ksync_testkit::programs::path_of(program));
        Run::of(command.args(args.split(' ')).current_dir(git.path())).ok().stdout
    };
    run(Program::AgeKeygen, "-o key.txt");
    let recipient = run(Program::AgeKeygen, "-y key.txt");
    run(Program::Sops, &format!("--encrypt --in-place --age {} secret.yaml", recipient.trim()));
    let list = render(&git, "", "chart -f secret.yaml --age-key-file key.txt -o json").ok().json();
    assert_eq!(list["items"][0]["data"]["value"], "[redacted]");
}
