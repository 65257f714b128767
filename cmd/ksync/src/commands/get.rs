//! `ksync get`

use anyhow::Result;
use ksync_api::{Application, Condition, Phase, ResourceCounts, SyncState};

use crate::application::{App, State, name_of};
use crate::exit::Outcome;
use crate::globals::Globals;
use crate::output::{self, FormatFlag, Text, causes, style, words};

/// Show one Application: its source, state, conditions and diagnosis
#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    /// The Application
    app: String,
    #[command(flatten)]
    output: FormatFlag,
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    let app = App::open(globals, &args.app).await?;
    match args.output.format {
        Some(format) => format.print(&output::stored(&app.get().await?))?,
        None => output::print(&describe(&app, &app.state().await?))?,
    }
    Ok(Outcome::Fine)
}

fn describe(app: &App, state: &State) -> Text {
    let mut text = Text::new();
    for (label, value) in facts(app, state).into_iter().filter(|(_, value)| *value != Text::new()) {
        text.add(style::STRONG, format_args!("{label:<17}")).append(&value).end();
    }
    if !state.status.conditions.is_empty() {
        text.end();
    }
    for condition in &state.status.conditions {
        let style = match (condition.kind.as_str(), condition.is_true()) {
            (Condition::STALLED, true) => style::BAD,
            (Condition::RECONCILING, _) | (_, false) => style::WARNING,
            _ => style::GOOD,
        };
        text.add(style, format_args!("{}={}", condition.kind, condition.status)).plain("  ").plain(&condition.reason);
        text.add(style::DIM, format_args!("  for {}", words::age(Some(condition.last_transition_time.0)))).end();
        text.labelled("  ", style::PLAIN, "", &condition.message);
    }
    if !state.status.diagnosis.is_empty() {
        text.end().append(&causes::trees(&state.status.diagnosis));
    }
    if let Some(next) = next_step(app, state) {
        text.end().labelled("", style::HINT, "next: ", next);
    }
    text
}

fn facts(app: &App, state: &State) -> Vec<(&'static str, Text)> {
    let (application, status) = (&state.application, &state.status);
    let account = status.service_account_name.as_ref().or(application.spec.service_account_name.as_ref());
    let mut health = Text::styled(style::health(status.health.state), status.health.state);
    health.plain(counts(status.resources));
    let latest = state.latest.as_ref().map(|revision| {
        let mut text = Text::from(name_of(revision));
        text.plain("  ")
            .add(style::phase(revision.phase()), revision.phase())
            .plain("  ")
            .plain(words::source(revision));
        text
    });
    vec![
        ("Application", format!("{} in {}", app.name, app.namespace).into()),
        ("Source", source(application).into()),
        ("Destination", application.destination_namespace().into()),
        ("Service account", account.map(Text::from).unwrap_or_default()),
        ("Policy", policy(application).into()),
        ("Sync", Text::styled(style::sync(status.sync.state), status.sync.state)),
        ("Health", health),
        ("Desired commit", words::commit(status.desired_revision.as_deref()).into()),
        ("Deployed commit", words::commit(status.deployed_revision.as_deref()).into()),
        ("Newest Revision", latest.unwrap_or_default()),
    ]
}

fn source(application: &Application) -> String {
    let source = &application.spec.source;
    let chart = source.render.helm.as_ref().and_then(|helm| helm.chart.as_ref());
    let parts = [
        chart.map(|chart| format!("chart {} {} from {}", chart.name, chart.version, chart.repository)),
        source.repository_ref.as_ref().map(|repository| format!("Repository {}", repository.name)),
        source.revision.as_ref().map(|revision| format!("revision {revision}")),
        (!source.path.is_empty()).then(|| format!("path {}", source.path)),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn policy(application: &Application) -> String {
    let sync = &application.spec.sync;
    let switches = [
        (sync.automatic, "automatic"),
        (!sync.automatic, "manual"),
        (sync.prune, "prune"),
        (sync.self_heal, "self-heal"),
        (application.spec.suspend, "suspended"),
    ];
    switches.into_iter().filter_map(|(on, word)| on.then_some(word)).collect::<Vec<_>>().join(", ")
}

fn counts(counts: ResourceCounts) -> String {
    let ResourceCounts { healthy, progressing, degraded, unknown, .. } = counts;
    let all = [(healthy, "healthy"), (progressing, "progressing"), (degraded, "degraded"), (unknown, "unknown")];
    let some: Vec<_> =
        all.iter().filter(|(count, _)| *count > 0).map(|(count, word)| format!("{count} {word}")).collect();
    if some.is_empty() { String::new() } else { format!("  ({})", some.join(", ")) }
}

fn next_step(app: &App, state: &State) -> Option<String> {
    if !state.is_current() {
        return Some("the controller has not seen this spec yet; is `ksync controller` running?".to_owned());
    }
    let (verb, purpose) = match state.latest.as_ref()?.phase() {
        _ if state.application.spec.suspend => ("resume", "lets it sync again"),
        Phase::AwaitingApproval => ("sync", "shows the plan and asks for approval"),
        Phase::Failed if state.blocked().is_some() => ("plan", "shows what blocks the plan"),
        Phase::Failed if state.stalled().is_some() => ("retry", "tries again, if the fix is not a commit"),
        _ if state.status.sync.state == SyncState::Drifted => ("drift", "shows what was changed, and by whom"),
        _ => return None,
    };
    Some(format!("{} {purpose}", app.command(verb, "")))
}
