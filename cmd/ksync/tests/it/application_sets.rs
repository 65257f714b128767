//! Applications that generators make.

use ksync_api::{ApplicationSet, ApplicationSetStatus};
use ksync_testkit::servers::{Reply, WebServer};

use crate::sources_git::store_secret;
use crate::support::*;

/// Creates the set `set`, whose Applications sync automatically from `repo` as `deployer`, with `spec` merged over that.
#[track_caller]
pub(crate) fn create_set(f: &Fixture, spec: Value) {
    let own = json!({"serviceAccountName": "deployer", "source": {"repositoryRef": {"name": "repo"}}, "sync": {"automatic": true}});
    f.create_own("ApplicationSet", "applicationsets", "set", merged(json!({"template": {"spec": own}}), spec));
}

pub(crate) fn edit_set(f: &Fixture, spec: Value) {
    f.ns.patch("applicationset/set", &json!({"spec": spec}));
}

/// Gives the message of the condition.
#[track_caller]
pub(crate) fn wait_set(f: &Fixture, kind: &str, reason: &str) -> String {
    let message = |object: &Value| {
        let ApplicationSet { metadata, status, .. } = serde_json::from_value(object.clone()).unwrap();
        let ApplicationSetStatus { conditions, .. } =
            status.filter(|one| one.observed_generation == metadata.generation)?;
        Condition::find(&conditions, kind).filter(|found| found.reason == reason).map(|found| found.message.clone())
    };
    message(&f.wait_object("applicationset/set", &format!("has {kind} with {reason}"), |set| message(set).is_some()))
        .unwrap()
}

fn members(f: &Fixture) -> Vec<String> {
    f.ns.list("applications").iter().map(|one| one["metadata"]["name"].as_str().unwrap().to_owned()).collect()
}

#[track_caller]
pub(crate) fn wait_members(f: &Fixture, names: &[&str]) {
    f.wait(&format!("the Applications are {names:?}"), || match members(f) {
        found if found == names => Ok(()),
        found => Err(format!("{found:?}")),
    });
}

#[test]
fn folders_become_applications_and_a_large_removal_waits_for_approval() {
    let f = Fixture::new("folders");
    for name in ["a", "b", "c", "d", "skipped"] {
        f.git.write(format!("apps/{name}/app.yaml"), config_map(name, "1"));
    }
    let commit = f.commit("Add", &[]);
    let directories = json!([{"path": "apps/*"}, {"path": "apps/skipped", "exclude": true}]);
    let template = json!({"metadata": {"name": "{{path.basename}}"}, "spec": {"source": {"path": "{{ path }}"}}});
    create_set(
        &f,
        json!({"generators": [{"git": {"repositoryRef": {"name": "repo"}, "directories": directories}}], "template": template}),
    );
    wait_members(&f, &["a", "b", "c", "d"]);
    f.wait_ready("d", &commit);
    assert_eq!(f.ksync("get applicationset/set -o json").ok().json()["kind"], "ApplicationSet");
    assert_eq!(f.value("d"), "1");

    f.git.remove("apps/d").write("apps/e/app.yaml", config_map("e", "1"));
    f.ksync(&format!("plan applicationset/set --local {}", f.git.path().display()))
        .ok()
        .says("+ e")
        .says("- d")
        .says("1 to create, 0 to update, 1 to remove, 3 unchanged.");
    f.commit("Replace d", &[]);
    wait_members(&f, &["a", "b", "c", "e"]);

    edit_set(&f, json!({"generators": [{"git": {"repositoryRef": {"name": "typo"}, "directories": directories}}]}));
    assert_contains(&wait_set(&f, Condition::READY, reason::REPOSITORY_NOT_FOUND), "spec.generators[0].git");
    let only = |path: &str| json!({"generators": [{"git": {"repositoryRef": {"name": "repo"}, "directories": [{"path": path}]}}]});
    edit_set(&f, only("nothing/*"));
    assert_contains(&wait_set(&f, Condition::READY, reason::AWAITING_APPROVAL), "gives nothing");
    edit_set(&f, only("apps/a"));
    assert_contains(&wait_set(&f, Condition::READY, reason::AWAITING_APPROVAL), "that is 3 of 4");
    assert_eq!(members(&f).len(), 4);
    f.ksync("get set").ok().says("Ready=False  AwaitingApproval").says("--digest").says("removes b, c, e");
    f.ksync("sync applicationset/set --digest other").exits(1);
    f.ksync("sync applicationset/set --yes").ok().notes("Approved as admin");
    wait_members(&f, &["a"]);

    f.ns.delete("applicationset/set");
    wait_members(&f, &[]);
}

