//! Polls and reads a Repository of any type.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

use ksync_api::{Failure, OciArtifact, Repository, reason};
use ksync_plan::Owner as Name;
use ksync_source::{Artifacts, Commit, History, Mirror, Pick, RegistryAddress, SecretEntries, Tree};
use kube::ResourceExt;
use parking_lot::Mutex;

use crate::credential_helpers::Tenant;
use crate::downloads::{Download, Route};
use crate::error::{Result, SourceError};
use crate::identities::Account;
use crate::mirrors::{Fetched, Freshness, name_of};
use crate::off_runtime::{blocking, lengthy};
use crate::secrets;
use crate::sources::Sources;

/// By Repository, with the settings that they were made for.
pub(crate) type KnownArtifacts = Mutex<HashMap<Name, (OciArtifact, Arc<Artifacts>)>>;

fn has_reason<T>(outcome: &Result<T>, reason: &str) -> bool {
    matches!(outcome, Err(SourceError::Failed(failure)) if failure.reason == reason)
}

fn refuse_blocked(repository: &Repository) -> Result<()> {
    let failure = |why| Failure::new(reason::NOT_CONVERTED, why).into();
    repository.spec.blocked.as_ref().map_or(Ok(()), |why| Err(failure(why)))
}

impl Sources {
    /// One poll.
    #[tracing::instrument(name = "fetch", level = "debug", skip_all)]
    pub async fn fetch(&self, repository: &Repository, freshness: Freshness) -> Result<Fetched> {
        refuse_blocked(repository)?;
        let (started, remotes, tenant) = (Instant::now(), self.remotes.clone(), self.owner_of(repository).await);
        let has_changed = match (self.artifacts_of(repository)?, repository.spec.helm.clone()) {
            (Some(artifacts), _) => {
                let (tenant, signers, pick) =
                    (tenant?, self.signers(repository).await?, Pick::of(&repository.spec, None));
                let login = move |artifacts: &Artifacts| {
                    remotes.fetcher.helpers.secret_for(artifacts.address().host(), &tenant)
                };
                lengthy(move || artifacts.fetch(&pick, &login(&artifacts)?, signers.as_ref())).await?
            }
            (_, Some(helm)) => {
                let secret = tenant?.secret;
                lengthy(move || remotes.fetcher.charts.check(&helm.url, &secret).map(|()| false)).await?
            }
            _ => {
                if matches!(tenant, Err(SourceError::Failed(_))) {
                    self.mirrors.detach(repository).await?;
                }
                return self
                    .mirrors
                    .fetch(repository, tenant?.secret, freshness)
                    .await
                    .inspect(|fetched| self.trim_after(fetched));
            }
        };
        let fetched = Fetched { started, has_changed, uninformed: Vec::new() };
        self.trim_after(&fetched);
        Ok(fetched)
    }

    fn trim_after(&self, fetched: &Fetched) {
        if fetched.has_changed {
            self.trim();
        }
    }

    /// The commit or the artifact that `revision` names, or else the Repository. That of a chart repository has no id.
    /// It needs no network for what is in use already.
    pub async fn resolve(&self, repository: &Repository, revision: Option<&str>) -> Result<Commit> {
        refuse_blocked(repository)?;
        if repository.spec.helm.is_some() {
            return Ok(Commit::default());
        }
        let (pick, signers) = (Pick::of(&repository.spec, revision), self.signers(repository).await?);
        let found = self.resolve_offline(repository, pick.clone(), signers.clone()).await;
        if !has_reason(&found, reason::FETCH_PENDING) {
            return found;
        }
        let (wanted, subject) = (pick.clone(), pick.to_string());
        match self.artifacts_of(repository)? {
            Some(artifacts) => {
                let (tenant, remotes, keys) = (self.owner_of(repository).await?, self.remotes.clone(), signers.clone());
                let (name, host) = (name_of(repository), artifacts.address().host().to_owned());
                self.download(Download {
                    key: format!("{name} {:?} {pick:?} {}", repository.spec.oci, tenant.secret.digest()),
                    route: Route { namespace: name.namespace, host: host.clone() },
                    subject: format!("{subject} of Repository/{}", name.name),
                    work: Box::new(move || {
                        artifacts.download(&wanted, &remotes.fetcher.helpers.secret_for(&host, &tenant)?, keys.as_ref())
                    }),
                })
                .await?;
            }
            None => {
                self.download_into_mirror(repository, &subject, move |mirror, secret| mirror.download(secret, &wanted))
                    .await?
            }
        }
        self.resolve_offline(repository, pick, signers).await
    }

    async fn resolve_offline(
        &self,
        repository: &Repository,
        pick: Pick,
        signers: Option<SecretEntries>,
    ) -> Result<Commit> {
        if let Some(artifacts) = self.artifacts_of(repository)? {
            return blocking(move || artifacts.resolve(&pick, signers.as_ref())).await;
        }
        self.read_mirror(repository, move |mirror| {
            let commit = mirror.resolve(pick.clone())?;
            signers.iter().try_for_each(|signers| mirror.verify(&commit.id, signers))?;
            Ok(commit)
        })
        .await
    }

    pub async fn read_file(&self, repository: &Repository, commit: &str, path: &str) -> Result<Vec<u8>> {
        let path = path.to_owned();
        self.read_files(repository, commit, move |tree, _| tree.read(&tree.file(&path)?)).await
    }

