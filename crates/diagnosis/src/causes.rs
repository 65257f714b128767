//! From the graph of suspects to verdicts and an ordered list of causes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use ksync_api::{Cause, Failure, HealthState, ResourceRef};
use ksync_manifest::ObjectId;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Bfs, Walker};

use crate::case::{Case, Suspect};
use crate::edges::pod_spec_path;
use crate::fault::Fault;
use crate::words::{between, clip, in_namespace};
use crate::{HiddenRead, Report, Verdict, warning};

pub(crate) const MESSAGE_LIMIT: usize = 450;
const QUOTE_LIMIT: usize = 350;
/// A short message leaves its quote more room, which one of Pod Security needs.
const EVIDENCE_LIMIT: usize = 880;
const HIDDEN_LIMIT: usize = 200;
pub(crate) const HINT_LIMIT: usize = 512;
pub(crate) const FIELD_LIMIT: usize = 512;
const NAME_LIMIT: usize = 253;
const NOT_VISIBLE: &str = "; not visible: ";

type Trail = DiGraph<Suspect, String>;

/// Where chains begin.
pub(crate) struct Start<'a> {
    pub(crate) node: NodeIndex,
    pub(crate) kind: StartKind<'a>,
}

pub(crate) enum StartKind<'a> {
    Refused(&'a Failure),
    /// A verdict is `fixed` when a HealthCheck gave it.
    Live {
        verdict: Verdict,
        fixed: bool,
    },
}

/// One path from a managed object to one fault.
struct FaultPath<'a> {
    start: &'a Start<'a>,
    path: Vec<NodeIndex>,
    fault: &'a Fault,
}

/// Lower is more important.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Refusal,
    Root,
    Symptom,
    DegradedVerdict,
    Transient,
    Verdict,
}

pub(crate) fn conclude(case: Case<'_>, starts: Vec<Start<'_>>) -> Report {
    let not_checked = warning::not_checked(&case);
    let Case { trail, mut report, subject, .. } = case;
    let mut best: BTreeMap<(&str, &str, &str), (FaultPath<'_>, BTreeSet<NodeIndex>)> = BTreeMap::new();
    let mut ranked: Vec<(Rank, usize, Cause)> = Vec::new();
    for start in &starts {
        let fault_paths = fault_paths(&trail, start);
        if let StartKind::Live { verdict, fixed } = &start.kind {
            let suspect = &trail[start.node];
            let verdict = if *fixed { verdict.clone() } else { revise(verdict, suspect, &fault_paths) };
            if fault_paths.is_empty() && verdict.state != HealthState::Healthy {
                let rank = if verdict.state == HealthState::Degraded { Rank::DegradedVerdict } else { Rank::Verdict };
                ranked.push((rank, 0, plain(&trail, start.node, &verdict)));
            }
            report.health.insert(ObjectId::from(&suspect.resource), verdict);
        }
        for fault_path in fault_paths {
            let key = (&*trail[fault_path.root()].family, &*fault_path.fault.reason, &*fault_path.fault.part);
            let mut affected = BTreeSet::from([start.node]);
            let fault_path = match best.remove(&key) {
                Some((other, others)) => {
                    affected.extend(others);
                    std::cmp::min_by_key(other, fault_path, |fault_path| fault_path.preference(&trail))
                }
                None => fault_path,
            };
            best.insert(key, (fault_path, affected));
        }
    }
    report.explained = !best.is_empty();
    for (fault_path, affected) in best.into_values() {
        ranked.push((fault_path.rank(), affected.len(), fault_path.cause(&trail, &subject.previous)));
    }
    ranked.sort_by_cached_key(|(rank, affected, cause)| {
        (*rank, Reverse(*affected), cause.chain.clone(), cause.field.clone(), cause.reason.clone())
    });
    report.refusals = ranked.iter().filter(|(rank, ..)| *rank == Rank::Refusal).count();
    report.causes = ranked.into_iter().map(|(_, _, cause)| cause).collect();
    warning::tidy(&mut report);
    report.not_checked = not_checked;
    report.hidden = trail.node_weights().flat_map(|suspect| suspect.hidden.iter().cloned()).collect();
    report
}

/// Every fault under `start` that no deeper one explains, each by its shortest path.
fn fault_paths<'a>(trail: &'a Trail, start: &'a Start<'a>) -> Vec<FaultPath<'a>> {
    let mut found = Vec::new();
    let mut seen = BTreeSet::from([start.node]);
    let mut paths = VecDeque::from([vec![start.node]]);
    while let Some(path) = paths.pop_front() {
        let Some(&node) = path.last() else { continue };
        let faults = trail[node].faults.iter().filter(|fault| !fault.symptom || !is_explained(trail, node));
        found.extend(faults.map(|fault| FaultPath { start, path: path.clone(), fault }));
        // The order in which rules named them is their order of preference.
        let next: BTreeSet<NodeIndex> = trail.neighbors(node).collect();
        paths.extend(next.into_iter().filter(|next| seen.insert(*next)).map(|next| [&path[..], &[next]].concat()));
    }
    found
}

