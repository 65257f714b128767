//! The random steps. Each choice follows from the seed alone, never from the cluster's state.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::thread::sleep;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use fastrand::Rng;
use ksync_testkit::Fault;

use super::model::{Kind, Object, app_name};
use super::stage::{APPS, Stage};

/// Half of the steps go to this many Applications, so that steps collide.
const BUSY_APPS: usize = 5;
/// From ten objects on, a large prune waits for approval.
const MOST_OBJECTS: usize = 9;
/// More quick repairs than this count as a fight, and back off.
const MOST_DISTURBANCES: u32 = 3;

/// Takes the steps, heals everything, and returns how many of each kind it took.
pub(super) fn play(stage: &mut Stage, seed: u64, steps: u32) -> Result<String> {
    let mut log = File::create(stage.folder.join("steps.log"))?;
    let mut player = Player { stage, rng: Rng::with_seed(seed), held: [2; APPS], broken: None, fault_ends: None };
    let mut counts = BTreeMap::<&str, usize>::new();
    let mut spoiled = 0;
    for number in 1..=steps {
        let time = SystemTime::UNIX_EPOCH.elapsed()?.as_secs_f64();
        let (kind, detail) = player.step(number, &mut spoiled)?;
        writeln!(log, "{time:.3} {number} {kind} {detail}")?;
        *counts.entry(kind).or_default() += 1;
        sleep(Duration::from_millis(player.rng.u64(..300)));
        player.stage.controller.keep_running()?;
    }
    player.fix_file();
    spoiled += player.heal();
    let counts: Vec<_> = counts.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
    Ok(format!("{steps} steps ({}); {spoiled} requests spoiled", counts.join(", ")))
}

