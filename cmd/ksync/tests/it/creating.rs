//! `ksync create app`, and `kubectl ksync`.

use ksync_testkit::programs::{Program, path_of};
use ksync_testkit::servers::{Reply, WebServer};

use crate::support::*;

fn create(f: &Fixture, rest: &str) -> String {
    format!("create app {rest} --shard {} --repo {} --repo-name shared", f.ns, f.git.url())
}

#[test]
fn one_command_deploys_into_a_new_namespace_and_a_rerun_changes_nothing() {
    let f = Fixture::new("create");
    let destination = format!("{}-shop", f.ns);
    f.clean_up(&format!("namespace/{destination}"));
    f.commit("Add", &[("apps/web/a.yaml", &config_map("a", "1")), ("api/b.yaml", &config_map("b", "1"))]);
    let command = create(&f, &format!("web --path ./apps/web/ --dest-namespace {destination}"));
    let value = || f.cluster.get(&destination, "configmap/a").unwrap()["data"]["value"].clone();
    f.ksync(&command).ok().says(&format!("Namespace/{destination} created")).notes("Approved").says("web is Healthy");
    assert_eq!(value(), "1");
    let account = f.user_of("web-deployer");
    f.kubectl(&format!("auth can-i create configmaps --as {account}")).says("no");

    f.ksync(&command).ok().never_says("created").never_says(" changed").says("web is Healthy");
    f.commit("Add more", &[("apps/web/c.yaml", &config_map("c", "1"))]);
    f.ksync(&command).exits(2).notes("needs approval");
    f.ksync(&format!("{command} --prune")).exits(2).notes("pass --update");
    f.ksync(&format!("{command} --prune --update --yes")).ok().has_row(&["Application/web", "changed"]);
    assert!(f.cluster.get(&destination, "configmap/c").is_some());

    f.ksync(&create(&f, "api --path api --automatic")).ok().has_row(&["Repository/shared", "unchanged"]);
    assert_eq!(f.value("b"), "1");
    let elsewhere = create(&f, "other").replace(&f.git.url(), &format!("{}/other", f.git.url()));
    f.ksync(&elsewhere).exits(2).notes("serves other Applications");
    assert_eq!(f.ns.get("serviceaccount/other-deployer"), None);
}

#[test]
fn each_obstacle_names_the_flag_that_removes_it() {
    let f = Fixture::new("obstacles");
    let backend = f.git.url();
    let server = WebServer::https(move |request| match request.header("authorization") {
        Some("Bearer right-token") => request.forward_to(&backend),
        _ => Reply::status(401),
    });
    let quota = "---\n{apiVersion: v1, kind: ResourceQuota, metadata: {name: quota}, spec: {hard: {pods: '9'}}}\n";
    f.git.git(["checkout", "-b", "release"]);
    f.commit("Add", &[("a.yaml", &(config_map("a", "git") + quota))]);
    f.git.git(["checkout", "main"]);
    f.ns.apply(&config_map("a", "by hand"));
    let folder = tempfile::tempdir().unwrap();
    let credential = |entry: &str, content: &str| {
        std::fs::write(folder.path().join(entry), content).unwrap();
        format!("--credential {entry}={}", folder.path().join(entry).display())
    };

    let mut command = format!("create app web --shard {} --repo {}/repo.git --revision release", f.ns, server.url());
    f.ksync(&command).exits(2).notes("pass --repo-name");
    command += &format!(" --repo-name private {}", credential("ca.crt", WebServer::authority()));
    f.ksync(&command).exits(1).says("AuthenticationFailed").notes("--credential");
    command += &format!(" {} --adopt", credential("bearerToken", "right-token\n"));
    f.ksync(&command).exits(1).says("resourcequotas").notes("--role cluster-admin").never_says("right-token");
    command += " --role cluster-admin";
    f.ksync(&command.replace(" --adopt", "")).exits(1).notes("with --adopt");
    f.ksync(&command).exits(2).notes("needs approval");
    assert_eq!(f.value("a"), "by hand");
    f.ksync(&format!("{command} --yes")).ok();
    assert_eq!(f.value("a"), "git");
    let base64_of_token = "cmlnaHQtdG9rZW4";
    f.ksync(&format!("{command} --dry-run")).ok().says("name: private-git").never_says(base64_of_token);
}

#[test]
fn what_cannot_be_made_leaves_nothing_behind() {
    let f = Fixture::without_controller("refused");
    f.app("theirs", json!({}));
    f.ksync(&create(&f, "theirs")).exits(2).notes("this command did not make it");
    f.ksync(&create(&f, "web --role amdin")).exits(2).notes("ClusterRole/amdin does not exist");
    f.ksync(&create(&f, "web --service-account nobody")).exits(2).notes("ServiceAccount/nobody");
    f.ns.apply(&secret("login", "1"));
    f.ksync(&create(&f, "web --secret login")).exits(2).notes("kubectl label secret login");
    let kinds = ["serviceaccounts", "rolebindings", "repositories", "applications"];
    f.grant_user("alice", json!([{"apiGroups": ["*"], "resources": kinds, "verbs": ["get", "create", "patch"]}]));
    f.ksync_as("alice", &create(&f, "web")).exits(2).notes("pass --service-account");
    assert_eq!((f.ns.get("serviceaccount/web-deployer"), f.ns.get("repository/shared")), (None, None));
    f.ksync_as("alice", &create(&f, "web --service-account deployer --no-sync")).ok().notes("`ksync sync web");
}

