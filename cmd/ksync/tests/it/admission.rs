//! The definitions and the admission policy, with no controller in the way.

use ksync_api::{API_VERSION, GROUP};

use crate::support::*;

fn kubectl_as(f: &Fixture, user: &str, args: &[&str]) -> Run {
    Run::of(f.ns.kubectl().env("KUBECONFIG", f.cluster.kubeconfig_for(user)).args(args))
}

fn create(f: &Fixture, user: &str, name: &str, more: Value) -> Run {
    let mut spec = json!({
        "applicationRef": {"name": "web"}, "sequence": 1, "desiredStateHash": "h", "subject": "s",
        "source": {"repositoryRef": {"name": "repo"}},
    });
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let revision = json!({"apiVersion": API_VERSION, "kind": "Revision", "metadata": {"name": name}, "spec": spec});
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, revision.to_string()).unwrap();
    kubectl_as(f, user, &["create", "-f", file.path().to_str().unwrap()])
}

fn patch(f: &Fixture, user: &str, spec: Value) -> Run {
    kubectl_as(f, user, &["patch", "revision/one", "--type=merge", "-p", &json!({"spec": spec}).to_string()])
}

fn record(f: &Fixture, name: &str, approver: &str, digest: &str) -> Run {
    let approval = json!({"approvedBy": approver, "planDigest": digest, "approvedAt": "2026-01-01T00:00:00Z"});
    let patch = json!({"status": {"approval": approval}}).to_string();
    kubectl_as(f, "controller", &["patch", "revision", name, "--subresource=status", "--type=merge", "-p", &patch])
}

/// The Revision `one`, which alice and bob may approve.
fn fixture() -> Fixture<'static> {
    let f = Fixture::without_controller("admission");
    f.make_approver("alice");
    f.make_approver("bob");
    create(&f, "controller", "one", json!({})).ok();
    f
}

#[test]
fn a_request_can_be_made_only_in_ones_own_name() {
    let f = fixture();
    let requests = |user: &str| {
        [
            json!({"approval": {"planDigest": "d", "approvedBy": user}}),
            json!({"rollback": {"from": "two", "requestedBy": user}}),
            json!({"retry": {"afterAttempt": 1, "requestedBy": user}}),
        ]
    };
    for request in requests("alice") {
        patch(&f, "bob", request.clone()).exits(1).notes("must be your own user name, bob");
        patch(&f, "admin", request.clone()).exits(1).notes("must be your own user name, admin");
        create(&f, "controller", "two", request.clone()).exits(1).notes("must be your own user name, controller");
        patch(&f, "alice", request).ok();
    }
}

#[test]
fn someone_elses_approval_cannot_be_moved_to_another_plan_but_can_be_kept_or_withdrawn() {
    let f = fixture();
    patch(&f, "alice", json!({"approval": {"planDigest": "d", "approvedBy": "alice"}})).ok();
    patch(&f, "bob", json!({"approval": {"planDigest": "other"}})).exits(1).notes("spec.approval.approvedBy");
    patch(&f, "bob", json!({"retry": {"afterAttempt": 1, "requestedBy": "bob"}})).ok();
    f.kubectl("label revision/one team=shop").ok();
    patch(&f, "bob", json!({"approval": null})).ok();
}

#[test]
fn the_rest_of_a_revisions_spec_cannot_be_changed_added_or_removed() {
    let f = fixture();
    let restores = json!({"revision": "zero", "heldStateHash": "h", "requestedBy": "alice"});
    for (field, value) in [("source", json!({"path": "other"})), ("restores", restores), ("subject", Value::Null)] {
        patch(&f, "admin", json!({field: value})).exits(1).notes(&format!("spec.{field} cannot be changed"));
    }
}

#[test]
fn an_approver_cannot_take_a_revision_out_of_its_history() {
    let f = fixture();
    let owner = json!({"apiVersion": API_VERSION, "kind": "Application", "name": "gone", "uid": "0"});
    let change = |user, field: &str, value: &Value| {
        let patch = json!({"metadata": {field: value}}).to_string();
        kubectl_as(&f, user, &["patch", "revision/one", "--type=merge", "-p", &patch])
    };
    change("controller", "labels", &json!({keys::APPLICATION: "web"})).ok();
    for (field, value) in [
        ("labels", json!({keys::APPLICATION: "other"})),
        ("labels", Value::Null),
        ("ownerReferences", json!([owner])),
        ("finalizers", json!(["example.com/hold"])),
    ] {
        change("alice", field, &value).exits(1).notes(&format!("metadata.{field} can be changed only by"));
    }
    change("alice", "annotations", &json!({"note": "read"})).ok();
}

