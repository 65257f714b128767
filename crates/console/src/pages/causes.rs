//! A cause or a prediction: its evidence, its chain, its place in git and what to do.

use ksync_api::{Action, Cause, GitOrigin, SinceHealthy};
use maud::{Markup, html};

use super::diff;
use super::parts::{Icon, ago, commit, counted, icon, object, path, prose};
use crate::route::AppName;

/// The chain links to the graph of `app`. Without `is_fault`, it is only something that is not ready yet.
pub(super) fn card(cause: &Cause, app: Option<&AppName>, is_fault: bool) -> Markup {
    let (tone, shape) = if is_fault { ("bad", Icon::Cross) } else { ("busy", Icon::Busy) };
    let chain = if cause.chain.is_empty() { std::slice::from_ref(&cause.resource) } else { &cause.chain };
    html! {
        article.card.cause.(tone) {
            h3 { (icon(shape)) span.reason { (cause.reason) } }
            p.message { (prose(&beside(&cause.message, cause.origin.as_ref()))) }
            ol.chain aria-label="From the managed object to the root cause" {
                @for link in chain {
                    li {
                        @match app {
                            Some(app) => a href=(app.node(link)) data-stay { (object(link)) },
                            None => (object(link)),
                        }
                    }
                }
            }
            (hint(&cause.hint))
            dl.details {
                @if let Some(place) = &cause.origin { (origin(place)) }
                @if !cause.field.is_empty() { dt { "Field" } dd { (path(&cause.describe_field())) } }
            }
            @if let Some(since) = &cause.since_healthy { (since_healthy(since)) }
        }
    }
}

/// A refusal names the line on which the object starts, which would contradict the line of the field below it.
pub(super) fn beside(message: &str, origin: Option<&GitOrigin>) -> String {
    let around = origin.and_then(|origin| message.split_once(&format!(" ({}:", origin.path)));
    let around = around.and_then(|(before, rest)| {
        Some((before, rest.trim_start_matches(|digit: char| digit.is_ascii_digit()).strip_prefix(')')?))
    });
    around.map_or_else(|| message.to_owned(), |(before, after)| format!("{before}{after}"))
}

pub(super) fn hint(hint: &str) -> Markup {
    html! { @if !hint.is_empty() { p.hint { (icon(Icon::Hint)) span { (prose(hint)) } } } }
}

/// Entries for a `dl`.
pub(super) fn origin(origin: &GitOrigin) -> Markup {
    html! {
        dt { "File" } dd { (path(&origin.to_string())) }
        @if origin.commit.is_some() {
            dt { "Commit" }
            dd {
                (commit(origin.commit.as_deref())) " " (origin.subject)
                @if !origin.author.is_empty() { small { "by " (origin.author) } }
            }
        }
    }
}

fn since_healthy(since: &SinceHealthy) -> Markup {
    let more = |count: i32, noun| {
        html! { @if let Ok(count @ 1..) = usize::try_from(count) { small { "and " (counted(count, noun)) } } }
    };
    html! {
        details.since {
            summary {
                @if since.changed { "What changed" } @else { "Git has not changed" } " since it was Healthy"
            }
            small { "Compared with " (since.revision) }
            @for changed in &since.objects {
                p {
                    (object(&changed.resource))
                    @match changed.action { Action::Create => " was added", Action::Delete => " was removed", _ => {} }
                }
                @for change in &changed.changes { (diff::field(change)) }
                (more(changed.more_changes, "more field"))
            }
            (more(since.more_objects, "more object"))
            @if let Some(edit) = &since.last_edit {
                p { (edit.manager) " edited " (object(&edit.resource)) " " (ago(Some(edit.time.0))) }
            }
        }
    }
}
