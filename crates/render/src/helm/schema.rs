//! Refuses a values schema that would have Helm download another, to any host that the chart's author names.

use ksync_api::{Failure, reason};
use ksync_manifest::{Budget, read_documents_within};
use serde_json::Value;
use url::Url;

use crate::{Result, invalid};

const REFERENCES: [&str; 4] = ["$ref", "$dynamicRef", "$recursiveRef", "$schema"];
/// Helm has these built in.
const META_SCHEMAS: [&str; 6] =
    ["/schema", "/draft-04/", "/draft-06/", "/draft-07/", "/draft/2019-09/", "/draft/2020-12/"];
/// What a reference without an `$id` above it is relative to.
const FILE: &str = "file:///values.schema.json";

#[derive(Default)]
struct Found {
    /// The address that the file gives itself.
    own: Option<Url>,
    /// Each with its JSON pointer.
    references: Vec<(String, Url)>,
}

pub(super) fn check_references(name: &str, content: &[u8], budget: &Budget) -> Result<()> {
    for document in read_documents_within(name, content, budget).map_err(invalid)? {
        let mut found = Found::default();
        Url::parse(FILE).into_iter().for_each(|base| found.visit(&document.value, "", &base));
        let is_built_in = |url: &Url| {
            url.host_str() == Some("json-schema.org") && META_SCHEMAS.iter().any(|path| url.path().starts_with(path))
        };
        let is_remote =
            |url: &Url| url.scheme().starts_with("http") && found.own.as_ref() != Some(url) && !is_built_in(url);
        if let Some((pointer, url)) = found.references.iter().find(|(_, url)| is_remote(url)) {
            let (line, place) = (document.line_of(pointer), &url[url::Position::BeforeHost..url::Position::AfterPath]);
            let message = format!(
                "{name}:{line}: the schema refers to {place}, and nothing is downloaded. Copy that schema into the file"
            );
            return Err(Failure::new(reason::PATH_REFUSED, message));
        }
    }
    Ok(())
}

impl Found {
    fn visit(&mut self, value: &Value, pointer: &str, base: &Url) {
        let resolve = |base: &Url, key: &str| {
            let mut url = base.join(value[key].as_str()?).ok()?;
            url.set_fragment(None);
            Some(url)
        };
        let own = resolve(base, "$id").or_else(|| resolve(base, "id"));
        let base = own.as_ref().unwrap_or(base);
        let outward = REFERENCES.iter().filter(|key| value[**key].as_str().is_some_and(|text| !text.starts_with('#')));
        self.references.extend(outward.filter_map(|key| Some((format!("{pointer}/{key}"), resolve(base, key)?))));
        match value {
            Value::Object(entries) => entries.iter().for_each(|(key, inner)| {
                self.visit(inner, &format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1")), base);
            }),
            Value::Array(items) => {
                items.iter().zip(0..).for_each(|(item, at)| self.visit(item, &format!("{pointer}/{at}"), base))
            }
            _ => {}
        }
        // Whether Helm takes an inner ID for a schema depends on the draft and on where it stands.
        if pointer.is_empty() {
            self.own = own.filter(|_| value["$id"].is_string());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(schema: &str) -> Result<()> {
        check_references("values.schema.json", schema.as_bytes(), &Budget::new(1 << 20))
    }

    #[test]
    fn a_reference_that_needs_a_download_is_refused_with_its_line() {
        for schema in [
            "{\"properties\": {\"a\":\n{\"$ref\": \"https://me:pw@schemas.example/a.json#/b\"}}}",
            "{\"$id\": \"https://schemas.example/own.json\", \"allOf\": [\n{\"$ref\": \"a.json\"}]}",
            "{\n\"$schema\": \"HTTP://schemas.example/a.json\"}",
        ] {
            let message = check(schema).unwrap_err().message;
            assert!(
                message.starts_with("values.schema.json:2: the schema refers to schemas.example/a.json,"),
                "{message}"
            );
        }
    }

    #[test]
    fn references_inside_the_file_and_to_the_standard_drafts_are_fine() {
        let schema = r##"{"$schema": "http://json-schema.org/draft-07/schema#", "$id": "https://schemas.example/own.json",
            "properties": {"$ref": {"type": "string"}, "a": {"$ref": "#/definitions/a"}, "b": {"$ref": "own.json#/a"}}}"##;
        assert_eq!(check(schema), Ok(()));
    }
}
