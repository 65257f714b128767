//! Waves, hooks and dependencies.

use crate::support::*;

/// The names of the objects of `resource` that were applied, in order.
fn applied(writes: &mut Writes, resource: &str) -> Vec<String> {
    let writes = writes.read().into_iter().filter(|write| write.resource == resource && write.verb == "patch");
    writes.map(|write| write.name).collect()
}

/// A Deployment that becomes Healthy once the Secret `gate` exists.
fn gated(name: &str) -> String {
    deployment_with(name, json!({}), json!({"envFrom": [{"secretRef": {"name": "gate"}}]}))
}

fn hook(name: &str, script: &str, annotations: Value) -> String {
    job(name, script, json!({"metadata": {"annotations": annotations}}))
}

#[test]
fn a_wave_starts_only_when_the_one_before_is_healthy() {
    let f = Fixture::new("waves");
    let first = annotated(&gated("first"), json!({"argocd.argoproj.io/sync-wave": "-1"}));
    let last = annotated(&config_map("last", "1"), json!({keys::SYNC_WAVE: "5"}));
    let commit = f.commit("Add", &[("web/all.yaml", &(last + &config_map("middle", "1") + &first))]);
    let mut writes = f.writes();
    f.app("web", automatic());
    f.wait_app("web", "is held up", |status| status.state == HealthState::Degraded);
    assert_contains(&f.wait_reason("web", "Reconciling", reason::PROGRESSING), "Deployment/first");
    assert_eq!(f.ns.get("configmap/middle"), None);
    f.ns.apply(&secret("gate", "open"));
    f.wait_ready("web", &commit);
    assert_eq!(applied(&mut writes, "configmaps"), ["middle", "last"]);
}

#[test]
fn hooks_run_once_per_rollout_around_the_waves() {
    let f = Fixture::new("hooks");
    let pre = patched(
        &hook("migrate", "true", json!({keys::HOOK: "pre-sync"})),
        json!({"spec": {"ttlSecondsAfterFinished": 0}}),
    );
    let post = hook(
        "x",
        "true",
        json!({"argocd.argoproj.io/hook": "PostSync", "argocd.argoproj.io/hook-delete-policy": "HookSucceeded"}),
    );
    let post = patched(&post, json!({"metadata": {"name": null, "generateName": "smoke-"}}));
    let stays = hook("stays", "true", json!({keys::HOOK: "post-sync"}));
    let never = hook("never", "true", json!({keys::HOOK: "skip"}))
        + &hook("on-fail", "true", json!({"argocd.argoproj.io/hook": "SyncFail"}));
    let mut writes = f.writes();
    let mut creations = || {
        let created = writes
            .read()
            .into_iter()
            .filter(|write| write.code == 201 && ["jobs", "configmaps"].contains(&&*write.resource));
        let mut names: Vec<_> = created.map(|write| write.name).collect();
        let together = names.len().saturating_sub(2);
        names[together..].sort();
        names
    };
    let files = [("web/hooks.yaml", &*(pre + &post + &stays + &never)), ("web/a.yaml", &config_map("settings", "1"))];
    let commit = f.deploy("web", json!({"sync": {"selfHeal": true, "prune": true}}), &files);
    assert_eq!(f.wait_phase("web", &commit, Phase::Healthy).plan().summary.dormant, 1);
    f.wait_gone("job/smoke");
    f.wait_gone("job/migrate");
    f.restart_controller("");
    f.wait_ready("web", &f.commit("Unrelated", &[("README", "text")]));
    assert_eq!(creations(), ["migrate", "settings", "smoke", "stays"]);

    f.wait_ready("web", &f.commit("Change", &[("web/a.yaml", &config_map("settings", "2"))]));
    assert_eq!(creations(), ["migrate", "smoke", "stays"]);
}

#[test]
fn a_failed_hook_stops_the_rollout_and_a_retry_repeats_only_that_hook() {
    let f = Fixture::new("failed-hook");
    let wave = |wave: &str| json!({keys::HOOK: "pre-sync", keys::SYNC_WAVE: wave});
    let all = hook("backup", "true", wave("0")) + &hook("migrate", "exit 3", wave("1")) + &config_map("settings", "1");
    let commit = f.commit("Add", &[("web/all.yaml", &all)]);
    let mut writes = f.writes();
    f.app("web", automatic());
    assert_contains(&f.wait_reason("web", "Stalled", reason::HOOK_FAILED), "Job/migrate");
    f.ksync("retry web").exits(1);
    f.wait_revision("web", "has failed twice", |rev| {
        rev.is_of(&commit) && rev.status.attempts == 2 && rev.status.phase == Phase::Failed
    });
    assert_eq!(applied(&mut writes, "jobs"), ["backup", "migrate", "migrate"]);
    assert_eq!(f.ns.get("configmap/settings"), None);
}

