//! What git asks for now, and what it asked for at an earlier Revision.

use std::sync::Arc;
use std::time::Duration;

use ksync_api::{Chart, Failure, Repository, Revision, Source, ValuesKind, keys, reason};
use ksync_cluster::{Cluster, Error, Selector};
use ksync_manifest::{GroupKind, ObjectId, Redactor};
use ksync_plan::{Desired, Key, Target, state_hash};
use ksync_render::Rendered;
use ksync_sync::Interest;

use super::history::History;
use super::pass::{Pass, Scene, Tenant};
use crate::Name;
use crate::claims::Upstream;
use crate::repository::Fetch;
use crate::sources::SourceError;
use crate::watches::Topic;

/// A render may fail on what no watch sees: a chart repository, a permission, or a lookup that it never got past.
const RENDER_AGAIN: Duration = Duration::from_secs(30);

pub(super) struct Wanted {
    /// Pinned to a commit.
    pub(super) source: Source,
    pub(super) subject: String,
    pub(super) state: State,
}

#[derive(Clone)]
pub(super) struct State {
    pub(super) desired: Arc<Desired>,
    pub(super) hash: String,
    chart_digest: Option<String>,
}

impl State {
    /// Makes a render ready to plan, and adds its secret values to `secrets`.
    pub(super) async fn of(
        rendered: &Arc<Rendered>,
        cluster: &Cluster,
        owner: &Name,
        namespace: &str,
        key: &Key,
        secrets: &mut Redactor,
    ) -> Result<Result<Self, Failure>, Error> {
        let scopes = ksync_sync::scopes(cluster, &rendered.manifests).await?;
        let target = Target { owner, namespace, scopes: &scopes };
        secrets.merge(&rendered.secrets);
        Ok(Desired::prepare(&rendered.manifests, &rendered.volatile, &target).map(|mut desired| {
            desired.notes.extend(rendered.notes.iter().cloned());
            desired.collect_secrets(secrets);
            let hash = state_hash(key, &rendered.manifests, &rendered.volatile, &rendered.input_key, namespace);
            State { desired: Arc::new(desired), hash, chart_digest: rendered.chart_digest.clone() }
        }))
    }
}

pub(super) enum Lookup<T> {
    Found(T),
    Failed(Failure),
    NotFetchedYet,
}

/// The commit, or for a chart from a chart repository alone, its version.
pub(super) fn version(source: &Source) -> Option<String> {
    source.revision.clone().or_else(|| Some(source.render.helm.as_ref()?.chart.as_ref()?.version.clone()))
}

