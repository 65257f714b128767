//! `ksync plan --local`, `ksync plan --commit` and `ksync diff`.

use std::process::Command;

use ksync_testkit::Cluster;
use ksync_testkit::programs::{Program, path_of};

use crate::sources_git::store_secret;
use crate::support::*;

const CHART: (&str, &str) = ("web/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}");

/// Runs `ksync ARGS` at the root of the fixture's checkout.
fn run_as(f: &Fixture, user: &str, args: &str) -> Run {
    let mut command = f.command_as(user, args);
    command.env_remove("SOPS_AGE_KEY_FILE");
    Run::of(command.current_dir(f.git.path()))
}

fn run(f: &Fixture, args: &str) -> Run {
    run_as(f, "admin", args)
}

/// All rights on the kinds that these tests deploy, and reading of ksync's own.
fn empower(f: &Fixture, user: &str) {
    let deploy = json!({"apiGroups": ["", "apps", "batch"], "resources": ["*"], "verbs": ["*"]});
    f.grant_user(
        user,
        json!([deploy, {"apiGroups": [ksync_api::GROUP], "resources": ["*"], "verbs": ["get", "list"]}]),
    );
}

/// Commits the working tree, and checks that the controller plans what `local` has shown.
#[track_caller]
fn assert_controller_agrees(f: &Fixture, app: &str, local: &Value) -> String {
    let commit = f.commit("Change", &[]);
    let revision =
        f.wait_revision(app, "is planned", |revision| revision.is_of(&commit) && revision.status.plan.is_some());
    for part in ["summary", "resources", "predictions", "warnings"] {
        assert_eq!(json!(revision.plan())[part], local["plan"][part], "{part}");
    }
    commit
}

#[test]
fn a_local_plan_is_the_controllers_and_writes_nothing() {
    let f = Fixture::new("preview");
    let ignored = json!([{"name": "tuned", "paths": ["data.value"]}]);
    let before = config_map("changed", "1") + &config_map("gone", "1") + &config_map("tuned", "1");
    let before = before + &secret("login", "first-password") + &config_map("url", "db://first-password");
    f.deploy("web", json!({"sync": {"prune": true, "ignoreFields": ignored}}), &[("web/all.yaml", &before)]);
    f.edit_app("web", json!({"sync": {"automatic": false}}));
    empower(&f, "alice");
    run_as(&f, "alice", "plan web --local . --exit-code").ok().says("0 to update, 0 to delete, 5 unchanged");

    let hook = job("migrate", "true", json!({"metadata": {"annotations": {keys::HOOK: "pre-sync"}}}));
    let after = config_map("changed", "2") + &config_map("new", "1") + &config_map("tuned", "2") + &hook;
    f.git.write("web/all.yaml", after + &secret("login", "second-password") + &config_map("url", "none"));
    let mut audit = f.cluster.audit();
    let local = run_as(&f, "alice", "plan web --local . -o json").ok().never_says("-password").json();
    assert_eq!(
        local["plan"]["summary"],
        json!({"create": 2, "update": 3, "delete": 1, "unchanged": 1, "truncated": false})
    );
    assert_eq!(run_as(&f, "alice", "plan web --local web -o json").ok().json(), local);
    let comment = run_as(&f, "alice", "plan web --local . --exit-code -o markdown").exits(1).never_says("-password");
    comment.says("### ksync plan for `web`: destroys 1 object").says("- DELETE ConfigMap/gone");
    run_as(&f, "alice", "plan web --local . --exit-code=faults").ok().says("~ data.value: 1 → 2");

    let mut requests = audit.read();
    requests.retain(|request| request.user == "alice" && request.namespace == f.ns.name());
    let changes: Vec<_> = requests.iter().filter(|request| !["get", "list"].contains(&&*request.verb)).collect();
    assert!(changes.iter().all(|request| request.dry_run && request.impersonated_user.is_none()), "{changes:#?}");
    for verb in ["patch", "create", "delete"] {
        assert!(changes.iter().any(|request| request.verb == verb), "no dry run of a {verb}");
    }
    assert_controller_agrees(&f, "web", &local);
    f.ksync("plan web -o markdown").ok().says("- DELETE ConfigMap/gone");
}

