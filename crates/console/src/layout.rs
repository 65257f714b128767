//! Where the boxes and lines of a graph go.
//!
//! Lines run from left to right, and a box stands one column beyond the furthest that leads to it. Each box hangs under
//! one parent and shares a row with its first child, so the chain of the first cause is a straight line at the top.
//! A line that skips columns keeps to a row that is free there, so none passes behind a box.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use ksync_view::{Edge, Node, ObjectGraph};

pub(crate) const BOX_WIDTH: usize = 200;
pub(crate) const BOX_HEIGHT: usize = 46;
/// What fits beside the causes without scrolling.
pub(crate) const USUAL_COLUMNS: usize = 4;
const COLUMN: usize = BOX_WIDTH + 44;
const ROW: usize = BOX_HEIGHT + 20;
const LANE: usize = 14;
const MARGIN: usize = 24;

pub(crate) struct Layout {
    /// In reading order.
    pub(crate) boxes: Vec<Placed>,
    pub(crate) lines: Vec<Line>,
    pub(crate) columns: usize,
    pub(crate) height: usize,
}

pub(crate) struct Placed {
    /// One node, or several similar Pods.
    pub(crate) nodes: Vec<usize>,
    pub(crate) x: usize,
    pub(crate) y: usize,
}

pub(crate) struct Line {
    /// The first nodes of the two boxes.
    pub(crate) ends: [usize; 2],
    pub(crate) points: Vec<(usize, usize)>,
    pub(crate) kind: LineKind,
}

/// Weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum LineKind {
    Selects,
    Refers,
    Owns,
    Chain,
}

#[derive(Clone, Default)]
struct Slot {
    nodes: Vec<usize>,
    below: BTreeMap<usize, LineKind>,
    above: BTreeMap<usize, LineKind>,
    column: usize,
    y: Option<usize>,
    /// Where its lines to other parents' children run.
    lane: usize,
}

/// The most important slots come first.
struct Plot {
    slots: Vec<Slot>,
    order: Vec<usize>,
    bottom: usize,
}

impl Layout {
    pub(crate) fn of(graph: &ObjectGraph) -> Self {
        let mut plot = Plot::new(graph);
        let columns = plot.slots.iter().map(|slot| slot.column + 1).fold(USUAL_COLUMNS, usize::max);
        let is_loose = |slot: &Slot| {
            slot.above.is_empty() && slot.below.is_empty() && graph.nodes[slot.nodes[0]].root_of.is_none()
        };
        let tops = (0..plot.slots.len()).filter(|&slot| plot.slots[slot].above.is_empty());
        let (loose, tops): (Vec<_>, Vec<_>) = tops.partition(|&slot| is_loose(&plot.slots[slot]));
        tops.into_iter().for_each(|top| plot.place_tree(top));
        for row in loose.chunks(USUAL_COLUMNS) {
            for (column, &slot) in row.iter().enumerate() {
                (plot.slots[slot].column, plot.slots[slot].y) = (column, Some(plot.bottom));
                plot.order.push(slot);
            }
            plot.bottom += ROW;
        }
        let placed = |slot: &Slot| Placed { nodes: slot.nodes.clone(), x: left(slot.column), y: slot.y.unwrap_or(0) };
        let boxes = plot.order.iter().map(|&slot| placed(&plot.slots[slot])).collect();
        Self { boxes, lines: plot.lines(), columns, height: plot.bottom }
    }

    pub(crate) fn width(&self) -> usize {
        left(self.columns - 1) + BOX_WIDTH + MARGIN
    }
}

fn left(column: usize) -> usize {
    MARGIN + column * COLUMN
}

/// The nodes, with Pods together that have the same state and the same neighbours.
pub(crate) fn folded(graph: &ObjectGraph) -> Vec<Vec<usize>> {
    let mut neighbours = vec![BTreeSet::new(); graph.nodes.len()];
    for edge in &graph.edges {
        neighbours[edge.from].insert(edge.to);
        neighbours[edge.to].insert(edge.from);
    }
    let mut alike: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for node in &graph.nodes {
        let own = (!node.is_plain_pod()).then_some(node.id);
        alike.entry((own, &node.state, &neighbours[node.id])).or_default().push(node.id);
    }
    let size = |nodes: &[usize]| if nodes.len() > Node::FOLD_ABOVE { nodes.len() } else { 1 };
    alike.values().flat_map(|nodes| nodes.chunks(size(nodes))).map(<[usize]>::to_vec).collect()
}

