//! Where an object was written.

use std::fmt;

use crate::Object;

/// A place in a repository.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    /// Relative to the repository's root.
    pub path: String,
    /// Counted from 1. Absent if Helm or Kustomize generated the object.
    pub line: Option<usize>,
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(formatter, "{}:{line}", self.path),
            None => formatter.write_str(&self.path),
        }
    }
}

/// An object as a repository describes it.
#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    pub object: Object,
    pub origin: Origin,
}
