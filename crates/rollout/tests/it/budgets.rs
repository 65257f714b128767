//! What a change may cost in requests, for an Application whose objects are ready at once.

use std::time::Duration;

use ksync_api::{ApplicationSpec, Condition, HealthState, SyncPolicy};

use crate::sim::{File, Role, World};

const NAMES: [&str; 8] = ["a", "b", "c", "d", "e", "f", "g", "h"];

fn config_maps(count: usize) -> Vec<File> {
    NAMES[..count].iter().map(|name| File { name, role: Role::ConfigMap, value: 0 }).collect()
}

fn automatic() -> World {
    let sync = SyncPolicy { automatic: true, prune: true, self_heal: true, ..SyncPolicy::default() };
    let mut world = World::new(vec![ApplicationSpec { sync, ..ApplicationSpec::default() }]);
    world.restart();
    world
}

fn deployed(files: Vec<File>) -> World {
    let mut world = automatic();
    cost_of_commit(&mut world, files);
    world
}

fn cost_of(world: &mut World, act: impl FnOnce(&mut World)) -> Vec<&'static str> {
    world.requests = Some(Vec::new());
    act(world);
    world.settle();
    let status = world.status(0);
    assert!(Condition::find(&status.conditions, Condition::READY).unwrap().is_true(), "{status:?}");
    assert_eq!(status.deployed_revision, Some((world.git.commits.len() - 1).to_string()));
    world.requests.take().unwrap()
}

fn cost_of_commit(world: &mut World, files: Vec<File>) -> Vec<&'static str> {
    cost_of(world, |world| world.push(vec![(0, files, false)]))
}

#[test]
fn the_first_deployment_of_n_objects_costs_2n_plus_7() {
    for count in [1, 4, 8] {
        let requests = cost_of_commit(&mut automatic(), config_maps(count));
        assert!(requests.len() <= 2 * count + 7, "{requests:?}");
    }
}

#[test]
fn a_commit_that_changes_or_adds_k_objects_costs_2k_plus_6() {
    for (count, changed) in [(4, 1), (4, 4), (8, 0), (8, 2)] {
        let mut files = config_maps(count);
        files[..changed].iter_mut().for_each(|file| file.value = 1);
        let requests = cost_of_commit(&mut deployed(config_maps(4)), files);
        assert!(requests.len() <= 2 * (changed + count - 4) + 6, "{requests:?}");
    }
}

#[test]
fn a_commit_that_changes_nothing_costs_1() {
    assert_eq!(cost_of_commit(&mut deployed(config_maps(4)), config_maps(4)), ["write Application"]);
}

#[test]
fn a_change_in_a_workloads_status_costs_one_read() {
    let files = |value| [config_maps(3), vec![File { name: "api", role: Role::Deployment, value }]].concat();
    let mut world = automatic();
    for (value, budget) in [(0, 2 * 4 + 7), (1, 2 + 6)] {
        let requests = cost_of_commit(&mut world, files(value));
        let reads = requests.iter().filter(|request| **request == "get").count();
        assert!(reads == 1 && requests.len() <= budget + 1, "{requests:?}");
    }
}

/// It waits for the other Applications, so the Application is read once more, and the first prune needs a list.
/// Three more lists look for Applications of other shards, and for PVCs and Secrets that would go with the objects.
/// Seven look for the Pods and workloads that need them.
#[test]
fn a_commit_that_removes_k_objects_costs_2k_plus_17_and_a_list_the_first_time() {
    let mut world = deployed(config_maps(8));
    for (left, budget) in [(7, 2 + 17 + 1), (5, 4 + 17)] {
        let requests = cost_of_commit(&mut world, config_maps(left));
        assert!(requests.len() <= budget && world.object(NAMES[left]).is_none(), "{requests:?}");
    }
}

#[test]
fn a_resync_costs_nothing() {
    let mut world = deployed(config_maps(4));
    assert_eq!(cost_of(&mut world, |world| world.let_time_pass(Duration::from_secs(400))), [""; 0]);
}

fn numbered(role: Role, prefix: &str, count: i64, value: impl Fn(i64) -> i64) -> Vec<File> {
    (0..count).map(|number| File { name: format!("{prefix}-{number}").leak(), role, value: value(number) }).collect()
}

#[test]
fn each_further_wave_costs_2() {
    let requests = cost_of_commit(&mut automatic(), numbered(Role::ConfigMapInWave, "map", 200, |number| number / 10));
    assert!(requests.len() <= 2 * 200 + 7 + 2 * 19, "{}: {requests:?}", requests.len());
}

