//! The list of allowed hosts, wherever a connection can be led. Every server here is on loopback, told apart by its port.

use ksync_api::{Chart, reason};
use ksync_source::{AllowedHosts, Charts, SecretEntries};
use ksync_testkit::servers::{Proxy, Reply, SshKey, SshServer, WebServer};

use crate::https::trusting;
use crate::{assert_fails, mirror, repository};

const UNLISTED: &str = "is not among the controller's --allowed-hosts";

fn host_of(server: &WebServer) -> String {
    server.url().replace("https://", "")
}

fn only(server: &WebServer) -> AllowedHosts {
    host_of(server).parse().unwrap()
}

fn fetch(url: &str, hosts: AllowedHosts, secret: &SecretEntries) -> ksync_source::Result<bool> {
    let (mirror, _cache) = mirror(url);
    mirror.restricted_to(hosts).fetch(secret)
}

#[test]
fn a_git_remote_its_redirect_and_its_proxy_must_be_listed() {
    let (git, _) = repository();
    let (backend, proxy) = (git.url(), Proxy::start());
    let real = WebServer::https(move |request| request.forward_to(&backend));
    let origin = real.url();
    let moved = WebServer::https(move |request| {
        Reply::status(302).with_header("Location", &format!("{origin}{}", request.target))
    });
    let url = |server: &WebServer| format!("{}/repo.git", server.url());
    for address in [url(&real), url(&moved), git.url(), url(&real).replace("https", "git")] {
        assert_fails(fetch(&address, only(&moved), &trusting(&[])), reason::HOST_NOT_ALLOWED, UNLISTED);
    }
    let proxied = trusting(&[("proxy", &format!("http://{}", proxy.address()))]);
    for address in [url(&real), url(&real).replace("https", "git")] {
        assert_fails(fetch(&address, only(&real), &proxied), reason::HOST_NOT_ALLOWED, "the proxy in Secret login");
    }
    assert_eq!((real.requests().len(), git.fetches(), proxy.requests().len(), moved.requests().len()), (0, 0, 0, 1));
    let both = format!("{},{}", host_of(&moved), host_of(&real)).parse().unwrap();
    assert!(fetch(&url(&moved), both, &trusting(&[])).unwrap());
}

#[test]
fn an_ssh_remote_must_be_listed() {
    let ((git, _), key) = (repository(), SshKey::new("ed25519", ""));
    let server = SshServer::start(&[&key]);
    let secret = crate::secret(&[("sshPrivateKey", &key.private()), ("known_hosts", &server.known_host("ed25519"))]);
    let fetch = |hosts: &str| fetch(&server.url(git.path()), hosts.parse().unwrap(), &secret);
    assert_fails(fetch("git.example.com"), reason::HOST_NOT_ALLOWED, UNLISTED);
    assert!(fetch("127.0.0.0/8").unwrap());
}

#[test]
fn a_chart_repository_its_archives_and_its_token_service_must_be_listed() {
    let (elsewhere, cache) = (WebServer::https(|_| Reply::status(500)), tempfile::tempdir().unwrap());
    let origin = elsewhere.url();
    let listed = WebServer::https(move |request| match &*request.target {
        "/index.yaml" => Reply::ok(format!("entries: {{web: [{{version: 1.0.0, urls: ['{origin}/web.tgz']}}]}}")),
        "/moved/index.yaml" => Reply::status(302).with_header("Location", &origin),
        _ => Reply::status(401).with_header("WWW-Authenticate", &format!(r#"Bearer realm="{origin}/token""#)),
    });
    let charts = Charts::new(cache.path()).restricted_to(only(&listed));
    let oci = |server| format!("oci://{}", host_of(server));
    for repository in [elsewhere.url(), oci(&elsewhere), listed.url(), format!("{}/moved", listed.url()), oci(&listed)]
    {
        let chart = Chart { repository, name: "web".into(), version: "1.0.0".into(), ..Chart::default() };
        let message = assert_fails(charts.pull("team", &chart, &trusting(&[])), reason::HOST_NOT_ALLOWED, UNLISTED);
        assert!(message.contains(&elsewhere.url()), "{message}");
    }
    assert_eq!((listed.requests().len(), elsewhere.requests().len()), (3, 0));
}
