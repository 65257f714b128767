//! `ksync diagnose`

mod logs;
pub(super) mod target;

use std::collections::BTreeSet;

use anyhow::Result;
use ksync_api::{Cause, Failure, HealthState};
use ksync_client::State;
use ksync_client::heartbeat::Liveness;
use ksync_cluster::Cluster;
use ksync_diagnosis::HiddenRead;
use ksync_sync::{Found, inspect};
use serde::Serialize;

use self::logs::Log;
use self::target::{Resolved, Target};
use crate::application::freshness;
use crate::exit::Outcome;
use crate::globals::Globals;
use crate::output::{self, FormatFlag, Text, blame, causes, style};

/// A namespace is not known to be Healthy while one of these cannot be listed.
const WORKLOADS: [&str; 6] = ["Pod", "Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob"];

/// Name the root causes of what is wrong with an Application, any object, or a namespace
///
/// For an Application it prints what the controller has recorded. With KIND/NAME or --all, it reads the cluster with
/// your credentials, and ksync does not have to be installed. It exits with 1 if anything is unhealthy.
#[derive(clap::Args, Debug)]
#[command(
    after_help = "Examples:\n  ksync diagnose payments\n  ksync diagnose deployment/api -n shop\n  ksync diagnose --all -n shop"
)]
#[command(override_usage = "ksync diagnose [OPTIONS] <APP | KIND/NAME | --all>")]
pub(crate) struct Args {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    output: FormatFlag,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Findings {
    #[serde(skip)]
    title: String,
    #[serde(skip)]
    summary: String,
    #[serde(skip)]
    is_cluster_wide: bool,
    health: HealthState,
    /// Since when the controller has not run.
    #[serde(skip_serializing_if = "Option::is_none")]
    stale: Option<String>,
    causes: Vec<Cause>,
    /// What stops an Application, if it is not a live object: for example, a template that does not render.
    #[serde(skip_serializing_if = "Option::is_none")]
    failure: Option<Failure>,
    logs: Vec<Log>,
    not_visible: BTreeSet<HiddenRead>,
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    let (cluster, mut findings) = match args.target.resolve(globals).await? {
        Resolved::Application(app, _) => {
            let (state, liveness) = app.settled_state().await?;
            (app.cluster, recorded(&state, &liveness))
        }
        Resolved::Objects(cluster, found, title) => {
            let findings = looked_up(&cluster, found, title).await?;
            (cluster, Findings { is_cluster_wide: args.target.is_cluster_wide(), ..findings })
        }
    };
    let mut logs = Vec::new();
    for cause in &findings.causes {
        logs.push(logs::of(&cluster, cause).await);
    }
    match args.output.format() {
        Some(format) => {
            findings.logs = logs.into_iter().flatten().collect();
            format.print(&findings)?;
        }
        None => output::print(&describe(&findings, &logs))?,
    }
    let is_healthy = matches!(findings.health, HealthState::Healthy | HealthState::Suspended);
    Ok(Outcome::bad_if(!is_healthy || !findings.causes.is_empty() || findings.failure.is_some()))
}

fn recorded(state: &State, liveness: &Liveness) -> Findings {
    let unseen = (!state.is_current()).then(|| "the controller has not seen this spec yet; is it running?".to_owned());
    let stale = liveness.caveat().filter(|_| liveness.is_stopped());
    if stale.is_none() && unseen.is_none() {
        freshness::warn(liveness);
    }
    Findings {
        title: format!("Application {}", state.application.metadata.name.as_deref().unwrap_or_default()),
        summary: stale.clone().or(unseen).unwrap_or_default(),
        health: if stale.is_some() { HealthState::Unknown } else { state.status.health.state },
        stale,
        failure: state.failure(),
        causes: state.status.diagnosis.clone(),
        ..Findings::default()
    }
}

async fn looked_up(cluster: &Cluster, found: Found, title: String) -> Result<Findings> {
    let report = inspect(cluster, &ksync_view::subject(cluster, found.objects).await).await?;
    let count = |state| report.health.values().filter(|verdict| verdict.state == state).count();
    let worst = [HealthState::Degraded, HealthState::Progressing, HealthState::Unknown]
        .into_iter()
        .find(|state| count(*state) > 0);
    let is_blind =
        worst.is_none() && found.hidden.iter().any(|read| WORKLOADS.iter().any(|kind| read.is_list_of(kind)));
    let summary = match report.health.len() {
        _ if is_blind => "nothing that you may read is unhealthy, but you may not read all workloads".to_owned(),
        0 => "it has no objects with a health status".to_owned(),
        1 => String::new(),
        all => format!("{} of {all} objects are healthy", count(HealthState::Healthy)),
    };
    let not_visible = found.hidden.into_iter().chain(report.hidden).collect();
    let health = worst.unwrap_or(if is_blind { HealthState::Unknown } else { HealthState::Healthy });
    Ok(Findings { title, summary, health, causes: report.causes, not_visible, ..Findings::default() })
}

/// What `ksync diagnose KIND/NAME` finds and prints.
pub(super) async fn explain(cluster: &Cluster, object: ksync_manifest::Object) -> Result<(Vec<Cause>, Text)> {
    let title = object.to_string();
    let findings = looked_up(cluster, Found { objects: vec![object], ..Found::default() }, title).await?;
    let mut logs = Vec::new();
    for cause in &findings.causes {
        logs.push(logs::of(cluster, cause).await);
    }
    let text = describe(&findings, &logs);
    Ok((findings.causes, text))
}

fn describe(findings: &Findings, logs: &[Option<Log>]) -> Text {
    let mut text = Text::styled(style::STRONG, &findings.title);
    if findings.health == HealthState::Healthy && (findings.failure.is_some() || !findings.causes.is_empty()) {
        text.add(style::BAD, " has a problem").plain(", although what runs now is healthy");
    } else {
        text.plain(" is ").add(style::health(findings.health), findings.health);
    }
    if !findings.summary.is_empty() {
        text.plain(": ").plain(&findings.summary);
    }
    text.end();
    if let Some(failure) = &findings.failure {
        text.labelled("  ", style::BAD, &format!("{}: ", failure.reason), &failure.message);
    }
    let homes: BTreeSet<_> = findings.causes.iter().filter_map(|cause| Some(&cause.chain.first()?.namespace)).collect();
    let names_namespaces = homes.len() > 1 || findings.is_cluster_wide;
    for (index, (cause, log)) in findings.causes.iter().zip(logs).enumerate() {
        text.end();
        let indent = causes::tree(&mut text, cause, names_namespaces);
        if let Some(log) = log {
            text.labelled(&indent, style::DIM, "log:   ", log);
        }
        // Consecutive causes with the same changes show them once, at the end.
        let next = findings.causes.get(index + 1).and_then(|next| next.since_healthy.as_ref());
        if let Some(since) = cause.since_healthy.as_ref().filter(|since| next != Some(since)) {
            text.end().append(&blame::since_healthy(since));
        }
    }
    let is_unreported =
        |read: &&HiddenRead| !findings.causes.iter().any(|cause| cause.message.contains(&read.to_string()));
    let unreported: Vec<_> = findings.not_visible.iter().filter(is_unreported).collect();
    if !unreported.is_empty() {
        text.end().append(&causes::not_visible(unreported));
    }
    text
}
