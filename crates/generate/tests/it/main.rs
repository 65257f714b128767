//! Sets from their generators to their changes. The tests of `ksync` cover Go templates, git and the hosts.
#![allow(clippy::unwrap_used, reason = "a helper fails its test by panicking")]

use ksync_api::{Application, ApplicationSet, Failure, PullRequest, RemoteCluster, RemovalApproval, reason};
use ksync_generate::{Generation, GitPaths, Host, Plugin, Templates, World, compare, generate};
use kube::ResourceExt;
use serde_json::{Value, json};

/// Two clusters, and one repository.
struct Fleet;

fn absent<T>() -> Result<T, Failure> {
    Err(Failure::new(reason::FETCH_FAILED, "it is down"))
}

impl World for Fleet {
    fn clusters(&self) -> Result<Vec<RemoteCluster>, Failure> {
        let cluster = |(name, env): (&str, &str)| {
            let metadata = json!({"name": name, "labels": {"env": env}});
            serde_json::from_value(json!({"metadata": metadata, "spec": {"secretRef": {"name": name}}})).unwrap()
        };
        Ok([("east", "prod"), ("lab", "dev")].map(cluster).into())
    }

    fn paths(&self, _: &str, _: Option<&str>) -> Result<GitPaths, Failure> {
        let folders = ["apps", "apps/Web_1", "apps/Web_1/base", "apps/.hidden", "apps/db"].map(str::to_owned).into();
        Ok(GitPaths { folders, files: vec!["teams/a/b/config.yaml".to_owned()], ..GitPaths::default() })
    }

    fn files(&self, _: &str, _: &str, paths: Vec<String>) -> Result<Vec<Vec<u8>>, Failure> {
        Ok(paths.iter().map(|_| "\u{feff}team:\r\n  ids: [7]\r\n".into()).collect())
    }

    fn pull_requests(&self, _: &Host) -> Result<Vec<PullRequest>, Failure> {
        absent()
    }

    fn is_closed(&self, _: &Host, _: u64) -> bool {
        false
    }

    fn plugin(&self, _: &Plugin) -> Result<Vec<Value>, Failure> {
        absent()
    }

    fn convert_trusted(&self, _: &Value) -> Value {
        Value::Null
    }

    fn convert(&self, _: &Value) -> Result<Value, String> {
        Err(String::new())
    }

    fn go_templates(&self, _: &Templates<'_>) -> Result<Result<Vec<String>, String>, Failure> {
        absent()
    }
}

fn run(generators: Value, name: &str) -> (ApplicationSet, Generation) {
    let spec = json!({"generators": generators, "template": {"metadata": {"name": name}, "spec": {"source": {}}}});
    let set = serde_json::from_value(json!({"metadata": {"name": "set"}, "spec": spec})).unwrap();
    let generation =
        generate(&set, &[], &Fleet, &|candidate| Ok(serde_json::from_value(candidate.spec.clone()).unwrap()));
    (set, generation)
}

fn list(names: &str) -> Value {
    json!({"list": {"elements": Vec::from_iter(names.chars().map(|name| json!({"name": name})))}})
}

#[test]
fn the_generators_give_argo_cds_parameters() {
    let folders = json!({"git": {"repositoryRef": {"name": "repo"}, "directories": [{"path": "apps/*"}]}});
    let files = json!({"git": {"repositoryRef": {"name": "repo"}, "files": [{"path": "teams/**/config.yaml"}]}});
    let prod = json!({"clusters": {}, "selector": {"matchLabels": {"metadata.labels.env": "prod"}}});
    let sized = json!([{"clusters": {"values": {"size": "s"}}}, {"list": {"elements": [{"name": "lab", "values.size": "l"}, {"name": "x"}]}}]);
    for (generator, name, wanted) in [
        (json!({"clusters": {}}), "{{name}}", "east in-cluster lab"),
        (folders.clone(), "{{path[0]}}-{{path.basenameNormalized}}", "apps-db apps-web-1"),
        (files, "{{path.basename}}-{{team.ids.0}}-{{path.filename}}", "b-7-config.yaml"),
        (
            json!({"matrix": {"generators": [prod, folders]}}),
            "{{name}}.{{path.basenameNormalized}}",
            "east.db east.web-1",
        ),
        (
            json!({"merge": {"mergeKeys": ["name"], "generators": sized}}),
            "{{name}}-{{values.size}}",
            "east-s in-cluster-s lab-l",
        ),
    ] {
        let (_, generation) = run(json!([generator]), name);
        let names: Vec<_> = generation.applications.iter().map(ResourceExt::name_any).collect();
        assert_eq!((&*names.join(" "), &generation.problems[..]), (wanted, &[][..]));
    }
}

#[test]
fn a_mistake_names_its_place_and_spares_the_other_generators() {
    for (generator, wanted) in [
        (json!({"scmProvider": {}}), "spec.generators[1]: scmProvider is not a generator"),
        (json!({"list": {"element": []}}), "spec.generators[1].list: "),
        (json!({"git": {"repoURL": "https://example.com/a"}}), "in place of repoURL"),
        (json!({"list": {"elements": [{"nmae": "b"}]}}), "(list), element 0: template.metadata.name"),
        (list("bb"), "b is also the name for"),
        (json!({"matrix": {"generators": [list("b"), list("c")]}}), "both generators set name"),
    ] {
        let (_, generation) = run(json!([list("a"), generator]), "{{name}}");
        assert_eq!(generation.applications.len(), 1, "{wanted}");
        assert!(generation.problems[0].message.contains(wanted), "{:?}", generation.problems);
    }
}

#[test]
fn only_a_small_removal_by_sound_generators_needs_no_approval() {
    let existing: Vec<Application> = run(json!([list("abc"), list("d")]), "{{name}}").1.applications;
    let down = json!({"plugin": {"configMapRef": {"name": "plugin"}}});
    for (generators, removed, pending) in [
        (json!([list("a"), list("d")]), 2, 0),
        (json!([list("a")]), 0, 3),
        (json!([list("abc"), list("")]), 0, 1),
        (json!([list("ab"), down]), 0, 0),
    ] {
        let (mut set, generation) = run(generators.clone(), "{{name}}");
        let changes = compare(&set, &generation, &existing);
        let removal = changes.pending_removal.unwrap_or_default();
        assert_eq!((changes.remove.len(), removal.applications.len()), (removed, pending), "{generators}");
        set.spec.approval = Some(RemovalApproval { digest: removal.digest, approved_by: String::new() });
        assert_eq!(compare(&set, &generation, &existing).remove.len(), removed + pending);
    }
}
