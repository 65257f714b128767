//! An Application's Revisions as a timeline.

use jiff::SignedDuration;
use ksync_api::{History, Phase, Revision, RevisionStatus, Time};
use ksync_client::name_of;
use maud::{Markup, html};

use super::application::App;
use super::parts::{Icon, ago, badge, commit, empty, icon, look, prose};
use crate::route::Tab;

pub(super) fn tab(app: &App<'_>, history: &History) -> Markup {
    if history.revisions().is_empty() {
        let advice = html! {
            p { "There is one for each desired state. " a href=(app.name.home()) { "See what it is waiting for" } }
        };
        return empty(Icon::Clock, "No Revisions yet", advice);
    }
    let in_cluster: Vec<_> = history.in_cluster().map(name_of).collect();
    html! {
        ol.timeline {
            @for revision in history.revisions().iter().rev() {
                (entry(app, revision, in_cluster.contains(&name_of(revision))))
            }
        }
    }
}

fn entry(app: &App<'_>, revision: &Revision, is_in_cluster: bool) -> Markup {
    let none = RevisionStatus::default();
    let (spec, status) = (&revision.spec, revision.status.as_ref().unwrap_or(&none));
    let (tone, shape) = look(&status.phase.to_string());
    let created = revision.metadata.creation_timestamp.as_ref().map(|time| time.0);
    html! {
        li id={ "revision/" (name_of(revision)) } {
            span.dot.(tone) { (icon(shape)) }
            article.card {
                h2 {
                    (commit(spec.source.revision.as_deref())) span { (spec.subject) } (badge(status.phase))
                    @if is_in_cluster { span.chip { "in the cluster" } }
                    (ago(status.started_at.map(|time| time.0).or(created)))
                }
                @if let Some(failure) = &status.failure {
                    p.message {
                        b.bad[status.phase == Phase::Failed] { (failure.reason) ": " } (prose(&failure.message))
                    }
                }
                @if let Some(late) = &status.failed_after_rollout {
                    p.message { b.bad { "Failed after its rollout, with " (late.reason) ": " } (prose(&late.message)) }
                }
                dl.facts {
                    @let plan = app.name.href(&Tab::Plan(name_of(revision).to_owned()));
                    div { dt { "Revision" } dd { a href=(plan) { (name_of(revision)) } } }
                    div {
                        dt { "Approved by" }
                        dd {
                            @match &status.approval {
                                Some(approval) => (approval.approved_by),
                                None if revision.has_begun() => "(automatic)",
                                None => "–",
                            }
                        }
                    }
                    div { dt { "Duration" } dd { (duration(status)) } }
                    @if let Some(plan) = &status.plan { div { dt { "Plan" } dd { (plan.summary) } } }
                    @if status.attempts > 1 { div { dt { "Attempts" } dd { (status.attempts) } } }
                    @if let Some(restore) = &spec.restores { div { dt { "Rolls back to" } dd { (restore.revision) } } }
                }
                (super::buttons::restore(app, revision))
            }
        }
    }
}

/// Of the last attempt.
fn duration(status: &RevisionStatus) -> String {
    let between = |start, end: Time| format!("{:#}", SignedDuration::try_from(end.since(start)).unwrap_or_default());
    match (status.started_at, status.completed_at) {
        (Some(start), Some(end)) => between(start, end),
        (Some(start), None) if matches!(status.phase, Phase::Applying | Phase::Observing | Phase::RollingBack) => {
            format!("{} so far", between(start, Time::now()))
        }
        _ => "–".to_owned(),
    }
}
