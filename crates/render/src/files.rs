//! Finds and reads the files of one render, within its limits.

use ksync_api::{Failure, reason};
use ksync_manifest::{Budget, Document, read_documents_within};
use ksync_source::{Entry, EntryKind, Tree, join_path};

use crate::{Result, invalid, render_failed};

/// Limits a walk through folders. With links, it can visit far more entries than the repository has.
const MAX_ENTRIES: usize = 200_000;
const MAX_FOLDER_DEPTH: usize = 64;
const MAX_INPUT_BYTES: usize = 128 << 20;

/// The files at any depth of `start` that `wanted` accepts, by their path below it. Links are followed.
///
/// `wanted` is asked about folders too, and about a link as both kinds, because its target is not known yet.
pub(crate) fn files_under(
    tree: &Tree,
    start: &Entry,
    wanted: &dyn Fn(&str, EntryKind) -> bool,
) -> Result<Vec<(String, Entry)>> {
    let refused = |message: String| Failure::new(reason::PATH_REFUSED, message);
    let (mut files, mut visited) = (Vec::new(), 0);
    let mut pending = vec![(String::new(), start.clone(), 0)];
    while let Some((relative, folder, depth)) = pending.pop() {
        if depth > MAX_FOLDER_DEPTH {
            let advice = "Look for a symbolic link to a folder that holds it";
            return Err(refused(format!("{} is more than {MAX_FOLDER_DEPTH} folders deep. {advice}", folder.path)));
        }
        for (name, kind) in tree.list(&folder)? {
            visited += 1;
            if visited > MAX_ENTRIES {
                return Err(refused(format!("./{} has more than {MAX_ENTRIES} files. Split it", start.path)));
            }
            let (path, relative) = (join_path(&folder.path, &name), join_path(&relative, &name));
            let as_file = matches!(kind, EntryKind::File | EntryKind::Link) && wanted(&relative, EntryKind::File);
            let as_folder = kind != EntryKind::File && wanted(&relative, EntryKind::Folder);
            if !as_file && !as_folder && name != ksync_source::RESERVED_NAME {
                continue;
            }
            match tree.find(&path)? {
                Some(entry) if entry.kind == EntryKind::File => files.extend(as_file.then_some((relative, entry))),
                Some(entry) => pending.extend(as_folder.then_some((relative, entry, depth + 1))),
                // Its target may have been a folder of manifests. Skipping it would prune them.
                None => {
                    let message = format!("{path} is a symbolic link that leads nowhere. Fix or remove it");
                    return Err(Failure::new(reason::PATH_NOT_FOUND, message));
                }
            }
        }
    }
    files.sort_by(|one, other| one.0.cmp(&other.0));
    Ok(files)
}

/// Reads files up to a total size.
pub(crate) struct Reader<'a> {
    budget: &'a Budget,
    bytes: usize,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(budget: &'a Budget) -> Self {
        Self { budget, bytes: 0 }
    }

    /// The content counts against the budget.
    pub(crate) fn read(&mut self, tree: &Tree, file: &Entry) -> Result<Vec<u8>> {
        let content = tree.read(file)?;
        self.bytes += content.len();
        if self.bytes > MAX_INPUT_BYTES {
            let message =
                format!("the files to render are larger than {} MiB. Split the Application", MAX_INPUT_BYTES >> 20);
            return Err(render_failed(message));
        }
        take(self.budget, &file.path, content.len()).map(|()| content)
    }
}

/// Takes memory for something that is made from the file `path`.
pub(crate) fn take(budget: &Budget, path: &str, bytes: usize) -> Result<()> {
    budget.take(bytes).map_err(|error| render_failed(format!("{path}: {error}")))
}

/// For a file that may be something other than YAML. It fails only if the file is too large for the budget.
pub(crate) fn documents_if_valid(path: &str, content: &[u8], budget: &Budget) -> Result<Vec<Document>> {
    match read_documents_within(path, content, budget) {
        Err(error) if budget.was_exceeded() => Err(invalid(error)),
        read => Ok(read.unwrap_or_default()),
    }
}
