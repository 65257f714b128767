//! One investigation: what rules read through, and the graph of suspects that they build.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use jiff::Timestamp;
use ksync_api::{Cause, ResourceRef};
use ksync_manifest::{Object, ObjectId};
use petgraph::graph::{DiGraph, NodeIndex};

use crate::edges::{pod_template, workload_of};
use crate::fault::Fault;
use crate::health::{self, Checks};
use crate::json::Json;
use crate::logs::Log;
use crate::prediction::Prediction;
use crate::words::{clip, plural};
use crate::{Answer, Depth, Filter, HiddenRead, Proposal, Query, Report, Snapshot, Subject, Verdict};

const WARNING_LIMIT: usize = 700;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Presence<'a> {
    Present(&'a Object),
    Absent,
    Unknown,
}

impl<'a> Presence<'a> {
    pub(crate) fn object(self) -> Option<&'a Object> {
        match self {
            Self::Present(object) => Some(object),
            _ => None,
        }
    }
}

#[derive(Default)]
pub(crate) struct Suspect {
    pub(crate) resource: ResourceRef,
    /// Shared by the Pods of one owner, so that equal faults in them are reported once.
    pub(crate) family: String,
    /// For a Pod, the workload whose template it has.
    pub(crate) workload: Option<ResourceRef>,
    pub(crate) faults: Vec<Fault>,
    pub(crate) hidden: BTreeSet<HiddenRead>,
    /// A verdict that a rule found in related objects, for an object that looks healthy by itself.
    pub(crate) waiting: Option<Verdict>,
    examined: bool,
}

pub(crate) struct Case<'a> {
    pub(crate) subject: &'a Subject,
    pub(crate) depth: Depth,
    /// An edge means "is unhealthy because of", and holds the field that leads there.
    pub(crate) trail: DiGraph<Suspect, String>,
    pub(crate) report: Report,
    pub(crate) checks: Checks<'a>,
    /// The subject's objects that run Pods, upcoming and refused ones too.
    pub(crate) workloads: Vec<&'a Object>,
    /// Set when the case is about the state that a plan would leave.
    pub(crate) prediction: Option<Prediction<'a>>,
    snapshot: &'a Snapshot,
    managed: BTreeMap<ObjectId, &'a Object>,
    nodes: BTreeMap<ObjectId, NodeIndex>,
    queue: VecDeque<(NodeIndex, &'a Object)>,
    /// How many ready Pods have had their logs read.
    pub(crate) searched_pods: usize,
    /// The kinds that a read for more detail was refused.
    pub(crate) unread: BTreeSet<String>,
    /// The suspect that new faults and edges are attached to.
    current: NodeIndex,
}

impl<'a> Case<'a> {
    pub(crate) fn new(subject: &'a Subject, snapshot: &'a Snapshot, depth: Depth) -> Self {
        let mut trail = DiGraph::new();
        let nobody = trail.add_node(Suspect::default());
        Self {
            subject,
            depth,
            trail,
            report: Report::default(),
            checks: Checks::new(&subject.checks),
            workloads: subject
                .objects
                .iter()
                .chain(&subject.upcoming)
                .chain(subject.refused.iter().map(|refusal| &refusal.object))
                .filter(|object| pod_template(object).is_object())
                .collect(),
            prediction: None,
            snapshot,
            managed: subject.objects.iter().map(|object| (object.id(), object)).collect(),
            nodes: BTreeMap::new(),
            queue: VecDeque::new(),
            unread: BTreeSet::new(),
            searched_pods: 0,
            current: nobody,
        }
    }

    pub(crate) fn verdict(&self, object: &Object) -> Verdict {
        self.checks.judge(object).unwrap_or_else(|| health::judge(object))
    }

