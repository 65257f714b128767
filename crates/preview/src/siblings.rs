//! Works out the claims that the other Applications would publish once the files are pushed.

use ksync_api::{Application, Release, Repository, SourceSet};
use ksync_cluster::{Cluster, Selector};
use ksync_desired::Job;
use ksync_plan::abridged;
use ksync_rollout::{Claim, Claims, Name, Neighbor, Silence, Upstream, says_none};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::files::Files;
use crate::workspace::{Preview, name_of};

impl Preview {
    /// Those of the Application's siblings. Adds to `warnings` what the caller could not find out.
    pub(crate) async fn claims(
        &mut self,
        application: &Application,
        files: &Files,
        warnings: &mut Vec<String>,
    ) -> Result<Claims> {
        let (own, mut claims, mut doubts) = (name_of(application), Claims::default(), Vec::new());
        let listed = async {
            Ok((visible(&self.cluster, &own.namespace).await?, visible(&self.cluster, &own.namespace).await?))
        };
        let (mut repositories, mut others): (Vec<Repository>, Vec<Application>) = match listed.await {
            Err::<_, ksync_cluster::Error>(error) if error.is_outage() => return Err(error.into()),
            listed => listed
                .inspect_err(|_| doubts.push("the other Applications cannot be read".to_owned()))
                .unwrap_or_default(),
        };
        repositories.splice(0..0, self.upcoming.iter().cloned());
        let cluster = self.target.id().clone();
        // With the branch, tag or commit that it follows.
        let empty_claim = |application: &Application| {
            let source = &application.spec.source;
            let name = Name::new(&name_of(application).namespace, source.repository()?);
            let spec = &repositories.iter().find(|repository| name_of(*repository) == name)?.spec;
            let upstream = Some(Upstream::new(name, ksync_source::remote_identity(spec.url())));
            let claim = Claim { cluster: cluster.clone(), upstream, ..Claim::default() };
            Some((claim, source.revision.clone().or_else(|| spec.follows().map(str::to_owned))))
        };
        let (own_claim, own_branch) = empty_claim(application).unwrap_or_default();
        others.retain(|other| {
            other.status.as_ref().and_then(|status| status.cluster.as_deref()) == cluster.identity()
                && self.redefined.iter().all(|new| name_of(new) != name_of(other))
        });
        let shares_cluster = |new: &&Application| new.spec.destination.cluster == application.spec.destination.cluster;
        others.extend(self.redefined.iter().filter(shares_cluster).cloned());
        others.sort_by_key(name_of);
        for other in others.iter().filter(|other| name_of(*other) != own) {
            let Some((mut claim, branch)) = empty_claim(other).filter(|(claim, _)| claim.is_sibling_of(&own_claim))
            else {
                continue;
            };
            match self.add_wants(&mut claim, other, Some(files).filter(|_| branch == own_branch)).await {
                Ok(()) => {}
                Err(Error::Cluster(error)) if error.is_outage() => return Err(error.into()),
                Err(error) => match error.fault() {
                    Some(fault) => claim.silence = (!says_none(fault)).then_some(Silence::Unrendered),
                    None => doubts.push(format!("Application {} does not render here", name_of(other))),
                },
            }
            claims.publish(&name_of(other), claim);
        }
        claims.publish(&own, own_claim);
        warnings.extend(
            (!doubts.is_empty()).then(|| format!("a move between Applications may go unnoticed: {}", abridged(doubts))),
        );
        Ok(claims)
    }

    /// Without `files`, the sibling follows another branch, and is rendered from that.
    async fn add_wants(&mut self, claim: &mut Claim, sibling: &Application, files: Option<&Files>) -> Result<()> {
        if self.removed.contains(&name_of(sibling)) {
            claim.objects = Some(Default::default());
            return Ok(());
        }
        let source = &sibling.spec.source;
        let files = match files {
            Some(files) => files.clone(),
            None => self.in_repository(sibling, source, source.revision.as_deref()).await?,
        };
        let sibling = self.as_defined_in(&files, sibling, &mut Vec::new()).await?;
        // Its secrets are none of this plan's, and blanking a word would show that it is one.
        let render = async |sources: SourceSet, is_estimate| {
            let place = (sibling.destination_namespace(), Some(Release::FIRST));
            let job = Job { is_estimate, ..self.job(&sibling, &files, &sources, place).await? };
            Ok::<_, Error>(self.sources.build(&job, &self.key).await?.state)
        };
        match render(sibling.spec.sources(), false).await? {
            Ok(state) => claim.objects = Some(state.ids),
            Err(failure) if sibling.is_blocked_by(&failure) => {
                let estimate = match sibling.sources_for_estimate() {
                    Some(sources) => render(sources, true).await?,
                    None => Err(failure),
                };
                (claim.last_rendered, claim.silence) =
                    Claim::of_blocked_child(&sibling, estimate.as_ref().map_err(Some));
            }
            Err(failure) => return Err(failure.into()),
        }
        Ok(())
    }
}

/// Every other Application counts by its last plan too, as it does for the controller if it has another remote.
pub(crate) async fn neighbors(cluster: &Cluster, own: &Name) -> Result<Vec<Neighbor>> {
    let all: Vec<Application> = match visible(cluster, &own.namespace).await {
        Err(error) if error.is_outage() => return Err(error.into()),
        listed => listed.unwrap_or_default(),
    };
    let others = all.into_iter().filter(|other| name_of(other) != *own);
    Ok(others.map(|application| Neighbor { application, upstream: None }).collect())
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
