//! The pages, as HTML. maud escapes every value, and nothing here switches that off.

mod application;
mod applications;
mod causes;
mod diff;
mod graph;
mod history;
mod inspector;
mod overview;
mod parts;
mod plan;
mod problems;
mod repositories;
mod rows;
mod staleness;

use std::marker::PhantomData;

use axum::http::StatusCode;
use ksync_view::words::is_unsafe;
use maud::{DOCTYPE, Markup, html};

use self::parts::{Icon, icon};
use crate::Console;
use crate::feed::Reader;
use crate::filter::Filter;
use crate::route::Route;

pub(crate) struct Page {
    pub(crate) status: StatusCode,
    title: String,
    main: Markup,
    /// Why the cluster does not answer.
    pub(crate) outage: Option<String>,
}

impl Page {
    fn new(title: impl Into<String>, main: Markup) -> Self {
        Self { status: StatusCode::OK, title: title.into(), main, outage: None }
    }
}

pub(crate) async fn render(console: &Console, reader: &mut Reader, route: &Route) -> Page {
    let page = match route {
        Route::Applications(filter) => applications_page(console, reader, filter).await,
        Route::Repositories => repositories_page(console, reader).await,
        Route::Application(app, tab) => application::page(console, reader, app, tab).await,
        Route::Unknown => Ok(problems::not_found("There is no such page", "Check the address.")),
    };
    page.unwrap_or_else(|error| problems::page(&console.options, &error))
}

async fn applications_page(console: &Console, reader: &mut Reader, filter: &Filter) -> ksync_cluster::Result<Page> {
    let listed = reader.read(&console.applications, (console.options.namespace.clone(), PhantomData)).await?;
    let heartbeats = staleness::heartbeats(listed.values().map(|app| &**app));
    let stale = staleness::notices(console, reader, heartbeats).await?;
    let page = applications::page(&console.options, listed.values().map(|app| &**app), filter);
    Ok(Page { main: html! { (stale) (page.main) }, ..page })
}

async fn repositories_page(console: &Console, reader: &mut Reader) -> ksync_cluster::Result<Page> {
    let listed = reader.read(&console.repositories, (console.options.namespace.clone(), PhantomData)).await?;
    let heartbeats = listed.values().filter_map(|repository| repository.status.as_ref()?.heartbeat.clone()).collect();
    let stale = staleness::notices(console, reader, heartbeats).await?;
    let page = repositories::page(&console.options, listed.values().map(|repository| &**repository).collect());
    Ok(Page { main: html! { (stale) (page.main) }, ..page })
}

pub(crate) fn document(console: &Console, route: &Route, page: &Page) -> String {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (page.title) " · ksync" }
                base href=(console.gate.base());
                link rel="icon" href="icon.svg";
                link rel="stylesheet" href="console.css";
                script type="module" src="console.js" {}
            }
            body {
                div id="connection" role="alert" {}
                (frame(console, route, page))
            }
        }
    };
    escape_invisible(&document.into_string())
}

/// The part of the document that updates replace.
pub(crate) fn body(console: &Console, route: &Route, page: &Page) -> String {
    escape_invisible(&frame(console, route, page).into_string())
}

fn frame(console: &Console, route: &Route, page: &Page) -> Markup {
    let in_repositories = *route == Route::Repositories;
    html! {
        div id="page" data-title={ (page.title) " · ksync" } {
            header.top {
                a.brand href="./" { img src="icon.svg" alt="" width="24" height="24"; "ksync" }
                nav aria-label="Main" {
                    a href="./" aria-current=[(!in_repositories).then_some("page")] { "Applications" }
                    a href="repositories" aria-current=[in_repositories.then_some("page")] { "Repositories" }
                }
                span.identity { (icon(Icon::Person)) b { (console.options.user) } " on " (console.cluster.server()) }
                span.live { "Live" }
            }
            main { (page.main) }
        }
    }
}

/// Shows the characters that are invisible, or that reorder the text around them, as escapes.
pub(crate) fn escape_invisible(text: &str) -> String {
    let hides = |letter: char| !matches!(letter, ' '..='~' | '\n' | '\t') && is_unsafe(letter);
    let mut clean = String::with_capacity(text.len());
    for piece in text.split_inclusive(hides) {
        clean.push_str(piece.trim_end_matches(hides));
        clean.extend(piece.chars().next_back().filter(|last| hides(*last)).into_iter().flat_map(char::escape_default));
    }
    clean
}

#[cfg(test)]
mod tests {
    #[test]
    fn characters_that_hide_or_reorder_text_show_as_escapes() {
        assert_eq!(super::escape_invisible("é\u{202e}\u{1b}a\r\n\tb"), "é\\u{202e}\\u{1b}a\\r\n\tb");
    }
}
