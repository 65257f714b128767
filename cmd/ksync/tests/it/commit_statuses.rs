//! What a commit shows at its git host: a real Gitea, and stand-ins for GitHub and GitLab.

use std::sync::Mutex;

use ksync_testkit::servers::{Gitea, Reply, WebServer};

use crate::sources_git::store_secret;
use crate::support::*;

const FLAGS: &str = "--console-url https://ksync.example.com --webhook-bind-address 127.0.0.1:0";

fn web(secret: Option<&str>) -> String {
    deployment_with("web", json!({}), json!({"envFrom": secret.map(|name| json!([{"secretRef": {"name": name}}]))}))
}

#[test]
fn gitea_announces_a_push_and_shows_what_came_of_it_and_the_blamed_commit_gets_one_comment() {
    let (gitea, f) = (Gitea::start(), Fixture::with_flags("statuses", FLAGS));
    let owner = gitea.user("owner");
    owner.call("POST", "user/repos", json!({"name": "shop"}));
    let push = |branch: &str, manifest: &str| {
        let commit = f.commit("Change", &[("web/app.yaml", manifest)]);
        f.git.git(["push", &owner.push_url("shop"), &format!("HEAD:refs/heads/{branch}")]);
        commit
    };
    let wait_status = |commit: &str, state: &str, text: &str| {
        f.wait(&format!("the commit is {state} with {text}"), || {
            let status =
                owner.call("GET", &format!("repos/owner/shop/commits/{commit}/status"), Value::Null)["statuses"][0]
                    .clone();
            let fits =
                status["status"] == state && status["description"].as_str().is_some_and(|own| own.contains(text));
            if fits { Ok(status) } else { Err(status.to_string()) }
        })
    };
    let first = push("main", &web(None));
    store_secret(&f, "gitea", keys::GIT_CREDENTIALS, json!({"token": owner.token}));
    let secret = json!({"secretRef": {"name": "gitea"}});
    let hook = json!({"url": format!("http://{}/hooks/{}/repo", f.address_of("/hooks"), f.ns), "content_type": "json", "secret": owner.token});
    owner.call(
        "POST",
        "repos/owner/shop/hooks",
        json!({"type": "gitea", "active": true, "events": ["push"], "config": hook}),
    );
    let git = json!({"url": format!("{}/owner/shop.git", gitea.url())});
    // Only the webhook can tell of the later commits.
    let spec = json!({"git": git, "pollInterval": "1h", "webhook": secret, "commitStatus": merged(json!({"provider": "gitea"}), secret.clone())});
    f.ns.patch("repository/repo", &json!({"spec": spec}));
    f.app("web", json!({}));
    let waiting = wait_status(&first, "pending", "AwaitingApproval");
    assert_eq!(waiting["context"], format!("ksync/{}/web", f.ns));
    assert_eq!(waiting["target_url"], format!("https://ksync.example.com/apps/{}/web", f.ns));
    f.edit_app("web", automatic());
    wait_status(&first, "success", "Healthy");

    push("password", &web(Some("db")));
    owner.call(
        "POST",
        "repos/owner/shop/pulls",
        json!({"title": "Read the password", "head": "password", "base": "main"}),
    );
    owner.call("POST", "repos/owner/shop/pulls/1/merge", json!({"Do": "merge"}));
    let broken =
        owner.call("GET", "repos/owner/shop/pulls/1", Value::Null)["merge_commit_sha"].as_str().unwrap().to_owned();
    wait_status(&broken, "failure", "Secret/db");
    let comments = || owner.call("GET", "repos/owner/shop/issues/1/comments", Value::Null).as_array().unwrap().clone();
    let comment = f.wait("there is a comment", || comments().pop().ok_or_else(String::new));
    for text in ["MissingSecret", "Deployment/web", "Secret/db", "web/app.yaml:"] {
        assert_contains(comment["body"].as_str().unwrap(), text);
    }

    f.restart_with_empty_cache(FLAGS);
    f.ksync("refresh web");
    f.ns.apply(&crate::support::secret("db", "password"));
    wait_status(&broken, "success", "Healthy");
    assert_eq!(comments().len(), 1);
}

