//! Causes and refusals lead to a line and a commit, and say what has changed since all was well.

use ksync_api::{Action, ApplicationStatus, Cause, GitOrigin, SinceHealthy};

use crate::support::*;

fn wait_cause(f: &Fixture<'_>, reason: &str) -> Cause {
    let has_it = |status: &ApplicationStatus| status.diagnosis.first().is_some_and(|cause| cause.reason == reason);
    f.wait_app("web", &format!("is diagnosed with {reason}"), has_it).diagnosis.remove(0)
}

/// `PATH:LINE` of the one line that holds `words`.
fn place(f: &Fixture<'_>, path: &str, words: &str) -> String {
    let text = std::fs::read_to_string(f.git.path().join(path)).unwrap();
    format!("{path}:{}", 1 + text.lines().position(|line| line.contains(words)).unwrap())
}

#[track_caller]
fn assert_origin(origin: &Option<GitOrigin>, place: &str, commit: &str) {
    let origin = origin.as_ref().unwrap();
    assert_eq!((&*origin.to_string(), origin.commit.as_deref()), (place, Some(commit)));
}

#[test]
fn a_bad_helm_value_leads_to_its_line_and_stays_there_without_a_write() {
    let f = Fixture::new("blame-helm");
    let template = deployment_with("web", json!({}), json!({"envFrom": [{"secretRef": {"name": "NAME"}}]}))
        .replace("NAME", "{{ .Values.secret }}");
    let files = [
        ("web/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}"),
        ("web/values.yaml", "unused: db-typo\nsecret: db\n"),
        ("web/templates/web.yaml", &template),
        ("web/templates/db.yaml", &secret("db", "old-hunter2")),
    ];
    f.deploy("web", json!({}), &files);
    let good = f.status("web").latest_revision_name.unwrap();
    let files = [
        ("web/values.yaml", "unused: db-typo\nsecret: db-typo\n"),
        ("web/templates/db.yaml", &secret("db", "new-hunter2")),
    ];
    let bad = f.commit("Rotate to new-hunter2", &files);

    let cause = wait_cause(&f, "MissingSecret");
    assert_origin(&cause.origin, "web/values.yaml:2", &bad);
    assert!(!json!(f.status("web")).to_string().contains("hunter2"));
    f.ksync("diagnose web")
        .says("origin: web/values.yaml:2")
        .says(&format!("commit: {} \"Rotate to [redacted]\" by ksync", &bad[..8]))
        .says(&format!("Changed since {good} was Healthy:\n~ changed Deployment/web"))
        .says("envFrom[0].secretRef.name: db → db-typo")
        .says("~ changed Secret/db\n    ~ data.value: (secret value changes)");

    let unrelated = f.commit("Unrelated", &[("other/file", "1")]);
    let status =
        f.wait_app("web", "has seen the commit", |status| status.desired_revision.as_ref() == Some(&unrelated));
    assert_eq!(status.diagnosis, std::slice::from_ref(&cause));
    assert_contains(&f.wait_event("web", reason::DIAGNOSED), "Origin: web/values.yaml:2");
    f.wait_polls(2);
    let mut writes = f.writes();
    f.restart_controller(QUICK_RESYNCS);
    f.wait_resyncs(3);
    assert_eq!(writes.read(), []);

    f.commit("Explain", &[("web/values.yaml", "# Settings\nunused: db-typo\nsecret: db-typo\n")]);
    let line = |status: &ApplicationStatus| status.diagnosis.first().and_then(|cause| cause.origin.as_ref()?.line);
    let status = f.wait_app("web", "follows the line", |status| line(status) == Some(3));
    assert_origin(&status.diagnosis[0].origin, "web/values.yaml:3", &bad);
}

