//! Helm's `--set`, which Argo CD's parameters use, converted to values.

use serde_json::{Value, json};

use crate::input::Field;

const LARGEST_INDEX: usize = 1000;
/// As deep as a manifest may be, less the fields around the values.
const MAX_STEPS: usize = 90;

enum Step {
    Key(String),
    Index(usize),
}

/// Uses the parameter only if `values` can express it. Values cannot change one item of a list that a file holds.
pub(super) fn apply(parameter: &Field, values: &mut Value, may_index: bool) {
    let (name, value, force) = (parameter.get("name"), parameter.get("value"), parameter.get("forceString"));
    let text = if value.is_set() { value.value.as_str() } else { Some("") };
    let Some((steps, text)) = name.value.as_str().and_then(steps).zip(text) else { return };
    let has_index = steps.iter().any(|step| matches!(step, Step::Index(_)));
    // `$$` is a dollar sign, and any other begins a variable.
    if (has_index && !may_index) || text.replace("$$", "").contains('$') {
        return;
    }
    name.take();
    value.take();
    let mut place = values;
    for step in steps {
        place = match step {
            Step::Key(key) => {
                if !place.is_object() {
                    *place = json!({});
                }
                &mut place[key]
            }
            Step::Index(index) => {
                let mut items = if let Value::Array(items) = place.take() { items } else { Vec::new() };
                items.resize(items.len().max(index + 1), Value::Null);
                *place = items.into();
                &mut place[index]
            }
        };
    }
    *place = typed(&text.replace("$$", "$"), force.flag());
}

fn steps(name: &str) -> Option<Vec<Step>> {
    let mut steps = Vec::new();
    for part in split(name, Some('.')) {
        let mut pieces = part.split('[');
        steps.push(Step::Key(pieces.next().filter(|key| !key.is_empty())?.to_owned()));
        for index in pieces {
            steps.push(Step::Index(index.strip_suffix(']')?.parse().ok().filter(|index| *index <= LARGEST_INDEX)?));
        }
    }
    (steps.len() <= MAX_STEPS && !name.contains(['=', ',']) && !name.contains("\\[")).then_some(steps)
}

fn typed(text: &str, is_text: bool) -> Value {
    let scalar = |text: String| match &*text.to_lowercase() {
        _ if is_text => text.into(),
        "true" => true.into(),
        "false" => false.into(),
        "null" => Value::Null,
        number => number
            .parse::<i64>()
            .ok()
            .filter(|_| number == "0" || !number.starts_with('0'))
            .map_or(text.into(), Value::from),
    };
    match text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
        Some(items) => split(items, Some(',')).into_iter().map(scalar).collect(),
        None => scalar(split(text, None).concat()),
    }
}

/// The parts between separators. A backslash makes the next character a plain one.
fn split(text: &str, separator: Option<char>) -> Vec<String> {
    let (mut parts, mut part, mut characters) = (Vec::new(), String::new(), text.chars());
    while let Some(character) = characters.next() {
        match character {
            '\\' => part.extend(characters.next()),
            _ if Some(character) == separator => parts.push(std::mem::take(&mut part)),
            _ => part.push(character),
        }
    }
    parts.push(part);
    parts
}
