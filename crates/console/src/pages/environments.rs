//! One app across its environments.

use std::collections::BTreeSet;

use ksync_api::{Application, History, keys};
use ksync_cluster::Result;
use ksync_view::environments::{Environment, LABEL, compare, related};
use kube::ResourceExt;
use maud::{Markup, html};

use super::application::App;
use super::parts::{Icon, badge, commit, empty, prose};
use super::table::table;
use crate::feed::Reader;
use crate::route::{AppName, Tab};
use crate::sources::DetailOf;
use crate::{Console, scope};

const MOST: usize = 30;

pub(super) async fn tab(console: &Console, reader: &mut Reader, app: &App<'_>) -> Result<Markup> {
    let (labels, all) = (
        app.state.application.labels(),
        scope::list::<Application>(console, reader, &app.name.namespace).await?.objects,
    );
    let name = labels.get(LABEL).or(labels.get(keys::APPLICATION_SET)).unwrap_or(&app.name.name);
    let earlier: BTreeSet<_> =
        all.iter().flat_map(|one| &one.spec.promotion).flat_map(|own| &own.after).map(|one| &one.name).collect();
    // Only these are worth a copy.
    let may_be_related = |one: &Application| {
        one.spec.promotion.is_some()
            || one.metadata.name.iter().any(|own| own == name || earlier.contains(own))
            || one.labels().values().any(|value| value == name)
    };
    let found =
        related(name, all.iter().filter(|one| may_be_related(one)).map(|one| Application::clone(one)).collect());
    if found.len() < 2 {
        let advice = format!(
            "Applications appear here if they have its name, its set or its label `{LABEL}`, or if `promotion` links them."
        );
        return Ok(empty(Icon::Search, "It has no other environments", html! { p { (prose(&advice)) } }));
    }
    let (more, mut known) = (found.len().saturating_sub(MOST), Vec::new());
    for application in found.into_iter().take(MOST) {
        let detail = reader.read(&console.feeds, DetailOf(AppName::of(&application))).await.ok();
        let history = detail.and_then(|detail| detail.as_ref().as_ref()?.history.as_ref().ok().cloned());
        let history = history.unwrap_or_else(|| History::of(&application, Vec::new()));
        known.push((application, history));
    }
    let row = |one: Environment| {
        let own = AppName { namespace: one.namespace.clone(), name: one.name.clone() };
        [
            html! { a href=(own.href(&Tab::Plan(String::new()))) { (one.name) } small { (one.namespace) @if let Some(cluster) = &one.cluster { " on " (cluster) } } },
            badge(one.health),
            badge(one.sync),
            html! { (commit(one.commit.as_deref())) @if one.commits_behind > 0 { small { "behind by " (one.lag()) } } },
            html! {
                @if let Some(text) = &one.waits_for { span.message { (prose(text)) } }
                @if let Some(end) = one.wait_ends_at { small { "until " (end.0) } }
            },
        ]
    };
    Ok(html! {
        (table(["Application", "Health", "Sync", "Commit", "Cause or wait"], compare(&known).into_iter().map(row)))
        @if more > 0 { small { "and " (more) " more" } }
    })
}
