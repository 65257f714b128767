//! Collects what would feel the loss of an object.

use jiff::Timestamp;
use ksync_api::{Application, DeletionPolicy, GROUP};
use ksync_cluster::{Cluster, Error};
use ksync_diagnosis::{Impact, Snapshot};
use ksync_manifest::Object;
use ksync_plan::{Owner, why_kept};

use super::{Found, collect, objects_of};

/// `target` may be a bare identity, for a caller who may not read it.
pub async fn impact(cluster: &Cluster, target: &Object) -> Result<Impact, Error> {
    let application = target.is(GROUP, "Application").then(|| serde_json::from_value(target.value().clone()).ok());
    let deletes =
        |application: &Application| application.spec.deletion_policy == DeletionPolicy::DeleteManagedResources;
    let mut along = match application.flatten().filter(deletes) {
        Some(application) => objects_of(cluster, &application).await?,
        None => Found::default(),
    };
    along.objects.retain(|object| Owner::of(object).is_some() && why_kept(object).is_none());
    let judge = |snapshot: &Snapshot| {
        let mut impact = ksync_diagnosis::impact(target, &along.objects, snapshot);
        (std::mem::take(&mut impact.wanted), impact)
    };
    let mut impact = collect(cluster, &mut Snapshot::new(Timestamp::now()), judge).await?;
    impact.hidden.append(&mut along.hidden);
    Ok(impact)
}
