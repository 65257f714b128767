//! References, and the cache on disk.

use std::fs;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use ksync_api::reason;
use ksync_source::{Author, Change, GitAddress, Mirror, trim_cache};
use ksync_testkit::GitRepo;
use ksync_testkit::servers::{Listener, Reply, WebServer};

use crate::{anonymous, assert_fails, fetch_head, mirror, mirror_in, named, repository};

fn read(mirror: &Mirror, commit: &str) -> ksync_source::Result<Vec<u8>> {
    let tree = mirror.tree(commit)?;
    tree.read(&tree.file("a")?)
}

fn only_entry(folder: &Path) -> PathBuf {
    fs::read_dir(folder).unwrap().next().unwrap().unwrap().path()
}

#[test]
fn branches_tags_and_ids_name_their_commits() {
    let (git, first) = repository();
    git.git(["tag", "light"]);
    git.git(["tag", "--annotate", "--message", "Release", "v1"]);
    git.git(["branch", "team/old"]);
    let second = git.commit("Second");
    git.git(["branch", &first]);
    let (mirror, _cache) = mirror(&git.url());
    mirror.fetch(&anonymous()).unwrap();

    for name in ["light", "v1", "refs/tags/v1", "team/old", &first, &first[..8]] {
        assert_eq!(named(&mirror, name).unwrap().id, first, "{name}");
    }
    let head = mirror.resolve(None).unwrap();
    assert_eq!((head.id, &*head.subject), (second, "Second"));
    for name in ["mian", "main~1", "deadbeef", "a\0b"] {
        assert_fails(named(&mirror, name), reason::REVISION_NOT_FOUND, "has no branch, tag or commit");
    }
}

#[test]
fn a_fetch_says_whether_anything_changed() {
    let (git, _) = repository();
    let (mirror, _cache) = mirror(&git.url());
    assert!(mirror.fetch(&anonymous()).unwrap());
    assert!(!mirror.fetch(&anonymous()).unwrap());
    let commit = git.write("a", "2").commit("Change a");
    assert!(mirror.fetch(&anonymous()).unwrap());
    assert_eq!(read(&mirror, &commit).unwrap(), b"2");
}

#[test]
fn force_pushes_moved_tags_and_deleted_branches_are_followed() {
    let (git, first) = repository();
    git.git(["branch", "topic"]);
    git.git(["tag", "v1"]);
    let (mirror, _cache) = mirror(&git.url());
    mirror.fetch(&anonymous()).unwrap();

    git.git(["commit", "--amend", "--message", "Rewritten"]);
    git.git(["tag", "--force", "v1"]);
    git.git(["branch", "--delete", "--force", "topic"]);
    git.git(["branch", "topic/new"]);
    mirror.fetch(&anonymous()).unwrap();
    for name in ["main", "v1", "topic/new"] {
        assert_eq!(named(&mirror, name).unwrap().subject, "Rewritten");
    }
    assert_fails(mirror.resolve(Some("topic")), reason::REVISION_NOT_FOUND, "\"topic\"");
    assert_eq!(read(&mirror, &first).unwrap(), b"1", "what is deployed stays readable");
}

#[test]
fn a_commit_that_no_branch_leads_to_is_asked_for_by_its_id() {
    let (git, first) = repository();
    git.git(["config", "uploadpack.allowAnySHA1InWant", "true"]);
    git.git(["commit", "--amend", "--message", "Rewritten"]);
    let (mirror, _cache) = mirror(&git.url());
    mirror.fetch(&anonymous()).unwrap();
    assert_fails(read(&mirror, &first), reason::FETCH_PENDING, &first);
    named(&mirror, &first).unwrap();
    assert_eq!(read(&mirror, &first).unwrap(), b"1");
}

#[test]
fn without_a_remote_head_the_message_says_to_set_a_revision() {
    assert_fails(fetch_head(&GitRepo::new().url(), &anonymous()), reason::REVISION_NOT_FOUND, "has no commits");
    let (git, _) = repository();
    let (mirror, _cache) = mirror(&git.url());
    mirror.fetch(&anonymous()).unwrap();
    git.git(["symbolic-ref", "HEAD", "refs/heads/gone"]);
    mirror.fetch(&anonymous()).unwrap();
    assert_fails(mirror.resolve(None), reason::REVISION_NOT_FOUND, "Set spec.git.revision");
}

