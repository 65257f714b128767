//! Version ranges as Helm reads them. The semver crate has Cargo's syntax, in which `1.2` and `^0.0` mean other things.

use std::cmp::Ordering;
use std::str::FromStr;

use semver::Prerelease;

const OPERATORS: [&str; 11] = ["!=", ">=", "=>", "<=", "=<", "~>", ">", "<", "=", "~", "^"];

#[derive(Clone, Debug, PartialEq, Eq)]
struct Version {
    /// Those that are not written, or are wildcards, are 0.
    numbers: [u64; 3],
    /// How many numbers are written.
    precision: usize,
    prerelease: Prerelease,
}

impl Version {
    fn read(text: &str, takes_wildcards: bool) -> Option<Self> {
        let text = text.strip_prefix('v').unwrap_or(text);
        // A tag in a registry cannot hold a plus sign, so Helm writes it as an underscore there.
        let text = text.split(['+', '_']).next()?;
        let (release, prerelease) = text.split_once('-').unwrap_or((text, ""));
        let parts: Vec<_> = release.split('.').collect();
        let is_wildcard = |part: &&str| takes_wildcards && matches!(*part, "x" | "X" | "*");
        let is_number = |part: &&str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        if parts.len() > 3 || text.ends_with('-') || !parts.iter().all(|part| is_number(part) || is_wildcard(part)) {
            return None;
        }
        let (mut numbers, precision) = ([0; 3], parts.iter().position(is_wildcard).unwrap_or(parts.len()));
        for (number, part) in numbers.iter_mut().zip(&parts[..precision]) {
            *number = part.parse().ok()?;
        }
        Some(Self { numbers, precision, prerelease: Prerelease::new(prerelease).ok()? })
    }

    fn compare(&self, other: &Self) -> Ordering {
        (self.numbers, &self.prerelease).cmp(&(other.numbers, &other.prerelease))
    }

    fn satisfies(&self, operator: &str, bound: &Self) -> bool {
        let (order, precision) = (self.compare(bound), bound.precision);
        let first = |count: usize| self.numbers[..count].cmp(&bound.numbers[..count]);
        // `1.2` stands for all of 1.2.x.
        let as_written = if precision == 3 { order } else { first(precision) };
        match operator {
            // Helm reads a lone wildcard as 0.0.0 after these three.
            ">" if precision == 0 => order.is_gt(),
            "<=" | "=<" if precision == 0 => first(2).is_le(),
            "^" if precision == 0 => order.is_ge() && first(3).is_eq(),
            "!=" => as_written.is_ne(),
            ">" => as_written.is_gt(),
            "<=" | "=<" => as_written.is_le(),
            "<" => order.is_lt(),
            ">=" | "=>" => order.is_ge(),
            "~" | "~>" => {
                order.is_ge() && (first(precision.min(2)).is_eq() || (precision, bound.numbers) == (3, [0; 3]))
            }
            "^" => {
                let fixed = bound.numbers.iter().position(|number| *number > 0).map_or(precision, |at| at + 1);
                order.is_ge() && first(fixed).is_eq()
            }
            _ => order.is_ge() && as_written.is_eq(),
        }
    }
}

/// Alternatives, each of which is a list of bounds that must all hold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VersionRange(Vec<Vec<(&'static str, Version)>>);

impl FromStr for VersionRange {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || format!("{text:?} is not a version range. Write it like ^1.2, 1.2.x or >=1.2.0 <2.0.0");
        text.split("||").map(bounds).collect::<Option<_>>().map(Self).ok_or_else(invalid)
    }
}

fn bounds(text: &str) -> Option<Vec<(&'static str, Version)>> {
    let (mut words, mut bounds) = (text.split([' ', '\t', ',']).filter(|word| !word.is_empty()), Vec::new());
    while let Some(word) = words.next() {
        let mut operator = OPERATORS.into_iter().find(|operator| word.starts_with(operator)).unwrap_or_default();
        let mut version = &word[operator.len()..];
        if word == "-" {
            bounds.last_mut().filter(|last: &&mut (&str, Version)| last.0.is_empty())?.0 = ">=";
            (operator, version) = ("<=", "");
        }
        bounds.push((operator, Version::read(if version.is_empty() { words.next()? } else { version }, true)?));
    }
    Some(bounds).filter(|bounds| !bounds.is_empty())
}

impl VersionRange {
    fn admits(&self, version: &Version) -> bool {
        self.0.iter().any(|bounds| {
            let takes_prereleases = bounds.iter().any(|(_, bound)| !bound.prerelease.is_empty());
            (version.prerelease.is_empty() || takes_prereleases)
                && bounds.iter().all(|(operator, bound)| version.satisfies(operator, bound))
        })
    }

    /// The highest of `names` in the range. A lone number, such as a date or a build number, is no version.
    pub fn highest<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
        let versions = names.into_iter().filter_map(|name| Some((Version::read(name, false)?, name)));
        let matches = versions.filter(|(version, _)| version.precision > 1 && self.admits(version));
        let highest = matches.max_by(|(one, own), (other, others)| {
            one.compare(other).then((one.precision, own).cmp(&(other.precision, others)))
        });
        highest.map(|(_, name)| name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tags_that_are_no_versions_are_passed_over_and_a_tie_goes_to_the_exact_one() {
        let tags = ["latest", "20240115", "1.25", "v1.25.0", "1.9.10", "1.26.0-alpine", "1.2.3.4", "sha256-1.sig"];
        assert_eq!(">=1".parse::<VersionRange>().unwrap().highest(tags), Some("v1.25.0"));
        assert_eq!(">=1.0.0-0".parse::<VersionRange>().unwrap().highest(tags), Some("1.26.0-alpine"));
        assert_eq!("^2".parse::<VersionRange>().unwrap().highest(tags), None);
    }

    #[test]
    fn what_is_no_range_is_refused() {
        for text in ["", "latest", ">=", "1.2 ||", "- 2", ">1 - 2", "1..2", "^1.2.3.4", "99999999999999999999"] {
            assert!(text.parse::<VersionRange>().is_err(), "{text}");
        }
    }
}
