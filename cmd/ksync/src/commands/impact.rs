//! `ksync impact`

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use ksync_api::{GROUP, ResourceRef};
use ksync_diagnosis::{Affected, Effect, HiddenRead, Impact};
use ksync_manifest::{Object, ObjectId};
use serde::Serialize;
use serde_json::json;

use super::diagnose::target::{find_kind, no_such_object};
use crate::exit::{Outcome, hinted};
use crate::globals::Globals;
use crate::output::{self, FormatFlag, Text, causes, style};

/// Show what would break if an object were deleted
///
/// It finds the objects that refer to it, with your credentials. It only reads, and ksync does not have to be installed
/// in the cluster.
#[derive(clap::Args, Debug)]
#[command(after_help = "Examples:\n  ksync impact secret/db\n  ksync impact storageclass/fast -o json")]
pub(crate) struct Args {
    /// The object, such as secret/db
    #[arg(value_name = "KIND/NAME")]
    target: String,
    /// Exit with 1 if anything would break or be deleted with it
    #[arg(long)]
    exit_code: bool,
    #[command(flatten)]
    output: FormatFlag,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Answer<'a> {
    resource: ResourceRef,
    affected: Vec<Entry<'a>>,
    notes: &'a [String],
    not_visible: &'a BTreeSet<HiddenRead>,
}

#[derive(Serialize)]
struct Entry<'a> {
    resource: &'a ResourceRef,
    effect: &'static str,
    field: &'a str,
    consequence: &'a str,
    /// From this object down to the one that is deleted, both included.
    chain: Vec<&'a ResourceRef>,
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    let parts =
        args.target.split_once('/').filter(|(word, name)| !word.is_empty() && !name.is_empty() && !name.contains('/'));
    let Some((word, name)) = parts else {
        return Err(hinted(
            format!("{:?} is not KIND/NAME", args.target),
            "name an object as in secret/db or application/web",
        ));
    };
    let cluster = globals.connect().await?;
    let kind = find_kind(&cluster, word).await?;
    let namespace = if kind.namespaced { globals.namespace(&cluster) } else { "" };
    let (target, unread) = match cluster.get(&kind, namespace, name).await {
        Ok(Some(target)) => (target, None),
        Ok(None) => {
            return Err(no_such_object(&cluster, &kind, namespace, word, name, "choose the namespace with -n").await);
        }
        // Who uses a Secret can be told without reading it.
        Err(error) if error.is_forbidden() => {
            let metadata = json!({"name": name, "namespace": namespace});
            let identity = json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata});
            (Object::new(identity), Some(HiddenRead::get(&kind.kind, name, "forbidden")))
        }
        Err(error) => return Err(error.into()),
    };
    let mut impact = ksync_sync::impact(&cluster, &target).await?;
    impact.hidden.extend(unread);
    let target = target.reference();
    match args.output.format() {
        Some(format) => format.print(&answer(&target, &impact))?,
        None => output::print(&tree(&target, &impact))?,
    }
    let hurts = impact.affected.iter().any(|affected| affected.effect != Effect::Optional);
    if args.exit_code && !hurts && !impact.hidden.is_empty() {
        return Err(hinted("cannot tell that nothing breaks", "run it again with read access to what is not visible"));
    }
    Ok(Outcome::bad_if(args.exit_code && hurts))
}

fn word(effect: Effect) -> &'static str {
    match effect {
        Effect::Deleted => "deleted",
        Effect::Breaks => "breaks",
        Effect::Optional => "optional",
    }
}

fn answer<'a>(target: &'a ResourceRef, impact: &'a Impact) -> Answer<'a> {
    let entry = |affected: &'a Affected| {
        let chain = std::iter::successors(Some(affected), |link| link.via.map(|via| &impact.affected[via]));
        Entry {
            resource: &affected.resource,
            effect: word(affected.effect),
            field: &affected.field,
            consequence: &affected.consequence,
            chain: chain.map(|link| &link.resource).chain([target]).collect(),
        }
    };
    let affected = impact.affected.iter().map(entry).collect();
    Answer { resource: target.clone(), affected, notes: &impact.notes, not_visible: &impact.hidden }
}

fn tree(target: &ResourceRef, impact: &Impact) -> Text {
    let mut below: BTreeMap<Option<usize>, Vec<usize>> = BTreeMap::new();
    for (index, affected) in impact.affected.iter().enumerate() {
        below.entry(affected.via).or_default().push(index);
    }
    let mut text = Text::styled(style::STRONG, target);
    text.end();
    let home = if target.kind == "Namespace" { &target.name } else { &target.namespace };
    branches(&mut text, impact, &below, None, (home, ""));
    text.end().add(style::STRONG, summary(target, impact)).end();
    for note in &impact.notes {
        text.labelled("", style::HINT, "note: ", note);
    }
    if !impact.hidden.is_empty() {
        text.append(&causes::not_visible(&impact.hidden));
    }
    text
}

fn branches(
    text: &mut Text,
    impact: &Impact,
    below: &BTreeMap<Option<usize>, Vec<usize>>,
    parent: Option<usize>,
    (home, indent): (&str, &str),
) {
    let children = below.get(&parent).map_or(&[][..], Vec::as_slice);
    for (place, &index) in children.iter().enumerate() {
        let Affected { resource, effect, field, consequence, .. } = &impact.affected[index];
        let (branch, bar) = if place + 1 == children.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        text.add(style::DIM, format_args!("{indent}{branch}")).plain(resource);
        if !resource.namespace.is_empty() && resource.namespace != home {
            text.add(style::DIM, format_args!(" in {}", resource.namespace));
        }
        text.plain("  ").add(if *effect == Effect::Optional { style::WARNING } else { style::BAD }, word(*effect));
        if !consequence.is_empty() {
            text.plain(format_args!(": {consequence}"));
        }
        text.end();
        let indent = format!("{indent}{bar}");
        if !field.is_empty() {
            let stem = if below.contains_key(&Some(index)) { "│ " } else { "  " };
            text.add(style::DIM, format_args!("{indent}{stem}field: {field}")).end();
        }
        branches(text, impact, below, Some(index), (&resource.namespace, &indent));
    }
}

fn summary(target: &ResourceRef, impact: &Impact) -> String {
    if impact.affected.is_empty() {
        let seen = if impact.hidden.is_empty() { "" } else { " in what you may read" };
        return format!("No use of {target} was found{seen}.");
    }
    let count = |effect| impact.affected.iter().filter(|affected| affected.effect == effect).count();
    let counts = [
        (Effect::Deleted, "deleted with it"),
        (Effect::Breaks, "would break"),
        (Effect::Optional, "can work without it"),
    ];
    let counts = counts
        .iter()
        .filter(|(effect, _)| count(*effect) > 0)
        .map(|(effect, words)| format!("{} {words}", count(*effect)));
    let hurt = impact
        .affected
        .iter()
        .filter(|affected| affected.effect != Effect::Optional)
        .map(|affected| &affected.resource);
    let applications: Vec<_> = hurt
        .filter(|resource| ObjectId::from(*resource).kind.is(GROUP, "Application"))
        .map(|resource| &*resource.name)
        .collect();
    let applications = if applications.is_empty() {
        String::new()
    } else {
        format!(" Applications affected: {}.", applications.join(", "))
    };
    format!("Without {target}: {}.{applications}", counts.collect::<Vec<_>>().join(", "))
}
