//! What all commands share: flags, exit codes, errors and output.

use std::process::Stdio;

use crate::support::*;

#[test]
fn version_and_completions_need_no_cluster() {
    ksync("version").ok().says(env!("CARGO_PKG_VERSION"));
    assert_eq!(ksync("version -o json").ok().json()["apiVersion"], ksync_api::API_VERSION);
    for shell in ["bash", "zsh", "fish"] {
        ksync(&format!("completions {shell}")).ok().says("rollback");
    }
}

#[test]
fn a_dry_run_of_install_needs_no_cluster_and_prints_the_same_in_yaml_and_json() {
    let yaml = ksync("install --crds-only --dry-run").ok().says("kind: ValidatingAdmissionPolicyBinding");
    let json = ksync("install --crds-only --dry-run -o json").ok().json();
    assert_eq!(json!(serde_saphyr::from_multiple::<Value>(&yaml.stdout).unwrap()), json["items"]);
}

#[test]
fn a_reader_that_has_left_is_no_error() {
    for args in ["version", "install --crds-only --dry-run", "completions bash"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert_eq!(Run::of(ksync_command(args).stdout(writer).stderr(Stdio::piped())).ok().stderr, "");
    }
}

#[test]
fn a_missing_cluster_says_how_to_get_one() {
    for args in ["apps", "sync web", "install --crds-only"] {
        ksync(args).exits(2).notes("Set KUBECONFIG").notes("cargo xtask demo --keep");
    }
}

#[test]
fn bad_flags_are_refused_with_what_is_expected() {
    ksync("wait web --timeout 30").exits(2).notes("such as 90s");
    ksync("wait web --commit main").exits(2).notes("git rev-parse");
    ksync("apps -o wide").exits(2).notes("json, yaml");
}

#[test]
fn the_cluster_the_user_and_the_namespace_are_chosen_as_in_kubectl() {
    let f = Fixture::without_controller("flags");
    f.app("web", json!({}));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::copy(f.cluster.kubeconfig(), &file).unwrap();
    let flag = format!("--kubeconfig {}", file.path().display());
    ksync(&format!("apps {flag}")).ok().notes("no Applications in the namespace default");
    ksync(&format!("apps {flag} -A -l {}={}", keys::SHARD, f.ns)).ok().has_row(&[f.ns.name(), "web"]);
    f.kubectl(&format!("{flag} config set-context --current --namespace={}", f.ns)).ok();
    ksync(&format!("apps {flag}")).ok().has_row(&["web", "Unknown"]);
    ksync(&format!("apps {flag} --context nowhere")).exits(2).notes("nowhere");
    f.ksync("apps --as bob").exits(2).notes(r#"User "bob" cannot list"#);
}

#[test]
fn a_mistyped_name_gets_a_suggestion() {
    let f = Fixture::without_controller("typo");
    f.app("payments", json!({}));
    for verb in ["get", "plan", "sync", "history", "drift", "wait", "refresh", "suspend", "resume", "rollback", "retry"]
    {
        f.ksync(&format!("{verb} paymnets")).exits(2).notes("did you mean payments?");
    }
    f.ksync("get other").exits(2).notes("`ksync apps -A`");
}

#[test]
fn with_no_controller_the_commands_say_so() {
    let f = Fixture::without_controller("lonely");
    f.app("web", json!({}));
    f.ksync("get web").ok().says("is `ksync controller` running?");
    for verb in ["plan", "sync", "refresh"] {
        f.ksync(&format!("{verb} web --timeout 0s")).exits(2).notes("check that `ksync controller` is running");
    }
    f.ksync("wait web --timeout 0s").exits(1).says("is `ksync controller` running?");
}

#[test]
fn colour_is_for_terminals_and_no_color_turns_it_off() {
    let f = Fixture::without_controller("colour");
    f.ksync("repos").ok().never_says("\u{1b}");
    assert_contains(&f.on_terminal("admin", "repos").wait_for("Unknown"), "\u{1b}[1mNAME");
    let forced = || {
        let mut command = f.command_as("admin", "repos");
        command.env("CLICOLOR_FORCE", "1");
        command
    };
    Run::of(&mut forced()).says("\u{1b}[");
    Run::of(forced().env("NO_COLOR", "1")).says("NAME").never_says("\u{1b}");
}
