//! A controller around `decide`, which can die after any write.

use std::time::Duration;

use ksync_api::{Revision, Snapshot, reason};
use ksync_manifest::{ClusterId, Object};
use ksync_plan::{DesiredState, Rejection, Written, why_not_deleted};
use ksync_rollout::{Action, Batch, Execution, Memory, Name, Next, Outage, Outcome, Settings, State, Topic, decide};
use kube::ResourceExt;

use super::world::{Change, NAMESPACE, Process, Task, World, Write};

/// More rounds than this in one reconcile, or reconciles in one run, are a loop.
const MOST_ROUNDS: usize = 500;
/// A run takes the timers that are due within this time.
const SOON: Duration = Duration::from_millis(250);

struct Crash;

pub(super) fn repository() -> Name {
    Name::new(NAMESPACE, "repo")
}

impl World {
    /// Starts the controller with no memory at all.
    pub(crate) fn restart(&mut self) {
        self.process = Process { must_fetch: true, ..Process::default() };
        for application in &self.server.applications {
            let name = Name::new(NAMESPACE, &application.name_any());
            self.process.claims.expect(&name);
            let memory = Memory::new(name, ClusterId::HOME).knowing(application.clone());
            self.process.tasks.push(Task { memory: Some(memory), ..Task::default() });
        }
        self.server.list_everything();
        self.deliver_events();
    }

    /// Reconciles until nothing is woken or due soon.
    pub(crate) fn run(&mut self) {
        for _ in 0..MOST_ROUNDS {
            if !self.watches_lag {
                self.deliver_events();
            }
            if std::mem::take(&mut self.process.must_fetch) {
                self.fetch();
            }
            let now = self.clock().instant;
            let start = |task: &Task| if task.is_woken { Some(now) } else { task.due.filter(|due| *due <= now + SOON) };
            let next =
                self.process.tasks.iter().enumerate().filter_map(|(index, task)| Some((start(task)?, index))).min();
            let Some((at, application)) = next else { return };
            self.let_time_pass(at.saturating_duration_since(now) + Duration::from_millis(1));
            if self.reconcile(application).is_err() {
                self.restart();
            }
        }
        panic!("the controller does not come to rest");
    }

    /// Runs, and lets the workloads do their part, until neither has anything left to do.
    pub(crate) fn settle(&mut self) {
        self.run();
        while self.run_workloads() {
            self.run();
        }
    }

    pub(super) fn deliver_events(&mut self) {
        for event in std::mem::take(&mut self.server.undelivered) {
            let topic = (event.kind == "Application").then(|| Topic::Application(event.owner.clone()));
            let index = self.process.indexes.entry(event.kind).or_default();
            if index.report(&event.owner, NAMESPACE, &event.name, event.version.as_deref()) {
                self.wake(&event.owner);
            }
            topic.into_iter().for_each(|topic| self.notify(&topic));
        }
    }

    fn wake(&mut self, name: &Name) {
        let is_it = |index: &usize| self.server.applications[*index].metadata.name.as_ref() == Some(&name.name);
        let index = self.applications().find(is_it).unwrap();
        self.process.tasks[index].is_woken = true;
    }

    fn notify(&mut self, topic: &Topic) {
        self.process.tasks.iter_mut().for_each(|task| task.is_woken |= task.topics.contains(topic));
    }

    fn fetch(&mut self) {
        let (now, before) = (self.clock().instant, self.process.fetch.map(|(_, head)| head));
        let head = if self.git.is_down { before.flatten() } else { self.git.commits.len().checked_sub(1) };
        self.process.fetch = Some((now, head));
        self.process.claims.note_fetch(&repository(), Some(now));
        self.notify(&Topic::Fetch(repository()));
        if before != Some(head) {
            self.notify(&Topic::Repository(repository()));
        }
    }

