//! A graph as an indented tree.

use std::collections::{BTreeMap, BTreeSet};

use super::{Edge, Node, ObjectGraph};
use crate::output::{Text, style};

struct Tree<'a> {
    graph: &'a ObjectGraph,
    below: BTreeMap<usize, Vec<&'a Edge>>,
    drawn: BTreeSet<usize>,
    text: Text,
}

pub(super) fn draw(graph: &ObjectGraph) -> Text {
    let mut tree = Tree { graph, below: BTreeMap::new(), drawn: BTreeSet::new(), text: Text::new() };
    graph.edges.iter().for_each(|edge| tree.below.entry(edge.from).or_default().push(edge));
    let targets: BTreeSet<usize> = graph.edges.iter().map(|edge| edge.to).collect();
    let mut tops: Vec<&Node> = graph.nodes.iter().filter(|node| node.is_subject).collect();
    // What nothing leads to goes first. The rest is drawn under those, unless it is in a cycle.
    tops.sort_by_key(|node| targets.contains(&node.id));
    let spans_namespaces =
        tops.iter().map(|node| &node.resource.namespace).filter(|name| !name.is_empty()).collect::<BTreeSet<_>>().len()
            > 1;
    for top in tops {
        if !tree.drawn.contains(&top.id) {
            tree.line(top, if spans_namespaces { "" } else { &top.resource.namespace }, "", "");
        }
    }
    tree.text
}

impl Tree<'_> {
    fn line(&mut self, node: &Node, home: &str, note: &str, indent: &str) {
        self.text.add(if node.on_chain { style::STRONG } else { style::PLAIN }, &node.resource);
        let namespace = &node.resource.namespace;
        if !namespace.is_empty() && namespace != home {
            self.text.add(style::DIM, format_args!(" in {namespace}"));
        }
        if !node.remark().is_empty() {
            let is_bad = node.root_of.is_some() || node.state == "Degraded";
            self.text.plain("  ").add(if is_bad { style::BAD } else { style::WARNING }, node.remark());
        }
        let edges = self.below.get(&node.id).cloned().unwrap_or_default();
        let is_repeat = !self.drawn.insert(node.id) && !edges.is_empty();
        for note in [note, if is_repeat { "see above" } else { "" }].into_iter().filter(|note| !note.is_empty()) {
            self.text.add(style::DIM, format_args!("  ({note})"));
        }
        self.text.end();
        let rows = if is_repeat { Vec::new() } else { self.folded(&edges) };
        for (index, (child, note)) in rows.iter().enumerate() {
            let (branch, bar) = if index + 1 == rows.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            self.text.add(style::DIM, format_args!("{indent}{branch}"));
            self.line(&self.graph.nodes[*child], namespace, note, &format!("{indent}{bar}"));
        }
    }

    /// The children to draw, each with a note.
    fn folded(&self, edges: &[&Edge]) -> Vec<(usize, String)> {
        let likeness = |edge: &Edge| {
            let node = &self.graph.nodes[edge.to];
            let is_plain_pod = node.is_plain_pod() && !self.below.contains_key(&node.id);
            is_plain_pod.then_some(&node.state)
        };
        let mut counts = BTreeMap::new();
        edges.iter().filter_map(|edge| likeness(edge)).for_each(|state| *counts.entry(state).or_insert(0) += 1);
        let mut folded = BTreeSet::new();
        let rows = edges.iter().filter_map(|edge| match likeness(edge).map(|state| (state, counts[state])) {
            Some((state, count)) if count > Node::FOLD_ABOVE => {
                folded.insert(state).then(|| (edge.to, format!("and {} more like it", count - 1)))
            }
            _ if edge.relation == Edge::CALLS => Some((edge.to, "called".to_owned())),
            _ => Some((edge.to, if edge.optional { "optional" } else { "" }.to_owned())),
        });
        rows.collect()
    }
}
