//! An Application's Revisions in order, and the questions that every part of ksync asks about them.

use kube::ResourceExt;

use crate::{Application, Failure, Phase, Release, Revision, reason};

/// Each Revision is one rollout, and a rollback is a new one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct History {
    /// Oldest first.
    revisions: Vec<Revision>,
    /// The identity of the cluster that the Application deploys to. What it has deployed elsewhere is only a record.
    cluster: Option<String>,
}

impl History {
    /// Leaves out the Revisions that are not the Application's.
    pub fn of(application: &Application, mut revisions: Vec<Revision>) -> Self {
        revisions.retain(|revision| revision.belongs_to(application));
        revisions.sort_by_key(|revision| revision.spec.sequence);
        Self { cluster: revisions.last().and_then(|newest| newest.spec.cluster.clone()), revisions }
    }

    pub fn set_cluster(&mut self, identity: Option<&str>) {
        self.cluster = identity.map(str::to_owned);
    }

    /// Whether the Revision is for the cluster that the Application deploys to now.
    pub fn is_here(&self, revision: &Revision) -> bool {
        revision.spec.cluster == self.cluster
    }

    /// The last Revision that may have reached a cluster, if that was another one.
    pub fn left_behind(&self) -> Option<&Revision> {
        let earlier = self.revisions.split_last().map_or(&[][..], |(_, earlier)| earlier);
        let may_have_begun =
            |one: &&Revision| one.has_begun() || one.is_good() || one.has_lost_outcome() || one.status.is_none();
        earlier.iter().rfind(may_have_begun).filter(|last| !self.is_here(last))
    }

    /// Oldest first.
    pub fn revisions(&self) -> &[Revision] {
        &self.revisions
    }

    /// Adds a Revision, or replaces the one of that name.
    pub fn insert(&mut self, revision: Revision) {
        self.remove(&revision.name_any());
        let place = self.revisions.partition_point(|other| other.spec.sequence <= revision.spec.sequence);
        self.revisions.insert(place, revision);
    }

    pub fn remove(&mut self, name: &str) {
        self.revisions.retain(|revision| revision.metadata.name.as_deref() != Some(name));
    }

    pub fn named(&self, name: &str) -> Option<&Revision> {
        self.revisions.iter().find(|revision| revision.metadata.name.as_deref() == Some(name))
    }

    /// The Revision of that name, or else the newest one of a commit that starts with `word`.
    pub fn find(&self, word: &str) -> Option<&Revision> {
        const SHORTEST_COMMIT: usize = 7;
        let is_of_commit = |revision: &&Revision| {
            word.len() >= SHORTEST_COMMIT
                && revision.spec.source.revision.as_ref().is_some_and(|id| id.starts_with(word))
        };
        self.named(word).or_else(|| self.revisions.iter().rfind(is_of_commit))
    }

    pub fn newest(&self) -> Option<&Revision> {
        self.revisions.last()
    }

    /// The newest Revision, if nothing of it is applied yet.
    pub fn pending(&self) -> Option<&Revision> {
        self.newest().filter(|revision| !revision.has_begun())
    }

    /// The Revision that was last applied, in whole or in part.
    pub fn active(&self) -> Option<&Revision> {
        self.since_install().iter().rfind(|revision| revision.has_begun())
    }

    /// The Revision that was last applied in whole.
    pub fn deployed(&self) -> Option<&Revision> {
        self.since_install().iter().rfind(|revision| revision.is_synced())
    }

    /// The Revisions that may have objects in the cluster, newest first: the deployed one and those begun since.
    pub fn in_cluster(&self) -> impl Iterator<Item = &Revision> {
        let oldest = self.deployed().map_or(0, |deployed| deployed.spec.sequence);
        self.since_install()
            .iter()
            .rev()
            .filter(move |revision| revision.has_begun() && revision.spec.sequence >= oldest)
    }

    /// The objects of any earlier Revision are gone, or in another cluster.
    fn since_install(&self) -> &[Revision] {
        let reinstalled = self.revisions.iter().rposition(|revision| revision.spec.reinstall && self.is_here(revision));
        let moved = self.revisions.iter().rposition(|revision| revision.has_begun() && !self.is_here(revision));
        &self.revisions[reinstalled.max(moved.map(|last| last + 1)).unwrap_or_default()..]
    }

