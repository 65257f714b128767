//! The log of one of an Application's Pods.

use ksync_cluster::Result;
use ksync_manifest::{Object, ObjectId};
use maud::{Markup, html};

use super::application::App;
use super::parts::{Icon, empty, object, prose};
use crate::Console;
use crate::feed::Reader;
use crate::route::{LogView, Tab, key};
use crate::secrecy::SecretSources;
use crate::sources::{GraphOf, InspectionOf, LogsOf, SecrecyOf};

fn containers(pod: &Object) -> Vec<&str> {
    let all = ["/spec/containers", "/spec/initContainers"].into_iter().flat_map(|list| pod.items(list));
    all.filter_map(|container| container["name"].as_str()).collect()
}

pub(super) async fn tab(console: &Console, reader: &mut Reader, app: &App<'_>, view: &LogView) -> Result<Markup> {
    let graph = reader.read(&console.feeds, GraphOf(app.name.clone())).await?;
    let (title, advice) = if graph.not_visible.is_empty() {
        ("That Pod is gone", "")
    } else {
        (
            "That Pod is not among what you may read",
            "You need `list` on the Application's workloads and Pods, and `get` on `pods/log`.",
        )
    };
    let gone = || {
        empty(Icon::Search, title, html! { p { (prose(advice)) } p { a href=(app.name.home()) { "See the graph" } } })
    };
    let Some(node) = graph.nodes.iter().find(|node| node.resource.kind == "Pod" && key(&node.resource) == view.node)
    else {
        return Ok(gone());
    };
    let (id, secrets) =
        (ObjectId::from(&node.resource), SecretSources::of(&app.state.application, app.history, &graph));
    let pod = reader
        .read(&console.feeds, InspectionOf { app: app.name.clone(), id: id.clone(), secrets: secrets.clone() })
        .await?;
    let Some(pod) = &*pod else { return Ok(gone()) };
    let names = containers(&pod.object);
    let failing = app.state.status.diagnosis.iter().filter_map(|cause| cause.container.as_deref());
    let container = [&*view.container]
        .into_iter()
        .chain(failing)
        .chain(names.iter().copied())
        .find(|name| names.contains(name))
        .unwrap_or_default();
    let secrecy = reader.read(&console.feeds, SecrecyOf(app.name.clone(), secrets)).await?;
    let log = reader
        .read(
            &console.feeds,
            LogsOf { app: app.name.clone(), pod: id, container: container.to_owned(), is_previous: view.is_previous },
        )
        .await;
    let link = |title: &str, container_there: &str, is_previous: bool| {
        let href = app.name.href(&Tab::Logs(LogView {
            node: view.node.clone(),
            container: container_there.to_owned(),
            is_previous,
        }));
        html! { a.button href=(href) aria-current=[((container_there, is_previous) == (container, view.is_previous)).then_some("true")] { (title) } }
    };
    Ok(html! {
        div.heading { h2 { a href=(app.name.node(&node.resource)) { (object(&node.resource)) } } p { "The last " (LogsOf::LINES) " lines" } }
        nav.inline aria-label="Containers" {
            @for name in &names { (link(name, name, false)) }
            (link(&format!("Previous run of {container}"), container, true))
        }
        @match &log {
            Ok(text) if text.is_empty() => p.evidence { "It has written nothing." },
            Ok(text) => div.card id="log" tabindex="0" { pre { (secrecy.redact(&text.replace("\r\n", "\n"))) } },
            Err(error) => p.evidence {
                (error) @if error.is_forbidden() { ". " (prose("Ask an administrator for `get` on `pods/log`.")) }
            },
        }
    })
}
