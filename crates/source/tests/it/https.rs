//! Git's HTTP backend behind TLS and a login.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use ksync_api::reason;
use ksync_source::SecretEntries;
use ksync_testkit::GitRepo;
use ksync_testkit::servers::{Proxy, Reply, WebServer};

use crate::{anonymous, assert_fails, fetch_head, repository};

pub(crate) fn basic(login: &str) -> String {
    format!("Basic {}", BASE64.encode(login))
}

pub(crate) fn trusting(entries: &[(&str, &str)]) -> SecretEntries {
    crate::secret(&[entries, &[("ca.crt", WebServer::authority())]].concat())
}

fn guarded(git: &GitRepo, header: Option<String>) -> WebServer {
    let backend = git.url();
    WebServer::https(move |request| match request.header("authorization") == header.as_deref() {
        true => request.forward_to(&backend),
        false => Reply::status(401),
    })
}

fn redirecting_to(origin: String) -> WebServer {
    WebServer::https(move |request| Reply::status(302).with_header("Location", &format!("{origin}{}", request.target)))
}

fn url(server: &WebServer) -> String {
    format!("{}/repo.git", server.url())
}

#[test]
fn a_password_a_token_or_a_bearer_token_logs_in() {
    let (git, commit) = repository();
    for (entries, header) in [
        (&[("username", "ci"), ("password", "p@ss:wörd\n")][..], basic("ci:p@ss:wörd")),
        (&[("token", "t0ken")], basic("x-access-token:t0ken")),
        (&[("bearerToken", "t0ken")], "Bearer t0ken".to_owned()),
    ] {
        assert_eq!(fetch_head(&url(&guarded(&git, Some(header))), &trusting(entries)).unwrap(), commit);
    }
}

#[test]
fn wrong_or_missing_credentials_are_named_without_being_shown() {
    let (git, _) = repository();
    let server = guarded(&git, Some(basic("ci:right")));
    let wrong = fetch_head(&url(&server), &trusting(&[("token", "wrong-token")]));
    let message = assert_fails(wrong, reason::AUTHENTICATION_FAILED, "refused the credentials");
    assert!(!message.contains("wrong-token") && message.contains("Bitbucket wants x-token-auth"), "{message}");
    let named = fetch_head(&url(&server), &trusting(&[("username", "ci"), ("token", "wrong-token")]));
    assert!(!assert_fails(named, reason::AUTHENTICATION_FAILED, "refused the credentials").contains("Bitbucket"));
    assert_fails(fetch_head(&url(&server), &trusting(&[])), reason::AUTHENTICATION_FAILED, "spec.git.auth");
}

#[test]
fn an_authority_holds_only_for_the_repository_that_names_it() {
    let (git, commit) = repository();
    let server = guarded(&git, None);
    assert_eq!(fetch_head(&url(&server), &trusting(&[])).unwrap(), commit);
    assert_fails(fetch_head(&url(&server), &anonymous()), reason::FETCH_FAILED, "ca.crt");
    assert_fails(fetch_head(&url(&server), &crate::secret(&[("ca.crt", "x")])), reason::INVALID_CREDENTIALS, "PEM");
}

#[test]
fn credentials_are_never_sent_unencrypted() {
    let (git, _) = repository();
    assert_fails(fetch_head(&git.url(), &trusting(&[("token", "t0ken")])), reason::INVALID_URL, "unencrypted");
    let downgrade = redirecting_to(git.url().replace("/repo.git", ""));
    assert_fails(fetch_head(&url(&downgrade), &trusting(&[("token", "t0ken")])), reason::FETCH_FAILED, "not https");
    assert_eq!(git.fetches(), 0);
}

#[test]
fn a_redirect_to_another_server_is_followed_without_the_credentials() {
    let (git, commit) = repository();
    let secret = trusting(&[("token", "t0ken")]);
    let open = guarded(&git, None);
    assert_eq!(fetch_head(&url(&redirecting_to(open.url())), &secret).unwrap(), commit);

    let closed = guarded(&git, Some(basic("x-access-token:t0ken")));
    assert_fails(
        fetch_head(&url(&redirecting_to(closed.url())), &secret),
        reason::AUTHENTICATION_FAILED,
        &url(&closed),
    );
    assert!(open.requests().iter().chain(&closed.requests()).all(|request| request.header("authorization").is_none()));
}

