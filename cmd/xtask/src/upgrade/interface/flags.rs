//! The commands, arguments, flags and values of the released command reference.
//!
//! Each is given to the real parser with `--help` after it, so an alias counts and no command runs.

use anyhow::{Context, Result, ensure};

use super::Loss;
use crate::upgrade::docs::{Docs, cells, code_spans};
use crate::upgrade::stage::Stage;

/// For what lists no values, the first of these that the release accepts is used.
const SAMPLES: [&str; 8] = ["1", ":8080", "abcdef1", "1s", "a=b", "token=a", "https://example.com/a.git", "fail"];

#[derive(Debug, PartialEq)]
struct Usage {
    name: String,
    /// With `{}` where a value goes.
    args: String,
}

pub(super) struct Flags(Vec<Usage>);

impl Flags {
    pub(super) fn record(stage: &Stage, docs: &Docs) -> Result<Self> {
        let mut usages = documented(&docs.0);
        ensure!(!usages.is_empty(), "the docs have no command reference");
        for usage in &mut usages {
            let mut filled = SAMPLES.iter().map(|sample| usage.args.replace("{}", sample));
            let accepted = filled.find(|args| matches!(refusal(stage, args), Ok(None)));
            usage.args = accepted.with_context(|| format!("`{}` takes none of {SAMPLES:?}", usage.name))?;
        }
        Ok(Self(usages))
    }

    pub(super) fn count(&self) -> usize {
        self.0.len()
    }

    pub(super) fn commands_with_json(&self) -> Vec<&str> {
        self.0.iter().filter_map(|usage| usage.name.strip_prefix("ksync ")?.strip_suffix(" --output=json")).collect()
    }

    pub(super) fn losses(&self, stage: &Stage) -> Result<Vec<Loss>> {
        ensure!(refusal(stage, "version --no-such-flag")?.is_some(), "`--help` hides an unknown flag");
        let mut losses = Vec::new();
        for Usage { name, args } in &self.0 {
            losses.extend(refusal(stage, args)?.map(|error| Loss::new(name, error)));
        }
        Ok(losses)
    }
}

fn refusal(stage: &Stage, args: &str) -> Result<Option<String>> {
    let output = stage.command()?.args(args.split_whitespace()).arg("--help").output()?;
    let error = String::from_utf8_lossy(&output.stderr);
    Ok((!output.status.success()).then(|| error.lines().next().unwrap_or_default().to_owned()))
}

fn documented(docs: &str) -> Vec<Usage> {
    let reference = docs.split("# Command reference\n").nth(1).unwrap_or_default();
    let reference = reference.split("\n# ").next().unwrap_or_default();
    let mut usages = Vec::new();
    // The first section has the flags that every command takes.
    for (index, section) in reference.split("\n## ksync ").enumerate() {
        let command = if index == 0 { "" } else { section.lines().next().unwrap_or_default() };
        let mut add = |name: &str, args: &str| {
            let words = format!("ksync {command} {name}");
            let name = words.split_whitespace().collect::<Vec<_>>().join(" ");
            usages.push(Usage { name, args: format!("{command} {args}") });
        };
        if index > 0 {
            add("", "");
        }
        let mut earlier = String::new();
        for row in section.lines().filter_map(cells).filter(|row| row.len() == 2 && row[0].starts_with('`')) {
            let syntax = row[0].trim_matches('`');
            let listed = row[1].split_once("[one of: ").and_then(|(_, rest)| rest.split(']').next());
            let choices: Vec<_> = code_spans(listed.unwrap_or_default()).collect();
            let value = choices.first().unwrap_or(&"{}");
            if syntax.starts_with('-') {
                let flags: Vec<_> = syntax.split([' ', ',', '[']).filter(|word| word.starts_with('-')).collect();
                let attached = if syntax.contains(" <") { format!("={value}") } else { String::new() };
                flags.iter().for_each(|flag| add(flag, &format!("{flag}{attached}")));
                let long = flags.last().unwrap_or(&syntax);
                choices.iter().map(|choice| format!("{long}={choice}")).for_each(|flag| add(&flag, &flag));
            // After `--`, `--help` would be a value too, and the command would run.
            } else if !section.contains(&format!("-- <{}>", syntax.trim_matches(['[', ']', '<', '>', '.']))) {
                add(&syntax.replace('\\', ""), &format!("{earlier}{value}"));
                choices.iter().for_each(|choice| add(choice, &format!("{earlier}{choice}")));
                earlier += &format!("{value} ");
            }
        }
    }
    usages
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_command_argument_flag_and_value_of_a_reference_is_tried() {
        let page = "# Command reference\n\n| Argument | Meaning |\n| --- | --- |\n| `--as <USER>` | Who |\n\n\
            ## ksync create app\n\nksync create app <A> [-- <MORE>...]\n\n| `<A>` | Name |\n| `[MORE]...` | More |\n\
            | `-y, --yes` | Yes |\n| `--when[=<WHEN>]` | When [one of: `a`, `b`] [default: `c`] |\n\n\
            # Another page\n\n| `--other` | No |\n";
        let usages = documented(page);
        let usages: Vec<_> = usages.iter().map(|usage| (&*usage.name, usage.args.trim())).collect();
        assert_eq!(
            usages,
            [
                ("ksync --as", "--as={}"),
                ("ksync create app", "create app"),
                ("ksync create app <A>", "create app {}"),
                ("ksync create app -y", "create app -y"),
                ("ksync create app --yes", "create app --yes"),
                ("ksync create app --when", "create app --when"),
                ("ksync create app --when=a", "create app --when=a"),
                ("ksync create app --when=b", "create app --when=b"),
            ]
        );
    }
}