    pub fn last_good(&self) -> Option<&Revision> {
        self.revisions.iter().rfind(|revision| revision.is_good() && self.is_here(revision))
    }

    /// The last good Revision before `revision` that had another state.
    pub fn good_before(&self, revision: &Revision) -> Option<&Revision> {
        let earlier = self.revisions.iter().rev().filter(|other| other.spec.sequence < revision.spec.sequence);
        earlier
            .filter(|other| other.is_good() && self.is_here(other))
            .find(|other| other.spec.desired_state_hash != revision.spec.desired_state_hash)
    }

    /// The default target of a rollback from `revision`: the last proven one before it that had another state, unless
    /// that state has failed in a later Revision or is the one that git is held back from.
    pub fn rollback_target(&self, revision: &Revision) -> Option<&Revision> {
        let mut excluded = vec![&*revision.spec.desired_state_hash, revision.spec.hash_in_git()];
        let mut earlier = self.revisions.iter().rev().filter(|other| other.spec.sequence < revision.spec.sequence);
        earlier.find(|other| {
            let state = &*other.spec.desired_state_hash;
            excluded.extend(other.failed_after_rollout().map(|_| state));
            other.is_proven() && self.is_here(other) && !excluded.contains(&state)
        })
    }

    /// The Revision whose state `rollback` holds git back from.
    pub fn held_by(&self, rollback: &Revision) -> Option<&Revision> {
        let held = rollback.spec.holds_git_back().then(|| rollback.spec.hash_in_git())?;
        let mut earlier = self.revisions.iter().filter(|other| other.spec.sequence < rollback.spec.sequence);
        // A request to end the hold may have been cancelled before it began.
        earlier.rfind(|other| {
            other.spec.desired_state_hash == held && (other.has_begun() || other.spec.restores.is_none())
        })
    }

    /// The same for the last rollback, while that is deployed or on its way.
    pub fn held(&self) -> Option<&Revision> {
        self.newest().into_iter().chain(self.active()).find_map(|rollback| self.held_by(rollback))
    }

    /// Whether a rollback to `target` ends the hold of an earlier rollback.
    pub fn is_held(&self, target: &Revision) -> bool {
        self.newest().is_some_and(|newest| {
            newest.spec.holds_git_back() && newest.spec.hash_in_git() == target.spec.desired_state_hash
        })
    }

    /// Whether someone may ask to go back to `target`.
    pub fn can_restore(&self, target: &Revision) -> bool {
        self.is_here(target) && (target.is_good() || target.has_lost_outcome() || self.is_held(target))
    }

    /// What a chart sees as `.Release` in the next rollout.
    pub fn next_release(&self) -> Release {
        // A restore from a backup loses the status that says how far each one has come.
        let is_unknown = |one: &Revision| one.status.as_ref().is_none_or(|status| status.needs_approval.is_some());
        let counts = |one: &&Revision| one.has_begun() || one.is_good() || is_unknown(one);
        let number = |one: &Revision| {
            let own = one.spec.release.map_or(one.spec.sequence, |release| release.revision);
            own.max(one.spec.release_in_git().map_or(0, |held| held.revision))
        };
        let was_installed = |one: &Revision| match one.phase() {
            Phase::Healthy | Phase::RolledBack => true,
            _ if one.spec.reinstall => false,
            _ => is_unknown(one) || one.spec.release.is_some_and(|release| release.is_upgrade),
        };
        Release {
            revision: self.revisions.iter().filter(counts).map(number).max().unwrap_or_default().saturating_add(1),
            is_upgrade: self.since_install().iter().filter(counts).any(|one| self.is_here(one) && was_installed(one)),
        }
    }

    /// The Revision that the newest one has rolled back, if the newest one is a rollback.
    pub fn undone(&self) -> Option<&Revision> {
        self.newest()?.spec.restores.as_ref()?;
        self.revisions.iter().nth_back(1)
    }

    /// The last failure that no Healthy rollout has followed.
    pub fn last_failure(&self) -> Option<&Failure> {
        let since_good = self.revisions.iter().rev().take_while(|revision| !revision.is_good());
        since_good
            .filter_map(|revision| revision.status.as_ref()?.failure.as_ref())
            .find(|failure| failure.reason != reason::SUPERSEDED)
    }
}