#[test]
fn only_who_may_write_the_status_may_create_a_revision() {
    let f = fixture();
    f.grant_user("alice", json!([{"apiGroups": [GROUP], "resources": ["revisions"], "verbs": ["create"]}]));
    create(&f, "alice", "two", json!({})).exits(1).notes("only the controller");
}

#[test]
fn the_recorded_approval_must_be_one_that_was_given() {
    let f = fixture();
    record(&f, "one", "alice", "d").exits(1).notes("status.approval must repeat spec.approval");
    patch(&f, "alice", json!({"approval": {"planDigest": "d", "approvedBy": "alice"}})).ok();
    record(&f, "one", "bob", "d").exits(1).notes("status.approval");
    record(&f, "one", "alice", "other").exits(1).notes("status.approval");
    record(&f, "one", "alice", "d").ok();
    // The record outlives the request.
    patch(&f, "bob", json!({"approval": {"planDigest": "repair", "approvedBy": "bob"}})).ok();

    let restores = json!({"restores": {"revision": "one", "heldStateHash": "h", "requestedBy": "bob"}});
    create(&f, "controller", "two", restores).ok();
    record(&f, "two", "alice", "d").exits(1).notes("status.approval");
    record(&f, "two", "bob", "d").ok();
}

#[test]
fn kubectl_explains_the_kinds_by_their_short_names() {
    let f = Fixture::without_controller("explain");
    let fields = [
        ("app.spec.sync.prune", "Deletes managed objects"),
        ("repo.spec.git.revision", "A branch, tag or commit"),
        ("rev.status.plan.digest", "An approval refers to it"),
    ];
    for (field, text) in fields {
        // The server publishes a new kind's schema a moment after it serves the kind.
        eventually(&format!("kubectl explains {field}"), || {
            let run = f.kubectl(&format!("explain {field}"));
            let words = run.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
            if words.contains(text) { Ok(()) } else { Err(run.to_string()) }
        });
    }
}

#[test]
fn the_api_server_refuses_a_bad_spec_and_names_the_field() {
    let f = Fixture::without_controller("validation");
    f.app("web", json!({}));
    let cases = [
        ("application/web", r#"{"health":{"timeout":"5"}}"#, "such as 90s"),
        ("application/web", r#"{"sync":{"conflictPolicy":"force"}}"#, "spec.sync.conflictPolicy"),
        ("application/web", r#"{"source":{"repositoryRef":null}}"#, "set repositoryRef"),
        ("repository/repo", r#"{"pollInterval":"10ms"}"#, "at least one second"),
    ];
    for (object, spec, message) in cases {
        f.kubectl(&format!(r#"patch {object} --type=merge -p {{"spec":{spec}}}"#)).exits(1).notes(message);
    }
}

#[test]
fn installing_again_changes_nothing() {
    let f = Fixture::without_controller("install");
    let generations = || {
        ["crd/applications.sync.kuvryn.io", "validatingadmissionpolicy/revisions.sync.kuvryn.io"]
            .map(|object| f.ns.get(object).unwrap()["metadata"]["generation"].take())
    };
    let before = generations();
    f.ksync("install --crds-only").ok().says("applications.sync.kuvryn.io installed");
    assert_eq!(generations(), before);
    f.ksync_as("alice", "install --crds-only").exits(2).notes("needs a cluster administrator");
}

#[test]
fn only_the_controller_rewrites_a_snapshot_or_a_hash_and_an_approval_only_from_the_released_format() {
    let f = fixture();
    for field in ["desiredStateHash", "applicationUID"] {
        patch(&f, "alice", json!({field: "other"})).exits(1).notes(&format!("spec.{field} cannot be changed"));
        patch(&f, "controller", json!({field: "other"})).ok();
    }
    let approval = |digest: String| json!({"approval": {"planDigest": digest, "approvedBy": "alice"}});
    let rekeyed = |digit: &str| format!("{}00000002", digit.repeat(56));
    patch(&f, "alice", approval("a".repeat(64))).ok();
    patch(&f, "bob", approval(rekeyed("b"))).exits(1).notes("must be your own user name");
    patch(&f, "controller", approval(rekeyed("b"))).ok();
    patch(&f, "controller", approval(rekeyed("c"))).exits(1).notes("must be your own user name");
}
