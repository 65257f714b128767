//! The resources of Argo CD and Flux, as documents.

use super::{Fixture, Value, json, merged};

const IN_CLUSTER: &str = "https://kubernetes.default.svc";

pub(crate) fn old_resource(kind: &str, namespace: &str, name: &str, spec: Value) -> String {
    let version = match kind {
        "Application" | "ApplicationSet" | "AppProject" => "argoproj.io/v1alpha1",
        "Kustomization" => "kustomize.toolkit.fluxcd.io/v1",
        "HelmRelease" => "helm.toolkit.fluxcd.io/v2",
        _ => "source.toolkit.fluxcd.io/v1",
    };
    let metadata = json!({"name": name, "namespace": namespace});
    format!("---\n{}\n", json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}))
}

/// A Kustomization's spec for a folder of the source that `flux bootstrap` makes, with `more` merged over it.
pub(crate) fn flux_spec(path: &str, more: Value) -> Value {
    let source = json!({"kind": "GitRepository", "name": "flux-system", "namespace": "flux-system"});
    merged(json!({"interval": "10m", "path": path, "prune": true, "sourceRef": source}), more)
}

/// An Application's spec for a folder of the fixture's repository, with `more` merged over it.
pub(crate) fn argo_spec(f: &Fixture, path: &str, more: Value) -> Value {
    let spec = json!({
        "project": "default",
        "source": {"repoURL": f.git.url(), "path": path, "targetRevision": "HEAD"},
        "destination": {"server": IN_CLUSTER, "namespace": f.ns.name()},
        "syncPolicy": {"automated": {"prune": true, "selfHeal": true}},
    });
    merged(spec, more)
}

impl Fixture<'_> {
    /// Creates the Application `root`, which converts the folder `root`, and may do what the old tools do.
    pub(crate) fn converting_root(&self, more: Value) {
        let allowances = ["Automatic", "Prune", "Adopt", "DeleteManagedResources", "FetchRemotes"];
        let policy = Value::from_iter(allowances.map(|name| (format!("allow{name}"), true)));
        self.ns.patch("repository/repo", &json!({"spec": {"applicationPolicy": policy}}));
        self.grant("deployer", json!([{"apiGroups": ["sync.kuvryn.io"], "resources": ["*"], "verbs": ["*"]}]));
        let spec = json!({"source": {"render": {"convert": true}}, "sync": {"automatic": true, "prune": true}});
        self.app("root", merged(spec, more));
    }
}