impl Plot {
    fn new(graph: &ObjectGraph) -> Self {
        let chain = |links: &[_]| links.iter().filter_map(|link| Some(graph.find(link)?.id)).collect::<Vec<_>>();
        let chains: Vec<_> = graph.causes.iter().map(|cause| chain(&cause.chain)).collect();
        let mut groups = folded(graph);
        groups.sort_by_cached_key(|nodes| {
            let node = &graph.nodes[nodes[0]];
            let cause = chains.iter().position(|chain| chain.contains(&node.id)).unwrap_or(usize::MAX);
            (cause, node.remark().is_empty(), node.id)
        });
        let mut slot_of = vec![0; graph.nodes.len()];
        for (slot, nodes) in groups.iter().enumerate() {
            nodes.iter().for_each(|&node| slot_of[node] = slot);
        }
        let slots = groups.into_iter().map(|nodes| Slot { nodes, ..Slot::default() }).collect();
        let mut plot = Self { slots, order: Vec::new(), bottom: MARGIN + 4 };
        let mut kinds: Vec<_> = graph.edges.iter().filter_map(|edge| Some((line_kind(edge, &chains)?, edge))).collect();
        kinds.sort_by_key(|(kind, _)| Reverse(*kind));
        for (kind, edge) in kinds {
            plot.join(slot_of[edge.from], slot_of[edge.to], kind);
        }
        plot
    }

    /// A line that would close a cycle is left out.
    fn join(&mut self, from: usize, to: usize, kind: LineKind) {
        let (mut seen, mut open) = (BTreeSet::from([to]), vec![to]);
        while let Some(slot) = open.pop() {
            open.extend(self.slots[slot].below.keys().filter(|&&next| seen.insert(next)));
        }
        if seen.contains(&from) {
            return;
        }
        self.slots[from].below.entry(to).or_insert(kind);
        self.slots[to].above.entry(from).or_insert(kind);
        let mut pushed = vec![(to, self.slots[from].column + 1)];
        while let Some((slot, column)) = pushed.pop() {
            if self.slots[slot].column < column {
                self.slots[slot].column = column;
                pushed.extend(self.slots[slot].below.keys().map(|&next| (next, column + 1)));
            }
        }
    }

    fn parent(&self, slot: usize) -> Option<usize> {
        let best = self.slots[slot].above.iter().max_by_key(|&(&parent, &kind)| (kind, Reverse(parent)));
        best.map(|(&parent, _)| parent)
    }

    /// Places a tree, and then those of the Services that select its Pods.
    fn place_tree(&mut self, top: usize) {
        if self.slots[top].y.is_some() {
            return;
        }
        let first = self.order.len();
        self.place(top);
        let kinds = self.order[first..].iter().flat_map(|&slot| &self.slots[slot].above);
        let services = kinds.filter(|(_, kind)| **kind == LineKind::Selects).map(|(&service, _)| service);
        let top_of = |slot| std::iter::successors(Some(slot), |&slot| self.parent(slot)).last();
        for top in services.filter_map(top_of).collect::<BTreeSet<_>>() {
            self.place_tree(top);
        }
    }

    fn place(&mut self, slot: usize) {
        let y = self.bottom;
        self.order.push(slot);
        (self.slots[slot].y, self.slots[slot].lane) = (Some(y), y + BOX_HEIGHT / 2);
        let (mut children, others): (Vec<usize>, Vec<usize>) =
            self.slots[slot].below.keys().partition(|&&next| self.parent(next) == Some(slot));
        if children.is_empty() {
            self.bottom += ROW;
            return;
        }
        children.sort_by_key(|child| Reverse(self.slots[slot].below[child]));
        children.into_iter().for_each(|child| self.place(child));
        if others.iter().any(|&other| self.slots[other].column > self.slots[slot].column + 1) {
            self.slots[slot].lane = self.bottom - LANE / 2;
            self.bottom += LANE;
        }
    }

    /// The strongest come last, to be drawn on top.
    fn lines(&self) -> Vec<Line> {
        let middle = |slot: &Slot| slot.y.unwrap_or(0) + BOX_HEIGHT / 2;
        let mut lines = Vec::new();
        for (index, from) in self.slots.iter().enumerate() {
            for (&next, &kind) in &from.below {
                let to = &self.slots[next];
                let mut points = vec![(left(from.column) + BOX_WIDTH, middle(from))];
                if to.column > from.column + 1 {
                    let lane = if self.parent(next) == Some(index) { middle(to) } else { from.lane };
                    points.extend([(left(from.column + 1), lane), (left(to.column - 1) + BOX_WIDTH, lane)]);
                }
                points.push((left(to.column), middle(to)));
                lines.push(Line { ends: [from.nodes[0], to.nodes[0]], points, kind });
            }
        }
        lines.sort_by_key(|line| line.kind);
        lines
    }
}

