use ksync_testkit::{Cluster, eventually};
use serde_json::json;

#[test]
fn a_pod_runs_reaches_the_api_server_and_has_a_log() {
    let cluster = Cluster::shared();
    let namespace = cluster.namespace("pod");
    namespace.apply(
        "apiVersion: v1
kind: Pod
metadata: {name: greeter}
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: busybox:1.36
      command: [sh, -c, 'nc $KUBERNETES_SERVICE_HOST 443 -e true && echo hello']
      resources: {limits: {memory: 64Mi, cpu: 500m}}",
    );
    eventually("the Pod succeeds", || {
        let status = &namespace.get("pod/greeter").ok_or("no Pod")?["status"];
        if status["phase"] == "Succeeded" { Ok(()) } else { Err(status.to_string()) }
    });
    let log = cluster.request("GET", &format!("/api/v1/namespaces/{namespace}/pods/greeter/log"), None);
    assert_eq!(log.body, "hello\n");
}

#[test]
fn objects_are_found_by_any_name_of_their_kind() {
    let namespace = Cluster::shared().namespace("objects");
    namespace.apply("{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: reader}}");
    namespace.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}");
    namespace.patch("cm/settings", &json!({"data": {"colour": "blue"}}));

    assert_eq!(namespace.get("ConfigMap/settings").unwrap()["data"]["colour"], "blue");
    assert_eq!(namespace.list("roles.rbac.authorization.k8s.io").len(), 1);
    assert!(namespace.get("node/node").is_some());
    namespace.delete("configmaps/settings");
    assert_eq!(namespace.get("configmap/settings"), None);
}

#[test]
fn a_dropped_namespace_is_deleted() {
    let cluster = Cluster::shared();
    let name = cluster.namespace("dropped").to_string();
    let namespace = cluster.get("", &format!("namespace/{name}"));
    assert!(namespace.is_none_or(|namespace| namespace["status"]["phase"] == "Terminating"));
}

#[test]
fn the_audit_log_tells_users_impersonation_and_dry_runs_apart() {
    let cluster = Cluster::shared();
    let namespace = cluster.namespace("audit");
    let create =
        |name: &str, flag: &str| namespace.kubectl().args(["create", "configmap", name, flag]).output().unwrap();
    create("earlier", "--dry-run=none");

    let mut audit = cluster.audit();
    create("a", "--dry-run=server");
    create("b", &format!("--kubeconfig={}", cluster.kubeconfig_for("alice").display()));
    create("c", "--as=bob");
    let events = audit.read();
    let seen: Vec<_> = events
        .iter()
        .filter(|event| event.namespace == namespace.name() && event.resource == "configmaps")
        .filter(|event| event.verb == "create" && event.name != "kube-root-ca.crt")
        .map(|event| (event.user.as_str(), event.impersonated_user.as_deref(), event.is_write(), event.code))
        .collect();
    assert_eq!(seen, [("admin", None, false, 201), ("alice", None, true, 403), ("admin", Some("bob"), true, 403)]);
    assert!(audit.read().iter().all(|event| event.user != "alice"));
}
