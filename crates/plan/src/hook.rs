//! Hook annotations: ksync's, Argo CD's and Helm's.

use ksync_api::{Operation, keys};
use ksync_manifest::Object;

use crate::dialect::{self, Dialect};
use crate::options::{self, words};

const ARGO_HOOK: &str = "argocd.argoproj.io/hook";
const ARGO_DELETE_POLICY: &str = "argocd.argoproj.io/hook-delete-policy";
const HELM_HOOK: &str = "helm.sh/hook";
const HELM_DELETE_POLICY: &str = "helm.sh/hook-delete-policy";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum HookPhase {
    PreSync,
    Sync,
    PostSync,
    SyncFail,
    PreDelete,
    PostDelete,
}

impl HookPhase {
    /// Whether it runs on an event, and is no stage of a rollout.
    fn is_event(self) -> bool {
        self > Self::PostSync
    }
}

enum Meaning {
    Runs(HookPhase, Option<Operation>),
    /// Never applied, as its author intends.
    Skipped,
    /// Helm 2's way to mark a CRD.
    Plain,
}

/// In order of precedence: the first annotation that an object has decides.
const VOCABULARIES: [(&str, &[(&str, Meaning)]); 3] = {
    use HookPhase::{PostDelete, PostSync, PreDelete, PreSync, Sync, SyncFail};
    use Meaning::{Plain, Runs, Skipped};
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
                ("SyncFail", Runs(SyncFail, None)),
                ("PreDelete", Runs(PreDelete, None)),
                ("PostDelete", Runs(PostDelete, None)),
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
                ("pre-delete", Runs(PreDelete, None)),
                ("post-delete", Runs(PostDelete, None)),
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
}

impl Hook {
    /// When it runs, in words.
    pub(crate) fn occasions(&self) -> String {
        let all = [
            (!self.phases(Operation::Install).is_empty(), "in an install"),
            (!self.phases(Operation::Upgrade).is_empty(), "in an upgrade"),
            (self.runs_in_a_rollback(), "in a rollback"),
            (self.runs_at(HookPhase::SyncFail), "after a failed rollout"),
            (self.runs_at(HookPhase::PreDelete), "before the Application's objects are deleted"),
            (self.runs_at(HookPhase::PostDelete), "after the Application's objects are deleted"),
        ];
        all.into_iter().filter(|(runs, _)| *runs).map(|(_, words)| words).collect::<Vec<_>>().join(" or ")
    }

    pub fn runs_at(&self, phase: HookPhase) -> bool {
        self.events.iter().any(|(own, _)| *own == phase)
    }

    /// Whether it runs after a failure or for a deletion.
    pub fn runs_on_events(&self) -> bool {
        self.events.iter().any(|(phase, _)| phase.is_event())
    }

    pub(crate) fn runs_only_on_events(&self) -> bool {
        self.events.iter().all(|(phase, _)| phase.is_event())
    }

    pub fn runs_in_a_rollback(&self) -> bool {
        !self.phases(Operation::Rollback).is_empty()
    }

    pub(crate) fn phases(&self, operation: Operation) -> Vec<HookPhase> {
        let runs = |only: &Option<Operation>| match operation {
            Operation::Unchanged | Operation::Takeover => false,
            // A migration of the old commit must not run against today's data unless someone asks for that.
            Operation::Rollback => *only == Some(Operation::Rollback),
            Operation::RollbackWithHooks => *only != Some(Operation::Install),
            Operation::Install | Operation::Upgrade => only.is_none_or(|only| only == operation),
        };
        let events = self.events.iter().filter(|(phase, only)| !phase.is_event() && runs(only));
        let mut phases: Vec<_> = events.map(|(phase, _)| *phase).collect();
        phases.sort();
        phases.dedup();
        phases
    }
}

pub(crate) fn runs_to_an_end(object: &Object) -> bool {
    object.is("batch", "Job") || object.is("", "Pod")
}

pub(crate) fn is_helms(object: &Object) -> bool {
    matches!(role(object), Ok(Role::Hook(hook)) if hook.is_helms)
}

/// An unknown word is an error: applying a mistyped hook as a plain object, or skipping it, would both surprise.
pub(crate) fn role(object: &Object) -> Result<Role, String> {
    let annotated = |(key, known): &'static (&str, &[(&str, Meaning)])| {
        Some((*key, *known, object.annotation(key).filter(|_| dialect::counts(object, key))?))
    };
    let is_argo_cds = Dialect::of(object) == Some(Dialect::ArgoCd);
    let Some((key, known, value)) = VOCABULARIES.iter().find_map(annotated) else {
        let in_each_sync = Role::Hook(Hook { events: vec![(HookPhase::Sync, None)], ..Hook::default() });
        return Ok(if options::runs_in_each_sync(object) { in_each_sync } else { Role::Plain });
    };
    let (mut events, mut otherwise) = (Vec::new(), Role::Plain);
    for word in words(value) {
        match known.iter().find(|(name, _)| name.eq_ignore_ascii_case(word)).map(|(_, meaning)| meaning) {
            Some(Meaning::Runs(_, Some(Operation::Rollback))) if is_argo_cds => otherwise = Role::Skipped,
            Some(Meaning::Runs(phase, operation)) => events.push((*phase, operation.filter(|_| !is_argo_cds))),
            Some(Meaning::Skipped) => otherwise = Role::Skipped,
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
        is_helms: key == HELM_HOOK && !is_argo_cds,
        delete_on_success: policies.iter().any(|policy| policy == "hooksucceeded"),
        delete_on_failure: policies.iter().any(|policy| policy == "hookfailed"),
    }))
}
