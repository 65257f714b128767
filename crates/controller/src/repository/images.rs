//! Commits the choices of a namespace's ImagePolicies to a Repository.

use ksync_api::{Condition, ImagePolicy, Repository, keys, reason};
use ksync_cluster::{Error, Selector};
use ksync_desired::{ImagesCommitted, SourceError};
use ksync_images::{Image, Images};
use ksync_rollout::{Conditions, Name};
use kube::ResourceExt;

use crate::context::Context;
use crate::fetches::Written;

const MOST_PROBLEMS: usize = 5;

impl Written {
    pub(super) fn condition(&self, conditions: &Conditions<'_>) -> Condition {
        let make = |holds, reason, message: &str| conditions.make(Condition::IMAGES_UPDATED, holds, reason, message);
        match &self.outcome {
            Err(failure) => make(false, &failure.reason, &failure.message),
            Ok(ImagesCommitted { problems, .. }) if !problems.is_empty() => {
                make(false, reason::INVALID_SPEC, &problems[..problems.len().min(MOST_PROBLEMS)].join("; "))
            }
            Ok(ImagesCommitted { commit: Some(id), .. }) => {
                make(true, reason::IMAGES_UPDATED, &format!("commit {id} has the chosen images"))
            }
            Ok(_) => make(true, reason::IMAGES_UPDATED, "git has the chosen images"),
        }
    }
}

pub(super) async fn update(
    context: &Context,
    name: &Name,
    repository: &Repository,
    head: &str,
    before: Option<Written>,
) -> Result<Option<Written>, Error> {
    let Some(settings) = &repository.spec.image_update else { return Ok(None) };
    let policies = context.cluster.typed::<ImagePolicy>(&name.namespace).list(&Selector::default()).await?;
    let key =
        |policy: &ImagePolicy| policy.annotations().get(keys::MARKER).cloned().unwrap_or_else(|| policy.name_any());
    let images: Images = policies.iter().map(|policy| (key(policy), choice(policy))).collect();
    // Another branch may move while the one that is polled stands still.
    let is_polled = settings.branch.is_none() || settings.branch == repository.spec.git.revision;
    let is_done = |before: &Written| {
        let is_own = |done: &ImagesCommitted| before.head == head || done.commit.as_deref() == Some(head);
        is_polled && before.images == images && before.outcome.as_ref().is_ok_and(is_own)
    };
    if before.as_ref().is_some_and(is_done) {
        return Ok(before);
    }
    let outcome = SourceError::split(context.sources.commit_images(repository, settings, images.clone()).await)?;
    if outcome.as_ref().is_ok_and(|done| done.commit.is_some()) {
        context.repositories.wake(name);
    }
    Ok(Some(Written { head: head.to_owned(), images, outcome }))
}

/// Only a choice that the present spec has made counts.
fn choice(policy: &ImagePolicy) -> Option<Image> {
    let status = policy.status.as_ref().filter(|status| status.observed_generation == policy.metadata.generation)?;
    Condition::find(&status.conditions, Condition::READY).filter(|ready| ready.is_true())?;
    Some(Image {
        name: policy.spec.image.trim().to_owned(),
        tag: status.latest_tag.clone(),
        digest: status.latest_digest.clone(),
    })
}
