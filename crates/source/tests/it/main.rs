//! Fetching from real servers on loopback.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a helper fails its test by panicking")]

mod charts;
mod history;
mod hosts;
mod https;
mod mirror;
mod registries;
mod signatures;
mod ssh;
mod trees;

use ksync_api::Failure;
use ksync_source::{GitAddress, Mirror, SecretEntries};
use ksync_testkit::GitRepo;
use tempfile::TempDir;

fn secret(entries: &[(&str, &str)]) -> SecretEntries {
    SecretEntries::new("login", entries.iter().map(|(key, value)| ((*key).to_owned(), value.as_bytes().to_vec())))
}

fn anonymous() -> SecretEntries {
    SecretEntries::default()
}

/// A mirror, and its cache folder.
fn mirror(url: &str) -> (Mirror, TempDir) {
    let cache = tempfile::tempdir().unwrap();
    (mirror_in(cache.path(), url), cache)
}

/// It follows the remote's default branch.
fn mirror_in(cache: &std::path::Path, url: &str) -> Mirror {
    let mirror = Mirror::new(cache, &["team"], GitAddress::parse(url).unwrap());
    mirror.follow(&None.into());
    mirror
}

/// A repository with the file `a`, and its one commit.
fn repository() -> (GitRepo, String) {
    let git = GitRepo::new();
    let commit = git.write("a", "1").commit("Add a");
    (git, commit)
}

/// Fetches into a new mirror, and returns the commit of HEAD.
fn fetch_head(url: &str, secret: &SecretEntries) -> Result<String, Failure> {
    let (mirror, _cache) = mirror(url);
    mirror.fetch(secret)?;
    Ok(mirror.resolve(None)?.id)
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T, Failure>, reason: &str, words: &str) -> String {
    let failure = result.unwrap_err();
    assert!(failure.reason == reason && failure.message.contains(words), "{failure}");
    failure.message
}

/// Downloads what the name stands for if that is needed, as the controller does.
fn named(mirror: &Mirror, name: &str) -> Result<ksync_source::Commit, Failure> {
    mirror.download(&anonymous(), &Some(name).into())?;
    mirror.resolve(Some(name))
}
