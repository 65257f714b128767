//! The watches that always run: on ksync's own kinds, its keys, and service accounts.

use std::collections::HashMap;

use ksync_api::{GROUP, HealthCheck, keys};
use ksync_cluster::{Selector, WatchEvent};
use ksync_manifest::{GroupKind, Interest, Object};
use ksync_rollout::{Name, Topic, backoff};
use kube::ResourceExt;
use serde_json::json;
use tokio::sync::Notify;

use crate::context::{Context, HealthChecks};
use crate::runtime::supervisor::{Check, Role};

pub(crate) async fn run(context: &Context) {
    // An Application that came first would have to ask for its Repository.
    let has_tried = Notify::new();
    let applications = async {
        has_tried.notified().await;
        applications(context).await;
    };
    tokio::join!(
        applications,
        repositories(context, &has_tried),
        revisions(context),
        image_policies(context),
        remote_clusters(context),
        cluster_credentials(context),
        application_sets(context),
        health_checks(context),
        windows(context),
        accounts(context),
        keys(context)
    );
}

fn own(kind: &str) -> Interest {
    Interest { kind: GroupKind::new(GROUP, kind), ..Interest::default() }
}

async fn watch(context: &Context, what: Interest, role: Role, report: impl FnMut(WatchEvent), checked: impl Fn(Check)) {
    let checked = |check: Check| {
        checked(check);
        if check.has_turned {
            context.wake_all();
        }
    };
    context.supervisor.watch(&context.cluster, what, role, report, checked).await;
}

fn name_of(object: &Object) -> Name {
    Name::new(object.namespace(), object.name())
}

/// The objects of the event that exist and are in this controller's shard.
fn ours<'a>(context: &Context, event: &'a WatchEvent) -> impl Iterator<Item = &'a Object> {
    let objects = event.objects().iter().filter(move |_| !matches!(event, WatchEvent::Deleted(_)));
    objects.filter(|object| object.label(keys::SHARD) == context.options.shard.as_deref())
}

async fn applications(context: &Context) {
    let index = &context.application_index;
    // Of the generated ones, what their sets have a say in.
    let mut settings = HashMap::new();
    let report = |event: WatchEvent| {
        for object in event.objects() {
            let Some(set) = object.label(keys::APPLICATION_SET).map(|set| Name::new(object.namespace(), set)) else {
                continue;
            };
            let (name, present) =
                (name_of(object), json!([object["metadata"]["generation"], object["metadata"]["labels"]]).to_string());
            let is_gone = matches!(event, WatchEvent::Deleted(_));
            let before = if is_gone { settings.remove(&name) } else { settings.insert(name, present.clone()) };
            if is_gone || before != Some(present) || context.sets.has_rollout(&set) {
                context.application_sets.wake(&set);
            }
        }
        // All of them before the first reconcile starts, which must know whom to wait for before it prunes.
        for object in ours(context, &event) {
            // One that came without its spec does not decode, and is read when it is needed.
            context.expect(&name_of(object), || serde_json::from_value(object.value().clone()).ok());
        }
        let restored = context.restores.lock().observe(&event);
        if let Some(repository) = restored.filter(|repository| context.fetches.knows(repository)) {
            context.restores.lock().mark(repository.clone());
            context.repositories.wake(&repository);
        }
        index.report(&event, |object| Some(name_of(object))).iter().for_each(|name| context.wake_if_known(name));
        event.objects().iter().for_each(|object| context.watches.notify(&Topic::Application(name_of(object))));
    };
    let checked = |check: Check| index.checked(check.is_ok).iter().for_each(|name| context.wake_if_known(name));
    watch(context, own("Application"), Role::Whole, report, checked).await;
}

async fn repositories(context: &Context, has_tried: &Notify) {
    // What people change, as opposed to the status, which the controller writes itself.
    let mut settings = HashMap::new();
    let report = |event: WatchEvent| {
        for object in event.objects() {
            let (name, shard) = (name_of(object), object.label(keys::SHARD));
            let is_gone = matches!(event, WatchEvent::Deleted(_));
            let present =
                json!([object.uid(), object["metadata"]["generation"], object.annotation(keys::REQUESTED_AT), shard]);
            let before = if is_gone { settings.remove(&name) } else { settings.insert(name.clone(), present.clone()) };
            if !is_gone && before == Some(present) {
                continue;
            }
            let is_ours = !is_gone && shard == context.options.shard.as_deref();
            let url = ["git", "oci", "helm"].iter().find_map(|kind| object["spec"][kind]["url"].as_str());
            if let Some(url) = url.filter(|_| is_ours) {
                context.fetches.expect(&name, url);
            }
            if is_ours || context.fetches.knows(&name) {
                context.repositories.wake(&name);
            } else {
                context.watches.notify(&Topic::Repository(name));
            }
        }
        has_tried.notify_one();
    };
    watch(context, own("Repository"), Role::Whole, report, |_| has_tried.notify_one()).await;
}

