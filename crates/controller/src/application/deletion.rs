//! What happens to the managed objects when their Application is deleted.

use std::time::Duration;

use ksync_api::{DeletionPolicy, Failure, SyncState, keys, reason};
use ksync_cluster::Error;
use ksync_plan::{Step, Work, abridged, deletion_rank};
use ksync_sync::{Executor, Inventory, Subject};
use kube::ResourceExt;
use serde_json::json;

use super::health::health;
use super::pass::{Pass, Tenant};
use super::survey::Inquiry;
use crate::events::Event;

const RECHECK: Duration = Duration::from_secs(5);

pub(super) fn pruned(done: &[&Step]) -> Option<Event> {
    let names: Vec<_> =
        done.iter().filter(|step| step.work == Work::Delete).map(|step| step.object.to_string()).collect();
    (!names.is_empty()).then(|| Event::normal(reason::PRUNED, format!("deleted {}", abridged(names))))
}

pub(super) fn skipped(step: &Step) -> Option<Event> {
    step.kept.as_ref().map(|why| Event::normal(reason::PRUNE_SKIPPED, format!("{} is not deleted: {why}", step.object)))
}

impl Pass<'_> {
    /// Only an Application that deletes its objects has the finalizer, so any other can go while the controller is down.
    pub(super) async fn keep_finalizer_in_step(&mut self) -> Result<(), Error> {
        let is_wanted = self.application.spec.deletion_policy == DeletionPolicy::DeleteManagedResources;
        let can_change = !is_wanted || self.application.metadata.deletion_timestamp.is_none();
        if can_change && is_wanted != self.has_finalizer() { self.set_finalizer(is_wanted).await } else { Ok(()) }
    }

    fn has_finalizer(&self) -> bool {
        self.application.finalizers().iter().any(|finalizer| finalizer == keys::FINALIZER)
    }

    async fn set_finalizer(&mut self, is_wanted: bool) -> Result<(), Error> {
        let others =
            self.application.finalizers().iter().map(String::as_str).filter(|finalizer| *finalizer != keys::FINALIZER);
        let finalizers: Vec<_> = others.chain(is_wanted.then_some(keys::FINALIZER)).collect();
        let patch =
            json!({"metadata": {"resourceVersion": self.application.resource_version(), "finalizers": finalizers}});
        self.application =
            self.context.cluster.typed(&self.name.namespace).merge_patch(&self.name.name, &patch).await?;
        if !is_wanted {
            // The answer to the patch that lets an object go still shows it as it was.
            self.application.finalizers_mut().retain(|finalizer| finalizer != keys::FINALIZER);
        }
        Ok(())
    }

    pub(super) async fn finalize(&mut self) -> Result<(), Error> {
        if self.has_finalizer() {
            let obstacle = match self.tenant() {
                None => Some("a service account to act as".to_owned()),
                Some(_) if self.application.spec.suspend => Some(format!("`{}`", self.command("resume"))),
                Some(tenant) => self.delete_objects(&tenant).await?,
            };
            if let Some(obstacle) = obstacle {
                let message = format!(
                    "the deletion waits for {obstacle}. To leave the remaining objects in place, set spec.deletionPolicy: Orphan"
                );
                self.report.sync = SyncState::Pruning;
                self.report.stall(Failure::new(reason::DELETION_BLOCKED, message));
                self.come_again_within(RECHECK);
                return Ok(());
            }
            self.set_finalizer(false).await?;
        }
        (self.claim.objects, self.claim.is_opaque) = (Some(Default::default()), false);
        self.publish_claim();
        self.is_quiet = true;
        Ok(())
    }

    /// Gives what the deletion waits for, if anything.
    async fn delete_objects(&mut self, tenant: &Tenant) -> Result<Option<String>, Error> {
        // For the Repository alone, by which the Applications are known that may want these objects.
        self.wanted(tenant).await?;
        (self.claim.objects, self.claim.is_opaque) = (Some(Default::default()), false);
        self.publish_claim();
        let inventory = Inventory::read(&tenant.cluster, &self.name, &self.report.managed_kinds, None).await?;
        let mut steps: Vec<_> = inventory.objects().map(|live| Step::for_leftover(live.clone(), true)).collect();
        steps.sort_by_key(|step| deletion_rank(&step.object));
        if steps.iter().any(|step| step.work == Work::Delete) {
            let inquiry = self.inquire("deletion");
            self.is_quiet = inquiry == Inquiry::Open;
            if let Some(doubt) = self.doubt(&inquiry) {
                return Ok(Some(format!("this to be mended, since the objects may have moved there: {doubt}")));
            }
        }
        steps.iter_mut().filter(|step| step.work == Work::Delete).for_each(|step| self.spare_if_wanted(step));
        let doomed: Vec<_> = steps.iter().filter(|step| step.work == Work::Delete).collect();
        let executor = Executor { cluster: &tenant.cluster, policy: Default::default(), rollout: "" };
        let execution = executor.run(&doomed).await;
        self.events.extend(pruned(&execution.done.iter().map(|index| doomed[*index]).collect::<Vec<_>>()));
        if let Some(error) = execution.outage {
            return Err(error);
        }
        if let Some(waiting) = execution.waiting_for {
            let going = inventory.objects().filter(|live| live.is_being_deleted()).cloned().collect();
            self.report.health =
                health(&self.look_at(tenant, Subject { objects: going, ..Subject::default() }).await?, &[], 0, "");
            return Ok(Some(waiting));
        }
        let refusal = execution.refused.and_then(|step| step.blocked).map(|failure| failure.message);
        match refusal.or_else(|| inventory.gaps().into_iter().next()) {
            // The account's rights go with its namespace, which must not be held up for good.
            Some(problem) if !self.is_namespace_going().await? => Ok(Some(format!("this to be mended: {problem}"))),
            _ => {
                self.events.extend(steps.iter().filter_map(skipped));
                Ok(None)
            }
        }
    }

    async fn is_namespace_going(&self) -> Result<bool, Error> {
        let cluster = &self.context.cluster;
        let Some(kind) = cluster.kind("v1", "Namespace").await? else { return Ok(false) };
        Ok(cluster.get(&kind, "", &self.name.namespace).await?.is_none_or(|namespace| namespace.is_being_deleted()))
    }
}
