//! Answers the queries that a decision names.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use ksync_api::{Application, Revision, keys};
use ksync_cluster::{Cluster, Error, Kind, Selector};
use ksync_desired::Keys;
use ksync_desired::secrets::core_kind;
use ksync_manifest::{ClusterId, GroupKind};
use ksync_plan::Listing;
use ksync_rollout::{Answer, Name, Observation, Query, Sightings, State, Topic, WatchedRecords};
use ksync_sync::Subject;
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tracing::Instrument;

use super::reads::Reads;
use super::sources::Readers;
use super::{neighbors, snapshots, sources, target};
use crate::context::{Caches, Context};
use crate::runtime::index::Index;

/// For each such list, the API server reads all Revisions of the namespace. Every reconcile needs one while their watch
/// is down, and many at once would keep a busy server from ever answering the watch's own list.
static REVISION_LISTS: Semaphore = Semaphore::const_new(2);

/// The indexes of managed kinds that a reconcile has taken a listing from.
#[derive(Default)]
pub(super) struct Listings(Mutex<Vec<(GroupKind, Arc<Index>)>>);

impl Listings {
    /// Tells each index what the reconcile has seen. Says whether a watch has reported anything else meanwhile.
    pub(super) fn settle(self, context: &Context, name: &Name, seen: &Sightings) -> bool {
        let records = |kind| seen.records.iter().filter(move |sighting| sighting.id.kind.kind == kind);
        let mut has_changed = context.application_index.settle(name, records("Application"));
        has_changed |= context.revision_index.settle(name, records("Revision"));
        for (kind, index) in self.0.into_inner() {
            has_changed |= index.settle(name, seen.objects.iter().filter(|sighting| sighting.id.kind == kind));
        }
        has_changed
    }
}

/// Holds copies of what it needs from the state, so that the state can take each answer as it comes.
pub(super) struct Answerer<'a> {
    context: &'a Context,
    keys: &'a Arc<Keys>,
    caches: &'a Caches,
    listings: &'a Listings,
    reads: &'a Arc<Reads>,
    name: Name,
    cluster: ClusterId,
    application: Option<Arc<Application>>,
    account: Option<String>,
}

pub(super) fn application_of(application: Option<&Arc<Application>>) -> Result<&Application, Error> {
    application.map(Arc::as_ref).ok_or_else(|| Error::Malformed("the Application has not been read".to_owned()))
}

impl<'a> Answerer<'a> {
    pub(super) fn new(
        context: &'a Context,
        keys: &'a Arc<Keys>,
        state: &State,
        caches: &'a Caches,
        listings: &'a Listings,
        reads: &'a Arc<Reads>,
    ) -> Self {
        let (name, cluster) = (state.name().clone(), state.cluster().clone());
        let (application, account) = (state.application().cloned(), state.account().map(str::to_owned));
        Self { context, keys, caches, listings, reads, name, cluster, application, account }
    }

    pub(super) async fn answer(&self, query: Query) -> Result<Answer, Error> {
        let Self { context, name, .. } = self;
        let revisions = context.cluster.typed::<Revision>(&name.namespace);
        let application = || application_of(self.application.as_ref());
        Ok(match query {
            Query::WatchedRecords => Answer::WatchedRecords(self.watched_records().await),
            Query::Watched(kind) => {
                let listing = self.watched(&kind).await;
                Answer::Watched(kind, listing)
            }
            Query::Claims => Answer::Claims(context.claims.lock().clone()),
            Query::Application => {
                Answer::Application(self.application(name).await?.filter(|own| context.handles(&own.metadata)))
            }
            Query::Revisions => Answer::Revisions(self.revisions_of(name).await?),
            Query::Revision(revision) => {
                let found = revisions.get_if_readable(&revision).await?;
                Answer::Revision(revision, found.map(Box::new))
            }
            Query::OtherApplication(other) => {
                let found = self.application(&other).await?;
                Answer::OtherApplication(other, found)
            }
            Query::OtherRevision(other) => {
                let found = context.cluster.typed(&other.namespace).get_if_readable(&other.name).await?;
                Answer::OtherRevision(other, found.map(Box::new))
            }
            Query::OtherRevisions(other) => {
                let found = self.revisions_of(&other).await?;
                Answer::OtherRevisions(other, found)
            }
            Query::MayRead(other) => {
                let is_allowed = self.may_read(&other).await?;
                Answer::MayRead(other, is_allowed)
            }
            Query::Target => Answer::Target(target::find(context, name, application()?).await?),
            Query::Ancestors { head, commits } => {
                Answer::Ancestors(sources::ancestors(context, name, application()?, &head, commits).await?)
            }
            Query::Neighbors => Answer::Neighbors(neighbors::list(context).await?),
            Query::IsNamespaceEnding => Answer::IsNamespaceEnding(self.is_namespace_ending().await?),
            Query::Windows => Answer::Windows(
                context.windows.of(&context.cluster, [&name.namespace, &context.options.namespace]).await?,
            ),
            Query::NamespaceLabels => {
                let namespace = self
                    .remembering(&context.cluster)
                    .get(&Kind { namespaced: false, ..core_kind("Namespace") }, "", &name.namespace)
                    .await?;
                let labels = namespace
                    .and_then(|namespace| serde_json::from_value(namespace["metadata"]["labels"].clone()).ok());
                Answer::NamespaceLabels(labels.unwrap_or_default())
            }
            Query::AccountExists => {
                let account = Name::new(&name.namespace, self.account.as_deref().unwrap_or_default());
                context.watches.add_ahead(name, &Topic::Account(account.clone()));
                Answer::AccountExists(context.accounts.exists(&context.cluster, &account).await?)
            }
            Query::Snapshot(revision) => Answer::Snapshot(
                revision.name_any(),
                snapshots::open(&context.cluster, &self.discovery()?, self.keys, self.caches, *revision).await?,
            ),
            Query::MayWrite(rights) => {
                let is_allowed = target::may_write(context, &rights).await?;
                Answer::MayWrite(rights, is_allowed)
            }
            Query::Commit => Answer::Commit(sources::resolve(context, name, application()?).await?),
            Query::Render(inputs) => {
                let (rendering, is_large) =
                    sources::render(context, name, application()?, &self.readers()?, &inputs, &self.keys.hash).await?;
                if is_large || (inputs.revision.is_none() && rendering.state.is_ok()) {
                    self.caches.is_large.store(is_large, Ordering::Relaxed);
                }
                Answer::Render(inputs, rendering)
            }
            Query::Origins(mut blame) => {
                sources::blame(context, name, application()?, &self.readers()?, self.caches, &mut blame).await?;
                Answer::Origins(blame)
            }
            Query::Cluster(request) => Answer::Cluster(ksync_sync::answer(&self.tenant()?, name, request).await?),
            Query::Object(id) => {
                let found = ksync_sync::find_object(&self.remembering(&self.tenant()?), &id).await?;
                Answer::Object(id, found)
            }
            Query::Usage(namespace) => {
                let usage = ksync_sync::usage(&self.tenant()?, &namespace).await?;
                Answer::Usage(namespace, usage)
            }
            Query::Pods(workload) => {
                Answer::Pods(workload.id(), ksync_sync::pods_of(&self.tenant()?, &workload).await?)
            }
            Query::HelmRelease(Name { namespace, name, .. }) => {
                Answer::HelmRelease(ksync_sync::helm_release(&self.tenant()?, &namespace, &name).await?)
            }
            Query::Health(subject) => Answer::Health(self.observe(subject).await?),
            Query::PartialHealth(subject) => Answer::PartialHealth(self.observe(subject).await?),
            Query::Forecast { revision, changeset, secrets } => {
                let tenant = self.tenant()?;
                let predicted = ksync_sync::predict(&tenant, &changeset, &self.caches.pod_trials, &secrets);
                Answer::Forecast { revision, forecast: predicted.instrument(tracing::debug_span!("predict")).await? }
            }
        })
    }

