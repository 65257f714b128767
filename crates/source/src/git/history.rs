//! Which commit last changed some lines. It is `git blame`, but with limits, and it ignores comments and blank lines.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::RangeInclusive;
use std::path::Path;

use git2::{Delta, Oid, Repository};

use super::Commit;
use super::lines::{Content, Span};
use crate::{Tree, parent_path};

const MAX_COMMITS: usize = 10_000;
/// The total size of the earlier file versions that one walk reads.
const MAX_BYTES: usize = 64 << 20;
/// How many of the files that a commit deletes are tried as the earlier name of a new one.
const MAX_RENAMES: usize = 50;

/// A commit and its ancestors.
pub struct History {
    repository: Repository,
    tip: Oid,
}

/// Lines of one file, counted from 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lines {
    pub path: String,
    pub range: RangeInclusive<usize>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LastChange {
    /// Absent if the change is not committed, or lies further back than the walk or a shallow clone reaches.
    pub commit: Option<Commit>,
    /// Lower is more recent.
    pub age: Age,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Age {
    Uncommitted,
    /// The commit's time, and its distance from the tip.
    Committed(Reverse<i64>, usize),
    #[default]
    Unknown,
}

/// One version of a file, with the lines that are still being followed and the index of each one's result.
struct Followed {
    path: String,
    blob: Oid,
    spans: Vec<(usize, Span)>,
}

impl History {
    /// The history of `revision`, such as `HEAD`, in the clone at `root`. `None` if there is no such clone or commit.
    pub fn of_folder(root: &Path, revision: &str) -> Option<Self> {
        let repository = Repository::open(root).ok()?;
        let tip = repository.revparse_single(revision).ok()?.peel_to_commit().ok()?.id();
        Some(Self { repository, tip })
    }

    pub(super) fn new(repository: Repository, tip: Oid) -> Self {
        Self { repository, tip }
    }

    pub fn contains(&self, commit: &str) -> bool {
        let is_ancestor = |id| id == self.tip || self.repository.graph_descendant_of(self.tip, id).unwrap_or(false);
        Oid::from_str(commit).is_ok_and(is_ancestor)
    }

    /// Those of `wanted` that are the tip or its ancestors, each with a number that is higher for an older one.
    pub fn locate(&self, wanted: &BTreeSet<String>) -> BTreeMap<String, (usize, Commit)> {
        let walk = || {
            let mut walk = self.repository.revwalk()?;
            walk.set_sorting(git2::Sort::TOPOLOGICAL)?;
            walk.push(self.tip).map(|()| walk)
        };
        let ids = walk().into_iter().flatten().map_while(Result::ok).take(MAX_COMMITS).enumerate();
        let found = ids.filter(|(_, id)| wanted.contains(&id.to_string())).take(wanted.len());
        found
            .filter_map(|(age, id)| Some((id.to_string(), (age, Commit::of(&self.repository.find_commit(id).ok()?)))))
            .collect()
    }

    /// One answer for each of `wanted`, which are lines of `tree`: the tip's files, or a working tree on top of them.
    pub fn last_changes(&self, tree: &Tree, wanted: &[Lines]) -> Vec<LastChange> {
        let mut walk =
            Walk { repository: &self.repository, bytes: 0, found: vec![LastChange::default(); wanted.len()] };
        if let Err(error) = walk.run(self.tip, tree, wanted) {
            tracing::debug!(%error, "the history ends early");
        }
        walk.found
    }
}

struct Walk<'a> {
    repository: &'a Repository,
    bytes: usize,
    found: Vec<LastChange>,
}

type Result<T> = std::result::Result<T, git2::Error>;

