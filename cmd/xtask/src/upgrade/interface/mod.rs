//! What scripts, manifests and dashboards rely on. Each list comes from the release's own docs, binary or CRDs.

mod console;
mod crds;
mod flags;
mod json_keys;
mod json_output;
mod metrics;
mod routes;

use std::fmt;

use anyhow::Result;

use self::console::Pages;
use self::crds::Crds;
use self::flags::Flags;
use self::json_output::JsonOutput;
use self::metrics::Metrics;
use self::routes::Routes;
use super::docs::Docs;
use super::stage::Stage;

/// Something that the release had, and the current build lacks.
#[derive(Debug)]
pub(super) struct Loss {
    /// What an upgrade step calls it.
    name: String,
    detail: String,
}

impl Loss {
    fn new(name: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { name: name.into(), detail: detail.into() }
    }

    fn is_part_of(&self, whole: &Self) -> bool {
        self.name.strip_prefix(&whole.name).is_some_and(|rest| rest.starts_with([' ', '.', '[', '=']))
    }
}

pub(super) struct Interface {
    flags: Flags,
    json: JsonOutput,
    crds: Crds,
    metrics: Metrics,
    routes: Routes,
    pages: Pages,
}

impl Interface {
    /// While the release is installed.
    pub(super) fn record(stage: &Stage, docs: &Docs) -> Result<Self> {
        let flags = Flags::record(stage, docs)?;
        Ok(Self {
            json: JsonOutput::record(stage, docs, &flags.commands_with_json())?,
            flags,
            crds: Crds::installed(stage)?,
            metrics: Metrics::documented(docs)?,
            routes: Routes::record(stage, docs)?,
            pages: Pages::record(stage)?,
        })
    }

    /// While the Applications are still in the states that were recorded.
    pub(super) fn losses_at_rest(&self, stage: &Stage) -> Result<Vec<Loss>> {
        let mut losses = self.flags.losses(stage)?;
        losses.extend(self.json.losses_of_commands(stage)?);
        losses.extend(self.crds.losses(&Crds::installed(stage)?));
        losses.extend(self.routes.losses(stage)?);
        losses.extend(self.pages.losses(stage)?);
        Ok(losses)
    }

    /// Once the current build has had something to count and to announce.
    pub(super) fn losses_after_work(&self, stage: &Stage) -> Result<Vec<Loss>> {
        let mut losses = self.json.losses_of_notifications(stage);
        losses.extend(self.metrics.losses(stage)?);
        Ok(losses)
    }
}

impl fmt::Display for Interface {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{} commands, flags and values, {} JSON keys, {} CRD fields, {} metrics and {} routes",
            self.flags.count(),
            self.json.count(),
            self.crds.count(),
            self.metrics.count(),
            self.routes.count() + self.pages.count(),
        )
    }
}

/// The losses that have no upgrade step. What is lost with a whole, such as a command's flags, needs none of its own.
pub(super) fn unexplained(losses: Vec<Loss>, explained: &[String]) -> Vec<String> {
    let wholes = losses.iter().filter(|loss| !losses.iter().any(|whole| loss.is_part_of(whole)));
    let unexplained = wholes.filter(|loss| !explained.contains(&loss.name));
    unexplained.map(|Loss { name, detail }| format!("`{name}`: {detail}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_explains_the_loss_that_it_names_and_the_parts_of_that() {
        let lost =
            ["ksync wait", "ksync wait --commit", "ksync sync --yes", "Application.spec.a", "Application.spec.ab"];
        let explained = ["ksync wait", "ksync sync", "Application.spec.a"].map(String::from);
        assert_eq!(
            unexplained(lost.map(|name| Loss::new(name, "gone")).into(), &explained),
            ["`ksync sync --yes`: gone", "`Application.spec.ab`: gone"]
        );
    }
}
