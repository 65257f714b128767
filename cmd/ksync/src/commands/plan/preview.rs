//! A plan of the working tree or of any commit, made here.

use anyhow::{Context, Result};
use ksync_api::{Application, ApplicationSpec, ConflictPolicy, Source, SyncPolicy, reason};
use ksync_cluster::{Cluster, Error};
use ksync_preview::{Local, Planned, Preview};

use super::{Answer, Args};
use crate::application::App;
use crate::exit::hinted;
use crate::globals::Globals;
use crate::local::{locate, locate_application, release_name_for, unfetched};
use crate::output::{self, Text, style, words};

/// What to plan.
struct Job {
    cluster: Cluster,
    application: Application,
    local: Local,
    /// The folder to render in place of the Application's.
    stand_in: Option<String>,
}

pub(super) async fn answer(args: &Args, globals: &Globals) -> Result<Answer> {
    let Job { cluster, application, local, stand_in } = match &args.app {
        Some(name) => Job::for_application(name, args, globals).await?,
        None => Job::for_folder(args, globals).await?,
    };
    let mut preview = Preview::new(cluster, local)?;
    let files = match &args.commit {
        Some(revision) => preview.commit(&application, revision).await,
        None => Ok(preview.working_tree()),
    };
    let commit = files.as_ref().ok().and_then(|files| files.commit.clone());
    let planned = match files {
        Ok(files) => preview.plan(&application, &files, stand_in.as_deref()).await,
        Err(error) => Err(error),
    };

    let version = match (&commit, &args.commit) {
        (Some(commit), _) => words::titled(Some(&commit.id), &preview.redact(&commit.subject)),
        (None, revision) => revision.clone().unwrap_or_else(|| "the working tree".to_owned()),
    };
    let folder = stand_in.as_ref().or(args.app.is_none().then_some(&application.spec.source.path));
    let source = match folder.filter(|folder| !folder.is_empty()) {
        Some(folder) => format!("{folder} in {version}"),
        None => version,
    };
    let mut text = Text::new();
    match &args.app {
        Some(name) => text.plain("Application ").add(style::STRONG, name),
        None => text.plain("Namespace ").add(style::STRONG, application.destination_namespace()),
    };
    text.plain(format_args!(", from {source}")).end().end();
    let (commit, namespace) = (commit.map(|commit| commit.id), application.destination_namespace().to_owned());
    let answer = Answer { application: args.app.clone(), commit, source, namespace, ..Answer::default() };
    match planned {
        Ok(mut planned) => {
            if !args.is_for_comment() {
                ksync_sync::read_live_values(preview.target(), &mut planned.plan).await?;
            }
            describe(&mut text, &planned, args);
            let Planned { plan, namespace, failure, is_deployed, .. } = planned;
            let drift = is_deployed && plan.summary.has_changes();
            Ok(Answer { drift, plan: Some(plan), failure, namespace, text, ..answer })
        }
        Err(error) => {
            let Some(failure) = error.fault().cloned() else { return Err(unfetched(error)) };
            text.add(style::BAD, "There is no plan.").end();
            text.labelled("  ", style::BAD, &format!("{}: ", failure.reason), &failure.message);
            Ok(Answer { failure: Some(failure), text, ..answer })
        }
    }
}

fn describe(text: &mut Text, planned: &Planned, args: &Args) {
    text.append(&output::plan::diff(&planned.plan, &planned.namespace, args.detail));
    if planned.failure.is_some() {
        text.add(style::BAD, "This plan is blocked.").end();
    } else if planned.is_deployed && planned.plan.summary.has_changes() {
        text.plain("These files ask for what is deployed already: the differences are drift in the cluster.").end();
    }
    let flag = match planned.failure.as_ref().filter(|_| args.app.is_none()).map(|failure| &*failure.reason) {
        Some(reason::NAMESPACE_NOT_FOUND) => {
            Some("-n chooses the namespace, and --create-namespace plans to create it")
        }
        Some(reason::CONFLICT) => Some("without an Application, --conflict-policy sets the policy"),
        _ => None,
    };
    if let Some(flag) = flag {
        text.labelled("", style::HINT, "hint: ", flag);
    }
    for manager in &planned.managers {
        let path = args.local.as_deref().unwrap_or(".".as_ref()).display();
        let command = format!("`ksync plan {} -n {} --local {path}`", manager.name, manager.namespace);
        let hint = format!("an Application manages objects here; {command} uses its settings and includes its prunes");
        text.labelled("", style::HINT, "hint: ", hint);
    }
}

impl Job {
    async fn for_application(name: &str, args: &Args, globals: &Globals) -> Result<Self> {
        let app = App::open(globals, name).await?;
        let application = app.get().await.map_err(|error| match error.downcast_ref() {
            Some(Error::NotInstalled(_)) => hinted(
                format!("{name} is taken for an Application, and ksync is not installed in this cluster"),
                "a folder alone needs no installation: `ksync plan --local PATH`",
            ),
            _ => error,
        })?;
        let folder = &application.spec.source.path;
        let (root, stand_in) = args.local.as_deref().map(|path| locate_application(path, folder)).transpose()?.unzip();
        let stand_in = stand_in.flatten();
        if let (Some(path), Some(_)) = (&args.local, &stand_in) {
            output::say(format_args!("note: {} stands in for {folder}, the folder of {name}", path.display()));
        }
        // The variable that names the file may be set for other uses.
        let age_keys = if application.spec.decryption.is_some() { args.tools.age_keys()? } else { None };
        Ok(Self {
            cluster: app.cluster,
            application,
            local: Local { root, age_keys, programs: args.tools.programs.read()?, ..Local::default() },
            stand_in,
        })
    }

    async fn for_folder(args: &Args, globals: &Globals) -> Result<Self> {
        let (root, path) = locate(args.local.as_deref().context("name an Application, or a folder with --local")?)?;
        let name = release_name_for(&root.join(&path));
        let (mut render, mut values) = (args.flags.render(), Vec::new());
        // Only files of the planned tree can be named as a fault's origin.
        match args.flags.values_files_in(&root).filter(|_| args.commit.is_none()) {
            Some(files) => render.helm.get_or_insert_default().values_files = files,
            None => values = args.flags.values()?,
        }
        let local =
            Local { root: Some(root), values, age_keys: args.tools.age_keys()?, programs: args.tools.programs.read()? };
        let cluster = globals.connect().await?;
        let sync = SyncPolicy {
            conflict_policy: args.conflict_policy.unwrap_or(ConflictPolicy::Adopt),
            create_namespace: args.create_namespace,
            ..SyncPolicy::default()
        };
        let source = Source { path, render, ..Source::default() };
        let mut application = Application::new(&name, ApplicationSpec { source, sync, ..ApplicationSpec::default() });
        application.metadata.namespace = Some(globals.namespace(&cluster).to_owned());
        Ok(Self { cluster, application, local, stand_in: None })
    }
}
