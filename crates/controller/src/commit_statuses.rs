//! Reports each Application's state at the git host. The host itself is the record of what it was told.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ksync_api::{Application, CommitStatus, Failure, Repository, keys, reason};
use ksync_cluster::Cluster;
use ksync_desired::{SourceError, secrets};
use ksync_forge::{CheckState, CommitCheck, Forge};
use ksync_notify::commit::{COMMENT_MARK, Report, State, report};
use ksync_rollout::{Event, Name};
use parking_lot::Mutex;

use crate::fetches::Fetches;
use crate::options::Options;
use crate::runtime::events;

/// A state that is overtaken within this time is never sent.
const SETTLING: Duration = Duration::from_millis(500);
/// After failures in a row, for all reports of a Repository.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// For one report that keeps failing, such as one whose comment the token may not write.
const LONGEST_POSTPONEMENT: Duration = Duration::from_secs(300);
/// So that one connection's deadline is enough for them.
const BATCH: usize = 20;
const MOST_REMEMBERED_COMMITS: usize = 32;

#[derive(Clone)]
pub(crate) struct CommitStatuses {
    cluster: Cluster,
    options: Arc<Options>,
    state: Arc<Mutex<Reports>>,
}

#[derive(Default)]
struct Reports {
    /// By Application, the last one that was queued, with the generation of its Repository.
    latest: HashMap<Name, (Report, Option<i64>)>,
    /// By Repository, for as long as its task runs.
    waiting: HashMap<Name, (Repository, BTreeMap<String, Report>)>,
}

/// A report that has failed, and waits while the others go on.
struct Postponed {
    report: Report,
    since: Instant,
    length: Duration,
}

/// What the host is known to have.
#[derive(Default)]
struct Shown {
    /// That of the Repository.
    generation: Option<i64>,
    checks: HashMap<String, Vec<CommitCheck>>,
    commented: HashSet<String>,
}

impl CommitStatuses {
    pub(crate) fn new(cluster: Cluster, options: Options) -> Self {
        Self { cluster, options: options.into(), state: Arc::default() }
    }

    /// It never waits.
    pub(crate) fn observe(&self, fetches: &Fetches, name: &Name, application: &Application, undone: Option<&Failure>) {
        let source = &application.spec.source;
        let Some(own) = source.repository().map(|own| Name::new(&name.namespace, own)) else { return };
        let Some(fetch) = fetches.get(&own).filter(|fetch| fetch.repository.spec.commit_status.is_some()) else {
            return;
        };
        let Some(report) = report(application, undone, self.options.console_url.as_deref()) else { return };
        let (latest, mut state) = ((report.clone(), fetch.repository.metadata.generation), self.state.lock());
        if state.latest.insert(name.clone(), latest.clone()) == Some(latest) {
            return;
        }
        let (repository, reports) = state.waiting.entry(own.clone()).or_insert_with(|| {
            tokio::spawn(self.clone().work(own));
            Default::default()
        });
        repository.clone_from(&fetch.repository);
        reports.insert(name.name.clone(), report);
    }

    pub(crate) fn forget(&self, name: &Name) {
        self.state.lock().latest.remove(name);
    }

    async fn work(self, name: Name) {
        let (mut shown, mut pause, mut last_failure) = (Shown::default(), SETTLING, None);
        let mut postponed = HashMap::<String, Postponed>::new();
        loop {
            tokio::time::sleep(pause).await;
            let (repository, batch) = {
                let Reports { latest, waiting } = &mut *self.state.lock();
                let Some((repository, reports)) = waiting.get_mut(&name) else { return };
                reports.retain(|application, _| latest.contains_key(&Name::new(&name.namespace, application)));
                if reports.is_empty() {
                    return drop(waiting.remove(&name));
                }
                postponed.retain(|application, one| reports.get(application) == Some(&one.report));
                let is_due =
                    |application| postponed.get(application).is_none_or(|one| one.since.elapsed() >= one.length);
                let mut all = Vec::from_iter(
                    reports
                        .iter()
                        .filter(|(application, _)| is_due(*application))
                        .map(|(name, report)| (name.clone(), report.clone())),
                );
                // A failure must not wait behind a thousand successes.
                all.sort_by_key(|(application, report)| {
                    (postponed.contains_key(application), report.state != State::Failed)
                });
                all.truncate(BATCH);
                (repository.clone(), all)
            };
            if batch.is_empty() {
                pause = SETTLING;
                continue;
            }
            if shown.generation != repository.metadata.generation {
                shown = Shown { generation: repository.metadata.generation, ..Shown::default() };
            }
            let (sent, failure) = self.send(&repository, &batch, &mut shown).await;
            if let Some((application, report)) = batch.get(sent).cloned() {
                let length = postponed.get(&application).map_or(SETTLING, |one| one.length) * 2;
                let length = length.min(LONGEST_POSTPONEMENT);
                postponed.insert(application, Postponed { report, since: Instant::now(), length });
            }
            if let Some((latest, reports)) = self.state.lock().waiting.get_mut(&name) {
                // It may name another host now.
                if latest.spec != repository.spec {
                    continue;
                }
                reports.retain(|application, report| {
                    !batch[..sent].iter().any(|(own, old)| own == application && old == report)
                });
            }
            pause = if failure.is_some() { (pause * 2).min(LONGEST_PAUSE) } else { SETTLING };
            if let Some(failure) = failure.as_ref().filter(|failure| last_failure.as_ref() != Some(*failure)) {
                let text = format!("cannot report on commits, and will try again: {}", failure.message);
                events::publish(&self.cluster, &repository, vec![Event::warning(reason::COMMIT_STATUS_FAILED, text)])
                    .await;
            }
            last_failure = failure;
        }
    }

