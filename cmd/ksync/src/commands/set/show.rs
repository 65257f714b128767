//! One set, as its status describes it.

use anyhow::Result;
use ksync_api::{ApplicationSet, Removal};
use ksync_view::words::shell_word;

use crate::exit::Outcome;
use crate::globals::Globals;
use crate::output::{self, Format, Text, style};

pub(crate) fn show(set: &ApplicationSet, format: Option<Format>, globals: &Globals) -> Result<Outcome> {
    match format {
        Some(format) => format.print(&output::stored(set))?,
        None => output::print(&describe(set, &globals.as_flags()))?,
    }
    Ok(Outcome::Fine)
}

fn describe(set: &ApplicationSet, flags: &str) -> Text {
    let [name, namespace] =
        [&set.metadata.name, &set.metadata.namespace].map(|text| text.as_deref().unwrap_or_default());
    let status = set.status.clone().unwrap_or_default();
    let mut text = Text::new();
    text.labelled("", style::STRONG, "ApplicationSet   ", format_args!("{name} in {namespace}"));
    text.labelled("", style::STRONG, "Applications     ", status.applications);
    text.append(&output::conditions(&status.conditions));
    let next = match &status.pending_removal {
        _ if status.observed_generation != set.metadata.generation => {
            "the controller has not seen this spec yet; is `ksync controller` running?".to_owned()
        }
        Some(Removal { applications, digest, .. }) => format!(
            "`ksync sync applicationset/{name} --digest {}{flags}` removes {}",
            shell_word(digest),
            applications.join(", ")
        ),
        None if status.applications == 0 => format!("`ksync plan applicationset/{name}{flags}` runs its generators"),
        None => format!("`ksync apps {name}{flags}` lists its Applications"),
    };
    text.end().labelled("", style::HINT, "next: ", next);
    text
}
