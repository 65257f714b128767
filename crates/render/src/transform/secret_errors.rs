//! Hides the words of an error that depend on a secret input, however a template has reshaped that.

use ksync_api::{Failure, reason};
use ksync_manifest::REDACTED;
use serde_json::Value;

use super::alter::{SecretInputs, Way};
use crate::Result;

/// `run` renders with other secret values.
pub(crate) fn without_secrets<T>(
    failure: Failure,
    inputs: SecretInputs,
    run: impl FnOnce(&Value) -> Result<T>,
) -> Failure {
    let SecretInputs { mut content, values } = inputs;
    let altered = values.iter().filter(|input| input.alter(&mut content, Way::SameShape)).count();
    if altered == 0 || failure.reason != reason::RENDER_FAILED {
        return failure;
    }
    let other = run(&content).err().map(|other| other.message).unwrap_or_default();
    Failure { message: common_words(&failure.message, &other), ..failure }
}

/// Keeps the words that `other` has too, and the start of the message, which names the file and the line.
fn common_words(message: &str, other: &str) -> String {
    let place = message.split_inclusive(' ').position(|word| word.contains("templates/")).map_or(1, |at| at + 1);
    let known: std::collections::HashSet<_> = other.split_whitespace().collect();
    let mut kept = String::new();
    for (index, word) in message.split_inclusive(char::is_whitespace).enumerate() {
        if index < place || word.trim().is_empty() || known.contains(word.trim()) {
            kept.push_str(word);
        } else if !kept.trim_end().ends_with(REDACTED) {
            kept.extend([REDACTED, &word[word.trim_end().len()..]]);
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_another_secret_would_also_cause_is_shown() {
        let error = |text| format!("Error: execution error at (web/templates/a.yaml:1:4): bad {text} here");
        assert_eq!(common_words(&error("KILO PASS"), &error("LJMP QBTT")), error(REDACTED));
        assert_eq!(common_words(&error("KILO"), &error("KILO")), error("KILO"));
        assert_eq!(
            common_words(&error("KILO"), ""),
            "Error: execution error at (web/templates/a.yaml:1:4): [redacted] "
        );
    }
}
