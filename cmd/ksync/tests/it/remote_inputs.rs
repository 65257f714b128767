//! What files name on other servers, and Applications with more than one source.

use std::process::Command;

use ksync_testkit::GitRepo;
use ksync_testkit::programs::{Program, path_of, search_path};
use ksync_testkit::servers::{Reply, WebServer};
use tempfile::TempDir;

use crate::render::render;
use crate::sources_git::wait_repository_reason;
use crate::support::*;

/// A chart repository over plain HTTP, which Helm indexes.
pub(crate) struct Charts {
    pub(crate) server: WebServer,
    pub(crate) folder: TempDir,
}

impl Charts {
    pub(crate) fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().to_owned();
        let server = WebServer::http(move |request| {
            std::fs::read(root.join(&request.target[1..])).map_or(Reply::status(404), Reply::ok)
        });
        Self { server, folder }
    }

    /// The chart `cache`, whose ConfigMap shows its version and the value `size`.
    pub(crate) fn publish(&self, version: &str) -> &Self {
        let chart = self.folder.path().join("cache");
        std::fs::create_dir_all(chart.join("templates")).unwrap();
        std::fs::write(chart.join("Chart.yaml"), format!("{{apiVersion: v2, name: cache, version: {version}}}"))
            .unwrap();
        std::fs::write(chart.join("small.yaml"), "size: -small").unwrap();
        std::fs::write(chart.join("values.yaml"), "size: ''").unwrap();
        let template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Chart.Name }}'}, data: {value: '{{ .Chart.Version }}{{ .Values.size }}'}}";
        std::fs::write(chart.join("templates/a.yaml"), template).unwrap();
        for args in ["package cache", "repo index ."] {
            self.run(Program::Helm, self.folder.path(), args);
        }
        self
    }

    fn run(&self, program: Program, folder: &std::path::Path, args: &str) -> Run {
        let mut command = Command::new(path_of(program));
        command.env_clear().env("HOME", self.folder.path()).env("PATH", search_path(Program::RENDER).unwrap());
        Run::of(command.args(args.split(' ')).current_dir(folder)).ok()
    }
}

fn sorted(printed: &Run) -> Vec<Value> {
    let documents = ksync_manifest::read_documents("output", printed.stdout.as_bytes()).unwrap();
    let mut objects: Vec<_> = documents.into_iter().map(|document| document.value).collect();
    objects.sort_by_key(|object| object["metadata"]["name"].to_string());
    objects
}

#[test]
fn remote_bases_files_and_charts_give_what_kustomize_builds() {
    let (git, library, charts) = (GitRepo::new(), GitRepo::new(), Charts::new());
    library.write("base/a.yaml", config_map("base", "one")).write("base/kustomization.yaml", "resources: [a.yaml]");
    library.write("eu/kustomization.yaml", "{resources: [../base], nameSuffix: -eu}").commit("Add");
    library.git(["tag", "v1"]);
    library.write("base/a.yaml", config_map("base", "two")).commit("Change");
    std::fs::write(charts.publish("1.0.0").folder.path().join("file.yaml"), config_map("file", "x")).unwrap();
    let resources = [
        format!("{}//eu?ref=v1", library.url()),
        format!("{}/base", library.url()),
        format!("{}/file.yaml", charts.server.url()),
    ];
    let chart = json!({"name": "cache", "repo": charts.server.url(), "version": "1.0.0", "releaseName": "a", "valuesInline": {"size": "-big"}});
    git.write(
        "app/kustomization.yaml",
        json!({"resources": resources, "helmCharts": [chart], "namePrefix": "my-"}).to_string(),
    );
    render(&git, "", "app").exits(2).notes("--fetch-remotes");
    assert_eq!((library.fetches(), charts.server.requests().len()), (0, 0));
    let ours = sorted(&render(&git, "", "app --fetch-remotes").ok());
    assert_eq!(ours.len(), 4);
    assert_eq!(ours, sorted(&charts.run(Program::Kustomize, git.path(), "build --enable-helm app")));
}

#[test]
fn a_cycle_of_remote_bases_is_named() {
    let (one, other) = (GitRepo::new(), GitRepo::new());
    for (from, to) in [(&one, &other), (&other, &one)] {
        from.write("app/kustomization.yaml", format!("resources: ['{}//app']", to.url())).commit("Add");
    }
    render(&one, "", "app --fetch-remotes").exits(2).notes("cycle").notes(&other.url());
}

