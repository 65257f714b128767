//! `ksync uninstall`

use std::time::Duration;

use anyhow::{Context, Result};
use ksync_api::{API_VERSION, GROUP, keys};
use ksync_cluster::{Cluster, Kind, Mode, Selector};
use ksync_manifest::Object;
use serde_json::json;

use crate::application::poll::{self, Check, Poll};
use crate::deadline::Deadline;
use crate::exit::{Outcome, hinted};
use crate::globals::Globals;
use crate::installation::console::Installed;
use crate::installation::{self, Controllers, DEPLOYMENT, NAMESPACE, flags};
use crate::output::{self, Text, style};

/// Remove the controller and the console. What it deployed keeps running, and your Applications stay for a later install
#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    /// Also delete the CRDs, with every Application, Repository and Revision, and the user roles. Deployed workloads
    /// still keep running
    #[arg(long)]
    purge: bool,
    /// Show what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// How long to wait for the deletions
    #[arg(long, default_value = "5m", value_name = "DURATION", value_parser = poll::duration)]
    pub(super) timeout: Duration,
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    installation::refuse_another_namespace(globals)?;
    let cluster = globals.connect().await?;
    let Controllers { own, others } = Controllers::find(&cluster).await?;
    if let Some(other) = others.first().filter(|_| args.purge || own.is_none()) {
        let removal = match installation::release(other) {
            Some(release) => format!("helm uninstall {release}"),
            None => format!("kubectl delete deployment {}", other.name()),
        };
        return Err(hinted(
            format!("`ksync install` did not make the controller {}", installation::place_of(other)),
            format!("run `{removal} -n {}`, and then this command again", other.namespace()),
        ));
    }
    let mut removal = Removal { cluster: &cluster, args: &args, others: &others, poll: Poll::new(&globals.deadline) };

    removal.delete_all(&Installed::find(&cluster).await?.objects()?).await?;
    let mut controller = installation::controller()?;
    removal.delete_all(controller.pop().as_slice()).await?;
    // While it has its rights, so that the leader can give up its Lease.
    removal.until_controllers_have_ended().await?;
    removal.delete_all(&controller).await?;

    for other in &others {
        output::say(format_args!("{} stays, and keeps the Applications of its shard.", installation::place_of(other)));
    }
    if args.purge {
        removal.purge().await?;
    } else {
        removal.release_applications().await?;
    }
    output::say(match (args.dry_run, args.purge) {
        (true, _) => "This was a dry run: nothing has changed.".to_owned(),
        (false, true) => format!(
            "ksync is removed, and what it deployed keeps running. If you keep nothing else there, run \
             `kubectl delete namespace {NAMESPACE}`. That also deletes the keys that a backup's snapshots need."
        ),
        (false, false) => "What ksync deployed keeps running. Applications and their history stay, for the next \
                           `ksync install`; --purge deletes them too."
            .to_owned(),
    });
    Ok(Outcome::Fine)
}

pub(super) async fn remove_console(
    cluster: &Cluster,
    installed: &Installed,
    timeout: Duration,
    deadline: &Deadline,
) -> Result<()> {
    let args = Args { purge: false, dry_run: false, timeout };
    Removal { cluster, args: &args, others: &[], poll: Poll::new(deadline) }.delete_all(&installed.objects()?).await
}

struct Removal<'a> {
    cluster: &'a Cluster,
    args: &'a Args,
    /// The controllers that stay.
    others: &'a [Object],
    poll: Poll,
}

