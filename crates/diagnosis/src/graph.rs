//! The graph of what some objects own, select and refer to, healthy or not.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use ksync_api::ResourceRef;
use ksync_manifest::{Object, ObjectId};
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::EdgeRef;

use crate::case::{Case, Presence};
use crate::edges::calls::calls;
use crate::edges::table::{CHILDREN, JOB, POD, PVC, REPLICA_SET, SERVICE, WORKLOADS};
use crate::edges::{ephemeral_pvcs, is_custom, is_kind, links};
use crate::json::is_owned_by;
use crate::{Depth, Filter, HiddenRead, Labels, Query, Snapshot, Subject, Verdict};

#[derive(Clone, Debug)]
pub struct Node {
    pub resource: ResourceRef,
    pub state: NodeState,
    /// Whether it is one of the subject's objects.
    pub is_subject: bool,
}

#[derive(Clone, Debug)]
pub enum NodeState {
    /// Its own verdict, ignoring the objects below it.
    Present(Verdict),
    Missing,
    Unreadable,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Relation {
    Owns,
    Selects,
    RefersTo {
        field: String,
        optional: bool,
    },
    /// From a workload to a Service whose address it has.
    Calls {
        field: String,
    },
    /// From a Secret to what makes it.
    MadeBy,
}

/// Nodes are numbered from 0, the subject's objects first.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    inner: DiGraph<Node, Relation>,
    /// The reads that were refused.
    pub hidden: BTreeSet<HiddenRead>,
    /// The reads that the snapshot lacked, as in [`crate::Report::wanted`].
    pub wanted: BTreeSet<Query>,
}

impl Graph {
    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.inner.node_weights()
    }

    /// In the order in which they were found.
    pub fn edges(&self) -> impl Iterator<Item = (usize, usize, &Relation)> {
        self.inner.edge_references().map(|edge| (edge.source().index(), edge.target().index(), edge.weight()))
    }
}

struct Builder<'a> {
    case: Case<'a>,
    graph: DiGraph<Node, Relation>,
    nodes: BTreeMap<ObjectId, NodeIndex>,
    /// With each object, the targets that its owners have already named in their templates.
    queue: VecDeque<(NodeIndex, &'a Object, BTreeSet<ObjectId>)>,
}

pub fn graph(subject: &Subject, snapshot: &Snapshot) -> Graph {
    let case = Case::new(subject, snapshot, Depth::Thorough);
    let mut builder = Builder { case, graph: DiGraph::new(), nodes: BTreeMap::new(), queue: VecDeque::new() };
    let mut objects: Vec<&Object> = subject.objects.iter().collect();
    objects.sort_by_cached_key(|object| (object.kind(), object.id()));
    for object in objects {
        builder.node(object.reference(), Presence::Present(object), &BTreeSet::new());
    }
    // A Service comes last, so that the Pods which it selects have been met under their owners.
    let mut services = Vec::new();
    loop {
        while let Some((node, object, named)) = builder.queue.pop_front() {
            builder.expand(node, object, named);
            services.extend(object.is("", "Service").then_some((node, object)));
        }
        let Some((node, service)) = services.pop() else { break };
        builder.select(node, service);
    }
    let Builder { case, graph, .. } = builder;
    let hidden = case.trail.node_weights().flat_map(|suspect| suspect.hidden.iter().cloned()).collect();
    Graph { inner: graph, hidden, wanted: case.report.wanted }
}

impl<'a> Builder<'a> {
    fn node(&mut self, resource: ResourceRef, presence: Presence<'a>, named: &BTreeSet<ObjectId>) -> NodeIndex {
        let id = ObjectId::from(&resource);
        if let Some(node) = self.nodes.get(&id) {
            return *node;
        }
        let state = match presence {
            Presence::Present(object) => NodeState::Present(self.case.verdict(object)),
            Presence::Absent => NodeState::Missing,
            Presence::Unknown => NodeState::Unreadable,
        };
        let node = self.graph.add_node(Node { resource, state, is_subject: self.case.is_managed(&id) });
        self.nodes.insert(id, node);
        self.queue.extend(presence.object().map(|object| (node, object, named.clone())));
        node
    }