#[test]
fn the_git_protocol_works() {
    let (git, commit) = repository();
    let base = format!("--base-path={}", git.path().display());
    let daemon = Listener::start(move |stream| {
        let mut daemon = Command::new("git");
        daemon.args(["daemon", "--inetd", "--export-all", &base]);
        daemon.stdin(OwnedFd::from(stream.try_clone()?)).stdout(OwnedFd::from(stream)).status()?;
        Ok(())
    });
    assert_eq!(fetch_head(&format!("git://{}/.git", daemon.address()), &anonymous()).unwrap(), commit);
}

#[test]
fn while_the_remote_is_down_the_copy_is_read_even_after_a_restart() {
    let (git, commit) = repository();
    let url = git.url();
    let (mirror, cache) = mirror(&url);
    mirror.fetch(&anonymous()).unwrap();
    drop(git);
    let restarted = mirror_in(cache.path(), &url);
    let message = assert_fails(restarted.fetch(&anonymous()), reason::FETCH_FAILED, &url);
    assert_eq!(restarted.fetch(&anonymous()).unwrap_err().message, message);
    assert_eq!(restarted.resolve(None).unwrap().id, commit);

    let neighbour = Mirror::new(cache.path(), &["other team"], GitAddress::parse(&url).unwrap());
    assert_fails(read(&neighbour, &commit), reason::CACHE_DAMAGED, "gone");
}

#[test]
fn a_wiped_or_damaged_cache_heals() {
    let overwrite = |extension: &'static str| {
        move |copy: &Path| {
            for file in fs::read_dir(copy.join("objects/pack")).unwrap().map(|file| file.unwrap().path()) {
                if file.extension().unwrap() == extension {
                    let mut content = fs::read(&file).unwrap();
                    let end = content.len() - 20;
                    content[12..end].fill(7);
                    fs::remove_file(&file).unwrap();
                    fs::write(&file, content).unwrap();
                }
            }
        }
    };
    let damages: [&dyn Fn(&Path); 6] = [
        &|copy| fs::remove_dir_all(copy.parent().unwrap()).unwrap(),
        &|copy| fs::remove_dir_all(copy.join("objects/pack")).unwrap(),
        &|copy| fs::write(copy.join("packed-refs"), "nonsense").unwrap(),
        &|copy| fs::write(copy.join("config"), "[[[").unwrap(),
        &overwrite("pack"),
        &overwrite("idx"),
    ];
    let (git, commit) = repository();
    for (index, damage) in damages.into_iter().enumerate() {
        let (first, cache) = mirror(&git.url());
        first.fetch(&anonymous()).unwrap();
        drop(first);
        damage(&only_entry(cache.path()));
        let mirror = mirror_in(cache.path(), &git.url());
        mirror.fetch(&anonymous()).unwrap_or_else(|failure| panic!("damage {index}: {failure}"));
        let (rebuilds, look) = (mirror.rebuilds(), || Ok((mirror.resolve(None)?.id, read(&mirror, &commit)?)));
        let healed = look().or_else(|failure: ksync_api::Failure| {
            assert_eq!(failure.reason, reason::CACHE_DAMAGED, "damage {index}");
            mirror.repair(&anonymous(), rebuilds).and_then(|()| look())
        });
        assert_eq!(healed, Ok((commit.clone(), b"1".to_vec())), "damage {index}");
    }
}

#[test]
fn a_cache_that_is_wiped_while_in_use_is_rebuilt_by_the_next_fetch() {
    let (git, _) = repository();
    let (mirror, cache) = mirror(&git.url());
    mirror.fetch(&anonymous()).unwrap();
    fs::remove_dir_all(cache.path()).unwrap();
    let commit = git.write("a", "2").commit("Change a");
    assert!(mirror.fetch(&anonymous()).unwrap());
    assert_eq!(read(&mirror, &commit).unwrap(), b"2");
}

#[test]
fn a_fetch_that_is_too_large_is_refused_and_leaves_nothing() {
    let git = GitRepo::new();
    let noise = (0..100_000u32).flat_map(|seed| <sha2::Sha256 as sha2::Digest>::digest(seed.to_le_bytes()));
    git.write("noise", noise.collect::<Vec<_>>()).commit("Add noise");
    let (mirror, cache) = mirror(&git.url());
    let mirror = mirror.with_limits(Duration::from_secs(300), 1 << 20);
    assert_fails(mirror.fetch(&anonymous()), reason::FETCH_FAILED, "larger than 1 MiB");
    assert_eq!(fs::read_dir(cache.path()).unwrap().count(), 0);
}

