//! Puts the answers to queries into the state.

use ksync_api::{Application, Failure, GROUP, Revision};
use ksync_manifest::{GroupKind, ObjectId};
use ksync_plan::{DesiredState, Owner as Name, Sighting};
use kube::ResourceExt;

use super::facts::Since;
use super::facts::{Answers, State};
use crate::protocol::{Answer, Outage, Target, Topic, WatchedRecords, is_pending};

impl State {
    pub fn learn(&mut self, answer: Result<Answer, Outage>) {
        let answer = match answer {
            Ok(answer) => answer,
            Err(outage) => return self.fail(outage),
        };
        self.records.age_confirmation(Since::Requests);
        let (cluster, answers) = (self.memory.cluster.clone(), &mut self.answers);
        match answer {
            Answer::WatchedRecords(watched) => self.compare_records(watched),
            Answer::Watched(kind, listing) => {
                self.memory.objects.learn_listing(&kind, listing);
                answers.topics.insert(Topic::Managed(cluster, kind));
                self.clear_derived();
            }
            Answer::Claims(claims) => answers.live.claims = Some(claims),
            Answer::Application(Some(application)) => self.see_application(*application),
            Answer::Application(None) => {
                self.records.is_gone = true;
                self.sight("Application", self.name().name.clone(), None);
            }
            Answer::Revisions(revisions) => self.see_all_revisions(revisions),
            Answer::Revision(_, Some(revision)) => self.see_revision(*revision),
            Answer::Revision(name, None) => self.see_no_revision(name),
            Answer::OtherApplication(name, application) => {
                answers.topics.insert(Topic::Application(name.clone()));
                answers.other_applications.insert(name, application.map(|application| *application));
            }
            Answer::OtherRevision(name, revision) => {
                drop(answers.other_revisions.insert(name, revision.map(|one| *one)))
            }
            Answer::OtherRevisions(name, revisions) => drop(answers.other_histories.insert(name, revisions)),
            Answer::Target(target) => self.see_target(target),
            Answer::Ancestors(ancestors) => answers.ancestors = Some(ancestors),
            Answer::MayRead(name, is_allowed) => drop(answers.readable.insert(name, is_allowed)),
            Answer::Windows(windows) => answers.live.windows = Some(windows),
            Answer::NamespaceLabels(labels) => answers.namespace_labels = Some(labels),
            Answer::Neighbors(neighbors) => answers.neighbors = Some(neighbors),
            Answer::IsNamespaceEnding(is_ending) => answers.is_namespace_ending = Some(is_ending),
            Answer::Commit(resolution) => {
                let repository = self.memory.application().and_then(|own| own.spec.source.repository());
                let name = repository.map(|repository| Name::new(&self.memory.name.namespace, repository));
                answers.topics.extend(name.map(Topic::Repository));
                match &resolution.commit {
                    // The render may have to wait too.
                    Some(Ok(_)) => {}
                    Some(Err(failure)) => self.memory.note_fetch(is_pending(failure), self.now.instant),
                    None => self.memory.note_fetch(true, self.now.instant),
                }
                answers.commit = Some(resolution);
            }
            Answer::Snapshot(revision, state) => self.see_snapshot(revision, state),
            Answer::AccountExists(exists) => {
                answers.account_exists = Some(exists);
                let account = self.account().map(|account| Name::new(&self.name().namespace, account));
                self.answers.topics.extend(account.map(Topic::Account));
            }
            Answer::MayWrite(rights, is_allowed) => drop(answers.rights.insert(rights, is_allowed)),
            Answer::Render(inputs, rendering) => {
                answers.secrets.merge(&rendering.secrets);
                rendering.state.iter().for_each(|state| state.desired.collect_secrets(&mut answers.secrets));
                answers.topics.extend(rendering.topics.iter().cloned());
                if inputs.revision.is_none() {
                    self.memory.note_fetch(rendering.state.as_ref().is_err_and(is_pending), self.now.instant);
                }
                answers.renders.push((*inputs, rendering));
            }
            Answer::Origins(blame) => answers.live.blames.push(*blame),
            Answer::Cluster(reply) => {
                self.memory.objects.learn(reply);
                self.clear_derived();
            }
            Answer::Object(id, object) => drop(answers.live.objects.insert(id, object)),
            Answer::Usage(namespace, usage) => drop(answers.usage.insert(namespace, usage)),
            Answer::Pods(workload, pods) => drop(answers.live.pods.insert(workload, pods)),
            Answer::HelmRelease(number) => answers.helm_release = Some(number),
            Answer::Health(observation) => answers.live.health = Some(observation),
            Answer::PartialHealth(observation) => {
                let interests = observation.interests.iter().cloned();
                answers.topics.extend(interests.map(|interest| Topic::Objects(cluster.clone(), interest)));
                answers.partial_health = Some(observation);
            }
            Answer::Forecast { revision, forecast } => answers.live.forecast = Some((revision, forecast)),
        }
    }

