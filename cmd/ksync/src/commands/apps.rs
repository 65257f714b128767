//! `ksync apps`

use anyhow::Result;
use ksync_api::Application;
use ksync_cluster::{Row, Selector};

use crate::application::freshness::warn_of_stale;
use crate::exit::Outcome;
use crate::globals::{Globals, Scope};
use crate::output::{self, FormatFlag, Table, Text, style, words};

/// List Applications with their sync state, health and top cause
#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    /// Show one app across its environments: the Applications of the set of this name, those with this value in the
    /// label app.kubernetes.io/name, the Application of this name, and those that promotion links to any of them
    #[arg(value_name = "APP")]
    app: Option<String>,
    #[command(flatten)]
    scope: Scope,
    /// Filter by labels, such as team=shop
    #[arg(short = 'l', long, value_name = "LABELS")]
    selector: Option<String>,
    #[command(flatten)]
    output: FormatFlag,
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    let cluster = globals.connect().await?;
    let namespace = args.scope.namespace(globals, &cluster);
    let selector = Selector::labels(args.selector.unwrap_or_default());
    let api = cluster.typed::<Application>(namespace);
    if let Some(app) = &args.app {
        return super::environments::show(&cluster, app, api.list(&selector).await?, args.output.format()).await;
    }
    match args.output.format() {
        Some(format) => {
            let applications = api.list(&selector).await?;
            format.print(&output::stored_list(&applications))?;
            warn_of_stale(&cluster, applications.into_iter().filter_map(|one| one.status?.heartbeat)).await?;
        }
        None => match api.rows(&selector).await? {
            rows if rows.is_empty() => output::say_none("Applications", namespace),
            rows => {
                output::print(&table(&rows, args.scope.all_namespaces))?;
                warn_of_stale(&cluster, rows.iter().filter_map(|row| row.cell("Heartbeat"))).await?;
            }
        },
    }
    Ok(Outcome::Fine)
}

fn table(rows: &[Row], with_namespace: bool) -> Text {
    let skipped = usize::from(!with_namespace);
    let has_clusters = rows.iter().any(|row| row.cell::<Option<String>>("Cluster").is_some());
    let is_shown = |column: usize| column >= skipped && (column != 2 || has_clusters);
    let headings = ["NAMESPACE", "NAME", "CLUSTER", "SYNC", "HEALTH", "COMMIT", "AGE", "CAUSE"];
    let mut table = Table::new(
        headings.into_iter().enumerate().filter_map(|(column, heading)| is_shown(column).then_some(heading)),
    );
    for row in rows {
        let (sync, health) = (row.cell("Sync"), row.cell("Health"));
        let cells = [
            row.namespace.clone().into(),
            row.name.clone().into(),
            row.cell::<String>("Cluster").into(),
            Text::styled(style::sync(sync), sync),
            Text::styled(style::health(health), health),
            words::commit(row.cell::<Option<String>>("Revision").as_deref()).into(),
            words::age(row.creation_timestamp.map(|time| time.0)).into(),
            cause(row).into(),
        ];
        table.row(cells.into_iter().enumerate().filter_map(|(column, cell)| is_shown(column).then_some(cell)));
    }
    table.text()
}

fn cause(row: &Row) -> String {
    let freeze = row.cell::<Option<String>>("Frozen").map(|window| format!("(frozen by SyncWindow {window})"));
    let promotion = row.cell::<Option<String>>("Promotion").map(|stage| format!("(a newer commit waits for {stage})"));
    row.cell::<Option<String>>("Cause").into_iter().chain(freeze).chain(promotion).collect::<Vec<_>>().join(" ")
}