/// The kind of a step, and what it did.
type Step = (&'static str, String);

struct Player<'s, 'a> {
    stage: &'s mut Stage<'a>,
    rng: Rng,
    /// How many objects each Application has ever had.
    held: [usize; APPS],
    /// The file that does not parse.
    broken: Option<String>,
    /// The step at which the present fault ends.
    fault_ends: Option<u32>,
}

impl Player<'_, '_> {
    fn step(&mut self, number: u32, spoiled: &mut usize) -> Result<Step> {
        if self.fault_ends == Some(number) {
            *spoiled += self.heal();
        }
        let step = match self.rng.u32(..100) {
            0..12 => self.add(number),
            12..24 => self.remove(),
            24..38 => self.relocate(),
            38..46 => self.fix_file().or_else(|| Some(self.break_file())),
            46..58 => self.disturb("edit", number)?,
            58..68 => self.disturb("delete", number)?,
            68..80 if self.fault_ends.is_none() => Some(self.inject(number)),
            80..85 => {
                self.stage.controller.kill_and_restart()?;
                Some(("kill", String::new()))
            }
            85 => Some(self.outage(number)),
            _ => None,
        };
        Ok(step.unwrap_or_else(|| self.change(number)))
    }

    fn app(&mut self) -> usize {
        let among = if self.rng.bool() { BUSY_APPS } else { APPS };
        self.rng.usize(..among)
    }

    /// The index of an object in git that `fits`, if a random Application has one.
    fn pick(&mut self, fits: impl Fn(&Object) -> bool) -> Option<usize> {
        let (app, objects) = (self.app(), &self.stage.objects);
        let fitting = |index: &usize| objects[*index].app == app && objects[*index].in_git && fits(&objects[*index]);
        self.rng.choice((0..objects.len()).filter(fitting).collect::<Vec<_>>())
    }

    fn make_room(&mut self, app: usize) -> Option<()> {
        (self.held[app] < MOST_OBJECTS).then(|| self.held[app] += 1)
    }

    fn commit(&self, kind: &'static str, detail: String) -> Step {
        let commit = self.stage.git.commit(&format!("{kind} {detail}"));
        (kind, format!("{detail} in {commit}"))
    }

    fn change(&mut self, number: u32) -> Step {
        // The first object is an anchor, so it is always in git.
        let index = self.pick(|_| true).unwrap_or_default();
        self.stage.objects[index].value = number;
        self.stage.write(index);
        self.commit("change", self.stage.objects[index].file())
    }

    fn add(&mut self, number: u32) -> Option<Step> {
        let (app, kind) = (self.app(), self.rng.choice(Kind::ALL)?);
        self.make_room(app)?;
        let file = self.stage.add(kind, format!("added-{number}"), app).file();
        Some(self.commit("add", file))
    }

    fn remove(&mut self) -> Option<Step> {
        let index = self.pick(|object| !object.is_anchor)?;
        self.stage.objects[index].in_git = false;
        let file = self.stage.objects[index].file();
        self.stage.git.remove(&file);
        Some(self.commit("remove", file))
    }

    fn relocate(&mut self) -> Option<Step> {
        let target = self.app();
        let index = self.pick(|object| !object.is_anchor && object.app != target)?;
        self.make_room(target)?;
        self.stage.remember_uids();
        let file = self.stage.objects[index].file();
        self.stage.git.remove(&file);
        self.stage.objects[index].app = target;
        self.stage.write(index);
        Some(self.commit("move", format!("{file} to {}", app_name(target))))
    }

    fn break_file(&mut self) -> Step {
        let file = format!("{}/broken.yaml", app_name(self.app()));
        self.stage.git.write(&file, "kind: [ConfigMap\n");
        self.broken = Some(file.clone());
        self.commit("break", file)
    }

    fn fix_file(&mut self) -> Option<Step> {
        let file = self.broken.take()?;
        self.stage.git.remove(&file);
        Some(self.commit("fix", file))
    }

    /// Edits or deletes a live object, which may not exist just now.
    fn disturb(&mut self, how: &'static str, number: u32) -> Result<Option<Step>> {
        let deletes = how == "delete";
        let Some(index) = self.pick(|object| object.disturbances < MOST_DISTURBANCES && !(deletes && object.is_anchor))
        else {
            return Ok(None);
        };
        let object = &mut self.stage.objects[index];
        object.disturbances += 1;
        let path = format!("{}/{}", object.kind.collection(self.stage.namespace.name()), object.name);
        let response = if deletes {
            object.uid = None;
            self.stage.cluster.request("DELETE", &path, None)
        } else {
            // No commit sets this step's number.
            object.edits.push(number);
            self.stage.cluster.request("PATCH", &path, Some(&object.kind.setting(number)))
        };
        ensure!(matches!(response.status, 200 | 404), "cannot {how} {path}: {}", response.body);
        Ok(Some((how, format!("{} ({})", object.name, response.status))))
    }

    fn inject(&mut self, number: u32) -> Step {
        const GONE: &str = r#"{"type":"ERROR","object":{"kind":"Status","code":410,"reason":"Expired"}}"#;
        const TARGETS: [&str; 7] =
            ["/", "/configmaps", "/secrets", "/deployments", "/applications", "/revisions", "/status"];
        let target = TARGETS[self.rng.usize(..TARGETS.len())];
        let (words, fault) = match self.rng.u32(..6) {
            0 => (vec![target], Fault::Refuse(500, "etcdserver: request timed out")),
            1 => (vec![target], Fault::Refuse(503, "the server is currently unable to handle the request")),
            2 => (vec![target], Fault::Refuse(429, "storage is (re)initializing")),
            3 => (vec!["watch=true"], Fault::Send(GONE)),
            4 => (vec!["watch=true"], Fault::Send("not JSON")),
            _ => (vec!["watch=true"], Fault::Silence),
        };
        let until = number + self.rng.u32(2..12);
        let detail = format!("{fault:?} on {words:?} until step {until}");
        self.stage.proxy.inject(&words, fault);
        self.fault_ends = Some(until);
        ("fault", detail)
    }

    /// Ends the present fault, and returns how many requests it spoiled.
    fn heal(&mut self) -> usize {
        self.stage.proxy.heal();
        self.fault_ends.take().map_or(0, |_| self.stage.proxy.hits())
    }

    fn outage(&mut self, number: u32) -> Step {
        self.stage.cluster.stop_api_server();
        let (_, detail) = self.change(number);
        sleep(Duration::from_millis(self.rng.u64(..2000)));
        self.stage.cluster.start_api_server();
        ("outage", format!("with a change of {detail}"))
    }
}
