//! Which version of a repository is wanted.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, Instant};

use ksync_api::{Failure, RepositorySpec, VersionRange, reason};
use parking_lot::Mutex;

use crate::Result;

/// What nobody has asked for in this time is no longer fetched.
const IN_USE_FOR: Duration = Duration::from_secs(6 * 3600);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pick {
    /// The remote's HEAD, or the tag `latest`.
    Default,
    /// A branch, a tag, a commit or a digest.
    Name(String),
    /// The highest tag in this range.
    Range(String),
}

impl Pick {
    /// `revision`, or else what the Repository follows.
    pub fn of(repository: &RepositorySpec, revision: Option<&str>) -> Self {
        match (revision.filter(|name| !name.is_empty()).or(repository.revision()), repository.semver()) {
            (None, Some(range)) => Self::Range(range.to_owned()),
            (name, _) => name.into(),
        }
    }

    pub(crate) fn read_range(range: &str) -> Result<VersionRange> {
        range.parse().map_err(|problem: String| Failure::new(reason::INVALID_SPEC, problem))
    }
}

impl From<Option<&str>> for Pick {
    fn from(revision: Option<&str>) -> Self {
        let name = revision.map(str::trim).filter(|name| !matches!(*name, "" | "HEAD"));
        name.map_or(Self::Default, |name| Self::Name(name.to_owned()))
    }
}

impl fmt::Display for Pick {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => formatter.write_str("the default revision"),
            Self::Name(name) => formatter.write_str(name),
            Self::Range(range) => write!(formatter, "the highest tag in {range}"),
        }
    }
}

/// What a poll must fetch.
#[derive(Default)]
pub(crate) struct Followed(Mutex<BTreeMap<Pick, Instant>>);

impl Followed {
    pub(crate) fn note(&self, pick: &Pick) {
        self.0.lock().insert(pick.clone(), Instant::now());
    }

    pub(crate) fn all(&self) -> Vec<Pick> {
        let mut picks = self.0.lock();
        picks.retain(|_, asked| asked.elapsed() < IN_USE_FOR);
        picks.keys().cloned().collect()
    }
}
