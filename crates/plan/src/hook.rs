//! Hook annotations: ksync's, Argo CD's and Helm's.

use ksync_api::{Operation, keys};
use ksync_manifest::Object;

use crate::marks::words;

const ARGO_HOOK: &str = "argocd.argoproj.io/hook";
const ARGO_DELETE_POLICY: &str = "argocd.argoproj.io/hook-delete-policy";
const HELM_HOOK: &str = "helm.sh/hook";
const HELM_DELETE_POLICY: &str = "helm.sh/hook-delete-policy";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum HookPhase {
    PreSync,
    Sync,
    PostSync,
}

enum Meaning {
    Runs(HookPhase, Option<Operation>),
    /// Never applied, as its author intends.
    Skipped,
    Unsupported,
    /// Helm 2's way to mark a CRD.
    Plain,
}

/// In order of precedence: the first annotation that an object has decides.
const VOCABULARIES: [(&str, &[(&str, Meaning)]); 3] = {
    use HookPhase::{PostSync, PreSync, Sync};
    use Meaning::{Plain, Runs, Skipped, Unsupported};
    use Operation::{Install, Rollback, Upgrade};
    [
        (keys::HOOK, &[("pre-sync", Runs(PreSync, None)), ("post-sync", Runs(PostSync, None)), ("skip", Skipped)]),
        (
            ARGO_HOOK,
            &[
                ("PreSync", Runs(PreSync, None)),
                ("Sync", Runs(Sync, None)),
                ("PostSync", Runs(PostSync, None)),
                ("Skip", Skipped),
                ("SyncFail", Unsupported),
                ("PreDelete", Unsupported),
                ("PostDelete", Unsupported),
            ],
        ),
        (
            HELM_HOOK,
            &[
                ("pre-install", Runs(PreSync, Some(Install))),
                ("post-install", Runs(PostSync, Some(Install))),
                ("pre-upgrade", Runs(PreSync, Some(Upgrade))),
                ("post-upgrade", Runs(PostSync, Some(Upgrade))),
                ("pre-rollback", Runs(PreSync, Some(Rollback))),
                ("post-rollback", Runs(PostSync, Some(Rollback))),
                ("test", Skipped),
                ("test-success", Skipped),
                ("test-failure", Skipped),
                ("pre-delete", Unsupported),
                ("post-delete", Unsupported),
                ("crd-install", Plain),
            ],
        ),
    ]
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hook {
    events: Vec<(HookPhase, Option<Operation>)>,
    /// Helm runs its hooks one at a time, and waits only for Jobs and Pods.
    pub is_helms: bool,
    pub delete_on_success: bool,
    pub delete_on_failure: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Plain,
    Hook(Hook),
    Skipped,
    /// The annotation and its value.
    Unsupported(String),
}

impl Hook {
    /// The rollouts that run it, in words.
    pub(crate) fn occasions(&self) -> String {
        let all = [
            (Operation::Install, "an install"),
            (Operation::Upgrade, "an upgrade"),
            (Operation::Rollback, "a rollback"),
        ];
        let own = all.into_iter().filter(|(operation, _)| !self.phases(*operation).is_empty());
        own.map(|(_, words)| words).collect::<Vec<_>>().join(" or ")
    }

    pub fn runs_in_a_rollback(&self) -> bool {
        !self.phases(Operation::Rollback).is_empty()
    }

    pub(crate) fn phases(&self, operation: Operation) -> Vec<HookPhase> {
        let runs = |only: &Option<Operation>| match operation {
            Operation::Unchanged => false,
            // A migration of the old commit must not run against today's data unless someone asks for that.
            Operation::Rollback => *only == Some(Operation::Rollback),
            Operation::RollbackWithHooks => *only != Some(Operation::Install),
            Operation::Install | Operation::Upgrade => only.is_none_or(|only| only == operation),
        };
        let mut phases: Vec<_> = self.events.iter().filter(|(_, only)| runs(only)).map(|(phase, _)| *phase).collect();
        phases.sort();
        phases.dedup();
        phases
    }
}

/// An unknown word is an error: applying a mistyped hook as a plain object, or skipping it, would both surprise.
pub(crate) fn role(object: &Object) -> Result<Role, String> {
    let annotated = |(key, known): &'static (&str, &[(&str, Meaning)])| Some((*key, *known, object.annotation(key)?));
    let Some((key, known, value)) = VOCABULARIES.iter().find_map(annotated) else { return Ok(Role::Plain) };
    let (mut events, mut otherwise) = (Vec::new(), Role::Plain);
    for word in words(value) {
        match known.iter().find(|(name, _)| name.eq_ignore_ascii_case(word)).map(|(_, meaning)| meaning) {
            Some(Meaning::Runs(phase, operation)) => events.push((*phase, *operation)),
            Some(Meaning::Skipped) => otherwise = Role::Skipped,
            Some(Meaning::Unsupported) => otherwise = Role::Unsupported(format!("{key}: {word}")),
            Some(Meaning::Plain) => {}
            None => {
                let choices: Vec<_> = known.iter().map(|(name, _)| *name).collect();
                return Err(format!("the annotation {key} is {word:?}; use one of {}", choices.join(", ")));
            }
        }
    }
    if events.is_empty() {
        return Ok(otherwise);
    }
    let policies = [ARGO_DELETE_POLICY, HELM_DELETE_POLICY].into_iter().filter_map(|key| object.annotation(key));
    let policies: Vec<_> = policies.flat_map(words).map(|word| word.replace('-', "").to_lowercase()).collect();
    Ok(Role::Hook(Hook {
        events,
        is_helms: key == HELM_HOOK,
        delete_on_success: policies.iter().any(|policy| policy == "hooksucceeded"),
        delete_on_failure: policies.iter().any(|policy| policy == "hookfailed"),
    }))
}
