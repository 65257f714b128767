//! Predictions for a plan that is not applied yet.

use ksync_api::{Cause, Plan, Preflight};
use ksync_diagnosis::reason::PREDICTED;

use crate::protocol::{Event, Flow, Forecast, Query, need};
use crate::scene::Rollout;

/// `None` under `preflight: skip`.
pub(crate) fn forecast<'a>(rollout: &Rollout<'a>) -> Flow<Option<&'a Forecast>> {
    let state = rollout.scene.state;
    if rollout.scene.application.spec.sync.preflight == Preflight::Skip {
        return Ok(None);
    }
    let revision = rollout.name();
    match &state.answers.live.forecast {
        Some((known, forecast)) if *known == revision => Ok(Some(forecast)),
        _ => {
            let (changeset, secrets) = (rollout.planned.changeset.clone(), state.secrets().clone());
            Err(need(Query::Forecast { revision, changeset, secrets }))
        }
    }
}

pub(crate) fn plan_with_predictions(rollout: &Rollout<'_>) -> Flow<Plan> {
    let forecast = forecast(rollout)?;
    let mut plan = rollout.plan().clone();
    forecast.into_iter().for_each(|forecast| forecast.add_to(&mut plan));
    Ok(plan)
}

/// Why the plan needs approval even under automatic sync. A rollback is never held: it is the way out of a fault.
pub(crate) fn why_held(rollout: &Rollout<'_>) -> Flow<Option<String>> {
    let sync = &rollout.scene.application.spec.sync;
    if sync.preflight != Preflight::Block || rollout.revision.spec.restores.is_some() {
        return Ok(None);
    }
    let Some([first, more @ ..]) = forecast(rollout)?.map(|forecast| &forecast.predictions[..]) else {
        return Ok(None);
    };
    let more = if more.is_empty() { String::new() } else { format!(" (and {} more)", more.len()) };
    let end = if sync.automatic { ". It goes ahead by itself once that clears" } else { "" };
    Ok(Some(format!("spec.sync.preflight is block, and ksync predicts {}{more}{end}", describe(first))))
}

/// One for each of the plan's predictions that the stored plan lacks.
pub(crate) fn events(rollout: &Rollout<'_>, plan: &Plan) -> Vec<Event> {
    let stored = rollout.revision.status.iter().flat_map(|status| &status.plan).flat_map(|plan| &plan.predictions);
    let is_new = |new: &&Cause| stored.clone().all(|old| old.reason != new.reason || old.resource != new.resource);
    let event = |new| Event::warning(PREDICTED, format!("{} would cause {}", rollout.name(), describe(new)));
    plan.predictions.iter().filter(is_new).map(event).collect()
}

fn describe(prediction: &Cause) -> String {
    format!("{} ({}): {}", prediction.reason, prediction.summary, prediction.message.trim_end_matches('.'))
}
