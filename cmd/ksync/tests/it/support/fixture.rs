//! One test's namespace, git repository and controller.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::sync::OnceLock;

use ksync_api::{API_VERSION, keys};
use ksync_testkit::programs::{Program, search_path};
use ksync_testkit::{Audit, AuditEvent, Cluster, FaultProxy, GitRepo, Namespace};
use serde_json::{Value, json};

use super::controller::Controller;
use super::rights;
use super::run::{Run, ksync_command};

/// The shared cluster, with ksync's kinds installed and the user `controller` given its rights.
pub(crate) fn cluster() -> &'static Cluster {
    static PREPARED: OnceLock<()> = OnceLock::new();
    let cluster = Cluster::shared();
    PREPARED.get_or_init(|| prepare(cluster));
    cluster
}

fn prepare(cluster: &Cluster) {
    Run::of(ksync_command("install --crds-only").env("KUBECONFIG", cluster.kubeconfig())).ok();
    rights::empower_controller(cluster);
}

/// The spec fragment for automatic sync.
pub(crate) fn automatic() -> Value {
    json!({"sync": {"automatic": true}})
}

/// A namespace with the service account `deployer`, which has the built-in role `admin` there, and the Repository
/// `repo`, polled each second. Its controller handles this namespace's shard alone.
pub(crate) struct Fixture<'a> {
    // First, so that it stops before the namespace goes.
    pub(super) controller: RefCell<Controller>,
    pub(crate) cluster: &'a Cluster,
    pub(crate) ns: Namespace<'a>,
    pub(crate) git: GitRepo,
    /// Cluster-scoped objects, as `KIND/NAME`, to delete with the fixture.
    pub(super) litter: RefCell<Vec<String>>,
}

impl<'a> Fixture<'a> {
    pub(crate) fn new(name: &str) -> Self {
        Self::with_flags(name, "")
    }

    /// With more flags for `ksync controller`.
    pub(crate) fn with_flags(name: &str, flags: &str) -> Self {
        let fixture = Self::without_controller(name);
        fixture.restart_controller(flags);
        fixture
    }

    pub(crate) fn without_controller(name: &str) -> Self {
        Self::create(cluster(), name)
    }

    /// On a cluster of the test's own, such as one whose API server it stops.
    pub(crate) fn on(cluster: &'a Cluster, name: &str) -> Self {
        prepare(cluster);
        let fixture = Self::create(cluster, name);
        fixture.restart_controller("");
        fixture
    }

    /// Installs nothing and starts nothing, so the cluster must have ksync's kinds.
    pub(crate) fn create(cluster: &'a Cluster, name: &str) -> Self {
        let (ns, git) = (cluster.namespace(name), GitRepo::new());
        git.commit("Start");
        let controller = RefCell::new(Controller::new(cluster.kubeconfig_for("controller"), ns.name()));
        let fixture = Self { controller, cluster, ns, git, litter: RefCell::default() };
        fixture.account("deployer");
        fixture.make_admin("deployer", fixture.ns.name());
        fixture.repository("repo", json!({}));
        fixture
    }

    /// Kills the controller, if it runs, and starts it with these flags and the same cache.
    pub(crate) fn restart_controller(&self, flags: &str) {
        self.restart_controller_with_path(flags, &search_path(Program::RENDER).unwrap());
    }

    pub(crate) fn restart_controller_with_path(&self, flags: &str, path: &OsStr) {
        self.controller.borrow_mut().restart(flags, path);
    }

    /// Restarts the controller so that it reaches the API server through a proxy.
    pub(crate) fn restart_controller_behind_proxy(&self, flags: &str) -> FaultProxy {
        let proxy = self.cluster.fault_proxy("controller");
        self.controller.borrow_mut().kubeconfig = proxy.kubeconfig();
        self.restart_controller(flags);
        proxy
    }

    /// For the controller's next start. Traces, if they are on, leave without delay.
    pub(crate) fn set_controller_env(&self, variables: &[(&str, &str)]) {
        let variables = variables.iter().chain(&[("OTEL_BSP_SCHEDULE_DELAY", "200")]);
        self.controller.borrow_mut().env =
            variables.map(|(name, value)| ((*name).to_owned(), (*value).to_owned())).collect();
    }

    /// The bytes of every file in the controller's cache, as text.
    pub(crate) fn cached_text(&self) -> String {
        self.controller.borrow().cached_text()
    }

