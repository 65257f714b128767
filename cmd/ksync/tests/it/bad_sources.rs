//! A mistake in git or in a spec is a clear condition, and leaves the last good deployment alone.

use ksync_api::RepositoryState;
use ksync_testkit::Cluster;

use crate::support::*;

/// Deploys `web` with pruning on, breaks it, and returns the message once it is sure that no object was written.
#[track_caller]
fn broken(f: &Fixture, files: &[(&str, &str)], reason: &str, mistake: impl FnOnce()) -> String {
    let good = f.deploy("web", json!({"sync": {"prune": true}}), files);
    let mut writes = f.writes();
    mistake();
    let message = f.wait_reason("web", "Ready", reason);
    f.ksync("refresh web").exits(1).says(reason);
    f.ksync("plan web").exits(1).says(reason);
    f.ksync("wait web").exits(1).says(reason);
    f.ksync("apps").ok().has_row(&["web", "Healthy", &good[..8], reason]);
    assert!(writes.read().iter().all(|write| write.impersonated_user.is_none()), "a managed object was written");
    assert_eq!((f.value("settings"), f.revisions("web").len()), ("1".to_owned(), 1));
    message
}

fn broken_yaml_app(f: &Fixture, reason: &str, mistake: impl FnOnce()) -> String {
    broken(f, &[("web/a.yaml", &config_map("settings", "1"))], reason, mistake)
}

#[test]
fn broken_yaml_names_the_file_and_line_and_the_next_commit_recovers() {
    let f = Fixture::new("bad-yaml");
    let files =
        [("web/a.yaml", &*config_map("settings", "2")), ("web/b.yaml", "kind: ConfigMap\nmetadata:\n  name: a: b\n")];
    let message = broken_yaml_app(&f, reason::INVALID_MANIFEST, || _ = f.commit("Break", &files));
    assert_contains(&message, "web/b.yaml:3");
    f.wait_ready("web", &f.git.remove("web/b.yaml").commit("Fix"));
    assert_eq!(f.value("settings"), "2");
}

#[test]
fn a_missing_path_is_named_and_prunes_nothing() {
    let f = Fixture::new("bad-path");
    assert_contains(&broken_yaml_app(&f, reason::PATH_NOT_FOUND, || _ = f.git.remove("web").commit("Move")), "web");
}

#[test]
fn an_unknown_revision_is_named() {
    let f = Fixture::new("bad-revision");
    let mistake = || f.edit_app("web", json!({"source": {"revision": "mian"}}));
    assert_contains(&broken_yaml_app(&f, reason::REVISION_NOT_FOUND, mistake), "mian");
}

#[test]
fn a_failing_template_names_the_file_and_line() {
    let f = Fixture::new("bad-template");
    let chart = [
        ("web/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}"),
        ("web/templates/a.yaml", &config_map("settings", "1")),
    ];
    let mistake =
        || _ = f.commit("Break", &[("web/templates/b.yaml", "\n{{ required \"set the host\" .Values.host }}")]);
    let message = broken(&f, &chart, reason::RENDER_FAILED, mistake);
    assert_contains(&message, "templates/b.yaml:2");
    assert_contains(&message, "set the host");
}

#[test]
fn a_repository_that_does_not_exist_is_named() {
    let f = Fixture::new("no-repository");
    f.app("web", json!({"source": {"repositoryRef": {"name": "platfrom"}}}));
    assert_contains(&f.wait_reason("web", "Ready", reason::REPOSITORY_NOT_FOUND), "platfrom");
    f.ksync("refresh web").exits(2).notes("spec.source.repositoryRef");
}

#[test]
fn a_bad_url_is_a_condition_on_the_repository_and_the_deployment_stays() {
    let f = Fixture::new("bad-url");
    f.deploy("web", json!({"sync": {"prune": true}}), &[("web/a.yaml", &config_map("settings", "1"))]);
    let mut writes = f.writes();
    let cases = [
        (json!({"url": "no address"}), reason::INVALID_URL),
        (json!({"url": f.git.url().replace("repo.git", "absent.git")}), reason::FETCH_FAILED),
        (json!({"url": f.git.url(), "revision": "mian"}), reason::REVISION_NOT_FOUND),
    ];
    for (git, reason) in cases {
        f.ns.patch("repository/repo", &json!({"spec": {"git": git}}));
        f.wait_repository("repo", reason, |status| {
            status.state == RepositoryState::Failed && status.conditions.iter().any(|ready| ready.reason == reason)
        });
        f.ksync("repos").ok().has_row(&["repo", "Failed", reason]);
        f.ksync("refresh web").exits(1).says(reason);
    }
    assert!(writes.read().iter().all(|write| write.impersonated_user.is_none()), "a managed object was written");

    f.ns.patch("repository/repo", &json!({"spec": {"git": {"revision": null}}}));
    f.wait_ready("web", &f.commit("Go on", &[("web/a.yaml", &config_map("settings", "2"))]));
}

#[test]
fn files_that_expand_beyond_the_memory_limit_fail_only_their_own_applications() {
    let f = Fixture::new("too-large");
    let levels: String = (1..6).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(7))).collect();
    for file in 0..150 {
        let head = "apiVersion: v1\nkind: ConfigMap\n";
        f.git.write(
            format!("large/{file}.yaml"),
            format!("{head}metadata: {{name: f{file}}}\na0: &a0 {{a: b}}\n{levels}"),
        );
    }
    f.wait_fetched(&f.git.commit("Add"));
    let names = Vec::from_iter((0..8).map(|at| format!("large-{at}")));
    names.iter().for_each(|name| f.app(name, json!({"source": {"path": "large"}})));
    f.deploy("web", json!({}), &[("web/a.yaml", &config_map("settings", "1"))]);
    for name in &names {
        assert_contains(&f.wait_reason(name, "Ready", reason::INVALID_MANIFEST), "the limit of 192 MiB of memory");
    }
}

#[test]
fn a_missing_helm_or_kustomize_says_how_to_get_it() {
    let f = Fixture::without_controller("no-programs");
    f.restart_controller_with_path("", "/nonexistent".as_ref());
    let files = [
        ("helm/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}"),
        ("kustomize/kustomization.yaml", "resources: []"),
    ];
    f.wait_fetched(&f.commit("Add", &files));
    for program in ["helm", "kustomize"] {
        f.app(program, automatic());
        let message = f.wait_reason(program, "Ready", reason::RENDERER_MISSING);
        assert_contains(&message, program);
        assert_contains(&message.to_lowercase(), "install");
    }
}

#[test]
fn a_cluster_without_the_definitions_or_without_an_api_server_says_what_to_do() {
    ksync("controller").exits(2).notes("Set KUBECONFIG");
    let cluster = Cluster::start().unwrap();
    let cache = tempfile::tempdir().unwrap();
    let run = |args: &str| Run::of(ksync_command(args).env("KUBECONFIG", cluster.kubeconfig()));
    let commands = ["apps", "sync web", &format!("controller --cache-dir {}", cache.path().display())];
    for args in commands {
        run(args).exits(2).notes("Run `ksync install --crds-only`");
    }
    cluster.stop_api_server();
    for args in commands {
        run(args).exits(2).notes("cannot reach the cluster at");
    }
}
