//! Why a container does not run, or does not keep running.

use ksync_manifest::Object;
use serde_json::Value;

use super::{endless, evidence, image, probe, references};
use crate::case::Case;
use crate::edges::{Need, containers};
use crate::fault::Fault;
use crate::json::Json;
use crate::reason;
use crate::words::{between, mentions};

/// After a run this long the kubelet forgets earlier crashes, and so do we.
const STABLE_RUN: i64 = 600;
/// A container has recovered once it has run twice as long as last time, and this much more.
const SETTLING: i64 = 10;
/// The same once its fault has been reported, since clearing it too early makes the diagnosis flap.
const SETTLING_AGAIN: i64 = 30;

pub(super) struct Container<'a> {
    pub(super) pod: &'a Object,
    pub(super) spec: &'a Value,
    pub(super) status: &'a Value,
    /// Under the Pod's spec.
    place: String,
}

impl<'a> Container<'a> {
    pub(super) fn all(pod: &'a Object) -> impl Iterator<Item = Self> {
        containers(&pod["spec"]).filter_map(move |(place, spec)| {
            let lists = ["initContainerStatuses", "containerStatuses"].map(|list| pod["status"][list].list());
            let status = lists.into_iter().flatten().find(|status| status["name"] == spec["name"])?;
            Some(Self { pod, spec, status, place })
        })
    }

    pub(super) fn name(&self) -> &'a str {
        self.spec["name"].text()
    }

    pub(super) fn field(&self, name: &str) -> String {
        format!("spec.{}.{name}", self.place).trim_end_matches('.').to_owned()
    }

    pub(super) fn fault(&self, reason: &str, what: impl AsRef<str>) -> Fault {
        let role = match (self.place.starts_with("init"), self.spec["restartPolicy"] == "Always") {
            (true, true) => "sidecar container",
            (true, false) => "init container",
            (false, _) => "container",
        };
        let message = format!("{role} {:?} {}", self.name(), what.as_ref());
        Fault::new(reason, message).container(self.name()).field(self.field(""))
    }

    pub(super) fn waiting_for(&self) -> &'a str {
        self.status["state"]["waiting"]["reason"].text()
    }

    pub(super) fn restarts(&self) -> i64 {
        self.status["restartCount"].int()
    }

    pub(super) fn running_since(&self) -> Option<jiff::Timestamp> {
        self.status["state"]["running"]["startedAt"].time()
    }

    /// How the latest instance that has ended did so, or null.
    pub(super) fn last_end(&self) -> &'a Value {
        let now = &self.status["state"]["terminated"];
        if now.is_null() { &self.status["lastState"]["terminated"] } else { now }
    }

    /// Whether it runs, but not yet for longer than an instance that crashed.
    pub(super) fn is_unsettled(&self, case: &mut Case<'_>) -> bool {
        let (end, since) = (self.last_end(), self.running_since());
        let lasted =
            end["startedAt"].time().zip(end["finishedAt"].time()).map(|(from, to)| to.as_second() - from.as_second());
        let margin = if case.earlier(self.pod).next().is_some() { SETTLING_AGAIN } else { SETTLING };
        // `Unknown` is a restart of the node, not of the container.
        since.is_some()
            && end["reason"] != "Unknown"
            && lasted.is_some_and(|lasted| lasted < STABLE_RUN && !case.elapsed(since, 2 * lasted + margin))
    }

    pub(super) fn is_init(&self) -> bool {
        self.place.starts_with("init")
    }

    /// Whether ending with code 0 is what it is meant to do.
    pub(super) fn runs_to_completion(&self) -> bool {
        self.spec["restartPolicy"] != "Always"
            && (self.place.starts_with("init") || self.pod["spec"]["restartPolicy"] != "Always")
    }

    /// With `restartPolicy: OnFailure` a Job's retries are restarts, and it is for the Job to give up.
    fn is_retried_by_its_job(&self) -> bool {
        self.runs_to_completion() && self.pod.controller().is_some_and(|owner| owner["kind"] == "Job")
    }

    pub(super) fn logs(&self) -> String {
        format!("`kubectl logs {} -n {} -c {}`", self.pod.name(), self.pod.namespace(), self.name())
    }
}

pub(super) fn examine<'a>(case: &mut Case<'a>, container: &Container<'a>) {
    let said = container.status["state"]["waiting"]["message"].text();
    match container.waiting_for() {
        "ErrImagePull"
        | "ImagePullBackOff"
        | "InvalidImageName"
        | "ErrImageNeverPull"
        | "ImageInspectError"
        | "RegistryUnavailable"
        | "SignatureValidationFailed" => image::examine(case, container),
        "CreateContainerConfigError" => configuration(case, container, said),
        "CreateContainerError" | "RunContainerError" if was_cancelled(said) => {
            forgotten_crash(case, container)
                .into_iter()
                .for_each(|fault| case.find(fault.transient_if(container.is_retried_by_its_job())));
        }
        "CreateContainerError" | "RunContainerError" => case.find(cannot_start(container, said)),
        "PostStartHookError" => case.find(hook_failed(container)),
        _ => {
            if !keeps_restarting(case, container) {
                probe::readiness(case, container);
                probe::startup(case, container);
                endless::examine(case, container);
            }
            evidence::explain(case, container);
        }
    }
}

