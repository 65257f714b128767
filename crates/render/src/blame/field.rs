//! Finds in an object the field that a cause or the API server names.

use ksync_manifest::{Object, pointer_step};
use serde_json::Value;

/// What is at fault in one object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Suspect {
    /// Such as `spec.containers[name=api].image`. Empty for the whole object.
    field: String,
    /// A value, or a key, that lies somewhere in the field.
    value: Option<String>,
    flaw: Flaw,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum Flaw {
    #[default]
    Value,
    /// The field's own name.
    Key,
    /// An amount of CPU, memory or storage. The server does not say which.
    Quantity,
}

/// A place in an object.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Place {
    pub(super) pointer: String,
    /// Whether it is the field itself. If the object lacks that, it is the nearest field around it.
    pub(super) is_exact: bool,
    pub(super) flaw: Flaw,
}

impl Suspect {
    pub(super) fn field(field: &str) -> Self {
        Self { field: field.to_owned(), ..Self::default() }
    }

    /// What the API server's refusal speaks of first.
    pub(super) fn refused(message: &str) -> Self {
        let after = |mark: &str| message.split_once(mark).map(|(_, rest)| rest);
        let quoted = |text: &str| serde_json::Deserializer::from_str(text).into_iter::<String>().next()?.ok();
        if let Some(field) = after("unknown field ").and_then(quoted) {
            return Self { flaw: Flaw::Key, ..Self::field(&field) };
        }
        if message.contains("quantities must match") || message.contains("unable to parse quantity") {
            return Self { flaw: Flaw::Quantity, ..Self::default() };
        }
        let typed = after("typed patch object").and_then(|rest| rest.split_once(" .")).map(|(_, rest)| rest);
        let invalid = after("is invalid: ").map(|rest| rest.trim_start_matches('['));
        let Some((field, problem)) = typed.or(invalid).and_then(|rest| rest.split_once(": ")) else {
            return Self::default();
        };
        if let Some(item) = problem.strip_prefix("duplicate entries for key ") {
            return Self::field(&format!("{field}{}", item.split_inclusive(']').next().unwrap_or_default()));
        }
        let flaw = if problem.starts_with("field not declared") { Flaw::Key } else { Flaw::Value };
        let value = problem.split_once(": ").filter(|_| typed.is_none()).and_then(|(_, rest)| quoted(rest));
        Self { field: field.to_owned(), value, flaw }
    }

    pub(super) fn place_in(&self, object: &Object) -> Place {
        let root = object.value();
        let (mut pointer, mut is_exact) = resolve(root, &self.field);
        if !is_exact && object.is("", "Secret") && self.field.starts_with("data") {
            (pointer, is_exact) = resolve(root, &self.field.replacen("data", "stringData", 1));
        }
        let inside = root.pointer(&pointer).map(|value| leaves(value, &pointer)).unwrap_or_default();
        let only = |matches: &dyn Fn(&Leaf) -> bool| {
            let mut found = inside.iter().filter(|leaf| matches(leaf));
            found.next().filter(|_| found.next().is_none())
        };
        let narrowed = match (self.flaw, &self.value) {
            (Flaw::Quantity, _) => inside.iter().find(|leaf| leaf.is_bad_quantity()).map(|leaf| (leaf, Flaw::Value)),
            (Flaw::Value, Some(value)) if !value.is_empty() => only(&|leaf| leaf.text == *value)
                .map(|leaf| (leaf, Flaw::Value))
                .or_else(|| only(&|leaf| leaf.key() == *value).map(|leaf| (leaf, Flaw::Key))),
            _ => None,
        };
        match narrowed {
            Some((leaf, flaw)) => Place { pointer: leaf.pointer.clone(), is_exact: true, flaw },
            None => {
                let is_named_so = self.value.as_ref().is_some_and(|value| *value == last_key(&pointer));
                Place { pointer, is_exact, flaw: if is_named_so { Flaw::Key } else { self.flaw } }
            }
        }
    }
}

/// Follows `field` as far as it leads, and says whether that is all the way. The server does not escape dots in keys.
pub(super) fn resolve(root: &Value, field: &str) -> (String, bool) {
    let (mut pointer, mut value, mut rest) = (String::new(), root, field);
    while !rest.is_empty() {
        let step = match rest.strip_prefix('[').and_then(|inner| inner.split_once(']')) {
            Some((selector, after)) => select(value, selector).map(|(key, inner)| (key, inner, after)),
            None => {
                let rest = rest.strip_prefix('.').unwrap_or(rest);
                let entries = value.as_object().into_iter().flatten().filter_map(|(key, inner)| {
                    let after = rest.strip_prefix(key.as_str()).filter(|_| !key.is_empty())?;
                    (after.is_empty() || after.starts_with(['.', '['])).then(|| (key.clone(), inner, after))
                });
                entries.max_by_key(|(key, ..)| key.len())
            }
        };
        let Some((key, inner, after)) = step else { return (pointer, false) };
        (pointer, value, rest) = (format!("{pointer}/{}", pointer_step(&key)), inner, after);
    }
    (pointer, true)
}

