//! Judges each write by what people have asked for. It shares no logic with `decide`.

use std::collections::{BTreeMap, BTreeSet};

use ksync_api::{Action, Condition, Plan, Revision, keys};
use ksync_manifest::Object;
use ksync_plan::Owner;
use kube::ResourceExt;

use crate::sim::{Change, File, World, Write, value_of};

/// How often each thing was judged, to show that the histories reach it.
pub(crate) type Coverage = BTreeMap<&'static str, usize>;

#[derive(Default)]
pub(crate) struct Referee {
    /// The Revisions that a person has approved, or that began while the Application was automatic.
    allowed: BTreeSet<String>,
    /// By Application, each object with each value that such a Revision has.
    contents: BTreeSet<(usize, &'static str, i64)>,
    /// By Revision, the objects whose deletion a person has seen and approved.
    deletions: BTreeSet<(String, String)>,
    /// By Revision, the objects that a person has allowed to be repaired once.
    repairs: BTreeSet<(String, String)>,
    /// By Revision and name, the hooks that were started and have not failed.
    hooks: BTreeSet<(String, String)>,
    pub(crate) coverage: Coverage,
}

fn files<'a>(world: &'a World, application: usize, revision: &Revision) -> &'a [File] {
    let commit: usize = revision.spec.source.revision.as_ref().unwrap().parse().unwrap();
    &world.git.commits[commit][application].files
}

impl Referee {
    pub(crate) fn note_approval(&mut self, world: &World, application: usize, revision: &Revision, plan: &Plan) {
        self.allow(world, application, revision);
        let drifted = plan.resources.iter().filter(|_| revision.is_good());
        self.repairs.extend(drifted.map(|planned| (revision.name_any(), planned.resource.name.clone())));
        let deleted = plan.resources.iter().filter(|planned| planned.action == Action::Delete);
        self.deletions.extend(deleted.map(|planned| (revision.name_any(), planned.resource.name.clone())));
    }

    /// Judges the writes since the last call.
    pub(crate) fn judge(&mut self, world: &mut World) {
        for write in std::mem::take(&mut world.writes) {
            assert!(!write.spec.suspend, "a suspended Application has written");
            match &write.change {
                Change::Began => self.judge_start(world, &write),
                Change::Applied(object) => self.judge_apply(world, &write, object),
                Change::Deleted(object) => self.judge_deletion(world, &write, object),
            }
        }
    }

    /// For a world at rest: an Application that says that it is Ready has in the cluster what git has.
    pub(crate) fn judge_statuses(&mut self, world: &World) {
        for application in world.applications() {
            if !Condition::find(&world.status(application).conditions, Condition::READY).is_some_and(Condition::is_true)
            {
                continue;
            }
            self.cover("ready at the end");
            for file in world.files(application).into_iter().filter(|file| !file.is_hook()) {
                let live = world.object(file.name).map(|live| (Owner::of(live), value_of(live)));
                assert_eq!(
                    live,
                    Some((Some(world.name(application)), file.value)),
                    "{} is Ready",
                    world.name(application)
                );
            }
        }
    }

    fn cover(&mut self, what: &'static str) {
        *self.coverage.entry(what).or_default() += 1;
    }

    fn allow(&mut self, world: &World, application: usize, revision: &Revision) {
        self.allowed.insert(revision.name_any());
        self.contents
            .extend(files(world, application, revision).iter().map(|file| (application, file.name, file.value)));
    }

    fn judge_start(&mut self, world: &World, Write { application, spec, revision, .. }: &Write) {
        if let Some(restore) = &revision.spec.restores {
            self.cover(if restore.requested_by.is_some() { "rollback by a person" } else { "rollback by the policy" });
            // Its contents must have been allowed before.
            self.allowed.insert(revision.name_any());
        } else if spec.sync.automatic {
            self.allow(world, *application, revision);
        }
    }

    fn judge_apply(&mut self, world: &World, Write { application, spec, revision, .. }: &Write, object: &Object) {
        let (name, value) = (revision.name_any(), value_of(object));
        let file =
            files(world, *application, revision).iter().find(|file| file.name == object.name() && file.value == value);
        let file = file.unwrap_or_else(|| panic!("{object} with the value {value} is not in {name}, which has begun"));
        let is_allowed = spec.sync.automatic || self.contents.contains(&(*application, file.name, value));
        assert!(is_allowed, "nobody has approved {object} with the value {value}");
        self.cover(if spec.sync.automatic { "automatic apply" } else { "approved apply" });
        if revision.is_good() && !spec.sync.self_heal {
            self.cover("approved repair");
            assert!(
                self.repairs.remove(&(name.clone(), file.name.to_owned())),
                "nobody has approved repairing {object}"
            );
        }
        if file.is_hook() {
            self.cover("hook");
            assert!(self.allowed.contains(&name), "nobody has approved running {object} for {name}");
            assert!(object.annotation(keys::ROLLOUT).is_some_and(|stamp| stamp.starts_with(&name)));
            assert!(value < 0 || self.hooks.insert((name, file.name.to_owned())), "{object} runs twice");
        }
    }

    fn judge_deletion(
        &mut self,
        world: &World,
        Write { application, spec, revision, head, .. }: &Write,
        object: &Object,
    ) {
        let (name, has_it) =
            (revision.name_any(), |files: &[File]| files.iter().copied().find(|file| file.name == object.name()));
        assert_eq!(Owner::of(object), Some(world.name(*application)), "{object} is another Application's");
        if let Some(file) = has_it(files(world, *application, revision)) {
            return assert!(file.is_hook(), "{object} is deleted, although {name} wants it");
        }
        self.cover("prune");
        let is_allowed = spec.sync.automatic
            || revision.spec.restores.is_some()
            || self.deletions.contains(&(name.clone(), object.name().to_owned()));
        assert!(spec.sync.prune && is_allowed, "nobody has approved deleting {object}");
        // A commit that came after the Revision may not have been rendered yet, and an older one may be forgotten.
        let made_at = revision.spec.source.revision.as_ref().unwrap().parse().unwrap();
        let commits = &world.git.commits[made_at..=head.unwrap_or(made_at).max(made_at)];
        for other in world.applications().filter(|other| other != application) {
            let has_moved =
                commits.iter().all(|commit| commit[other].renders() && has_it(&commit[other].files).is_some());
            assert!(!has_moved, "{object} is deleted, although it has moved to {}", world.name(other));
        }
    }
}
