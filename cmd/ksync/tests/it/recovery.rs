//! A restore from a backup, lost keys and an Application that is created again write to no managed object.

use tempfile::NamedTempFile;

use crate::snapshots::{CHART, twin_secrets};
use crate::support::*;

const KEYS: &str = "secret/kuvryn-sync-keys";

/// Its controller has keys of its own.
fn fixture(name: &str) -> Fixture<'static> {
    let f = Fixture::without_controller(name);
    restart(&f);
    f
}

fn restart(f: &Fixture) {
    f.restart_with_empty_cache(&format!("-n {} {QUICK_RESYNCS}", f.ns));
}

fn chart(value: &str) -> String {
    let hook = annotated(&config_map("hook", value), json!({"helm.sh/hook": "pre-install,pre-upgrade"}));
    twin_secrets() + &config_map("settings", value) + &hook
}

/// `web` has a random password and a hook, and has been rolled back from the value 3 to 2.
fn rolled_back(f: &Fixture) {
    let spec = json!({"sync": {"selfHeal": true, "prune": true}});
    f.deploy("web", spec, &[CHART, ("web/templates/a.yaml", &chart("1"))]);
    for value in ["2", "3"] {
        f.wait_ready("web", &f.commit("Change", &[("web/templates/a.yaml", &chart(value))]));
    }
    f.ksync("rollback web").ok();
    f.wait_reason("web", "Ready", reason::ROLLED_BACK);
}

/// The kinds that the manual's command backs up.
fn documented_kinds() -> &'static str {
    let page = include_str!("../../../../docs/guides/backup.md");
    page.lines().find_map(|line| line.strip_prefix("$ kubectl get ")?.strip_suffix(" -A -o yaml > ksync.yaml")).unwrap()
}

fn back_up(f: &Fixture, what: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    // Not through `Run`, whose echo of it would bury the message of a failure.
    let saved = f.ns.kubectl().args(format!("get {what} -o yaml").split(' ')).stdout(file.reopen().unwrap()).status();
    assert!(saved.unwrap().success());
    file
}

fn restore(f: &Fixture, verb: &str, backup: &NamedTempFile) {
    f.kubectl(&format!("{verb} -f {}", backup.path().display())).ok();
}

fn lose_everything(f: &Fixture) {
    f.stop_controller();
    f.kubectl("delete repositories,applications,revisions,revisionchunks --all").ok();
    f.ns.delete(KEYS);
}

#[track_caller]
fn assert_untouched(f: &Fixture, writes: &mut Writes) {
    f.wait_resyncs(4);
    assert_eq!(writes.managed(), [""; 0]);
}

#[test]
fn a_restore_keeps_the_hold_the_passwords_and_the_history() {
    let f = fixture("restore");
    rolled_back(&f);
    let phases = || f.revisions("web").into_iter().map(|one| (one.name, one.status.phase)).collect::<Vec<_>>();
    let (before, password) = (phases(), f.secret_value("first"));
    let (keys, backup) = (back_up(&f, KEYS), back_up(&f, documented_kinds()));
    lose_everything(&f);

    let mut writes = f.writes();
    restart(&f);
    f.wait_object(KEYS, "has been made again", |made| made["data"].is_object());
    let patch = r#"--type merge -p {"metadata":{"uid":null,"resourceVersion":null}} -o yaml"#;
    std::fs::write(&keys, f.kubectl(&format!("patch --local -f {} {patch}", keys.path().display())).ok().stdout)
        .unwrap();
    restore(&f, "replace", &keys);
    restore(&f, "create", &backup);
    f.wait_reason("web", "Ready", reason::ROLLED_BACK);
    assert_untouched(&f, &mut writes);
    assert_eq!(phases(), before);

    f.git.set_down(true);
    restart(&f);
    f.ksync(&format!("rollback web --revision {}", before[0].0)).ok();
    assert_eq!([f.value("settings"), f.secret_value("second")], ["1", &password]);
}

