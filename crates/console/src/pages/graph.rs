//! A graph as SVG. Each box is a link, so that it works by keyboard and without the script.

use std::fmt::Write;

use ksync_view::{Node, ObjectGraph};
use maud::{Markup, html};

use super::parts::{Icon, counted, icon, look};
use crate::layout::{BOX_HEIGHT, BOX_WIDTH, Layout, Line, LineKind, Placed, USUAL_COLUMNS};
use crate::route::{AppName, GraphView, key};

/// How many characters fit in the two lines of a box, and in the tag of a root.
const NAME_LENGTH: usize = 21;
const CAPTION_LENGTH: usize = 26;
const TAG_LENGTH: usize = 28;

fn is_found(node: &Node, view: &GraphView) -> bool {
    let text =
        format!("{} {} {}", node.resource, node.state, node.root_of.as_deref().unwrap_or_default()).to_lowercase();
    view.search.to_lowercase().split_whitespace().all(|word| text.contains(word))
}

/// A search keeps what it finds, with the neighbours of that.
fn narrowed(graph: &ObjectGraph, view: &GraphView) -> ObjectGraph {
    let is_problem =
        |node: &Node| node.on_chain || node.root_of.is_some() || ["Degraded", "Progressing"].contains(&&*node.state);
    let found: Vec<_> = graph.nodes.iter().map(|node| is_found(node, view)).collect();
    let mut kept = found.clone();
    for edge in graph.edges.iter().filter(|edge| found[edge.from] || found[edge.to]) {
        (kept[edge.from], kept[edge.to]) = (true, true);
    }
    graph.narrowed(|node| kept[node.id] && (!view.only_problems || is_problem(node)))
}

fn tools(app: &AppName, view: &GraphView) -> Markup {
    html! {
        form id="filters" role="search" action=(app.home()) {
            label.search {
                (icon(Icon::Search))
                input id="search" type="search" name="q" value=(view.search) aria-label="Search the graph" autocomplete="off"
                    placeholder="Search kinds, names and states" aria-keyshortcuts="/";
            }
            label { input type="checkbox" name="only" value="problems" checked[view.only_problems]; " Only problems" }
            input type="hidden" name="node" value=(view.node);
            noscript { button { "Filter" } }
            @for (step, sign, title) in [("-1", "−", "Zoom out"), ("1", "+", "Zoom in")] { button type="button" data-zoom=(step) aria-label=(title) { (sign) } }
        }
    }
}

pub(super) fn figure(app: &AppName, whole: &ObjectGraph, view: &GraphView) -> Markup {
    let graph = &narrowed(whole, view);
    let (layout, selected) = (Layout::of(graph), graph.nodes.iter().find(|node| key(&node.resource) == view.node));
    let selected = selected.and_then(|node| layout.boxes.iter().find(|placed| placed.nodes.contains(&node.id)));
    let selected = selected.map(|placed| placed.nodes[0]);
    let (width, height) = (layout.width(), layout.height);
    html! {
        figure.card.graph id="graph" {
            figcaption {
                b { @if graph.nodes.len() < whole.nodes.len() { (graph.nodes.len()) " of " } (counted(whole.nodes.len(), "object")) }
                @if !graph.causes.is_empty() { span { i.chain {} "path to a root cause" } }
                span { i.owns {} "owns" }
                span { i.refers {} "refers to" }
                span { i.selects {} "selects" }
                span { (icon(Icon::Missing)) "missing" }
                span { (icon(Icon::Lock)) "unreadable" }
            }
            (tools(app, view))
            div.canvas.wide[layout.columns > USUAL_COLUMNS + 1] {
                svg width=(width) height=(height) viewBox={ "0 0 " (width) " " (height) }
                    role="group" aria-label="Objects" {
                    g {
                        @for line in &layout.lines {
                            (curve(line, selected.is_some_and(|node| line.ends.contains(&node))))
                        }
                    }
                    @for placed in &layout.boxes { (node(app, graph, view, placed, selected == Some(placed.nodes[0]))) }
                }
            }
        }
    }
}

