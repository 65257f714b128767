//! The random steps. Each choice follows from the seed alone, but what an approval or a rollback finds depends on timing.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::ops::RangeInclusive;
use std::thread::sleep;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use ksync_testkit::Fault;

use super::charts::{self, CHARTS};
use super::model::{Kind, Object, app_name};
use super::stage::{APPS, Stage};

/// Half of the steps go to this many Applications, so that steps collide.
const BUSY_APPS: usize = 5;
/// From ten objects on, a large prune waits for approval.
const MOST_OBJECTS: usize = 9;
/// More quick repairs than this count as a fight, and back off.
const MOST_DISTURBANCES: u32 = 3;

/// The kind of a step, and what it did.
type Step = (&'static str, String);

pub(super) struct Player<'s, 'a> {
    pub(super) stage: &'s mut Stage<'a>,
    rng: Rng,
    log: File,
    /// How many steps of each kind it has taken.
    counts: BTreeMap<&'static str, usize>,
    /// How many requests its faults have spoiled.
    spoiled: usize,
    /// How many objects each Application has ever had.
    held: [usize; APPS],
    /// The file that does not parse.
    broken: Option<String>,
    /// The step at which the present fault ends.
    fault_ends: Option<u32>,
    /// The step at which git is up again.
    git_outage_ends: Option<u32>,
    /// The step at which the RemoteCluster answers again.
    remote_outage_ends: Option<u32>,
}

impl<'s, 'a> Player<'s, 'a> {
    pub(super) fn new(stage: &'s mut Stage<'a>, seed: u64) -> Result<Self> {
        let (rng, log) = (Rng::with_seed(seed), File::create(stage.folder.join("steps.log"))?);
        let (counts, spoiled, broken, fault_ends, git_outage_ends, remote_outage_ends) = Default::default();
        Ok(Self {
            stage,
            rng,
            log,
            counts,
            spoiled,
            held: [2; APPS],
            broken,
            fault_ends,
            git_outage_ends,
            remote_outage_ends,
        })
    }

    /// Takes the steps with these numbers, and then heals everything.
    pub(super) fn play(&mut self, numbers: RangeInclusive<u32>) -> Result<()> {
        for number in numbers {
            let time = SystemTime::UNIX_EPOCH.elapsed()?.as_secs_f64();
            let (kind, detail) = self.step(number)?;
            writeln!(self.log, "{time:.3} {number} {kind} {detail}")?;
            *self.counts.entry(kind).or_default() += 1;
            sleep(Duration::from_millis(self.rng.u64(..300)));
            self.stage.controller.keep_running()?;
            charts::check_promises(self.stage).with_context(|| format!("after step {number}"))?;
        }
        self.fix_file();
        self.heal();
        self.end_git_outage();
        self.end_remote_outage();
        Ok(())
    }

    pub(super) fn summary(&self) -> String {
        let counts: Vec<_> = self.counts.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
        format!(
            "{} steps ({}); {} requests spoiled",
            self.counts.values().sum::<usize>(),
            counts.join(", "),
            self.spoiled
        )
    }

    fn step(&mut self, number: u32) -> Result<Step> {
        if self.fault_ends == Some(number) {
            self.heal();
        }
        if self.git_outage_ends == Some(number) {
            self.end_git_outage();
        }
        if self.remote_outage_ends == Some(number) {
            self.end_remote_outage();
        }
        let step = match self.rng.u32(..148) {
            0..12 => self.add(number),
            12..24 => self.remove(),
            24..38 => self.relocate(),
            38..46 => self.fix_file().or_else(|| Some(self.break_file())),
            46..58 => self.disturb("edit", number)?,
            58..68 => self.disturb("delete", number)?,
            68..80 if self.fault_ends.is_none() => Some(self.inject(number)),
            80..83 => self.stage.controller.kill_and_restart().map(|()| Some(("kill", String::new())))?,
            83..86 => self.stage.controller.restart_with_empty_cache().map(|()| Some(("new Pod", String::new())))?,
            86 => Some(self.outage(number)),
            87..91 if self.git_outage_ends.is_none() => Some(self.begin_git_outage(number)),
            91..107 => Some(self.release(number)),
            107..119 => Some(("approve", charts::approve(self.stage, self.rng.usize(..CHARTS / 2) * 2 + 1)?)),
            119..126 => Some(self.roll_back()?),
            126..129 => Some(self.delete_password()?),
            129..137 if self.remote_outage_ends.is_none() => Some(self.begin_remote_outage(number)),
            _ => None,
        };
        Ok(step.unwrap_or_else(|| self.change(number)))
    }

    fn release(&mut self, number: u32) -> Step {
        let index = self.rng.usize(..CHARTS);
        charts::set_value(self.stage, index, number);
        self.commit("release", self.stage.charts[index].name.clone())
    }

    fn roll_back(&mut self) -> Result<Step> {
        let chart = &self.stage.charts[self.rng.usize(..CHARTS)];
        Ok(("rollback", self.stage.ksync(&format!("rollback {} --no-wait", chart.name))?))
    }

    /// Only the charts with automatic sync repair this whatever plan waits.
    fn delete_password(&mut self) -> Result<Step> {
        let name = format!("{}-second", self.stage.charts[self.rng.usize(..CHARTS / 2) * 2].name);
        let path = format!("{}/{name}", Kind::Secret.collection(self.stage.namespace.name()));
        let response = self.stage.cluster.request("DELETE", &path, None);
        ensure!(matches!(response.status, 200 | 404), "cannot delete {path}: {}", response.body);
        Ok(("delete", format!("{name} ({})", response.status)))
    }

    fn begin_git_outage(&mut self, number: u32) -> Step {
        let until = number + self.rng.u32(2..16);
        self.stage.git.set_down(true);
        self.git_outage_ends = Some(until);
        ("git outage", format!("until step {until}"))
    }

    fn end_git_outage(&mut self) {
        self.stage.git.set_down(false);
        self.git_outage_ends = None;
    }

    fn begin_remote_outage(&mut self, number: u32) -> Step {
        let until = number + self.rng.u32(2..24);
        let fault = match self.rng.u32(..3) {
            0 => Fault::Refuse(503, "the server is currently unable to handle the request"),
            1 => Fault::Refuse(401, "Unauthorized"),
            _ => Fault::Send("not JSON"),
        };
        let detail = format!("{fault:?} until step {until}");
        self.stage.remote_proxy.inject(&[], fault);
        self.remote_outage_ends = Some(until);
        ("remote outage", detail)
    }

    fn end_remote_outage(&mut self) {
        self.stage.remote_proxy.heal();
        self.spoiled += self.remote_outage_ends.take().map_or(0, |_| self.stage.remote_proxy.hits());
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

    fn heal(&mut self) {
        self.stage.proxy.heal();
        self.spoiled += self.fault_ends.take().map_or(0, |_| self.stage.proxy.hits());
    }

    fn outage(&mut self, number: u32) -> Step {
        self.stage.cluster.stop_api_server();
        let (_, detail) = self.change(number);
        sleep(Duration::from_millis(self.rng.u64(..2000)));
        self.stage.cluster.start_api_server();
        ("outage", format!("with a change of {detail}"))
    }
}
