//! A plan, field by field, with the command that approves it.

use ksync_api::{Action, ConflictPolicy, History, Phase, Plan, PlannedResource, Revision};
use ksync_client::{Pending, name_of};
use ksync_view::diff::{consequence, destroys, is_notable, notes};
use maud::{Markup, html};

use super::application::App;
use super::parts::{Icon, badge, command, commit, counted, empty, icon, notice, object, prose};
use super::{causes, diff};
use crate::route::Tab;

/// A new object with more fields than this is folded, so that it does not bury the changes to others.
const FOLD_ABOVE: usize = 6;

/// The plan recorded on the Revision `name`, or without one the plan that is pending.
pub(super) fn tab(app: &App<'_>, revisions: &History, name: &str) -> Markup {
    let history = html! { p { a href=(app.name.href(&Tab::History)) { "See earlier plans in the history" } } };
    if !name.is_empty() {
        return match revisions.named(name) {
            Some(revision) => recorded(app, revision),
            None => empty(Icon::Search, &format!("There is no Revision {name}"), history),
        };
    }
    match app.state.pending() {
        Pending::Rollout(revision) => recorded(app, revision),
        Pending::Repair(revision, plan) => html! {
            (title(revision, "Repair of drift from"))
            (summary(plan))
            (approval(app, revision, plan, "The cluster was changed. This plan restores it."))
            (contents(app, plan))
        },
        Pending::Nothing(_) => empty(
            Icon::Check,
            "Nothing to change",
            html! {
                @if let Some(hold) = app.state.held() {
                    p.evidence { (prose(&hold.message)) }
                } @else {
                    @let deployed = commit(app.state.status.deployed_revision.as_deref());
                    p { "It is deployed at " (deployed) ". Just pushed? This fetches now:" }
                    (command(&app.command("refresh", &[])))
                }
                @for leftover in &app.state.status.leftovers {
                    p.evidence {
                        (object(&leftover.resource)) " is no longer in git. It stays because "
                        (leftover.why()) "."
                    }
                }
                @if app.state.status.prunable().next().is_some() { (command(&app.command("sync", &["--prune"]))) }
                (history)
            },
        ),
        Pending::Unplanned(Some(failure)) => empty(
            Icon::Cross,
            &format!("There is no plan: {}", failure.reason),
            html! {
                p.evidence { (prose(&failure.message)) } (history)
            },
        ),
        Pending::Unplanned(None) => empty(
            Icon::Clock,
            "There is no plan yet",
            html! {
                p { (prose("If this does not change, check that `ksync controller` is running.")) }
            },
        ),
    }
}

fn recorded(app: &App<'_>, revision: &Revision) -> Markup {
    let status = revision.status.as_ref();
    let plan = status.and_then(|status| status.plan.as_ref());
    html! {
        (title(revision, "Revision"))
        @if let Some(failure) = status.and_then(|status| status.failure.as_ref()) {
            @let look = if revision.phase() == Phase::Failed { "Failed" } else { "Drifted" };
            (notice(look, &failure.reason, html! { p.message { (prose(&failure.message)) } }))
        }
        @if let Some(plan) = plan {
            (summary(plan))
            @if revision.phase() == Phase::AwaitingApproval {
                (approval(app, revision, plan, "This plan waits for approval."))
            }
            (contents(app, plan))
        } @else {
            (empty(Icon::Clock, "This Revision has no plan", html! { p { "It is " (revision.phase()) "." } }))
        }
    }
}

fn title(revision: &Revision, kind: &str) -> Markup {
    let spec = &revision.spec;
    html! {
        div.heading {
            h2 { (commit(spec.source.revision.as_deref())) " " (spec.subject) }
            (badge(revision.phase()))
            p { (kind) " " (name_of(revision)) }
        }
    }
}

/// With the digest, the command approves what is on the page and nothing that replaces it.
fn approval(app: &App<'_>, revision: &Revision, plan: &Plan, headline: &str) -> Markup {
    let line = app.command("sync", &["--revision", name_of(revision), "--digest", &plan.digest]);
    html! {
        div.card.next id="approval" {
            p { b { (headline) } " The command approves exactly what you see here, in your own name." }
            (command(&line))
        }
    }
}