#[test]
fn go_templates_fill_in_a_matrix_of_clusters_and_files_with_overrides_from_a_plugin() {
    let f = Fixture::new("matrix");
    for (name, env) in [("east", "prod"), ("west", "prod"), ("lab", "dev")] {
        f.remote_cluster(name, &flattened(f.cluster.kubeconfig()));
        f.ns.patch(&format!("remotecluster/{name}"), &json!({"metadata": {"labels": {"env": env}}}));
    }
    f.commit("Add", &[("prod/Web_Shop.json", r#"{"team": {"name": "Ada"}, "size": 1}"#), ("dev/other.json", "{}")]);
    let plugin = WebServer::http(|request| match (request.header("authorization"), &*request.target) {
        (Some("Bearer hunter22"), "/api/v1/getparams.execute") => {
            Reply::ok(json!({"output": {"parameters": [{"name": "west", "size": 3}]}}).to_string())
        }
        _ => Reply::status(403),
    });
    store_secret(&f, "plugin", keys::GIT_CREDENTIALS, json!({"token": "hunter22"}));
    f.ns.apply(&patched(
        &config_map("plugin", ""),
        json!({"data": {"baseUrl": plugin.url(), "token": "$plugin:token"}}),
    ));

    let clusters = json!({"clusters": {"selector": {"matchLabels": {"env": "prod"}}}});
    let files =
        json!({"git": {"repositoryRef": {"name": "repo"}, "files": [{"path": "{{.metadata.labels.env}}/*.json"}]}});
    let inner =
        json!([{"matrix": {"generators": [clusters, files]}}, {"plugin": {"configMapRef": {"name": "plugin"}}}]);
    let metadata = json!({
        "name": r#"{{ .path.filename | trimSuffix ".json" | normalize }}-{{ .name }}"#,
        "labels": {"team": "{{ .team.name | lower }}", "slug": r#"{{ slugify 9 "Fix The_Login page" }}"#},
    });
    create_set(
        &f,
        json!({
            "goTemplate": true,
            "generators": [{"merge": {"mergeKeys": ["name"], "generators": inner}}],
            "template": {"metadata": metadata, "spec": {"suspend": true, "source": {"path": "{{ .path.path }}"}, "destination": {"cluster": "{{ .name }}"}}},
            "templatePatch": "{{ if gt (int .size) 1 }}\nmetadata:\n  annotations:\n    size: '{{ .size }}'\n{{ end }}",
        }),
    );
    wait_members(&f, &["web-shop-east", "web-shop-west"]);
    let [east, west] = ["east", "west"].map(|name| f.ns.get(&format!("application/web-shop-{name}")).unwrap());
    assert_eq!([&east["metadata"]["labels"]["team"], &east["metadata"]["labels"]["slug"]], ["ada", "fix-the"]);
    assert_eq!([&west["spec"]["destination"]["cluster"], &west["metadata"]["annotations"]["size"]], ["west", "3"]);
    assert!(east["metadata"]["annotations"]["size"].is_null());

    edit_set(
        &f,
        json!({"template": {"metadata": {"labels": {"team": r#"{{ if eq .name "west" }}{{ .tema.name.x | upper }}{{ end }}"#}}}}),
    );
    let message = wait_set(&f, Condition::READY, reason::INVALID_TEMPLATE);
    for part in ["spec.generators[0] (merge)", "cluster west with prod/Web_Shop.json", "template.metadata.labels.team"]
    {
        assert_contains(&message, part);
    }
    f.ksync("plan set").exits(1).says("kept until the errors are fixed: web-shop-west");
}

#[test]
fn a_value_from_git_chooses_no_account_exceeds_no_policy_and_writes_no_yaml() {
    let f = Fixture::new("set-policy");
    let entry =
        |name: &str, more: Value| merged(json!({"name": name, "account": "", "note": "fine", "cluster": ""}), more);
    let entries = json!([
        entry("plain", json!({})),
        entry("account", json!({"account": "root"})),
        entry("cluster", json!({"cluster": "prod"})),
        entry("yaml", json!({"note": "x\nspec:\n  serviceAccountName: root"})),
    ]);
    f.commit("Add", &[("teams.json", &entries.to_string())]);
    let spec = json!({
        "suspend": true, "source": {"path": "web"},
        "serviceAccountName": r#"{{ .account | default "deployer" }}"#, "destination": {"cluster": r#"{{ .cluster | default "" }}"#},
    });
    create_set(
        &f,
        json!({
            "goTemplate": true,
            "generators": [{"git": {"repositoryRef": {"name": "repo"}, "files": [{"path": "teams.json"}]}}],
            "template": {"metadata": {"name": "{{ .name }}"}, "spec": spec},
            "templatePatch": "metadata:\n  annotations:\n    note: {{ .note }}",
        }),
    );
    wait_set(&f, Condition::READY, reason::INVALID_TEMPLATE);
    assert_eq!(members(&f), ["plain"]);
    f.ksync("plan set")
        .exits(1)
        .has_row(&["teams.json[1]", "spec.serviceAccountName is chosen by a value from git"])
        .has_row(&["teams.json[2]", "spec.destination.cluster is chosen"])
        .has_row(&["teams.json[3]", "would be read as YAML"]);
}

#[test]
fn a_rollout_goes_step_by_step_and_stops_at_the_first_degraded_application() {
    let f = Fixture::new("steps");
    let chart = |value: &str, container: Value| {
        (config_map("NAME", value) + &deployment_with("NAME", json!({}), container))
            .replace("NAME", "'{{ .Release.Name }}'")
    };
    let publish = |value, container| {
        f.commit(
            "Release",
            &[
                ("web/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}"),
                ("web/templates/a.yaml", &chart(value, container)),
            ],
        )
    };
    publish("1", json!({}));
    let elements =
        json!([{"name": "one", "ring": "canary"}, {"name": "three", "ring": "rest"}, {"name": "two", "ring": "rest"}]);
    create_set(
        &f,
        json!({
            "generators": [{"list": {"elements": elements}}],
            "template": {"metadata": {"name": "{{name}}", "labels": {"ring": "{{ring}}"}}, "spec": {"source": {"path": "web"}}},
            "rollout": {"steps": [{"selector": {"matchLabels": {"ring": "canary"}}}, {"maxAtOnce": "10%"}], "healthyFor": "0s"},
        }),
    );
    assert_contains(&wait_set(&f, Condition::ROLLED_OUT, reason::ROLLED_OUT), "3 of 3");

    // By default, it is no proof that the container is Ready until it crashes.
    edit_set(&f, json!({"rollout": {"healthyFor": null}}));
    f.wait_object("applicationset/set", "is seen", |set| {
        set["status"]["observedGeneration"] == set["metadata"]["generation"]
    });
    publish("2", json!({"command": ["sh", "-c", "sleep 2; echo no database; exit 3"]}));
    let message = wait_set(&f, Condition::ROLLED_OUT, reason::ROLLOUT_STOPPED);
    assert_contains(&message, "stopped at step 1 of 2");
    assert_contains(&message, "one: ");
    f.wait_reason("two", Condition::RECONCILING, reason::AWAITING_ROLLOUT_STEP);
    assert_eq!(["one", "three", "two"].map(|name| f.value(name)), ["2", "1", "1"]);
    f.ksync("apps set").ok().has_row(&["two", "1 commit"]);

    edit_set(&f, json!({"rollout": {"healthyFor": "0s"}}));
    let fixed = publish("3", json!({"command": ["sleep", "9999"]}));
    let [one, three, two] = ["one", "three", "two"].map(|name| f.wait_phase(name, &fixed, Phase::Healthy).status);
    assert!(one.healthy_since <= three.started_at && three.healthy_since <= two.started_at);
}
