//! `cargo xtask demo`

mod borrowed;
mod shell;
mod story;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use ksync_testkit::programs::{self, Program};
use ksync_testkit::{Cluster, GitRepo};

use self::borrowed::BorrowedCluster;
pub(crate) use self::shell::quoted;
use self::shell::{Background, Shell};
use crate::cargo;

/// Holds the demo's Applications and all that they deploy.
const NAMESPACE: &str = "ksync-demo";

/// What a shell reports for a command that Ctrl-C ended.
const INTERRUPTED: u8 = 130;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Leave everything running after the story, until Ctrl-C
    #[arg(long)]
    keep: bool,
    /// Use the current context of this kubeconfig instead of a throwaway cluster
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    match &args.kubeconfig {
        Some(path) => ensure!(path.is_file(), "--kubeconfig: {} is not a file", path.display()),
        None => ensure!(
            cfg!(target_os = "linux"),
            "the throwaway cluster needs Linux: pass --kubeconfig FILE to use one from kind or Docker Desktop"
        ),
    }
    shell::heading("Getting ready");
    for &program in Program::RENDER {
        programs::provide(program)?;
    }
    shell::narrate("Building ksync. The first time, this takes several minutes.");
    let ksync = cargo::build_ksync()?;

    // Declared in the reverse of the order in which they are cleaned up.
    let own_cluster;
    let kubeconfig = match &args.kubeconfig {
        Some(path) => path.as_path(),
        None => {
            shell::narrate(
                "Starting a throwaway cluster: etcd, the Kubernetes control plane, a kubelet and containerd.",
            );
            own_cluster = Cluster::start()?;
            own_cluster.kubeconfig()
        }
    };
    let shell = Shell::new(&ksync, kubeconfig)?;
    let mut borrowed = None;
    let repo = GitRepo::new();
    let mut controller = None;

    let claimed = match args.kubeconfig {
        Some(_) => BorrowedCluster::claim(&shell).map(|cluster| borrowed = Some(cluster)),
        None => shell.quietly("kubectl", &["create", "namespace", NAMESPACE]).map(drop),
    };
    let outcome = claimed.and_then(|()| story::tell(&shell, &repo, &mut controller));
    let code = match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(_) if shell.is_interrupted() => ExitCode::from(INTERRUPTED),
        Err(error) => {
            shell::failure(&error, controller.as_ref().map(Background::end_of_log));
            ExitCode::FAILURE
        }
    };
    if args.keep && controller.is_some() && !shell.is_interrupted() {
        // So that committing works on a machine where git knows nobody yet.
        repo.git(["config", "user.name", "ksync demo"]);
        repo.git(["config", "user.email", "demo@example.com"]);
        shell.hand_over(repo.path())?;
    }

    shell::heading("Cleaning up");
    drop(controller);
    if let Some(cluster) = borrowed {
        cluster.restore()?;
    }
    if !args.keep && code == ExitCode::SUCCESS {
        shell::narrate("To try it yourself afterwards, run `cargo xtask demo --keep`.");
    }
    Ok(code)
}