#[test]
fn helm_hooks_follow_their_events_weights_and_policies() {
    let f = Fixture::new("helm-hooks");
    let group = format!("{}.example.com", f.ns);
    f.grant_cluster_wide("deployer", json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]));
    f.clean_up(&format!("crd/widgets.{group}"));
    let marker = |name: &str, events: &str, weight: &str| {
        let annotations = json!({"helm.sh/hook": events, "helm.sh/hook-weight": weight, "helm.sh/hook-delete-policy": "hook-succeeded"});
        annotated(&config_map(name, "1"), annotations)
    };
    // It can start only while the hook before it has not been cleaned up.
    let user = patched(
        &hook("user", "true", json!({"helm.sh/hook": "pre-install", "helm.sh/hook-weight": "9"})),
        json!({"spec": {"template": {"spec": {"volumes": [{"name": "v", "configMap": {"name": "z-light"}}]}}}}),
    );
    let hooks = [
        marker("a-heavy", "pre-install,pre-upgrade", "5"),
        marker("z-light", "pre-install", "-5"),
        marker("upgraded", "post-upgrade", "0"),
        marker("rolled-back", "pre-rollback", "0"),
        marker("tested", "test", "0"),
    ];
    let mut writes = f.writes();
    f.deploy(
        "web",
        json!({}),
        &[
            ("web/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}"),
            ("web/crds/widget.yaml", &widget_definition(&group)),
            ("web/templates/hooks.yaml", &(hooks.concat() + &user + &widget(&format!("{group}/v1"), "one"))),
            ("web/templates/settings.yaml", &config_map("settings", "1")),
        ],
    );
    assert_eq!(applied(&mut writes, "configmaps"), ["z-light", "a-heavy", "settings"]);
    f.wait_gone("configmap/z-light");

    f.wait_ready("web", &f.commit("Upgrade", &[("web/templates/settings.yaml", &config_map("settings", "2"))]));
    assert_eq!(applied(&mut writes, "configmaps"), ["a-heavy", "settings", "upgraded"]);
    f.ksync("rollback web").ok();
    assert_eq!(applied(&mut writes, "configmaps"), ["rolled-back", "settings"]);
}

#[test]
fn a_rollout_waits_for_its_dependency_and_shows_that_ones_cause() {
    let f = Fixture::new("depends");
    let commit = f.commit("Add", &[("db/a.yaml", &gated("db")), ("web/a.yaml", &config_map("settings", "1"))]);
    f.app("web", json!({"sync": {"automatic": true}, "dependsOn": [{"name": "db"}]}));
    assert_contains(
        &f.wait_reason("web", "DependenciesReady", reason::DEPENDENCY_NOT_READY),
        "Application/db, which does not exist",
    );
    f.app("db", automatic());
    let status = f.wait_app("web", "has the cause", |status| {
        status.diagnosis.first().is_some_and(|cause| cause.reason == "MissingSecret")
    });
    let summary = &status.diagnosis[0].summary;
    assert!(
        summary.starts_with("Application/web → Application/db → Deployment/db") && summary.ends_with("Secret/gate"),
        "{summary}"
    );
    assert_eq!(f.ns.get("configmap/settings"), None);
    f.ns.apply(&secret("gate", "open"));
    assert_eq!(f.wait_ready("web", &commit).diagnosis, []);
}

#[test]
fn a_dependency_cycle_is_named() {
    let f = Fixture::new("cycle");
    f.commit(
        "Add",
        &["a", "b", "c"]
            .map(|name| (format!("{name}/a.yaml"), config_map(name, "1")))
            .each_ref()
            .map(|(path, text)| (&**path, &**text)),
    );
    for (name, dependency) in [("a", "b"), ("b", "c"), ("c", "a")] {
        f.app(name, json!({"sync": {"automatic": true}, "dependsOn": [{"name": dependency}]}));
    }
    assert_contains(&f.wait_reason("a", "DependenciesReady", reason::DEPENDENCY_CYCLE), "a → b → c → a");
    f.edit_app("c", json!({"dependsOn": null}));
    f.wait_value("a", "1");
}

