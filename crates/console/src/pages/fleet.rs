//! The lists of clusters, of freezes and of image policies.

use std::sync::Arc;

use ksync_api::{Application, HealthState, ImagePolicy, RemoteCluster, SyncWindow, Time, WindowKind};
use ksync_cluster::Result;
use kube::{Resource, ResourceExt};
use maud::{Markup, html};

use super::Page;
use super::parts::{ago, badge, counted};
use super::table::{self, name, readiness};
use crate::Console;
use crate::feed::Reader;
use crate::filter::Filter;
use crate::scope::{Listed, list};

/// `None` if the user may not list them.
pub(super) async fn applications(
    console: &Console,
    reader: &mut Reader,
    namespace: &str,
) -> Result<Option<Vec<Arc<Application>>>> {
    match list(console, reader, namespace).await {
        Err(error) if error.is_forbidden() => Ok(None),
        listed => Ok(Some(listed?.objects)),
    }
}

pub(super) fn in_namespace<K: Resource>(listed: &Listed<K>, namespace: &str) -> Vec<Arc<K>> {
    let is_wanted = |one: &&Arc<K>| namespace.is_empty() || one.meta().namespace.as_deref() == Some(namespace);
    listed.objects.iter().filter(is_wanted).cloned().collect()
}

pub(super) fn health_of<'a>(applications: impl Iterator<Item = &'a Arc<Application>>) -> Markup {
    let states: Vec<_> = applications.map(|one| one.status.as_ref().map(|status| status.health.state)).collect();
    html! { (states.iter().filter(|state| **state == Some(HealthState::Healthy)).count()) " of " (states.len()) " Healthy" }
}

pub(super) async fn clusters(console: &Console, reader: &mut Reader, namespace: &str) -> Result<Page> {
    let (listed, all) =
        (list::<RemoteCluster>(console, reader, namespace).await?, applications(console, reader, namespace).await?);
    let mut clusters = in_namespace(&listed, namespace);
    clusters
        .sort_by_key(|one| one.status.iter().flat_map(|status| &status.conditions).all(ksync_api::Condition::is_true));
    let row = |cluster: &Arc<RemoteCluster>| {
        let (status, own) = (cluster.status.clone().unwrap_or_default(), &cluster.metadata);
        let is_its = |one: &&Arc<Application>| {
            one.metadata.namespace == own.namespace && one.spec.destination.cluster == own.name
        };
        let filter = Filter {
            namespace: cluster.namespace().unwrap_or_default(),
            search: format!("cluster={}", cluster.name_any()),
            ..Filter::default()
        };
        let health =
            html! { @if let Some(all) = &all { a href=(filter.href()) { (health_of(all.iter().filter(is_its))) } } };
        let [state, problem] = readiness(&status.conditions);
        [name(&**cluster), state, html! { (status.server) small { (status.version) } }, health, problem]
    };
    let advice = "`ksync cluster add NAME --from-context CONTEXT` lets Applications deploy to another cluster.";
    let headings = ["Cluster", "State", "Server", "Applications", "Problem"];
    Ok(table::page(
        console,
        ("Clusters", advice),
        (listed.namespaces.as_ref(), namespace),
        headings,
        clusters.iter().map(row).collect(),
    ))
}

pub(super) async fn freezes(console: &Console, reader: &mut Reader, namespace: &str) -> Result<Page> {
    let (listed, all) =
        (list::<SyncWindow>(console, reader, namespace).await?, applications(console, reader, namespace).await?);
    let has_ended = |window: &SyncWindow| window.spec.until.is_some_and(|until| until <= Time::now());
    let mut windows = in_namespace(&listed, namespace);
    windows.sort_by_key(|window| has_ended(window));
    let row = |window: &Arc<SyncWindow>| {
        let (spec, own) = (&window.spec, (window.namespace().unwrap_or_default(), window.name_any()));
        let freezes = all.iter().flatten().filter_map(|one| one.status.as_ref()).flat_map(|status| &status.frozen_by);
        let held = freezes.filter(|freeze| (&freeze.namespace, &freeze.name) == (&own.0, &own.1)).count();
        let state = html! {
            @if has_ended(window) { "Ended" @if !spec.lifted_by.is_empty() { small { "by " (spec.lifted_by) } } }
            @else if held > 0 { (badge("Frozen")) small { (counted(held, "Application")) } }
            @else if all.is_some() { "It holds nothing now" }
        };
        let time = html! {
            (if spec.kind == WindowKind::Deny { "Denies" } else { "Allows" })
            @if let Some((schedule, duration)) = spec.schedule.as_ref().zip(spec.duration) {
                " at " code { (schedule) } " for " (ksync_view::words::span(duration.into()))
                small { (spec.time_zone.as_deref().unwrap_or("UTC")) }
            }
            @if let Some(from) = spec.from { small { "from " (from.0) } }
            @if let Some(until) = spec.until { small { "until " (until.0) } }
        };
        let subjects = html! {
            @if spec.applications.is_empty() { "All" } @else { (spec.applications.join(", ")) }
            @if spec.selector != Default::default() { small { "that its selector matches" } }
            @if spec.namespace_selector.is_some() { small { "in other namespaces too" } }
        };
        [
            name(&**window),
            state,
            time,
            subjects,
            html! { (spec.reason) @if !spec.owner.is_empty() { small { "by " (spec.owner) } } },
        ]
    };
    let advice = "Freeze an Application on its page, or with `ksync freeze`.";
    let headings = ["Window", "State", "When", "Applications", "Reason"];
    Ok(table::page(
        console,
        ("Freezes", advice),
        (listed.namespaces.as_ref(), namespace),
        headings,
        windows.iter().map(row).collect(),
    ))
}

pub(super) async fn images(console: &Console, reader: &mut Reader, namespace: &str) -> Result<Page> {
    let listed = list::<ImagePolicy>(console, reader, namespace).await?;
    let row = |policy: &Arc<ImagePolicy>| {
        let (status, choice) = (policy.status.clone().unwrap_or_default(), &policy.spec.policy);
        let rule = choice.semver.as_ref().map(|own| &own.range).or(choice.tag_pattern.as_ref().map(|own| &own.regex));
        let rule = rule.or(choice.digest.as_ref().map(|own| &own.tag));
        let [state, problem] = readiness(&status.conditions);
        let latest = html! { (status.latest_tag) small { (ago(status.last_scanned_at.map(|time| time.0))) } };
        [
            name(&**policy),
            state,
            html! { (policy.spec.image) @if let Some(rule) = rule { small { code { (rule) } } } },
            latest,
            problem,
        ]
    };
    let advice = "An ImagePolicy chooses the newest image, and a Repository with `imageUpdate` commits it.";
    let (headings, rows) =
        (["Policy", "State", "Image", "Chosen", "Problem"], in_namespace(&listed, namespace).iter().map(row).collect());
    Ok(table::page(console, ("Image policies", advice), (listed.namespaces.as_ref(), namespace), headings, rows))
}
