//! Reads the Applications in a `.ksync.yaml`, and holds them to what the Repository allows.

use std::collections::BTreeMap;

use ksync_api::{API_VERSION, ApplicationSpec, Failure, GROUP, LocalRef, Repository, reason};
use ksync_manifest::{Budget, Document, read_documents_within};
use kube::ResourceExt;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::git_policy::{Switch, forbidden_switches, source_fields, unlisted_field};
use crate::{CredentialHosts, SourceError};

pub const FILE_NAME: &str = ".ksync.yaml";
/// The memory for all such files of one Repository, once they are parsed.
pub const MAX_PARSED_BYTES: usize = 48 << 20;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    api_version: Option<String>,
    kind: Option<String>,
    metadata: Metadata,
    spec: ApplicationSpec,
}

#[derive(Debug, Deserialize)]
pub struct Metadata {
    pub name: String,
    namespace: Option<String>,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    #[serde(default)]
    pub annotations: BTreeMap<String, String>,
}

#[derive(Debug)]
pub struct Definition {
    pub metadata: Metadata,
    pub spec: ApplicationSpec,
    pub path: String,
    pub line: usize,
    /// What it asks for that git may not.
    pub violation: Option<String>,
    /// For each source, the field and the line of its chart's `secretRef`.
    secret_places: Vec<(String, usize)>,
}

impl Definition {
    async fn check_credentials(&mut self, hosts: &mut CredentialHosts<'_>) -> Result<(), SourceError> {
        for (source, (field, line)) in self.spec.each_source().zip(&self.secret_places) {
            if let Some(chart) = source.chart().filter(|_| self.violation.is_none()) {
                self.violation =
                    hosts.objection(chart).await?.map(|objection| format!("{}:{line}: {field} {objection}", self.path));
            }
        }
        Ok(())
    }
}

pub fn check_paths(paths: &[String]) -> Result<(), String> {
    for (index, path) in paths.iter().enumerate() {
        let parts = |path: &'_ str| {
            path.split('/').filter(|part| !matches!(*part, "" | ".")).map(str::to_owned).collect::<Vec<_>>()
        };
        let problem = if path.starts_with('/') {
            "must be relative to the repository's root"
        } else if path.split('/').any(|part| part == "..") {
            "must stay inside the repository, with no .. in it"
        } else if path.rsplit('/').next() != Some(FILE_NAME) {
            "must be a file named .ksync.yaml"
        } else if paths[..index].iter().any(|earlier| parts(earlier) == parts(path)) {
            "is listed twice"
        } else {
            continue;
        };
        return Err(format!("spec.applicationConfigPaths[{index}]: {path:?} {problem}"));
    }
    Ok(())
}

/// The file's Applications, each with its violation if it has one.
pub async fn read(
    repository: &Repository,
    hosts: &mut CredentialHosts<'_>,
    path: &str,
    bytes: &[u8],
    budget: &Budget,
) -> Result<Vec<Definition>, SourceError> {
    let mut definitions = parse(repository, path, bytes, budget).map_err(refused)?;
    for definition in &mut definitions {
        definition.check_credentials(hosts).await?;
    }
    Ok(definitions)
}

fn refused(problem: String) -> Failure {
    Failure::new(reason::DISCOVERY_FAILED, problem)
}

fn parse(repository: &Repository, path: &str, bytes: &[u8], budget: &Budget) -> Result<Vec<Definition>, String> {
    let documents = read_documents_within(path, bytes, budget).map_err(|error| error.to_string())?;
    if documents.is_empty() {
        return Err(format!("{path}:1: the file is empty. Write `applications: []` to have no Applications"));
    }
    let mut definitions = Vec::new();
    for document in &documents {
        for pointer in entry_pointers(path, document)? {
            definitions.push(definition(repository, path, document, &pointer)?);
        }
    }
    Ok(definitions)
}

/// The spec that the file gives the Application `name`, if it defines one.
pub async fn spec_in(
    repository: &Repository,
    hosts: &mut CredentialHosts<'_>,
    path: &str,
    bytes: &[u8],
    name: &str,
) -> Result<Option<ApplicationSpec>, SourceError> {
    let mut definitions = parse(repository, path, bytes, &Budget::new(MAX_PARSED_BYTES)).map_err(refused)?.into_iter();
    let Some(mut definition) = definitions.find(|definition| definition.metadata.name == name) else { return Ok(None) };
    definition.check_credentials(hosts).await?;
    definition.violation.map_or(Ok(Some(definition.spec)), |violation| Err(refused(violation).into()))
}

