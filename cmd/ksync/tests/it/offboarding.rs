//! `ksync delete app`, and taking over from Helm.

use ksync_testkit::programs::{Program, path_of};

use crate::support::*;

fn create(f: &Fixture, rest: &str) -> Run {
    f.ksync(&format!("create app {rest} --shard {} --repo {} --repo-name shared", f.ns, f.git.url()))
}

#[test]
fn deleting_shows_what_stays_and_takes_the_account_along() {
    let f = Fixture::new("delete-app");
    f.commit(
        "Add",
        &[("web/a.yaml", &config_map("a", "1")), ("api/b.yaml", &(config_map("b", "1") + &secret("c", "1")))],
    );
    create(&f, "web --path web").ok();
    create(&f, "api --path api").ok();
    f.edit_app("api", json!({"deletionPolicy": "DeleteManagedResources"}));
    f.wait_object("application/api", "has its finalizer", |api| api["metadata"]["finalizers"].is_array());

    f.ksync("delete app wbe").exits(2).notes("did you mean web?");
    f.ksync("delete app web").exits(2).notes("--yes");
    let shown = f.ksync("delete app api --dry-run").ok().stdout;
    let (goes, stays) = shown.split_once("Stays:").unwrap();
    ["ConfigMap/b", "ServiceAccount/api-deployer", "RoleBinding/ksync:"]
        .iter()
        .for_each(|one| assert_contains(goes, one));
    ["Secret/c", "Repository/shared"].iter().for_each(|one| assert_contains(stays, one));
    assert_eq!(f.ns.list("applications").len(), 2);

    for app in ["web", "api"] {
        f.ksync(&format!("delete app {app} --yes")).ok();
        assert_eq!(f.ns.get(&format!("serviceaccount/{app}-deployer")), None);
        assert_eq!(f.ns.get(&format!("rolebinding/ksync:{}:{app}", f.ns)), None);
    }
    assert_eq!([f.value("a"), f.value("b"), f.secret_value("c")], ["1", "", "1"]);
    f.ksync("history web").ok().notes("web has been deleted").has_row(&["Healthy", "Add"]);
}

#[test]
fn adopting_finds_the_helm_release_and_deploys_no_second_copy() {
    let f = Fixture::new("adopt-release");
    let template = config_map("NAME", "1").replace("NAME", "'{{ .Release.Name }}'");
    f.commit(
        "Add",
        &[("web/Chart.yaml", "apiVersion: v2\nname: demo\nversion: 1.0.0\n"), ("web/templates/a.yaml", &template)],
    );
    let mut helm = std::process::Command::new(path_of(Program::Helm));
    helm.args(["install", "shop-prod", "-n", f.ns.name()]).arg(f.git.path().join("web"));
    Run::of(helm.env("KUBECONFIG", f.cluster.kubeconfig())).ok();
    let uid = f.uid("configmap/shop-prod");

    create(&f, "web --path web --adopt --yes").exits(2).notes("second copy").notes("--release-name shop-prod");
    assert_eq!(f.ns.get("application/web"), None);
    create(&f, "web --path web --adopt --yes --release-name shop-prod").ok();
    assert_eq!((f.uid("configmap/shop-prod"), f.ns.get("configmap/web")), (uid, None));
}