#[test]
fn a_wave_that_waits_for_its_workloads_reads_no_object_of_another() {
    let maps = numbered(Role::ConfigMapInWave, "map", 40, |number| number / 4);
    let requests =
        cost_of_commit(&mut automatic(), [maps, numbered(Role::DeploymentInWave, "api", 10, |wave| wave)].concat());
    assert!(requests.len() <= 2 * 50 + 7 + 2 * 9 + 10, "{}: {requests:?}", requests.len());
}

/// A hook is not dry-run as an apply, which would have shown that it is absent, so each has a read of its own too.
#[test]
fn each_hook_costs_3_and_its_stage_2() {
    let requests = cost_of_commit(
        &mut automatic(),
        [config_maps(8), numbered(Role::HelmHook, "hook", 20, |weight| weight)].concat(),
    );
    assert!(requests.len() <= 2 * 8 + 7 + (3 + 2) * 20, "{}: {requests:?}", requests.len());
}

fn with_a_workload() -> Vec<File> {
    [config_maps(7), vec![File { name: "api", role: Role::Deployment, value: 0 }]].concat()
}

#[test]
fn a_restart_costs_1_and_changes_no_later_budget_for_writes_and_dry_runs() {
    let mut world = deployed(with_a_workload());
    assert_eq!(cost_of(&mut world, World::restart), ["get Revision"]);
    assert_eq!(cost_of(&mut world, |world| world.let_time_pass(Duration::from_secs(400))), [""; 0]);
    assert_eq!(cost_of_commit(&mut world, with_a_workload()), ["write Application"]);
    let mut files = with_a_workload();
    files[0].value = 1;
    let requests = cost_of_commit(&mut world, files);
    // Each of the two kinds is read once.
    assert!(requests.len() <= 2 + 6 + 2, "{requests:?}");
    assert_eq!(requests.iter().filter(|request| **request == "dry run").count(), 1);
}

#[test]
fn after_a_restart_a_changed_status_costs_one_read_and_an_edit_is_still_repaired() {
    let mut world = deployed(with_a_workload());
    world.set_status("api", "heartbeat", 1);
    assert_eq!(cost_of(&mut world, World::restart), ["get Revision", "get"]);
    world.edit_object("a", Some(7));
    cost_of(&mut world, World::restart);
    assert_eq!(world.object("a").unwrap()["value"], 0);
}

#[test]
fn a_flapping_workload_is_reported_once_and_read_three_times_a_minute() {
    let mut world = deployed(with_a_workload());
    let flap_for = |world: &mut World, seconds: i64| {
        for second in (0..seconds).step_by(3) {
            world.set_status("api", "unready", (second / 3 + 1) % 2);
            world.let_time_pass(Duration::from_secs(3));
            world.run();
        }
    };
    let is_flapping = |world: &World| Condition::find(&world.status(0).conditions, Condition::FLAPPING).is_some();
    flap_for(&mut world, 12);
    assert!(!is_flapping(&world));
    flap_for(&mut world, 12);
    assert!(is_flapping(&world));

    let writes = world.write_count;
    world.requests = Some(Vec::new());
    flap_for(&mut world, 300);
    let requests = world.requests.take().unwrap();
    assert!(requests.iter().filter(|request| **request == "get").count() <= 3 * 5, "{requests:?}");
    world.restart();
    flap_for(&mut world, 60);
    assert_eq!((world.write_count, world.status(0).state), (writes, HealthState::Degraded));

    for _ in 0..5 {
        world.let_time_pass(Duration::from_secs(21));
        world.run();
    }
    assert!(world.status(0).is_ready() && !is_flapping(&world));
    assert_eq!(world.events.iter().filter(|event| event.reason == Condition::FLAPPING).count(), 1);
}

#[test]
fn a_failure_that_stays_the_same_costs_nothing_on_a_resync() {
    let mut world = deployed(config_maps(2));
    world.push(vec![(0, vec![File { name: "a", role: Role::ConfigMap, value: -1 }], false)]);
    for is_counted in [false, false, true] {
        world.requests = is_counted.then(Vec::new);
        world.let_time_pass(Duration::from_secs(400));
        world.settle();
    }
    assert_eq!((world.status(0).state, world.requests.take().unwrap()), (HealthState::Degraded, Vec::new()));
}
