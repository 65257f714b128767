//! What the pages with a list share.

use std::collections::BTreeSet;

use ksync_api::Condition;
use ksync_plan::abridged;
use kube::{Resource, ResourceExt};
use maud::{Markup, html};

use super::Page;
use super::parts::{Icon, badge, empty, prose};
use crate::Console;

/// With a note if the user may see only these namespaces. `chosen` is the one that they have asked for, or empty.
pub(super) fn heading(
    console: &Console,
    title: &str,
    count: usize,
    namespaces: Option<&BTreeSet<String>>,
    chosen: &str,
) -> Markup {
    let scope = match namespaces {
        _ if !chosen.is_empty() => format!("the namespace {chosen}"),
        None => "all namespaces".to_owned(),
        Some(all) => format!(
            "the namespace{} {}",
            if all.len() == 1 { "" } else { "s" },
            abridged(all.iter().cloned().collect())
        ),
    };
    html! {
        div.heading { h1 { (title) } p { (count) " in " (scope) } }
        @if namespaces.is_some() {
            details id="hidden" {
                summary { "Other namespaces are hidden" }
                p {
                    @if console.options.namespace.is_empty() { "You may not list all namespaces." }
                    @else { (prose("The console was started for one namespace, with `-n` or because you may not list all.")) }
                }
                (namespace_form("./"))
            }
        }
    }
}

pub(super) fn namespace_form(action: &str) -> Markup {
    html! {
        form.inline action=(action) {
            input name="namespace" required aria-label="Namespace" placeholder="A namespace of yours" autocapitalize="off";
            button { "Show it" }
        }
    }
}

/// On a narrow screen, each row becomes a card, with the headings as labels.
pub(super) fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [Markup; N]>) -> Markup {
    html! {
        div.card.scroll {
            table.records {
                thead { tr { @for heading in headings { th { (heading) } } } }
                tbody {
                    @for row in rows {
                        tr {
                            @for (at, cell) in row.into_iter().enumerate() {
                                @if at == 0 { th scope="row" { (cell) } } @else { td data-label=(headings[at]) { (cell) } }
                            }
                        }
                    }
                }
            }
        }
    }
}

/// `advice` is for when there is no row.
pub(super) fn page<const N: usize>(
    console: &Console,
    (title, advice): (&str, &str),
    (namespaces, chosen): (Option<&BTreeSet<String>>, &str),
    headings: [&str; N],
    rows: Vec<[Markup; N]>,
) -> Page {
    let main = html! {
        (heading(console, title, rows.len(), namespaces, chosen))
        @if rows.is_empty() { (empty(Icon::Search, "None yet", html! { p { (prose(advice)) } })) } @else { (table(headings, rows)) }
    };
    Page::new(title, main)
}

pub(super) fn name(object: &impl Resource) -> Markup {
    html! { (object.name_any()) small { (object.namespace().unwrap_or_default()) } }
}

/// A badge for the condition Ready, and what it says if it is not true.
pub(super) fn readiness(conditions: &[Condition]) -> [Markup; 2] {
    match Condition::find(conditions, Condition::READY) {
        None => [badge("Unknown"), html! { small { "The controller has not seen it yet." } }],
        Some(ready) if ready.is_true() => [badge("Ready"), html! {}],
        Some(ready) => {
            [badge("Failed"), html! { span.reason.bad { (ready.reason) } small.message { (prose(&ready.message)) } }]
        }
    }
}
