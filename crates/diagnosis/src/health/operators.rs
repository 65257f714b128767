//! Verdicts on custom resources, by the rules in `operators/`. Their format is in `docs/reference/operators.md`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use ksync_manifest::Object;
use serde::Deserialize;

use super::conditions::{self, is_behind, unseen};
use super::predicate::{Path, Predicate, fits};
use super::{Verdict, conventions};
use crate::edges::is_custom;
use crate::json::holds;
use crate::reason;

const FILES: &[&str] = &[
    include_str!("../../operators/data.yaml"),
    include_str!("../../operators/delivery.yaml"),
    include_str!("../../operators/infrastructure.yaml"),
    include_str!("../../operators/services.yaml"),
];

/// A test makes sure that every file parses.
static ENTRIES: LazyLock<Vec<Entry>> = LazyLock::new(|| FILES.iter().flat_map(|file| parse(file)).flatten().collect());

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    groups: Vec<String>,
    /// Every kind, if there are none.
    #[serde(default)]
    kinds: Vec<String>,
    nature: Option<Nature>,
    /// Where the operator explains a state that is not a condition.
    #[serde(default)]
    messages: Vec<Message>,
    #[serde(default)]
    rules: Vec<Rule>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
enum Nature {
    /// Configuration, which may never get a status.
    Passive,
    /// Its operator always reports a state, and a rollout must wait for that.
    Reports,
    RunsToAnEnd,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
enum Outcome {
    Healthy,
    /// Healthy even if the status is behind, because the operator may have stopped writing it.
    Inactive,
    Progressing,
    Degraded,
    Finished,
    Failed,
}

#[derive(Deserialize)]
#[serde(try_from = "BTreeMap<Outcome, String>")]
struct Rule {
    outcome: Outcome,
    /// The one that the verdict's message describes.
    first: Predicate,
    others: Vec<Predicate>,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Message(Path);

/// Some operators, such as Spark's, have a group that looks like one of Kubernetes' own.
fn entry_for(group: &str, kind: &str) -> Option<&'static Entry> {
    group.contains('.').then(|| ENTRIES.iter().find(|entry| entry.covers(group, kind))).flatten()
}

pub(crate) fn has_rules(kind: &ksync_manifest::GroupKind) -> bool {
    entry_for(&kind.group, &kind.kind).is_some()
}

pub(super) fn judge(object: &Object) -> Verdict {
    let Some(entry) = entry_for(object.group(), object.kind()) else { return without_rules(object) };
    if let Some(verdict) = entry.rules.iter().find_map(|rule| entry.apply(rule, object)) {
        return verdict;
    }
    if entry.nature == Some(Nature::RunsToAnEnd) {
        return Verdict::progressing(reason::JOB_RUNNING, format!("{object} has not finished yet"));
    }
    let verdict = conventions::judge(object);
    match entry.nature {
        Some(Nature::Reports) if verdict.is_assumed => {
            Verdict::progressing(reason::ROLLOUT_PENDING, "its controller has not reported its state yet")
        }
        Some(Nature::Passive) => Verdict { is_assumed: false, ..verdict },
        _ => Verdict { is_assumed: verdict.is_assumed && is_custom(object), ..verdict },
    }
}

fn without_rules(object: &Object) -> Verdict {
    if !is_custom(object) {
        conditions::judge(object)
    } else if object.group() == ksync_api::GROUP {
        // The conditions of ksync's own kinds are exact, and their other fields describe what they deploy.
        let verdict = conditions::judge(object);
        Verdict { is_assumed: verdict.is_healthy() && !holds(object, "Ready"), ..verdict }
    } else {
        conventions::judge(object)
    }
}

/// A file maps the name of each operator to its entries.
fn parse(file: &str) -> Result<Vec<Entry>, String> {
    let operators: BTreeMap<String, Vec<Entry>> = serde_saphyr::from_str(file).map_err(|error| error.to_string())?;
    Ok(operators.into_values().flatten().collect())
}

impl Entry {
    fn covers(&self, group: &str, kind: &str) -> bool {
        self.groups.iter().any(|pattern| fits(group, pattern))
            && (self.kinds.is_empty() || self.kinds.iter().any(|pattern| fits(kind, pattern)))
    }

