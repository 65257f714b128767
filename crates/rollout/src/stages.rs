//! The stages of a rollout, in order.

use std::ops::Range;

use ksync_api::{Operation, Progress};
use ksync_plan::{Changeset, HookPhase};

use crate::protocol::Work;

#[derive(Debug, PartialEq)]
pub(crate) enum Stage {
    Write(Work),
    /// Waits for the objects of these stages of the changeset.
    AwaitHealthy(Range<usize>),
    Soak,
}

/// Each wave is Healthy before the next. Pruning, post-sync hooks and the end wait until everything is Healthy.
/// With a soak, pruning comes last, so that a rollback within the soak finds the old objects still there.
fn all(changeset: &Changeset, operation: Operation, soaks: bool) -> Vec<Stage> {
    let count = changeset.stages.len();
    let waves = changeset.stages.iter().position(|stage| stage.phase() == Some(HookPhase::PostSync)).unwrap_or(count);
    let mut stages = Vec::new();
    for wave in 0..waves {
        stages.extend([Stage::AwaitHealthy(wave.saturating_sub(1)..wave), Stage::Write(Work::Apply(wave))]);
    }
    stages.push(Stage::Write(Work::Synced));
    // `helm install` does not wait either, and the Pods of many charts need what such a hook makes.
    let is_early = |hook: &usize| operation == Operation::Install && changeset.stages[*hook].is_helms();
    let late = (waves..count).rfind(is_early).map_or(waves, |last| last + 1);
    stages.extend((waves..late).map(|hook| Stage::Write(Work::Apply(hook))));
    stages.push(Stage::AwaitHealthy(0..late));
    stages.extend((!soaks).then_some(Stage::Write(Work::Prune)));
    for hook in late..count {
        stages.extend([Stage::AwaitHealthy(0..hook), Stage::Write(Work::Apply(hook))]);
    }
    stages.push(Stage::AwaitHealthy(0..count));
    stages.extend([Stage::Soak, Stage::Write(Work::Prune)].into_iter().filter(|_| soaks));
    stages
}

/// All that follows the last write that is on record. Pruning has no record, since the live objects show what is left.
pub(crate) fn remaining(changeset: &Changeset, progress: &Progress, soaks: bool) -> Vec<Stage> {
    let is_done = |stage: &Stage| match stage {
        Stage::Write(Work::Apply(stage)) => Some(i32::try_from(*stage).is_ok_and(|stage| stage < progress.applied)),
        Stage::Write(Work::Synced) => Some(progress.synced),
        _ => None,
    };
    let mut stages = all(changeset, progress.operation, soaks);
    let next = stages.iter().position(|stage| is_done(stage) == Some(false));
    let last_done = stages[..next.unwrap_or(stages.len())].iter().rposition(|stage| is_done(stage).is_some());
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
        remaining(&changeset(), &Progress { applied, synced, ..Progress::default() }, false)
            .into_iter()
            .take(2)
            .collect()
    }

    #[test]
    fn a_rollout_goes_wave_by_wave_then_prunes_once_healthy_then_runs_its_hooks() {
        assert_eq!(next(0, false), [AwaitHealthy(0..0), Write(Work::Apply(0))]);
        assert_eq!(next(1, false), [AwaitHealthy(0..1), Write(Work::Apply(1))]);
        assert_eq!(next(2, false), [Write(Work::Synced), AwaitHealthy(0..2)]);
        assert_eq!(next(2, true), [AwaitHealthy(0..2), Write(Work::Prune)]);
        assert_eq!(next(3, true), [AwaitHealthy(0..3)]);
    }

    #[test]
    fn a_retry_applies_the_waves_again_although_all_were_applied() {
        assert_eq!(next(0, true), [AwaitHealthy(0..0), Write(Work::Apply(0))]);
    }

    #[test]
    fn with_a_soak_nothing_is_pruned_before_it_has_ended() {
        let rest = |applied| remaining(&changeset(), &Progress { applied, synced: true, ..Progress::default() }, true);
        assert_eq!(rest(2).iter().position(|stage| *stage == Write(Work::Prune)), Some(rest(2).len() - 1));
        assert_eq!(rest(3), [AwaitHealthy(0..3), Stage::Soak, Write(Work::Prune)]);
    }
}
