//! Freezes and sync windows.

use crate::support::*;

const FREEZE: &str = "--for 2h --reason Sale";

fn window(f: &Fixture, name: &str, spec: Value) -> Result<Value, String> {
    let object =
        json!({"apiVersion": ksync_api::API_VERSION, "kind": "SyncWindow", "metadata": {"name": name}, "spec": spec});
    let path = format!("/apis/{}/namespaces/{}/syncwindows", ksync_api::API_VERSION, f.ns);
    f.cluster.request("POST", &path, Some(&object)).success()
}

#[test]
fn a_freeze_stops_every_write_but_a_rollback_and_hides_nothing() {
    let f = Fixture::new("freeze");
    f.bind_role("alice", "freezer", f.ns.name(), ("syncwindows", "create"));
    let files = |value| config_map("a", value) + &config_map("b", "1") + &config_map("c", "1");
    f.deploy("web", json!({"sync": {"selfHeal": true, "prune": true}}), &[("web/app.yaml", &files("1"))]);
    f.deploy("other", json!({}), &[("other/app.yaml", &config_map("other", "1"))]);
    f.update("web", &files("2"));
    f.ksync_as("alice", &format!("freeze wbe {FREEZE}")).exits(2).notes("did you mean web?");
    f.ksync_as("alice", &format!("freeze web {FREEZE}")).ok().says("Frozen until");
    f.ksync("get web").ok().has_row(&["frozen by alice until 20", "Sale"]);

    let mut writes = f.writes();
    f.ns.delete("configmap/b");
    f.ksync("refresh web").ok().says("Drifted").notes("frozen by alice");
    f.ksync("diagnose web").notes("frozen by alice");
    f.ksync("apps").ok().has_row(&["web", "frozen by SyncWindow"]);
    f.ksync("drift web").exits(1).says("deleted ConfigMap/b");
    f.ksync("sync web --yes").exits(2).notes("frozen by alice").notes("--override-freeze");
    f.commit("Change", &[("web/app.yaml", &(config_map("a", "3") + &config_map("b", "1")))]);
    f.wait_reason("web", "Reconciling", reason::FROZEN);
    f.ksync("plan web").ok().says("2 → 3").says("DELETE ConfigMap/c").says("it is frozen by alice");
    f.update("other", &config_map("other", "2"));
    assert_eq!(writes.managed(), ["patch configmaps/other"]);

    f.ksync(&format!("rollback web --revision {}", f.revisions("web")[0].name)).ok();
    assert_eq!(f.value("a"), "1");
    let fix = f.commit("Fix", &[("web/app.yaml", &files("4"))]);
    f.wait_reason("web", "Reconciling", reason::FROZEN);
    f.ksync("unfreeze").exits(1).says("web stays frozen");
    f.ksync("unfreeze web").ok().says("is lifted: Sale");
    f.wait_ready("web", &fix);
    f.ksync("audit web").ok().has_row(&["Freeze", "alice", "Sale"]).has_row(&["Unfreeze", "admin"]);
}

#[test]
fn a_tenant_can_neither_lift_nor_override_a_cluster_wide_freeze() {
    let f = Fixture::without_controller("freeze-all");
    let system = f.cluster.namespace("freeze-system");
    f.restart_controller(&format!("-n {system}"));
    f.deploy("web", json!({}), &[("web/app.yaml", &config_map("a", "1"))]);
    f.grant_user("bob", json!([{"apiGroups": [ksync_api::GROUP], "resources": ["*"], "verbs": ["*"]}]));
    let everywhere = format!("-A -l {}={}", keys::SHARD, f.ns);
    f.ksync(&format!("freeze {everywhere} {FREEZE}")).ok().says(&format!("in {system} created"));
    f.commit("Change", &[("web/app.yaml", &config_map("a", "2"))]);
    f.wait_reason("web", "Reconciling", reason::FROZEN);

    window(&f, "always", json!({"kind": "allow", "until": "2999-01-01T00:00:00Z"})).unwrap();
    f.ksync_as("bob", "unfreeze --all").exits(1).says("web stays frozen by admin");
    f.ksync_as("bob", &format!("unfreeze {everywhere}")).exits(2);
    f.ksync_as("bob", "sync web --yes --override-freeze").exits(2).notes("needs the verb override");
    assert_eq!(f.value("a"), "1");

    f.bind_role("bob", "freeze-overrider", system.name(), ("syncwindows", "override"));
    f.ksync_as("bob", "sync web --yes --override-freeze").ok();
    assert_eq!(f.value("a"), "2");
    f.ksync("audit").ok().has_row(&["FreezeOverride", "bob"]);
    let next = f.commit("Again", &[("web/app.yaml", &config_map("a", "3"))]);
    f.wait_reason("web", "Reconciling", reason::FROZEN);
    f.ksync(&format!("unfreeze {everywhere}")).ok();
    f.wait_ready("web", &next);
}

