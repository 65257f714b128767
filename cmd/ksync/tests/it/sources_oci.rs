//! Repositories of type oci and helm, against a real registry with what flux, cosign and Helm push.

use std::process::Command;

use ksync_testkit::programs::{Program, path_of};
use ksync_testkit::servers::Registry;

use crate::remote_inputs::Charts;
use crate::sources_git::{store_secret, wait_repository_reason};
use crate::support::*;

pub(crate) fn publish(registry: &Registry, name: &str, value: &str) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.yaml"), config_map("a", value)).unwrap();
    registry.push_artifact(folder.path(), name);
}

pub(crate) fn deploy_from(f: &Fixture, repository: &str, render: Value) {
    f.app("web", json!({"source": {"repositoryRef": {"name": repository}, "path": null, "render": render}, "sync": {"automatic": true}}));
}

#[test]
fn an_artifact_is_deployed_once_it_is_signed() {
    let (f, registry, home) = (Fixture::new("artifact"), Registry::start(), tempfile::tempdir().unwrap());
    let cosign = |args: &str| {
        let mut command = Command::new(path_of(Program::Cosign));
        command.env_clear().env("HOME", home.path()).env("COSIGN_PASSWORD", "").current_dir(home.path());
        Run::of(command.args(args.split(' '))).ok();
    };
    let sign = |key: &str, tag: &str, is_bundle: bool| {
        let offline = "--yes --use-signing-config=false --tlog-upload=false --allow-http-registry";
        cosign(&format!(
            "sign {offline} --new-bundle-format={is_bundle} --key {key}.key {}/web:{tag}",
            registry.address()
        ));
    };
    ["ours", "theirs"].iter().for_each(|key| cosign(&format!("generate-key-pair --output-key-prefix {key}")));
    store_secret(
        &f,
        "signers",
        keys::REGISTRY_CREDENTIALS,
        json!({"cosign.pub": std::fs::read_to_string(home.path().join("ours.pub")).unwrap()}),
    );
    publish(&registry, "web:1.0.0", "one");
    sign("ours", "1.0.0", false);
    let oci = json!({"url": format!("oci://{}/web", registry.address()), "insecure": true, "semver": "^1", "verify": {"secretRef": {"name": "signers"}}});
    f.repository("artifacts", json!({"git": null, "oci": oci}));
    deploy_from(&f, "artifacts", json!({}));
    f.wait_value("a", "one");
    assert!(f.revisions("web")[0].spec.inputs[0].pin.starts_with("sha256:"));

    publish(&registry, "web:1.1.0", "two");
    sign("theirs", "1.1.0", true);
    assert_contains(&wait_repository_reason(&f, "artifacts", reason::UNTRUSTED_COMMIT), "1.1.0");
    f.wait_reason("web", Condition::READY, reason::UNTRUSTED_COMMIT);
    assert_eq!(f.value("a"), "one");
    sign("ours", "1.1.0", true);
    f.wait_value("a", "two");
    f.ksync("repos").ok().says("^1");
    assert_contains(&f.kubectl("get repositories").ok().stdout, registry.address());
}

#[test]
fn a_chart_comes_from_a_repository_of_either_type() {
    let (f, registry, charts) = (Fixture::new("chart-repositories"), Registry::start(), Charts::new());
    charts.publish("1.0.0").publish("1.1.0");
    registry.push(&charts.folder.path().join("cache-1.0.0.tgz"), "charts");
    f.repository("artifacts", json!({"git": null, "oci": {"url": format!("oci://{}/charts/cache", registry.address()), "insecure": true, "tag": "1.0.0"}}));
    f.repository("charts", json!({"git": null, "helm": {"url": charts.server.url()}}));
    deploy_from(&f, "artifacts", json!({"helm": {"values": {"size": "-big"}}}));
    f.wait_value("cache", "1.0.0-big");
    f.edit_app("web", json!({"source": {"repositoryRef": {"name": "charts"}, "render": {"helm": {"chart": {"name": "cache", "versionRange": "1.x"}}}}}));
    f.wait_value("cache", "1.1.0-big");
    f.wait_app("web", "is Synced", |status| status.sync.state == SyncState::Synced);
    f.ksync("rollback web --yes").ok();
    f.wait_value("cache", "1.0.0-big");
}