    fn join(&mut self, from: NodeIndex, to: NodeIndex, relation: Relation) {
        match self.graph.find_edge(from, to) {
            // One required reference outweighs any number of optional ones.
            Some(edge) if matches!(self.graph[edge], Relation::RefersTo { optional: true, .. }) => {
                self.graph[edge] = relation
            }
            Some(_) => {}
            None => drop(self.graph.add_edge(from, to, relation)),
        }
    }

    fn expand(&mut self, node: NodeIndex, object: &'a Object, mut named: BTreeSet<ObjectId>) {
        let mut own = links(object);
        own.retain(|link| !named.contains(&link.id()) && !link.is_given_to_all());
        named.extend(own.iter().map(|link| link.id()));
        for call in calls(object, &mut |id| self.case.peek(id).object()) {
            let Some(callee) = call.callee(object.namespace()).filter(|callee| named.insert(callee.service.clone()))
            else {
                continue;
            };
            let services = self.case.read_optional(&Query::all(SERVICE, &callee.service.namespace)).unwrap_or_default();
            if let Some(service) = services.into_iter().find(|service| service.name() == callee.service.name) {
                let target = self.node(service.reference(), Presence::Present(service), &BTreeSet::new());
                self.join(node, target, Relation::Calls { field: call.field });
            }
        }
        for child in self.children(object) {
            let child = self.node(child.reference(), Presence::Present(child), &named);
            self.join(node, child, Relation::Owns);
        }
        for link in own {
            let presence = self.case.get(&link.id());
            let target = self.node(link.target.clone(), presence, &BTreeSet::new());
            self.join(node, target, Relation::RefersTo { optional: link.is_optional(), field: link.field });
            let is_lacking = link.target.kind == "Secret" && matches!(presence, Presence::Absent);
            let (namespace, name) = (&link.target.namespace, &link.target.name);
            if let Some(producer) =
                is_lacking.then(|| crate::rules::producer(&mut self.case, namespace, name)).flatten()
            {
                let producer = self.node(producer.reference(), Presence::Present(producer), &BTreeSet::new());
                self.join(target, producer, Relation::MadeBy);
            }
        }
    }

    fn children(&mut self, owner: &Object) -> Vec<&'a Object> {
        let mut kinds: Vec<_> =
            CHILDREN.iter().filter(|(kind, _)| is_kind(owner, *kind)).map(|(_, child)| *child).collect();
        if is_custom(owner) && !owner.namespace().is_empty() {
            kinds.extend(WORKLOADS.iter().chain(&[REPLICA_SET, JOB, PVC, POD]));
        }
        let selector =
            if is_custom(owner) { Labels::default() } else { Labels::from_selector(&owner["spec"]["selector"]) };
        let query = |kind| Query::new(kind, owner.namespace(), Filter::Labels(selector.clone()));
        let mut children: Vec<&Object> =
            kinds.into_iter().filter_map(|kind| self.case.read(&query(kind))).flatten().collect();
        if is_kind(owner, POD) {
            children.extend(ephemeral_pvcs(owner).filter_map(|(_, pvc)| self.case.get(&pvc).object()));
        }
        let is_retired = |child: &Object| child.kind() == "ReplicaSet" && child["spec"]["replicas"] == 0;
        children.retain(|child| is_owned_by(child, owner) && !is_retired(child));
        children
    }

    fn select(&mut self, node: NodeIndex, service: &Object) {
        let selector = Labels::from_map(&service["spec"]["selector"]);
        if selector.is_empty() {
            return;
        }
        for pod in self.case.read(&Query::new(POD, service.namespace(), Filter::Labels(selector))).unwrap_or_default() {
            let pod = self.node(pod.reference(), Presence::Present(pod), &BTreeSet::new());
            self.join(node, pod, Relation::Selects);
        }
    }
}