/// `selector` is what stands in brackets: an index, a key, `=VALUE`, or `KEY=VALUE` pairs.
fn select<'a>(value: &'a Value, selector: &str) -> Option<(String, &'a Value)> {
    let Value::Array(items) = value else {
        let key = selector.trim_matches('"');
        return Some((key.to_owned(), value.get(key)?));
    };
    let pairs = selector.split(',').filter_map(|pair| pair.split_once('='));
    let matches = |item: &Value| {
        let own = pairs.clone().map(|(key, wanted)| (if key.is_empty() { item } else { &item[key] }, wanted));
        // A manifest may leave out a key that has a default, such as a port's protocol.
        let mut given = own.filter(|(own, _)| !own.is_null()).peekable();
        given.peek().is_some() && given.all(|(own, wanted)| text_of(own) == wanted.trim_matches('"'))
    };
    // Of two items with one name, the second is the one too many.
    let index = selector.parse().ok().or_else(|| items.iter().rposition(matches))?;
    Some((index.to_string(), items.get(index)?))
}

/// A value that has no parts.
pub(super) struct Leaf {
    pub(super) pointer: String,
    pub(super) text: String,
}

impl Leaf {
    pub(super) fn key(&self) -> String {
        last_key(&self.pointer)
    }

    fn is_bad_quantity(&self) -> bool {
        const SUFFIXES: [&str; 16] =
            ["", "n", "u", "m", "k", "M", "G", "T", "P", "E", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
        let is_number = |text: &str| text.parse::<f64>().is_ok_and(f64::is_finite);
        let holder = self.pointer.rsplit('/').nth(1).unwrap_or_default();
        (matches!(holder, "limits" | "requests" | "hard" | "capacity") || self.key() == "sizeLimit")
            && !self.text.is_empty()
            && !SUFFIXES.iter().any(|suffix| self.text.trim().strip_suffix(suffix).is_some_and(is_number))
    }
}

pub(super) fn last_key(pointer: &str) -> String {
    pointer.rsplit('/').next().unwrap_or_default().replace("~1", "/").replace("~0", "~")
}

pub(super) fn text_of(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Number(_) | Value::Bool(_) => value.to_string(),
        _ => String::new(),
    }
}

/// Those in `value`, which is at `pointer`.
pub(super) fn leaves(value: &Value, pointer: &str) -> Vec<Leaf> {
    let inside = |key: &str, inner| leaves(inner, &format!("{pointer}/{}", pointer_step(key)));
    match value {
        Value::Object(entries) if !entries.is_empty() => {
            entries.iter().flat_map(|(key, inner)| inside(key, inner)).collect()
        }
        Value::Array(items) if !items.is_empty() => {
            items.iter().enumerate().flat_map(|(index, inner)| inside(&index.to_string(), inner)).collect()
        }
        _ => vec![Leaf { pointer: pointer.to_owned(), text: text_of(value) }],
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn place(suspect: &Suspect) -> Place {
        let container = json!({
            "name": "api",
            "imagee": "x",
            "env": [{"name": "A"}, {"name": "A"}],
            "ports": [{"containerPort": 80}],
            "resources": {"limits": {"cpu": "1e3", "memory": "10 MB"}},
        });
        let metadata = json!({"labels": {"app.io/tier": "a b", "bad key": "c"}});
        suspect.place_in(&Object::new(json!({"metadata": metadata, "spec": {"containers": [container]}})))
    }

    #[test]
    fn a_field_is_found_however_it_is_spelled() {
        for (field, pointer) in [
            ("spec.containers[name=api].ports[0]", "/spec/containers/0/ports/0"),
            (r#".spec.containers[name="api"].ports[containerPort=80,protocol="TCP"]"#, "/spec/containers/0/ports/0"),
            ("spec.containers[0].resources.limits[cpu]", "/spec/containers/0/resources/limits/cpu"),
            ("metadata.labels.app.io/tier", "/metadata/labels/app.io~1tier"),
            (r#"metadata.labels["app.io/tier"]"#, "/metadata/labels/app.io~1tier"),
        ] {
            let found = place(&Suspect::field(field));
            assert_eq!((&*found.pointer, found.is_exact), (pointer, true), "{field}");
        }
    }

    #[test]
    fn an_absent_field_leads_to_the_one_around_it() {
        for field in
            ["spec.containers[name=other].image", "spec.containers[7]", "spec.containers[", "spec.containers.."]
        {
            let found = place(&Suspect::field(field));
            assert_eq!((&*found.pointer, found.is_exact), ("/spec/containers", false), "{field}");
        }
    }

    #[test]
    fn a_refusal_leads_to_what_it_speaks_of() {
        let typed = "failed to create typed patch object (a/b; /v1, Kind=Pod):";
        for (message, pointer, flaw) in [
            (
                format!(
                    r#"{typed} errors:{}  .spec.containers[name="api"].imagee: field not declared in schema"#,
                    '\n'
                ),
                "/spec/containers/0/imagee",
                Flaw::Key,
            ),
            (
                format!(r#"{typed} .spec.containers[name="api"].env: duplicate entries for key [name="A"]"#),
                "/spec/containers/0/env/1",
                Flaw::Value,
            ),
            (r#"strict decoding error: unknown field "spec.containers""#.into(), "/spec/containers", Flaw::Key),
            (
                r#"Pod "b" is invalid: [metadata.labels: Invalid value: "a b": no, spec: Required value]"#.into(),
                "/metadata/labels/app.io~1tier",
                Flaw::Value,
            ),
            (
                r#"Pod "b" is invalid: metadata.labels: Invalid value: "bad key": no"#.into(),
                "/metadata/labels/bad key",
                Flaw::Key,
            ),
            (
                "quantities must match the regular expression".into(),
                "/spec/containers/0/resources/limits/memory",
                Flaw::Value,
            ),
            ("a webhook denied the request".into(), "", Flaw::Value),
        ] {
            let expected = Place { pointer: pointer.to_owned(), is_exact: true, flaw };
            assert_eq!(place(&Suspect::refused(&message)), expected, "{message}");
        }
    }
}
