//! The list of Applications.

use std::collections::BTreeSet;

use ksync_api::{Application, ApplicationStatus};
use maud::{Markup, html};

use super::causes::hint;
use super::parts::{
    Icon, badge, commit, counted, empty, first_application, humanize, icon, look, object, prose, sync_badges,
};
use super::rows::{Row, Shared, shared_roots};
use super::table::heading;
use super::{Page, staleness};
use crate::feed::Reader;
use crate::filter::{Filter, HEALTH, SYNC};
use crate::route::key;
use crate::{Console, scope};

const PAGE_SIZE: usize = 100;
const ROOTS_IN_VIEW: usize = 3;
const MAX_ROOTS: usize = 50;
const MAX_AFFECTED: usize = 12;
const TILES: [&str; 6] = ["Degraded", "Stalled", "AwaitingApproval", "Drifted", "Progressing", "Healthy"];

pub(super) async fn page(console: &Console, reader: &mut Reader, filter: &Filter) -> ksync_cluster::Result<Page> {
    let (listed, unseen) =
        (scope::list::<Application>(console, reader, &filter.namespace).await?, ApplicationStatus::default());
    let stale =
        staleness::notices(console, reader, staleness::heartbeats(listed.objects.iter().map(|app| &**app))).await?;
    let mut rows: Vec<_> = listed.objects.iter().map(|application| Row::new(application, &unseen)).collect();
    let count = rows.iter().filter(|row| filter.namespace.is_empty() || filter.namespace == row.name.namespace).count();
    rows.sort_by_cached_key(Row::rank);
    let passing: Vec<_> = rows.iter().filter(|row| row.passes(filter)).collect();
    let mut shared = shared_roots(&passing);
    shared.truncate(MAX_ROOTS);
    let main = html! {
        (stale)
        (heading(console, "Applications", count, listed.namespaces.as_ref(), &filter.namespace))
        @if rows.is_empty() {
            (empty(Icon::Search, "No Applications yet", html! {
                p { "Deploy a folder of a git repository, and it appears here immediately." }
                (first_application(&console.options))
            }))
        } @else {
            (tiles(&rows, filter))
            (form(&rows, filter))
            (roots(&shared, filter))
            @if passing.is_empty() {
                (empty(Icon::Search, "No Application matches", html! {
                    @if listed.namespaces.is_some() { p { "It may be in a namespace that is hidden." } }
                    p { a href="./" { "Clear the filters" } }
                }))
            } @else {
                (table(&passing, &shared, filter))
            }
        }
    };
    Ok(Page::new("Applications", main))
}