async fn image_policies(context: &Context) {
    let mut known = HashMap::new();
    let report = |event: WatchEvent| {
        for object in event.objects() {
            let (name, status, is_gone) = (name_of(object), &object["status"], matches!(event, WatchEvent::Deleted(_)));
            let settings = json!([
                object.uid(),
                object["metadata"]["generation"],
                object.annotation(keys::REQUESTED_AT),
                object.label(keys::SHARD)
            ]);
            let choice =
                json!([status["latestImage"], status["observedGeneration"], status["conditions"][0]["status"]]);
            let before = if is_gone {
                known.remove(&name)
            } else {
                known.insert(name.clone(), (settings.clone(), choice.clone()))
            };
            let (old_settings, old_choice) = before.unzip();
            if old_settings != Some(settings) {
                context.image_policies.wake(&name);
            }
            if is_gone || old_choice != Some(choice) {
                let writers = context
                    .fetches
                    .in_namespace(&name.namespace)
                    .into_iter()
                    .filter(|one| one.spec.image_update.is_some());
                writers.for_each(|writer| context.repositories.wake(&Name::new(&name.namespace, &writer.name_any())));
            }
        }
    };
    watch(context, own("ImagePolicy"), Role::Whole, report, |_| ()).await;
}

async fn remote_clusters(context: &Context) {
    let mut settings = HashMap::new();
    let report = |event: WatchEvent| {
        for object in event.objects() {
            let (name, is_gone) = (name_of(object), matches!(event, WatchEvent::Deleted(_)));
            let present = json!([object.uid(), object["metadata"]["generation"], object.label(keys::SHARD)]);
            let before = if is_gone { settings.remove(&name) } else { settings.insert(name.clone(), present.clone()) };
            if is_gone || before != Some(present) {
                context.remote_clusters.wake(&name);
            }
            context.sets.refresh(&context.application_sets, &name.namespace);
        }
    };
    watch(context, own("RemoteCluster"), Role::Metadata, report, |_| ()).await;
}

async fn application_sets(context: &Context) {
    let report =
        |event: WatchEvent| event.objects().iter().for_each(|set| context.application_sets.wake(&name_of(set)));
    watch(context, own("ApplicationSet"), Role::Metadata, report, |_| ()).await;
}

async fn cluster_credentials(context: &Context) {
    let report = |event: WatchEvent| {
        let users = event.objects().iter().flat_map(|secret| context.remotes.names_in(secret.namespace()));
        users.for_each(|name| context.remote_clusters.wake(&name));
    };
    let selector = Selector::labels(keys::CLUSTER_CREDENTIALS);
    let what = Interest { kind: GroupKind::new("", "Secret"), namespace: String::new(), selector };
    watch(context, what, Role::Metadata, report, |_| ()).await;
}

async fn revisions(context: &Context) {
    let index = &context.revision_index;
    let owner = |revision: &Object| Some(Name::new(revision.namespace(), revision.label(keys::APPLICATION)?));
    let report = |event| index.report(&event, owner).iter().for_each(|name| context.wake_if_known(name));
    let checked = |check: Check| index.checked(check.is_ok).iter().for_each(|name| context.wake_if_known(name));
    let what = Interest { selector: Selector::labels(keys::APPLICATION), ..own("Revision") };
    watch(context, what, Role::Metadata, report, checked).await;
}

async fn accounts(context: &Context) {
    let report = |event| {
        context.accounts.report(&event).into_iter().for_each(|name| context.watches.notify(&Topic::Account(name)))
    };
    let what = Interest { kind: GroupKind::new("", "ServiceAccount"), ..Interest::default() };
    watch(context, what, Role::Metadata, report, |check| context.accounts.checked(check.is_ok)).await;
}

async fn windows(context: &Context) {
    let report = |event: WatchEvent| {
        context.windows.report();
        let (claims, home) = (context.claims.lock().clone(), &context.options.namespace);
        let is_in_reach = |name: &&Name| {
            event.objects().iter().any(|window| [home, &name.namespace].iter().any(|one| *one == window.namespace()))
        };
        claims.applications().filter(is_in_reach).for_each(|name| context.applications.wake(name));
    };
    watch(context, own("SyncWindow"), Role::Metadata, report, |check| context.windows.checked(check.is_ok)).await;
}

async fn keys(context: &Context) {
    let changed = Notify::new();
    let reload = async {
        loop {
            changed.notified().await;
            if let Err(error) = context.reload_keys().await {
                tracing::warn!("{error}");
                tokio::time::sleep(backoff(2)).await;
                changed.notify_one();
            }
        }
    };
    let (namespace, selector) = (context.options.namespace.clone(), Selector::name(keys::KEYS_SECRET));
    let what = Interest { kind: GroupKind::new("", "Secret"), namespace, selector };
    tokio::join!(watch(context, what, Role::Metadata, |_| changed.notify_one(), |_| ()), reload);
}

async fn health_checks(context: &Context) {
    let changed = Notify::new();
    let reload = async {
        loop {
            changed.notified().await;
            match context.cluster.typed::<HealthCheck>("").list(&Selector::default()).await {
                Ok(checks) if context.health_checks.lock().all == checks => {}
                Ok(checks) => {
                    *context.health_checks.lock() = HealthChecks::new(checks);
                    context.wake_all();
                }
                Err(error) => {
                    tracing::warn!("cannot read the HealthChecks: {error}");
                    tokio::time::sleep(backoff(2)).await;
                    changed.notify_one();
                }
            }
        }
    };
    tokio::join!(watch(context, own("HealthCheck"), Role::Metadata, |_| changed.notify_one(), |_| ()), reload);
}
