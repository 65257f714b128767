//! `ksync diagnose` and `ksync graph` on objects that no Application manages.

use crate::support::*;

fn needs_secret(name: &str) -> String {
    deployment_with(name, json!({}), json!({"envFrom": [{"secretRef": {"name": "db"}}]}))
}

const SERVICE: &str =
    "---\n{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}\n";

fn wait_cause(f: &Fixture<'_>, user: &str, target: &str, reason: &str) -> Value {
    eventually(&format!("{target} is diagnosed with {reason}"), || {
        let answer = f.ksync_as(user, &format!("diagnose {target} -o json")).json();
        if answer["causes"][0]["reason"] == reason { Ok(answer) } else { Err(answer.to_string()) }
    })
}

#[test]
fn any_object_or_a_whole_namespace_is_diagnosed_and_drawn_without_a_controller() {
    let f = Fixture::without_controller("diagnose");
    f.ns.apply(&(needs_secret("web") + SERVICE + &secret("db-main", "hunter2-hunter2")));
    wait_cause(&f, "admin", "deploy/web", "MissingSecret");

    let run = f.ksync("diagnose deployment/web").says("Deployment/web is Degraded").says("Did you mean \"db-main\"?");
    assert_eq!(run.has_row(&["└─ Secret/db", "MissingSecret"]).code, Some(1));
    f.ksync("diagnose web").notes("did you mean deployment/web?");
    let all = f.ksync("diagnose --all -o json").json();
    assert_eq!(all["causes"].as_array().unwrap().len(), 1, "{all}");
    assert_eq!(wait_cause(&f, "admin", "service/web", "MissingSecret")["causes"][0]["chain"][0]["kind"], "Service");

    f.ksync("graph deployment/web").ok().has_row(&["Secret/db", "MissingSecret"]).has_row(&["└─ Pod/web-"]);
    f.ksync("graph --all -o dot").ok().says("digraph").has_row(&["Secret/db\\nMissingSecret", "color=red"]);
    f.ksync("graph --all -o mermaid").ok().says("flowchart").has_row(&["Secret/db", ":::cause"]);
    let graph = f.ksync("graph service/web -o json").ok().json();
    assert_eq!(graph["edges"][0]["relation"], "selects");

    f.ns.apply(&secret("db", "hunter2-hunter2"));
    f.wait_object("deployment/web", "is available", |web| web["status"]["availableReplicas"] == 1);
    f.ksync("diagnose --all").ok().says("is Healthy");
    f.ksync("graph --all -o json").ok().says("\"Secret\"").never_says("hunter2").never_says("aHVudGVy");
}

#[test]
fn a_missing_secret_is_reported_beside_the_missing_class_of_a_claim() {
    let f = Fixture::without_controller("diagnose-both");
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, "storageClassName": "absent"});
    f.ns.apply(
        &json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": spec})
            .to_string(),
    );
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    f.ns.apply(&patched(&needs_secret("web"), json!({"spec": {"template": {"spec": {"volumes": volumes}}}})));
    eventually("both faults are named", || {
        let shown = f.ksync("diagnose deployment/web").stdout;
        if shown.contains("MissingSecret") && shown.contains("MissingStorageClass") { Ok(()) } else { Err(shown) }
    });
}

#[test]
fn a_crash_comes_with_its_last_output_as_plain_text() {
    let f = Fixture::without_controller("diagnose-logs");
    f.ns.apply(&job("migrate", r"printf 'no table \033[2Jusers\n'; exit 7", json!({})));
    let answer = wait_cause(&f, "admin", "job/migrate", "JobFailed");
    assert!(!answer["causes"].to_string().contains("no table"));
    f.ksync("diagnose job/migrate").says("code 7").has_row(&["log:", "no table"]).never_says("\u{1b}");
}

#[test]
fn what_the_caller_may_not_read_is_named_and_never_called_missing() {
    let f = Fixture::without_controller("diagnose-rights");
    f.ns.apply(&needs_secret("web"));
    wait_cause(&f, "admin", "deployment/web", "MissingSecret");
    let message = |answer: Value| answer["causes"][0]["message"].as_str().unwrap().to_owned();

    assert_eq!(f.ksync_as("alice", "diagnose --all").notes("nothing is visible").code, Some(2));

    f.grant_user("alice", json!([{"apiGroups": ["apps"], "resources": ["*"], "verbs": ["get", "list"]}]));
    let blind = message(wait_cause(&f, "alice", "deployment/web", "ReplicasUnavailable"));
    assert!(blind.ends_with("not visible: could not list Pods: forbidden"), "{blind}");

    f.grant_user("alice", json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]));
    let half_blind = message(wait_cause(&f, "alice", "deployment/web", "CreateContainerConfigError"));
    assert!(half_blind.ends_with("not visible: could not get Secret db: forbidden"), "{half_blind}");
    f.ksync_as("alice", "graph deployment/web").ok().has_row(&["Secret/db", "Unreadable"]).never_says("Missing");
}

