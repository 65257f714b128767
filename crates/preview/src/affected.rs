//! Every Application that the working tree would make, change or remove.

use std::collections::BTreeSet;

use ksync_api::{Action, Application, ApplicationSet, Failure, Release, Repository, Source, is_pin, keys, reason};
use ksync_cluster::Selector;
use ksync_desired::{CredentialHosts, SetInputs, SourceError, config_file};
use ksync_manifest::{Budget, Object, ObjectId};
use ksync_rollout::Name;
use ksync_source::{History, Tree, origin_of, remote_identity};
use kube::ResourceExt;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::files::{Files, in_checkout};
use crate::groundwork::settings_of;
use crate::worklist::{Affected, Effect, Work};
use crate::workspace::{Preview, name_of};

fn typed<T: DeserializeOwned>(object: &Object) -> Option<T> {
    serde_json::from_value(object.value().clone()).ok()
}

impl Preview {
    /// `namespace` is empty for all.
    pub async fn affected(&mut self, namespace: &str) -> Result<Vec<Affected>> {
        let mut work = self.survey(namespace).await?;
        for repository in work.repositories.clone().iter().filter(|one| work.has_remote(one)).collect::<Vec<_>>() {
            self.discover(repository, &mut work).await?;
        }
        loop {
            if let Some(set) = work.open_sets.pop_front() {
                self.generate(&set, &mut work).await?;
                continue;
            }
            let Some(application) = work.open.pop_front() else { return Ok(work.finish()) };
            if work
                .seen
                .insert(name_of(&application), application.clone())
                .is_some_and(|old| old.spec == application.spec)
            {
                continue;
            }
            self.removed = work.found.values().filter(|one| one.is_removed()).map(|one| one.name.clone()).collect();
            self.redefined = work.redefined();
            match self.examine(&application, &mut work).await {
                Err(Error::Cluster(error)) if error.is_outage() => return Err(error.into()),
                Err(error) => {
                    let failure = error
                        .fault()
                        .cloned()
                        .unwrap_or_else(|| Failure::new(reason::RENDER_FAILED, self.redact(&error.to_string())));
                    work.report(&application, Effect::Failed(failure));
                }
                Ok(()) => {}
            }
        }
    }

