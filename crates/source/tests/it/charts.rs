//! Charts that Helm packaged, indexed and pushed.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use ksync_api::{Chart, Failure, reason};
use ksync_source::{Charts, SecretEntries};
use ksync_testkit::programs::{Program, path_of};
use ksync_testkit::servers::{Registry, Reply, WebServer};
use tempfile::TempDir;

use crate::assert_fails;
use crate::https::{basic, trusting};

const VERSION: &str = "1.2.3+build.4";

/// A folder with the packaged chart `web`.
struct Shelf(TempDir);

impl Shelf {
    fn new() -> Self {
        let shelf = Self(tempfile::tempdir().unwrap());
        shelf.package("first");
        shelf.helm(&["repo", "index", "."]);
        shelf
    }

    fn package(&self, description: &str) {
        fs::create_dir_all(self.0.path().join("web")).unwrap();
        let chart = format!("{{apiVersion: v2, name: web, version: {VERSION}, description: {description}}}");
        fs::write(self.0.path().join("web/Chart.yaml"), chart).unwrap();
        self.helm(&["package", "web"]);
    }

    fn helm(&self, args: &[&str]) {
        let output = Command::new(path_of(Program::Helm)).args(args).current_dir(self.0.path()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }

    fn archive(&self) -> PathBuf {
        self.0.path().join(format!("web-{VERSION}.tgz"))
    }

    fn serve(&self, login: Option<String>) -> WebServer {
        let folder = self.0.path().to_owned();
        WebServer::https(move |request| match request.target.strip_prefix("/stable/") {
            _ if request.header("authorization") != login.as_deref() => Reply::status(401),
            name => name.and_then(|name| fs::read(folder.join(name)).ok()).map_or(Reply::status(404), Reply::ok),
        })
    }
}

fn chart(repository: String) -> Chart {
    Chart { repository, name: "web".into(), version: VERSION.into(), ..Chart::default() }
}

fn login() -> SecretEntries {
    trusting(&[("username", "ci"), ("password", "s3cret")])
}

fn pull(chart: &Chart, secret: &SecretEntries) -> Result<Vec<u8>, Failure> {
    let cache = tempfile::tempdir().unwrap();
    Charts::new(cache.path()).pull("team", chart, secret)?.read()
}

#[test]
fn a_chart_is_pulled_once_for_each_namespace_and_kept_over_a_restart() {
    let (shelf, cache) = (Shelf::new(), tempfile::tempdir().unwrap());
    let server = shelf.serve(Some(basic("ci:s3cret")));
    let chart = chart(format!("{}/stable", server.url()));
    Charts::new(cache.path()).pull("team", &chart, &login()).unwrap();

    let restarted = Charts::new(cache.path());
    assert_eq!(restarted.cached("team", &chart, true).unwrap().read().unwrap(), fs::read(shelf.archive()).unwrap());
    assert!(restarted.cached("other", &chart, false).is_none());
    assert_fails(restarted.pull("other", &chart, &trusting(&[])), reason::AUTHENTICATION_FAILED, "secretRef");
}

#[test]
fn an_archive_on_another_server_gets_no_credentials() {
    let shelf = Shelf::new();
    let (index, files) = (shelf.serve(Some(basic("ci:s3cret"))), shelf.serve(None));
    shelf.helm(&["repo", "index", ".", "--json", "--url", &format!("{}/stable", files.url())]);
    assert_eq!(pull(&chart(format!("{}/stable/", index.url())), &login()).unwrap(), fs::read(shelf.archive()).unwrap());
    assert_eq!(files.requests().len(), 1);
}

#[test]
fn an_archive_that_changes_under_its_version_is_refused() {
    let (shelf, cache) = (Shelf::new(), tempfile::tempdir().unwrap());
    let (server, charts) = (shelf.serve(None), Charts::new(cache.path()));
    let chart = chart(format!("{}/stable", server.url()));
    let pinned = Chart { digest: Some(charts.pull("team", &chart, &trusting(&[])).unwrap().digest), ..chart.clone() };

    shelf.package("second");
    // Like Helm, ksync ignores the digest in the index, which well-known repositories have wrong.
    assert_eq!(pull(&chart, &trusting(&[])).unwrap(), fs::read(shelf.archive()).unwrap());
    shelf.helm(&["repo", "index", "."]);
    assert_fails(pull(&pinned, &trusting(&[])), reason::DIGEST_MISMATCH, "pinned to");
    fs::remove_dir_all(cache.path()).unwrap();
    assert_fails(charts.pull("team", &chart, &trusting(&[])), reason::DIGEST_MISMATCH, "pinned to");
}

#[test]
fn ranges_and_unknown_names_are_refused_with_the_cause() {
    let shelf = Shelf::new();
    let server = shelf.serve(None);
    let good = chart(format!("{}/stable", server.url()));
    let with_version = |version: &str| pull(&Chart { version: version.into(), ..good.clone() }, &trusting(&[]));
    for range in ["^1.2.3", "1.2", "1.2.x", "*", ">=1.0.0", "1.2.3 - 2.0.0", "1.2.3-0 || 2.0.0", "latest", ""] {
        assert_fails(with_version(range), reason::INVALID_SPEC, "not one exact version");
    }
    for exact in ["9.9.9", "v2024.01.05"] {
        assert_fails(with_version(exact), reason::CHART_NOT_FOUND, &format!("no version {exact} of web"));
    }
    assert_fails(pull(&Chart { name: "wbe".into(), ..good }, &trusting(&[])), reason::CHART_NOT_FOUND, "no chart wbe");
    assert_fails(pull(&chart(server.url()), &trusting(&[])), reason::CHART_NOT_FOUND, "no index.yaml");
    assert_fails(pull(&chart(server.url().replace("https", "http")), &login()), reason::INVALID_URL, "unencrypted");
}

#[test]
fn a_registry_is_entered_with_a_password_or_a_token() {
    let (shelf, registry) = (Shelf::new(), Registry::start());
    registry.push(&shelf.archive(), "team/charts");
    let tokens = WebServer::https(|request| match request.header("authorization") == Some(&basic("ci:s3cret")) {
        true if request.target.contains("scope=repository") => Reply::ok(r#"{"token": "t0ken"}"#),
        _ => Reply::status(401),
    });
    let bearer =
        format!(r#"Bearer realm="{}/token",service="test",scope="repository:team/charts/web:pull""#, tokens.url());
    let second_of_two =
        format!(r#"Basic realm="a, b", bearer Scope="repository:a:pull,push", Realm = "{}""#, tokens.url());
    for (challenge, expected) in [
        (r#"Basic realm="test""#.to_owned(), basic("ci:s3cret")),
        (bearer, "Bearer t0ken".into()),
        (second_of_two, "Bearer t0ken".into()),
    ] {
        let backend = registry.url();
        let front = WebServer::https(move |request| match request.header("authorization") == Some(&expected) {
            true => request.forward_to(&backend),
            false => Reply::status(401).with_header("WWW-Authenticate", &challenge),
        });
        let chart = chart(format!("{}/team/charts", front.url().replace("https", "oci")));
        let docker = format!(r#"{{"auths": {{"{}": {{"username": "ci", "password": "s3cret"}}}}}}"#, front.url());
        for secret in [login(), trusting(&[(".dockerconfigjson", &docker)])] {
            assert_eq!(pull(&chart, &secret).unwrap(), fs::read(shelf.archive()).unwrap());
        }
        assert_fails(pull(&chart, &trusting(&[("password", "wrong")])), reason::AUTHENTICATION_FAILED, "refused");
        assert_fails(pull(&Chart { version: "9.9.9".into(), ..chart }, &login()), reason::CHART_NOT_FOUND, "9.9.9");
    }
}

#[test]
fn an_index_may_lead_to_a_registry_and_its_address_may_have_a_query() {
    let (shelf, registry) = (Shelf::new(), Registry::start());
    registry.push(&shelf.archive(), "team");
    let backend = registry.url();
    let front = WebServer::https(move |request| request.forward_to(&backend));
    let index = format!(
        "entries: {{web: [{{version: {VERSION}, urls: ['{}/team/web:{VERSION}']}}]}}",
        front.url().replace("https", "oci")
    );
    let server = WebServer::https(move |request| {
        if request.target == "/index.yaml?sig=1" { Reply::ok(index.clone()) } else { Reply::status(403) }
    });
    assert_eq!(pull(&chart(format!("{}?sig=1", server.url())), &login()).unwrap(), fs::read(shelf.archive()).unwrap());
    assert!(front.requests().iter().all(|request| request.header("authorization").is_none()));
}

#[test]
fn a_login_follows_no_redirect_to_another_server() {
    let shelf = Shelf::new();
    let files = shelf.serve(None);
    let target = files.url();
    let front = WebServer::https(move |request| {
        Reply::status(302).with_header("Location", &format!("{target}{}", request.target))
    });
    pull(&chart(format!("{}/stable", front.url())), &login()).unwrap();
    assert_eq!(files.requests().len(), 2);
}

#[test]
fn the_path_of_a_chart_cannot_choose_the_token_service() {
    let [own, other] = [(); 2].map(|()| WebServer::https(|_| Reply::status(401)));
    let realms = [own.url(), other.url()];
    let registry = WebServer::https(move |request| {
        let realm = &realms[usize::from(request.target.starts_with("/v2/passed-on/"))];
        Reply::status(401).with_header("WWW-Authenticate", &format!(r#"Bearer realm="{realm}/token""#))
    });
    let chart = chart(format!("{}/passed-on", registry.url().replace("https", "oci")));
    assert_fails(pull(&chart, &login()), reason::AUTHENTICATION_FAILED, "not the registry's own token service");
    assert!(other.requests().is_empty());

    let docker = format!(r#"{{"auths": {{"{}": {{}}}}}}"#, other.url());
    let naming_it = trusting(&[("username", "ci"), ("password", "s3cret"), (".dockerconfigjson", &docker)]);
    assert_fails(pull(&chart, &naming_it), reason::AUTHENTICATION_FAILED, "refused");
    assert_eq!(other.requests().len(), 1);
}
