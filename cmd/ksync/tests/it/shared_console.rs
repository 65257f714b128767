//! The console that a team shares: sign-in with a real Gitea or a token, and each person's own rights.

use std::net::TcpListener;

use ksync_testkit::Browser;
use ksync_testkit::servers::Gitea;
use tempfile::TempDir;

use crate::console_actions::field;
use crate::console_pages::look;
use crate::installing::MANIFESTS;
use crate::support::*;

const ADA: &str = "oidc:ada@example.com";
const BOB: &str = "oidc:bob@example.com";

/// A console's files, and an account for it that has no rights.
struct Site(TempDir);

impl Site {
    fn new(f: &Fixture) -> Self {
        f.cluster.apply(&std::fs::read_to_string(format!("{MANIFESTS}/roles.yaml")).unwrap());
        let (site, admin) =
            (Self(tempfile::tempdir().unwrap()), std::fs::read_to_string(f.cluster.kubeconfig()).unwrap());
        let mut kubeconfig: Value = serde_saphyr::from_str(&admin).unwrap();
        kubeconfig["users"][0]["user"] = json!({"token": account_token(f, "console")});
        site.write("kubeconfig", &kubeconfig.to_string());
        site.write("key", "0123456789abcdef0123456789abcdef\n");
        site
    }

    fn write(&self, name: &str, content: &str) {
        std::fs::write(self.0.path().join(name), content).unwrap();
    }

    fn console(&self, flags: &str) -> Console {
        let mut command = ksync_command(&format!("console {flags}"));
        command.current_dir(&self.0).env("KUBECONFIG", "kubeconfig");
        Console::start(command)
    }
}

fn account_token(f: &Fixture, account: &str) -> String {
    f.account(account);
    f.kubectl(&format!("create token {account}")).ok().stdout.trim().to_owned()
}

fn sign_in(console: &Console, user: &str, path: &str) -> Browser {
    let mut browser = Browser::start();
    browser.open(&format!("{}{path}", console.link));
    browser.activate("a", "Sign in with your account");
    browser.fill("#user_name", user);
    browser.fill("#password", Gitea::PASSWORD);
    browser.activate("form button", "Sign In");
    browser.activate("button", "Authorize Application");
    browser.wait_text("[data-connection=live] .identity", &format!("oidc:{user}@example.com"));
    browser
}

