//! Whether an Application's service account may do what its objects need. The API server's authorizer answers.

use std::collections::{BTreeMap, BTreeSet};

use ksync_api::{DeletionPolicy, reason};
use ksync_client::State;
use ksync_cluster::{Cluster, Error, Mode};
use ksync_manifest::{GroupKind, Object};
use serde_json::json;

use super::finding::{Finding, Verdict};
use super::kind;
use crate::application::App;

const CHECK: &str = "Permissions";
const DEPLOYING: [&str; 4] = ["get", "list", "create", "patch"];
/// What the diagnosis of any workload reads.
const DIAGNOSED: [(&str, &str); 3] = [("", "pods"), ("", "events"), ("apps", "replicasets")];

/// A resource in a namespace, which is empty for the whole cluster.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Target {
    namespace: String,
    group: String,
    plural: String,
}

type Rights = BTreeMap<Target, Vec<&'static str>>;

struct Account<'a> {
    app: &'a App,
    name: &'a str,
}

pub(super) async fn findings(app: &App, state: &State) -> Vec<Finding> {
    let application = &state.application;
    let Some(name) = application.spec.service_account_name.as_ref().or(state.status.service_account_name.as_ref())
    else {
        let fix = "set spec.serviceAccountName, or start the controller with --default-service-account";
        return vec![Finding::failed("Service account", format!("{} has none", app.name), fix)];
    };
    let account = Account { app, name };
    let unchecked = |check| move |error| Finding::unchecked(check, &error);
    vec![
        account.existence().await,
        account.deploying(state).await.unwrap_or_else(unchecked(CHECK)),
        account.diagnosing(application.destination_namespace()).await.unwrap_or_else(unchecked("Diagnosis")),
    ]
}

impl Account<'_> {
    async fn existence(&self) -> Finding {
        const CHECK: &str = "Service account";
        let (name, namespace) = (self.name, &self.app.namespace);
        match self.app.cluster.get(&kind("v1", "ServiceAccount", "serviceaccounts"), namespace, name).await {
            Ok(Some(_)) => Finding::ok(CHECK, format!("{name} exists in {namespace}")),
            // Impersonation does not need the object, so this alone stops nothing.
            Ok(None) => Finding::warning(
                CHECK,
                format!("{name} does not exist in {namespace}"),
                format!(
                    "correct spec.serviceAccountName, or run `kubectl create serviceaccount {name} -n {namespace}`"
                ),
            ),
            Err(error) => Finding::unchecked(CHECK, &error),
        }
    }

    async fn deploying(&self, state: &State) -> Result<Finding, Error> {
        let needed = needed(&self.app.cluster, state).await?;
        let (count, missing) = (needed.len(), self.missing(needed).await?);
        let refusal = state.stalled().filter(|stalled| stalled.reason == reason::FORBIDDEN);
        Ok(match refusal {
            _ if !missing.is_empty() => self.lacking(CHECK, Verdict::Failed, "deploy", &missing),
            // Such as a lookup of a chart, a Role with more rights than the account's, or the controller's impersonation.
            Some(refusal) => Finding::failed(
                CHECK,
                &refusal.message,
                format!("grant that right if it is still missing, then run {}", self.app.command("refresh", "")),
            ),
            None if count == 0 => {
                let message = format!("no plan names any object yet; {} says why", self.app.command("get", ""));
                Finding::new(CHECK, Verdict::Unchecked, message, "")
            }
            None => Finding::ok(CHECK, format!("{} may manage every kind of {}", self.name, self.app.name)),
        })
    }

    async fn diagnosing(&self, namespace: &str) -> Result<Finding, Error> {
        let target = |(group, plural): (&str, &str)| Target {
            namespace: namespace.to_owned(),
            group: group.to_owned(),
            plural: plural.to_owned(),
        };
        let missing = self.missing(DIAGNOSED.map(|resource| (target(resource), vec!["get", "list"])).into()).await?;
        if missing.is_empty() {
            return Ok(Finding::ok(
                "Diagnosis",
                format!("{} may read Pods, ReplicaSets and Events in {namespace}", self.name),
            ));
        }
        Ok(self.lacking("Diagnosis", Verdict::Warning, "diagnose", &missing))
    }

    async fn missing(&self, needed: Rights) -> Result<Rights, Error> {
        let mut missing = Rights::new();
        for (target, verbs) in needed {
            for verb in verbs {
                if !self.may(verb, &target).await? {
                    missing.entry(target.clone()).or_default().push(verb);
                }
            }
        }
        Ok(missing)
    }

    /// Asks about the account, or else, since a namespace's admin may do only that, as the account.
    async fn may(&self, verb: &str, target: &Target) -> Result<bool, Error> {
        let (cluster, home) = (&self.app.cluster, &self.app.namespace);
        let attributes =
            json!({"verb": verb, "group": target.group, "resource": target.plural, "namespace": target.namespace});
        let ask = async |cluster: &Cluster, name: &str, spec| {
            let reviews = kind("authorization.k8s.io/v1", name, &format!("{}s", name.to_lowercase()));
            let review = Object::new(json!({"apiVersion": reviews.api_version, "kind": name, "spec": spec}));
            Ok::<_, Error>(cluster.create(&reviews, &review, Mode::Write).await?["status"]["allowed"] == true)
        };
        let groups = ["system:authenticated", "system:serviceaccounts", &format!("system:serviceaccounts:{home}")];
        let user = format!("system:serviceaccount:{home}:{}", self.name);
        match ask(
            cluster,
            "SubjectAccessReview",
            json!({"user": user, "groups": groups, "resourceAttributes": attributes}),
        )
        .await
        {
            Err(error) if error.is_forbidden() && !cluster.impersonates() => {
                let account = cluster.as_service_account(home, self.name);
                ask(&account, "SelfSubjectAccessReview", json!({"resourceAttributes": attributes})).await
            }
            answer => answer,
        }
    }

    /// Lists the rights, with commands that grant just those: a role for each namespace and set of verbs.
    fn lacking(&self, check: &'static str, verdict: Verdict, purpose: &str, missing: &Rights) -> Finding {
        let mut roles = BTreeMap::<_, Vec<String>>::new();
        for (Target { namespace, group, plural }, verbs) in missing {
            let resource = if group.is_empty() { plural.clone() } else { format!("{plural}.{group}") };
            roles.entry((namespace, verbs.join(","))).or_default().push(resource);
        }
        let (home, account) = (&self.app.namespace, self.name);
        let (mut lines, mut commands) = (Vec::new(), Vec::new());
        for ((namespace, verbs), resources) in roles {
            let (role, flag, place) = match &**namespace {
                "" => ("clusterrole", String::new(), "the cluster"),
                namespace => ("role", format!(" -n {namespace}"), namespace),
            };
            lines.push(format!("{account} may not {} {} in {place}", verbs.replace(',', ", "), resources.join(", ")));
            let name = format!("ksync:{home}:{account}:{purpose}:{}:{}", resources[0], verbs.replace(',', "-"));
            commands
                .push(format!("kubectl create {role} {name}{flag} --verb={verbs} --resource={}", resources.join(",")));
            commands.push(format!(
                "kubectl create {role}binding {name}{flag} --{role}={name} --serviceaccount={home}:{account}"
            ));
        }
        Finding::new(check, verdict, lines.join("\n"), commands.join("\n"))
    }
}

