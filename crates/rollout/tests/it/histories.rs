//! Random histories of commits, approvals, rollbacks, failed fetches, edits and restarts.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use fastrand::Rng;
use ksync_api::{ApplicationSpec, ConflictPolicy, FailureAction, SyncState};

use crate::referee::{Coverage, Referee};
use crate::sim::{File, Role, World};

const HISTORIES: u64 = 10_000;
const STEPS: usize = 8;
const NAMES: [&str; 4] = ["a", "b", "c", "d"];
/// For each Application.
const HOOKS: [[(&str, Role); 2]; 2] = [
    [("pre-0", Role::PreSyncHook), ("post-0", Role::PostSyncHook)],
    [("pre-1", Role::PreSyncHook), ("post-1", Role::PostSyncHook)],
];
/// Longer than any timeout, backoff or resync.
const LONG: Duration = Duration::from_secs(400);
/// Timeouts, retries and a rollback may follow one another.
const MOST_ROUNDS_TO_REST: usize = 12;

struct History {
    random: Rng,
    world: World,
    referee: Referee,
    steps: Vec<String>,
}

impl History {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let specs = (0..if random.u8(..4) == 0 { 2 } else { 1 }).map(|_| {
            let mut spec = ApplicationSpec::default();
            (spec.sync.automatic, spec.sync.self_heal, spec.sync.prune) =
                (random.bool(), random.bool(), random.u8(..5) > 0);
            spec.sync.conflict_policy = if random.u8(..4) == 0 { ConflictPolicy::Adopt } else { ConflictPolicy::Fail };
            spec.strategy.failure_policy.action =
                if random.bool() { FailureAction::Rollback } else { FailureAction::Pause };
            spec.strategy.failure_policy.max_attempts = (random.u8(..4) == 0).then_some(2);
            spec.history.limit = Some(random.i32(2..6));
            spec
        });
        let specs: Vec<_> = specs.collect();
        let steps = specs.iter().map(|spec| serde_json::to_string(spec).unwrap()).collect();
        Self { world: World::new(specs), random, referee: Referee::default(), steps }
    }

    fn play(&mut self) {
        self.world.push(Vec::new());
        self.world.restart();
        self.world.applications().for_each(|application| self.commit(application));
        for _ in 0..STEPS {
            self.world.watches_lag = self.random.u8(..5) == 0;
            self.world.writes_until_crash = (self.random.u8(..3) == 0).then(|| self.random.usize(1..8));
            self.steps
                .push(format!("watches lag: {}, crash: {:?}", self.world.watches_lag, self.world.writes_until_crash));
            self.act();
            match self.random.u8(..8) {
                0 => self.steps.push("no time to react".to_owned()),
                1 | 2 => self.world.run(),
                _ => self.world.settle(),
            }
            self.referee.judge(&mut self.world);
        }
        self.come_to_rest();
    }

    fn act(&mut self) {
        let (application, name) =
            (self.random.usize(self.world.applications()), NAMES[self.random.usize(..NAMES.len())]);
        let waits =
            matches!(self.world.status(application).sync.state, SyncState::AwaitingApproval | SyncState::Drifted);
        let (choice, world) = (if waits && self.random.bool() { 0 } else { self.random.u8(..20) }, &mut self.world);
        let step = match choice {
            0 | 1 => {
                let approved = world.approve(application);
                approved.inspect(|(revision, plan)| self.referee.note_approval(world, application, revision, plan));
                "approve"
            }
            2 | 3 => {
                world.roll_back(application);
                "roll back"
            }
            4 => {
                world.retry(application);
                "retry"
            }
            5..=7 => {
                // No commit has such a value.
                world.edit_object(name, self.random.bool().then(|| self.random.i64(1000..2000)));
                "edit or delete"
            }
            8 => {
                world.git.is_down = !world.git.is_down;
                world.poll();
                "git goes down or comes back"
            }
            9 => {
                world.edit_application(application, |spec| spec.sync.automatic = !spec.sync.automatic);
                "switch automatic"
            }
            10 => {
                world.edit_application(application, |spec| spec.suspend = !spec.suspend);
                "suspend or resume"
            }
            11 => {
                world.let_time_pass(LONG);
                "wait"
            }
            12 if self.random.bool() => {
                world.freeze();
                "freeze"
            }
            _ => return self.commit(application),
        };
        self.steps.push(format!("app-{application}, {name}: {step}"));
    }

    /// Changes one or two things. An object that is added leaves the other Application's folder, as a rule.
    fn commit(&mut self, application: usize) {
        let mut folders: Vec<_> =
            self.world.applications().map(|index| (index, self.world.files(index), false)).collect();
        for _ in 0..self.random.usize(1..=2) {
            let (name, role) = match self.random.usize(..12) {
                hook @ 0..2 => HOOKS[application][hook],
                other => (
                    NAMES[other % 4],
                    [Role::ConfigMap, Role::ConfigMap, Role::LateConfigMap, Role::Deployment][other % 4],
                ),
            };
            let value = if self.random.u8(..8) == 0 { -1 } else { self.random.i64(0..3) };
            let is_removed = folders[application].1.iter().any(|file| file.name == name) && self.random.bool();
            let stays_elsewhere = self.random.u8(..8) == 0;
            let losers = folders.iter_mut().filter(|(index, ..)| *index == application || !stays_elsewhere);
            losers.for_each(|(_, files, _)| files.retain(|file| file.name != name));
            folders[application].1.extend((!is_removed).then_some(File { name, role, value }));
        }
        folders[application].2 = self.random.u8(..12) == 0;
        self.steps.push(format!("commit {folders:?}"));
        self.world.push(folders);
    }

    fn come_to_rest(&mut self) {
        let world = &mut self.world;
        (world.watches_lag, world.writes_until_crash, world.git.is_down) = (false, None, false);
        world.poll();
        world.settle();
        let is_quiet = (0..MOST_ROUNDS_TO_REST).any(|_| {
            let before = world.write_count;
            world.let_time_pass(LONG);
            world.settle();
            world.write_count == before
        });
        self.referee.judge(world);
        assert!(is_quiet, "the writes do not stop");
        self.referee.judge_statuses(world);
        world.requests = Some(Vec::new());
        let before = world.write_count;
        world.restart();
        world.settle();
        assert_eq!(world.write_count, before, "a restart has caused writes: {:?}", world.requests);
    }
}

