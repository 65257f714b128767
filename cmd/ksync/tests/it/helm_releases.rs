//! A chart sees the release that Helm would give it, and its hooks run when Helm's would.

use ksync_testkit::programs::{Program, path_of};

use crate::support::*;

const CHART: &str = "apiVersion: v2\nname: demo\nversion: 1.0.0\n";
const RELEASE: &str = "{{ .Release.Revision }} {{ .Release.IsInstall }} {{ .Release.IsUpgrade }}";

fn chart(f: &Fixture, templates: &str) -> String {
    f.commit("Change", &[("web/Chart.yaml", CHART), ("web/templates/all.yaml", templates)])
}

fn numbered(value: &str) -> String {
    config_map("release", "TEXT").replace("TEXT", &format!("'{RELEASE}'")) + &config_map("a", value)
}

fn hook(manifest: &str, events: &str) -> String {
    annotated(manifest, json!({"helm.sh/hook": events}))
}

#[test]
fn the_release_counts_up_with_each_change_and_is_no_change_itself() {
    let f = Fixture::new("release");
    let subchart = config_map("inner", "TEXT").replace("TEXT", "'{{ .Release.Revision }}'");
    f.commit(
        "Add",
        &[
            ("web/charts/sub/Chart.yaml", &CHART.replace("demo", "sub")),
            ("web/charts/sub/templates/a/b/c.yaml", &subchart),
        ],
    );
    let first = chart(&f, &numbered("1"));
    f.app("web", json!({"sync": {"automatic": true, "selfHeal": true}}));
    f.wait_ready("web", &first);
    assert_eq!(f.value("release"), "1 true false");
    // An install does not show this change.
    let upgrade_only = format!("{{{{ if .Release.IsUpgrade }}}}\n{}{{{{ end }}}}\n", config_map("later", "1"));
    f.wait_ready("web", &chart(&f, &(numbered("1") + &upgrade_only)));
    assert_eq!([f.value("release"), f.value("inner"), f.value("later")], ["2 false true", "2", "1"]);

    let mut writes = f.writes();
    f.restart_with_empty_cache("");
    f.wait_ready("web", &f.commit("Unrelated", &[("README.md", "")]));
    f.ksync("plan web --commit main").ok().says("0 to create, 0 to update");
    assert!(writes.managed().is_empty() && f.revisions("web").len() == 2);
    f.ksync("rollback web").ok();
    assert_eq!(f.value("release"), "1 true false");
    f.wait_ready("web", &chart(&f, &numbered("2")));
    assert_eq!(f.value("release"), "3 false true");
}

#[test]
fn an_adopted_release_goes_on_from_helms_number() {
    let f = Fixture::new("release-adopted");
    let commit = chart(&f, &numbered("1"));
    for _ in 0..2 {
        let mut helm = std::process::Command::new(path_of(Program::Helm));
        helm.args(["upgrade", "--install", "web", "-n", f.ns.name()]).arg(f.git.path().join("web"));
        Run::of(helm.env("KUBECONFIG", f.cluster.kubeconfig())).ok();
    }
    f.app("web", json!({"sync": {"automatic": true, "conflictPolicy": "adopt"}}));
    f.wait_ready("web", &commit);
    assert_eq!(f.value("release"), "3 false true");
}

#[test]
fn pods_may_need_what_a_post_hook_makes_and_a_hook_may_overwrite_a_plain_object() {
    let f = Fixture::new("post-hooks");
    let templates = |needed: &str, event| {
        deployment_with("web", json!({}), json!({"envFrom": [{"configMapRef": {"name": needed}}]}))
            + &hook(&config_map(needed, "1"), event)
            + &config_map("policy", "relaxed")
            + &hook(&config_map("policy", "strict"), "post-install,post-upgrade")
    };
    let commit = chart(&f, &templates("installed", "post-install"));
    f.app("web", json!({"sync": {"automatic": true, "selfHeal": true}}));
    f.wait_ready("web", &commit);
    assert_eq!(f.value("policy"), "strict");
    f.wait_ready("web", &chart(&f, &templates("upgraded", "post-upgrade")));
    assert!(f.value("policy") == "strict" && f.events("web", reason::DRIFTED).is_empty());
}

