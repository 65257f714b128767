//! What `ksync diagnose` and `ksync graph` look at.

use anyhow::Result;
use ksync_cluster::{Cluster, Error, Selector};
use ksync_diagnosis::{Dump, can_be_unhealthy, is_custom_group};
use ksync_manifest::Object;
use ksync_sync::{Found, keep_topmost, objects_in};

use crate::application::App;
use crate::exit::hinted;
use crate::globals::{Globals, Scope};

/// A dump has no discovery.
const SHORT_NAMES: [(&str, &str); 9] = [
    ("cj", "cronjob"),
    ("deploy", "deployment"),
    ("ds", "daemonset"),
    ("ing", "ingress"),
    ("po", "pod"),
    ("pvc", "persistentvolumeclaim"),
    ("rs", "replicaset"),
    ("sts", "statefulset"),
    ("svc", "service"),
];

#[derive(clap::Args, Debug)]
pub(crate) struct Target {
    /// An Application, or any object as KIND/NAME, such as deployment/api
    #[arg(value_name = "APP|KIND/NAME", required_unless_present_any = ["all", "all_namespaces"])]
    #[arg(conflicts_with_all = ["all", "all_namespaces"])]
    target: Option<String>,
    /// Everything in the namespace
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    scope: Scope,
}

pub(crate) enum Resolved {
    Application(App, Box<ksync_api::Application>),
    /// With what to call them.
    Objects(Cluster, Found, String),
}

impl Target {
    /// Those objects of a dump that are meant, and what to call them. Without a namespace, that is all of them.
    pub(super) fn in_dump(&self, dump: &Dump, namespace: Option<&str>) -> Result<(Vec<Object>, String)> {
        let here = dump.objects().filter(|object| namespace.is_none_or(|wanted| object.namespace() == wanted));
        let Some(target) = &self.target else {
            let mut objects: Vec<_> = here
                .filter(|object| {
                    (!object.namespace().is_empty() || is_custom_group(object.group()))
                        && object.group() != ksync_api::GROUP
                        && can_be_unhealthy(&object.group_kind())
                })
                .cloned()
                .collect();
            keep_topmost(&mut objects);
            if objects.is_empty() {
                return Err(hinted(
                    "the dump has no workload or Service there",
                    "dump live objects of more kinds, as with `kubectl get all,events -o yaml`, or leave -n out",
                ));
            }
            return Ok((
                objects,
                namespace.map_or("The dump".to_owned(), |namespace| format!("Namespace {namespace}")),
            ));
        };
        let (word, name) = target.split_once('/').unwrap_or_default();
        let in_full = SHORT_NAMES.iter().find(|(short, _)| *short == word).map(|(_, kind)| format!("{kind}/{name}"));
        let target = in_full.as_ref().unwrap_or(target);
        let is_it = |object: &&Object| {
            target.eq_ignore_ascii_case(&object.to_string())
                || target.eq_ignore_ascii_case(&format!("{}s/{}", object.kind(), object.name()))
        };
        match here.filter(is_it).cloned().collect::<Vec<_>>() {
            one if one.len() == 1 => Ok((one.clone(), one[0].to_string())),
            none if none.is_empty() => Err(hinted(
                format!("the dump has no {target}"),
                "write the kind in full, as in deployment/api, or leave the name out",
            )),
            _ => Err(hinted(format!("the dump has {target} in several namespaces"), "choose one with -n")),
        }
    }

    pub(super) fn is_cluster_wide(&self) -> bool {
        self.scope.all_namespaces
    }

    pub(crate) async fn resolve(&self, globals: &Globals) -> Result<Resolved> {
        let target = self.target.as_deref().unwrap_or_default();
        let (word, name) = match target.split_once('/') {
            Some((word, name)) if word.is_empty() || name.is_empty() || name.contains('/') => {
                return Err(hinted(format!("{target:?} is not KIND/NAME"), "name an object as in deployment/api"));
            }
            Some(parts) => parts,
            None if self.target.is_some() => return application(globals, target).await,
            None => return self.everything(globals).await,
        };
        let cluster = globals.connect().await?;
        let kind = find_kind(&cluster, word).await?;
        if kind.group_kind().is(ksync_api::GROUP, "Application") {
            return application(globals, name).await;
        }
        let namespace = globals.namespace(&cluster);
        let Some(object) = cluster.get(&kind, namespace, name).await? else {
            let otherwise = "choose the namespace with -n, or look at all of it with --all";
            return Err(no_such_object(&cluster, &kind, namespace, word, name, otherwise).await);
        };
        let title = object.to_string();
        Ok(Resolved::Objects(cluster, Found { objects: vec![object], ..Found::default() }, title))
    }