#[test]
fn a_folder_is_planned_without_an_application() {
    let f = Fixture::new("preview-folder");
    f.deploy("web", json!({}), &[("web/a.yaml", &config_map("managed", "1"))]);
    f.ns.apply(&config_map("by-hand", "1"));
    f.git.write("web/b.yaml", config_map("by-hand", "1"));
    run(&f, "plan --local web --exit-code").ok().says("2 unchanged").says("`ksync plan web -n ");

    f.git.write("web/b.yaml", config_map("by-hand", "2") + &config_map("new", "1"));
    let answer = run(&f, "plan --local web -o json").ok().never_says(keys::APPLICATION).json();
    assert_eq!((&answer["plan"]["summary"]["update"], &answer["plan"]["summary"]["create"]), (&json!(1), &json!(1)));
    run(&f, "plan --local web --conflict-policy fail").exits(1).says("! BLOCKED ConfigMap/by-hand");
    run_as(&f, "bob", "plan --local web").exits(2).notes("you may not check").never_says("service account");

    f.git.write("chart/Chart.yaml", CHART.1).write("mine.yaml", "size: large");
    let found = r#"{{ .Release.Name }} {{ .Values.size }} {{ (lookup `v1` `ConfigMap` .Release.Namespace `by-hand`).data.value }}"#;
    f.git.write("chart/templates/a.yaml", config_map("a", found));
    run(&f, "plan --local chart -f mine.yaml").ok().says("+ data.value: chart large 1");
    assert_eq!((f.value("by-hand"), f.value("new")), ("1".to_owned(), String::new()));
}

#[test]
fn bad_files_are_bad_news_and_bad_arguments_are_errors() {
    let f = Fixture::without_controller("preview-bad");
    f.commit("Add", &[("web/a.yaml", &config_map("a", "1"))]);
    f.app("web", json!({}));
    f.git.write("web/a.yaml", "kind: ConfigMap\n  bad: [");
    let answer = run(&f, "plan web --local . -o json").exits(1).says("web/a.yaml:2").json();
    assert_eq!((&answer["failure"]["reason"], &answer["plan"]), (&json!(reason::INVALID_MANIFEST), &Value::Null));
    run(&f, "plan web --local . -o markdown").exits(1).says("failed").says("web/a.yaml:2");
    run(&f, "plan web --local . --commit HEAD").ok().says("+ create ConfigMap/a");
    f.git.remove("web");
    run(&f, "plan web --local .").exits(1).says(reason::PATH_NOT_FOUND);
    for (args, note) in [
        ("plan", "<APP>"),
        ("plan --commit main", "<APP>"),
        ("plan web --local . -f values.yaml", "cannot be used with"),
        ("plan web --local nowhere", "cannot read nowhere"),
        ("plan wbe --local .", "did you mean web?"),
        ("plan web --commit nope", "has no branch, tag or commit \"nope\""),
        ("plan web --local . --commit nope", "has no branch, tag or commit \"nope\""),
        ("diff web web-0123 main", "ksync history web"),
    ] {
        run(&f, args).exits(2).notes(note);
    }
}

#[test]
fn a_branch_is_planned_and_revisions_are_compared() {
    let f = Fixture::new("preview-commit");
    let state = |value: &str| config_map("a", value) + &secret("login", &format!("password-{value}"));
    let first =
        f.deploy("web", json!({"sync": {"prune": true}}), &[("web/a.yaml", &(state("1") + &config_map("b", "1")))]);
    // The server shows HEAD as its default branch, so the Repository must name one while another is checked out.
    f.ns.patch("repository/repo", &json!({"spec": {"git": {"revision": "main"}}}));
    f.wait_polls(2);
    f.git.git(["checkout", "-b", "topic"]);
    let second = f.commit("Try something", &[("web/a.yaml", &(state("2") + &config_map("c", "1")))]);
    f.git.git(["checkout", "main"]);
    let plan = f.ksync("plan web --commit topic").ok().says("\"Try something\"").never_says("password-");
    plan.says("- DELETE ConfigMap/b").says("~ data.value: 1 → 2");
    assert_eq!(f.ksync(&format!("plan web --commit {second} -o json")).ok().json()["commit"], *second);
    f.ksync("plan web --commit main --exit-code").ok();
    assert_eq!(f.revisions("web").len(), 1);

    f.git.git(["merge", "topic"]);
    f.wait_ready("web", &second);
    let (old, new) = (&f.revisions("web")[0].name, &f.revisions("web")[1].name);
    let diff = f.ksync(&format!("diff web {old} {new} --exit-code")).exits(1).never_says("password-");
    let diff = diff.says("~ data.value: 1 → 2").says("- removed ConfigMap/b").says("+ added ConfigMap/c");
    diff.says("(secret value changes)").says("1 added, 2 changed, 1 removed, 0 the same.");
    let back = run(&f, &format!("diff web HEAD {} --local . -o json", &first[..8])).ok().json();
    assert_eq!(
        (&back["to"]["revision"], &back["diff"]["resources"][0]["changes"][0]["after"]),
        (&json!(old), &json!("1"))
    );
    f.ksync(&format!("diff web {new} topic --exit-code")).ok();
}

