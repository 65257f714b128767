use ksync_testkit::GitRepo;

#[test]
fn a_commit_can_be_fetched_at_once_and_fetches_are_counted() {
    let (served, client) = (GitRepo::new(), GitRepo::new());
    served.write("apps/web/a.yaml", "a").write("b.yaml", "b").commit("Add two files");
    client.git(["pull", &served.url(), "main"]);
    assert_eq!(client.git(["ls-files"]), "apps/web/a.yaml\nb.yaml");

    let second = served.remove("apps").commit("Remove a folder");
    client.git(["pull", &served.url(), "main"]);
    assert_eq!(client.git(["rev-parse", "HEAD"]), second);
    assert_eq!(client.git(["ls-files"]), "b.yaml");
    assert_eq!((served.fetches(), client.fetches()), (2, 0));
}

#[test]
#[should_panic(expected = "not found")]
fn another_path_on_the_server_is_not_found() {
    let repo = GitRepo::new();
    repo.git(["ls-remote", &format!("{}-other", repo.url())]);
}