fn configuration<'a>(case: &mut Case<'a>, container: &Container<'a>, said: &str) {
    let is_its_own =
        |link: &crate::edges::Link<'_>| link.need == Need::Environment && link.container == container.name();
    if references::any_broken(case, container.pod, is_its_own) {
        return;
    }
    // The reference has been repaired, and the kubelet has not tried again yet.
    let is_about_a_reference = mentions(said, &["\" not found", "couldn't find key", "failed to sync"]);
    if is_about_a_reference && !case.has_hidden_reads() {
        return;
    }
    let why = said.split_once(" (pod: ").map_or(said, |(why, _)| why);
    let fault = container.fault(reason::CREATE_CONTAINER_CONFIG_ERROR, "cannot be set up").quote(why);
    case.find(if said.contains("runAsNonRoot") {
        fault
            .field(container.field("securityContext"))
            .hint("Set runAsUser to a number other than 0, or use an image that does.")
    } else {
        fault.hint("Check the container's env, envFrom and volumeMounts against the error above.")
    });
}

/// Finds the fault of a container that is restarted again and again, and tells whether there is one.
fn keeps_restarting<'a>(case: &mut Case<'a>, container: &Container<'a>) -> bool {
    let (end, is_running) = (container.last_end(), container.running_since().is_some());
    let is_forgotten = end.is_null() || end["reason"] == "StartError" && was_cancelled(end["message"].text());
    if let Some(fault) = is_forgotten.then(|| forgotten_crash(case, container)).flatten() {
        case.find(fault.transient_if(container.is_retried_by_its_job()));
        return true;
    }
    let is_done = container.runs_to_completion() && end["exitCode"] == 0;
    if end.is_null() || is_done || end["reason"] == "Unknown" || is_running && !container.is_unsettled(case) {
        return false;
    }
    let is_final = container.pod["spec"]["restartPolicy"] == "Never" && container.spec["restartPolicy"].is_null();
    // The Pod is about to fail as a whole, and then it is for its Job to say whether that matters.
    if is_final && container.pod.controller().is_some() && !case.elapsed(end["finishedAt"].time(), SETTLING) {
        return true;
    }
    let exited_by_itself = !matches!(end["reason"].text(), reason::OOM_KILLED | "StartError" | "ContainerCannotRun");
    if exited_by_itself && let Some(fault) = probe::kill(case, container) {
        case.find(fault);
        return true;
    }
    // One crash may be a dependency that was not up yet. Two are a loop.
    let ends = container.restarts() + i64::from(!is_running);

    if exited_by_itself && !is_final && (ends < 2 || ends < 5 && may_have_been_killed(case, container)) {
        return false;
    }
    let fault = if exited_by_itself && !is_final { Some(crash_loop(case, container)) } else { failure(container) };
    let is_retry = exited_by_itself && !is_final && container.is_retried_by_its_job();
    fault.into_iter().for_each(|fault| case.find(fault.transient_if(is_retry)));
    true
}

/// A busy kubelet sends Events later than statuses. They come in order, so a kill is reported before the back-off that
/// follows it.
fn may_have_been_killed<'a>(case: &mut Case<'a>, container: &Container<'a>) -> bool {
    let spec = container.spec;
    let killers = [&spec["livenessProbe"], &spec["startupProbe"], &spec["lifecycle"]["postStart"]];
    let settles_it = |event: &&Object| {
        matches!(event["reason"].text(), "BackOff" | "FailedPostStartHook") && probe::is_about(event, container)
    };
    matches!(container.last_end()["exitCode"].int(), 0 | 137 | 143)
        && killers.iter().any(|killer| killer.is_object())
        && case.events(container.pod).is_some_and(|events| !events.iter().any(settles_it))
}

fn crash_loop<'a>(case: &mut Case<'a>, container: &Container<'a>) -> Fault {
    if container.spec["lifecycle"]["postStart"].is_object() {
        let events = case.events(container.pod).unwrap_or_default();
        if events.iter().any(|event| event["reason"] == "FailedPostStartHook" && probe::is_about(event, container)) {
            return hook_failed(container);
        }
    }
    keeps_exiting(container, container.last_end()["exitCode"].int())
}