#[test]
fn an_unchanged_chart_has_no_hooks_and_no_new_random_values() {
    let f = Fixture::new("preview-chart");
    f.ns.apply(&secret("values", "token: from-the-cluster"));
    let hook = annotated(&config_map("hook", "1"), json!({"helm.sh/hook": "pre-upgrade"}));
    let all = secret("login", "p{{ randAlphaNum 20 }}") + &config_map("a", "{{ .Values.token }}") + &hook;
    let helm = json!({"valuesFrom": [{"kind": "Secret", "name": "values", "key": "value"}]});
    f.deploy("web", json!({"source": {"render": {"helm": helm}}}), &[CHART, ("web/templates/a.yaml", &all)]);
    f.edit_app("web", json!({"sync": {"automatic": false}}));
    empower(&f, "alice");
    f.git.write("README.md", "Unrelated");
    for user in ["admin", "alice"] {
        run_as(&f, user, "plan web --local . --exit-code").ok();
    }
    f.kubectl("delete configmap a").ok();
    assert_eq!(run(&f, "plan web --local . -o json").ok().never_says("from-the-cluster").json()["drift"], true);

    f.git.write("web/templates/b.yaml", config_map("b", "1"));
    let local = run(&f, "plan web --local . -o json").ok().never_says("random content").says("\"hook\"").json();
    let second = assert_controller_agrees(&f, "web", &local);
    f.ksync("plan web").ok();
    run(&f, &format!("diff web HEAD~1 {second} --local .")).ok().says("1 added, 0 changed");
}

#[test]
fn an_object_that_moves_is_not_pruned_and_one_that_stays_is_not_taken() {
    let f = Fixture::new("preview-move");
    let pruning = json!({"sync": {"prune": true}});
    f.deploy("web", pruning.clone(), &[("web/a.yaml", &config_map("a", "1")), ("web/b.yaml", &config_map("b", "1"))]);
    f.deploy("db", pruning, &[("db/c.yaml", &config_map("c", "1"))]);
    f.git.write("db/b.yaml", config_map("b", "1"));
    run(&f, "plan db --local .").exits(1).says(reason::SHARED_RESOURCE);
    f.git.remove("web/b.yaml");
    run(&f, "plan db --local .").ok().says("taken over from Application");
    run(&f, "plan web --local .").ok().says("it moves to Application").never_says("DELETE");
    f.git.remove("db/b.yaml");
    run(&f, "plan web --local .").ok().says("- DELETE ConfigMap/b");
}

#[test]
fn an_object_that_an_application_of_another_branch_wants_is_not_pruned() {
    let f = Fixture::new("preview-branches");
    let files = [("web/a.yaml", &*config_map("a", "1")), ("web/b.yaml", &config_map("b", "1"))];
    f.deploy("web", json!({"sync": {"prune": true}}), &files);
    f.stop_controller();
    let pinned = f.commit("Want b", &[("db/b.yaml", &config_map("b", "1"))]);
    f.app("db", json!({"source": {"revision": pinned}}));
    f.git.remove("web/b.yaml").remove("db/b.yaml");
    run(&f, "plan web --local .").ok().says("it moves to Application").never_says("DELETE");
}

#[test]
fn settings_that_come_from_git_are_read_from_the_planned_files() {
    let f = Fixture::new("preview-settings");
    let definition = |spec: &str| format!("metadata: {{name: web}}\nspec: {spec}\n");
    let policy = json!({"applicationServiceAccountName": "deployer", "applicationPolicy": {"allowAutomatic": true}});
    f.ns.patch("repository/repo", &json!({"spec": policy}));
    let first = definition("{source: {path: web}, sync: {automatic: true}}");
    f.wait_ready("web", &f.commit("Add", &[(".ksync.yaml", &first), ("web/a.yaml", &config_map("a", "1"))]));
    f.git.write(".ksync.yaml", definition("{source: {path: next}}")).write("next/a.yaml", config_map("a", "2"));
    run(&f, "plan web --local .").ok().says("~ data.value: 1 → 2");
    f.git.write(".ksync.yaml", definition("{source: {path: web}, sync: {prune: true}}"));
    run(&f, "plan web --local .").exits(1).says(".ksync.yaml:2").says("allowPrune");
}

