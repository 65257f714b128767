//! `ksync get`

use anyhow::Result;
use ksync_api::Plan;
use ksync_client::{State, name_of};
use ksync_view::status::command_for;

use crate::application::App;
use crate::application::freshness::warn_of_stale;
use crate::exit::Outcome;
use crate::globals::Globals;
use crate::output::{self, FormatFlag, Text, causes, style, words};

/// Show one Application: its source, state, conditions and diagnosis
#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    /// The Application, or applicationset/NAME for a set
    app: String,
    #[command(flatten)]
    output: FormatFlag,
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    if let Some(set) = super::set::named(Some(&args.app), globals).await? {
        return super::set::show(&set, args.output.format(), globals);
    }
    let app = App::open(globals, &args.app).await?;
    let status = match args.output.format() {
        Some(format) => {
            let application = app.get().await?;
            format.print(&output::stored(&application))?;
            application.status.unwrap_or_default()
        }
        None => {
            let state = app.state().await?;
            output::print(&describe(&app, &state))?;
            state.status
        }
    };
    warn_of_stale(&app.cluster, status.heartbeat).await?;
    Ok(Outcome::Fine)
}

fn describe(app: &App, state: &State) -> Text {
    let mut text = Text::new();
    for (label, value) in facts(app, state).into_iter().filter(|(_, value)| *value != Text::new()) {
        text.add(style::STRONG, format_args!("{label:<17}")).append(&value).end();
    }
    text.append(&output::conditions(&state.status.conditions));
    if !state.status.diagnosis.is_empty() {
        text.end().append(&causes::trees(&state.status.diagnosis));
    }
    let warnings = state
        .latest
        .iter()
        .flat_map(|latest| &latest.status)
        .flat_map(|status| &status.plan)
        .flat_map(Plan::first_warnings);
    for (index, warning) in warnings.enumerate() {
        if index == 0 {
            text.end().add(style::STRONG, "Warnings in the newest plan:").end();
        }
        text.labelled("  ", style::WARNING, "warning: ", warning);
    }
    let outdated = state.latest.iter().flat_map(|latest| &latest.status).flat_map(|status| &status.outdated_config);
    for (index, one) in outdated.filter(|one| one.pods > 0).enumerate() {
        if index == 0 {
            text.end().add(style::STRONG, "Not in effect yet:").end();
        }
        let (verb, hint) = match one.cached_on {
            Some(_) => {
                ("may still have", "a node keeps its copy of an immutable object. Give it a new name".to_owned())
            }
            None => (if one.pods == 1 { "still has" } else { "still have" }, one.restart_command()),
        };
        text.labelled(
            "  ",
            style::WARNING,
            &format!("{}: ", one.config),
            format_args!("{} {verb} the old values", one.describe_pods()),
        );
        text.labelled("    ", style::HINT, "hint: ", hint);
    }
    text.append(&output::plan::leftovers(&state.status, &app.command("sync", "--prune")));
    if let Some(next) = next_step(app, state) {
        text.end().labelled("", style::HINT, "next: ", next);
    }
    text
}

fn facts(app: &App, state: &State) -> Vec<(&'static str, Text)> {
    let (application, status) = (&state.application, &state.status);
    let account = status.service_account_name.as_ref().or(application.spec.service_account_name.as_ref());
    let mut health = Text::styled(style::health(status.health.state), status.health.state);
    let counts = words::counts(status.resources);
    if !counts.is_empty() {
        health.plain(format_args!("  ({counts})"));
    }
    let latest = state.latest.as_ref().map(|revision| {
        let mut text = Text::from(name_of(revision));
        text.plain("  ").add(style::phase(revision.phase()), revision.phase());
        if let Some(late) = revision.failed_after_rollout() {
            text.add(style::BAD, format_args!(", then failed ({})", late.reason));
        }
        text.plain("  ").plain(words::source(revision));
        text
    });
    let promotion = status.promotion.as_ref().filter(|promotion| !promotion.waits_for.is_empty()).map(|promotion| {
        let left = promotion.ends_at().map(|end| format!(", {} left", words::span(end.since(ksync_api::Time::now()))));
        format!("{} waits{}", words::commit(promotion.latest_revision.as_deref()), left.unwrap_or_default())
    });
    vec![
        ("Application", format!("{} in {}", app.name, app.namespace).into()),
        ("Source", words::location(application).into()),
        ("Destination", application.destination_namespace().into()),
        ("Cluster", application.spec.destination.cluster.as_ref().map(Text::from).unwrap_or_default()),
        ("Service account", account.map(Text::from).unwrap_or_default()),
        ("Policy", words::policy(application).into()),
        ("Sync", Text::styled(style::sync(status.sync.state), status.sync.state)),
        ("Health", health),
        ("Desired commit", words::commit(status.desired_revision.as_deref()).into()),
        ("Deployed commit", words::commit(status.deployed_revision.as_deref()).into()),
        ("Newest Revision", latest.unwrap_or_default()),
        ("Promotion", promotion.unwrap_or_default().into()),
    ]
}

fn next_step(app: &App, state: &State) -> Option<String> {
    if !state.is_current() {
        return Some("the controller has not seen this spec yet; is `ksync controller` running?".to_owned());
    }
    let (verb, purpose) = command_for(state.next_step()?);
    Some(format!("{} {purpose}", app.command(verb, "")))
}
