//! `cargo xtask dist`

use std::env::consts::{ARCH, OS};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use flate2::Compression;
use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};
use tar::{Builder, EntryType, Header, HeaderMode};

use crate::cargo::{self, Binary, VERSION};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to write the archive and its checksum [default: target/dist]
    #[arg(long, value_name = "FOLDER")]
    output: Option<PathBuf>,
    #[command(flatten)]
    binary: Binary,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let folder = args.output.unwrap_or_else(|| cargo::workspace_root().join("target/dist"));
    println!("Wrote {}.", write(&args.binary.get()?, &folder)?.display());
    Ok(())
}

fn write(ksync: &Path, folder: &Path) -> Result<PathBuf> {
    let name = format!("ksync-{VERSION}-{OS}-{ARCH}");
    let archive = archive(ksync, Path::new(&name))?;
    let file = format!("{name}.tar.gz");
    let checksum = format!("{}  {file}\n", hex::encode(Sha256::digest(&archive)));
    fs::create_dir_all(folder)
        .and_then(|()| fs::write(folder.join(&file), archive))
        .and_then(|()| fs::write(folder.join(format!("{file}.sha256")), checksum))
        .with_context(|| format!("cannot write to {}", folder.display()))?;
    Ok(folder.join(file))
}

fn archive(ksync: &Path, top: &Path) -> Result<Vec<u8>> {
    let mut tar = Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    tar.mode(HeaderMode::Deterministic);
    tar.append_path_with_name(ksync, top.join("ksync"))?;
    // On PATH under this name, it is the plugin `kubectl ksync`.
    let mut link = Header::new_gnu();
    link.set_metadata_in_mode(&ksync.metadata()?, HeaderMode::Deterministic);
    link.set_entry_type(EntryType::Symlink);
    link.set_size(0);
    tar.append_link(&mut link, top.join("kubectl-ksync"), "ksync")?;
    let root = cargo::workspace_root();
    for file in ["LICENSE", "README.md"] {
        tar.append_path_with_name(root.join(file), top.join(file))?;
    }
    for folder in ["docs", "manifests"] {
        tar.append_dir_all(top.join(folder), root.join(folder))?;
    }
    Ok(tar.into_inner()?.finish()?)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;
    use std::process::Command;

    use super::*;

    #[test]
    fn the_archive_matches_its_checksum_and_holds_the_program_under_both_names() {
        let folder = tempfile::tempdir().unwrap();
        let program = folder.path().join("program");
        fs::write(&program, "#!/bin/sh\necho it runs\n").unwrap();
        fs::set_permissions(&program, fs::Permissions::from_mode(0o700)).unwrap();
        write(&program, folder.path()).unwrap();

        let script = "sha256sum --quiet -c *.sha256 && tar xzf *.gz && cd ksync-*/ && ./ksync && ./kubectl-ksync \
                      && readlink kubectl-ksync && cmp manifests/crds.yaml manifests/chart/files/crds.yaml";
        let output = Command::new("sh").args(["-c", script]).current_dir(folder.path()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        assert_eq!(output.stdout, b"it runs\nit runs\nksync\n");
    }
}
