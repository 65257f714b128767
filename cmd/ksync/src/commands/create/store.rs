//! Puts the objects in the cluster. All are checked before one is written, and those of others are never changed.

use anyhow::{Context, Result};
use ksync_api::keys;
use ksync_cluster::{ApplyOptions, Cluster, Error, Kind, Mode, Selector};
use ksync_manifest::Object;

use super::AppArgs;
use super::home::Home;
use super::objects::{CREATED_BY, Objects, marked};
use crate::application::App;
use crate::exit::hinted;
use crate::output::{self, Text, style};

enum Change {
    Create,
    Update,
    /// A binding's role cannot be changed, so this one must go first.
    Replace(Object),
    None,
}

pub(super) async fn store(app: &App, args: &AppArgs, home: &Home, objects: Objects) -> Result<()> {
    let (cluster, Objects { secret, access, repository, application }) = (&app.cluster, objects);
    let existing = app.applications().get(&app.name).await?;
    let outdated = home.outdated(cluster, args, existing.as_ref()).await?;
    let manages_objects =
        existing.and_then(|existing| existing.status).is_some_and(|status| !status.managed_kinds.is_empty());
    require_what_is_named(app, args).await?;

    let mut steps = Vec::new();
    if home.is_dedicated
        && let Ok(Some(live)) = get(cluster, &marked("v1", "Namespace", "", &app.namespace)).await
        && live.annotation(CREATED_BY).is_none()
    {
        let hint = "pass -n with a namespace in which only administrators may start Pods, and --dest-namespace";
        return Err(hinted(
            format!("{live} exists and this command did not make it, so others may use its accounts"),
            hint,
        ));
    }
    for name in [Some(&app.namespace), Some(&home.destination).filter(|name| **name != app.namespace)] {
        let Some(namespace) = name.map(|name| marked("v1", "Namespace", "", name)) else { continue };
        if is_missing(cluster, &namespace).await? {
            steps.push((namespace, Change::Create));
        }
    }
    for object in secret.into_iter().chain(access) {
        let change = change_of(cluster, &object).await?;
        steps.push((object, change));
    }
    let repository = change_of_repository(app, repository).await?;
    let change = change_of(cluster, &application).await?;
    let changes_role = steps.iter().any(|(_, change)| matches!(change, Change::Replace(_)));
    let differs =
        matches!(change, Change::Update) || repository.is_moved || changes_role || !outdated.objects.is_empty();
    if !args.update && ((manages_objects && differs) || outdated.is_deployed) {
        let hint = "pass --update to give it these flags and no others, or choose another name";
        return Err(hinted(format!("Application {} is deployed already, with other settings", app.name), hint));
    }
    steps.extend([(repository.object, repository.change), (application, change)]);

    for (object, change) in &steps {
        let awaits_namespace =
            steps.iter().any(|(other, _)| other.kind() == "Namespace" && other.name() == object.namespace());
        match change {
            Change::Create if !awaits_namespace => drop(apply(cluster, object, Mode::DryRun).await?),
            Change::Replace(_) => {
                let mut stand_in = object.clone();
                stand_in.set(&["metadata", "name"], format!("{}:new", object.name()));
                apply(cluster, &stand_in, Mode::DryRun).await?;
            }
            _ => {}
        }
    }
    for object in &outdated.objects {
        let checked = cluster.delete(&kind_of(object), object, Mode::DryRun).await;
        if let Some(error) = checked.err().filter(|error| !error.is_conflict()) {
            return Err(hinted(
                format!("cannot delete {}, which an earlier run has made: {error}", place(object)),
                "ask an administrator",
            ));
        }
    }
    for (object, change) in steps {
        write(cluster, &object, change).await?;
    }
    for object in &outdated.objects {
        delete(cluster, object).await?;
    }
    for binding in &outdated.in_use {
        let message = format!(
            "{} stays while objects of {} are there; run this again when they are gone",
            place(binding),
            app.name
        );
        output::note(Text::new().labelled("", style::WARNING, "warning: ", message));
    }
    Ok(())
}

