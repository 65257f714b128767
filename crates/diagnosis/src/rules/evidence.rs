//! Why a program fails: clues from its log, each confirmed against the cluster. No text of a log gets into a fault.

use ksync_manifest::{Object, ObjectId};

use super::calls::{self, Outcome};
use super::container::Container;
use super::{access, service};
use crate::case::Case;
use crate::edges::calls::Call;
use crate::edges::containers;
use crate::edges::table::SERVICE;
use crate::fault::Fault;
use crate::json::Json;
use crate::logs::{LOCALHOST, Log};
use crate::script::Script;
use crate::words::{between, mentions};
use crate::{Depth, Query, reason};

const PROGRAM_FAULTS: [&str; 7] = [
    reason::CRASH_LOOP_BACK_OFF,
    reason::CONTAINER_FAILED,
    reason::JOB_FAILED,
    reason::READINESS_PROBE_FAILED,
    reason::LIVENESS_PROBE_FAILED,
    reason::STARTUP_PROBE_FAILED,
    reason::INIT_CONTAINER_STUCK,
];
/// A program works without these, however much it complains.
const OPTIONAL_CALLEES: [&str; 9] =
    ["jaeger", "zipkin", "otel", "collector", "statsd", "tracing", "metric", "telemetry", "tempo"];
const MOST_ADDRESSES_FROM_A_LOG: usize = 5;

/// How sure it is that the container has a problem at all.
#[derive(Clone, Copy, PartialEq)]
enum Trouble {
    /// It is ready, so only a line that it keeps repeating counts.
    Unseen,
    Failing,
    /// An init container that does not end waits for what its command names, whether or not it says so.
    Waiting,
}

/// If the container has a fault that its program has caused, looks for what is behind that.
pub(super) fn explain<'a>(case: &mut Case<'a>, container: &Container<'a>) {
    let is_its_own = |fault: &Fault| {
        fault.container.as_deref() == Some(container.name()) && PROGRAM_FAULTS.contains(&&*fault.reason)
    };
    let Some(own) = case.faults().iter().find(|fault| is_its_own(fault)).cloned() else { return };
    if own.reason == reason::INIT_CONTAINER_STUCK && Script::of(container.spec).gives_up() {
        return;
    }
    let has_ended = own.reason != reason::READINESS_PROBE_FAILED && own.reason != reason::INIT_CONTAINER_STUCK;
    let previous = has_ended && container.running_since().is_some() && container.restarts() > 0;
    let log = case.log(container.pod, container.name(), previous).unwrap_or_default();
    let trouble = if own.reason == reason::INIT_CONTAINER_STUCK { Trouble::Waiting } else { Trouble::Failing };
    if confirm(case, container, log, trouble) {
        case.faults().iter_mut().filter(|fault| is_its_own(fault)).for_each(|fault| fault.symptom = true);
    }
}

/// The same for the line that a ready container keeps repeating. Tells whether it has found a fault.
pub(super) fn search<'a>(case: &mut Case<'a>, container: &Container<'a>, log: Log<'a>) -> bool {
    confirm(case, container, log, Trouble::Unseen)
}

fn confirm<'a>(case: &mut Case<'a>, container: &Container<'a>, log: Log<'a>, trouble: Trouble) -> bool {
    let is_denied = log.denials().iter().any(|denial| access::confirm(case, container, denial));
    // An instance that has only just started has not said anything yet, and the cause must not flap.
    let is_remembered = log.is_empty() && access::recall(case, container);
    let has_conflict = trouble == Trouble::Failing
        && log.has_address_in_use()
        && port_conflict(container).map(|fault| case.find(fault)).is_some();
    let calls_itself = call_to_localhost(case, container, log).map(|fault| case.find(fault)).is_some();
    is_denied | is_remembered | has_conflict | calls_itself | failed_calls(case, container, log, trouble)
}

fn failed_calls<'a>(case: &mut Case<'a>, container: &Container<'a>, log: Log<'a>, trouble: Trouble) -> bool {
    let pod = container.pod;
    let earlier: Vec<_> = case
        .earlier(pod)
        .flat_map(|cause| cause.chain.iter().skip_while(|link| link.kind != "Pod").skip(1))
        .map(ObjectId::from)
        .collect();
    if trouble != Trouble::Waiting && earlier.is_empty() && log.network_errors().next().is_none() {
        return false;
    }
    let mut own = calls::of(case, pod);
    own.retain(|call| call.container == container.name());
    let mut built_in = log.unreached();
    built_in.retain(|address| own.iter().all(|call| call.address.host != address.host));
    let names_nobody = built_in.is_empty() && own.iter().all(|call| log.errors_about(&[&call.address.host]) == 0);
    for mut address in built_in.into_iter().take(MOST_ADDRESSES_FROM_A_LOG) {
        // What is stored may name only a Service that exists, or one that is nearly so called.
        address.is_certain &= case.depth == Depth::Searching;
        own.push(Call {
            address,
            container: container.name(),
            field: String::new(),
            config: None,
            is_set_twice: false,
            port_setting: None,
        });
    }
    let mut is_explained = false;
    for call in own.iter().filter(|call| !mentions(&call.address.host, &OPTIONAL_CALLEES)) {
        let (Some(outcome), Some(callee)) = (calls::follow(case, pod, call), call.callee(pod.namespace())) else {
            continue;
        };
        let address = case
            .read_optional(&Query::all(SERVICE, &callee.service.namespace))
            .unwrap_or_default()
            .into_iter()
            .find(|one| one.name() == callee.service.name);
        let errors =
            log.errors_about(&[&call.address.host, address.map_or("", |service| service["spec"]["clusterIP"].text())]);
        let root = match &outcome {
            Outcome::Fails(obstacle) => obstacle.root.as_ref().map(ObjectId::from),
            Outcome::Reaches(service) => Some(service.id()),
        };
        let is_confirmed = match trouble {
            Trouble::Unseen => errors > 0,
            Trouble::Failing => {
                errors > 0
                    || root.is_some_and(|root| earlier.contains(&root))
                    || names_nobody && address.is_none() && log.fails_to_resolve()
            }
            Trouble::Waiting => errors > 0 || is_in_command(container, call),
        };
        if !is_confirmed {
            continue;
        }
        case.watch(Query::all(SERVICE, &callee.service.namespace));
        match outcome {
            Outcome::Fails(obstacle) => obstacle.blame(case, call),
            Outcome::Reaches(service) => lead_to(case, call, service),
        }
        is_explained = true;
    }
    is_explained
}

