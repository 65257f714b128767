//! Collects the snapshot that a diagnosis asks for.

mod impact;
mod scope;

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
pub use impact::impact;
use jiff::Timestamp;
use ksync_api::Cause;
use ksync_cluster::{Cluster, Error, Kind, Selector};
use ksync_diagnosis::{Answer, Depth, Filter, Graph, Query, Report, Snapshot, diagnose, graph};
pub use ksync_diagnosis::{Refusal, Subject};
use ksync_manifest::{GroupKind, Interest, Object};
use ksync_rollout::Observation;
pub use scope::{Found, keep_topmost, objects_in, objects_of};
use serde_json::json;

/// The most reads for one observation. What lies beyond is reported as not visible.
const MOST_READS: usize = 1000;
const PARALLEL_READS: usize = 8;
/// From this many selections of one kind in one namespace on, one list of it all is cheaper.
const WIDEN_FROM: usize = 8;
const NAMES: u32 = 500;
const SAMPLE: u32 = 50;
const LOG_LINES: u32 = 40;
const LOG_BYTES: usize = 16 << 10;
const LOG_DEADLINE: std::time::Duration = std::time::Duration::from_secs(3);

/// Judges the subject for a caller that keeps watching. It fails only when the API server does not answer.
pub async fn observe(cluster: &Cluster, subject: Subject) -> Result<Observation, Error> {
    let mut snapshot = Snapshot::new(Timestamp::now());
    let mut report =
        collect(cluster, &mut snapshot, |snapshot| with_wants(diagnose(&subject, snapshot, Depth::Watching))).await?;
    let is_truncated = report.causes.len() > Cause::LIMIT;
    report.causes.truncate(Cause::LIMIT);
    Ok(Observation {
        health: report.health,
        causes: report.causes,
        rejections: report.refusals,
        is_truncated,
        explained: report.explained,
        depends_on_more: !snapshot.is_empty() || report.recheck_after.is_some(),
        interests: interests(report.watched),
        recheck_after: report.recheck_after,
    })
}

/// One thorough look, with warnings, for a caller that does not keep watching. The causes are not cut to any number.
pub async fn inspect(cluster: &Cluster, subject: &Subject) -> Result<Report, Error> {
    let mut snapshot = Snapshot::new(Timestamp::now());
    collect(cluster, &mut snapshot, |snapshot| with_wants(diagnose(subject, snapshot, Depth::Searching))).await
}

/// Like [`inspect`], with the graph of all that the subject owns, selects and refers to.
pub async fn inspect_with_graph(cluster: &Cluster, subject: &Subject) -> Result<(Graph, Report), Error> {
    let judge = |snapshot: &Snapshot| {
        let (mut wanted, report) = with_wants(diagnose(subject, snapshot, Depth::Thorough));
        let mut graph = graph(subject, snapshot);
        wanted.append(&mut graph.wanted);
        (wanted, (graph, report))
    };
    collect(cluster, &mut Snapshot::new(Timestamp::now()), judge).await
}

pub(crate) fn interests(watched: BTreeSet<Query>) -> BTreeSet<Interest> {
    let interest =
        |query: Query| Interest { selector: selector(&query.filter), kind: query.kind, namespace: query.namespace };
    widen(watched).into_iter().map(interest).collect()
}

fn with_wants(mut report: Report) -> (BTreeSet<Query>, Report) {
    (std::mem::take(&mut report.wanted), report)
}

/// Runs `judge`, and reads what it wants, until it wants nothing more.
pub(crate) async fn collect<T>(
    cluster: &Cluster,
    snapshot: &mut Snapshot,
    judge: impl Fn(&Snapshot) -> (BTreeSet<Query>, T),
) -> Result<T, Error> {
    let mut budget = MOST_READS;
    loop {
        let (wanted, result) = judge(snapshot);
        if wanted.is_empty() {
            return Ok(result);
        }
        let mut wanted: Vec<Query> = widen(wanted).into_iter().collect();
        for query in wanted.split_off(wanted.len().min(budget)) {
            snapshot.record(query, Answer::Hidden("too much to read at once".to_owned()));
        }
        budget -= wanted.len();
        let reads = stream::iter(wanted).map(|query| answer(cluster, query)).buffer_unordered(PARALLEL_READS);
        for (query, answer) in reads.try_collect::<Vec<_>>().await? {
            snapshot.record(query, answer);
        }
    }
}