#[test]
fn two_people_sign_in_with_gitea_and_each_sees_and_does_what_rbac_allows() {
    let (gitea, f, hidden) = (Gitea::start(), Fixture::new("shared"), Fixture::without_controller("shared-hidden"));
    let (site, [owner, ..]) = (Site::new(&f), ["ada", "bob"].map(|name| gitea.user(name)));
    owner.call("POST", "orgs", json!({"username": "ops"}));
    owner.call("POST", "orgs", json!({"username": "unlisted"}));
    // Gitea must know the port long before the console starts.
    let reserved = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = reserved.local_addr().unwrap();
    let callback = format!("http://{address}/auth/callback");
    let client = json!({"name": "ksync", "redirect_uris": [callback], "confidential_client": true});
    let client = owner.call("POST", "user/applications/oauth2", client);
    site.write("secret", &format!("{}\r\n", client["client_secret"].as_str().unwrap()));
    let impersonate = |resource, names| json!({"apiGroups": [""], "resources": [resource], "verbs": ["impersonate"], "resourceNames": names});
    f.grant_cluster_wide(
        "console",
        json!([impersonate("users", json!([ADA, BOB])), impersonate("groups", json!(["oidc:ops"]))]),
    );
    for role in ["approver", "editor", "freezer"] {
        f.kubectl(&format!("create rolebinding {role} --clusterrole=kuvryn-sync-{role} --group=oidc:ops")).ok();
    }
    f.kubectl("create rolebinding view --clusterrole=view --group=oidc:ops").ok();
    f.grant_user(BOB, json!([{"apiGroups": ["", "apps"], "resources": ["pods", "replicasets", "deployments"], "verbs": ["get", "list"]}]));
    f.bind_role(BOB, "viewer", f.ns.name(), ("applications", "list"));
    f.bind_role(ADA, "viewer", hidden.ns.name(), ("applications", "list"));
    hidden.app("payroll", json!({}));
    let talker =
        deployment_with("web", json!({}), json!({"command": ["sh", "-c", "echo hello from web; sleep 86400"]}));
    f.deploy("web", json!({}), &[("web/a.yaml", &config_map("settings", "1")), ("web/b.yaml", &talker)]);
    f.edit_app("web", json!({"sync": {"automatic": false}}));
    f.wait_app("web", "is manual", |_| true);
    let commit = f.commit("Change", &[("web/a.yaml", &config_map("settings", "2"))]);

    let mut audit = f.cluster.audit();
    drop(reserved);
    let console = site.console(&format!(
        "--listen {address} --oidc-issuer-url {} --oidc-client-id {} --oidc-client-secret-file secret \
         --redirect-url {callback} --allowed-groups oidc:ops --namespaces {},{}",
        gitea.url(),
        client["client_id"].as_str().unwrap(),
        f.ns,
        hidden.ns,
    ));
    let app = format!("apps/{}/web", f.ns);
    let (mut ada, mut bob) = (sign_in(&console, "ada", ""), sign_in(&console, "bob", &format!("{app}/plan")));
    ada.wait("[data-connection=live] tbody th a", "has both namespaces", |names| names.len() == 2);
    bob.wait_text("#approval button:disabled", "Approve");
    bob.wait_text("#approval .why", "kuvryn-sync-approver");
    look(&mut bob, "plan-for-a-viewer");
    bob.evaluate("(form => form.submit())(document.querySelector('#approval form'))").unwrap();
    bob.wait_text("main", "Nothing was done");
    console.show(&mut bob, "?q=payroll");
    bob.wait_text("#hidden", "Other namespaces are hidden");
    bob.wait_text("main", "It may be in a namespace that is hidden");
    for path in [format!("apps/{}/payroll", hidden.ns), format!("?namespace={}", hidden.ns)] {
        console.show(&mut bob, &path);
        bob.wait_text("main", "You may not read this");
    }
    let logs = format!("{app}/logs?node=Pod/{}/{}", f.ns, f.ns.list("pods")[0]["metadata"]["name"].as_str().unwrap());
    console.show(&mut ada, &logs);
    ada.wait_text("#log", "hello from web");
    console.show(&mut bob, &logs);
    assert!(!bob.wait_text("main", "pods/log").contains("hello"));

    console.show(&mut bob, &format!("{app}/history"));
    console.show(&mut ada, &format!("{app}/plan"));
    ada.activate("#approval button", "Approve");
    ada.wait_text("[data-connection=live] #done", "approved");
    f.wait_ready("web", &commit);
    bob.wait_text(".timeline li:first-child", &format!("Approved by{ADA}"));
    ada.wait_text("[data-connection=live] .timeline li:first-child", "Healthy");
    ada.activate("#actions button", "Roll back");
    ada.wait_text("main", "To Revision");
    ada.wait_text(".planned", "ConfigMap/settings");
    look(&mut ada, "rollback");
    assert_eq!(f.value("settings"), "2");
    ada.activate("#approval button", "Roll back");
    ada.wait_text("[data-connection=live] #done", "rollback");
    f.wait_reason("web", "Ready", reason::ROLLED_BACK);
    assert_eq!(f.value("settings"), "1");
    for (button, confirmation, outcome) in [
        ("Refresh", "a fetch", reason::ROLLED_BACK),
        ("Suspend", "suspended it", reason::SUSPENDED),
        ("Resume", "resumed it", reason::ROLLED_BACK),
    ] {
        ada.activate("[data-connection=live] #actions button", button);
        ada.wait_text("#done", confirmation);
        // The controller records only what it has seen.
        f.wait_reason("web", "Ready", outcome);
    }
    ada.activate("[data-connection=live] #actions summary", "Freeze");
    ada.fill("[name=reason]", "Stock-taking");
    ada.activate("#actions details button", "Freeze");
    ada.wait_text("#done", "frozen it");
    console.show(&mut bob, "freezes");
    assert_contains(&bob.wait_text("tbody tr", "Stock-taking"), ADA);
    ada.activate("#actions button", "Unfreeze");
    ada.wait_text("#done", "ended its freeze");
    console.show(&mut bob, "audit");
    for action in ["Rollback", "Suspend", "Resume", "Freeze"] {
        assert_contains(&bob.wait_text("tbody tr", action), ADA);
    }

    f.kubectl(&format!("delete rolebinding {}", viewer_binding(&f))).ok();
    bob.wait_text("main", "You may not read this");
    ada.activate(".top button", "Sign out");
    ada.wait_text("main", "Sign in with your account");
    look(&mut ada, "sign-in");
    let own =
        audit.read().into_iter().filter(|one| one.user == f.user_of("console") && one.impersonated_user.is_none());
    assert_eq!(Vec::from_iter(own.filter(|one| !one.resource.is_empty())), []);
}

fn viewer_binding(f: &Fixture) -> String {
    let binding = f.ns.list("rolebindings").into_iter().find(|one| one["roleRef"]["name"] == "kuvryn-sync-viewer");
    binding.unwrap()["metadata"]["name"].as_str().unwrap().to_owned()
}

/// The header with the cookies that an answer sets.
fn cookies(answer: &str) -> String {
    let set = answer.lines().filter_map(|line| line.strip_prefix("set-cookie: ")?.split(';').next());
    format!("Cookie: {}\r\n", Vec::from_iter(set.filter(|pair| !pair.ends_with('='))).join("; "))
}

