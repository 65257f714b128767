//! What the simulated controller reads for `decide`.

use ksync_api::{Cause, Failure, HealthState, reason};
use ksync_diagnosis::{Depth, Subject, Verdict, diagnose};
use ksync_manifest::{Object, ObjectId};
use ksync_plan::{DryRun, Listing, Owner, Reply, Request};
use ksync_rollout::{Answer, Commit, Name, Observation, Query, Rendering, Resolution, Upstream, WatchedRecords};
use kube::ResourceExt;

use super::server::value_of;
use super::world::World;

use super::driver::repository;

impl World {
    pub(super) fn listing(&mut self, kind: &str, name: &Name) -> Option<Listing> {
        Some(self.process.indexes.entry(kind.to_owned()).or_default().listing(name))
    }

    pub(super) fn answer(&mut self, application: usize, name: &Name, query: Query) -> Answer {
        let head = self.process.fetch.and_then(|(_, head)| head);
        let git_is_down = || Failure::new(reason::FETCH_FAILED, "git is down");
        match query {
            Query::WatchedRecords => {
                let (application, revisions) = (self.listing("Application", name), self.listing("Revision", name));
                Answer::WatchedRecords(WatchedRecords { application, revisions })
            }
            Query::Watched(kind) => Answer::Watched(kind.clone(), self.listing(&kind.kind, name)),
            Query::Claims => Answer::Claims(self.process.claims.clone()),
            Query::Application => {
                self.count("get Application");
                Answer::Application(Some(Box::new(self.server.applications[application].clone())))
            }
            Query::Revisions => {
                self.count("list Revisions");
                Answer::Revisions(self.revisions(application).cloned().collect())
            }
            Query::Revision(name) => {
                self.count("get Revision");
                let found = self.server.revisions.get(&name).cloned();
                Answer::Revision(name, found.map(Box::new))
            }
            Query::OtherApplication(other) => {
                self.count("get other Application");
                let found = self.server.applications.iter().find(|one| one.name_any() == other.name).cloned();
                Answer::OtherApplication(other, found.map(Box::new))
            }
            Query::OtherRevision(other) => {
                self.count("get other Revision");
                let found = self.server.revisions.get(&other.name).cloned();
                Answer::OtherRevision(other, found.map(Box::new))
            }
            Query::Target | Query::OtherRevisions(_) | Query::Ancestors { .. } | Query::MayRead(_) => {
                unreachable!("the simulation has one cluster, one namespace and no promotion")
            }
            Query::Neighbors => {
                self.count("list Applications");
                Answer::Neighbors(Vec::new())
            }
            Query::IsNamespaceEnding => Answer::IsNamespaceEnding(false),
            Query::AccountExists => Answer::AccountExists(true),
            Query::Windows => Answer::Windows(self.windows.clone()),
            Query::MayWrite(rights) => {
                self.count("access review");
                Answer::MayWrite(rights, true)
            }
            Query::Snapshot(revision) => {
                let sealed = revision
                    .spec
                    .snapshot
                    .as_ref()
                    .map(|snapshot| &self.sealed[snapshot.nonce.parse::<usize>().unwrap()]);
                let state = sealed.filter(|state| self.key.has_made(&state.hash)).cloned();
                Answer::Snapshot(
                    revision.name_any(),
                    state.ok_or_else(|| Failure::new(reason::SNAPSHOT_UNAVAILABLE, "it is lost")),
                )
            }
            Query::Commit => {
                let mut upstream = Upstream::new(repository(), "git.example/shop".to_owned());
                (upstream.as_of, upstream.commit) =
                    (self.process.fetch.map(|(at, _)| at), head.map(|head| head.to_string()));
                let commit =
                    upstream.commit.clone().map(|id| Commit { id, ..Commit::default() }).ok_or_else(git_is_down);
                Answer::Commit(Resolution { upstream: Some(upstream), commit: Some(commit) })
            }
            Query::Render(inputs) => {
                let commit: usize = inputs.sources.main.revision.as_ref().unwrap().parse().unwrap();
                let state = match self.git.commits[commit][application].state.clone() {
                    _ if head.is_none_or(|head| head < commit) => Err(git_is_down()),
                    state => state.ok_or_else(|| Failure::new(reason::INVALID_MANIFEST, "a file is broken")),
                };
                Answer::Render(inputs, Rendering { state, secrets: self.secrets.clone(), topics: Vec::new() })
            }
            Query::Origins(blame) => Answer::Origins(blame),
            Query::Cluster(request) => Answer::Cluster(self.reply(name, request)),
            Query::Object(id) => {
                self.count("get");
                let found = self.server.objects.get(&id).cloned();
                Answer::Object(id, found)
            }
            Query::Usage(namespace) => {
                ksync_diagnosis::Usage::kinds().for_each(|_| self.count("list"));
                Answer::Usage(namespace, Default::default())
            }
            Query::Pods(workload) => {
                self.count("list");
                Answer::Pods(workload.id(), Some(Vec::new()))
            }
            Query::HelmRelease(_) | Query::NamespaceLabels => panic!("the model has neither charts nor labels"),
            Query::Health(subject) => Answer::Health(self.observe(&subject)),
            Query::PartialHealth(subject) => Answer::PartialHealth(self.observe(&subject)),
            Query::Forecast { revision, .. } => Answer::Forecast { revision, forecast: Default::default() },
        }
    }

