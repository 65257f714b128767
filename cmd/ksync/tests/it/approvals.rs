//! Manual sync: a plan waits, a person reads it, and exactly that plan is applied.

use crate::support::*;

/// The manual Application `web`, whose first Revision waits. alice may approve.
fn waiting(name: &str) -> (Fixture<'static>, Rev) {
    waiting_with(name, json!({}))
}

/// For [`change_the_plan`], whose object would otherwise block the plan.
fn waiting_to_adopt(name: &str) -> (Fixture<'static>, Rev) {
    waiting_with(name, json!({"sync": {"conflictPolicy": "adopt"}}))
}

fn waiting_with(name: &str, spec: Value) -> (Fixture<'static>, Rev) {
    let f = Fixture::new(name);
    f.make_approver("alice");
    let commit = f.commit("Add settings", &[("web/a.yaml", &config_map("settings", "1"))]);
    f.wait_fetched(&commit);
    f.app("web", spec);
    let revision = f.wait_phase("web", &commit, Phase::AwaitingApproval);
    (f, revision)
}

fn propose(f: &Fixture, subject: &str, manifests: &str) -> Rev {
    f.wait_phase("web", &f.commit(subject, &[("web/a.yaml", manifests)]), Phase::AwaitingApproval)
}

/// Alters the plan with no commit: the ConfigMap to create now exists, and only lacks its value.
fn change_the_plan(f: &Fixture) {
    f.ns.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}");
}

#[test]
fn someone_who_cannot_edit_the_application_approves_and_history_says_who_and_when() {
    let (f, revision) = waiting("approve");
    let name = &revision.name;
    f.wait_app("web", "awaits approval", |status| status.sync.state == SyncState::AwaitingApproval);
    f.ksync_as("alice", "suspend web").exits(2).notes("cannot patch");
    f.ksync_as("alice", "plan web").ok().says("+ create ConfigMap/settings").says(&format!("--revision {name}"));
    f.ksync_as("alice", "plan web --exit-code").exits(1);
    f.ksync_as("alice", "sync web").exits(2).notes("no terminal").notes(&format!("--revision {name}"));
    assert_eq!(f.value("settings"), "");

    f.ksync_as("alice", &format!("sync web --revision {name}")).ok().says("web is Healthy");
    assert_eq!(f.value("settings"), "1");
    let approval = f.revisions("web").remove(0).status.approval.unwrap();
    assert_eq!((&*approval.approved_by, &approval.plan_digest), ("alice", &revision.plan().digest));
    let (commit, when) = (revision.spec.source.revision.as_ref().unwrap(), approval.approved_at.0.to_string());
    f.ksync_as("alice", "history web").ok().has_row(&[name, &commit[..8], "Healthy", "alice", &when, "Add settings"]);
    f.ksync_as("alice", "plan web --exit-code").ok().says("Nothing to change");
    f.ksync_as("alice", "sync web").ok().notes("No plan waits");
}

#[test]
fn someone_who_may_only_read_cannot_approve() {
    let (f, _) = waiting("reader");
    f.grant_user("bob", json!([{"apiGroups": [ksync_api::GROUP], "resources": ["*"], "verbs": ["get", "list"]}]));
    f.ksync_as("bob", "sync web --yes").exits(2).notes("`patch` on revisions");
    assert_eq!(f.revisions("web")[0].spec.approval, None);
}

#[test]
fn on_a_terminal_sync_shows_the_plan_and_asks() {
    let (f, _) = waiting("terminal");
    for no in ["", "n", "yesterday"] {
        let terminal = f.on_terminal("alice", "sync web");
        assert_contains(&terminal.wait_for("[y/N]"), "\u{1b}[32m+ create");
        terminal.answer(no).exits(1).says("Not approved");
    }
    assert_eq!(f.revisions("web")[0].spec.approval, None);

    let terminal = f.on_terminal("alice", "sync web");
    terminal.wait_for("[y/N]");
    terminal.answer("y").ok().says("as alice").says("web is Healthy");
    assert_eq!(f.value("settings"), "1");
}

