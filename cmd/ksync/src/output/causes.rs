//! Root causes as trees.

use std::io::IsTerminal;

use ksync_api::Cause;
use ksync_diagnosis::HiddenRead;

use super::{Text, blame, style};

/// Where long messages are broken on a terminal. Piped, they stay whole for grep.
const WIDTH: usize = 100;

/// Each cause as its chain from the managed object down to the root, with the evidence, the field, the hint and the origin.
pub(crate) fn trees(causes: &[Cause]) -> Text {
    let mut text = Text::new();
    for (index, cause) in causes.iter().enumerate() {
        if index > 0 {
            text.end();
        }
        tree(&mut text, cause, false);
    }
    text
}

/// The reads that were refused.
pub(crate) fn not_visible<'a>(reads: impl IntoIterator<Item = &'a HiddenRead>) -> Text {
    const SHOWN: usize = 5;
    let reads: Vec<_> = reads.into_iter().map(HiddenRead::to_string).collect();
    let mut lines = reads[..reads.len().min(SHOWN)].join("\n");
    if reads.len() > SHOWN {
        lines = format!("{lines}\nand {} more; -o json has them all", reads.len() - SHOWN);
    }
    let mut text = Text::new();
    text.labelled("", style::WARNING, "not visible: ", lines);
    text
}

/// Adds one cause, and returns the indent of its details.
pub(crate) fn tree(text: &mut Text, cause: &Cause, names_namespace: bool) -> String {
    let chain = if cause.chain.is_empty() { std::slice::from_ref(&cause.resource) } else { &cause.chain };
    let home = chain.first().map_or("", |top| &top.namespace);
    let mut indent = String::new();
    for (depth, link) in chain.iter().enumerate() {
        if depth > 0 {
            text.plain(&indent).add(style::DIM, "└─ ");
            indent.push_str("   ");
        }
        let is_root = depth + 1 == chain.len();
        text.add(if is_root { style::STRONG } else { style::PLAIN }, link);
        if !link.namespace.is_empty() && (link.namespace != home || names_namespace && depth == 0) {
            text.add(style::DIM, format_args!(" in {}", link.namespace));
        }
        if is_root {
            text.plain("  ").add(style::BAD, &cause.reason);
        }
        text.end();
    }
    indent.push_str("  ");
    let field = cause.describe_field();
    let details =
        [(style::PLAIN, "", &cause.message), (style::DIM, "field: ", &field), (style::HINT, "hint:  ", &cause.hint)];
    for (style, label, body) in details.into_iter().filter(|(.., body)| !body.is_empty()) {
        text.labelled(&indent, style, label, wrapped(body, WIDTH.saturating_sub(indent.len() + label.len())));
    }
    cause.origin.iter().for_each(|origin| blame::origin(text, &indent, origin));
    indent
}

/// Breaks lines between words, but never inside a command in backticks, so that it can be copied.
fn wrapped(body: &str, width: usize) -> String {
    if !std::io::stdout().is_terminal() {
        return body.to_owned();
    }
    let mut in_command = false;
    let words = body.split(|letter| {
        in_command ^= letter == '`';
        letter == ' ' && !in_command
    });
    let mut lines: Vec<String> = Vec::new();
    for word in words {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < width => line.extend([" ", word]),
            _ => lines.push(word.to_owned()),
        }
    }
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use ksync_api::ResourceRef;

    use super::*;

    #[test]
    fn a_chain_is_a_tree_with_the_details_under_its_root() {
        let link = |kind: &str, name: &str| ResourceRef { kind: kind.into(), name: name.into(), ..Default::default() };
        let cause = Cause {
            reason: "MissingSecret".into(),
            message: "it does not exist".into(),
            chain: vec![link("Deployment", "api"), link("Pod", "api-1"), link("Secret", "db")],
            field: "envFrom".into(),
            hint: "create it".into(),
            ..Cause::default()
        };
        let expected = "\
Deployment/api
└─ Pod/api-1
   └─ Secret/db  MissingSecret
        it does not exist
        field: envFrom
        hint:  create it
";
        assert_eq!(trees(&[cause]).to_plain(), expected);
    }
}