#[test]
fn the_destination_namespace_is_created_only_on_request() {
    let f = Fixture::new("create-ns");
    let namespace = format!("{}-new", f.ns);
    f.clean_up(&format!("namespace/{namespace}"));
    f.grant_cluster_wide(
        "deployer",
        json!([{"apiGroups": [""], "resources": ["namespaces", "configmaps"], "verbs": ["*"]}]),
    );
    let commit = f.commit("Add", &[("web/a.yaml", &config_map("settings", "1"))]);
    f.app("web", json!({"sync": {"automatic": true}, "destination": {"namespace": namespace}}));
    assert_contains(&f.wait_reason("web", "Stalled", reason::NAMESPACE_NOT_FOUND), "createNamespace");
    f.edit_app("web", json!({"sync": {"createNamespace": true}}));
    f.wait_ready("web", &commit);
    assert!(f.cluster.get(&namespace, "configmap/settings").is_some());

    // The namespace goes while a plan waits that the server had accepted.
    let commit = f.commit("Add more", &[("more/a.yaml", &config_map("more", "1"))]);
    f.app("more", json!({"sync": {"createNamespace": true}, "destination": {"namespace": namespace}}));
    f.wait_phase("more", &commit, Phase::AwaitingApproval);
    f.kubectl(&format!("delete namespace {namespace}")).ok();
    f.ksync("sync more --yes --no-wait").ok();
    f.wait_revision("more", "plans the namespace", |revision| revision.plan().summary.create == 2);
    f.ksync("sync more --yes").ok();
}

#[test]
fn a_takeover_that_appears_between_two_waves_needs_its_own_approval() {
    let f = Fixture::new("between-waves");
    let late = annotated(&config_map("late", "git"), json!({keys::SYNC_WAVE: "1"}));
    let commit = f.commit("Add", &[("web/all.yaml", &(gated("first") + &late))]);
    f.app("web", json!({"sync": {"conflictPolicy": "adopt"}, "health": {"timeout": "1s"}}));
    f.wait_phase("web", &commit, Phase::AwaitingApproval);
    f.ksync("sync web --yes --no-wait").ok();
    f.wait_phase("web", &commit, Phase::Failed);
    f.ns.apply(&config_map("late", "theirs"));
    f.ns.apply(&secret("gate", "open"));
    f.wait_event("web", reason::APPROVAL_STALE);

    // The first wave falters and recovers, long after the timeout.
    f.kubectl("delete pod --all").ok();
    f.kubectl("rollout status deployment/first").ok();
    f.ksync("refresh web");
    f.wait_phase("web", &commit, Phase::AwaitingApproval);
    assert_eq!(f.value("late"), "theirs");
    f.edit_app("web", json!({"health": null}));
    f.wait_reason("web", "Reconciling", reason::AWAITING_APPROVAL);
    f.ksync("sync web --yes").ok();
    assert_eq!(f.value("late"), "git");
}

#[test]
fn a_failed_job_that_its_ttl_removes_stays_a_failure() {
    let f = Fixture::new("job-ttl");
    let migrate = job("migrate", "exit 1", json!({"spec": {"ttlSecondsAfterFinished": 3600}}));
    let late = annotated(&config_map("late", "1"), json!({keys::SYNC_WAVE: "1"}));
    let commit = f.commit("Add", &[("web/all.yaml", &(migrate + &late))]);
    f.app("web", automatic());
    f.wait_reason("web", "Stalled", "JobFailed");
    f.ns.patch("job/migrate", &json!({"spec": {"ttlSecondsAfterFinished": 0}}));
    f.wait_gone("job/migrate");
    f.ksync("refresh web");
    f.wait_phase("web", &commit, Phase::Failed);
    assert_eq!(f.ns.get("configmap/late"), None);
}

#[test]
fn argo_hooks_keep_their_phases_and_policies_and_a_kept_job_blocks_its_next_run() {
    let f = Fixture::new("argo-hooks");
    let argo = |phase: &str, key: &str, value: &str| json!({"argocd.argoproj.io/hook": phase, format!("argocd.argoproj.io/{key}"): value});
    let all = hook("kept", "true", argo("PreSync", "sync-options", "Prune=false"))
        + &hook("failing", "exit 1", argo("Sync", "hook-delete-policy", "HookFailed"))
        + &config_map("settings", "1");
    f.commit("Add", &[("web/all.yaml", &all)]);
    let mut writes = f.writes();
    f.app("web", automatic());
    assert_contains(&f.wait_reason("web", "Stalled", reason::HOOK_FAILED), "Job/failing");
    f.wait_gone("job/failing");
    assert_eq!(
        (applied(&mut writes, "jobs").join(" "), f.value("settings")),
        ("kept failing".to_owned(), "1".to_owned())
    );

    f.commit("Change", &[("web/more.yaml", &config_map("more", "1"))]);
    assert_contains(&f.wait_reason("web", "Stalled", reason::CONFLICT), "cannot run again");
}
