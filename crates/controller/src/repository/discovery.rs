//! Creates, updates and removes the Applications that a Repository's `.ksync.yaml` files define.

use std::collections::BTreeMap;

use ksync_api::{API_VERSION, Application, Failure, Repository, keys, reason};
use ksync_cluster::{ApplyOptions, Error, Mode, Selector};
use ksync_desired::SourceError;
use ksync_desired::config_file::{self, Definition, FILE_NAME};
use ksync_manifest::Object;
use ksync_plan::{Comparison, abridged};
use ksync_rollout::{Event, Name};
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::context::Context;

const LONGEST_LABEL: usize = 63;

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

        let mut definitions: BTreeMap<String, Definition> = BTreeMap::new();
        let budget = ksync_manifest::Budget::new(config_file::MAX_PARSED_BYTES);
        for path in &paths(self.repository) {
            let read = match SourceError::split(self.context.sources.read_file(self.repository, commit, path).await)? {
                Ok(bytes) => config_file::read(self.repository, path, &bytes, &budget),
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
        for application in existing.iter().filter(|application| was_discovered(application)) {
            self.enforce_policy(application).await?;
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
            was_discovered(application)
                && application.metadata.deletion_timestamp.is_none()
                && !definitions.contains_key(&application.name_any())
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
    async fn enforce_policy(&mut self, application: &Application) -> Result<(), Error> {
        let mut patch = Object::default();
        for switch in config_file::forbidden_switches(&application.spec, self.repository.spec.application_policy) {
            if was_set_from_git(application, switch.field) {
                patch.set(&[&["spec"], switch.field].concat(), Value::Null);
            }
        }
        if !patch.value().is_null() {
            let name = application.name_any();
            self.context.cluster.typed::<Application>(&self.namespace).merge_patch(&name, patch.value()).await?;
            let message = format!("switched off in Application/{name} what spec.applicationPolicy no longer allows");
            self.events.push(Event::normal(reason::DISCOVERED, message));
        }
        Ok(())
    }

    async fn apply(&mut self, definition: &Definition) -> Result<(), Error> {
        let (cluster, name) = (&self.context.cluster, &definition.metadata.name);
        let kind = cluster.typed::<Application>(&self.namespace).kind().clone();
        let object = self.object(definition);
        let live = cluster.get(&kind, &self.namespace, name).await?;
        if let Some(live) = &live {
            if live.label(keys::REPOSITORY) != self.repository.metadata.name.as_deref() {
                let problem = format!(
                    "the Application {name} exists, and this Repository did not create it. Delete it, or rename this one"
                );
                return Err(Error::Malformed(problem));
            }
            let result = cluster.apply(&kind, &object, ApplyOptions { mode: Mode::DryRun, force: true }).await?;
            if Comparison::between(live, &result.object).is_empty() {
                return Ok(());
            }
        }
        cluster.apply(&kind, &object, ApplyOptions { mode: Mode::Write, force: true }).await?;
        self.context.note_edit(&Name::new(&self.namespace, name));
        let verb = if live.is_some() { "updated" } else { "created" };
        self.events
            .push(Event::normal(reason::DISCOVERED, format!("{verb} Application/{name} from {}", definition.path)));
        Ok(())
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

/// The fields that discovery has applied.
fn applied_fields(application: &Application) -> Option<&Value> {
    let mut entries = application.managed_fields().iter();
    let ours = entries.find(|entry| {
        entry.manager.as_deref() == Some(keys::FIELD_MANAGER) && entry.operation.as_deref() == Some("Apply")
    });
    Some(&ours?.fields_v1.as_ref()?.0)
}

fn was_discovered(application: &Application) -> bool {
    application.annotations().contains_key(keys::DISCOVERED_FROM) && applied_fields(application).is_some()
}

fn was_set_from_git(application: &Application, field: &[&str]) -> bool {
    let pointer: String = ["spec"].iter().chain(field).map(|part| format!("/f:{part}")).collect();
    applied_fields(application).and_then(|fields| fields.pointer(&pointer)).is_some()
}
