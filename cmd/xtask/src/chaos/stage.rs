//! What one run plays on: a namespace, a git repository, the Applications, bystanders and a controller.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use ksync_testkit::{Cluster, FaultProxy, GitRepo, Namespace};
use serde_json::{Value, json};

use super::charts::{self, Chart};
use super::model::{Kind, Object, anchor_name, app_name};
use crate::controller::Controller;
use crate::setup::{REMOTE_USER, USER, add_cluster, create, create_own, empower_default_account, empower_remote_user};

pub(super) const APPS: usize = 50;
const FLAGS: &str = "--watch-check-interval=5s --drift-resync-interval=4s --metrics-bind-address=127.0.0.1:0";
/// Every fifth Application reaches the cluster as this RemoteCluster, through a proxy of its own.
const REMOTE: &str = "remote";
pub(super) const KEYS_SECRET: &str = "kuvryn-sync-keys";
pub(super) const APPLICATION_LABEL: &str = "sync.kuvryn.io/application";

pub(super) struct Stage<'a> {
    // First, so that it stops before the rest goes.
    pub(super) controller: Controller,
    pub(super) proxy: FaultProxy,
    pub(super) remote_proxy: FaultProxy,
    pub(super) cluster: &'a Cluster,
    pub(super) namespace: Namespace<'a>,
    pub(super) git: GitRepo,
    pub(super) folder: PathBuf,
    binary: PathBuf,
    pub(super) objects: Vec<Object>,
    pub(super) charts: Vec<Chart>,
    /// How many edits the run had to take back itself.
    pub(super) conflicts: u32,
    /// Objects that are not ksync's, by name, as they were created.
    pub(super) bystanders: BTreeMap<String, Value>,
}

impl<'a> Stage<'a> {
    pub(super) fn new(cluster: &'a Cluster, binary: &Path, folder: &Path) -> Result<Self> {
        let (namespace, git, proxy) = (cluster.namespace("chaos"), GitRepo::new(), cluster.fault_proxy(USER));
        empower_default_account(cluster, &namespace)?;
        let remote_proxy = cluster.fault_proxy(REMOTE_USER);
        empower_remote_user(cluster)?;
        add_cluster(
            cluster,
            namespace.name(),
            REMOTE,
            &remote_proxy.kubeconfig(),
            &json!({ksync_api::keys::SHARD: namespace.name()}),
        )?;
        // A shard and keys for each run, since the last run's Applications may still be there.
        let flags = format!("--shard={namespace} -n {namespace} {FLAGS}");
        let controller = Controller::start(binary, &proxy.kubeconfig(), &flags, folder)?;
        let (folder, binary) = (folder.to_owned(), binary.to_owned());
        let (objects, charts, conflicts, bystanders) = Default::default();
        let mut stage = Self {
            controller,
            proxy,
            remote_proxy,
            cluster,
            namespace,
            git,
            folder,
            binary,
            objects,
            charts,
            conflicts,
            bystanders,
        };
        stage.create_bystanders()?;
        for app in 0..APPS {
            stage.add(Kind::ConfigMap, anchor_name(app), app).is_anchor = true;
            stage.add(Kind::ALL[app % Kind::ALL.len()], format!("first-{app:02}"), app);
        }
        charts::add_all(&mut stage);
        stage.git.commit("Start");
        stage.create_applications()?;
        charts::create_applications(&stage)?;
        Ok(stage)
    }

    /// Adds an object to the work tree.
    pub(super) fn add(&mut self, kind: Kind, name: String, app: usize) -> &mut Object {
        let index = self.objects.len();
        self.objects.push(Object {
            kind,
            name,
            app,
            value: 0,
            in_git: true,
            is_anchor: false,
            disturbances: 0,
            edits: Vec::new(),
            uid: None,
        });
        self.write(index);
        &mut self.objects[index]
    }

    pub(super) fn write(&self, index: usize) {
        let object = &self.objects[index];
        self.git.write(object.file(), format!("---\n{:#}\n", object.kind.manifest(&object.name, object.value)));
    }

    /// Runs a command, which may fail like any other during the faults, and returns the last line that it printed.
    pub(super) fn ksync(&self, args: &str) -> Result<String> {
        let mut command = Command::new(&self.binary);
        command.args(args.split(' ')).args(["-n", self.namespace.name()]).env("KUBECONFIG", self.cluster.kubeconfig());
        let output = command.output()?;
        let printed = String::from_utf8([output.stdout, output.stderr].concat())?;
        ensure!(!printed.contains("panicked at"), "`ksync {args}` panicked: {printed}");
        Ok(format!("{args}: {}", printed.lines().next_back().unwrap_or_default()))
    }

    /// The namespace's objects of the deployed kinds by name, but for those of the charts.
    pub(super) fn live(&self) -> BTreeMap<String, Value> {
        let objects = Kind::ALL.into_iter().flat_map(|kind| self.namespace.list(kind.plural()));
        let named = objects.map(|object| (object["metadata"]["name"].as_str().unwrap_or_default().to_owned(), object));
        named
            .filter(|(name, _)| {
                !["kube-root-ca.crt", KEYS_SECRET, REMOTE].contains(&&**name) && !name.starts_with(charts::PREFIX)
            })
            .collect()
    }

    /// Notes the UID of each live object that has none noted.
    pub(super) fn remember_uids(&mut self) {
        let live = self.live();
        for object in self.objects.iter_mut().filter(|object| object.uid.is_none()) {
            object.uid = live.get(&object.name).and_then(|live| live["metadata"]["uid"].as_str()).map(str::to_owned);
        }
    }

    pub(super) fn save_state(&self, folder: &Path) -> Result<()> {
        for kind in
            ["repositories", "applications", "revisions", "events"].into_iter().chain(Kind::ALL.map(Kind::plural))
        {
            fs::write(folder.join(format!("{kind}.json")), format!("{:#}\n", json!(self.namespace.list(kind))))?;
        }
        Ok(())
    }

    fn create_bystanders(&mut self) -> Result<()> {
        let mut applied = String::new();
        for number in 0..12 {
            let kind = Kind::ALL[number % Kind::ALL.len()];
            let mut object = kind.manifest(&format!("bystander-{number:02}"), 0);
            if number < 9 {
                object["metadata"]["labels"] = json!({
                    APPLICATION_LABEL: app_name(number),
                    "sync.kuvryn.io/application-namespace": self.namespace.name(),
                });
            }
            // Half get an Apply entry, as ksync's own objects have, but of another manager.
            if number % 2 == 0 {
                applied += &format!("---\n{object}\n");
            } else {
                create(self.cluster, &kind.collection(self.namespace.name()), &object)?;
            }
        }
        self.namespace.apply(&applied);
        self.bystanders = self.live();
        Ok(())
    }

    fn create_applications(&self) -> Result<()> {
        let repository = json!({"git": {"url": self.git.url()}, "pollInterval": "1s"});
        create_own(self.cluster, &self.namespace, "Repository", "repo", &repository)?;
        for (app, name) in (0..APPS).map(app_name).enumerate() {
            let spec = json!({
                "serviceAccountName": "default",
                "source": {"repositoryRef": {"name": "repo"}, "path": name},
                "destination": {"cluster": (app % 5 == 0).then_some(REMOTE)},
                "sync": {"automatic": true, "prune": true, "selfHeal": true},
            });
            create_own(self.cluster, &self.namespace, "Application", &name, &spec)?;
        }
        Ok(())
    }
}

/// An Application's `Ready` condition.
pub(super) fn readiness(application: &Value) -> &Value {
    let mut conditions = application["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == "Ready").unwrap_or(&Value::Null)
}