fn curve(line: &Line, is_lit: bool) -> Markup {
    let (x, y) = line.points[0];
    let mut path = format!("M{x} {y}");
    for step in line.points.windows(2) {
        let ((left, from), (right, to)) = (step[0], step[1]);
        let middle = left.midpoint(right);
        let _ = write!(path, "C{middle} {from} {middle} {to} {right} {to}");
    }
    let class = match line.kind {
        LineKind::Chain => "chain",
        LineKind::Owns => "owns",
        LineKind::Refers => "refers",
        LineKind::Selects => "selects",
    };
    let arrow = if line.kind == LineKind::Chain { "m-8-5l7 5l-7 5" } else { "" };
    html! { path.edge.(class).lit[is_lit] d={ (path) (arrow) } {} }
}

fn node(app: &AppName, graph: &ObjectGraph, view: &GraphView, placed: &Placed, is_selected: bool) -> Markup {
    let node = &graph.nodes[placed.nodes[0]];
    let (resource, count) = (&node.resource, placed.nodes.len());
    // A root cause can be in a healthy object, such as a Secret that lacks a key.
    let (tone, shape) = match look(&node.state) {
        (_, Icon::Missing) if node.root_of.is_some() => ("bad", Icon::Missing),
        ("good", _) | (_, Icon::Question) if node.root_of.is_some() => ("bad", Icon::Warning),
        look => look,
    };
    let name = if count > 1 { counted(count, "Pod") } else { resource.name.clone() };
    let caption = match &*node.state {
        state if count > 1 => format!("all {state}"),
        "Healthy" | "Unknown" => resource.kind.clone(),
        state => format!("{} · {state}", shortened(&resource.kind, CAPTION_LENGTH - 3 - state.len())),
    };
    let root = node.root_of.as_ref().map(|reason| format!(", root cause: {reason}")).unwrap_or_default();
    let title = format!("{}, {}{root}", if count > 1 { name.clone() } else { resource.to_string() }, node.state);
    let is_absent = [Node::MISSING, Node::UNREADABLE].contains(&&*node.state);
    html! {
        a.node.(tone).chain[node.on_chain].root[node.root_of.is_some()].absent[is_absent].found[!view.search.is_empty() && is_found(node, view)] id={ "node/" (key(resource)) }
            href=(app.node(resource)) data-stay aria-current=[is_selected.then_some("true")]
            transform={ "translate(" (placed.x) " " (placed.y) ")" } {
            title { (title) }
            @if count > 1 { rect.stack x="5" y="5" width=(BOX_WIDTH) height=(BOX_HEIGHT) rx="8" {} }
            rect.box width=(BOX_WIDTH) height=(BOX_HEIGHT) rx="8" {}
            path.icon transform="translate(11 15)" d=(shape.path()) {}
            text.name x="36" y="21" { (shortened(&name, NAME_LENGTH)) }
            text.caption x="36" y="36" { (shortened(&caption, CAPTION_LENGTH)) }
            @if let Some(reason) = &node.root_of {
                @let reason = shortened(reason, TAG_LENGTH);
                @let width = reason.chars().count() * 6 + 16;
                rect.tag x=(BOX_WIDTH - 8 - width) y="-11" width=(width) height="17" rx="8.5" {}
                text.tag x=(BOX_WIDTH - 8 - width / 2) y="1" { (reason) }
            }
        }
    }
}

/// Cuts out the middle, because generated names differ at their ends.
fn shortened(text: &str, most: usize) -> String {
    let letters: Vec<char> = text.chars().collect();
    if letters.len() <= most {
        return text.to_owned();
    }
    let tail = most / 3;
    letters[..most - tail - 1].iter().chain(&['…']).chain(&letters[letters.len() - tail..]).collect()
}
