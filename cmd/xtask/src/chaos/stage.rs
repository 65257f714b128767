//! What one run plays on: a namespace, a git repository, the Applications, bystanders and a controller.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use ksync_testkit::{Cluster, FaultProxy, GitRepo, Namespace};
use serde_json::{Value, json};

use super::model::{Kind, Object, anchor_name, app_name};
use crate::controller::Controller;
use crate::setup::{USER, create, create_own, empower_default_account};

pub(super) const APPS: usize = 50;
const FLAGS: &str = "--watch-check-interval=5s --drift-resync-interval=4s --metrics-bind-address=127.0.0.1:0";
pub(super) const APPLICATION_LABEL: &str = "sync.kuvryn.io/application";

pub(super) struct Stage<'a> {
    // First, so that it stops before the rest goes.
    pub(super) controller: Controller,
    pub(super) proxy: FaultProxy,
    pub(super) cluster: &'a Cluster,
    pub(super) namespace: Namespace<'a>,
    pub(super) git: GitRepo,
    pub(super) folder: PathBuf,
    pub(super) objects: Vec<Object>,
    /// How many edits the run had to take back itself.
    pub(super) conflicts: u32,
    /// Objects that are not ksync's, by name, as they were created.
    pub(super) bystanders: BTreeMap<String, Value>,
}

impl<'a> Stage<'a> {
    pub(super) fn new(cluster: &'a Cluster, binary: &Path, folder: &Path) -> Result<Self> {
        let (namespace, git, proxy) = (cluster.namespace("chaos"), GitRepo::new(), cluster.fault_proxy(USER));
        empower_default_account(cluster, &namespace)?;
        // A shard for each run, since the last run's Applications may still be there.
        let flags = format!("--shard={namespace} {FLAGS}");
        let controller = Controller::start(binary, &proxy.kubeconfig(), &flags, folder)?;
        let (folder, objects, bystanders) = (folder.to_owned(), Vec::new(), BTreeMap::new());
        let mut stage = Self { controller, proxy, cluster, namespace, git, folder, objects, conflicts: 0, bystanders };
        stage.create_bystanders()?;
        for app in 0..APPS {
            stage.add(Kind::ConfigMap, anchor_name(app), app).is_anchor = true;
            stage.add(Kind::ALL[app % Kind::ALL.len()], format!("first-{app:02}"), app);
        }
        stage.git.commit("Start");
        stage.create_applications()?;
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

    /// The namespace's objects of the deployed kinds, by name.
    pub(super) fn live(&self) -> BTreeMap<String, Value> {
        let objects = Kind::ALL.into_iter().flat_map(|kind| self.namespace.list(kind.plural()));
        let named = objects.map(|object| (object["metadata"]["name"].as_str().unwrap_or_default().to_owned(), object));
        // Kubernetes puts this one into every namespace.
        named.filter(|(name, _)| name != "kube-root-ca.crt").collect()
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
        for name in (0..APPS).map(app_name) {
            let spec = json!({
                "serviceAccountName": "default",
                "source": {"repositoryRef": {"name": "repo"}, "path": name},
                "sync": {"automatic": true, "prune": true, "selfHeal": true},
            });
            create_own(self.cluster, &self.namespace, "Application", &name, &spec)?;
        }
        Ok(())
    }
}
