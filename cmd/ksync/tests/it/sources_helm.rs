//! What a chart learns from the cluster, and charts that differ on every render.

use std::process::Command;

use ksync_testkit::programs::{Program, path_of};
use ksync_testkit::servers::{Registry, WebServer};

use crate::sources_git::store_secret;
use crate::support::*;

const CHART: (&str, &str) = ("web/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}");

/// A ConfigMap whose value is a template.
fn showing(name: &str, template: &str) -> String {
    format!("---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n  value: |-\n    {template}\n")
}

fn helm(settings: Value) -> Value {
    json!({"source": {"render": {"helm": settings}}})
}

/// Has the controller compare everything again, and waits until it has.
fn resync(f: &Fixture) {
    f.ksync("refresh web").ok();
    f.wait_polls(2);
}

/// Checks that a resync, a restart and an unrelated commit write to no managed object and make no Revision.
#[track_caller]
fn assert_settled(f: &Fixture) {
    let (mut writes, revisions) = (f.writes(), f.revisions("web").len());
    resync(f);
    f.restart_controller("");
    let commit = f.commit("Explain", &[("README.md", "Hi"), ("web/README.md", "Hi")]);
    resync(f);
    f.wait_app("web", "is Synced with the commit", |status| {
        status.desired_revision.as_deref() == Some(&commit) && status.sync.state == SyncState::Synced
    });
    let managed: Vec<_> = writes.read().into_iter().filter(|write| write.impersonated_user.is_some()).collect();
    assert!(managed.is_empty(), "{managed:#?}");
    assert_eq!(f.revisions("web").len(), revisions);
}

#[test]
fn capabilities_are_those_of_the_cluster() {
    let f = Fixture::new("capabilities");
    let has = |name| format!("{{{{ .Capabilities.APIVersions.Has \"{name}\" }}}}");
    let apis = ["sync.kuvryn.io/v1alpha1/Application", "policy/v1", "policy/v1beta1"].map(has).join(" ");
    let template = showing("a", &format!("{{{{ .Release.Namespace }}}} {{{{ .Capabilities.KubeVersion }}}} {apis}"));
    f.deploy("web", json!({}), &[CHART, ("web/templates/a.yaml", &template)]);
    let version = f.kubectl("get --raw /version").ok().json()["gitVersion"].as_str().unwrap().to_owned();
    assert_eq!(f.value("a"), format!("{} {version} true true false", f.ns));

    f.commit("Ask only for the version", &[("web/templates/a.yaml", &showing("a", "{{ .Capabilities.KubeVersion }}"))]);
    f.wait_value("a", &version);
}

#[test]
fn what_lookup_and_values_from_read_is_an_input() {
    let f = Fixture::new("lookup");
    f.ns.apply(&(config_map("outside", "one") + &secret("values", "size: small")));
    let one = r#"{{ dig "data" "value" "none" (lookup "v1" "ConfigMap" .Release.Namespace "outside") }}"#;
    let list = r#"{{ len (lookup "v1" "Service" .Release.Namespace "").items }}"#;
    let template = showing("a", &format!("{one} {list} {{{{ .Values.size }}}}"));
    let settings = helm(json!({"valuesFrom": [{"kind": "Secret", "name": "values", "key": "value"}]}));
    f.deploy("web", settings, &[CHART, ("web/templates/a.yaml", &template)]);
    assert_eq!(f.value("a"), "one 0 small");

    f.ns.delete("configmap/outside");
    f.wait_value("a", "none 0 small");
    f.kubectl("create service externalname new --external-name example.invalid").ok();
    f.wait_value("a", "none 1 small");
    f.ns.apply(&secret("values", "size: enormous"));
    f.wait_value("a", "none 1 enormous");
    f.kubectl("get applications,revisions,events -o yaml").ok().never_says("enormous");
    f.ns.delete("secret/values");
    assert_contains(&f.wait_reason("web", Condition::READY, reason::VALUES_NOT_FOUND), "no Secret values");
}

