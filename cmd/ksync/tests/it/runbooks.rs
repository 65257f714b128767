//! Commands for many Applications at once, for approvers, and as Kuvryn Sync spells them.

use crate::support::*;

#[test]
fn commands_take_several_names_labels_and_all() {
    let f = Fixture::new("several");
    let commit = f.commit(
        "Add",
        &["a", "b", "c"]
            .map(|name| (format!("{name}/app.yaml"), config_map(name, "1")))
            .each_ref()
            .map(|(path, text)| (&**path, &**text)),
    );
    f.app("a", json!({"dependsOn": [{"name": "b"}]}));
    f.app("b", json!({}));
    f.app("c", json!({}));
    f.kubectl("label application/a application/b team=shop").ok();
    let results =
        |run: Run| run.json()["items"].as_array().unwrap().iter().map(|item| item["result"].clone()).collect::<Value>();
    assert_eq!(results(f.ksync("sync -l team=shop --yes -o json").ok()), json!(["Healthy", "Healthy"]));
    assert_eq!(results(f.ksync("wait --all --timeout 0s -o json").exits(1)), json!(["Healthy", "Healthy", "TimedOut"]));
    let synced = f.ksync("sync c --yes -o json").ok().json();
    assert_eq!((&synced["result"], &synced["commit"]), (&json!("Healthy"), &json!(commit)));

    f.ksync("wait -l team=none").exits(2).notes("no Application");
    f.ksync("sync a b --digest x").exits(2).notes("one Application");
    f.ksync("suspend a nothing c")
        .exits(2)
        .says("a is suspended")
        .says("c is suspended")
        .notes("no Application nothing");
    f.ksync("resume --all").ok().says("a is resumed").says("b was not suspended");
    f.ksync("refresh a b").ok().says("a is Synced").says("b is Synced");
}

#[test]
fn an_approver_by_group_may_refresh() {
    let f = Fixture::new("approver-group");
    f.ns.patch("repository/repo", &json!({"spec": {"pollInterval": "1h"}}));
    f.commit("Add", &[("web/app.yaml", &config_map("a", "1"))]);
    f.app("web", automatic());
    f.ksync("refresh web").ok();
    f.kubectl("create rolebinding leads --clusterrole kuvryn-sync-approver --group leads").ok();
    f.wait("the group has the role", || {
        Some(f.ksync("get web --as carol --as-group leads")).filter(|run| run.code == Some(0)).ok_or_else(String::new)
    });
    let commit = f.commit("Change", &[("web/app.yaml", &config_map("a", "2"))]);
    f.ksync("refresh web --as carol").exits(2);
    f.ksync("refresh web --as carol --as-group leads").ok().says(&commit[..8]);
}

#[test]
fn the_spellings_of_kuvryn_sync_work() {
    let f = Fixture::new("kuvryn");
    let commit = f.commit("Add", &[("web/app.yaml", &config_map("a", "1"))]);
    f.app("web", json!({}));
    let name = f.wait_phase("web", &commit, Phase::AwaitingApproval).name;
    let saved = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&saved, f.kubectl(&format!("get revision/{name} -o yaml")).ok().stdout).unwrap();
    let file = saved.path().display();
    ksync(&format!("plan web -f {file}")).ok().says("+ create ConfigMap/a");
    ksync(&format!("plan api -f {file}")).exits(2).notes("is a Revision of web");
    f.ksync("plan web -o text").ok().says("+ create ConfigMap/a");
    f.ksync(&format!("approve web --revision {name}")).ok();
    f.ksync("status web").ok().says("Synced");
    f.ksync(&format!("revision {name}")).ok().has_row(&[&name, "Healthy", "admin"]);
    f.ksync("history web -o table").ok().says(&name);
    f.ksync("applications").ok().has_row(&["web", "Healthy"]);
    for command in ["repositories", "repo get repo"] {
        f.ksync(command).ok().has_row(&["repo", "Ready"]);
    }
}
