//! Makes random names stable. If an object had a new name after each restart, ksync could not find it again.

use serde_json::Value;
use sha2::{Digest, Sha512};

use crate::Rendered;

/// `name`, with letters from `seed` in place of the words in which it differs from the names of other runs.
pub(super) fn stable<'a>(name: &str, others: impl Iterator<Item = &'a str> + Clone, seed: &str) -> String {
    let words: Vec<_> = name.split('-').collect();
    let is_stable = |at: usize| others.clone().all(|other| other.split('-').nth(at) == Some(words[at]));
    let start = (0..words.len()).find(|&at| !is_stable(at)).unwrap_or(words.len());
    let end = (start..words.len()).rfind(|&at| !is_stable(at)).unwrap_or(start);
    let mut letters = Sha512::digest(seed).into_iter().map(|byte| char::from(b'a' + byte % 26));
    let word = |(at, word): (usize, &&str)| match (start..=end).contains(&at) {
        true => letters.by_ref().take(word.len()).collect(),
        false => (*word).to_owned(),
    };
    words.iter().enumerate().map(word).collect::<Vec<String>>().join("-")
}

/// Renames an object and updates the fields that refer to it. Those fields are all volatile.
pub(super) fn rename(rendered: &mut Rendered, index: usize, name: &str) {
    let object = &mut rendered.manifests[index].object;
    let random = object.name().to_owned();
    object.set(&["metadata", "name"], name);
    if object.annotation("helm.sh/hook").is_none() {
        rendered.notes.push(format!(
            "{object} has a random name; ksync picks one that changes only with the chart or its values"
        ));
    }
    for (index, pointers) in &rendered.volatile {
        for pointer in pointers {
            if let Some(Value::String(text)) = rendered.manifests[*index].object.value_mut().pointer_mut(pointer) {
                *text = text.replace(&random, name);
            }
        }
    }
}
