//! Fills in every string of a value, in either of Argo CD's two styles.

use std::collections::HashMap;

use ksync_api::Failure;
use serde_json::Value;

use crate::world::{Templates, World};

/// What Go prints for a parameter that does not exist.
const NO_VALUE: &str = "<no value>";
/// Each is a run of the engine. They find the first few elements for which one template fails.
const MOST_SEARCHES: usize = 16;

pub(crate) struct Engine<'a> {
    pub(crate) world: &'a dyn World,
    pub(crate) is_go: bool,
}

/// A string that fails is null in `value`.
pub(crate) struct Filled {
    pub(crate) value: Value,
    /// The first such field, and why.
    pub(crate) problem: Option<(String, String)>,
}

/// By the template and the index of the parameters.
type Texts<'a> = HashMap<(&'a str, usize), Result<String, String>>;

impl Engine<'_> {
    /// One result for each set of parameters. However many there are, a sound Go template takes one run.
    pub(crate) fn fill(&self, template: &Value, parameters: &[&Value]) -> Result<Vec<Filled>, Failure> {
        let mut texts = Vec::new();
        collect(template, &mut texts);
        texts.sort_unstable();
        texts.dedup();
        let jobs: Vec<_> =
            (0..texts.len()).flat_map(|text| (0..parameters.len()).map(move |one| (text, one))).collect();
        let batch = Templates { texts: &texts, parameters, jobs: &jobs };
        let results = match self.is_go {
            true => self.run(&batch)?,
            false => jobs.iter().map(|(text, one)| Ok(replace(texts[*text], parameters[*one]))).collect(),
        };
        let results: Texts<'_> = jobs.iter().map(|(text, one)| (texts[*text], *one)).zip(results).collect();
        let fill = |one| {
            let mut problem = None;
            Filled { value: rebuild(template, "", (&results, one), &mut problem), problem }
        };
        Ok((0..parameters.len()).map(fill).collect())
    }

    fn run(&self, batch: &Templates<'_>) -> Result<Vec<Result<String, String>>, Failure> {
        if batch.jobs.is_empty() {
            return Ok(Vec::new());
        }
        if let Ok(texts) = self.world.go_templates(batch)? {
            return Ok(texts.into_iter().map(Ok).collect());
        }
        let mut results = Vec::new();
        for text in batch.texts {
            let jobs: Vec<_> = (0..batch.parameters.len()).map(|one| (0, one)).collect();
            results.extend(self.search(&Templates { texts: &[text], jobs: &jobs, ..*batch }, &mut { MOST_SEARCHES })?);
        }
        Ok(results)
    }

    /// The engine stops at the first error, so the jobs are halved until it is known whose that is.
    fn search(&self, batch: &Templates<'_>, runs_left: &mut usize) -> Result<Vec<Result<String, String>>, Failure> {
        if *runs_left == 0 {
            return Ok(vec![Err("it was not tried, since it fails for other elements".to_owned()); batch.jobs.len()]);
        }
        *runs_left -= 1;
        Ok(match self.world.go_templates(batch)? {
            Ok(texts) => texts.into_iter().map(Ok).collect(),
            Err(problem) if batch.jobs.len() == 1 => vec![Err(problem)],
            Err(_) => {
                let (first, second) = batch.jobs.split_at(batch.jobs.len() / 2);
                let mut half = |jobs| self.search(&Templates { jobs, ..*batch }, runs_left);
                [half(first)?, half(second)?].concat()
            }
        })
    }
}

pub(crate) fn is_template(text: &str) -> bool {
    text.contains("{{")
}

fn collect<'a>(value: &'a Value, texts: &mut Vec<&'a str>) {
    match value {
        Value::String(text) => texts.extend(is_template(text).then_some(text.as_str())),
        Value::Array(items) => items.iter().for_each(|item| collect(item, texts)),
        Value::Object(entries) => {
            texts.extend(entries.keys().map(String::as_str).filter(|key| is_template(key)));
            entries.values().for_each(|entry| collect(entry, texts));
        }
        _ => {}
    }
}

fn rebuild(value: &Value, path: &str, filled: (&Texts<'_>, usize), problem: &mut Option<(String, String)>) -> Value {
    let text_for = |text: &str, path: &str, problem: &mut Option<(String, String)>| {
        let why = match filled.0.get(&(text, filled.1)) {
            None => return Some(text.to_owned()),
            Some(Ok(result)) if !result.contains(NO_VALUE) => return Some(result.clone()),
            Some(Ok(_)) => &format!(
                "{:?} prints a parameter that the element does not have. Correct the name, or give it a default",
                ksync_plan::cut(text, 120)
            ),
            Some(Err(why)) => why,
        };
        problem.get_or_insert_with(|| (path.trim_start_matches('.').to_owned(), why.to_owned()));
        None
    };
    match value {
        Value::String(text) => text_for(text, path, problem).into(),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .map(|(at, item)| rebuild(item, &format!("{path}[{at}]"), filled, problem))
            .collect(),
        Value::Object(entries) => {
            let entry = |(key, inner): (&String, &Value)| {
                let path = format!("{path}.{key}");
                Some((text_for(key, &path, problem)?, rebuild(inner, &path, filled, problem)))
            };
            Value::Object(entries.iter().filter_map(entry).collect())
        }
        other => other.clone(),
    }
}

/// A name that is no parameter stays with its braces, since it may be meant for Helm.
fn replace(mut text: &str, parameters: &Value) -> String {
    let mut result = String::new();
    while let Some((before, (name, after))) =
        text.split_once("{{").and_then(|(before, rest)| Some((before, rest.split_once("}}")?)))
    {
        result.push_str(before);
        match parameters[name.trim()].as_str() {
            Some(value) => result.push_str(value),
            None => result.extend(["{{", name, "}}"]),
        }
        text = after;
    }
    result + text
}
