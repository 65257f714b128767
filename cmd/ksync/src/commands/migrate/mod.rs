//! `ksync migrate`

mod check;
mod files;
mod switch;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use ksync_migrate::{Note, Severity};

use super::create::{label, subdomain};
use crate::application::poll;
use crate::exit::Outcome;
use crate::globals::Globals;
use crate::output::{Format, Text, style};

/// Move from Argo CD or Flux: check a repository, switch a cluster, or convert files
///
/// With --check, it walks a repository from its roots, and says for each resource whether ksync would deploy the same.
/// With --from-cluster, it sets ksync up beside the running tool, shows all plans, and takes over once you confirm.
/// With -f, it prints ksync's resources with manual sync, and lists on stderr every setting that is not converted. -n
/// sets the namespace for inputs that have none. Only --from-cluster needs a cluster.
#[derive(clap::Args, Debug)]
#[command(group = clap::ArgGroup::new("input").required(true).args(["files", "check", "from_cluster"]))]
#[command(
    after_help = "Examples:\n  ksync migrate --check .\n  ksync migrate --from-cluster\n  ksync migrate -f old.yaml"
)]
pub(crate) struct Args {
    /// A YAML or JSON file, such as the output of `kubectl get -o yaml`, or - for stdin; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE", num_args = 1..)]
    files: Vec<String>,
    /// A checkout, or the folder in it that a cluster starts from
    #[arg(long, value_name = "PATH")]
    check: Option<PathBuf>,
    /// Switch the cluster, or only these of the old tool's applications, each written as NAME or NAMESPACE/NAME
    #[arg(long, value_name = "APP", num_args = 0..)]
    from_cluster: Option<Vec<String>>,
    /// Put all new objects in this namespace [default: the namespace of each input; with --from-cluster, ksync-apps]
    #[arg(long, value_name = "NAMESPACE", value_parser = label, conflicts_with = "check")]
    into: Option<String>,
    /// The service account for Applications whose input does not set one [default with --from-cluster: a new cluster-admin]
    #[arg(long, value_name = "NAME", value_parser = subdomain, conflicts_with = "check")]
    service_account: Option<String>,
    /// Label all new objects for the controller that runs with this --shard
    #[arg(long, value_name = "NAME", conflicts_with = "check")]
    shard: Option<String>,
    /// The format of the manifests, or of the report of --check [default: yaml for manifests]
    #[arg(short, long, value_name = "FORMAT", conflicts_with = "from_cluster")]
    output: Option<Format>,
    /// With --check, fetch chart dependencies and Kustomize's remote bases
    #[arg(long, requires = "check", conflicts_with_all = ["files", "from_cluster"])]
    fetch_remotes: bool,
    /// With --check of a chart, a file with the values of the environment to check; may be repeated
    #[arg(long, value_name = "FILE", requires = "check", conflicts_with_all = ["files", "from_cluster"])]
    values: Vec<PathBuf>,
    /// With --from-cluster, take over without asking if no plan changes anything
    #[arg(short, long, requires = "from_cluster", conflicts_with_all = ["files", "check"])]
    yes: bool,
    /// With --from-cluster, also take over if plans change objects
    #[arg(long, requires = "from_cluster", conflicts_with_all = ["files", "check"])]
    accept_changes: bool,
    /// With --from-cluster, print the retired resources and the steps that bring them back
    #[arg(long, requires = "from_cluster", conflicts_with_all = ["files", "check", "yes"])]
    way_back: bool,
    /// With --from-cluster, how long to wait
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = poll::duration)]
    timeout: Duration,
}

impl Args {
    pub(super) fn timeout(&self) -> Option<Duration> {
        self.from_cluster.as_ref().map(|_| self.timeout)
    }
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    match (&args.check, &args.from_cluster) {
        (Some(path), _) => check::run(path, &args),
        (_, Some(names)) => switch::run(names, &args, globals).await,
        _ => files::run(args, globals),
    }
}

/// `place` comes before the field.
fn add_note(text: &mut Text, place: &str, Note { field, severity, message, .. }: &Note) {
    let (style, mark) = match severity {
        Severity::Essential => (style::BAD, "!"),
        Severity::ActionNeeded => (style::WARNING, "!"),
        Severity::Info => (style::DIM, "-"),
    };
    text.add(style, format_args!("  {mark} {place}{field}: ")).plain(message).end();
}