impl Removal<'_> {
    /// In an order that is safe even if a controller still runs somewhere outside the cluster.
    async fn purge(&mut self) -> Result<()> {
        // A Repository would put the deletion policy of its .ksync.yaml back.
        let is_first = |object: &Object| object.name() == format!("repositories.{GROUP}");
        let (first, mut rest): (Vec<_>, Vec<_>) = installation::definitions()?.into_iter().partition(is_first);
        // Revisions would go with their Applications, uncounted.
        rest.sort_by_key(|object| object.name() == format!("applications.{GROUP}"));
        self.delete_all(&first).await?;
        self.release_applications().await?;
        self.delete_all(&rest).await?;
        self.delete_all(&[installation::roles()?, installation::heartbeat_reader()?].concat()).await
    }

    async fn until_controllers_have_ended(&mut self) -> Result<()> {
        if self.args.dry_run {
            return Ok(());
        }
        let (cluster, others) = (self.cluster, self.others);
        let is_own = |pod: &Object| pod.namespace() == NAMESPACE && pod["spec"]["serviceAccountName"] == DEPLOYMENT;
        self.until("the controller's Pods to end", async || {
            Ok(!installation::pods(cluster, "").await?.iter().any(|pod| others.is_empty() || is_own(pod)))
        })
        .await
    }

    /// With no controller to remove it, the finalizer would block the deletion of an Application and its namespace
    /// forever. The next controller would then delete the workloads.
    async fn release_applications(&mut self) -> Result<()> {
        let (cluster, args) = (self.cluster, self.args);
        let served: Vec<_> = self.others.iter().map(|other| flags::flag(other, "--shard")).collect();
        let mut kinds = Vec::new();
        for name in ["ApplicationSet", "Application"] {
            kinds.extend(cluster.kind(API_VERSION, name).await?);
        }
        self.until("the Applications to lose their finalizer", async || {
            let mut is_done = true;
            for kind in &kinds {
                for application in cluster.list(kind, "", &Selector::default()).await? {
                    if !served.contains(&application.label(keys::SHARD)) {
                        is_done &= release(cluster, kind, &application, args).await?;
                    }
                }
            }
            Ok(is_done)
        })
        .await
    }

    async fn delete_all(&mut self, objects: &[Object]) -> Result<()> {
        for object in objects {
            self.delete(object).await.with_context(|| format!("cannot delete {object}"))?;
        }
        Ok(())
    }

    async fn delete(&mut self, object: &Object) -> Result<()> {
        let cluster = self.cluster;
        let Some(kind) = cluster.kind(object.api_version(), object.kind()).await? else { return Ok(()) };
        let read = async || cluster.get(&kind, object.namespace(), object.name()).await;
        if read().await?.is_none() {
            return Ok(());
        }
        let stored = self.stored_under(object).await?;
        if !self.args.dry_run {
            self.until(&format!("{object} to be deleted"), async || {
                let Some(live) = read().await? else { return Ok(true) };
                if !live.is_being_deleted() {
                    match cluster.delete(&kind, &live, Mode::Write).await {
                        Err(error) if error.is_conflict() => return Ok(false),
                        deleted => drop(deleted?),
                    }
                }
                Ok(read().await?.is_none())
            })
            .await?;
        }
        let verb = if self.args.dry_run { " would be deleted" } else { " deleted" };
        output::print(Text::new().plain(object).add(style::REMOVED, verb).plain(stored).end())
    }

    /// What goes with a definition, for the report.
    async fn stored_under(&self, object: &Object) -> Result<String> {
        let Some(name) = object["spec"]["names"]["kind"].as_str() else { return Ok(String::new()) };
        let Some(kind) = self.cluster.kind(API_VERSION, name).await? else { return Ok(String::new()) };
        Ok(format!(", with {} stored", self.cluster.list_metadata(&kind, "", &Selector::default()).await?.len()))
    }

    async fn until(&mut self, what: &str, mut holds: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
        let check =
            async || Ok(if holds().await? { Check::Done(()) } else { Check::Waiting(format!("waiting for {what}")) });
        self.poll.until(check).await?.ok_or_else(|| {
            hinted(
                format!("gave up after {:?} of waiting for {what}", self.args.timeout),
                "look for a finalizer or a lost node that blocks it, and run this again",
            )
        })
    }
}

/// False if the Application has changed meanwhile.
async fn release(cluster: &Cluster, kind: &Kind, application: &Object, args: &Args) -> Result<bool> {
    let finalizers = application.items("/metadata/finalizers");
    let others: Vec<_> = finalizers
        .iter()
        .filter(|finalizer| *finalizer != keys::FINALIZER && *finalizer != keys::SET_FINALIZER)
        .collect();
    let must_orphan = args.purge && application["spec"]["deletionPolicy"] == "DeleteManagedResources";
    if others.len() == finalizers.len() && !must_orphan {
        return Ok(true);
    }
    let mut patch = json!({"metadata": {"resourceVersion": application.resource_version(), "finalizers": others}});
    if must_orphan {
        patch["spec"] = json!({"deletionPolicy": "Orphan"});
    }
    let namespace = application.namespace();
    if !args.dry_run {
        match cluster.merge_patch(kind, namespace, application.name(), &patch).await {
            Err(error) if error.is_conflict() || error.is_not_found() => return Ok(false),
            patched => {
                patched.with_context(|| format!("cannot remove the finalizer from {application} in {namespace}"))?
            }
        };
    }
    let verb = if args.dry_run { "would lose" } else { "lost" };
    let line = format!("{application} in {namespace} {verb} its finalizer, so that deleting it deletes nothing else");
    output::print(Text::from(line).end())?;
    Ok(true)
}