#[test]
fn lookup_has_only_the_rights_of_the_service_account() {
    let f = Fixture::new("denied");
    let other = f.cluster.namespace("denied-other");
    other.apply(&secret("private", "hunter22"));
    let template = showing("a", &format!(r#"{{{{ lookup "v1" "Secret" "{other}" "private" | toJson }}}}"#));
    f.wait_fetched(&f.commit("Pry", &[CHART, ("web/templates/a.yaml", &template)]));
    f.app("web", automatic());
    let message = f.wait_reason("web", Condition::READY, reason::FORBIDDEN);
    assert_contains(&message, "lookup");
    assert_contains(&message, "deployer\" cannot get resource \"secrets\"");
    assert_eq!(f.value("a"), "");
}

#[test]
fn of_the_random_fields_only_a_pod_annotation_changes_with_the_chart() {
    let f = Fixture::new("random");
    let stamped = json!({"spec": {"template": {"metadata": {"annotations": {"at": "t{{ now | unixEpoch }}"}}}}});
    let all = secret("login", "p{{ randAlphaNum 20 }}")
        + &showing("ca", r#"{{ (genCA "a" 1).Cert | b64enc }}"#)
        + &deployment_with("web", stamped, json!({}));
    f.deploy("web", json!({"sync": {"selfHeal": true}}), &[CHART, ("web/templates/a.yaml", &all)]);
    assert_contains(&json!(f.revisions("web")[0].plan()).to_string(), "(differs on every render)");
    assert_settled(&f);

    let before = f.value("ca");
    f.wait_ready("web", &f.commit("Change the chart", &[("web/templates/b.yaml", &config_map("b", "1"))]));
    assert_eq!(f.value("ca"), before);
    assert_contains(
        &json!(f.revisions("web")[1].plan()).to_string(),
        "random content at spec.template.metadata.annotations.at",
    );
}

#[test]
fn a_password_that_lookup_keeps_makes_one_revision_and_survives_changes() {
    let f = Fixture::new("password");
    let reused = r#"{{- $old := lookup "v1" "Secret" .Release.Namespace "reused" }}
apiVersion: v1
kind: Secret
metadata: {name: reused}
data:
  value: {{ if $old }}{{ $old.data.value }}{{ else }}{{ randAlphaNum 20 | b64enc }}{{ end }}
"#;
    let once = format!(
        r#"{{{{ if not (lookup "v1" "Secret" .Release.Namespace "once") }}}}{}{{{{ end }}}}"#,
        "\n".to_owned() + &secret("once", "p{{ randAlphaNum 20 }}")
    );
    let hook =
        job("migrate", "true", json!({"metadata": {"annotations": {"helm.sh/hook": "post-install,post-upgrade"}}}));
    let checksum = showing("checksum", r#"{{ include "web/templates/reused.yaml" . | sha256sum }}"#);
    let files = [
        CHART,
        ("web/templates/reused.yaml", reused),
        ("web/templates/once.yaml", &once),
        ("web/templates/rest.yaml", &(hook + &checksum)),
    ];
    f.deploy("web", json!({"sync": {"selfHeal": true, "prune": true}}), &files);
    let passwords = || ["secret/reused", "secret/once"].map(|name| f.ns.get(name).unwrap()["data"].clone());
    let first = passwords();
    assert_settled(&f);
    assert_eq!(f.revisions("web").len(), 1);

    f.wait_ready("web", &f.commit("Change the chart", &[("web/templates/b.yaml", &config_map("b", "1"))]));
    assert_eq!((passwords(), f.revisions("web").len()), (first, 2));
}

#[test]
fn a_field_with_a_kept_password_follows_what_else_lookup_found() {
    let f = Fixture::new("password-and-host");
    f.ns.apply(&config_map("host", "one"));
    let template = r#"{{- $host := (lookup "v1" "ConfigMap" .Release.Namespace "host").data.value }}
{{- $password := dig "data" "password" (randAlphaNum 20) (lookup "v1" "ConfigMap" .Release.Namespace "login") }}
apiVersion: v1
kind: ConfigMap
metadata: {name: login}
data: {password: "{{ $password }}", value: "{{ $password }}@{{ $host }}"}
"#;
    f.deploy("web", json!({}), &[CHART, ("web/templates/a.yaml", template)]);
    let password = f.value("login").strip_suffix("@one").unwrap().to_owned();
    f.ns.apply(&config_map("host", "two"));
    f.wait_value("login", &format!("{password}@two"));
    assert_eq!(f.revisions("web").len(), 2);
}

#[test]
fn an_object_with_a_random_name_is_made_once() {
    let f = Fixture::new("random-name");
    let template = showing("a-{{ randAlphaNum 5 | lower }}", "1");
    f.deploy("web", json!({"sync": {"selfHeal": true, "prune": true}}), &[CHART, ("web/templates/a.yaml", &template)]);
    assert_settled(&f);
}

#[test]
fn a_chart_from_a_registry_is_deployed_and_pinned_by_its_digest() {
    let (f, registry) = (Fixture::new("registry"), Registry::start());
    let publish = |value: &str| {
        f.git.write(CHART.0, CHART.1).write("web/templates/a.yaml", showing("a", value));
        Run::of(Command::new(path_of(Program::Helm)).args(["package", "web"]).current_dir(f.git.path())).ok();
        registry.push(&f.git.path().join("web-1.0.0.tgz"), "charts");
    };
    publish("{{ .Values.size }}");
    let backend = registry.url();
    let front = WebServer::https(move |request| request.forward_to(&backend));
    store_secret(&f, "registry", keys::REGISTRY_CREDENTIALS, json!({"ca.crt": WebServer::authority()}));
    let repository = format!("{}/charts", front.url().replace("https", "oci"));
    let chart = json!({"repository": repository, "name": "web", "version": "1.0.0", "secretRef": {"name": "registry"}});
    let render = json!({"helm": {"chart": chart, "values": {"size": "small"}}});
    f.app(
        "web",
        json!({"source": {"repositoryRef": null, "path": null, "render": render}, "sync": {"automatic": true}}),
    );
    let revision = f.wait_revision("web", "is Healthy", |revision| revision.status.phase == Phase::Healthy);
    assert_eq!(f.value("a"), "small");
    let digest = json!(revision.spec)["source"]["render"]["helm"]["chart"]["digest"].as_str().unwrap().to_owned();

    publish("swapped");
    f.stop_controller();
    f.wipe_cache();
    f.restart_controller("");
    assert_contains(&f.wait_reason("web", Condition::READY, reason::DIGEST_MISMATCH), &digest);
    assert_eq!(f.value("a"), "small");
}

#[test]
fn an_endless_template_is_stopped_while_other_applications_carry_on() {
    let f = Fixture::new("endless");
    let endless = "{{ $all := until 9999 }}{{ range $all }}{{ range $all }}{{ range $all }}{{ end }}{{ end }}{{ end }}";
    f.wait_fetched(&f.commit("Loop", &[("loop/Chart.yaml", CHART.1), ("loop/templates/a.yaml", endless)]));
    f.app("loop", automatic());
    f.deploy("web", json!({}), &[CHART, ("web/templates/a.yaml", &config_map("a", "1"))]);
    assert_contains(&f.wait_reason("loop", Condition::READY, reason::RENDER_FAILED), "endless loop");
}