#[test]
fn a_window_ends_by_itself_and_one_that_cannot_be_read_freezes() {
    let f = Fixture::new("windows");
    window(&f, "never", json!({"kind": "allow", "schedule": "0 0 30 2 *", "duration": "1h"})).unwrap();
    let commit = f.commit("Add", &[("web/app.yaml", &config_map("a", "1"))]);
    f.app("web", automatic());
    assert_contains(&f.wait_reason("web", "Frozen", reason::FROZEN), "spec.schedule");
    window(&f, "always", json!({"kind": "deny", "schedule": "* * * * *", "duration": "5m", "timeZone": "Asia/Tokyo"}))
        .unwrap();
    f.ns.delete("syncwindow/never");
    f.wait_app("web", "is frozen by the other", |status| status.frozen_by.iter().map(|one| &one.name).eq(["always"]));
    assert_eq!(f.ns.get("configmap/a"), None);
    f.ns.patch(
        "syncwindow/always",
        &json!({"spec": {"until": jiff::Timestamp::now() + jiff::SignedDuration::from_secs(2)}}),
    );
    f.wait_ready("web", &commit);
}

#[test]
fn the_server_refuses_a_bad_schedule_and_a_forged_name() {
    let f = Fixture::without_controller("bad-windows");
    let scheduled =
        |schedule: &str, zone: &str| json!({"kind": "deny", "schedule": schedule, "duration": "1h", "timeZone": zone});
    for (spec, wanted) in [
        (scheduled("0 25 * * *", "UTC"), "spec.schedule: Invalid value"),
        (scheduled("0 25 * * *", "UTC"), "the hour (0-23) is not valid"),
        (scheduled("@daily", "UTC"), "must have five fields"),
        (scheduled("0 18 * * fri", "Europe/Berln"), "spec.timeZone"),
        (json!({"kind": "deny", "schedule": "0 18 * * *"}), "spec.duration"),
        (json!({"kind": "deny", "schedule": "0 18 * * *", "duration": "3d"}), "the largest unit is h"),
        (json!({"kind": "deny"}), "set schedule and duration, or until"),
        (json!({"kind": "deny", "until": "2999-01-01T00:00:00Z", "owner": "alice"}), "spec.owner must be your own"),
        (
            json!({"kind": "deny", "until": "2999-01-01T00:00:00Z", "liftedBy": "alice"}),
            "spec.liftedBy must be your own",
        ),
    ] {
        assert_contains(&window(&f, "bad", spec).unwrap_err(), wanted);
    }
    window(&f, "good", scheduled("*/15 9-17,20 * JAN-jun MON-FRI", "America/New_York")).unwrap();

    f.app("web", json!({}));
    let claim = format!("{}/2 alice", f.uid("application/web").as_str().unwrap());
    let patch = json!({"metadata": {"annotations": {keys::SUSPEND_CHANGED_BY: claim}}, "spec": {"suspend": true}});
    Run::of(f.ns.kubectl().args(["patch", "application/web", "--type=merge", "-p", &patch.to_string()]))
        .exits(1)
        .notes("your own user name");
}
