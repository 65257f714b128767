//! The course of one pass.

use std::collections::HashSet;
use std::time::Duration;

use ksync_api::{Application, ApplicationStatus, Failure, HealthState, Revision, SyncState, Time, reason};
use ksync_cluster::{Cluster, Error};
use ksync_manifest::GroupKind;
use ksync_plan::Ignore;
use ksync_sync::{Interest, Inventory};
use kube::ResourceExt;

use super::Memory;
use super::history::History;
use super::news::{self, Rollouts};
use super::report::Report;
use super::survey::Survey;
use super::wanted::{Lookup, Wanted};
use crate::Name;
use crate::claims::Claim;
use crate::context::Context;
use crate::events::{self, Event};
use crate::watches::Topic;

const WITHOUT_WATCH: Duration = Duration::from_secs(10);

pub(super) struct Pass<'a> {
    pub(super) context: &'a Context,
    pub(super) application: Application,
    pub(super) name: Name,
    pub(super) memory: &'a mut Memory,
    pub(super) report: Report,
    pub(super) claim: Claim,
    pub(super) topics: HashSet<Topic>,
    pub(super) events: Vec<Event>,
    /// Whether to leave the status as it is, because the next pass follows at once and will know better.
    pub(super) is_quiet: bool,
    rollouts: Rollouts,
    again: Duration,
}

/// The cluster as the Application's service account sees it.
pub(super) struct Tenant {
    pub(super) cluster: Cluster,
    pub(super) account: String,
}

/// What a pass has read before it looks at any Revision.
pub(super) struct Scene {
    pub(super) tenant: Tenant,
    pub(super) inventory: Inventory,
    pub(super) ignore: Ignore,
    /// `None` while the source does not render.
    pub(super) wanted: Option<Wanted>,
}

impl<'a> Pass<'a> {
    pub(super) fn new(context: &'a Context, application: Application, memory: &'a mut Memory) -> Self {
        Self {
            context,
            name: Name::new(&application.namespace().unwrap_or_default(), &application.name_any()),
            report: Report::new(&application),
            application,
            memory,
            claim: Claim::default(),
            topics: HashSet::new(),
            events: Vec::new(),
            is_quiet: false,
            rollouts: Rollouts::default(),
            again: context.options.drift_resync_interval,
        }
    }

    pub(super) fn come_again_within(&mut self, delay: Duration) {
        self.again = self.again.min(delay);
    }

    /// `ksync VERB APP -n NAMESPACE`, for messages.
    pub(super) fn command(&self, verb: &str) -> String {
        format!("ksync {verb} {} -n {}", self.name.name, self.name.namespace)
    }

    pub(super) async fn run(&mut self) -> Result<(), Error> {
        self.keep_finalizer_in_step().await?;
        if self.application.metadata.deletion_timestamp.is_some() {
            return self.finalize().await;
        }
        let Some(tenant) = self.tenant() else {
            self.publish_claim();
            return Ok(());
        };
        let wanted = match self.wanted(&tenant).await? {
            Lookup::Found(wanted) => Some(wanted),
            Lookup::Failed(failure) => {
                self.report.stall(failure);
                None
            }
            Lookup::NotFetchedYet => {
                self.is_quiet = true;
                self.publish_claim();
                return Ok(());
            }
        };
        let ignore = Ignore::parse(&self.application.spec.sync.ignore_fields);
        let (Ok(ignore), false) = (ignore.clone(), self.application.spec.suspend) else {
            self.publish_claim();
            self.stand_still(ignore.err());
            return Ok(());
        };
        managed(&self.report).for_each(|topic| self.context.watches.subscribe_ahead(&self.name, topic));
        let desired = wanted.as_ref().map(|wanted| &*wanted.state.desired);
        let inventory = Inventory::read_knowing(
            &self.memory.whereabouts,
            &tenant.cluster,
            &self.name,
            &self.report.managed_kinds,
            desired,
        )
        .await?;
        let scene = Scene { tenant, inventory, ignore, wanted };
        let mut history = self.history().await?;
        history.open(self.context, &self.application, scene.wanted.as_ref()).await?;
        let fault = self.report.fault();
        self.follow(&scene, &mut history).await?;
        history.ids().for_each(|id| self.memory.whereabouts.expect(&id));
        history.tidy(&self.application, fault.as_ref()).await?;
        self.report.sum_up(&history, scene.wanted.as_ref());
        self.rollouts = Rollouts::of(&self.application, &history);
        Ok(())
    }

    pub(super) async fn history(&self) -> Result<History, Error> {
        History::read(&self.memory.whereabouts, &self.context.cluster, &self.application).await
    }

