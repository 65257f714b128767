//! `ksync plan`

mod affected;
mod preview;
mod saved;
mod stored;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use ksync_api::{ConflictPolicy, Failure, Phase, Plan, reason};
use serde::Serialize;
pub(super) use stored::{recorded_text, titled};

use crate::application::poll;
use crate::exit::{Outcome, hinted};
use crate::globals::Globals;
use crate::local::{RenderFlags, ToolFlags};
use crate::output::markdown::Comment;
use crate::output::plan::Detail;
use crate::output::{self, Format, Text};

const TIMEOUT_FOR_STORED_PLAN: Duration = Duration::from_secs(60);
const FOLDER_ALONE: [&str; 4] = ["kind", "release_name", "conflict_policy", "create_namespace"];

/// Show what a sync would change, field by field
///
/// With APP alone, it shows what the controller has planned. With --local or --commit, it makes the plan on this
/// machine with your credentials, and writes nothing. Without APP, ksync does not have to be installed in the cluster.
/// Without --local, -f FILE shows the plan of a Revision that was saved with `kubectl get -o yaml`, and needs no cluster.
/// For applicationset/NAME, or -f with a set in it, it shows which Applications would come, change and go.
#[derive(clap::Args, Debug)]
#[command(after_help = "Examples:\n  ksync plan web\n  ksync plan web --local .\n  \
                        ksync plan web --commit my-branch -o markdown\n  ksync plan --local apps/web -n shop")]
pub(crate) struct Args {
    /// The Application
    #[arg(required_unless_present_any = ["local", "values"], conflicts_with_all = FOLDER_ALONE)]
    app: Option<String>,
    /// Plan the files in this folder. With APP: the root of its checkout, or its folder there
    #[arg(long, value_name = "PATH")]
    local: Option<PathBuf>,
    /// Plan this branch, tag or commit of the Application's Repository; with --local, of that checkout
    #[arg(long, value_name = "REF", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    commit: Option<String>,
    /// With --local, plan every Application that the files change, with those that sets and parents would make
    #[arg(long, requires = "local", conflicts_with_all = ["app", "commit", "values"], conflicts_with_all = FOLDER_ALONE)]
    affected: bool,
    /// With --affected, look in every namespace
    #[arg(short = 'A', long, requires = "affected")]
    all_namespaces: bool,
    /// Show the plan recorded on this Revision instead
    #[arg(long, value_name = "NAME", conflicts_with_all = ["local", "commit"])]
    revision: Option<String>,
    /// Also exit with 1 if the plan changes anything, has leftovers or predicts a fault; with =faults, only if it predicts a fault
    #[arg(long, value_name = "WHEN", num_args = 0..=1, require_equals = true, default_missing_value = "changes")]
    exit_code: Option<ExitOn>,
    /// How long to wait for the plan [default: 1m; with --local or --commit, no limit]
    #[arg(long, value_name = "DURATION", value_parser = poll::duration)]
    timeout: Option<Duration>,
    /// Print the result for a program to read, or as a comment for a pull request
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Shape>,
    #[command(flatten)]
    detail: Detail,
    #[command(flatten)]
    tools: ToolFlags,
    #[command(flatten, next_help_heading = "Settings for --local without APP")]
    flags: RenderFlags,
    /// What to do about fields that another manager has set [default: adopt]
    #[arg(long, value_name = "POLICY", value_parser = policy)]
    conflict_policy: Option<ConflictPolicy>,
    /// Plan to create the namespace if it is missing
    #[arg(long)]
    create_namespace: bool,
}

impl Args {
    fn is_preview(&self) -> bool {
        self.local.is_some() || self.commit.is_some()
    }

    /// More people read a pull request than may read the cluster, so it gets no live value that git did not supply.
    fn is_for_comment(&self) -> bool {
        matches!(self.output, Some(Shape::Markdown))
    }

