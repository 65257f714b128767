//! The local cluster, as a test sees it.

pub(crate) mod api;
mod audit;
mod delay;
mod discovery;
mod faults;
pub(crate) mod folder;
mod namespace;
pub(crate) mod pods;
pub(crate) mod webhook;

use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow};
use parking_lot::Mutex;
use serde_json::Value;

use self::api::Api;
pub use self::api::Response;
pub use self::audit::{Audit, AuditEvent};
pub use self::delay::DelayProxy;
use self::discovery::Resource;
pub use self::faults::{Fault, FaultProxy};
pub use self::folder::flattened;
use self::folder::{Folder, USERS};
pub use self::namespace::Namespace;
pub use self::webhook::Webhook;
use crate::process::{announce, stdout_given};
use crate::programs::{Program, path_of};
use crate::{eventually, must};

/// A real one-node Kubernetes cluster. Its one image is `busybox:1.36`; it has no DNS, kube-proxy or storage.
///
/// Objects are named `KIND/NAME`, where `KIND` is any name that kubectl accepts for the kind. Requests are made as
/// the user `admin`.
pub struct Cluster {
    folder: Folder,
    kubeconfig: PathBuf,
    api: Api,
    resources: Mutex<Vec<Resource>>,
    /// Absent when another process owns the cluster.
    #[cfg(target_os = "linux")]
    _node: Option<crate::node::Node>,
}

impl Cluster {
    /// Starts a cluster, which ends and leaves nothing behind when this value is dropped or this process ends.
    #[cfg(target_os = "linux")]
    pub fn start() -> Result<Self> {
        // Now and then a kubelet crashes as it starts, which would fail every test that shares the cluster.
        let again = |first: anyhow::Error| {
            announce(&format!("      Starting the local cluster again, after: {first:#}"));
            crate::node::Node::start()
        };
        let node = crate::node::Node::start().or_else(again).context("cannot start the local cluster")?;
        let cluster = Self::attach(node.folder())?;
        Ok(Self { _node: Some(node), ..cluster })
    }

    /// The local cluster needs Linux.
    #[cfg(not(target_os = "linux"))]
    pub fn start() -> Result<Self> {
        Err(anyhow!("the local cluster needs Linux"))
    }

