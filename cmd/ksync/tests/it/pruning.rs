//! What is deleted, and above all what is not.

use crate::support::*;

fn pruning() -> Value {
    json!({"sync": {"automatic": true, "prune": true}})
}

fn everything() -> Value {
    json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}])
}

fn exists(f: &Fixture, object: &str) -> bool {
    f.ns.get(object).is_some_and(|live| live["metadata"]["deletionTimestamp"].is_null())
}

/// Objects that no path may delete, and their names.
fn keepers() -> (String, Vec<String>) {
    let markers = [
        json!({keys::PRUNE: "disabled"}),
        json!({"helm.sh/resource-policy": "keep"}),
        json!({"argocd.argoproj.io/sync-options": "Prune=false"}),
        json!({"argocd.argoproj.io/sync-options": "Delete=false"}),
        json!({"argocd.argoproj.io/sync-options": "Prune=confirm"}),
        json!({"argocd.argoproj.io/sync-options": "Delete=confirm"}),
        json!({"kustomize.toolkit.fluxcd.io/prune": "disabled"}),
    ];
    let (mut manifests, mut names) = (secret("token", "secret-value"), vec!["secret/token".to_owned()]);
    for (index, marker) in markers.into_iter().enumerate() {
        manifests += &annotated(&config_map(&format!("kept-{index}"), "1"), marker);
        names.push(format!("configmap/kept-{index}"));
    }
    (manifests, names)
}

#[test]
fn any_kind_is_pruned_in_reverse_order_also_after_a_restart() {
    let f = Fixture::new("prune");
    let group = format!("{}.example.com", f.ns);
    f.grant_cluster_wide("deployer", everything());
    f.clean_up(&format!("crd/widgets.{group}"));
    let late = annotated(&config_map("late", "1"), json!({keys::SYNC_WAVE: "1"}));
    let idle = deployment_with("idle", json!({"spec": {"replicas": 0}}), json!({}));
    let going = late + &widget(&format!("{group}/v1"), "one") + &idle + &config_map("early", "1");
    let staying = widget_definition(&group) + &config_map("stays", "1");
    f.deploy("web", pruning(), &[("web/stays.yaml", &staying), ("web/goes.yaml", &going)]);

    f.stop_controller();
    let commit = f.git.remove("web/goes.yaml").commit("Remove");
    let mut writes = f.writes();
    f.restart_controller("");
    f.wait_ready("web", &commit);
    let deletions = writes.read().into_iter().filter(|write| write.verb == "delete");
    assert_eq!(deletions.map(|write| write.name).collect::<Vec<_>>(), ["late", "one", "idle", "early"]);
    assert_eq!(f.wait_phase("web", &commit, Phase::Healthy).plan().summary.delete, 4);
    f.wait_app("web", "forgets the pruned kinds", |status| status.managed_kinds.len() == 2);
}

#[test]
fn protected_marked_and_foreign_objects_survive_a_prune() {
    let f = Fixture::new("keep");
    let (group, namespace) = (format!("{}.example.com", f.ns), format!("{}-extra", f.ns));
    f.grant_cluster_wide("deployer", everything());
    let cluster_wide = [format!("crd/widgets.{group}"), format!("namespace/{namespace}"), format!("pv/{}", f.ns)];
    cluster_wide.iter().for_each(|object| f.clean_up(object));
    let storage = format!(
        "---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: {namespace}}}}}\n\
         ---\n{{apiVersion: v1, kind: PersistentVolume, metadata: {{name: {ns}}}, spec: {{capacity: {{storage: 1Mi}}, \
         accessModes: [ReadWriteOnce], hostPath: {{path: /tmp}}, claimRef: {{namespace: {ns}, name: data}}}}}}\n\
         ---\n{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: data}}, spec: {{volumeName: {ns}, \
         accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1Mi}}}}}}}}\n",
        ns = f.ns
    );
    let (kept, mut names) = keepers();
    let going = kept + &storage + &widget_definition(&group) + &config_map("goes", "1") + &config_map("owned", "1");
    f.deploy("web", pruning(), &[("web/stays.yaml", &config_map("stays", "1")), ("web/goes.yaml", &going)]);
    let owner = &f.ns.get("configmap/stays").unwrap()["metadata"];
    let controller =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "stays", "uid": owner["uid"], "controller": true});
    f.ns.patch("configmap/owned", &json!({"metadata": {"ownerReferences": [controller]}}));
    f.ns.apply(&patched(&config_map("copycat", "1"), json!({"metadata": {"labels": owner["labels"]}})));
    names.extend(["configmap/owned", "configmap/copycat", "persistentvolumeclaim/data"].map(str::to_owned));

    f.wait_ready("web", &f.git.remove("web/goes.yaml").commit("Remove"));
    assert!(!exists(&f, "configmap/goes"));
    names.iter().for_each(|name| assert!(exists(&f, name), "{name} was deleted"));
    f.kubectl(&format!("get {}", cluster_wide.join(" "))).ok().never_says("Terminating");
    f.wait("each skip has its Event", || {
        let skipped = f.events("web", reason::PRUNE_SKIPPED);
        if skipped.len() == 13 { Ok(()) } else { Err(skipped.join("\n")) }
    });
}