#[test]
fn a_renamed_repository_is_followed_with_the_credentials() {
    let (git, commit) = repository();
    let backend = git.url();
    let server = WebServer::https(move |request| match request.target.strip_prefix("/old") {
        Some(rest) => Reply::status(301).with_header("Location", &format!("/repo.git{rest}")),
        None if request.header("authorization").is_some() => request.forward_to(&backend),
        None => Reply::status(401),
    });
    assert_eq!(fetch_head(&format!("{}/old", server.url()), &trusting(&[("token", "t0ken")])).unwrap(), commit);
}

#[test]
fn the_secrets_proxy_carries_the_fetch() {
    let ((git, commit), proxy) = (repository(), Proxy::start());
    let secret = trusting(&[("proxy", &format!("http://me:pass@{}", proxy.address()))]);
    assert_eq!(fetch_head(&url(&guarded(&git, None)), &secret).unwrap(), commit);
    assert_eq!(proxy.requests()[0].header("proxy-authorization"), Some(&*basic("me:pass")));
}

#[test]
fn a_certificate_for_another_name_is_explained_with_the_repositorys_address() {
    let server = WebServer::https(|_| Reply::status(404));
    let address = url(&server).replace("127.0.0.1", "localhost");
    let expected = format!("cannot fetch {address}: its certificate is not valid for its name");
    assert_fails(fetch_head(&address, &trusting(&[])), reason::FETCH_FAILED, &expected);
}

/// GitHub cannot run here, so a stand-in checks the App's signature with OpenSSL and gives the token.
#[test]
fn a_github_app_exchanges_its_key_for_a_token_once() {
    let ((git, commit), folder) = (repository(), tempfile::tempdir().unwrap());
    let (backend, path) = (git.url(), folder.path().to_owned());
    let openssl = move |args: &str| {
        std::process::Command::new("openssl")
            .args(args.split(' '))
            .current_dir(&path)
            .output()
            .unwrap()
            .status
            .success()
    };
    assert!(openssl("genrsa -traditional -out key.pem 2048"));
    let (key, path) = (std::fs::read_to_string(folder.path().join("key.pem")).unwrap(), folder.path().to_owned());
    let server = WebServer::https(move |request| {
        let login = request.header("authorization").unwrap_or_default();
        if request.target != "/api/v3/app/installations/7/access_tokens" {
            return if login == basic("x-access-token:t0ken") {
                request.forward_to(&backend)
            } else {
                Reply::status(401)
            };
        }
        let (message, signature) = login.trim_start_matches("Bearer ").rsplit_once('.').unwrap();
        let decode = |text: &str| base64::prelude::BASE64_URL_SAFE_NO_PAD.decode(text).unwrap();
        std::fs::write(path.join("message"), message).unwrap();
        std::fs::write(path.join("signature"), decode(signature)).unwrap();
        let is_app = String::from_utf8(decode(message.split_once('.').unwrap().1)).unwrap().contains(r#""iss":"42""#);
        match is_app && openssl("dgst -sha256 -prverify key.pem -signature signature message") {
            true => Reply::ok(r#"{"token": "t0ken"}"#),
            false => Reply::status(401),
        }
    });
    let app = |id| trusting(&[("githubAppID", id), ("githubAppInstallationID", "7\n"), ("githubAppPrivateKey", &key)]);
    for _ in 0..2 {
        assert_eq!(fetch_head(&url(&server), &app("42")).unwrap(), commit);
    }
    assert_eq!(server.requests().iter().filter(|request| request.target.ends_with("access_tokens")).count(), 1);
    assert_fails(fetch_head(&url(&server), &app("43")), reason::AUTHENTICATION_FAILED, "githubAppID");
}
