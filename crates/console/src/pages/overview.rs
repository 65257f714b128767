//! An Application's graph, with its causes or the selected object beside it.

use ksync_api::Condition;
use ksync_client::NextStep;
use ksync_cluster::Result;
use ksync_view::status::command_for;
use ksync_view::{Node, ObjectGraph};
use maud::{Markup, html};

use super::application::App;
use super::parts::{Icon, command, empty, notice, prose};
use super::{causes, graph, inspector, problems};
use crate::Console;
use crate::feed::Reader;
use crate::route::{AppName, GraphView, Tab, key};
use crate::secrecy::SecretSources;
use crate::sources::{GraphOf, InspectionOf};

pub(super) async fn tab(console: &Console, reader: &mut Reader, app: &App<'_>, view: &GraphView) -> Result<Markup> {
    let selection = &*view.node;
    let graph = match reader.read(&console.feeds, GraphOf(app.name.clone())).await {
        Ok(graph) => graph,
        Err(error) if error.is_outage() => return Err(error),
        Err(error) => return Ok(split(problems::explained(console, &error), findings(app, None))),
    };
    let selected = graph.nodes.iter().find(|node| !selection.is_empty() && key(&node.resource) == selection);
    let side = match selected {
        Some(node) if node.state == Node::MISSING => inspector::panel(app, &graph, node, Ok(None)),
        Some(node) => {
            let secrets = SecretSources::of(&app.state.application, app.history, &graph);
            match reader
                .read(
                    &console.feeds,
                    InspectionOf { app: AppName::of(&app.state.application), id: (&node.resource).into(), secrets },
                )
                .await
            {
                Ok(inspection) => inspector::panel(app, &graph, node, Ok(inspection.as_ref().as_ref())),
                Err(error) if error.is_outage() => return Err(error),
                Err(error) => inspector::panel(app, &graph, node, Err(&error)),
            }
        }
        None if selection.is_empty() => findings(app, Some(&graph)),
        None => html! {
            (notice("Unknown", "That object is gone", html! {
                p { (selection) " is not in the graph any more." }
                a.button id="close" href=(app.name.home()) data-stay aria-keyshortcuts="Escape" { "Close" }
            }))
            (findings(app, Some(&graph)))
        },
    };
    Ok(split(drawing(app, &graph, view), side))
}

fn split(drawing: Markup, side: Markup) -> Markup {
    // The side comes first, so that the keyboard reaches it without passing every node.
    html! { div.split { aside id="side" { (side) } div id="drawing" { (drawing) } } }
}

fn drawing(app: &App<'_>, graph: &ObjectGraph, view: &GraphView) -> Markup {
    html! {
        @if !graph.not_visible.is_empty() {
            (notice("Unreadable", "Part of the graph is hidden from you", html! {
                ul { @for read in &graph.not_visible { li { (read) } } }
                p { "The console uses your permissions. Ask an administrator for read access to these." }
            }))
        }
        @if !graph.nodes.is_empty() {
            (graph::figure(app.name, graph, view))
        } @else if graph.not_visible.is_empty() {
            (empty(Icon::Search, "Nothing is deployed yet", html! {
                p {
                    "Objects appear here when "
                    a href=(app.name.href(&Tab::Plan(String::new()))) { "the plan" } " is applied."
                }
            }))
        }
    }
}

fn findings(app: &App<'_>, graph: Option<&ObjectGraph>) -> Markup {
    let is_broken = graph.iter().flat_map(|graph| &graph.nodes).any(|node| node.is_subject && node.state == "Degraded");
    let is_in_doubt = is_broken || !app.is_watched || app.state.git_outage().is_some();
    let (state, status) = (app.state, &app.state.status);
    let ready = Condition::find(&status.conditions, Condition::READY);
    let failure = state
        .failure()
        .filter(|_| state.unread_git().is_none() && (state.stalled().is_some() || status.top_cause.is_some()));
    let is_waiting = state.awaiting_approval().is_some();
    let plan = app.name.href(&Tab::Plan(String::new()));
    html! {
        @if !state.is_current() {
            (notice("Unknown", "The controller has not seen this spec yet", html! {
                p { (prose("If this does not change, check that `ksync controller` is running.")) }
            }))
        }
        @if let Some(failure) = &failure {
            (notice("Failed", &failure.reason, html! { p.message { (prose(&failure.message)) } }))
        } @else if let Some(ready) = ready.filter(|_| status.diagnosis.is_empty() && !is_waiting && state.unread_git().is_none()) {
            @if ready.is_true() && is_in_doubt {
                (notice("Unknown", "Its state is not known", html! {
                    p { "It was Healthy when the controller last compared it with git. The graph shows the cluster as it is now." }
                }))
            } @else if ready.is_true() {
                (notice("Healthy", "Nothing is wrong", html! {
                    p { "The cluster matches git, and all objects are healthy. Select an object for details." }
                }))
            } @else {
                (notice(&ready.reason, &ready.reason, html! { p.message { (prose(&ready.message)) } }))
            }
        }
        @for note in [Condition::WATCHING, Condition::FLAPPING].iter().flat_map(|kind| Condition::find(&status.conditions, kind)) {
            (notice("Drifted", &note.reason, html! { p.message { (prose(&note.message)) } }))
        }
        @match state.next_step() {
            Some(NextStep::Approve | NextStep::ReadBlockedPlan | NextStep::ReadDrift) => {
                @let title = if is_waiting { "A plan waits for approval" } else { "The plan has the details" };
                (notice("AwaitingApproval", title, html! { p { a href=(plan) { "Read the plan" } } }))
            }
            Some(step) => {
                @let (verb, purpose) = command_for(step);
                div.card.next { p { "This " (purpose) ":" } (command(&app.command(verb, &[]))) }
            }
            None => {}
        }
        @for cause in &status.diagnosis { (causes::card(cause, Some(app.name), status.top_cause.is_some())) }
    }
}