impl Pass<'_> {
    pub(super) async fn wanted(&mut self, tenant: &Tenant) -> Result<Lookup<Wanted>, Error> {
        let mut source = self.application.spec.source.clone();
        let fetch = match self.fetch(&source).await? {
            Lookup::Found(fetch) => fetch,
            Lookup::Failed(failure) => return Ok(Lookup::Failed(failure)),
            Lookup::NotFetchedYet => return Ok(Lookup::NotFetchedYet),
        };
        let (revision, mut subject) = (source.revision.take(), String::new());
        if let Some(fetch) = &fetch {
            let upstream =
                self.claim.upstream.insert(Upstream::new(name_of(&fetch.repository), &fetch.repository.spec.git.url));
            upstream.as_of = Some(fetch.started);
            let values_files = source.render.helm.iter().flat_map(|helm| &helm.values_files);
            upstream.paths = values_files.chain([&source.path]).cloned().collect();
            if let Some(failure) = &fetch.never_worked {
                let message = format!("Repository/{}: {}", upstream.repository.name, failure.message);
                return Ok(Lookup::Failed(Failure::new(&failure.reason, message)));
            }
            let revision = revision.as_deref().filter(|revision| !revision.is_empty());
            match SourceError::split(self.context.sources.resolve(&fetch.repository, revision).await)? {
                Ok(commit) => (source.revision, subject) = (Some(commit.id), commit.subject),
                Err(failure) => return Ok(Lookup::Failed(failure)),
            }
            upstream.commit.clone_from(&source.revision);
        }
        self.report.desired_commit = version(&source);
        let namespace = self.application.destination_namespace().to_owned();
        self.pin_chart(&mut source).await?;
        Ok(match self.render(tenant, fetch.as_deref(), &source, &namespace).await? {
            Ok(state) => {
                if let Some(chart) = chart_of(&mut source) {
                    chart.digest.clone_from(&state.chart_digest);
                }
                self.claim.objects = Some(state.desired.ids());
                let subject = self.report.secrets.redact(&subject).into_owned();
                Lookup::Found(Wanted { source, subject, state })
            }
            Err(failure) => {
                self.claim.is_opaque = failure.reason != reason::PATH_NOT_FOUND;
                Lookup::Failed(failure)
            }
        })
    }

    /// Keeps to the archive of the newest Revision for as long as the spec names its version.
    async fn pin_chart(&self, source: &mut Source) -> Result<(), Error> {
        let Some(chart) = chart_of(source).filter(|chart| chart.digest.is_none()) else { return Ok(()) };
        chart.digest = known_digest(chart, &self.history().await?);
        Ok(())
    }

    /// Renders a Revision again. Its objects are stored nowhere, because they hold secrets.
    pub(super) async fn state_of(
        &mut self,
        scene: &Scene,
        revision: &Revision,
    ) -> Result<Result<State, Failure>, Error> {
        let spec = &revision.spec;
        if let Some(wanted) = scene.wanted.as_ref().filter(|wanted| wanted.state.hash == spec.desired_state_hash) {
            return Ok(Ok(wanted.state.clone()));
        }
        let fetch = match self.fetch(&spec.source).await? {
            Lookup::Found(fetch) => fetch,
            Lookup::Failed(failure) => return Ok(Err(failure)),
            Lookup::NotFetchedYet => {
                return Ok(Err(Failure::new(reason::FETCH_FAILED, "its Repository has not been fetched yet")));
            }
        };
        let namespace = spec.destination.namespace.as_deref().unwrap_or_default();
        Ok(self.render(&scene.tenant, fetch.as_deref(), &spec.source, namespace).await?.and_then(|state| {
            let changed = "it renders other objects than it did, because values or objects that it reads from the cluster have changed";
            if state.hash == spec.desired_state_hash { Ok(state) } else { Err(Failure::new(reason::RENDER_FAILED, changed)) }
        }))
    }

    /// The last poll of the source's Repository, if it has one.
    async fn fetch(&mut self, source: &Source) -> Result<Lookup<Option<Arc<Fetch>>>, Error> {
        let Some(reference) = &source.repository_ref else { return Ok(Lookup::Found(None)) };
        let name = Name::new(&self.name.namespace, &reference.name);
        self.topics.insert(Topic::Repository(name.clone()));
        self.context.watches.subscribe_ahead(&self.name, Topic::Repository(name.clone()));
        if let Some(fetch) = self.context.fetches.get(&name) {
            return Ok(Lookup::Found(Some(fetch)));
        }
        let problem = match self.context.cluster.typed::<Repository>(&name.namespace).get(&name.name).await? {
            Some(repository) if self.context.handles(&repository.metadata) => {
                self.claim.upstream.get_or_insert_with(|| Upstream::new(name, &repository.spec.git.url));
                return Ok(Lookup::NotFetchedYet);
            }
            Some(_) => {
                format!("belongs to another controller. Give it the same label {} as this Application", keys::SHARD)
            }
            None => format!(
                "does not exist in the namespace {}. Create it, or correct spec.source.repositoryRef",
                name.namespace
            ),
        };
        Ok(Lookup::Failed(Failure::new(reason::REPOSITORY_NOT_FOUND, format!("Repository/{} {problem}", name.name))))
    }

    #[tracing::instrument(name = "render", level = "debug", skip_all)]
    async fn render(
        &mut self,
        tenant: &Tenant,
        fetch: Option<&Fetch>,
        source: &Source,
        namespace: &str,
    ) -> Result<Result<State, Failure>, Error> {
        for values in source.render.helm.iter().flat_map(|helm| &helm.values_from) {
            let kind = if values.kind == ValuesKind::Secret { "Secret" } else { "ConfigMap" };
            self.watch(&ObjectId::new(GroupKind::new("", kind), &self.name.namespace, &values.name));
        }
        if let Some(keys) = self.application.spec.decryption.clone() {
            self.watch(&ObjectId::new(GroupKind::new("", "Secret"), &self.name.namespace, &keys.secret_ref.name));
        }
        let repository = fetch.map(|fetch| &fetch.repository);
        let rendered =
            self.context.sources.render(&tenant.cluster, &self.application, repository, source, namespace).await;
        let rendered = match SourceError::split(rendered)? {
            Ok(rendered) => rendered,
            Err(failure) => {
                self.come_again_within(RENDER_AGAIN);
                return Ok(Err(failure));
            }
        };
        rendered.lookups.iter().for_each(|id| self.watch(id));
        State::of(&rendered, &tenant.cluster, &self.name, namespace, &self.context.key(), &mut self.report.secrets)
            .await
    }

    /// An empty name stands for all objects of the kind.
    fn watch(&mut self, id: &ObjectId) {
        let name = id.name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
        let fields = if name.is_empty() { name } else { format!("metadata.name={name}") };
        let selector = Selector { fields, ..Selector::default() };
        self.topics.insert(Topic::Objects(Interest {
            kind: id.kind.clone(),
            namespace: id.namespace.clone(),
            selector,
        }));
    }
}

/// The digest that the newest Revision has for this very chart and version.
pub(super) fn known_digest(chart: &Chart, history: &History) -> Option<String> {
    let before = history.newest()?.spec.source.render.helm.as_ref()?.chart.as_ref()?;
    let is_same = before.repository == chart.repository && before.name == chart.name && before.version == chart.version;
    before.digest.clone().filter(|_| is_same)
}

pub(super) fn chart_of(source: &mut Source) -> Option<&mut Chart> {
    source.render.helm.as_mut()?.chart.as_mut()
}

fn name_of(repository: &Repository) -> Name {
    let metadata = &repository.metadata;
    Name::new(metadata.namespace.as_deref().unwrap_or_default(), metadata.name.as_deref().unwrap_or_default())
}
