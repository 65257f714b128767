//! Connects to a RemoteCluster, and keeps checking that it answers and which cluster it is.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use ksync_api::{Condition, Failure, KubeconfigRef, LocalRef, RemoteCluster, Time, keys, reason};
use ksync_cluster::{Cluster, Error, RemoteConfig, Route};
use ksync_desired::{SourceError, secrets};
use ksync_manifest::ClusterId;
use ksync_rollout::{Conditions, Name, Topic, backoff};
use serde_json::Value;

use crate::context::Context;
use crate::remotes::{Link, Remote};
use crate::runtime::queue::Trigger;
use crate::runtime::{counters, events};

const DEADLINE: Duration = Duration::from_secs(10);
const AFTER_FAILURE: Duration = Duration::from_secs(10);
const MOST_ADDRESSES: usize = 3;
/// For a plugin's credential that does not say when it expires.
const CREDENTIAL_LASTS: Duration = Duration::from_secs(10 * 60);

type Checked<T> = Result<T, SourceError>;

pub(crate) async fn reconcile(context: Arc<Context>, name: Name, trigger: Trigger) -> Option<Duration> {
    let checked = check(&context, &name).await;
    counters::count_reconcile("RemoteCluster", trigger, checked.is_ok());
    checked.unwrap_or_else(|error| {
        tracing::warn!(remote_cluster = %name, "{error}");
        Some(backoff(1))
    })
}

async fn check(context: &Context, name: &Name) -> Result<Option<Duration>, Error> {
    let (api, earlier) = (context.cluster.typed::<RemoteCluster>(&name.namespace), context.remotes.get(name));
    let Some(stored) = api.get(&name.name).await?.filter(|stored| context.handles(&stored.metadata)) else {
        context.remotes.set(name, None);
        context.watches.notify(&Topic::Cluster(name.clone()));
        return Ok(None);
    };
    let old_link = earlier.as_ref().and_then(|earlier| earlier.link.clone());
    let linked = SourceError::split(connect(context, name, &stored, old_link.as_ref()).await)?;
    let since = earlier.as_ref().and_then(|earlier| earlier.reachable.clone().ok()).unwrap_or_else(Time::now);
    let reachable = linked
        .as_ref()
        .map(|_| since)
        .map_err(|failure| Failure::new(&failure.reason, format!("RemoteCluster/{}: {}", name.name, failure.message)));
    let remote = Remote::new(linked.clone().ok().or(old_link.clone()), reachable, earlier.as_ref());
    let has_new_credentials = linked.as_ref().ok().zip(old_link).is_some_and(|(new, old)| new.config != old.config);
    let has_changed =
        earlier.is_none_or(|earlier| earlier.reachable != remote.reachable || earlier.id() != remote.id());
    context.remotes.set(name, Some(remote));
    if has_changed || has_new_credentials {
        context.watches.notify(&Topic::Cluster(name.clone()));
    }

    let before = stored.status.clone().unwrap_or_default();
    let conditions =
        Conditions { stored: &before.conditions, generation: stored.metadata.generation, now: Time::now() };
    let mut status = before.clone();
    status.observed_generation = stored.metadata.generation;
    status.conditions = vec![match &linked {
        Ok(link) => {
            (status.server, status.version) = (link.config.server().to_owned(), link.version.clone());
            (status.identity, status.installation) =
                (link.identity.clone(), link.cluster.id().installation().to_owned());
            conditions.make(Condition::READY, true, reason::CONNECTED, &format!("connected to {}", status.server))
        }
        Err(failure) => conditions.failed(Condition::READY, failure),
    }];
    if status != before {
        api.write_status(&stored, &status).await?;
        events::publish(&context.cluster, &stored, conditions.events(&status.conditions)).await;
    }
    let interval = context.options.watch_check_interval;
    Ok(Some(linked.map_or(interval.min(AFTER_FAILURE), |link| {
        link.renew_at.map_or(interval, |time| {
            time.since(Time::now()).clamp(Duration::from_secs(1), interval.max(Duration::from_secs(1)))
        })
    })))
}

