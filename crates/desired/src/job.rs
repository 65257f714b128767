//! What to build, and from what.

use std::path::PathBuf;

use ksync_api::{Application, Chart, Release, Repository, Source};
use ksync_cluster::Cluster;
use ksync_render::ValuesText;
use ksync_source::{SecretEntries, Tree};

/// Files that a render reads.
#[derive(Clone)]
pub enum Input {
    /// The commit may be one that no branch has any more.
    Commit { repository: Box<Repository>, id: String },
    /// Files on the caller's own machine, with the checkout that has their history.
    Local { tree: Tree, checkout: Option<PathBuf> },
    /// It is pinned if it has a digest.
    Chart(Chart),
}

pub struct Job<'a> {
    /// The cluster that the objects go to, with the rights of whoever deploys them.
    pub target: &'a Cluster,
    pub application: &'a Application,
    /// Which folder to render, and how.
    pub source: &'a Source,
    /// The namespace of objects that name none.
    pub namespace: &'a str,
    pub inputs: Vec<Input>,
    /// As in [`ksync_api::RevisionSpec::release`].
    pub release: Option<Release>,
    /// Helm values that win over those of `valuesFrom`.
    pub values: Vec<ValuesText>,
    /// Used in place of the Application's decryption Secret.
    pub age_keys: Option<SecretEntries>,
}

impl<'a> Job<'a> {
    /// The inputs are `files`, and the chart that `source` names.
    pub fn new(
        target: &'a Cluster,
        application: &'a Application,
        source: &'a Source,
        namespace: &'a str,
        (files, release): (Option<Input>, Option<Release>),
    ) -> Self {
        let inputs = files.into_iter().chain(source.chart().cloned().map(Input::Chart)).collect();
        Self { target, application, source, namespace, inputs, release, values: Vec::new(), age_keys: None }
    }

    pub(crate) fn commit(&self) -> Option<(&Repository, &str)> {
        self.inputs.iter().find_map(|input| match input {
            Input::Commit { repository, id } => Some((&**repository, &**id)),
            _ => None,
        })
    }
}
