//! Finds out from a chart's text what its output can depend on.

use std::ops::{BitOr, Range};

/// Moves the clock in every unit from years to seconds.
const SHIFTED_NOW: &str = "(dateModify `9601h1m1s` now)";
const RANDOM_FUNCTIONS: [&str; 17] = [
    "randAlphaNum",
    "randAlpha",
    "randAscii",
    "randBytes",
    "uuidv4",
    "htpasswd",
    "bcrypt",
    "encryptAES",
    "genPrivateKey",
    "genCA",
    "genCAWithKey",
    "genSelfSignedCert",
    "genSelfSignedCertWithKey",
    "genSignedCert",
    "genSignedCertWithKey",
    "randNumeric",
    "randInt",
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Features(u8);

impl Features {
    /// It uses `.Files`.
    pub(super) const FILES: Self = Self(1);
    /// It uses `lookup`, or the cluster's API versions.
    pub(super) const CLUSTER: Self = Self(2);
    /// Its output may differ on every run.
    pub(super) const RANDOM: Self = Self(4);
    /// Its output is random, but two runs are often equal by chance.
    pub(super) const FEW_OUTCOMES: Self = Self(8);
    pub(super) const CLOCK: Self = Self(16);
    /// It uses the number of the release, or whether that is an upgrade.
    pub(super) const RELEASE: Self = Self(32);

    pub(super) fn has(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// If in doubt, it reports a feature. That costs only time.
    pub(super) fn of(content: &[u8]) -> Self {
        let text = String::from_utf8_lossy(content);
        if !text.contains("{{") {
            return Self::default();
        }
        let mut features = Self::default();
        for action in actions(&text) {
            let action = &text[action];
            let is_version = |rest: &str| rest.starts_with(".KubeVersion") || rest.starts_with(".HelmVersion");
            let beyond_versions = action.split("Capabilities").skip(1).any(|rest| !is_version(rest));
            // Words in strings count here, because `tpl` may run them.
            let uses = |names: &[&str]| action.split(|c: char| !is_word(c)).any(|word| names.contains(&word));
            let calls = |names: &[&str]| functions(action).any(|name| names.contains(&&action[name]));
            for (holds, found) in [
                (uses(&["Files"]), Self::FILES),
                (beyond_versions || uses(&["lookup", "APIVersions"]), Self::CLUSTER),
                (uses(&["Revision", "IsUpgrade", "IsInstall"]), Self::RELEASE),
                (uses(&RANDOM_FUNCTIONS), Self::RANDOM),
                // `keys` and `values` come in Go's random order of maps.
                (calls(&["randInt", "randNumeric", "shuffle", "keys", "values"]), Self::RANDOM | Self::FEW_OUTCOMES),
                (calls(&["now", "ago"]), Self::RANDOM | Self::CLOCK),
            ] {
                features = if holds { features | found } else { features };
            }
        }
        features
    }
}

impl BitOr for Features {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// The names that a template gives `.Files`, or `None` if it computes one, globs, or passes `.Files` on.
pub(super) fn files_named(content: &[u8]) -> Option<Vec<String>> {
    let (text, mut names) = (String::from_utf8_lossy(content), Vec::new());
    for action in actions(&text).map(|action| &text[action]) {
        for (at, word) in action.match_indices("Files") {
            let rest = &action[at + word.len()..];
            if action[..at].ends_with(is_word) || rest.starts_with(is_word) {
                continue;
            }
            let argument =
                [".GetBytes", ".Get", ".Lines"].iter().find_map(|call| rest.strip_prefix(call))?.trim_start();
            let quote = argument.chars().next().filter(|first| matches!(first, '"' | '`'))?;
            let (name, _) = argument[1..].split_once(quote).filter(|(name, _)| !name.contains('\\'))?;
            names.push(name.to_owned());
        }
    }
    Some(names)
}

/// The template as it would run at another time, or `None` if it does not read the clock.
///
/// Two runs in the same second, or on the same day, would not show which fields hold the time.
pub(super) fn with_shifted_clock(content: &[u8]) -> Option<String> {
    let text = str::from_utf8(content).ok()?;
    let (mut shifted, mut done) = (String::new(), 0);
    for action in actions(text) {
        let inside = &text[action.clone()];
        for name in functions(inside).filter(|name| &inside[name.clone()] == "now") {
            shifted.extend([&text[done..action.start + name.start], SHIFTED_NOW]);
            done = action.start + name.end;
        }
    }
    (done > 0).then(|| shifted + &text[done..])
}

fn is_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// The text between each `{{` and its `}}`, apart from comments.
fn actions(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            let start = at + text[at..].find("{{")? + 2;
            let rest = &text[start..];
            if rest.trim_start_matches('-').trim_start().starts_with("/*") {
                at = start + rest.find("*/").unwrap_or(rest.len());
                continue;
            }
            let end = outside_strings(rest).find(|&index| rest.as_bytes()[index..].starts_with(b"}}"));
            at = start + end.unwrap_or(rest.len());
            return Some(start..at);
        }
    })
}

