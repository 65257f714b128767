//! Looks into packaged charts, within limits, before Helm unpacks them.

use std::io::{self, Read};

use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use super::scan::{Features, with_shifted_clock};
use crate::{Result, render_failed};

const MAX_UNPACKED_BYTES: u64 = 100 << 20;
const MAX_FILES: usize = 20_000;
const MAX_NESTING: usize = 8;

pub(super) fn is_archive(path: &str) -> bool {
    path.ends_with(".tgz") && ksync_source::parent_path(path).rsplit('/').next() == Some("charts")
}

pub(super) fn features(name: &str, archive: &[u8]) -> Result<Features> {
    fn scan(archive: &[u8], budget: &mut UnpackBudget, depth: usize) -> io::Result<Features> {
        budget.unpack(archive, depth)?.iter().try_fold(Features::default(), |features, (path, content)| {
            Ok(features | if is_archive(path) { scan(content, budget, depth + 1)? } else { Features::of(content) })
        })
    }
    scan(archive, &mut UnpackBudget::default(), 0)
        .map_err(|error| render_failed(format!("{name} is not a usable chart archive: {error}. Package it again")))
}

/// The files of a chart and of the archives in it, each by its path in its own chart.
pub(super) fn files(archive: &[u8]) -> Result<Vec<(String, Vec<u8>)>> {
    let mut found = Vec::new();
    // `features` has checked the limits for the whole.
    for (path, content) in UnpackBudget::default().unpack(archive, 0).map_err(render_failed)? {
        match is_archive(&path) {
            true => found.extend(files(&content)?),
            false => found.push((path.split_once('/').map_or(&*path, |(_, inner)| inner).to_owned(), content)),
        }
    }
    Ok(found)
}

/// A file of the chart itself, by its path there.
pub(super) fn own_file(archive: &[u8], wanted: &str) -> io::Result<Option<Vec<u8>>> {
    let mut files = UnpackBudget::default().unpack(archive, 0)?.into_iter();
    Ok(files
        .find(|(path, _)| path.split_once('/').is_some_and(|(_, inner)| inner == wanted))
        .map(|(_, content)| content))
}

/// The archive with [`with_shifted_clock`] applied to its files.
pub(super) fn shifted(archive: &[u8]) -> io::Result<Vec<u8>> {
    // `features` has checked the limits for the whole.
    let mut files = UnpackBudget::default().unpack(archive, 0)?;
    for (path, content) in &mut files {
        if is_archive(path) {
            *content = shifted(content)?;
        } else if let Some(text) = with_shifted_clock(content) {
            *content = text.into_bytes();
        }
    }
    pack(files)
}

/// The archive with one more file, at this path in its chart.
pub(super) fn with_file(archive: &[u8], path: &str, content: &str) -> io::Result<Vec<u8>> {
    let mut files = UnpackBudget::default().unpack(archive, 0)?;
    let folder = files.iter().find_map(|(path, _)| path.strip_suffix("/Chart.yaml")?.split('/').next());
    files.push((format!("{}/{path}", folder.unwrap_or_default()), content.into()));
    pack(files)
}

fn pack(files: Vec<(String, Vec<u8>)>) -> io::Result<Vec<u8>> {
    let mut packer = tar::Builder::new(GzEncoder::new(Vec::new(), flate2::Compression::none()));
    for (path, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o644);
        packer.append_data(&mut header, path, &*content)?;
    }
    packer.into_inner()?.finish()
}

/// What an archive and those inside it have used up.
#[derive(Default)]
struct UnpackBudget {
    bytes: u64,
    files: usize,
}

impl UnpackBudget {
    fn unpack(&mut self, archive: &[u8], depth: usize) -> io::Result<Vec<(String, Vec<u8>)>> {
        let too_large = || io::Error::other(format!("it unpacks to more than {} MiB", MAX_UNPACKED_BYTES >> 20));
        if depth > MAX_NESTING {
            return Err(io::Error::other(format!("it nests more than {MAX_NESTING} archives")));
        }
        let left = MAX_UNPACKED_BYTES.saturating_sub(self.bytes);
        let mut unpacker = tar::Archive::new(GzDecoder::new(archive).take(left));
        let mut files = Vec::new();
        for entry in unpacker.entries()? {
            let mut entry = entry?;
            self.files += 1;
            self.bytes = self.bytes.saturating_add(entry.size());
            if self.bytes > MAX_UNPACKED_BYTES {
                return Err(too_large());
            } else if self.files > MAX_FILES {
                return Err(io::Error::other(format!("it holds more than {MAX_FILES} files")));
            } else if entry.header().entry_type().is_file() {
                let mut content = Vec::new();
                entry.read_to_end(&mut content)?;
                files.push((String::from_utf8_lossy(&entry.path_bytes()).into_owned(), content));
            }
        }
        if unpacker.into_inner().limit() == 0 { Err(too_large()) } else { Ok(files) }
    }
}
