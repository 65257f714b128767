//! The Applications that a search for the affected ones has yet to look at, and what it has found.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use ksync_api::{Application, ApplicationSet, Failure, Repository, keys};
use ksync_manifest::ObjectId;
use ksync_rollout::Name;
use ksync_source::remote_identity;
use kube::ResourceExt;

use crate::groundwork::{Groundwork, settings_of};
use crate::plan::Planned;
use crate::workspace::name_of;

/// Applications that write each other's settings could go on for ever.
const MOST_REPEATS: usize = 8;

pub struct Affected {
    pub name: Name,
    pub cluster: Option<String>,
    pub effect: Effect,
}

impl Affected {
    pub(crate) fn is_removed(&self) -> bool {
        matches!(self.effect, Effect::Removed { .. })
    }
}

pub enum Effect {
    Changed(Planned),
    Created(Planned),
    Removed { deletes_objects: bool },
    Failed(Failure),
}

/// What is still to be looked at. Parents and sets come before their Applications, whose specs they may change.
#[derive(Default)]
pub(crate) struct Work {
    pub(crate) stored: BTreeMap<Name, Application>,
    pub(crate) sets: BTreeMap<Name, ApplicationSet>,
    pub(crate) repositories: Vec<Repository>,
    /// The identity of the checkout's remote.
    pub(crate) remote: String,
    pub(crate) open: VecDeque<Application>,
    pub(crate) open_sets: VecDeque<ApplicationSet>,
    /// As each was last looked at.
    pub(crate) seen: BTreeMap<Name, Application>,
    /// How often a change of its settings has made each be looked at again.
    pub(crate) repeats: BTreeMap<Name, usize>,
    pub(crate) groundwork: Groundwork,
    pub(crate) found: BTreeMap<Name, Affected>,
    /// The commits that Applications follow on other branches.
    pub(crate) elsewhere: BTreeSet<String>,
}

impl Work {
    /// The Applications that are new, or that have another spec than the stored one.
    pub(crate) fn redefined(&self) -> Vec<Application> {
        let differs = |one: &&Application| self.stored.get(&name_of(*one)).is_none_or(|stored| stored.spec != one.spec);
        self.seen.values().chain(&self.open).filter(differs).cloned().collect()
    }

    pub(crate) fn report(&mut self, application: &Application, effect: Effect) {
        let affected =
            Affected { name: name_of(application), cluster: application.spec.destination.cluster.clone(), effect };
        self.found.insert(affected.name.clone(), affected);
    }

    pub(crate) fn remove(&mut self, name: &Name) {
        if let Some(old) = self.stored.get(name).cloned() {
            self.open.retain(|open| name_of(open) != *name);
            let deletes_objects = old.spec.deletion_policy != Default::default();
            let is_known = self.found.get(name).is_some_and(Affected::is_removed);
            self.report(&old, Effect::Removed { deletes_objects });
            let is_its_child = |other: &&Application| {
                let label = |key| other.labels().get(key);
                (label(keys::APPLICATION_NAMESPACE), label(keys::APPLICATION))
                    == (Some(&name.namespace), Some(&name.name))
                    && !other.annotations().contains_key(keys::PRUNE)
            };
            let children: Vec<_> = self.stored.values().filter(is_its_child).map(name_of).collect();
            children.iter().filter(|_| deletes_objects && !is_known).for_each(|child| self.remove(child));
        }
    }

    /// Has those looked at again that read one of these settings.
    pub(crate) fn reopen_readers(&mut self, changed: &[ObjectId]) {
        let reads_one = |_: &Name, one: &mut Application| settings_of(one).iter().any(|id| changed.contains(id));
        for (name, reader) in self.seen.extract_if(.., reads_one) {
            let repeats = self.repeats.entry(name.clone()).or_default();
            *repeats += 1;
            let is_removed = self.found.get(&name).is_some_and(Affected::is_removed);
            if *repeats <= MOST_REPEATS && !is_removed && self.open.iter().all(|open| name_of(open) != name) {
                self.open.push_back(reader);
            }
        }
    }

    pub(crate) fn finish(mut self) -> Vec<Affected> {
        for Affected { cluster, effect, .. } in self.found.values_mut() {
            if let Effect::Changed(planned) | Effect::Created(planned) = effect {
                self.groundwork.unblock(cluster, planned);
            }
        }
        self.found.into_values().collect()
    }

    /// The stored one with this spec, or a new one.
    pub(crate) fn want(&mut self, wanted: Application) {
        let mut application = self.stored.get(&name_of(&wanted)).cloned().unwrap_or_else(|| wanted.clone());
        application.metadata.uid.get_or_insert_with(String::new);
        application.spec = ksync_api::ApplicationSpec { suspend: application.spec.suspend, ..wanted.spec };
        self.open.retain(|open| name_of(open) != name_of(&application));
        self.open.push_back(application);
    }

    pub(crate) fn has_remote(&self, repository: &Repository) -> bool {
        !repository.spec.git.url.is_empty() && remote_identity(&repository.spec.git.url) == self.remote
    }
}
