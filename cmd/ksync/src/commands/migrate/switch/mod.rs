//! `ksync migrate --from-cluster`. All that a run has done is in the cluster, so the next one goes on from there.

mod earlier_runs;
mod old;
mod plans;
mod setup;
mod way_back;

use anyhow::{Context, Result, anyhow};
use ksync_cluster::{ApplyOptions, Cluster, Error, Mode};
use ksync_manifest::Object;
use ksync_migrate::switch::{self, Order};
use ksync_migrate::{Migration, Severity};

use self::old::Old;
use self::plans::{Review, Standing};
use self::setup::Conversion;
use super::{Args, add_note};
use crate::application::poll::{Check, Poll};
use crate::exit::{Outcome, hinted};
use crate::globals::Globals;
use crate::output::{self, Text, style};
use crate::question::{can_ask, confirm};

const NAMESPACE: &str = "ksync-apps";

async fn put(cluster: &Cluster, object: &Object) -> Result<()> {
    let kind = cluster
        .kind(object.api_version(), object.kind())
        .await?
        .ok_or_else(|| Error::NotInstalled(object.kind().to_owned()))?;
    let applied = cluster.apply(&kind, object, ApplyOptions { mode: Mode::Write, force: true }).await;
    applied.map(drop).with_context(|| format!("cannot store {object}"))
}

/// A window could hold the adoption up, and image automation would push before anyone has agreed.
fn comes_last(object: &Object) -> bool {
    object.kind() == "SyncWindow" || object["spec"]["imageUpdate"].is_object()
}

pub(super) async fn run(names: &[String], args: &Args, globals: &Globals) -> Result<Outcome> {
    let (cluster, mut poll) = (&globals.connect().await?, Poll::new(&globals.deadline));
    let namespace = args.into.as_deref().unwrap_or(NAMESPACE);
    if args.way_back {
        return way_back::print(cluster, namespace).await;
    }
    let old = Old::read(cluster, namespace).await?;
    let Order { pause, mut retire, mut detach } =
        switch::order(&old.resources, names).map_err(|problem| anyhow!(problem))?;
    if retire.is_empty() {
        return Err(hinted(
            "this cluster has no applications of Argo CD or Flux",
            "check the context with `kubectl config current-context`",
        ));
    }
    retire.retain(|at| !old.done.contains(&old.resources[*at].id()));
    detach.retain(|at| !old.done.contains(&old.resources[*at].id()));
    if retire.is_empty() {
        output::say("All of that has been switched already.");
        return Ok(Outcome::Fine);
    }
    let [pause, retire, detach] =
        [pause, retire, detach].map(|indexes| Vec::from_iter(indexes.into_iter().map(|at| &old.resources[at])));

    let conversion = Conversion::of(cluster, &old, namespace, args).await?;
    let made_of = |migration: &Migration, at: usize| &conversion.inputs[migration.made_from[at]];
    let own = conversion.beside.objects.iter().filter(|object| object.kind() == "Application");
    let members = old.resources.iter().filter(|one| switch::set_of(one).is_some()).map(|one| (namespace, one.name()));
    earlier_runs::refuse_old_history(
        cluster,
        own.map(|one| (one.namespace(), one.name())).chain(members).filter(|(_, name)| name.len() <= 63).collect(),
    )
    .await?;
    earlier_runs::remove_obsolete(cluster, namespace, &conversion.beside.objects).await?;
    setup::accounts(cluster, namespace, args, &old, &conversion).await?;
    let mut made = Vec::new();
    for (at, object) in conversion.beside.objects.iter().enumerate().filter(|(_, object)| !comes_last(object)) {
        let input = made_of(&conversion.beside, at);
        if !old.done.contains(&input.id()) || !object.kind().starts_with("Application") {
            setup::store(cluster, object).await?;
        }
        made.extend((object.kind().starts_with("Application") && retire.contains(&input)).then_some(object));
    }
    let set_name = |old: &Object| {
        let is_its_set = |(_, input): &(&Object, &usize)| {
            let set = &conversion.inputs[**input];
            set.kind() == "ApplicationSet"
                && set.namespace() == old.namespace()
                && switch::set_of(old) == Some(set.name())
        };
        let sets = conversion
            .beside
            .objects
            .iter()
            .zip(&conversion.beside.made_from)
            .filter(|(object, _)| object.kind() == "ApplicationSet");
        Some((sets.into_iter().find(is_its_set)?.0.name().to_owned(), old.name().to_owned()))
    };
    let suspended = conversion.in_charge.objects.iter().filter(|object| object["spec"]["suspend"] == true);
    let idle = suspended.chain(retire.iter().copied().filter(|old| switch::is_skipped(old))).map(Object::name);
    let review = Review::of(
        cluster,
        &made,
        &Vec::from_iter(retire.iter().filter_map(|old| set_name(old))),
        (&conversion.in_charge.objects, &Vec::from_iter(idle)),
        &mut poll,
    )
    .await?;
    output::print(&summary(&conversion, &review, &pause, &detach))?;
    if !is_agreed(&review, retire.len(), args, globals)? {
        return Ok(Outcome::Problem);
    }

    let check = async || {
        for resource in pause.iter().chain(&retire) {
            if old::is_syncing(cluster, resource).await? {
                return Ok(Check::Waiting(format!("waiting until Argo CD has ended the sync of {}", resource.name())));
            }
        }
        Ok(Check::Done(()))
    };
    poll.expect("Argo CD's running syncs to end", check).await?;
    for resource in pause.iter().chain(&retire).chain(&detach).filter(|resource| !old.saved.contains(&resource.id())) {
        old::save(cluster, namespace, resource, "saved").await?;
    }
    for resource in &pause {
        old::pause(cluster, resource, false).await?;
    }
    for resource in &detach {
        old::detach(cluster, resource, &retire).await?;
    }
    // A reconcile that was under way may have brought one back, so this ends only with a round that finds none.
    let mut was_clear = false;
    let check = async || {
        for resource in &retire {
            if !old::retire(cluster, resource).await? {
                was_clear = false;
                return Ok(Check::Waiting(format!("retiring {resource}")));
            }
        }
        Ok(if std::mem::replace(&mut was_clear, true) {
            Check::Done(())
        } else {
            Check::Waiting("retiring the old resources".to_owned())
        })
    };
    poll.expect("the old resources to go", check).await?;
    review.adopt(cluster, &mut poll).await.context("the old resources are retired. Run this again to go on")?;
    for (at, object) in conversion.in_charge.objects.iter().enumerate() {
        if retire.contains(&made_of(&conversion.in_charge, at)) || object.kind() == "SyncWindow" {
            setup::store(cluster, object).await?;
        }
    }
    for resource in &retire {
        old::save(cluster, namespace, resource, "done").await?;
    }
    let into = args.into.as_ref().map(|into| format!(" --into {into}")).unwrap_or_default();
    let count = review.standings.len();
    let mut text = Text::from(format!(
        "ksync has taken over {count} Application{}, and syncs automatically where the old tool did.",
        if count == 1 { "" } else { "s" }
    ));
    text.end().labelled("", style::HINT, "next: ", format_args!("`ksync apps -n {namespace}` lists them. `ksync migrate --from-cluster{into} --way-back` prints the way back"));
    output::print(&text).map(|()| Outcome::Fine)
}