    fn tenant(&self) -> Result<Cluster, Error> {
        target::tenant(self.context, &self.name, self.account.as_deref(), &self.cluster)
    }

    fn at_home(&self) -> Option<Cluster> {
        target::at_home(self.context, &self.name, self.account.as_deref())
    }

    fn readers(&self) -> Result<Readers, Error> {
        let (controller, target) = (self.remembering(&self.context.cluster), self.remembering(&self.tenant()?));
        Ok(Readers { controller, target, home: self.at_home().map(|home| self.remembering(&home)) })
    }

    async fn may_read(&self, other: &Name) -> Result<bool, Error> {
        let Some(home) = self.at_home() else { return Ok(false) };
        match home.typed::<Application>(&other.namespace).get(&other.name).await {
            Err(error) if error.is_forbidden() => Ok(false),
            read => read.map(|_| true),
        }
    }

    /// Whose kinds count.
    fn discovery(&self) -> Result<Cluster, Error> {
        if self.cluster.is_remote() { self.tenant() } else { Ok(self.context.cluster.clone()) }
    }

    fn remembering(&self, cluster: &Cluster) -> Cluster {
        self.reads.through(&self.caches.reads, cluster)
    }

    async fn observe(&self, subject: Subject) -> Result<Observation, Error> {
        let (tenant, checks) = (self.remembering(&self.tenant()?), self.context.health_checks.lock().all.clone());
        ksync_sync::observe(&tenant, Subject { checks, ..subject }).instrument(tracing::debug_span!("observe")).await
    }

    async fn watched_records(&self) -> WatchedRecords {
        let was_edited = self.context.edited.lock().remove(&self.name);
        let application = self.context.application_index.listing(&self.name).await.filter(|_| !was_edited);
        WatchedRecords { application, revisions: self.context.revision_index.listing(&self.name).await }
    }

    async fn watched(&self, kind: &GroupKind) -> Option<Listing> {
        let index = self.context.watches.add_ahead(&self.name, &Topic::Managed(self.cluster.clone(), kind.clone()))?;
        self.listings.0.lock().push((kind.clone(), index.clone()));
        index.listing(&self.name).await
    }

    async fn application(&self, name: &Name) -> Result<Option<Box<Application>>, Error> {
        Ok(self.context.cluster.typed(&name.namespace).get(&name.name).await?.map(Box::new))
    }

    async fn revisions_of(&self, name: &Name) -> Result<Vec<Revision>, Error> {
        let (selector, _turn) =
            (Selector::labels(format!("{}={}", keys::APPLICATION, name.name)), REVISION_LISTS.acquire().await);
        self.context.cluster.typed(&name.namespace).list(&selector).await
    }

    async fn is_namespace_ending(&self) -> Result<bool, Error> {
        let cluster = &self.context.cluster;
        let Some(kind) = cluster.kind("v1", "Namespace").await? else { return Ok(false) };
        Ok(cluster.get(&kind, "", &self.name.namespace).await?.is_none_or(|namespace| namespace.is_being_deleted()))
    }
}