fn tiles(rows: &[Row<'_>], filter: &Filter) -> Markup {
    let any_state = Filter { health: String::new(), sync: String::new(), page: 0, ..filter.clone() };
    let rows: Vec<_> = rows.iter().filter(|row| row.passes(&any_state)).collect();
    let only = |state: &str, base: &Filter| match HEALTH.contains(&state) {
        true => Filter { health: state.to_owned(), ..base.clone() },
        false => Filter { sync: state.to_owned(), ..base.clone() },
    };
    html! {
        nav.tiles aria-label="By state" {
            @for state in TILES {
                @let alone = only(state, &Filter::default());
                @let count = rows.iter().filter(|row| row.passes(&alone)).count();
                @let is_on = alone.health == filter.health && alone.sync == filter.sync;
                @let href = if is_on { any_state.href() } else { only(state, &any_state).href() };
                @let (tone, shape) = look(state);
                a.card.tile.(if count == 0 { "quiet" } else { tone }) href=(href)
                    aria-current=[is_on.then_some("true")] {
                    b { (count) } span { (icon(shape)) (humanize(state)) }
                }
            }
        }
    }
}

fn form(rows: &[Row<'_>], filter: &Filter) -> Markup {
    let namespaces = rows.iter().map(|row| &*row.name.namespace).chain([&*filter.namespace]);
    let namespaces: BTreeSet<_> = namespaces.filter(|name| !name.is_empty()).collect();
    let select = |name: &str, any: &str, chosen: &str, choices: Vec<&str>| {
        html! {
            select id=(name) name=(name) aria-label=(name) {
                option value="" { (any) }
                @for choice in choices { option value=(choice) selected[choice == chosen] { (humanize(choice)) } }
            }
        }
    };
    html! {
        form id="filters" role="search" action="./" {
            label.search {
                (icon(Icon::Search))
                input id="search" type="search" name="q" value=(filter.search) aria-label="Search" autocomplete="off"
                    placeholder="Search names, states, labels, commits and causes" aria-keyshortcuts="/";
            }
            @if namespaces.len() > 1 || !filter.namespace.is_empty() {
                (select("namespace", "All namespaces", &filter.namespace, namespaces.into_iter().collect()))
            }
            (select("health", "Any health", &filter.health, HEALTH.to_vec()))
            (select("sync", "Any sync state", &filter.sync, SYNC.to_vec()))
            @if !filter.root.is_empty() {
                input type="hidden" name="root" value=(filter.root);
                span.chip { "Root cause: " (filter.root) }
            }
            noscript { button { "Filter" } }
            @if (Filter { page: 0, ..filter.clone() }) != Filter::default() { a href="./" { "Clear" } }
        }
    }
}

fn roots(shared: &[Shared<'_>], filter: &Filter) -> Markup {
    let (first, rest) = shared.split_at(shared.len().min(ROOTS_IN_VIEW));
    let card = |Shared { root, problem, affected, clusters }: &Shared<'_>| {
        let all = Filter { root: key(root), page: 0, ..filter.clone() };
        html! {
            article.card.shared.bad {
                div {
                    h3 { (icon(Icon::Cross)) span.reason { (problem.reason) } (object(root)) }
                    p.message { (prose(problem.message)) }
                    (hint(problem.hint))
                }
                div {
                    a.count href=(all.href()) { "Affects " (counted(affected.len(), "Application")) @if clusters.len() > 1 { " on " (clusters.len()) " clusters" } }
                    ul.chips {
                        @for app in affected.iter().take(MAX_AFFECTED) {
                            li { a.chip href=(app.home()) title={ (app.namespace) "/" (app.name) } { (app.name) } }
                        }
                        @if affected.len() > MAX_AFFECTED {
                            li { a href=(all.href()) { "and " (affected.len() - MAX_AFFECTED) " more" } }
                        }
                    }
                }
            }
        }
    };
    html! {
        @if !shared.is_empty() {
            section id="shared" {
                h2.label { "Shared root causes" }
                @for one in first { (card(one)) }
                @if !rest.is_empty() {
                    details { summary { (counted(rest.len(), "more root cause")) } @for one in rest { (card(one)) } }
                }
            }
        }
    }
}

fn table(rows: &[&Row<'_>], shared: &[Shared<'_>], filter: &Filter) -> Markup {
    let last_page = rows.len().saturating_sub(1) / PAGE_SIZE;
    let page = filter.page.min(last_page);
    let (start, end) = (page * PAGE_SIZE, rows.len().min((page + 1) * PAGE_SIZE));
    let turn = |page| Filter { page, ..filter.clone() }.href();
    html! {
        div.card.scroll id="list" {
            table.applications {
                thead { tr { th { "Application" } th { "Health" } th { "Sync" } th { "Commit" } th { "Top cause" } } }
                tbody {
                    @for row in &rows[start..end] {
                        tr id={ "app/" (row.name.namespace) "/" (row.name.name) } {
                            th scope="row" {
                                a href=(row.name.home()) { (row.name.name) } small { (row.name.namespace) @if let Some(cluster) = &row.application.spec.destination.cluster { " on " (cluster) } }
                            }
                            td { (badge(row.status.health.state)) }
                            td { (sync_badges(row.status.sync.state, row.is_stalled())) }
                            td { (commit(row.status.deployed_revision.as_deref())) }
                            td { (top_cause(row, shared)) }
                        }
                    }
                }
            }
        }
        @if last_page > 0 {
            nav.pages aria-label="Pages" {
                span { (start + 1) "–" (end) " of " (rows.len()) ", worst first" }
                @if page > 0 { a.button rel="prev" href=(turn(page - 1)) { "Previous" } }
                @if page < last_page { a.button rel="next" href=(turn(page + 1)) { "Next" } }
            }
        }
    }
}

fn top_cause(row: &Row<'_>, shared: &[Shared<'_>]) -> Markup {
    let Some(top) = row.problems.first() else {
        return html! {
            @if row.application.status.is_none() {
                small { (prose("The controller has not seen it yet. Is `ksync controller` running?")) }} @else if let Some(predicted) = &row.status.predicted {
                span.reason.warn { "Predicted: " } (predicted)
                small { a href=(row.name.href(&crate::route::Tab::Plan(String::new()))) { "Read the plan before you approve it" } }

            } @else if let Some(unready) = row.unready() {
                small.clamp { (prose(&unready.message)) }
            }
        };
    };
    let group = shared.iter().find(|one| {
        one.problem.reason == top.reason
            && Some(one.root) == top.shared_root.as_ref()
            && one.affected.contains(&&row.name)
    });
    html! {
        span.reason.bad { (top.reason) }
        @if let Some(root) = &top.root { " " (object(root)) }
        @match group {
            Some(group) => small { "Shared with " (counted(group.affected.len() - 1, "other")) ": see above" },
            None => small.clamp { (prose(top.message)) },
        }
    }
}
