//! `cargo xtask image`

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use ksync_testkit::image;

use crate::cargo::{self, Binary};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The image's name
    #[arg(long, value_name = "REGISTRY/NAME:TAG", default_value = concat!("localhost/ksync:", env!("CARGO_PKG_VERSION")))]
    tag: String,
    /// The archive to write [default: target/ksync-image.tar]
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write the image's files into this new folder instead, as the Dockerfile does
    #[arg(long, value_name = "FOLDER", conflicts_with_all = ["tag", "output"])]
    unpacked: Option<PathBuf>,
    #[command(flatten)]
    binary: Binary,
}

pub(crate) fn run(args: Args) -> Result<()> {
    // Before the long build.
    image::tag_of(&args.tag)?;
    if let Some(folder) = &args.unpacked {
        ensure!(!folder.exists(), "{} exists: name a new folder", folder.display());
    }
    let layer = image::layer(&args.binary.get()?)?;
    if let Some(folder) = args.unpacked {
        let mut files = tar::Archive::new(&*layer);
        files.set_preserve_permissions(true);
        return files.unpack(&folder).with_context(|| format!("cannot write to {}", folder.display()));
    }
    let (name, archive) = (&args.tag, image::archive(&layer, &args.tag)?);
    let path = args.output.unwrap_or_else(|| cargo::workspace_root().join("target/ksync-image.tar"));
    let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, &archive));
    written.with_context(|| format!("cannot write {}", path.display()))?;
    let path = crate::demo::quoted(&path);
    println!("Wrote {name} to {path} ({} MiB). Next:", archive.len() >> 20);
    if name.starts_with("localhost/") {
        println!("  kind load image-archive {path}    # or as your cluster loads images");
    } else {
        println!("  skopeo copy oci-archive:{path} docker://{name}");
    }
    println!("  ksync install --image {name}");
    Ok(())
}