#[test]
fn a_tokens_session_works_on_every_replica_with_the_key_and_never_over_plain_http() {
    let f = Fixture::new("shared-token");
    f.deploy("web", json!({}), &[("web/a.yaml", &config_map("settings", "1"))]);
    let (site, token) = (Site::new(&f), account_token(&f, "carol"));
    f.bind_role(&f.user_of("carol"), "editor", f.ns.name(), ("applications", "patch"));
    let [one, other, stranger] = [" --session-key-file key", " --session-key-file key", ""]
        .map(|key| site.console(&format!("--listen 127.0.0.1:0{key}")));
    let get = |console: &Console, path: &str, headers: &str| {
        console.request(&format!("GET /{path} HTTP/1.0\r\n{headers}Host: localhost"))
    };
    let app = format!("apps/{}/web", f.ns);

    let door = get(&one, &app, "");
    assert!(door.contains(" 401 ") && !door.contains("settings"), "{door}");
    let offer = |headers: &str, token: &str| {
        other.post("auth/token", headers, &format!("form={}&next=/{app}&token={token}", field(&door, "form")))
    };
    assert_contains(&offer(&cookies(&door), "wrong"), "does not accept that token");
    assert_contains(&offer("", &token), "not from this console");
    let welcome = offer(&cookies(&door), &format!("+{token}%0A"));
    for text in [&format!("location: /{app}"), "HttpOnly; SameSite=Lax"] {
        assert_contains(&welcome, text);
    }
    let session = cookies(&welcome);
    assert!(!session.contains(&token[..20]));
    assert_contains(&get(&one, "", &session), &app);
    assert_contains(&get(&stranger, "", &session), " 401 ");
    assert_contains(&get(&one, "", &session.replacen("session-0=", "session-0=A", 1)), " 401 ");

    let suspension = format!("action=suspend&form={}", field(&get(&one, &app, &session), "form"));
    assert_contains(&other.post(&app, &session, "action=suspend"), " 403 ");
    assert_contains(&other.post(&app, "", &suspension), " 401 ");
    assert_ne!(f.ns.get("application/web").unwrap()["spec"]["suspend"], true);
    let mut audit = f.cluster.audit();
    assert_contains(&other.post(&app, &session, &suspension), " 303 ");
    let writes = audit
        .read()
        .into_iter()
        .filter(|one| one.is_write() && one.user == f.user_of("carol") && one.resource == "applications");
    assert_eq!(Vec::from_iter(writes.map(|one| one.impersonated_user)), [None]);

    let outside = |headers: &str| one.request(&format!("GET / HTTP/1.0\r\n{headers}Host: ksync.example.com"));
    let refusal = outside(&session);
    assert!(refusal.contains("needs HTTPS") && !refusal.contains("<form") && !refusal.contains(&app), "{refusal}");
    let behind_proxy = outside("X-Forwarded-Proto: https\r\n");
    assert!(behind_proxy.contains("set-cookie: __Host-") && behind_proxy.contains("; Secure"), "{behind_proxy}");

    f.ns.delete("serviceaccount/carol");
    f.wait("the session ends with its token", || {
        let answer = get(&one, &app, &session);
        if answer.contains("Your session has expired") { Ok(()) } else { Err(answer) }
    });
}

#[test]
fn an_expired_session_says_so_and_leads_back_to_its_page() {
    let f = Fixture::without_controller("shared-expiry");
    let (site, token) = (Site::new(&f), account_token(&f, "carol"));
    f.bind_role(&f.user_of("carol"), "viewer", f.ns.name(), ("repositories", "list"));
    let (brief, mut browser) =
        (site.console("--listen 127.0.0.1:0 --session-key-file key --session-lifetime 1s"), Browser::start());
    let offer = |browser: &mut Browser| {
        browser.fill("#token", &token);
        browser.activate("button", "Sign in with the token");
    };
    browser.open(&format!("{}repositories", brief.link));
    offer(&mut browser);
    browser.wait_text("main", "Your session has expired");

    let flags = format!("--listen {} --session-key-file key", brief.address_and_base().0);
    drop(brief);
    let _lasting = site.console(&flags);
    offer(&mut browser);
    browser.wait_text("[data-connection=live] tbody", &f.git.url());
}

#[test]
fn settings_that_would_be_unsafe_are_refused() {
    let oidc = "console --listen :0 --oidc-client-id ksync";
    let (issuer, callback) =
        ("--oidc-issuer-url https://id.example.com", "--redirect-url https://ksync.example.com/auth/callback");
    for (flags, text) in [
        (format!("{} {callback}", issuer.replace("https", "http")), "expected an address with https://"),
        (format!("{issuer} {}", callback.replace("https", "http")), "expected an address with https://"),
        (issuer.to_owned(), "--redirect-url"),
        (format!("{issuer} {callback} --groups-prefix system:"), "Kubernetes' own"),
        (format!("{issuer} {callback} --session-key-file /dev/null"), "fewer than 32 bytes"),
    ] {
        ksync(&format!("{oidc} {flags}")).exits(2).notes(text);
    }
}
