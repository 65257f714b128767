//! The programs that the operator allows.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use ksync_testkit::servers::{Registry, Reply, WebServer};
use tempfile::NamedTempFile;

use crate::sources_git::{store_secret, wait_repository_reason};
use crate::sources_oci::{deploy_from, publish};
use crate::support::*;

/// Starts the controller with one program, which is a script of bash.
fn allow(f: &Fixture, script: &str, mut program: Value) -> NamedTempFile {
    (program["command"], program["paths"]) =
        (json!(["/bin/bash", "-c", script, "script"]), json!(["/bin", "/usr/bin"]));
    start_with(f, &program)
}

/// Starts the controller with one allowed program.
pub(crate) fn start_with(f: &Fixture, program: &Value) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(file.path(), json!([program]).to_string()).unwrap();
    f.restart_controller(&format!("--programs {}", file.path().display()));
    file
}

#[test]
fn a_plugin_renders_confined_and_git_needs_an_allowance_for_it() {
    let (f, outside) = (Fixture::without_controller("plugin"), NamedTempFile::new().unwrap());
    std::fs::write(outside.path(), "leaked").unwrap();
    let script = format!(r#"sed "s/NAME/$KSYNC_APP_NAME-$KSYNC_ENV_size$(cat {})/" a.in"#, outside.path().display());
    let programs = allow(&f, &script, json!({"name": "sed", "type": "plugin"}));
    let source = json!({"path": "web", "render": {"plugin": {"name": "sed", "env": {"size": "big"}}}});
    f.deploy("web", json!({"source": source}), &[("web/a.in", &config_map("a", "NAME"))]);
    assert_eq!(f.value("a"), "web-big");
    f.ksync(&format!("render {}/web --plugin sed --programs {}", f.git.path().display(), programs.path().display()))
        .ok()
        .says("value: web-");

    f.edit_app("web", json!({"source": {"render": {"plugin": {"name": "sh"}}}}));
    assert_contains(&f.wait_reason("web", Condition::READY, reason::RENDERER_MISSING), "--programs");
    let definition = json!({"apiVersion": ksync_api::API_VERSION, "kind": "Application", "metadata": {"name": "other"}, "spec": {"source": source}});
    f.commit("Define", &[(".ksync.yaml", &definition.to_string())]);
    assert_contains(&wait_repository_reason(&f, "repo", reason::DISCOVERY_FAILED), "allowPlugins");

    let set_allowed = |plugins: Value| {
        f.ns.patch("repository/repo", &json!({"spec": {"applicationPolicy": {"allowPlugins": plugins}}}))
    };
    set_allowed(json!(["sed"]));
    f.wait_object("application/other", "exists", |_| true);
    set_allowed(Value::Null);
    f.wait_object("application/other", "is suspended", |application| application["spec"]["suspend"] == true);
}

/// AWS cannot run here. A stand-in for its token service gives the registry's password for a token of one account.
#[test]
fn a_credential_helper_acts_as_the_tenants_own_account() {
    let (f, registry) = (Fixture::without_controller("helper"), Registry::start());
    publish(&registry, "web:latest", "one");
    let (account, backend) = (f.user_of("deployer"), registry.url());
    let cloud = WebServer::http(move |request| {
        let (role, token) = request.target[1..].split_once('/').unwrap();
        let claims: Value =
            serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1).unwrap()).unwrap()).unwrap();
        let is_brief = claims["exp"].as_i64().unwrap() - claims["iat"].as_i64().unwrap() <= 3600;
        match role == "pull" && claims["sub"] == *account && claims["aud"] == json!(["sts.example"]) && is_brief {
            true => Reply::ok(r#"{"Username": "AWS", "Secret": "hunter22"}"#),
            false => Reply::status(403),
        }
    });
    let front = WebServer::https(move |request| {
        match request.header("authorization") == Some(&format!("Basic {}", BASE64_STANDARD.encode("AWS:hunter22"))) {
            true => request.forward_to(&backend),
            false => Reply::status(401).with_header("WWW-Authenticate", "Basic realm=registry"),
        }
    });
    let port: u16 = cloud.url().rsplit(':').next().unwrap().parse().unwrap();
    let script = format!(
        r#"exec 3<>/dev/tcp/127.0.0.1/{port}; printf 'GET /%s/%s HTTP/1.1\r\nConnection: close\r\n\r\n' "$ROLE" "$(cat "$TOKEN")" >&3; tail -n 1 <&3"#
    );
    let identity =
        json!({"audience": "sts.example", "tokenFileVariable": "TOKEN", "annotations": {"ROLE": "example.com/role"}});
    let _programs = allow(
        &f,
        &script,
        json!({"name": "ecr", "type": "credentialHelper", "hosts": ["127.0.0.1"], "ports": [port], "identity": identity}),
    );
    f.ns.patch("serviceaccount/deployer", &json!({"metadata": {"annotations": {"example.com/role": "pull"}}}));
    store_secret(&f, "trust", keys::REGISTRY_CREDENTIALS, json!({"ca.crt": WebServer::authority()}));
    f.repository("artifacts", json!({"git": null, "oci": {"url": format!("{}/web", front.url().replace("https", "oci")), "secretRef": {"name": "trust"}}}));
    assert_contains(&wait_repository_reason(&f, "artifacts", reason::PROGRAM_FAILED), "serviceAccountName");
    f.ns.patch("repository/artifacts", &json!({"spec": {"serviceAccountName": "deployer"}}));
    deploy_from(&f, "artifacts", json!({}));
    f.wait_value("a", "one");
    assert_eq!(cloud.requests().len(), 1);
    assert!(!f.controller_log().contains("hunter22"));
}
