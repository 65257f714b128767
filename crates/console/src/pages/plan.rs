//! A plan, field by field, with the command that approves it.

use ksync_api::{Action, ConflictPolicy, History, Phase, Plan, PlannedResource, Revision, RollbackPlan};
use ksync_client::approve::{self, Reviewed};
use ksync_client::rollback::Rollback;
use ksync_client::{Pending, State, name_of};
use ksync_cluster::Result;
use ksync_view::diff::{consequence, destroys, is_notable, notes};
use maud::{Markup, html};

use super::application::App;
use super::parts::{Icon, badge, command, commit, counted, empty, icon, notice, object, prose};
use super::{Page, buttons, causes, diff};
use crate::Console;
use crate::feed::Reader;
use crate::route::{AppName, Tab};
use crate::secrecy::{Secrecy, SecretSources};
use crate::sources::{GraphOf, Rights, SecrecyOf};

/// A new object with more fields than this is folded, so that it does not bury the changes to others.
const FOLD_ABOVE: usize = 6;

/// The plan recorded on the Revision `name`, or without one the plan that is pending.
pub(super) async fn tab(
    console: &Console,
    reader: &mut Reader,
    app: &App<'_>,
    revisions: &History,
    name: &str,
) -> Result<Markup> {
    let read = async {
        let graph = reader.read(&console.feeds, GraphOf(app.name.clone())).await?;
        let secrets = SecretSources::of(&app.state.application, app.history, &graph);
        reader.read(&console.feeds, SecrecyOf(app.name.clone(), secrets)).await
    };
    let secrecy = match read.await {
        Err(error) if error.is_outage() => return Err(error),
        read => read.unwrap_or_else(|_| Secrecy::knowing_nothing().into()),
    };
    Ok(shown(app, &secrecy, revisions, name))
}

/// What a rollback would do, with the form that asks for exactly that.
pub(crate) fn rollback_preview(
    console: &Console,
    name: &AppName,
    state: &State,
    rollback: &Rollback<'_>,
    planned: &RollbackPlan,
) -> Page {
    let mut app = App::new(console, name, state, None);
    // Only an approver gets a preview.
    app.rights = Some(Rights { approves: true, ..Rights::default() });
    let digest = planned.plan.as_ref().map_or("", |plan| &plan.digest);
    let fields = [("revision", name_of(rollback.target)), ("from", name_of(rollback.from)), ("digest", digest)];
    let main = html! {
        div.heading { h1 { "Roll " span.kind { (name.namespace) " / " } (name.name) " back?" } }
        (title(rollback.target, "To Revision"))
        @if let Some(late) = rollback.target.failed_after_rollout() {
            (notice("Drifted", "That Revision failed after its rollout", html! { p.message { (late.reason) ": " (prose(&late.message)) } }))
        }
        @if let Some(plan) = &planned.plan { (summary(plan)) }
        div.card.next id="approval" {
            p { "Only rollback hooks run. The Application then stays there until a commit changes its objects." }
            div.inline {
                (buttons::approver_button(&app, ("rollback", "Roll back"), planned.failure.as_ref().map(ToString::to_string), &fields))
                a.button href=(name.home()) { "Cancel" }
            }
        }
        @if let Some(plan) = &planned.plan { (contents(&app, &Secrecy::default(), plan)) }
    };
    Page { is_live: false, ..Page::new(&name.name, main) }
}

fn shown(app: &App<'_>, secrecy: &Secrecy, revisions: &History, name: &str) -> Markup {
    let history = html! { p { a href=(app.name.href(&Tab::History)) { "See earlier plans in the history" } } };
    if !name.is_empty() {
        return match revisions.named(name) {
            Some(revision) => recorded(app, secrecy, revision),
            None => empty(Icon::Search, &format!("There is no Revision {name}"), history),
        };
    }
    match app.state.pending() {
        Pending::Rollout(revision) => recorded(app, secrecy, revision),
        Pending::Repair(revision, plan) => html! {
            (title(revision, "Repair of drift from"))
            (summary(plan))
            (approval(app, revision, plan, "The cluster was changed. This plan restores it."))
            (contents(app, secrecy, plan))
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

fn recorded(app: &App<'_>, secrecy: &Secrecy, revision: &Revision) -> Markup {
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
            (contents(app, secrecy, plan))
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
    let reviewed = Reviewed { revision: Some(revision), digest: Some(&plan.digest), ..Reviewed::default() };
    let refusal = approve::decide(app.state, reviewed).err().map(|refusal| refusal.to_string());
    html! {
        div.card.next id="approval" {
            p { b { (headline) } " The button and the command approve exactly what you see here, in your own name." }
            // A new plan gets a new element, which takes no click for a moment.
            div.settling id={ "approve/" (plan.digest) } {
                (buttons::approver_button(app, ("approve", "Approve"), refusal, &[("revision", name_of(revision)), ("digest", &plan.digest)]))
            }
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

fn contents(app: &App<'_>, secrecy: &Secrecy, plan: &Plan) -> Markup {
    let mut plan = plan.clone();
    secrecy.clear_plan(&mut plan);
    let plan = &plan;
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
                    (icon(Icon::Cross)) span.message { b { (blocked.reason) ": " } (prose(&causes::beside(&blocked.message, planned.origin.as_ref()))) }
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