#[test]
fn a_plan_that_changes_while_it_is_read_is_not_applied() {
    let (f, revision) = waiting_to_adopt("stale");
    let terminal = f.on_terminal("alice", "sync web");
    terminal.wait_for("[y/N]");
    change_the_plan(&f);
    terminal.answer("y").exits(1).says("changed after it was read, so nothing was applied");
    f.wait_event("web", reason::APPROVAL_STALE);
    assert_eq!(f.value("settings"), "");

    f.ksync(&format!("sync web --digest {}", revision.plan().digest)).exits(1).says("nothing was approved");
    let plan = f.ksync("plan web -o json").ok().json();
    assert_eq!((&plan["revision"], &plan["plan"]["summary"]["update"]), (&json!(revision.name), &json!(1)));
    f.ksync(&format!("sync web --digest {}", plan["plan"]["digest"].as_str().unwrap())).ok();
    assert_eq!(f.value("settings"), "1");
}

#[test]
fn an_approval_given_while_the_controller_is_down_is_checked_against_a_fresh_plan() {
    let (f, revision) = waiting_to_adopt("stale-restart");
    f.stop_controller();
    f.ksync_as("alice", "sync web --yes --no-wait").ok().notes("Approved");
    change_the_plan(&f);
    f.restart_controller("");
    f.wait_event("web", reason::APPROVAL_STALE);
    let replanned = f.wait_revision("web", "has a new plan", |now| now.plan().digest != revision.plan().digest);
    assert_eq!((replanned.status.phase, replanned.status.approval), (Phase::AwaitingApproval, None));
    assert_eq!(f.value("settings"), "");
}

#[test]
fn a_superseded_revision_cannot_be_approved() {
    let (f, old) = waiting("superseded");
    let terminal = f.on_terminal("alice", "sync web");
    terminal.wait_for("[y/N]");
    let new = propose(&f, "Change again", &config_map("settings", "2"));
    let notice = format!("{} was superseded by {}", old.name, new.name);
    terminal.answer("y").exits(1).says(&notice);
    f.ksync(&format!("sync web --revision {}", old.name)).exits(2).notes(&notice);
    f.ksync("sync web --revision web-000000000000").exits(2).notes("has no Revision");
    f.wait_polls(2);
    assert_eq!(f.value("settings"), "");
    f.ksync("history web").ok().has_row(&[&old.name, "Cancelled"]).has_row(&[&new.name, "AwaitingApproval"]);
}

#[test]
fn a_plan_shows_fields_and_lines_but_no_secret_and_no_escape_sequence() {
    let (f, _) = waiting("diff");
    let manifests = |line: &str, word: &str| {
        config_map("settings", word)
            + &config_map("script", &format!("a\nb\nc\n{line}\n"))
            + &secret("token", &format!("hunter-{line}"))
    };
    let first = propose(&f, "Add more", &manifests("old", "1"));
    f.ksync("sync web --yes").ok().never_says("hunter");
    propose(&f, "Clear \u{1b}[2J the screen", &manifests("new", "2\u{1b}[2J"));
    f.ksync("plan web")
        .ok()
        .says(r"~ data.value: 1 → 2\u{1b}[2J")
        .says("          c\n        - old\n        + new\n")
        .says("~ update Secret/token")
        .says("0 to create, 3 to update")
        .never_says("hunter");
    for args in ["plan web", "history web", "get web"] {
        let screen = f.on_terminal("alice", args).wait_for("the screen");
        assert!(!screen.contains("\u{1b}[2J"), "`ksync {args}` let an escape sequence through");
    }
    f.ksync("history web -o yaml")
        .ok()
        .says("kind: List")
        .never_says("managedFields")
        .never_says("hunter")
        .never_says("aHVudGVy");
    f.ksync(&format!("plan web --revision {}", first.name)).ok().says("+ create Secret/token");
}

#[test]
fn a_plan_behind_a_broken_commit_is_approved_only_by_name() {
    let (f, revision) = waiting("behind-broken");
    f.commit("Break", &[("web/a.yaml", "a: b: c")]);
    f.wait_reason("web", "Stalled", reason::INVALID_MANIFEST);
    f.ksync("sync web --yes").exits(1).says("web/a.yaml:1");
    assert_eq!(f.revisions("web")[0].spec.approval, None);
    f.ksync(&format!("sync web --revision {}", revision.name)).ok().says("InvalidManifest");
    assert_eq!(f.value("settings"), "1");
}