#[test]
fn what_the_server_refuses_leads_to_its_line() {
    let f = Fixture::new("blame-refusal");
    let idle = |container| deployment_with("web", json!({"spec": {"replicas": 0}}), container);
    f.deploy("web", json!({}), &[("web/all.yaml", &idle(json!({})))]);
    for (container, words) in [
        (json!({"imagePolicy": "Always"}), "imagePolicy"),
        (json!({"imagePullPolicy": "Sometimes"}), "Sometimes"),
        (json!({"ports": [{"containerPort": "eighty"}]}), "eighty"),
        (json!({"resources": {"limits": {"cpu": 1, "memory": "10 MB"}}}), "10 MB"),
        (json!({"env": [{"name": "A", "value": "one"}, {"name": "B", "value": 22}]}), "22"),
    ] {
        f.git.write("web/all.yaml", idle(container));
        let (place, local) = (place(&f, "web/all.yaml", words), format!("plan --local {}/web", f.git.path().display()));
        f.ksync(&local).says(&format!("origin: {place}\n")).never_says("commit:");
        let bad = f.git.commit("Break it");
        f.ksync(&local).says(&format!("commit: {} \"Break it\" by ksync", &bad[..8]));
        let revision = f.wait_phase("web", &bad, Phase::Failed);
        let planned = &revision.plan().resources[0];
        assert_eq!(planned.origin.as_ref().map(ToString::to_string).as_ref(), Some(&place), "{planned:?}");
        let status = f.wait_app("web", "has seen the commit", |status| status.desired_revision.as_ref() == Some(&bad));
        assert_origin(&status.diagnosis[0].origin, &place, &bad);
        f.ksync("plan web").says(&format!("origin: {place}"));
        f.ksync("diagnose web").says(&format!("origin: {place}")).says("~ changed Deployment/web");
    }
    let bad = f.commit("Relabel", &[("web/all.yaml", &idle(json!({})).replace("app: web", "app: other"))]);
    let revision = f.wait_phase("web", &bad, Phase::Failed);
    assert_origin(&revision.plan().resources[0].origin, &place(&f, "web/all.yaml", "selector:"), &bad);
}

#[test]
fn when_git_did_not_change_the_last_editor_is_named_and_a_removed_root_is_told() {
    let f = Fixture::new("blame-edit");
    f.ns.apply(&secret("db", "hunter2-hunter2"));
    let variable = json!({"name": "DB", "valueFrom": {"secretKeyRef": {"name": "db", "key": "value"}}});
    let web = deployment_with(
        "web",
        json!({}),
        json!({"env": [variable], "envFrom": [{"configMapRef": {"name": "settings"}}]}),
    );
    let files = [("web/web.yaml", &*web), ("web/settings.yaml", &config_map("settings", "1"))];
    let first = f.deploy("web", json!({}), &files);

    f.kubectl(r#"patch secret db --field-manager=rotator --type=merge -p {"data":{"value":null,"other":"eA=="}}"#).ok();
    f.kubectl("delete pods --all").ok();
    let cause = wait_cause(&f, "CreateContainerConfigError");
    assert_origin(&cause.origin, &place(&f, "web/web.yaml", "key: value"), &first);
    f.ksync("diagnose web").says("Git did not change what is deployed").says("Secret/db was last changed by rotator");

    f.ns.apply(&secret("db", "hunter2-hunter2"));
    f.kubectl("delete configmap settings").ok();
    f.git.remove("web/settings.yaml");
    f.commit("Drop the settings", &[("web/web.yaml", &web.replace("86400", "86401"))]);
    let is_told = |since: &SinceHealthy| {
        let objects = since.objects.iter().map(|object| (&*object.resource.name, object.action));
        objects.eq([("web", Action::Update), ("settings", Action::Delete)])
    };
    f.wait_app("web", "tells of the ConfigMap", |status| {
        status.diagnosis.iter().flat_map(|cause| &cause.since_healthy).any(is_told)
    });
}

#[test]
fn a_prediction_leads_to_the_patch_and_to_the_commit_before_the_newest() {
    let f = Fixture::new("blame-prediction");
    let patch = "- op: add\n  path: /spec/template/spec/containers/0/envFrom\n  value:\n    - secretRef: {name: db}\n";
    let overlay = "resources: [../base]\npatches: [{path: db.yaml, target: {kind: Deployment}}]\n";
    f.commit(
        "Add a base",
        &[("base/kustomization.yaml", "resources: [web.yaml]"), ("base/web.yaml", &deployment("web"))],
    );
    let bad = f.commit("Use the database", &[("web/kustomization.yaml", overlay), ("web/db.yaml", patch)]);
    let newest = f.commit("Unrelated", &[("other/file", "1")]);
    f.wait_fetched(&newest);
    f.app("web", json!({}));

    let revision = f.wait_phase("web", &newest, Phase::AwaitingApproval);
    assert_origin(&revision.plan().predictions[0].origin, "web/db.yaml:4", &bad);
    let commit = format!("commit: {} \"Use the database\" by ksync", &bad[..8]);
    for command in ["plan web", "plan web --commit main", &format!("plan web --local {}/web", f.git.path().display())] {
        f.ksync(command).says("origin: web/db.yaml:4").says(&commit);
    }
}

#[test]
fn a_rollout_that_ends_healthy_before_its_first_crash_is_still_compared_with_the_one_before() {
    let f = Fixture::new("blame-crash");
    f.deploy("web", json!({}), &[("web/all.yaml", &deployment("web"))]);
    let good = f.status("web").latest_revision_name.unwrap();
    // It crashes only once the file is there, so that the rollout is sure to end first.
    let container = json!({"command": ["sh", "-c", "until [ -e /dev/shm/crash ]; do sleep 0.2; done; exit 3"]});
    let bad = f.commit("Change the command", &[("web/all.yaml", &deployment_with("web", json!({}), container))]);
    f.wait_phase("web", &bad, Phase::Healthy);
    f.wait("the old Pod is gone", || (f.ns.list("pods").len() == 1).then_some(()).ok_or_else(String::new));
    f.kubectl("exec deployment/web -- touch /dev/shm/crash");

    let cause = wait_cause(&f, "CrashLoopBackOff");
    assert_eq!(cause.origin.unwrap().commit, Some(bad));
    f.ksync("diagnose web").says(&format!("Changed since {good} was Healthy:\n~ changed Deployment/web"));
}

#[test]
fn a_crash_after_a_change_of_configuration_is_blamed_on_the_key() {
    let f = Fixture::new("blame-config");
    let container = json!({
        "command": ["sh", "-c", "test $value = good && exec sleep 86400; exit 3"],
        "envFrom": [{"configMapRef": {"name": "settings"}}],
    });
    let settings =
        |value| format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: settings}}\ndata:\n  value: {value}\n");
    f.deploy(
        "web",
        json!({}),
        &[("web/app.yaml", &deployment_with("web", json!({}), container)), ("web/settings.yaml", &settings("good"))],
    );
    let bad = f.commit("Change the value", &[("web/settings.yaml", &settings("bad"))]);
    f.wait_ready("web", &bad);
    f.wait_ready("web", &f.commit("Add something else", &[("web/other.yaml", &config_map("other", "1"))]));
    f.kubectl("delete pods --all").ok();

    let cause = wait_cause(&f, "CrashLoopBackOff");
    assert_eq!(cause.describe_field(), "data.value of ConfigMap/settings");
    assert_origin(&cause.origin, "web/settings.yaml:5", &bad);
    f.ksync("diagnose web").says("good → bad").never_says("Git did not change");
}

