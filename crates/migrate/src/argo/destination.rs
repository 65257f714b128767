//! Destinations, and Argo CD's Secrets that describe clusters.

use ksync_api::keys;
use serde_json::json;

use crate::batch::Batch;
use crate::draft::Draft;
use crate::field::Field;
use crate::input::{Input, SECRET_TYPE};
use crate::names;
use crate::options::KnownCluster;
use crate::report::Severity::{ActionNeeded, Essential};
use crate::report::{Note, Outcome};

pub(super) const HOME: &str = "in-cluster";
pub(super) const HOME_SERVER: &str = "https://kubernetes.default.svc";

fn is_home_server(server: &str) -> bool {
    let server = server.trim_end_matches('/').trim_end_matches(":443").trim_end_matches(".cluster.local");
    server == HOME_SERVER || server == "https://kubernetes.default"
}

pub(super) fn is_home(destination: &Field) -> bool {
    destination.value["server"].as_str().is_some_and(is_home_server) || destination.value["name"] == HOME
}

/// Gives the server and the name that Argo CD has for it, as far as they are known.
pub(super) fn convert(batch: &Batch, destination: &Field, draft: &mut Draft) -> [String; 2] {
    draft.set("destination.namespace", destination.get("namespace").name());
    // Some write this for objects that all name their own.
    destination.get("namespace").accept("*");
    let (server, name) = (destination.get("server").text(), destination.get("name").text());
    let fits = |known: &&KnownCluster| match server {
        Some(server) if is_home_server(server) => known.name == HOME,
        Some(server) => known.server.trim_end_matches('/') == server.trim_end_matches('/'),
        None => name.is_some_and(|name| name == known.old_name || name == known.name),
    };
    let (cluster, place) = match (batch.clusters.iter().find(fits), server, name) {
        (Some(known), ..) => (known.name.clone(), [&*known.server, &*known.old_name]),
        (_, None, None) => {
            destination.note(Essential, "it names no cluster");
            (HOME.to_owned(), ["", ""])
        }
        _ if is_home(destination) => (HOME.to_owned(), [HOME_SERVER, HOME]),
        (_, Some(server), _) if batch.is_family() => {
            destination
                .get("server")
                .note(Essential, "no RemoteCluster has this server; add one with `ksync cluster add`");
            ("unknown".to_owned(), [server, ""])
        }
        (_, server, name) => {
            let cluster =
                names::plain(name.or(server.and_then(|server| server.split('/').nth(2))).unwrap_or("unknown"));
            let advice = format!(
                "it needs the RemoteCluster {cluster}; add Argo CD's Secret for it to the input, or run `ksync cluster add`"
            );
            destination.get(if server.is_some() { "server" } else { "name" }).note(ActionNeeded, advice);
            (cluster, [server.unwrap_or_default(), name.unwrap_or_default()])
        }
    };
    draft.set("destination.cluster", Some(cluster).filter(|cluster| cluster != HOME));
    place.map(str::to_owned)
}

pub(crate) fn cluster_secret(batch: &mut Batch, input: &Input) -> Result<Outcome, Note> {
    let at = input.root().get("metadata.name");
    let server = input.entry("server").ok_or_else(|| at.refuse("it needs the entry server"))?;
    let (old_name, is_home) = (input.entry("name").unwrap_or_else(|| server.clone()), is_home_server(&server));
    // Sets select this cluster by its labels too, and a ConfigMap holds those.
    let (kind, name) =
        if is_home { ("ConfigMap", HOME.to_owned()) } else { ("RemoteCluster", names::plain(&old_name)) };
    let mut draft = batch.start(kind, &batch.home_of(input), &name);
    draft.copy_metadata(input);
    draft.0.set(&["metadata", "labels", SECRET_TYPE], "cluster");
    draft.0.set(&["metadata", "annotations", keys::ARGO_NAME], &*old_name);
    if !is_home {
        let secret =
            batch.named_secret((&input.namespace, &input.name), keys::CLUSTER_CREDENTIALS, draft.namespace(), &at);
        draft.set("secretRef", json!({"name": secret, "key": "config"}));
        if input
            .entry("config")
            .is_some_and(|config| config.contains("awsAuthConfig") || config.contains("execProviderConfig"))
        {
            draft.set("serviceAccountName", batch.options.service_account.as_deref());
            at.note(
                ActionNeeded,
                "its credentials come from a program; allow that as a kubeconfigPlugin in --programs",
            );
        }
    }
    let (namespace, name) = (draft.namespace().to_owned(), batch.add(draft));
    let outcome = Outcome::Converted(crate::input::titled(kind, &namespace, &name));
    batch.clusters.insert(0, KnownCluster { name, old_name, server, is_parents: true });
    Ok(outcome)
}
