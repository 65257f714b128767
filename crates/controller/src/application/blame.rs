//! Adds to causes, predictions and refusals where git says so, and what has changed since all was well.

use std::collections::HashMap;
use std::time::Duration;

use ksync_api::{Cause, HealthState, LiveEdit, Phase, Plan, ResourceRef, Revision, SinceHealthy, Time, keys, reason};
use ksync_cluster::Error;
use ksync_manifest::{Object, ObjectId};
use ksync_plan::{Difference, Step, Work, cut};
use ksync_render::Question;
use kube::ResourceExt;

use super::history::History;
use super::pass::{Pass, Scene};
use super::survey::{Survey, Surveys};
use crate::Name;
use crate::sources::{Origins, RenderOf, SourceError, Supplied};

const LONGEST_MANAGER: usize = 128;
/// For how long after a rollout a fault in its Pods is put down to it.
const PROBATION: Duration = Duration::from_secs(600);

/// What is known of the Revisions that are in the cluster or on their way there, by name.
#[derive(Default)]
pub(super) struct Findings {
    origins: HashMap<String, Origins>,
    /// From the Healthy Revision that is named first. `None` if either no longer renders as it did.
    differences: HashMap<(String, String), Option<Difference>>,
}

impl Pass<'_> {
    /// Objects that are merely not ready yet, as in any rollout, are not looked into.
    pub(super) async fn blame_causes(
        &mut self,
        scene: &Scene,
        history: &History,
        surveys: &Surveys,
    ) -> Result<(), Error> {
        let in_use: Vec<_> = history.in_cluster().chain(history.pending()).map(ResourceExt::name_any).collect();
        self.memory.blame.origins.retain(|revision, _| in_use.contains(revision));
        self.memory.blame.differences.retain(|(_, revision), _| in_use.contains(revision));

        let has_failed = history.active().is_some_and(|active| active.phase() == Phase::Failed);
        if !self.report.health.is_explained && self.report.health.state != HealthState::Degraded && !has_failed {
            return Ok(());
        }
        let mut causes = self.report.health.causes.clone();
        let culprits: Vec<_> = causes.iter().map(|cause| culprit(cause, history, surveys)).collect();
        for (cause, culprit) in causes.iter_mut().zip(&culprits) {
            let Some(revision) = culprit else { continue };
            let question = Question::of_cause(cause);
            // Those of one Revision are asked together, to share one limit of time.
            let together = self.report.health.causes.iter().zip(&culprits).filter(|(_, other)| *other == culprit);
            let questions = together.map(|(cause, _)| Question::of_cause(cause)).collect();
            cause.origin = self.origins(scene, revision, questions).await?.get(&question);
            cause.since_healthy = self.since_healthy(scene, history, revision, cause).await?;
        }
        self.report.health.causes = causes;
        Ok(())
    }

    pub(super) async fn blame_plan(
        &mut self,
        scene: &Scene,
        revision: &Revision,
        plan: &mut Plan,
    ) -> Result<(), Error> {
        let open = Question::of_plan(plan);
        if !open.is_empty() {
            let questions = open.iter().map(|(question, _)| question.clone()).collect();
            let origins = self.origins(scene, revision, questions).await?;
            open.into_iter().for_each(|(question, origin)| *origin = origins.get(&question));
        }
        Ok(())
    }

    /// Lines are those of the newest commit, for as long as that renders the Revision's state.
    async fn origins(
        &mut self,
        scene: &Scene,
        revision: &Revision,
        questions: Vec<Question>,
    ) -> Result<&Origins, Error> {
        let in_git = scene.wanted.as_ref().filter(|wanted| wanted.state.hash == revision.spec.desired_state_hash);
        let source = in_git.map_or(&revision.spec.source, |wanted| &wanted.source);
        let known = self.memory.blame.origins.entry(revision.name_any()).or_default();
        if known.cover(source, &questions) {
            return Ok(known);
        }
        let repository = source.repository_ref.as_ref().map(|own| Name::new(&self.name.namespace, &own.name));
        let fetch = repository.and_then(|name| self.context.fetches.get(&name));
        let namespace = revision.spec.destination.namespace.as_deref().unwrap_or_default();
        let render = RenderOf {
            tenant: &scene.tenant.cluster,
            application: &self.application,
            repository: fetch.as_ref().map(|fetch| &fetch.repository),
            source,
            namespace,
            supplied: Supplied::default(),
        };
        let found = self.context.sources.origins(render, known.clone(), questions);
        if let Ok(found) = SourceError::split(found.await)? {
            *known = found;
        }
        Ok(known)
    }

    /// A Pod without a probe is Ready before its first crash, so a rollout that breaks it may still end Healthy.
    /// To say then that git did not change would mislead, and the Revision before is the one to compare with.
    async fn since_healthy(
        &mut self,
        scene: &Scene,
        history: &History,
        revision: &Revision,
        cause: &Cause,
    ) -> Result<Option<SinceHealthy>, Error> {
        let Some(good) = history.last_good() else { return Ok(None) };
        let since = self.since(scene, good, revision, cause).await?;
        let is_a_riddle = !since.changed && since.last_edit.is_none() && cause.resource.kind == "Pod";
        let Some(earlier) = history.good_before(good).filter(|_| is_a_riddle) else { return Ok(Some(since)) };
        // What was found while the Revision was young stays for as long as the fault does.
        let mut stored = self.application.status.iter().flat_map(|status| &status.diagnosis);
        let was_found = stored.any(|old| {
            old.chain.first() == cause.chain.first()
                && old.since_healthy.as_ref().is_some_and(|since| since.revision == earlier.name_any())
        });
        if !was_found && Time::now().since(healthy_at(good)) > PROBATION {
            return Ok(Some(since));
        }
        let longer = self.since(scene, earlier, revision, cause).await?;
        Ok(Some(if touches_chain(&longer, cause) { longer } else { since }))
    }

    async fn since(
        &mut self,
        scene: &Scene,
        good: &Revision,
        revision: &Revision,
        cause: &Cause,
    ) -> Result<SinceHealthy, Error> {
        let changed = good.spec.desired_state_hash != revision.spec.desired_state_hash;
        let mut since = SinceHealthy { revision: good.name_any(), changed, ..SinceHealthy::default() };
        if changed {
            let key = (good.name_any(), revision.name_any());
            if !self.memory.blame.differences.contains_key(&key) {
                self.compare(scene, good, revision).await?;
            }
            let Some(Some(difference)) = self.memory.blame.differences.get(&key) else { return Ok(since) };
            since = difference.for_cause(cause, &since.revision);
        }
        if !touches_chain(&since, cause) {
            since.last_edit = last_edit(scene, &cause.chain, healthy_at(good)).await?;
        }
        Ok(since)
    }

    async fn compare(&mut self, scene: &Scene, good: &Revision, revision: &Revision) -> Result<(), Error> {
        // Later passes do not render `good`. If its secrets stayed, this pass alone would blank them elsewhere.
        let usual = self.report.secrets.clone();
        let states = (self.state_of(scene, good).await?, self.state_of(scene, revision).await?);
        let secrets = std::mem::replace(&mut self.report.secrets, usual);
        let difference = match states {
            (Ok(earlier), Ok(later)) => Some(Difference::between(&earlier.desired, &later.desired, &secrets)),
            (Err(failure), _) if failure.reason == reason::FETCH_FAILED => return Ok(()),
            _ => None,
        };
        self.memory.blame.differences.insert((good.name_any(), revision.name_any()), difference);
        Ok(())
    }
}

