//! Push webhooks.

use std::io::{Read, Write};
use std::net::TcpStream;

use hmac::{Hmac, KeyInit, Mac};

use crate::sources_git::store_secret;
use crate::support::*;

const FLAGS: &str = "--webhook-bind-address 127.0.0.1:0 --metrics-bind-address 127.0.0.1:0";
const TOKEN: &str = "known-to-both";
const BODY: &str = r#"{"ref": "refs/heads/main"}"#;

/// In hex.
pub(crate) fn signature(key: &str, body: &[u8]) -> String {
    hex::encode(
        Hmac::<sha2::Sha256>::new_from_slice(key.as_bytes()).unwrap().chain_update(body).finalize().into_bytes(),
    )
}

fn github(token: &str) -> String {
    format!("X-GitHub-Event: push\r\nX-Hub-Signature-256: sha256={}", signature(token, BODY.as_bytes()))
}

struct Sender {
    address: String,
    namespace: String,
}

impl Sender {
    fn to(f: &Fixture, log: impl Fn() -> String) -> Self {
        let address = eventually("pushes are taken", || {
            let log = log();
            let rest = log.split_once("serving /hooks on http://").and_then(|(_, rest)| rest.split_once('\n'));
            rest.map(|(address, _)| address.to_owned()).ok_or_else(|| log.clone())
        });
        Self { address, namespace: f.ns.to_string() }
    }

    /// The status and the body of the answer. `rest` is the last headers and the body.
    fn send(&self, method: &str, repository: &str, rest: &str) -> (u16, String) {
        let (mut stream, mut answer) = (TcpStream::connect(&self.address).unwrap(), String::new());
        let request = format!("{method} /hooks/{}/{repository} HTTP/1.1\r\nHost: ksync\r\n{rest}", self.namespace);
        stream.write_all(request.as_bytes()).unwrap();
        // After a refusal, the connection may be reset over what was left unread.
        let _ = stream.read_to_string(&mut answer);
        (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.to_owned())
    }

    fn post(&self, repository: &str, headers: &str) -> (u16, String) {
        self.send("POST", repository, &format!("{headers}\r\nContent-Length: {}\r\n\r\n{BODY}", BODY.len()))
    }
}

/// Its Repository is polled so rarely that only a push can have it fetched.
fn fixture(name: &str) -> Fixture<'static> {
    let f = Fixture::without_controller(name);
    store_secret(&f, "hook", keys::GIT_CREDENTIALS, json!({"token": format!("{TOKEN}\n")}));
    f.ns.patch("repository/repo", &json!({"spec": {"pollInterval": "1h", "webhook": {"secretRef": {"name": "hook"}}}}));
    f
}

fn start(f: &Fixture, flags: &str) -> Sender {
    f.restart_controller(flags);
    f.wait_repository("repo", "is fetched", |status| status.observed_revision.is_some());
    Sender::to(f, || f.controller_log())
}

#[test]
fn a_push_from_each_kind_of_sender_starts_a_fetch_and_costs_the_leader_no_write() {
    let f = fixture("push");
    let (sender, hex, mut audit) = (start(&f, FLAGS), signature(TOKEN, BODY.as_bytes()), f.writes());
    for headers in [
        github(TOKEN),
        format!("X-Gitlab-Event: Push Hook\r\nX-Gitlab-Token: {TOKEN}"),
        format!("X-Gitea-Event: push\r\nX-Gitea-Signature: {hex}"),
        format!("X-Signature: sha256={hex}"),
    ] {
        let commit = f.commit("Change", &[("a", &headers)]);
        assert_eq!(sender.post("repo", &headers).0, 202, "{headers}");
        f.wait_fetched(&commit);
    }
    assert_eq!(sender.post("repo", &github(TOKEN).replace("push", "ping")).0, 200);

    let wait_for_answer = |what: &str, wanted| {
        f.wait(what, || match sender.post("repo", &github(TOKEN)) {
            (status, _) if status == wanted => Ok(()),
            other => Err(format!("{other:?}")),
        });
    };
    // Beyond the limit, the last push is still fetched.
    let commit = f.wait("a push is over the limit", || {
        wait_for_answer("the limit is reached", 429);
        let commit = f.commit("Change", &[("a", &jiff::Timestamp::now().to_string())]);
        Some(commit).filter(|_| sender.post("repo", &github(TOKEN)).0 == 429).ok_or_else(String::new)
    });
    f.wait_fetched(&commit);
    wait_for_answer("the limit is reached again", 429);
    wait_for_answer("a sender that tries again is accepted", 202);
    let writes = audit.read();
    assert!(writes.iter().all(|write| write.subresource == "status" || write.resource == "events"), "{writes:?}");
}