#[test]
fn a_dry_run_needs_no_cluster_and_prints_what_the_server_accepts() {
    let f = Fixture::without_controller("printed");
    let command = format!("create app web --repo git@example.com:team/Platform.git --shard {0} -n {0} --dry-run", f.ns);
    f.ns.apply(&ksync(&format!("{command} --values prod.yaml")).ok().stdout);
    assert_eq!(f.ns.get("application/web").unwrap()["spec"]["source"]["repositoryRef"]["name"], "platform");
    assert_eq!(
        ksync(&format!("{command} --cluster-wide -o json")).ok().json()["items"][1]["kind"],
        "ClusterRoleBinding"
    );
    ksync(&format!("{command} --path ../up")).exits(2).notes("not inside the repository");
    ksync("create app Web --repo x").exits(2).notes("lower-case");
    for login in ["me:hunter2", "hunter2"] {
        ksync(&format!("create app web --dry-run --repo https://{login}@example.com/a"))
            .exits(2)
            .notes("--credential")
            .never_says("hunter2");
    }
}

#[test]
fn as_a_plugin_of_kubectl_it_names_itself_so() {
    let f = Fixture::without_controller("plugin");
    f.app("web", json!({"suspend": true}));
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_ksync"), folder.path().join("kubectl-ksync")).unwrap();
    let kubectl = |args: &str| {
        let mut command = std::process::Command::new(path_of(Program::Kubectl));
        command.args(format!("ksync {args} -n {}", f.ns).split(' '));
        Run::of(command.env("PATH", folder.path()).env("KUBECONFIG", f.cluster.kubeconfig()))
    };
    kubectl("apps").ok().has_row(&["web"]);
    kubectl("create app --help").ok().says("Usage: kubectl ksync create app");
    kubectl("diagnose --help").ok().says("Usage: kubectl ksync diagnose");
    kubectl("sync web").exits(2).notes("`kubectl ksync resume web");
    kubectl("get other").exits(2).notes("`kubectl ksync apps -A`");
    f.ksync("sync web").exits(2).notes("`ksync resume web");
}

#[test]
fn a_cluster_wide_account_lives_apart_from_the_workloads_and_narrower_flags_take_its_rights_away() {
    let f = Fixture::new("create-wide");
    let (home, narrow) = (format!("{}-ksync", f.ns), create(&f, "web --path web --yes"));
    let wide = format!("{narrow} --role cluster-admin --cluster-wide");
    let binding = |namespace: &str| format!("clusterrolebinding/ksync:{namespace}:web");
    [format!("namespace/{home}"), binding(&home), binding(f.ns.name())].iter().for_each(|object| f.clean_up(object));
    let hook = annotated(&config_map("hook", "1"), json!({"helm.sh/hook": "pre-install"}));
    f.commit("Add", &[("web/a.yaml", &(config_map("a", "1") + &hook))]);
    f.ksync(&narrow).ok();
    let uids = || ["configmap/a", "configmap/hook"].map(|object| f.ns.get(object).unwrap()["metadata"]["uid"].take());
    let before = uids();

    // As release 0.1.0 has bound it.
    let (name, account) = (format!("ksync:{}:web", f.ns), format!("{}:web-deployer", f.ns));
    f.kubectl(&format!("create clusterrolebinding {name} --clusterrole cluster-admin --serviceaccount {account}")).ok();
    f.kubectl(&format!("annotate clusterrolebinding {name} sync.kuvryn.io/created-by=ksync")).ok();
    f.ksync("doctor").has_row(&["warning", "Accounts", &format!("{}/web", f.ns)]);

    f.ksync(&wide).exits(2).notes("pass --update");
    f.edit_app("web", json!({"suspend": true, "source": {"render": {"helm": {"values": {"size": "prod"}}}}}));
    f.ksync(&format!("{wide} --update")).exits(2).notes("spec.source.render.helm.values.size").notes("spec.suspend");
    f.edit_app("web", json!({"suspend": null, "source": {"render": null}}));
    f.ksync(&format!("{wide} --update")).ok().says(&format!("ServiceAccount/web-deployer in {home} created"));
    let gone = ["application/web", "serviceaccount/web-deployer", &binding(f.ns.name())];
    assert_eq!(gone.map(|object| f.ns.get(object)), [None, None, None]);

    f.ksync(&format!("{narrow} --update")).ok().has_row(&["ClusterRoleBinding", "deleted"]);
    assert_eq!((f.ns.get(&binding(&home)), f.cluster.get(&home, "application/web"), uids()), (None, None, before));
}
