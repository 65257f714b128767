//! One file per subcommand, each with its `Args` and a `run`.

mod apps;
mod audit;
mod cluster;
mod clusters;
mod completions;
pub(crate) mod console;
mod controller;
mod create;
mod delete;
mod diagnose;
mod diff;
mod doctor;
mod drift;
mod environments;
mod freeze;
mod get;
mod graph;
mod history;
mod impact;
mod install;
mod migrate;
mod plan;
mod reference;
mod refresh;
mod render;
mod repo;
mod repos;
mod resume;
mod retry;
mod revision;
mod rollback;
mod set;
mod suspend;
mod sync;
mod uninstall;
mod version;
mod wait;

use std::time::Duration;

use anyhow::Result;

use crate::deadline::Deadline;
use crate::exit::{Outcome, problem_if_timed_out};
use crate::globals::Globals;

/// A GitOps engine for Kubernetes that explains its own failures
#[derive(clap::Parser, Debug)]
#[command(name = "ksync", version)]
#[command(
    after_help = "Exit codes: 0 success; 1 the result is unhealthy, failed or different; 2 the command could not run."
)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    globals: Globals,
}

// The help of each command is the doc comment of its `Args`.
#[derive(clap::Subcommand, Debug)]
enum Command {
    Create(create::Args),
    Delete(delete::Args),
    #[command(alias = "applications")]
    Apps(apps::Args),
    #[command(alias = "repositories")]
    Repos(repos::Args),
    Repo(repo::Args),
    Clusters(clusters::Args),
    Cluster(cluster::Args),
    #[command(alias = "status")]
    Get(get::Args),
    Render(render::Args),
    Diagnose(diagnose::Args),
    Graph(graph::Args),
    Impact(impact::Args),
    Console(console::Args),
    Plan(plan::Args),
    #[command(alias = "approve")]
    Sync(sync::Args),
    History(history::Args),
    Revision(revision::Args),
    Audit(audit::Args),
    Diff(diff::Args),
    Drift(drift::Args),
    Wait(wait::Args),
    Refresh(refresh::Args),
    Suspend(suspend::Args),
    Resume(resume::Args),
    Freeze(freeze::Args),
    Unfreeze(freeze::unfreeze::Args),
    Rollback(rollback::Args),
    Retry(retry::Args),
    Install(install::Args),
    Uninstall(uninstall::Args),
    Controller(controller::Args),
    Doctor(doctor::Args),
    Migrate(migrate::Args),
    Version(version::Args),
    Completions(completions::Args),
    Reference(reference::Args),
}

impl Cli {
    pub(crate) async fn run(self) -> Result<Outcome> {
        let Self { command, mut globals } = self;
        globals.deadline = command.timeout().map(Deadline::after).unwrap_or_default();
        let only_waits = matches!(command, Command::Wait(_));
        let result = globals.deadline.enforce(command.run(&globals)).await;
        if only_waits { result.or_else(problem_if_timed_out) } else { result }
    }
}

impl Command {
    fn timeout(&self) -> Option<Duration> {
        match self {
            Command::Create(args) => Some(args.timeout()),
            Command::Delete(args) => Some(args.timeout()),
            Command::Cluster(args) => Some(args.timeout()),
            Command::Freeze(args) => Some(args.reach.timeout),
            Command::Unfreeze(args) => Some(args.reach.timeout),
            Command::Plan(args) => args.timeout(),
            Command::Sync(args) => Some(args.follow.timeout),
            Command::Wait(args) => Some(args.timeout),
            Command::Refresh(args) => Some(args.timeout),
            Command::Rollback(args) => Some(args.follow.timeout),
            Command::Retry(args) => Some(args.follow.timeout),
            Command::Install(args) => Some(args.timeout),
            Command::Uninstall(args) => Some(args.timeout),
            Command::Migrate(args) => args.timeout(),
            _ => None,
        }
    }

    async fn run(self, globals: &Globals) -> Result<Outcome> {
        match self {
            Command::Create(args) => create::run(args, globals).await,
            Command::Delete(args) => delete::run(args, globals).await,
            Command::Apps(args) => apps::run(args, globals).await,
            Command::Repo(args) => repo::run(args, globals).await,
            Command::Repos(args) => repos::run(args, globals).await,
            Command::Clusters(args) => clusters::run(args, globals).await,
            Command::Cluster(args) => cluster::run(args, globals).await,
            Command::Get(args) => get::run(args, globals).await,
            Command::Render(args) => render::run(args, globals),
            Command::Diagnose(args) => diagnose::run(args, globals).await,
            Command::Graph(args) => graph::run(args, globals).await,
            Command::Impact(args) => impact::run(args, globals).await,
            Command::Console(args) => console::run(args, globals).await,
            Command::Plan(args) => plan::run(args, globals).await,
            Command::Sync(args) => sync::run(args, globals).await,
            Command::History(args) => history::run(args, globals).await,
            Command::Revision(args) => revision::run(args, globals).await,
            Command::Audit(args) => audit::run(args, globals).await,
            Command::Diff(args) => diff::run(args, globals).await,
            Command::Drift(args) => drift::run(args, globals).await,
            Command::Wait(args) => wait::run(args, globals).await,
            Command::Refresh(args) => refresh::run(args, globals).await,
            Command::Suspend(args) => suspend::run(args, globals).await,
            Command::Resume(args) => resume::run(args, globals).await,
            Command::Freeze(args) => freeze::run(args, globals).await,
            Command::Unfreeze(args) => freeze::unfreeze::run(args, globals).await,
            Command::Rollback(args) => rollback::run(args, globals).await,
            Command::Retry(args) => retry::run(args, globals).await,
            Command::Install(args) => install::run(args, globals).await,
            Command::Uninstall(args) => uninstall::run(args, globals).await,
            Command::Controller(args) => controller::run(args, globals).await,
            Command::Doctor(args) => doctor::run(args, globals).await,
            Command::Migrate(args) => migrate::run(args, globals).await,
            Command::Version(args) => version::run(args),
            Command::Completions(args) => completions::run(args),
            Command::Reference(args) => reference::run(args),
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn no_two_flags_collide() {
        super::Cli::command().debug_assert();
    }
}
