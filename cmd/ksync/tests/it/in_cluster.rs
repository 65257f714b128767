//! The image in a cluster of its own, through the life of an installation. One story, because each start costs time.

use std::collections::BTreeSet;
use std::process::Command;

use ksync_testkit::programs::{Program, path_of};
use ksync_testkit::{AuditEvent, Cluster, image};

use crate::installing::MANIFESTS;
use crate::support::*;

const SYSTEM: &str = "kuvryn-sync-system";
const MANAGER: &str = "deployment/kuvryn-sync-controller-manager";

#[test]
fn the_controller_works_in_its_pod_and_can_be_upgraded_and_removed_whichever_way_it_is_installed() {
    let cluster = Cluster::start().unwrap();
    let layer = image::layer(env!("CARGO_BIN_EXE_ksync").as_ref()).unwrap();
    cluster
        .load_images(&image::archive(&layer, concat!("localhost/ksync:", env!("CARGO_PKG_VERSION"))).unwrap())
        .unwrap();
    drop(layer);
    let mut audit = cluster.audit();
    let _evidence = Evidence(&cluster);

    admin(&cluster, "install").ok().notes("The controller is ready");
    let f = Fixture::create(&cluster, "shop");
    a_private_host_must_be_listed(&f);
    start_broken_pods(&f);
    deploys_an_overlay_and_a_chart(&f);
    f.ksync("doctor web").ok().has_row(&["ok", "Controller Pods", "2 of 2"]).has_row(&["ok", "Versions"]);
    the_replica_that_stands_by_takes_a_push(&f);
    the_console_runs_beside_it_and_keeps_its_key(&f);
    let workload = || f.ns.get("deployment/web").filter(|web| web["metadata"]["deletionTimestamp"].is_null());
    let uid = workload().unwrap()["metadata"]["uid"].take();
    diagnoses_a_fault_and_deploys_its_fix_during_a_rolling_restart(&f);
    broken_pods_say_what_to_change(&f);
    a_bad_upgrade_says_why_and_leaves_the_old_pods_working(&f);
    uninstalling_keeps_applications(&f);
    the_chart_takes_over(&f);
    purging_removes_the_rest(&f);

    assert_eq!(workload().unwrap()["metadata"]["uid"], uid);
    assert_eq!(f.value("chart"), "3 at 09:00");
    its_role_was_enough(&audit.read());
}

/// The cluster goes with the test, so a failure prints what the Pods had to say.
struct Evidence<'a>(&'a Cluster);

impl Drop for Evidence<'_> {
    fn drop(&mut self) {
        let logs = "logs -l app.kubernetes.io/name=kuvryn-sync --prefix --tail=15 --ignore-errors";
        if std::thread::panicking() {
            for args in ["get pods", "get events --field-selector type=Warning", logs, &format!("{logs} --previous")] {
                Run::of(self.0.kubectl().args(["-n", SYSTEM]).args(args.split(' ')));
            }
        }
    }
}

fn admin(cluster: &Cluster, args: &str) -> Run {
    Run::of(ksync_command(args).env("KUBECONFIG", cluster.kubeconfig()))
}

fn kubectl(f: &Fixture, args: &str) -> Run {
    Run::of(f.cluster.kubectl().args(["-n", SYSTEM]).args(args.split(' ')))
}

fn leader(f: &Fixture) -> String {
    let lease = f.cluster.get(SYSTEM, "lease/kuvryn-sync").unwrap();
    lease["spec"]["holderIdentity"].as_str().unwrap().split('_').next().unwrap().to_owned()
}

fn the_console_runs_beside_it_and_keeps_its_key(f: &Fixture) {
    let key = || f.cluster.get(SYSTEM, "secret/kuvryn-sync-console").map(|mut secret| secret["data"].take());
    admin(f.cluster, "install --console").ok().notes("The console is ready");
    let first = key().unwrap();
    admin(f.cluster, "install").ok().notes("The console is ready");
    assert_eq!(key(), Some(first));
    let door = format!("get --raw /api/v1/namespaces/{SYSTEM}/services/kuvryn-sync-console:http/proxy/healthz");
    kubectl(f, &door).ok().says("ok");
    admin(f.cluster, "install --console=false").ok().says("Deployment/kuvryn-sync-console deleted");
    assert_eq!(key(), None);
}

