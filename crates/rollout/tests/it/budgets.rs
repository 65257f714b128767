//! What a change may cost in requests, for an Application whose objects are in one stage and are ready at once.

use std::time::Duration;

use ksync_api::{ApplicationSpec, Condition, SyncPolicy};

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
#[test]
fn a_commit_that_removes_k_objects_costs_2k_plus_10_and_a_list_the_first_time() {
    let mut world = deployed(config_maps(8));
    for (left, budget) in [(7, 2 + 10 + 1), (5, 4 + 10)] {
        let requests = cost_of_commit(&mut world, config_maps(left));
        assert!(requests.len() <= budget && world.object(NAMES[left]).is_none(), "{requests:?}");
    }
}

#[test]
fn a_resync_costs_nothing() {
    let mut world = deployed(config_maps(4));
    assert_eq!(cost_of(&mut world, |world| world.let_time_pass(Duration::from_secs(400))), [""; 0]);
}
