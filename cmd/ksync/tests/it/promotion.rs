//! Deploying only what has worked in an earlier environment.

use crate::support::*;

const WAITING: (&str, &str) = (Condition::PROMOTED, reason::AWAITING_PROMOTION);

/// Each environment is an overlay of one base, whose names it prefixes.
fn environments(f: &Fixture, base: &str, healthy_for: &str) -> String {
    for name in ["staging", "prod"] {
        f.git.write(
            format!("{name}/kustomization.yaml"),
            format!("{{namePrefix: {name}-, resources: [../base, own.yaml]}}"),
        );
        f.git.write(format!("{name}/own.yaml"), config_map("own", "1"));
    }
    let files = [("base/kustomization.yaml", "resources: [app.yaml]"), ("base/app.yaml", base)];
    let commit = f.deploy("staging", json!({}), &files);
    f.app(
        "prod",
        merged(automatic(), json!({"promotion": {"after": [{"name": "staging"}], "healthyFor": healthy_for}})),
    );
    f.wait_ready("prod", &commit);
    commit
}

fn release(f: &Fixture, manifests: &str) -> String {
    f.commit("Release", &[("base/app.yaml", manifests)])
}

fn set_healthy_for(f: &Fixture, duration: &str) {
    f.edit_app("prod", json!({"promotion": {"healthyFor": duration}}));
}

#[test]
fn a_release_that_fails_in_staging_never_reaches_production_and_neither_does_what_follows_it() {
    let f = Fixture::new("promotion");
    let version = |value: &str, container| config_map("version", value) + &deployment_with("web", json!({}), container);
    environments(&f, &version("1", json!({})), "0s");

    // By default, it is no proof that the container is Ready until it crashes.
    f.edit_app("prod", json!({"promotion": {"healthyFor": null}}));
    release(&f, &version("2", json!({"command": ["sh", "-c", "sleep 2; exit 1"]})));
    f.wait_app("staging", "is Degraded", |status| status.state == HealthState::Degraded);
    let own = f.commit("Tune production", &[("prod/own.yaml", &config_map("own", "2"))]);
    f.wait_app("prod", "waits for the newest commit", |status| {
        status
            .promotion
            .as_ref()
            .is_some_and(|one| one.latest_revision.as_ref() == Some(&own) && !one.waits_for.is_empty())
    });
    f.restart_with_empty_cache("");
    f.wait_polls(2);
    assert_contains(&f.wait_reason("prod", WAITING.0, WAITING.1), "Application/staging");
    assert_eq!([f.value("prod-version"), f.value("prod-own")], ["1", "1"]);

    set_healthy_for(&f, "0s");
    let fixed = release(&f, &version("3", json!({})));
    f.wait_ready("prod", &fixed);
    assert_eq!([f.value("prod-version"), f.value("prod-own")], ["3", "2"]);
    assert_eq!(f.revisions("prod").len(), 2);
}

#[test]
fn the_wait_says_how_long_it_lasts_and_only_own_files_a_rollback_and_an_override_skip_it() {
    let f = Fixture::new("soak");
    environments(&f, &config_map("version", "1"), "1s");
    set_healthy_for(&f, "1h");
    let own = f.commit("Tune production", &[("prod/own.yaml", &config_map("own", "2"))]);
    f.wait_ready("prod", &own);

    let second = release(&f, &config_map("version", "2"));
    f.wait_app("prod", "knows when the wait ends", |status| {
        status.promotion.as_ref().is_some_and(|one| one.ends_at().is_some())
    });
    assert_contains(&f.wait_reason("prod", WAITING.0, WAITING.1), "must stay so for 1h");
    f.ksync("get prod").says("left");
    f.ksync("apps prod").ok().has_row(&["staging", &second[..7]]).has_row(&["prod", &own[..7], "1 commit", "left)"]);

    f.ksync("sync prod --override-promotion --yes").ok().notes("Application/staging");
    assert_eq!(f.value("prod-version"), "2");
    f.ksync("audit prod").ok().has_row(&["admin", "PromotionOverride"]);
    f.ksync("rollback prod --yes").ok();
    assert_eq!(f.value("prod-version"), "1");
}