fn below(trail: &Trail, node: NodeIndex) -> impl Iterator<Item = NodeIndex> {
    Bfs::new(trail, node).iter(trail)
}

/// Symptoms that lead to each other, as an owner's and its child's may, do not explain each other away.
fn is_explained(trail: &Trail, node: NodeIndex) -> bool {
    below(trail, node).any(|other| {
        let faults = &trail[other].faults;
        faults.iter().any(|fault| !fault.symptom) || !faults.is_empty() && !below(trail, other).any(|up| up == node)
    })
}

/// The object's own verdict, made worse by the faults below it.
fn revise(own: &Verdict, suspect: &Suspect, fault_paths: &[FaultPath<'_>]) -> Verdict {
    let Some(FaultPath { fault, .. }) =
        fault_paths.iter().min_by_key(|fault_path| (fault_path.fault.transient, fault_path.fault.symptom))
    else {
        return suspect.waiting.as_ref().filter(|_| own.state == HealthState::Healthy).unwrap_or(own).clone();
    };
    let degraded = !fault.transient || own.state == HealthState::Degraded;
    Verdict {
        state: if degraded { HealthState::Degraded } else { HealthState::Progressing },
        reason: fault.reason.clone(),
        message: clip(&fault.message, MESSAGE_LIMIT),
        is_assumed: false,
        ..own.clone()
    }
}

fn plain(trail: &Trail, node: NodeIndex, verdict: &Verdict) -> Cause {
    let resource = bounded(&trail[node].resource);
    let hidden = hidden(trail, below(trail, node));
    let hint = if verdict.reason == crate::reason::HEALTH_CHECK_ERROR {
        "Correct the rule: `kubectl edit healthcheck`. Guard a field that may be absent with has().".to_owned()
    } else if below(trail, node).flat_map(|node| &trail[node].hidden).any(HiddenRead::is_of_dump) {
        "To get a root cause, add what is not visible to the dump.".to_owned()
    } else if !hidden.is_empty() {
        "To get a root cause, grant read access to what is not visible.".to_owned()
    } else if verdict.state == HealthState::Degraded {
        let (kind, namespace) = (resource.kind.to_lowercase(), in_namespace(&resource.namespace));
        format!("See `kubectl describe {kind} {}{namespace}`.", resource.name)
    } else {
        String::new()
    };
    Cause {
        reason: verdict.reason.clone(),
        message: clip(&verdict.message, MESSAGE_LIMIT + QUOTE_LIMIT) + &hidden,
        summary: resource.to_string(),
        chain: vec![resource.clone()],
        resource,
        hint: clip(&hint, HINT_LIMIT),
        ..Cause::default()
    }
}

/// A reference to something that does not exist can hold any text at all.
pub(crate) fn bounded(resource: &ResourceRef) -> ResourceRef {
    let [api_version, kind, namespace, name] =
        [&resource.api_version, &resource.kind, &resource.namespace, &resource.name].map(|part| clip(part, NAME_LIMIT));
    ResourceRef { api_version, kind, namespace, name }
}

fn hidden(trail: &Trail, nodes: impl Iterator<Item = NodeIndex>) -> String {
    let reads: BTreeSet<_> = nodes.flat_map(|node| &trail[node].hidden).collect();
    let mut text = String::new();
    for read in reads.into_iter().map(|read| clip(&read.to_string(), HIDDEN_LIMIT)) {
        if text.is_empty() {
            text = format!("{NOT_VISIBLE}{read}");
        } else if text.len() + read.len() <= HIDDEN_LIMIT {
            text = format!("{text}; {read}");
        }
    }
    text
}

impl FaultPath<'_> {
    fn root(&self) -> NodeIndex {
        self.path.last().copied().unwrap_or(self.start.node)
    }

    fn rank(&self) -> Rank {
        match (&self.start.kind, self.fault) {
            (StartKind::Refused(_), _) => Rank::Refusal,
            (_, Fault { transient: true, .. }) => Rank::Transient,
            (_, Fault { symptom: true, .. }) => Rank::Symptom,
            _ => Rank::Root,
        }
    }

    /// A workload is the best place to start from, since its manifest most often holds the mistake.
    fn preference(&self, trail: &Trail) -> impl Ord + use<> {
        let first = &trail[self.start.node].resource;
        let is_workload = first.kind != "Pod" && pod_spec_path(&ObjectId::from(first).kind).is_some();
        let mut after_pod = self.path.iter().map(|node| &*trail[*node].resource.kind).skip_while(|kind| *kind != "Pod");
        (
            self.rank(),
            !is_workload,
            after_pod.any(|kind| kind == "Service"),
            Reverse(self.path.len()),
            first.clone(),
            self.root(),
        )
    }

    fn cause(&self, trail: &Trail, previous: &[Cause]) -> Cause {
        let chain: Vec<ResourceRef> = self.path.iter().map(|node| bounded(&trail[*node].resource)).collect();
        let hidden = hidden(trail, self.path.iter().copied().chain(below(trail, self.root())));
        let mut own = clip(&self.fault.message, MESSAGE_LIMIT);
        let mut quote = clip(&self.fault.quote, QUOTE_LIMIT.max(EVIDENCE_LIMIT - own.chars().count()));
        let (field, holder) = self.field(trail);
        if let (StartKind::Refused(failure), [first, _, ..]) = (&self.start.kind, chain.as_slice()) {
            own = format!("{own}. That is why {first} cannot be applied");
            quote = clip(&failure.message, QUOTE_LIMIT);
        }
        let mut cause = Cause {
            reason: clip(&self.fault.reason, 128),
            resource: bounded(&trail[self.root()].resource),
            message: if quote.is_empty() { format!("{own}{hidden}") } else { format!("{own}: {quote}{hidden}") },
            summary: Cause::summarize(&chain),
            hint: clip(&self.fault.hint, HINT_LIMIT),
            field: clip(&field, FIELD_LIMIT),
            field_in: holder.map(bounded),
            container: self.fault.container.as_deref().map(|name| clip(name, NAME_LIMIT)),
            exit_code: self.fault.exit_code,
            origin: None,
            since_healthy: None,
            chain,
        };
        let says_the_same = |old: &&Cause| {
            let old_quote = old.message.strip_prefix(&own).and_then(|rest| rest.strip_suffix(&hidden));
            let old_quote =
                old_quote.filter(|rest| !rest.contains(NOT_VISIBLE)).and_then(|rest| rest.strip_prefix(": "));
            old.reason == cause.reason
                && old.chain == cause.chain
                && old_quote.is_some_and(|old| quote.is_empty() || stable_words(old).eq(stable_words(&quote)))
        };
        if let Some(old) = previous.iter().find(says_the_same) {
            cause.message.clone_from(&old.message);
        }
        cause
    }

    /// The last field on the way to the root, since those before it are right, and its object unless that is the first.
    /// One of a Pod is given as its template has it.
    fn field<'t>(&self, trail: &'t Trail) -> (String, Option<&'t ResourceRef>) {
        let edge = |pair: &[NodeIndex]| Some((pair[0], trail[trail.find_edge(pair[0], pair[1])?].as_str()));
        let steps: Vec<_> = self.path.windows(2).filter_map(edge).chain([(self.root(), &*self.fault.field)]).collect();
        let mut fields = steps.iter().enumerate().filter(|(_, (_, field))| !field.is_empty());
        let Some((first, (pod, first_field))) = fields.clone().next() else { return Default::default() };
        // A StatefulSet's controller adds these volumes; its manifest has them as volume claim templates.
        if let Some(volume) = between(first_field, "spec.volumes[name=", "]")
            && trail[self.start.node].resource.kind == "StatefulSet"
            && let pvc = format!("{volume}-{}", trail[*pod].resource.name)
            && self.path.iter().any(|node| trail[*node].resource.name == pvc)
        {
            return (format!("spec.volumeClaimTemplates[name={volume}]"), None);
        }
        let Some((last, &(holder, field))) = fields.rfind(|(index, _)| index + 2 >= steps.len()) else {
            return Default::default();
        };
        let path = |resource: &ResourceRef| pod_spec_path(&ObjectId::from(resource).kind);
        let Suspect { resource, workload, .. } = &trail[holder];
        let in_template_of = |workload| Some(format!("{}{}", path(workload)?, field.strip_prefix(path(resource)?)?));
        if holder == self.start.node {
            (field.to_owned(), None)
        } else if last == first && path(resource).is_some() {
            (in_template_of(&trail[self.start.node].resource).unwrap_or_default(), None)
        } else if let Some(field) = workload.as_ref().and_then(in_template_of) {
            (field, workload.as_ref())
        } else {
            (field.to_owned(), Some(resource))
        }
    }
}

/// The words that hold no count, time or address.
fn stable_words(text: &str) -> impl Iterator<Item = &str> {
    text.split(' ').filter(|word| !word.contains(|letter: char| letter.is_ascii_digit()))
}