    fn reply(&mut self, owner: &Name, request: Request) -> Reply {
        self.count(match request {
            Request::List(_) | Request::Autoscalers(_) | Request::Dependents(_) => "list",
            Request::Get(_) => "get",
            _ => "dry run",
        });
        let objects = &self.server.objects;
        match request {
            Request::List(place) => {
                let is_selected =
                    |one: &&Object| one.kind() == place.kind && Owner::labelled_on(one).as_ref() == Some(owner);
                let found = objects.values().filter(is_selected).cloned().collect();
                Reply::List(place, Ok(found))
            }
            Request::Get(resource) => {
                let found = objects.get(&ObjectId::from(&resource)).cloned();
                Reply::Get(resource, Ok(found))
            }
            Request::DryRun(intent) => {
                if let Some(happen) = self.during_dry_run.take() {
                    happen(self);
                    if !self.watches_lag {
                        self.deliver_events();
                    }
                }
                let result = self.server.applied(&intent);
                Reply::DryRun(intent, Ok(DryRun { is_new: result.uid().is_empty(), result, warnings: Vec::new() }))
            }
            Request::ValidateCreate(object) => Reply::ValidateCreate(object, Ok(())),
            Request::ValidateDelete(live) => Reply::ValidateDelete(live, Ok(())),
            Request::TryPatch(_) | Request::Contents(_) => panic!("no object of the model is invalid or holds others"),
            Request::Autoscalers(namespace) => Reply::Autoscalers(namespace, Ok(Vec::new())),
            Request::Dependents(namespace) => {
                // One list for PVCs, and one for Secrets.
                self.count("list");
                Reply::Dependents(namespace, Default::default())
            }
        }
    }

    fn observe(&mut self, subject: &Subject) -> Observation {
        let mut observation = Observation::default();
        for object in &subject.objects {
            let has_run = object.kind() == "ConfigMap"
                || object["status"]["observedGeneration"] == object["metadata"]["generation"];
            let state = match value_of(object) {
                _ if !has_run => HealthState::Progressing,
                0.. if object["status"]["unready"] != 1 => HealthState::Healthy,
                _ => HealthState::Degraded,
            };
            let (reason, message, is_job) =
                ("Broken".to_owned(), "its value is negative".to_owned(), object.kind() == "Job");
            if state == HealthState::Degraded {
                let (resource, chain) = (object.reference(), vec![object.reference()]);
                observation.causes.push(Cause {
                    reason: reason.clone(),
                    message: message.clone(),
                    resource,
                    chain,
                    ..Cause::default()
                });
            }
            let (terminal, finished) =
                (is_job && state == HealthState::Degraded, is_job && state == HealthState::Healthy);
            observation
                .health
                .insert(object.id(), Verdict { state, reason, message, terminal, finished, is_assumed: false });
            // What the real diagnosis would read to explain an object that is not Healthy.
            if self.requests.is_some() && state != HealthState::Healthy {
                let alone = Subject { objects: vec![object.clone()], ..Subject::default() };
                let wanted =
                    diagnose(&alone, &ksync_diagnosis::Snapshot::new(self.clock().time.0), Depth::Watching).wanted;
                wanted.iter().for_each(|_| self.count("diagnose"));
            }
        }
        observation
    }
}