#[test]
fn github_and_gitlab_get_their_own_requests_and_a_rate_limit_is_waited_out() {
    let f = Fixture::with_flags("statuses-hosted", FLAGS);
    let commit = f.commit("Read the password", &[("web/app.yaml", &web(Some("db")))]);
    f.app("web", automatic());
    f.wait_app("web", "is Degraded", |status| status.state == HealthState::Degraded);
    store_secret(&f, "host", keys::GIT_CREDENTIALS, json!({"token": "the-token", "ca.crt": WebServer::authority()}));

    for (provider, api, commits, [context, state, text]) in [
        ("github", "/api/v3/repos/", "commits", ["context", "failure", "body"]),
        ("gitlab", "/api/v4/projects/", "repository/commits", ["name", "failed", "note"]),
    ] {
        let closed_until = Mutex::new(None);
        let host = WebServer::https(move |request| {
            let now = jiff::Timestamp::now().as_second();
            let until = *closed_until.lock().unwrap().get_or_insert(now + 3);
            match (provider, &*request.method) {
                ("github", _) if now < until => Reply::status(403)
                    .with_header("X-RateLimit-Remaining", "0")
                    .with_header("X-RateLimit-Reset", &until.to_string()),
                _ if now < until => Reply::status(429).with_header("Retry-After", &(until - now).to_string()),
                (_, "POST") => Reply { status: 201, ..Reply::ok("{}") },
                _ => Reply::ok("[]"),
            }
        });
        let settings = json!({"provider": provider, "secretRef": {"name": "host"}, "apiURL": host.url()});
        f.ns.patch("repository/repo", &json!({"spec": {"commitStatus": settings}}));
        let posts = || Vec::from_iter(host.requests().into_iter().filter(|request| request.method == "POST"));
        let [status, comment] =
            f.wait("a status and a comment have come", || <[_; 2]>::try_from(posts()).map_err(|_| provider.to_owned()));
        assert!(
            status.target.starts_with(api) && status.target.ends_with(&format!("/statuses/{commit}")),
            "{}",
            status.target
        );
        assert!(comment.target.ends_with(&format!("/{commits}/{commit}/comments")), "{}", comment.target);
        assert_eq!(status.header("authorization"), Some("Bearer the-token"));
        let [status, comment] =
            [status, comment].map(|request| serde_json::from_slice::<Value>(request.body()).unwrap());
        assert_eq!([&status[context], &status["state"]], [&format!("ksync/{}/web", f.ns), state]);
        assert_contains(comment[text].as_str().unwrap(), "web/app.yaml:");
        assert_eq!(host.requests().len(), 5, "one refusal, two reads and two writes");
    }
}

#[test]
fn a_comment_that_the_token_may_not_write_holds_up_no_other_status() {
    let f = Fixture::new("statuses-refused");
    let host = WebServer::http(|request| match &*request.method {
        "POST" if request.target.ends_with("/comments") => Reply::status(403),
        _ => Reply::ok("[]"),
    });
    store_secret(&f, "host", keys::GIT_CREDENTIALS, json!({"token": "the-token"}));
    let settings = json!({"provider": "github", "secretRef": {"name": "host"}, "apiURL": host.url()});
    f.ns.patch("repository/repo", &json!({"spec": {"commitStatus": settings}}));
    f.commit("Read the password", &[("broken/app.yaml", &web(Some("db"))), ("fine/a.yaml", &config_map("a", "1"))]);
    f.app("broken", automatic());
    f.wait_event("repo", reason::COMMIT_STATUS_FAILED);
    f.app("fine", automatic());
    f.wait("the other is reported as Healthy", || {
        let sent =
            host.requests().into_iter().filter_map(|request| serde_json::from_slice::<Value>(request.body()).ok());
        sent.into_iter().find(|status| status["state"] == "success").ok_or_else(String::new)
    });
}
