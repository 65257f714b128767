//! A graph in the languages of Graphviz and Mermaid.

use std::fmt::Write;

use super::{Edge, Node, ObjectGraph};

pub(super) fn dot(graph: &ObjectGraph) -> String {
    let mut text = "digraph ksync {\n  rankdir=LR;\n  node [shape=box, style=rounded];\n".to_owned();
    for node in &graph.nodes {
        let style = match (&node.root_of, node.on_chain) {
            (Some(_), _) => ", color=red, penwidth=3",
            (None, true) => ", color=red",
            _ => "",
        };
        let _ = writeln!(text, "  n{} [label=\"{}\"{style}];", node.id, label(node, "\\n"));
    }
    for edge in &graph.edges {
        let style = if edge.relation == Edge::OWNS { "" } else { " [style=dashed]" };
        let _ = writeln!(text, "  n{} -> n{}{style};", edge.from, edge.to);
    }
    text + "}\n"
}

pub(super) fn mermaid(graph: &ObjectGraph) -> String {
    let mut text = "flowchart LR\n".to_owned();
    for node in &graph.nodes {
        let class = match (&node.root_of, node.on_chain) {
            (Some(_), _) => ":::cause",
            (None, true) => ":::chain",
            _ => "",
        };
        let _ = writeln!(text, "  n{}[\"{}\"]{class}", node.id, label(node, "<br/>"));
    }
    for edge in &graph.edges {
        let _ = writeln!(
            text,
            "  n{} {} n{}",
            edge.from,
            if edge.relation == Edge::OWNS { "-->" } else { "-.->" },
            edge.to
        );
    }
    text + "  classDef cause stroke:#d00,stroke-width:4px\n  classDef chain stroke:#d00\n"
}

/// A reference can name anything at all, so only the characters of valid names get through.
fn label(node: &Node, line_break: &str) -> String {
    let safe = |text: &str| -> String {
        text.chars()
            .map(|letter| if letter.is_ascii_alphanumeric() || "-./:_@".contains(letter) { letter } else { '?' })
            .collect()
    };
    let name = safe(&node.resource.to_string());
    if node.remark().is_empty() { name } else { format!("{name}{line_break}{}", safe(node.remark())) }
}
