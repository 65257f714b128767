//! Predictions for a plan that is not applied yet, and the hold that `preflight: block` puts on it.

use std::time::Duration;

use ksync_api::{Cause, Plan, Preflight, Revision};
use ksync_cluster::Error;
use ksync_diagnosis::reason::PREDICTED;
use kube::ResourceExt;

use super::pass::{Pass, Scene};
use super::survey::Survey;
use crate::events::Event;
use crate::watches::Topic;

/// No watch tells of a changed admission policy or of new rights, so a held plan is checked again this often.
const RECHECK: Duration = Duration::from_secs(20);

impl Pass<'_> {
    /// Adds the predictions and their warnings to `plan`.
    #[tracing::instrument(name = "predict", level = "debug", skip_all)]
    pub(super) async fn predict(
        &mut self,
        scene: &Scene,
        revision: &Revision,
        survey: &Survey,
        plan: &mut Plan,
    ) -> Result<(), Error> {
        if self.application.spec.sync.preflight == Preflight::Skip {
            return Ok(());
        }
        let (cluster, secrets) = (&scene.tenant.cluster, &self.report.secrets);
        let forecast = ksync_sync::predict(cluster, &survey.changeset, &self.memory.memo, secrets).await?;
        forecast.add_to(plan);
        let is_held = self.why_held(revision, plan).is_some();
        if is_held {
            self.come_again_within(RECHECK);
        }
        if is_held || !plan.predictions.is_empty() && self.needs_approval(revision, survey) {
            self.topics.extend(forecast.interests.into_iter().map(Topic::Objects));
        }
        let stored = revision.status.iter().flat_map(|status| &status.plan).flat_map(|plan| &plan.predictions);
        let is_new = |new: &&Cause| stored.clone().all(|old| old.reason != new.reason || old.resource != new.resource);
        for prediction in plan.predictions.iter().filter(is_new) {
            let message = format!("{} would cause {}", revision.name_any(), told(prediction));
            self.events.push(Event::warning(PREDICTED, message));
        }
        Ok(())
    }

    /// Why the plan needs approval even under automatic sync. A rollback is never held: it is the way out of a fault.
    pub(super) fn why_held(&self, revision: &Revision, plan: &Plan) -> Option<String> {
        let blocks = self.application.spec.sync.preflight == Preflight::Block && revision.spec.restores.is_none();
        let first = plan.predictions.first().filter(|_| blocks)?;
        let more = match plan.predictions.len() - 1 {
            0 => String::new(),
            more => format!(" (and {more} more)"),
        };
        let end = if self.application.spec.sync.automatic { ". It goes ahead by itself once that clears" } else { "" };
        Some(format!("spec.sync.preflight is block, and ksync predicts {}{more}{end}", told(first)))
    }
}

fn told(prediction: &Cause) -> String {
    format!("{} ({}): {}", prediction.reason, prediction.summary, prediction.message.trim_end_matches('.'))
}
