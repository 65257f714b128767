//! What the words mean that controllers put in phases, reasons and the types of conditions.

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Meaning {
    Good,
    Paused,
    Waiting,
    Error,
}

const ERROR: &str = "abort aborted backoff broken canceled cancelled conflict corrupt corrupted crash crashed crashloopbackoff degraded \
    denied err error errored errors evicted exceeded exception expired fail failed failing failure failures fatal faulted \
    forbidden incompatible invalid killed malformed misconfigured refused rejected stalled timedout timeout unauthorized unhealthy \
    unrecoverable unschedulable unsuccessful unsupported";
const WAITING: &str = "applying awaiting binding bootstrapping building configuring connecting creating deleting \
    deploying disconnected down importing incomplete initialising initializing inprogress installing launching \
    migrating missing modifying new notready offline pending preparing processing progress progressing provisioning \
    queued reconciling recovering red resizing restarting restoring resuming retrying rolling scaling scheduling \
    starting stopping submitted syncing terminating unavailable unknown unreachable unready updating upgrading \
    validating wait waiting";
const PAUSED: &str = "disabled halted hibernated hibernating paused stopped suspended";
const GOOD: &str = "accepted active admitted applied available bound complete completed configured connected created \
    deployed done enabled established finished green healthy initialized installed ok online operational programmed \
    provisioned ready reconciled running stable succeeded success successful synced synchronized valid";
const NEGATIONS: &str = "0 no non not without";

/// Whether a list of words that are separated by spaces has this one.
pub(super) fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|other| other.eq_ignore_ascii_case(word))
}

/// `TLSCertNotReady` and `tls_cert not-ready` have the same four words. Whole words keep "err" out of "Deferred".
pub(super) fn words(text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    for part in text.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|part| !part.is_empty()) {
        let (letters, mut start) = (part.as_bytes(), 0);
        for index in 1..letters.len() {
            let ends_acronym = letters.get(index + 1).is_some_and(u8::is_ascii_lowercase);
            if letters[index].is_ascii_uppercase() && (!letters[index - 1].is_ascii_uppercase() || ends_acronym) {
                words.push(&part[start..index]);
                start = index;
            }
        }
        words.push(&part[start..]);
    }
    words
}

/// The meaning of the worst word in a phase or a reason, if any is known.
pub(super) fn meaning(text: &str) -> Option<Meaning> {
    let words = words(text);
    let of_word = |(index, word): (usize, &&str)| {
        let before = index.checked_sub(1).map_or("", |before| words[before]);
        let is_negated = is_among(before, NEGATIONS);
        let pair = format!("{before}{word}");
        if is_among(word, ERROR) || is_among(&pair, "backoff timedout") {
            let is_failover = words.get(index + 1).is_some_and(|next| is_among(next, "over"));
            (!is_negated).then_some(if is_failover { Meaning::Waiting } else { Meaning::Error })
        } else if is_among(word, GOOD) {
            Some(if is_negated { Meaning::Waiting } else { Meaning::Good })
        } else if is_among(&pair, "notfound") {
            // What it needs may be made a moment later.
            Some(Meaning::Waiting)
        } else if is_negated {
            None
        } else if is_among(word, WAITING) {
            Some(Meaning::Waiting)
        } else {
            is_among(word, PAUSED).then_some(Meaning::Paused)
        }
    };
    let worst = words.iter().enumerate().filter_map(of_word).max();
    // In `ProvisioningSucceeded`, the first word only names what has ended.
    let has_ended = matches!(words[..], [.., before, last]
        if is_among(last, "complete completed done finished succeeded success successful") && !is_among(before, NEGATIONS));
    if has_ended && worst == Some(Meaning::Waiting) { Some(Meaning::Good) } else { worst }
}

/// Prose has too many innocent uses for the other words.
pub(super) fn tells_of_error(message: &str) -> bool {
    let mut before = "";
    message.split([' ', ':', ',']).take(40).any(|word| {
        let is_negated = is_among(std::mem::replace(&mut before, word), NEGATIONS);
        is_among(word, "denied error failed forbidden invalid") && !is_negated
    })
}