#[test]
fn a_restore_without_the_keys_beside_a_running_controller_writes_nothing_either() {
    let f = fixture("restore-keyless");
    rolled_back(&f);
    let backup = back_up(&f, "revisions,repositories,applications");
    lose_everything(&f);
    restart(&f);
    let mut writes = f.writes();
    restore(&f, "apply", &backup);
    f.wait_reason("web", "Ready", reason::ROLLED_BACK);
    assert_untouched(&f, &mut writes);

    let password = f.secret_value("first");
    f.ns.delete("secret/second");
    f.wait_object("secret/second", "is back", |_| true);
    assert_eq!(f.secret_value("second"), password);

    // What the rollback undid was sealed with the lost keys, so only a person can tell that it stays undone.
    let commit = f.commit("Go on", &[("web/templates/a.yaml", &chart("4"))]);
    assert_contains(&f.wait_reason("web", "Ready", reason::AWAITING_APPROVAL), "cannot tell whether");
    f.ksync("sync web --yes").ok();
    f.wait_ready("web", &commit);
}

#[test]
fn revisions_that_are_restored_after_their_application_bring_the_hold_back() {
    let f = fixture("restore-late");
    rolled_back(&f);
    let (first, late) = (back_up(&f, "repositories,applications"), back_up(&f, "revisions"));
    lose_everything(&f);
    restart(&f);
    let mut writes = f.writes();
    restore(&f, "apply", &first);
    assert_contains(&f.wait_reason("web", "Ready", reason::AWAITING_APPROVAL), "lost its record");
    restore(&f, "apply", &late);
    f.wait_reason("web", "Ready", reason::ROLLED_BACK);

    f.commit("Go on", &[("web/templates/a.yaml", &(chart("3") + &config_map("more", "1")))]);
    f.wait_reason("web", "Ready", reason::AWAITING_APPROVAL);
    assert_untouched(&f, &mut writes);
}

#[test]
fn without_any_history_what_matches_counts_as_deployed_and_what_differs_waits() {
    let f = fixture("restore-bare");
    rolled_back(&f);
    let commit = f.deploy("other", json!({}), &[("other/a.yaml", &config_map("other", "1"))]);
    let backup = back_up(&f, "repositories,applications");
    // As in a new cluster, to which kubectl has copied the objects without their managedFields.
    let objects = back_up(&f, &format!("configmaps,secrets -l {}", keys::APPLICATION));
    lose_everything(&f);
    restore(&f, "delete", &objects);
    restore(&f, "create", &objects);

    let mut writes = f.writes();
    restore(&f, "create", &backup);
    restart(&f);
    f.wait_ready("other", &commit);
    assert_contains(&f.wait_event("other", reason::RECOVERED), "Nothing was written");
    f.wait_reason("web", "Ready", reason::CONFLICT);
    assert_untouched(&f, &mut writes);

    let password = f.secret_value("first");
    f.edit_app("web", json!({"sync": {"conflictPolicy": "adopt"}}));
    assert_contains(&f.wait_reason("web", "Reconciling", reason::AWAITING_APPROVAL), "lost its record");
    assert_untouched(&f, &mut writes);
    f.ksync("sync web --yes").ok();
    assert_eq!([f.value("settings"), f.secret_value("first")], ["3", &password]);
}

#[test]
fn an_older_backup_redeploys_no_later_rollback_and_keeps_its_own_newest_revision() {
    let f = fixture("restore-older");
    for name in ["undone", "ahead"] {
        f.deploy(name, json!({}), &[(&format!("{name}/a.yaml"), &config_map(name, "1"))]);
    }
    let (keys, backup, first) =
        (back_up(&f, KEYS), back_up(&f, documented_kinds()), f.revisions("ahead").remove(0).name);
    let commit = f.commit(
        "Change",
        &[("undone/a.yaml", &config_map("undone", "2")), ("ahead/a.yaml", &config_map("ahead", "2"))],
    );
    ["undone", "ahead"].into_iter().for_each(|name| drop(f.wait_ready(name, &commit)));
    f.ksync("rollback undone").ok();
    lose_everything(&f);

    let mut writes = f.writes();
    [keys, backup].iter().for_each(|file| restore(&f, "create", file));
    f.git.set_down(true);
    restart(&f);
    f.wait_event("undone", reason::RECOVERED);
    f.git.set_down(false);
    f.wait_phase("undone", &commit, Phase::AwaitingApproval);
    f.wait_ready("ahead", &commit);
    assert_untouched(&f, &mut writes);

    f.ksync(&format!("rollback ahead --revision {first}")).exits(1).says("whether");
    f.ksync("sync ahead --yes").ok();
    assert_eq!(f.value("ahead"), "1");
}

