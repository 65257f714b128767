//! Reads the Applications that other controllers handle.

use ksync_api::{Application, Repository, keys};
use ksync_cluster::{Error, Selector};
use ksync_rollout::{Name, Neighbor, Upstream};
use ksync_source::remote_identity;
use kube::ResourceExt;

use crate::context::Context;

pub(super) async fn list(context: &Context) -> Result<Vec<Neighbor>, Error> {
    let selector = Selector::labels(match &context.options.shard {
        Some(own) => format!("{}!={own}", keys::SHARD),
        None => keys::SHARD.to_owned(),
    });
    let applications = context.cluster.typed::<Application>("").list(&selector).await?;
    if applications.is_empty() {
        return Ok(Vec::new());
    }
    let repositories = context.cluster.typed::<Repository>("").list(&selector).await?;
    let upstream = |application: &Application| {
        let source = &application.spec.source;
        let name = Name::new(&application.namespace()?, source.repository()?);
        let is_it =
            |one: &&Repository| one.metadata.namespace == application.metadata.namespace && one.name_any() == name.name;
        let spec = &repositories.iter().find(is_it)?.spec;
        let mut upstream = Upstream::new(name, remote_identity(spec.url()));
        upstream.follows = source.revision.clone().or_else(|| spec.follows().map(str::to_owned));
        Some(upstream)
    };
    Ok(applications.into_iter().map(|application| Neighbor { upstream: upstream(&application), application }).collect())
}
