//! The stages of a rollout, in order.

use std::ops::Range;

use ksync_api::Progress;
use ksync_plan::{Changeset, HookPhase};

use crate::protocol::Work;

#[derive(Debug, PartialEq)]
pub(crate) enum Stage {
    Write(Work),
    /// Waits for the objects of these stages of the changeset.
    AwaitHealthy(Range<usize>),
}

/// Each wave is Healthy before the next. Pruning follows the last wave at once, since what it frees may be what that
/// wave needs. Post-sync hooks and the end wait until everything is Healthy.
fn all(changeset: &Changeset) -> Vec<Stage> {
    let count = changeset.stages.len();
    let waves = changeset.stages.iter().position(|stage| stage.phase() == Some(HookPhase::PostSync)).unwrap_or(count);
    let mut stages = Vec::new();
    for wave in 0..waves {
        stages.extend([Stage::AwaitHealthy(wave.saturating_sub(1)..wave), Stage::Write(Work::Apply(wave))]);
    }
    stages.push(Stage::Write(Work::Prune));
    for hook in waves..count {
        stages.extend([Stage::AwaitHealthy(0..hook), Stage::Write(Work::Apply(hook))]);
    }
    stages.push(Stage::AwaitHealthy(0..count));
    stages
}

/// The first write that is not done, the waits just before it, and all that follows.
pub(crate) fn remaining(changeset: &Changeset, progress: &Progress) -> Vec<Stage> {
    let is_done = |work: &Work| match work {
        Work::Apply(stage) => i32::try_from(*stage).is_ok_and(|stage| stage < progress.applied),
        Work::Prune => progress.synced,
    };
    let mut stages = all(changeset);
    let next = stages.iter().position(|stage| matches!(stage, Stage::Write(work) if !is_done(work)));
    let last_done = stages[..next.unwrap_or(stages.len())].iter().rposition(|stage| matches!(stage, Stage::Write(_)));
    stages.split_off(last_done.map_or(0, |last| last + 1))
}

#[cfg(test)]
mod tests {
    use ksync_manifest::Object;
    use ksync_plan::{Hook, Step};
    use serde_json::json;

    use super::Stage::{AwaitHealthy, Write};
    use super::*;

    /// `db` in wave 0, `api` in wave 1, and the post-sync hook `smoke`.
    fn changeset() -> Changeset {
        let stage = |phase, wave| ksync_plan::Stage::Wave { phase, wave, alone: None };
        let step = |(stage, name): (usize, &str)| Step {
            object: Object::new(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}})),
            stage: Some(stage),
            hook: (name == "smoke").then(Hook::default),
            ..Step::default()
        };
        Changeset {
            stages: vec![stage(HookPhase::Sync, 0), stage(HookPhase::Sync, 1), stage(HookPhase::PostSync, 0)],
            steps: ["db", "api", "smoke"].into_iter().enumerate().map(step).collect(),
            ..Changeset::default()
        }
    }

    fn next(applied: i32, synced: bool) -> Vec<Stage> {
        remaining(&changeset(), &Progress { applied, synced, ..Progress::default() }).into_iter().take(2).collect()
    }

    #[test]
    fn a_rollout_goes_wave_by_wave_then_prunes_then_runs_its_hooks() {
        assert_eq!(next(0, false), [AwaitHealthy(0..0), Write(Work::Apply(0))]);
        assert_eq!(next(1, false), [AwaitHealthy(0..1), Write(Work::Apply(1))]);
        assert_eq!(next(2, false), [Write(Work::Prune), AwaitHealthy(0..2)]);
        assert_eq!(next(2, true), [AwaitHealthy(0..2), Write(Work::Apply(2))]);
        assert_eq!(next(3, true), [AwaitHealthy(0..3)]);
    }

    #[test]
    fn a_retry_applies_the_waves_again_although_pruning_is_done() {
        assert_eq!(next(0, true), [AwaitHealthy(0..0), Write(Work::Apply(0))]);
    }
}