    async fn everything(&self, globals: &Globals) -> Result<Resolved> {
        let cluster = globals.connect().await?;
        let namespace = self.scope.namespace(globals, &cluster).to_owned();
        let mut found = objects_in(&cluster, &namespace).await?;
        if let Some(reads) = found.hidden.iter().find(|read| found.objects.is_empty() && read.is_list_of("Pod")) {
            return Err(hinted(
                format!("nothing is visible: {reads}"),
                "the built-in role `view` is enough for most diagnoses",
            ));
        }
        if namespace.is_empty() {
            return Ok(Resolved::Objects(cluster, found, "The cluster".to_owned()));
        }
        found.objects.extend(namespace_in_deletion(&cluster, &namespace).await?);
        Ok(Resolved::Objects(cluster, found, format!("Namespace {namespace}")))
    }
}

pub(crate) async fn find_kind(cluster: &Cluster, word: &str) -> Result<ksync_cluster::Kind> {
    let unknown = || hinted(format!("the cluster has no kind {word:?}"), "`kubectl api-resources` lists its kinds");
    cluster.find_kind(word).await?.ok_or_else(unknown)
}

/// Suggests a name that is close, or else hints at `otherwise`. `word` is the kind as it was typed.
pub(crate) async fn no_such_object(
    cluster: &Cluster,
    kind: &ksync_cluster::Kind,
    namespace: &str,
    word: &str,
    name: &str,
    otherwise: &str,
) -> anyhow::Error {
    let others = cluster.list_metadata(kind, namespace, &Selector::default()).await.unwrap_or_default();
    let closest = others.iter().map(|other| (strsim::damerau_levenshtein(other.name(), name), other.name())).min();
    let hint = match closest {
        Some((0..=2, near)) => format!("did you mean {word}/{near}?"),
        _ => otherwise.to_owned(),
    };
    let place = if kind.namespaced { format!(" in the namespace {namespace}") } else { String::new() };
    hinted(format!("there is no {} {name}{place}", kind.kind), hint)
}

/// Fails if the namespace is known not to exist, so that a typo is not reported as healthy.
async fn namespace_in_deletion(cluster: &Cluster, name: &str) -> Result<Option<Object>> {
    let Some(kind) = cluster.kind("v1", "Namespace").await? else { return Ok(None) };
    match cluster.get(&kind, "", name).await {
        Ok(None) => Err(hinted(format!("there is no namespace {name}"), "`kubectl get namespaces` lists them")),
        Ok(namespace) => Ok(namespace.filter(Object::is_being_deleted)),
        Err(error) if error.is_forbidden() => Ok(None),
        Err(error) => Err(error.into()),
    }
}

async fn application(globals: &Globals, name: &str) -> Result<Resolved> {
    let app = App::open(globals, name).await?;
    match app.get().await {
        Ok(application) => Ok(Resolved::Application(app, Box::new(application))),
        Err(error) if matches!(error.downcast_ref(), Some(Error::NotInstalled(_))) => Err(hinted(
            format!("{name} is read as an Application's name, but ksync is not installed in this cluster"),
            format!("other objects need no installation: name one as deployment/{name}, or pass --all"),
        )),
        Err(error) if error.downcast_ref::<Error>().is_none() && is_a_deployment(&app).await => Err(hinted(
            format!("there is no Application {name} in the namespace {}", app.namespace),
            format!("did you mean deployment/{name}?"),
        )),
        Err(error) => Err(error),
    }
}

async fn is_a_deployment(app: &App) -> bool {
    let Ok(Some(kind)) = app.cluster.kind("apps/v1", "Deployment").await else { return false };
    matches!(app.cluster.get(&kind, &app.namespace, &app.name).await, Ok(Some(_)))
}
