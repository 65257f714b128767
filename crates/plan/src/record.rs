//! Turns steps into the plan that is stored: redacted, bounded in size, and with a digest.

use ksync_api::{Action, ConflictPolicy, Failure, FieldChange, FieldConflict, Plan, PlanSummary, PlannedResource};
use ksync_manifest::{REDACTED, Redactor};
use serde_json::{Value, json};

use crate::changeset::Changeset;
use crate::diff::{Change, Conflict};
use crate::digest::Key;
use crate::live_values::{NOT_STORED, Provenance};
use crate::path::{FieldPath, Segment};
use crate::secret_fields::overlap;
use crate::step::{Step, Work, abridged};

/// etcd takes 1.5 MB, and a Revision may hold two plans.
const MOST_BYTES: usize = 256 * 1024;
pub(crate) const MOST_FIELDS: usize = 100;
const MOST_WARNINGS: usize = 20;
pub(crate) const LONGEST_VALUE: usize = 4096;
const LONGEST_MESSAGE: usize = 1024;
const RANDOM: &str = "(differs on every render)";

impl Changeset {
    /// `steps` are this changeset's, or some of them. `salt` ties the digest to one Revision.
    pub fn record<'a>(
        &self,
        steps: impl IntoIterator<Item = &'a Step>,
        policy: ConflictPolicy,
        secrets: &Redactor,
        (key, salt): (&Key, &str),
    ) -> Plan {
        let steps: Vec<_> = steps.into_iter().collect();

        let number = |count: usize| count.try_into().unwrap_or(i32::MAX);
        let count = |wanted| number(steps.iter().filter(|step| action(step) == wanted && !step.is_dormant).count());
        let mut summary = PlanSummary {
            create: count(Action::Create),
            update: count(Action::Update),
            delete: count(Action::Delete),
            unchanged: count(Action::Unchanged),
            dormant: number(steps.iter().filter(|step| step.is_dormant).count()),
            leftover: number(steps.iter().filter(|step| step.is_unpruned).count()),
            renamed: number(steps.iter().filter(|step| step.work == Work::Delete && is_paired(step, &steps)).count()),
            truncated: steps.iter().any(|step| step.comparison.changes.len() > MOST_FIELDS),
        };
        let mut resources: Vec<_> = steps.iter().map(|step| self.planned(step, policy, secrets)).collect();
        for (planned, step) in resources.iter_mut().zip(&steps).filter(|(_, step)| is_paired(step, &steps)) {
            (planned.renamed_from, planned.renamed_to) = (step.renamed_from.clone(), step.renamed_to.clone());
        }
        summary.truncated |= shrink(&mut resources);
        let caution = self.caution.iter().filter(|_| summary.delete > 0);
        let warnings = self
            .review
            .iter()
            .chain(caution)
            .chain(&self.warnings)
            .take(MOST_WARNINGS)
            .map(|text| message(text, secrets))
            .collect();
        Plan { digest: digest(steps, (key, salt)), summary, resources, warnings, ..Plan::default() }
    }

    fn planned(&self, step: &Step, policy: ConflictPolicy, secrets: &Redactor) -> PlannedResource {
        let conflict = |policy| {
            move |conflict: &Conflict| FieldConflict {
                path: shown_path(step, &conflict.path, secrets),
                manager: cut(&conflict.manager, LONGEST_MESSAGE),
                policy,
            }
        };
        let hide_live_value = |change: FieldChange| match self.hides_live_values && change.before.is_some() {
            true => FieldChange { before: Some(REDACTED.to_owned()), redacted: true, ..change },
            false => change,
        };
        let comparison = &step.comparison;
        let provenance = Provenance::of(step);
        let show = |change: &Change| match hide_live_value(shown(step, change, secrets, LONGEST_VALUE)) {
            shown if !shown.redacted && provenance.as_ref().is_some_and(|known| known.is_foreign(change)) => {
                FieldChange { before: Some(NOT_STORED.to_owned()), foreign: true, ..shown }
            }
            shown => shown,
        };
        let conflicts = comparison.conflicts.iter().chain(&comparison.shared).map(conflict(if step.takes_fields {
            ConflictPolicy::Adopt
        } else {
            policy
        }));
        let conflicts = conflicts.chain(comparison.yielded.iter().map(conflict(ConflictPolicy::Yield)));
        let stage =
            step.stage.map(|stage| &self.stages[stage]).filter(|stage| step.hook.is_some() || !stage.is_default());
        let dormant = step.hook.as_ref().filter(|_| step.is_dormant);
        let is_renewed = comparison.changes.iter().any(|change| is_volatile(step, change));
        let random = (is_renewed && step.live.is_some() && step.hook.is_none()).then(|| {
            let changed = comparison.changes.iter().filter(|change| is_volatile(step, change));
            let paths = changed.map(|change| shown_path(step, &change.path, secrets));
            format!("gets a new value with random content at {}", abridged(paths.collect()))
        });
        PlannedResource {
            resource: step.object.reference(),
            action: action(step),
            destructive: matches!(step.work, Work::Delete | Work::Replace),
            stage: dormant.map_or_else(
                || stage.map(ToString::to_string).unwrap_or_default(),
                |hook| format!("hook, runs only {}", hook.occasions()),
            ),
            left_git: step.is_left_over(),
            also_deletes: step.also_deletes.iter().take(MOST_FIELDS).cloned().collect(),
            dormant: step.is_dormant,
            checked_at_apply: step.is_checked_at_apply,
            forcible: step.is_blocked_by_edits(),
            notes: step.notes.iter().take(MOST_WARNINGS).map(|text| message(text, secrets)).collect(),
            changes: comparison.changes.iter().take(MOST_FIELDS).map(show).collect(),
            conflicts: conflicts.take(MOST_FIELDS).collect(),
            warnings: step
                .warnings
                .iter()
                .chain(&random)
                .take(MOST_WARNINGS)
                .map(|text| message(text, secrets))
                .collect(),
            blocked: step
                .blocked
                .as_ref()
                .map(|failure| Failure::new(&failure.reason, message(&failure.message, secrets))),
            immutable_fields: step
                .immutable_fields
                .iter()
                .take(MOST_FIELDS)
                .map(|path| message(path, secrets))
                .collect(),
            ..PlannedResource::default()
        }
    }
}

