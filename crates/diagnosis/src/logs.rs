//! Well-known lines in a container's log. They are only clues: a rule confirms each against the cluster.

use std::collections::BTreeMap;

use crate::addresses::{self, Address};
use crate::words::{between, mentions};

const UNRESOLVED: [&str; 16] = [
    "no such host",
    "not resolve",
    "can't resolve",
    "name or service not known",
    "bad address",
    "nxdomain",
    "can't find",
    "unknownhost",
    "unknown host",
    "enotfound",
    "eai_again",
    "name resolution",
    "host not found",
    "not translate host",
    "server misbehaving",
    "server host '",
];
const UNREACHED: [&str; 17] = [
    "connection refused",
    "econnrefused",
    "connect to",
    "connecting to",
    "timed out",
    "i/o timeout",
    "connection timeout",
    "connection to",
    "connection failed",
    "etimedout",
    "deadline exceeded",
    "no route to host",
    "unreachable",
    "unavailable",
    "not reach",
    "no response",
    "connection error",
];
/// With these, the program says that it does without.
const COPING: [&str; 9] = [
    "continuing",
    "proceeding",
    "going on without",
    "falling back",
    "optional ",
    "non-fatal",
    "not fatal",
    "ignoring",
    "skipping",
];
const ERRORS: [&str; 10] =
    ["error", "fatal", "exception", "panic", "failed", "denied", "refused", "forbidden", "timed out", "unable to"];
pub(crate) const LOCALHOST: [&str; 3] = ["localhost", "127.0.0.1", "::1"];
const VERBS: [&str; 8] = ["get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"];
/// A line counts as repeating if it is there this often, and also among the last few.
const REPEATS: usize = 3;
const RECENT_LINES: usize = 10;
const RECOVERIES: [&str; 6] = [
    "recovered",
    "connected to",
    "reconnected",
    "connection established",
    "successfully connected",
    "connected successfully",
];

#[derive(Clone, Copy, Default)]
pub(crate) struct Log<'a>(pub(crate) &'a str);

/// A request that RBAC has refused.
#[derive(Debug, PartialEq)]
pub(crate) struct Denial<'a> {
    pub(crate) user: &'a str,
    pub(crate) verb: &'a str,
    pub(crate) resource: &'a str,
    pub(crate) group: &'a str,
    /// Empty for the whole cluster.
    pub(crate) namespace: &'a str,
}

/// An error that a log has several times.
#[derive(Debug, PartialEq)]
pub(crate) struct Repeat<'a> {
    /// The last of its lines.
    pub(crate) line: &'a str,
    /// Whether the log has gone on for much longer than it ever did between two of them.
    pub(crate) has_stopped: bool,
}

impl<'a> Log<'a> {
    pub(crate) fn is_empty(self) -> bool {
        self.0.trim().is_empty()
    }

