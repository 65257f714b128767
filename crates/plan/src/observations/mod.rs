//! What one Application has seen of its objects in one cluster.
//!
//! An object with the Application's labels is remembered for as long as a watch reports the same version of it.
//! No watch reports other objects, absences or rejections, so those last for one reconcile. A rollout that
//! waits keeps its absences, and then creates each of those objects in a way that fails if it exists.

mod dry_runs;
mod stored;

use std::collections::{BTreeMap, BTreeSet};

use ksync_api::ResourceRef;
use ksync_manifest::{GroupKind, Object, ObjectId};

pub(crate) use self::dry_runs::Verdict;
use self::dry_runs::{Basis, DryRuns};
use self::stored::Stored;
use crate::inventory::{Inventory, Places};
use crate::marks::Owner;
use crate::request::{Dependents, DryRun, Rejection, Reply, Request};
use crate::write::Written;

/// The server goes through a whole namespace for a list by label. One read by name costs as much as this many objects.
const OBJECTS_PER_READ: usize = 16;

/// What a watch knows of one Application's objects of one kind.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    /// The resourceVersion of each, by namespace and name.
    pub versions: BTreeMap<(String, String), String>,
    /// How many such objects all Applications together have in those namespaces.
    pub totals: BTreeMap<String, usize>,
}

impl Listing {
    /// Whether one list costs the server less than that many reads by name.
    pub fn favors_list(&self, namespace: &str, reads: usize) -> bool {
        reads > 1 && reads * OBJECTS_PER_READ >= self.totals.get(namespace).copied().unwrap_or_default()
    }
}

/// A version that a request has shown, so that the watch's report of it is nothing new.
#[derive(Clone, Debug)]
pub struct Sighting {
    pub id: ObjectId,
    /// `None` if there is no such object with the Application's labels.
    pub version: Option<String>,
}

/// An object, and the hash of the part that ksync owns.
pub(crate) type Live<'a> = (&'a Object, u64);

