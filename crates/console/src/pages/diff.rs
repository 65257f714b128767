//! The change of one field.

use ksync_api::FieldChange;
use ksync_view::diff::{ChangeTag, hunks, shown};
use maud::{Markup, html};

pub(super) fn field(change: &FieldChange) -> Markup {
    let (before, after) = (change.before.as_deref(), change.after.as_deref());
    let is_text = [before, after].into_iter().flatten().any(|value| value.contains('\n'));
    html! {
        div.change {
            div.path { (change.path) }
            @if change.redacted && before.is_some() && before == after {
                div.line { "(secret value changes)" }
            } @else if is_text {
                @for hunk in hunks(before.unwrap_or_default(), after.unwrap_or_default()) {
                    div.hunk {
                        @for one in hunk {
                            (line(one.tag, &one.text))
                            @if one.lacks_newline { div.line { "(no newline at the end)" } }
                        }
                    }
                }
            } @else {
                @if let Some(before) = before { (line(ChangeTag::Delete, &shown(before))) }
                @if let Some(after) = after { (line(ChangeTag::Insert, &shown(after))) }
            }
        }
    }
}

fn line(tag: ChangeTag, text: &str) -> Markup {
    match tag {
        ChangeTag::Delete => html! { del.line.bad { (text) } },
        ChangeTag::Insert => html! { ins.line.good { (text) } },
        ChangeTag::Equal => html! { div.line { (text) } },
    }
}
