//! Runs a set's generators with no cluster and no network.

use ksync_api::{ApplicationSet, Failure, PullRequest, RemoteCluster, Repository, reason};
use ksync_generate::{Generation, GitPaths, Host, Plugin, Templates, World};
use ksync_source::Tree;
use serde_json::Value;

use super::members::Members;
use super::world::{read_all, walk};
use crate::Alone;
use crate::config_file::decode;

struct Offline<'a> {
    alone: &'a Alone,
    tree_of: &'a dyn Fn(&str) -> Option<Tree>,
    clusters: &'a [RemoteCluster],
    members: Members,
}

fn elsewhere(what: &str) -> Failure {
    Failure::new(reason::FETCH_PENDING, format!("{what} cannot be asked from here"))
}

impl Alone {
    /// `tree_of` gives the files of a Repository, if they are here. No policy is applied. What it cannot ask is `FetchPending`.
    pub fn generate(
        &self,
        set: &ApplicationSet,
        repositories: &[Repository],
        clusters: &[RemoteCluster],
        tree_of: &dyn Fn(&str) -> Option<Tree>,
    ) -> Generation {
        let world = Offline {
            alone: self,
            tree_of,
            clusters,
            members: Members::new(set, repositories.iter(), clusters).without_policy(),
        };
        let admit = |candidate: &ksync_generate::Candidate<'_>| {
            decode(candidate.spec).map_err(|(field, problem)| format!("spec.{} {problem}", field.join(".")))
        };
        let generation = ksync_generate::generate(set, &[], &world, &admit);
        Generation { repositories: world.members.repositories_of(&generation.applications), ..generation }
    }
}

impl Offline<'_> {
    fn tree(&self, repository: &str) -> Result<Tree, Failure> {
        (self.tree_of)(repository).ok_or_else(|| elsewhere("another git repository"))
    }
}

impl World for Offline<'_> {
    fn clusters(&self) -> Result<Vec<RemoteCluster>, Failure> {
        Ok(self.clusters.to_vec())
    }

    fn paths(&self, repository: &str, _: Option<&str>) -> Result<GitPaths, Failure> {
        walk(&self.tree(repository)?)
    }

    fn files(&self, repository: &str, _: &str, paths: Vec<String>) -> Result<Vec<Vec<u8>>, Failure> {
        read_all(&self.tree(repository)?, &paths)
    }

    fn pull_requests(&self, _: &Host) -> Result<Vec<PullRequest>, Failure> {
        Err(elsewhere("the git host"))
    }

    fn is_closed(&self, _: &Host, _: u64) -> bool {
        false
    }

    fn plugin(&self, _: &Plugin) -> Result<Vec<Value>, Failure> {
        Err(elsewhere("the plugin"))
    }

    fn convert_trusted(&self, application: &Value) -> Value {
        self.members.convert_trusted(application)
    }

    fn convert(&self, application: &Value) -> Result<Value, String> {
        self.members.convert(application)
    }

    fn go_templates(
        &self,
        Templates { texts, parameters, jobs }: &Templates<'_>,
    ) -> Result<Result<Vec<String>, String>, Failure> {
        self.alone.renderer.go_templates(texts, parameters, jobs)
    }
}