    /// One more controller for the same shard, with a cache of its own.
    pub(crate) fn another_controller(&self, flags: &str) -> Controller {
        let mut controller = Controller::new(self.cluster.kubeconfig_for("controller"), self.ns.name());
        controller.restart(flags, OsStr::new(""));
        controller
    }

    /// Kills the controller, as a lost node would.
    pub(crate) fn stop_controller(&self) {
        self.controller.borrow_mut().stop();
    }

    pub(crate) fn signal_controller(&self, name: &str) {
        self.controller.borrow().signal(name);
    }

    pub(crate) fn wipe_cache(&self) {
        self.controller.borrow().wipe_cache();
    }

    /// As a new Pod would start.
    pub(crate) fn restart_with_empty_cache(&self, flags: &str) {
        self.stop_controller();
        self.wipe_cache();
        self.restart_controller(flags);
    }

    /// All that the controller has printed, over all its runs.
    pub(crate) fn controller_log(&self) -> String {
        self.controller.borrow().log()
    }

    /// Writes the files, commits them with whatever else was done to `self.git`, and returns the commit.
    pub(crate) fn commit(&self, subject: &str, files: &[(&str, &str)]) -> String {
        for (path, content) in files {
            self.git.write(path, content);
        }
        self.git.commit(subject)
    }

    /// Creates an Application that deploys the folder `name` of `repo` as `deployer`, with `spec` merged over that.
    #[track_caller]
    pub(crate) fn app(&self, name: &str, spec: Value) {
        let base =
            json!({"serviceAccountName": "deployer", "source": {"repositoryRef": {"name": "repo"}, "path": name}});
        self.create_own("Application", "applications", name, merged(base, spec));
    }

    /// Creates a Repository for `self.git`, with `spec` merged over that.
    #[track_caller]
    pub(crate) fn repository(&self, name: &str, spec: Value) {
        let base = json!({"git": {"url": self.git.url()}, "pollInterval": "1s"});
        self.create_own("Repository", "repositories", name, merged(base, spec));
    }

    /// Merges `spec` into an Application's; null removes a field.
    #[track_caller]
    pub(crate) fn edit_app(&self, name: &str, spec: Value) {
        self.ns.patch(&format!("application/{name}"), &json!({"spec": spec}));
    }

    /// Commits the files, creates the Application with automatic sync and `spec`, and waits until it is Ready.
    #[track_caller]
    pub(crate) fn deploy(&self, name: &str, spec: Value, files: &[(&str, &str)]) -> String {
        let commit = self.commit(&format!("Add {name}"), files);
        self.wait_fetched(&commit);
        self.app(name, merged(automatic(), spec));
        self.wait_ready(name, &commit);
        commit
    }

    /// Commits `manifests` as the file `APP/app.yaml`, and waits until that is Ready.
    #[track_caller]
    pub(crate) fn update(&self, app: &str, manifests: &str) -> String {
        let commit = self.commit("Change", &[(&format!("{app}/app.yaml"), manifests)]);
        self.wait_ready(app, &commit);
        commit
    }

    /// What `ksync plan` prints for the newest Revision, even if that is deployed.
    #[track_caller]
    pub(crate) fn latest_plan(&self, app: &str) -> Run {
        self.ksync(&format!("plan {app} --revision {}", self.revisions(app).pop().unwrap().name))
    }

    #[track_caller]
    pub(crate) fn uid(&self, object: &str) -> Value {
        self.ns.get(object).expect("the object exists")["metadata"]["uid"].take()
    }

    /// The entry `value` of a ConfigMap, as [`super::config_map`] writes it; empty if there is none.
    pub(crate) fn value(&self, config_map: &str) -> String {
        let object = self.ns.get(&format!("configmap/{config_map}")).unwrap_or_default();
        object["data"]["value"].as_str().unwrap_or_default().to_owned()
    }

    /// The same for a Secret, decoded.
    pub(crate) fn secret_value(&self, secret: &str) -> String {
        use base64::prelude::{BASE64_STANDARD, Engine};
        let object = self.ns.get(&format!("secret/{secret}")).unwrap_or_default();
        String::from_utf8(BASE64_STANDARD.decode(object["data"]["value"].as_str().unwrap_or_default()).unwrap())
            .unwrap()
    }

    /// Has a cluster-scoped object, given as `KIND/NAME`, deleted when the test ends.
    pub(crate) fn clean_up(&self, object: &str) {
        self.litter.borrow_mut().push(object.to_owned());
    }

    /// An API group of this test's own, whose Widget CRD is deleted when the test ends.
    pub(crate) fn widget_group(&self) -> String {
        let group = format!("{}.example.com", self.ns);
        self.clean_up(&format!("crd/widgets.{group}"));
        group
    }