async fn require_what_is_named(app: &App, args: &AppArgs) -> Result<()> {
    let (cluster, namespace) = (&app.cluster, &app.namespace);
    let (named, hint) = match &args.service_account {
        Some(name) => (marked("v1", "ServiceAccount", namespace, name), "create it, or leave --service-account out"),
        None => (
            marked("rbac.authorization.k8s.io/v1", "ClusterRole", "", &args.role),
            "`kubectl get clusterroles` lists the choices for --role",
        ),
    };
    if is_missing(cluster, &named).await? {
        return Err(hinted(format!("{} does not exist", place(&named)), hint));
    }
    let Some(name) = &args.secret else { return Ok(()) };
    let (secret, label) = (marked("v1", "Secret", namespace, name), keys::GIT_CREDENTIALS);
    match get(cluster, &secret).await {
        Ok(None) => {
            Err(hinted(format!("{} does not exist", place(&secret)), "create it, or pass --credential token=FILE"))
        }
        Ok(Some(live)) if live.label(label) != Some("true") => Err(hinted(
            format!("{} does not allow ksync to read it", place(&secret)),
            format!("run `kubectl label secret {name} -n {namespace} {label}=true`"),
        )),
        _ => Ok(()),
    }
}

async fn change_of(cluster: &Cluster, object: &Object) -> Result<Change> {
    let Some(live) = get(cluster, object).await.map_err(|error| refusal(object, error))? else {
        return Ok(Change::Create);
    };
    if live.annotation(CREATED_BY).is_none() {
        let hint = match object.kind() {
            "Secret" => format!("pass --secret {} to use it as it is", object.name()),
            "ServiceAccount" => format!("pass --service-account {} to use it as it is", object.name()),
            "Repository" => "pass --repo-name to make another".to_owned(),
            _ => "choose another name for the Application, or change this one with kubectl".to_owned(),
        };
        return Err(hinted(format!("{} exists, and this command did not make it", place(object)), hint));
    }
    if live["roleRef"] != object["roleRef"] {
        return Ok(Change::Replace(live));
    }
    let content = |object: &Object| {
        [&object["spec"], &object["data"], &object["subjects"], &object["metadata"]["labels"]].map(Clone::clone)
    };
    let result = apply(cluster, object, Mode::DryRun).await?;
    Ok(if content(&result) == content(&live) { Change::None } else { Change::Update })
}

struct RepositoryStep {
    object: Object,
    change: Change,
    /// Whether it gets another remote or shard.
    is_moved: bool,
}

/// Other Applications may share the Repository, so it keeps its remote for them, and its credentials unless new ones
/// are given.
async fn change_of_repository(app: &App, object: Object) -> Result<RepositoryStep> {
    let Some(live) = get(&app.cluster, &object).await.map_err(|error| refusal(&object, error))? else {
        return Ok(RepositoryStep { object, change: Change::Create, is_moved: false });
    };
    let (wanted, stored) = (&object["spec"]["git"], &live["spec"]["git"]);
    let [wanted_url, stored_url] = [wanted, stored]
        .map(|git| git["url"].as_str().unwrap_or_default().trim_end_matches('/').trim_end_matches(".git"));
    let is_moved = wanted_url != stored_url || object.label(keys::SHARD) != live.label(keys::SHARD);
    let is_shared = async || {
        let applications = app.applications().list(&Selector::default()).await?;
        Ok::<_, Error>(applications.iter().any(|other| {
            let uses_it = other.spec.repositories().contains(object.name());
            uses_it && other.metadata.name.as_ref() != Some(&app.name)
        }))
    };
    if is_moved && is_shared().await? {
        let message = format!("{} serves other Applications, with another URL or shard", place(&object));
        return Err(hinted(message, "pass --repo-name to make another"));
    }
    let keeps_credentials = wanted["auth"].is_null() || wanted["auth"] == stored["auth"];
    // An address that differs only in its ending is the same remote to those who share it, but may fix a typo.
    let is_same = !is_moved && (wanted["url"] == stored["url"] || live["status"]["state"] != "Failed");
    let change = if is_same && keeps_credentials { Change::None } else { change_of(&app.cluster, &object).await? };
    Ok(RepositoryStep { object, change, is_moved })
}