#[test]
fn a_target_that_does_not_exist_is_an_error_and_not_good_news() {
    let f = Fixture::without_controller("diagnose-slips");
    f.ns.apply(SERVICE);
    for (args, note) in [
        ("diagnose service/wbe", "did you mean service/web?"),
        ("diagnose servise/web", "has no kind \"servise\""),
        ("diagnose web", "there is no Application web"),
        ("diagnose service/", "KIND/NAME"),
        ("diagnose web --all", "cannot be used with"),
        ("graph", "APP | KIND/NAME | --all"),
    ] {
        assert_eq!(f.ksync(args).notes(note).code, Some(2), "{args}");
    }
    let mut elsewhere = ksync_command("diagnose --all -n no-such-namespace");
    let run = Run::of(elsewhere.env("KUBECONFIG", f.cluster.kubeconfig()));
    assert_eq!(run.notes("there is no namespace no-such-namespace").code, Some(2));
}

#[test]
fn a_namespace_whose_pods_cannot_be_listed_is_not_called_healthy() {
    let f = Fixture::without_controller("diagnose-blind");
    f.ns.apply(&deployment_with("web", json!({"spec": {"replicas": 0}}), json!({})));
    f.wait_object("deployment/web", "has been seen", |web| web["status"]["observedGeneration"] == 1);
    f.grant_user("alice", json!([{"apiGroups": ["apps", "batch"], "resources": ["*"], "verbs": ["get", "list"]}]));
    f.ksync_as("alice", "diagnose --all").exits(1).says("is Unknown").says("could not list Pods");
    f.ksync("diagnose --all").ok().says("is Healthy");
}

#[test]
fn a_dump_gives_the_same_cause_and_what_it_lacks_is_not_missing() {
    let f = Fixture::without_controller("diagnose-dump");
    f.ns.apply(
        &(needs_secret("web") + &secret("other", "1") + &job("migrate", "echo no such table; exit 7", json!({}))),
    );
    wait_cause(&f, "admin", "deployment/web", "MissingSecret");
    wait_cause(&f, "admin", "job/migrate", "JobFailed");
    let folder = tempfile::tempdir().unwrap();
    let diagnose = |command: &str| {
        let file = folder.path().join("dump.txt");
        std::fs::write(&file, f.kubectl(command).ok().stdout).unwrap();
        f.ksync(&format!("diagnose -f {} --kubeconfig /absent", file.display()))
    };
    diagnose("get all,secrets,events -o yaml").exits(1).has_row(&["Secret/db", "MissingSecret"]);
    diagnose("get all -o json").exits(1).says("not in the dump").never_says("MissingSecret");
    diagnose(&format!("cluster-info dump --namespaces {}", f.ns)).exits(1).has_row(&["log:", "no such table"]);
    f.ns.apply(&SERVICE.replace("app: web", "app: webb"));
    let appended = folder.path().join("appended.yaml");
    std::fs::write(
        &appended,
        ["services", "deployments,pods"].map(|kinds| f.kubectl(&format!("get {kinds} -o yaml")).ok().stdout).concat(),
    )
    .unwrap();
    f.ksync(&format!("diagnose -f {} svc/web", appended.display())).ok().says("Deployment/web comes closest");
    diagnose("get pods").exits(2).notes("holds no Kubernetes objects");

    let provider = "{apiVersion: example.com/v1, kind: Provider, metadata: {name: cloud}, status: {phase: Failed}}";
    std::fs::write(&appended, provider).unwrap();
    ksync(&format!("diagnose -f {}", appended.display())).exits(1).says("Provider/cloud");
}

#[test]
fn a_warning_changes_neither_health_nor_the_exit_code() {
    let f = Fixture::new("diagnose-warning");
    let web = deployment_with("web", json!({}), json!({"env": [{"name": "DB_HOST", "value": "db"}]}));
    f.deploy("web", json!({}), &[("web/a.yaml", &web)]);
    for target in ["web", "--all"] {
        let run = f.ksync(&format!("diagnose {target}")).ok().says("is Healthy, with 1 warning");
        run.has_row(&["Service/db", "MissingService"]).says("not checked: real traffic");
    }
    assert_eq!(f.status("web").diagnosis, []);
    f.ns.apply(&SERVICE.replace("name: web", "name: db").replace("selector: {app: web}, ", ""));
    f.ksync("diagnose web").ok().never_says("warning");
    f.ksync("impact service/db").says("Deployment/web").says("calls db");
}

#[test]
fn the_log_of_a_deleted_hook_is_said_to_be_gone() {
    let f = Fixture::new("diagnose-hook");
    let marks = json!({"argocd.argoproj.io/hook": "PreSync", "argocd.argoproj.io/hook-delete-policy": "HookFailed"});
    let commit = f.commit("Add web", &[("web/a.yaml", &annotated(&job("migrate", "exit 7", json!({})), marks))]);
    f.app("web", automatic());
    f.wait_phase("web", &commit, Phase::Failed);
    f.wait("its Pod is gone", || f.ns.list("pods").is_empty().then_some(()).ok_or_else(String::new));
    f.ksync("diagnose web").exits(1).says("HookFailed").has_row(&["log:", "gone"]);
}