/// What an approval of these steps refers to.
pub fn digest<'a>(steps: impl IntoIterator<Item = &'a Step>, (key, salt): (&Key, &str)) -> String {
    key.hash(&json!([salt, steps.into_iter().filter_map(doing).collect::<Vec<_>>()]))
}

/// Whether both halves of a renaming are among `steps`, and still to be done.
fn is_paired(step: &Step, steps: &[&Step]) -> bool {
    let has = |name: &String, work| {
        steps
            .iter()
            .any(|other| other.work == work && other.object.name() == name && other.object.kind() == step.object.kind())
    };
    match (&step.renamed_from, &step.renamed_to) {
        (Some(old), _) => has(old, Work::Delete),
        (_, Some(new)) => step.work == Work::Delete && has(new, Work::Create),
        _ => false,
    }
}

pub(crate) fn action(step: &Step) -> Action {
    match step.work {
        Work::Nothing | Work::Claim => Action::Unchanged,
        Work::Create => Action::Create,
        Work::Update | Work::Replace => Action::Update,
        Work::Delete => Action::Delete,
    }
}

/// What the digest covers of a step. The content of a new object is in the salt already, through the desired state.
fn doing(step: &Step) -> Option<Value> {
    let changes = step.comparison.changes.iter().filter(|_| step.work != Work::Create);
    let changes = changes.map(|change| {
        json!([change.path.to_string(), change.before, change.after.as_ref().filter(|_| !is_volatile(step, change))])
    });
    let conflicts =
        step.comparison.conflicts.iter().map(|conflict| json!([conflict.path.to_string(), conflict.manager]));
    // An object that was deleted and created again is not the one whose deletion was approved.
    let doomed = step
        .live
        .as_ref()
        .filter(|_| matches!(step.work, Work::Delete | Work::Replace) || step.displaces())
        .map(|live| live.uid());
    (action(step) != Action::Unchanged).then(|| {
        let (changes, conflicts) = (changes.collect::<Value>(), conflicts.collect::<Value>());
        let doing = [json!(step.object.reference()), json!(action(step)), json!(doomed), changes, conflicts];
        doing.into_iter().chain(step.also_deletes.iter().map(|dependent| json!(dependent))).collect()
    })
}

