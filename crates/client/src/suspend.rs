//! Suspending and resuming an Application.

use ksync_api::{Application, keys};
use serde_json::json;

use crate::{Client, Result};

impl Client<'_> {
    /// Returns whether this changed anything.
    pub async fn set_suspended(&self, suspend: bool) -> Result<bool> {
        let user = self.cluster.user_name().await?;
        loop {
            let Application { metadata, spec, .. } = self.application().await?;
            if spec.suspend == suspend {
                return Ok(false);
            }
            let (uid, generation) = (metadata.uid.unwrap_or_default(), metadata.generation.unwrap_or_default() + 1);
            let annotations = json!({keys::SUSPEND_CHANGED_BY: format!("{uid}/{generation} {user}")});
            let metadata = json!({"resourceVersion": metadata.resource_version, "annotations": annotations});
            // Null removes the field, so that a manifest without it matches again.
            let patch = json!({"metadata": metadata, "spec": {"suspend": suspend.then_some(true)}});
            match self.applications().merge_patch(self.name, &patch).await {
                Err(error) if error.is_conflict() => {}
                patched => return Ok(patched.map(|_| true)?),
            }
        }
    }
}
