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

/// What the manifests in the source name.
const LOCAL_IMAGE: &str = "localhost/ksync";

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
    let image = std::env::var("KSYNC_RELEASED_IMAGE").unwrap_or_else(|_| format!("{LOCAL_IMAGE}:{VERSION}"));
    let repository = image.strip_suffix(&format!(":{VERSION}"));
    let repository = repository.with_context(|| format!("KSYNC_RELEASED_IMAGE must end in :{VERSION}"))?;
    println!("Wrote {}.", write(&args.binary.get()?, repository, &folder)?.display());
    Ok(())
}

fn write(ksync: &Path, image: &str, folder: &Path) -> Result<PathBuf> {
    let name = format!("ksync-{VERSION}-{OS}-{ARCH}");
    let archive = archive(ksync, image, Path::new(&name))?;
    let file = format!("{name}.tar.gz");
    let checksum = format!("{}  {file}\n", hex::encode(Sha256::digest(&archive)));
    fs::create_dir_all(folder)
        .and_then(|()| fs::write(folder.join(&file), archive))
        .and_then(|()| fs::write(folder.join(format!("{file}.sha256")), checksum))
        .with_context(|| format!("cannot write to {}", folder.display()))?;
    Ok(folder.join(file))
}

fn archive(ksync: &Path, image: &str, top: &Path) -> Result<Vec<u8>> {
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
    tar.append_dir_all(top.join("docs"), root.join("docs"))?;
    let mut pending = vec![PathBuf::from("manifests")];
    while let Some(path) = pending.pop() {
        let source = root.join(&path);
        if source.is_dir() {
            for entry in fs::read_dir(source)? {
                pending.push(path.join(entry?.file_name()));
            }
        } else {
            let (text, mut header) = (fs::read_to_string(&source)?.replace(LOCAL_IMAGE, image), Header::new_gnu());
            header.set_metadata_in_mode(&source.metadata()?, HeaderMode::Deterministic);
            header.set_size(text.len().try_into()?);
            tar.append_data(&mut header, top.join(path), text.as_bytes())?;
        }
    }
    Ok(tar.into_inner()?.finish()?)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;
    use std::process::Command;

    use super::*;

    #[test]
    fn the_archive_matches_its_checksum_and_holds_the_program_under_both_names_and_manifests_of_its_image() {
        let folder = tempfile::tempdir().unwrap();
        let program = folder.path().join("program");
        fs::write(&program, "#!/bin/sh\necho it runs\n").unwrap();
        fs::set_permissions(&program, fs::Permissions::from_mode(0o700)).unwrap();
        write(&program, "example.com/ksync", folder.path()).unwrap();

        let script = "sha256sum --quiet -c *.sha256 && tar xzf *.gz && cd ksync-*/ && ./ksync && ./kubectl-ksync \
                      && readlink kubectl-ksync && cmp manifests/crds.yaml manifests/chart/files/crds.yaml \
                      && grep -rl example.com/ksync manifests | sort";
        let output = Command::new("sh").args(["-c", script]).current_dir(folder.path()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let with_image = ["chart/values", "console", "controller", "kustomization"];
        let with_image = with_image.map(|name| format!("manifests/{name}.yaml\n")).concat();
        assert_eq!(String::from_utf8_lossy(&output.stdout), format!("it runs\nit runs\nksync\n{with_image}"));
    }
}
