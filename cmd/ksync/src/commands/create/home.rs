//! The namespace of the Application and its service account, and the rights that an earlier run has left.
//!
//! Anyone who may start a Pod in a namespace can use its service accounts. So an account with rights in the whole
//! cluster does not live where the workloads do.

use anyhow::Result;
use ksync_api::{API_VERSION, Application, Condition, DeletionPolicy, reason};
use ksync_cluster::Cluster;
use ksync_manifest::Object;
use ksync_plan::abridged;
use serde_json::{Value, json};

use super::AppArgs;
use super::access::{account, bindings, made_here};
use super::objects::{FLAG_FIELDS, marked};
use crate::exit::hinted;

const SUFFIX: &str = "-ksync";
const LONGEST_NAMESPACE: usize = 63;

pub(super) struct Home {
    pub(super) namespace: String,
    pub(super) destination: String,
    /// Whether this command has chosen the namespace, and not its user.
    pub(super) is_dedicated: bool,
    /// Where a run with or without `--cluster-wide` would have put the Application instead.
    other: Option<String>,
}

/// What an earlier run has made and the present flags no longer ask for, in the order of deleting.
#[derive(Default)]
pub(super) struct Outdated {
    pub(super) objects: Vec<Object>,
    /// Whether that includes an Application which has deployed something.
    pub(super) is_deployed: bool,
    /// The bindings in earlier destinations that still hold objects of the Application.
    pub(super) in_use: Vec<Object>,
}

impl Home {
    /// `namespace` is that of `-n` or of the context.
    pub(super) fn choose(args: &AppArgs, namespace: &str, is_from_flag: bool) -> Self {
        let destination = args.dest_namespace.as_deref().unwrap_or(namespace).to_owned();
        let dedicated =
            format!("{}{SUFFIX}", &destination[..destination.floor_char_boundary(LONGEST_NAMESPACE - SUFFIX.len())]);
        let (namespace, is_chosen) = (namespace.to_owned(), is_from_flag && namespace != destination);
        match args.cluster_wide {
            _ if is_chosen => Self { namespace, destination, is_dedicated: false, other: None },
            true => Self { namespace: dedicated, destination, is_dedicated: true, other: Some(namespace) },
            false => Self { namespace, destination, is_dedicated: false, other: Some(dedicated) },
        }
    }

    /// What the caller may not read is left out.
    pub(super) async fn outdated(
        &self,
        cluster: &Cluster,
        args: &AppArgs,
        existing: Option<&Application>,
    ) -> Result<Outdated> {
        let mut outdated = Outdated::default();
        let kinds = existing.iter().flat_map(|existing| &existing.status).flat_map(|status| &status.managed_kinds);
        let in_use: Vec<_> = kinds.flat_map(|kind| &kind.namespaces).collect();
        for binding in bindings(cluster, &self.namespace, &args.name, existing).await {
            let is_wanted = args.service_account.is_none()
                && binding.namespace() == if args.cluster_wide { "" } else { &self.destination };
            let is_needed = !args.cluster_wide
                && binding.namespace() != self.destination
                && in_use.iter().any(|used| *used == binding.namespace());
            if !is_wanted {
                if is_needed { &mut outdated.in_use } else { &mut outdated.objects }.push(binding);
            }
        }
        let Some(other) = &self.other else { return Ok(outdated) };
        let found = made_here(cluster, marked(API_VERSION, "Application", other, &args.name)).await;
        let found = found
            .and_then(|object| Some((serde_json::from_value::<Application>(object.value().clone()).ok()?, object)));
        let Some((moved, object)) = found.filter(|(moved, _)| moved.destination_namespace() == self.destination) else {
            return Ok(outdated);
        };
        if moved.spec.deletion_policy != DeletionPolicy::Orphan {
            let message =
                format!("{object} must move from {other} to {}, and would delete its objects", self.namespace);
            return Err(hinted(message, "set its spec.deletionPolicy to Orphan first"));
        }
        if let Some(why) = what_a_move_would_lose(&moved) {
            let message = format!("{object} must move from {other} to {}, and would lose {why}", self.namespace);
            let hint = "add --dry-run to print the new manifests. Add what they lack, apply them, and then delete the \
                        old Application and its bindings";
            return Err(hinted(message, hint));
        }
        outdated.is_deployed = moved.status.as_ref().is_some_and(|status| !status.managed_kinds.is_empty());
        outdated.objects.push(object);
        outdated.objects.extend(bindings(cluster, other, &args.name, Some(&moved)).await);
        outdated.objects.extend(account(cluster, other, &args.name).await);
        Ok(outdated)
    }
}

/// The new Application has only what the flags say, and no history.
fn what_a_move_would_lose(application: &Application) -> Option<String> {
    fn paths(value: &Value, path: &str) -> Vec<String> {
        match value.as_object() {
            _ if FLAG_FIELDS.iter().any(|field| path.strip_prefix("spec.") == Some(field)) => Vec::new(),
            Some(fields) => fields.iter().flat_map(|(name, field)| paths(field, &format!("{path}.{name}"))).collect(),
            None => vec![path.to_owned()],
        }
    }
    let settings = paths(&json!(application.spec), "spec");
    let ready = application.status.as_ref().and_then(|status| Condition::find(&status.conditions, Condition::READY));
    if ready.is_some_and(|ready| [reason::ROLLED_BACK, reason::ROLLING_BACK].contains(&&*ready.reason)) {
        return Some("the rollback that holds git back".to_owned());
    }
    (!settings.is_empty()).then(|| abridged(settings))
}
