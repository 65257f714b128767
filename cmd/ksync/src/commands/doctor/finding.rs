//! The result of one check.

use std::fmt::Display;

use ksync_cluster::Error;
use serde::Serialize;

use crate::output::{Text, style};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Verdict {
    Ok,
    Warning,
    Failed,
    Unchecked,
}

#[derive(Debug, Serialize)]
pub(super) struct Finding {
    check: &'static str,
    pub(super) verdict: Verdict,
    message: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    fix: String,
}

impl Finding {
    pub(super) fn new(check: &'static str, verdict: Verdict, message: impl Display, fix: impl Display) -> Self {
        Self { check, verdict, message: message.to_string(), fix: fix.to_string() }
    }

    pub(super) fn ok(check: &'static str, message: impl Display) -> Self {
        Self::new(check, Verdict::Ok, message, "")
    }

    pub(super) fn warning(check: &'static str, message: impl Display, fix: impl Display) -> Self {
        Self::new(check, Verdict::Warning, message, fix)
    }

    pub(super) fn failed(check: &'static str, message: impl Display, fix: impl Display) -> Self {
        Self::new(check, Verdict::Failed, message, fix)
    }

    /// A check whose own request was refused, or got no answer.
    pub(super) fn unchecked(check: &'static str, error: &Error) -> Self {
        let message = error.to_string();
        match message.split_once("\" cannot ").filter(|_| error.is_forbidden()) {
            Some((_, request)) => Self::new(check, Verdict::Unchecked, format!("you may not {request}"), ""),
            None => Self::new(check, Verdict::Unchecked, message, ""),
        }
    }
}

pub(super) fn report(findings: &[Finding]) -> Text {
    let mut text = Text::new();
    for Finding { check, verdict, message, fix } in findings {
        let (style, word) = match verdict {
            Verdict::Ok => (style::GOOD, "ok"),
            Verdict::Warning => (style::WARNING, "warning"),
            Verdict::Failed => (style::BAD, "FAILED"),
            Verdict::Unchecked => (style::DIM, "unchecked"),
        };
        let label = format!("{word:<11}{check:<18}");
        text.labelled("", style, &label, message);
        if !fix.is_empty() {
            text.labelled(&" ".repeat(label.len()), style::HINT, "fix: ", fix);
        }
    }
    text
}
