//! Short forms of commits, ages, sources and commands.

use ksync_api::{Application, MovedInput, PinnedInput, RepositorySpec, ResourceCounts, Revision, Source, Time};

/// A commit's first digits. Anything else, such as a chart's version, stays whole.
pub fn commit(revision: Option<&str>) -> &str {
    ksync_api::short_pin(revision.unwrap_or_default())
}

/// The branch, tag or range that a Repository follows.
pub fn follows(spec: &RepositorySpec) -> &str {
    spec.follows().unwrap_or(if spec.helm.is_some() {
        ""
    } else if spec.oci.is_some() {
        "latest"
    } else {
        "HEAD"
    })
}

/// Such as `chart redis from https://example.com: 1.2.0 (sha256:1f0c2a9e) → 1.3.0 (sha256:77aa01bc)`.
pub fn moved(MovedInput { from, to }: &MovedInput) -> String {
    let pin = |input: &PinnedInput| match commit(Some(&input.pin)) {
        pin if input.version.is_empty() || input.version == input.pin => pin.to_owned(),
        pin => format!("{} ({pin})", input.version),
    };
    let url = if to.url.is_empty() || to.url == to.name {
        String::new()
    } else {
        format!(" from {}", without_password(&to.url))
    };
    format!(
        "{} {}{url}: {} → {}",
        to.kind,
        without_password(&to.name),
        from.as_ref().map_or("none".to_owned(), pin),
        pin(to)
    )
}

/// Where a Revision comes from, such as `1f0c2a9e "Raise the limit"`.
pub fn source(revision: &Revision) -> String {
    match (&revision.spec.source.revision, revision.spec.source.chart()) {
        (None, Some(chart)) => format!("chart {} {}", chart.name, chart.version),
        (commit, _) => titled(commit.as_deref(), &revision.spec.subject),
    }
}

/// A commit's first digits, with its subject if it has one.
pub fn titled(revision: Option<&str>, subject: &str) -> String {
    let commit = commit(revision);
    if subject.is_empty() { commit.to_owned() } else { format!("{commit} \"{subject}\"") }
}

/// The time since `instant`, in its largest sensible unit.
pub fn age(instant: Option<jiff::Timestamp>) -> String {
    instant.map(|instant| span(Time::now().since(Time(instant)))).unwrap_or_default()
}

/// In one unit, as kubectl shows an age.
pub fn span(duration: std::time::Duration) -> String {
    match duration.as_secs() {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// Where its manifests come from.
pub fn location(application: &Application) -> String {
    application.spec.each_source().map(source_location).collect::<Vec<_>>().join("; ")
}

fn source_location(source: &Source) -> String {
    let parts = [
        source.chart().map(|chart| {
            let from = if chart.repository.is_empty() {
                String::new()
            } else {
                format!(" from {}", without_password(&chart.repository))
            };
            format!("chart {} {}{from}", chart.name, chart.version_range.as_ref().unwrap_or(&chart.version))
        }),
        source.repository().map(|repository| format!("Repository {repository}")),
        source.revision.as_ref().map(|revision| format!("revision {revision}")),
        (!source.path.is_empty()).then(|| format!("path {}", source.path)),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

pub fn policy(application: &Application) -> String {
    let sync = &application.spec.sync;
    let switches = [
        (sync.automatic, "automatic"),
        (!sync.automatic, "manual"),
        (sync.prune, "prune"),
        (sync.self_heal, "self-heal"),
        (application.spec.suspend, "suspended"),
    ];
    switches.into_iter().filter_map(|(on, word)| on.then_some(word)).collect::<Vec<_>>().join(", ")
}

/// Such as `3 healthy, 1 degraded`.
pub fn counts(counts: ResourceCounts) -> String {
    let ResourceCounts { healthy, progressing, degraded, unknown, .. } = counts;
    let all = [(healthy, "healthy"), (progressing, "progressing"), (degraded, "degraded"), (unknown, "unknown")];
    let some: Vec<_> =
        all.iter().filter(|(count, _)| *count > 0).map(|(count, word)| format!("{count} {word}")).collect();
    some.join(", ")
}

/// A word as a POSIX shell needs it.
pub fn shell_word(word: &str) -> String {
    // Only a NUL cannot be quoted, and no argument or name has one.
    shlex::try_quote(word).unwrap_or_default().into_owned()
}

/// Whether a character can control a terminal, break a line, or reorder the text around it.
pub fn is_unsafe(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Listings end up in CI logs and bug reports. Over HTTP a user name alone is often a token.
pub fn without_password(url: &str) -> String {
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |start| start + 3));
    let authority = rest.split('/').next().unwrap_or_default();
    let is_port = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let end = match authority.rsplit_once('@') {
        // A password that was pasted in may hold both `/` and `@`.
        Some((user, _)) if user.contains(':') => rest.rfind('@'),
        Some((user, _)) if !matches!(scheme, "" | "ssh://") => Some(user.len()),
        None if !scheme.is_empty() && !authority.starts_with('[') => {
            authority.split_once(':').filter(|(_, after)| !is_port(after)).and(rest.rfind('@'))
        }
        _ => None,
    };
    end.map_or_else(|| url.to_owned(), |at| format!("{scheme}***{}", &rest[at..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_in_a_url_are_hidden() {
        for user in ["token", "me:p@ss", "me:pa/ss", "me:p@s/s"] {
            assert_eq!(without_password(&format!("https://{user}@host/a.git")), "https://***@host/a.git");
        }
        assert_eq!(without_password("me:pass@host/a.git"), "***@host/a.git");
        let with_ports = ["ssh://git@host:22/a.git", "https://host:8443/a@b", "https://[::1]:8443/a@b"];
        for harmless in ["ssh://git@host/a.git", "git@host:a.git", "https://host/a@b"].into_iter().chain(with_ports) {
            assert_eq!(without_password(harmless), harmless);
        }
    }
}
