//! Which Applications a set would create, change and remove, worked out here with the caller's credentials.

use std::path::Path;

use anyhow::{Result, anyhow};
use ksync_api::{Application, ApplicationSet, Condition, Failure, Removal, Repository};
use ksync_cluster::Selector;
use ksync_desired::{SetInputs, SourceError, Sources};
use ksync_generate::{Changes, compare, is_member};
use ksync_source::Tree;
use serde::Serialize;
use serde_json::{Value, json};

use crate::exit::{Outcome, hinted};
use crate::globals::Globals;
use crate::local::locate;
use crate::output::{self, Format, Text, style};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    application_set: String,
    create: Vec<Application>,
    update: Vec<Update>,
    remove: Vec<String>,
    /// Null if no removal needs an approval.
    pending_removal: Option<Removal>,
    /// Those that stay because something has failed.
    kept: Vec<String>,
    unchanged: usize,
    failures: Vec<Failure>,
}

#[derive(Serialize)]
struct Update {
    name: String,
    changes: Vec<Change>,
}

#[derive(Serialize)]
struct Change {
    path: String,
    before: Value,
    after: Value,
}

/// `local` and `commit` stand in for what the git generators follow.
pub(crate) async fn plan(
    mut set: ApplicationSet,
    (local, commit): (Option<&Path>, Option<&str>),
    (format, fails_on_changes): (Option<Format>, bool),
    globals: &Globals,
) -> Result<Outcome> {
    if commit.is_some() {
        return Err(hinted("--commit cannot be used with an ApplicationSet", "check the commit out, and pass --local"));
    }
    let cluster = globals.connect().await?;
    let namespace = set.metadata.namespace.get_or_insert_with(|| globals.namespace(&cluster).to_owned()).clone();
    let existing = cluster.typed::<Application>(&namespace).list(&Selector::default()).await?;
    let repositories = cluster.typed::<Repository>(&namespace).list(&Selector::default()).await?;
    let inputs = SetInputs {
        members: existing.iter().filter(|application| is_member(&set, application)).cloned().collect(),
        repositories: repositories.into_iter().map(|repository| (repository, None)).collect(),
        local: local.map(locate).transpose()?.map(|(root, _)| Tree::of_folder(&root)),
    };
    let cache = tempfile::Builder::new().prefix("ksync-").tempdir()?;
    let sources = Sources::new(cache.path(), cluster, Default::default(), Default::default())?;
    let generation =
        SourceError::split(sources.generate(&set, inputs).await)?.map_err(|failure| anyhow!(failure.message))?;
    let answer = Answer::of(&set, compare(&set, &generation, &existing));
    match format {
        Some(format) => format.print(&answer)?,
        None => {
            let (mut text, conditions) =
                (answer.text(), set.status.as_ref().map_or(&[][..], |status| &status.conditions));
            if let Some(rollout) = Condition::find(conditions, Condition::ROLLED_OUT) {
                text.labelled("", style::PLAIN, "rollout: ", &rollout.message);
            }
            output::print(&text)?;
        }
    }
    let differs =
        answer.create.len() + answer.update.len() + answer.remove.len() > 0 || answer.pending_removal.is_some();
    Ok(Outcome::bad_if(!answer.failures.is_empty() || (fails_on_changes && differs)))
}

fn name_of(application: &Application) -> String {
    application.metadata.name.clone().unwrap_or_default()
}

impl Answer {
    fn of(set: &ApplicationSet, changes: Changes<'_>) -> Self {
        let update = |(old, new): (&Application, Application)| {
            let mut changes = Vec::new();
            differences("", &json!(old), &json!(new), &mut changes);
            changes.retain(|change| !change.path.ends_with(ksync_api::keys::GENERATED));
            Update { name: name_of(old), changes }
        };
        Self {
            application_set: set.metadata.name.clone().unwrap_or_default(),
            create: changes.create.into_iter().cloned().collect(),
            update: changes.update.into_iter().map(update).collect(),
            remove: changes.remove.into_iter().map(name_of).collect(),
            pending_removal: changes.pending_removal,
            kept: changes.kept.into_iter().map(name_of).collect(),
            unchanged: changes.unchanged,
            failures: changes.problems,
        }
    }

    fn text(&self) -> Text {
        let mut text = Text::from("ApplicationSet ");
        text.add(style::STRONG, &self.application_set).end().end();
        for new in &self.create {
            let cluster =
                new.spec.destination.cluster.as_ref().map(|cluster| format!(" on {cluster}")).unwrap_or_default();
            let place = format!("  {} to {}{cluster}", output::words::location(new), new.destination_namespace());
            text.add(style::GOOD, format_args!("+ {}", name_of(new))).add(style::DIM, place).end();
        }
        for Update { name, changes } in &self.update {
            text.add(style::WARNING, format_args!("~ {name}")).end();
            for Change { path, before, after } in changes {
                let [before, after] =
                    [before, after].map(|value| if value.is_null() { "(none)".to_owned() } else { value.to_string() });
                text.plain(format_args!("    {path}: {before} → {after}")).end();
            }
        }
        let pending = self.pending_removal.iter().flat_map(|removal| &removal.applications);
        for name in self.remove.iter().chain(pending.clone()) {
            text.add(style::BAD, format_args!("- {name}")).end();
        }
        let (create, update, remove) = (self.create.len(), self.update.len(), self.remove.len() + pending.count());
        if create + update + remove > 0 {
            text.end();
        }
        text.plain(format_args!(
            "{create} to create, {update} to update, {remove} to remove, {} unchanged.",
            self.unchanged
        ))
        .end();
        if let Some(Removal { why, .. }) = &self.pending_removal {
            let command = format!("ksync sync applicationset/{}", self.application_set);
            text.labelled(
                "",
                style::WARNING,
                "warning: ",
                format_args!("the removal waits for `{command}`, because {why}"),
            );
        }
        if !self.kept.is_empty() {
            text.labelled(
                "",
                style::WARNING,
                "warning: ",
                format_args!("kept until the errors are fixed: {}", self.kept.join(", ")),
            );
        }
        for failure in &self.failures {
            text.labelled("", style::BAD, "error: ", &failure.message);
        }
        text
    }
}

fn differences(path: &str, before: &Value, after: &Value, found: &mut Vec<Change>) {
    let is_map = |value: &Value| value.is_object() || value.is_null();
    if is_map(before) && is_map(after) {
        let keys: std::collections::BTreeSet<_> =
            [before, after].into_iter().filter_map(Value::as_object).flat_map(|map| map.keys()).collect();
        for key in keys {
            differences(format!("{path}.{key}").trim_start_matches('.'), &before[key], &after[key], found);
        }
    } else if before != after {
        found.push(Change { path: path.to_owned(), before: before.clone(), after: after.clone() });
    }
}
