//! The selected object: its conditions, its Events, its neighbours and its manifest.

use ksync_api::GROUP;
use ksync_cluster::Error;
use ksync_manifest::{Object, ObjectId};
use ksync_view::{Edge, Node, ObjectGraph};
use maud::{Markup, html};

use super::application::App;
use super::causes;
use super::parts::{Icon, ago, badge, icon, object, prose};
use crate::layout::folded;
use crate::route::{AppName, LogView, Tab, key};
use crate::sources::Inspection;

const MAX_NEIGHBOURS: usize = 30;

pub(super) fn panel(
    app: &App<'_>,
    graph: &ObjectGraph,
    node: &Node,
    inspection: Result<Option<&Inspection>, &Error>,
) -> Markup {
    let (resource, id) = (&node.resource, ObjectId::from(&node.resource));
    let status = &app.state.status;
    let rooted = status.diagnosis.iter().filter(|cause| ObjectId::from(&cause.resource) == id);
    let alike = folded(graph).into_iter().find(|nodes| nodes.len() > 1 && nodes.contains(&node.id));
    html! {
        section.card.inspector id="inspector" tabindex="-1" aria-label=(resource) {
            header {
                div {
                    small { (resource.kind) @if !resource.namespace.is_empty() { " in " (resource.namespace) } }
                    h2 { (resource.name) }
                }
                a.button id="close" href=(app.name.home()) data-stay aria-keyshortcuts="Escape" { "Close" }
            }
            p {
                (badge(&node.state))
                @if id.kind.is("", "Pod") {
                    " " a href=(app.name.href(&Tab::Logs(LogView { node: key(resource), ..LogView::default() }))) { "Logs" }
                }
                @if id.kind.is(GROUP, "Application") {
                    " " a href=(AppName { namespace: id.namespace.clone(), name: id.name.clone() }.home()) { "Open it" }
                }
            }
            @if let Some(alike) = alike {
                details {
                    summary { "One of " (alike.len()) " similar Pods" }
                    ul.plain { @for pod in alike { li { (link(app, &graph.nodes[pod])) } } }
                }
            }
            @for cause in rooted { (causes::card(cause, Some(app.name), status.top_cause.is_some())) }
            @match inspection {
                Ok(Some(inspection)) => { (conditions(&inspection.object)) (events(inspection)) }
                Ok(None) => p { "The API server says that this object does not exist." },
                Err(error) => {
                    p.evidence { (error) }
                    @if error.is_forbidden() { p { (prose("Ask an administrator for `get` on it.")) } }
                }
            }
            (neighbours(app, graph, node))
            @if let Ok(Some(inspection)) = inspection { (manifest(inspection)) }
        }
    }
}

fn link(app: &App<'_>, node: &Node) -> Markup {
    html! { a href=(app.name.node(&node.resource)) data-stay { (object(&node.resource)) } }
}

fn conditions(object: &Object) -> Markup {
    let conditions = object.items("/status/conditions");
    html! {
        h3.label { "Conditions" }
        @if conditions.is_empty() { small { "It reports none." } }
        ul.entries {
            @for condition in conditions {
                @let text = |field: &str| condition[field].as_str().unwrap_or_default();
                li {
                    div {
                        b { (text("type")) } span.chip { (text("status")) } span.kind { (text("reason")) }
                        (ago(text("lastTransitionTime").parse().ok()))
                    }
                    small.message { (text("message")) }
                }
            }
        }
    }
}

fn events(inspection: &Inspection) -> Markup {
    html! {
        h3.label { "Events" }
        @match &inspection.events {
            Err(error) => {
                p.evidence { (error) }
                @if error.is_forbidden() { p { (prose("Ask an administrator for `list` on Events.")) } }
            }
            Ok(events) if events.is_empty() => small { "It has none. Kubernetes keeps them for about an hour." },
            Ok(events) => ul.entries {
                @for event in events {
                    li {
                        div {
                            @if event.is_warning { span.warn role="img" aria-label="Warning" { (icon(Icon::Warning)) } }
                            b { (event.reason) }
                            @if event.count > 1 { span.kind { (event.count) " times" } }
                            (ago(event.last_seen))
                        }
                        small.message { (event.message) }
                    }
                }
            },
        }
    }
}

fn neighbours(app: &App<'_>, graph: &ObjectGraph, node: &Node) -> Markup {
    let edges: Vec<_> = graph.edges.iter().filter(|edge| edge.from == node.id || edge.to == node.id).collect();
    html! {
        @if !edges.is_empty() {
            h3.label { "Related" }
            dl.details {
                @for edge in edges.iter().take(MAX_NEIGHBOURS) {
                    @let (forward, backward) = match edge.relation {
                        Edge::OWNS => ("Owns", "Owned by"),
                        Edge::SELECTS => ("Selects", "Selected by"),
                        Edge::MADE_BY => ("Made by", "Makes"),
                        Edge::REFERS_TO => ("Refers to", "Used by"),
                        _ => ("Needs", "Needed by"),
                    };
                    @let (verb, other) = if edge.from == node.id { (forward, edge.to) } else { (backward, edge.from) };
                    dt { (verb) }
                    dd { (link(app, &graph.nodes[other])) @if edge.optional { " (optional)" } }
                }
            }
            @if edges.len() > MAX_NEIGHBOURS { small { "and " (edges.len() - MAX_NEIGHBOURS) " more" } }
        }
    }
}

fn manifest(inspection: &Inspection) -> Markup {
    let options = serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX / 2 };
    let yaml = serde_saphyr::to_string_with_options(&inspection.object, options);
    html! {
        h3.label { "Manifest" }
        @if inspection.is_masked {
            small {
                "This Application has secrets that you cannot read, and a template may have copied them anywhere, so "
                "free text is masked."
            }
        }
        pre.manifest tabindex="0" { (yaml.unwrap_or_else(|error| error.to_string())) }
    }
}