#[test]
fn live_values_are_hidden_while_the_deployed_secrets_are_unknown() {
    let f = Fixture::new("preview-hidden");
    let before = secret("login", "first-password") + &config_map("url", "db://first-password");
    f.deploy("web", json!({}), &[("web/a.yaml", &before)]);
    f.stop_controller();
    store_secret(&f, "git", keys::GIT_CREDENTIALS, json!({}));
    f.ns.patch("repository/repo", &json!({"spec": {"git": {"auth": {"secretRef": {"name": "git"}}}}}));
    let own = json!({"apiGroups": [ksync_api::GROUP], "resources": ["*"], "verbs": ["get", "list"]});
    f.grant_user("bob", json!([own, {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]}]));
    let copy = tempfile::tempdir().unwrap();
    std::fs::write(copy.path().join("a.yaml"), config_map("url", "none")).unwrap();
    let plan = run_as(&f, "bob", &format!("plan web --local {}", copy.path().display())).ok();
    plan.notes("stands in for web").says("live values are hidden").never_says("first-password");
    run_as(&f, "bob", "plan web --commit main").exits(2).notes("--local PATH reads commits from a checkout");
}

#[test]
fn encrypted_files_are_read_with_the_applications_keys_or_the_callers() {
    let f = Fixture::without_controller("preview-sops");
    let key = Run::of(&mut Command::new(path_of(Program::AgeKeygen))).ok().stdout;
    let recipient = key.lines().find_map(|line| line.strip_prefix("# public key: ")).unwrap();
    f.git.write("web/a.yaml", config_map("a", "canary-sops")).write("mine.txt", &key);
    let mut sops = Command::new(path_of(Program::Sops));
    sops.args(["--encrypt", "--in-place", "--encrypted-regex=^data$", "--age", recipient]);
    Run::of(sops.arg(f.git.path().join("web/a.yaml"))).ok();
    f.app("web", json!({"decryption": {"provider": "sops", "secretRef": {"name": "keys"}}}));
    run(&f, "plan web --local .").exits(2).notes("no Secret keys");
    for args in ["plan web --local . --age-key-file mine.txt", "plan --local web --age-key-file mine.txt"] {
        run(&f, args).ok().says("+ data.value: [redacted]").never_says("canary");
    }
    store_secret(&f, "keys", keys::DECRYPTION_KEY, json!({"team.agekey": key}));
    run(&f, "plan web --local . -o markdown").ok().says("data.value: [redacted]").never_says("canary");
}

#[test]
fn a_values_file_on_the_command_line_has_lines_if_it_is_in_the_repository() {
    let f = Fixture::new("preview-values");
    let template = deployment_with("api", json!({}), json!({"envFrom": [{"secretRef": {"name": "NAME"}}]}));
    f.git.write(CHART.0, CHART.1).write("web/templates/api.yaml", template.replace("NAME", "{{ .Values.db }}"));
    f.git.write("prod.yaml", "size: large\ndb: absent\n").commit("Add production");
    run(&f, "plan --local web -f prod.yaml").ok().says("origin: prod.yaml:2").says("\"Add production\"");

    let elsewhere = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&elsewhere, "db: other").unwrap();
    let args = format!("plan --local web -f prod.yaml -f {}", elsewhere.path().display());
    run(&f, &args).ok().says("Secret/other").says("origin: web/templates/api.yaml");
}

#[test]
fn the_commit_that_wrote_a_sound_reference_is_not_blamed_when_its_target_goes() {
    let f = Fixture::new("preview-bystander");
    let api = deployment_with("api", json!({}), json!({"envFrom": [{"configMapRef": {"name": "settings"}}]}));
    let files = [("web/api.yaml", &*api), ("web/settings.yaml", &config_map("settings", "1"))];
    f.deploy("web", json!({"sync": {"prune": true}}), &files);
    f.git.remove("web/settings.yaml");
    for manifest in [api.clone(), api.replace("86400", "86401")] {
        f.git.write("web/api.yaml", manifest);
        let answer = run(&f, "plan web --local . -o json").ok().json();
        let origin = &answer["plan"]["predictions"][0]["origin"];
        assert!(origin["path"] == "web/api.yaml" && origin["line"].is_u64() && origin["commit"].is_null(), "{answer}");
    }
}