#[test]
fn a_remote_that_is_silent_or_never_ends_meets_the_deadline() {
    let silent = Listener::start(|mut stream| Ok(stream.read_to_end(&mut Vec::new()).map(drop)?));
    let dripping = Listener::start(|mut stream| {
        stream
            .write_all(b"HTTP/1.1 200 OK\r\nContent-Type: application/x-git-upload-pack-advertisement\r\n\r\nfff0")?;
        loop {
            stream.write_all(b"x")?;
            std::thread::sleep(Duration::from_millis(20));
        }
    });
    for (scheme, server) in [("http", &silent), ("git", &silent), ("http", &dripping)] {
        let (mirror, _cache) = mirror(&format!("{scheme}://{}/repo.git", server.address()));
        let mirror = mirror.with_limits(Duration::from_millis(300), 1 << 20);
        assert_fails(mirror.fetch(&anonymous()), reason::FETCH_FAILED, "in time");
    }
}

#[test]
fn a_server_that_is_not_git_is_named_as_such() {
    let page = WebServer::http(|_| Reply::ok("<html>").with_header("Content-Type", "text/html"));
    assert_fails(fetch_head(&page.url(), &anonymous()), reason::FETCH_FAILED, "not a git server's");
    let (git, _) = repository();
    assert_fails(fetch_head(&format!("{}x", git.url()), &anonymous()), reason::FETCH_FAILED, "no such repository");
}

#[test]
fn a_full_cache_drops_what_was_used_least_recently() {
    let cache = tempfile::tempdir().unwrap();
    for (age, name) in ["new", "middle", "old"].into_iter().enumerate() {
        let folder = cache.path().join(name);
        fs::create_dir(&folder).unwrap();
        fs::write(folder.join("pack"), [0; 1000]).unwrap();
        let used = std::time::SystemTime::now() - Duration::from_secs(60 * age as u64);
        fs::File::open(folder).unwrap().set_modified(used).unwrap();
    }
    trim_cache(&[cache.path().to_owned()], 2500);
    assert_eq!(["new", "middle", "old"].map(|name| cache.path().join(name).exists()), [true, true, false]);
}

#[test]
fn only_what_is_in_use_is_downloaded_with_a_bounded_history() {
    let (git, first) = repository();
    let commit = |index| format!("commit refs/heads/main\ncommitter A <a@example.com> {index} +0000\ndata 1\nx\n");
    let stream = format!("{}from {first}\n{}", commit(0), (1..1200).map(commit).collect::<String>());
    fs::write(git.path().join(".git/stream"), stream).unwrap();
    let mut import = Command::new("git");
    import
        .args(["fast-import", "--quiet"])
        .current_dir(git.path())
        .stdin(fs::File::open(git.path().join(".git/stream")).unwrap());
    assert!(import.status().unwrap().success());
    git.git(["switch", "--create", "topic"]);
    let topic = git.write("a", "2").commit("Elsewhere");
    git.git(["switch", "main"]);
    let (mirror, _cache) = mirror(&git.url());
    mirror.fetch(&anonymous()).unwrap();
    assert_eq!(read(&mirror, &mirror.resolve(None).unwrap().id).unwrap(), b"1");
    assert_fails(read(&mirror, &topic), reason::FETCH_PENDING, &topic);
    assert_eq!(read(&mirror, &named(&mirror, "topic").unwrap().id).unwrap(), b"2");
    let (rebuilds, newest) = (mirror.rebuilds(), git.write("a", "3").commit("Go on"));
    mirror.fetch(&anonymous()).unwrap();
    assert_eq!((read(&mirror, &newest).unwrap(), mirror.rebuilds()), (b"3".to_vec(), rebuilds));
    assert_fails(read(&mirror, &first), reason::FETCH_PENDING, &first);
    assert_eq!(read(&mirror, &named(&mirror, &first).unwrap().id).unwrap(), b"1");
}

#[test]
fn a_commit_is_pushed_from_a_copy_without_history_and_a_refusal_is_named() {
    let (git, _) = repository();
    git.write("b", "1").commit("Add b");
    let (mirror, _cache) = mirror(&git.url());
    let (mirror, author) = (mirror.without_history(), Author { name: "A".into(), email: "a@example.com".into() });
    let push = |content: &str| {
        let change = |_: &_| Ok(Change { files: [("a".to_owned(), content.into())].into(), message: "Change".into() });
        mirror.commit_to(None, &author, &anonymous(), change)
    };
    for content in ["2", "3"] {
        assert_eq!(push(content).unwrap().unwrap(), git.git(["rev-parse", "main"]).trim());
        assert_eq!(fs::read_to_string(git.path().join("a")).unwrap(), content);
    }
    git.git(["config", "receive.denyCurrentBranch", "refuse"]);
    assert_fails(push("4"), reason::PUSH_FAILED, "refuses the commit");
}
