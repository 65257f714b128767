//! Compares a manifest with its live object, and finds the live fields that stand in the way of applying it.

use ksync_manifest::Object;

use super::lookup::{self, Stop};
use crate::diff::Comparison;
use crate::hand_edits::dropped_hotfixes;
use crate::ignore::Ignore;
use crate::merge::{Merge, merge_patch};
use crate::observations::{Live, Observations, Verdict};
use crate::options;
use crate::ownership::{FieldSet, entries, is_ours, previous_deployers};
use crate::path::{FieldPath, Segment};
use crate::reclaim::Reclaim;
use crate::request::{Flaw, Rejection};
use crate::step::abridged;

/// Each costs a dry run.
const MOST_SUSPECTS: usize = 40;
/// The server copies each of the two to the other where that is empty, and the first wins.
const ACCOUNT_AND_ALIAS: [&str; 2] = ["serviceAccountName", "serviceAccount"];
const POD_SPECS: [&[&str]; 2] = [&["spec", "template", "spec"], &["spec", "jobTemplate", "spec", "template", "spec"]];

/// Finds the manifest that was deployed before, unless this one is applied already.
pub(super) type Earlier<'a> = &'a dyn Fn() -> Option<Object>;

/// One live object, and what may be done to it.
pub(super) struct Subject<'a> {
    pub(super) seen: &'a Observations,
    pub(super) live: Live<'a>,
    /// As git has it, with the fields that are left out of the apply.
    pub(super) manifest: &'a Object,
    pub(super) earlier: Earlier<'a>,
    pub(super) ignore: &'a Ignore,
    /// Whether it has been applied already, so that what differs is drift.
    pub(super) is_applied: bool,
    /// Whether a change also removes all that other managers have added.
    pub(super) overwrites: bool,
}

#[derive(Default)]
pub(super) struct Outcome {
    pub(super) comparison: Comparison,
    pub(super) result: Option<Object>,
    pub(super) warnings: Vec<String>,
    pub(super) reclaim: Option<Reclaim>,
}

