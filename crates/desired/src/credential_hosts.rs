//! Keeps git from choosing the host that a chart's credentials go to.

use std::collections::{HashMap, HashSet};

use ksync_api::{Application, Chart, Failure, LocalRef, Repository, keys, reason};
use ksync_cluster::{Cluster, Selector};
use ksync_source::{ChartHost, SecretEntries};
use kube::ResourceExt;

use crate::error::{Result, SourceError};
use crate::secrets::{self, refusal};

/// A Secret's name, and a host that it is sent to.
type Use = (String, ChartHost);

fn use_in(chart: &Chart) -> Option<Use> {
    Some((chart.secret_ref.as_ref()?.name.clone(), ChartHost::of(chart).ok()?))
}

fn uses_of(application: &Application) -> impl Iterator<Item = Use> {
    application.spec.each_source().filter_map(|source| use_in(source.chart()?))
}

/// Where the Secrets of one namespace may go. It reads each fact once, and only when it needs it.
pub struct CredentialHosts<'a> {
    cluster: &'a Cluster,
    namespace: String,
    named_by_repository: Vec<ChartHost>,
    in_use: HashSet<Use>,
    has_listed: bool,
    secrets: HashMap<String, Option<SecretEntries>>,
}

impl<'a> CredentialHosts<'a> {
    /// For what the files of `repository` define.
    pub fn new(cluster: &'a Cluster, repository: &Repository) -> Self {
        let named = &repository.spec.application_policy.allow_credential_hosts;
        let named_by_repository = named.iter().filter_map(|host| ChartHost::parse(host)).collect();
        Self { named_by_repository, ..Self::in_namespace(cluster, repository.namespace().unwrap_or_default()) }
    }

    fn in_namespace(cluster: &'a Cluster, namespace: String) -> Self {
        let (named_by_repository, in_use, secrets) = Default::default();
        Self { cluster, namespace, named_by_repository, in_use, has_listed: false, secrets }
    }

    /// With an Application as it is stored, for a caller who may not list them.
    pub fn knowing(mut self, stored: &Application) -> Self {
        self.in_use.extend(uses_of(stored));
        self
    }

    /// Why the chart's Secret must not be sent, if it must not. The words are the same whether or not it exists.
    pub(crate) async fn objection(&mut self, chart: &Chart) -> Result<Option<String>> {
        let Some(secret) = &chart.secret_ref else { return Ok(None) };
        let host = match ChartHost::of(chart) {
            Ok(host) => host,
            Err(failure) => return Ok(Some(format!("cannot be used: {}", failure.message))),
        };
        if self.named_by_repository.contains(&host)
            || self.is_in_use(&(secret.name.clone(), host.clone())).await?
            || self.is_named_by_secret(secret, &host).await?
        {
            return Ok(None);
        }
        Ok(Some(format!(
            "would send the Secret {} to {host}, and git cannot choose where credentials go. Give the Secret the label \
             {}=true and list that host in its annotation {}, or add the host to \
             spec.applicationPolicy.allowCredentialHosts on the Repository",
            secret.name,
            keys::REGISTRY_CREDENTIALS,
            keys::HOSTS
        )))
    }

    async fn is_in_use(&mut self, wanted: &Use) -> Result<bool> {
        if !self.has_listed && !self.in_use.contains(wanted) {
            let stored = match self.cluster.typed::<Application>(&self.namespace).list(&Selector::default()).await {
                Err(error) if error.is_forbidden() => Vec::new(),
                listed => listed.map_err(refusal)?,
            };
            self.in_use.extend(stored.iter().flat_map(uses_of));
            self.has_listed = true;
        }
        Ok(self.in_use.contains(wanted))
    }

    async fn is_named_by_secret(&mut self, secret: &LocalRef, host: &ChartHost) -> Result<bool> {
        if !self.secrets.contains_key(&secret.name) {
            let found = match secrets::opted_in(self.cluster, &self.namespace, Some(secret), keys::REGISTRY_CREDENTIALS)
                .await
            {
                Err(SourceError::Failed(failure)) if failure.reason == reason::INVALID_CREDENTIALS => None,
                found => found?,
            };
            self.secrets.insert(secret.name.clone(), found);
        }
        Ok(self.secrets.get(&secret.name).into_iter().flatten().any(|entries| host.is_named_by(entries)))
    }
}

/// An old Revision may name a host that the Secret has since been taken away from.
pub(crate) async fn check_pull(cluster: &Cluster, application: &Application, chart: &Chart) -> Result<()> {
    let (source, namespace) = (&application.spec.source, application.namespace().unwrap_or_default());
    if chart.secret_ref.is_none() || uses_of(application).any(|own| Some(own) == use_in(chart)) {
        return Ok(());
    }
    let repository = match &source.repository_ref {
        Some(named) => cluster.typed::<Repository>(&namespace).get(&named.name).await.map_err(refusal)?,
        None => None,
    };
    let mut hosts = match &repository {
        Some(repository) => CredentialHosts::new(cluster, repository),
        None => CredentialHosts::in_namespace(cluster, namespace),
    };
    hosts.objection(chart).await?.map_or(Ok(()), |objection| {
        Err(Failure::new(reason::INVALID_CREDENTIALS, format!("the chart of an earlier Revision {objection}")).into())
    })
}
