//! Renders a job's inputs, and makes the objects ready to plan.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ksync_api::{Failure, keys, reason};
use ksync_cluster::{Cluster, Error};
use ksync_manifest::{GroupKind, ObjectId, Redactor};
use ksync_plan::{Coverage, Desired, DesiredState, Key, Owner, RenderInputs, Target, state_hash};
use ksync_render::{Rendered, Request};
use ksync_source::Tree;
use kube::ResourceExt;

use crate::error::{Result, SourceError};
use crate::job::{Input, Job};
use crate::off_runtime::blocking;
use crate::secrets;
use crate::sources::Sources;
use crate::tenant::{self, Fingerprints};

pub struct Built {
    /// A failure may quote `secrets`.
    pub state: std::result::Result<DesiredState, Failure>,
    /// The secret values that went into the render.
    pub secrets: Redactor,
    /// What a chart has read from the target cluster. The name is empty for a list.
    pub lookups: Vec<ObjectId>,
    /// Whether so many objects are better planned one Application at a time.
    pub is_large: bool,
}

impl Built {
    pub fn failed(failure: Failure) -> Self {
        Self { state: Err(failure), secrets: Redactor::default(), lookups: Vec::new(), is_large: false }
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
        let (rendered, values) = match SourceError::split(self.render(job).await)? {
            Ok(rendered) => rendered,
            Err(failure) => return Ok(Built::failed(failure)),
        };
        let Rendered {
            manifests,
            volatile,
            samples,
            is_chart,
            reads_release,
            builds_subfolders,
            secret_fields,
            notes,
            input_key,
            chart_digest,
            secrets,
            lookups,
            read,
            is_large,
        } = &*rendered;
        let owner = &Owner::new(&job.application.namespace().unwrap_or_default(), &job.application.name_any());
        let target = Target {
            owner,
            namespace: job.namespace,
            is_chart: *is_chart,
            has_event_hooks: job.release.is_some(),
            scopes: &scopes(job.target, manifests.iter().map(|one| one.object.group_kind()).collect()).await?,
        };
        let state = Desired::prepare(manifests, (volatile, samples), secret_fields, &target).map(|mut desired| {
            desired.builds_subfolders = *builds_subfolders;
            desired.notes.extend(notes.iter().cloned());
            let inputs = Arc::new(RenderInputs {
                secrets: secrets.clone(),
                read: read.clone().into_iter().chain(values).collect(),
                reads_release: *reads_release,
            });
            // The objects of an install do not show a change to what only an upgrade renders.
            let inputs_count = *reads_release && job.release.is_some_and(|release| !release.is_upgrade);
            let coverage = Coverage { event_hooks: target.has_event_hooks, inputs: inputs_count };
            let hash = state_hash(key, manifests, volatile, input_key, (job.namespace, coverage));
            DesiredState { chart_digest: chart_digest.clone(), inputs, ..DesiredState::new(desired, hash) }
        });
        Ok(Built { state, secrets: secrets.clone(), lookups: lookups.clone(), is_large: *is_large })
    }

    /// Also gives the fingerprints of the objects that `valuesFrom` names.
    async fn render(&self, job: &Job<'_>) -> Result<(Arc<Rendered>, Fingerprints)> {
        let (request, values) = self.request(job, false).await?;
        let has_chart = request.chart.is_some();
        match self.render_request(job, request).await {
            Err(SourceError::Failed(failure)) if has_chart && failure.reason == reason::CACHE_DAMAGED => {
                let (request, values) = self.request(job, true).await?;
                Ok((self.render_request(job, request).await?, values))
            }
            outcome => Ok((outcome?, values)),
        }
    }

    /// All that a render needs but the tree of a commit, which can be read only off the runtime.
    pub(crate) async fn request(&self, job: &Job<'_>, check_cache: bool) -> Result<(Request, Fingerprints)> {
        let Job { application, source, .. } = job;
        let (home, helm) = (application.namespace().unwrap_or_default(), source.render.helm.as_ref());
        let decryption = application.spec.decryption.as_ref().map(|decryption| &decryption.secret_ref);
        let (values_from, fingerprints) =
            tenant::values(job.target, &home, helm.map_or(&[], |helm| &helm.values_from)).await?;
        let mut request = Request {
            path: source.path.clone(),
            render: source.render.clone(),
            namespace: job.namespace.to_owned(),
            values_from,
            release: job.release,
            decryption: match &job.age_keys {
                Some(keys) => Some(keys.clone()),
                None => secrets::opted_in(&self.key_reader, &home, decryption, keys::DECRYPTION_KEY).await?,
            },
            application: (home.clone(), application.name_any()),
            ..Request::default()
        };
        request.values_from.extend(job.values.iter().cloned());
        for input in &job.inputs {
            match input {
                Input::Commit { .. } => {}
                Input::Local { tree, .. } => request.tree = Some(tree.clone()),
                Input::Chart(chart) => request.chart = Some(self.chart(application, chart, check_cache).await?),
            }
        }
        Ok((request, fingerprints))
    }

    async fn render_request(&self, job: &Job<'_>, request: Request) -> Result<Arc<Rendered>> {
        let reader = Arc::new(tenant::Reader::new(job.target.clone(), self.kinds.clone()));
        let (renderer, cluster, local) = (self.renderer.clone(), reader.clone(), request.tree.clone());
        let render = move |tree: Option<Tree>| renderer.render(&Request { tree, ..request.clone() }, Some(&*cluster));
        let outcome = match job.commit() {
            None => blocking(move || render(local)).await,
            Some((repository, id)) => {
                let commit = self.commit_to_render(repository, Some(id)).await?;
                self.read(repository, move |mirror| render(Some(mirror.tree(&commit.id)?))).await
            }
        };
        reader.outage().map_or(outcome, |outage| Err(SourceError::Outage(outage)))
    }
}