    fn apply(&self, rule: &Rule, object: &Object) -> Option<Verdict> {
        let witness = rule.first.witness(object)?;
        if !rule.others.iter().all(|other| other.witness(object).is_some()) {
            return None;
        }
        let message = || {
            let said = self.messages.iter().find_map(|Message(path)| path.text(object));
            rule.first.explain(object, witness, said.unwrap_or_default())
        };
        Some(match rule.outcome {
            Outcome::Inactive => Verdict::healthy(),
            Outcome::Finished => Verdict { finished: true, ..Verdict::healthy() },
            Outcome::Failed => Verdict { terminal: true, ..Verdict::degraded(reason::JOB_FAILED, message()) },
            _ if self.nature != Some(Nature::RunsToAnEnd) && conventions::is_paused(object) => {
                // A pause does not undo a failure that the operator still reports.
                let is_failing = rule.outcome == Outcome::Degraded && !is_behind(object);
                if is_failing { Verdict::degraded(reason::NOT_READY, message()) } else { Verdict::healthy() }
            }
            _ if is_behind(object) => unseen(),
            Outcome::Healthy => Verdict::healthy(),
            Outcome::Progressing => Verdict::progressing(reason::NOT_READY, message()),
            Outcome::Degraded => Verdict::degraded(reason::NOT_READY, message()),
        })
    }
}

impl TryFrom<BTreeMap<Outcome, String>> for Rule {
    type Error = String;

    fn try_from(mut source: BTreeMap<Outcome, String>) -> Result<Self, String> {
        let (outcome, tests) = source.pop_first().filter(|_| source.is_empty()).ok_or("a rule has one outcome")?;
        let mut predicates = tests.split(" and ").map(Predicate::parse);
        let first = predicates.next().ok_or("a rule needs a test")??;
        // A spec may hold secrets, so no message describes one.
        if !first.reads_status() && !matches!(outcome, Outcome::Healthy | Outcome::Inactive) {
            return Err(format!("{tests:?} must begin with a test of the status"));
        }
        Ok(Self { outcome, first, others: predicates.collect::<Result<_, _>>()? })
    }
}

impl TryFrom<String> for Message {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        let path = Path::parse(&source)?;
        if path.reads_status() { Ok(Self(path)) } else { Err(format!("{source:?} is not in the status")) }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_entry_parses_can_be_reached_and_fits_its_nature() {
        let entries: Vec<Entry> = FILES.iter().flat_map(|file| parse(file).unwrap()).collect();
        for (index, entry) in entries.iter().enumerate() {
            let name = format!("{:?} {:?}", entry.groups, entry.kinds);
            let has = |outcome| entry.rules.iter().any(|rule| rule.outcome == outcome);
            let runs = entry.nature == Some(Nature::RunsToAnEnd);
            assert!(!entry.groups.is_empty() && (entry.nature.is_some() || !entry.rules.is_empty()), "{name}");
            assert_eq!((has(Outcome::Finished), has(Outcome::Failed)), (runs, runs), "{name}");
            let any_kind = ["Other".to_owned()];
            for group in &entry.groups {
                for kind in if entry.kinds.is_empty() { &any_kind } else { &entry.kinds[..] } {
                    let object = Object::new(json!({"apiVersion": format!("{group}/v1"), "kind": kind}));
                    assert_eq!(
                        entries.iter().position(|entry| entry.covers(object.group(), object.kind())),
                        Some(index),
                        "{name}"
                    );
                }
            }
        }
    }

    #[test]
    fn a_malformed_rule_is_refused() {
        let file = |rule| format!("Some:\n  - groups: [a.io]\n    rules:\n      - {rule}\n");
        assert!(parse(&file("Degraded: status.items[type=A.B,reason=C|D].phase = Failed")).is_ok());
        for rule in [
            "Broken: status.phase = Failed",
            "Degraded: status.phase",
            "Degraded: status.phase == Failed",
            "Degraded: status.phase = Failed|",
            "Degraded: status.phase = A or status.phase = B",
            "Degraded: status.items[type = A",
            "Degraded: status.items[type] = A",
            "Degraded: phase = Failed",
            "Degraded: spec.password = *",
        ] {
            assert!(parse(&file(rule)).is_err(), "{rule}");
        }
    }
}
