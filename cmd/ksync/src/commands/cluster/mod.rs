//! `ksync cluster add`

mod account;

use std::time::Duration;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use ksync_api::{API_VERSION, Condition, KubeconfigRef, RemoteCluster, keys};
use ksync_cluster::{ApplyOptions, Cluster, Error, Mode, Selector};
use ksync_manifest::Object;
use serde_json::{Value, json};

use self::account::Account;
use crate::application::poll::{self, Check, Poll};
use crate::exit::{Outcome, hinted};
use crate::globals::Globals;
use crate::local::{self, assignment};
use crate::output::{self, Text, style};

/// Annotations on the RemoteCluster, with the flags that it was added with.
const NAMESPACES: &str = "sync.kuvryn.io/account-namespaces";
const SERVER: &str = "sync.kuvryn.io/server";

/// Connect another cluster
#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand, Debug)]
enum Command {
    Add(Add),
}

/// Make an account in another cluster, and a RemoteCluster with its kubeconfig in this one
///
/// Whoever may create Applications in this namespace can then deploy there as that account. Nothing else is installed.
#[derive(clap::Args, Debug)]
struct Add {
    /// The RemoteCluster's name
    name: String,
    /// The context of your kubeconfig that leads to that cluster
    #[arg(long, value_name = "CONTEXT")]
    from_context: String,
    /// Make the account admin of only these namespaces there; * makes it cluster-admin [default: as before, or *]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    namespaces: Vec<String>,
    /// The address at which the controller reaches the cluster [default: the context's]
    #[arg(long, value_name = "URL")]
    server: Option<String>,
    /// A label for the RemoteCluster, by which ApplicationSets select it; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    label: Vec<(String, String)>,
    /// The shard of the controller that is to use it
    #[arg(long, value_name = "NAME")]
    shard: Option<String>,
    /// Do not wait until the controller has reached it
    #[arg(long)]
    no_wait: bool,
    /// How long to wait
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = poll::duration)]
    timeout: Duration,
}

impl Add {
    /// Dropping a label would remove a set's Application, and dropping the namespaces would widen the account.
    fn keep_settings_of(&mut self, RemoteCluster { metadata, .. }: &RemoteCluster) {
        let given = |key: &str| metadata.annotations.as_ref()?.get(key).cloned();
        self.label.splice(0..0, metadata.labels.clone().unwrap_or_default());
        self.server = self.server.take().or_else(|| given(SERVER));
        if self.namespaces.is_empty() {
            self.namespaces.extend(given(NAMESPACES).iter().flat_map(|all| all.split(',')).map(str::to_owned));
        }
    }
}

impl Args {
    pub(super) fn timeout(&self) -> Duration {
        let Command::Add(add) = &self.command;
        add.timeout
    }
}

