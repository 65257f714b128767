//! The last renders of each Application. They hold Secrets, so they are never written to disk.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use ksync_manifest::{Manifest, Object, Packed, Redactor};
use parking_lot::Mutex;

use crate::cluster::Answers;
use crate::{Rendered, Result, is_fault_of_machine};

/// The desired state and the deployed one.
const PER_APPLICATION: usize = 2;
/// With the renders under way, this fits a Pod of 512 MiB.
const MAX_BYTES: usize = 96 << 20;
/// For an object's origin, and its place in the lists.
const BYTES_PER_OBJECT: usize = 160;
/// Frees what deleted Applications leave behind.
const MAX_IDLE: Duration = Duration::from_secs(3600);
const EVICTION_INTERVAL: Duration = Duration::from_secs(10);
/// Evicts before the interval is over, once this much has been added.
const EVICTION_BYTES: usize = 4 << 20;
/// A busy machine can make a program miss its deadline, which looks like an endless loop. So a failure expires.
const FAILURE_TTL: Duration = Duration::from_secs(600);

/// An Application, and which of its additional sources is rendered.
type Application = ((String, String), Option<usize>);

type Remotes = Vec<(ksync_source::Remote, ksync_api::PinnedInput)>;

pub(crate) struct Entry {
    job_key: String,
    outcome: Result<Stored>,
    pub(crate) answers: Answers,
    made: Instant,
    bytes: usize,
}

impl Entry {
    pub(crate) fn new(job_key: String, outcome: &Result<Arc<Rendered>>, answers: Answers) -> Self {
        let outcome = outcome.as_ref().map(Stored::of).map_err(Clone::clone);
        let bytes = outcome.as_ref().map_or(0, Stored::bytes);
        Self { job_key, outcome, answers, made: Instant::now(), bytes }
    }

    pub(crate) fn outcome(&self) -> Result<Arc<Rendered>> {
        self.outcome.as_ref().map(Stored::rendered).map_err(Clone::clone)
    }

    fn is_reusable(&self) -> bool {
        self.outcome
            .as_ref()
            .err()
            .is_none_or(|failure| !is_fault_of_machine(failure) && self.made.elapsed() < FAILURE_TTL)
    }
}

/// A render whose objects are unpacked only while someone holds them.
struct Stored {
    /// Its manifests have only their origins.
    without_objects: Rendered,
    objects: Vec<Packed>,
    in_use: Mutex<Weak<Rendered>>,
}

impl Stored {
    fn of(rendered: &Arc<Rendered>) -> Self {
        let (mut without_objects, nothing) = (Rendered::clone(rendered), Object::default());
        let take = |manifest: &mut Manifest| Packed::of(&std::mem::replace(&mut manifest.object, nothing.clone()));
        let objects = without_objects.manifests.iter_mut().map(take).collect();
        Self { without_objects, objects, in_use: Mutex::new(Arc::downgrade(rendered)) }
    }

    fn bytes(&self) -> usize {
        let Rendered { secrets, volatile, secret_fields, .. } = &self.without_objects;
        let pointers = volatile.values().chain(secret_fields.values()).flatten();
        self.objects.iter().map(|object| object.bytes() + BYTES_PER_OBJECT).sum::<usize>()
            + secrets.values().map(|value| value.len() * Redactor::GROWTH).sum::<usize>()
            + pointers.map(|pointer| pointer.len() + size_of::<String>()).sum::<usize>()
    }

    fn rendered(&self) -> Arc<Rendered> {
        let mut in_use = self.in_use.lock();
        in_use.upgrade().unwrap_or_else(|| {
            let mut rendered = self.without_objects.clone();
            for (manifest, packed) in rendered.manifests.iter_mut().zip(&self.objects) {
                manifest.object = packed.unpack();
            }
            let rendered = Arc::new(rendered);
            *in_use = Arc::downgrade(&rendered);
            rendered
        })
    }
}

struct Slot {
    /// The last request that led to the entry.
    request_key: Option<String>,
    /// The remote inputs that it had.
    remotes: Remotes,
    entry: Arc<Entry>,
    used: Instant,
}

#[derive(Default)]
pub(crate) struct Cache {
    slots: Mutex<HashMap<Application, Vec<Slot>>>,
    /// When it was, and the bytes that were added since.
    last_eviction: Mutex<(Option<Instant>, usize)>,
}

impl Cache {
    pub(crate) fn by_request(&self, application: &Application, key: &str) -> Option<(Arc<Entry>, Remotes)> {
        self.find(application, |slot| slot.request_key.as_deref() == Some(key))
    }

    pub(crate) fn by_job(&self, application: &Application, key: &str) -> Option<Arc<Entry>> {
        self.find(application, |slot| slot.entry.job_key == key).map(|(entry, _)| entry)
    }

    fn find(&self, application: &Application, matches: impl Fn(&Slot) -> bool) -> Option<(Arc<Entry>, Remotes)> {
        let mut slots = self.slots.lock();
        let slot = slots.get_mut(application)?.iter_mut().find(|slot| matches(slot) && slot.entry.is_reusable())?;
        slot.used = Instant::now();
        Some((slot.entry.clone(), slot.remotes.clone()))
    }

    pub(crate) fn keep(
        &self,
        application: &Application,
        (request_key, remotes): (Option<String>, Remotes),
        entry: Arc<Entry>,
    ) {
        let mut all = self.slots.lock();
        let slots = all.entry(application.clone()).or_default();
        let is_new = slots.iter().all(|slot| !Arc::ptr_eq(&slot.entry, &entry));
        let added = if is_new { entry.bytes } else { 0 };
        slots.retain(|slot| slot.entry.job_key != entry.job_key);
        slots.sort_by_key(|slot| slot.used);
        slots.push(Slot { request_key, remotes, entry, used: Instant::now() });
        slots.drain(..slots.len().saturating_sub(PER_APPLICATION));

        let (at, bytes) = &mut *self.last_eviction.lock();
        *bytes += added;
        if *bytes > EVICTION_BYTES || at.is_none_or(|at| at.elapsed() > EVICTION_INTERVAL) {
            (*at, *bytes) = (Some(Instant::now()), 0);
            evict(&mut all, MAX_BYTES);
        }
    }
}

fn evict(all: &mut HashMap<Application, Vec<Slot>>, max_bytes: usize) {
    let mut uses: Vec<_> = all.values().flatten().map(|slot| (slot.used, slot.entry.bytes)).collect();
    uses.sort_unstable_by(|one, other| other.cmp(one));
    let mut total = 0;
    let first_to_evict = uses.iter().skip(1).find(|(_, bytes)| {
        total += bytes;
        total > max_bytes
    });
    all.retain(|_, slots| {
        slots.retain(|slot| slot.used.elapsed() < MAX_IDLE && first_to_evict.is_none_or(|(at, _)| slot.used > *at));
        !slots.is_empty()
    });
}
