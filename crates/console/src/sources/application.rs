//! One Application: its Revisions, and its graph.

use std::collections::BTreeSet;

use ksync_api::{Application, GROUP, History, keys};
use ksync_client::{Client, State, history_selector};
use ksync_cluster::{Cluster, Result, Selector};
use ksync_manifest::{GroupKind, Object, ObjectId};
use ksync_sync::{Interest, objects_of};
use ksync_view::ObjectGraph;

use super::{field, interest};
use crate::feed::Source;
use crate::route::AppName;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct DetailOf(pub(crate) AppName);

pub(crate) struct Detail {
    pub(crate) state: State,
    /// An error if the caller may read the Application, but not its Revisions.
    pub(crate) history: Result<History>,
}

impl Source for DetailOf {
    /// `None` if there is no such Application.
    type Value = Option<Detail>;

    async fn read(&self, cluster: &Cluster) -> Result<Self::Value> {
        let Some(application) = get(cluster, &self.0).await? else { return Ok(None) };
        let mut history = match Client::new(cluster, &self.0.namespace, &self.0.name).history(&application).await {
            Err(error) if error.is_outage() => return Err(error),
            history => history,
        };
        let latest = application.status.as_ref().and_then(|status| status.latest_revision_name.as_deref());
        let mut latest = latest.and_then(|name| history.as_ref().ok()?.named(name)).cloned();
        if let Some((latest, history)) = latest.as_mut().zip(history.as_mut().ok()) {
            ksync_sync::read_pending_values(cluster, latest).await?;
            history.insert(latest.clone());
        }
        Ok(Some(Detail { state: State::new(application, latest), history }))
    }

    fn interests(&self, _: &Self::Value) -> BTreeSet<Interest> {
        let revisions = interest(GroupKind::new(GROUP, "Revision"), &self.0.namespace, history_selector(&self.0.name));
        BTreeSet::from([itself(&self.0), revisions])
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct GraphOf(pub(crate) AppName);

impl Source for GraphOf {
    type Value = ObjectGraph;

    async fn target(&self, home: &Cluster) -> Result<Cluster> {
        target_of(home, &self.0).await
    }

    async fn read(&self, cluster: &Cluster) -> Result<ObjectGraph> {
        let Some(application) = get(cluster, &self.0).await? else { return Ok(ObjectGraph::default()) };
        let graph = ObjectGraph::read(cluster, objects_of(cluster, &application).await?).await?;
        // The controller's causes have their origins in git, and are cleared of secrets that only it knows.
        Ok(graph.explained_by(&application.status.unwrap_or_default().diagnosis))
    }

    fn interests(&self, graph: &ObjectGraph) -> BTreeSet<Interest> {
        let places = graph.nodes.iter().map(|node| ObjectId::from(&node.resource));
        places.map(|id| interest(id.kind, &id.namespace, Selector::default())).chain([itself(&self.0)]).collect()
    }

    async fn update(&self, cluster: &Cluster, last: &ObjectGraph, changed: &[Object]) -> Result<Option<ObjectGraph>> {
        if self.is_touched(last, changed) { self.read(cluster).await.map(Some) } else { Ok(None) }
    }
}

impl GraphOf {
    /// The watches cover whole namespaces, where most changes are someone else's.
    fn is_touched(&self, graph: &ObjectGraph, changed: &[Object]) -> bool {
        let app = &*self.0.name;
        let names: BTreeSet<&str> = graph.nodes.iter().map(|node| &*node.resource.name).chain([app]).collect();
        changed.iter().any(|object| {
            let owners = object.items("/metadata/ownerReferences").iter().filter_map(|owner| owner["name"].as_str());
            object.label(keys::APPLICATION) == Some(app)
                || owners.chain([object.name()]).any(|name| names.contains(name))
        })
    }
}

pub(super) async fn target_of(home: &Cluster, app: &AppName) -> Result<Cluster> {
    home.target_of(&app.namespace, &get(home, app).await?.unwrap_or_default().spec.destination).await
}

async fn get(cluster: &Cluster, app: &AppName) -> Result<Option<Application>> {
    cluster.home().typed::<Application>(&app.namespace).get(&app.name).await
}

fn itself(app: &AppName) -> Interest {
    interest(GroupKind::new(GROUP, "Application"), &app.namespace, field("metadata.name", &app.name))
}
