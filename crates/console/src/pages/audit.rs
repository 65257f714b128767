//! Who has done what.

use std::cmp::Reverse;

use ksync_api::AuditRecord;
use ksync_cluster::Result;
use maud::html;

use super::parts::{Icon, ago, badge, commit, empty, humanize};
use super::{Page, fleet, table};
use crate::feed::Reader;
use crate::route::{AppName, Tab, is_name};
use crate::sources::AuditOf;
use crate::{Console, scope};

/// The Revisions of more would take too much memory to read at once.
const MOST_APPLICATIONS: usize = 200;

pub(super) async fn page(console: &Console, reader: &mut Reader, wanted: &str) -> Result<Page> {
    let readable = scope::namespaces(console, reader, "revisions", wanted).await?;
    let namespaces = if is_name(wanted) { Some([wanted.to_owned()].into()) } else { readable.clone() };
    if namespaces.is_none()
        && fleet::applications(console, reader, "").await?.is_some_and(|all| all.len() > MOST_APPLICATIONS)
    {
        let advice =
            html! { p { "There are too many Applications to show the whole trail." } (table::namespace_form("audit")) };
        return Ok(Page::new("Audit trail", empty(Icon::Search, "Choose a namespace", advice)));
    }
    let mut records = Vec::new();
    for namespace in namespaces.unwrap_or_else(|| [String::new()].into()) {
        records.extend(reader.read(&console.feeds, AuditOf(namespace)).await?.iter().cloned());
    }
    records.sort_by_key(|record| Reverse(record.time));
    let row = |record: &AuditRecord| {
        let app = AppName { namespace: record.namespace.clone(), name: record.application.clone() };
        [
            html! { a href=(app.href(&Tab::Plan(record.revision.clone()))) { (app.name) } small { (app.namespace) } },
            html! { (humanize(&record.action.to_string())) small { (ago(Some(record.time.0))) } },
            html! { @if record.user.is_empty() && record.outcome.is_some() { span.kind { "(automatic)" } } (record.user) },
            html! { @if let Some(phase) = record.outcome { (badge(phase)) } },
            html! { @if record.outcome.is_some() { (commit(Some(&record.commit))) " " (record.subject) } small.message { (record.detail) } },
        ]
    };
    let (advice, headings) = (
        "Syncs, rollbacks, suspensions and freezes appear here.",
        ["Application", "Action", "By", "Outcome", "Detail"],
    );
    Ok(table::page(
        console,
        ("Audit trail", advice),
        (readable.as_ref(), wanted),
        headings,
        records.iter().take(AuditOf::MOST).map(row).collect(),
    ))
}
