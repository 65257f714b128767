//! The name that the program was called by: `ksync`, or `kubectl ksync` through a link named `kubectl-ksync`.

use std::path::Path;
use std::sync::LazyLock;

const PLUGIN: &str = "kubectl ksync";

pub(crate) fn name() -> &'static str {
    static IS_PLUGIN: LazyLock<bool> = LazyLock::new(|| {
        std::env::args_os().next().is_some_and(|program| Path::new(&program).ends_with("kubectl-ksync"))
    });
    if *IS_PLUGIN { PLUGIN } else { "ksync" }
}

/// Rewrites the commands in backticks to use this name, because `ksync` may not be on the user's `PATH`.
pub(crate) fn with_own_name(advice: &str) -> String {
    advice.replace("`ksync ", &format!("`{} ", name()))
}

/// The command line with that name in every usage line.
pub(crate) fn named(command: clap::Command) -> clap::Command {
    command.bin_name(name()).mut_subcommands(|subcommand| {
        match subcommand.get_overridden_usage().map(ToString::to_string) {
            Some(usage) => subcommand.override_usage(usage.replace("ksync ", &format!("{} ", name()))),
            None => subcommand,
        }
    })
}
