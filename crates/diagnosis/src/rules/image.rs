//! Images that cannot be pulled.

use ksync_manifest::Object;

use super::container::Container;
use super::{probe, references};
use crate::case::Case;
use crate::edges::{Link, Need, links};
use crate::json::Json;
use crate::words::{listing, mentions};
use crate::{Query, reason};

#[derive(Clone, Copy, PartialEq)]
enum Problem {
    Platform,
    ShortName,
    Throttled,
    Unauthorized,
    NotFound,
    Untrusted,
    Unreachable,
}

/// The first that fits counts: a refusal may go on to say that the repository might not exist.
const PROBLEMS: &[(Problem, &[&str])] = &[
    (Problem::Platform, &["no match for platform", "no matching manifest", "no image found in"]),
    (Problem::ShortName, &["short name mode", "short-name"]),
    (Problem::Throttled, &["toomanyrequests", "too many requests", "qps exceeded"]),
    (
        Problem::Unauthorized,
        &[
            "unauthorized",
            "access denied",
            "denied:",
            "resource is denied",
            "authentication required",
            "invalid username/password",
            "403 forbidden",
            "authorization failed",
            "no basic auth",
        ],
    ),
    (Problem::NotFound, &["not found", "manifest unknown", "name unknown"]),
    (Problem::Untrusted, &["x509:", "http response to https client"]),
    (
        Problem::Unreachable,
        &[
            "dial tcp",
            "no such host",
            "timeout",
            "connection re",
            "unreachable",
            "deadline exceeded",
            "pinging container registry",
        ],
    ),
];

pub(super) const MALFORMED: &str =
    "Write it as registry/name:tag, with the name in lower case. Look for a template value that came out empty.";

/// Whether the kubelet is sure to refuse the name. A blank one is left for an image trigger to fill.
pub(super) fn is_malformed(image: &str) -> bool {
    let is_foreign = |letter: char| !letter.is_ascii_alphanumeric() && !"._-:/@+[]".contains(letter);
    let named = image.split('@').next().unwrap_or_default();
    let last = named.rsplit('/').next().unwrap_or_default();
    let has_capitals = last.split(':').next().unwrap_or_default().contains(|letter: char| letter.is_ascii_uppercase());
    let has_gap = image.ends_with('@') || named.split('/').chain(last.split(':')).any(str::is_empty);
    !image.trim().is_empty() && (image.contains(is_foreign) || has_capitals || has_gap || last.split(':').count() > 2)
}

pub(super) fn examine<'a>(case: &mut Case<'a>, container: &Container<'a>) {
    let image = container.spec["image"].text();
    let fault = |reason, what: String| container.fault(reason, what).field(container.field("image"));
    match container.waiting_for() {
        reason::INVALID_IMAGE_NAME => {
            return case.find(
                fault(reason::INVALID_IMAGE_NAME, format!("names the image {image:?}, which is not a valid name"))
                    .hint(MALFORMED),
            );
        }
        reason::ERR_IMAGE_NEVER_PULL => {
            let what = format!("needs the image {image}, which is not on the node, and imagePullPolicy is Never");
            let hint = "Load the image onto the node, or set imagePullPolicy to IfNotPresent.";
            return case.find(fault(reason::ERR_IMAGE_NEVER_PULL, what).hint(hint));
        }
        _ => {}
    }
    let said = evidence(case, container);
    let problem = classify(said);
    // The registry has answered these without asking for credentials.
    let was_let_in = matches!(problem, Some(Problem::NotFound | Problem::Platform));
    if !was_let_in && references::any_broken(case, container.pod, |link| link.need == Need::Pull) {
        return;
    }
    let registry = registry(image);
    let (why, hint) = match problem {
        Some(Problem::NotFound) => {
            (": the registry has no such name or tag".to_owned(), not_found(case, container.pod))
        }
        Some(Problem::Unauthorized) => {
            (format!(": {registry} refuses access (unauthorized)"), credentials(container.pod, registry))
        }
        Some(Problem::Unreachable) => (
            format!(": the registry {registry} is unreachable from the node"),
            "Check the registry's name, and the node's DNS, proxy and firewall.".to_owned(),
        ),
        Some(Problem::Untrusted) => (
            format!(": the node cannot make a trusted connection to {registry}"),
            "Give the registry a valid certificate, or add its CA to the nodes' container runtime.".to_owned(),
        ),
        Some(Problem::Platform) => (
            ": it is not built for the node's platform".to_owned(),
            "Build it for that architecture, or select nodes by kubernetes.io/arch.".to_owned(),
        ),
        Some(Problem::ShortName) => (
            ": the node does not guess a registry".to_owned(),
            "Write the name with its registry, as in docker.io/library/NAME.".to_owned(),
        ),
        Some(Problem::Throttled) => {
            (": pulls are being rate-limited".to_owned(), "Wait, pull with credentials, or use a mirror.".to_owned())
        }
        None => (
            String::new(),
            "Check the image's name and tag, the pull Secrets, and that the node reaches the registry.".to_owned(),
        ),
    };
    // The kubelet alternates between ErrImagePull and ImagePullBackOff; the fault is the same.
    let fault = fault(reason::IMAGE_PULL_BACK_OFF, format!("cannot pull the image {image}{why}"));
    case.find(fault.quote(innermost(said, problem)).hint(hint).transient_if(problem == Some(Problem::Throttled)));
}

