//! What people and other controllers do to git and to the cluster.

use ksync_api::{
    ApplicationSpec, ApprovalRequest, Phase, Plan, RetryRequest, Revision, RollbackRequest, SyncWindow, SyncWindowSpec,
    Time,
};
use kube::ResourceExt;
use serde_json::json;

use super::git::{File, Folder};
use super::server::value_of;
use super::world::World;

impl World {
    /// Commits new files for some Applications, each with whether they are broken, and sends the push webhook.
    pub(crate) fn push(&mut self, folders: Vec<(usize, Vec<File>, bool)>) {
        let empty =
            || self.applications().map(|index| Folder::new(&self.name(index), Vec::new(), false, &self.key)).collect();
        let mut commit: Vec<Folder> = self.git.commits.last().cloned().unwrap_or_else(empty);
        for (index, files, is_broken) in folders {
            commit[index] = Folder::new(&self.name(index), files, is_broken, &self.key);
        }
        self.git.commits.push(commit);
        self.poll();
    }

    pub(crate) fn poll(&mut self) {
        self.process.must_fetch = true;
    }

    pub(crate) fn files(&self, application: usize) -> Vec<File> {
        self.git.commits.last().unwrap()[application].files.clone()
    }

    /// As `ksync sync` does. Gives the Revision and the plan that was approved.
    pub(crate) fn approve(&mut self, application: usize) -> Option<(Revision, Plan)> {
        let mut revision = self.revisions(application).max_by_key(|revision| revision.spec.sequence)?.clone();
        let status = revision.status.as_ref()?;
        let plan = if status.phase == Phase::AwaitingApproval { status.plan.clone() } else { status.drift.clone() }?;
        revision.spec.approval = Some(ApprovalRequest {
            plan_digest: plan.digest.clone(),
            approved_by: "alice".to_owned(),
            ..Default::default()
        });
        Some((self.server.put_revision(revision), plan))
    }

    pub(crate) fn roll_back(&mut self, application: usize) {
        let history = self.history(application);
        let Some((newest, target)) = history.newest().and_then(|newest| Some((newest, history.good_before(newest)?)))
        else {
            return;
        };
        let mut target = target.clone();
        target.spec.rollback = Some(RollbackRequest {
            from: newest.name_any(),
            run_hooks: newest.spec.sequence % 2 == 0,
            requested_by: "alice".to_owned(),
            ..Default::default()
        });
        self.server.put_revision(target);
    }

    /// Freezes every Application for five minutes.
    pub(crate) fn freeze(&mut self) {
        let until = Time(self.clock().time.0 + std::time::Duration::from_secs(300));
        let mut window = SyncWindow::new("freeze", SyncWindowSpec { until: Some(until), ..Default::default() });
        window.metadata.namespace = self.server.applications[0].namespace();
        self.windows = vec![window];
        self.process.tasks.iter_mut().for_each(|task| task.is_woken = true);
    }

    pub(crate) fn retry(&mut self, application: usize) {
        let newest = self.revisions(application).max_by_key(|revision| revision.spec.sequence);
        let Some(mut failed) = newest.filter(|newest| newest.phase() == Phase::Failed).cloned() else { return };
        let after_attempt = failed.status.as_ref().unwrap().attempts;
        failed.spec.retry = Some(RetryRequest { after_attempt, requested_by: "alice".to_owned() });
        self.server.put_revision(failed);
    }

    pub(crate) fn edit_application(&mut self, application: usize, edit: impl FnOnce(&mut ApplicationSpec)) {
        self.server.update_application(application, |application| {
            edit(&mut application.spec);
            application.metadata.generation = application.metadata.generation.map(|generation| generation + 1);
        });
    }

    /// Sets the object's value by hand, or deletes it.
    pub(crate) fn edit_object(&mut self, name: &str, value: Option<i64>) {
        let Some(id) = self.object(name).map(|object| object.id()) else { return };
        match value {
            Some(value) => self.server.edit(&id, value),
            None => self.server.remove(&id),
        }
    }

    /// As the object's own controller would.
    pub(crate) fn set_status(&mut self, name: &str, field: &str, value: i64) {
        let mut object = self.object(name).unwrap().clone();
        object.set(&["status", field], value);
        self.server.put(object);
    }

    /// Ends the Jobs that run, and has the Deployments' controller notice their specs. Says whether there were any.
    pub(crate) fn run_workloads(&mut self) -> bool {
        let workloads = self.server.objects.values().filter(|object| object.kind() != "ConfigMap");
        let due: Vec<_> = workloads
            .filter(|one| one["status"]["observedGeneration"] != one["metadata"]["generation"])
            .cloned()
            .collect();
        for mut workload in due.iter().cloned() {
            let status =
                json!({"observedGeneration": workload["metadata"]["generation"], "failed": value_of(&workload) < 0});
            workload.set(&["status"], status);
            self.server.put(workload);
        }
        !due.is_empty()
    }
}
