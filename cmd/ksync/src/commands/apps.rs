//! `ksync apps`

use anyhow::Result;
use ksync_api::Application;
use ksync_cluster::Selector;

use crate::exit::Outcome;
use crate::globals::{Globals, Scope};
use crate::output::{self, FormatFlag, Table, Text, style, words};

/// List Applications with their sync state, health and top cause
#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    #[command(flatten)]
    scope: Scope,
    /// Only those with these labels, such as team=shop
    #[arg(short = 'l', long, value_name = "LABELS")]
    selector: Option<String>,
    #[command(flatten)]
    output: FormatFlag,
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    let cluster = globals.connect().await?;
    let namespace = args.scope.namespace(globals, &cluster);
    let selector = Selector::labels(args.selector.unwrap_or_default());
    let applications = cluster.typed::<Application>(namespace).list(&selector).await?;
    match args.output.format {
        Some(format) => format.print(&output::stored_list(&applications))?,
        None if applications.is_empty() => output::say_none("Applications", namespace),
        None => output::print(&table(applications, args.scope.all_namespaces))?,
    }
    Ok(Outcome::Fine)
}

fn table(applications: Vec<Application>, with_namespace: bool) -> Text {
    let skipped = usize::from(!with_namespace);
    let mut table =
        Table::new(["NAMESPACE", "NAME", "SYNC", "HEALTH", "COMMIT", "AGE", "CAUSE"].into_iter().skip(skipped));
    for Application { metadata, status, .. } in applications {
        let status = status.unwrap_or_default();
        let cells = [
            metadata.namespace.unwrap_or_default().into(),
            metadata.name.unwrap_or_default().into(),
            Text::styled(style::sync(status.sync.state), status.sync.state),
            Text::styled(style::health(status.health.state), status.health.state),
            words::commit(status.deployed_revision.as_deref()).into(),
            words::age(metadata.creation_timestamp.map(|time| time.0)).into(),
            status.top_cause.unwrap_or_default().into(),
        ];
        table.row(cells.into_iter().skip(skipped));
    }
    table.text()
}
