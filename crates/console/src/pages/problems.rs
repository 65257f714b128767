//! What is shown instead of something that could not be read, with what to do about it.

use axum::http::StatusCode;
use ksync_cluster::Error;
use maud::{Markup, html};

use super::parts::{Icon, command, empty, prose};
use super::{Page, table};
use crate::Console;
use crate::route::AppName;

pub(super) fn page(console: &Console, error: &Error) -> Page {
    let status = if error.is_forbidden() { StatusCode::FORBIDDEN } else { StatusCode::SERVICE_UNAVAILABLE };
    let outage =
        error.is_outage().then(|| format!("{}. {}", error.to_string().trim_end_matches('.'), advice(console, error)));
    let is_signed_out = error.api().is_some_and(|api| api.code == 401);
    Page { status, outage, is_signed_out, ..Page::new(title(error), explained(console, error)) }
}

/// The answer to an action that has done nothing.
pub(crate) fn refused(app: &AppName, status: StatusCode, why: &str) -> Page {
    let body = html! { p.evidence { (prose(why)) } p { a href=(app.home()) { "Back to " (app.name) } } };
    Page { status, is_live: false, ..Page::new("Nothing was done", empty(Icon::Warning, "Nothing was done", body)) }
}

pub(super) fn not_found(title: &str, advice: &str) -> Page {
    let body = html! { p { (advice) } p { a href="./" { "See all Applications" } } };
    Page { status: StatusCode::NOT_FOUND, ..Page::new(title, empty(Icon::Search, title, body)) }
}

pub(super) fn explained(console: &Console, error: &Error) -> Markup {
    let body = match error {
        Error::NotInstalled(_) => html! {
            p { "ksync's CRDs are not installed. Install them, and this page updates by itself." }
            (command(&format!("ksync install --crds-only{}", console.options.flags)))
        },
        _ => html! { p.evidence { (prose(&error.to_string())) } p { (prose(advice(console, error))) }
        @if error.is_forbidden() && console.options.namespace.is_empty() { (table::namespace_form("./")) }
        },
    };
    empty(if error.is_forbidden() { Icon::Lock } else { Icon::Warning }, title(error), body)
}

fn title(error: &Error) -> &'static str {
    match error {
        Error::NotInstalled(_) => "ksync is not installed here",
        _ if error.is_forbidden() => "You may not read this",
        _ if error.is_outage() => "The cluster does not answer",
        _ => "This could not be read",
    }
}

fn advice(console: &Console, error: &Error) -> &'static str {
    if error.is_forbidden() && console.is_shared {
        "The console uses your permissions. Ask an administrator for the role `kuvryn-sync-viewer`, or name a namespace in which you have it."
    } else if matches!(error, Error::NoContext(_)) {
        "The causes and the plans come from the controller, and do not need that."
    } else if error.is_forbidden() {
        "The console uses your permissions. Ask an administrator for `get`, `list` and `watch` on it, or start the \
         console for one of your namespaces with `ksync console -n NAME`."
    } else if error.api().is_some_and(|api| api.code == 401) {
        "Your credentials may have expired: log in again, and restart the console."
    } else {
        "The console keeps trying."
    }
}