fn entry_pointers(path: &str, document: &Document) -> Result<Vec<String>, String> {
    let Some(list) = document.value.get("applications") else { return Ok(vec![String::new()]) };
    let mut keys = document.value.as_object().into_iter().flat_map(|entries| entries.keys());
    if let Some(key) = keys.find(|key| *key != "applications") {
        let line = document.line_of(&format!("/{}", escaped(key)));
        return Err(format!("{path}:{line}: unknown field {key}. Beside `applications` the file holds nothing"));
    }
    let not_a_list =
        || format!("{path}:{}: applications must be a list; `[]` is the empty one", document.line_of("/applications"));
    Ok((0..list.as_array().ok_or_else(not_a_list)?.len()).map(|index| format!("/applications/{index}")).collect())
}

fn escaped(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

fn definition(repository: &Repository, path: &str, document: &Document, pointer: &str) -> Result<Definition, String> {
    let at = |field: &[String], problem: &str| {
        let below: String = field.iter().map(|part| format!("/{}", escaped(part))).collect();
        let name = if field.is_empty() { "the Application".to_owned() } else { field.join(".") };
        format!("{path}:{}: {name} {problem}", document.line_of(&format!("{pointer}{below}")))
    };
    let entry: Entry = decode(document.value.pointer(pointer).unwrap_or(&Value::Null))
        .map_err(|(field, problem)| at(&field, &problem))?;
    let violation = violation(repository, &entry).map(|(field, problem)| at(&field, &problem));
    let Entry { metadata, mut spec, .. } = entry;
    spec.service_account_name.clone_from(&repository.spec.application_service_account_name);
    spec.source.repository_ref = Some(LocalRef { name: repository.name_any() });
    for source in &mut spec.additional_sources {
        source.repository_ref = source.repository_ref.take().or_else(|| spec.source.repository_ref.clone());
    }
    let place = |source: Vec<String>| format!("spec.{}.render.helm.chart.secretRef", source.join("."));
    let with_line = |field: String| (document.line_of(&format!("{pointer}/{}", field.replace('.', "/"))), field);
    let secret_places = source_fields(&spec).map(place).map(with_line).map(|(line, field)| (field, line)).collect();
    Ok(Definition { metadata, spec, path: path.to_owned(), line: document.line_of(pointer), violation, secret_places })
}

type Problem = (Vec<String>, String);

pub(crate) fn decode<T: DeserializeOwned>(value: &Value) -> Result<T, Problem> {
    fn parts(path: &serde_ignored::Path<'_>) -> Vec<String> {
        use serde_ignored::Path;
        match path {
            Path::Root => Vec::new(),
            Path::Seq { parent, index } => [parts(parent), vec![index.to_string()]].concat(),
            Path::Map { parent, key } => [parts(parent), vec![key.clone()]].concat(),
            Path::Some { parent } | Path::NewtypeStruct { parent } | Path::NewtypeVariant { parent } => parts(parent),
        }
    }
    let mut unknown = None;
    let mut note = |path: serde_ignored::Path<'_>| unknown = unknown.take().or_else(|| Some(parts(&path)));
    let decoded = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(value, &mut note));
    if let Some(field) = unknown {
        return Err((
            field,
            "is an unknown field. `kubectl explain application --recursive` lists the known ones".to_owned(),
        ));
    }
    decoded.map_err(|error| {
        let field = error.path().iter().map(|part| part.to_string().trim_matches(['[', ']']).to_owned());
        (field.collect(), format!("is not valid: {}", error.inner()))
    })
}