    pub(crate) fn proposal(&self) -> Option<&'a Proposal> {
        self.prediction.as_ref().map(|prediction| prediction.proposal)
    }

    // Reading.

    /// `None` when the answer is not known. A refusal is noted against the current suspect.
    pub(crate) fn read(&mut self, query: &Query) -> Option<Vec<&'a Object>> {
        if let Some(Answer::Hidden(why)) = self.snapshot.answer(query) {
            self.trail[self.current].hidden.insert(HiddenRead::of(query, why));
        }
        self.read_optional(query)
    }

    /// A read that only adds detail, so a refusal is not reported.
    pub(crate) fn read_optional(&mut self, query: &Query) -> Option<Vec<&'a Object>> {
        let live = match (self.snapshot.answer(query), &query.filter) {
            (Some(Answer::Found(objects)), Filter::Labels(labels)) => {
                Some(objects.iter().filter(|object| labels.matches(&object["metadata"]["labels"])).collect())
            }
            (Some(Answer::Found(objects)), _) => Some(objects.iter().collect()),
            (Some(Answer::NotServed), _) => Some(Vec::new()),
            (Some(Answer::Hidden(_)), filter) => {
                self.unread.insert(match filter {
                    Filter::Log { .. } => "some logs".to_owned(),
                    Filter::Fields(_) if query.namespace.is_empty() => {
                        format!("{} of other namespaces", plural(&query.kind.kind))
                    }
                    _ => plural(&query.kind.kind),
                });
                None
            }
            (None, _) => {
                self.report.wanted.insert(query.clone());
                None
            }
        }?;
        Some(match self.proposal() {
            Some(proposal) => proposal.overlay(query, live),
            None => live,
        })
    }

    pub(crate) fn read_and_watch(&mut self, query: Query) -> Option<Vec<&'a Object>> {
        let objects = self.read(&query);
        self.watch(query);
        objects
    }

    pub(crate) fn get(&mut self, id: &ObjectId) -> Presence<'a> {
        if let Some(object) = self.managed.get(id) {
            return Presence::Present(object);
        }
        if self.proposal().is_some_and(|proposal| proposal.prunes(id)) {
            return Presence::Absent;
        }
        match self.read(&Query::named(id)) {
            Some(found) => found.first().map_or(Presence::Absent, |object| Presence::Present(object)),
            None => Presence::Unknown,
        }
    }

    /// Like [`Self::get`], for a read that only adds detail.
    pub(crate) fn peek(&mut self, id: &ObjectId) -> Presence<'a> {
        let found = self.managed.get(id).map(|own| vec![*own]).or_else(|| self.read_optional(&Query::named(id)));
        found.map_or(Presence::Unknown, |found| {
            found.first().map_or(Presence::Absent, |object| Presence::Present(object))
        })
    }

    /// `None` if it cannot be read.
    pub(crate) fn log(&mut self, pod: &Object, container: &str, previous: bool) -> Option<Log<'a>> {
        let filter = Filter::Log { pod: pod.name().to_owned(), container: container.to_owned(), previous };
        Some(Log(self.read_optional(&Query::new(("", "Pod"), pod.namespace(), filter))?.first()?["text"].text()))
    }

    /// What discovery says of the kinds of a group and its subgroups, or of all named groups if it is empty.
    pub(crate) fn kinds_of(&mut self, group: &str) -> Option<Vec<&'a Object>> {
        self.read_optional(&Query::new((group, ""), "", Filter::Kinds))
    }

    /// Treats a refusal as an empty answer. `None` until there is an answer, so that a rule does not try its next guess
    /// yet.
    pub(crate) fn read_or_empty(&mut self, query: &Query) -> Option<Vec<&'a Object>> {
        self.read_optional(query).or_else(|| self.snapshot.answer(query).map(|_| Vec::new()))
    }

    /// Whether a read was refused while the current suspect was examined.
    pub(crate) fn has_hidden_reads(&self) -> bool {
        !self.trail[self.current].hidden.is_empty()
    }

    pub(crate) fn is_served(&self, query: &Query) -> bool {
        !matches!(self.snapshot.answer(query), Some(Answer::NotServed))
    }

    /// The Events of an object, oldest first.
    pub(crate) fn events(&mut self, object: &Object) -> Option<Vec<&'a Object>> {
        let namespace = if object.namespace().is_empty() { "default" } else { object.namespace() };
        let filter = Filter::Fields(format!("involvedObject.uid={}", object.uid()));
        let mut events = self.read_and_watch(Query::new(("", "Event"), namespace, filter))?;
        events.sort_by_cached_key(|event| last_seen(event));
        Some(events)
    }

    pub(crate) fn watch(&mut self, query: Query) {
        if matches!(self.snapshot.answer(&query), Some(Answer::Found(_))) {
            self.report.watched.insert(query);
        }
    }

    pub(crate) fn is_managed(&self, id: &ObjectId) -> bool {
        self.managed.contains_key(id)
    }

    pub(crate) fn is_upcoming(&self, id: &ObjectId) -> bool {
        self.subject.upcoming.iter().any(|object| object.name() == id.name && object.id() == *id)
    }

    /// The earlier causes whose chain passes through `object`.
    pub(crate) fn earlier(&self, object: &Object) -> impl Iterator<Item = &'a Cause> {
        let is_it = |step: &ResourceRef| {
            step.name == object.name() && step.kind == object.kind() && step.namespace == object.namespace()
        };
        self.subject.previous.iter().filter(move |cause| cause.chain.iter().any(is_it))
    }

    // Time.

    /// Whether `seconds` have passed since then. If not, this schedules a recheck for that time.
    pub(crate) fn elapsed(&mut self, since: Option<Timestamp>, seconds: i64) -> bool {
        let Some(since) = since else { return false };
        let left = seconds.saturating_sub(self.snapshot.now.as_second() - since.as_second());
        if left > 0 {
            let left = Duration::from_secs(left.unsigned_abs());
            self.report.recheck_after = Some(self.report.recheck_after.map_or(left, |sooner| sooner.min(left)));
        }
        left <= 0
    }

    // Findings.

    pub(crate) fn find(&mut self, fault: Fault) {
        self.trail[self.current].faults.push(fault);
    }

    /// Warns about an object of a plan: something that may matter but is not a fault.
    pub(crate) fn warn(&mut self, object: &Object, warning: String) {
        if let Some(prediction) = &mut self.prediction {
            prediction.warnings.insert((object.id(), clip(&warning, WARNING_LIMIT)));
        }
    }

    pub(crate) fn wait(&mut self, verdict: Verdict) {
        self.trail[self.current].waiting.get_or_insert(verdict);
    }

    /// Continues to an object, which its own rules will examine.
    pub(crate) fn follow(&mut self, object: &'a Object, field: &str) {
        // A prediction starts at the manifest that holds the mistake, not at one that leads to it.
        if self.prediction.is_some() && self.is_managed(&object.id()) {
            return;
        }
        let node = self.lead(object.reference(), field);
        self.enqueue(node, object);
    }

    /// Continues to an object, present or not, and attaches a fault to it.
    pub(crate) fn blame(&mut self, resource: ResourceRef, field: &str, fault: Fault) {
        self.through(resource, field, |case| case.find(fault));
    }

    /// Like [`Self::blame`], for a fault in how the object is used, which does not affect its other users.
    pub(crate) fn blame_use(&mut self, resource: ResourceRef, field: &str, fault: Fault) {
        self.through_use(resource, field, |case| case.find(fault));
    }

    /// Like [`Self::through`], for what does not affect the object's other users.
    pub(crate) fn through_use(&mut self, resource: ResourceRef, field: &str, next: impl FnOnce(&mut Self)) {
        self.watch(Query::named(&ObjectId::from(&resource)));
        let node = self.trail.add_node(Suspect::new(resource));
        self.trail.add_edge(self.current, node, field.to_owned());
        self.at(node, next);
    }

    /// Those of the current suspect.
    pub(crate) fn faults(&mut self) -> &mut Vec<Fault> {
        &mut self.trail[self.current].faults
    }

    /// What the current suspect leads to directly.
    pub(crate) fn leads(&self) -> impl Iterator<Item = &Suspect> {
        self.trail.neighbors(self.current).map(|node| &self.trail[node])
    }

    pub(crate) fn has_leads_to_faults(&self) -> bool {
        self.leads().any(|lead| !lead.faults.is_empty())
    }

    /// Continues to an object, and runs `next` there.
    pub(crate) fn through(&mut self, resource: ResourceRef, field: &str, next: impl FnOnce(&mut Self)) {
        let node = self.lead(resource, field);
        self.at(node, next);
    }

    pub(crate) fn at(&mut self, node: NodeIndex, next: impl FnOnce(&mut Self)) {
        let before = std::mem::replace(&mut self.current, node);
        next(self);
        self.current = before;
    }

    pub(crate) fn node(&mut self, resource: ResourceRef) -> NodeIndex {
        let id = ObjectId::from(&resource);
        *self.nodes.entry(id).or_insert_with(|| self.trail.add_node(Suspect::new(resource)))
    }

    pub(crate) fn enqueue(&mut self, node: NodeIndex, object: &'a Object) {
        let suspect = &mut self.trail[node];
        if !std::mem::replace(&mut suspect.examined, true) {
            if let Some(owner) = object.controller().filter(|_| object.is("", "Pod")) {
                (suspect.family, suspect.workload) = (owner["uid"].text().to_owned(), workload_of(object));
            }
            self.queue.push_back((node, object));
        }
    }

    pub(crate) fn next_suspect(&mut self) -> Option<(NodeIndex, &'a Object)> {
        self.queue.pop_front()
    }

    fn lead(&mut self, resource: ResourceRef, field: &str) -> NodeIndex {
        self.watch(Query::named(&ObjectId::from(&resource)));
        let node = self.node(resource);
        if node != self.current && !self.trail.contains_edge(self.current, node) {
            self.trail.add_edge(self.current, node, field.to_owned());
        }
        node
    }
}

impl Suspect {
    pub(crate) fn new(resource: ResourceRef) -> Self {
        Self { family: format!("{resource:?}"), resource, ..Self::default() }
    }
}

/// When an Event last happened, in either of the two ways that Events say it.
pub(crate) fn last_seen(event: &Object) -> Option<Timestamp> {
    let times = [&event["series"]["lastObservedTime"], &event["lastTimestamp"], &event["eventTime"]];
    times.into_iter().find_map(Json::time).or_else(|| crate::json::created(event))
}
