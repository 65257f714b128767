//! Finds out what the other Applications would want of the same files, where a pass would ask them.

use std::collections::BTreeSet;

use ksync_api::{Application, Repository};
use ksync_cluster::{Cluster, Selector};
use ksync_manifest::ObjectId;
use ksync_plan::{Changeset, Work, abridged};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Error, Files, Place, Preview, Result, name_of};
use crate::Name;
use crate::claims::Upstream;

impl Preview {
    /// Keeps the steps off other Applications' objects, and spares those that move.
    pub(super) async fn respect_siblings(
        &mut self,
        application: &Application,
        files: &Files,
        changeset: &mut Changeset,
    ) -> Result<()> {
        let deletes = changeset.deletions().next().is_some();
        let owners: BTreeSet<Name> = changeset.steps.iter().filter_map(|step| step.foreign_owner()).collect();
        if !deletes && owners.is_empty() {
            return Ok(());
        }
        let mut wants: Vec<(Name, BTreeSet<ObjectId>)> = Vec::new();
        let mut doubts = Vec::new();
        let siblings = self.siblings(application, files).await;
        let siblings = unless_outage(siblings, &mut doubts, "the other Applications cannot be read")?;
        for sibling in siblings.unwrap_or_default() {
            let name = name_of(&sibling);
            if deletes || owners.contains(&name) {
                let wanted = self.wanted_by(&sibling, files).await;
                let wanted = unless_outage(wanted, &mut doubts, &format!("Application {name} does not render here"))?;
                wants.extend(wanted.map(|ids| (name, ids)));
            }
        }
        for step in &mut changeset.steps {
            let id = step.object.id();
            if let Some(owner) = step.foreign_owner() {
                let is_held = match wants.iter().find(|(name, _)| *name == owner) {
                    Some((_, ids)) => ids.contains(&id),
                    None => {
                        !matches!(self.cluster.typed::<Application>(&owner.namespace).get(&owner.name).await, Ok(None))
                    }
                };
                step.take_from(&owner, is_held);
            } else if step.work == Work::Delete
                && let Some((claimant, _)) = wants.iter().find(|(_, ids)| ids.contains(&id))
            {
                step.leave_to(claimant);
            }
        }
        changeset.guard_against_mass_deletion();
        if !doubts.is_empty() {
            changeset.warnings.push(format!("a move between Applications may go unnoticed: {}", abridged(doubts)));
        }
        Ok(())
    }

    /// The other Applications that follow the same branch of the same remote, and so would get these files too.
    async fn siblings(&self, application: &Application, files: &Files) -> Result<Vec<Application>> {
        let own = name_of(application);
        if matches!(files.place, Place::Nowhere) {
            return Ok(Vec::new());
        }
        let repositories: Vec<Repository> = visible(&self.cluster, &own.namespace).await?;
        let followed = |application: &Application| {
            let source = &application.spec.source;
            let reference = source.repository_ref.as_ref()?;
            let git = &repositories
                .iter()
                .find(|repository| {
                    repository.metadata.namespace == application.metadata.namespace
                        && repository.metadata.name.as_ref() == Some(&reference.name)
                })?
                .spec
                .git;
            Some((Upstream::remote(&git.url).to_owned(), source.revision.clone().or_else(|| git.revision.clone())))
        };
        let Some(branch) = followed(application) else { return Ok(Vec::new()) };
        let mut others: Vec<Application> = visible(&self.cluster, &own.namespace).await?;
        others.retain(|other| name_of(other) != own && followed(other).as_ref() == Some(&branch));
        others.sort_by_key(name_of);
        Ok(others)
    }

    async fn wanted_by(&mut self, sibling: &Application, files: &Files) -> Result<BTreeSet<ObjectId>> {
        let sibling = self.as_defined_in(files, sibling, &mut Vec::new()).await?;
        // Its secrets are none of this plan's, and blanking a word would tell that it is one.
        let secrets = self.secrets.clone();
        let rendered = self.render(&sibling, files, &sibling.spec.source, sibling.destination_namespace()).await;
        self.secrets = secrets;
        Ok(rendered?.0.desired.ids())
    }
}

/// The objects of every namespace, or of `home` alone if the caller may list no more.
async fn visible<K>(cluster: &Cluster, home: &str) -> ksync_cluster::Result<Vec<K>>
where
    K: kube::Resource<DynamicType = ()> + Serialize + DeserializeOwned,
{
    match cluster.typed("").list(&Selector::default()).await {
        Err(error) if error.is_forbidden() => cluster.typed(home).list(&Selector::default()).await,
        listed => listed,
    }
}

fn unless_outage<T>(result: Result<T>, doubts: &mut Vec<String>, doubt: &str) -> Result<Option<T>> {
    match result {
        Err(Error::Cluster(error)) if error.is_outage() => Err(error.into()),
        result => Ok(result.inspect_err(|_| doubts.push(doubt.to_owned())).ok()),
    }
}
