//! Finds the programs that tests need, and downloads pinned versions of those that the machine lacks.
//!
//! Downloads go to `KSYNC_PROGRAMS_DIR`, by default `~/.cache/ksync/programs`; nothing is installed on the system.
//! With `KSYNC_PINNED_PROGRAMS=1`, the machine's own copies are not considered.

mod cache;
mod catalog;
mod chromium;
mod conda;
mod debian;
mod go;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;

use self::cache::Cache;
pub use self::catalog::Program;
use self::catalog::Source;
pub use self::chromium::chromium;
use crate::process::{find_on_path, folders_on_path};

const HAS_PINNED_PACKAGES: bool = cfg!(all(target_os = "linux", target_arch = "x86_64"));

/// Where distributions put daemons and CNI plugins, which are seldom on a user's PATH.
const SYSTEM_FOLDERS: &[&str] = &["/usr/sbin", "/usr/lib/cni", "/usr/libexec/cni", "/opt/cni/bin"];

/// The path of a program, which is downloaded first if need be. Panics when it cannot be had.
#[track_caller]
pub fn path_of(program: Program) -> PathBuf {
    crate::must(provide(program))
}

/// Like [`path_of`], with an error in place of the panic.
pub fn provide(program: Program) -> Result<PathBuf> {
    static FOUND: Mutex<BTreeMap<Program, PathBuf>> = Mutex::new(BTreeMap::new());
    let mut found = FOUND.lock();
    if let Some(path) = found.get(&program) {
        return Ok(path.clone());
    }
    let path = find_or_download(program).with_context(|| format!("cannot get the program {}", program.name()))?;
    found.insert(program, path.clone());
    Ok(path)
}

/// A value for `PATH` under which a child process finds these programs, and all that this process finds.
pub fn search_path(programs: &[Program]) -> Result<OsString> {
    let inherited = folders_on_path();
    let mut folders = Vec::new();
    for &program in programs {
        folders.extend(provide(program)?.parent().map(Path::to_owned).filter(|folder| !inherited.contains(folder)));
    }
    Ok(std::env::join_paths(folders.into_iter().chain(inherited))?)
}

/// The cargo that runs this process, without the variables that describe this process's package. Build scripts
/// watch those, so passing them on would rebuild dependencies.
pub fn cargo() -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    for (name, _) in std::env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command
}

fn find_or_download(program: Program) -> Result<PathBuf> {
    let source = program.go_package().filter(|_| !HAS_PINNED_PACKAGES).map_or(program.entry().source, Source::Go);
    let cache = Cache::open()?;
    if let Some(folder) = cache.finished(&source.id()) {
        return program_in(&folder, program);
    }
    let pinned_only = std::env::var_os("KSYNC_PINNED_PROGRAMS").is_some_and(|value| value == "1");
    if !pinned_only && let Some(path) = find_on_machine(program) {
        return Ok(path);
    }
    ensure!(
        HAS_PINNED_PACKAGES || matches!(source, Source::Go(_)),
        "it is not on PATH, and downloads are pinned for x86-64 Linux only: install it with your package manager"
    );
    let folder = cache.fill(&source.id(), |job| {
        match &source {
            Source::Conda(packages) => conda::download(packages, job)?,
            Source::Go(package) => go::build(package, job)?,
            Source::Debian(package) => debian::download(package, job)?,
        }
        check(program, &program_in(&job.destination, program)?)
    })?;
    program_in(&folder, program)
}

fn program_in(package: &Path, program: Program) -> Result<PathBuf> {
    let mut candidates =
        ["bin", "usr/bin", "lib/cni"].into_iter().map(|folder| package.join(folder).join(program.name()));
    candidates
        .find(|path| path.is_file())
        .with_context(|| format!("it is missing from {}: delete that folder and try again", package.display()))
}

fn find_on_machine(program: Program) -> Option<PathBuf> {
    // Only the first on PATH counts, because that is the one that a child process would run.
    let on_path = find_on_path(program.name());
    let elsewhere = SYSTEM_FOLDERS.iter().map(|folder| Path::new(folder).join(program.name()));
    on_path.into_iter().chain(elsewhere).find(|path| path.is_file() && check(program, path).is_ok())
}

/// Whether the file at `path` runs here and can do the program's job.
fn check(program: Program, path: &Path) -> Result<()> {
    let entry = program.entry();
    for companion in entry.companions {
        ensure!(path.with_file_name(companion).is_file(), "{companion} is not beside {}", path.display());
    }
    if program == Program::Busybox {
        let mut start = Vec::new();
        std::fs::File::open(path)?.take(4096).read_to_end(&mut start)?;
        let names_a_loader = start.windows(4).any(|bytes| bytes == b"/ld-");
        ensure!(!names_a_loader, "{} is not statically linked", path.display());
    }
    let output = Command::new(path)
        .args(entry.version_args)
        .env("KUBECONFIG", "/dev/null")
        .output()
        .with_context(|| format!("{} does not run on this machine (it may need glibc)", path.display()))?;
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let version_will_do = !HAS_PINNED_PACKAGES || entry.accepted.iter().any(|mark| printed.contains(mark));
    ensure!(output.status.success() && version_will_do, "{} will not do; it printed: {printed}", path.display());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_images_of_all_platforms_have_the_same_renderers() {
        for program in [Program::Helm, Program::Kustomize, Program::Jsonnet] {
            let version = program.go_package().unwrap().version.trim_start_matches('v');
            assert!(program.entry().source.id().contains(&format!("-{version}")), "{program:?}");
        }
    }

    #[test]
    fn a_program_of_another_version_will_not_do() {
        let helm = path_of(Program::Helm);
        check(Program::Helm, &helm).unwrap();
        let error = check(Program::Kustomize, &helm).unwrap_err().to_string();
        assert!(error.contains("will not do") && error.contains("v4.2."), "{error}");
    }
}