fn finalizers(f: &Fixture) -> Value {
    f.ns.get("application/web").unwrap()["metadata"]["finalizers"].take()
}

fn allowed_hosts(f: &Fixture) -> String {
    format!("public,{}", f.git.url_for_pods(f.cluster).split('/').nth(2).unwrap())
}

fn a_private_host_must_be_listed(f: &Fixture) {
    f.ns.patch("repository/repo", &json!({"spec": {"git": {"url": f.git.url_for_pods(f.cluster)}}}));
    f.kubectl(&format!("label repository/repo {}-", keys::SHARD)).ok();
    f.wait_repository("repo", "is refused", |status| {
        status.conditions.iter().any(|ready| ready.message.contains("--allowed-hosts"))
    });
    admin(f.cluster, &format!("install --replicas 2 -- --allowed-hosts={}", allowed_hosts(f))).ok();
}

fn deploys_an_overlay_and_a_chart(f: &Fixture) {
    // The time zone is a file of the image, which Helm must be able to read in its sandbox.
    let template = r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: chart},
        data: {value: '{{ .Values.step }} at {{ dateInZone "15:04" 0 "Asia/Tokyo" }}'}}"#;
    let from_git = "applications: [{metadata: {name: chart}, spec: {source: {path: chart}, sync: {automatic: true}}}]";
    let commit = f.commit(
        "Add the apps",
        &[
            ("web/kustomization.yaml", "{resources: [web.yaml], commonAnnotations: {from: kustomize}}"),
            ("web/web.yaml", &deployment("web")),
            ("chart/Chart.yaml", "{apiVersion: v2, name: chart, version: 1.0.0}"),
            ("chart/values.yaml", "step: 1"),
            (".ksync.yaml", from_git),
            ("chart/templates/settings.yaml", template),
        ],
    );
    let spec = json!({
        "git": {"url": f.git.url_for_pods(f.cluster)},
        "applicationServiceAccountName": "deployer",
        "applicationPolicy": {"allowAutomatic": true},
    });
    f.ns.patch("repository/repo", &json!({"spec": spec}));
    f.app("web", json!({"sync": {"automatic": true}, "deletionPolicy": "DeleteManagedResources"}));
    f.kubectl(&format!("label repositories,applications --all {}-", keys::SHARD)).ok();
    f.wait_ready("web", &commit);
    f.wait_ready("chart", &commit);
    assert_eq!(f.ns.get("deployment/web").unwrap()["metadata"]["annotations"]["from"], "kustomize");
    assert_eq!(f.value("chart"), "1 at 09:00");
    kubectl(f, &format!("logs {}", leader(f))).ok().says("the controller has started").never_says("no Landlock");
    kubectl(
        f,
        &format!("get --raw /api/v1/namespaces/{SYSTEM}/services/{}-metrics:metrics/proxy/metrics", &MANAGER[11..]),
    )
    .ok()
    .says("# EOF")
    .never_says(f.ns.name());
    the_token_shows_the_names_of_applications(f);
}

fn the_token_shows_the_names_of_applications(f: &Fixture) {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let secret = f.cluster.get(SYSTEM, &format!("secret/{}", keys::KEYS_SECRET)).unwrap();
    let token =
        String::from_utf8(BASE64_STANDARD.decode(secret["data"]["metricsToken"].as_str().unwrap()).unwrap()).unwrap();
    let address = f.cluster.get(SYSTEM, &format!("pod/{}", leader(f))).unwrap()["status"]["podIP"].take();
    let url = format!("http://{}:8080/metrics", address.as_str().unwrap());
    for (name, token, is_named) in [("right", &*token, true), ("wrong", "guess", false)] {
        f.ns.apply(&job(name, &format!("wget -qO- --header 'Authorization: Bearer {token}' {url}"), json!({})));
        f.wait_object(&format!("job/{name}"), "has scraped", |job| job["status"]["succeeded"] == 1);
        let metrics = f.kubectl(&format!("logs job/{name}")).ok().says("# EOF").stdout;
        assert_eq!(metrics.contains(&format!("ksync_application_state{{namespace=\"{}\"", f.ns)), is_named);
    }
}

