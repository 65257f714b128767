//! Answers what an ApplicationSet's generators ask, and holds the result to the Repositories' policies.

mod policy;
mod world;

use ksync_api::{Application, ApplicationSet, Failure, Repository};
use ksync_generate::Generation;
use ksync_source::Tree;

use self::world::Outside;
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
        let outside = Outside::new(self.clone(), set.clone(), inputs);
        let (generation, outage) = lengthy(move || {
            let Outside { set, inputs, .. } = &outside;
            let generation =
                ksync_generate::generate(set, &inputs.members, &outside, &|candidate| policy::admit(candidate, inputs));
            Ok((generation, outside.outage()))
        })
        .await?;
        outage.map_or(Ok(generation), Err)
    }
}
