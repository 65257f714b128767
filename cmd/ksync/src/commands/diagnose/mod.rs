//! `ksync diagnose`

mod dump;
mod logs;
pub(super) mod target;

use std::collections::BTreeSet;

use anyhow::Result;
use ksync_api::{Cause, Failure, HealthState};
use ksync_client::State;
use ksync_client::heartbeat::Liveness;
use ksync_cluster::Cluster;
use ksync_diagnosis::{HiddenRead, Report};
use ksync_sync::{Found, Subject, inspect};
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
/// your credentials, and ksync does not have to be installed. It exits with 1 if anything is unhealthy. Warnings do not count.
#[derive(clap::Args, Debug)]
#[command(
    after_help = "Examples:\n  ksync diagnose payments\n  ksync diagnose deployment/api -n shop\n  ksync diagnose --all -n shop"
)]
#[command(override_usage = "ksync diagnose [OPTIONS] <APP | KIND/NAME | --all | -f PATH>")]
#[command(mut_arg("target", |target| target.required_unless_present("file")))]
pub(crate) struct Args {
    #[command(flatten)]
    target: Target,
    /// Read the objects from a file or folder of `kubectl get -o yaml` or `kubectl cluster-info dump`, or - for stdin; needs no cluster
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    file: Option<std::path::PathBuf>,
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
    /// What is likely to be wrong, but may be intended.
    warnings: Vec<Cause>,
    logs: Vec<Log>,
    not_visible: BTreeSet<HiddenRead>,
    not_checked: Vec<String>,
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    let (mut findings, logs) = match &args.file {
        Some(path) => {
            let (dump, taken) = dump::read(path)?;
            let (objects, title) = args.target.in_dump(&dump, globals.namespace.as_deref())?;
            let report = dump.diagnose(&Subject { objects, ..Subject::default() }, taken);
            let findings =
                Findings { is_cluster_wide: globals.namespace.is_none(), ..summarized(report, BTreeSet::new(), title) };
            let logs = findings.causes.iter().map(|cause| logs::in_dump(&dump, cause)).collect();
            (findings, logs)
        }
        None => in_cluster(&args, globals).await?,
    };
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

async fn in_cluster(args: &Args, globals: &Globals) -> Result<(Findings, Vec<Option<Log>>)> {
    let (cluster, findings) = match args.target.resolve(globals).await? {
        Resolved::Application(app, _) => {
            let (state, liveness) = app.settled_state().await?;
            freshness::note_freeze(&state);
            let mut findings = recorded(&state, &liveness);
            let cluster = match app.target(&state.application).await {
                Err(ksync_cluster::Error::NoContext(why)) => {
                    output::say(format_args!(
                        "note: this is what the controller has recorded, without logs or warnings: {why}"
                    ));
                    findings.not_checked.push("the live objects and their logs".to_owned());
                    let logs = findings.causes.iter().map(|_| None).collect();
                    return Ok((findings, logs));
                }
                target => target?,
            };
            let findings = with_live_evidence(&cluster, &state, findings).await?;
            (cluster, findings)
        }
        Resolved::Objects(cluster, found, title) => {
            let findings = looked_up(&cluster, found, title).await?;
            (cluster, Findings { is_cluster_wide: args.target.is_cluster_wide(), ..findings })
        }
    };
    let logs = logs_of(&cluster, &findings).await;
    Ok((findings, logs))
}

async fn logs_of(cluster: &Cluster, findings: &Findings) -> Vec<Option<Log>> {
    futures::future::join_all(findings.causes.iter().map(|cause| logs::of(cluster, cause))).await
}

/// The controller spends no request on objects that look healthy, so this adds what the caller's own look finds.
async fn with_live_evidence(cluster: &Cluster, state: &State, mut findings: Findings) -> Result<Findings> {
    let mut found = ksync_sync::objects_of(cluster, &state.application).await?;
    let is_left_over =
        |object: &ksync_manifest::Object| state.status.leftovers.iter().any(|one| one.resource == object.reference());
    found.objects.retain(|object| object.annotation(ksync_api::keys::ROLLOUT).is_none() && !is_left_over(object));
    let report = inspect(cluster, &ksync_view::subject(cluster, found.objects).await).await?;
    let is_new = |one: &Cause| {
        findings.causes.iter().all(|known| (&known.reason, &known.resource) != (&one.reason, &one.resource))
    };
    findings.warnings = report.warnings.into_iter().filter(is_new).collect();
    if findings.causes.is_empty() {
        findings
            .causes
            .extend(report.causes.into_iter().filter(|one| one.container.is_some() && one.resource.kind != "Pod"));
    }
    findings.not_checked = report.not_checked;
    findings.not_checked.extend((!found.hidden.is_empty()).then(|| "the objects that you may not list".to_owned()));
    Ok(findings)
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
    Ok(summarized(report, found.hidden, title))
}

/// `unlisted` are the kinds that the subject lacks.
fn summarized(report: Report, unlisted: BTreeSet<HiddenRead>, title: String) -> Findings {
    let count = |state| report.health.values().filter(|verdict| verdict.state == state).count();
    let worst = [HealthState::Degraded, HealthState::Progressing, HealthState::Unknown]
        .into_iter()
        .find(|state| count(*state) > 0);
    let is_blind = worst.is_none() && unlisted.iter().any(|read| WORKLOADS.iter().any(|kind| read.is_list_of(kind)));
    let summary = match report.health.len() {
        _ if is_blind => "nothing that you may read is unhealthy, but you may not read all workloads".to_owned(),
        0 => "it has no objects with a health status".to_owned(),
        1 => String::new(),
        all => format!("{} of {all} objects are healthy", count(HealthState::Healthy)),
    };
    let not_visible = unlisted.into_iter().chain(report.hidden).collect();
    let health = worst.unwrap_or(if is_blind { HealthState::Unknown } else { HealthState::Healthy });
    let Report { causes, warnings, not_checked, .. } = report;
    Findings { title, summary, health, causes, warnings, not_visible, not_checked, ..Findings::default() }
}

/// What `ksync diagnose KIND/NAME` finds and prints.
pub(super) async fn explain(cluster: &Cluster, object: ksync_manifest::Object) -> Result<(Vec<Cause>, Text)> {
    let title = object.to_string();
    let findings = looked_up(cluster, Found { objects: vec![object], ..Found::default() }, title).await?;
    let text = describe(&findings, &logs_of(cluster, &findings).await);
    Ok((findings.causes, text))
}

fn describe(findings: &Findings, logs: &[Option<Log>]) -> Text {
    let mut text = Text::styled(style::STRONG, &findings.title);
    if findings.health == HealthState::Healthy && (findings.failure.is_some() || !findings.causes.is_empty()) {
        text.add(style::BAD, " has a problem").plain(", although what runs now is healthy");
    } else {
        text.plain(" is ").add(style::health(findings.health), findings.health);
    }
    match findings.warnings.len() {
        0 => {}
        count => {
            _ = text.add(style::WARNING, format_args!(", with {count} warning{}", if count == 1 { "" } else { "s" }))
        }
    }
    if !findings.summary.is_empty() {
        text.plain(": ").plain(&findings.summary);
    }
    text.end();
    if let Some(failure) = &findings.failure {
        text.labelled("  ", style::BAD, &format!("{}: ", failure.reason), &failure.message);
    }
    if findings.failure.as_ref().is_some_and(|failure| failure.reason == ksync_api::reason::HOOK_FAILED)
        && findings.causes.iter().all(|cause| cause.reason == ksync_diagnosis::reason::TERMINATING)
    {
        text.labelled(
            "  ",
            style::DIM,
            "log:   ",
            "gone, because the hook's Pods have been deleted. Without a delete policy for failures, they stay",
        );
    }
    let homes: BTreeSet<_> = findings
        .causes
        .iter()
        .chain(&findings.warnings)
        .filter_map(|cause| Some(&cause.chain.first()?.namespace))
        .collect();
    let names_namespaces = homes.len() > 1 || findings.is_cluster_wide;
    for (index, (cause, log)) in findings.causes.iter().zip(logs).enumerate() {
        text.end();
        let is_silent = cause.exit_code.is_some_and(|code| code != 0)
            && cause.field_in.is_none()
            && log.as_ref().is_some_and(Log::is_blank);
        let hint = if is_silent {
            "It says nothing before it ends. Check its command, its arguments and what it reads.".to_owned()
        } else {
            cause.hint.clone()
        };
        let indent = causes::tree(&mut text, &Cause { hint, ..cause.clone() }, names_namespaces);
        if let Some(log) = log {
            text.labelled(&indent, style::DIM, "log:   ", log);
        }
        // Consecutive causes with the same changes show them once, at the end.
        let next = findings.causes.get(index + 1).and_then(|next| next.since_healthy.as_ref());
        if let Some(since) = cause.since_healthy.as_ref().filter(|since| next != Some(since)) {
            text.end().append(&blame::since_healthy(since));
        }
    }
    for (index, warning) in findings.warnings.iter().enumerate() {
        if index == 0 {
            text.end().add(style::WARNING, "Warnings, which may be intended:").end();
        }
        causes::tree(text.end(), warning, names_namespaces);
    }
    if findings.health == HealthState::Healthy && findings.causes.is_empty() && !findings.not_checked.is_empty() {
        if !findings.warnings.is_empty() {
            text.end();
        }
        text.labelled("", style::DIM, "not checked: ", findings.not_checked.join("; "));
    }
    let is_unreported =
        |read: &&HiddenRead| !findings.causes.iter().any(|cause| cause.message.contains(&read.to_string()));
    let unreported: Vec<_> = findings.not_visible.iter().filter(is_unreported).collect();
    if !unreported.is_empty() {
        text.end().append(&causes::not_visible(unreported));
    }
    text
}