/// Whether the container's command has the address, or the variable that holds it.
fn is_in_command(container: &Container<'_>, call: &Call<'_>) -> bool {
    let variable = between(&call.field, "env[name=", "]").or_else(|| call.config.as_ref()?.1.strip_prefix("data."));
    let mut words = ["command", "args"].iter().flat_map(|list| container.spec[list].list());
    call.field.ends_with(".command")
        || call.field.ends_with(".args")
        || variable.is_some_and(|name| words.any(|word| word.text().contains(name)))
}

/// The callee's own fault is the root, whichever Application it belongs to. If it has none, nothing is added.
fn lead_to<'a>(case: &mut Case<'a>, call: &Call<'a>, service: &'a Object) {
    case.through_use(service.reference(), &call.field, |case| service::called(case, service));
}

/// An address that is right on a developer's machine, and that is often a program's default.
fn call_to_localhost(case: &mut Case<'_>, container: &Container<'_>, log: Log<'_>) -> Option<Fault> {
    let (pod, mut ports) = (container.pod, log.refused_on_localhost());
    // A sidecar that declares no port may still listen on this one, as a database's proxy does.
    for (_, other) in containers(&pod["spec"])
        .filter(|(place, other)| !place.starts_with("init") || other["restartPolicy"] == "Always")
    {
        let declared = other["ports"].list();
        let is_unknown = declared.is_empty() && other["name"] != container.name();
        ports.retain(|port| !is_unknown && declared.iter().all(|own| own["containerPort"] != *port));
    }
    if ports.is_empty() || pod["spec"]["hostNetwork"] == true {
        return None;
    }
    let services = case.read_optional(&Query::all(SERVICE, pod.namespace()))?;
    let (meant, port) = services.into_iter().filter(|one| !service::selects(one, pod)).find_map(|one| {
        Some((one, one["spec"]["ports"].list().iter().map(|own| own["port"].int()).find(|own| ports.contains(own))?))
    })?;
    let mut local: Vec<_> =
        container.spec["env"].list().iter().filter(|one| mentions(one["value"].text(), &LOCALHOST)).collect();
    if local.len() > 1 {
        local.retain(|one| {
            mentions(one["name"].text(), &[meant.name()]) || one["value"].text().contains(&format!(":{port}"))
        });
    }
    let field = local.first().map_or("env".to_owned(), |one| format!("env[name={}].value", one["name"].text()));
    let fault =
        container.fault(reason::PORT_NOT_FOUND, format!("calls localhost:{port}, where nothing in its Pod listens"));
    Some(
        fault
            .field(container.field(&field))
            .hint(format!("{meant} has that port. Give the program the host {}.", meant.name())),
    )
}

/// The containers of a Pod share one network.
fn port_conflict(container: &Container<'_>) -> Option<Fault> {
    let (spec, ports) = (&container.pod["spec"], container.spec["ports"].list());
    let mut others = containers(spec).filter(|(place, other)| {
        other["name"] != container.name() && (!place.starts_with("init") || other["restartPolicy"] == "Always")
    });
    let shared = others.find_map(|(_, other)| {
        let port = ports
            .iter()
            .find(|own| other["ports"].list().iter().any(|theirs| theirs["containerPort"] == own["containerPort"]));
        let is_twin = ["image", "command", "args", "env"].iter().all(|field| other[field] == container.spec[field]);
        let what =
            port.map(|port| format!("port {}", port["containerPort"])).or(is_twin.then(|| "its port".to_owned()))?;
        Some(format!("cannot listen on {what}, which container {} of the same Pod uses", other["name"]))
    });
    let on_host = || {
        (spec["hostNetwork"] == true)
            .then(|| "cannot listen, because it uses the node's network, where its port is taken".to_owned())
    };
    let fault = container.fault(reason::PORT_CONFLICT, shared.or_else(on_host)?);
    Some(fault.field(container.field("ports")).hint("Give one of the two programs another port."))
}