#[test]
fn callers_without_the_token_learn_nothing_and_hold_up_no_push() {
    let f = fixture("push-refused");
    f.repository("plain", json!({"pollInterval": "1h"}));
    let sender = start(&f, FLAGS);
    f.wait_repository("plain", "is fetched", |status| status.observed_revision.is_some());
    let refusal = sender.post("repo", &github("wrong"));
    assert_eq!(refusal.0, 401);
    let (mut audit, fetches) = (f.writes(), f.git.fetches());
    for round in 0..9 {
        let unknown = format!("absent-{round}");
        for (name, token) in [("repo", "wrong"), ("repo", ""), ("plain", TOKEN), ("plain", "none"), (&unknown, "none")]
        {
            assert_eq!(sender.post(name, &github(token)), refusal);
        }
    }
    assert_eq!(
        (sender.post("repo", "X-Gitlab-Token:"), sender.post("repo", "Accept: */*")),
        (refusal.clone(), refusal)
    );
    let requests = audit.requests();
    assert!(requests.len() < 20 && requests.iter().all(|request| !request.name.contains("absent")), "{requests:?}");
    assert_eq!(f.git.fetches(), fetches);

    let size = (1 << 20) + 1;
    assert_eq!(sender.send("POST", "repo", &format!("Content-Length: {size}\r\n\r\n")).0, 413);
    let chunked = format!("Transfer-Encoding: chunked\r\n\r\n{size:x}\r\n{}", "a".repeat(size));
    assert_eq!(sender.send("POST", "repo", &chunked).0, 413);
    assert_eq!([sender.send("GET", "repo", "\r\n").0, sender.post("repo/more", &github(TOKEN)).0], [405, 404]);
    f.wait_served("/metrics", "ksync_webhook_requests_total{result=\"unauthorized\"} 48\n");
    let is_limited =
        |caller: usize| (0..100).any(|_| sender.post(["repo", "absent"][caller % 2], &github("wrong")).0 == 429);
    std::thread::scope(|scope| {
        let callers = [0, 1, 2, 3].map(|caller| scope.spawn(move || is_limited(caller)));
        assert_eq!(callers.map(|caller| caller.join().unwrap()), [true; 4]);
    });

    // More idle connections than the server keeps.
    let mut idle: Vec<_> = (0..300).map(|_| TcpStream::connect(&sender.address).unwrap()).collect();
    let commit = f.commit("Change", &[("a", "1")]);
    assert_eq!(sender.post("repo", &github(TOKEN)).0, 202);
    f.wait_fetched(&commit);
    let newest = idle.last_mut().unwrap();
    newest.set_nonblocking(true).unwrap();
    f.wait("an idle connection is closed", || newest.read(&mut [0]).map_err(|error| error.to_string()));
}

#[test]
fn a_push_that_reaches_the_standby_starts_a_fetch() {
    let f = fixture("push-standby");
    let flags = format!("{FLAGS} --leader-elect -n {}", f.ns);
    start(&f, &flags);
    let standby = f.another_controller(&flags);
    let sender = Sender::to(&f, || standby.log());
    let commit = f.commit("Change", &[("a", "1")]);
    assert_eq!([sender.post("repo", &github("wrong")).0, sender.post("repo", &github(TOKEN)).0], [401, 202]);
    f.wait_fetched(&commit);
    assert!(!standby.log().contains("has started"));
}

#[test]
fn a_secret_counts_only_once_its_label_opts_in_and_the_status_says_so() {
    let f = fixture("push-label");
    let set_label =
        |value: &str| f.ns.patch("secret/hook", &json!({"metadata": {"labels": {keys::GIT_CREDENTIALS: value}}}));
    set_label("false");
    f.restart_controller("");
    assert_contains(&f.wait_event("repo", reason::PUSHES_REFUSED), "--webhook-bind-address");
    let sender = start(&f, FLAGS);
    f.wait_repository("repo", "asks for the label", |status| {
        Condition::find(&status.conditions, Condition::WEBHOOK_READY)
            .is_some_and(|why| why.message.contains("kubectl label"))
    });
    let commit = f.commit("Change", &[("a", "1")]);
    assert_eq!(sender.post("repo", &github(TOKEN)).0, 401);

    set_label("true");
    f.wait("the token counts", || (sender.post("repo", &github(TOKEN)).0 == 202).then_some(()).ok_or_else(String::new));
    f.wait_fetched(&commit);
    f.wait_repository("repo", "is only Ready", |status| status.conditions.len() == 1);
}