#[test]
fn a_restore_makes_nothing_healthy_that_has_failed_or_was_never_approved() {
    let f = fixture("restore-failed");
    let smoke = job("smoke", "exit 1", json!({"metadata": {"annotations": {keys::HOOK: "post-sync"}}}));
    let broken = job("broken", "exit 1", json!({}));
    let dormant = annotated(&config_map("dormant", "1"), json!({"helm.sh/hook": "pre-rollback"}));
    let additions = [("hooked", smoke), ("failed", broken), ("manual", dormant)];
    for (name, _) in &additions {
        f.deploy(name, json!({}), &[(&format!("{name}/a.yaml"), &config_map(name, "1"))]);
    }
    f.edit_app("manual", json!({"sync": {"automatic": false}}));
    f.wait_app("manual", "has seen its spec", |_| true);
    additions.iter().for_each(|(name, object)| _ = f.git.write(format!("{name}/b.yaml"), object));
    let commit = f.commit("Add", &[]);
    ["hooked", "failed"].into_iter().for_each(|name| drop(f.wait_phase(name, &commit, Phase::Failed)));
    f.wait_phase("manual", &commit, Phase::AwaitingApproval);
    let blocked = f.commit("Block", &[("failed/c.yaml", &config_map("Not_A_Name", "1"))]);
    f.wait_phase("failed", &blocked, Phase::Failed);
    let backup = back_up(&f, documented_kinds());
    lose_everything(&f);

    let mut writes = f.writes();
    restore(&f, "create", &backup);
    restart(&f);
    f.wait_reason("hooked", "Stalled", reason::HOOK_FAILED);
    f.wait_phase("manual", &commit, Phase::AwaitingApproval);
    f.wait_phase("failed", &blocked, Phase::Failed);
    assert_untouched(&f, &mut writes);
    assert!(f.revisions("failed").iter().map(|one| one.status.phase).eq([
        Phase::Healthy,
        Phase::Failed,
        Phase::Failed
    ]));
}

#[test]
fn lost_keys_cost_no_rollout_and_no_rotation() {
    let f = fixture("lost-keys");
    rolled_back(&f);
    f.deploy("hotfixed", json!({}), &[("hotfixed/a.yaml", &config_map("hotfixed", "1"))]);
    f.ns.patch("configmap/hotfixed", &json!({"data": {"value": "by hand"}}));
    let newest = |app| f.revisions(app).pop().unwrap();
    let (before, mut writes) = (["web", "hotfixed"].map(newest), f.writes());
    f.ns.delete(KEYS);
    for (app, before) in ["web", "hotfixed"].into_iter().zip(before) {
        let after = f
            .wait_revision(app, "has the new key", |now| now.spec.desired_state_hash != before.spec.desired_state_hash);
        assert_eq!(after.name, before.name);
    }
    restart(&f);
    assert_untouched(&f, &mut writes);
    f.wait_reason("web", "Ready", reason::ROLLED_BACK);

    f.ksync(&format!("rollback web --revision {}", f.revisions("web")[0].name)).ok();
    assert_eq!(writes.managed(), ["patch configmaps/settings"]);
}

#[test]
fn an_application_that_is_created_again_goes_on_with_its_history_or_installs_what_is_gone() {
    let f = fixture("recreated");
    let spec = |policy: &str| json!({"sync": {"automatic": true}, "deletionPolicy": policy});
    let commit = f.deploy("web", spec("Orphan"), &[CHART, ("web/templates/a.yaml", &chart("1"))]);
    let (password, mut writes) = (f.secret_value("first"), f.writes());
    f.ns.delete("application/web");
    f.app("web", spec("DeleteManagedResources"));
    f.wait_ready("web", &commit);
    assert_untouched(&f, &mut writes);
    assert_eq!(f.revisions("web").len(), 1);

    f.ns.delete("application/web");
    f.wait_gone("application/web");
    f.wait_gone("configmap/settings");
    f.app("web", spec("Orphan"));
    f.wait_ready("web", &commit);
    assert_eq!([f.value("settings"), f.value("hook"), f.secret_value("first")], ["1", "1", &password]);
}

#[test]
fn the_history_of_a_deleted_application_is_removed_after_its_time() {
    let f = Fixture::with_flags("retention", "--history-retention 1s");
    for name in ["gone", "stays"] {
        f.deploy(name, json!({}), &[(&format!("{name}/a.yaml"), &config_map(name, "1"))]);
    }
    let revision = f.revisions("gone").remove(0).name;
    f.ns.delete("application/gone");
    f.wait_gone(&format!("revision/{revision}"));
    assert_eq!(f.revisions("stays").len(), 1);
}
