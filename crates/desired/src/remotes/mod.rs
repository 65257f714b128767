//! The remote inputs that have been fetched, and when each was last looked at.

pub(crate) mod access;
mod fetcher;
mod view;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ksync_api::Failure;
use ksync_source::{FetchedRemote, Mirror, Remote, Result};
use parking_lot::Mutex;

use self::access::Access;
pub(crate) use self::fetcher::Fetcher;
pub(crate) use self::view::View;
use crate::credential_helpers::Tenant;

const FORGET_AFTER: Duration = Duration::from_secs(3 * 3600);
/// Until then, what was fetched last stands.
const FAILURES_OF_AN_OUTAGE: u32 = 3;
const MOST_REQUESTS: usize = 256;

/// An input as one tenant wants it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Wanted {
    pub(crate) namespace: String,
    pub(crate) remote: Remote,
    pub(crate) access: Access,
    /// The version and the pin that a Revision has for it.
    pub(crate) pin: Option<(String, String)>,
}

impl Wanted {
    pub(crate) fn can_move(&self) -> bool {
        self.pin.is_none() && self.remote.can_move()
    }
}

struct Known {
    fetched: FetchedRemote,
    mirror: Option<Arc<Mirror>>,
    used: Instant,
    /// When the last fetch began, and how many there have been.
    checked: (Instant, u64),
    failures: u32,
    outage: Option<Failure>,
    /// The requests for a refresh that have had their fetch.
    requests: Vec<String>,
}

pub(crate) struct Remotes {
    pub(crate) fetcher: Fetcher,
    known: Mutex<HashMap<Wanted, Known>>,
}

impl Remotes {
    pub(crate) fn new(fetcher: Fetcher) -> Self {
        Self { fetcher, known: Mutex::default() }
    }

    /// `None` if it must be fetched first, as one that can move must for each `request` for a refresh.
    pub(crate) fn get(&self, wanted: &Wanted, request: Option<&String>) -> Option<Result<FetchedRemote>> {
        let mut all = self.known.lock();
        if let Some((_, pin)) = &wanted.pin
            && let Some(latest) =
                all.get(&Wanted { pin: None, ..wanted.clone() }).filter(|latest| latest.fetched.pin.pin == *pin)
        {
            return Some(Ok(latest.fetched.clone()));
        }
        let known = all.get_mut(wanted)?;
        known.used = Instant::now();
        let is_answered = request.is_none_or(|request| !wanted.can_move() || known.requests.contains(request));
        is_answered.then(|| known.outage.clone().map_or_else(|| Ok(known.fetched.clone()), Err))
    }

    /// When its last fetch began, and how many there have been.
    pub(crate) fn checked(&self, wanted: &Wanted) -> Option<(Instant, u64)> {
        self.known.lock().get(wanted).map(|known| known.checked)
    }

    /// This blocks. It fails only if nothing was fetched before; later failures are for [`Self::get`] to report.
    pub(crate) fn fetch(&self, wanted: &Wanted, tenant: &Tenant, request: Option<String>) -> Result<()> {
        let (started, outcome) = (Instant::now(), self.fetcher.fetch(wanted, tenant));
        let mut all = self.known.lock();
        all.retain(|_, known| known.used.elapsed() < FORGET_AFTER);
        let mut known = match (all.remove(wanted), outcome) {
            (before, Ok((fetched, mirror))) => {
                let (checked, requests) =
                    before.map_or(((started, 0), Vec::new()), |before| (before.checked, before.requests));
                Known { fetched, mirror, used: started, checked, failures: 0, outage: None, requests }
            }
            (Some(before), Err(failure)) => {
                let is_lasting =
                    before.failures + 1 >= FAILURES_OF_AN_OUTAGE || request.is_some() || before.outage.is_some();
                Known { failures: before.failures + 1, outage: is_lasting.then_some(failure), ..before }
            }
            (None, Err(failure)) => return Err(failure),
        };
        known.checked = (started, known.checked.1 + 1);
        known.requests.extend(request);
        known.requests.drain(..known.requests.len().saturating_sub(MOST_REQUESTS));
        all.insert(wanted.clone(), known);
        Ok(())
    }

    /// For one whose copy may be damaged. This blocks.
    pub(crate) fn forget(&self, wanted: &Wanted) {
        let both =
            [wanted.clone(), Wanted { pin: None, ..wanted.clone() }].map(|wanted| self.known.lock().remove(&wanted));
        both.into_iter().flatten().filter_map(|known| known.mirror).for_each(|mirror| mirror.delete());
    }
}
