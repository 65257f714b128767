//! What hosted registries do and the local one does not, from stand-ins.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use ksync_api::reason;
use ksync_source::{Charts, Registry, RegistryAddress, SecretEntries};
use ksync_testkit::servers::{Reply, WebServer};

use crate::https::trusting;
use crate::{assert_fails, secret};

fn tags(server: &WebServer, secret: &SecretEntries) -> ksync_source::Result<Vec<String>> {
    let address = RegistryAddress::parse(&format!("{}/api", server.url().replace("https", "oci")), false, "url")?;
    Registry::open(&address, secret, &Default::default(), "secretRef")?.tags()
}

#[test]
fn tags_are_read_from_every_page_with_a_bearer_token_or_a_refresh_token() {
    let server = WebServer::https(|request| match (&*request.target, request.header("authorization")) {
        ("/token", _) if String::from_utf8_lossy(request.body()).contains("refresh_token=refresh") => {
            Reply::ok(r#"{"access_token": "t0ken"}"#)
        }
        ("/v2/api/tags/list?last=a", Some("Bearer t0ken")) => Reply::ok(r#"{"tags": ["b"]}"#),
        (_, Some("Bearer t0ken")) => {
            Reply::ok(r#"{"tags": ["a"]}"#).with_header("Link", r#"</v2/api/tags/list?last=a>; rel="next""#)
        }
        _ => Reply::status(401).with_header(
            "WWW-Authenticate",
            &format!(r#"Bearer realm="https://{}/token""#, request.header("host").unwrap()),
        ),
    });
    let docker = format!(r#"{{"auths": {{"{}": {{"identitytoken": "refresh"}}}}}}"#, server.url());
    for login in [("bearerToken", "t0ken"), (".dockerconfigjson", &docker)] {
        assert_eq!(tags(&server, &trusting(&[login])).unwrap(), ["a", "b"]);
    }
}

#[test]
fn a_server_that_asks_for_a_pause_gets_no_request_until_then() {
    let server = WebServer::https(|_| Reply::status(429).with_header("Retry-After", "3000"));
    for _ in 0..3 {
        assert_fails(tags(&server, &trusting(&[("bearerToken", "limited")])), reason::FETCH_FAILED, &server.url());
    }
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn a_self_signed_certificate_that_is_an_authority_works_once_it_is_trusted() {
    let folder = tempfile::tempdir().unwrap();
    let openssl = |args: &str| {
        let mut command = Command::new("openssl");
        command.args(args.split(' ')).current_dir(folder.path()).stdout(Stdio::piped()).stderr(Stdio::null());
        ksync_testkit::die_with_this_thread(&mut command);
        command.spawn().unwrap()
    };
    let request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem";
    assert!(openssl(request).wait().unwrap().success());
    std::fs::write(
        folder.path().join("index.yaml"),
        "HTTP/1.0 200 OK\r\nContent-Length: 29\r\n\r\n{apiVersion: v1, entries: {}}",
    )
    .unwrap();
    let mut server = openssl("s_server -accept 127.0.0.1:0 -cert cert.pem -key key.pem -HTTP");
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let url = lines.find_map(|line| Some(format!("https://{}", line.ok()?.strip_prefix("ACCEPT ")?))).unwrap();
    let (charts, certificate) =
        (Charts::new(folder.path()), std::fs::read_to_string(folder.path().join("cert.pem")).unwrap());
    charts.check(&url, &secret(&[("ca.crt", &certificate)])).unwrap();
    assert_fails(charts.check(&url, &trusting(&[])), reason::FETCH_FAILED, "ca.crt");
    server.kill().unwrap();
    server.wait().unwrap();
}