fn violation(repository: &Repository, entry: &Entry) -> Option<Problem> {
    let problem =
        |field: &[&str], text: &str| Some((field.iter().map(|part| (*part).to_owned()).collect(), text.to_owned()));
    let differs = |given: Option<&str>, fixed: Option<&str>| given.is_some() && given != fixed;
    let Entry { metadata, spec, .. } = entry;
    if differs(entry.api_version.as_deref(), Some(API_VERSION)) {
        return problem(&["apiVersion"], &format!("must be {API_VERSION}"));
    }
    if differs(entry.kind.as_deref(), Some("Application")) {
        return problem(&["kind"], "must be Application");
    }
    if differs(metadata.namespace.as_deref(), repository.metadata.namespace.as_deref()) {
        return problem(
            &["metadata", "namespace"],
            "must be the Repository's. Use spec.destination.namespace to deploy elsewhere",
        );
    }
    for (field, entries) in [("labels", &metadata.labels), ("annotations", &metadata.annotations)] {
        if let Some(key) = entries.keys().find(|key| key.starts_with(&format!("{GROUP}/"))) {
            return problem(&["metadata", field, key], "cannot be set from git: that prefix is ksync's own. Remove it");
        }
    }
    if differs(spec.service_account_name.as_deref(), repository.spec.application_service_account_name.as_deref()) {
        let text = "cannot be chosen from git. Remove it; the Repository's spec.applicationServiceAccountName decides";
        return problem(&["spec", "serviceAccountName"], text);
    }
    if differs(spec.source.repository(), repository.metadata.name.as_deref()) {
        return problem(&["spec", "source", "repositoryRef"], "must be the Repository that holds this file. Remove it");
    }
    if let Some(field) = unlisted_field(spec) {
        return Some(([vec!["spec".to_owned()], field].concat(), "cannot be set from git. Remove it".to_owned()));
    }
    let Switch { field, allowance } = forbidden_switches(spec, repository).into_iter().next()?;
    problem(
        &Vec::from_iter(["spec"].into_iter().chain(field.iter().map(String::as_str))),
        &format!("is not allowed. Remove it, or set spec.applicationPolicy.{allowance} on the Repository"),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(text: &str) -> Result<Vec<String>, String> {
        let definitions = parse(
            &Repository::new("platform", Default::default()),
            FILE_NAME,
            text.as_bytes(),
            &Budget::new(MAX_PARSED_BYTES),
        )?;
        definitions.into_iter().map(|each| each.violation.map_or(Ok(each.metadata.name), Err)).collect()
    }

    #[test]
    fn a_file_holds_one_application_or_a_list() {
        assert_eq!(outcome("kind: Application\nmetadata: {name: a}\nspec: {source: {path: a}}").unwrap(), ["a"]);
        let list =
            "applications:\n- {metadata: {name: a}, spec: {source: {}}}\n- {metadata: {name: b}, spec: {source: {}}}";
        assert_eq!(outcome(list).unwrap(), ["a", "b"]);
        assert!(outcome("applications: []").unwrap().is_empty());
    }

    #[test]
    fn each_mistake_is_named_with_its_line() {
        let start = "applications:\n- metadata: {name: a}\n  spec:\n    source: {}\n";
        for (line, expected) in [
            ("    sync: {automatik: true}", ":5: spec.sync.automatik is an unknown field"),
            ("    suspend: often", ":5: spec.suspend is not valid"),
            ("    dependsOn: [{name: 1}]", ":5: spec.dependsOn.0.name is not valid"),
            ("    serviceAccountName: root", ":5: spec.serviceAccountName cannot be chosen"),
            ("    sync: {prune: true}", "spec.applicationPolicy.allowPrune"),
            ("    sync: {pruneProtected: [Secret]}", "spec.applicationPolicy.allowPruneProtected"),
            ("    sync: {conflictPolicy: adopt}", "spec.applicationPolicy.allowAdopt"),
            ("    deletionPolicy: DeleteManagedResources", "spec.applicationPolicy.allowDeleteManagedResources"),
            ("    decryption: {provider: sops, secretRef: {name: theirs}}", "allowDecryptionSecrets"),
            ("  status: {}", ":5: status is an unknown field"),
            ("approval: me", ":5: unknown field approval"),
        ] {
            let message = outcome(&format!("{start}{line}")).unwrap_err();
            assert!(message.contains(expected), "{line}: {message}");
        }
    }

    #[test]
    fn an_emptied_file_is_an_error_and_not_an_empty_list() {
        assert!(outcome("# nothing\n").is_err() && outcome("applications:\n").is_err());
    }

    #[test]
    fn paths_are_relative_unique_inside_and_rightly_named() {
        let check = |paths: &[&str]| check_paths(&paths.iter().map(|path| (*path).to_owned()).collect::<Vec<_>>());
        assert_eq!(check(&[".ksync.yaml", "team/.ksync.yaml"]), Ok(()));
        for paths in
            [&["/.ksync.yaml"][..], &["a/../../.ksync.yaml"], &["apps.yaml"], &["a/.ksync.yaml", "./a//.ksync.yaml"]]
        {
            assert!(check(paths).is_err(), "{paths:?} was accepted");
        }
    }
}
