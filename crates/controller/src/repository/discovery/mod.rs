//! Creates, updates and removes the Applications that a Repository's `.ksync.yaml` files define.

mod fields;

use std::collections::BTreeMap;

use ksync_api::{API_VERSION, Application, Failure, Repository, keys, reason};
use ksync_cluster::{ApplyOptions, Error, Mode, Selector};
use ksync_desired::config_file::{self, Definition, FILE_NAME};
use ksync_desired::{CredentialHosts, SourceError};
use ksync_manifest::Object;
use ksync_plan::{Comparison, abridged};
use ksync_rollout::{Event, Name};
use kube::ResourceExt;
use serde_json::{Value, json};

use self::fields::{Fields, overlay};
use crate::context::Context;

const LONGEST_LABEL: usize = 63;
/// How often a write is tried while others keep changing the Application.
const ATTEMPTS: usize = 5;

struct Discovery<'a> {
    context: &'a Context,
    repository: &'a Repository,
    namespace: String,
    problems: Vec<String>,
    lacks_default_file: bool,
    events: &'a mut Vec<Event>,
}

/// Gives what went wrong, if anything. One faulty file or Application holds up no other.
pub(super) async fn run(
    context: &Context,
    repository: &Repository,
    commit: &str,
    events: &mut Vec<Event>,
) -> Result<Option<Failure>, Error> {
    if let Err(problem) = config_file::check_paths(&repository.spec.application_config_paths) {
        return Ok(Some(Failure::new(reason::INVALID_SPEC, problem)));
    }
    let namespace = repository.namespace().unwrap_or_default();
    let mut discovery =
        Discovery { context, repository, namespace, problems: Vec::new(), lacks_default_file: false, events };
    let definitions = discovery.read(commit).await?;
    if repository.name_any().len() <= LONGEST_LABEL {
        discovery.converge(&definitions).await?;
    } else if !definitions.is_empty() {
        discovery
            .problems
            .push(format!("a Repository that defines Applications needs a name of at most {LONGEST_LABEL} characters"));
    }
    Ok((!discovery.problems.is_empty()).then(|| Failure::new(reason::DISCOVERY_FAILED, abridged(discovery.problems))))
}

/// The files that may define Applications.
pub(super) fn paths(repository: &Repository) -> Vec<String> {
    let listed = &repository.spec.application_config_paths;
    if listed.is_empty() { vec![FILE_NAME.to_owned()] } else { listed.clone() }
}

