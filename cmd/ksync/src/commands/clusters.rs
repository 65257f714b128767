//! `ksync clusters`

use anyhow::Result;
use ksync_api::{Application, Condition, RemoteCluster};
use ksync_cluster::Selector;

use crate::exit::Outcome;
use crate::globals::{Globals, Scope};
use crate::output::{self, FormatFlag, Table, Text, style, words};

/// List RemoteClusters, with their version, whether they answer, and their Applications
#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    #[command(flatten)]
    scope: Scope,
    /// Filter by labels, such as env=prod
    #[arg(short = 'l', long, value_name = "LABELS")]
    selector: Option<String>,
    #[command(flatten)]
    output: FormatFlag,
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    let cluster = globals.connect().await?;
    let namespace = args.scope.namespace(globals, &cluster);
    let clusters =
        cluster.typed::<RemoteCluster>(namespace).list(&Selector::labels(args.selector.unwrap_or_default())).await?;
    if let Some(format) = args.output.format() {
        return format.print(&output::stored_list(&clusters)).map(|()| Outcome::Fine);
    }
    if clusters.is_empty() {
        output::say_none("RemoteClusters", namespace);
        return Ok(Outcome::Fine);
    }
    let applications = cluster.typed::<Application>(namespace).rows(&Selector::default()).await?;
    let skipped = usize::from(!args.scope.all_namespaces);
    let mut table = Table::new(
        ["NAMESPACE", "NAME", "STATE", "VERSION", "APPLICATIONS", "SERVER", "AGE", "PROBLEM"].into_iter().skip(skipped),
    );
    for RemoteCluster { metadata, status, .. } in clusters {
        let (namespace, name, status) =
            (metadata.namespace.unwrap_or_default(), metadata.name.unwrap_or_default(), status.unwrap_or_default());
        let own: Vec<_> = applications
            .iter()
            .filter(|row| row.namespace == namespace && row.cell::<String>("Cluster") == name)
            .collect();
        let healthy = own.iter().filter(|row| row.cell::<String>("Health") == "Healthy").count();
        let ready = Condition::find(&status.conditions, Condition::READY)
            .filter(|_| status.observed_generation == metadata.generation);
        let state = match ready {
            Some(ready) if ready.is_true() => Text::styled(style::GOOD, "Reachable"),
            Some(_) => Text::styled(style::BAD, "Unreachable"),
            None => Text::styled(style::DIM, "Unknown"),
        };
        let problem =
            ready.filter(|ready| !ready.is_true()).map(|ready| format!("{}: {}", ready.reason, ready.message));
        let age = words::age(metadata.creation_timestamp.map(|time| time.0));
        let rest = [
            status.version.clone(),
            format!("{healthy}/{}", own.len()),
            status.server.clone(),
            age,
            problem.unwrap_or_default(),
        ];
        table.row([namespace.into(), name.into(), state].into_iter().chain(rest.map(Text::from)).skip(skipped));
    }
    output::print(&table.text()).map(|()| Outcome::Fine)
}
