//! The cluster, git, the git hosts and the plugins, as generators see them. It is for a thread outside the runtime.

use std::sync::OnceLock;
use std::time::Duration;

use ksync_api::{ApplicationSet, Failure, LocalRef, PullRequest, RemoteCluster, Repository, keys, reason};
use ksync_cluster::Selector;
use ksync_forge::{Forge, Provider};
use ksync_generate::{GitPaths, Host, HostKind, Plugin, Templates, World};
use ksync_source::{Entry, EntryKind, JsonApi, SecretEntries, Tree, join_path};
use kube::ResourceExt;
use serde_json::{Value, json};
use tokio::runtime::Handle;

use super::SetInputs;
use super::members::Members;
use crate::convert::clusters_in;
use crate::error::SourceError;
use crate::secrets::{self, core_kind, refusal};
use crate::sources::Sources;

const MOST_PATHS: usize = 500_000;
const MOST_FILE_BYTES: usize = 32 << 20;
const PLUGIN_SECONDS: u64 = 30;

pub(super) struct Outside {
    sources: Sources,
    pub(super) set: ApplicationSet,
    pub(super) inputs: SetInputs,
    pub(super) members: Members,
    namespace: String,
    runtime: Handle,
    outage: OnceLock<SourceError>,
}

fn failed(problem: String) -> Failure {
    Failure::new(reason::GENERATOR_FAILED, problem)
}

impl Outside {
    pub(super) fn new(sources: Sources, set: ApplicationSet, inputs: SetInputs, members: Members) -> Self {
        let namespace = set.namespace().unwrap_or_default();
        Self { sources, set, inputs, members, namespace, runtime: Handle::current(), outage: OnceLock::new() }
    }

    /// If this is set, the result says nothing about the set.
    pub(super) fn outage(&self) -> Option<SourceError> {
        self.outage.get().cloned()
    }

    fn wait<T>(&self, work: impl Future<Output = Result<T, SourceError>>) -> Result<T, Failure> {
        self.runtime.block_on(work).map_err(|error| match error {
            SourceError::Failed(failure) => failure,
            outage => {
                self.outage.get_or_init(|| outage);
                failed("the API server is out of reach".to_owned())
            }
        })
    }

    fn repository(&self, name: &str) -> Result<&Repository, Failure> {
        match self.inputs.repositories.iter().find(|(repository, _)| repository.name_any() == name) {
            Some((repository, None)) => Ok(repository),
            Some((_, Some(failure))) => Err(failure.clone()),
            None => {
                let advice = "Create it in the set's namespace and shard, or correct repositoryRef";
                Err(Failure::new(reason::REPOSITORY_NOT_FOUND, format!("Repository/{name} does not exist. {advice}")))
            }
        }
    }

    fn read<T: Send + 'static>(
        &self,
        repository: &str,
        commit: &str,
        read: impl Fn(&Tree) -> Result<T, Failure> + Send + Sync + 'static,
    ) -> Result<T, Failure> {
        match &self.inputs.local {
            Some(tree) => read(tree),
            None => {
                self.wait(self.sources.read_files(self.repository(repository)?, commit, move |tree, _| read(&tree)))
            }
        }
    }

    fn secret(&self, name: Option<&str>) -> Result<SecretEntries, Failure> {
        let reference = name.map(|name| LocalRef { name: name.to_owned() });
        let read =
            secrets::opted_in(&self.sources.controller, &self.namespace, reference.as_ref(), keys::GIT_CREDENTIALS);
        Ok(self.wait(read)?.unwrap_or_default())
    }

    fn forge(&self, Host { kind, api, repository, token }: &Host) -> Result<Forge, Failure> {
        let provider = match kind {
            HostKind::GitHub => Provider::GitHub,
            HostKind::GitLab => Provider::GitLab,
            HostKind::Gitea => Provider::Gitea,
        };
        let secret = self.secret(token.as_ref().map(|token| &*token.secret_name))?;
        Forge::open(
            provider,
            api,
            repository,
            (&secret, token.as_ref().map_or("", |token| &token.key)),
            &self.sources.remotes.fetcher.hosts,
        )
    }
}

