//! The files that are checked, and the Repositories that they stand for.

use ksync_api::{GitRemote, Repository, RepositorySpec, Source};
use ksync_desired::{Alone, path_in};
use ksync_source::{Tree, join_path, remote_identity};

/// The Repository of the root.
pub(super) const CHECKOUT: &str = "checkout";
/// What the OCIRepository of a bootstrap becomes. It is taken for an artifact that was pushed from the checkout.
const ARTIFACT: &str = "flux-system.flux-system.oci";
const USUAL_BRANCHES: [&str; 3] = ["HEAD", "main", "master"];

pub(super) struct Checkout {
    pub(super) alone: Alone,
    pub(super) tree: Tree,
    pub(super) origin: Option<String>,
}

impl Checkout {
    /// `top` is the folder that an artifact would be pushed from.
    pub(super) fn repositories(&self, top: &str) -> Vec<Repository> {
        let git = GitRemote { url: self.origin.clone().unwrap_or_default(), ..GitRemote::default() };
        let spec = RepositorySpec { git, ..RepositorySpec::default() };
        let artifact = RepositorySpec { root: top.to_owned(), ..spec.clone() };
        vec![Repository::new(CHECKOUT, spec), Repository::new(ARTIFACT, artifact)]
    }

    fn has(&self, path: &str) -> bool {
        self.tree.find(path).is_ok_and(|found| found.is_some())
    }

    /// A file beside the chart's `values.yaml` that looks like the values of an environment.
    pub(super) fn other_values(&self, chart: &str) -> Option<String> {
        let files = self.tree.list(&self.tree.find(chart).ok()??).ok()?;
        let is_other = |name: &String| name.starts_with("values") && name.ends_with(".yaml") && name != "values.yaml";
        Some(join_path(chart, &files.into_iter().map(|(name, _)| name).find(is_other)?))
    }

    /// Whether the source's files are here. Without an origin, that is guessed from the path.
    pub(super) fn has_files_of(&self, Repository { metadata, spec, .. }: &Repository, source: &Source) -> bool {
        let has_path = || path_in(spec, &source.path).is_ok_and(|path| self.has(&path));
        let name = |url: &str| remote_identity(url).rsplit('/').next().unwrap_or_default().to_owned();
        let is_same = match &self.origin {
            _ if matches!(metadata.name.as_deref(), Some(CHECKOUT | ARTIFACT)) => true,
            Some(origin) => {
                remote_identity(origin) == remote_identity(&spec.git.url)
                    || (name(origin) == name(&spec.git.url) && has_path())
            }
            None => has_path(),
        };
        let is_usual = |revision: &str| USUAL_BRANCHES.contains(&revision.trim_start_matches("refs/heads/"));
        let revision = source.revision.as_deref().or(spec.follows());
        spec.oci.is_none() && spec.helm.is_none() && is_same && revision.is_none_or(is_usual)
    }
}
