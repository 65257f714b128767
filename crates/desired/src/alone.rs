//! Renders files on this machine, with no cluster.

use std::path::Path;
use std::sync::Arc;

use ksync_render::{Limits, Programs, Rendered, Renderer, Request, Result};
use ksync_sandbox::AllowedPrograms;

use crate::credential_helpers::Tenant;
use crate::remotes::{Fetcher, Remotes, View};

/// Remote inputs go into `cache`, and are fetched without a Secret. `url` is the address of the files' repository. This blocks.
pub fn render_alone(request: &Request, url: String, cache: &Path, programs: AllowedPrograms) -> Result<Arc<Rendered>> {
    let remotes = Arc::new(Remotes::new(Fetcher::new(cache, Default::default(), programs.clone())));
    let renderer = Renderer::new(cache, Programs { allowed: programs, ..Programs::default() }, Limits::default());
    let (namespace, (lenders, pins, open_request, asked)) = (request.application.0.clone(), Default::default());
    let tenant = Tenant { namespace: namespace.clone(), ..Tenant::default() };
    let view = Arc::new(View { remotes: remotes.clone(), namespace, url, lenders, pins, request: open_request, asked });
    loop {
        let (outcome, missing) = (renderer.render(&view.attach(request, request.tree.clone()), None), view.missing());
        if missing.is_empty() {
            return outcome;
        }
        missing.iter().for_each(|wanted| view.settle(wanted, remotes.fetch(wanted, &tenant, None)));
    }
}