#[test]
fn the_newest_proven_commit_is_offered_to_an_approver_with_its_evidence() {
    let f = Fixture::new("evidence");
    environments(&f, &config_map("version", "1"), "0s");
    f.edit_app("prod", json!({"sync": {"automatic": false}}));
    let proven = release(&f, &config_map("version", "2"));
    f.wait_ready("staging", &proven);
    f.edit_app("staging", json!({"sync": {"automatic": false}}));
    let newest = release(&f, &config_map("version", "3"));
    f.wait_phase("staging", &newest, Phase::AwaitingApproval);
    f.wait_reason("prod", WAITING.0, WAITING.1);
    f.wait_phase("prod", &proven, Phase::AwaitingApproval);
    f.ksync("plan prod").says("Application/staging");
    f.ksync("sync prod --yes").ok();
    assert_eq!(f.value("prod-version"), "2");
}

#[test]
fn configuration_that_no_pod_has_read_is_no_evidence() {
    let f = Fixture::new("unread");
    let reader = deployment_with("web", json!({}), json!({"envFrom": [{"configMapRef": {"name": "version"}}]}));
    environments(&f, &(config_map("version", "1") + &reader), "0s");
    let commit = release(&f, &(config_map("version", "2") + &reader));
    f.wait_app("prod", "waits for a Pod to read it", |status| {
        status.promotion.iter().flat_map(|one| &one.waits_for).any(|one| one.message.contains("no Pod has read"))
    });
    assert_eq!(f.value("prod-version"), "1");
    f.kubectl("rollout restart deployment/staging-web").ok();
    f.wait_ready("prod", &commit);
}

#[test]
fn another_namespaces_application_counts_only_if_the_account_may_read_it() {
    let (platform, team) = (Fixture::new("platform"), Fixture::new("team"));
    platform.deploy("ingress", json!({}), &[("ingress/app.yaml", &config_map("a", "1"))]);
    let commit = team.commit("Add", &[("web/app.yaml", &config_map("a", "1"))]);
    team.app("web", merged(automatic(), json!({"dependsOn": [{"name": "ingress", "namespace": platform.ns.name()}]})));
    assert_contains(
        &team.wait_reason("web", Condition::READY, reason::DEPENDENCY_NOT_READY),
        "hidden from the service account",
    );
    platform.grant_user(
        &team.user_of("deployer"),
        json!([{"apiGroups": [ksync_api::GROUP], "resources": ["applications"], "verbs": ["get"]}]),
    );
    team.wait_ready("web", &commit);
}

#[test]
fn a_reverted_commit_that_one_environment_never_ran_is_not_promoted() {
    let f = Fixture::new("reverted");
    let overlay = "{namePrefix: qa-, resources: [../base]}";
    f.git.write("qa/kustomization.yaml", overlay);
    environments(&f, &config_map("version", "1"), "0s");
    f.app("qa", automatic());
    f.edit_app("prod", json!({"promotion": {"after": [{"name": "staging"}, {"name": "qa"}]}}));
    f.wait_value("qa-version", "1");

    f.git.write("qa/kustomization.yaml", "{resources: [missing]}");
    let skipped = release(&f, &config_map("version", "2"));
    f.wait_ready("staging", &skipped);
    f.edit_app("staging", json!({"sync": {"automatic": false}}));
    f.git.write("qa/kustomization.yaml", overlay);
    let revert = release(&f, &config_map("version", "1"));
    f.wait_ready("qa", &revert);
    f.wait_app("prod", "waits only for staging", |status| {
        status
            .promotion
            .as_ref()
            .is_some_and(|one| one.latest_revision.as_ref() == Some(&revert) && one.waits_for.len() == 1)
    });
    assert_eq!((f.value("prod-version"), f.revisions("prod").len()), ("1".to_owned(), 1));
}