pub(crate) async fn run(Args { command: Command::Add(mut args) }: Args, globals: &Globals) -> Result<Outcome> {
    let home = globals.connect().await?;
    let existing = home.typed::<RemoteCluster>(globals.namespace(&home)).list(&Selector::name(&args.name)).await?.pop();
    existing.iter().for_each(|existing| args.keep_settings_of(existing));
    args.namespaces.retain(|namespace| namespace != "*");
    let (name, context) = (&args.name, &args.from_context);
    let (namespace, mut poll) = (globals.namespace(&home), Poll::new(&globals.deadline));
    let server = server(&home, &args)?;
    let remote = home.in_context(context).await?;
    let identity = remote.identity().await.with_context(|| format!("cannot use the context {context}"))?;
    let (clusters, secret) = (home.typed::<RemoteCluster>(namespace), format!("{name}-kubeconfig"));

    if existing
        .and_then(|one| one.status)
        .is_some_and(|status| !status.identity.is_empty() && status.identity != identity)
    {
        let hint =
            "choose another name, or delete that RemoteCluster first. Its Applications then wait for an approval";
        return Err(hinted(
            format!("RemoteCluster/{name} exists, and is another cluster than that of {context}"),
            hint,
        ));
    }
    let shard = args.shard.clone().map(|shard| (keys::SHARD.to_owned(), shard));
    let labels: Value = args.label.iter().cloned().chain(shard).collect();
    let given = [
        (keys::CONTEXT, Some(context.clone())),
        (NAMESPACES, Some(args.namespaces.join(","))),
        (SERVER, args.server.clone()),
    ];
    let annotations: Value =
        given.into_iter().filter_map(|(key, text)| Some((key, text.filter(|text| !text.is_empty())?))).collect();
    let metadata = json!({"name": name, "namespace": namespace, "labels": labels, "annotations": annotations});
    let resource = json!({"apiVersion": API_VERSION, "kind": "RemoteCluster", "metadata": metadata, "spec": {"secretRef": {"name": secret}}});
    let secret_with = |kubeconfig: &str| {
        let metadata = json!({"name": secret, "namespace": namespace, "labels": {keys::CLUSTER_CREDENTIALS: "true"}});
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {KubeconfigRef::DEFAULT_KEY: BASE64_STANDARD.encode(kubeconfig)}})
    };
    let kind = ksync_desired::secrets::core_kind("Secret");
    if home.get(&kind, namespace, &secret).await?.is_some_and(|found| found.label(keys::CLUSTER_CREDENTIALS).is_none())
    {
        return Err(hinted(
            format!("the Secret {secret} exists, and holds something else"),
            "choose another name for the cluster",
        ));
    }
    // So that no account is left there for a cluster that cannot be stored here.
    for object in [resource.clone(), secret_with("")] {
        put(&home, object, Mode::DryRun).await?;
    }

    let account = Account::new(&home.identity().await.unwrap_or_else(|_| home.server().to_owned()), namespace, name);
    let token = account
        .create(&remote, &args.namespaces, &mut poll)
        .await
        .with_context(|| format!("cannot make the account in {context}"))?;
    let rights = if args.namespaces.is_empty() {
        "cluster-admin".to_owned()
    } else {
        format!("admin in {}", args.namespaces.join(", "))
    };
    report(format!("{account} in {context}, as {rights}"))?;
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": server}],
        "users": [{"name": name, "user": {"token": token}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "current-context": name,
    });
    for object in [secret_with(&serde_saphyr::to_string(&kubeconfig)?), resource] {
        report(format!("{} in {namespace}", put(&home, object, Mode::Write).await?))?;
    }
    if args.no_wait {
        return Ok(Outcome::Fine);
    }
    let check = async || {
        let cluster = clusters.get(name).await?.unwrap_or_default();
        let status = cluster
            .status
            .filter(|status| status.observed_generation == cluster.metadata.generation)
            .unwrap_or_default();
        Ok(match Condition::find(&status.conditions, Condition::READY) {
            Some(ready) if ready.is_true() => Check::Done(Ok(status.version)),
            Some(ready) if ready.reason == ksync_api::reason::HOST_NOT_ALLOWED => {
                Check::Done(Err(ready.message.clone()))
            }
            Some(ready) => Check::Waiting(ready.message.clone()),
            None => Check::Waiting("waiting for the controller".to_owned()),
        })
    };
    let mut text = Text::new();
    let reached = poll.expect("the controller to reach it", check).await?;
    match &reached {
        Ok(version) => text
            .plain(format_args!("The controller has reached {name}, which runs Kubernetes {version}."))
            .end()
            .labelled(
                "",
                style::HINT,
                "next: ",
                format_args!("set spec.destination.cluster: {name} in an Application"),
            ),
        Err(why) => text.add(style::BAD, format_args!("The controller cannot use {name}: {why}")).end(),
    };
    output::print(&text).map(|()| Outcome::bad_if(reached.is_err()))
}

/// The `cluster` entry of the new kubeconfig, with no file in it.
fn server(home: &Cluster, args: &Add) -> Result<Value> {
    let missing = || {
        hinted(
            format!("your kubeconfig has no context {}", args.from_context),
            "`kubectl config get-contexts` lists them",
        )
    };
    let own = home.server_of(&args.from_context).ok_or_else(missing)?;
    let from_file = own.certificate_authority.as_ref().map(|path| local::read(path.as_ref())).transpose()?;
    let mut server = json!({
        "server": args.server.as_ref().or(own.server.as_ref()),
        "certificate-authority-data": own.certificate_authority_data.or(from_file.map(|pem| BASE64_STANDARD.encode(pem))),
        "insecure-skip-tls-verify": own.insecure_skip_tls_verify,
        "tls-server-name": own.tls_server_name,
    });
    server.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    Ok(server)
}

async fn put(cluster: &Cluster, object: Value, mode: Mode) -> Result<Object> {
    let object = Object::new(object);
    let kind = cluster
        .kind(object.api_version(), object.kind())
        .await?
        .ok_or_else(|| Error::NotInstalled(object.kind().to_owned()))?;
    let applied = cluster.apply(&kind, &object, ApplyOptions { mode, force: true }).await;
    Ok(applied.with_context(|| format!("cannot store {object}"))?.object)
}

fn report(what: String) -> Result<()> {
    output::print(Text::from(format!("{what} ")).add(style::GOOD, "stored").end())
}
