//! Label selectors.

use std::fmt;

use serde_json::Value;

use crate::json::Json;

/// A label selector. An empty one selects everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Labels(Vec<Requirement>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Requirement {
    key: String,
    negated: bool,
    /// Empty for a test of the key alone.
    values: Vec<String>,
}

impl Labels {
    /// From a plain map, as a Service has.
    pub(crate) fn from_map(map: &Value) -> Self {
        let equals = |(key, value): (&str, &Value)| Requirement {
            key: key.to_owned(),
            negated: false,
            values: vec![value.text().to_owned()],
        };
        Self(map.entries().map(equals).collect())
    }

    /// From `matchLabels` and `matchExpressions`.
    pub(crate) fn from_selector(selector: &Value) -> Self {
        let mut labels = Self::from_map(&selector["matchLabels"]);
        labels.0.extend(selector["matchExpressions"].list().iter().map(|expression| Requirement {
            key: expression["key"].text().to_owned(),
            negated: matches!(expression["operator"].text(), "NotIn" | "DoesNotExist"),
            values: expression["values"].list().iter().map(|value| value.text().to_owned()).collect(),
        }));
        labels
    }

    /// For a selector that is used once. Most pairs fail at a plain label, before anything is copied.
    pub(crate) fn selector_matches(selector: &Value, labels: &Value) -> bool {
        selector["matchLabels"].entries().all(|(key, value)| labels[key].as_str() == Some(value.text()))
            && Self::from_selector(selector).matches(labels)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn matches(&self, labels: &Value) -> bool {
        self.0.iter().all(|Requirement { key, negated, values }| {
            let found = labels[key].as_str().is_some_and(|own| values.is_empty() || values.iter().any(|v| v == own));
            found != *negated
        })
    }
}

/// As `kubectl get --selector` takes it.
impl fmt::Display for Labels {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = self.0.iter().map(|Requirement { key, negated, values }| match (negated, values.as_slice()) {
            (false, []) => key.clone(),
            (true, []) => format!("!{key}"),
            (false, [value]) => format!("{key}={value}"),
            (false, _) => format!("{key} in ({})", values.join(",")),
            (true, _) => format!("{key} notin ({})", values.join(",")),
        });
        formatter.write_str(&parts.collect::<Vec<_>>().join(","))
    }
}
