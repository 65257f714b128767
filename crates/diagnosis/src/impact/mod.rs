//! The graph in reverse: what is affected if one object is deleted.
//!
//! Like a diagnosis, it does no I/O, and says in [`Impact::wanted`] which reads it lacked.

mod uses;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use ksync_api::{GROUP, ResourceRef, keys};
use ksync_manifest::{GroupKind, Object, ObjectId};

use self::uses::{is_cluster_wide, judge, referrers};
use crate::edges::calls::{Call, calls};
use crate::edges::table::{
    APPLICATION, CONFIG_MAP, DEFINITION, INGRESS, JOB, Kind, NODE, POD, POD_SPECS, PVC, REPOSITORY, SECRET, SERVICE,
    WORKLOADS,
};
use crate::edges::{is_custom, is_kind, links, own_links, pod_template, reference};
use crate::json::{Json, is_owned_by};
use crate::{Answer, HiddenRead, Labels, Query, Snapshot};

const NAMESPACE: Kind = ("", "Namespace");
/// Besides workloads, the kinds that are looked for in what goes with a namespace or a custom resource.
const CONTENTS: [Kind; 5] = [SERVICE, INGRESS, PVC, CONFIG_MAP, SECRET];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    /// It is deleted too.
    Deleted,
    /// It requires what is lost.
    Breaks,
    /// It uses what is lost, but also works without it.
    Optional,
}

#[derive(Clone, Debug)]
pub struct Affected {
    pub resource: ResourceRef,
    /// Through which other one, by its index. `None` for the target itself.
    pub via: Option<usize>,
    pub effect: Effect,
    /// Its field that leads there, if one does.
    pub field: String,
    pub consequence: String,
}

#[derive(Clone, Debug, Default)]
pub struct Impact {
    /// Each object once, with the worst that happens to it, and after the one that it is reached through.
    pub affected: Vec<Affected>,
    /// What else to know about the target.
    pub notes: Vec<String>,
    /// The reads that were refused.
    pub hidden: BTreeSet<HiddenRead>,
    pub wanted: BTreeSet<Query>,
}

/// One way in which an object is affected.
struct Hit<'a> {
    object: &'a Object,
    via: Option<usize>,
    effect: Effect,
    field: String,
    consequence: String,
}

struct Walk<'a> {
    snapshot: &'a Snapshot,
    impact: Impact,
    /// The target and what is deleted or broken so far.
    lost: BTreeSet<ObjectId>,
    /// The worst first, so that an object is met with its worst effect.
    queues: BTreeMap<Effect, VecDeque<Hit<'a>>>,
}

/// `target` may be a bare identity. `along` are further objects that would be deleted with it.
pub fn impact<'a>(target: &'a Object, along: &'a [Object], snapshot: &'a Snapshot) -> Impact {
    let mut walk = Walk { snapshot, impact: Impact::default(), lost: [target.id()].into(), queues: BTreeMap::new() };
    walk.add_notes(target);
    for object in along {
        walk.hit(object, None, Effect::Deleted, "", "its Application's deletionPolicy is DeleteManagedResources");
    }
    walk.spread(target, None, Effect::Deleted);
    let mut met = BTreeSet::from([target.id()]);
    while let Some(hit) = walk.queues.values_mut().find_map(VecDeque::pop_front) {
        let Hit { object, via, effect, field, consequence } = hit;
        if !met.insert(object.id()) {
            continue;
        }
        walk.impact.affected.push(Affected { resource: object.reference(), via, effect, field, consequence });
        if effect != Effect::Optional {
            walk.lost.insert(object.id());
            walk.spread(object, Some(walk.impact.affected.len() - 1), effect);
        }
    }
    walk.impact
}

impl<'a> Walk<'a> {
    fn hit(&mut self, object: &'a Object, via: Option<usize>, effect: Effect, field: &str, consequence: &str) {
        let hit = Hit { object, via, effect, field: field.to_owned(), consequence: consequence.to_owned() };
        self.queues.entry(effect).or_default().push_back(hit);
    }

    fn spread(&mut self, object: &'a Object, at: Option<usize>, effect: Effect) {
        if effect == Effect::Deleted {
            self.contents(object, at);
        }
        self.users(object, at, effect);
        self.services(object, at);
        self.callers(object, at);
        if let Some(application) = self.application_of(object) {
            match effect {
                Effect::Deleted if application["spec"]["sync"]["selfHeal"] == true => {
                    self.hit(application, at, Effect::Optional, "", "manages it, and creates it again by itself");
                }
                Effect::Deleted => self.hit(
                    application,
                    at,
                    Effect::Breaks,
                    "",
                    "manages it, and drifts until a sync creates it again",
                ),
                _ => self.hit(application, at, Effect::Breaks, "", "manages it"),
            }
        }
    }