impl Subject<'_> {
    pub(super) fn compare(&self, intent: &Object) -> Result<Outcome, Stop> {
        let (live, alias) = (self.live.0, self.stale_alias(intent));
        let verdict = match lookup::dry_run(self.seen, &intent.id(), intent, Some(self.live)) {
            Ok(Verdict::Converged) if alias.is_none() => return Ok(Outcome::default()),
            Ok(Verdict::Converged) => Ok((live, &[][..])),
            Ok(Verdict::Result { result, warnings }) => Ok((result, warnings)),
            Err(Stop::Rejected(rejection)) => Err(rejection),
            Err(stop) => return Err(stop),
        };
        let merge = Merge::of(live, intent, (self.earlier)().as_ref());
        let mut free: Vec<_> = merge.removed_blocks.iter().cloned().chain(alias).collect();
        free.extend(verdict.iter().flat_map(|(result, _)| dropped_hotfixes(live, result)));
        free.retain(|path| self.may_remove(path));
        let mut paths = [free.clone(), self.edited_keys(&merge)].concat();
        let (mut updates_versions, mut rejection) = (false, None);
        match verdict {
            Ok((result, warnings)) => {
                let comparison = Comparison::between(live, result);
                paths.extend(self.additions(&merge).filter(|_| self.overwrites && comparison.has_changes()));
                paths.retain(|path| path.get(result.value()).is_some());
                if paths.is_empty() {
                    return Ok(Outcome {
                        comparison,
                        result: Some(result.clone()),
                        warnings: warnings.iter().cloned().chain(self.survivors(&merge, result)).collect(),
                        reclaim: None,
                    });
                }
            }
            Err(refusal) if changes_all(live, &merge.merged, &refusal.flaw) => return self.retype(intent, &merge),
            Err(refusal) => {
                let has_other_versions = entries(live).iter().any(|entry| entry["apiVersion"] != live.api_version());
                updates_versions = refusal.flaw == Flaw::Conversion && has_other_versions;
                if !updates_versions && !refusal.may_be_due_to_live_fields() {
                    return Err(Stop::Rejected(refusal));
                }
                rejection = Some(refusal).filter(|_| !updates_versions);
            }
        }
        paths.sort();
        paths.dedup();
        let (reclaim, result) =
            self.search(&merge, Reclaim { paths, updates_versions, new_values: None }, rejection)?;
        let comparison = Comparison::with_reclaim(live, &result, &reclaim, &free);
        let warnings = Vec::from_iter(self.survivors(&merge, &result));
        Ok(Outcome { comparison, result: Some(result), warnings, reclaim: Some(reclaim) })
    }

    /// The warning about the list items of an old tool that a takeover leaves. Git may hold only a part of the object.
    fn survivors(&self, merge: &Merge, result: &Object) -> Option<String> {
        let live = Some(self.live.0).filter(|live| !entries(live).iter().any(is_ours))?;
        let theirs = FieldSet::union(previous_deployers(live));
        let stays = |path: &&FieldPath| {
            matches!(path.0.last(), Some(Segment::Keyed(_)))
                && theirs.at(path).is_some()
                && self.may_remove(path)
                && path.get(result.value()).is_some()
        };
        let names: Vec<_> = merge.extras.iter().filter(stays).map(ToString::to_string).collect();
        let (key, word) = options::OVERWRITE;
        (!names.is_empty()).then(|| {
            let names = abridged(names);
            format!("what the old tool has set, and git lacks, stays: {names}. To remove it, annotate the object {key}: {word}")
        })
    }

    /// Only a patch that does not look at the old values can give them their new types.
    fn retype(&self, intent: &Object, merge: &Merge) -> Result<Outcome, Stop> {
        let live = self.live.0;
        let result =
            lookup::trial(self.seen, live, &merge.merged)?.map_err(|refusal| Stop::Rejected(refusal.clone()))?;
        let new_values = Some(merge_patch(live.value(), merge.merged.value()));
        Ok(Outcome {
            comparison: Comparison::of_patch(live, intent, result),
            result: Some(result.clone()),
            warnings: Vec::new(),
            reclaim: Some(Reclaim { new_values, ..Reclaim::default() }),
        })
    }

    /// Adds to `certain` the fewest live fields without which the server accepts the object.
    fn search(&self, merge: &Merge, certain: Reclaim, rejection: Option<Rejection>) -> Result<(Reclaim, Object), Stop> {
        let with = |more: &[FieldPath]| Reclaim { paths: [&certain.paths[..], more].concat(), ..certain.clone() };
        let try_without = |more: &[FieldPath]| {
            let (reclaim, live) = (with(more), self.live.0);
            let mut target = merge.without(&reclaim.paths);
            target.set(&["metadata", "managedFields"], reclaim.managed_fields(live));
            lookup::trial(self.seen, live, &target)
        };
        let rejection = match rejection.filter(|_| certain.paths.is_empty()) {
            Some(rejection) => rejection,
            None => match try_without(&[])? {
                Ok(result) => return Ok((certain.clone(), result.clone())),
                Err(rejection) if rejection.may_be_due_to_live_fields() => rejection.clone(),
                Err(rejection) => return Err(Stop::Rejected(rejection.clone())),
            },
        };
        for suspects in self.suspects(merge, &rejection, &certain.paths) {
            if try_without(&suspects)?.is_err() {
                continue;
            }
            let all_but = |at: usize| [&suspects[..at], &suspects[at + 1..]].concat();
            let verdicts = Stop::gather((0..suspects.len()).map(|at| try_without(&all_but(at))))?;
            let needed = suspects.iter().zip(verdicts).filter(|(_, verdict)| verdict.is_err());
            let needed: Vec<_> = needed.map(|(path, _)| path.clone()).collect();
            if let Ok(result) = try_without(&needed)?
                && !needed.is_empty()
            {
                return Ok((with(&needed), result.clone()));
            }
        }
        Err(Stop::Rejected(rejection))
    }

    /// First the extra fields beside those that the server names, and then all that lie on the way to a change.
    fn suspects(&self, merge: &Merge, rejection: &Rejection, certain: &[FieldPath]) -> Vec<Vec<FieldPath>> {
        let has_changed = |parent: &FieldPath| parent.get(self.live.0.value()) != parent.get(merge.merged.value());
        let extras =
            merge.extras.iter().filter(|path| self.may_remove(path) && !certain.iter().any(|own| path.is_within(own)));
        let mut near: Vec<_> = extras.filter(|path| has_changed(&path.parent())).cloned().collect();
        near.sort_by_key(|path| std::cmp::Reverse(path.0.len()));
        let is_named = |path: &&FieldPath| rejection.fields().iter().any(|field| path.is_beside(field));
        let mut rounds = vec![near.iter().filter(is_named).cloned().collect::<Vec<_>>(), near];
        rounds.iter_mut().for_each(|round| round.truncate(MOST_SUSPECTS));
        rounds.retain(|round| !round.is_empty());
        rounds.dedup();
        rounds
    }

    fn may_remove(&self, path: &FieldPath) -> bool {
        path.get(self.manifest.value()).is_none() && !self.ignore.touches(self.live.0, path)
    }

    /// An item that was applied and is gone has been edited. On a takeover, git has changed what the old tool applied.
    fn edited_keys(&self, merge: &Merge) -> Vec<FieldPath> {
        let is_old_tools =
            |path| previous_deployers(self.live.0).any(|entry| FieldSet::of_entry(entry).at(path).is_some());
        let edited = merge.edited_keys.iter().filter(|path| self.may_remove(path));
        edited.filter(|path| self.is_applied || is_old_tools(path)).cloned().collect()
    }

    fn additions<'m>(&'m self, merge: &'m Merge) -> impl Iterator<Item = FieldPath> + 'm {
        let others = entries(self.live.0).iter().filter(|entry| entry["subresource"].is_null());
        let sets: Vec<_> = others.map(FieldSet::of_entry).collect();
        let is_added = move |path: &&FieldPath| sets.iter().any(|set| set.at(path).is_some()) && self.may_remove(path);
        merge.extras.iter().filter(is_added).cloned()
    }

    /// The one of a Pod's two account fields that would bring the old account back.
    fn stale_alias(&self, intent: &Object) -> Option<FieldPath> {
        let live = Some(self.live.0).filter(|live| !self.is_applied && ["apps", "batch"].contains(&live.group()))?;
        POD_SPECS.iter().find_map(|spec| {
            let path = |name: &str| {
                FieldPath(spec.iter().chain([&name]).map(|name| Segment::Field((*name).to_owned())).collect())
            };
            let [name, alias] = ACCOUNT_AND_ALIAS.map(path);
            let present = name.get(live.value())?;
            let wanted = |path: &FieldPath| path.get(intent.value()).filter(|value| *value != "");
            let ours = || FieldSet::ours(&[live]);
            match (wanted(&name), wanted(&alias)) {
                (None, Some(wanted)) => (wanted != present).then_some(name),
                (None, None) if ours().at(&name).is_some() => Some(alias),
                (None, None) => ours().at(&alias).map(|_| name),
                (Some(_), _) => None,
            }
        })
    }
}

/// Whether the flaw is outdated types, and `new` has another value for each. Otherwise a patch would not help.
fn changes_all(live: &Object, new: &Object, flaw: &Flaw) -> bool {
    let Flaw::OutdatedTypes(fields) = flaw else { return false };
    let is_changed = |field: &String| {
        let pointer = format!("/{}", field.split('[').next().unwrap_or_default().replace('.', "/"));
        live.value().pointer(&pointer) != new.value().pointer(&pointer)
    };
    !fields.is_empty() && fields.iter().all(is_changed)
}
