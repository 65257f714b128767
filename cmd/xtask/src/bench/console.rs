//! How long the console keeps a person waiting, in a real browser.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use ksync_testkit::Browser;
use serde_json::json;

use super::Bench;
use super::figures::{median, time};
use super::objects::{PER_SERVICE, service};
use super::stage::{APPLICATION, HEALTHY, Stage};
use super::workload::{app_name, write_object};

const SAMPLES: usize = 6;
/// A longer wait breaks a person's train of thought.
pub(super) const QUICK: Duration = Duration::from_secs(1);
const LARGE: &str = "large";

pub(super) struct Console {
    pub(super) process: Child,
    pub(super) link: String,
    pub(super) browser: Browser,
}

pub(super) fn run(bench: &mut Bench, stage: &mut Stage) -> Result<()> {
    let apps = stage.workload.apps;
    let services = SAMPLES.max(apps / 2 / PER_SERVICE);
    let nodes = services * PER_SERVICE;
    add_large_application(stage, services)?;
    let mut console = Console::start(bench, stage, &[])?;
    let mut report = |what: &str, times: Vec<Duration>| {
        // Only the first finds nothing that the console has read already.
        let (first, later) = (times[0], median(&times[1..]));
        let measured = format!("{} the first time, then {}", time(first), time(later));
        bench.table.figure(&format!("Console: {what}"), measured, "within 1 s", first.max(later) <= QUICK);
    };

    let list = console.sample(|console, _| {
        console.open("");
        has("tbody tr", "")
    });
    report(&format!("the list of {apps} Applications"), list?);
    let search = console.sample(|console, sample| {
        let wanted = app_name(apps - 1 - sample);
        let typing = format!("search.value = '{wanted}'; search.dispatchEvent(new Event('input', {{bubbles: true}}))");
        let _ = console.browser.evaluate(&typing);
        has("tbody tr:only-child", &wanted)
    });
    report("a search", search?);
    // The others would push a suspended one off the first page.
    console.open("?q=app-0000");
    console.drawn(&has("[data-connection=live] tbody tr", &app_name(0)))?;
    let update = console.sample(|_, sample| {
        stage.patch(sample, "application", &json!({"spec": {"suspend": true}}));
        format!("{}.some((row) => row.textContent.includes('Suspended'))", matching("tbody tr", &app_name(sample)))
    });
    report("from suspending one to its row", update?);

    let graph = console.sample(|console, _| {
        console.open(&format!("apps/{}/{LARGE}", stage.namespace_of(0)));
        format!("document.querySelectorAll('.node').length >= {nodes}")
    });
    report(&format!("a graph of {nodes} objects"), graph?);
    let click = console.sample(|console, sample| {
        let name = format!("Deployment/{}", service_name(sample));
        let event = "new MouseEvent('click', {bubbles: true, cancelable: true})";
        let _ = console.browser.evaluate(&format!("{}[0].dispatchEvent({event})", matching(".node", &name)));
        has("#inspector", &service_name(sample))
    });
    report("a click on one of them", click?);
    Ok(())
}

fn service_name(number: usize) -> String {
    format!("{LARGE}-{number:04}")
}

fn add_large_application(stage: &Stage, services: usize) -> Result<()> {
    for name in (0..services).map(service_name) {
        for object in service(&name, "v0", "standard") {
            write_object(&stage.git, &format!("{LARGE}/{name}"), &object)?;
        }
    }
    stage.git.commit("Add a large Application");
    stage.announce_push()?;
    let source = json!({"repositoryRef": {"name": "repo"}, "path": LARGE});
    let spec = json!({"serviceAccountName": "default", "source": source, "sync": {"automatic": true}});
    stage.create(stage.namespace_of(0), APPLICATION, LARGE, &spec)?;
    stage.wait_for_metric(HEALTHY, stage.workload.apps + 1, || ())?;
    stage.settle().map(drop)
}

/// JavaScript for the elements of a selector that have the text in them.
fn matching(selector: &str, text: &str) -> String {
    format!("[...document.querySelectorAll('{selector}')].filter((one) => one.textContent.includes('{text}'))")
}

pub(super) fn has(selector: &str, text: &str) -> String {
    format!("{}.length > 0", matching(selector, text))
}

impl Console {
    pub(super) fn start(bench: &Bench, stage: &Stage, flags: &[&str]) -> Result<Self> {
        let (browser, mut command) = (Browser::start(), Command::new(&bench.binary));
        command.arg("console").args(flags).env("KUBECONFIG", stage.cluster.kubeconfig());
        ksync_testkit::die_with_this_thread(&mut command);
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let link = process.stdout.take().and_then(|output| BufReader::new(output).lines().next()?.ok());
        Ok(Self { process, link: link.context("`ksync console` has printed no link")?, browser })
    }

    pub(super) fn open(&mut self, path: &str) {
        // Or the page that is left could pass for the one that comes.
        let _ = self.browser.evaluate("document.body.replaceChildren()");
        self.browser.open(&format!("{}{path}", self.link));
    }

    /// `act` does something, and gives the JavaScript condition that shows its effect.
    fn sample(&mut self, act: impl Fn(&mut Self, usize) -> String) -> Result<Vec<Duration>> {
        let once = |sample| {
            let started = Instant::now();
            let condition = act(self, sample);
            self.drawn(&condition)?;
            let took = started.elapsed();
            self.drawn(&has("[data-connection=live]", ""))?;
            Ok(took)
        };
        (0..SAMPLES).map(once).collect()
    }

    /// Waits until the condition holds, and a frame has been drawn since.
    pub(super) fn drawn(&mut self, condition: &str) -> Result<()> {
        let waiting = format!(
            "new Promise((done, fail) => {{
               setTimeout(() => fail(document.body.innerText.slice(0, 1000)), 30000);
               const look = () => ({condition}) ? requestAnimationFrame(() => setTimeout(done)) : setTimeout(look, 5);
               look();
             }})"
        );
        self.browser.evaluate(&waiting).map(drop).map_err(|error| anyhow!("waiting for {condition}: {error}"))
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
