//! Makes ksync's resources, and the accounts and credentials that they need.

use anyhow::Result;
use ksync_api::{Inherited, RemoteCluster, keys};
use ksync_cluster::{Cluster, Selector};
use ksync_desired::secrets::core_kind;
use ksync_manifest::{Manifest, Object, Origin};
use ksync_migrate::{Family, Migration, NeededSecret, Options, convert, switch};
use serde_json::json;

use super::super::Args;
use super::old::{self, Old};
use super::put;
use crate::exit::hinted;
use crate::output;

const ACCOUNT: &str = "ksync-deployer";
const RBAC: &str = "rbac.authorization.k8s.io";
const BOOTSTRAP_SOURCE: &str = "flux-system.flux-system";

/// The same resources in two states. The first inputs are the old resources that no set has generated.
pub(super) struct Conversion {
    pub(super) inputs: Vec<Object>,
    pub(super) beside: Migration,
    pub(super) in_charge: Migration,
}

impl Conversion {
    pub(super) async fn of(cluster: &Cluster, old: &Old, namespace: &str, args: &Args) -> Result<Self> {
        let mut inputs: Vec<_> =
            old.resources.iter().filter(|object| switch::set_of(object).is_none()).cloned().collect();
        inputs.extend(old::settings(cluster).await?);
        let clusters = cluster.typed::<RemoteCluster>(namespace).list(&Selector::default()).await?;
        let has_bootstrap = inputs
            .iter()
            .any(|one| (one.kind(), one.namespace(), one.name()) == ("GitRepository", "flux-system", "flux-system"));
        let mut inherited = Inherited {
            namespace: namespace.to_owned(),
            repository: has_bootstrap.then(|| BOOTSTRAP_SOURCE.to_owned()),
            ..Inherited::default()
        };
        let run = |inputs: &[Object], inherited: &Inherited, is_in_charge| {
            let options = Options {
                into: Some(namespace.to_owned()),
                service_account: Some(args.service_account.as_deref().unwrap_or(ACCOUNT).to_owned()),
                shard: args.shard.clone(),
                is_in_charge,
                clusters: ksync_desired::known_clusters(&clusters, ""),
                family: Some(Family { inherited: inherited.clone(), parent: None }),
                ..Options::default()
            };
            let manifest = |object: &Object| Manifest {
                object: object.clone(),
                origin: Origin { path: "the cluster".to_owned(), line: None },
            };
            convert(&Vec::from_iter(inputs.iter().map(manifest)), &options)
        };
        let first = run(&inputs, &inherited, false);
        for NeededSecret { namespace, name } in first.secrets {
            let found = cluster.get(&core_kind("Secret"), &namespace, &name).await?;
            inputs.extend(found.filter(|found| inputs.iter().all(|known| known.id() != found.id())));
        }
        inherited.policy = switch::policy_for(&first.objects);
        let variables = old::variables(cluster, &inputs).await?;
        let [beside, in_charge] = [false, true].map(|is_in_charge| {
            let mut migration = run(&inputs, &inherited, is_in_charge);
            ksync_desired::move_secret_values(&mut migration, &variables);
            migration
        });
        Ok(Self { inputs, beside, in_charge })
    }
}

/// Stores the object, unless a parent has it by now.
pub(super) async fn store(cluster: &Cluster, object: &Object) -> Result<()> {
    let Some(kind) = cluster.preferred_kind(&object.group_kind()).await? else { return put(cluster, object).await };
    let live = cluster.get(&kind, object.namespace(), object.name()).await?;
    let is_label_only = |live: &Object| live.is("", "Secret") && live["data"] == object["data"];
    match live {
        Some(live) if live.label(keys::APPLICATION).is_some() => Ok(()),
        Some(live) if live.annotation(keys::CONVERTED_FROM).is_none() && !is_label_only(&live) => Err(hinted(
            format!("{live} exists in {}, and is not from a switch", live.namespace()),
            "choose another namespace with --into",
        )),
        // A parent would undo a suspension that it finds among the applied fields, although git never had it.
        _ if object.kind() == "Application" && object["spec"]["suspend"] == true => {
            let (mut active, suspension) = (object.clone(), json!({"spec": {"suspend": true}}));
            active.remove(&["spec", "suspend"]);
            put(cluster, &active).await?;
            Ok(cluster.merge_patch(&kind, object.namespace(), object.name(), &suspension).await.map(drop)?)
        }
        _ => put(cluster, object).await,
    }
}

/// Binds the ClusterRole in `namespace`, or everywhere if that is empty.
fn binding(namespace: &str, role: &str, (home, account): (&str, &str)) -> Object {
    let mut binding = Object::new(json!({
        "apiVersion": format!("{RBAC}/v1"),
        "kind": if namespace.is_empty() { "ClusterRoleBinding" } else { "RoleBinding" },
        "metadata": {"name": format!("ksync:{home}:{account}:{role}")},
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "ServiceAccount", "namespace": home, "name": account}],
    }));
    if !namespace.is_empty() {
        binding.set(&["metadata", "namespace"], namespace);
    }
    binding
}

pub(super) async fn accounts(
    cluster: &Cluster,
    namespace: &str,
    args: &Args,
    old: &Old,
    conversion: &Conversion,
) -> Result<()> {
    if args.service_account.is_none() {
        refuse_wider_rights(cluster).await?;
    }
    if cluster.get(&ksync_cluster::Kind { namespaced: false, ..core_kind("Namespace") }, "", namespace).await?.is_none()
    {
        put(cluster, &Object::new(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})))
            .await?;
    }
    if args.service_account.is_none() {
        put(cluster, &Object::new(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": ACCOUNT, "namespace": namespace}}))).await?;
        put(cluster, &binding("", "cluster-admin", (namespace, ACCOUNT))).await?;
        output::say(format_args!("ksync acts as ServiceAccount {namespace}/{ACCOUNT}, which is cluster-admin."));
    }
    // A tenant keeps its own account, which could make Flux's resources in its namespace.
    for (object, input) in conversion.beside.objects.iter().zip(&conversion.beside.made_from) {
        let Some(account) = object["spec"]["serviceAccountName"]
            .as_str()
            .filter(|_| object.kind() == "Application" && object.namespace() != namespace)
        else {
            continue;
        };
        let account = (object.namespace(), account);
        if switch::has_children(&conversion.inputs[*input], &old.resources) {
            put(cluster, &binding(object.namespace(), "kuvryn-sync-editor", account)).await?;
        }
    }
    Ok(())
}

async fn refuse_wider_rights(cluster: &Cluster) -> Result<()> {
    for name in ["argocd-application-controller", "kustomize-controller", "helm-controller"] {
        for account in cluster.list(&core_kind("ServiceAccount"), "", &Selector::name(name)).await? {
            if !cluster.as_service_account(account.namespace(), name).may("*", ("*", "*"), "", "").await? {
                let hint =
                    "make an account with the same rights in the namespace of --into, and pass --service-account";
                return Err(hinted(
                    format!(
                        "{account} of {} is not cluster-admin, so ksync's account must not be",
                        account.namespace()
                    ),
                    hint,
                ));
            }
        }
    }
    Ok(())
}