async fn connect(context: &Context, name: &Name, stored: &RemoteCluster, old: Option<&Link>) -> Checked<Link> {
    let KubeconfigRef { name: secret, key } = &stored.spec.secret_ref;
    let (reference, key) = (LocalRef { name: secret.clone() }, key.as_deref().unwrap_or(KubeconfigRef::DEFAULT_KEY));
    let entries =
        secrets::opted_in(&context.cluster, &name.namespace, Some(&reference), keys::CLUSTER_CREDENTIALS).await?;
    let invalid = |problem: String| {
        Failure::new(reason::INVALID_CREDENTIALS, format!("the entry {key} of Secret {secret} {problem}"))
    };
    let text = entries.iter().flat_map(|entries| entries.iter()).find(|(own, _)| *own == key);
    let text = text.ok_or_else(|| invalid("does not exist. Add it, or set spec.secretRef.key".to_owned()))?.1;
    let argo_cds = entries.as_ref().and_then(|entries| entries.text(&["server"])).filter(|_| key == "config");
    let config = argo_cds
        .map_or_else(|| RemoteConfig::read(text), |server| RemoteConfig::read_argo_cds(server, text))
        .map_err(invalid)?;

    let unchanged = old.filter(|old| old.config == config && old.renew_at.is_none_or(|time| Time::now() < time));
    if let Some(old) = unchanged
        && let Ok((identity, version)) = probe(&old.cluster).await
        && identity == old.identity
    {
        return Ok(Link { version, ..old.clone() });
    }
    // Before the plugin, which must not make a credential for a server that is not allowed.
    let addresses = addresses(context, &config, &config.route().await.map_err(invalid)?).await?;
    let credential = match &config.exec {
        Some(plugin) => context.sources.cluster_credential(stored, plugin).await?,
        None => Value::Null,
    };
    let route = config.clone().with_credential(&credential).route().await.map_err(invalid)?;
    let mut routes: Vec<_> = addresses.iter().filter_map(|address| route.through(*address)).collect();
    routes.extend(addresses.is_empty().then_some(route));
    let mut failure = invalid("has an address that cannot be used".to_owned());
    for route in routes {
        let cluster = context.cluster.connect_remote(&config, route).await;
        let cluster =
            cluster.map_err(|_| invalid("has a certificate, a key or a proxy that cannot be used".to_owned()))?;
        match probe(&cluster).await {
            Err(refusal) => failure = refusal,
            Ok((identity, version)) => {
                let renew_at = config.exec.as_ref().map(|_| renewal_of(&credential));
                let cluster = register(context, name, cluster, &identity, old).await?;
                return Ok(Link { cluster, config, identity, version, renew_at });
            }
        }
    }
    Err(failure.into())
}

/// New credentials for the same cluster go into the connection that its watches and Applications have already.
async fn register(
    context: &Context,
    name: &Name,
    new: Cluster,
    identity: &str,
    old: Option<&Link>,
) -> Checked<Cluster> {
    if let Some(old) = old.filter(|old| old.identity == identity && old.cluster.server() == new.server()) {
        old.cluster.reconnect_like(&new).await;
        return Ok(old.cluster.clone());
    }
    let is_home = context.cluster.identity().await.map_err(SourceError::Outage)? == identity;
    let installation = if is_home { String::new() } else { context.keys().installation.clone() };
    let connection = format!("{name} {}", jiff::Timestamp::now().as_nanosecond());
    Ok(new.known_as(ClusterId::remote(&connection, identity, &installation)))
}

/// Halfway through its life.
fn renewal_of(credential: &Value) -> Time {
    let (now, end) = (Time::now(), credential["expirationTimestamp"].as_str().and_then(|text| text.parse().ok()));
    let life = end.map_or(CREDENTIAL_LASTS, |end| Time(end).since(now));
    Time(now.0.saturating_add(life / 2).unwrap_or(now.0))
}

/// Those of the first hop, checked against `--allowed-hosts`. None for the controller's own proxy.
async fn addresses(context: &Context, config: &RemoteConfig, route: &Route) -> Result<Vec<SocketAddr>, Failure> {
    let (allowed, [server, proxy]) = (&context.options.allowed_hosts, config.hosts());
    let refused = |host: &str, why| Failure::new(reason::HOST_NOT_ALLOWED, format!("the host {host} {why}"));
    for (host, port) in server.iter().chain(&proxy) {
        allowed.check(host, *port).map_err(|why| refused(host, why))?;
    }
    let Some((host, port)) = proxy.or(server.filter(|_| !route.has_proxy())) else { return Ok(Vec::new()) };
    let resolved = tokio::time::timeout(DEADLINE, tokio::net::lookup_host((host.trim_matches(['[', ']']), port))).await;
    let addresses: Vec<_> = resolved.into_iter().flatten().flatten().collect();
    if addresses.is_empty() {
        return Err(Failure::new(
            reason::CLUSTER_UNREACHABLE,
            format!("the name {host} does not resolve. Check the kubeconfig"),
        ));
    }
    allowed.check_resolved(&host, &addresses).map_err(|why| refused(&host, why))?;
    Ok(addresses.into_iter().take(MOST_ADDRESSES).collect())
}

/// The cluster's identity and version. A failure never quotes the server, which the tenant has chosen.
async fn probe(cluster: &Cluster) -> Result<(String, String), Failure> {
    let ask = async { Ok((cluster.identity().await?, cluster.version().await?)) };
    let answer = tokio::time::timeout(DEADLINE, ask).await.unwrap_or_else(|_| Err(cluster.timed_out(DEADLINE)));
    let server = cluster.server();
    let unreachable = |why: &str| {
        Failure::new(
            reason::CLUSTER_UNREACHABLE,
            format!("cannot reach {server}: {why}. Check that it runs, and the kubeconfig"),
        )
    };
    answer.map_err(|error| match error {
        Error::Unreachable { cause, .. } => unreachable(&cause),
        Error::Api(refusal) => match refusal.code {
            401 => Failure::new(reason::AUTHENTICATION_FAILED, format!("{server} refuses the credentials. Store current ones")),
            403 => Failure::new(
                reason::FORBIDDEN,
                "the kubeconfig's user may not get the namespace kube-system, by which ksync tells clusters apart. Grant that",
            ),
            code => unreachable(&format!("it answers {code}")),
        },
        _ => unreachable("it does not answer as Kubernetes does"),
    })
}
