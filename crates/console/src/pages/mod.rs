//! The pages, as HTML. maud escapes every value, and nothing here switches that off.

mod application;
mod applications;
mod audit;
mod buttons;
mod causes;
mod diff;
mod environments;
mod fleet;
mod graph;
mod history;
mod inspector;
mod logs;
mod overview;
mod parts;
mod plan;
mod problems;
mod repositories;
mod rows;
mod sets;
pub(crate) mod sign_in;
mod staleness;
mod table;

use axum::http::StatusCode;
use ksync_view::words::is_unsafe;
use maud::{DOCTYPE, Markup, html};

use self::parts::{Icon, icon, notice};
pub(crate) use self::plan::rollback_preview;
pub(crate) use self::problems::refused;
use crate::Console;
use crate::feed::Reader;
use crate::route::{Route, SECTIONS, Section};

pub(crate) struct Page {
    pub(crate) status: StatusCode,
    title: String,
    main: Markup,
    /// Why the cluster does not answer.
    pub(crate) outage: Option<String>,
    /// Whether the API server no longer takes the user's credentials.
    pub(crate) is_signed_out: bool,
    /// False for the answer to a form, which a GET of its address would not give.
    is_live: bool,
}

impl Page {
    fn new(title: impl Into<String>, main: Markup) -> Self {
        Self { status: StatusCode::OK, title: title.into(), main, outage: None, is_signed_out: false, is_live: true }
    }
}

/// `done` says what an action has just done.
pub(crate) async fn render(console: &Console, reader: &mut Reader, route: &Route, done: Option<&str>) -> Page {
    let page = match route {
        Route::Applications(filter) => applications::page(console, reader, filter).await,
        Route::List(Section::Repositories, namespace) => repositories::page(console, reader, namespace).await,
        Route::List(Section::Clusters, namespace) => fleet::clusters(console, reader, namespace).await,
        Route::List(Section::Sets, namespace) => sets::list(console, reader, namespace).await,
        Route::List(Section::Freezes, namespace) => fleet::freezes(console, reader, namespace).await,
        Route::List(Section::Images, namespace) => fleet::images(console, reader, namespace).await,
        Route::List(Section::Audit, namespace) => audit::page(console, reader, namespace).await,
        Route::Set(name) => sets::page(console, reader, name).await,
        Route::Application(app, tab) => application::page(console, reader, app, tab).await,
        Route::Unknown => Ok(problems::not_found("There is no such page", "Check the address.")),
    };
    let page = page.unwrap_or_else(|error| problems::page(console, &error));
    Page {
        main: html! { @if let Some(done) = done { div id="done" role="status" { (notice("Healthy", done, html! {})) } } (page.main) },
        ..page
    }
}

fn shell(title: &str, base: &str, body: Markup) -> String {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · ksync" }
                base href=(base);
                link rel="icon" href="icon.svg";
                link rel="stylesheet" href="console.css";
                script type="module" src="console.js" {}
            }
            body { div id="connection" role="alert" {} (body) }
        }
    };
    escape_invisible(&document.into_string())
}

pub(crate) fn document(console: &Console, route: &Route, page: &Page) -> String {
    shell(&page.title, &console.base, frame(console, route, page))
}

/// The part of the document that updates replace.
pub(crate) fn body(console: &Console, route: &Route, page: &Page) -> String {
    escape_invisible(&frame(console, route, page).into_string())
}

fn frame(console: &Console, route: &Route, page: &Page) -> Markup {
    let section = match route {
        Route::List(section, _) => Some(*section),
        Route::Set(_) => Some(Section::Sets),
        _ => None,
    };
    html! {
        div id="page" data-title={ (page.title) " · ksync" } data-live[page.is_live] data-shared[console.is_shared] {
            header.top {
                a.brand href="./" { img src="icon.svg" alt="" width="24" height="24"; "ksync" }
                nav aria-label="Main" {
                    a href="./" aria-current=[section.is_none().then_some("page")] { "Applications" }
                    @for (own, path, title) in SECTIONS {
                        a href=(path) aria-current=[(section == Some(own)).then_some("page")] { (title) }
                    }
                }
                span.identity {
                    (icon(Icon::Person)) b { (console.options.user) }
                    @if !console.is_shared { " on " (console.cluster.server()) }
                }
                span.live { "Live" }
                @if console.is_shared {
                    form method="post" action="auth/logout" { input type="hidden" name="form" value=(console.form_token); button { "Sign out" } }
                }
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
