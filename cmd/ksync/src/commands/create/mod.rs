//! `ksync create app`

pub(super) mod access;
mod home;
mod objects;
mod releases;
mod store;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use ksync_api::reason;
use ksync_client::approve::safe_first_plan;

use super::{refresh, sync};
use crate::application::App;
use crate::application::follow::FollowFlags;
use crate::exit::Outcome;
use crate::globals::Globals;
use crate::output::{self, Format, Text, style};
use home::Home;
pub(super) use objects::CREATED_BY;
use objects::Objects;
pub(super) use store::{delete, place};

/// Create an Application with everything it needs, and deploy it
#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    #[command(subcommand)]
    what: What,
}

impl Args {
    pub(super) fn timeout(&self) -> Duration {
        let What::App(args) = &self.what;
        args.follow.timeout
    }
}

#[derive(clap::Subcommand, Debug)]
enum What {
    #[command(alias = "application")]
    App(Box<AppArgs>),
}

/// Deploy a folder of a git repository: create the Repository, the Application and its service account
///
/// A first plan that only creates objects is approved in your name. Any other plan needs approval, as with `ksync
/// sync`. Missing namespaces are created. It is safe to run again.
#[derive(clap::Args, Debug)]
struct AppArgs {
    /// The Application's name
    #[arg(value_parser = label)]
    name: String,
    /// The git remote: https://HOST/PATH, ssh://USER@HOST/PATH or USER@HOST:PATH
    #[arg(long, value_name = "URL")]
    repo: String,
    /// The folder of manifests, kustomization or chart, from the repository's root
    #[arg(long, default_value = ".", value_name = "FOLDER")]
    path: String,
    /// A branch, tag or commit [default: the Repository's, which is the remote's HEAD]
    #[arg(long)]
    revision: Option<String>,
    /// A Helm values file, from the repository's root; may be repeated
    #[arg(long, value_name = "FILE")]
    values: Vec<String>,
    /// The Helm release's name; with --adopt, that of the release to take over [default: the Application's]
    #[arg(long, value_name = "NAME", value_parser = subdomain)]
    release_name: Option<String>,
    /// Where to deploy [default: the Application's namespace, which -n sets]
    #[arg(long, value_name = "NAME", value_parser = label)]
    dest_namespace: Option<String>,
    /// The Repository's name; Applications of one remote share it [default: the last part of the URL]
    #[arg(long, value_name = "NAME", value_parser = subdomain)]
    repo_name: Option<String>,
    /// Store a file as an entry of the Repository's credentials, such as token=token.txt; may be repeated
    #[arg(long, value_name = "ENTRY=FILE", value_parser = credential)]
    credential: Vec<(String, PathBuf)>,
    /// Take the credentials from this existing Secret instead
    #[arg(long, value_name = "NAME", value_parser = subdomain, conflicts_with = "credential")]
    secret: Option<String>,
    /// The ClusterRole that the new service account gets in the destination namespace
    #[arg(long, default_value = "admin", value_name = "NAME")]
    role: String,
    /// Grant that role in the whole cluster, for CRDs, ClusterRoles and other namespaces. The Application and its
    /// account then go to the namespace DESTINATION-ksync, unless -n names another than the destination
    #[arg(long)]
    cluster_wide: bool,
    /// Act as this existing service account, and grant nothing
    #[arg(long, value_name = "NAME", value_parser = subdomain, conflicts_with_all = ["role", "cluster_wide"])]
    service_account: Option<String>,
    /// Apply every plan without approval, the first one too
    #[arg(long)]
    automatic: bool,
    /// Delete objects that are removed from git
    #[arg(long)]
    prune: bool,
    /// Undo changes that are made in the cluster
    #[arg(long)]
    self_heal: bool,
    /// Take over objects that another tool has deployed
    #[arg(long)]
    adopt: bool,
    /// Assign it to the controller that runs with this --shard
    #[arg(long, value_name = "NAME")]
    shard: Option<String>,
    /// Update an Application that has already deployed something; these flags replace all its earlier ones
    #[arg(long)]
    update: bool,
    /// Approve any pending plan without asking
    #[arg(short, long)]
    yes: bool,
    /// Only create the objects; needs no running controller, and approves nothing
    #[arg(long, conflicts_with = "yes")]
    no_sync: bool,
    /// Print the manifests instead, without Namespaces and credentials; needs no cluster
    #[arg(long)]
    dry_run: bool,
    /// The format of --dry-run [default: yaml]
    #[arg(short, long, value_name = "FORMAT", requires = "dry_run")]
    output: Option<Format>,
    #[command(flatten)]
    follow: FollowFlags,
}

pub(super) fn label(text: &str) -> Result<String, &'static str> {
    let name = subdomain(text).ok().filter(|name| name.len() <= 63 && !name.contains('.'));
    name.ok_or("expected up to 63 lower-case letters, digits and inner dashes")
}

