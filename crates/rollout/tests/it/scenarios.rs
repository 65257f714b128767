//! Single histories that show one rule each.

use std::time::Duration;

use ksync_api::{ApplicationSpec, Condition, HealthState, Phase, SyncPolicy, SyncState, reason};

use crate::sim::{File, Role, World, value_of};

fn file(name: &'static str, role: Role, value: i64) -> File {
    File { name, role, value }
}

fn automatic(applications: usize) -> World {
    let sync = SyncPolicy { automatic: true, prune: true, self_heal: true, ..SyncPolicy::default() };
    let mut world = World::new(vec![ApplicationSpec { sync, ..ApplicationSpec::default() }; applications]);
    world.push(vec![(0, vec![file("a", Role::ConfigMap, 0), file("b", Role::ConfigMap, 0)], false)]);
    world.restart();
    world.settle();
    world
}

fn ready_reason(world: &World) -> String {
    Condition::find(&world.status(0).conditions, Condition::READY).unwrap().reason.clone()
}

#[test]
fn a_wave_waits_for_the_one_before_and_a_post_sync_hook_for_both() {
    let mut world = automatic(1);
    let files =
        vec![file("a", Role::Deployment, 0), file("b", Role::LateConfigMap, 1), file("smoke", Role::PostSyncHook, 0)];
    world.push(vec![(0, files, false)]);
    world.run();
    assert_eq!((world.object("b").map(value_of), world.object("smoke").is_some()), (Some(0), false));
    world.run_workloads();
    world.run();
    assert_eq!((world.object("b").map(value_of), world.object("smoke").is_some()), (Some(1), true));
    assert_eq!(world.history(0).newest().unwrap().phase(), Phase::Observing);
    world.settle();
    assert_eq!((&*ready_reason(&world), world.object("smoke").is_some()), (reason::HEALTHY, false));
}

#[test]
fn a_suspension_that_no_watch_has_reported_stops_a_rollout() {
    let mut world = automatic(1);
    world.watches_lag = true;
    world.edit_application(0, |spec| spec.suspend = true);
    world.push(vec![(0, vec![file("a", Role::ConfigMap, 1)], false)]);
    world.settle();
    assert_eq!((world.object("a").map(value_of), &*ready_reason(&world)), (Some(0), reason::SUSPENDED));
}

#[test]
fn a_suspension_during_slow_planning_stops_the_rollout() {
    for (watches_lag, seconds) in [(false, 2), (true, 6)] {
        let mut world = automatic(1);
        world.watches_lag = watches_lag;
        world.during_dry_run = Some(Box::new(move |world| {
            world.edit_application(0, |spec| spec.suspend = true);
            world.let_time_pass(Duration::from_secs(seconds));
        }));
        world.push(vec![(0, vec![file("a", Role::ConfigMap, 1), file("b", Role::ConfigMap, 0)], false)]);
        world.settle();
        assert_eq!((world.object("a").map(value_of), &*ready_reason(&world)), (Some(0), reason::SUSPENDED));
    }
}

#[test]
fn an_approved_repair_is_made_once_even_if_a_restart_follows_its_write() {
    let mut world = automatic(1);
    world.edit_application(0, |spec| spec.sync.self_heal = false);
    world.edit_object("a", None);
    world.settle();
    world.approve(0).unwrap();
    world.writes_until_crash = Some(1);
    world.settle();
    assert_eq!(world.object("a").map(value_of), Some(0));
    world.edit_object("a", None);
    world.settle();
    assert_eq!((world.object("a").is_some(), world.status(0).sync.state), (false, SyncState::Drifted));
}

#[test]
fn an_object_that_moves_to_another_application_is_not_deleted() {
    let mut world = automatic(2);
    let uid = world.object("b").unwrap().uid().to_owned();
    world.push(vec![(0, vec![file("a", Role::ConfigMap, 0)], false), (1, vec![file("b", Role::ConfigMap, 0)], false)]);
    world.settle();
    let moved = world.object("b").unwrap();
    assert_eq!((moved.uid(), ksync_plan::Owner::of(moved)), (&*uid, Some(world.name(1))));
}

#[test]
fn progress_is_reported_after_all_if_a_workloads_controller_does_not_answer() {
    let mut world = automatic(1);
    world.push(vec![(0, [world.files(0), vec![file("api", Role::Deployment, 0)]].concat(), false)]);
    world.run();
    assert!(!world.history(0).newest().unwrap().is_synced());
    world.let_time_pass(Duration::from_secs(5));
    world.run();
    assert!(world.history(0).newest().unwrap().is_synced());
    assert_eq!(
        (world.status(0).sync.state, world.status(0).health.state),
        (SyncState::Synced, HealthState::Progressing)
    );
    assert_eq!(world.events.last().unwrap().reason, reason::APPLIED);
}

#[test]
fn a_fault_gives_its_events_once_and_stays_in_ready_while_the_next_rollout_runs() {
    let mut world = automatic(1);
    world.events.clear();
    world.push(vec![(0, [world.files(0), vec![file("migrate", Role::PreSyncHook, -1)]].concat(), false)]);
    for _ in 0..3 {
        world.settle();
        world.let_time_pass(Duration::from_secs(400));
    }
    let reasons: Vec<_> = world.events.iter().map(|event| &*event.reason).collect();
    assert_eq!(reasons, [reason::APPLIED, reason::DIAGNOSED, reason::HOOK_FAILED]);

    world.push(vec![(0, vec![file("a", Role::ConfigMap, 0), file("migrate", Role::PreSyncHook, 0)], false)]);
    world.run();
    assert_eq!((world.status(0).sync.state, &*ready_reason(&world)), (SyncState::Applying, reason::HOOK_FAILED));
}

#[test]
fn no_secret_reaches_the_status_or_an_event() {
    let mut world = automatic(1);
    world.secrets.add("is negative");
    world.push(vec![(0, [world.files(0), vec![file("migrate", Role::PreSyncHook, -1)]].concat(), false)]);
    world.settle();
    let stored = format!("{:?}{:?}{:?}", world.status(0), world.events, world.history(0));
    assert!(stored.contains("its value [redacted]") && !stored.contains("is negative"), "{stored}");
}