#[test]
fn a_subject_that_quotes_a_secret_is_shown_without_it() {
    let f = Fixture::new("preview-subject");
    let first = f.deploy("web", json!({}), &[("web/a.yaml", &secret("login", "first-password"))]);
    let second = f.commit("Use second-password", &[("web/a.yaml", &secret("login", "second-password"))]);
    f.wait_ready("web", &second);
    for args in ["history web", "plan web --commit main -o markdown", &format!("diff web {first} main")] {
        run(&f, args).ok().says("Use [redacted]").never_says("second-password");
    }
}

#[test]
fn a_fault_and_a_refusal_are_caught_with_their_lines() {
    let f = Fixture::new("preview-faults");
    let api = |container| deployment_with("api", json!({"spec": {"replicas": 1}}), container);
    f.deploy("web", json!({}), &[("web/api.yaml", &api(json!({})))]);
    let place = |manifest: &str, word: &str| {
        format!("web/api.yaml:{}", manifest.lines().position(|line| line.contains(word)).unwrap() + 1)
    };
    let needy = api(json!({"envFrom": [{"secretRef": {"name": "absent"}}]}));
    f.git.write("web/api.yaml", &needy);
    for args in ["plan web --local .", "plan --local web", "plan web --local . -o markdown"] {
        run(&f, &format!("{args} --exit-code=faults")).exits(1).says("MissingSecret").says(&place(&needy, "absent"));
    }
    f.stop_controller();
    let commit = f.commit("Need a Secret", &[]);
    for args in ["plan web --local . -o json", "plan web --commit main -o json"] {
        assert_eq!(run(&f, args).ok().json()["plan"]["predictions"][0]["origin"]["commit"], *commit, "{args}");
    }
    f.edit_app("web", json!({"sync": {"preflight": "skip"}}));
    run(&f, "plan web --local . --exit-code=faults").ok();

    let mistyped = api(json!({"imagePulPolicy": "Never"}));
    f.git.write("web/api.yaml", &mistyped);
    for args in ["plan web --local .", "plan web --local . -o markdown"] {
        run(&f, args).exits(1).says(reason::APPLY_REFUSED).says(&place(&mistyped, "imagePulPolicy"));
    }
}

#[test]
fn a_cluster_without_ksync_is_planned_by_an_account_that_the_documented_policy_keeps_from_writing() {
    const PLANNER: &str = "system:serviceaccount:shop:planner";
    let manual = include_str!("../../../../docs/guides/pull-requests.md");
    let policy =
        manual.split("```").filter_map(|block| block.strip_prefix("yaml")).find(|block| block.contains(PLANNER));
    let (cluster, folder) = (Cluster::start().unwrap(), tempfile::tempdir().unwrap());
    cluster.apply(policy.unwrap());
    let kubectl = |args: &str| Run::of(cluster.kubectl().args(args.split_whitespace()));
    kubectl(&format!("create clusterrolebinding planner --clusterrole=cluster-admin --user={PLANNER}")).ok();
    eventually("the account has its rights, and the policy is in force", || {
        let write = kubectl(&format!("create configmap probe -n default --as {PLANNER}"));
        if write.stderr.contains("may only make dry runs") {
            return Ok(());
        }
        kubectl("delete configmap probe -n default");
        Err(write.stderr)
    });

    std::fs::write(folder.path().join("a.yaml"), config_map("a", "1") + &deployment("api")).unwrap();
    let plan = |app: &str| {
        let args = format!("plan {app} --local {} -n default --as {PLANNER}", folder.path().display());
        Run::of(ksync_command(&args).env("KUBECONFIG", cluster.kubeconfig()))
    };
    let mut audit = cluster.audit();
    plan("").ok().says("Plan: 2 to create");
    plan("web").exits(2).notes("needs no installation");
    let requests: Vec<_> = audit.read().into_iter().filter(|request| request.impersonated_user.is_some()).collect();
    assert!(requests.iter().any(|request| request.dry_run), "{requests:#?}");
    assert!(!requests.iter().any(|request| request.is_write()), "{requests:#?}");
}
