//! The node's images, built from the busybox program so that nothing is pulled.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use serde_json::json;
use sha2::{Digest, Sha256};
use tar::{Builder, EntryType, Header};

use crate::process::stdout_of;

pub(super) const SANDBOX: &str = "localhost/sandbox:1";

/// Both images, in the format of `docker save`.
pub(super) fn archive(busybox: &Path) -> Result<Vec<u8>> {
    let layer = layer(busybox)?;
    let layer_id = format!("sha256:{}", hex::encode(Sha256::digest(&layer)));
    let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

    let mut archive = Builder::new(Vec::new());
    add_file(&mut archive, "layer.tar", &layer)?;
    let mut manifest = Vec::new();
    for (file, tag, command) in [
        ("sandbox.json", SANDBOX, json!(["sleep", i32::MAX.to_string()])),
        ("busybox.json", "docker.io/library/busybox:1.36", json!(["sh"])),
    ] {
        let config = json!({
            "os": "linux",
            "architecture": architecture,
            "config": {"Cmd": command, "Env": ["PATH=/bin"]},
            "rootfs": {"type": "layers", "diff_ids": [layer_id]},
        });
        add_file(&mut archive, file, config.to_string().as_bytes())?;
        manifest.push(json!({"Config": file, "RepoTags": [tag], "Layers": ["layer.tar"]}));
    }
    add_file(&mut archive, "manifest.json", &serde_json::to_vec(&manifest)?)?;
    Ok(archive.into_inner()?)
}

fn layer(busybox: &Path) -> Result<Vec<u8>> {
    let mut layer = Builder::new(Vec::new());
    for (folder, mode) in [("bin/", 0o755), ("tmp/", 0o1777)] {
        layer.append_data(&mut header(EntryType::Directory, mode, 0), folder, std::io::empty())?;
    }
    add_file(&mut layer, "bin/busybox", &std::fs::read(busybox)?)?;
    for applet in stdout_of(Command::new(busybox).arg("--list"))?.lines().filter(|&applet| applet != "busybox") {
        layer.append_link(&mut header(EntryType::Symlink, 0o777, 0), format!("bin/{applet}"), "busybox")?;
    }
    Ok(layer.into_inner()?)
}

fn add_file(archive: &mut Builder<Vec<u8>>, path: &str, content: &[u8]) -> Result<()> {
    Ok(archive.append_data(&mut header(EntryType::Regular, 0o755, content.len()), path, content)?)
}

fn header(kind: EntryType, mode: u32, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size as u64);
    header
}