#[test]
fn a_plan_does_not_show_a_secret_value_that_has_been_withdrawn() {
    let f = Fixture::new("withdrawn");
    f.ns.apply(&secret("values", "{token: former-secret-value}"));
    let helm =
        json!({"source": {"render": {"helm": {"valuesFrom": [{"kind": "Secret", "name": "values", "key": "value"}]}}}});
    let template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {value: {{ .Values.token | default \"none\" }} }}";
    f.deploy(
        "web",
        helm,
        &[("web/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}"), ("web/templates/a.yaml", template)],
    );
    f.ns.apply(&secret("values", "{}"));
    f.wait_value("settings", "none");
    let stored = json!(f.revisions("web")).to_string();
    assert!(!stored.contains("former-secret-value"), "{stored}");
}

#[test]
fn a_hook_that_only_a_later_rollback_would_run_needs_approval() {
    let f = Fixture::new("dormant");
    f.deploy("web", json!({}), &[("web/a.yaml", &config_map("settings", "1"))]);
    f.edit_app("web", json!({"sync": {"automatic": false}}));
    for (script, verb) in [("echo one", "create"), ("echo two", "update")] {
        let hook = job("undo", script, json!({"metadata": {"annotations": {"helm.sh/hook": "pre-rollback"}}}));
        f.wait_phase("web", &f.commit("Add a hook", &[("web/hook.yaml", &hook)]), Phase::AwaitingApproval);
        let heading = format!("{verb} Job/undo  (hook, runs only in a rollback)");
        f.ksync("plan web --exit-code").exits(1).says(&heading).says(script).says("1 hook for later");
        f.ksync("sync web --yes").ok();
    }
    assert!(f.ns.get("job/undo").is_none());
}

#[test]
fn a_hook_replaces_a_strangers_object_only_after_a_plan_has_said_so() {
    let f = Fixture::new("hook-name");
    f.ns.apply(&config_map("taken", "precious"));
    let hook = annotated(&config_map("taken", "hook"), json!({keys::HOOK: "pre-sync"}));
    let commit = f.commit("Add", &[("web/hook.yaml", &hook)]);
    f.app("web", json!({"sync": {"automatic": true, "conflictPolicy": "adopt"}}));
    f.wait_phase("web", &commit, Phase::AwaitingApproval);
    f.ksync("plan web").says("REPLACE ConfigMap/taken").says("ksync did not create");
    assert_eq!(f.value("taken"), "precious");
    f.ksync("sync web --yes").ok();
    assert_eq!(f.value("taken"), "hook");
}

#[test]
fn a_forced_apply_takes_no_conflict_that_the_plan_did_not_show() {
    let f = Fixture::new("force-race");
    let settings = |one: &str, two: &str| patched(&config_map("settings", one), json!({"data": {"other": two}}));
    f.deploy("web", json!({"sync": {"conflictPolicy": "adopt"}}), &[("web/a.yaml", &settings("1", "1"))]);
    f.edit_app("web", json!({"sync": {"automatic": false}}));
    f.ns.patch("configmap/settings", &json!({"data": {"value": "shown"}}));
    let commit = f.commit("Change", &[("web/a.yaml", &settings("2", "1"))]);
    let plan = f.wait_phase("web", &commit, Phase::AwaitingApproval).plan().clone();
    assert_eq!(plan.resources[0].conflicts.len(), 1);

    // The edit comes after the plan was made, and no watch reports it.
    let flags = "--watch-check-interval 1h";
    let proxy = f.restart_controller_behind_proxy(flags);
    proxy.inject(&["/configmaps?", "watch=true"], ksync_testkit::Fault::Silence);
    // So that no watch is older than the fault.
    f.restart_controller(flags);
    f.wait("the watch is silenced", || (proxy.hits() > 0).then_some(()).ok_or_else(String::new));
    f.wait_polls(2);
    f.ns.patch("configmap/settings", &json!({"data": {"other": "hotfix"}}));
    f.ksync(&format!("sync web --digest {} --no-wait", plan.digest)).ok();
    f.wait_revision("web", "asks again", |revision| {
        revision.status.phase == Phase::AwaitingApproval && revision.plan().resources[0].conflicts.len() == 2
    });
    assert_eq!(f.ns.get("configmap/settings").unwrap()["data"], json!({"value": "shown", "other": "hotfix"}));
}
