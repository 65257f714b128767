//! `ksync delete app`

use std::time::Duration;

use anyhow::Result;
use ksync_api::{Application, DeletionPolicy, keys};
use ksync_cluster::Selector;
use ksync_manifest::Object;
use ksync_plan::Step;

use super::create::{self, access, place};
use crate::application::App;
use crate::application::poll::{self, Check};
use crate::exit::{Outcome, hinted};
use crate::globals::Globals;
use crate::output::{self, Text, causes, style};
use crate::question::{can_ask, confirm};

/// Delete an Application, with the account and the bindings that `ksync create app` made
#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    #[command(subcommand)]
    what: What,
}

impl Args {
    pub(super) fn timeout(&self) -> Duration {
        let What::App(args) = &self.what;
        args.timeout
    }
}

#[derive(clap::Subcommand, Debug)]
enum What {
    #[command(alias = "application")]
    App(AppArgs),
}

/// Delete an Application, with the account and the bindings that `ksync create app` made
///
/// It first shows what stays and what goes. The deployed objects stay, unless spec.deletionPolicy is
/// DeleteManagedResources. It is safe to run again.
#[derive(clap::Args, Debug)]
struct AppArgs {
    /// The Application
    name: String,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// Show what stays and what goes, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// How long to wait for the deletion
    #[arg(long, default_value = "10m", value_name = "DURATION", value_parser = poll::duration)]
    timeout: Duration,
}

#[derive(Default)]
struct Fates {
    goes: Vec<String>,
    stays: Vec<String>,
    /// The bindings and the account that go.
    access: Vec<Object>,
    remarks: Text,
}

pub(crate) async fn run(Args { what: What::App(args) }: Args, globals: &Globals) -> Result<Outcome> {
    let app = App::open(globals, &args.name).await?;
    let application = app.applications().get(&app.name).await?;
    if let Some(file) =
        application.iter().flat_map(|one| &one.metadata.annotations).find_map(|all| all.get(keys::DISCOVERED_FROM))
    {
        return Err(hinted(
            format!("{} comes from {file} in git, and would be created again", app.name),
            "remove it from that file",
        ));
    }
    let fates = Fates::of(&app, application.as_ref()).await?;
    if fates.goes.is_empty() {
        // For its error, which suggests a name.
        app.get().await?;
    }
    if args.dry_run {
        return output::print(&fates.describe()).map(|()| Outcome::Fine);
    }
    output::note(fates.describe().end());
    if !args.yes && !can_ask() {
        return Err(hinted("nothing was deleted, because there is no terminal to ask on", "pass --yes"));
    }
    if !args.yes && !confirm("Delete?", &app.deadline)? {
        output::say("Nothing was deleted.");
        return Ok(Outcome::Problem);
    }
    // The controller needs the account for as long as it deletes the objects.
    if let Some(application) = &application {
        delete_application(&app, application).await?;
    }
    for object in &fates.access {
        create::delete(&app.cluster, object).await?;
    }
    Ok(Outcome::Fine)
}

async fn delete_application(app: &App, shown: &Application) -> Result<()> {
    let check = async || {
        let live = app.applications().get(&app.name).await?.filter(|live| live.metadata.uid == shown.metadata.uid);
        let Some(live) = live else { return Ok(Check::Done(())) };
        if live.metadata.deletion_timestamp.is_some() {
            return Ok(Check::Waiting(app.activity(&ksync_client::State::new(live, None)).await?));
        }
        if live.spec != shown.spec {
            return Err(hinted(
                format!("{} has changed since it was shown, so nothing was deleted", app.name),
                "run this again",
            ));
        }
        match app.applications().delete(&live).await {
            Err(error) if !error.is_conflict() => Err(error.into()),
            _ => Ok(Check::Waiting("deleting it".to_owned())),
        }
    };
    if app.poll().until(check).await?.is_none() {
        let message =
            format!("{} is still being deleted after {:?}, so its account stays", app.name, app.deadline.timeout);
        return Err(hinted(
            message,
            format!("{} says what it waits for. Run this again afterwards", app.command("get", "")),
        ));
    }
    output::print(
        Text::from(format!("Application/{} in {} ", app.name, app.namespace)).add(style::WARNING, "deleted").end(),
    )
}

