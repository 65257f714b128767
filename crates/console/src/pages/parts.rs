//! Small pieces that several pages use.

use std::fmt::Display;

use jiff::Timestamp;
use ksync_api::{Condition, ResourceRef, SyncState};
use ksync_view::words;
use maud::{Markup, html};

use crate::Options;

/// Each has a shape of its own, so that no state depends on its colour.
#[derive(Clone, Copy)]
pub(super) enum Icon {
    Check,
    Cross,
    Warning,
    Busy,
    Clock,
    Pause,
    Undo,
    Question,
    Missing,
    Lock,
    Hint,
    Person,
    Search,
}

impl Icon {
    /// Strokes in a square of 16.
    pub(super) fn path(self) -> &'static str {
        match self {
            Self::Check => "M8 1.5a6.5 6.5 0 1 0 .01 0M5.2 8.2l2 2l3.6-4.2",
            Self::Cross => "M5.3 1.5h5.4l3.8 3.8v5.4l-3.8 3.8H5.3l-3.8-3.8V5.3zM5.8 5.8l4.4 4.4M10.2 5.8l-4.4 4.4",
            Self::Warning => "M8 1.8l6.8 12H1.2zM8 6.3v3.2M8 11.6v.1",
            Self::Busy => "M14 8a6 6 0 1 1-2-4.5M12.6 1v3h-3",
            Self::Clock => "M8 1.5a6.5 6.5 0 1 0 .01 0M8 4.5V8l2.4 1.6",
            Self::Pause => "M8 1.5a6.5 6.5 0 1 0 .01 0M6.4 5.6v4.8M9.6 5.6v4.8",
            Self::Undo => "M5.5 2.5l-3 3l3 3M2.5 5.5h7a4 4 0 0 1 0 8H6",
            Self::Question => "M8 1.5a6.5 6.5 0 1 0 .01 0M6.2 6.3a1.8 1.8 0 1 1 2.7 1.6c-.6.3-.9.6-.9 1.2M8 11.4v.1",
            Self::Missing => "M8 1.5a6.5 6.5 0 1 0 .01 0M3.5 12.5l9-9",
            Self::Lock => "M3.5 7h9v7h-9zM5.3 7V4.7a2.7 2.7 0 0 1 5.4 0V7",
            Self::Hint => "M6 11.5c0-2-2.3-2.6-2.3-5.5a4.3 4.3 0 0 1 8.6 0c0 2.9-2.3 3.5-2.3 5.5zM6.5 14h3",
            Self::Person => "M8 2a3 3 0 1 0 .01 0M2.5 14.5c.4-5 10.6-5 11 0",
            Self::Search => "M7 2a5 5 0 1 0 .01 0M10.7 10.7L14.5 14.5",
        }
    }
}

pub(super) fn icon(icon: Icon) -> Markup {
    html! { svg.icon viewBox="0 0 16 16" aria-hidden="true" { path d=(icon.path()) {} } }
}

/// The class and the icon of any state or phase, as the API spells it.
pub(super) fn look(state: &str) -> (&'static str, Icon) {
    match state {
        "Healthy" | "Synced" | "Ready" => ("good", Icon::Check),
        "Degraded" | "Failed" | "Stalled" => ("bad", Icon::Cross),
        "Missing" => ("warn", Icon::Missing),
        "OutOfSync" | "Drifted" => ("warn", Icon::Warning),
        "AwaitingApproval" => ("warn", Icon::Clock),
        "RolledBack" => ("warn", Icon::Undo),
        "Unreadable" => ("quiet", Icon::Lock),
        "Frozen" => ("warn", Icon::Pause),
        "Suspended" => ("quiet", Icon::Pause),
        "Cancelled" => ("quiet", Icon::Missing),
        "Unknown" => ("quiet", Icon::Question),
        _ => ("busy", Icon::Busy),
    }
}

/// `Out of sync` for `OutOfSync`.
pub(super) fn humanize(state: &str) -> String {
    let mut words = String::new();
    for letter in state.chars() {
        match letter.is_ascii_uppercase() && !words.is_empty() {
            true => words.extend([' ', letter.to_ascii_lowercase()]),
            false => words.push(letter),
        }
    }
    words
}

pub(super) fn badge(state: impl Display) -> Markup {
    let state = state.to_string();
    let (tone, shape) = look(&state);
    html! { span.badge.(tone) { (icon(shape)) (humanize(&state)) } }
}

/// The sync state, and whether the Application needs a person.
pub(super) fn sync_badges(state: SyncState, is_stalled: bool) -> Markup {
    html! {
        @if !is_stalled || state != SyncState::Unknown { (badge(state)) " " }
        @if is_stalled { (badge(Condition::STALLED)) }
    }
}

/// A field or a file, which may wrap between its steps.
pub(super) fn path(path: &str) -> Markup {
    html! { code { @for step in path.split_inclusive(['.', '/']) { (step) wbr; } } }
}

pub(super) fn object(resource: &ResourceRef) -> Markup {
    html! { span.object { span.kind { (resource.kind) "/" } (resource.name) } }
}

pub(super) fn commit(revision: Option<&str>) -> Markup {
    html! { @if revision.is_some() { code.commit title=[revision] { (words::commit(revision)) } } }
}

pub(super) fn ago(instant: Option<Timestamp>) -> Markup {
    html! { @if let Some(time) = instant { time datetime=(time) title=(time) { (words::age(instant)) " ago" } } }
}

/// A message, with what it has in backticks as code.
pub(super) fn prose(text: &str) -> Markup {
    let is_paired = text.matches('`').count().is_multiple_of(2);
    html! {
        @if is_paired {
            @for (index, part) in text.split('`').enumerate() {
                @if index.is_multiple_of(2) { (part) } @else { code { (part) } }
            }
        } @else { (text) }
    }
}

pub(super) fn command(line: &str) -> Markup {
    html! { div.command { code { (line) } button.copy type="button" aria-live="polite" { "Copy" } } }
}

/// The command that makes a first Application, with its Repository.
pub(super) fn first_application(options: &Options) -> Markup {
    let namespace = if options.namespace.is_empty() { "NAMESPACE" } else { &options.namespace };
    let namespace = words::shell_word(namespace);
    command(&format!("ksync create app NAME --repo URL --path FOLDER -n {namespace}{}", options.flags))
}

/// A message box in the style of `state`.
pub(super) fn notice(state: &str, title: &str, body: Markup) -> Markup {
    let (tone, shape) = look(state);
    html! { div.notice.(tone) { (icon(shape)) div { h2 { (title) } (body) } } }
}

/// A placeholder for when there is nothing to show.
pub(super) fn empty(shape: Icon, title: &str, body: Markup) -> Markup {
    html! { div.card.empty { (icon(shape)) h2 { (title) } (body) } }
}

/// `1 object`, `2 objects`.
pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
