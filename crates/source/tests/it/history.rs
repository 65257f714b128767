//! The commit that last changed some lines.

use std::ops::RangeInclusive;

use ksync_source::{Age, History, LastChange, Lines, Tree};
use ksync_testkit::GitRepo;

fn last_change(root: &std::path::Path, path: &str, range: RangeInclusive<usize>) -> LastChange {
    let lines = [Lines { path: path.to_owned(), range }];
    History::of_folder(root, "HEAD").unwrap().last_changes(&Tree::of_folder(root), &lines).remove(0)
}

fn subject(git: &GitRepo, path: &str, range: RangeInclusive<usize>) -> String {
    last_change(git.path(), path, range).commit.unwrap().subject
}

#[test]
fn every_line_gets_the_commit_that_git_blame_names() {
    let (git, mut lines, mut seed) = (GitRepo::new(), Vec::new(), 7_usize);
    for round in 0..30 {
        for step in 0..3 {
            seed = seed * 1103 % 65_521;
            let (at, line) = (seed % (lines.len() + 1), format!("key-{round}-{step}: 1\n"));
            match seed / 7 % 4 {
                0 if at < lines.len() => drop(lines.remove(at)),
                1 if at < lines.len() => lines[at] = line,
                _ => lines.insert(at, line),
            }
        }
        git.write("a/b.yaml", lines.concat()).commit(&format!("Round {round}"));
    }
    let (mirror, _cache) = crate::mirror(&git.url());
    mirror.fetch(&crate::anonymous()).unwrap();
    let tip = mirror.resolve(None).unwrap().id;
    let wanted: Vec<_> = (1..=lines.len()).map(|line| Lines { path: "a/b.yaml".into(), range: line..=line }).collect();
    let ours = mirror.history(&tip).unwrap().last_changes(&mirror.tree(&tip).unwrap(), &wanted);
    let ours: Vec<_> = ours.into_iter().map(|change| change.commit.unwrap().id).collect();
    let theirs = git.git(["blame", "-l", "--root", "a/b.yaml"]);
    assert!(ours.len() > 20);
    assert_eq!(ours, theirs.lines().map(|line| &line[..40]).collect::<Vec<_>>());
}

#[test]
fn a_line_is_followed_through_a_merge_a_comment_and_a_rename() {
    let git = GitRepo::new();
    git.write("old/a.yaml", "a: 1\nb: 1\nc: 1\nd: 1\n").commit("Add");
    git.git(["checkout", "-b", "topic"]);
    git.write("old/a.yaml", "a: 1\nb: 1\nc: 1\nd: 2\n").commit("Change d");
    git.git(["checkout", "main"]);
    git.write("other", "1").commit("Unrelated");
    git.git(["merge", "--no-ff", "--message=Merge", "topic"]);
    git.write("old/a.yaml", "# About\n\na: 1\nb: 1\nc: 1\nd: 2 # why\n").commit("Comment");
    git.remove("old").write("new/b.yaml", "a: 2\nb: 1\nc: 1\nd: 2\n").commit("Move");
    assert_eq!([1, 2, 4].map(|line| subject(&git, "new/b.yaml", line..=line)), ["Move", "Add", "Change d"]);
}

#[test]
fn a_block_is_changed_by_a_line_that_is_taken_from_it() {
    let git = GitRepo::new();
    git.write("a", "one:\n  a: 1\n  b: 1\ntwo:\n  c: 1\nthree: 1\n").commit("Add");
    git.write("a", "one:\n  a: 1\ntwo:\n  c: 1\n").commit("Drop b and three");
    assert_eq!([1..=2, 2..=2, 3..=4].map(|range| subject(&git, "a", range)), ["Drop b and three", "Add", "Add"]);
}

#[test]
fn no_commit_is_named_for_an_edit_on_disk_or_beyond_a_shallow_clone() {
    let git = GitRepo::new();
    git.write("a", "a: 1\nb: 1\n").commit("Add");
    git.commit("Unrelated");
    git.write("a", "new: 1\na: 1\nb: 2\n").write("untracked", "a: 1\n");
    assert_eq!(subject(&git, "a", 2..=2), "Add");
    for (path, line) in [("a", 1), ("a", 3), ("untracked", 1)] {
        assert_eq!(last_change(git.path(), path, line..=line), LastChange { commit: None, age: Age::Uncommitted });
    }
    let clone = tempfile::tempdir().unwrap();
    git.git(["clone", "--depth=1", &git.url(), clone.path().to_str().unwrap()]);
    assert_eq!(last_change(clone.path(), "a", 1..=1), LastChange { commit: None, age: Age::Unknown });
}
