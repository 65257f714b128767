//! `ksync repos`

use anyhow::Result;
use ksync_api::{Repository, RepositoryState};
use ksync_cluster::Selector;

use crate::application::freshness::warn_of_stale;
use crate::exit::Outcome;
use crate::globals::{Globals, Scope};
use crate::output::{self, FormatFlag, Table, Text, style, words};

/// List Repositories, with the reason for any failure
#[derive(clap::Args, Debug)]
pub(crate) struct Args {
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
    let repositories = cluster.typed::<Repository>(namespace).list(&selector).await?;
    let heartbeats: Vec<_> = repositories.iter().filter_map(|one| one.status.as_ref()?.heartbeat.clone()).collect();
    match args.output.format() {
        Some(format) => format.print(&output::stored_list(&repositories))?,
        None if repositories.is_empty() => output::say_none("Repositories", namespace),
        None => output::print(&table(repositories, args.scope.all_namespaces))?,
    }
    warn_of_stale(&cluster, heartbeats).await?;
    Ok(Outcome::Fine)
}

pub(super) fn table(repositories: Vec<Repository>, with_namespace: bool) -> Text {
    let skipped = usize::from(!with_namespace);
    let headings = ["NAMESPACE", "NAME", "STATE", "URL", "REVISION", "COMMIT", "AGE", "PROBLEM"];
    let mut table = Table::new(headings.into_iter().skip(skipped));
    for Repository { metadata, spec, status } in repositories {
        let status = status.unwrap_or_default();
        let state_style = match status.state {
            RepositoryState::Ready => style::GOOD,
            RepositoryState::Failed => style::BAD,
            RepositoryState::Unknown => style::DIM,
        };
        let problem = status.problem();
        let cells = [
            metadata.namespace.unwrap_or_default().into(),
            metadata.name.unwrap_or_default().into(),
            Text::styled(state_style, status.state),
            words::without_password(spec.url()).into(),
            words::follows(&spec).into(),
            words::commit(status.observed_revision.as_deref()).into(),
            words::age(metadata.creation_timestamp.map(|time| time.0)).into(),
            problem.map(|ready| format!("{}: {}", ready.reason, ready.message)).unwrap_or_default().into(),
        ];
        table.row(cells.into_iter().skip(skipped));
    }
    table.text()
}