fn summary(plan: &Plan) -> Markup {
    let count = |holds: fn(&PlannedResource) -> bool| plan.resources.iter().filter(|planned| holds(planned)).count();
    let alarms = [
        (count(|planned| planned.blocked.is_some()), "blocked object"),
        (count(destroys), "destroyed object"),
        (plan.resources.iter().map(|planned| planned.conflicts.len()).sum(), "conflict"),
        (plan.predictions.len(), "predicted fault"),
    ];
    html! {
        p.summary {
            b { (plan.summary) }
            @for (count, noun) in alarms {
                @if count > 0 { span.badge.bad { (icon(Icon::Warning)) (counted(count, noun)) } }
            }
        }
    }
}

fn contents(app: &App<'_>, plan: &Plan) -> Markup {
    let mut notable: Vec<_> = plan.resources.iter().filter(|planned| is_notable(planned)).collect();
    notable.sort_by_key(|planned| {
        (
            planned.blocked.is_none(),
            !planned.destructive,
            planned.conflicts.is_empty(),
            planned.action == Action::Create,
        )
    });
    html! {
        @if plan.summary.truncated {
            (notice("Drifted", "Too large to show in full", html! {
                p { "The counts and the digest cover the whole plan." }
            }))
        }
        @for evidence in &plan.evidence { p.message { (if evidence.sufficient { "Evidence: " } else { "No evidence: " }) (evidence) } }
        @for input in &plan.moved_inputs { p.message { "Input: " (ksync_view::words::moved(input)) } }
        @for warning in &plan.warnings { (notice("Drifted", "Warning", html! { p.message { (prose(warning)) } })) }
        @if !plan.predictions.is_empty() {
            section id="predictions" {
                h2.label { "Predicted to break after this plan" }
                div.cards { @for prediction in &plan.predictions { (causes::card(prediction, None, true)) } }
            }
        }
        @if !notable.is_empty() { h2.label { "Changes, the riskiest first" } }
        @for planned in notable { (resource(planned, plan, app.state.application.destination_namespace())) }
    }
}

fn resource(planned: &PlannedResource, plan: &Plan, home: &str) -> Markup {
    let (tone, verb) = match planned.action {
        _ if planned.blocked.is_some() => ("bad", "! Blocked"),
        Action::Create if planned.renamed_from.is_some() => ("busy", "~ Update"),
        Action::Create => ("good", "+ Create"),
        Action::Update if planned.destructive => ("bad", "± Replace"),
        Action::Update => ("busy", "~ Update"),
        Action::Delete => ("bad", "− Delete"),
        Action::Unchanged => ("quiet", "= Keep"),
    };
    let namespace = &planned.resource.namespace;
    let changes = html! { @for change in &planned.changes { (diff::field(change)) } };
    html! {
        article.card.planned.(tone) {
            h3 {
                span.verb { (verb) } (object(&planned.resource))
                @if !namespace.is_empty() && namespace != home { span.kind { "in " (namespace) } }
                @if !planned.stage.is_empty() { span.chip { (planned.stage) } }
                @if planned.destructive && planned.action == Action::Update {
                    span.kind { "is deleted and created again" }
                }
            }
            @if let Some(blocked) = &planned.blocked {
                p.remark.bad {
                    (icon(Icon::Cross)) span.message { b { (blocked.reason) ": " } (prose(&blocked.message)) }
                }
            }
            @if let Some(origin) = &planned.origin { dl.details { (causes::origin(origin)) } }
            @for conflict in &planned.conflicts {
                p.remark.(if conflict.policy == ConflictPolicy::Fail { "bad" } else { "warn" }) {
                    (icon(Icon::Warning))
                    span {
                        b { "Conflict: " } code { (conflict.path) } " belongs to " b { (conflict.manager) } "; "
                        (consequence(conflict.policy))
                    }
                }
            }
            @for note in notes(planned, plan) { p.remark { span.message { "Note: " (prose(&note)) } } }
            @for warning in &planned.warnings {
                p.remark.warn { (icon(Icon::Warning)) span.message { (prose(warning)) } }
            }
            @if planned.action == Action::Create && planned.renamed_from.is_none() && planned.changes.len() > FOLD_ABOVE {
                details { summary { (counted(planned.changes.len(), "field")) } (changes) }
            } @else { (changes) }
        }
    }
}