    /// What is deleted with `object`.
    fn contents(&mut self, object: &'a Object, at: Option<usize>) {
        let kinds = || POD_SPECS.iter().map(|(kind, _)| *kind).chain(CONTENTS);
        if is_kind(object, NAMESPACE) {
            for kind in kinds().chain([APPLICATION, REPOSITORY]) {
                for inside in self.list(kind, object.name()).into_iter().filter(|inside| inside.controller().is_none())
                {
                    self.hit(inside, at, Effect::Deleted, "", "");
                }
            }
        } else if is_kind(object, DEFINITION) {
            for instance in self.list((object["spec"]["group"].text(), object["spec"]["names"]["kind"].text()), "") {
                self.hit(instance, at, Effect::Deleted, "", "");
            }
        } else if is_kind(object, NODE) {
            for pod in
                self.list(POD, "").into_iter().filter(|pod| pod["spec"]["nodeName"] == object.name() && is_running(pod))
            {
                match self.top_of(pod) {
                    top if top.controller().is_none() && is_kind(top, POD) => {
                        self.hit(top, at, Effect::Deleted, "spec.nodeName", "nothing creates it again");
                    }
                    top => self.hit(top, at, Effect::Optional, "", "loses its Pods on this node"),
                }
            }
        } else if is_custom(object) && object.group() != GROUP && !object.uid().is_empty() {
            for kind in kinds() {
                for child in self.list(kind, object.namespace()).into_iter().filter(|child| is_owned_by(child, object))
                {
                    self.hit(child, at, Effect::Deleted, "metadata.ownerReferences", "");
                }
            }
        }
    }

    /// What refers to `object`. A Pod stands for the workload above it.
    fn users(&mut self, object: &'a Object, at: Option<usize>, effect: Effect) {
        let id = object.id();
        for (kind, may_cross_namespaces) in referrers(&id.kind) {
            for user in
                self.list_around(kind, &id.namespace, may_cross_namespaces).into_iter().filter(|user| is_running(user))
            {
                for link in links(user).into_iter().chain(own_links(user)).filter(|link| link.id() == id) {
                    let Some((own_effect, consequence)) = judge(user, &link, effect) else { continue };
                    let top = self.top_of(user);
                    let field = if top.id() == user.id() { link.field } else { format!("{} of {user}", link.field) };
                    self.hit(top, at, own_effect, &field, &consequence);
                }
            }
        }
    }

    /// The Services that send traffic to the Pods of `workload`.
    fn services(&mut self, workload: &'a Object, at: Option<usize>) {
        let template = pod_template(workload);
        if !template.is_object() {
            return;
        }
        for service in self.list(SERVICE, workload.namespace()) {
            let selector = Labels::from_map(&service["spec"]["selector"]);
            if selector.is_empty() || !selector.matches(&template["metadata"]["labels"]) {
                continue;
            }
            // Asked again as each of its workloads is lost, so the last one breaks it.
            let pods = self.list(POD, workload.namespace());
            let mut selected =
                pods.into_iter().filter(|pod| is_running(pod) && selector.matches(&pod["metadata"]["labels"]));
            let other = selected.find(|pod| !self.lineage(pod).iter().any(|above| self.lost.contains(&above.id())));
            match other.map(|pod| self.top_of(pod)) {
                Some(other) => {
                    self.hit(service, at, Effect::Optional, "spec.selector", &format!("still has Pods of {other}"))
                }
                None => self.hit(service, at, Effect::Breaks, "spec.selector", "has no other Pods to send traffic to"),
            }
        }
    }

