//! The flags that every command shares with kubectl.

use std::path::PathBuf;

use anyhow::Result;
use ksync_cluster::{Cluster, ConnectOptions};
use ksync_view::words::shell_word;

use crate::deadline::Deadline;

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Cluster options")]
pub(crate) struct Globals {
    /// The kubeconfig file [default: $KUBECONFIG, then ~/.kube/config, then the Pod's service account]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The user to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    impersonate: Option<String>,
    /// A group of that user; may be repeated
    #[arg(long = "as-group", global = true, value_name = "GROUP", requires = "impersonate")]
    impersonate_groups: Vec<String>,
    /// The namespace [default: the context's]
    #[arg(short, long, global = true, value_name = "NAME")]
    pub(crate) namespace: Option<String>,
    #[arg(skip)]
    pub(crate) deadline: Deadline,
}

impl Globals {
    pub(crate) async fn connect(&self) -> Result<Cluster> {
        let Self { kubeconfig, context, impersonate, impersonate_groups, .. } = self.clone();
        Ok(Cluster::connect(&ConnectOptions { kubeconfig, context, impersonate, impersonate_groups }).await?)
    }

    /// The flags that chose the cluster and the namespace, for a command that the user may paste into a shell.
    pub(crate) fn as_flags(&self) -> String {
        let kubeconfig = self.kubeconfig.as_ref().map(|path| path.display().to_string());
        let flags = [("--kubeconfig", &kubeconfig), ("--context", &self.context), ("-n", &self.namespace)];
        flags.iter().filter_map(|(flag, value)| Some(format!(" {flag} {}", shell_word(value.as_ref()?)))).collect()
    }

    /// The namespace of `-n`, or else the context's.
    pub(crate) fn namespace<'a>(&'a self, cluster: &'a Cluster) -> &'a str {
        self.namespace.as_deref().filter(|name| !name.is_empty()).unwrap_or(cluster.default_namespace())
    }
}

/// `-A`, for the commands that list.
#[derive(clap::Args, Clone, Copy, Debug)]
pub(crate) struct Scope {
    /// Check in every namespace
    #[arg(short = 'A', long)]
    pub(crate) all_namespaces: bool,
}

impl Scope {
    /// The namespace to list; empty for all.
    pub(crate) fn namespace<'a>(self, globals: &'a Globals, cluster: &'a Cluster) -> &'a str {
        if self.all_namespaces { "" } else { globals.namespace(cluster) }
    }
}