#[test]
fn a_hook_that_cannot_finish_says_why() {
    let f = Fixture::new("endless-hook");
    let pod = json!({"containers": [{"name": "main", "image": "busybox:1.36", "envFrom": [{"configMapRef": {"name": "a"}}]}]});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "check"}, "spec": pod}).to_string();
    chart(&f, &(hook(&pod, "pre-install") + &config_map("a", "1")));
    f.app("web", automatic());
    assert_contains(&f.wait_reason("web", "Stalled", reason::APPLY_REFUSED), "Set its restartPolicy");
    chart(
        &f,
        &(hook(&patched(&pod, json!({"spec": {"restartPolicy": "Never"}})), "pre-install") + &config_map("a", "1")),
    );
    f.wait_app("web", "says what the hook lacks", |status| {
        status.conditions.iter().any(|one| one.message.contains("It needs ConfigMap/a, which is applied only after it"))
    });
}

#[test]
fn an_upgrade_keeps_what_only_the_install_renders_as_a_hook() {
    let f = Fixture::new("install-hook");
    let once =
        format!("{{{{ if .Release.IsInstall }}}}\n{}{{{{ end }}}}\n", hook(&config_map("id", "7"), "pre-install"));
    let first = chart(&f, &(config_map("a", "1") + &config_map("old", "1") + &once));
    f.app("web", json!({"sync": {"automatic": true, "prune": true}}));
    f.wait_ready("web", &first);
    f.wait_ready("web", &chart(&f, &(config_map("a", "2") + &once)));
    assert_eq!((f.ns.get("configmap/old"), &*f.value("id")), (None, "7"));
}

#[test]
fn a_custom_resource_that_goes_after_its_success_is_awaited() {
    let f = Fixture::new("custom-hook");
    let group = f.install_widgets();
    let marks = json!({"helm.sh/hook": "pre-install", "helm.sh/hook-delete-policy": "hook-succeeded"});
    let commit = chart(&f, &(annotated(&widget(&format!("{group}/v1"), "migrate"), marks) + &config_map("a", "1")));
    f.app("web", automatic());
    let name = format!("widgets.{group}/migrate");
    f.wait_object(&name, "exists", |_| true);
    f.wait_app("web", "waits for the hook", |status| {
        status.conditions.iter().any(|one| one.message.contains("Widget/migrate"))
    });
    assert_eq!(f.ns.get("configmap/a"), None);
    let done = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    f.kubectl(&format!("patch {name} --subresource=status --type=merge -p {done}")).ok();
    f.wait_ready("web", &commit);
    assert_eq!(f.ns.get(&name), None);
}

#[test]
fn a_hook_that_is_an_immutable_secret_gets_its_new_value() {
    let f = Fixture::new("immutable-hook");
    let all = |value| {
        let hook = json!({"immutable": true, "metadata": {"annotations": {"helm.sh/hook": "pre-install,pre-upgrade"}}});
        patched(&secret("token", value), hook) + &config_map("a", value)
    };
    f.deploy("web", json!({}), &[("web/app.yaml", &all("hunter-1"))]);
    f.update("web", &all("hunter-2"));
    assert_eq!(f.secret_value("token"), "hunter-2");
    f.kubectl("annotate secret/token helm.sh/resource-policy=keep").ok();
    f.commit("Change", &[("web/app.yaml", &all("hunter-3"))]);
    assert_contains(&f.wait_reason("web", "Stalled", reason::IMMUTABLE_FIELD), "resource-policy");
}

#[test]
fn a_fix_after_a_rollback_to_the_install_does_not_bring_back_that_it_is_an_upgrade() {
    let f = Fixture::new("back-to-install");
    let template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, \
                    data: {value: '{{ .Values.size }}', upgrade: '{{ .Release.IsUpgrade }}'}}";
    let chart = [("web/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}"), ("web/templates/a.yaml", template)];
    f.deploy("web", json!({}), &[chart[0], chart[1], ("web/values.yaml", "size: first")]);
    f.wait_ready("web", &f.commit("Break it", &[("web/values.yaml", "size: bad")]));
    f.ksync("rollback web").ok();
    f.commit(
        "Change nothing that matters",
        &[("web/values.yaml", "size: bad"), ("web/templates/b.yaml", &config_map("b", "1"))],
    );
    let message = f.wait_reason("web", "Ready", reason::AWAITING_APPROVAL);
    assert_contains(&message, "brings back data.value of ConfigMap/a");
    f.wait_ready("web", &f.commit("Fix it", &[("web/values.yaml", "size: fixed")]));
}