async fn write(cluster: &Cluster, object: &Object, change: Change) -> Result<()> {
    let (style, word) = match &change {
        Change::Create => (style::GOOD, "created"),
        Change::Update | Change::Replace(_) => (style::WARNING, "changed"),
        Change::None => (style::DIM, "unchanged"),
    };
    if let Change::Replace(old) = &change {
        cluster.delete(&kind_of(object), old, Mode::Write).await.map_err(|error| refusal(object, error))?;
    }
    if !matches!(change, Change::None) {
        apply(cluster, object, Mode::Write).await?;
    }
    let mut line = Text::from(format!("{} ", place(object)));
    line.add(style, word);
    if let Some(role) = object["roleRef"]["name"].as_str() {
        line.plain(format_args!(", for the role {role}"));
    }
    output::print(line.end())
}

pub(crate) async fn delete(cluster: &Cluster, object: &Object) -> Result<()> {
    // Its status may have changed since it was read.
    if let Some(live) = get(cluster, object).await?.filter(|live| live.uid() == object.uid()) {
        cluster
            .delete(&kind_of(object), &live, Mode::Write)
            .await
            .with_context(|| format!("cannot delete {}", place(object)))?;
    }
    output::print(Text::from(format!("{} ", place(object))).add(style::WARNING, "deleted").end())
}

/// What the caller may not read is taken to exist.
async fn is_missing(cluster: &Cluster, object: &Object) -> Result<bool> {
    match get(cluster, object).await {
        Err(error) if error.is_forbidden() => Ok(false),
        found => Ok(found.with_context(|| format!("cannot read {object}"))?.is_none()),
    }
}

pub(super) async fn get(cluster: &Cluster, object: &Object) -> Result<Option<Object>, Error> {
    cluster.get(&kind_of(object), object.namespace(), object.name()).await
}

async fn apply(cluster: &Cluster, object: &Object, mode: Mode) -> Result<Object> {
    let applied = cluster.apply(&kind_of(object), object, ApplyOptions { mode, force: false }).await;
    Ok(applied.map_err(|error| refusal(object, error))?.object)
}

fn refusal(object: &Object, error: Error) -> anyhow::Error {
    // RBAC goes on to list every rule that the caller lacks.
    let cause = error.to_string();
    let message =
        format!("cannot make {}: {}", place(object), cause.lines().next().unwrap_or_default().trim_end_matches(':'));
    match object.kind() {
        "ServiceAccount" | "RoleBinding" | "ClusterRoleBinding" if error.is_forbidden() => hinted(
            message,
            "you can grant only rights that you have; pass --service-account to use an existing account",
        ),
        _ if error.is_forbidden() => hinted(message, "ask an administrator, for whom --dry-run prints the manifests"),
        _ if error.is_conflict() => hinted(message, "someone has edited that field since; change it with kubectl"),
        _ => anyhow::anyhow!(message),
    }
}

pub(super) fn kind_of(object: &Object) -> Kind {
    let (api_version, kind) = (object.api_version().to_owned(), object.kind().to_owned());
    let plural = if kind == "Repository" { "repositories".to_owned() } else { kind.to_lowercase() + "s" };
    Kind { api_version, kind, plural, namespaced: !object.namespace().is_empty() }
}

pub(crate) fn place(object: &Object) -> String {
    if object.namespace().is_empty() { object.to_string() } else { format!("{object} in {}", object.namespace()) }
}
