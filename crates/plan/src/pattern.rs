//! The paths that users write in `ignoreFields`.

use serde_json::Value;

use crate::path::{FieldPath, Segment};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Matcher {
    Any,
    /// A map's entry, or if it is a number, a list's item too.
    Name(String),
    /// A list item whose fields have these values, or start so if a value ends in `*`.
    Item(Vec<(String, String)>),
}

impl Matcher {
    pub(crate) fn matches_entry(&self, name: &str) -> bool {
        match self {
            Self::Any => true,
            Self::Name(own) => own == name,
            Self::Item(_) => false,
        }
    }

    pub(crate) fn matches_item(&self, index: usize, item: &Value) -> bool {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        match self {
            Self::Any => true,
            Self::Name(own) => own.parse() == Ok(index),
            Self::Item(pairs) => pairs.iter().all(|(name, value)| match value.strip_suffix('*') {
                Some(start) => item[name].as_str().is_some_and(|own| own.starts_with(start)),
                None => text(&item[name]) == *value,
            }),
        }
    }

    fn from_name(name: &str) -> Self {
        if name == "*" { Self::Any } else { Self::Name(name.to_owned()) }
    }
}

pub(crate) fn from_pointer(pointer: &str) -> Vec<Matcher> {
    pointer.split('/').skip(1).map(|part| Matcher::from_name(&part.replace("~1", "/").replace("~0", "~"))).collect()
}

/// `None` for a member of a set, which an apply leaves in any case.
pub(crate) fn of_path(path: &FieldPath) -> Option<Vec<Matcher>> {
    let text = |json: &String| serde_json::from_str(json).unwrap_or_else(|_| json.clone());
    let matcher = |segment: &Segment| match segment {
        Segment::Field(name) => Some(Matcher::Name(name.clone())),
        Segment::Keyed(keys) => {
            Some(Matcher::Item(keys.iter().map(|(name, json)| (name.clone(), text(json))).collect()))
        }
        Segment::Member(_) | Segment::Index(_) => None,
    };
    path.0.iter().map(matcher).collect()
}

/// Reads `a.b[name=c]["d.e"][0].*`, or a JSON pointer.
pub(crate) fn parse(path: &str) -> Result<Vec<Matcher>, &'static str> {
    if path.starts_with('/') {
        return Ok(from_pointer(path));
    }
    let mut matchers = Vec::new();
    let mut rest = path;
    while !rest.is_empty() {
        let (matcher, after) = match rest.strip_prefix('[') {
            Some(inside) => bracket(inside)?,
            None => {
                let word = rest.strip_prefix('.').unwrap_or(rest);
                let (name, after) = word.split_at(word.find(['.', '[']).unwrap_or(word.len()));
                if name.is_empty() {
                    return Err("a field name is missing");
                }
                if name.contains('/') {
                    return Err(
                        "write a key with dots or slashes in brackets, as in metadata.labels[\"example.com/team\"]",
                    );
                }
                (Matcher::from_name(name), after)
            }
        };
        matchers.push(matcher);
        rest = after;
    }
    if matchers.is_empty() { Err("it is empty") } else { Ok(matchers) }
}

/// Reads what follows a `[`, up to and including its `]`.
fn bracket(text: &str) -> Result<(Matcher, &str), &'static str> {
    const UNCLOSED: &str = "a [ is not closed";
    if let Some(quote) = text.chars().next().filter(|first| ['"', '\''].contains(first)) {
        let (name, after) = text[1..].split_once(&format!("{quote}]")).ok_or(UNCLOSED)?;
        return Ok((Matcher::Name(name.to_owned()), after));
    }
    let (inside, after) = text.split_once(']').ok_or(UNCLOSED)?;
    if !inside.contains('=') {
        return Ok((Matcher::from_name(inside), after));
    }
    let pair = |pair: &str| pair.split_once('=').map(|(name, value)| (name.into(), value.trim_matches('"').into()));
    let pairs = inside.split(',').map(pair).collect::<Option<_>>().ok_or("write a list item as [name=value]")?;
    Ok((Matcher::Item(pairs), after))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn name(name: &str) -> Matcher {
        Matcher::Name(name.to_owned())
    }

    #[test]
    fn every_form_is_read() {
        let item = Matcher::Item(vec![("name".to_owned(), "api".to_owned())]);
        assert_eq!(
            parse(r#".a[name="api"]["b.c/d"][*].e"#).unwrap(),
            [name("a"), item, name("b.c/d"), Matcher::Any, name("e")]
        );
        assert_eq!(parse("/a/b~1c/0").unwrap(), [name("a"), name("b/c"), name("0")]);
    }

    #[test]
    fn mistakes_are_refused() {
        for path in ["", "a..b", "a[b", "a[x=1,y]", "metadata.labels.example.com/team"] {
            assert!(parse(path).is_err(), "{path:?} was accepted");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_path_that_a_plan_prints_can_be_pasted(names in prop::collection::vec("[a-z./_\\[\\]=-]{1,6}", 1..5)) {
            let printed = FieldPath(names.iter().cloned().map(Segment::Field).collect()).to_string();
            prop_assert_eq!(parse(&printed).unwrap(), names.into_iter().map(Matcher::Name).collect::<Vec<_>>());
        }
    }
}
