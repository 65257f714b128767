//! A Revision keeps what it deploys: resuming, self-heal and rollback need neither git nor a cache.

use crate::support::*;

pub(crate) const CHART: (&str, &str) = ("web/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}");

/// One random password in the Secrets `first` and `second`, of which the second is in wave 1.
pub(crate) fn twin_secrets() -> String {
    let second = annotated(&secret("second", "pPASSWORD"), json!({keys::SYNC_WAVE: "1"}));
    format!("{{{{ $password := randAlphaNum 20 }}}}\n{}{second}", secret("first", "pPASSWORD"))
        .replace("PASSWORD", "{{ $password }}")
}

fn values_from_secret() -> Value {
    json!({"source": {"render": {"helm": {"valuesFrom": [{"kind": "Secret", "name": "values"}]}}}})
}

fn set_password(f: &Fixture, password: &str) {
    let values = json!({"stringData": {"values.yaml": format!("password: {password}"), "value": null}});
    f.ns.apply(&patched(&secret("values", ""), values));
}

#[test]
fn a_random_password_is_the_same_in_every_wave_and_repair_whatever_restart_comes_between() {
    let f = Fixture::new("twins");
    let gate = deployment_with("gate", json!({}), json!({"envFrom": [{"configMapRef": {"name": "open"}}]}));
    let commit = f.commit("Add", &[CHART, ("web/templates/a.yaml", &(twin_secrets() + &gate))]);
    f.app("web", json!({"sync": {"automatic": true, "selfHeal": true}}));
    f.wait_revision("web", "waits for its first wave", |revision| {
        revision.status.progress.iter().any(|one| one.applied == 1)
    });
    let password = f.secret_value("first");

    f.git.set_down(true);
    f.restart_with_empty_cache("");
    f.ns.apply(&config_map("open", "1"));
    f.wait_phase("web", &commit, Phase::Healthy);
    assert_eq!([f.secret_value("first"), f.secret_value("second")], [&*password, &password]);

    f.stop_controller();
    ["secret/second", "deployment/gate"].into_iter().for_each(|object| f.ns.delete(object));
    f.restart_with_empty_cache("");
    f.wait_object("deployment/gate", "is back", |_| true);
    f.wait_object("secret/second", "is back", |_| true);
    assert_eq!(f.secret_value("second"), password);
    assert!(!json!(f.revisions("web")).to_string().contains(&password));
}

#[test]
fn reverting_a_commit_that_was_never_applied_rotates_nothing_and_its_snapshot_is_dropped() {
    let f = Fixture::new("revert-blocked");
    f.deploy("web", json!({}), &[CHART, ("web/templates/a.yaml", &twin_secrets())]);
    let blocked = f.commit("Break", &[("web/templates/b.yaml", &config_map("Not_A_Name", "1"))]);
    f.wait_phase("web", &blocked, Phase::Failed);
    f.restart_with_empty_cache("");
    let mut writes = f.writes();
    f.git.remove("web/templates/b.yaml");
    f.wait_ready("web", &f.commit("Revert", &[]));
    assert_eq!(writes.managed(), [""; 0]);
    assert_eq!(
        f.revisions("web").iter().map(|one| one.spec.snapshot.is_some()).collect::<Vec<_>>(),
        [true, false, true]
    );
}

#[test]
fn a_rollback_needs_no_git_keeps_live_random_values_and_ends_with_its_revision() {
    let f = Fixture::new("rollback-offline");
    let files = |value| twin_secrets() + &config_map("settings", value);
    f.deploy("web", json!({}), &[CHART, ("web/templates/a.yaml", &files("1"))]);
    f.git.write("web/templates/a.yaml", files("2")).git(["commit", "--all", "--amend", "--message", "Rewrite"]);
    f.git.git(["reflog", "expire", "--expire=now", "--all"]);
    f.git.git(["gc", "--prune=now"]);
    let second = f.git.git(["rev-parse", "HEAD"]);
    f.wait_ready("web", &second);
    let password = f.secret_value("first");

    f.git.set_down(true);
    f.restart_with_empty_cache("");
    f.ksync("rollback web").ok();
    assert_eq!([f.value("settings"), f.secret_value("first"), f.secret_value("second")], ["1", &password, &password]);

    f.git.set_down(false);
    f.wait_reason("web", "Ready", reason::ROLLED_BACK);
    f.ns.delete(&format!("revision/{}", f.revisions("web")[2].name));
    f.wait_ready("web", &second);
    assert_eq!([f.value("settings"), f.secret_value("first")], ["2", &password]);
}

