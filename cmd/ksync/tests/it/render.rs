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
