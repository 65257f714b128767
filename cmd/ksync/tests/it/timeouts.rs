//! `--timeout` ends a command whichever request hangs. Each request's own limit would give another message.

use std::io::Read;
use std::path::Path;

use ksync_testkit::Fault;
use ksync_testkit::servers::Listener;

use crate::support::*;

const GAVE_UP: &str = "gave up after 3s: a request has not been answered";

/// The other commands have not got as far as a rollout, and so could not do their job.
fn exit_code(args: &str) -> i32 {
    if args.starts_with("wait") { 1 } else { 2 }
}

fn impatient(f: &Fixture, kubeconfig: &Path, args: &str) -> Run {
    Run::of(f.command_as("admin", &format!("{args} --timeout 3s")).env("KUBECONFIG", kubeconfig))
}

#[test]
fn every_command_gives_up_on_a_server_that_never_answers() {
    let silent = Listener::start(|mut stream| Ok(stream.read_to_end(&mut Vec::new()).map(drop)?));
    let folder = tempfile::tempdir().unwrap();
    let kubeconfig = |name: &str, user: Value| {
        let config = json!({
            "clusters": [{"name": "a", "cluster": {"server": format!("http://{}", silent.address())}}],
            "users": [{"name": "a", "user": user}],
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "current-context": "a",
        });
        std::fs::write(folder.path().join(name), config.to_string()).unwrap();
        folder.path().join(name)
    };
    // It ends when ksync does.
    let script = "exec 2>/dev/null; while kill -0 $PPID; do sleep 1; done";
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", script]});
    let (plain, with_plugin) = (kubeconfig("plain", json!({})), kubeconfig("plugin", json!({"exec": exec})));
    let create = format!("create app web --repo http://{}/a.git", silent.address());
    let commands = [
        "wait web",
        "sync web",
        "plan web",
        "plan web --commit main",
        "refresh web",
        "rollback web",
        "retry web",
        "install --crds-only",
        "uninstall",
        &create,
    ];
    std::thread::scope(|scope| {
        for (args, kubeconfig) in commands.into_iter().map(|args| (args, &plain)).chain([("wait web", &with_plugin)]) {
            let mut command = ksync_command(&format!("{args} --timeout 3s"));
            scope.spawn(move || Run::of(command.env("KUBECONFIG", kubeconfig)).exits(exit_code(args)).notes(GAVE_UP));
        }
    });
}

#[test]
fn a_later_read_or_a_write_that_hangs_is_given_up_too() {
    let f = Fixture::new("hanging");
    f.deploy("web", json!({}), &[("web/a.yaml", &config_map("a", "1"))]);
    let proxy = f.cluster.fault_proxy("admin");
    for (request, args) in [("/revisions", "wait web"), ("/revisions", "sync web"), ("fieldManager=", "refresh web")] {
        proxy.inject(&[request], Fault::Silence);
        impatient(&f, &proxy.kubeconfig(), args).exits(exit_code(args)).notes(GAVE_UP);
        assert!(proxy.hits() > 0, "{args}");
    }
    proxy.heal();
    impatient(&f, &proxy.kubeconfig(), "wait web --commit 0000000").exits(1).says("Gave up on web after 3s");
}
