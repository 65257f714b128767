//! Commits and ages in a few characters.

use ksync_api::{Revision, Time};

const SHORT_COMMIT: usize = 8;

/// A commit's first digits. Anything else, such as a chart's version, stays whole.
pub(crate) fn commit(revision: Option<&str>) -> &str {
    let revision = revision.unwrap_or_default();
    let is_hash = revision.len() >= 40 && revision.bytes().all(|byte| byte.is_ascii_hexdigit());
    if is_hash { &revision[..SHORT_COMMIT] } else { revision }
}

/// Where a Revision comes from, such as `1f0c2a9e "Raise the limit"`.
pub(crate) fn source(revision: &Revision) -> String {
    titled(revision.spec.source.revision.as_deref(), &revision.spec.subject)
}

/// A commit's first digits, with its subject if it has one.
pub(crate) fn titled(revision: Option<&str>, subject: &str) -> String {
    let commit = commit(revision);
    if subject.is_empty() { commit.to_owned() } else { format!("{commit} \"{subject}\"") }
}

/// The time since `instant`, in its largest sensible unit.
pub(crate) fn age(instant: Option<jiff::Timestamp>) -> String {
    let Some(instant) = instant else { return String::new() };
    match Time::now().since(Time(instant)).as_secs() {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
