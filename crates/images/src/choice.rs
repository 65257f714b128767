//! Which tag an ImagePolicy chooses.

use ksync_api::{Failure, ImageChoice, PatternChoice, TagOrder, VersionRange, reason};
use regex::Regex;

/// `tags` are those of the registry. A policy that follows one tag needs none.
pub fn choose<'a>(policy: &'a ImageChoice, tags: &'a [String]) -> Result<&'a str, Failure> {
    let invalid =
        |field: &str, problem: String| Failure::new(reason::INVALID_SPEC, format!("spec.policy.{field}: {problem}"));
    let (chosen, wanted) = match (&policy.digest, &policy.semver, &policy.tag_pattern) {
        (Some(digest), ..) => return Ok(&digest.tag),
        (_, Some(semver), _) => {
            let range: VersionRange = semver.range.parse().map_err(|problem| invalid("semver.range", problem))?;
            (range.highest(tags.iter().map(String::as_str)), format!("is a version in the range {}", semver.range))
        }
        (.., Some(PatternChoice { regex, order, extract })) => {
            let cause = |error: regex::Error| {
                error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned()
            };
            let pattern = Regex::new(regex).map_err(|error| invalid("tagPattern.regex", cause(error)))?;
            let with_number = if *order == TagOrder::Numerical { " with a number" } else { "" };
            (last_match(&pattern, (*order, extract.as_deref()), tags), format!("matches {regex}{with_number}"))
        }
        _ => return Err(invalid("semver", "set it, or tagPattern or digest".to_owned())),
    };
    chosen.ok_or_else(|| {
        let message = format!("none of the image's {} tags {wanted}. Check spec.image and spec.policy", tags.len());
        Failure::new(reason::NO_MATCHING_TAG, message)
    })
}

fn last_match<'a>(pattern: &Regex, (order, extract): (TagOrder, Option<&str>), tags: &'a [String]) -> Option<&'a str> {
    let key = |tag: &'a String| {
        let groups = pattern.captures(tag)?;
        let mut text = String::new();
        match (extract, groups.get(1).filter(|_| order == TagOrder::Numerical)) {
            (Some(template), _) => groups.expand(template, &mut text),
            (None, group) => text.push_str(group.map_or(tag, |group| group.as_str())),
        }
        let key = match order {
            TagOrder::Numerical => {
                number(&text).map(|(digits, whole, fraction)| (digits, format!("{whole}.{fraction}")))?
            }
            TagOrder::Alphabetical => (0, text),
        };
        Some((key, tag.as_str()))
    };
    // The signatures of cosign are tags too.
    tags.iter().filter(|tag| !tag.starts_with("sha256-")).filter_map(key).max().map(|(_, tag)| tag)
}

/// Something that sorts as the number does. A float would round a long timestamp.
fn number(text: &str) -> Option<(usize, &str, &str)> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let is_number = !whole.is_empty() && whole.chars().chain(fraction.chars()).all(|digit| digit.is_ascii_digit());
    let whole = whole.trim_start_matches('0');
    is_number.then_some((whole.len(), whole, fraction.trim_end_matches('0')))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(regex: &str, order: TagOrder, tags: &[&str]) -> Result<String, String> {
        let policy = ImageChoice {
            tag_pattern: Some(PatternChoice { regex: regex.into(), order, extract: None }),
            ..ImageChoice::default()
        };
        let tags: Vec<_> = tags.iter().map(|tag| (*tag).to_owned()).collect();
        choose(&policy, &tags).map(str::to_owned).map_err(|failure| failure.reason)
    }

    #[test]
    fn a_pattern_sorts_by_letters_or_by_its_first_group() {
        let tags = ["main-z-9", "main-a-010", "main-b-x", "pr-99", "sha256-00.sig"];
        assert_eq!(chosen("^main", TagOrder::Alphabetical, &tags).unwrap(), "main-z-9");
        assert_eq!(chosen("", TagOrder::Alphabetical, &tags).unwrap(), "pr-99");
        assert_eq!(chosen("^main-.-(.*)", TagOrder::Numerical, &tags).unwrap(), "main-a-010");
        let long = ["20240115120000000002", "20240115120000000001", "9"];
        assert_eq!(chosen(".", TagOrder::Numerical, &long).unwrap(), long[0]);
        assert_eq!(chosen("^v", TagOrder::Alphabetical, &tags).unwrap_err(), reason::NO_MATCHING_TAG);
        assert_eq!(chosen("(", TagOrder::Alphabetical, &tags).unwrap_err(), reason::INVALID_SPEC);
    }

    #[test]
    fn extract_chooses_what_is_sorted() {
        let (pattern, tags) = (Regex::new("^.-(?P<ts>.*)").unwrap(), ["z-1".to_owned(), "a-2".to_owned()]);
        assert_eq!(last_match(&pattern, (TagOrder::Alphabetical, Some("$ts")), &tags), Some("a-2"));
    }
}