    pub(super) fn timeout(&self) -> Option<Duration> {
        self.timeout.or((!self.is_preview()).then_some(TIMEOUT_FOR_STORED_PLAN))
    }
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
enum ExitOn {
    Changes,
    Faults,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum Shape {
    #[value(alias = "table")]
    Text,
    Json,
    Yaml,
    Markdown,
}

fn policy(word: &str) -> Result<ConflictPolicy, &'static str> {
    serde_json::from_value(word.into()).map_err(|_| "write fail, adopt or yield")
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    /// Null for a folder alone.
    application: Option<String>,
    revision: Option<String>,
    commit: Option<String>,
    phase: Option<Phase>,
    /// Whether the plan repairs drift.
    drift: bool,
    /// Null when there is none.
    plan: Option<Plan>,
    /// Why the plan cannot be made, or cannot be applied.
    failure: Option<Failure>,
    #[serde(skip)]
    text: Text,
    /// What was planned, in a few words.
    #[serde(skip)]
    source: String,
    /// The default namespace, which the output leaves out.
    #[serde(skip)]
    namespace: String,
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    if args.affected {
        return affected::run(&args, globals).await;
    }
    if let Some(set) = super::set::for_plan(args.app.as_deref(), args.flags.values_files(), globals).await? {
        let format = match args.output {
            Some(Shape::Markdown) => {
                return Err(hinted("the plan of an ApplicationSet has no Markdown form", "leave -o out"));
            }
            Some(Shape::Json) => Some(Format::Json),
            Some(Shape::Yaml) => Some(Format::Yaml),
            None | Some(Shape::Text) => None,
        };
        let files = (args.local.as_deref(), args.commit.as_deref());
        return super::set::plan(set, files, (format, args.exit_code == Some(ExitOn::Changes)), globals).await;
    }
    let is_preview = args.is_preview();
    let answer = match &args.app {
        _ if !is_preview && !args.flags.values_files().is_empty() => saved::answer(&args)?,
        Some(_) if !args.flags.values_files().is_empty() => {
            return Err(hinted("--values cannot be used with APP, which has its own values", "leave one of them out"));
        }
        Some(app) if !is_preview => stored::answer(app, &args, globals).await?,
        _ => preview::answer(&args, globals).await?,
    };
    match args.output {
        None | Some(Shape::Text) => output::print(&answer.text)?,
        Some(Shape::Json) => Format::Json.print(&answer)?,
        Some(Shape::Yaml) => Format::Yaml.print(&answer)?,
        Some(Shape::Markdown) => output::print_verbatim(&answer.comment(args.detail).to_markdown())?,
    }
    let mut blocks = answer.plan.iter().flat_map(|plan| &plan.resources).filter_map(|planned| planned.blocked.as_ref());
    if is_preview && blocks.any(|failure| failure.reason == reason::FORBIDDEN) {
        let hint = "a dry run needs the rights of the real request: get and patch, create for what is new, and delete \
                    for what is pruned";
        return Err(hinted("the plan is incomplete, because you may not check every object", hint));
    }
    Ok(Outcome::bad_if(answer.is_bad(args.exit_code)))
}

impl Answer {
    fn is_bad(&self, exit_on: Option<ExitOn>) -> bool {
        let differs = self.plan.as_ref().is_some_and(|plan| plan.summary.has_changes() || plan.summary.leftover > 0);
        let predicts = self.plan.as_ref().is_some_and(|plan| !plan.predictions.is_empty());
        self.failure.is_some() || exit_on.is_some_and(|alarm| predicts || (alarm == ExitOn::Changes && differs))
    }

    fn comment(&self, detail: Detail) -> Comment<'_> {
        Comment {
            application: self.application.as_deref(),
            source: &self.source,
            namespace: &self.namespace,
            is_drift: self.drift,
            detail,
            plan: self.plan.as_ref(),
            failure: self.failure.as_ref(),
        }
    }
}
