//! Renders a job's inputs, and makes the objects ready to plan.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ksync_api::{Failure, Source, SourceSet, reason};
use ksync_cluster::{Cluster, Error};
use ksync_manifest::{GroupKind, ObjectId, Redactor};
use ksync_plan::{Coverage, Desired, DesiredState, Dialect, Key, Owner, RenderInputs, Target, state_hash};
use ksync_render::{Rendered, Request};

use kube::ResourceExt;

use crate::error::{Result, SourceError};
use crate::job::Job;
use crate::requests::{Surroundings, Trace};
use crate::sources::Sources;

pub struct Built {
    /// A failure may quote `secrets`.
    pub state: std::result::Result<DesiredState, Failure>,
    /// The secret values that went into the render.
    pub secrets: Redactor,
    /// What a chart has read from the target cluster. The name is empty for a list.
    pub lookups: Vec<ObjectId>,
    /// Whether so many objects are better planned one Application at a time.
    pub is_large: bool,
    /// Whether an input can move without a fetch of a Repository.
    pub can_move: bool,
}

impl Built {
    pub fn failed(failure: Failure) -> Self {
        Self {
            state: Err(failure),
            secrets: Redactor::default(),
            lookups: Vec::new(),
            is_large: false,
            can_move: false,
        }
    }
}

/// Whether each of the kinds that the cluster knows is namespaced.
pub async fn scopes(
    cluster: &Cluster,
    kinds: BTreeSet<GroupKind>,
) -> std::result::Result<BTreeMap<GroupKind, bool>, Error> {
    let mut scopes = BTreeMap::new();
    for kind in kinds {
        if let Some(served) = cluster.preferred_kind(&kind).await? {
            scopes.insert(kind, served.namespaced);
        }
    }
    Ok(scopes)
}

impl Sources {
    /// Cheap while no input has changed. An error is an outage of the API server.
    #[tracing::instrument(name = "render", level = "debug", skip_all)]
    pub async fn build(&self, job: &Job<'_>, key: &Key) -> std::result::Result<Built, Error> {
        let mut traces = Vec::new();
        let (outcome, can_move) =
            (SourceError::split(self.render(job, &mut traces).await)?, traces.iter().any(|trace| trace.can_move));
        let outcome = match outcome {
            Ok(before) => SourceError::split(self.convert(job, before.clone()).await)?.map(|after| (before, after)),
            Err(failure) => Err(failure),
        };
        let (before, rendered) = match outcome {
            Ok(both) => both,
            Err(failure) => return Ok(Built { can_move, ..Built::failed(failure) }),
        };
        let values = traces.iter().flat_map(|trace| trace.fingerprints.iter().cloned());
        let Rendered {
            manifests,
            volatile,
            samples,
            is_chart,
            reads_release,
            has_detected_build,
            secret_fields,
            notes,
            input_key,
            secrets,
            lookups,
            read,
            is_large,
        } = &*rendered;
        let owner = &Owner::new(&job.application.namespace().unwrap_or_default(), &job.application.name_any())
            .in_cluster(job.target.id());
        let target = Target {
            owner,
            namespace: job.namespace,
            is_chart: *is_chart,
            dialect: Dialect::of_render(&job.sources.main.render),
            has_event_hooks: job.release.is_some(),
            scopes: &scopes(job.target, manifests.iter().map(|one| one.object.group_kind()).collect()).await?,
        };
        let mut prepared = Desired::prepare(manifests, (volatile, samples), secret_fields, &target);
        if let Ok(desired) = &prepared {
            prepared = SourceError::split(self.hold_to_project(job, &before, desired).await)?.and(prepared);
        }
        let state = prepared.map(|mut desired| {
            desired.has_detected_build = *has_detected_build;
            desired.notes.extend(notes.iter().cloned());
            let inputs = Arc::new(RenderInputs {
                secrets: secrets.clone(),
                read: read.clone().into_iter().chain(values).collect(),
                reads_release: *reads_release,
            });
            // The objects of an install do not show a change to what only an upgrade renders.
            let inputs_count = *reads_release && job.release.is_some_and(|release| !release.is_upgrade);
            let coverage = Coverage { event_hooks: target.has_event_hooks, inputs: inputs_count };
            let cluster = job.target.id();
            let place = cluster.identity().map_or(job.namespace.to_owned(), |identity| {
                format!("{} {identity} {}", job.namespace, cluster.installation())
            });
            let hash = state_hash(key, manifests, volatile, input_key, (&place, coverage));
            DesiredState { sources: Some(pinned(&traces).into()), inputs, ..DesiredState::new(desired, hash) }
        });
        Ok(Built { state, secrets: secrets.clone(), lookups: lookups.clone(), is_large: *is_large, can_move })
    }

    /// All sources as one render.
    async fn render(&self, job: &Job<'_>, traces: &mut Vec<Trace>) -> Result<Arc<Rendered>> {
        job.sources.main.render.blocked().map_or(Ok(()), Err)?;
        let (mut renders, mut pending) = (Vec::new(), None);
        for (index, source) in job.sources.iter().enumerate() {
            let (renderer, mut trace) = (self.renderer.clone(), Trace::default());
            let work =
                move |request: &Request, around: Surroundings<'_>| renderer.render(request, Some(around.cluster));
            let outcome = self.with_request(job, (index, &mut trace), work).await;
            traces.push(trace);
            match outcome {
                // The guard against deleting everything sees only the whole Application.
                Ok(rendered) if rendered.manifests.is_empty() && !job.sources.additional.is_empty() => {
                    let field =
                        index.checked_sub(1).map_or("source".to_owned(), |index| format!("additionalSources[{index}]"));
                    let message = format!(
                        "{field} ({}) renders no objects. Check its path, or remove that source",
                        source.name()
                    );
                    return Err(Failure::new(reason::RENDER_FAILED, message).into());
                }
                Ok(rendered) => renders.push(rendered),
                // The other sources are asked for too, so that all are fetched at once.
                Err(SourceError::Failed(failure)) if failure.reason == reason::FETCH_PENDING => pending = Some(failure),
                Err(SourceError::Failed(failure)) if index > 0 => {
                    let message = format!("additionalSources[{}] ({}): {}", index - 1, source.name(), failure.message);
                    return Err(Failure { message, ..failure }.into());
                }
                Err(error) => return Err(error),
            }
        }
        match (pending, &renders[..]) {
            (Some(pending), _) => Err(pending.into()),
            (_, [only]) => Ok(only.clone()),
            _ => {
                let additional =
                    job.sources.additional.iter().map(Source::name).zip(renders[1..].iter().map(|one| &**one));
                Ok(ksync_render::merge(&renders[0], additional, (&job.sources.main.render, job.namespace))?.into())
            }
        }
    }
}

fn pinned(traces: &[Trace]) -> SourceSet {
    let (mut sources, mut remotes) = (traces.iter().map(|trace| trace.source.clone()), Vec::new());
    for remote in traces.iter().flat_map(|trace| &trace.remotes) {
        remotes.extend((!remotes.contains(remote)).then(|| remote.clone()));
    }
    SourceSet { main: sources.next().unwrap_or_default(), additional: sources.collect(), remotes }
}
