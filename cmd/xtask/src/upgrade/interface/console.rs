//! The console's routes: the pages that the released console links to.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use anyhow::{Context, Result, ensure};

use super::Loss;
use crate::http;
use crate::upgrade::stage::Stage;
use crate::upgrade::states::APPS;

/// Every Application has the same pages, so only this one's are followed.
const APP: &str = "waiting";

/// Addresses below the console's link.
pub(super) struct Pages(Vec<String>);

impl Pages {
    pub(super) fn record(stage: &Stage) -> Result<Self> {
        let console = Console::start(stage)?;
        let (mut pages, mut visited) = (vec![String::new()], 0);
        while let Some(page) = pages.get(visited) {
            let (status, html) = http::get(&format!("{}{page}", console.link))?;
            ensure!(status == 200, "the console answers {status} for /{page}");
            visited += 1;
            for link in
                html.split("<a ").skip(1).filter_map(|tag| tag.split("href=\"").nth(1)?.split(['"', '?', '#']).next())
            {
                let is_anothers =
                    APPS.iter().any(|app| app.name != APP && link.split('/').any(|step| step == app.name));
                if !is_anothers
                    && !link.starts_with(['/', '.'])
                    && !link.contains(':')
                    && !pages.iter().any(|page| page == link)
                {
                    pages.push(link.to_owned());
                }
            }
        }
        ensure!(pages.iter().any(|page| page.contains(APP)), "the console has no link to {APP}");
        Ok(Self(pages))
    }

    pub(super) fn count(&self) -> usize {
        self.0.len()
    }

    pub(super) fn losses(&self, stage: &Stage) -> Result<Vec<Loss>> {
        let (console, mut losses) = (Console::start(stage)?, Vec::new());
        for page in &self.0 {
            let (status, _) = http::get(&format!("{}{page}", console.link))?;
            let name = format!("console /{}", page.replace(stage.namespace.name(), "NAMESPACE").replace(APP, "APP"));
            losses.extend((status != 200).then(|| Loss::new(name, format!("it answers {status}"))));
        }
        Ok(losses)
    }
}

struct Console {
    process: Child,
    link: String,
}

impl Console {
    fn start(stage: &Stage) -> Result<Self> {
        let mut command = stage.command()?;
        command.args(["console", "-n", stage.namespace.name()]).stdout(Stdio::piped()).stderr(Stdio::null());
        ksync_testkit::die_with_this_thread(&mut command);
        let mut console = Self { process: command.spawn().context("cannot start the console")?, link: String::new() };
        let stdout = console.process.stdout.as_mut().context("the console has no output")?;
        console.link = BufReader::new(stdout).lines().next().context("`ksync console` printed no link")??;
        Ok(console)
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
