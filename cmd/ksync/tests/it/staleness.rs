//! A status never reassures when it is stale.

use crate::support::*;

#[test]
fn a_dead_controller_is_noticed_without_leader_election() {
    let f = Fixture::new("dead");
    f.deploy("web", json!({}), &[("web/app.yaml", &config_map("a", "1"))]);
    let console = Console::start(f.command_as("admin", "console"));
    f.ksync("drift web").ok().says("No drift").never_says("warning");
    f.stop_controller();
    f.ns.delete("configmap/a");
    const STALE: &str = "the controller has not run since 20";
    for page in [String::new(), "repositories".to_owned(), format!("apps/{}/web", f.ns)] {
        eventually("the console says so", || {
            Some(console.get(&page)).filter(|page| page.contains(STALE)).ok_or_else(String::new)
        });
    }
    for command in ["drift web", "plan web", "sync web --yes"] {
        f.ksync(command).exits(2).notes(STALE);
    }
    f.ksync("wait web --timeout 0s").exits(1).says(STALE);
    f.ksync("diagnose web").exits(1).says("is Unknown").says(STALE);
    f.ksync("doctor web").exits(1).has_row(&["FAILED", "Leader", STALE]);
    for command in ["get web", "apps", "repos", "repo get repo"] {
        f.ksync(command).ok().notes(STALE);
    }

    f.restart_controller("");
    f.wait("the drift is reported", || {
        Some(f.ksync("drift web")).filter(|run| run.code != Some(2)).ok_or_else(String::new)
    })
    .exits(1);
}

#[test]
fn with_git_down_nothing_claims_to_match_git() {
    let f = Fixture::new("git-down");
    let commit = f.deploy("web", json!({}), &[("web/app.yaml", &config_map("a", "1"))]);
    f.git.set_down(true);
    let status = f.wait_app("web", "is Unknown", |status| status.sync.state == SyncState::Unknown);
    assert!(!status.is_ready() && status.health.state == HealthState::Healthy);
    const STALE: &str = "git has not been read since 20";
    for command in ["sync web --yes", "plan web", "diagnose web", "wait web --timeout 0s"] {
        f.ksync(command).exits(1).says(STALE);
    }
    f.ksync("drift web").ok().notes(STALE);
    f.ksync(&format!("wait web --commit {commit}")).ok().says(STALE);
    let console = Console::start(f.command_as("admin", "console"));
    let page = console.get(&format!("apps/{}/web", f.ns));
    assert!(page.contains(STALE) && !page.contains("matches git"), "{page}");
    f.git.set_down(false);
    f.ksync("wait web").ok().never_says("warning");
}

#[test]
fn a_suspended_application_is_still_diagnosed() {
    let f = Fixture::new("suspended-causes");
    f.deploy("web", json!({"sync": {"selfHeal": true}}), &[("web/app.yaml", &config_map("a", "1"))]);
    f.ksync("suspend web").ok();
    f.wait_reason("web", "Ready", reason::SUSPENDED);
    f.ksync("diagnose web").ok().says("is Suspended");
    f.ns.delete("configmap/a");
    let status = f.wait_app("web", "has a cause", |status| !status.diagnosis.is_empty());
    assert_eq!(status.health.state, HealthState::Suspended);
    f.ksync("diagnose web").exits(1).says("ConfigMap/a");
    f.ksync("drift web").exits(1).says("deleted ConfigMap/a");
    f.ksync("resume web").ok();
    f.wait_value("a", "1");
}

#[test]
fn a_failed_hook_is_not_called_healthy() {
    let f = Fixture::new("hook-headline");
    f.deploy("web", json!({}), &[("web/app.yaml", &config_map("a", "1"))]);
    let hook = job("check", "false", json!({"metadata": {"annotations": {"argocd.argoproj.io/hook": "PreSync"}}}));
    f.commit("Break", &[("web/app.yaml", &(config_map("a", "2") + &hook))]);
    f.wait_reason("web", "Stalled", reason::HOOK_FAILED);
    f.ksync("diagnose web").exits(1).never_says("is Healthy");
}
