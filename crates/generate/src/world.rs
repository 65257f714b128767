//! What generators ask of the outside.

use ksync_api::{Failure, PullRequest, RemoteCluster};
use serde_json::Value;

use crate::settings::{Host, Plugin};

/// Each call may block.
pub trait World {
    /// Those of the set's namespace. One named `in-cluster` describes the cluster that holds the set.
    fn clusters(&self) -> Result<Vec<RemoteCluster>, Failure>;
    fn paths(&self, repository: &str, revision: Option<&str>) -> Result<GitPaths, Failure>;
    /// At the commit that [`Self::paths`] has given.
    fn files(&self, repository: &str, commit: &str, paths: Vec<String>) -> Result<Vec<Vec<u8>>, Failure>;
    fn pull_requests(&self, host: &Host) -> Result<Vec<PullRequest>, Failure>;
    /// True only if the host says so.
    fn is_closed(&self, host: &Host, number: u64) -> bool;
    /// The parameters of each element.
    fn plugin(&self, plugin: &Plugin) -> Result<Vec<Value>, Failure>;
    /// An Argo CD Application as one of ksync's. The error starts with the field.
    fn convert(&self, application: &Value) -> Result<Value, String>;

    /// The same for one that lacks the values from git and from pull requests, and that is only compared with.
    fn convert_trusted(&self, application: &Value) -> Value;
    /// One text for each job. The inner error is that of a template.
    fn go_templates(&self, batch: &Templates<'_>) -> Result<Result<Vec<String>, String>, Failure>;
}

#[derive(Clone, Default)]
pub struct GitPaths {
    pub commit: String,
    pub folders: Vec<String>,
    pub files: Vec<String>,
}

pub struct Templates<'a> {
    pub texts: &'a [&'a str],
    pub parameters: &'a [&'a Value],
    /// Indexes into those two.
    pub jobs: &'a [(usize, usize)],
}