fn the_replica_that_stands_by_takes_a_push(f: &Fixture) {
    f.kubectl("create secret generic push --from-literal=token=0123456789abcdef").ok();
    f.kubectl(&format!("label secret push {}=true", keys::GIT_CREDENTIALS)).ok();
    f.ns.patch("repository/repo", &json!({"spec": {"webhook": {"secretRef": {"name": "push"}}}}));
    // With no kube-proxy, a Service is reached at its endpoints.
    let url = eventually("a ready Pod stands by", || {
        let subset =
            f.cluster.get(SYSTEM, "endpoints/kuvryn-sync-controller-manager-webhook").unwrap()["subsets"][0].take();
        let mut pods = subset["addresses"].as_array().into_iter().flatten();
        let pod = pods.find(|pod| pod["targetRef"]["name"] != leader(f)).ok_or(subset.to_string())?;
        Ok(format!("http://{}:{}/hooks/{}/repo", pod["ip"].as_str().unwrap(), subset["ports"][0]["port"], f.ns))
    });
    let push = format!("wget -O - --header 'X-Gitlab-Token: 0123456789abcdef' --post-data '{{}}' {url}");
    f.ns.apply(&job("push", &format!("until {push}; do sleep 1; done"), json!({})));
    f.wait_object("repository/repo", "is asked to fetch", |repo| {
        repo["metadata"]["annotations"][keys::REQUESTED_AT].is_string()
    });
}

fn diagnoses_a_fault_and_deploys_its_fix_during_a_rolling_restart(f: &Fixture) {
    let broken = deployment_with("web", json!({}), json!({"envFrom": [{"secretRef": {"name": "database"}}]}));
    f.commit("Use a Secret that is not there", &[("web/web.yaml", &broken)]);
    f.wait_app("web", "has a cause", |status| status.diagnosis.iter().any(|cause| cause.reason == "MissingSecret"));
    f.ksync("diagnose web").exits(1).says("Secret/database  MissingSecret");

    let before = leader(f);
    // As `kubectl rollout restart`, but the new Pods get a user that the image does not know, as some platforms assign.
    let template = json!({"spec": {"securityContext": {"runAsUser": 1_000_730_000}}});
    f.cluster.patch(SYSTEM, MANAGER, &json!({"spec": {"template": template}}));
    let commit = f.commit("Do without it", &[("web/web.yaml", &deployment("web"))]);
    // It waits for the rollout, and must neither undo the change nor forget the replicas.
    admin(f.cluster, "install").ok();
    assert_ne!(leader(f), before);
    let manager = f.cluster.get(SYSTEM, MANAGER).unwrap();
    assert_eq!(manager["status"]["availableReplicas"], 2);
    assert_eq!(manager["spec"]["template"]["spec"]["securityContext"]["runAsUser"], 1_000_730_000);
    f.wait_ready("web", &commit);
    assert_eq!(f.revisions("web").len(), 3);
}

/// Bare Pods with the controller's spec, each with one mistake.
fn start_broken_pods(f: &Fixture) {
    let spec = f.cluster.get(SYSTEM, MANAGER).unwrap()["spec"]["template"]["spec"].take();
    for (name, field, value) in
        [("no-tmp", "volumeMounts", json!([])), ("bad-flag", "args", json!(["controller", "--nope"]))]
    {
        let mut spec = spec.clone();
        spec["containers"][0][field] = value;
        spec["restartPolicy"] = json!("Never");
        let pod = json!({"metadata": {"name": name}, "spec": spec});
        f.cluster.request("POST", &format!("/api/v1/namespaces/{SYSTEM}/pods"), Some(&pod)).success().unwrap();
    }
}

fn broken_pods_say_what_to_change(f: &Fixture) {
    for (name, words) in
        [("no-tmp", ["Read-only file system", "emptyDir at /tmp"]), ("bad-flag", ["--nope", "extraArgs"])]
    {
        let ended = eventually(&format!("the Pod {name} ends"), || {
            let status = f.cluster.get(SYSTEM, &format!("pod/{name}")).unwrap()["status"].take();
            status.pointer("/containerStatuses/0/state/terminated").cloned().ok_or(status.to_string())
        });
        assert_eq!(ended["exitCode"], 2, "{ended}");
        words.iter().for_each(|word| assert_contains(ended["message"].as_str().unwrap(), word));
    }
}

fn a_bad_upgrade_says_why_and_leaves_the_old_pods_working(f: &Fixture) {
    let before = leader(f);
    admin(f.cluster, "install --image localhost/ksync:absent")
        .exits(1)
        .notes("ImagePullBackOff")
        .notes("cargo xtask image");
    f.wait_ready("chart", &f.commit("Step 2", &[("chart/values.yaml", "step: 2")]));
    assert_eq!(leader(f), before);
}

