//! Finds an Application's objects without a search, where many Applications share a namespace.
//!
//! The API server answers a list by label by going through the whole namespace, so one list for each Application
//! costs the square of their number. But only an Application's own passes make objects that are its own. So the names
//! from one list, and those that it may have written since, are all that there can be, and each is read by itself.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use ksync_api::keys;
use ksync_cluster::{Brief, Cluster, Error, Kind, Selector};
use ksync_manifest::{GroupKind, Object, ObjectId};
use ksync_plan::Owner;
use parking_lot::Mutex;

use crate::CONCURRENT_REQUESTS;

/// One read by name is worth a search through the objects of this many Applications.
const CROWD: usize = 8;
const MOST_READS_BY_NAME: usize = 32;

/// A kind in a namespace.
type Place = (GroupKind, String);

/// What the Applications of one controller share.
#[derive(Default)]
pub struct Directory {
    /// For how long a list is relied on.
    max_age: Duration,
    /// By identity too, so that no account learns what another has read.
    places: Mutex<HashMap<(String, Place), Arc<Shared>>>,
    swept: Mutex<Option<Instant>>,
    hasher: RandomState,
}

#[derive(Default)]
struct Shared {
    /// Who reads here, as hashes, and when one last did.
    readers: Mutex<(HashSet<u64>, Option<Instant>)>,
    census: tokio::sync::Mutex<Census>,
}

/// One list of the objects of all Applications in a place.
#[derive(Default)]
struct Census {
    began: Option<Instant>,
    names: HashMap<Owner, Vec<String>>,
    /// How many Applications it has been of no use to.
    misses: usize,
}

/// What one Application knows. The default shares nothing, and always searches.
pub struct Whereabouts {
    directory: Arc<Directory>,
    /// The Application has written nothing since, apart from what `known` holds.
    quiet_since: Instant,
    known: Mutex<Vec<(Place, Names)>>,
}

#[derive(Clone)]
struct Names {
    listed_at: Instant,
    names: Vec<String>,
}

impl Default for Whereabouts {
    fn default() -> Self {
        Arc::<Directory>::default().whereabouts()
    }
}

impl Directory {
    pub fn new(max_age: Duration) -> Arc<Self> {
        Arc::new(Self { max_age, ..Self::default() })
    }

    /// For an Application that no pass is at work on.
    pub fn whereabouts(self: &Arc<Self>) -> Whereabouts {
        Whereabouts { directory: self.clone(), quiet_since: Instant::now(), known: Mutex::default() }
    }

    /// Also gives the number of Applications that read there.
    fn enter(&self, identity: &str, place: &Place, reader: &Owner) -> (Arc<Shared>, usize) {
        let (mut places, mut swept) = (self.places.lock(), self.swept.lock());
        if swept.is_none_or(|at| at.elapsed() > self.max_age) {
            *swept = Some(Instant::now());
            places.retain(|_, shared| shared.readers.lock().1.is_some_and(|at| at.elapsed() < self.max_age * 2));
        }
        let shared = places.entry((identity.to_owned(), place.clone())).or_default();
        let (readers, last_read) = &mut *shared.readers.lock();
        readers.insert(self.hasher.hash_one(reader));
        *last_read = Some(Instant::now());
        (shared.clone(), readers.len())
    }
}

impl Whereabouts {
    /// To be called before an object of the Application may be created.
    pub fn expect(&self, id: &ObjectId) {
        let mut known = self.known.lock();
        let here = known.iter().position(|((kind, namespace), _)| *kind == id.kind && *namespace == id.namespace);
        let Some(index) = here.filter(|index| !known[*index].1.names.contains(&id.name)) else { return };
        known[index].1.names.push(id.name.clone());
        if known[index].1.names.len() > MOST_READS_BY_NAME {
            known.swap_remove(index);
        }
    }

    pub fn end_pass(&mut self) {
        self.quiet_since = Instant::now();
    }

    /// Relies on no earlier list.
    pub fn forget(&mut self) {
        *self = self.directory.whereabouts();
    }

    /// What a list with `selector`, which names `owner`, would give. It may give more, so the caller checks each.
    pub async fn find(
        &self,
        cluster: &Cluster,
        kind: &Kind,
        namespace: &str,
        owner: &Owner,
        selector: &Selector,
    ) -> Result<Vec<Object>, Error> {
        let place = (kind.group_kind(), namespace.to_owned());
        let (shared, readers) = self.directory.enter(cluster.identity(), &place, owner);
        let affordable = MOST_READS_BY_NAME.min(readers / CROWD);
        if affordable == 0 || (kind.namespaced && namespace.is_empty()) {
            return cluster.list(kind, namespace, selector).await;
        }
        let own = self.known.lock().iter().find(|(known, _)| *known == place).map(|(_, names)| names.clone());
        let candidates = match own {
            Some(own) if own.names.len() > affordable || self.is_recent(own.listed_at) => Some(own),
            _ => self.ask_census(&shared, cluster, kind, namespace, owner).await,
        };
        if let Some(Names { listed_at, names }) = candidates.filter(|known| known.names.len() <= affordable) {
            let reads: Vec<_> = names.iter().map(|name| cluster.get(kind, namespace, name)).collect();
            match stream::iter(reads).buffered(CONCURRENT_REQUESTS).try_collect::<Vec<_>>().await {
                Ok(found) => return Ok(self.remember(place, listed_at, found.into_iter().flatten().collect())),
                Err(error) if error.is_outage() => return Err(error),
                // The list says best what the account lacks.
                Err(_) => {}
            }
        }
        let listed_at = Instant::now();
        Ok(self.remember(place, listed_at, cluster.list(kind, namespace, selector).await?))
    }

    fn is_recent(&self, listed_at: Instant) -> bool {
        listed_at.elapsed() < self.directory.max_age
    }

    fn remember(&self, place: Place, listed_at: Instant, found: Vec<Object>) -> Vec<Object> {
        let mut known = self.known.lock();
        known.retain(|(other, names)| *other != place && self.is_recent(names.listed_at));
        if found.len() <= MOST_READS_BY_NAME {
            let names = found.iter().map(|object| object.name().to_owned()).collect();
            known.push((place, Names { listed_at, names }));
        }
        found
    }

    /// The Application's names in a census that began after it last wrote. A new one is taken when enough
    /// Applications have had to search for themselves.
    async fn ask_census(
        &self,
        shared: &Shared,
        cluster: &Cluster,
        kind: &Kind,
        namespace: &str,
        owner: &Owner,
    ) -> Option<Names> {
        let mut census = shared.census.lock().await;
        if census.began.is_none_or(|began| began <= self.quiet_since || !self.is_recent(began)) {
            census.misses += 1;
            if census.misses < CROWD {
                return None;
            }
            *census = Census::default();
            let (began, mut names) = (Instant::now(), HashMap::<_, Vec<_>>::new());
            let note = |Brief { name, mut labels, .. }| {
                // A Revision is in its Application's namespace, and has no label for it.
                let home = labels.remove(keys::APPLICATION_NAMESPACE).unwrap_or_else(|| namespace.to_owned());
                let owner = Owner { namespace: home, name: labels.remove(keys::APPLICATION).unwrap_or_default() };
                names.entry(owner).or_default().push(name);
            };
            cluster.list_briefly(kind, namespace, &Selector::labels(keys::APPLICATION), note).await.ok()?;
            *census = Census { began: Some(began), names, misses: 0 };
        }
        Some(Names { listed_at: census.began?, names: census.names.get(owner).cloned().unwrap_or_default() })
    }
}