impl Discovery<'_> {
    async fn read(&mut self, commit: &str) -> Result<BTreeMap<String, Definition>, Error> {
        let listed = &self.repository.spec.application_config_paths;
        let mut hosts = CredentialHosts::new(&self.context.cluster, self.repository);
        let mut definitions: BTreeMap<String, Definition> = BTreeMap::new();
        let budget = ksync_manifest::Budget::new(config_file::MAX_PARSED_BYTES);
        for path in &paths(self.repository) {
            let read = match SourceError::split(self.context.sources.read_file(self.repository, commit, path).await)? {
                Ok(bytes) => {
                    SourceError::split(config_file::read(self.repository, &mut hosts, path, &bytes, &budget).await)?
                        .map_err(|failure| failure.message)
                }
                Err(failure) if failure.reason == reason::PATH_NOT_FOUND && listed.is_empty() => {
                    self.lacks_default_file = true;
                    Ok(Vec::new())
                }
                Err(failure) if failure.reason == reason::PATH_NOT_FOUND => {
                    Err(format!("{path} is not in the repository. Add it, or drop it from spec.applicationConfigPaths"))
                }
                Err(failure) => Err(failure.message),
            };
            for definition in read.map_err(|problem| self.problems.push(problem)).unwrap_or_default() {
                let Some(first) = definitions.get_mut(&definition.metadata.name) else {
                    definitions.insert(definition.metadata.name.clone(), definition);
                    continue;
                };
                first.violation = Some(format!(
                    "the Application {} is defined twice, in {}:{} and in {path}:{}. Rename one",
                    first.metadata.name, first.path, first.line, definition.line
                ));
            }
        }
        Ok(definitions)
    }

    async fn converge(&mut self, definitions: &BTreeMap<String, Definition>) -> Result<(), Error> {
        let applications = self.context.cluster.typed::<Application>(&self.namespace);
        let existing = applications
            .list(&Selector::labels(format!("{}={}", keys::REPOSITORY, self.repository.name_any())))
            .await?;
        for application in &existing {
            self.enforce_policy(application, definitions.get(&application.name_any())).await?;
        }
        for definition in definitions.values() {
            let problem = match &definition.violation {
                Some(violation) => Some(violation.clone()),
                None => match self.apply(definition).await {
                    Err(error) if error.is_outage() => return Err(error),
                    applied => applied.err().map(|error| format!("{}:{}: {error}", definition.path, definition.line)),
                },
            };
            self.problems.extend(problem);
        }
        let is_dropped = |application: &&Application| {
            !definitions.contains_key(&application.name_any())
                && application.metadata.deletion_timestamp.is_none()
                && Fields::recorded_on(&Object::new(json!(application))).is_some()
        };
        let dropped: Vec<_> = existing.iter().filter(is_dropped).collect();
        if self.lacks_default_file && !dropped.is_empty() {
            self.problems.push(format!(
                "{FILE_NAME} is gone, and its Applications are kept. Restore it, with `applications: []` to remove them"
            ));
        }
        // One may have moved into a file that cannot be read, or been renamed to one that is refused.
        let is_complete = self.problems.is_empty();
        for dropped in dropped.into_iter().filter(|_| is_complete) {
            // Read again, because enforcing the policy may have changed it.
            let Some(application) = applications.get(&dropped.name_any()).await? else { continue };
            applications.delete(&application).await?;
            self.events.push(Event::normal(reason::DISCOVERED, format!("removed Application/{}", dropped.name_any())));
        }
        Ok(())
    }

    /// An allowance that is withdrawn takes effect at once, although git still asks for the setting.
    async fn enforce_policy(
        &mut self,
        application: &Application,
        definition: Option<&Definition>,
    ) -> Result<(), Error> {
        let forbidden = ksync_desired::git_policy::forbidden_switches(&application.spec, self.repository);
        if forbidden.is_empty() {
            return Ok(());
        }
        let (name, live) = (application.name_any(), Object::new(json!(application)));
        // A backup of the first release keeps no record, so what git asks for counts as set by git.
        let definition = definition.filter(|_| live.annotation(keys::DISCOVERED_FROM).is_some());
        let asked_for = || definition.map(|definition| Fields::of(&self.object(definition)));
        let Some(mut fields) = Fields::recorded_on(&live).or_else(asked_for) else { return Ok(()) };
        let mut patch = Object::default();
        for switch in &forbidden {
            let path: Vec<_> = ["spec"].into_iter().chain(switch.field.iter().map(String::as_str)).collect();
            if !fields.contains(&path) {
                continue;
            }
            // Leaving one of these out would prune objects, or deploy to another cluster.
            if path[1] == "additionalSources" || matches!(path.last(), Some(&("plugin" | "repositoryRef" | "cluster")))
            {
                if !application.spec.suspend {
                    patch.set(&["spec", "suspend"], true);
                }
            } else {
                fields.remove(&path);
                patch.set(&path, Value::Null);
            }
        }
        if !patch.value().is_null() {
            self.record(&mut patch, &name, &fields);
            self.context.cluster.typed::<Application>(&self.namespace).merge_patch(&name, patch.value()).await?;
            self.context.note_edit(&Name::new(&self.namespace, &name));
            let message = match patch["spec"]["suspend"] == true {
                true => format!(
                    "suspended Application/{name}, which has a source or a cluster that spec.applicationPolicy no longer allows"
                ),
                false => format!("switched off in Application/{name} what spec.applicationPolicy no longer allows"),
            };
            self.events.push(Event::normal(reason::DISCOVERED, message));
        }
        Ok(())
    }

    async fn apply(&mut self, definition: &Definition) -> Result<(), Error> {
        let (name, mut verb, mut attempts) = (&definition.metadata.name, None, 1..ATTEMPTS);
        let outcome = loop {
            match self.try_to_apply(definition, &mut verb).await {
                Err(error) if error.is_conflict() && attempts.next().is_some() => {}
                outcome => break outcome,
            }
        };
        let message = verb.map(|verb| format!("{verb} Application/{name} from {}", definition.path));
        self.events.extend(message.map(|message| Event::normal(reason::DISCOVERED, message)));
        outcome
    }

    /// Each write fails if another has come between: that may be a restore, whose record must not be lost unread.
    /// `verb` is set once more than the record has changed.
    async fn try_to_apply(&self, definition: &Definition, verb: &mut Option<&str>) -> Result<(), Error> {
        let (cluster, name) = (&self.context.cluster, &definition.metadata.name);
        let kind = cluster.typed::<Application>(&self.namespace).kind().clone();
        let wanted = self.object(definition);
        let mut object = wanted.clone();
        self.record(&mut object, name, &Fields::of(&wanted));
        let mut note_write = |done| {
            self.context.note_edit(&Name::new(&self.namespace, name));
            *verb = verb.or(done);
        };
        let Some(mut live) = cluster.get(&kind, &self.namespace, name).await? else {
            cluster.apply(&kind, &object, ApplyOptions { mode: Mode::Write, force: false }).await?;
            note_write(Some("created"));
            return Ok(());
        };
        if live.label(keys::REPOSITORY) != self.repository.metadata.name.as_deref() {
            let problem = format!(
                "the Application {name} exists, and this Repository did not create it. Delete it, or rename this one"
            );
            return Err(Error::Malformed(problem));
        }
        // An apply would leave a field that another manager owns too. One write, so that no mix of both specs is seen.
        if Fields::recorded_on(&live).is_some_and(|fields| fields.remove_dropped(&mut live, &object)) {
            overlay(live.value_mut(), object.value());
            live = cluster.replace(&kind, &live).await?;
            note_write(Some("updated"));
        }
        object.set(&["metadata", "resourceVersion"], live.resource_version());
        let result = cluster.apply(&kind, &object, ApplyOptions { mode: Mode::DryRun, force: true }).await?;
        if !Comparison::between(&live, &result.object).is_empty() {
            cluster.apply(&kind, &object, ApplyOptions { mode: Mode::Write, force: true }).await?;
            let mut updated = live.clone();
            overlay(updated.value_mut(), wanted.value());
            note_write((updated != live).then_some("updated"));
        }
        Ok(())
    }

    fn record(&self, object: &mut Object, name: &str, fields: &Fields) {
        let record = fields.record(name);
        self.context.restores.lock().expect(Name::new(&self.namespace, name), &record);
        object.set(&["metadata", "annotations", keys::DISCOVERED_FIELDS], record);
    }

    fn object(&self, definition: &Definition) -> Object {
        let (mut labels, mut annotations) =
            (definition.metadata.labels.clone(), definition.metadata.annotations.clone());
        labels.insert(keys::REPOSITORY.to_owned(), self.repository.name_any());
        labels.extend(self.context.options.shard.clone().map(|shard| (keys::SHARD.to_owned(), shard)));
        annotations.insert(keys::DISCOVERED_FROM.to_owned(), definition.path.clone());
        let name = &definition.metadata.name;
        let metadata = json!({"name": name, "namespace": self.namespace, "labels": labels, "annotations": annotations});
        Object::new(
            json!({"apiVersion": API_VERSION, "kind": "Application", "metadata": metadata, "spec": definition.spec}),
        )
    }
}