impl Fates {
    /// Without an Application, only what an earlier run has left goes.
    async fn of(app: &App, application: Option<&Application>) -> Result<Self> {
        let (mut fates, App { cluster, namespace, name, .. }) = (Self::default(), app);
        let mut others = app.applications().list(&Selector::default()).await?;
        others.retain(|other| other.metadata.name.as_ref() != Some(name));
        if let Some(application) = application {
            fates.goes.push(format!("Application/{name} in {namespace}"));
            fates.add_objects(app, application).await?;
            for repository in application.spec.repositories() {
                let is_shared = others.iter().any(|other| other.spec.repositories().contains(repository));
                let users = if is_shared { "other Applications use it" } else { "no other Application uses it" };
                fates.stays.push(format!("Repository/{repository} in {namespace}: {users}"));
            }
            fates.stays.push(
                "Its Revisions, for `ksync audit`: 30 days, unless the controller's --history-retention differs"
                    .to_owned(),
            );
            if let Some(set) = application.metadata.labels.as_ref().and_then(|labels| labels.get(keys::APPLICATION_SET))
            {
                fates.remarks.labelled(
                    "",
                    style::WARNING,
                    "warning: ",
                    format_args!("ApplicationSet/{set} creates it again for as long as it generates it"),
                );
            }
            let dependents = others.iter().filter(|other| {
                other
                    .spec
                    .depends_on
                    .iter()
                    .any(|one| one.name == *name && one.namespace.iter().all(|own| own == namespace))
            });
            for dependent in dependents.filter_map(|other| other.metadata.name.as_ref()) {
                fates.remarks.labelled(
                    "",
                    style::WARNING,
                    "warning: ",
                    format_args!("{dependent} depends on it, and its rollouts will wait"),
                );
            }
        }
        let account = access::account(cluster, namespace, name).await;
        let acts_as_it = |other: &&Application| {
            account.as_ref().is_some_and(|own| other.spec.service_account_name.as_deref() == Some(own.name()))
        };
        let user = others.iter().find(acts_as_it).and_then(|other| other.metadata.name.as_ref());
        for object in access::bindings(cluster, namespace, name, application).await.into_iter().chain(account.clone()) {
            match user {
                Some(user) => fates
                    .stays
                    .push(format!("{}: {user} uses that account. Run this again once it does not", place(&object))),
                None => {
                    fates.goes.push(place(&object));
                    fates.access.push(object);
                }
            }
        }
        Ok(fates)
    }

    async fn add_objects(&mut self, app: &App, application: &Application) -> Result<()> {
        let deletes = application.spec.deletion_policy == DeletionPolicy::DeleteManagedResources;
        let found = match app.target(application).await {
            Err(ksync_cluster::Error::NoContext(why)) => {
                if deletes { &mut self.goes } else { &mut self.stays }
                    .push(format!("Its objects, which cannot be listed: {why}"));
                return Ok(());
            }
            target => ksync_sync::objects_of(&target?, application).await?,
        };
        for object in found.objects {
            let name = place(&object);
            match Step::for_leftover(object, Some(&[])).kept {
                _ if !deletes => self.stays.push(name),
                Some(why) => self.stays.push(format!("{name}: {why}")),
                None => self.goes.push(name),
            }
        }
        let note = match deletes {
            true => {
                "the controller also keeps an object that another Application wants, that a workload still uses, or that would take stored data with it"
            }
            false => "the objects keep running, because spec.deletionPolicy is Orphan",
        };
        self.remarks.labelled("", style::HINT, "note: ", note);
        if !found.hidden.is_empty() {
            self.remarks.append(&causes::not_visible(&found.hidden));
        }
        Ok(())
    }

    fn describe(&self) -> Text {
        let mut text = Text::new();
        for (title, style, lines) in [("Goes:", style::BAD, &self.goes), ("Stays:", style::GOOD, &self.stays)] {
            if !lines.is_empty() {
                text.add(style, title).end();
            }
            lines.iter().for_each(|line| _ = text.plain(format_args!("  {line}")).end());
        }
        text.append(&self.remarks);
        text
    }
}
