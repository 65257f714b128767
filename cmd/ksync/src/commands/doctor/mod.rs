//! `ksync doctor`

mod accounts;
mod controller;
mod finding;
mod installation;
mod permissions;

use anyhow::Result;
use ksync_api::keys;
use ksync_cluster::{Error, Kind};
use serde_json::json;

use crate::application::App;
use crate::exit::Outcome;
use crate::globals::Globals;
use crate::installation::{NAMESPACE, policy};
use crate::output::{self, FormatFlag};
use finding::{Finding, Verdict};

/// Check the installation, and an Application's permissions, and show how to fix what is wrong
///
/// It checks the CRDs, the admission policy, the controller's Pods, leader, version and watches, and where accounts
/// with cluster-wide rights live. It writes nothing.
/// If you lack the permissions for a check, it is shown as unchecked and does not count as a failure.
#[derive(clap::Args, Debug)]
pub(crate) struct Args {
    /// Also check the service account of this Application
    app: Option<String>,
    /// Check the controller that runs with this --shard [default: the Application's shard, or none]
    #[arg(long, value_name = "NAME", value_parser = super::create::subdomain)]
    shard: Option<String>,
    /// Where to look for the controller if you may not look in every namespace
    #[arg(long, default_value = NAMESPACE, value_name = "NAME")]
    controller_namespace: String,
    #[command(flatten)]
    output: FormatFlag,
}

pub(crate) async fn run(args: Args, globals: &Globals) -> Result<Outcome> {
    let app = App::open(globals, args.app.as_deref().unwrap_or_default()).await?;
    let cluster = &app.cluster;
    let mut findings = vec![installation::kubernetes(&cluster.version().await?)];
    findings.extend([installation::definitions(cluster).await, installation::admission(cluster, &policy()?).await]);
    let state = match &args.app {
        Some(_) => Some(app.state().await),
        None => None,
    };
    let state = match state.transpose() {
        Err(error) => match error.downcast_ref::<Error>() {
            Some(cause) => Err(Finding::unchecked("Permissions", cause)),
            None => return Err(error),
        },
        Ok(state) => Ok(state),
    };
    let labels = state.iter().flatten().flat_map(|state| &state.application.metadata.labels).next();
    let shard = args.shard.as_ref().or(labels.and_then(|labels| labels.get(keys::SHARD)));
    let search = controller::Search {
        cluster,
        shard: shard.map(String::as_str),
        homes: [&args.controller_namespace, &app.namespace],
    };
    findings.extend(search.findings().await);
    findings.extend(accounts::findings(cluster).await);
    match state {
        Ok(Some(state)) => findings.extend(permissions::findings(&app, &state).await),
        Ok(None) => {}
        Err(unchecked) => findings.push(unchecked),
    }
    match args.output.format() {
        Some(format) => format.print(&json!({"checks": findings}))?,
        None => output::print(&finding::report(&findings))?,
    }
    Ok(Outcome::bad_if(findings.iter().any(|finding| finding.verdict == Verdict::Failed)))
}

/// A kind that needs no discovery. With an empty namespace it serves for a cluster-scoped one too.
fn kind(api_version: &str, kind: &str, plural: &str) -> Kind {
    Kind { api_version: api_version.to_owned(), kind: kind.to_owned(), plural: plural.to_owned(), namespaced: true }
}