    fn reconcile(&mut self, application: usize) -> Result<(), Crash> {
        let (name, task) = (self.name(application), &mut self.process.tasks[application]);
        task.is_woken = false;
        let memory = task.memory.take().unwrap();
        let settings = Settings {
            sinks: Default::default(),
            default_service_account: None,
            namespace: "system".to_owned(),
            heartbeat: None,
            resync_interval: Duration::from_secs(300),
            key: self.key.clone(),
            health_checks: String::new(),
            seal_key_id: String::new(),
            connected_since: Default::default(),
            stale_watches: Vec::new(),
        };
        let (mut state, mut rounds) = (State::new(memory, settings, self.clock()), 0..MOST_ROUNDS);
        let until = loop {
            assert!(rounds.next().is_some(), "the reconcile does not end");
            state.set_clock(self.clock());
            match decide(&state) {
                Next::Need(queries) => {
                    queries.into_iter().for_each(|query| state.learn(Ok(self.answer(application, &name, query))))
                }
                Next::Write(actions) => self.perform_all(application, &mut state, actions)?,
                Next::Wait(until) => break until,
            }
        };
        let ((memory, seen), now) = (state.finish(), self.clock().instant);
        let task = &mut self.process.tasks[application];
        for (kind, index) in &mut self.process.indexes {
            let sightings = seen.records.iter().chain(&seen.objects).filter(|sighting| sighting.id.kind.kind == *kind);
            task.is_woken |= index.settle(&name, sightings, now);
        }
        let is_read_first = |topic: &&Topic| matches!(topic, Topic::Managed(..) | Topic::Repository(_));
        task.is_woken |= until.topics.difference(&task.topics).any(|topic| !is_read_first(&topic));
        task.topics.retain(|_| !until.is_complete);
        task.topics.extend(until.topics);
        (task.memory, task.due) = (memory, Some(now + until.delay));
        Ok(())
    }

    pub(super) fn count(&mut self, request: &'static str) {
        self.requests.iter_mut().for_each(|requests| requests.push(request));
    }

    /// For after a write has landed.
    fn wrote(&mut self, request: &'static str) -> Result<(), Crash> {
        self.count(request);
        self.write_count += 1;
        self.writes_until_crash = self.writes_until_crash.map(|left| left - 1);
        self.writes_until_crash.take_if(|left| *left == 0).map_or(Ok(()), |_| Err(Crash))
    }

    fn perform_all(&mut self, application: usize, state: &mut State, actions: Vec<Action>) -> Result<(), Crash> {
        for action in actions {
            let outcome = self.perform(application, state, &action)?;
            let has_failed = outcome.is_none();
            state.record(action, outcome.ok_or_else(|| Outage { message: "conflict".to_owned(), is_conflict: true }));
            if has_failed {
                self.count("conflict");
                break;
            }
        }
        Ok(())
    }

    /// `None` for a conflict.
    fn perform(&mut self, application: usize, state: &State, action: &Action) -> Result<Option<Outcome>, Crash> {
        let version = |revision: &Revision| revision.metadata.resource_version.clone();
        let is_current = |revision: &Revision| {
            self.server.revisions.get(&revision.name_any()).map(version) == Some(version(revision))
        };
        let known = state.application().and_then(|known| known.resource_version());
        let (request, outcome) = match action {
            Action::Note(_) => return Ok(Some(Outcome::Done)),
            Action::PublishClaim(claim) => {
                self.process.claims.publish(state.name(), (**claim).clone());
                self.notify(&Topic::Claim(state.name().clone()));
                return Ok(Some(Outcome::Done));
            }
            Action::Wake { repositories, applications } => {
                self.process.must_fetch |= !repositories.is_empty();
                applications.iter().for_each(|name| self.wake(name));
                return Ok(Some(Outcome::Done));
            }
            Action::RequestRefresh { .. } => panic!("nobody in the model asks for a refresh"),
            Action::Execute(batch) => return Ok(Some(Outcome::Executed(self.execute(application, batch)?))),
            Action::PublishEvents(events) => {
                for event in events {
                    self.events.push(event.clone());
                    self.wrote("create Event")?;
                }
                return Ok(Some(Outcome::Done));
            }
            Action::SetFinalizers { .. } | Action::SaveStatus { .. }
                if known != self.server.applications[application].resource_version() =>
            {
                return Ok(None);
            }
            Action::SetFinalizers { finalizers, .. } => {
                let stored = self
                    .server
                    .update_application(application, |own| own.metadata.finalizers = Some(finalizers.clone()));
                ("patch Application", Outcome::Application(Box::new(stored)))
            }
            Action::SaveStatus { status, .. } => {
                let stored = self.server.update_application(application, |own| own.status = Some((**status).clone()));
                ("write Application", Outcome::Application(Box::new(stored)))
            }
            Action::CreateRevision(revision, _) if self.server.revisions.contains_key(&revision.name_any()) => {
                return Ok(None);
            }
            Action::CreateRevision(revision, state) => {
                let mut revision = (**revision).clone();
                revision.spec.snapshot = Some(self.seal(state));
                ("create Revision", Outcome::Revision(Box::new(self.server.put_revision(revision))))
            }
            Action::SealRevision { revision, .. } | Action::PatchRevision { revision, .. } if !is_current(revision) => {
                return Ok(None);
            }
            Action::SealRevision { revision, state, patch } => {
                let mut patched = self.server.patched(revision, patch);
                patched.spec.snapshot = state.as_ref().map(|state| self.seal(state));
                ("patch Revision", Outcome::Revision(Box::new(self.server.put_revision(patched))))
            }
            Action::PatchRevision { revision, patch, .. } => (
                "patch Revision",
                Outcome::Revision(Box::new(self.server.put_revision(self.server.patched(revision, patch)))),
            ),
            Action::SaveRevision { revision, .. } | Action::DeleteRevision(revision) if !is_current(revision) => {
                return Ok(None);
            }
            Action::SaveRevision { revision, .. } => {
                let before = self.server.revisions[&revision.name_any()].clone();
                let had_begun = before.has_begun();
                let stored = self.server.put_revision(Revision { status: revision.status.clone(), ..before });
                if stored.has_begun() && !had_begun {
                    self.note(application, Change::Began);
                }
                ("write Revision", Outcome::Revision(Box::new(stored)))
            }
            Action::DeleteRevision(revision) => {
                self.server.remove_revision(&revision.name_any());
                ("delete Revision", Outcome::Done)
            }
        };
        self.wrote(request).map(|()| Some(outcome))
    }

