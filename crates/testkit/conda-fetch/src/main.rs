//! `conda-fetch PREFIX FILE=SHA256...` unpacks linux-64 packages from conda-forge into a folder.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use rattler_conda_types::package::{FileMode, PathsJson};
use rattler_conda_types::{Channel, ChannelConfig, Subdir};
use rattler_package_streaming::DownloadReporter;

#[tokio::main]
async fn main() -> Result<()> {
    let mut args = std::env::args().skip(1);
    let prefix = args.next().context("usage: conda-fetch PREFIX FILE=SHA256...")?;
    let mut config = ChannelConfig::default_with_root_dir(std::env::current_dir()?);
    if let Ok(alias) = std::env::var("CONDA_CHANNEL_ALIAS") {
        config.channel_alias = alias.parse().context("CONDA_CHANNEL_ALIAS is not a URL")?;
    }
    let channel = Channel::from_str("conda-forge", &config)?.platform_url(Subdir::Linux64);
    #[allow(deprecated, reason = "the pinned checksum protects the download, and ring builds quickly")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let client = reqwest::Client::builder().read_timeout(Duration::from_secs(60)).build()?;

    for package in args {
        let (file, pinned) = package.split_once('=').context("a package must be given as FILE=SHA256")?;
        let style = ProgressStyle::with_template("              {bar:30} {bytes} of {total_bytes}")?;
        let progress = Arc::new(Progress(ProgressBar::no_length().with_style(style)));
        let (url, folder) = (channel.join(file)?, Path::new(&prefix));
        let unpacked = rattler_package_streaming::reqwest::tokio::extract(
            client.clone().into(),
            url,
            folder,
            None,
            Some(progress),
        );
        let actual = hex::encode(unpacked.await.with_context(|| format!("cannot download {file}"))?.sha256);
        ensure!(actual == pinned, "{file} has SHA-256 {actual}, not the pinned {pinned}");
        relocate(&prefix)?;
    }
    Ok(())
}

/// Writes the real prefix over the placeholder in binaries, which is how they find their shared libraries.
fn relocate(prefix: &str) -> Result<()> {
    for entry in PathsJson::from_package_directory_with_deprecated_fallback(Path::new(prefix))?.paths {
        let Some(placeholder) = entry.prefix_placeholder.filter(|it| it.file_mode == FileMode::Binary) else {
            continue;
        };
        let placeholder = placeholder.placeholder.as_bytes();
        let spare = placeholder.len().checked_sub(prefix.len()).context("the folder's path is too long")?;
        // Repeated slashes mean one, so the length and every offset stay the same.
        let replacement = format!("{prefix}{}", "/".repeat(spare));
        let path = Path::new(prefix).join(entry.relative_path);
        let mut content = std::fs::read(&path)?;
        for start in memchr::memmem::find_iter(&content, placeholder).collect::<Vec<_>>() {
            content[start..][..placeholder.len()].copy_from_slice(replacement.as_bytes());
        }
        std::fs::write(path, content)?;
    }
    Ok(std::fs::remove_dir_all(Path::new(prefix).join("info"))?)
}

struct Progress(ProgressBar);

impl DownloadReporter for Progress {
    fn on_download_start(&self) {}

    fn on_download_progress(&self, received: u64, total: Option<u64>) {
        self.0.set_length(total.unwrap_or(received));
        self.0.set_position(received);
    }

    fn on_download_complete(&self) {
        self.0.finish_and_clear();
    }
}
