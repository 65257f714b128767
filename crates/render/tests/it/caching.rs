//! A commit renders only what it affects, and what is remembered equals a fresh render.

use std::sync::Arc;

use ksync_render::{Limits, Request};
use ksync_source::{GitAddress, Mirror, SecretEntries, Tree};
use ksync_testkit::GitRepo;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use crate::{CHART, config_map, render, renderer};

const APPLICATIONS: [&str; 4] = ["plain", "overlay", "chart", "reader"];

/// Each file, and the Applications that read it.
const FILES: [(&str, &[&str]); 12] = [
    ("README.md", &[]),
    ("plain/README.md", &[]),
    ("plain/a.yaml", &["plain"]),
    ("shared/linked.yaml", &["plain"]),
    ("base/used.yaml", &["overlay"]),
    ("base/unused.yaml", &[]),
    ("shared/both.yaml", &["overlay", "chart"]),
    ("chart/templates/more.yaml", &["chart"]),
    ("chart/values-staging.yaml", &[]),
    ("chart/README.md", &[]),
    ("reader/conf/a.txt", &["reader"]),
    ("reader/ignored/a.txt", &[]),
];

struct Monorepo {
    git: GitRepo,
    mirror: Mirror,
    _cache: tempfile::TempDir,
}

impl Monorepo {
    fn new() -> Self {
        let (git, cache) = (GitRepo::new(), tempfile::tempdir().unwrap());
        git.write("overlay/kustomization.yaml", "resources: [../base, ../shared/both.yaml]");
        git.write("base/kustomization.yaml", "resources: [used.yaml]");
        git.write("chart/Chart.yaml", CHART)
            .write("chart/templates/a.yaml", config_map("a", "{{ .Values.data.value }}"));
        git.write("reader/Chart.yaml", CHART).write("reader/.helmignore", "ignored/");
        git.write("reader/templates/a.yaml", config_map("a", "{{ .Files | toJson | quote }}"));
        let mirror = Mirror::new(cache.path(), &[], GitAddress::parse(&git.url()).unwrap());
        mirror.follow(&None.into());
        let this = Self { git, mirror, _cache: cache };
        (0..FILES.len()).for_each(|file| this.set(file, "start"));
        std::os::unix::fs::symlink("../shared/linked.yaml", this.git.path().join("plain/link.yaml")).unwrap();
        this
    }

    fn set(&self, file: usize, value: &str) {
        self.git.write(FILES[file].0, config_map(&format!("file{file}"), value));
    }

    fn commit(&self) -> Tree {
        let commit = self.git.commit("Change");
        self.mirror.fetch(&SecretEntries::default()).unwrap();
        self.mirror.tree(&commit).unwrap()
    }
}

fn request(tree: &Tree, name: &str) -> Request {
    let mut request = Request { application: ("team".into(), name.into()), ..crate::request(tree.clone(), name) };
    if name == "chart" {
        request.render.helm = serde_json::from_value(json!({"valuesFiles": ["shared/both.yaml"]})).unwrap();
    }
    request
}

#[test]
fn a_commit_renders_exactly_the_applications_that_read_its_files() {
    let (repository, renderer) = (Monorepo::new(), renderer(Limits::default()));
    let render_all = |tree: Tree| APPLICATIONS.map(|name| renderer.render(&request(&tree, name), None).unwrap());
    let mut before = render_all(repository.commit());
    for (file, (path, readers)) in FILES.iter().enumerate() {
        repository.set(file, "changed");
        let after = render_all(repository.commit());
        let rendered = (0..APPLICATIONS.len()).filter(|&index| !Arc::ptr_eq(&before[index], &after[index]));
        assert_eq!(rendered.map(|index| APPLICATIONS[index]).collect::<Vec<_>>(), *readers, "{path}");
        before = after;
    }
}

#[test]
fn a_repository_of_a_hundred_thousand_files_renders() {
    let repository = Monorepo::new();
    let blob = repository.git.git(["hash-object", "-w", "README.md"]);
    let entries = (0..100_000).map(|index| format!("100644 {blob}\tplain/docs/{}/{index}.md\n", index % 300));
    repository.git.git(["add", "--all"]);
    repository.git.write("entries", entries.collect::<String>());
    repository.git.git(["-c", "alias.fill=!git update-index --index-info < entries", "fill"]);
    repository.git.git(["commit", "--quiet", "--message", "Grow"]);
    repository.mirror.fetch(&SecretEntries::default()).unwrap();
    let tree = repository.mirror.tree("main").unwrap();
    tree.file("plain/docs/99/99999.md").unwrap();
    assert_eq!(render(&request(&tree, "plain")).unwrap().manifests.len(), 2);
}

proptest! {
    #![proptest_config(Config { cases: 3, max_shrink_iters: 10, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_remembered_render_equals_a_fresh_one(
        steps in prop::collection::vec((0..FILES.len(), prop::option::weighted(0.8, "start|one|two|a: b"), "prod|prod|test", any::<prop::sample::Index>()), 10),
    ) {
        let (repository, renderer, mut trees) = (Monorepo::new(), renderer(Limits::default()), Vec::new());
        for (file, value, namespace, earlier) in steps {
            repository.set(file, value.as_deref().unwrap_or_default());
            if value.is_none() {
                repository.git.remove(FILES[file].0);
            }
            trees.push(repository.commit());
            for (tree, name) in [&trees[trees.len() - 1], earlier.get(&trees)].into_iter().flat_map(|tree| APPLICATIONS.map(|name| (tree, name))) {
                let request = Request { namespace: namespace.clone(), ..request(tree, name) };
                let [remembered, fresh] = [renderer.render(&request, None), render(&request)]
                    .map(|outcome| outcome.map(|rendered| (rendered.manifests.clone(), rendered.notes.clone(), rendered.input_key.clone())));
                prop_assert_eq!(remembered, fresh, "{}", name);
            }
        }
    }
}
