//! Chromium: the machine's own, or else Debian's, unpacked into the cache with the libraries that the machine lacks.
//!
//! No version is pinned, because Debian keeps only the newest.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::cache::{Cache, Job};
use super::debian;
use crate::process::{find_on_path, stdout_of};

const NAMES: [&str; 4] = ["google-chrome", "google-chrome-stable", "chromium", "chromium-browser"];

const LAUNCHER: &str = r#"#!/bin/sh
root=$(dirname "$0")
LD_LIBRARY_PATH=$(printf '%s:' "$root"/lib/*-gnu "$root"/usr/lib/*-gnu "$root"/usr/lib/*-gnu/pulseaudio)
export LD_LIBRARY_PATH="${LD_LIBRARY_PATH%:}" FONTCONFIG_FILE="$root/fonts.conf"
exec "$root/usr/lib/chromium/chromium" "$@"
"#;

const FONTS: &str = r#"<fontconfig>
  <include ignore_missing="yes">/etc/fonts/fonts.conf</include>
  <dir prefix="relative">usr/share/fonts</dir>
  <cachedir prefix="xdg">fontconfig</cachedir>
</fontconfig>
"#;

/// The path of a program that starts Chromium or Chrome.
pub fn chromium() -> Result<PathBuf> {
    if let Some(chosen) = std::env::var_os("KSYNC_BROWSER").filter(|path| !path.is_empty()) {
        return Ok(chosen.into());
    }
    if let Some(installed) = NAMES.into_iter().find_map(find_on_path) {
        return Ok(installed);
    }
    let cache = Cache::open()?;
    let folder = cache.finished("chromium").map_or_else(|| cache.fill("chromium", download), Ok).context(
        "the console's tests need Chromium or Google Chrome, which can be downloaded only on Debian. \
         Install one of them, and unless it is on PATH, set KSYNC_BROWSER to its path",
    )?;
    Ok(folder.join("chromium"))
}

fn download(job: &Job) -> Result<()> {
    debian::download_with_dependencies(&["chromium", "fonts-dejavu-core"], job)?;
    let launcher = job.destination.join("chromium");
    fs::write(job.destination.join("fonts.conf"), FONTS)?;
    fs::write(&launcher, LAUNCHER)?;
    fs::set_permissions(&launcher, fs::Permissions::from_mode(0o755))?;
    stdout_of(job.command("sh")?.arg(launcher).arg("--version")).map(drop)
}