#[test]
fn dependencies_follow_the_lock_file_with_aliases_and_conditions() {
    let (git, charts) = (GitRepo::new(), Charts::new());
    let remote = |alias: &str| json!({"name": "cache", "alias": alias, "version": "^1", "repository": charts.server.url(), "condition": format!("{alias}.enabled")});
    let dependencies =
        json!([remote("hot"), remote("cold"), {"name": "near", "version": "1.x", "repository": "file://../near"}]);
    git.write(
        "web/Chart.yaml",
        json!({"apiVersion": "v2", "name": "web", "version": "1.0.0", "dependencies": dependencies}).to_string(),
    );
    git.write("web/values.yaml", "{hot: {size: -big}, cold: {enabled: false}}");
    git.write("near/Chart.yaml", "{apiVersion: v2, name: near, version: 1.0.0}")
        .write("near/templates/a.yaml", config_map("near", "x"));
    charts.publish("1.0.0").run(Program::Helm, git.path(), "dependency update web");
    let theirs = sorted(&charts.run(Program::Helm, git.path(), "template web web"));
    git.remove("web/charts");
    charts.publish("1.1.0");
    render(&git, "", "web").exits(2).notes("--fetch-remotes");
    assert_eq!((theirs.len(), sorted(&render(&git, "", "web --fetch-remotes").ok())), (2, theirs));
    git.remove("web/Chart.lock");
    render(&git, "", "web --fetch-remotes").ok().says("1.1.0-big");

    // An archive in charts/ counts only while it has a version that is asked for.
    git.write("web/charts/cache-1.0.0.tgz", std::fs::read(charts.folder.path().join("cache-1.0.0.tgz")).unwrap());
    render(&git, "", "web --fetch-remotes").ok().says("1.0.0-big");
    git.write(
        "web/Chart.yaml",
        std::fs::read_to_string(git.path().join("web/Chart.yaml")).unwrap().replace("^1", "1.1.0"),
    );
    render(&git, "", "web --fetch-remotes").ok().says("1.1.0-big");
}

#[test]
fn a_remote_base_is_pinned_shown_when_it_moves_and_kept_through_an_outage() {
    let (f, library) = (Fixture::new("remote-base"), GitRepo::new());
    let publish = |value: &str| {
        library
            .write("a.yaml", config_map("a", value))
            .write("kustomization.yaml", "resources: [a.yaml]")
            .commit("Change")
    };
    let (first, kustomization) = (publish("one"), format!("resources: ['{}?ref=main']", library.url()));
    f.deploy(
        "web",
        json!({"source": {"render": {"fetchRemotes": true}}}),
        &[("web/kustomization.yaml", &kustomization)],
    );
    assert!(f.revisions("web")[0].spec.inputs.iter().any(|input| input.pin == first));

    f.edit_app("web", json!({"sync": {"automatic": false}}));
    let second = publish("two");
    f.wait_revision("web", "awaits approval", |revision| revision.status.phase == Phase::AwaitingApproval);
    f.ksync("plan web").says(&format!("main ({}) → main ({})", &first[..8], &second[..8]));
    f.ksync("sync web --yes").ok();
    f.wait_value("a", "two");

    library.set_down(true);
    f.restart_with_empty_cache("");
    assert_contains(&f.wait_reason("web", Condition::READY, reason::FETCH_FAILED), &library.url());
    assert_eq!(f.value("a"), "two");
    f.ksync("rollback web --yes").ok();
    f.wait_value("a", "one");
}

#[test]
fn a_cached_render_asks_no_remote_before_the_next_poll() {
    let (f, library) = (Fixture::new("remote-quiet"), GitRepo::new());
    library.write("a.yaml", config_map("a", "one")).write("kustomization.yaml", "resources: [a.yaml]").commit("Add");
    f.wait_fetched(&f.commit("Add", &[("web/kustomization.yaml", &format!("resources: ['{}']", library.url()))]));
    f.ns.patch("repository/repo", &json!({"spec": {"pollInterval": "1h"}}));
    f.wait_repository("repo", "has the interval", |_| true);
    f.app("web", json!({"source": {"render": {"fetchRemotes": true}}, "sync": {"automatic": true}}));
    f.wait_value("a", "one");
    let fetches = library.fetches();
    f.edit_app("web", json!({"source": {"render": {"kustomize": {"namePrefix": "my-"}}}}));
    f.wait_value("my-a", "one");
    assert_eq!(library.fetches(), fetches);
}

