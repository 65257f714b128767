//! Rules for `sync.ignoreFields`.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use crate::draft::put;
use crate::field::Field;

/// One rule, unless its target is a pattern. `any` is the pattern for all.
pub(crate) fn rule(target: &Field, any: &str, fields: impl FnOnce() -> [Vec<String>; 2]) -> Option<Value> {
    let is_plain = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "-.:".contains(c));
    let parts = ["group", "kind", "name", "namespace"].map(|key| (key, target.get(key)));
    let is_simple = |field: &Field| field.value.as_str().map_or(!field.is_set(), |text| text == any || is_plain(text));
    let [paths, managers] = parts.iter().all(|(_, field)| is_simple(field)).then(fields)?;
    let mut rule = (paths.len() + managers.len() > 0).then(|| json!({}))?;
    put(&mut rule, "paths", paths);
    put(&mut rule, "managers", managers);
    for (key, field) in parts {
        put(&mut rule, key, field.text().filter(|text| *text != any));
    }
    Some(rule)
}

pub(crate) fn pointers(list: &Field) -> Vec<String> {
    let pointer = |item: &Field| {
        item.take_with(|value| value.as_str().filter(|text| text.len() > 1 && text.starts_with('/')).map(str::to_owned))
    };
    list.items().iter().filter_map(pointer).collect()
}

/// A jq expression as a path, if it has only names, `[]`, indexes, and `select` with `==` or `startswith` on one field.
pub(crate) fn from_jq(expression: &str) -> Option<String> {
    static STEP: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let select =
            r#"\.?\[\]\??\s*\|\s*select\(\s*\.(?<key>\w+)\s*==\s*(?:"(?<text>[^"\]\[,=\\*]*)"|(?<number>\d+))\s*\)"#;
        let starts =
            r#"\.?\[\]\??\s*\|\s*select\(\s*\.(?<field>\w+)\s*\|\s*startswith\("(?<start>[^"\]\[,=\\]*)"\)\s*\)"#;
        let name = r#"\.(?<name>[A-Za-z_]\w*)|\.?\["(?<bracketed>[^"\\]+)"\]|\."(?<quoted>[^"\\]+)""#;
        Regex::new(&format!(r"^\s*\|?\s*(?:{select}|{starts}|{name}|\.?\[(?<index>\d*)\])\??")).ok()
    });
    let (mut rest, mut path) = (expression.trim(), String::new());
    while !rest.is_empty() {
        let step = STEP.as_ref()?.captures(rest)?;
        let part = |names: &[&str]| names.iter().find_map(|name| step.name(name)).map(|part| part.as_str());
        path += &match (part(&["key"]), part(&["name"]), part(&["bracketed", "quoted"]), part(&["index"])) {
            _ if step.name("start").is_some() => format!("[{}={}*]", part(&["field"])?, part(&["start"])?),
            (Some(key), ..) => format!("[{key}={}]", part(&["text", "number"])?),
            (_, Some(name), ..) => format!(".{name}"),
            (_, _, Some(name), _) => format!("[\"{name}\"]"),
            (.., Some("")) => ".*".to_owned(),
            (.., index) => format!("[{}]", index?),
        };
        rest = &rest[step[0].len()..];
    }
    Some(path.trim_start_matches('.').to_owned()).filter(|path| !path.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_common_jq_paths_are_understood_and_no_other_is_guessed() {
        for (expression, path) in [
            (".webhooks[]?.clientConfig.caBundle", Some("webhooks.*.clientConfig.caBundle")),
            (r#".spec.containers[] | select(.name == "proxy") | .image"#, Some("spec.containers[name=proxy].image")),
            (r#".metadata.annotations."a.b/c""#, Some(r#"metadata.annotations["a.b/c"]"#)),
            (r#".data["tls.crt"]"#, Some(r#"data["tls.crt"]"#)),
            (".spec.ports[0].nodePort", Some("spec.ports[0].nodePort")),
            (r#".secrets[] | select(.name | startswith("a"))"#, Some("secrets[name=a*]")),
            (r#".secrets[] | select(.name != "a")"#, None),
            (".a, .b", None),
            (".", None),
        ] {
            assert_eq!(from_jq(expression).as_deref(), path, "{expression}");
        }
    }
}
