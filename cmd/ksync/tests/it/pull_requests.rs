//! Preview environments. Gitea is the real server. GitHub and GitLab cannot run here, and have stand-ins.

use std::sync::{Arc, Mutex};

use ksync_testkit::servers::{Gitea, Reply, WebServer};

use crate::application_sets::{create_set, edit_set, wait_members, wait_set};
use crate::sources_git::store_secret;
use crate::support::*;

fn previews(f: &Fixture, token: &str, host: &str, fields: Value) -> Value {
    store_secret(f, "host", keys::GIT_CREDENTIALS, json!({"token": token}));
    let fields = merged(fields, json!({"tokenRef": {"secretName": "host", "key": "token"}}));
    let source =
        json!({"path": "web", "revision": "{{head_sha}}", "render": {"kustomize": {"nameSuffix": "-{{number}}"}}});
    json!({
        "generators": [{"pullRequest": {host: fields, "requeueAfterSeconds": 1}}],
        "template": {"metadata": {"name": "pr-{{number}}-{{branch_slug}}"}, "spec": {"source": source, "deletionPolicy": "DeleteManagedResources"}},
    })
}

#[test]
fn a_preview_comes_and_goes_with_its_pull_request_and_a_fork_gets_none() {
    let (gitea, f) = (Gitea::start(), Fixture::new("previews"));
    let [owner, stranger] = ["owner", "stranger"].map(|name| gitea.user(name));
    owner.call("POST", "user/repos", json!({"name": "shop"}));
    let push = |user: &ksync_testkit::servers::GiteaUser, branch: &str, value: &str| {
        let commit = f.commit("Change", &[("web/app.yaml", &config_map("page", value))]);
        f.git.git(["push", &user.push_url("shop"), &format!("HEAD:refs/heads/{branch}")]);
        commit
    };
    push(&owner, "main", "released");
    f.ns.patch("repository/repo", &json!({"spec": {"git": {"url": format!("{}/owner/shop.git", gitea.url())}}}));
    stranger.call("POST", "repos/owner/shop/forks", json!({}));
    push(&stranger, "attack", "from a fork");
    stranger.call(
        "POST",
        "repos/owner/shop/pulls",
        json!({"title": "Trust me", "head": "stranger:attack", "base": "main"}),
    );
    push(&owner, "New_Login", "draft");
    owner.call("POST", "repos/owner/shop/pulls", json!({"title": "Login", "head": "New_Login", "base": "main"}));

    create_set(&f, previews(&f, &owner.token, "gitea", json!({"api": gitea.url(), "owner": "owner", "repo": "shop"})));
    f.wait_value("page-2", "draft");
    wait_members(&f, &["pr-2-new-login"]);
    push(&owner, "New_Login", "reviewed");
    f.wait_value("page-2", "reviewed");

    owner.call("PATCH", "repos/owner/shop/pulls/2", json!({"state": "closed"}));
    wait_members(&f, &[]);
    f.wait_gone("configmap/page-2");
}

#[test]
fn a_preview_stays_unless_github_or_gitlab_says_that_its_request_is_closed() {
    let f = Fixture::new("hosts");
    let head = f.commit("Add", &[("web/app.yaml", &config_map("page", "1"))]);
    let github = |number: u64, from: u64| json!({"number": number, "labels": [{"name": "preview"}], "head": {"ref": "hub", "sha": head, "repo": {"id": from}}, "base": {"ref": "main", "repo": {"id": 1}}});
    let gitlab = |number: u64, from: u64| json!({"iid": number, "labels": ["preview"], "source_branch": "lab", "sha": head, "source_project_id": from, "target_project_id": 1});
    let hosts = [
        (
            "github",
            "/api/v3/repos/acme/shop/pulls",
            json!({"owner": "acme", "repo": "shop"}),
            [github(7, 1), github(8, 2)],
            "pr-7-hub",
        ),
        (
            "gitlab",
            "/api/v4/projects/acme%2Fshop/merge_requests",
            json!({"project": "acme/shop"}),
            [gitlab(7, 1), gitlab(8, 2)],
            "pr-7-lab",
        ),
    ];
    for (host, path, fields, open, name) in hosts {
        let answers = Arc::new(Mutex::new((200, json!(open), "open")));
        let shared = answers.clone();
        let server = WebServer::http(move |request| {
            let (status, open, state) = shared.lock().unwrap().clone();
            match request.target.strip_prefix(path).filter(|_| request.header("authorization") == Some("Bearer t0ken"))
            {
                Some("/7") => Reply::ok(json!({"state": state}).to_string()),
                Some(query) if query.ends_with("&page=1") => Reply { status, ..Reply::ok(open.to_string()) },
                Some(_) => Reply::ok("[]"),
                None => Reply::status(404),
            }
        });
        let spec = previews(&f, "t0ken", host, merged(fields, json!({"api": server.url(), "labels": ["preview"]})));
        if host == "github" {
            create_set(&f, spec)
        } else {
            edit_set(&f, spec)
        }
        wait_members(&f, &[name]);

        *answers.lock().unwrap() = (200, json!([]), "open");
        wait_set(&f, Condition::READY, reason::AWAITING_APPROVAL);
        answers.lock().unwrap().0 = 500;
        wait_set(&f, Condition::READY, reason::FETCH_FAILED);
        wait_members(&f, &[name]);
        answers.lock().unwrap().2 = "closed";
        wait_members(&f, &[]);
    }
}