    /// The workloads that have the address of a Service.
    fn callers(&mut self, service: &'a Object, at: Option<usize>) {
        for kind in WORKLOADS.iter().filter(|_| is_kind(service, SERVICE)) {
            for workload in self.list_around(*kind, service.namespace(), true) {
                let mut config =
                    |id: &ObjectId| self.list(CONFIG_MAP, &id.namespace).into_iter().find(|map| map.name() == id.name);
                let reaches_it = |call: &Call<'_>| {
                    call.callee(workload.namespace()).is_some_and(|callee| callee.service == service.id())
                };
                if let Some(call) = calls(workload, &mut config).into_iter().find(reaches_it) {
                    self.hit(
                        workload,
                        at,
                        Effect::Breaks,
                        &call.field,
                        &format!("container {:?} calls {}", call.container, call.written()),
                    );
                }
            }
        }
    }

    fn add_notes(&mut self, target: &'a Object) {
        if let Some(owner) = target.controller() {
            let (kind, name) = (owner["kind"].text(), owner["name"].text());
            self.impact.notes.push(format!("{kind}/{name} controls it, and will probably create it again"));
        }
        let is_followed = !referrers(&target.group_kind()).is_empty()
            || pod_template(target).is_object()
            || [NAMESPACE, DEFINITION, NODE].iter().any(|kind| is_kind(target, *kind));
        if is_kind(target, NAMESPACE) {
            self.impact
                .notes
                .push("everything in it is deleted, also objects of kinds that are not listed here".to_owned());
        } else if is_custom(target) && target.group() != GROUP {
            self.impact.notes.push("ksync does not know what else its operator does when it is deleted".to_owned());
        } else if !is_followed {
            self.impact.notes.push(format!("ksync does not know what relies on a {}", target.kind()));
        }
    }

    fn application_of(&mut self, object: &Object) -> Option<&'a Object> {
        let (namespace, name) = (object.label(keys::APPLICATION_NAMESPACE)?, object.label(keys::APPLICATION)?);
        let id = ObjectId::from(&reference(APPLICATION, namespace, name));
        self.read(Query::named(&id))?.first()
    }

    /// `object`, then the workloads that control it, upwards.
    fn lineage(&mut self, object: &'a Object) -> Vec<&'a Object> {
        let mut line = vec![object];
        while let Some(owner) = line.last().and_then(|last| last.controller()).filter(|_| line.len() < POD_SPECS.len())
        {
            let kind = GroupKind::from_api_version(owner["apiVersion"].text(), owner["kind"].text());
            let Some((kind, _)) = POD_SPECS.iter().find(|((group, name), _)| kind.is(group, name)) else { break };
            let Some(owner) =
                self.list(*kind, object.namespace()).into_iter().find(|found| owner["uid"] == found.uid())
            else {
                break;
            };
            line.push(owner);
        }
        line
    }

    fn top_of(&mut self, object: &'a Object) -> &'a Object {
        if pod_template(object).is_object() { self.lineage(object).pop().unwrap_or(object) } else { object }
    }

    fn list(&mut self, kind: (&str, &str), namespace: &str) -> Vec<&'a Object> {
        // A list of all namespaces, once it is there, saves one list for each.
        if let Some(Answer::Found(all)) = self.snapshot.answer(&Query::all(kind, "")) {
            return all.iter().filter(|object| namespace.is_empty() || object.namespace() == namespace).collect();
        }
        self.read(Query::all(kind, namespace)).unwrap_or_default().iter().collect()
    }

    /// In all namespaces if needed, and at least at `home` if that is refused.
    fn list_around(&mut self, kind: Kind, home: &str, everywhere: bool) -> Vec<&'a Object> {
        let is_refused = matches!(self.snapshot.answer(&Query::all(kind, "")), Some(Answer::Hidden(_)));
        let found = self.list(kind, if everywhere { "" } else { home });
        if everywhere && is_refused && !is_cluster_wide(kind) { self.list(kind, home) } else { found }
    }

    fn read(&mut self, query: Query) -> Option<&'a [Object]> {
        match self.snapshot.answer(&query) {
            Some(Answer::Found(objects)) => return Some(objects),
            Some(Answer::NotServed) => {}
            Some(Answer::Hidden(why)) => {
                self.impact.hidden.insert(HiddenRead::of(&query, why).within(&query.namespace));
            }
            None => drop(self.impact.wanted.insert(query)),
        }
        None
    }
}

/// Whether the object may still start a container. One that does not run Pods always counts.
pub(crate) fn is_running(object: &Object) -> bool {
    let is_over = |condition| crate::json::holds(object, condition);
    match object.kind() {
        "Pod" => !matches!(object["status"]["phase"].text(), "Succeeded" | "Failed"),
        "ReplicaSet" => object["spec"]["replicas"] != 0 || object.controller().is_none(),
        _ => !(is_kind(object, JOB) && (is_over("Complete") || is_over("Failed"))),
    }
}
