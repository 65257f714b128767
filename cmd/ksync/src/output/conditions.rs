//! The conditions of a status.

use ksync_api::Condition;

use super::{Text, style, words};

/// After an empty line, if there are any.
pub(crate) fn conditions(conditions: &[Condition]) -> Text {
    let mut text = Text::new();
    if !conditions.is_empty() {
        text.end();
    }
    for condition in conditions {
        let style = match (condition.kind.as_str(), condition.is_true()) {
            (Condition::STALLED, true) => style::BAD,
            (Condition::RECONCILING | Condition::FLAPPING | Condition::FROZEN, _) | (_, false) => style::WARNING,
            _ => style::GOOD,
        };
        text.add(style, format_args!("{}={}", condition.kind, condition.status)).plain("  ").plain(&condition.reason);
        text.add(style::DIM, format_args!("  for {}", words::age(Some(condition.last_transition_time.0)))).end();
        text.labelled("  ", style::PLAIN, "", &condition.message);
    }
    text
}