/// The kubelet removes an init container's last instance, and may show the next one without it. A busy one may also
/// call off a start. The earlier cause then remains until an instance has run for a while.
fn forgotten_crash(case: &mut Case<'_>, container: &Container<'_>) -> Option<Fault> {
    let code = case
        .earlier(container.pod)
        .filter(|cause| cause.reason == reason::CRASH_LOOP_BACK_OFF)
        .find(|cause| cause.container.as_deref() == Some(container.name()))?
        .exit_code?;
    let since = container.running_since();
    let has_settled = since.is_some() && case.elapsed(since, SETTLING_AGAIN);
    (container.restarts() > 0 && !has_settled).then(|| keeps_exiting(container, code.into()))
}

fn keeps_exiting(container: &Container<'_>, code: i64) -> Fault {
    let hint = match code {
        0 => "It must keep running. Unless its log says why it stops, run the server in the foreground, or use a Job."
            .to_owned(),
        _ => format!("Its log should show why: {}.", container.logs()),
    };
    container
        .fault(reason::CRASH_LOOP_BACK_OFF, format!("keeps exiting with {}", exit(code)))
        .exit_code(code)
        .hint(hint)
}

/// What is wrong with the way that the container last ended.
///
/// Its termination message is left out: it is the program's own output, and may hold a secret.
pub(super) fn failure(container: &Container<'_>) -> Option<Fault> {
    let end = container.last_end();
    match (end["reason"].text(), end["exitCode"].int()) {
        (reason::OOM_KILLED, _) => Some(out_of_memory(container)),
        ("StartError", _) if was_cancelled(end["message"].text()) => super::pod::has_failed(container.pod).then(|| {
            let fault = container.fault(reason::POD_FAILED, "did not start, because its node called that off");
            fault.quote(end["message"].text()).hint("A busy node may do that. Replace the Pod, or run its Job again.")
        }),
        ("StartError" | "ContainerCannotRun", _) => Some(cannot_start(container, end["message"].text())),
        (_, 0) => None,
        // A sidecar is stopped when the rest has ended.
        _ if container.spec["restartPolicy"] == "Always" => None,
        (_, code) => {
            let fault =
                container.fault(reason::CONTAINER_FAILED, format!("exited with {}", exit(code))).exit_code(code);
            Some(fault.hint(format!("Its log should show why: {}.", container.logs())))
        }
    }
}

fn out_of_memory(container: &Container<'_>) -> Fault {
    match container.spec["resources"]["limits"]["memory"].as_str() {
        Some(limit) => container
            .fault(reason::OOM_KILLED, format!("was killed for using more than its memory limit of {limit}"))
            .field(container.field("resources.limits.memory"))
            .hint("Raise the limit, or make the program use less: a runtime's heap must be set below the limit."),
        None => container
            .fault(reason::OOM_KILLED, "has no memory limit, and was killed when its node ran out of memory")
            .field(container.field("resources"))
            .hint("Request the memory that it needs, so that it gets a node with room for it."),
    }
}

/// A node cancels a start when the Pod is deleted, and at times under load. Neither is a fault of the container.
fn was_cancelled(said: &str) -> bool {
    said.contains("context canceled")
}

fn cannot_start(container: &Container<'_>, said: &str) -> Fault {
    let fault = |what: String| container.fault(reason::RUN_CONTAINER_ERROR, what);
    // runc and crun word it differently.
    let named = between(said, "exec: \"", "\"").or(between(said, "executable file `", "`")).or(between(
        said,
        "exec container process `",
        "`",
    ));
    let own = container.spec["command"][0].as_str().filter(|_| said.contains("open executable"));
    let Some(program) = named.or(own).filter(|_| !mentions(said, &["exec format error"])) else {
        let why = said.rsplit_once("container process: ").map_or(said, |(_, why)| why);
        return fault("cannot be started".to_owned())
            .quote(why)
            .hint("Check its command, working directory, user and mounts.");
    };
    let image = container.spec["image"].text();
    let (problem, hint) =
        if mentions(said, &["permission denied", "is a directory", "operation not permitted", "not executable"]) {
            (
                "is not executable",
                "Name a program, or make the file executable; a mounted script needs `defaultMode: 0755`.",
            )
        } else if program.contains(' ') {
            (
                "does not exist",
                "The first item of `command` is the program alone. Make each argument an item of its own.",
            )
        } else {
            ("does not exist", "Correct the command, or use an image that has the program.")
        };
    fault(format!("cannot be started: {program:?} {problem} in image {image}"))
        .field(container.field("command"))
        .hint(hint)
}

fn hook_failed(container: &Container<'_>) -> Fault {
    container
        .fault(reason::POST_START_HOOK_FAILED, "is stopped each time because its postStart hook fails")
        .field(container.field("lifecycle.postStart"))
        .hint("Correct the hook. It runs at once, and may be too early for the program that it talks to.")
}

fn exit(code: i64) -> String {
    let meaning = match code {
        126 => " (a command is not executable)",
        127 => " (a command was not found)",
        134 => " (SIGABRT)",
        137 => " (SIGKILL)",
        139 => " (SIGSEGV)",
        143 => " (SIGTERM)",
        _ => "",
    };
    format!("code {code}{meaning}")
}