#[test]
fn a_rollback_keeps_a_rotated_value_and_asks_before_it_puts_an_old_one_back() {
    let f = Fixture::new("rollback-rotated");
    let files = |value| secret("login", "p{{ .Values.password }}") + &config_map("settings", value);
    set_password(&f, "old-password");
    f.deploy("web", values_from_secret(), &[CHART, ("web/templates/a.yaml", &files("1"))]);
    f.wait_ready("web", &f.commit("Change", &[("web/templates/a.yaml", &files("2"))]));
    set_password(&f, "new-password");
    f.wait_revision("web", "has the new password", |revision| {
        revision.spec.sequence == 3 && revision.status.phase == Phase::Healthy
    });
    let names: Vec<_> = f.revisions("web").into_iter().map(|revision| revision.name).collect();

    f.ksync(&format!("rollback web --revision {}", names[0])).ok();
    assert_eq!([f.value("settings"), f.secret_value("login")], ["1", "pnew-password"]);

    f.git.set_down(true);
    f.restart_with_empty_cache("");
    f.ksync(&format!("rollback web --revision {}", names[1]))
        .exits(1)
        .says("older secret values back into Secret/login");
    assert_eq!([f.value("settings"), f.secret_value("login")], ["1", "pnew-password"]);
    f.ksync("plan web").ok().says("~ update Secret/login");
    f.ksync("sync web --yes").ok();
    assert_eq!([f.value("settings"), f.secret_value("login")], ["2", "pold-password"]);
}

#[test]
fn a_rollback_that_cannot_be_met_fails_once_and_leaves_nothing_behind() {
    let f = Fixture::new("rollback-refused");
    f.deploy("web", json!({}), &[("web/a.yaml", &config_map("settings", "1"))]);
    let second = f.commit("Change", &[("web/a.yaml", &config_map("settings", "2"))]);
    f.wait_ready("web", &second);
    f.git.set_down(true);
    f.stop_controller();
    f.ns.patch(&format!("revision/{}", f.revisions("web")[0].name), &json!({"spec": {"snapshot": {"data": "AAAA"}}}));
    f.restart_with_empty_cache("");
    f.ksync("rollback web").exits(2).notes("has been changed, and it does not render");

    f.git.set_down(false);
    f.wait_ready("web", &f.commit("Unrelated", &[("README.md", "Hi")]));
    assert!(f.revisions("web").iter().map(|revision| revision.spec.rollback.is_none()).eq([true, true]));
    assert_eq!((f.value("settings"), f.events("web", reason::ROLLBACK_UNAVAILABLE).len()), ("2".to_owned(), 1));
}

#[test]
fn a_large_snapshot_is_in_chunks_which_go_with_their_revision() {
    let f = Fixture::new("chunks");
    let noise = |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        config_map("noise", &std::iter::repeat_with(|| random.alphabetic()).take(400_000).collect::<String>())
    };
    f.deploy("web", json!({"history": {"limit": 1}, "sync": {"selfHeal": true}}), &[("web/a.yaml", &noise(1))]);
    f.wait_ready("web", &f.commit("Change", &[("web/a.yaml", &noise(2))]));
    let [revision] = &f.revisions("web")[..] else { panic!("the history is not trimmed") };
    let snapshot = revision.spec.snapshot.as_ref().unwrap();
    let stored: Vec<_> = f.ns.list("revisionchunks").iter().map(|chunk| chunk["metadata"]["name"].clone()).collect();
    assert_eq!((stored, &*snapshot.data), (snapshot.chunk_names(&revision.name).map(Value::from).collect(), ""));
    assert_eq!(snapshot.chunks, 2);
    let chunk = format!("revisionchunk/{}", snapshot.chunk_names(&revision.name).next().unwrap());
    f.kubectl(&format!(r#"patch {chunk} --type=merge -p {{"spec":{{"data":""}}}}"#))
        .exits(1)
        .notes("cannot be changed");

    let value = f.value("noise");
    f.git.set_down(true);
    f.restart_with_empty_cache("");
    f.ns.delete("configmap/noise");
    f.wait_value("noise", &value);
}

#[test]
fn a_reshaped_password_is_in_no_plan_even_after_it_was_rotated_during_a_failed_rollout() {
    let f = Fixture::new("reshaped");
    let url = config_map("url", "db://PASSWORD@host")
        .replace("PASSWORD", r#"{{ .Values.password | replace " " "%20" | upper }}"#);
    set_password(&f, "first canary");
    f.deploy("web", values_from_secret(), &[CHART, ("web/templates/url.yaml", &url)]);
    assert_eq!(f.value("url"), "db://FIRST%20CANARY@host");

    let failing = job("migrate", "exit 1", json!({"metadata": {"annotations": {keys::HOOK: "pre-sync"}}}));
    f.wait_phase("web", &f.commit("Fail", &[("web/templates/hook.yaml", &failing)]), Phase::Failed);
    set_password(&f, "second canary");
    f.wait_revision("web", "has failed again", |revision| {
        revision.spec.sequence == 3 && revision.status.phase == Phase::Failed
    });
    f.restart_with_empty_cache("");
    f.git.remove("web/templates/hook.yaml");
    f.wait_ready("web", &f.commit("Use no password", &[("web/templates/url.yaml", &config_map("url", "none"))]));

    let stored = json!([f.ns.list("revisions"), f.ns.list("applications"), f.ns.list("events")]).to_string();
    assert!(!stored.to_lowercase().contains("canary"), "{stored}");
    f.ksync(&format!("plan web --revision {}", f.revisions("web")[3].name)).says("data.value: (secret value changes)");
}
