//! What converted resources may do: no more than their parent's account, and than a `.ksync.yaml`.

use std::collections::BTreeSet;

use ksync_api::{
    Application, ApplicationPolicy, ApplicationSpec, Inherited, LocalRef, Repository, RepositorySpec, keys,
};
use ksync_cluster::Cluster;
use ksync_manifest::Object;
use ksync_migrate::{Credential, Migration, Options, block, credentials_of};
use ksync_source::ChartHost;
use serde_json::json;

use crate::config_file::decode;
use crate::error::{Result, SourceError};
use crate::git_policy::forbidden_switches;
use crate::secrets::{self, refusal};

/// Without these, the same objects are deployed, but by hand, or they fail to render and say why.
const OPTIONAL: [&str; 6] = [
    "allowAutomatic",
    "allowPrune",
    "allowAdopt",
    "allowDeleteManagedResources",
    "allowIgnoreMAC",
    "allowFetchRemotes",
];

/// Turns off what the policy does not allow, and gives the allowances for that. Fails if it cannot do without one.
pub(crate) fn hold(
    application: &mut Object,
    policy: &ApplicationPolicy,
) -> std::result::Result<BTreeSet<&'static str>, String> {
    let spec: ApplicationSpec =
        decode(&application["spec"]).map_err(|(field, problem)| format!("spec.{} {problem}", field.join(".")))?;
    let repository =
        Repository::new("", RepositorySpec { application_policy: policy.clone(), ..RepositorySpec::default() });
    let (mut missing, mut refused) = (BTreeSet::new(), None);
    // A conversion names only Repositories that it may.
    for switch in
        forbidden_switches(&spec, &repository).into_iter().filter(|switch| switch.allowance != "allowRepositories")
    {
        let uses_own_identity = spec.decryption.as_ref().is_some_and(|decryption| decryption.secret_ref.is_none());
        if OPTIONAL.contains(&switch.allowance) {
            let (last, parents) = switch.field.split_last().unzip();
            let place = application
                .value_mut()
                .pointer_mut(&format!("/{}", [&["spec".to_owned()], parents.unwrap_or_default()].concat().join("/")));
            place.and_then(|place| place.as_object_mut()).zip(last).map(|(fields, last)| fields.remove(last));
            missing.insert(switch.allowance);
        } else if switch.allowance == "allowDecryptionSecrets" && uses_own_identity {
            missing.extend(
                (!policy.allow_ignore_mac && application.remove(&["spec", "decryption", "ignoreMAC"]).is_some())
                    .then_some("allowIgnoreMAC"),
            );
        } else {
            let value = application["spec"].pointer(&format!("/{}", switch.field.join("/")));
            let name = value
                .and_then(|value| value.as_str().or(value["name"].as_str()).or(value["secretRef"]["name"].as_str()))
                .unwrap_or_default();
            refused.get_or_insert(format!(
                "spec.{} needs {name} in applicationPolicy.{} of the topmost parent's Repository",
                switch.field.join("."),
                switch.allowance
            ));
        }
    }
    refused.map_or(Ok(missing), Err)
}

pub(super) struct Limits<'a> {
    pub(super) controller: &'a Cluster,
    /// As the parent's service account.
    pub(super) account: &'a Cluster,
    pub(super) parent: &'a Application,
    pub(super) options: &'a Options,
    pub(super) inherited: &'a Inherited,
}

