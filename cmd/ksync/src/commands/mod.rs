//! One file per subcommand, each with its `Args` and a `run`.

mod install;

use anyhow::Result;

use crate::exit::Outcome;
use crate::globals::Globals;

/// A GitOps engine for Kubernetes that explains its own failures
#[derive(clap::Parser, Debug)]
#[command(name = "ksync", version)]
#[command(
    after_help = "Exit codes: 0 fine; 1 bad news (unhealthy, failed, different); 2 the command could not do its job."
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
    Install(install::Args),
}

impl Cli {
    pub(crate) async fn run(self) -> Result<Outcome> {
        let globals = &self.globals;
        match self.command {
            Command::Install(args) => install::run(args, globals).await,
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
