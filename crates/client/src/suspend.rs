//! Suspending and resuming an Application.

use serde_json::json;

use crate::{Client, Result};

impl Client<'_> {
    /// Returns whether this changed anything.
    pub async fn set_suspended(&self, suspend: bool) -> Result<bool> {
        if self.application().await?.spec.suspend == suspend {
            return Ok(false);
        }
        // Null removes the field, so that a manifest without it matches again.
        self.applications().merge_patch(self.name, &json!({"spec": {"suspend": suspend.then_some(true)}})).await?;
        Ok(true)
    }
}
