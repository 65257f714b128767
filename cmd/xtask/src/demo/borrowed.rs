//! Using someone's existing cluster, and leaving it as it was.

use anyhow::{Context, Result, ensure};

use super::NAMESPACE;
use super::shell::{self, Shell};

const KINDS: [&str; 3] = ["applications.sync.kuvryn.io", "repositories.sync.kuvryn.io", "revisions.sync.kuvryn.io"];

pub(super) struct BorrowedCluster<'a> {
    shell: &'a Shell,
    /// What `ksync install` is about to add, as `KIND/NAME`.
    additions: Vec<String>,
    restored: bool,
}

impl<'a> BorrowedCluster<'a> {
    /// Creates the demo's namespace, unless the demo could disturb what is already there.
    pub(super) fn claim(shell: &'a Shell) -> Result<Self> {
        let context = shell.quietly("kubectl", &["config", "current-context"])?;
        shell::narrate(&format!("Using the context {}, and a new namespace {NAMESPACE} in it.", context.trim()));

        let manifests = shell.file("install.yaml");
        std::fs::write(&manifests, shell.quietly("ksync", &["install", "--crds-only", "--dry-run"])?)?;
        let from_file = format!("--filename={}", manifests.display());
        let present = shell.quietly("kubectl", &["get", &from_file, "--ignore-not-found", "--output=name"]);
        let present = present.context("cannot read from the cluster")?;
        // The demo's controller would act on every Application in the cluster, and its install replace the CRDs.
        for kind in KINDS.iter().filter(|kind| present.contains(*kind)) {
            let in_use = shell.quietly("kubectl", &["get", kind, "--all-namespaces", "--output=name"])?;
            ensure!(in_use.is_empty(), "this cluster already has {kind}, so the demo leaves it alone: use another");
        }
        let all = shell.quietly("kubectl", &["create", &from_file, "--dry-run=client", "--output=name"])?;
        let additions =
            all.lines().filter(|&name| !present.lines().any(|line| line == name)).map(String::from).collect();

        shell.quietly("kubectl", &["create", "namespace", NAMESPACE])?;
        Ok(Self { shell, additions, restored: false })
    }

    /// Removes what the demo added. The controller must have ended.
    pub(super) fn restore(mut self) -> Result<()> {
        self.restored = true;
        self.remove_additions().with_context(|| {
            format!("cannot clean up; run `kubectl delete namespace/{NAMESPACE} {}`", self.additions.join(" "))
        })
    }

    fn remove_additions(&self) -> Result<()> {
        let kubectl = |args: &[&str]| self.shell.quietly("kubectl", args);
        // No controller is left to remove its finalizers. The kind is unknown if the install did not get that far.
        for application in kubectl(&["get", KINDS[0], "--output=name"]).unwrap_or_default().lines() {
            kubectl(&["patch", application, "--type=merge", r#"--patch={"metadata":{"finalizers":null}}"#])?;
        }
        let namespace = format!("namespace/{NAMESPACE}");
        for object in std::iter::once(&namespace).chain(&self.additions) {
            kubectl(&["delete", object, "--ignore-not-found", "--timeout=3m"])?;
            shell::narrate(&format!("Removed {object}"));
        }
        Ok(())
    }
}

impl Drop for BorrowedCluster<'_> {
    /// Covers a panic.
    fn drop(&mut self) {
        if !self.restored {
            let _ = self.remove_additions();
        }
    }
}