/// Before Kubernetes 1.32, a container that is backing off no longer says why; its Events do.
fn evidence<'a>(case: &mut Case<'a>, container: &Container<'a>) -> &'a str {
    let said = container.status["state"]["waiting"]["message"].text();
    if container.waiting_for() != reason::IMAGE_PULL_BACK_OFF || said.contains("\": ") {
        return said;
    }
    let events = case.events(container.pod).unwrap_or_default();
    let mut messages =
        events.iter().filter(|event| probe::is_about(event, container)).filter_map(|event| event["message"].as_str());
    messages.rfind(|message| message.starts_with("Failed to pull image")).unwrap_or_default()
}

fn classify(said: &str) -> Option<Problem> {
    // Quoted names and addresses are the user's, and may hold any of these words.
    let unquoted: String = said.split('"').step_by(2).collect();
    PROBLEMS.iter().find(|(_, phrases)| mentions(&unquoted, phrases)).map(|(problem, _)| *problem)
}

/// The runtime wraps the error in several layers that each repeat the image's name.
fn innermost(said: &str, problem: Option<Problem>) -> &str {
    if problem == Some(Problem::NotFound) { "" } else { said.rsplit_once("\": ").map_or(said, |(_, last)| last) }
}

fn registry(image: &str) -> &str {
    let host = image.split_once('/').map(|(host, _)| host);
    host.filter(|host| host.contains(['.', ':']) || *host == "localhost").unwrap_or("Docker Hub")
}

fn not_found(case: &mut Case<'_>, pod: &Object) -> String {
    let hint = "Correct the name or the tag, or push the image.";
    let is_absent = |link: &Link<'_>| {
        link.need == Need::Pull && case.read_optional(&Query::named(&link.id())).is_some_and(|found| found.is_empty())
    };
    match links(pod).into_iter().find(is_absent) {
        Some(link) => format!(
            "{hint} If it is private, create the missing pull Secret {:?}: some registries \
             report private images as not found.",
            link.target.name
        ),
        None => hint.to_owned(),
    }
}

fn credentials(pod: &Object, registry: &str) -> String {
    let secrets: Vec<String> =
        links(pod).into_iter().filter(|link| link.need == Need::Pull).map(|link| link.target.to_string()).collect();
    if secrets.is_empty() {
        format!(
            "The Pod has no imagePullSecrets. Add one for {registry}, or correct the name: many registries \
             also refuse access to an image that does not exist."
        )
    } else {
        format!(
            "Check that {} holds valid credentials for {registry}, and that the image's name is right.",
            listing(secrets)
        )
    }
}
