//! RBAC for the controller, for service accounts and for users. Each grant returns once it is in force.

use std::sync::atomic::{AtomicUsize, Ordering};

use ksync_api::GROUP;
use ksync_testkit::{Cluster, eventually};
use serde_json::{Value, json};

use super::Fixture;

const RBAC: &str = "rbac.authorization.k8s.io";

pub(super) fn empower_controller(cluster: &Cluster) {
    let rules = json!([
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]},
        {"apiGroups": [""], "resources": ["serviceaccounts"], "verbs": ["impersonate"]},
        {"apiGroups": [""], "resources": ["serviceaccounts/token"], "verbs": ["create"]},
        {"apiGroups": [GROUP], "resources": ["*"], "verbs": ["*"]},
        {"apiGroups": [""], "resources": ["secrets"], "resourceNames": [ksync_api::keys::KEYS_SECRET], "verbs": ["create", "patch"]},
        {"apiGroups": ["", "events.k8s.io"], "resources": ["events"], "verbs": ["create", "patch", "update"]},
        {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["create", "patch", "update"]},
    ]);
    grant(cluster, "ksync-test-controller", "controller", "", &rules);
}

impl Fixture<'_> {
    /// Creates a service account with no rights.
    pub(crate) fn account(&self, name: &str) {
        let path = format!("/api/v1/namespaces/{}/serviceaccounts", self.ns);
        self.cluster.request("POST", &path, Some(&json!({"metadata": {"name": name}}))).success().unwrap();
    }

    /// Gives a service account of this fixture the built-in role `admin` in any namespace.
    pub(crate) fn make_admin(&self, account: &str, namespace: &str) {
        let user = self.user_of(account);
        bind(self.cluster, &self.unique_name(), &user, namespace, ("ClusterRole", "admin"));
        let rule = json!({"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["create"]});
        wait_until_allowed(self.cluster, &user, namespace, &rule);
    }

    /// Gives a service account `rules`, a list as in a Role, in the namespace.
    pub(crate) fn grant(&self, account: &str, rules: Value) {
        self.grant_user(&self.user_of(account), rules);
    }

    /// Gives a service account `rules` in the whole cluster.
    pub(crate) fn grant_cluster_wide(&self, account: &str, rules: Value) {
        let name = self.unique_name();
        self.clean_up(&format!("clusterrole/{name}"));
        self.clean_up(&format!("clusterrolebinding/{name}"));
        grant(self.cluster, &name, &self.user_of(account), "", &rules);
    }

    pub(crate) fn make_cluster_admin(&self, account: &str) {
        self.grant_cluster_wide(account, json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]));
    }

    /// Gives `alice` or `bob` `rules` in the namespace.
    pub(crate) fn grant_user(&self, user: &str, rules: Value) {
        grant(self.cluster, &self.unique_name(), user, self.ns.name(), &rules);
    }

    /// Lets a user read ksync's kinds and approve, but edit no Application.
    pub(crate) fn make_approver(&self, user: &str) {
        let read = json!({"apiGroups": [GROUP], "resources": ["applications", "revisions"], "verbs": ["get", "list"]});
        self.grant_user(user, json!([read, {"apiGroups": [GROUP], "resources": ["revisions"], "verbs": ["patch"]}]));
    }

    /// Gives a user one of the roles that ksync installs, in any namespace, and waits for one of its rights.
    pub(crate) fn bind_role(&self, user: &str, role: &str, namespace: &str, (resource, verb): (&str, &str)) {
        bind(self.cluster, &self.unique_name(), user, namespace, ("ClusterRole", &format!("kuvryn-sync-{role}")));
        wait_until_allowed(
            self.cluster,
            user,
            namespace,
            &json!({"apiGroups": [GROUP], "resources": [resource], "verbs": [verb]}),
        );
    }

    /// The user name of a service account.
    pub(crate) fn user_of(&self, account: &str) -> String {
        format!("system:serviceaccount:{}:{account}", self.ns)
    }

    fn unique_name(&self) -> String {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        format!("{}-{}", self.ns, COUNT.fetch_add(1, Ordering::Relaxed))
    }
}

/// An empty namespace stands for the whole cluster.
fn grant(cluster: &Cluster, name: &str, user: &str, namespace: &str, rules: &Value) {
    let kind = if namespace.is_empty() { "ClusterRole" } else { "Role" };
    put(cluster, kind, namespace, name, json!({"rules": rules}));
    bind(cluster, name, user, namespace, (kind, name));
    for rule in rules.as_array().expect("rules are a list") {
        wait_until_allowed(cluster, user, namespace, rule);
    }
}

fn bind(cluster: &Cluster, name: &str, user: &str, namespace: &str, (role_kind, role): (&str, &str)) {
    let kind = if namespace.is_empty() { "ClusterRoleBinding" } else { "RoleBinding" };
    let role = json!({"apiGroup": RBAC, "kind": role_kind, "name": role});
    put(cluster, kind, namespace, name, json!({"roleRef": role, "subjects": [{"kind": "User", "name": user}]}));
}

/// RBAC's kinds are created by a PUT if need be.
fn put(cluster: &Cluster, kind: &str, namespace: &str, name: &str, mut object: Value) {
    object["metadata"] = json!({"name": name});
    let scope = if namespace.is_empty() { String::new() } else { format!("/namespaces/{namespace}") };
    let path = format!("/apis/{RBAC}/v1{scope}/{}s/{name}", kind.to_lowercase());
    cluster.request("PUT", &path, Some(&object)).success().unwrap();
}

fn wait_until_allowed(cluster: &Cluster, user: &str, namespace: &str, rule: &Value) {
    let resource = rule["resources"][0].as_str().expect("a rule names its resources");
    let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
    let attributes = json!({
        "namespace": namespace, "group": rule["apiGroups"][0], "resource": resource, "subresource": subresource,
        "verb": rule["verbs"][0], "name": rule["resourceNames"][0],
    });
    let review = json!({"spec": {"user": user, "resourceAttributes": attributes}});
    eventually(&format!("{user} is granted {rule}"), || {
        let answer = cluster.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", Some(&review));
        let status = answer.success()?["status"].take();
        if status["allowed"] == true { Ok(()) } else { Err(status.to_string()) }
    });
}
