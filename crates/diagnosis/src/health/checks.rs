//! HealthCheck resources.

use ksync_api::HealthCheck;
use ksync_manifest::{GroupKind, Object};

use super::Verdict;
use crate::reason;

pub(crate) struct Checks(Vec<GroupKind>);

impl Checks {
    pub(crate) fn new(checks: &[HealthCheck]) -> Self {
        Self(checks.iter().map(|check| GroupKind::new(&check.spec.group, &check.spec.kind)).collect())
    }

    pub(crate) fn judge(&self, object: &Object) -> Option<Verdict> {
        let applies = self.0.contains(&object.group_kind());
        applies.then(|| Verdict::progressing(reason::HEALTH_CHECK_ERROR, "this build cannot evaluate HealthChecks"))
    }
}