fn play(seeds: impl Iterator<Item = u64>) -> Coverage {
    let mut coverage = Coverage::new();
    for seed in seeds {
        let mut history = History::new(seed);
        if catch_unwind(AssertUnwindSafe(|| history.play())).is_err() {
            let events: Vec<_> =
                history.world.events.iter().map(|event| format!("{}: {}", event.reason, event.message)).collect();
            let statuses: Vec<_> =
                history.world.applications().map(|index| history.world.status(index).conditions).collect();
            panic!(
                "history {seed} has failed:\n{}\n\nEvents:\n{}\n\n{statuses:#?}",
                history.steps.join("\n"),
                events.join("\n")
            );
        }
        history.referee.coverage.into_iter().for_each(|(what, count)| *coverage.entry(what).or_default() += count);
    }
    coverage
}

#[test]
fn nothing_unapproved_is_applied_nothing_wanted_is_deleted_no_hook_runs_twice_and_writes_stop() {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let parts: Vec<Coverage> = std::thread::scope(|scope| {
        let part = |first| scope.spawn(move || play((0..HISTORIES).skip(first).step_by(threads)));
        (0..threads).map(part).collect::<Vec<_>>().into_iter().map(|part| part.join().unwrap()).collect()
    });
    for what in [
        "automatic apply",
        "approved apply",
        "approved repair",
        "hook",
        "prune",
        "rollback by a person",
        "rollback by the policy",
        "ready at the end",
    ] {
        let count: usize = parts.iter().filter_map(|part| part.get(what)).sum();
        println!("{what}: {count}");
        assert!(count >= 100, "the histories have only {count} cases of {what}");
    }
}
