//! An object that another Application wants is not deleted, wherever that Application is from.

use ksync_testkit::GitRepo;

use crate::support::*;

fn with_two_objects(name: &str) -> (Fixture<'static>, Value) {
    let f = Fixture::new(name);
    let files = [("web/stays.yaml", &*config_map("stays", "1")), ("web/moves.yaml", &config_map("moves", "1"))];
    f.deploy("web", json!({"sync": {"prune": true}}), &files);
    let uid = f.ns.get("configmap/moves").unwrap()["metadata"]["uid"].take();
    (f, uid)
}

#[track_caller]
fn assert_moved(f: &Fixture, uid: &Value) {
    let is_theirs = |object: &Value| object["metadata"]["labels"][keys::APPLICATION] == "other";
    assert_eq!(f.wait_object("configmap/moves", "has its new owner", is_theirs)["metadata"]["uid"], *uid);
}

#[test]
fn an_application_of_another_repository_counts_by_its_last_render_and_holds_nothing_else() {
    let (f, uid) = with_two_objects("move-remote");
    f.wait_ready("web", &f.commit("Add", &[("web/goes.yaml", &config_map("goes", "1"))]));
    let git = GitRepo::new();
    git.write("other/a.yaml", config_map("moves", "1")).commit("Take it");
    f.repository("elsewhere", json!({"git": {"url": git.url()}}));
    f.app("other", json!({"source": {"repositoryRef": {"name": "elsewhere"}}, "sync": {"automatic": true}}));
    f.wait_reason("other", "Ready", reason::SHARED_RESOURCE);

    git.set_down(true);
    f.restart_with_empty_cache("");
    ["web/moves.yaml", "web/goes.yaml"].into_iter().for_each(|file| _ = f.git.remove(file));
    f.wait_ready("web", &f.commit("Remove", &[]));
    assert_eq!(f.value("goes"), "");
    assert_moved(&f, &uid);
}

#[test]
fn another_name_for_the_same_server_is_the_same_repository() {
    let (f, uid) = with_two_objects("move-spelling");
    let commit = f.commit("Add", &[("other/a.yaml", &config_map("other", "1"))]);
    f.repository("alias", json!({"git": {"url": f.git.url().replace("127.0.0.1", "localhost")}, "pollInterval": "1h"}));
    f.app("other", json!({"source": {"repositoryRef": {"name": "alias"}}, "sync": {"automatic": true}}));
    ["web", "other"].into_iter().for_each(|name| drop(f.wait_ready(name, &commit)));
    f.git.remove("web/moves.yaml");
    f.commit("Move", &[("other/moves.yaml", &config_map("moves", "1"))]);
    assert_moved(&f, &uid);
}

#[test]
fn an_application_of_another_shard_gets_its_turn_before_anything_is_deleted() {
    let ((f, uid), theirs) = (with_two_objects("move-shard"), Fixture::new("move-shard-other"));
    let commit = f.commit("Add", &[("other/a.yaml", &config_map("other", "1"))]);
    theirs.make_admin("deployer", f.ns.name());
    theirs.ns.patch("repository/repo", &json!({"spec": {"git": {"url": f.git.url()}}}));
    theirs.app("other", json!({"destination": {"namespace": f.ns.name()}, "sync": {"automatic": true}}));
    theirs.wait_ready("other", &commit);

    theirs.stop_controller();
    f.git.remove("web/moves.yaml");
    let commit = f.commit("Move", &[("other/moves.yaml", &config_map("moves", "1"))]);
    assert_contains(&f.wait_reason("web", "Ready", reason::AWAITING_APPROVAL), "other has not said yet");
    theirs.restart_controller("");
    assert_moved(&f, &uid);
    f.wait_ready("web", &commit);
}
