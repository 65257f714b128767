//! A graph with its causes marked on it.

use std::collections::BTreeSet;

use ksync_api::{Cause, HealthCheck, HealthState, ResourceRef, reason};
use ksync_cluster::{Cluster, Result, Selector};
use ksync_diagnosis::{HiddenRead, NodeState, Relation};
use ksync_manifest::{Object, ObjectId};
use ksync_sync::{Found, Subject, inspect_with_graph};
use serde::Serialize;

#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectGraph {
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
    pub causes: Vec<Cause>,
    pub not_visible: BTreeSet<HiddenRead>,
}

#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Node {
    /// Its place in [`ObjectGraph::nodes`].
    pub id: usize,
    pub resource: ResourceRef,
    /// A health state, or Missing or Unreadable.
    pub state: String,
    /// The reason of the cause that it is the root of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub root_of: Option<String>,
    /// Whether the chain of a cause passes through it.
    pub on_chain: bool,
    #[serde(skip)]
    pub is_subject: bool,
}

#[derive(Clone, Serialize)]
pub struct Edge {
    pub from: usize,
    pub to: usize,
    pub relation: &'static str,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub field: String,
    pub optional: bool,
}

/// The objects with the cluster's HealthChecks, if there are any and the caller may read them.
pub async fn subject(cluster: &Cluster, objects: Vec<Object>) -> Subject {
    let checks = cluster.home().typed::<HealthCheck>("").list(&Selector::default()).await.unwrap_or_default();
    Subject { objects, checks, ..Subject::default() }
}

impl ObjectGraph {
    /// Reads all that the objects own, select and refer to, and diagnoses it.
    pub async fn read(cluster: &Cluster, found: Found) -> Result<Self> {
        let (graph, report) = inspect_with_graph(cluster, &subject(cluster, found.objects).await).await?;
        let nodes = graph.nodes().enumerate().map(|(id, node)| {
            let resource = &node.resource;
            let state = match &node.state {
                NodeState::Present(own) => report.health.get(&resource.into()).unwrap_or(own).state.to_string(),
                NodeState::Missing => Node::MISSING.to_owned(),
                NodeState::Unreadable => Node::UNREADABLE.to_owned(),
            };
            Node { id, resource: resource.clone(), state, is_subject: node.is_subject, ..Node::default() }
        });
        let edges = graph.edges().map(|(from, to, relation)| {
            let (relation, field, optional) = match relation {
                Relation::Owns => (Edge::OWNS, "", false),
                Relation::Selects => (Edge::SELECTS, "", false),
                Relation::Calls { field } => (Edge::CALLS, &**field, false),
                Relation::MadeBy => (Edge::MADE_BY, "", false),
                Relation::RefersTo { field, optional } => (Edge::REFERS_TO, &**field, *optional),
            };
            Edge { from, to, relation, field: field.to_owned(), optional }
        });
        let not_visible = found.hidden.into_iter().chain(graph.hidden.iter().cloned()).collect();
        let mut marked = Self { nodes: nodes.collect(), edges: edges.collect(), causes: report.causes, not_visible };
        marked.mark_causes();
        Ok(marked)
    }

    /// The same graph with other causes, such as those in a status. Objects in their chains are added if the graph
    /// lacks them.
    #[must_use]
    pub fn explained_by(mut self, causes: &[Cause]) -> Self {
        for cause in causes {
            let links = cause.chain.iter().chain([&cause.resource]);
            let mut chain: Vec<usize> = links.map(|link| self.node_for(link, cause)).collect();
            chain.dedup();
            for (&from, &to) in chain.iter().zip(chain.iter().skip(1)) {
                if !self.edges.iter().any(|edge| (edge.from, edge.to) == (from, to)) {
                    self.edges.push(Edge { from, to, relation: Edge::NEEDS, field: String::new(), optional: false });
                }
            }
        }
        self.causes = causes.to_vec();
        self.mark_causes();
        self
    }

