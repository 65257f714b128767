//! Answers what an ApplicationSet's generators ask, and holds the result to the Repositories' policies.

mod members;
mod offline;
mod policy;
mod world;

use ksync_api::{Application, ApplicationSet, Failure, Repository};
use ksync_generate::Generation;
use ksync_source::Tree;

use self::members::Members;
use self::world::Outside;
use crate::convert::clusters_in;
use crate::error::Result;
use crate::off_runtime::lengthy;
use crate::sources::Sources;

pub struct SetInputs {
    /// The Applications that the set has now.
    pub members: Vec<Application>,
    /// Those of its namespace, each with why its files may be out of date.
    pub repositories: Vec<(Repository, Option<Failure>)>,
    /// Stands in for the files of every Repository.
    pub local: Option<Tree>,
}

impl Sources {
    pub async fn generate(&self, set: &ApplicationSet, inputs: SetInputs) -> Result<Generation> {
        let clusters = match set.spec.convert {
            Some(_) => clusters_in(&self.controller, set.metadata.namespace.as_deref().unwrap_or_default()).await?,
            None => Vec::new(),
        };
        let members = Members::new(set, inputs.repositories.iter().map(|(repository, _)| repository), &clusters);
        let outside = Outside::new(self.clone(), set.clone(), inputs, members);
        let (generation, outage) = lengthy(move || {
            let Outside { set, inputs, .. } = &outside;
            let generation =
                ksync_generate::generate(set, &inputs.members, &outside, &|candidate| policy::admit(candidate, inputs));
            Ok((
                Generation { repositories: outside.members.repositories_of(&generation.applications), ..generation },
                outside.outage(),
            ))
        })
        .await?;
        outage.map_or(Ok(generation), Err)
    }
}