fn widen(queries: BTreeSet<Query>) -> BTreeSet<Query> {
    let mut counts: BTreeMap<Query, usize> = BTreeMap::new();
    for wide in queries.iter().filter_map(Query::widened) {
        *counts.entry(wide).or_default() += 1;
    }
    let is_common = |wide: &Query| counts.get(wide).is_some_and(|count| *count >= WIDEN_FROM);
    queries.into_iter().map(|query| query.widened().filter(is_common).unwrap_or(query)).collect()
}

async fn answer(cluster: &Cluster, query: Query) -> Result<(Query, Answer), Error> {
    let answer = read(cluster, &query).await.or_else(|error| why_hidden(&query.kind, error).map(Answer::Hidden))?;
    Ok((query, answer))
}

/// Why a read failed, in a word or two. An outage stays an error.
fn why_hidden(kind: &GroupKind, error: Error) -> Result<String, Error> {
    match error.api().map(|api| api.code) {
        Some(403) => Ok("forbidden".to_owned()),
        // An aggregated API or a conversion webhook can be down while the cluster is fine.
        Some(code) if !error.is_outage() || code >= 500 && kind.group.contains('.') => {
            Ok(format!("the API server answered {code}"))
        }
        _ if error.is_outage() => Err(error),
        _ => Ok(error.to_string()),
    }
}

/// A log comes from a node, which may be down while the cluster is fine.
async fn log(cluster: &Cluster, namespace: &str, (pod, container): (&str, &str), previous: bool) -> Answer {
    match tokio::time::timeout(LOG_DEADLINE, cluster.logs(namespace, pod, container, previous, (LOG_LINES, LOG_BYTES)))
        .await
    {
        Ok(Ok(text)) if !text.starts_with("unable to retrieve container logs") => {
            Answer::Found(vec![Object::new(json!({"text": text}))])
        }
        _ => Answer::Hidden("the log cannot be read".to_owned()),
    }
}

async fn read(cluster: &Cluster, query: &Query) -> Result<Answer, Error> {
    match &query.filter {
        Filter::Log { pod, container, previous } => {
            return Ok(log(cluster, &query.namespace, (pod, container), *previous).await);
        }
        Filter::Kinds => {
            let entry = |(kind, has_status): (Kind, bool)| {
                let spec = json!({"group": kind.group_kind().group, "plural": kind.plural, "namespaced": kind.namespaced, "hasStatus": has_status});
                Object::new(json!({"metadata": {"name": kind.kind}, "spec": spec}))
            };
            return Ok(Answer::Found(cluster.kinds_under(&query.kind.group).await?.into_iter().map(entry).collect()));
        }
        _ => {}
    }
    let Some(kind) = cluster.preferred_kind(&query.kind).await? else { return Ok(Answer::NotServed) };
    let namespace = &query.namespace;
    Ok(Answer::Found(match &query.filter {
        Filter::Name(name) => cluster.get(&kind, namespace, name).await?.into_iter().collect(),
        Filter::Names => cluster.sample_metadata(&kind, namespace, NAMES).await?,
        Filter::Sample => cluster.sample(&kind, namespace, SAMPLE).await?,
        filter => cluster.list(&kind, namespace, &selector(filter)).await?,
    }))
}

fn selector(filter: &Filter) -> Selector {
    match filter {
        Filter::Name(name) => Selector::name(name),
        Filter::Labels(labels) => Selector::labels(labels.to_string()),
        Filter::Fields(fields) => Selector { fields: fields.clone(), ..Selector::default() },
        Filter::Names | Filter::Sample | Filter::Log { .. } | Filter::Kinds => Selector::default(),
    }
}
