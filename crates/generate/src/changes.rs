//! Which of a set's Applications come, change and go.

use ksync_api::{Application, ApplicationSet, Failure, Removal, keys, reason};
use ksync_plan::public_hash;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::applications::Generation;

/// What a generated Application says about itself. An annotation holds it, so that it survives a backup.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Record {
    /// A copy under another name is somebody's own.
    name: String,
    generator: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) pull_request: Option<String>,
    labels: Vec<String>,
    annotations: Vec<String>,
    suspends: bool,
}

impl Record {
    pub(crate) fn of(application: &Application) -> Option<Self> {
        let record: Self = serde_json::from_str(application.annotations().get(keys::GENERATED)?).ok()?;
        Some(record).filter(|record| record.name == application.name_any())
    }

    pub(crate) fn mark(
        set: &ApplicationSet,
        application: &mut Application,
        generator: usize,
        pull_request: Option<String>,
    ) {
        let shard = set.labels().get(keys::SHARD).map(|shard| (keys::SHARD.to_owned(), shard.clone()));
        application.labels_mut().extend(shard.into_iter().chain([(keys::APPLICATION_SET.to_owned(), set.name_any())]));
        if set.spec.rollout.is_some() {
            application.annotations_mut().insert(keys::RELEASED_REVISION.to_owned(), String::new());
        }
        let [labels, annotations] =
            [application.labels(), application.annotations()].map(|all| all.keys().cloned().collect());
        let record = Self {
            name: application.name_any(),
            generator,
            pull_request,
            labels,
            annotations,
            suspends: application.spec.suspend,
        };
        application.annotations_mut().insert(keys::GENERATED.to_owned(), json!(record).to_string());
    }
}

pub fn is_member(set: &ApplicationSet, application: &Application) -> bool {
    application.labels().get(keys::APPLICATION_SET) == set.metadata.name.as_ref() && Record::of(application).is_some()
}

#[derive(Default)]
pub struct Changes<'a> {
    pub create: Vec<&'a Application>,
    /// As it is, and as it will be.
    pub update: Vec<(&'a Application, Application)>,
    pub remove: Vec<&'a Application>,
    /// The names of those among them whose pull requests are closed. They go whatever else has failed.
    pub closed: Vec<String>,
    pub is_removal_approved: bool,
    /// Those that only an approval removes.
    pub pending_removal: Option<Removal>,
    /// Those that were not generated, and stay because something has failed.
    pub kept: Vec<&'a Application>,
    pub unchanged: usize,
    pub problems: Vec<Failure>,
}

/// `existing` has the set's members, and may have other Applications of the namespace.
pub fn compare<'a>(set: &ApplicationSet, generation: &'a Generation, existing: &'a [Application]) -> Changes<'a> {
    let mut changes = Changes { problems: generation.problems.clone(), ..Changes::default() };
    let mut by_name: std::collections::BTreeMap<_, _> = existing.iter().map(|live| (live.name_any(), live)).collect();
    for wanted in &generation.applications {
        match by_name.remove(&wanted.name_any()) {
            None => changes.create.push(wanted),
            Some(live) if !is_member(set, live) => changes.problems.push(taken(wanted)),
            // It is created again once it is gone.
            Some(live) if live.metadata.deletion_timestamp.is_some() => {}
            Some(live) => match updated(live, wanted) {
                same if same == *live => changes.unchanged += 1,
                new => changes.update.push((live, new)),
            },
        }
    }
    let dropped =
        by_name.into_values().filter(|live| is_member(set, live) && live.metadata.deletion_timestamp.is_none());
    let (closed, dropped): (Vec<_>, Vec<_>) = dropped.partition(|live| generation.closed.contains(&live.name_any()));
    (changes.closed, changes.remove) = (closed.iter().map(|live| live.name_any()).collect(), closed);
    // It may be the one that has failed, or have been renamed to that.
    if !changes.problems.is_empty() {
        changes.kept = dropped;
        return changes;
    }
    let members = changes.unchanged + changes.update.len() + dropped.len();
    let empty = dropped
        .iter()
        .filter_map(|live| Record::of(live))
        .map(|record| record.generator)
        .find(|index| generation.empty.contains(index));
    let why = match empty {
        _ if dropped.is_empty() => None,
        Some(index) => Some(format!("spec.generators[{index}] gives nothing")),
        None if dropped.len() == members => Some("that is all of them".to_owned()),
        None => (2 * dropped.len() > members).then(|| format!("that is {} of {members}", dropped.len())),
    };
    let digest =
        public_hash(&json!([set.uid(), Vec::from_iter(dropped.iter().map(|live| (live.name_any(), live.uid())))]));
    changes.is_removal_approved = set.spec.approval.as_ref().is_some_and(|approval| approval.digest == digest);
    match why.filter(|_| !changes.is_removal_approved) {
        Some(why) => {
            changes.pending_removal =
                Some(Removal { applications: dropped.iter().map(|live| live.name_any()).collect(), why, digest })
        }
        None => changes.remove.extend(dropped),
    }
    changes
}

impl Changes<'_> {
    /// For an Application that could not be created, because another has its name.
    pub fn note_taken(&mut self, wanted: &Application) {
        self.problems.push(taken(wanted));
    }
}

fn taken(wanted: &Application) -> Failure {
    let message = format!(
        "the Application {} exists, and this set did not create it. Delete it, or change template.metadata.name",
        wanted.name_any()
    );
    Failure::new(reason::INVALID_TEMPLATE, message)
}

/// The spec is the set's, except that a person's suspension stays. Of the metadata, it has only the keys that it sets.
fn updated(live: &Application, wanted: &Application) -> Application {
    let (record, mut new) =
        (Record::of(live).unwrap_or_default(), Application { spec: wanted.spec.clone(), ..live.clone() });
    new.spec.suspend |= live.spec.suspend && !record.suspends;
    new.labels_mut().retain(|key, _| !record.labels.contains(key));
    new.labels_mut().extend(wanted.labels().clone());
    new.annotations_mut().retain(|key, _| !record.annotations.contains(key));
    new.annotations_mut().extend(wanted.annotations().clone());
    let released = live.annotations().get(keys::RELEASED_REVISION).cloned().unwrap_or_default();
    new.annotations_mut().entry(keys::RELEASED_REVISION.to_owned()).and_modify(|own| *own = released);
    new
}