    pub(crate) fn network_errors(self) -> impl Iterator<Item = &'a str> {
        self.0
            .lines()
            .filter(|line| (mentions(line, &UNRESOLVED) || mentions(line, &UNREACHED)) && !mentions(line, &COPING))
    }

    /// How many of those lines have one of these hosts or IP addresses.
    pub(crate) fn errors_about(self, names: &[&str]) -> usize {
        let is_it = |word: &str| {
            names.iter().any(|name| {
                !name.is_empty() && word.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
            })
        };
        self.network_errors()
            .filter(|line| {
                line.split(|letter: char| !letter.is_ascii_alphanumeric() && !"-.".contains(letter)).any(is_it)
            })
            .count()
    }

    pub(crate) fn fails_to_resolve(self) -> bool {
        self.network_errors().any(|line| mentions(line, &UNRESOLVED))
    }

    /// Those that it could not reach, which the program may have built in.
    pub(crate) fn unreached(self) -> Vec<Address> {
        let mut found = Vec::new();
        for line in self.network_errors() {
            let starts = [
                "tcp: lookup ",
                "udp: lookup ",
                "ENOTFOUND ",
                "resolve host: ",
                "bad address '",
                "UnknownHostException: ",
                "upstream \"",
                "EAI_AGAIN ",
                "translate host name \"",
                "server host '",
                "(host='",
            ];
            let named = starts.iter().filter_map(|start| line.split_once(start)?.1.split([' ', ':', '\'', '"']).next());
            found.extend(named.filter(|host| addresses::is_host(host)).map(|host| Address {
                host: host.to_owned(),
                port: None,
                is_certain: true,
            }));
            // `main.go:42` has the form of an address too.
            found.extend(
                addresses::in_text(line)
                    .into_iter()
                    .filter(|address| address.is_certain || !address.host.contains('.')),
            );
        }
        found.sort_by(|one, other| (&one.host, other.port).cmp(&(&other.host, one.port)));
        found.dedup_by(|later, kept| {
            kept.is_certain |= later.host == kept.host && later.is_certain;
            later.host == kept.host
        });
        found
    }

    /// The API server's words, whose quotes a JSON log escapes.
    pub(crate) fn denials(self) -> Vec<Denial<'a>> {
        let denial = |line: &'a str| {
            let quoted = |after: &str| Some(between(line.split_once(after)?.1, "\"", "\"")?.trim_end_matches('\\'));
            let verb = between(line, "\" cannot ", " ").filter(|verb| VERBS.contains(verb))?;
            let (resource, group) = (quoted(" resource ")?, quoted(" in API group ")?);
            let namespace = if line.contains(" at the cluster scope") { "" } else { quoted(" in the namespace ")? };
            let is_name = |name: &str| {
                name.len() <= 100
                    && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.' | b'/'))
            };
            [resource, group, namespace].into_iter().all(is_name).then_some(Denial {
                user: quoted("User ")?,
                verb,
                resource,
                group,
                namespace,
            })
        };
        let mut all: Vec<_> = self.0.lines().filter_map(denial).collect();
        all.sort_by_key(|one| (one.namespace, one.resource, one.verb));
        all.dedup();
        all
    }

    pub(crate) fn has_address_in_use(self) -> bool {
        mentions(self.0, &["address already in use", "address in use", "eaddrinuse"])
    }

    /// The ports of the Pod itself that the program could not connect to.
    pub(crate) fn refused_on_localhost(self) -> Vec<i64> {
        let lines = self.0.lines().filter(|line| mentions(line, &["refused"]));
        let rests = lines.flat_map(|line| LOCALHOST.iter().filter_map(move |host| Some(line.split_once(host)?.1)));
        let port = |rest: &str| {
            let digits =
                rest.trim_start_matches(']').strip_prefix(':').or_else(|| Some(rest.split_once("port ")?.1))?;
            digits.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok()
        };
        rests.filter_map(port).collect()
    }

    /// The ports that the program says it listens on.
    pub(crate) fn listening_ports(self) -> Vec<i64> {
        let lines = self.0.lines().filter_map(|line| {
            ["istening", "erving on", "unning on"].iter().find_map(|word| Some(line.split_once(word)?.1))
        });
        let after_marks = lines.flat_map(|rest| rest.split(':').skip(1).chain(rest.split("port ").skip(1)));
        after_marks
            .filter_map(|text| text.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok())
            .filter(|port| (80..=65535).contains(port))
            .collect()
    }

    /// Error lines that differ only in their numbers are one kind. This is the kind that there is most of.
    pub(crate) fn repeated_error(self) -> Option<Repeat<'a>> {
        let is_served = |line: &str| {
            let status = line.split_once(" HTTP/").and_then(|(_, rest)| rest.split(' ').nth(1));
            status.is_some_and(|status| status.len() == 3 && status.starts_with(['2', '3']))
        };
        let is_benign = |line: &str| {
            line.starts_with("INFO")
                || is_served(line)
                || mentions(
                    line,
                    &[
                        "error=nil",
                        "error=<nil>",
                        "\"error\":null",
                        "errors=0",
                        "failed=0",
                        "failed=false",
                        " info ",
                        "[info]",
                        " 0 error",
                        " 0 failed",
                        "level=info",
                        "level=debug",
                        "\"level\":\"info\"",
                    ],
                )
        };
        let newest_first: Vec<_> = self.0.lines().rev().collect();
        let is_error = |line: &str| (mentions(line, &ERRORS) || mentions(line, &UNRESOLVED)) && !is_benign(line);
        let mut kinds = BTreeMap::<String, Vec<usize>>::new();
        for (age, line) in newest_first.iter().enumerate().filter(|(_, line)| is_error(line)) {
            let shape = line.split(' ').filter(|word| !word.contains(|letter: char| letter.is_ascii_digit())).collect();
            kinds.entry(shape).or_default().push(age);
        }
        let repeats = kinds.into_values().filter(|ages| ages.len() >= REPEATS && ages[0] < RECENT_LINES);
        let repeats = repeats.filter_map(|ages| {
            let longest_gap = ages.windows(2).map(|pair| pair[1] - pair[0] - 1).max()?;
            let after_a_gap = &newest_first[..ages[0].saturating_sub(longest_gap)];
            let has_recovered = after_a_gap
                .iter()
                .any(|line| mentions(line, &RECOVERIES) && !mentions(line, &["not ", "no "]) && !is_error(line));
            let repeat = Repeat { line: newest_first[ages[0]], has_stopped: ages[0] > 2 * longest_gap };
            (!has_recovered).then_some((ages.len(), repeat))
        });
        repeats.max_by_key(|(count, repeat)| (!repeat.has_stopped, *count)).map(|(_, repeat)| repeat)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_denial_is_read_from_plain_and_from_json_lines() {
        let plain = r#"pods is forbidden: User "system:serviceaccount:shop:web" cannot list resource "pods" in API group "" in the namespace "shop""#;
        let wanted = [Denial {
            user: "system:serviceaccount:shop:web",
            verb: "list",
            resource: "pods",
            group: "",
            namespace: "shop",
        }];
        assert_eq!(Log(plain).denials(), wanted);
        assert_eq!(Log(&serde_json::json!({"msg": plain}).to_string()).denials(), wanted);
        assert_eq!(Log(&plain.replace("\"pods\"", "\"Pa55 word\"")).denials(), []);
    }

    #[test]
    fn a_host_counts_only_as_a_whole_word_in_an_error() {
        let log = Log(
            "using db\ndial tcp: lookup db-replica on 10.96.0.10:53: no such host\nconnect to cache.shop.svc failed",
        );
        assert_eq!(["db", "db-replica", "cache"].map(|host| log.errors_about(&[host])), [0, 1, 1]);
        assert_eq!(log.unreached().iter().map(|one| &*one.host).collect::<Vec<_>>(), ["cache.shop.svc", "db-replica"]);
    }

    #[test]
    fn an_error_that_the_program_copes_with_is_no_clue() {
        let log = Log("WARN dial tcp: lookup cache: no such host, continuing without it\nFATAL: invalid MODE");
        assert_eq!((log.errors_about(&["cache"]), log.fails_to_resolve(), log.unreached().len()), (0, false, 0));
    }

    #[test]
    fn an_error_repeats_only_if_it_is_still_recent() {
        let errors = "12:00:01 ERROR cannot write\n12:00:02 ERROR cannot write\n12:00:03 ERROR cannot write\n";
        assert_eq!(Log(errors).repeated_error().unwrap().line, "12:00:03 ERROR cannot write");
        assert_eq!(Log(&errors.replace("ERROR", "INFO no error,")).repeated_error(), None);
        assert_eq!(Log(&(errors.to_owned() + &"served a request\n".repeat(10))).repeated_error(), None);
    }

    #[test]
    fn a_burst_of_errors_has_stopped_and_a_loop_has_not() {
        let has_stopped = |log: String| Log(&log).repeated_error().map(|repeat| repeat.has_stopped);
        assert_eq!(has_stopped("ERROR denied\n".repeat(6) + "labels are off\n"), Some(true));
        assert_eq!(has_stopped("ERROR denied\n".repeat(6) + "not reconnected\nprobe succeeded\n"), Some(true));
        assert_eq!(has_stopped("ERROR denied\n  at main\n  at run\ntrying again\n".repeat(3)), Some(false));
        assert_eq!(has_stopped("ERROR denied\none shard recovered\n".repeat(3)), Some(false));
        assert_eq!(has_stopped("ERROR denied\n".repeat(6) + "recovered\n"), None);
        assert_eq!(has_stopped("\"GET /api/error-codes HTTP/1.1\" 200 12\n".repeat(6)), None);
    }

    #[test]
    fn the_clients_of_databases_name_the_host_in_their_own_ways() {
        for line in [
            r#"could not translate host name "db" to address: Name or service not known"#,
            "ERROR 2005 (HY000): Unknown MySQL server host 'db' (-2)",
            "HTTPConnectionPool(host='db', port=80): [Errno -2] Name or service not known",
            "Error: getaddrinfo EAI_AGAIN db",
        ] {
            assert_eq!(Vec::from_iter(Log(line).unreached().into_iter().map(|one| one.host)), ["db"], "{line}");
        }
    }

    #[test]
    fn a_refusal_on_localhost_gives_its_port() {
        for (line, wanted) in [
            ("Error 111 connecting to localhost:6379. Connection refused.", &[6379][..]),
            ("dial tcp [::1]:5672: connect: connection refused", &[5672]),
            (r#"connection to server at "localhost", port 5432 failed: Connection refused"#, &[5432]),
            ("listening on localhost:8080", &[]),
        ] {
            assert_eq!(Log(line).refused_on_localhost(), wanted, "{line}");
        }
    }
}
