//! From a commit to objects in the cluster.

use crate::support::*;

const CHART: &str = "apiVersion: v2\nname: chart\nversion: 1.0.0\n";
const TEMPLATE: &str = "\
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}-settings}
data: {value: {{ printf \"%s in %s\" .Values.greeting .Release.Namespace }}}
";

#[test]
fn plain_yaml_is_read_from_subfolders_documents_json_and_lists() {
    let f = Fixture::new("yaml");
    let object =
        |name| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"value": "1"}});
    let files = [
        ("web/two.yaml", &*(config_map("first", "1") + &config_map("second", "1"))),
        ("web/deep/er/file.yml", &config_map("deep", "1")),
        ("web/object.json", &object("json").to_string()),
        ("web/list.yaml", &json!({"apiVersion": "v1", "kind": "List", "items": [object("listed")]}).to_string()),
        ("web/README.md", "not: [a manifest"),
        ("elsewhere/other.yaml", &config_map("other", "1")),
    ];
    let commit = f.deploy("web", json!({}), &files);
    assert_eq!(
        ["first", "second", "deep", "json", "listed", "other"].map(|name| f.value(name)),
        ["1", "1", "1", "1", "1", ""]
    );
    let revision = f.wait_phase("web", &commit, Phase::Healthy);
    assert_eq!((revision.plan().summary.create, revision.spec.subject.as_str()), (5, "Add web"));
}

#[test]
fn kustomize_and_helm_folders_are_detected_and_rendered() {
    let f = Fixture::new("renderers");
    let overlay = "resources: [../base]\nnamePrefix: prod-\n";
    let base = config_map("settings", "1");
    let files = [
        ("base/kustomization.yaml", "resources: [a.yaml]"),
        ("base/a.yaml", &base),
        ("prod/kustomization.yaml", overlay),
    ];
    f.deploy("prod", json!({}), &files);
    assert_eq!(f.value("prod-settings"), "1");

    let files =
        [("shop/Chart.yaml", CHART), ("shop/values.yaml", "greeting: hello"), ("shop/templates/a.yaml", TEMPLATE)];
    f.deploy("shop", json!({}), &files);
    assert_eq!(f.value("shop-settings"), format!("hello in {}", f.ns));
    f.edit_app("shop", json!({"source": {"render": {"helm": {"values": {"greeting": "hej"}}}}}));
    f.wait_value("shop-settings", &format!("hej in {}", f.ns));
}

#[test]
fn a_branch_is_followed_while_a_tag_and_a_commit_stay() {
    let f = Fixture::new("refs");
    let names = ["head", "branch", "tag", "pinned"];
    let commit_all = |value: &str| {
        names.iter().for_each(|name| _ = f.git.write(format!("{name}/a.yaml"), config_map(name, value)));
        f.git.commit(value)
    };
    let first = commit_all("first");
    f.git.git(["tag", "--annotate", "--message=v1", "v1"]);
    f.git.git(["branch", "stable"]);
    for (name, revision) in names.into_iter().zip([None, Some("stable"), Some("v1"), Some(&*first)]) {
        f.app(name, json!({"source": {"revision": revision}, "sync": {"automatic": true}}));
    }
    names.iter().for_each(|name| _ = f.wait_ready(name, &first));

    let (second, third) = (commit_all("second"), commit_all("third"));
    f.git.git(["branch", "--force", "stable", &second]);
    f.wait_ready("head", &third);
    f.wait_ready("branch", &second);
    assert_eq!(names.map(|name| f.value(name)), ["third", "second", "first", "first"]);
}

#[test]
fn objects_get_our_manager_and_labels_and_pod_templates_get_nothing() {
    let f = Fixture::new("labels");
    f.deploy("web", json!({}), &[("web/a.yaml", &deployment("api"))]);
    let live = f.ns.get("deployment/api").unwrap();
    assert_eq!(live["metadata"]["labels"], json!({keys::APPLICATION: "web", keys::APPLICATION_NAMESPACE: f.ns.name()}));
    assert_eq!(live["spec"]["template"]["metadata"]["labels"], json!({"app": "api"}));
    let managers = live["metadata"]["managedFields"].as_array().unwrap();
    assert!(managers.iter().any(|entry| entry["manager"] == keys::FIELD_MANAGER && entry["operation"] == "Apply"));
}

