//! The list of ApplicationSets, and one with its rollout.

use std::sync::Arc;

use ksync_api::{Application, ApplicationSet, Condition, keys};
use ksync_cluster::Result;
use kube::ResourceExt;
use maud::{Markup, html};

use super::fleet::{applications, health_of, in_namespace};
use super::parts::{badge, command, commit, notice, prose, sync_badges};
use super::table::{self, readiness, table};
use super::{Page, problems};
use crate::feed::Reader;
use crate::route::AppName;
use crate::{Console, scope};

fn is_member(set: &ApplicationSet, application: &Application) -> bool {
    application.metadata.namespace == set.metadata.namespace
        && application.labels().get(keys::APPLICATION_SET) == set.metadata.name.as_ref()
}

pub(super) async fn list(console: &Console, reader: &mut Reader, namespace: &str) -> Result<Page> {
    let (listed, all) = (
        scope::list::<ApplicationSet>(console, reader, namespace).await?,
        applications(console, reader, namespace).await?,
    );
    let row = |set: &Arc<ApplicationSet>| {
        let (conditions, namespace) =
            (set.status.clone().unwrap_or_default().conditions, set.namespace().unwrap_or_default());
        let [state, problem] = readiness(&conditions);
        [
            html! { a href={ "sets/" (namespace) "/" (set.name_any()) } { (set.name_any()) } small { (namespace) } },
            state,
            html! { @if let Some(all) = &all { (health_of(all.iter().filter(|one| is_member(set, one)))) } },
            html! { @if let Some(rollout) = Condition::find(&conditions, Condition::ROLLED_OUT) { small.message { (prose(&rollout.message)) } } },
            problem,
        ]
    };
    let (headings, rows) = (
        ["Set", "State", "Applications", "Rollout", "Problem"],
        in_namespace(&listed, namespace).iter().map(row).collect(),
    );
    let advice = "An ApplicationSet generates Applications from lists, clusters, folders or pull requests.";
    Ok(table::page(console, ("ApplicationSets", advice), (listed.namespaces.as_ref(), namespace), headings, rows))
}

pub(super) async fn page(
    console: &Console,
    reader: &mut Reader,
    AppName { namespace, name }: &AppName,
) -> Result<Page> {
    let listed = scope::list::<ApplicationSet>(console, reader, namespace).await?;
    let Some(set) = in_namespace(&listed, namespace).into_iter().find(|set| set.name_any() == *name) else {
        return Ok(problems::not_found(
            &format!("There is no ApplicationSet {name} in {namespace}"),
            "It may have been deleted.",
        ));
    };
    let mut members = scope::list::<Application>(console, reader, namespace).await?.objects;
    members.retain(|one| is_member(&set, one));
    let (status, steps) =
        (set.status.clone().unwrap_or_default(), set.spec.rollout.as_ref().map_or(&[][..], |own| &own.steps));
    let step_of =
        |one: &Application| steps.iter().position(|step| step.selector.matches(one.labels())).unwrap_or(steps.len());
    let main = html! {
        div.heading { h1 { span.kind { (namespace) " / " } (name) } p { (health_of(members.iter())) } }
        @for condition in status.conditions.iter().filter(|one| !one.is_true() || one.kind == Condition::ROLLED_OUT) {
            (notice(if condition.is_true() { "Healthy" } else { "Drifted" }, &condition.reason, html! { p.message { (prose(&condition.message)) } }))
        }
        @if let Some(removal) = &status.pending_removal {
            div.card.next {
                p { b { "Removing " (removal.applications.join(", ")) " waits for approval." } }
                (command(&format!("ksync sync applicationset/{name} -n {namespace} --digest {}{}", ksync_view::words::shell_word(&removal.digest), console.options.flags)))
            }
        }
        @for step in 0..=steps.len() {
            @let own: Vec<_> = members.iter().filter(|one| step_of(one) == step).collect();
            @if step < steps.len() {
                h2.label { "Step " (step + 1) " · " (health_of(own.iter().copied())) " · " (steps[step].limit(own.len())) " at once" }
            } @else if !steps.is_empty() && !own.is_empty() { h2.label { "In no step" } }
            @if !own.is_empty() { (table(["Application", "Health", "Sync", "Commit", "Note"], own.into_iter().map(|one| member(one)))) }
        }
    };
    Ok(Page::new(name, main))
}

fn member(application: &Application) -> [Markup; 5] {
    let status = application.status.clone().unwrap_or_default();
    let unready = Condition::find(&status.conditions, Condition::READY).filter(|ready| !ready.is_true());
    [
        html! { a href=(AppName::of(application).home()) { (application.name_any()) } @if let Some(cluster) = &application.spec.destination.cluster { small { "on " (cluster) } } },
        badge(status.health.state),
        sync_badges(status.sync.state, Condition::find(&status.conditions, Condition::STALLED).is_some()),
        commit(status.deployed_revision.as_deref()),
        html! { @if let Some(text) = status.top_cause.as_ref().or(unready.map(|ready| &ready.message)) { small.clamp { (prose(text)) } } },
    ]
}