fn summary(conversion: &Conversion, review: &Review<'_>, paused: &[&Object], detached: &[&Object]) -> Text {
    let mut text = Text::new();
    for report in &conversion.beside.reports {
        let notes: Vec<_> = report.notes.iter().filter(|note| note.severity != Severity::Info).collect();
        if !notes.is_empty() {
            text.add(style::STRONG, &report.subject).end();
            notes.into_iter().for_each(|note| add_note(&mut text, "", note));
        }
    }
    let settings = conversion
        .inputs
        .iter()
        .filter(|object| object.name() == "argocd-cm")
        .filter_map(|object| object["data"].as_object())
        .flatten();
    let is_relevant = |key: &&String| {
        key.starts_with("kustomize.")
            || key.starts_with("resource.customizations.health")
            || ["resource.inclusions", "resource.exclusions"].contains(&key.as_str())
            || key.contains(".ignoreDifferences")
    };
    let keys: Vec<_> = settings.map(|(key, _)| key).filter(is_relevant).cloned().collect();
    if !keys.is_empty() {
        text.labelled(
            "",
            style::WARNING,
            "warning: ",
            format_args!("these settings of argocd-cm are not converted: {}", keys.join(", ")),
        );
    }
    text.append(&review.text());
    for (resources, what) in [
        (paused, "would bring them back, so it is paused"),
        (detached, "depends on one of them, and goes on without waiting for it"),
    ] {
        for one in resources {
            let warning = format!("{one} of {} {what} until you switch it too", one.namespace());
            text.labelled("", style::WARNING, "warning: ", warning);
        }
    }
    text
}

fn is_agreed(review: &Review<'_>, retired: usize, args: &Args, globals: &Globals) -> Result<bool> {
    let untouched = "The old tool is still in charge, and ksync deploys nothing.";
    let (stuck, changing) = (
        review.count(|one| matches!(one, Standing::Stuck(_))),
        review.count(|one| matches!(one, Standing::Changes(_))),
    );
    let refusal = match () {
        () if stuck > 0 => format!("{stuck} cannot be planned. Fix that, or name the applications to switch."),
        () if changing > 0 && !args.accept_changes => format!(
            "{changing} of the plans change objects. Read them with `ksync plan APP -n {}`, and then pass --accept-changes.",
            args.into.as_deref().unwrap_or(NAMESPACE)
        ),
        () if args.yes => return Ok(true),
        () if !can_ask() => "There is no terminal to ask on. Pass --yes to take over.".to_owned(),
        () if confirm(&format!("Retire {retired} resources of the old tool, and take over?"), &globals.deadline)? => {
            return Ok(true);
        }
        () => "Not confirmed.".to_owned(),
    };
    output::say(format_args!("{refusal} {untouched}"));
    Ok(false)
}
