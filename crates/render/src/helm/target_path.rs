//! Puts one value at a path that is written as for `--set`. The value may be secret, so it cannot be an argument.

use ksync_manifest::pointer_step;
use serde_json::{Value, json};

const MAX_INDEX: usize = 1000;
const MAX_STEPS: usize = 64;

/// Gives the place and its JSON pointer. `None` if `path` is not a path.
pub(super) fn place<'a>(mut values: &'a mut Value, path: &str) -> Option<(&'a mut Value, String)> {
    let mut pointer = String::new();
    for part in path.replace(r"\.", "\0").split('.') {
        let mut pieces = part.split('[');
        let key = pieces.next().filter(|key| !key.is_empty())?.replace('\0', ".");
        if !values.is_object() {
            *values = json!({});
        }
        pointer += &format!("/{}", pointer_step(&key));
        values = &mut values[key];
        for index in pieces {
            let index: usize = index.strip_suffix(']')?.parse().ok().filter(|index| *index <= MAX_INDEX)?;
            let mut items = if let Value::Array(items) = values.take() { items } else { Vec::new() };
            items.resize(items.len().max(index + 1), Value::Null);
            *values = items.into();
            pointer += &format!("/{index}");
            values = &mut values[index];
        }
        if pointer.matches('/').count() > MAX_STEPS {
            return None;
        }
    }
    Some((values, pointer))
}

/// The type that `--set` gives. As in Flux, quotes around the text keep it a string.
pub(super) fn typed(text: &str) -> Value {
    match (unquoted(text), &*text.to_lowercase()) {
        (Some(inner), _) => inner.into(),
        (_, "true") => true.into(),
        (_, "false") => false.into(),
        (_, "null") => Value::Null,
        (_, number) => number
            .parse::<i64>()
            .ok()
            .filter(|_| number == "0" || !number.starts_with('0'))
            .map_or(text.into(), Value::from),
    }
}

fn unquoted(text: &str) -> Option<&str> {
    ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))
}

/// Flux gives the text to the parser of `--set`, so a backslash escapes, and braces make a list.
pub(super) fn as_in_flux(text: &str) -> Value {
    let (inner, is_quoted) = unquoted(text).map_or((text, false), |inner| (inner.trim_matches(['"', '\'']), true));
    let list = inner.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
    let (mut characters, mut items, mut item) = (list.unwrap_or(inner).chars(), Vec::new(), String::new());
    while let Some(character) = characters.next() {
        match character {
            '\\' => item.extend(characters.next()),
            ',' if list.is_some() => items.push(std::mem::take(&mut item)),
            other => item.push(other),
        }
    }
    let value = |text: String| if is_quoted || unquoted(&text).is_some() { text.into() } else { typed(&text) };
    if list.is_some() { items.into_iter().chain([item]).map(value).collect() } else { value(item) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_may_have_indexes_and_escaped_dots() {
        let mut values = json!({"a": {"b.c": [{"keep": 1}]}});
        let (found, pointer) = place(&mut values, r"a.b\.c[1].d").unwrap();
        *found = typed("007");
        assert_eq!((values, &*pointer), (json!({"a": {"b.c": [{"keep": 1}, {"d": "007"}]}}), "/a/b.c/1/d"));
        assert!(["a..b", "a[", "a[9999]", ""].iter().all(|path| place(&mut json!({}), path).is_none()));
        assert_eq!(["'1'", "1", "TRUE", "a,b"].map(typed), [json!("1"), json!(1), json!(true), json!("a,b")]);
    }

    #[test]
    fn flux_reads_escapes_and_lists() {
        let read = [r"p\,w\\d", "{a,1}", r"'{a\,b,1}'", r"\{a}", "true"].map(as_in_flux);
        assert_eq!(read, [json!(r"p,w\d"), json!(["a", 1]), json!(["a,b", "1"]), json!("{a}"), json!(true)]);
    }
}