    fn seal(&mut self, state: &DesiredState) -> Snapshot {
        self.sealed.push(state.clone());
        Snapshot { nonce: (self.sealed.len() - 1).to_string(), ..Snapshot::default() }
    }

    fn execute(&mut self, application: usize, batch: &Batch) -> Result<Execution, Crash> {
        let mut execution = Execution::default();
        for group in &batch.groups {
            if !execution.written.iter().flatten().all(Written::is_complete) {
                break;
            }
            for write in group {
                let written = match write {
                    ksync_plan::Write::Nothing => Written::Skipped,
                    ksync_plan::Write::Wait => Written::Waiting,
                    ksync_plan::Write::Apply { object, force_over, .. } => {
                        self.apply(application, object, force_over.is_some())?
                    }
                    ksync_plan::Write::Create(object) if self.server.objects.contains_key(&object.id()) => {
                        self.count("conflict");
                        Written::Rejected(Rejection::new(reason::CONFLICT, "it exists"))
                    }
                    ksync_plan::Write::Create(object) => self.apply(application, object, false)?,
                    ksync_plan::Write::Delete(live, _) => self.delete(application, live)?,
                    ksync_plan::Write::Replace { old, new, .. } => match self.delete(application, old)? {
                        Written::Deleted(_) => self.apply(application, new, false)?,
                        other => other,
                    },
                    ksync_plan::Write::SetTtl { .. } => panic!("no Job of the model has a TTL"),
                };
                execution.written.push(Some(written));
            }
        }
        Ok(execution)
    }

    fn apply(&mut self, application: usize, object: &Object, force: bool) -> Result<Written, Crash> {
        if !force && self.server.conflicts(object) {
            self.count("conflict");
            return Ok(Written::Rejected(Rejection::new(reason::CONFLICT, "another manager has set the value")));
        }
        let stored = self.server.put(self.server.applied(object));
        self.note(application, Change::Applied(stored.clone()));
        self.wrote("apply").map(|()| Written::Stored(stored))
    }

    fn delete(&mut self, application: usize, live: &Object) -> Result<Written, Crash> {
        assert_eq!(why_not_deleted(live, &[]), None);
        match self.server.objects.get(&live.id()) {
            None => return Ok(Written::Deleted(None)),
            Some(stored) if stored.resource_version() != live.resource_version() => return Ok(Written::Waiting),
            Some(_) => self.server.remove(&live.id()),
        }
        self.note(application, Change::Deleted(live.clone()));
        self.wrote("delete").map(|()| Written::Deleted(None))
    }

    fn note(&mut self, application: usize, change: Change) {
        let begun = self.revisions(application).filter(|revision| revision.has_begun());
        let active =
            begun.max_by_key(|revision| revision.spec.sequence).unwrap_or_else(|| panic!("no Revision has begun"));
        let mut revision = Revision::new(&active.name_any(), active.spec.clone());
        revision.status = Some(ksync_api::RevisionStatus { phase: active.phase(), ..Default::default() });
        let now = self.clock().time;
        let is_frozen = self.windows.iter().any(|window| window.spec.until > Some(now));
        let is_clean_up = matches!(&change, Change::Deleted(object) if object.kind() == "Job");
        assert!(
            !is_frozen || revision.spec.holds_git_back() || is_clean_up || matches!(change, Change::Began),
            "it has written in a freeze"
        );
        let (spec, head) =
            (self.server.applications[application].spec.clone(), self.process.fetch.and_then(|(_, head)| head));
        self.writes.push(Write { application, spec, revision, head, change });
    }
}
