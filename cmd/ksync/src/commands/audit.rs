//! `ksync audit`

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use ksync_api::{AuditRecord, Revision, keys};
use ksync_cluster::Selector;
use serde_json::json;

use super::create::subdomain;
use crate::application::poll;
use crate::exit::Outcome;
use crate::globals::{Globals, Scope};
use crate::output::{self, Format, Table, Text, spreadsheet, style, words};

const COLUMNS: [&str; 12] = [
    "time",
    "namespace",
    "application",
    "action",
    "user",
    "outcome",
    "revision",
    "commit",
    "author",
    "subject",
    "digest",
    "detail",
];

/// List who deployed, repaired, rolled back, suspended or froze what, oldest first
///
/// It reads the Revisions, those of deleted Applications too. The controller also logs each entry, for lasting storage.
#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    /// Only these Applications
    #[arg(value_name = "APP", value_parser = subdomain)]
    apps: Vec<String>,
    #[command(flatten)]
    scope: Scope,
    /// Only what has happened in this time, such as 24h or 7d, or since a date or time, such as 2027-01-31
    #[arg(long, value_name = "WHEN", value_parser = since)]
    since: Option<Timestamp>,
    /// How to print it
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Shape,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum Shape {
    #[value(alias = "text")]
    Table,
    Json,
    Yaml,
    Csv,
}

fn since(text: &str) -> Result<Timestamp, &'static str> {
    let ago = || Timestamp::now().checked_sub(poll::duration(text).ok()?).ok();
    let time = text.parse().or_else(|_| format!("{text}T00:00:00Z").parse()).ok().or_else(ago);
    time.ok_or("expected a duration such as 24h or 7d, a date in UTC such as 2027-01-31, or a time such as 2027-01-31T18:00:00+01:00")
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    let cluster = globals.connect().await?;
    let namespace = args.scope.namespace(globals, &cluster);
    let labels = if args.apps.is_empty() {
        String::new()
    } else {
        format!("{} in ({})", keys::APPLICATION, args.apps.join(","))
    };
    let mut revisions = cluster.typed::<Revision>(namespace).list(&Selector::labels(labels)).await?;
    revisions.sort_by_key(|revision| revision.spec.sequence);
    let mut records: Vec<_> = revisions.iter().flat_map(Revision::audit_trail).collect();
    records.retain(|record| args.since.is_none_or(|since| since <= record.time.0));
    records.sort_by_key(|record| record.time);
    match args.output {
        Shape::Json => Format::Json.print(&json!({"items": records}))?,
        Shape::Yaml => Format::Yaml.print(&json!({"items": records}))?,
        Shape::Csv => {
            let cells = |record: &AuditRecord| {
                COLUMNS.map(|column| json!(record)[column].as_str().unwrap_or_default().to_owned())
            };
            output::print_verbatim(&spreadsheet::to_csv(
                [COLUMNS.map(str::to_owned)].into_iter().chain(records.iter().map(cells)),
            )?)?;
        }
        Shape::Table if records.is_empty() => output::say_none("such entries", namespace),
        Shape::Table => output::print(&table(&records, args.scope.all_namespaces))?,
    }
    let trimmed = trimmed(&revisions, args.since);
    if !trimmed.is_empty() {
        let note = format!(
            "older Revisions of {} were removed by spec.history.limit. Their entries are only in the controller's log",
            ksync_plan::abridged(trimmed)
        );
        output::note(Text::new().labelled("", style::WARNING, "warning: ", note));
    }
    Ok(Outcome::Fine)
}

/// The Applications that lack a Revision from the time that was asked for. `revisions` are in order.
fn trimmed(revisions: &[Revision], since: Option<Timestamp>) -> Vec<String> {
    let (mut last, mut names) = (BTreeMap::new(), Vec::new());
    for Revision { metadata, spec, .. } in revisions {
        let name = &spec.application_ref.name;
        let follows_gap =
            last.insert((&metadata.namespace, name), spec.sequence).unwrap_or_default() + 1 < spec.sequence;
        let created = metadata.creation_timestamp.as_ref().map(|time| time.0);
        if follows_gap && created >= since && !names.contains(name) {
            names.push(name.clone());
        }
    }
    names
}

fn table(records: &[AuditRecord], with_namespace: bool) -> Text {
    let skipped = usize::from(!with_namespace);
    let headings = ["NAMESPACE", "TIME", "APPLICATION", "ACTION", "BY", "OUTCOME", "COMMIT", "AUTHOR", "DETAIL"];
    let mut table = Table::new(headings.into_iter().skip(skipped));
    for record in records {
        let detail = [record.outcome.map(|_| &*record.subject).unwrap_or_default(), &record.detail];
        let cells = [
            record.namespace.clone().into(),
            record.time.0.to_string().into(),
            record.application.clone().into(),
            record.action.to_string().into(),
            if record.user.is_empty() && record.outcome.is_some() {
                Text::styled(style::DIM, "(automatic)")
            } else {
                record.user.clone().into()
            },
            record.outcome.map(|phase| Text::styled(style::phase(phase), phase)).unwrap_or_default(),
            words::commit(Some(&record.commit)).into(),
            record.author.clone().into(),
            detail.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("; ").into(),
        ];
        table.row(cells.into_iter().skip(skipped));
    }
    table.text()
}