    /// The one cluster of this process, or the running one whose folder `KSYNC_TEST_CLUSTER` names.
    #[track_caller]
    pub fn shared() -> &'static Self {
        // A failure is kept too, so that each test does not try again.
        static SHARED: OnceLock<Result<Cluster>> = OnceLock::new();
        let shared = SHARED.get_or_init(|| match std::env::var_os("KSYNC_TEST_CLUSTER") {
            Some(folder) if !folder.is_empty() => Self::attach(Path::new(&folder))
                .context("KSYNC_TEST_CLUSTER does not name the folder of a running cluster: correct it or unset it"),
            _ => Self::start(),
        });
        must(shared.as_ref().map_err(|error| anyhow!("{error:#}")))
    }

    fn attach(folder: &Path) -> Result<Self> {
        let folder = Folder(std::path::absolute(folder)?);
        let kubeconfig = folder.kubeconfig(USERS[0]);
        let api = Api::new(&folder, &kubeconfig)?;
        api.probe("/version").map_err(|error| anyhow!(error))?;
        Ok(Self {
            folder,
            kubeconfig,
            api,
            resources: Mutex::default(),
            #[cfg(target_os = "linux")]
            _node: None,
        })
    }

    /// Holds the kubeconfigs, `audit.log`, and each component's log under `log/`.
    pub fn folder(&self) -> &Path {
        &self.folder.0
    }

    /// The kubeconfig of `admin`, who may do everything.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// The kubeconfig of `alice`, `bob` or `controller`, who have no rights until a test grants them.
    #[track_caller]
    pub fn kubeconfig_for(&self, user: &str) -> PathBuf {
        assert!(USERS.contains(&user), "the cluster has no user {user}, only {USERS:?}");
        self.folder.kubeconfig(user)
    }

    /// kubectl for this cluster, which reads and writes nothing in the home folder.
    #[track_caller]
    pub fn kubectl(&self) -> Command {
        let mut command = Command::new(path_of(Program::Kubectl));
        command.env("KUBECONFIG", &self.kubeconfig).env("KUBERC", "off");
        command.env("KUBECACHEDIR", self.folder.file("kubectl-cache"));
        command
    }

    /// Applies YAML documents server-side as the field manager `testkit`, taking over fields that others own.
    #[track_caller]
    pub fn apply(&self, yaml: &str) {
        apply_with(self.kubectl(), yaml);
    }

    /// Sends a request, and panics if no answer comes. A PATCH is a merge patch, a JSON patch if it is an array, or
    /// a server-side apply if the query has `force=`.
    #[track_caller]
    pub fn request(&self, method: &str, path: &str, body: Option<&Value>) -> Response {
        must(self.api.request(method, path, body))
    }

    /// The object, or `None` if it or its kind does not exist. A cluster-scoped kind ignores `namespace`.
    #[track_caller]
    pub fn get(&self, namespace: &str, object: &str) -> Option<Value> {
        let response = self.request("GET", &must(self.object_path(namespace, object))?, None);
        if response.status == 404 { None } else { Some(body_of(response)) }
    }

    /// All objects of a kind in a namespace, or in every namespace if it is empty.
    #[track_caller]
    pub fn list(&self, namespace: &str, kind: &str) -> Vec<Value> {
        let path =
            must(must(self.collection_path(namespace, kind)).with_context(|| format!("no kind is named {kind}")));
        let mut list = body_of(self.request("GET", &path, None));
        list["items"].as_array_mut().map(std::mem::take).unwrap_or_default()
    }

    /// Patches an object that must exist, and returns the result. `KIND/NAME/status` patches the subresource.
    #[track_caller]
    pub fn patch(&self, namespace: &str, object: &str, patch: &Value) -> Value {
        self.change("PATCH", namespace, object, Some(patch))
    }

    /// Deletes an object that must exist, without waiting for it to go.
    #[track_caller]
    pub fn delete(&self, namespace: &str, object: &str) {
        self.change("DELETE", namespace, object, None);
    }

    /// A new namespace whose name starts with `prefix`.
    #[track_caller]
    pub fn namespace(&self, prefix: &str) -> Namespace<'_> {
        must(Namespace::create(self, prefix))
    }

    /// The present end of the audit log, from which to read the requests that follow.
    #[track_caller]
    pub fn audit(&self) -> Audit<'_> {
        must(Audit::from_now(self))
    }

    /// Kills the API server; its port then drops each connection. Do this to a cluster of the test's own.
    #[track_caller]
    pub fn stop_api_server(&self) {
        must(fs::write(self.folder.api_server_stop(), "").context("cannot ask the API server to stop"));
        let running = self.folder.api_server_running();
        eventually("the API server stops", || if running.exists() { Err("running".into()) } else { Ok(()) });
    }

    /// Starts the stopped API server, with the same data and port, and waits until it is ready.
    #[track_caller]
    pub fn start_api_server(&self) {
        must(fs::remove_file(self.folder.api_server_stop()).context("the API server was not stopped"));
        eventually("the API server is ready", || self.api.probe("/readyz"));
    }

    #[track_caller]
    fn change(&self, method: &str, namespace: &str, object: &str, body: Option<&Value>) -> Value {
        let path =
            must(must(self.object_path(namespace, object)).with_context(|| format!("{object} has no known kind")));
        body_of(self.request(method, &path, body))
    }

    fn object_path(&self, namespace: &str, object: &str) -> Result<Option<String>> {
        let (kind, name) = object.split_once('/').with_context(|| format!("{object:?} is not KIND/NAME"))?;
        Ok(self.collection_path(namespace, kind)?.map(|collection| format!("{collection}/{name}")))
    }

    fn collection_path(&self, namespace: &str, kind: &str) -> Result<Option<String>> {
        let mut resources = self.resources.lock();
        if !resources.iter().any(|resource| resource.answers_to(kind)) {
            *resources = discovery::discover(&self.api)?;
        }
        Ok(resources.iter().find(|resource| resource.answers_to(kind)).map(|resource| resource.collection(namespace)))
    }
}

#[track_caller]
fn body_of(response: Response) -> Value {
    must(response.success().map_err(|error| anyhow!("the API server answered {error}")))
}

#[track_caller]
fn apply_with(mut kubectl: Command, yaml: &str) {
    kubectl.args(["apply", "--server-side", "--force-conflicts", "--field-manager=testkit", "--filename=-"]);
    must(stdout_given(&mut kubectl, yaml.as_bytes()));
}

fn unique_suffix() -> String {
    format!("{:08x}", RandomState::new().hash_one(()) >> 32)
}
