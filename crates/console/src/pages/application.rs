//! What the pages of one Application share: its heading and its tabs.

use ksync_api::Condition;
use ksync_client::{Pending, State};
use ksync_cluster::Result;
use ksync_view::words::{self, shell_word};
use maud::{Markup, html};

use super::parts::{badge, commit, notice, prose, sync_badges};
use super::{Page, buttons, environments, history, logs, overview, plan, problems, staleness};
use crate::feed::Reader;
use crate::route::{AppName, Tab};
use crate::sources::{DetailOf, MayOf, Rights, RightsOf};
use crate::{Console, scope};

/// The Application that a page is about.
pub(super) struct App<'a> {
    pub(super) name: &'a AppName,
    pub(super) state: &'a State,
    /// `None` if the caller may not read it.
    pub(super) history: Option<&'a ksync_api::History>,
    flags: &'a str,
    pub(super) form_token: &'a str,
    /// `None` if the console does not act.
    pub(super) rights: Option<Rights>,
    /// Whether its controller is known to run.
    pub(super) is_watched: bool,
}

impl<'a> App<'a> {
    pub(super) fn new(
        console: &'a Console,
        name: &'a AppName,
        state: &'a State,
        history: Option<&'a ksync_api::History>,
    ) -> Self {
        Self {
            name,
            state,
            history,
            flags: &console.options.flags,
            form_token: &console.form_token,
            rights: None,
            is_watched: true,
        }
    }

    /// A command for the user's shell, such as `ksync retry web -n shop`.
    pub(super) fn command(&self, verb: &str, arguments: &[&str]) -> String {
        let words = [&[verb, &self.name.name], arguments, &["-n", &self.name.namespace]].concat();
        format!("ksync {}{}", words.into_iter().map(shell_word).collect::<Vec<_>>().join(" "), self.flags)
    }
}

pub(super) async fn page(console: &Console, reader: &mut Reader, name: &AppName, tab: &Tab) -> Result<Page> {
    let right = MayOf {
        verb: "get",
        resource: "applications".to_owned(),
        namespace: name.namespace.clone(),
        name: name.name.clone(),
    };
    scope::require(console, reader, right).await?;
    let detail = reader.read(&console.feeds, DetailOf(name.clone())).await?;
    let Some(detail) = &*detail else {
        let title = format!("There is no Application {} in {}", name.name, name.namespace);
        return Ok(problems::not_found(&title, "It may have been deleted. If it is created, it appears here."));
    };
    let stale = staleness::notices(console, reader, staleness::heartbeats([&detail.state.application])).await?;
    let mut app =
        App { is_watched: stale.0.is_empty(), ..App::new(console, name, &detail.state, detail.history.as_ref().ok()) };
    if console.options.allows_actions {
        app.rights = Some(*reader.read(&console.feeds, RightsOf(name.clone())).await?);
    }
    let content = match (tab, &detail.history) {
        (Tab::Graph(view), _) => overview::tab(console, reader, &app, view).await,
        (Tab::Logs(view), _) => logs::tab(console, reader, &app, view).await,
        (Tab::Environments, _) => environments::tab(console, reader, &app).await,
        (_, Err(error)) => Err(error.clone()),
        (Tab::Plan(revision), Ok(history)) => plan::tab(console, reader, &app, history, revision).await,
        (Tab::History, Ok(history)) => Ok(history::tab(&app, history)),
    };
    let content = content
        .or_else(|error| if error.is_outage() { Err(error) } else { Ok(problems::explained(console, &error)) })?;
    Ok(Page::new(
        &name.name,
        html! { (stale) (heading(&app)) (buttons::bar(&app)) (holds(app.state)) (tabs(&app, tab)) (content) },
    ))
}

fn heading(app: &App<'_>) -> Markup {
    let State { application, status, .. } = app.state;
    html! {
        div.heading {
            h1 { span.kind { (app.name.namespace) " / " } (app.name.name) }
            (badge(status.health.state))
            (sync_badges(status.sync.state, app.state.stalled().is_some()))
        }
        dl.facts {
            div { dt { "Source" } dd { (words::location(application)) } }
            div { dt { "Destination" } dd { (application.destination_namespace()) @if let Some(cluster) = &application.spec.destination.cluster { " on " (cluster) } } }
            div { dt { "Policy" } dd { (words::policy(application)) } }
            @if status.deployed_revision.is_some() {
                div { dt { "Deployed" } dd { (commit(status.deployed_revision.as_deref())) } }
            }
            @if status.desired_revision.is_some() && status.desired_revision != status.deployed_revision {
                div { dt { "Desired" } dd { (commit(status.desired_revision.as_deref())) } }
            }
            @if status.resources.total > 0 { div { dt { "Managed objects" } dd { (words::counts(status.resources)) } } }
        }
    }
}

/// What keeps new commits from being deployed, on every tab.
fn holds(state: &State) -> Markup {
    html! {
        @for freeze in &state.status.frozen_by {
            (notice("Suspended", "Frozen", html! { p.message { "It is frozen " (freeze) "." } }))
        }
        @if let Some(broken) = Condition::find(&state.status.conditions, Condition::NOTIFICATIONS_READY).filter(|ready| !ready.is_true()) {
            (notice("Drifted", "Notifications do not arrive", html! { p.message { (prose(&broken.message)) } }))
        }
        @if let Some(outage) = state.git_outage() {
            (notice("Drifted", "Git cannot be read", html! { p.message { (prose(&outage.message)) } }))
        }
    }
}

fn tabs(app: &App<'_>, open: &Tab) -> Markup {
    let waits = app.state.awaiting_approval().is_some() || matches!(app.state.pending(), Pending::Repair(..));
    let tabs = [
        ("Graph", Tab::Graph(Default::default())),
        ("Plan", Tab::Plan(String::new())),
        ("History", Tab::History),
        ("Environments", Tab::Environments),
    ];
    let tabs = tabs.into_iter().chain(matches!(open, Tab::Logs(_)).then(|| ("Logs", open.clone())));
    html! {
        nav.tabs aria-label="Application" {
            @for (title, tab) in tabs {
                @let is_open = std::mem::discriminant(&tab) == std::mem::discriminant(open);
                a href=(app.name.href(&tab)) aria-current=[is_open.then_some("page")] {
                    (title)
                    @if waits && matches!(tab, Tab::Plan(_)) { " " span.badge.warn { "waiting" } }
                }
            }
        }
    }
}
