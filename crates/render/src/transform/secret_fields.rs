//! Finds the fields that depend on a secret input, by rendering again with other secret values.
//!
//! A template can reshape a value in any way, so no list of spellings finds them all.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::{Duration, Instant};

use ksync_manifest::{Budget, Manifest, Redactor};
use serde_json::Value;

use super::IDENTITY;
use super::alter::{SecretInput, SecretInputs, Way};
use super::compare::{Pointers, counterparts, differences, keep_outermost};
use crate::build::Builder;
use crate::{Rendered, Result, files, unless_rejected};

/// Enough to single out two values among a hundred.
const MAX_RUNS: usize = 32;
/// No run starts after this.
const MAX_TIME: Duration = Duration::from_secs(60);

/// The renderer made the first `built` objects. The others were kept from the cluster.
pub(super) fn find(builder: &Builder<'_>, built: usize, budget: &Budget, rendered: &mut Rendered) -> Result<()> {
    let SecretInputs { content, mut values } = builder.secret_inputs(&rendered.manifests);
    values.retain(|input| content.pointer(&input.pointer).is_some_and(|value| !value.is_null() && value != ""));
    if values.is_empty() {
        return Ok(());
    }
    let manifests = &rendered.manifests[..built];
    let mut search = Search {
        builder,
        budget,
        content: &content,
        manifests,
        runs_left: MAX_RUNS,
        started: Instant::now(),
        fields: BTreeMap::new(),
        lines: BTreeSet::new(),
        notes: Vec::new(),
    };
    if let Some(name) = search.alter(&values)? {
        search.notes.push(format!(
            "all objects are hidden: the render fails with any other value for {name}, so ksync cannot tell which \
             fields depend on it. If it is not secret, move it out of the Secret or the encrypted part"
        ));
        (0..built).filter(|at| !builder.only_copies(&manifests[*at])).for_each(|at| search.hide_whole(at));
    }
    let Search { mut fields, lines, notes, .. } = search;
    fields.extend((built..rendered.manifests.len()).map(|kept| (kept, [String::new()].into())));
    fields.values_mut().for_each(keep_outermost);
    rendered.secret_fields.extend(fields.into_iter().map(|(at, pointers)| (at, pointers.into_iter().collect())));
    rendered.notes.extend(notes);
    files::take(budget, "the secret fields", lines.iter().map(|line| line.len() * Redactor::GROWTH).sum())?;
    lines.iter().for_each(|line| rendered.secrets.add(line));
    Ok(())
}

struct Search<'a> {
    builder: &'a Builder<'a>,
    budget: &'a Budget,
    content: &'a Value,
    manifests: &'a [Manifest],
    runs_left: usize,
    started: Instant,
    fields: BTreeMap<usize, Pointers>,
    /// Of those fields, the lines that differ.
    lines: BTreeSet<String>,
    notes: Vec<String>,
}

impl Search<'_> {
    /// Alters `inputs` together, and halves them while that fails. Returns the name of what could not be altered.
    fn alter(&mut self, inputs: &[SecretInput]) -> Result<Option<String>> {
        match inputs {
            [] => Ok(None),
            [only] => {
                for way in [Way::SameShape, Way::InsideBase64, Way::LeftOut] {
                    if self.try_with(inputs, way)? {
                        return Ok(None);
                    }
                }
                Ok(Some(only.name.clone()))
            }
            [first, ..] if self.is_spent() => Ok(Some(format!("{} or one of the values near it", first.name))),
            _ if self.try_with(inputs, Way::SameShape)? => Ok(None),
            _ => {
                let (left, right) = inputs.split_at(inputs.len() / 2);
                self.alter(left)?.map_or_else(|| self.alter(right), |name| Ok(Some(name)))
            }
        }
    }

    fn is_spent(&self) -> bool {
        self.runs_left == 0 || self.started.elapsed() > MAX_TIME
    }

    /// Whether a run with `inputs` altered has shown what depends on them.
    fn try_with(&mut self, inputs: &[SecretInput], way: Way) -> Result<bool> {
        let (mut altered, budget) = (self.content.clone(), self.budget);
        if self.is_spent() || !inputs.iter().all(|input| input.alter(&mut altered, way)) {
            return Ok(false);
        }
        self.runs_left -= 1;
        let run = budget.briefly(|| self.builder.build_altered(&altered, self.manifests));
        let Some(others) = unless_rejected(run, budget)? else { return Ok(false) };
        let pairs = counterparts(self.manifests, &others);
        let missing = pairs.iter().filter(|other| other.is_none()).count();
        match inputs {
            _ if missing == 0 => {}
            [only] => self.notes.push(format!("objects that exist only with this value of {} are hidden", only.name)),
            _ => return Ok(false),
        }
        self.compare(&pairs);
        Ok(true)
    }

    fn compare(&mut self, others: &[Option<&Manifest>]) {
        let manifests = self.manifests;
        // Names are public, and so are the references that follow them, as with the hash in a generated name.
        let both = manifests.iter().zip(others).filter_map(|(one, other)| Some((&one.object, &(*other)?.object)));
        let renamed: HashSet<_> = both.map(|(one, other)| (one.name(), other.name())).collect();
        for (at, (one, other)) in manifests.iter().zip(others).enumerate() {
            let Some(other) = other else {
                self.hide_whole(at);
                continue;
            };
            let (one, other, mut pointers) = (one.object.value(), other.object.value(), Pointers::new());
            differences(one, other, "", &mut pointers);
            for pointer in pointers {
                let (Some(one), Some(other)) = (one.pointer(&pointer), other.pointer(&pointer)) else { continue };
                let is_reference = one.as_str().zip(other.as_str()).is_some_and(|names| renamed.contains(&names));
                if !is_reference && !IDENTITY.contains(&&*pointer) {
                    self.lines.extend(lines_of(one, true).difference(&lines_of(other, true)).cloned());
                    self.fields.entry(at).or_default().insert(pointer);
                }
            }
        }
    }

    fn hide_whole(&mut self, at: usize) {
        self.fields.insert(at, [String::new()].into());
        self.lines.extend(lines_of(self.manifests[at].object.value(), false));
    }
}

fn lines_of(value: &Value, with_keys: bool) -> BTreeSet<String> {
    let (mut lines, mut pending) = (BTreeSet::new(), vec![value]);
    while let Some(value) = pending.pop() {
        match value {
            Value::String(text) => lines.extend(text.lines().map(|line| line.trim().to_owned())),
            Value::Number(number) => drop(lines.insert(number.to_string())),
            Value::Array(items) => pending.extend(items),
            Value::Object(entries) => {
                lines.extend(entries.keys().filter(|_| with_keys).cloned());
                pending.extend(entries.values());
            }
            Value::Null | Value::Bool(_) => {}
        }
    }
    lines
}
