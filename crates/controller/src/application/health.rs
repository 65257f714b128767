//! Asks how the deployed objects are doing, and why.

use ksync_api::{Cause, HealthState, HookState, ResourceCounts, Revision, keys, reason};
use ksync_cluster::Error;
use ksync_manifest::Object;
use ksync_plan::{Owner, Step, Work};
use ksync_sync::{Observation, Refusal, Subject};

use super::pass::{Pass, Scene, Tenant};
use super::report::Health;
use super::survey::{Survey, Surveys};
use crate::watches::Topic;

impl Pass<'_> {
    pub(super) async fn observe(
        &mut self,
        scene: &Scene,
        active: Option<&Revision>,
        surveys: &Surveys,
    ) -> Result<Observation, Error> {
        let objects: Vec<Object> = match (active, &surveys.active) {
            (Some(revision), Some(survey)) => self.objects_that_count(revision, survey),
            // Without the manifests, the labels tell what is deployed.
            _ => {
                scene.inventory.objects().filter(|object| object.annotation(keys::ROLLOUT).is_none()).cloned().collect()
            }
        };
        let newest = surveys.pending.as_ref().or(surveys.active.as_ref());
        let refused = newest.into_iter().flat_map(|survey| &survey.changeset.steps).filter_map(|step| {
            let failure = step
                .blocked
                .clone()
                .filter(|failure| [reason::APPLY_REFUSED, reason::WEBHOOK_UNAVAILABLE].contains(&&*failure.reason))?;
            Some(Refusal { object: step.object.clone(), failure: self.report.redacted(&failure) })
        });
        let survey = surveys.active.as_ref();
        let upcoming = survey.into_iter().flat_map(|survey| {
            survey.changeset.steps.iter().filter(|step| step.stage.is_some() && !survey.is_applied(step))
        });
        let upcoming = upcoming.map(|step| step.object.clone()).collect();
        let subject = Subject { objects, refused: refused.collect(), upcoming, ..Subject::default() };
        let observation = self.look_at(&scene.tenant, subject).await?;

        let unseen =
            survey.into_iter().flat_map(|survey| survey.changeset.steps.iter().filter(|step| survey.is_applied(step)));
        let unseen: Vec<_> = unseen.filter(|step| step.live.is_none() && step.has_drifted()).collect();
        let (unreadable, missing): (Vec<&Step>, _) = unseen.into_iter().partition(|step| !step.is_absent);
        let hint = format!("Run `{}` to create it again, or set spec.sync.selfHeal", self.command("sync"));
        self.report.health = health(&observation, &missing, unreadable.len(), &hint);
        if active.is_none() && self.report.health.counts.total == 0 {
            self.report.health.state = HealthState::Unknown;
        }
        Ok(observation)
    }

    #[tracing::instrument(name = "observe", level = "debug", skip_all)]
    pub(super) async fn look_at(&mut self, tenant: &Tenant, subject: Subject) -> Result<Observation, Error> {
        let checks = self.context.health_checks.lock().to_vec();
        let subject = Subject { checks, previous: self.report.health.causes.clone(), ..subject };
        let observation = ksync_sync::observe(&tenant.cluster, subject).await?;
        self.topics.extend(observation.interests.iter().cloned().map(Topic::Objects));
        if let Some(delay) = observation.recheck_after {
            self.come_again_within(delay);
        }
        Ok(observation)
    }

    /// Hooks count until they have succeeded, and leftovers only while their deletion drags on.
    fn objects_that_count(&self, revision: &Revision, survey: &Survey) -> Vec<Object> {
        let runs = revision.status.iter().flat_map(|status| &status.progress).flat_map(|progress| &progress.hooks);
        let open_hooks: Vec<_> =
            runs.filter(|run| run.state != HookState::Succeeded).map(|run| &run.resource).collect();
        let counts = |step: &Step, live: &Object| match (step.stage, &step.hook) {
            (None, _) => step.work == Work::Delete && live.is_being_deleted(),
            (Some(_), Some(_)) => survey.is_applied(step) && open_hooks.contains(&&live.reference()),
            (Some(_), None) => survey.is_applied(step) || Owner::of(live).as_ref() == Some(&self.name),
        };
        survey.changeset.steps.iter().filter_map(|step| step.live.clone().filter(|live| counts(step, live))).collect()
    }
}

pub(super) fn health(observation: &Observation, missing: &[&Step], unreadable: usize, hint: &str) -> Health {
    let number = |count: usize| i32::try_from(count).unwrap_or(i32::MAX);
    let count =
        |states: &[HealthState]| observation.health.values().filter(|verdict| states.contains(&verdict.state)).count();
    let counts = ResourceCounts {
        total: number(observation.health.len() + missing.len() + unreadable),
        healthy: number(count(&[HealthState::Healthy, HealthState::Suspended])),
        progressing: number(count(&[HealthState::Progressing])),
        degraded: number(count(&[HealthState::Degraded]) + missing.len()),
        unknown: number(count(&[HealthState::Unknown]) + unreadable),
    };
    let by_severity = [
        (counts.degraded, HealthState::Degraded),
        (counts.progressing, HealthState::Progressing),
        (counts.unknown, HealthState::Unknown),
    ];
    let state = by_severity.into_iter().find(|(count, _)| *count > 0).map_or(HealthState::Healthy, |(_, state)| state);

    let mut causes = observation.causes.clone();
    for resource in missing.iter().map(|step| step.object.reference()) {
        if observation.causes.iter().all(|cause| cause.resource != resource) {
            causes.push(Cause {
                reason: reason::RESOURCE_MISSING.to_owned(),
                message: format!("{resource} is in git and was applied, but has been deleted"),
                summary: resource.to_string(),
                chain: vec![resource.clone()],
                resource,
                hint: hint.to_owned(),
                ..Cause::default()
            });
        }
    }
    let is_truncated = observation.is_truncated || causes.len() > Cause::LIMIT;
    causes.truncate(Cause::LIMIT);
    Health { state, counts, causes, is_truncated, is_explained: observation.explained }
}