impl Limits<'_> {
    /// Blocks or drops what goes too far, and gives the warnings for the parent's plan.
    pub(super) async fn enforce(&self, migration: &mut Migration) -> Result<Vec<String>> {
        let (mut warnings, mut missing, mut kept) = (Vec::new(), BTreeSet::new(), Vec::new());
        let in_git: Vec<_> =
            migration.objects.iter().filter(|object| object.is("", "Secret")).map(Object::id).collect();
        let mut policy = self.inherited.policy.clone();
        // Whoever can push reads what those keys open already.
        policy
            .allow_decryption_secrets
            .extend(self.parent.spec.decryption.iter().flat_map(|own| &own.secret_ref).map(|own| own.name.clone()));
        let mut may_act_as_any = None;
        for (mut object, index) in
            std::mem::take(&mut migration.objects).into_iter().zip(std::mem::take(&mut migration.made_from))
        {
            let mut problem = None;
            match object.kind() {
                "Application" => {
                    use_allowed_keys(&mut object, &policy);
                    problem = hold(&mut object, &policy).map(|allowances| missing.extend(allowances)).err();
                    let account = object["spec"]["serviceAccountName"].as_str().map(|name| (object.namespace(), name));
                    let own = self.options.into.as_deref().zip(self.options.service_account.as_deref());
                    if let Some((namespace, name)) = account.filter(|_| account != own) {
                        if may_act_as_any.is_none() {
                            may_act_as_any = Some(
                                self.account
                                    .may("impersonate", ("", "serviceaccounts"), "", "")
                                    .await
                                    .map_err(refusal)?,
                            );
                        }
                        if may_act_as_any == Some(false) {
                            problem = Some(format!(
                                "it acts as the service account {name} of {namespace}, so its parent's account must be allowed to impersonate every service account"
                            ));
                            self.bring_home(&mut object);
                        }
                    }
                }
                "ApplicationSet" => missing.extend((!policy.allow_automatic).then_some("allowAutomatic")),
                "RemoteCluster" if !policy.allow_clusters.iter().any(|name| name == object.name()) => {
                    problem = Some(format!("applicationPolicy.allowClusters does not list {}", object.name()));
                }
                _ => {}
            }
            for credential in credentials_of(&object)
                .iter()
                .filter(|one| !in_git.iter().any(|id| id.name == one.secret && id.namespace == object.namespace()))
            {
                problem = problem.or(self.objection(credential, object.namespace()).await?);
            }
            let report = &migration.reports[index];
            let why =
                problem.filter(|_| report.loss().is_none()).map(|problem| format!("{}: {problem}", report.origin));
            let stays = why.as_ref().is_none_or(|why| block(&mut object, why));
            warnings.extend(why.map(|why| format!("{} is blocked: {why}", report.subject)));
            kept.extend(stays.then_some((object, index)));
        }
        // The copy of a Repository for a child that is blocked may be in a namespace that the account cannot write to.
        kept.retain(|(object, _)| {
            may_act_as_any != Some(false) || self.options.into.as_deref() == Some(object.namespace())
        });
        (migration.objects, migration.made_from) = kept.into_iter().unzip();
        if !missing.is_empty() {
            let names = Vec::from_iter(missing).join(", ");
            warnings.push(format!("settings of the converted Applications are off, because the Repository's applicationPolicy lacks {names}"));
        }
        Ok(warnings)
    }

    fn bring_home(&self, application: &mut Object) {
        application.set(&["metadata", "namespace"], self.options.into.clone());
        application.set(&["spec", "serviceAccountName"], self.options.service_account.clone());
    }

    async fn objection(&self, Credential { secret, host }: &Credential, namespace: &str) -> Result<Option<String>> {
        let is_own = |name: &Option<String>| {
            name.is_some()
                && [self.inherited.repository.as_deref(), self.parent.spec.source.repository()]
                    .contains(&name.as_deref())
        };
        let is_lent = |known: &&Repository| {
            is_own(&known.metadata.name)
                || known
                    .metadata
                    .name
                    .as_ref()
                    .is_some_and(|name| self.inherited.policy.allow_repositories.contains(name))
        };
        let mut in_use = self
            .options
            .repositories
            .iter()
            .filter(is_lent)
            .flat_map(|known| credentials_of(&Object::new(json!(known))));
        let is_in_use = in_use.any(|used| (&used.secret, &used.host) == (secret, host));
        if !is_in_use && !self.account.may("get", ("", "secrets"), namespace, secret).await.map_err(refusal)? {
            let what = if secret.is_empty() { "the Secrets".to_owned() } else { format!("the Secret {secret}") };
            return Ok(Some(format!("its parent's service account may not get {what} of {namespace}")));
        }
        if host.is_empty()
            || is_in_use
            || self.inherited.policy.allow_credential_hosts.iter().any(|allowed| allowed.eq_ignore_ascii_case(host))
        {
            return Ok(None);
        }
        for label in [keys::GIT_CREDENTIALS, keys::REGISTRY_CREDENTIALS] {
            let found =
                secrets::opted_in(self.controller, namespace, Some(&LocalRef { name: secret.clone() }), label).await;
            let entries = SourceError::split(found).map_err(SourceError::Outage)?.unwrap_or_default();
            if entries.zip(ChartHost::parse(host)).is_some_and(|(entries, host)| host.is_named_by(&entries)) {
                return Ok(None);
            }
        }
        Ok(Some(format!(
            "it would send the Secret {secret} to {host}. List that host in the labelled Secret's annotation {}, or in \
             applicationPolicy.allowCredentialHosts",
            keys::HOSTS
        )))
    }
}

/// Many namespaces have a copy of the same keys, so one Secret of that name may stand for all.
fn use_allowed_keys(application: &mut Object, policy: &ApplicationPolicy) {
    let (path, allowed) = (["spec", "decryption", "secretRef", "name"], &policy.allow_decryption_secrets);
    let name = application["spec"]["decryption"]["secretRef"]["name"]
        .as_str()
        .filter(|name| !allowed.iter().any(|one| one == name));
    if let Some(plain) =
        allowed.iter().find(|one| name.and_then(|name| name.rsplit_once('.')).is_some_and(|(plain, _)| plain == *one))
    {
        application.set(&path, plain.as_str());
    }
}