#[test]
fn without_prune_a_leftover_stays_until_prune_is_switched_on() {
    let f = Fixture::new("leftover");
    f.deploy("web", json!({}), &[("web/a.yaml", &config_map("a", "1")), ("web/b.yaml", &config_map("b", "1"))]);
    f.wait_ready("web", &f.git.remove("web/b.yaml").commit("Remove"));
    assert!(exists(&f, "configmap/b"));
    f.edit_app("web", pruning());
    f.wait_gone("configmap/b");
}

#[test]
fn a_kind_that_cannot_be_listed_is_not_pruned_and_gives_a_warning() {
    let f = Fixture::new("unlisted");
    f.account("narrow");
    f.grant(
        "narrow",
        json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "create", "patch", "delete"]}]),
    );
    let spec = json!({"serviceAccountName": "narrow", "sync": {"prune": true}});
    f.deploy("web", spec, &[("web/a.yaml", &config_map("a", "1")), ("web/b.yaml", &config_map("b", "1"))]);
    f.wait_ready("web", &f.git.remove("web/b.yaml").commit("Remove"));
    assert_contains(&f.wait_event("web", reason::PRUNE_INVENTORY_INCOMPLETE), "cannot list resource \"configmaps\"");
    assert!(exists(&f, "configmap/b"));
}

#[test]
fn deleting_most_or_all_waits_for_approval_under_automatic_sync() {
    let f = Fixture::new("mass");
    let maps = |count: usize| (0..count).map(|index| config_map(&format!("map-{index}"), "1")).collect::<String>();
    f.deploy("web", pruning(), &[("web/all.yaml", &maps(10))]);
    for (left, warning) in [(4, "6 of its 10 objects"), (0, "everything")] {
        let commit = f.commit("Remove", &[("web/all.yaml", &maps(left))]);
        let waiting = f.wait_phase("web", &commit, Phase::AwaitingApproval);
        assert_contains(&waiting.plan().warnings[0], warning);
        assert!(exists(&f, &format!("configmap/map-{left}")));
        f.ksync(&format!("sync web --revision {}", waiting.name)).ok();
        assert!(!exists(&f, &format!("configmap/map-{left}")));
    }
}

#[test]
fn a_new_api_version_is_the_same_object() {
    let f = Fixture::new("version");
    let group = format!("{}.example.com", f.ns);
    f.grant_cluster_wide("deployer", everything());
    f.clean_up(&format!("crd/widgets.{group}"));
    let at = |version: &str| widget_definition(&group) + &widget(&format!("{group}/{version}"), "one");
    let uid = || f.kubectl(&format!("get widgets.{group} one -o jsonpath={{.metadata.uid}}")).ok().stdout;
    f.deploy("web", pruning(), &[("web/all.yaml", &at("v1"))]);
    let before = uid();
    f.wait_ready("web", &f.commit("Upgrade", &[("web/all.yaml", &at("v2"))]));
    assert_eq!(uid(), before);
}

