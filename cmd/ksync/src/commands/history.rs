//! `ksync history`

use anyhow::Result;
use ksync_api::{Application, History, Revision};
use ksync_client::name_of;

use crate::application::App;
use crate::exit::Outcome;
use crate::globals::Globals;
use crate::output::{self, FormatFlag, Table, Text, style, words};

/// List an Application's Revisions: the commit, who approved it, when, and the outcome
#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    /// The Application
    app: String,
    #[command(flatten)]
    output: FormatFlag,
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    let app = App::open(globals, &args.app).await?;
    let history = match app.applications().get(&app.name).await? {
        Some(application) => app.history(&application).await?,
        None => of_deleted(&app).await?,
    };
    let revisions = history.revisions();
    match args.output.format() {
        Some(format) => format.print(&output::stored_list(revisions))?,
        None if revisions.is_empty() => {
            output::say(format_args!("{} has no Revision yet; {} says why.", app.name, app.command("get", "")));
        }
        None => output::print(&table(revisions))?,
    }
    Ok(Outcome::Fine)
}

async fn of_deleted(app: &App) -> Result<History> {
    let history = app.history(&Application::new(&app.name, Default::default())).await?;
    if history.revisions().is_empty() {
        // For its error, which suggests a name.
        app.get().await?;
    }
    output::note(Text::new().labelled("", style::HINT, "note: ", format_args!("{} has been deleted", app.name)));
    Ok(history)
}

pub(super) fn table(revisions: &[Revision]) -> Text {
    let mut table = Table::new(["REVISION", "COMMIT", "OUTCOME", "APPROVED BY", "WHEN", "SUBJECT"]);
    revisions.iter().for_each(|revision| table.row(row(revision)));
    table.text()
}

fn row(revision: &Revision) -> [Text; 6] {
    let (spec, status) = (&revision.spec, revision.status.clone().unwrap_or_default());
    let mut outcome = Text::styled(style::phase(status.phase), status.phase);
    if let Some(failure) = &status.failure {
        outcome.plain(format_args!(" ({})", failure.reason));
    }
    if status.excused {
        outcome.add(style::DIM, ", then Degraded through no fault of its own");
    }
    if let Some(late) = &status.failed_after_rollout {
        outcome.add(style::BAD, format_args!(", then failed ({})", late.reason));
    }
    let approver = match &status.approval {
        Some(approval) => Text::from(&approval.approved_by),
        None if revision.has_begun() => Text::styled(style::DIM, "(automatic)"),
        None => Text::new(),
    };
    let acted = status.approval.map(|approval| approval.approved_at).or(status.started_at).map(|time| time.0);
    let when = acted.or(revision.metadata.creation_timestamp.as_ref().map(|time| time.0));
    let subject = match &spec.restores {
        Some(restore) => format!("(rollback to {}) {}", restore.revision, spec.subject),
        None => spec.subject.clone(),
    };
    [
        name_of(revision).into(),
        words::commit(spec.source.revision.as_deref()).into(),
        outcome,
        approver,
        when.map(|time| time.to_string()).unwrap_or_default().into(),
        subject.into(),
    ]
}
