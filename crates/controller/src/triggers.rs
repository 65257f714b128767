//! The watches on ksync's own kinds, which always run.

use std::collections::HashMap;
use std::sync::Arc;

use ksync_api::{GROUP, HealthCheck, keys};
use ksync_cluster::{Selector, WatchEvent};
use ksync_manifest::{GroupKind, Object};
use ksync_sync::Interest;
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::Name;
use crate::context::Context;
use crate::watches::Topic;

pub(crate) async fn run(context: &Context) {
    tokio::join!(applications(context), repositories(context), revisions(context), health_checks(context));
}

async fn watch(context: &Context, kind: &str, report: impl FnMut(WatchEvent), checked: impl Fn()) {
    let what = Interest { kind: GroupKind::new(GROUP, kind), namespace: String::new(), selector: Selector::default() };
    let checked = |has_turned| {
        checked();
        if has_turned {
            context.wake_all();
        }
    };
    context.supervisor.watch(&context.cluster, what, report, checked).await;
}

/// Tells changes that people make from those of status, which the controller makes itself.
#[derive(Default)]
struct Edits(HashMap<Name, Value>);

/// An object that an event is about.
struct Touched {
    name: Name,
    is_edited: bool,
    /// Whether it is in this controller's shard.
    is_ours: bool,
}

impl Edits {
    fn note(&mut self, context: &Context, event: WatchEvent) -> Vec<Touched> {
        let (gone, present) = match event {
            WatchEvent::Listed(objects) => (Vec::new(), objects),
            WatchEvent::Changed(object) => (Vec::new(), vec![object]),
            WatchEvent::Deleted(object) => {
                (self.0.remove_entry(&name_of(&object)).into_iter().map(|(name, _)| name).collect(), Vec::new())
            }
        };
        let mut touched: Vec<_> =
            gone.into_iter().map(|name| Touched { name, is_edited: true, is_ours: false }).collect();
        for object in present {
            let (name, shard) = (name_of(&object), object.label(keys::SHARD));
            let metadata = &object["metadata"];
            let edited = json!([metadata["uid"], metadata["generation"], object.annotation(keys::REQUESTED_AT), shard]);
            let is_edited = self.0.insert(name.clone(), edited.clone()) != Some(edited);
            touched.push(Touched { name, is_edited, is_ours: context.options.shard.as_deref() == shard });
        }
        touched
    }
}

fn name_of(object: &Object) -> Name {
    Name::new(object.namespace(), object.name())
}

async fn applications(context: &Context) {
    let mut edits = Edits::default();
    let report = |event| {
        let touched = edits.note(context, event);
        // All of them before the first pass starts, which must know whom to wait for before it prunes.
        touched.iter().filter(|one| one.is_ours).for_each(|one| context.expect(&one.name));
        for Touched { name, is_edited, is_ours } in touched {
            if is_edited && (is_ours || context.claims.knows(&name)) {
                context.applications.wake(&name);
            }
            context.watches.notify(&Topic::Application(name));
        }
    };
    watch(context, "Application", report, || ()).await;
}

async fn repositories(context: &Context) {
    let mut edits = Edits::default();
    let report = |event| {
        for Touched { name, is_ours, .. } in edits.note(context, event).into_iter().filter(|one| one.is_edited) {
            if is_ours || context.fetches.get(&name).is_some() {
                context.repositories.wake(&name);
            } else {
                context.watches.notify(&Topic::Repository(name));
            }
        }
    };
    watch(context, "Repository", report, || ()).await;
}

async fn revisions(context: &Context) {
    let wake = |revision: &Object| {
        let application = Name::new(revision.namespace(), revision.label(keys::APPLICATION).unwrap_or_default());
        if context.claims.knows(&application) {
            context.applications.wake(&application);
        }
    };
    // Only a Revision whose spec was edited carries a request.
    let was_edited = |revision: &&Object| revision["metadata"]["generation"] != 1;
    let report = |event| match event {
        WatchEvent::Listed(revisions) => revisions.iter().filter(was_edited).for_each(wake),
        WatchEvent::Changed(revision) => [&revision].into_iter().filter(was_edited).for_each(wake),
        WatchEvent::Deleted(revision) => wake(&revision),
    };
    // Deleting the CRD ends the watch, so each of its starts is a moment at which the key may have changed.
    let restarted = Notify::new();
    let reload = async {
        loop {
            restarted.notified().await;
            if let Err(error) = context.reload_key().await {
                tracing::debug!("cannot read the Revision CRD: {error}");
            }
        }
    };
    tokio::join!(watch(context, "Revision", report, || restarted.notify_one()), reload);
}

async fn health_checks(context: &Context) {
    let changed = Notify::new();
    let reload = async {
        loop {
            changed.notified().await;
            match context.cluster.typed::<HealthCheck>("").list(&Selector::default()).await {
                Ok(checks) if **context.health_checks.lock() == checks => {}
                Ok(checks) => {
                    *context.health_checks.lock() = Arc::new(checks);
                    context.wake_all();
                }
                Err(error) => {
                    tracing::warn!("cannot read the HealthChecks: {error}");
                    tokio::time::sleep(crate::backoff(2)).await;
                    changed.notify_one();
                }
            }
        }
    };
    tokio::join!(watch(context, "HealthCheck", |_| changed.notify_one(), || ()), reload);
}