fn uninstalling_keeps_applications(f: &Fixture) {
    admin(f.cluster, "uninstall --purge --dry-run")
        .ok()
        .says("applications.sync.kuvryn.io would be deleted, with 2 stored");
    assert_eq!(finalizers(f), json!([keys::FINALIZER]));
    assert!(f.cluster.get(SYSTEM, MANAGER).is_some());

    admin(f.cluster, "uninstall").ok().says("Application/web");
    let kinds = "all,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings,poddisruptionbudgets";
    eventually("all of the controller is gone", || {
        let left = kubectl(f, &format!("get {kinds} -l app.kubernetes.io/name=kuvryn-sync -o name")).ok().stdout;
        if left.is_empty() { Ok(()) } else { Err(left) }
    });
    assert_eq!(finalizers(f), Value::Null);
    assert_eq!(f.revisions("web").len(), 3);
}

fn the_chart_takes_over(f: &Fixture) {
    let helm = |args: &[&str]| {
        Run::of(
            Command::new(path_of(Program::Helm))
                .env("KUBECONFIG", f.cluster.kubeconfig())
                .args(["-n", SYSTEM])
                .args(args),
        )
    };
    let hosts = format!("--set=allowedHosts={{{}}}", allowed_hosts(f));
    helm(&["install", "ops", &format!("{MANIFESTS}/chart"), &hosts, "--take-ownership", "--force-conflicts"]).ok();
    f.wait_ready("chart", &f.commit("Step 3", &[("chart/values.yaml", "step: 3")]));
    assert!(leader(f).starts_with("ops-kuvryn-sync-"));
    f.wait_object("application/web", "has its finalizer again", |web| web["metadata"]["finalizers"].is_array());
    assert_eq!(f.revisions("web").len(), 3);

    let account = format!("--as=system:serviceaccount:{SYSTEM}:ops-kuvryn-sync");
    let rights = kubectl(f, &format!("auth can-i --list --no-headers {account}")).ok().stdout;
    let reads_only = |line: &&str| {
        let verbs = line.rsplit('[').next().unwrap().trim_end().trim_end_matches(']');
        verbs.split(' ').all(|verb| ["get", "list", "watch", "impersonate"].contains(&verb))
    };
    let written = rights.lines().filter(|line| !reads_only(line)).filter_map(|line| line.split(' ').next());
    // Everyone may ask who they are and what they may do.
    let foreign =
        written.filter(|resource| !resource.contains(ksync_api::GROUP) && !resource.starts_with("selfsubject"));
    assert_eq!(foreign.collect::<BTreeSet<_>>(), ["events", "leases.coordination.k8s.io", "secrets"].into());
    let mut on_secrets = rights.lines().filter(|line| line.starts_with("secrets ") && !reads_only(line));
    assert!(on_secrets.all(|line| line.contains("[kuvryn-sync-keys]")), "{rights}");

    for command in ["install", "uninstall", "uninstall --purge"] {
        admin(f.cluster, command).exits(2).notes("helm uninstall ops -n kuvryn-sync-system");
    }
    helm(&["uninstall", "ops"]).ok();
    assert_eq!(finalizers(f), json!([keys::FINALIZER]));
}

fn purging_removes_the_rest(f: &Fixture) {
    admin(f.cluster, "uninstall --purge").ok();
    let kinds = "crds,clusterroles,validatingadmissionpolicies,validatingadmissionpolicybindings";
    kubectl(f, &format!("get {kinds} -o name")).ok().never_says("kuvryn");
    assert_eq!(admin(f.cluster, "uninstall --purge").ok().stdout, "");
}

fn its_role_was_enough(requests: &[AuditEvent]) {
    // Not the chart's: `helm uninstall` takes its rights away while it still runs.
    let account = format!("system:serviceaccount:{SYSTEM}:kuvryn-sync-controller-manager");
    let own: Vec<_> =
        requests.iter().filter(|event| event.user == account && event.impersonated_user.is_none()).collect();
    assert!(own.iter().any(|event| event.verb == "watch" && event.resource == "deployments"));
    let refused: Vec<_> = own.iter().filter(|event| event.code == 403).map(|event| &event.uri).collect();
    assert!(refused.is_empty(), "{refused:#?}");
}
