//! With pruning off, what git has removed is listed, and is out of sync unless it is kept on purpose.

use crate::support::*;

#[test]
fn a_leftover_is_out_of_sync_blocks_nobody_and_is_pruned_on_request() {
    let f = Fixture::new("leftovers");
    let old = config_map("old", "1") + &secret("kept", "1");
    f.deploy("web", json!({}), &[("web/a.yaml", &config_map("a", "1")), ("web/old.yaml", &old)]);
    f.git.remove("web/old.yaml");
    let commit = f.deploy("after", json!({"dependsOn": [{"name": "web"}]}), &[("after/a.yaml", &config_map("b", "1"))]);
    assert_eq!(f.wait_ready("web", &commit).sync.state, SyncState::OutOfSync);
    assert_contains(&f.wait_event("web", reason::PLAN_WARNING), "no longer in git");
    f.ksync("get web").ok().has_row(&["ConfigMap/old", "left over"]).has_row(&["Secret/kept", "kept, because"]);
    f.ksync("plan web --exit-code").exits(1).says("ConfigMap/old");
    f.ksync(&format!("wait web --commit {commit}")).ok().never_says("Synced").says("OutOfSync");
    f.ksync("sync web --yes").ok();

    let refused = f.ksync("sync web --prune").exits(2).notes("- DELETE ConfigMap/old").stderr;
    let digest = &refused.split_once("--prune --digest ").unwrap().1[..64];
    f.ksync("sync web --prune --digest abc").exits(2).notes("another digest");
    assert_eq!((f.wait_ready("web", &commit).prunable().count(), &*f.value("old")), (1, "1"));
    f.ksync(&format!("sync web --prune --digest {digest}")).ok().notes("- DELETE ConfigMap/old");
    let status = f.wait_app("web", "is Synced", |status| status.sync.state == SyncState::Synced);
    assert_eq!((status.leftovers.len(), &*f.value("old"), &*f.secret_value("kept")), (1, "", "1"));
    f.ksync("plan web --exit-code").ok().says("Secret/kept");

    f.git.remove("after/a.yaml");
    f.wait_ready("after", &f.commit("Replace", &[("after/c.yaml", &config_map("c", "1"))]));
    assert_eq!(f.value("b"), "1");
}