    /// Gives how many have arrived, and why the next has not.
    async fn send(
        &self,
        repository: &Repository,
        batch: &[(String, Report)],
        shown: &mut Shown,
    ) -> (usize, Option<Failure>) {
        let Some(settings) = repository.spec.commit_status.clone() else { return (batch.len(), None) };
        let secret = match self.secret(repository, &settings).await {
            Ok(secret) => secret,
            Err(failure) => return (0, Some(failure)),
        };
        let (url, hosts, batch, mut own) = (
            repository.spec.git.url.clone(),
            self.options.allowed_hosts.clone(),
            batch.to_vec(),
            std::mem::take(shown),
        );
        let (answer, answered) = tokio::sync::oneshot::channel();
        let send = move || {
            let mut sent = 0;
            let outcome = Forge::for_commits(&settings, &url, &secret, &hosts).and_then(|forge| {
                batch.iter().try_for_each(|(_, report)| own.tell(&forge, report).map(|()| sent += 1))
            });
            drop(answer.send((own, sent, outcome.err())));
        };
        // Not in the pool for blocking work, where a host that hangs would take the threads of fetches and renders.
        let _ = std::thread::Builder::new().name("commit-status".to_owned()).spawn(send);
        let Ok((own, sent, failure)) = answered.await else {
            return (0, Some(Failure::new(reason::COMMIT_STATUS_FAILED, "ksync could not start the request")));
        };
        *shown = own;
        (sent, failure)
    }

    async fn secret(
        &self,
        repository: &Repository,
        settings: &CommitStatus,
    ) -> Result<ksync_source::SecretEntries, Failure> {
        let (namespace, failed) = (repository.metadata.namespace.as_deref().unwrap_or_default(), |why| {
            Failure::new(reason::COMMIT_STATUS_FAILED, why)
        });
        let named = settings.secret_ref.as_ref().or(repository.spec.credentials().0);
        let read = SourceError::split(secrets::opted_in(&self.cluster, namespace, named, keys::GIT_CREDENTIALS).await);
        read.map_err(|outage| failed(outage.to_string()))??
            .ok_or_else(|| failed("set spec.commitStatus.secretRef".to_owned()))
    }
}

impl Shown {
    fn tell(&mut self, forge: &Forge, report: &Report) -> Result<(), Failure> {
        let Report { commit, context, state, description, link, comment } = report.clone();
        if !self.checks.contains_key(&commit) {
            if self.checks.len() >= MOST_REMEMBERED_COMMITS {
                *self = Self { generation: self.generation, ..Self::default() };
            }
            self.checks.insert(commit.clone(), forge.checks(&commit)?);
        }
        let state = match state {
            State::Waiting => CheckState::Pending,
            State::Healthy => CheckState::Success,
            State::Failed => CheckState::Failure,
        };
        let (check, checks) =
            (CommitCheck { context, state, description, link }, self.checks.entry(commit.clone()).or_default());
        if forge.set_check(&commit, &check, checks.iter().find(|old| old.context == check.context))? {
            checks.retain(|old| old.context != check.context);
            checks.push(check);
            std::thread::sleep(forge.pause_between_writes());
        }
        if let Some((blamed, text)) = comment.filter(|(blamed, _)| !self.commented.contains(blamed)) {
            forge.comment_once(&blamed, COMMENT_MARK, &text)?;
            self.commented.insert(blamed);
        }
        Ok(())
    }
}
