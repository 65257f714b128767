//! Small pieces of English.

/// At most `limit` characters on one line, with nothing that a terminal would act on.
pub(crate) fn clip(text: &str, limit: usize) -> String {
    let words =
        text.split(|letter: char| letter.is_whitespace() || letter.is_control()).filter(|word| !word.is_empty());
    let line = words.collect::<Vec<_>>().join(" ");
    if line.chars().count() <= limit {
        return line;
    }
    line.chars().take(limit.saturating_sub(1)).chain(['…']).collect()
}

/// `a, b and c`, cut short when there are many.
pub(crate) fn listing<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 6;
    let mut items: Vec<String> = items.into_iter().map(|item| item.as_ref().to_owned()).collect();
    if items.len() > SHOWN + 1 {
        let rest = items.split_off(SHOWN).len();
        items.push(format!("{rest} more"));
    }
    match items.pop() {
        None => "none".to_owned(),
        Some(only) if items.is_empty() => only,
        Some(last) => format!("{} and {last}", items.join(", ")),
    }
}

pub(crate) fn plural(kind: &str) -> String {
    match kind.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'o']) => format!("{stem}ies"),
        _ if kind.ends_with("ss") => format!("{kind}es"),
        _ if kind.ends_with('s') => kind.to_owned(),
        _ => format!("{kind}s"),
    }
}

/// The candidate that `name` is most likely a typo of.
pub(crate) fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wanted = name.to_lowercase();
    let distance = |candidate: &'a str| {
        let other = candidate.to_lowercase();
        let edits = strsim::osa_distance(&wanted, &other);
        let extends = |long: &str, short: &str| {
            long.strip_prefix(short).is_some_and(|rest| rest.starts_with(['-', '_', '.']))
                || long.strip_suffix(short).is_some_and(|rest| rest.ends_with(['-', '_', '.']))
        };
        let close = edits <= (wanted.len() / 3).min(3) || extends(&wanted, &other) || extends(&other, &wanted);
        let close = close || abbreviates(&wanted, &other) || abbreviates(&other, &wanted);
        (close && candidate != name).then_some((edits, candidate))
    };
    candidates.into_iter().filter_map(distance).min().map(|(_, candidate)| candidate)
}

/// Whether the names have the same words but the last, which `short` cuts down: `db` for `database`.
fn abbreviates(short: &str, long: &str) -> bool {
    let [short, long] = [short, long].map(|name| name.rsplit_once(['-', '_', '.']));
    let Some(((stem, short), (other_stem, long))) = short.zip(long) else { return false };
    let mut letters = long.chars();
    stem == other_stem
        && short.chars().next() == long.chars().next()
        && short.chars().all(|letter| letters.any(|other| other == letter))
}

/// What stands between the first `start` and the next `end`, or the end of the text.
pub(crate) fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    let rest = text.split_once(start)?.1;
    Some(rest.split_once(end).map_or(rest, |(inner, _)| inner))
}

pub(crate) fn mentions(text: &str, phrases: &[&str]) -> bool {
    let text = text.to_lowercase();
    phrases.iter().any(|phrase| text.contains(phrase))
}

/// ` -n NAMESPACE`, for a command in a hint.
pub(crate) fn in_namespace(namespace: &str) -> String {
    if namespace.is_empty() { String::new() } else { format!(" -n {namespace}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_near_name_is_a_typo_or_a_longer_or_shorter_form_and_nothing_else() {
        assert_eq!(nearest("db-credentails", ["tls", "db-credentials"]), Some("db-credentials"));
        assert_eq!(nearest("db", ["payments-db"]), Some("payments-db"));
        assert_eq!(nearest("PASSWORD", ["password", "user"]), Some("password"));
        assert_eq!(nearest("db", ["ca", "web"]), None);
        assert_eq!(nearest("payments-database", ["payments-tls", "payments-db"]), Some("payments-db"));
        assert_eq!(nearest("api-creds", ["api-credentials"]), Some("api-credentials"));
        assert_eq!(nearest("payments-database", ["payments-tls", "orders-db"]), None);
    }

    #[test]
    fn clipped_text_is_one_short_line_without_control_characters() {
        assert_eq!(clip("a\n\x1b[31m  b", 20), "a [31m b");
        assert_eq!(clip("ééééé", 3), "éé…");
    }
}