impl Walk<'_> {
    fn run(&mut self, tip: Oid, tree: &Tree, wanted: &[Lines]) -> Result<()> {
        let repository = self.repository;
        let files = self.committed(&repository.find_commit(tip)?.tree()?, tree, wanted)?;
        let mut pending = VecDeque::from([(tip, 0, files)]);
        for _ in 0..MAX_COMMITS {
            let Some((id, distance, mut files)) = pending.pop_front() else { break };
            let commit = repository.find_commit(id)?;
            if commit.parent_count() == 0 && repository.is_shallow() {
                continue;
            }
            let now = commit.tree()?;
            for parent in commit.parent_ids() {
                let inherited = self.inherited(&mut files, &now, &repository.find_commit(parent)?.tree()?)?;
                pending.extend((!inherited.is_empty()).then_some((parent, distance + 1, inherited)));
            }
            for (index, _) in files.iter().flat_map(|file| &file.spans) {
                let age = Age::Committed(Reverse(commit.time().seconds()), distance);
                self.found[*index] = LastChange { commit: Some(Commit::of(&commit)), age };
            }
        }
        Ok(())
    }

    /// The wanted lines as the tip has them.
    fn committed(&mut self, tip: &git2::Tree<'_>, tree: &Tree, wanted: &[Lines]) -> Result<Vec<Followed>> {
        let mut by_path: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
        wanted.iter().enumerate().for_each(|(index, lines)| by_path.entry(&lines.path).or_default().push(index));
        let mut files = Vec::new();
        for (path, indices) in by_path {
            let Ok(bytes) = tree.file(path).and_then(|file| tree.read(&file)) else { continue };
            let content = Content::of(&bytes);
            let mut spans: Vec<_> =
                indices.into_iter().filter_map(|index| Some((index, content.span(&wanted[index].range)?))).collect();
            if let Some(blob) = id_at(tip, path) {
                let spans = content.take_unchanged(&self.content(blob)?, &mut spans)?;
                files.extend((!spans.is_empty()).then(|| Followed { path: path.to_owned(), blob, spans }));
            }
            spans.iter().for_each(|(index, _)| self.found[*index].age = Age::Uncommitted);
        }
        Ok(files)
    }

    /// Removes from `files` the lines that a parent has too, and returns them.
    fn inherited(
        &mut self,
        files: &mut Vec<Followed>,
        now: &git2::Tree<'_>,
        before: &git2::Tree<'_>,
    ) -> Result<Vec<Followed>> {
        // In a monorepo, one folder's id is enough to skip most commits.
        let folder = common_folder(files);
        if id_at(now, folder) == id_at(before, folder) {
            return Ok(std::mem::take(files));
        }
        let mut inherited = Vec::new();
        for file in files.iter_mut() {
            let earlier = match id_at(before, &file.path) {
                Some(blob) => Some((file.path.clone(), blob)),
                None => self.renamed_from(file, now, before)?,
            };
            let Some((path, blob)) = earlier else { continue };
            let spans = match blob == file.blob {
                true => std::mem::take(&mut file.spans),
                false => self.content(file.blob)?.take_unchanged(&self.content(blob)?, &mut file.spans)?,
            };
            inherited.extend((!spans.is_empty()).then_some(Followed { path, blob, spans }));
        }
        files.retain(|file| !file.spans.is_empty());
        Ok(inherited)
    }

    /// The deleted file that is most similar to a new one, if they share at least half of their lines.
    fn renamed_from(
        &mut self,
        file: &Followed,
        now: &git2::Tree<'_>,
        before: &git2::Tree<'_>,
    ) -> Result<Option<(String, Oid)>> {
        let diff = self.repository.diff_tree_to_tree(Some(before), Some(now), None)?;
        let deleted = diff.deltas().filter(|delta| delta.status() == Delta::Deleted).map(|delta| delta.old_file());
        let mut deleted: Vec<_> =
            deleted.filter_map(|old| Some((old.path()?.to_str()?.to_owned(), old.id()))).collect();
        let name = Path::new(&file.path).file_name();
        deleted.sort_by_key(|(path, blob)| (*blob != file.blob, Path::new(path).file_name() != name));
        if deleted.first().is_none_or(|(_, blob)| *blob == file.blob) {
            return Ok(deleted.into_iter().next());
        }
        let (content, mut best) = (self.content(file.blob)?, (49, None));
        for (path, blob) in deleted.into_iter().take(MAX_RENAMES) {
            let percent = content.percent_shared(&self.content(blob)?);
            if percent > best.0 {
                best = (percent, Some((path, blob)));
            }
        }
        Ok(best.1)
    }

    /// A folder or a submodule that once had the file's name has no lines.
    fn content(&mut self, id: Oid) -> Result<Content> {
        let Ok((size, git2::ObjectType::Blob)) = self.repository.odb()?.read_header(id) else {
            return Ok(Content::of(&[]));
        };
        self.bytes += size;
        if self.bytes > MAX_BYTES {
            return Err(git2::Error::from_str("there is too much to read"));
        }
        Ok(Content::of(self.repository.find_blob(id)?.content()))
    }
}

fn id_at(tree: &git2::Tree<'_>, path: &str) -> Option<Oid> {
    if path.is_empty() { Some(tree.id()) } else { tree.get_path(Path::new(path)).ok().map(|entry| entry.id()) }
}

fn common_folder(files: &[Followed]) -> &str {
    let mut folder = files.first().map_or("", |file| parent_path(&file.path));
    while !files.iter().all(|file| Path::new(&file.path).starts_with(folder)) {
        folder = parent_path(folder);
    }
    folder
}