#[test]
fn an_object_that_moves_to_another_application_is_not_deleted() {
    let f = Fixture::new("move");
    let moving = config_map("moving", "1");
    f.deploy("old", pruning(), &[("old/a.yaml", &config_map("a", "1")), ("old/moving.yaml", &moving)]);
    // Another Repository for the same remote, which would not notice the commit by itself.
    let commit = f.commit("Add new", &[("new/b.yaml", &config_map("b", "1"))]);
    f.repository("slow", json!({"pollInterval": "1h"}));
    f.app("new", json!({"source": {"repositoryRef": {"name": "slow"}}, "sync": {"automatic": true, "prune": true}}));
    f.wait_ready("new", &commit);
    let uid = f.ns.get("configmap/moving").unwrap()["metadata"]["uid"].clone();

    f.git.remove("old/moving.yaml");
    let commit = f.commit("Move", &[("new/moving.yaml", &moving)]);
    f.wait_ready("old", &commit);
    f.wait_ready("new", &commit);
    let metadata = f.ns.get("configmap/moving").unwrap()["metadata"].take();
    assert_eq!((&metadata["uid"], &metadata["labels"][keys::APPLICATION]), (&uid, &json!("new")));

    // Nobody can tell what a folder holds that does not parse.
    f.git.remove("new/moving.yaml");
    f.commit("Move back, with a typo", &[("old/moving.yaml", &format!("{moving}\n  oops: ["))]);
    f.ksync("refresh new");
    assert_contains(&f.wait_reason("new", "Ready", reason::AWAITING_APPROVAL), "does not render");
    f.commit("Unrelated", &[("README", "text")]);
    f.restart_controller("");
    f.ksync("refresh new");
    f.wait_reason("new", "Ready", reason::AWAITING_APPROVAL);
    assert!(exists(&f, "configmap/moving"));
}

#[test]
fn deleting_an_application_orphans_by_default() {
    let f = Fixture::new("orphan");
    f.deploy("web", pruning(), &[("web/a.yaml", &config_map("a", "1"))]);
    f.ns.delete("application/web");
    f.wait_gone("application/web");
    f.wait_polls(2);
    assert!(exists(&f, "configmap/a"));
}

#[test]
fn a_cascading_deletion_keeps_what_is_marked_and_says_what_it_is_stuck_on() {
    let f = Fixture::new("cascade");
    let (kept, names) = keepers();
    let held = patched(&config_map("held", "1"), json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    let spec = json!({"deletionPolicy": "DeleteManagedResources"});
    f.deploy("web", spec, &[("web/all.yaml", &(kept + &held + &config_map("plain", "1")))]);
    f.ns.delete("application/web");
    f.wait_app("web", "names the finalizer", |status| {
        Condition::find(&status.conditions, "Stalled").is_some_and(|stalled| {
            stalled.reason == reason::DELETION_BLOCKED
                && stalled.message.contains("ConfigMap/held to be deleted, which the finalizer example.com/hold")
        })
    });
    f.ns.patch("configmap/held", &json!({"metadata": {"finalizers": null}}));
    f.wait_gone("application/web");
    assert!(!exists(&f, "configmap/plain"));
    names.iter().for_each(|name| assert!(exists(&f, name), "{name} was deleted"));
}

#[test]
fn an_object_that_is_marked_as_skipped_is_still_in_git() {
    let f = Fixture::new("skipped");
    f.deploy("web", pruning(), &[("web/a.yaml", &config_map("a", "1")), ("web/b.yaml", &config_map("b", "1"))]);
    let skipped = annotated(&config_map("b", "2"), json!({"argocd.argoproj.io/hook": "Skip"}));
    f.wait_ready("web", &f.commit("Skip", &[("web/b.yaml", &skipped)]));
    assert_eq!(f.value("b"), "1");
}

#[test]
fn a_new_application_of_an_old_name_does_not_prune_the_orphans_unasked() {
    let f = Fixture::new("reborn");
    let commit =
        f.deploy("web", pruning(), &[("web/a.yaml", &config_map("a", "1")), ("other/b.yaml", &config_map("b", "1"))]);
    f.ns.delete("application/web");
    f.app("web", json!({"source": {"path": "other"}, "sync": {"automatic": true, "prune": true}}));
    assert_eq!(f.wait_phase("web", &commit, Phase::AwaitingApproval).plan().summary.delete, 1);
}

#[test]
fn a_deletion_that_lacks_a_right_says_so_and_orphan_lets_it_go() {
    let f = Fixture::new("no-delete");
    f.account("narrow");
    f.grant(
        "narrow",
        json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "list", "create", "patch"]}]),
    );
    let spec = json!({"serviceAccountName": "narrow", "deletionPolicy": "DeleteManagedResources"});
    f.deploy("web", spec, &[("web/a.yaml", &config_map("a", "1"))]);
    f.ns.delete("application/web");
    assert_contains(
        &f.wait_reason("web", "Stalled", reason::DELETION_BLOCKED),
        "cannot delete resource \"configmaps\"",
    );
    f.edit_app("web", json!({"deletionPolicy": "Orphan"}));
    f.wait_gone("application/web");
    assert!(exists(&f, "configmap/a"));
}

