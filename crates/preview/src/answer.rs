//! Runs the controller's planning with the caller's credentials.

use futures::{StreamExt, TryStreamExt, stream};
use ksync_api::{Application, Condition, Failure, History, Revision, reason};
use ksync_plan::{DesiredState, Ignore};
use ksync_rollout::{Answer, Clock, Memory, Previewed, Query, Settings, State, WatchedRecords};
use ksync_sync::{CONCURRENT_REQUESTS, PodTrials};
use kube::ResourceExt;

use crate::error::{Error, Result};
use crate::files::Files;
use crate::workspace::{Preview, name_of, reads_cluster};

/// What is planned.
pub(crate) struct Subject<'a> {
    /// As it is in the cluster.
    pub(crate) stored: &'a Application,
    /// As the files define it.
    pub(crate) application: &'a Application,
    pub(crate) history: &'a History,
    pub(crate) files: &'a Files,
    pub(crate) wanted: &'a DesiredState,
}

impl Preview {
    /// Adds to `warnings` what the caller could not find out.
    pub(crate) async fn as_the_controller_would(
        &mut self,
        subject: &Subject<'_>,
        warnings: &mut Vec<String>,
    ) -> Result<Previewed> {
        let name = name_of(subject.stored);
        let now = Clock { time: ksync_api::Time::now(), instant: std::time::Instant::now() };
        let settings = Settings {
            sinks: Default::default(),
            health_checks: String::new(),
            default_service_account: None,
            namespace: String::new(),
            heartbeat: None,
            resync_interval: std::time::Duration::MAX,
            key: self.key.clone(),
            seal_key_id: String::new(),
            connected_since: now.time,
            stale_watches: Vec::new(),
        };
        let mut state = State::new(Memory::new(name.clone(), self.target.id().clone()), settings, now);
        state.hide(&self.secrets);
        let ignore = Ignore::parse(&subject.application.spec.sync.ignore_fields)?;
        loop {
            let queries = match ksync_rollout::preview(&state, &ignore, subject.wanted) {
                Ok(previewed) => return Ok(previewed),
                Err(queries) => queries,
            };
            let mut requests = Vec::new();
            for query in queries {
                match query {
                    Query::Cluster(request) => requests.push(request),
                    other => state.learn(Ok(self.answer(subject, other, warnings).await?)),
                }
            }
            let replies = stream::iter(requests).map(|request| ksync_sync::answer(&self.target, &name, request));
            let replies: Vec<_> = replies.buffered(CONCURRENT_REQUESTS).try_collect().await?;
            replies.into_iter().for_each(|reply| state.learn(Ok(Answer::Cluster(reply))));
        }
    }

    async fn answer(&mut self, subject: &Subject<'_>, query: Query, warnings: &mut Vec<String>) -> Result<Answer> {
        Ok(match query {
            Query::WatchedRecords => Answer::WatchedRecords(WatchedRecords::default()),
            Query::Watched(kind) => Answer::Watched(kind, None),
            Query::Application => Answer::Application(Some(Box::new(subject.application.clone()))),
            Query::Revisions => Answer::Revisions(subject.history.revisions().to_vec()),
            Query::Claims => Answer::Claims(self.claims(subject.application, subject.files, warnings).await?),
            Query::OtherApplication(name) => {
                // One that the caller may not read is taken to exist, and so to keep its objects.
                let found = self.cluster.typed(&name.namespace).get(&name.name).await;
                Answer::OtherApplication(name, found.unwrap_or_else(|_| Some(Application::default())).map(Box::new))
            }
            Query::OtherRevision(name) => {
                let found = self.cluster.typed(&name.namespace).get(&name.name).await;
                Answer::OtherRevision(name, found.unwrap_or_default().map(Box::new))
            }
            Query::Neighbors => {
                Answer::Neighbors(crate::siblings::neighbors(&self.cluster, &name_of(subject.stored)).await?)
            }
            // The caller has no keys, so it is rendered again.
            Query::Snapshot(revision) => {
                let revision = subject.history.named(&revision.name_any()).ok_or_else(unexpected)?;
                let state = match self.state_of(subject.stored, subject.history, revision).await {
                    Ok(state) => Ok(DesiredState { hash: revision.spec.desired_state_hash.clone(), ..state }),
                    Err(Error::Cluster(error)) if error.is_outage() => return Err(error.into()),
                    Err(error) => Err(Failure::new(reason::RENDER_FAILED, error)),
                };
                Answer::Snapshot(revision.name_any(), state)
            }
            // The caller may not act as another account, so each is taken to have the right.
            Query::MayWrite(rights) => Answer::MayWrite(rights, true),
            Query::Forecast { revision, changeset, secrets } => {
                let forecast = ksync_sync::predict(&self.target, &changeset, &PodTrials::default(), &secrets).await?;
                Answer::Forecast { revision, forecast }
            }
            Query::Object(id) => {
                let found = ksync_sync::find_object(&self.target, &id).await?;
                Answer::Object(id, found)
            }
            Query::Usage(namespace) => {
                let usage = ksync_sync::usage(&self.target, &namespace).await?;
                Answer::Usage(namespace, usage)
            }
            _ => return Err(unexpected()),
        })
    }

    /// Renders a Revision again, and fails unless that gives what it gave the controller.
    pub(crate) async fn state_of(
        &mut self,
        application: &Application,
        history: &History,
        revision: &Revision,
    ) -> Result<DesiredState> {
        let spec = &revision.spec;
        let files = self.pinned(application, &spec.source).await?;
        let namespace = spec.destination.namespace.as_deref().unwrap_or_default();
        let (state, lookups) = self.render(application, &files, &spec.sources(), (namespace, spec.release)).await?;
        // The controller watches what a render reads, and would have answered a change with a Revision or a stall.
        let conditions = application.status.as_ref().map_or(&[][..], |status| &status.conditions);
        let is_current = history.newest() == Some(revision)
            && spec.restores.is_none()
            && !application.spec.suspend
            && !Condition::find(conditions, Condition::STALLED).is_some_and(Condition::is_true);
        if !is_current && reads_cluster(&spec.sources(), &lookups) {
            let changed = "values or objects that it reads from the cluster may have changed since";
            return Err(Failure::new(reason::RENDER_FAILED, changed).into());
        }
        Ok(state)
    }
}

fn unexpected() -> Error {
    ksync_cluster::Error::Malformed(
        "planning has asked for something that only a controller knows. Please report it".to_owned(),
    )
    .into()
}
