//! The result of a conversion.

use ksync_manifest::{Object, Origin};

#[derive(Debug, PartialEq)]
pub struct Migration {
    /// What Applications need comes before them.
    pub objects: Vec<Object>,
    /// For each of `objects`, the index of its report.
    pub made_from: Vec<usize>,
    /// One for each input, in their order.
    pub reports: Vec<Report>,
    pub secrets: Vec<NeededSecret>,
}

#[derive(Debug, PartialEq)]
pub struct Report {
    pub origin: Origin,
    /// The input, such as `HelmRelease shop/web`.
    pub subject: String,
    pub outcome: Outcome,
    /// In the order of their lines.
    pub notes: Vec<Note>,
}

impl Report {
    /// The first note about something essential.
    pub fn loss(&self) -> Option<&Note> {
        self.notes.iter().find(|note| note.severity == Severity::Essential)
    }
}

#[derive(Debug, PartialEq)]
pub enum Outcome {
    /// What it has become, such as `Application shop/web`.
    Converted(String),
    /// It deploys something, and ksync will not. Its one note says why.
    Refused,
    /// It is the old tool's, and ksync needs nothing in its place, for this reason.
    LeftOut(&'static str),
    /// It is not the old tool's.
    Skipped(&'static str),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Note {
    /// 0 if it is not known.
    pub line: usize,
    /// Such as `spec.sources[1].helm.skipCrds`.
    pub field: String,
    /// The same as a JSON pointer.
    pub pointer: String,
    pub severity: Severity,
    /// It quotes no value but names and options.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// ksync would deploy something else, so it deploys nothing.
    Essential,
    /// Someone must provide something, or ksync stops and says so.
    ActionNeeded,
    /// The same objects are deployed, in another way.
    Info,
}

/// A Secret of the old tool that the new objects name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NeededSecret {
    pub namespace: String,
    pub name: String,
}