/// The offsets of the bytes that are in no string.
fn outside_strings(action: &str) -> impl Iterator<Item = usize> {
    let (mut quote, mut escaped) = (None, false);
    action.bytes().enumerate().filter_map(move |(index, byte)| {
        match quote {
            None if matches!(byte, b'"' | b'`' | b'\'') => quote = Some(byte),
            None => return Some(index),
            Some(_) if escaped => escaped = false,
            Some(open) if byte == open || (byte == b'\n' && open != b'`') => quote = None,
            Some(open) => escaped = byte == b'\\' && open != b'`',
        }
        None
    })
}

/// The names in an action that are neither fields nor variables.
fn functions(action: &str) -> impl Iterator<Item = Range<usize>> {
    let starts_name = |&at: &usize| {
        action.as_bytes()[at].is_ascii_alphabetic() && !action[..at].ends_with(|c| is_word(c) || c == '.' || c == '$')
    };
    let name = |at: usize| at..at + action[at..].find(|c| !is_word(c)).unwrap_or(action.len() - at);
    outside_strings(action).filter(starts_name).map(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_calls_of_now_are_moved() {
        let template =
            r#"now {{/* now */}} {{ .now | $now | "now }}" | `now` | known }} {{- now.Unix }}{{ date "é" now }}"#;
        let expected = template
            .replace("now.Unix", &format!("{SHIFTED_NOW}.Unix"))
            .replace("\" now }}", &format!("\" {SHIFTED_NOW} }}}}"));
        assert_eq!(with_shifted_clock(template.as_bytes()).unwrap(), expected);
        assert_eq!(with_shifted_clock(b"{{ .Values.now }} now"), None);
    }

    #[test]
    fn words_outside_actions_and_in_comments_mean_nothing() {
        let template = b"lookup Files randAlphaNum {{- /* it's a lookup */}} {{ .Capabilities.KubeVersion.Minor }}";
        assert_eq!(Features::of(template), Features::default());
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::contextualize_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        }))]

        #[test]
        fn no_template_causes_a_panic(text in r#"(\{\{|\}\}|/\*|\*/|now|Capabilities|Files.Get|[-"'`\\.$ é\n{}a]){0,30}"#) {
            let (shifted, named) = (with_shifted_clock(text.as_bytes()), files_named(text.as_bytes()));
            proptest::prop_assert!(named == Some(Vec::new()) || Features::of(text.as_bytes()).has(Features::FILES));
            proptest::prop_assert!(shifted.is_none() || Features::of(text.as_bytes()).has(Features::CLOCK));
            proptest::prop_assert_eq!(shifted.map_or(text.clone(), |shifted| shifted.replace(SHIFTED_NOW, "now")), text);
        }
    }

    #[test]
    fn a_call_that_tpl_will_make_counts() {
        assert_eq!(Features::of(br#"{{ tpl "{{ lookup 1 | uuidv4 }}" . }}"#), Features::CLUSTER | Features::RANDOM);
    }
}
