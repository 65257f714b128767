//! `ksync plan --local PATH --affected`

use anyhow::{Context, Result};
use ksync_preview::{Affected, Effect, Local, Planned, Preview};
use serde::Serialize;

use super::{Answer, Args, ExitOn, Shape};
use crate::exit::Outcome;
use crate::globals::Globals;
use crate::local::locate;
use crate::output::markdown::{self, Entry};
use crate::output::{self, Format, Text, style};

#[derive(Serialize)]
struct Item {
    namespace: String,
    cluster: Option<String>,
    /// Changed, Created, Removed or Failed.
    effect: &'static str,
    #[serde(flatten)]
    answer: Answer,
    /// For an Application that has no plan.
    #[serde(skip)]
    fate: &'static str,
}

pub(super) async fn run(args: &Args, globals: &Globals) -> Result<Outcome> {
    let (cluster, (root, _)) =
        (globals.connect().await?, locate(args.local.as_deref().context("--affected needs --local")?)?);
    let namespace = if args.all_namespaces { "" } else { globals.namespace(&cluster) }.to_owned();
    let local = Local {
        root: Some(root),
        age_keys: args.tools.age_keys()?,
        programs: args.tools.programs.read()?,
        ..Local::default()
    };
    let items: Vec<_> = Preview::new(cluster, local)?.affected(&namespace).await?.into_iter().map(item).collect();
    match args.output {
        None | Some(Shape::Text) => output::print(&text(&items, args))?,
        Some(Shape::Json) => Format::Json.print(&serde_json::json!({"items": items}))?,
        Some(Shape::Yaml) => Format::Yaml.print(&serde_json::json!({"items": items}))?,
        Some(Shape::Markdown) => {
            let entries = items.iter().map(|Item { namespace, cluster, effect, answer, fate }| Entry {
                namespace,
                cluster: cluster.as_deref(),
                is_new: *effect == "Created",
                fate,
                comment: answer.comment(args.detail),
            });
            output::print_verbatim(&markdown::overview(&Vec::from_iter(entries)))?;
        }
    }
    let removes = args.exit_code == Some(ExitOn::Changes) && items.iter().any(|item| item.effect == "Removed");
    Ok(Outcome::bad_if(removes || items.iter().any(|item| item.answer.is_bad(args.exit_code))))
}

fn item(Affected { name, cluster, effect }: Affected) -> Item {
    let answer = Answer { application: Some(name.name), ..Answer::default() };
    let planned =
        |Planned { plan, namespace, failure, .. }, answer| Answer { plan: Some(plan), failure, namespace, ..answer };
    let (effect, fate, answer) = match effect {
        Effect::Changed(plan) => ("Changed", "", planned(plan, answer)),
        Effect::Created(plan) => ("Created", "", planned(plan, answer)),
        Effect::Removed { deletes_objects: true } => {
            ("Removed", "removed, with the objects that no other Application takes", answer)
        }
        Effect::Removed { .. } => ("Removed", "removed, and its objects stay", answer),
        Effect::Failed(failure) => ("Failed", "", Answer { failure: Some(failure), ..answer }),
    };
    Item { namespace: name.namespace, cluster, effect, answer, fate }
}

fn text(items: &[Item], args: &Args) -> Text {
    let mut text = Text::new();
    for Item { namespace, cluster, effect, answer, fate } in items {
        text.plain(if *effect == "Created" { "New Application " } else { "Application " });
        text.add(style::STRONG, format_args!("{namespace}/{}", answer.application.as_deref().unwrap_or_default()));
        cluster.iter().fold(&mut text, |text, cluster| text.plain(format_args!(" on {cluster}"))).end();
        match (&answer.plan, &answer.failure) {
            (Some(plan), _) => text.append(&output::plan::diff(plan, &answer.namespace, args.detail)),
            (_, Some(failure)) => text.labelled("  ", style::BAD, &format!("{}: ", failure.reason), &failure.message),
            _ => text.add(style::BAD, format_args!("It is {fate}.")).end(),
        };
        text.end();
    }
    text.plain(format_args!("Affected Applications: {}.", items.len())).end();
    text
}