    /// Installs that CRD, lets `deployer` manage Widgets, and gives their group.
    pub(crate) fn install_widgets(&self) -> String {
        let group = self.widget_group();
        self.cluster.apply(&super::widget_definition(&group));
        self.wait_object(&format!("crd/widgets.{group}"), "is Established", |definition| {
            let mut conditions = definition["status"]["conditions"].as_array().into_iter().flatten();
            conditions.any(|one| one["type"] == "Established" && one["status"] == "True")
        });
        self.grant("deployer", json!([{"apiGroups": [group], "resources": ["widgets"], "verbs": ["*"]}]));
        group
    }

    /// Starts to record what this fixture's controller asks of the API server.
    pub(crate) fn writes(&self) -> Writes<'a> {
        Writes { audit: self.cluster.audit(), namespace: self.ns.to_string() }
    }

    /// Runs `ksync ARGS` in the namespace as the cluster's administrator. `args` is split at spaces.
    pub(crate) fn ksync(&self, args: &str) -> Run {
        self.ksync_as("admin", args)
    }

    /// The same as `alice` or `bob`, who may do only what [`Self::grant_user`] allows.
    pub(crate) fn ksync_as(&self, user: &str, args: &str) -> Run {
        Run::of(&mut self.command_as(user, args))
    }

    pub(crate) fn command_as(&self, user: &str, args: &str) -> std::process::Command {
        let mut command = ksync_command(&format!("-n {} {args}", self.ns));
        command.env("KUBECONFIG", self.cluster.kubeconfig_for(user));
        command.env("PATH", search_path(Program::RENDER).unwrap());
        command
    }

    /// Runs `kubectl ARGS` in the namespace as the cluster's administrator.
    pub(crate) fn kubectl(&self, args: &str) -> Run {
        Run::of(self.ns.kubectl().args(args.split_whitespace()))
    }

    #[track_caller]
    pub(crate) fn create_own(&self, kind: &str, plural: &str, name: &str, spec: Value) {
        let metadata = json!({"name": name, "labels": {keys::SHARD: self.ns.name()}});
        let object = json!({"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec});
        let path = format!("/apis/{API_VERSION}/namespaces/{}/{plural}?fieldValidation=Strict", self.ns);
        self.cluster.request("POST", &path, Some(&object)).success().unwrap();
    }
}

impl Drop for Fixture<'_> {
    fn drop(&mut self) {
        self.stop_controller();
        if std::thread::panicking() {
            eprintln!("---- the controller's log ----\n{}", self.controller_log());
        }
        let litter = self.litter.take();
        if !litter.is_empty() {
            let _ = self.cluster.kubectl().args(["delete", "--wait=false", "--ignore-not-found"]).args(litter).output();
        }
    }
}

/// The audit log, narrowed to one fixture's controller.
pub(crate) struct Writes<'a> {
    audit: Audit<'a>,
    namespace: String,
}

impl Writes<'_> {
    /// The writes since the last read, dry runs aside: objects, statuses, Revisions and Events.
    pub(crate) fn read(&mut self) -> Vec<AuditEvent> {
        self.requests().into_iter().filter(AuditEvent::is_write).collect()
    }

    /// Those of [`Self::read`] that were made as a service account.
    pub(crate) fn managed(&mut self) -> Vec<String> {
        let managed = self.read().into_iter().filter(|write| write.impersonated_user.is_some());
        managed.map(|write| format!("{} {}/{}", write.verb, write.resource, write.name)).collect()
    }

    /// Every request since the last read that was made in the namespace, or as one of its service accounts.
    pub(crate) fn requests(&mut self) -> Vec<AuditEvent> {
        let accounts = format!("system:serviceaccount:{}:", self.namespace);
        let as_ours =
            |event: &AuditEvent| event.impersonated_user.as_ref().is_some_and(|user| user.starts_with(&accounts));
        let mut events = self.audit.read();
        events.retain(|event| event.user == "controller" && (event.namespace == self.namespace || as_ours(event)));
        events
    }
}

/// A JSON merge patch.
pub(crate) fn merged(base: Value, patch: Value) -> Value {
    let Value::Object(patch) = patch else { return patch };
    let mut base = if let Value::Object(base) = base { base } else { Default::default() };
    for (key, value) in patch {
        let old = base.remove(&key).unwrap_or_default();
        if !value.is_null() {
            base.insert(key, merged(old, value));
        }
    }
    Value::Object(base)
}