/// The rights for what is deployed and for what the newest plan holds. A kind that is not served yet is left out.
async fn needed(cluster: &Cluster, state: &State) -> Result<Rights, Error> {
    let mut kinds = BTreeSet::new();
    for managed in &state.status.managed_kinds {
        let namespaces =
            managed.namespaces.iter().map(String::as_str).chain(managed.namespaces.is_empty().then_some(""));
        kinds.extend(namespaces.map(|namespace| (&managed.api_version, &managed.kind, namespace)));
    }
    let plan = state.latest.as_ref().and_then(|revision| revision.status.as_ref()?.plan.as_ref());
    let planned = plan.iter().flat_map(|plan| &plan.resources).map(|planned| &planned.resource);
    kinds.extend(planned.map(|resource| (&resource.api_version, &resource.kind, &*resource.namespace)));

    let spec = &state.application.spec;
    let deletes = spec.sync.prune || spec.deletion_policy == DeletionPolicy::DeleteManagedResources;
    let mut rights = Rights::new();
    // The names go into commands, and a manifest can have anything for a namespace.
    let is_name = |namespace: &str| namespace.is_empty() || super::super::create::label(namespace).is_ok();
    for (api_version, name, namespace) in kinds.into_iter().filter(|(.., namespace)| is_name(namespace)) {
        let wanted = GroupKind::from_api_version(api_version, name);
        let Some(served) = cluster.preferred_kind(&wanted).await? else { continue };
        let is_kept = ksync_plan::why_kept(&Object::new(json!({"apiVersion": api_version, "kind": name}))).is_some();
        let verbs = DEPLOYING.into_iter().chain((deletes && !is_kept).then_some("delete")).collect();
        let namespace = if served.namespaced { namespace } else { "" }.to_owned();
        rights.insert(Target { namespace, group: wanted.group, plural: served.plural }, verbs);
    }
    Ok(rights)
}