pub(super) fn read_all(tree: &Tree, paths: &[String]) -> Result<Vec<Vec<u8>>, Failure> {
    let mut left = MOST_FILE_BYTES;
    let read = |path: &String| {
        let content = tree.read(&tree.file(path)?)?;
        let too_large = || failed(format!("the files are larger than {} MiB together", MOST_FILE_BYTES >> 20));
        left = left.checked_sub(content.len()).ok_or_else(too_large)?;
        Ok(content)
    };
    paths.iter().map(read).collect()
}

pub(super) fn walk(tree: &Tree) -> Result<GitPaths, Failure> {
    let (mut paths, mut open): (_, Vec<Entry>) = (GitPaths::default(), Vec::from_iter(tree.find("")?));
    while let Some(folder) = open.pop() {
        for (name, kind) in tree.list(&folder)?.into_iter().filter(|(name, _)| name != ".git") {
            let path = join_path(&folder.path, &name);
            match kind {
                EntryKind::Folder => {
                    open.extend(tree.find(&path)?);
                    paths.folders.push(path);
                }
                EntryKind::File | EntryKind::Link => paths.files.push(path),
                EntryKind::Submodule => paths.folders.push(path),
            }
        }
        if paths.files.len() + paths.folders.len() > MOST_PATHS {
            return Err(failed(format!("the repository has more than {MOST_PATHS} files and folders")));
        }
    }
    Ok(paths)
}

impl World for Outside {
    fn clusters(&self) -> Result<Vec<RemoteCluster>, Failure> {
        self.wait(clusters_in(&self.sources.controller, &self.namespace))
    }

    fn paths(&self, repository: &str, revision: Option<&str>) -> Result<GitPaths, Failure> {
        let commit = match self.inputs.local {
            Some(_) => String::new(),
            None => self.wait(self.sources.resolve(self.repository(repository)?, revision))?.id,
        };
        Ok(GitPaths { commit: commit.clone(), ..self.read(repository, &commit, walk)? })
    }

    fn files(&self, repository: &str, commit: &str, paths: Vec<String>) -> Result<Vec<Vec<u8>>, Failure> {
        self.read(repository, commit, move |tree| read_all(tree, &paths))
    }

    fn pull_requests(&self, host: &Host) -> Result<Vec<PullRequest>, Failure> {
        self.forge(host)?.open_pull_requests()
    }

    fn is_closed(&self, host: &Host, number: u64) -> bool {
        self.forge(host).and_then(|forge| forge.is_closed(number)).unwrap_or(false)
    }

    fn plugin(&self, Plugin { config_map_ref: LocalRef { name }, input }: &Plugin) -> Result<Vec<Value>, Failure> {
        let (kind, selector) = (core_kind("ConfigMap"), Selector::name(name));
        let found = self
            .wait(async { self.sources.controller.list(&kind, &self.namespace, &selector).await.map_err(refusal) })?;
        let entry = |key: &str| found.first().and_then(|map| map["data"][key].as_str()).map(str::trim);
        let token = entry("token").and_then(|token| token.strip_prefix('$')?.split_once(':'));
        let (address, (secret, key)) = entry("baseUrl").zip(token).ok_or_else(|| {
            failed(format!(
                "the ConfigMap {name} must exist, with the entries baseUrl and token. Write that as $SECRET:KEY"
            ))
        })?;
        let seconds =
            entry("requestTimeout").and_then(|text| text.parse().ok()).unwrap_or(PLUGIN_SECONDS).clamp(1, 300);
        let hosts = &self.sources.remotes.fetcher.hosts;
        let api = JsonApi::open(address, (&self.secret(Some(secret))?, key), hosts, Duration::from_secs(seconds))?;
        let request = json!({"applicationSetName": self.set.name_any(), "input": {"parameters": input.parameters}});
        let answer = api.post("api/v1/getparams.execute", &request)?;
        let elements = answer["output"]["parameters"].as_array().filter(|all| all.iter().all(Value::is_object));
        elements
            .cloned()
            .ok_or_else(|| failed("the plugin's answer has no list of maps in output.parameters".to_owned()))
    }

    fn convert_trusted(&self, application: &Value) -> Value {
        self.members.convert_trusted(application)
    }

    fn convert(&self, application: &Value) -> Result<Value, String> {
        self.members.convert(application)
    }

    fn go_templates(
        &self,
        Templates { texts, parameters, jobs }: &Templates<'_>,
    ) -> Result<Result<Vec<String>, String>, Failure> {
        self.sources.renderer.go_templates(texts, parameters, jobs)
    }
}