    fn see_target(&mut self, target: Target) {
        if target.id != self.memory.cluster {
            self.memory.set_cluster(target.id.clone());
            self.clear_derived();
        }
        let named = self.memory.application().and_then(|own| own.spec.destination.cluster.as_ref());
        self.answers.topics.extend(named.map(|name| Topic::Cluster(Name::new(&self.memory.name.namespace, name))));
        let reachable_since = target.reachable.clone().and_then(Result::ok);
        self.memory.last_hindrance = self.memory.last_hindrance.max(reachable_since);
        self.answers.target = Some(target);
    }

    pub(super) fn see_snapshot(&mut self, revision: String, state: Result<DesiredState, Failure>) {
        // Later reconciles do not open an older one, so its secrets must not change what this one stores.
        let history = &self.memory.history;
        let is_live = history.in_cluster().chain(history.newest()).any(|one| one.name_any() == revision);
        if let Some(state) = state.as_ref().ok().filter(|_| is_live) {
            self.answers.secrets.merge(&state.inputs.secrets);
            state.desired.collect_secrets(&mut self.answers.secrets);
        }
        self.answers.snapshots.insert(revision, state);
    }

    pub(super) fn fail(&mut self, outage: Outage) {
        if self.ending.outage.is_some() {
            return;
        }
        self.memory.failures += 1;
        if !outage.is_conflict {
            self.memory.last_hindrance = Some(self.now.time);
            self.ending.warnings.push(self.redact(&outage.message));
        }
        (self.ending.outage, self.ending.until) = (Some(outage), None);
    }

    fn compare_records(&mut self, WatchedRecords { application, revisions }: WatchedRecords) {
        let (memory, records) = (&mut self.memory, &mut self.records);
        let trusts_watches = !memory.must_read_records;
        let known = memory.application().and_then(|application| application.metadata.resource_version.as_ref());
        let watched = application.as_ref().and_then(|listing| listing.versions.values().next());
        records.is_application_current = trusts_watches && known.is_some() && known == watched;
        // The second time, the question is only whether the Application has changed since it was confirmed.
        if std::mem::replace(&mut records.has_asked_watches, true) {
            return records.confirmed.iter_mut().for_each(|(_, since)| *since = Since::Nothing);
        }
        if memory.application().is_some_and(|application| application.metadata.deletion_timestamp.is_some()) {
            memory.objects.distrust_watches();
        }
        let Some(listing) = revisions.filter(|_| trusts_watches) else { return records.must_list_revisions = true };
        let namespace = &memory.name.namespace;
        let changed = listing.versions.iter().filter(|((_, name), at)| memory.revision_versions.get(name) != Some(at));
        let is_unlisted = |name: &&String| !listing.versions.contains_key(&(namespace.clone(), (*name).clone()));
        let unlisted = memory.revision_versions.keys().filter(is_unlisted);
        records.unread_revisions = changed.map(|((_, name), _)| name).chain(unlisted).cloned().collect();
        records.must_list_revisions = listing.favors_list(namespace, records.unread_revisions.len());
    }

    pub(super) fn see_application(&mut self, application: Application) {
        self.sight("Application", application.name_any(), application.resource_version());
        let is_being_deleted = application.metadata.deletion_timestamp.is_some();
        if self.memory.set_application(application) {
            self.answers = Answers::default();
            self.records.must_list_revisions |= self.memory.must_read_records;
        }
        if is_being_deleted {
            self.memory.objects.distrust_watches();
        }
        (self.records.is_application_current, self.records.confirmed) =
            (true, Some((self.now.instant, Since::Nothing)));
        self.clear_derived();
    }

    fn see_all_revisions(&mut self, revisions: Vec<Revision>) {
        let mut gone = std::mem::take(&mut self.records.unread_revisions);
        gone.extend(self.memory.revision_versions.keys().cloned());
        for revision in revisions {
            gone.remove(&revision.name_any());
            self.see_revision(revision);
        }
        gone.into_iter().for_each(|name| self.see_no_revision(name));
        (self.records.must_list_revisions, self.memory.must_read_records) = (false, false);
    }

    pub(super) fn see_revision(&mut self, revision: Revision) {
        self.records.unread_revisions.remove(&revision.name_any());
        self.sight("Revision", revision.name_any(), revision.resource_version());
        self.memory.set_revision(revision);
    }

    pub(super) fn see_no_revision(&mut self, name: String) {
        self.records.unread_revisions.remove(&name);
        self.memory.remove_revision(&name);
        self.sight("Revision", name, None);
    }

    fn sight(&mut self, kind: &str, name: String, version: Option<String>) {
        let id = ObjectId { kind: GroupKind::new(GROUP, kind), namespace: self.name().namespace.clone(), name };
        self.records.sightings.push(Sighting { id, version });
    }
}