#[test]
fn a_broken_neighbour_holds_back_only_the_deletions() {
    let f = Fixture::new("broken-neighbour");
    f.deploy("neighbour", json!({}), &[("neighbour/a.yaml", &config_map("neighbour", "1"))]);
    f.deploy("web", pruning(), &[("web/a.yaml", &config_map("a", "1")), ("web/b.yaml", &config_map("b", "1"))]);
    f.git.remove("web/b.yaml");
    let files = [
        ("neighbour/broken.yaml", "kind: ["),
        ("web/a.yaml", &config_map("a", "2")),
        ("web/c.yaml", &config_map("c", "1")),
    ];
    f.wait_phase("web", &f.commit("Change", &files), Phase::Healthy);
    assert_contains(
        &f.wait_reason("web", "Ready", reason::AWAITING_APPROVAL),
        "ConfigMap/b left git, but may have moved",
    );
    assert_eq!([f.value("a"), f.value("b"), f.value("c")], ["2", "1", "1"]);

    f.ksync("rollback web").ok();
    assert_eq!([f.value("a"), f.value("b"), f.value("c")], ["1", "1", "1"]);
    f.git.remove("neighbour/broken.yaml").commit("Fix the neighbour");
    f.wait_gone("configmap/c");
}

#[test]
fn an_object_is_not_deleted_while_the_application_that_it_may_move_to_cannot_fetch() {
    let f = Fixture::new("move-unfetched");
    crate::sources_git::store_secret(&f, "login", keys::GIT_CREDENTIALS, json!({}));
    f.repository("second", json!({"git": {"auth": {"secretRef": {"name": "login"}}}}));
    f.deploy(
        "new",
        json!({"source": {"repositoryRef": {"name": "second"}}}),
        &[("new/a.yaml", &config_map("new", "1"))],
    );
    f.deploy(
        "old",
        pruning(),
        &[("old/a.yaml", &config_map("old", "1")), ("old/moving.yaml", &config_map("moving", "1"))],
    );
    let uid = || f.ns.get("configmap/moving").unwrap()["metadata"]["uid"].take();
    let before = uid();
    f.kubectl(&format!("label secret/login {}-", keys::GIT_CREDENTIALS)).ok();
    f.wait_repository("second", "fails", |status| status.state == ksync_api::RepositoryState::Failed);

    f.git.remove("old/moving.yaml");
    let commit = f.commit("Move", &[("new/moving.yaml", &config_map("moving", "1"))]);
    assert_contains(&f.wait_reason("old", "Ready", reason::AWAITING_APPROVAL), "new cannot fetch its source");
    f.kubectl(&format!("label secret/login {}=true", keys::GIT_CREDENTIALS)).ok();
    ["new", "old"].into_iter().for_each(|app| drop(f.wait_ready(app, &commit)));
    assert_eq!(uid(), before);
}

#[test]
fn an_application_that_may_not_write_an_object_cannot_keep_it_from_being_pruned() {
    let f = Fixture::new("squatter");
    f.deploy("web", pruning(), &[("web/a.yaml", &config_map("a", "1")), ("web/b.yaml", &config_map("b", "1"))]);
    f.account("stranger");
    f.commit("Squat", &[("same/b.yaml", &config_map("b", "1")), ("broken/a.yaml", "kind: [")]);
    for name in ["same", "broken"] {
        f.app(name, json!({"serviceAccountName": "stranger"}));
        f.wait_app(name, "is stalled", |status| Condition::find(&status.conditions, "Stalled").is_some());
    }
    f.wait_ready("web", &f.git.remove("web/b.yaml").commit("Remove"));
    assert!(!exists(&f, "configmap/b"));
}

#[test]
fn a_suspended_application_that_is_deleted_says_so_and_holds_no_other_prune() {
    let f = Fixture::new("suspended-deletion");
    f.deploy(
        "ending",
        json!({"deletionPolicy": "DeleteManagedResources"}),
        &[("ending/a.yaml", &config_map("ending", "1"))],
    );
    f.deploy("web", pruning(), &[("web/a.yaml", &config_map("a", "1")), ("web/b.yaml", &config_map("b", "1"))]);
    f.stop_controller();
    f.edit_app("ending", json!({"suspend": true}));
    f.ns.delete("application/ending");
    f.restart_with_empty_cache("");
    assert_contains(&f.wait_reason("ending", "Stalled", reason::DELETION_BLOCKED), "ksync resume ending");
    assert_eq!(f.status("ending").health.state, HealthState::Suspended);
    f.wait_ready("web", &f.git.remove("web/b.yaml").commit("Remove"));
    assert!(!exists(&f, "configmap/b") && exists(&f, "configmap/ending"));
}