/// Whether the change overlaps a field that differs on every render.
pub(crate) fn is_volatile(step: &Step, change: &Change) -> bool {
    if step.volatile.is_empty() {
        return false;
    }
    let own = pointer(&change.path, step.object.value());
    step.volatile
        .iter()
        .map(|pointer| format!("{pointer}/"))
        .any(|other| own.starts_with(&other) || other.starts_with(&own))
}

/// The JSON pointer of `path` in `root`, with a slash at its end.
fn pointer(path: &FieldPath, root: &Value) -> String {
    let (mut pointer, mut place) = (String::from("/"), root);
    for segment in &path.0 {
        match segment {
            Segment::Field(name) => pointer.push_str(&name.replace('~', "~0").replace('/', "~1")),
            item => pointer.push_str(&item.position(place).map_or("-".to_owned(), |position| position.to_string())),
        }
        pointer.push('/');
        place = segment.get(place).unwrap_or(&Value::Null);
    }
    pointer
}

pub(crate) fn shown(step: &Step, change: &Change, secrets: &Redactor, longest: usize) -> FieldChange {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let (before, after) = (change.before.as_ref().map(text), change.after.as_ref().map(text));
    let path = shown_path(step, &change.path, secrets);
    let is_secret_field = overlap(&step.secret_fields, &change.path).is_some();
    let is_secret_data =
        step.object.is("", "Secret") && !["metadata", "type"].iter().any(|name| change.path.starts_with_field(name));
    // Where the new value holds a secret, the old one probably holds its predecessor, which the redactor does not know.
    let holds_secret = [&before, &after].into_iter().flatten().any(|value| secrets.redact(value) != **value);
    let volatile = is_volatile(step, change);
    if is_secret_data || is_secret_field || holds_secret || volatile {
        let after = after.map(|_| if volatile { RANDOM } else { REDACTED }.to_owned());
        return FieldChange {
            path,
            before: before.map(|_| REDACTED.to_owned()),
            after,
            redacted: true,
            foreign: false,
        };
    }
    let start = match (&before, &after) {
        (Some(before), Some(after)) if before.len().max(after.len()) > longest => {
            shortly_before_difference(before, after, longest)
        }
        _ => 0,
    };
    let window = |value: String| format!("{}{}", if start > 0 { "…" } else { "" }, cut(&value[start..], longest));
    FieldChange { path, before: before.map(window), after: after.map(window), redacted: false, foreign: false }
}

/// The keys inside a secret field may be secret too.
pub(crate) fn shown_path(step: &Step, path: &FieldPath, secrets: &Redactor) -> String {
    let length = overlap(&step.secret_fields, path).unwrap_or(usize::MAX);
    secrets.redact(&FieldPath(path.0.iter().take(length).cloned().collect()).to_string()).into_owned()
}

fn shortly_before_difference(before: &str, after: &str, longest: usize) -> usize {
    let common = before.bytes().zip(after.bytes()).take_while(|(old, new)| old == new).count();
    before.floor_char_boundary(common.saturating_sub(longest / 16))
}

fn message(text: &str, secrets: &Redactor) -> String {
    cut(&secrets.redact(text), LONGEST_MESSAGE)
}

/// `text`, with an ellipsis in place of what lies beyond `bytes`.
pub fn cut(text: &str, bytes: usize) -> String {
    if text.len() <= bytes { text.to_owned() } else { format!("{}…", &text[..text.floor_char_boundary(bytes)]) }
}

pub(crate) fn is_conspicuous(resource: &PlannedResource) -> bool {
    resource.destructive || resource.blocked.is_some() || !resource.conflicts.is_empty()
}

/// Cuts the least important parts until the plan fits, and says whether it had to.
fn shrink(resources: &mut Vec<PlannedResource>) -> bool {
    let size = |resource: &PlannedResource| serde_json::to_vec(resource).map_or(0, |json| json.len() + 1);
    let mut total: usize = resources.iter().map(size).sum();
    let too_large = total > MOST_BYTES;
    type Applies = fn(&PlannedResource) -> bool;
    // Which resources, and whether they go whole or lose only their changes.
    let cuts: [(Applies, bool); 5] = [
        (
            |resource| {
                resource.action == Action::Unchanged && resource.warnings.is_empty() && !is_conspicuous(resource)
            },
            true,
        ),
        (|resource| resource.action == Action::Create, false),
        (|_| true, false),
        (|resource| !is_conspicuous(resource), true),
        (|_| true, true),
    ];
    for (applies, whole) in cuts {
        for index in (0..resources.len()).rev() {
            if total <= MOST_BYTES || !applies(&resources[index]) {
                continue;
            }
            total -= size(&resources[index]);
            if whole {
                resources.remove(index);
            } else {
                resources[index].changes.clear();
                total += size(&resources[index]);
            }
        }
    }
    too_large
}

