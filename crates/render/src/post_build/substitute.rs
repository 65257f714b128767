//! Replaces the variables in an object.
//!
//! Flux writes the object as YAML, replaces them in that text, and reads it again. So a value that needs no quotes
//! takes the type of its result, however it was quoted in git.

use ksync_manifest::{Budget, Manifest, read_documents_within};
use ksync_source::without_comment;
use serde_json::Value;

use super::expansion::{Fault, Variables};
use crate::load::Job;
use crate::{Result, files, render_failed};

/// As a label or an annotation, with the value `disabled`.
const OPT_OUTS: [&str; 2] = ["sync.kuvryn.io/substitute", "kustomize.toolkit.fluxcd.io/substitute"];
/// Far more than the API server stores.
const MAX_OBJECT_BYTES: usize = 16 << 20;

enum Problem {
    Expansion(Fault),
    /// With the text as git has it.
    NotYaml(String),
}

pub(super) fn in_manifest(
    manifest: &mut Manifest,
    variables: &Variables<'_>,
    job: &Job<'_>,
    budget: &Budget,
) -> Result<()> {
    let object = &manifest.object;
    let has_opted_out =
        OPT_OUTS.iter().any(|key| [object.label(key), object.annotation(key)].contains(&Some("disabled")));
    if has_opted_out || !has_dollar(object.value()) {
        return Ok(());
    }
    let (name, mut growth) = (object.to_string(), 0);
    let Err(problem) = in_value(manifest.object.value_mut(), variables, budget, &mut growth) else {
        return files::take(budget, &manifest.origin.path, growth);
    };
    let escape = format!("Write $${{ for a plain ${{, or annotate {name} with {}: disabled", OPT_OUTS[0]);
    let (variable, text) = match problem {
        Problem::Expansion(Fault::Unset(variable)) => {
            let advice =
                format!("Set it, give it a default as in ${{{variable}:=text}}, or set render.substitute.allowUnset");
            (variable.clone(), format!("the variable {variable} is not set. {advice}. {escape}"))
        }
        Problem::Expansion(Fault::Malformed(variable)) => {
            (variable.clone(), format!("${{{variable}… is no valid substitution. {escape}"))
        }
        Problem::Expansion(Fault::TooLong(variable)) => {
            (variable.clone(), format!("the value of {variable} is too long for this use"))
        }
        Problem::NotYaml(text) => {
            let after = text.split_once("${").map_or("", |(_, after)| after);
            let variable: String = after.chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect();
            (
                variable.clone(),
                format!(
                    "with the value of {variable}, a field of {name} is not valid YAML. Put quotes inside that value"
                ),
            )
        }
    };
    Err(render_failed(format!("{}: {text}", place_of(&variable, manifest, job))))
}

fn has_dollar(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains('$'),
        Value::Array(items) => items.iter().any(has_dollar),
        Value::Object(entries) => entries.iter().any(|(key, entry)| key.contains('$') || has_dollar(entry)),
        _ => false,
    }
}

fn in_value(
    value: &mut Value,
    variables: &Variables<'_>,
    budget: &Budget,
    growth: &mut usize,
) -> std::result::Result<(), Problem> {
    match value {
        Value::String(text) if text.contains('$') => {
            let expanded = variables.expand(text).map_err(Problem::Expansion)?;
            *growth += expanded.len();
            if *growth > MAX_OBJECT_BYTES {
                return Err(Problem::Expansion(Fault::TooLong("a variable".to_owned())));
            } else if expanded != *text {
                let read = if needs_no_quotes(text) { as_yaml(&expanded, budget) } else { Some(expanded.into()) };
                *value = read.ok_or_else(|| Problem::NotYaml(text.clone()))?;
            }
        }
        Value::Array(items) => items.iter_mut().try_for_each(|item| in_value(item, variables, budget, growth))?,
        Value::Object(entries) => {
            for (key, mut entry) in std::mem::take(entries) {
                in_value(&mut entry, variables, budget, growth)?;
                let key = variables.expand(&key).map_err(Problem::Expansion)?;
                *growth += key.len();
                entries.insert(key, entry);
            }
        }
        _ => {}
    }
    Ok(())
}

/// Whether Go's YAML library writes a text with a dollar sign in it as it is.
fn needs_no_quotes(text: &str) -> bool {
    let starts_with_indicator = text.starts_with(|c| "#,[]{}&*!|>'\"%@` ".contains(c))
        || ["- ", "? ", "---", "..."].iter().any(|start| text.starts_with(start));
    !starts_with_indicator
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !text.contains(" #")
        && !text.contains(|c: char| c.is_control() || c > '\u{fffd}')
}

fn as_yaml(text: &str, budget: &Budget) -> Option<Value> {
    let mut documents = read_documents_within("", format!("key: {text}\n").as_bytes(), budget).ok()?;
    Some(documents.pop()?.value.get_mut("key")?.take())
}

/// `FILE:LINE` of the variable: in the object's own file if it is there, and else in any that the render has read.
fn place_of(variable: &str, Manifest { origin, .. }: &Manifest, job: &Job<'_>) -> String {
    let start = format!("${{{variable}");
    let has_it = |line: &str| {
        let line = without_comment(line).replace("$$", "").replace("${#", "${");
        line.split(&start).skip(1).any(|after| !after.starts_with(|c: char| c.is_alphanumeric() || c == '_'))
    };
    let mut files = job.files();
    files.sort_by_key(|(file, _)| file.path != origin.path);
    let found = files.iter().find_map(|(file, _)| {
        let first = origin.line.filter(|_| file.path == origin.path).unwrap_or(1);
        let content = job.request.tree.as_ref()?.read(file).ok()?;
        let text = ksync_manifest::decode_text(&file.path, &content).ok()?;
        let (_, number) = text.lines().zip(1..).find(|(line, number)| *number >= first && has_it(line))?;
        Some(format!("{}:{number}", file.path))
    });
    found.unwrap_or_else(|| origin.to_string())
}
