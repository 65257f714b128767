//! Many Applications in one namespace, where objects are read by name.

use crate::support::*;

const APPS: usize = 24;

#[test]
fn a_crowd_is_not_searched_for_each_application_and_no_leftover_is_missed() {
    let f = Fixture::without_controller("crowd");
    let names: Vec<_> = (0..APPS).map(|number| format!("app-{number}")).collect();
    for name in &names {
        f.git.write(format!("{name}/a.yaml"), config_map(name, "1"));
        f.app(name, json!({"sync": {"automatic": true, "prune": true}}));
    }
    let all_ready = |commit: &str| names.iter().for_each(|name| drop(f.wait_ready(name, commit)));
    let commit = f.commit("Add", &[("app-9/old.yaml", &config_map("old", "1"))]);
    f.restart_controller("");
    all_ready(&commit);

    // The last in the queue learns of this object from a list that it shares with the others.
    f.stop_controller();
    f.git.remove("app-9/old.yaml");
    let commit = f.commit("Remove one", &[]);
    f.restart_controller("");
    all_ready(&commit);
    f.wait_gone("configmap/old");

    // And of this one only by having written it.
    let mut audit = f.writes();
    all_ready(&f.commit("Add another", &[("app-0/new.yaml", &config_map("new", "1"))]));
    f.wait_value("new", "1");
    f.git.remove("app-0/new.yaml");
    all_ready(&f.commit("Remove it", &[]));
    f.wait_gone("configmap/new");
    let searches: Vec<_> = audit.requests().into_iter().filter(|request| request.verb == "list").collect();
    assert!(searches.len() < APPS, "{searches:#?}");
}