    /// Looks after the Revision that is in the cluster, and moves the newest one along. They are often the same.
    async fn follow(&mut self, scene: &Scene, history: &mut History) -> Result<(), Error> {
        let (active, pending) = (history.active().cloned(), history.pending().cloned());
        let Some(mut surveys) = self.survey_both(scene, history, active.as_ref(), pending.as_ref()).await? else {
            return self.wait_for_siblings(history).await;
        };
        let observation = self.observe(scene, active.as_ref(), &surveys).await?;
        self.blame_causes(scene, history, &surveys).await?;
        if let (Some(revision), Some(survey)) = (&active, &mut surveys.active) {
            self.report.managed_kinds = survey.managed_kinds(&scene.inventory);
            let mut status = revision.status.clone().unwrap_or_default();
            self.settle_hooks(scene, revision, &mut status, survey, &observation).await?;
            let repaired = self.tend(scene, revision, &mut status, survey, pending.is_none()).await?;
            if pending.is_none() && !repaired {
                return self.advance(scene, history, revision, status, survey, &observation).await;
            }
            history.save(revision, status).await?;
            if repaired {
                return Ok(());
            }
        }
        match (&pending, &surveys.pending) {
            (Some(revision), Some(survey)) => self.consider(scene, history, revision, survey).await,
            _ => Ok(()),
        }
    }

    pub(super) fn tenant(&mut self) -> Option<Tenant> {
        let account = self.application.spec.service_account_name.clone();
        self.report.service_account = account.or_else(|| self.context.options.default_service_account.clone());
        let Some(account) = self.report.service_account.clone() else {
            let message = "ksync acts only as a service account. Set spec.serviceAccountName to one in this namespace, \
                           or start the controller with --default-service-account";
            self.report.lose_sight(Failure::new(reason::SERVICE_ACCOUNT_REQUIRED, message));
            return None;
        };
        Some(Tenant { cluster: self.context.cluster.as_service_account(&self.name.namespace, &account), account })
    }

    fn stand_still(&mut self, invalid: Option<Failure>) {
        match invalid.filter(|_| !self.application.spec.suspend) {
            Some(failure) => self.report.lose_sight(failure),
            None => {
                self.report.suspend(format!("nothing is synced, healed or pruned until `{}`", self.command("resume")))
            }
        }
    }

    pub(super) fn publish_claim(&self) {
        self.context.claims.publish(&self.name, self.claim.clone());
    }

    /// Stores the kinds of `survey`, which must happen before their first apply: an object of a kind that is not
    /// stored could never be found again.
    pub(super) async fn announce(&mut self, scene: &Scene, revision: &Revision, survey: &Survey) -> Result<(), Error> {
        self.report.managed_kinds = survey.managed_kinds(&scene.inventory);
        let stored = self.application.status.clone().unwrap_or_default();
        if stored.managed_kinds == self.report.managed_kinds {
            return Ok(());
        }
        let mut report = self.report.clone();
        report.latest_revision = revision.metadata.name.clone();
        report.progress(SyncState::Applying, format!("rolling out {}", revision.name_any()));
        report.health.state = HealthState::Progressing;
        let (status, events) = report.status(&self.application, Time::now());
        self.store(&status, events).await
    }

    /// Writes the status if it differs, sends the Events and sets the watches. Says when to come again.
    pub(super) async fn finish(mut self, is_complete: bool) -> Result<Duration, Error> {
        self.topics.extend(managed(&self.report).filter(|_| !self.application.spec.suspend));
        let is_own = |what: &Interest| self.topics.iter().any(|topic| topic.interest().as_ref() == Some(what));
        if let Some(problem) = self.context.supervisor.stale(is_own) {
            let message = format!("{problem}. Until it recovers, changes are looked for every {WITHOUT_WATCH:?}");
            self.report.stale_watch = Some(Failure::new(reason::WATCH_STALE, message));
            self.come_again_within(WITHOUT_WATCH);
        }
        let (mut status, events) = self.report.status(&self.application, Time::now());
        let news = news::take(&self.application, &mut status, &self.rollouts, &self.report.secrets);
        let is_due = !self.is_quiet && self.application.status.as_ref() != Some(&status);
        let stored = if is_due { self.store(&status, events).await } else { Ok(()) };
        for message in news.iter().filter(|_| is_due && stored.is_ok()) {
            self.events.extend(self.context.notifier.send(&self.application, message));
        }
        if let Some(status) = &self.application.status {
            self.context.summaries.lock().insert(self.name.clone(), status.into());
        }
        let redacted = |event: &Event| Event { message: self.report.redact(&event.message), ..event.clone() };
        events::publish(&self.context.cluster, &self.application, self.events.iter().map(redacted).collect()).await;
        if is_complete {
            self.context.watches.subscribe(&self.name, self.topics);
        }
        stored.map(|()| self.again)
    }

    async fn store(&mut self, status: &ApplicationStatus, events: Vec<Event>) -> Result<(), Error> {
        self.application =
            self.context.cluster.typed(&self.name.namespace).write_status(&self.application, status).await?;
        self.events.extend(events);
        Ok(())
    }
}

fn managed(report: &Report) -> impl Iterator<Item = Topic> {
    report.managed_kinds.iter().map(|kind| Topic::Managed(GroupKind::from_api_version(&kind.api_version, &kind.kind)))
}