#[test]
fn a_mounted_file_is_compared_with_the_one_that_the_pods_started_with() {
    let f = Fixture::new("blame-mounted");
    let container = json!({
        "command": ["sh", "-c", "grep -q good /settings/value && exec sleep 86400; exit 3"],
        "volumeMounts": [{"name": "settings", "mountPath": "/settings"}],
    });
    let volumes =
        json!({"spec": {"template": {"spec": {"volumes": [{"name": "settings", "configMap": {"name": "settings"}}]}}}});
    let workload = deployment_with("web", volumes, container);
    f.deploy("web", json!({}), &[("web/app.yaml", &(config_map("settings", "good") + &workload))]);
    for value in ["bad", "bad-and-more"] {
        f.update("web", &(config_map("settings", value) + &workload));
    }
    for value in ["1", "2"] {
        f.wait_ready("web", &f.commit("Change something else", &[("web/other.yaml", &config_map("other", value))]));
    }
    f.kubectl("rollout restart deployment/web").ok();
    let cause = wait_cause(&f, "CrashLoopBackOff");
    assert_eq!(cause.describe_field(), "data.value of ConfigMap/settings");
    assert_contains(&cause.hint, "so this field is only a guess");
    f.ksync("diagnose web").says("good → bad-and-more").never_says("Git did not change");
}

#[test]
fn a_crash_is_blamed_on_the_key_of_a_generated_config_map_too() {
    let f = Fixture::new("blame-generated");
    let container = json!({
        "command": ["sh", "-c", "test $value = good && exec sleep 86400; exit 3"],
        "envFrom": [{"configMapRef": {"name": "settings"}}],
        "readinessProbe": {"exec": {"command": ["true"]}, "periodSeconds": 1},
    });
    let generator = |value| {
        format!("resources: [app.yaml]\nconfigMapGenerator:\n- name: settings\n  literals:\n  - value={value}\n")
    };
    f.deploy(
        "web",
        json!({}),
        &[
            ("web/app.yaml", &deployment_with("web", json!({}), container)),
            ("web/kustomization.yaml", &generator("good")),
        ],
    );
    let bad = f.commit("Change the value", &[("web/kustomization.yaml", &generator("bad"))]);
    let cause = wait_cause(&f, "CrashLoopBackOff");
    assert_contains(&cause.describe_field(), "data.value of ConfigMap/settings-");
    assert_origin(&cause.origin, "web/kustomization.yaml:5", &bad);
}
