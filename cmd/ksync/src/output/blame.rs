//! Where a fault was written, and what has changed since the last Healthy Revision.

use ksync_api::{Action, GitOrigin, SinceHealthy};

use super::{Text, plan, style, words};

pub(super) fn origin(text: &mut Text, indent: &str, origin: &GitOrigin) {
    text.plain(indent).add(style::DIM, "origin: ").add(style::STRONG, origin).end();
    if origin.commit.is_some() {
        let (commit, GitOrigin { subject, author, .. }) = (words::commit(origin.commit.as_deref()), origin);
        text.plain(indent).add(style::DIM, "commit: ").plain(format_args!("{commit} \"{subject}\" by {author}")).end();
    }
}

pub(crate) fn since_healthy(since: &SinceHealthy) -> Text {
    let (mut text, revision) = (Text::new(), &since.revision);
    match (since.changed, since.objects.is_empty()) {
        (false, _) => text.plain(format_args!("Git did not change what is deployed since {revision} was Healthy.")),
        (true, true) => text.plain(format_args!(
            "The desired state has changed since {revision} was Healthy, but how is not known: that Revision no \
             longer renders as it did, or only random values differ."
        )),
        (true, false) => text.add(style::STRONG, format_args!("Changed since {revision} was Healthy:")),
    }
    .end();
    for object in &since.objects {
        let (style, verb) = match object.action {
            Action::Create => (style::GOOD, "+ added"),
            Action::Delete => (style::BAD, "- removed"),
            Action::Update | Action::Unchanged => (style::WARNING, "~ changed"),
        };
        text.add(style, verb).plain(" ").add(style::STRONG, &object.resource).end();
        object.changes.iter().for_each(|field| plan::change(&mut text, field));
        if object.more_changes > 0 {
            text.add(style::DIM, format_args!("    and {} more", object.more_changes)).end();
        }
    }
    if since.more_objects > 0 {
        text.add(style::DIM, format_args!("and {} more", since.more_objects)).end();
    }
    if let Some(edit) = &since.last_edit {
        text.plain(format_args!("{} was last changed by ", edit.resource)).add(style::STRONG, &edit.manager);
        text.plain(format_args!(", at {}.", edit.time.0)).end();
    }
    text
}
