//! The Applications that a command is about: by name, by label, or all.

use anyhow::Result;
use futures::future::join_all;
use ksync_cluster::Selector;
use serde_json::json;

use super::{App, Ending};
use crate::exit::{Outcome, hinted};
use crate::globals::Globals;
use crate::output::Format;

#[derive(clap::Args, Debug)]
#[group(required = true, multiple = false)]
pub(crate) struct Selection {
    /// The Applications
    #[arg(value_name = "APP")]
    apps: Vec<String>,
    /// The Applications with these labels, such as team=shop
    #[arg(short = 'l', long, value_name = "LABELS", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    selector: Option<String>,
    /// Every Application in the namespace
    #[arg(long)]
    all: bool,
}

impl Selection {
    pub(crate) fn is_single(&self) -> bool {
        self.apps.len() == 1
    }

    /// The one name, if there is no other.
    pub(crate) fn name(&self) -> Option<&str> {
        self.apps.first().map(String::as_str).filter(|_| self.is_single())
    }

    /// Runs the command for all at the same time, since one may depend on another. The worst outcome counts.
    pub(crate) async fn run(
        &self,
        globals: &Globals,
        format: Option<Format>,
        command: impl AsyncFn(&App) -> Result<Ending>,
    ) -> Result<Outcome> {
        let apps = self.open(globals).await?;
        let each = apps.iter().map(async |app| {
            let ending = match command(app).await {
                Ok(ending) => ending,
                Err(error) => Ending::failed(app, error).await,
            };
            if format.is_none() {
                ending.print()?;
            }
            Ok(ending)
        });
        let endings: Vec<_> = join_all(each).await.into_iter().collect::<Result<_>>()?;
        match format {
            Some(format) if self.is_single() => format.print(&endings.first())?,
            Some(format) => format.print(&json!({"items": endings}))?,
            None => {}
        }
        Ok(endings.iter().map(|ending| ending.outcome).max().unwrap_or(Outcome::Fine))
    }

    async fn open(&self, globals: &Globals) -> Result<Vec<App>> {
        let (any, mut names) = (App::open(globals, "").await?, self.apps.clone());
        if names.is_empty() {
            let rows = any.applications().rows(&Selector::labels(self.selector.clone().unwrap_or_default())).await?;
            names.extend(rows.into_iter().map(|row| row.name));
        }
        names.sort();
        names.dedup();
        // A pipeline must not pass because it has waited for nothing.
        if names.is_empty() {
            return Err(hinted(
                format!("no Application in the namespace {} matches", any.namespace),
                "`ksync apps -A` lists the Applications of every namespace",
            ));
        }
        Ok(names.iter().map(|name| App { crowd: names.len(), ..any.named(name) }).collect())
    }
}
