//! Git stays in charge of a discovered Application after kubectl has restored it from a backup.

use crate::support::*;

const ON: &str = "{automatic: true, prune: true}";
const RESTORES: [&str; 3] = ["apply", "create", "apply --server-side --force-conflicts"];

fn fixture(name: &str) -> Fixture<'static> {
    let f = Fixture::new(name);
    set_policy(&f, json!({"allowAutomatic": true, "allowPrune": true}));
    f
}

fn set_policy(f: &Fixture, policy: Value) {
    f.ns.patch("repository/repo", &json!({"spec": {"applicationPolicy": policy}}));
}

/// Defines the Applications with this `spec.sync`, and waits until the controller has read that.
fn define(f: &Fixture, names: &[&str], sync: &str) {
    let entry = |name| format!("{{metadata: {{name: {name}}}, spec: {{source: {{path: web}}, sync: {sync}}}}},");
    let entries: String = names.iter().map(entry).collect();
    f.wait_fetched(&f.commit("Define", &[(".ksync.yaml", &format!("applications: [{entries}]"))]));
}

/// What `kubectl get` prints, without the two fields that belong to the old cluster.
fn back_up(f: &Fixture, name: &str) -> Value {
    let mut backup = f.kubectl(&format!("get application {name} -o json")).ok().json();
    backup["metadata"].as_object_mut().unwrap().retain(|key, _| !matches!(&**key, "uid" | "resourceVersion"));
    backup
}

fn restore(f: &Fixture, command: &str, backup: &Value) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, backup.to_string()).unwrap();
    f.kubectl(&format!("{command} -f {}", file.path().display())).ok();
}

#[track_caller]
fn wait_sync(f: &Fixture, name: &str, sync: Value) -> Value {
    f.wait_object(&format!("application/{name}"), &format!("has sync {sync}"), |app| app["spec"]["sync"] == sync)
}

#[test]
fn git_and_the_policy_switch_off_and_remove_what_kubectl_has_restored() {
    let (f, names) = (fixture("restored"), ["applied", "created", "server-side"]);
    define(&f, &names, ON);
    let restore_all = || {
        f.stop_controller();
        for (name, command) in names.into_iter().zip(RESTORES) {
            let backup = back_up(&f, name);
            f.ns.delete(&format!("application/{name}"));
            restore(&f, command, &backup);
        }
    };
    names.into_iter().for_each(|name| f.edit_app(name, json!({"suspend": true})));
    restore_all();
    f.restart_controller("");
    define(&f, &names, "{prune: true}");
    for name in names {
        assert_eq!(wait_sync(&f, name, json!({"prune": true}))["spec"]["suspend"], true);
    }

    restore_all();
    set_policy(&f, Value::Null);
    f.restart_controller("");
    for name in names {
        f.wait_object(&format!("application/{name}"), "does not prune", |app| app["spec"]["sync"]["prune"].is_null());
    }

    restore_all();
    let mut copy = back_up(&f, "applied");
    copy["metadata"]["name"] = json!("copy");
    restore(&f, "create", &copy);
    f.commit("Remove", &[(".ksync.yaml", "applications: []")]);
    f.restart_controller("");
    names.into_iter().for_each(|name| f.wait_gone(&format!("application/{name}")));
    f.wait_polls(2);
    assert!(f.ns.get("application/copy").is_some());
}

#[test]
fn a_backup_that_is_applied_over_a_new_application_does_not_overrule_git() {
    let f = fixture("restored-late");
    define(&f, &["web"], ON);
    let (backup, mut writes) = (back_up(&f, "web"), f.writes());
    for command in [RESTORES[0], RESTORES[2]] {
        define(&f, &[], "{}");
        f.wait_gone("application/web");
        define(&f, &["web"], "{prune: true}");
        restore(&f, command, &backup);
        wait_sync(&f, "web", json!({"prune": true}));
        define(&f, &["web"], "{}");
        wait_sync(&f, "web", Value::Null);
    }
    let updates: Vec<_> = writes
        .read()
        .into_iter()
        .filter(|write| write.verb == "update" && write.resource == "applications" && write.subresource.is_empty())
        .collect();
    assert!(updates.is_empty(), "the installed role may only patch Applications: {updates:?}");
}

#[test]
fn an_application_without_a_record_is_taken_over_unchanged() {
    let f = fixture("unrecorded");
    define(&f, &["web"], ON);
    f.stop_controller();
    f.edit_app("web", json!({"suspend": true}));
    let mut backup = back_up(&f, "web");
    backup["metadata"]["annotations"].as_object_mut().unwrap().remove(keys::DISCOVERED_FIELDS);
    f.ns.delete("application/web");
    restore(&f, "apply", &backup);
    f.restart_controller("");
    let web = f.wait_object("application/web", "has a record", |web| {
        web["metadata"]["annotations"][keys::DISCOVERED_FIELDS].is_string()
    });
    assert_eq!((&web["spec"], &web["metadata"]["generation"]), (&backup["spec"], &json!(1)));
    define(&f, &["web"], "{}");
    assert_eq!(wait_sync(&f, "web", Value::Null)["spec"]["suspend"], true);
}