#[test]
fn a_chart_range_takes_its_values_from_git_beside_another_source() {
    let (f, charts, extras) = (Fixture::new("sources"), Charts::new(), GitRepo::new());
    charts.publish("1.0.0").publish("2.0.0");
    extras.write("more/a.yaml", config_map("extra", "one")).commit("Add");
    extras.git(["tag", "v1.0.0"]);
    f.repository("charts", json!({"git": null, "helm": {"url": charts.server.url()}}));
    f.repository("extras", json!({"git": {"url": extras.url(), "semver": "1.x"}}));
    f.wait_fetched(&f.commit("Add", &[("values.yaml", "size: -big")]));
    let helm = json!({"chart": {"repository": charts.server.url(), "name": "cache", "versionRange": "^1"}, "valuesFiles": ["values.yaml"]});
    let additional = json!([{"repositoryRef": {"name": "extras"}, "path": "more"}]);
    f.app("web", json!({"source": {"path": null, "render": {"helm": helm}}, "additionalSources": additional, "sync": {"automatic": true, "prune": true}}));
    f.wait_value("cache", "1.0.0-big");
    f.wait_value("extra", "one");

    charts.publish("1.2.0");
    f.wait_value("cache", "1.2.0-big");
    let files = |files: Value| f.edit_app("web", json!({"source": {"render": {"helm": {"valuesFiles": files}}}}));
    files(json!(["values.yaml", "$chart/absent.yaml"]));
    assert_contains(&f.wait_reason("web", Condition::READY, reason::PATH_NOT_FOUND), "has no file absent.yaml");
    files(json!(["values.yaml", "$chart/small.yaml"]));
    f.wait_value("cache", "1.2.0-small");
    for (tag, value) in [("v1.1.0", "two"), ("v2.0.0", "three")] {
        extras.write("more/a.yaml", config_map("extra", value)).commit("Change");
        extras.git(["tag", "--annotate", "--message", "Release", tag]);
    }
    f.wait_value("extra", "two");
    f.wait_app("web", "is Synced", |status| status.sync.state == SyncState::Synced);
    f.ksync("plan web --commit main").ok();

    extras.remove("more/a.yaml").write("more/README.md", "Gone").commit("Empty it");
    extras.git(["tag", "v1.2.0"]);
    assert_contains(&f.wait_reason("web", Condition::READY, reason::RENDER_FAILED), "renders no objects");
    extras.set_down(true);
    wait_repository_reason(&f, "extras", reason::FETCH_FAILED);
    assert_contains(&f.wait_reason("web", Condition::READY, reason::FETCH_FAILED), "Repository/extras");
    assert_eq!(f.value("extra"), "two");
}

#[test]
fn a_submodule_is_deployed_at_the_commit_that_git_records() {
    let (f, library) = (Fixture::new("submodule"), GitRepo::new());
    let first = library.write("a.yaml", config_map("a", "one")).commit("Add");
    let second = library.write("a.yaml", config_map("a", "two")).commit("Change");
    f.git.git(["submodule", "add", &library.url(), "web/library"]);
    f.git.git(["-C", "web/library", "checkout", &first]);
    f.deploy("web", json!({}), &[]);
    assert_eq!(f.value("a"), "one");
    f.git.git(["-C", "web/library", "checkout", &second]);
    f.commit("Move on", &[]);
    f.wait_value("a", "two");
}

#[test]
fn an_empty_remote_file_or_a_chart_that_was_published_again_deploys_nothing_by_itself() {
    let (f, charts) = (Fixture::new("remote-swapped"), Charts::new());
    let file = charts.publish("1.0.0").folder.path().join("file.yaml");
    std::fs::write(&file, config_map("file", "x")).unwrap();
    let chart = json!({"name": "cache", "repo": charts.server.url(), "version": "1.0.0", "releaseName": "a"});
    let kustomization =
        json!({"resources": [format!("{}/file.yaml", charts.server.url())], "helmCharts": [chart]}).to_string();
    let spec = json!({"source": {"render": {"fetchRemotes": true}}, "sync": {"prune": true}});
    f.deploy("web", spec, &[("web/kustomization.yaml", &kustomization)]);
    std::fs::write(&file, "\n").unwrap();
    assert_contains(&f.wait_reason("web", Condition::READY, reason::FETCH_FAILED), "is empty");
    assert_eq!(f.value("file"), "x");

    std::fs::write(&file, config_map("file", "x")).unwrap();
    std::fs::write(charts.folder.path().join("cache/templates/b.yaml"), config_map("added", "x")).unwrap();
    charts.publish("1.0.0");
    f.restart_with_empty_cache("");
    assert_contains(&f.wait_reason("web", Condition::READY, reason::AWAITING_APPROVAL), "published again");
    assert_eq!(f.value("added"), "");
    f.ksync("sync web --yes").ok();
    f.wait_value("added", "x");
}