    /// Only the nodes that it `keeps`, with the edges between them.
    #[must_use]
    pub fn narrowed(&self, keeps: impl Fn(&Node) -> bool) -> Self {
        let kept: Vec<_> = self.nodes.iter().filter(|node| keeps(node)).collect();
        let place = |id: usize| kept.binary_search_by_key(&id, |node| node.id).ok();
        let edges = self
            .edges
            .iter()
            .filter_map(|edge| Some(Edge { from: place(edge.from)?, to: place(edge.to)?, ..edge.clone() }));
        Self {
            nodes: kept.iter().enumerate().map(|(id, node)| Node { id, ..(*node).clone() }).collect(),
            edges: edges.collect(),
            causes: self.causes.clone(),
            not_visible: self.not_visible.clone(),
        }
    }

    pub fn find(&self, resource: &ResourceRef) -> Option<&Node> {
        self.nodes.iter().find(|node| is_same(&node.resource, resource))
    }

    fn node_for(&mut self, link: &ResourceRef, cause: &Cause) -> usize {
        if let Some(node) = self.find(link) {
            return node.id;
        }
        let state = if self.not_visible.iter().any(|read| read.is_list_of(&link.kind)) {
            Node::UNREADABLE.to_owned()
        } else if cause.reason == reason::RESOURCE_MISSING && is_same(link, &cause.resource) {
            Node::MISSING.to_owned()
        } else {
            HealthState::Unknown.to_string()
        };
        let id = self.nodes.len();
        self.nodes.push(Node { id, resource: link.clone(), state, ..Node::default() });
        id
    }

    fn mark_causes(&mut self) {
        for node in &mut self.nodes {
            let rooted = self.causes.iter().find(|cause| is_same(&cause.resource, &node.resource));
            node.root_of = rooted.map(|cause| cause.reason.clone());
            node.on_chain = self.causes.iter().flat_map(|cause| &cause.chain).any(|link| is_same(link, &node.resource));
        }
    }
}

fn is_same(one: &ResourceRef, other: &ResourceRef) -> bool {
    one.name == other.name && ObjectId::from(one) == ObjectId::from(other)
}

impl Node {
    pub const MISSING: &str = "Missing";
    pub const UNREADABLE: &str = "Unreadable";
    /// If there are more similar Pods than this, they are shown as one.
    pub const FOLD_ABOVE: usize = 3;

    /// Its cause or state. Empty if it is healthy.
    pub fn remark(&self) -> &str {
        let state = (self.state != HealthState::Healthy.to_string()).then_some(&*self.state);
        self.root_of.as_deref().or(state).unwrap_or_default()
    }

    /// Whether it may be folded with others like it.
    pub fn is_plain_pod(&self) -> bool {
        self.resource.kind == "Pod" && !self.on_chain
    }
}

impl Edge {
    pub const OWNS: &str = "owns";
    pub const SELECTS: &str = "selects";
    pub const CALLS: &str = "calls";
    pub const MADE_BY: &str = "madeBy";
    pub const REFERS_TO: &str = "refersTo";
    /// A step that only a cause's chain takes.
    pub const NEEDS: &str = "needs";
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recorded_chain_is_drawn_whole_also_where_the_caller_sees_nothing() {
        let link = |kind: &str| ResourceRef { kind: kind.into(), name: "a".into(), ..Default::default() };
        let graph = ObjectGraph {
            nodes: vec![Node { resource: link("Job"), state: "Degraded".into(), ..Node::default() }],
            not_visible: BTreeSet::from([HiddenRead::list("Pod", "forbidden")]),
            ..ObjectGraph::default()
        };
        let cause = |reason: &str, kinds: &[&str]| Cause {
            reason: reason.into(),
            resource: link(kinds[kinds.len() - 1]),
            chain: kinds.iter().map(|kind| link(kind)).collect(),
            ..Cause::default()
        };
        let graph =
            graph.explained_by(&[cause("OOMKilled", &["Job", "Pod"]), cause(reason::RESOURCE_MISSING, &["Service"])]);
        let nodes: Vec<_> = graph.nodes.iter().map(|node| (&*node.state, node.root_of.as_deref())).collect();
        assert_eq!(
            nodes,
            [("Degraded", None), ("Unreadable", Some("OOMKilled")), ("Missing", Some("ResourceMissing"))]
        );
        assert_eq!(graph.edges.iter().map(|edge| (edge.from, edge.to)).collect::<Vec<_>>(), [(0, 1)]);
    }
}