    async fn survey(&self, namespace: &str) -> Result<Work> {
        let (all, root) = (&Selector::default(), self.local.root.clone().unwrap_or_default());
        let mut applications: Vec<Application> = self.cluster.typed(namespace).list(all).await?;
        let (sets, repositories): (Vec<ApplicationSet>, Vec<Repository>) =
            (self.cluster.typed(namespace).list(all).await?, self.cluster.typed(namespace).list(all).await?);
        let history = History::of_folder(&root, "HEAD");
        let is_ours = |commit: &String| history.as_ref().is_some_and(|history| history.contains(commit));
        let identities = |fits: &dyn Fn(&Repository) -> bool| {
            BTreeSet::from_iter(
                repositories
                    .iter()
                    .filter(|one| !one.spec.git.url.is_empty() && fits(one))
                    .map(|one| remote_identity(&one.spec.git.url)),
            )
        };
        let known = identities(&|_| true);
        let by_commit = identities(&|one| one.status.iter().flat_map(|status| &status.observed_revision).any(is_ours));
        let by_origin = origin_of(&root).map(|origin| remote_identity(&origin)).filter(|origin| known.contains(origin));
        let remote = by_origin
            .or(by_commit.first().cloned())
            .or(known.first().filter(|_| known.len() == 1 && origin_of(&root).is_none()).cloned());
        let advice = "Pass -A, or the namespace of its Applications with -n";
        let remote = remote.ok_or_else(|| {
            Failure::new(
                reason::REPOSITORY_NOT_FOUND,
                format!("no Repository has this checkout's origin or its commits. {advice}"),
            )
        })?;
        let commits: Vec<_> =
            applications.iter().filter_map(|one| one.status.as_ref()?.latest_commit().cloned()).collect();
        // A shallow checkout has none of them, and then nothing tells the branches apart.
        let elsewhere = commits
            .iter()
            .filter(|commit| !is_ours(commit) && in_checkout(&root, commit).is_ok() && commits.iter().any(is_ours))
            .cloned()
            .collect();
        applications.sort_by_key(|one| (!one.spec.source.render.convert, one.labels().contains_key(keys::APPLICATION)));
        Ok(Work {
            stored: applications.iter().map(|one| (name_of(one), one.clone())).collect(),
            open: applications.into(),
            sets: sets.iter().map(|set| (name_of(set), set.clone())).collect(),
            open_sets: sets
                .into_iter()
                .filter(|set| serde_json::json!(set.spec.generators).to_string().contains(r#""git":"#))
                .collect(),
            repositories,
            remote,
            elsewhere,
            ..Work::default()
        })
    }

    /// Follows the `.ksync.yaml` files.
    async fn discover(&self, repository: &Repository, work: &mut Work) -> Result<()> {
        let (tree, namespace) =
            (Tree::of_folder(&self.local.root.clone().unwrap_or_default()), name_of(repository).namespace);
        let mut paths = repository.spec.application_config_paths.clone();
        paths.extend(paths.is_empty().then(|| config_file::FILE_NAME.to_owned()));
        let (mut hosts, budget) =
            (CredentialHosts::new(&self.cluster, repository), Budget::new(config_file::MAX_PARSED_BYTES));
        let mut is_whole = true;
        let is_discovered = |one: &&Application| {
            one.labels().get(keys::REPOSITORY) == repository.metadata.name.as_ref()
                && name_of(*one).namespace == namespace
        };
        let mut dropped: BTreeSet<_> = work.stored.values().filter(is_discovered).map(name_of).collect();
        for path in paths {
            let Ok(content) = tree.file(&path).and_then(|file| tree.read(&file)) else {
                is_whole = false;
                continue;
            };
            let read = SourceError::split(config_file::read(repository, &mut hosts, &path, &content, &budget).await)?;
            is_whole &= read.is_ok();
            let definitions = read.unwrap_or_else(|failure| {
                let name = Name::new(&namespace, &path);
                work.found.insert(name.clone(), Affected { name, cluster: None, effect: Effect::Failed(failure) });
                Vec::new()
            });
            for definition in definitions {
                let mut application = Application::new(&definition.metadata.name, definition.spec);
                application.metadata.namespace = Some(namespace.clone());
                dropped.remove(&name_of(&application));
                match definition.violation {
                    Some(violation) => {
                        work.report(&application, Effect::Failed(Failure::new(reason::DISCOVERY_FAILED, violation)))
                    }
                    None => work.want(application),
                }
            }
        }
        dropped.iter().filter(|_| is_whole).for_each(|name| work.remove(name));
        Ok(())
    }

    async fn generate(&mut self, set: &ApplicationSet, work: &mut Work) -> Result<()> {
        let (name, in_namespace) = (name_of(set), |one: &Name| one.namespace == name_of(set).namespace);
        let existing: Vec<_> = work.stored.values().filter(|one| in_namespace(&name_of(*one))).cloned().collect();
        let repositories: Vec<_> =
            self.upcoming.iter().chain(&work.repositories).filter(|one| in_namespace(&name_of(*one))).collect();
        let generators = serde_json::json!(set.spec.generators).to_string();
        let reads_checkout = repositories.iter().any(|one| {
            work.has_remote(one) && generators.contains(&format!(r#""repositoryRef":{{"name":"{}"}}"#, one.name_any()))
        });
        if !reads_checkout && work.sets.get(&name).is_some_and(|stored| stored.spec == set.spec) {
            return Ok(());
        }
        let inputs = SetInputs {
            members: existing.iter().filter(|one| ksync_generate::is_member(set, one)).cloned().collect(),
            repositories: repositories.into_iter().map(|one| (one.clone(), None)).collect(),
            local: self.local.root.as_deref().filter(|_| reads_checkout).map(Tree::of_folder),
        };
        let generation = self.sources.generate(set, inputs).await?;
        let changes = ksync_generate::compare(set, &generation, &existing);
        self.upcoming.extend(generation.repositories.iter().cloned());
        changes
            .create
            .into_iter()
            .cloned()
            .chain(changes.update.into_iter().map(|(_, new)| new))
            .for_each(|one| work.want(one));
        let pending = changes.pending_removal.into_iter().flat_map(|removal| removal.applications);
        changes
            .remove
            .iter()
            .map(|one| one.name_any())
            .chain(pending)
            .for_each(|member| work.remove(&Name::new(&name.namespace, &member)));
        if let Some(failure) = changes.problems.into_iter().next() {
            let name = Name::new(&name.namespace, &format!("applicationset/{}", name.name));
            work.found.insert(name.clone(), Affected { name, cluster: None, effect: Effect::Failed(failure) });
        }
        Ok(())
    }

    /// Whether a change to the checkout's branch reaches the source.
    async fn follows_checkout(&self, application: &Application, source: &Source, work: &Work) -> bool {
        let Ok(repository) = self.repository(application, source).await else { return false };
        let (revision, root) =
            (source.revision.as_deref().or(repository.spec.revision()), self.local.root.clone().unwrap_or_default());
        let is_fixed = |name: &str| {
            is_pin(name) || name.starts_with("refs/tags/") || in_checkout(&root, &format!("refs/tags/{name}")).is_ok()
        };
        let commit = application.status.as_ref().and_then(|status| status.latest_commit());
        work.has_remote(&repository)
            && revision.map_or(repository.spec.semver().is_none(), |name| !is_fixed(name))
            && !commit.is_some_and(|commit| work.elsewhere.contains(commit))
    }

    async fn examine(&mut self, application: &Application, work: &mut Work) -> Result<()> {
        let (stored, main) = (work.stored.get(&name_of(application)).cloned(), &application.spec.source);
        let mut local_for = Vec::new();
        for source in application.spec.each_source() {
            if self.follows_checkout(application, source, work).await {
                local_for.extend(source.repository().map(str::to_owned));
            }
        }
        let upcoming = work.groundwork.settings.clone();
        let has_new_settings = settings_of(application).iter().any(|id| upcoming.contains_key(id));
        if local_for.is_empty()
            && !has_new_settings
            && stored.as_ref().is_some_and(|stored| stored.spec == application.spec)
        {
            return Ok(());
        }
        let files = match &main.repository_ref {
            Some(named) if local_for.contains(&named.name) => self.working_tree(),
            Some(_) => self.in_repository(application, main, main.revision.as_deref()).await?,
            None => Files::default(),
        };
        let (files, place) =
            (Files { local_for, upcoming, ..files }, (application.destination_namespace(), Some(Release::FIRST)));
        self.aim_at(application).await?;
        let new = self.render(application, &files, &application.spec.sources(), place).await;
        let mut old = None;
        if let Some(stored) = &stored {
            let mut source = stored.spec.source.clone();
            source.revision = stored
                .status
                .as_ref()
                .and_then(|status| status.latest_commit().cloned())
                .filter(|_| source.repository_ref.is_some());
            if let Ok(files) = self.pinned(stored, &source).await {
                let place = (stored.destination_namespace(), place.1);
                old = Some(self.render(stored, &files, &stored.spec.sources(), place).await);
            }
        }
        let is_as_before = match (&old, &new) {
            (Some(Ok((old, _))), Ok((new, _))) => old.hash == new.hash,
            // Trouble that may be the caller's counts only if the controller has it too.
            (Some(Err(error @ Error::Source(old))), Err(Error::Source(new))) if old == new => {
                let mut conditions = stored.iter().flat_map(|one| &one.status).flat_map(|status| &status.conditions);
                error.fault().is_some() || conditions.any(|condition| condition.message.contains(&old.message))
            }
            _ => false,
        };
        if is_as_before {
            work.found.remove(&name_of(application));
            return Ok(());
        }
        let (old, (new, _)) = (old.and_then(Result::ok), new?);
        let converted = new
            .desired
            .objects
            .iter()
            .map(|one| &one.object)
            .filter(|object| object.annotation(keys::CONVERTED_FROM).is_some());
        for object in converted {
            match object.kind() {
                "Repository" => self.upcoming.extend(typed(object)),
                "Application" => typed(object).into_iter().for_each(|child| work.want(child)),
                "ApplicationSet" => work.open_sets.extend(typed(object)),
                _ => {}
            }
        }
        let planned = self.plan(application, &files, None).await?;
        let deleted = planned
            .plan
            .resources
            .iter()
            .filter(|one| one.action == Action::Delete)
            .map(|one| ObjectId::from(&one.resource));
        deleted
            .filter(|id| id.kind.is(ksync_api::GROUP, "Application"))
            .for_each(|id| work.remove(&Name::new(&id.namespace, &id.name)));
        let states = (old.as_ref().map(|(old, _)| &*old.desired), &*new.desired);
        let changed = work.groundwork.add(application, states, &planned.plan);
        work.reopen_readers(&changed);
        work.report(application, if stored.is_some() { Effect::Changed(planned) } else { Effect::Created(planned) });
        Ok(())
    }
}
