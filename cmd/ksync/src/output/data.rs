//! Results for programs: `-o json` and `-o yaml`.

use anyhow::Result;
use ksync_manifest::Object;
use ksync_view::words::is_unsafe;
use serde::Serialize;
use serde_json::{Value, json};

/// `-o`, for the commands that have a result.
#[derive(clap::Args, Clone, Copy, Debug)]
pub(crate) struct FormatFlag {
    /// Print the result for a program to read
    #[arg(short = 'o', long = "output", value_name = "FORMAT")]
    choice: Option<Choice>,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum Choice {
    Json,
    Yaml,
    #[value(alias = "table")]
    Text,
}

impl FormatFlag {
    /// `None` for the text that people read.
    pub(crate) fn format(self) -> Option<Format> {
        match self.choice? {
            Choice::Json => Some(Format::Json),
            Choice::Yaml => Some(Format::Yaml),
            Choice::Text => None,
        }
    }
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Json,
    Yaml,
}

impl Format {
    pub(crate) fn print(self, value: &impl Serialize) -> Result<()> {
        super::print_verbatim(&self.encode(value)?)
    }

    /// Prints Kubernetes objects as kubectl reads them: a `List`, or YAML documents.
    pub(crate) fn print_objects(self, objects: &[impl Serialize]) -> Result<()> {
        if self == Self::Json {
            return self.print(&list(objects));
        }
        let documents: Vec<String> = objects.iter().map(|object| self.encode(object)).collect::<Result<_>>()?;
        super::print_verbatim(&documents.join("---\n"))
    }

    fn encode(self, value: &impl Serialize) -> Result<String> {
        Ok(match self {
            Self::Json => escape_json(&serde_json::to_string_pretty(value)?) + "\n",
            // Folded lines would hide values from grep.
            Self::Yaml => serde_saphyr::to_string_with_options(
                value,
                serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX / 2 },
            )?,
        })
    }
}

/// A `v1` `List`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct List<'a, T> {
    api_version: &'static str,
    items: &'a [T],
    kind: &'static str,
}

fn list<T>(items: &[T]) -> List<'_, T> {
    List { api_version: "v1", items, kind: "List" }
}

/// A stored object without its managed fields, which kubectl hides too.
pub(crate) fn stored(object: &impl Serialize) -> Value {
    let mut object = Object::new(json!(object));
    object.remove(&["metadata", "managedFields"]);
    object.into_value()
}

/// A `List` of [`stored`] objects.
pub(crate) fn stored_list(objects: &[impl Serialize]) -> Value {
    json!(list(&objects.iter().map(stored).collect::<Vec<_>>()))
}

/// JSON leaves some characters bare that a terminal obeys. They can stand only inside strings.
fn escape_json(json: &str) -> String {
    ksync_manifest::escape_json(json, |character| character != '\n' && is_unsafe(character))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_escaped_and_read_back_the_same() {
        let value = json!({"line": "a\u{1b}[2J\u{9b}\u{7f}", "lines": "a\n\u{1b}[2J\u{9b}\nb\n", "word": "on"});
        for format in [Format::Json, Format::Yaml] {
            let text = format.encode(&value).unwrap();
            assert!(!text.chars().any(|character| character != '\n' && character.is_control()), "{text:?}");
            assert_eq!(serde_saphyr::from_str::<Value>(&text).unwrap(), value);
        }
    }
}