#[cfg(test)]
mod tests {
    use ksync_manifest::Object;

    use super::*;
    use crate::diff::Comparison;

    fn update(kind: &str, name: &str, before: &str, after: &str) -> Step {
        let path = FieldPath(vec![Segment::Field("data".to_owned()), Segment::Field("key".to_owned())]);
        let changes = vec![Change { path, before: Some(before.into()), after: Some(after.into()) }];
        Step {
            object: Object::new(json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}})),
            work: Work::Update,
            comparison: Comparison { changes, ..Comparison::default() },
            ..Step::default()
        }
    }

    fn record(steps: &[Step]) -> Plan {
        let mut secrets = Redactor::default();
        secrets.add("new-password");
        Changeset::default().record(steps, ConflictPolicy::Fail, &secrets, (&Key::new(b"", b"key"), "salt"))
    }

    #[test]
    fn secret_values_are_not_stored_but_move_the_digest() {
        let plan = record(&[
            update("Secret", "a", "b2xk", "bmV3"),
            update("ConfigMap", "b", "u:old-password", "u:new-password"),
        ]);
        let stored = serde_json::to_string(&plan).unwrap();
        assert!(["b2xk", "bmV3", "-password"].iter().all(|secret| !stored.contains(secret)), "{stored}");
        assert_ne!(
            record(&[update("Secret", "a", "x", "z")]).digest,
            record(&[update("Secret", "a", "y", "z")]).digest
        );
    }

    #[test]
    fn a_field_that_differs_on_every_render_leaves_the_plan_the_same() {
        let random = |after| Step { volatile: vec!["/data/key".to_owned()], ..update("ConfigMap", "a", "old", after) };
        assert_eq!(record(&[random("one")]), record(&[random("two")]));
    }

    #[test]
    fn immutable_fields_are_stored_without_secrets_and_leave_the_digest_alone() {
        let step = || update("ConfigMap", "a", "old", "new");
        let plan = record(&[Step { immutable_fields: vec!["data.new-password".to_owned()], ..step() }]);
        assert_eq!(plan.resources[0].immutable_fields, [format!("data.{REDACTED}")]);
        assert_eq!(plan.digest, record(&[step()]).digest);
    }

    #[test]
    fn a_secret_field_is_hidden_whatever_it_holds() {
        let step =
            Step { secret_fields: vec!["/data/key".to_owned()], ..update("ConfigMap", "a", "old%20one", "new%20one") };
        let change = &record(&[step]).resources[0].changes[0];
        assert_eq!(
            (change.before.as_deref(), change.after.as_deref(), &*change.path),
            (Some(REDACTED), Some(REDACTED), "data.key")
        );
    }

    #[test]
    fn a_long_value_is_cut_around_its_difference() {
        let padding = "é".repeat(10_000);
        let plan =
            record(&[update("ConfigMap", "a", &format!("{padding}old{padding}"), &format!("{padding}new{padding}"))]);
        let after = plan.resources[0].changes[0].after.as_deref().unwrap();
        assert!(after.contains("new") && after.len() < 2 * LONGEST_VALUE);
    }

    #[test]
    fn a_huge_plan_fits_and_keeps_its_deletions_and_counts() {
        let mut steps: Vec<_> = (0..5000).map(|index| update("ConfigMap", &format!("map-{index}"), "a", "b")).collect();
        steps.push(Step::for_leftover(update("Service", "gone", "", "").object, Some(&[])));
        let plan = record(&steps);
        assert!(serde_json::to_vec(&plan.resources).unwrap().len() <= MOST_BYTES + 1);
        assert!(plan.summary.truncated && plan.summary.update == 5000);
        assert_eq!(plan.resources.last().unwrap().action, Action::Delete);
    }
}
