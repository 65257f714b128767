//! `ksync install`

pub(super) mod apply;
mod readiness;

use std::time::Duration;

use anyhow::Result;
use ksync_manifest::Object;

use crate::application::poll;
use crate::exit::{Outcome, hinted, problem_if_timed_out};
use crate::globals::Globals;
use crate::installation::console::{self, ConsoleSettings, Installed};
use crate::installation::settings::Settings;
use crate::installation::{self, Controllers, DEPLOYMENT, flags};
use crate::output::{self, Format, FormatFlag, Text, style};

/// Install or upgrade ksync in the cluster, and wait until its controller is ready
///
/// An upgrade keeps the replicas, pull Secrets, resources and controller flags that it finds. If the controller does
/// not become ready, it says why and exits with 1.
#[derive(clap::Args, Debug)]
#[command(after_help = "Examples:\n  ksync install --image registry.example.com/ksync:1\n  \
                        ksync install --replicas 2 -- --log-format=json")]
pub(crate) struct Args {
    #[command(flatten)]
    settings: Settings,
    /// Install only the CRDs, the admission policies and the user roles, for a controller that you run yourself
    #[arg(long, conflicts_with_all = ["settings", "console_settings"])]
    crds_only: bool,
    /// Print the manifests of a first install instead; needs no cluster
    #[arg(long)]
    dry_run: bool,
    /// How long to wait for the controller
    #[arg(long, default_value = "5m", value_name = "DURATION", value_parser = poll::duration)]
    pub(super) timeout: Duration,
    #[command(flatten)]
    output: FormatFlag,
    #[command(flatten)]
    console: ConsoleSettings,
}

pub(crate) async fn run(mut args: Args, globals: &Globals) -> Result<Outcome> {
    if !args.crds_only {
        installation::refuse_another_namespace(globals)?;
        args.settings.flags.extend(
            args.console.console_url.iter().map(|url| format!("--console-url={}", url.origin().ascii_serialization())),
        );
        flags::check::<super::controller::Args>("controller", &args.settings.flags)?;
    }
    if args.dry_run {
        args.output.format().unwrap_or(Format::Yaml).print_objects(&objects(&args, None, &Installed::default())?)?;
        return Ok(Outcome::Fine);
    }
    let cluster = globals.connect().await?;
    let found = if args.crds_only { None } else { Some(Controllers::find(&cluster).await?) };
    let installed = if args.crds_only { Installed::default() } else { Installed::find(&cluster).await? };
    let objects = objects(&args, found.as_ref(), &installed)?;
    for object in &objects {
        apply::object(&cluster, object).await?;
        if args.output.format().is_none() {
            output::print(Text::new().plain(object).add(style::GOOD, " installed").end())?;
        }
    }
    apply::until_policy_is_enforced(&cluster).await?;
    if let Some(format) = args.output.format() {
        format.print_objects(&Vec::from_iter(objects.iter().filter(|object| object.kind() != "Secret").cloned()))?;
    }
    if args.crds_only {
        output::say(format_args!("{} is ready for `ksync controller`.", cluster.server()));
        return Ok(Outcome::Fine);
    }
    let has_console = objects.iter().any(|object| object.name() == console::NAME);
    if !has_console {
        super::uninstall::remove_console(&cluster, &installed, args.timeout, &globals.deadline).await?;
    }
    let ready =
        async |name, what| readiness::wait(&cluster, &globals.deadline, name, what).await.or_else(problem_if_timed_out);
    match ready(DEPLOYMENT, "controller").await? {
        Outcome::Fine if has_console => ready(console::NAME, "console").await,
        outcome => Ok(outcome),
    }
}

fn objects(args: &Args, found: Option<&Controllers>, installed: &Installed) -> Result<Vec<Object>> {
    if args.crds_only {
        return Ok([installation::definitions()?, installation::roles()?, installation::heartbeat_reader()?].concat());
    }
    let mut controller = installation::controller()?;
    let mut console = Vec::new();
    if let Some(deployment) = controller.last_mut() {
        args.settings.write(deployment, found.and_then(|found| found.own.as_ref()))?;
        found.map_or(Ok(()), |found| refuse_a_duplicate(deployment, &found.others))?;
        if args.console.is_removal() {
            flags::remove(deployment, "--console-url");
        }
        console = args.console.objects(deployment, installed)?;
    }
    Ok([installation::definitions()?, installation::roles()?, installation::namespace()?, controller, console].concat())
}

/// Controllers in two namespaces share no Lease, and would both work on every Application.
fn refuse_a_duplicate(deployment: &Object, others: &[Object]) -> Result<()> {
    let shard = flags::flag(deployment, "--shard");
    let Some(duplicate) = others.iter().find(|other| flags::flag(other, "--shard") == shard) else { return Ok(()) };
    let hint = match installation::release(duplicate) {
        Some(release) => {
            let namespace = duplicate.namespace();
            format!("upgrade it with `helm upgrade`, or first run `helm uninstall {release} -n {namespace}`")
        }
        None => "upgrade it the way it was installed, or delete that Deployment first".to_owned(),
    };
    Err(hinted(format!("a controller is installed already: {}", installation::place_of(duplicate)), hint))
}