pub(crate) enum Known<'a> {
    Present(Live<'a>),
    Absent,
    Rejected(&'a Rejection),
    Unknown,
}

#[derive(Default)]
pub struct Observations {
    owner: Owner,
    labelled: BTreeMap<ObjectId, (Stored, u64)>,
    /// These must be read before they are used.
    stale: BTreeSet<ObjectId>,
    dry_runs: DryRuns,
    /// The version at which the server would have let each be deleted.
    deletable: BTreeMap<ObjectId, String>,
    /// The places that the account has been allowed to list.
    listable: BTreeSet<ObjectId>,
    /// What earlier reconciles have found absent, and the hashes of the hooks that the server has accepted in them.
    carried: (BTreeSet<ObjectId>, BTreeSet<u64>),
    /// Whether the next inventory relies on no watch.
    must_list: bool,
    recent: Recent,
}

type Read = Result<Option<Object>, Rejection>;

/// What holds for one reconcile.
#[derive(Default)]
struct Recent {
    /// `None` for a kind whose watch does not work.
    watched: BTreeMap<GroupKind, Option<Listing>>,
    lists: BTreeMap<ObjectId, Result<(), Rejection>>,
    read: BTreeSet<ObjectId>,
    /// By API version: what is not among the labelled objects.
    others: BTreeMap<ObjectId, BTreeMap<String, Read>>,
    accepted_applies: BTreeSet<ObjectId>,
    /// By the hash of what was sent.
    rejected_applies: BTreeMap<ObjectId, BTreeMap<u64, Rejection>>,
    creations: BTreeMap<u64, Result<(), Rejection>>,
    rejected_deletions: BTreeMap<ObjectId, Rejection>,
    autoscalers: BTreeMap<String, Result<Vec<Object>, Rejection>>,
    dependents: BTreeMap<String, Dependents>,
    contents: BTreeMap<ObjectId, Dependents>,
    /// By the hash of the patch.
    trials: BTreeMap<u64, Result<Object, Rejection>>,
    /// Their writes did not go as planned, so they are read again in the next reconcile.
    doubtful: BTreeSet<ObjectId>,
    sightings: Vec<Sighting>,
}

/// Learning.
impl Observations {
    pub fn new(owner: Owner) -> Self {
        Self { owner, ..Self::default() }
    }

    /// Marks the objects whose version differs from the watch's.
    pub fn learn_listing(&mut self, kind: &GroupKind, listing: Option<Listing>) {
        if let Some(Listing { versions, .. }) = &listing {
            let known =
                self.labelled.range(ObjectId::new(kind.clone(), "", "")..).take_while(|(id, _)| id.kind == *kind);
            let changed = known.filter(|(id, (object, _))| {
                let version = versions.get(&(id.namespace.clone(), id.name.clone()));
                version.is_none_or(|version| version != object.get().resource_version())
            });
            let listed = versions.keys().map(|(namespace, name)| ObjectId::new(kind.clone(), namespace, name));
            let new = listed.filter(|id| !self.labelled.contains_key(id));
            let stale = changed.map(|(id, _)| id.clone()).chain(new);
            self.stale.extend(stale.filter(|id| !self.recent.read.contains(id)));
        }
        self.recent.watched.insert(kind.clone(), listing);
    }

    pub fn learn(&mut self, reply: Reply) {
        match reply {
            Reply::List(place, listed) => {
                let place = ObjectId::from(&place);
                let outcome = listed.map(|objects| self.learn_list(&place, objects));
                // With neither a watch nor a list, nothing shows that the known objects are unchanged.
                if outcome.is_err() && self.recent.watched.get(&place.kind).is_none_or(Option::is_none) {
                    let unread = self.labelled_in(&place).map(|(id, _)| id).filter(|id| !self.recent.read.contains(id));
                    self.stale.extend(Vec::from_iter(unread.cloned()));
                }
                self.recent.lists.insert(place, outcome);
            }
            Reply::Get(resource, read) => self.see(&resource, read),
            Reply::DryRun(intent, Ok(dry_run)) => self.learn_dry_run(&intent, dry_run),
            Reply::DryRun(intent, Err(rejection)) => {
                let rejected = self.recent.rejected_applies.entry(intent.id()).or_default();
                rejected.insert(self.dry_runs.hash(&intent), rejection);
            }
            Reply::ValidateCreate(object, verdict) => {
                self.recent.creations.insert(self.dry_runs.hash(&object), verdict);
            }
            Reply::ValidateDelete(live, Ok(())) => {
                self.deletable.insert(live.id(), live.resource_version().to_owned());
            }
            Reply::ValidateDelete(live, Err(rejection)) => {
                self.recent.rejected_deletions.insert(live.id(), rejection);
            }
            Reply::TryPatch(patch, result) => drop(self.recent.trials.insert(self.dry_runs.hash(&patch), result)),
            Reply::Contents(id, found) => drop(self.recent.contents.insert(id, found)),
            Reply::Autoscalers(namespace, found) => {
                self.recent.autoscalers.insert(namespace, found);
            }
            Reply::Dependents(namespace, found) => {
                self.recent.dependents.insert(namespace, found);
            }
        }
    }

    /// The answer to a write is an observation too.
    pub fn learn_write(&mut self, object: &Object, written: &Written) {
        let live = match written {
            Written::Skipped => return,
            Written::Waiting | Written::Rejected(_) => {
                // An earlier step may have taken the last room under a quota, which the next plan must see.
                self.dry_runs.forget_creation(&object.id());
                self.carried.0.remove(&object.id());
                return self.recent.doubtful.extend([object.id()]);
            }
            Written::Stored(live) | Written::Finalizing(live) => Some(live.clone()),
            Written::Deleted(live) => live.clone(),
        };
        self.labelled.remove(&object.id());
        self.recent.others.remove(&object.id());
        self.see(&object.reference(), Ok(live));
    }

    /// Takes the place of a dry run that is known to change nothing.
    pub fn learn_converged(&mut self, intent: &Object, live: &Object) {
        let unchanged = DryRun { result: live.clone(), is_new: false, warnings: Vec::new() };
        self.dry_runs.insert(intent, Basis::Live(live), unchanged);
    }

    /// For after a write, which may have brought what the rejected objects lacked.
    pub fn forget_rejections(&mut self) {
        let recent = &mut self.recent;
        recent.others.values_mut().for_each(|reads| reads.retain(|_, read| read.is_ok()));
        recent.lists.retain(|_, listed| listed.is_ok());
        recent.creations.retain(|_, verdict| verdict.is_ok());
        recent.rejected_applies.clear();
        recent.trials.clear();
        recent.rejected_deletions.clear();
    }

    pub fn forget_absences(&mut self) {
        self.carried = Default::default();
    }

    pub fn forget_dry_runs(&mut self) {
        self.dry_runs.clear();
        self.forget_absences();
        self.deletable.clear();
        self.forget_rejections();
    }

    /// Has the next inventory list every place, for when the watches may have missed something.
    pub fn distrust_watches(&mut self) {
        self.must_list = true;
    }

    /// For after a write that has failed, and may have landed all the same. No earlier list shows that.
    pub fn distrust_lists(&mut self) {
        self.distrust_watches();
        self.forget_absences();
        self.recent.lists.clear();
    }

    /// For when the account or the settings may have changed.
    pub fn forget_all(&mut self) {
        let Recent { watched, sightings, .. } = std::mem::take(&mut self.recent);
        let recent = Recent { watched, sightings, ..Recent::default() };
        *self = Self { must_list: true, recent, ..Self::new(self.owner.clone()) };
    }

    /// Drops what holds for one reconcile only, and the dry runs of objects that are not wanted.
    pub fn end_reconcile(&mut self, is_wanted: impl Fn(&ObjectId) -> bool, keeps_absences: bool) -> Vec<Sighting> {
        let recent = std::mem::take(&mut self.recent);
        let (absent, accepted) = &mut self.carried;
        let others = recent.others.iter().filter(|(_, reads)| reads.values().all(|read| matches!(read, Ok(None))));
        absent.extend(others.filter(|(_, reads)| !reads.is_empty()).map(|(id, _)| id.clone()));
        absent.retain(|id| keeps_absences && is_wanted(id) && !recent.doubtful.contains(id));
        accepted.extend(recent.creations.iter().filter(|(_, verdict)| verdict.is_ok()).map(|(hash, _)| hash));
        accepted.retain(|_| keeps_absences);
        self.must_list &= recent.lists.is_empty();
        if !recent.watched.is_empty() {
            self.labelled.retain(|id, _| recent.watched.contains_key(&id.kind));
        }
        self.stale.extend(recent.doubtful);
        self.stale.retain(|id| self.labelled.contains_key(id));
        self.deletable.retain(|id, _| self.labelled.contains_key(id));
        self.dry_runs.trim(is_wanted, |id| Some(self.labelled.get(id)?.1));
        recent.sightings
    }

    /// Packs the objects, which takes a tenth of the memory.
    pub fn compact(&mut self) {
        self.labelled.values_mut().for_each(|(object, _)| object.compact());
        self.dry_runs.compact();
    }

    fn learn_list(&mut self, place: &ObjectId, objects: Vec<Object>) {
        let known = self.labelled_in(place).map(|(id, _)| id).chain(self.stale_in(place));
        let mut gone: BTreeSet<_> = known.cloned().collect();
        for object in objects {
            gone.remove(&object.id());
            self.labelled.remove(&object.id());
            self.see(&object.reference(), Ok(Some(object)));
        }
        for id in gone {
            self.labelled.remove(&id);
            self.stale.remove(&id);
            self.recent.sightings.push(Sighting { id, version: None });
        }
        self.listable.insert(place.clone());
    }

    fn learn_dry_run(&mut self, intent: &Object, dry_run: DryRun) {
        if dry_run.is_new {
            self.see(&intent.reference(), Ok(None));
        }
        let id = intent.id();
        self.recent.accepted_applies.insert(id.clone());
        let live = match self.live(&id, intent.api_version()) {
            Known::Absent => return self.dry_runs.insert(intent, Basis::Absent, dry_run),
            Known::Present((live, _)) => Some(live.clone()),
            Known::Rejected(_) | Known::Unknown => None,
        };
        // An object that keeps changing is read again only once.
        let is_outdated = live.as_ref().is_some_and(|live| {
            live.resource_version() != dry_run.result.resource_version() && !self.recent.read.contains(&id)
        });
        if is_outdated {
            self.stale.insert(id);
        }
        self.dry_runs.insert(
            intent,
            live.as_ref().filter(|_| !is_outdated).map_or(Basis::Unread, Basis::Live),
            dry_run,
        );
    }

    fn see(&mut self, resource: &ResourceRef, read: Read) {
        let id = ObjectId::from(resource);
        self.carried.0.remove(&id);
        if let Ok(live) = &read {
            let ours = live.as_ref().filter(|live| Owner::labelled_on(live).as_ref() == Some(&self.owner));
            let version = ours.map(|live| live.resource_version().to_owned());
            self.recent.sightings.push(Sighting { id: id.clone(), version });
            self.recent.read.insert(id.clone());
            let was_stale = self.stale.remove(&id);
            let kept = self.labelled.get(&id).filter(|_| !was_stale);
            match ours {
                None => drop(self.labelled.remove(&id)),
                // Two Revisions name two API versions. The inventory's is the one that lasts.
                Some(live) if kept.is_some_and(|(kept, _)| kept.get().api_version() != live.api_version()) => {}
                Some(live) => {
                    let owned = self.dry_runs.hash_owned(live);
                    self.labelled.insert(id, (Stored::new(live.clone()), owned));
                    return;
                }
            }
        }
        self.recent.others.entry(id).or_default().insert(resource.api_version.clone(), read);
    }
}

/// Asking.
impl Observations {
    pub fn owner(&self) -> &Owner {
        &self.owner
    }

    /// The known objects with the Application's labels, whoever has written them.
    pub fn labelled(&self) -> impl Iterator<Item = &Object> {
        self.labelled.iter().filter(|(id, _)| !self.stale.contains(id)).map(|(_, (object, _))| object.get())
    }

    /// Whether the watch of this kind has been asked in this reconcile.
    pub fn has_listing(&self, kind: &GroupKind) -> bool {
        self.recent.watched.contains_key(kind)
    }

    /// Whether a plan of this reconcile depends on autoscalers that no watch reports.
    pub fn has_listed_autoscalers(&self) -> bool {
        !self.recent.autoscalers.is_empty()
    }

    pub fn trusts_watches(&self) -> bool {
        !self.must_list
    }

    /// The versions that the watch has reported, by namespace and name. `None` if it does not work.
    pub fn versions(&self, kind: &GroupKind) -> Option<Vec<&String>> {
        Some(self.recent.watched.get(kind)?.as_ref()?.versions.values().collect())
    }

    /// The Application's objects in `places`, or what must be read first.
    pub fn inventory(&self, places: &Places, wanted: &BTreeSet<ObjectId>) -> Result<Inventory, Vec<Request>> {
        let requests: Vec<_> = places.iter().flat_map(|(id, place)| self.reads_for(id, place, wanted)).collect();
        if !requests.is_empty() {
            return Err(requests);
        }
        let mut inventory = Inventory::default();
        for (id, place) in places.iter() {
            match self.recent.lists.get(id) {
                Some(Err(rejection)) => inventory.add_gap(place, &rejection.problem),
                _ => inventory.add(id, self.labelled_in(id).filter(|(_, object)| Owner::of(object).is_some())),
            }
        }
        Ok(inventory)
    }

    /// Whether a dry run has shown that applying `intent` to the object, as it is known now, changes nothing.
    pub fn is_converged(&self, intent: &Object) -> bool {
        let id = intent.id();
        let Known::Present(live) = self.live(&id, intent.api_version()) else { return false };
        matches!(self.dry_runs.verdict(&id, intent, Some(live)), Some(Verdict::Converged))
    }

    fn reads_for(&self, place_id: &ObjectId, place: &ResourceRef, wanted: &BTreeSet<ObjectId>) -> Vec<Request> {
        if self.recent.lists.contains_key(place_id) {
            return Vec::new();
        }
        let list = || vec![Request::List(place.clone())];
        let listing = self.recent.watched.get(&place_id.kind).and_then(Option::as_ref).filter(|_| !self.must_list);
        let Some(listing) = listing else { return list() };
        let at_other_version = self.labelled_in(place_id).filter(|(_, live)| live.api_version() != place.api_version);
        let unread: BTreeSet<_> = self.stale_in(place_id).chain(at_other_version.map(|(id, _)| id)).collect();
        // ksync prunes only where the account itself may list.
        let may_prune = || {
            let left = self.labelled_in(place_id).filter(|(id, _)| !wanted.contains(id));
            left.into_iter().any(|(_, live)| Owner::of(live).is_some())
        };
        // If a read was rejected or gave another version, the list says best what there is.
        let has_failed = |id: &&ObjectId| !matches!(self.live(id, &place.api_version), Known::Unknown);
        if listing.favors_list(&place.namespace, unread.len())
            || unread.iter().any(has_failed)
            || (!self.listable.contains(place_id) && may_prune())
        {
            return list();
        }
        unread.into_iter().map(|id| Request::Get(ResourceRef { name: id.name.clone(), ..place.clone() })).collect()
    }

    fn labelled_in<'a>(&'a self, place: &'a ObjectId) -> impl Iterator<Item = (&'a ObjectId, &'a Object)> {
        let here = self.labelled.range(place..).take_while(|(id, _)| is_in(id, place));
        here.map(|(id, (object, _))| (id, object.get()))
    }

    fn stale_in<'a>(&'a self, place: &'a ObjectId) -> impl Iterator<Item = &'a ObjectId> {
        self.stale.range(place..).take_while(|id| is_in(id, place))
    }

    /// The live object at an API version, whoever owns it.
    pub(crate) fn live(&self, id: &ObjectId, api_version: &str) -> Known<'_> {
        if let Some((object, owned)) = self.labelled.get(id).filter(|_| !self.stale.contains(id))
            && object.get().api_version() == api_version
        {
            return Known::Present((object.get(), *owned));
        }
        match self.recent.others.get(id).and_then(|reads| reads.get(api_version)) {
            Some(Ok(Some(object))) => Known::Present((object, self.dry_runs.hash_owned(object))),
            Some(Ok(None)) => Known::Absent,
            Some(Err(rejection)) => Known::Rejected(rejection),
            None if self.was_absent(id) => Known::Absent,
            None => Known::Unknown,
        }
    }

    pub(crate) fn was_absent(&self, id: &ObjectId) -> bool {
        self.carried.0.contains(id) && !self.stale.contains(id)
    }

    /// Whether nothing at all is known of the object. A dry run then comes first, because it can prove absence.
    pub(crate) fn is_new_to_us(&self, id: &ObjectId) -> bool {
        !self.labelled.contains_key(id) && !self.dry_runs.has_result(id) && !self.has_rejected_dry_run(id)
    }

    /// Whether the server has last accepted the object in an earlier reconcile. Its namespace may have gone since.
    pub(crate) fn has_old_dry_run(&self, id: &ObjectId) -> bool {
        self.dry_runs.has_result(id) && !self.recent.accepted_applies.contains(id)
    }

    pub(crate) fn has_rejected_dry_run(&self, id: &ObjectId) -> bool {
        self.recent.rejected_applies.contains_key(id)
    }

    pub(crate) fn dry_run(
        &self,
        id: &ObjectId,
        intent: &Object,
        live: Option<Live<'_>>,
    ) -> Option<Result<Verdict<'_>, &Rejection>> {
        let rejected = self.recent.rejected_applies.get(id).and_then(|all| all.get(&self.dry_runs.hash(intent)));
        rejected.map(Err).or_else(|| self.dry_runs.verdict(id, intent, live).map(Ok))
    }

    pub(crate) fn creation(&self, object: &Object) -> Option<Result<(), &Rejection>> {
        let hash = self.dry_runs.hash(object);
        let recent = self.recent.creations.get(&hash).map(|verdict| verdict.as_ref().copied());
        recent.or(self.carried.1.contains(&hash).then_some(Ok(())))
    }

    pub(crate) fn deletion(&self, live: &Object) -> Option<Result<(), &Rejection>> {
        let id = live.id();
        let is_allowed = self.deletable.get(&id).is_some_and(|version| version == live.resource_version());
        self.recent.rejected_deletions.get(&id).map(Err).or(is_allowed.then_some(Ok(())))
    }

    pub(crate) fn trial(&self, patch: &Object) -> Option<Result<&Object, &Rejection>> {
        self.recent.trials.get(&self.dry_runs.hash(patch)).map(Result::as_ref)
    }

    pub(crate) fn contents(&self, id: &ObjectId) -> Option<&Dependents> {
        self.recent.contents.get(id)
    }

    pub(crate) fn autoscalers(&self, namespace: &str) -> Option<&Result<Vec<Object>, Rejection>> {
        self.recent.autoscalers.get(namespace)
    }

    pub(crate) fn dependents(&self, namespace: &str) -> Option<&Dependents> {
        self.recent.dependents.get(namespace)
    }
}

fn is_in(id: &ObjectId, place: &ObjectId) -> bool {
    id.kind == place.kind && id.namespace == place.namespace
}