/// `None` for a short cut along a chain, such as from a Deployment to the Secret that its Pod lacks.
fn line_kind(edge: &Edge, chains: &[Vec<usize>]) -> Option<LineKind> {
    let steps = chains.iter().filter_map(|chain| {
        let place = |node| chain.iter().position(|&link| link == node);
        place(edge.to)?.checked_sub(place(edge.from)?)
    });
    match (steps.min(), edge.relation) {
        (Some(1), _) => Some(LineKind::Chain),
        (Some(_), _) => None,
        (None, Edge::OWNS) => Some(LineKind::Owns),
        (None, Edge::SELECTS) => Some(LineKind::Selects),
        (None, _) => Some(LineKind::Refers),
    }
}

#[cfg(test)]
mod tests {
    use ksync_api::{Cause, ResourceRef};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn graph(kinds: &[&str], edges: &[(usize, usize, &'static str)], chain: &[usize]) -> ObjectGraph {
        let resource = |id: usize| ResourceRef { kind: kinds[id].into(), name: id.to_string(), ..Default::default() };
        let node = |id| Node { id, resource: resource(id), state: "Healthy".into(), ..Node::default() };
        let edge = |&(from, to, relation)| Edge { from, to, relation, field: String::new(), optional: false };
        let cause = chain.last().map(|&root| Cause {
            resource: resource(root),
            chain: chain.iter().map(|&id| resource(id)).collect(),
            ..Cause::default()
        });
        let (nodes, edges) = ((0..kinds.len()).map(node).collect(), edges.iter().map(edge).collect());
        ObjectGraph { nodes, edges, ..ObjectGraph::default() }.explained_by(cause.as_slice())
    }

    #[test]
    fn the_chain_is_the_top_row_and_the_other_pods_are_one_box() {
        let kinds = ["ConfigMap", "Deployment", "ReplicaSet", "Secret", "Pod", "Pod", "Pod", "Pod", "Pod"];
        let mut edges = vec![(1, 0, Edge::REFERS_TO), (1, 2, Edge::OWNS), (1, 3, Edge::REFERS_TO)];
        edges.extend((4..9).map(|pod| (2, pod, Edge::OWNS)));
        let layout = Layout::of(&graph(&kinds, &edges, &[1, 2, 6, 3]));
        let top_row = layout.boxes.iter().filter(|placed| placed.y == layout.boxes[0].y);
        assert_eq!(top_row.map(|placed| placed.nodes[0]).collect::<Vec<_>>(), [1, 2, 6, 3]);
        assert!(layout.boxes.iter().any(|placed| placed.nodes == [4, 5, 7, 8]));
        assert!(layout.lines.iter().all(|line| line.ends != [1, 3]));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_graph_has_each_node_once_and_nothing_on_top_of_a_box(
            edges in prop::collection::vec(
                (0..16usize, 0..16usize, prop::sample::select(vec![Edge::OWNS, Edge::SELECTS, Edge::REFERS_TO])),
                0..30,
            ),
            chain in prop::collection::vec(0..16usize, 0..5),
        ) {
            let layout = Layout::of(&graph(&["Pod"; 16], &edges, &chain));
            let mut nodes: Vec<_> = layout.boxes.iter().flat_map(|placed| placed.nodes.clone()).collect();
            nodes.sort_unstable();
            prop_assert_eq!(nodes, (0..16).collect::<Vec<_>>());
            for (index, one) in layout.boxes.iter().enumerate() {
                prop_assert!(one.x + BOX_WIDTH < layout.width() && one.y + BOX_HEIGHT < layout.height);
                for other in &layout.boxes[..index] {
                    prop_assert!(one.x.abs_diff(other.x) > BOX_WIDTH || one.y.abs_diff(other.y) > BOX_HEIGHT);
                }
                for step in layout.lines.iter().flat_map(|line| line.points.windows(2)) {
                    let ((left, a), (right, b)) = (step[0], step[1]);
                    let is_beside = right <= one.x || left >= one.x + BOX_WIDTH;
                    prop_assert!(left < right && (is_beside || a.max(b) < one.y || a.min(b) > one.y + BOX_HEIGHT));
                }
            }
        }
    }
}