    /// For each path, something that is equal at two commits if the file or folder is.
    pub async fn versions(
        &self,
        repository: &Repository,
        commit: &str,
        paths: Arc<[String]>,
    ) -> Result<Vec<Option<String>>> {
        self.read_files(repository, commit, move |tree, _| {
            paths.iter().map(|path| Ok(tree.find(path.trim_start_matches('/'))?.map(|entry| entry.id))).collect()
        })
        .await
    }

    /// Those of `commits` that are in the history of `head`, each with its distance. An artifact has no history.
    pub async fn ancestors(
        &self,
        repository: &Repository,
        head: &str,
        commits: BTreeSet<String>,
    ) -> Result<BTreeMap<String, (usize, Commit)>> {
        self.read_files(repository, head, move |_, history| {
            Ok(history().map(|history| history.locate(&commits)).unwrap_or_default())
        })
        .await
    }

    /// The Repository was deleted.
    pub fn forget(&self, repository: &Name) {
        self.mirrors.forget(repository);
        self.artifacts.lock().remove(repository);
    }

    /// `read` gets the files of a commit or an artifact, and a way to their history.
    pub(crate) async fn read_files<T: Send + 'static>(
        &self,
        repository: &Repository,
        commit: &str,
        read: impl Fn(Tree, &dyn Fn() -> Option<History>) -> ksync_source::Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let id = commit.to_owned();
        let Some(artifacts) = self.artifacts_of(repository)? else {
            return self
                .read_mirror(repository, move |mirror| read(mirror.tree(&id)?, &|| mirror.history(&id).ok()))
                .await;
        };
        let read = Arc::new(move || read(artifacts.tree(&id)?, &|| None));
        let attempt = || {
            let read = read.clone();
            blocking(move || read())
        };
        let outcome = attempt().await;
        if !has_reason(&outcome, reason::CACHE_DAMAGED) {
            return outcome;
        }
        self.resolve(repository, Some(commit)).await?;
        attempt().await
    }

    /// Reads from a Repository's mirror, which is fetched first if it is missing or damaged.
    async fn read_mirror<T: Send + 'static>(
        &self,
        repository: &Repository,
        read: impl Fn(&Mirror) -> ksync_source::Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let (mirror, read) = (self.mirror(repository).await?, Arc::new(read));
        let (rebuilds, attempt) = (mirror.rebuilds(), || {
            let (mirror, read) = (mirror.clone(), read.clone());
            blocking(move || read(&mirror))
        });
        let outcome = attempt().await;
        if !has_reason(&outcome, reason::CACHE_DAMAGED) {
            return outcome;
        }
        self.download_into_mirror(repository, "a new copy", move |mirror, secret| mirror.repair(secret, rebuilds))
            .await?;
        attempt().await
    }

    async fn download_into_mirror(
        &self,
        repository: &Repository,
        input: &str,
        work: impl FnOnce(&Mirror, &SecretEntries) -> ksync_source::Result<()> + Send + 'static,
    ) -> Result<()> {
        let (mirror, Tenant { namespace, secret, .. }) =
            (self.mirror(repository).await?, self.owner_of(repository).await?);
        self.download(Download {
            // Neither corrected credentials nor a new push must wait for the backoff of an earlier attempt.
            key: format!("{namespace} {} {input} {} {}", mirror.folder().display(), secret.digest(), mirror.version()),
            route: Route { namespace, host: mirror.address().host().to_owned() },
            subject: format!("{input} of Repository/{}", repository.name_any()),
            work: Box::new(move || work(&mirror, &secret)),
        })
        .await
    }

    async fn mirror(&self, repository: &Repository) -> Result<Arc<Mirror>> {
        match self.mirrors.of(repository) {
            Some(mirror) => Ok(mirror),
            None => self.mirrors.open(repository, &self.owner_of(repository).await?.secret),
        }
    }

    /// `None` unless it is of type oci. Those of one namespace share their files if they name the same Secret.
    fn artifacts_of(&self, repository: &Repository) -> Result<Option<Arc<Artifacts>>> {
        let Some(oci) = &repository.spec.oci else { return Ok(None) };
        let (name, mut known, fetcher) = (name_of(repository), self.artifacts.lock(), &self.remotes.fetcher);
        if let Some((_, artifacts)) = known.get(&name).filter(|(made_for, _)| made_for == oci) {
            return Ok(Some(artifacts.clone()));
        }
        let address = RegistryAddress::parse(&oci.url, oci.insecure, "spec.oci.url")?;
        let owner = [name.namespace.as_str(), oci.secret_ref.as_ref().map_or("", |secret| &secret.name)];
        let artifacts = Arc::new(Artifacts::new(&fetcher.folder, &owner, address, fetcher.hosts.clone()));
        known.insert(name, (oci.clone(), artifacts.clone()));
        Ok(Some(artifacts))
    }

    async fn owner_of(&self, repository: &Repository) -> Result<Tenant> {
        let namespace = repository.namespace().unwrap_or_default();
        let account =
            repository.spec.service_account_name.as_ref().map(|name| Account::new(&self.controller, &namespace, name));
        self.tenant(&namespace, repository.spec.credentials(), account).await
    }

    async fn signers(&self, repository: &Repository) -> Result<Option<SecretEntries>> {
        let (namespace, (_, label)) = (repository.namespace().unwrap_or_default(), repository.spec.credentials());
        secrets::opted_in(&self.controller, &namespace, repository.spec.signers(), label).await
    }
}
