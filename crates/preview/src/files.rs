//! Where the files of a preview are.

use std::sync::Arc;

use ksync_api::Repository;
use ksync_desired::UpcomingObjects;
use ksync_source::{Commit, Tree};

/// One version of an Application's files.
#[derive(Clone, Default)]
pub struct Files {
    /// `None` for the working tree, and for a chart that needs no repository.
    pub commit: Option<Commit>,
    pub(crate) place: Place,
    /// The Repositories that the working tree stands for, in whichever source.
    pub(crate) local_for: Vec<String>,
    /// What other Applications would make of the same change.
    pub(crate) upcoming: Arc<UpcomingObjects>,
}

#[derive(Clone, Default)]
pub(crate) enum Place {
    #[default]
    Nowhere,
    Here(Tree),
    Remote(Box<Repository>),
}

pub(crate) fn in_checkout(root: &std::path::Path, revision: &str) -> ksync_source::Result<Files> {
    let (commit, tree) = Tree::of_checkout(root, revision)?;
    Ok(Files { commit: Some(commit), place: Place::Here(tree), ..Files::default() })
}