#[test]
fn a_namespace_and_a_definition_are_applied_before_what_needs_them() {
    let f = Fixture::new("order");
    f.grant_cluster_wide("deployer", json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]));
    let (namespace, group) = (format!("{}-new", f.ns), format!("{}.example.com", f.ns));
    f.clean_up(&format!("namespace/{namespace}"));
    f.clean_up(&format!("crd/widgets.{group}"));
    let widget = format!("{{apiVersion: {group}/v1, kind: Widget, metadata: {{name: w, namespace: {namespace}}}}}");
    let files = [
        ("web/a.yaml", &*widget),
        ("web/y.yaml", &widget_definition(&group)),
        ("web/z.yaml", &format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: {namespace}}}}}")),
    ];
    let mut writes = f.writes();
    let commit = f.deploy("web", json!({}), &files);
    let applies: Vec<_> = writes.read().into_iter().filter(|write| write.impersonated_user.is_some()).collect();
    assert!(applies.iter().all(|apply| apply.code < 300), "an apply was refused: {applies:#?}");
    assert_eq!(applies.last().unwrap().resource, "widgets");
    assert_eq!(f.wait_phase("web", &commit, Phase::Healthy).status.attempts, 1);
}

#[test]
fn a_field_that_someone_else_owns_fails_the_whole_plan() {
    let f = Fixture::new("owned");
    f.ns.apply(&config_map("theirs", "kept"));
    let commit = f.commit("Add web", &[("web/a.yaml", &(config_map("fresh", "1") + &config_map("theirs", "taken")))]);
    f.app("web", automatic());
    f.wait_phase("web", &commit, Phase::Failed);
    assert_contains(&f.wait_reason("web", "Ready", reason::CONFLICT), "testkit");
    f.ksync("plan web").exits(1).says("! BLOCKED ConfigMap/theirs").has_row(&["conflict:", "data.value", "testkit"]);
    f.ksync("sync web --yes").exits(1).says("blocked, so nothing was applied");
    assert_eq!([f.value("fresh"), f.value("theirs")], ["", "kept"]);
}

#[test]
fn the_controller_runs_in_a_pod_as_its_service_account() {
    let f = Fixture::without_controller("in-cluster");
    f.account("manager");
    let read = json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]});
    let keys = json!({"apiGroups": [""], "resources": ["secrets"], "resourceNames": [keys::KEYS_SECRET], "verbs": ["create", "patch"]});
    f.grant_cluster_wide(
        "manager",
        json!([read, keys, {"apiGroups": [ksync_api::GROUP], "resources": ["*"], "verbs": ["*"]}]),
    );
    // The Pod cannot reach the git server on the host's loopback, so it is given something that it can only refuse.
    f.ns.patch("repository/repo", &json!({"spec": {"git": {"url": "no address"}}}));
    let from_host = [("ksync", env!("CARGO_BIN_EXE_ksync")), ("lib", "/lib"), ("lib64", "/lib64"), ("usr", "/usr")];
    let container = json!({
        "name": "manager",
        "image": "busybox:1.36",
        "command": ["/ksync", "controller", "--shard", f.ns.name(), "--cache-dir", "/cache"],
        // The cluster has no kube-proxy, so the API server's Service address leads nowhere.
        "env": [{"name": "KUBERNETES_SERVICE_HOST", "valueFrom": {"fieldRef": {"fieldPath": "status.hostIP"}}}],
        "volumeMounts": from_host.map(|(name, _)| json!({"name": name, "mountPath": format!("/{name}"), "readOnly": true})),
    });
    let volumes = from_host.map(|(name, path)| json!({"name": name, "hostPath": {"path": path}}));
    let spec = json!({"serviceAccountName": "manager", "terminationGracePeriodSeconds": 0, "containers": [container], "volumes": volumes});
    f.ns.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "manager"}, "spec": spec}).to_string());
    f.wait_repository("repo", "is judged", |status| {
        status.conditions.iter().any(|ready| ready.reason == reason::INVALID_URL)
    });
}
