//! Leader election, and controllers that die at the wrong moment.

use crate::support::*;

#[track_caller]
fn wait_log(controller: &Controller, words: &str) {
    eventually(words, || Some(controller.log()).filter(|log| !log.contains(words)).map_or(Ok(()), Err));
}

#[test]
fn the_lease_passes_on_and_a_deposed_leader_stops() {
    let f = Fixture::without_controller("leader");
    let flags = format!("--leader-elect -n {}", f.ns);
    let set = |value: &str| f.commit(value, &[("web/a.yaml", &config_map("settings", value))]);
    let mut first = f.another_controller(&flags);
    f.deploy("web", json!({}), &[("web/a.yaml", &config_map("settings", "1"))]);
    let mut second = f.another_controller(&flags);
    wait_log(&second, "waiting for the lease");
    f.wait_ready("web", &set("2"));
    // A standby may start only if it has never seen the Lease held.
    let mut audit = f.writes();
    let mut reads = 0;
    f.wait("the standby has seen the holder", || {
        reads +=
            audit.requests().iter().filter(|request| request.resource == "leases" && request.verb == "get").count();
        if reads >= 6 { Ok(()) } else { Err(format!("{reads} reads")) }
    });
    let lease = format!("lease/kuvryn-sync-{}", f.ns);
    f.ns.delete(&lease);
    f.wait_object(&lease, "is back", |_| true);
    assert!(!second.log().contains("has started"));

    let holder = || f.ns.get(&lease).unwrap()["spec"]["holderIdentity"].clone();
    let leader = holder();
    first.signal("TERM");
    assert_eq!(eventually("the leader has ended", || first.exit_code().ok_or_else(String::new)), 0);
    assert_ne!(holder(), leader, "the lease was left to expire");
    wait_log(&second, "has started");
    f.wait_ready("web", &set("3"));

    // A frozen leader cannot know that it has been replaced.
    second.signal("STOP");
    let third = f.another_controller(&flags);
    wait_log(&third, "has started");
    third.signal("STOP");
    set("4");
    second.signal("CONT");
    assert_eq!(eventually("the deposed leader has ended", || second.exit_code().ok_or_else(String::new)), 2);
    assert_contains(&second.log(), "the lease was lost");
    assert_eq!(f.value("settings"), "3");
}

#[test]
fn a_rollout_that_is_killed_after_every_write_runs_each_hook_once_and_ends_right() {
    let f = Fixture::new("killed");
    let spec = json!({"sync": {"prune": true}});
    f.deploy("web", spec, &[("web/a.yaml", &(config_map("stays", "1") + &config_map("goes", "1")))]);
    let hook = |name: &str, phase: &str| {
        job(
            name,
            "true",
            json!({"metadata": {"annotations": {keys::HOOK: phase}}, "spec": {"ttlSecondsAfterFinished": 0}}),
        )
    };
    let late = annotated(&secret("late", "secret-value"), json!({keys::SYNC_WAVE: "1"}));
    let (mut all, mut recent) = (f.cluster.audit(), f.writes());
    let commit = f.commit(
        "Change",
        &[(
            "web/a.yaml",
            &(hook("before", "pre-sync") + &hook("after", "post-sync") + &config_map("stays", "2") + &late),
        )],
    );
    let mut kills = 0;
    f.wait("the rollout has ended", || {
        if !recent.read().is_empty() {
            f.restart_controller("");
            kills += 1;
        }
        let newest = f.revisions("web").pop().unwrap();
        if newest.is_of(&commit) && newest.status.phase == Phase::Healthy {
            Ok(())
        } else {
            Err(json!(newest).to_string())
        }
    });
    assert!(kills > 1, "{kills} kills");
    // A write that a kill cuts short may land and yet be logged as failed, so the Pods say how often the hooks ran.
    let mut created = all.read();
    created.retain(|write| {
        write.namespace == f.ns.name() && write.code == 201 && write.subresource.is_empty() && write.is_write()
    });
    let names = |resource: &str| -> Vec<_> {
        created.iter().filter(|write| write.resource == resource).map(|write| write.name.as_str()).collect()
    };
    assert_eq!(names("pods").len(), 2, "{created:#?}");
    assert!(matches!(names("jobs")[..], [] | [_] | ["before", "after"]), "{created:#?}");
    let status = f.wait_ready("web", &commit);
    assert_eq!((f.value("stays"), f.ns.get("configmap/goes"), f.revisions("web").len()), ("2".to_owned(), None, 2));
    assert!(status.managed_kinds.iter().any(|managed| managed.kind == "Secret"));
}

#[test]
fn shards_have_their_own_leases_and_objects() {
    let (f, other) = (Fixture::without_controller("shard-a"), Fixture::without_controller("shard-b"));
    let flags = format!("--leader-elect -n {}", f.ns);
    f.restart_controller(&flags);
    let commit = other.commit("Add", &[("web/a.yaml", &config_map("settings", "1"))]);
    other.app("web", automatic());
    f.deploy("web", json!({}), &[("web/a.yaml", &config_map("settings", "1"))]);
    assert_eq!((other.status("web"), other.git.fetches()), (Default::default(), 0));
    other.restart_controller(&flags);
    other.wait_ready("web", &commit);
    assert_eq!(f.ns.list("leases").iter().filter(|lease| lease["spec"]["holderIdentity"].is_string()).count(), 2);
}
