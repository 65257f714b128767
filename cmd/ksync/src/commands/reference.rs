//! `ksync reference`

use anyhow::Result;
use clap::{Arg, Command, CommandFactory};

use crate::exit::Outcome;
use crate::output;

/// Print the help of every command as one page of Markdown, for the manual
#[derive(clap::Args, Debug)]
#[command(hide = true)]
pub(crate) struct Args {}

pub(crate) fn run(_: Args) -> Result<Outcome> {
    let mut root = super::Cli::command().disable_help_subcommand(true);
    root.build();
    let mut page = String::from("# Command reference\n\n");
    page += "[The command line](cli.md) explains exit codes and output. Every command takes these flags:\n";
    page += &table(root.get_arguments().filter(|arg| arg.is_global_set()));
    add_commands(&mut page, &root);
    output::print_verbatim(&page)?;
    Ok(Outcome::Fine)
}

fn add_commands(page: &mut String, parent: &Command) {
    for command in parent.get_subcommands().filter(|command| !command.is_hide_set() && command.get_name() != "help") {
        if !command.is_subcommand_required_set() {
            let about = command.get_long_about().or(command.get_about()).map(ToString::to_string).unwrap_or_default();
            let usage =
                command.clone().render_usage().to_string().replacen("Usage: ", "", 1).replace("\n       ", "\n");
            let name = command.get_bin_name().unwrap_or_default();
            *page += &format!("\n## {name}\n\n{}\n\n```text\n{usage}\n```\n", prose(&about));
            *page += &table(command.get_arguments().filter(|arg| !arg.is_global_set() && arg.get_id() != "help"));
        }
        add_commands(page, command);
    }
}

fn table<'a>(args: impl Iterator<Item = &'a Arg>) -> String {
    let rows: String = args.filter(|arg| !arg.is_hide_set()).map(row).collect();
    if rows.is_empty() { rows } else { format!("\n| Argument | Meaning |\n| --- | --- |\n{rows}") }
}

fn row(arg: &Arg) -> String {
    let short = arg.get_short().filter(|_| arg.get_long().is_some()).map(|short| format!("-{short}, "));
    let help = arg.get_long_help().or(arg.get_help()).map(ToString::to_string).unwrap_or_default();
    let mut meaning = prose(&help).replace('\n', " ");
    if arg.get_action().takes_values() {
        let choices = arg.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect();
        let defaults = arg.get_default_values().iter().map(|value| value.display().to_string()).collect();
        let variables = arg.get_env().iter().map(|name| name.display().to_string()).collect();
        let facts: [(_, Vec<String>); 3] = [("one of", choices), ("default", defaults), ("environment", variables)];
        for (label, words) in facts.iter().filter(|(_, words)| !words.concat().is_empty()) {
            meaning += &format!(" [{label}: `{}`]", words.join("`, `"));
        }
    }
    format!(
        "| `{}` | {} |\n",
        (short.unwrap_or_default() + &arg.to_string()).replace('|', r"\|"),
        meaning.replace('|', r"\|")
    )
}

/// Help is plain text but for its backticks.
fn prose(help: &str) -> String {
    let escape = |text: &str| text.replace('<', "&lt;").replace('*', r"\*").replace('~', r"\~");
    let parts = help.split('`').enumerate().map(|(at, part)| if at % 2 == 0 { escape(part) } else { part.to_owned() });
    parts.collect::<Vec<_>>().join("`")
}
