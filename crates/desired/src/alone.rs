//! Renders files on this machine, with no cluster.

use std::path::Path;
use std::sync::Arc;

use ksync_api::{Failure, RepositorySpec, reason};
use ksync_render::{Limits, Programs, Rendered, Renderer, Request, Result};
use ksync_sandbox::AllowedPrograms;

use crate::convert::dialect;
use crate::credential_helpers::Tenant;
use crate::remotes::{Fetcher, Remotes, View};

/// Everything here blocks.
pub struct Alone {
    remotes: Arc<Remotes>,
    pub(crate) renderer: Renderer,
    /// Without it, a render that needs a remote input fails with `FetchPending`.
    pub fetches_remotes: bool,
}

impl Alone {
    /// Remote inputs go into `cache`, and are fetched without a Secret.
    pub fn new(cache: &Path, programs: AllowedPrograms) -> Self {
        let remotes = Arc::new(Remotes::new(Fetcher::new(cache, Default::default(), programs.clone())));
        Self {
            remotes,
            fetches_remotes: true,
            renderer: Renderer::new(cache, Programs { allowed: programs, ..Programs::default() }, Limits::default()),
        }
    }

    /// `repository` is that of the files.
    pub fn render(&self, request: &Request, repository: &RepositorySpec) -> Result<Arc<Rendered>> {
        let (namespace, (lenders, pins, open_request, asked)) = (request.application.0.clone(), Default::default());
        let (tenant, url) = (Tenant { namespace: namespace.clone(), ..Tenant::default() }, repository.git.url.clone());
        let view = Arc::new(View {
            remotes: self.remotes.clone(),
            namespace,
            url,
            lenders,
            pins,
            request: open_request,
            asked,
        });
        loop {
            let request = dialect::adapt(view.attach(request, request.tree.clone()), Some(repository), None);
            let (outcome, missing) = (request.and_then(|request| self.renderer.render(&request, None)), view.missing());
            if missing.is_empty() {
                return outcome;
            }
            if !self.fetches_remotes {
                return Err(Failure::new(reason::FETCH_PENDING, "it has remote inputs"));
            }
            missing.iter().for_each(|wanted| view.settle(wanted, self.remotes.fetch(wanted, &tenant, None)));
        }
    }
}
