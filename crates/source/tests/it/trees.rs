//! Links, submodules and LFS pointers, in a commit and in a working tree alike.

use std::os::unix::fs::symlink;

use ksync_api::reason;
use ksync_source::Tree;

use crate::{anonymous, assert_fails, mirror, repository};

#[test]
fn nothing_leads_out_of_the_repository_and_nothing_is_silently_empty() {
    let (git, commit) = repository();
    git.write("deep/er/b", "2").write("x/.kuvryn-sync-checkout/c", "3").write("huge", vec![0; 33 << 20]);
    git.write("large", "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n");
    for (link, target) in [
        ("deep/up", ".."),
        ("shortcut", "deep/er"),
        ("chain", "deep/up/shortcut/../er/b"),
        ("absolute", "/outside"),
        ("climbs", "deep/up/../a"),
        ("second-hand", "climbs"),
        ("loop", "loop"),
    ] {
        symlink(target, git.path().join(link)).unwrap();
    }
    git.git(["add", "--all"]);
    git.git(["update-index", "--add", "--cacheinfo", &format!("160000,{commit},module")]);
    git.git(["commit", "--message", "Add oddities"]);
    std::fs::create_dir_all(git.path().join("module")).unwrap();
    git.write(".gitmodules", "[submodule \"module\"]\npath = module\nurl = ../module\n");
    let (mirror, _cache) = mirror(&git.url());
    mirror.fetch(&anonymous()).unwrap();

    for tree in [mirror.tree("main").unwrap(), Tree::of_folder(git.path())] {
        let read = |path: &str| tree.read(&tree.file(path)?);
        assert_eq!((read("chain").unwrap(), &*tree.file("chain").unwrap().path), (b"2".to_vec(), "deep/er/b"));
        for (path, words) in [
            ("../a", "outside the repository"),
            ("absolute", "symbolic link"),
            ("climbs", "symbolic link"),
            ("second-hand", "symbolic link"),
            ("loop", "loop"),
            ("module/file", "submodule"),
            ("large", "LFS"),
            ("huge", "larger than 32 MiB"),
            ("x/.kuvryn-sync-checkout/c", "reserved"),
        ] {
            assert_fails(read(path), reason::PATH_REFUSED, words);
        }
        assert_fails(read("a/b"), reason::PATH_NOT_FOUND, "a/b");
        assert_fails(read(".git/config"), reason::PATH_NOT_FOUND, ".git/config");
    }
}