pub(super) fn subdomain(text: &str) -> Result<String, &'static str> {
    let is_part = |part: &str| {
        let is_plain = part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        is_plain && !part.is_empty() && part.trim_matches('-') == part
    };
    let is_name = text.len() <= 253 && text.split('.').all(is_part);
    is_name.then(|| text.to_owned()).ok_or("expected lower-case letters, digits, and inner dashes and dots")
}

fn credential(text: &str) -> Result<(String, PathBuf), &'static str> {
    let parts = text.split_once('=').filter(|(entry, file)| !entry.is_empty() && !file.is_empty());
    parts.map(|(entry, file)| (entry.to_owned(), file.into())).ok_or("expected ENTRY=FILE, such as token=token.txt")
}

pub(crate) async fn run(Args { what: What::App(args) }: Args, globals: &Globals) -> Result<Outcome> {
    if args.dry_run {
        return print(&args, globals).await;
    }
    let mut app = App::open(globals, &args.name).await?;
    let (home, mut globals) = (Home::choose(&args, &app.namespace, globals.namespace.is_some()), globals.clone());
    if home.is_dedicated {
        let (name, Home { namespace, destination, .. }) = (&args.name, &home);
        output::say(format_args!(
            "{name} and its account go to {namespace}, so that no Pod in {destination} can use that account."
        ));
        globals.namespace = Some(namespace.clone());
        app = App::open(&globals, name).await?;
    }
    let objects = Objects::new(&args, &home)?;
    let repository = objects.repository.name().to_owned();
    let may_be_a_copy = args.adopt && releases::check(&app, &objects).await?;
    store::store(&app, &args, &home, objects).await?;
    if args.no_sync {
        next(format!("{} shows the plan and asks for approval", app.command("sync", "")));
        return Ok(Outcome::Fine);
    }
    deploy(&app, &args, &repository, may_be_a_copy).await
}

async fn print(args: &AppArgs, globals: &Globals) -> Result<Outcome> {
    let namespace = match globals.connect().await {
        Ok(cluster) => globals.namespace(&cluster).to_owned(),
        Err(_) => globals.namespace.clone().unwrap_or_else(|| "default".to_owned()),
    };
    let Objects { secret, access, repository, application } =
        Objects::new(args, &Home::choose(args, &namespace, globals.namespace.is_some()))?;
    if let Some(secret) = secret {
        output::say(format_args!("{secret} is left out, because it holds the credentials."));
    }
    args.output.unwrap_or(Format::Yaml).print_objects(&[access, vec![repository, application]].concat())?;
    Ok(Outcome::Fine)
}

/// The first plan is not approved unread if it may deploy a second copy of a Helm release.
async fn deploy(app: &App, args: &AppArgs, repository: &str, may_be_a_copy: bool) -> Result<Outcome> {
    app.require_active(&app.get().await?)?;
    let mut poll = app.poll();
    // The statuses may still describe an earlier run, whose credentials or permissions this run has fixed.
    let unfetched = refresh::fetch(app, &mut poll, repository).await?;
    // These are about the Repository's own revision, which the Application may not use.
    let harmless = [reason::DISCOVERY_FAILED, reason::REVISION_NOT_FOUND, reason::AMBIGUOUS_REVISION];
    if let Some(failure) = unfetched.filter(|failure| !harmless.contains(&&*failure.reason)) {
        let mut text = Text::new();
        text.add(style::BAD, format_args!("Repository {repository} cannot be fetched.")).end();
        output::print(text.labelled("  ", style::STRONG, &format!("{}: ", failure.reason), &failure.message))?;
        if failure.reason != reason::HOST_NOT_ALLOWED {
            next("check --repo, or pass --credential token=FILE for a private repository, and run this again");
        }
        return Ok(Outcome::Problem);
    }
    refresh::compare(app, &mut poll).await?;
    let state = poll.planned(app).await?;
    let digest = safe_first_plan(&state, &app.history(&state.application).await?).map(|plan| plan.digest.clone());
    let consent =
        sync::Consent { digest: digest.filter(|_| !may_be_a_copy), yes: args.yes, ..sync::Consent::default() };
    let outcome = sync::approve_and_follow(app, &consent, args.follow, state).await?.print()?;
    let Some(state) = app.deadline.allow(app.state()).await else { return Ok(outcome) };
    match state?.stalled().map(|stalled| &*stalled.reason) {
        Some(reason::FORBIDDEN) if args.service_account.is_none() && !args.cluster_wide => next(format!(
            "run this again with --role cluster-admin for every kind in the namespace, and also --cluster-wide for \
             objects outside it; or grant only what {} lists",
            app.command("doctor", "")
        )),
        Some(reason::FORBIDDEN) => next(format!("{} lists the missing rights", app.command("doctor", ""))),
        Some(reason::CONFLICT) => next("run this again with --adopt to take the objects over"),
        _ => {}
    }
    Ok(outcome)
}

fn next(step: impl std::fmt::Display) {
    output::note(Text::new().labelled("", style::HINT, "next: ", step));
}