fn healthy_at(good: &Revision) -> Time {
    good.status.as_ref().and_then(|status| status.completed_at).unwrap_or_default()
}

fn touches_chain(since: &SinceHealthy, cause: &Cause) -> bool {
    let is_in_chain = |object: &ResourceRef| cause.chain.iter().any(|link| ObjectId::from(link) == object.into());
    since.objects.iter().any(|object| is_in_chain(&object.resource))
}

/// The Revision whose manifest the cause's first object was refused with, or was last applied from.
fn culprit<'h>(cause: &Cause, history: &'h History, surveys: &Surveys) -> Option<&'h Revision> {
    let id = ObjectId::from(cause.chain.first()?);
    fn step<'s>(survey: &'s Survey, id: &ObjectId) -> Option<&'s Step> {
        survey.changeset.steps.iter().find(|step| step.stage.is_some() && step.object.id() == *id)
    }
    let tells_of_refusal = [reason::APPLY_REFUSED, reason::WEBHOOK_UNAVAILABLE].contains(&&*cause.reason)
        || cause.message.contains("cannot be applied");
    let is_refused = |survey: &Survey| tells_of_refusal && step(survey, &id).is_some_and(|step| step.blocked.is_some());
    if surveys.pending.as_ref().is_some_and(is_refused) {
        return history.pending();
    }
    let survey = surveys.active.as_ref()?;
    let step = step(survey, &id)?;
    if survey.is_applied(step) || step.work == Work::Nothing || is_refused(survey) {
        history.active()
    } else {
        history.deployed()
    }
}

/// Goes up from the root, past what controllers make, to the first object that someone has edited since `healthy_at`.
async fn last_edit(scene: &Scene, chain: &[ResourceRef], healthy_at: Time) -> Result<Option<LiveEdit>, Error> {
    let is_made = |link: &ResourceRef| matches!(&*link.kind, "Pod" | "ReplicaSet") && Some(link) != chain.first();
    for link in chain.iter().rev().filter(|link| !is_made(link)) {
        let read = async {
            let Some(kind) = scene.tenant.cluster.preferred_kind(&ObjectId::from(link).kind).await? else {
                return Ok(None);
            };
            scene.tenant.cluster.get(&kind, &link.namespace, &link.name).await
        };
        let live: Option<Object> = match read.await {
            // An aggregated API can be down while the cluster is fine.
            Err::<_, Error>(error) if error.is_outage() && error.api().is_none() => return Err(error),
            outcome => outcome.unwrap_or_default(),
        };
        if let Some(edit) = live.as_ref().and_then(newest_edit).filter(|edit| edit.time >= healthy_at) {
            return Ok(Some(edit));
        }
    }
    Ok(None)
}

/// A status is written all the time, and is no edit.
fn newest_edit(live: &Object) -> Option<LiveEdit> {
    let entries = live.items("/metadata/managedFields").iter().filter(|entry| entry["subresource"] != "status");
    let edits =
        entries.filter_map(|entry| Some((Time(entry["time"].as_str()?.parse().ok()?), entry["manager"].as_str()?)));
    let (time, manager) = edits.filter(|(_, manager)| *manager != keys::FIELD_MANAGER).max()?;
    Some(LiveEdit { resource: live.reference(), manager: cut(manager, LONGEST_MANAGER), time })
}
