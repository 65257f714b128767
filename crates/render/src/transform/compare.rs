//! Compares the output of two runs of a renderer.

use std::collections::{BTreeSet, HashMap};

use ksync_manifest::{GroupKind, Manifest, pointer_step};
use serde_json::Value;

pub(crate) type Pointers = BTreeSet<String>;

/// An object's place in the output, which stays the same even if its name is random.
pub(crate) type Place<'a> = (&'a str, GroupKind, usize);

pub(crate) fn places(manifests: &[Manifest]) -> impl Iterator<Item = Place<'_>> {
    let mut counts = HashMap::new();
    manifests.iter().map(move |Manifest { object, origin }| {
        let count = counts.entry((&origin.path, object.group_kind())).and_modify(|count| *count += 1).or_insert(0);
        (origin.path.as_str(), object.group_kind(), *count)
    })
}

/// For each of `manifests`, the same object in another run, if it is there.
pub(super) fn counterparts<'a>(manifests: &[Manifest], others: &'a [Manifest]) -> Vec<Option<&'a Manifest>> {
    let by_id: HashMap<_, _> = others.iter().map(|other| (other.object.id(), other)).collect();
    let by_place: HashMap<_, _> = places(others).zip(others).collect();
    let counts: HashMap<_, _> = places(manifests).map(|(path, kind, nth)| ((path, kind), nth + 1)).collect();
    let counterpart = |(manifest, (path, kind, nth)): (&Manifest, Place<'_>)| {
        // Names may differ, so the place decides, as long as the file makes as many objects of the kind as before.
        let (count, at) = (counts[&(path, kind.clone())], |nth| by_place.get(&(path, kind.clone(), nth)).copied());
        match at(count - 1).is_some() && at(count).is_none() {
            true => at(nth),
            false => by_id.get(&manifest.object.id()).copied(),
        }
    };
    manifests.iter().zip(places(manifests)).map(counterpart).collect()
}

/// Drops the pointers of fields inside another of them.
pub(crate) fn keep_outermost(pointers: &mut Pointers) {
    let all = pointers.clone();
    pointers.retain(|pointer| !pointer.match_indices('/').any(|(end, _)| all.contains(&pointer[..end])));
}

pub(crate) fn differences(one: &Value, other: &Value, pointer: &str, found: &mut Pointers) {
    match (one, other) {
        _ if one == other => {}
        (Value::Object(one), Value::Object(other)) if one.keys().eq(other.keys()) => {
            for ((key, one), other) in one.iter().zip(other.values()) {
                differences(one, other, &format!("{pointer}/{}", pointer_step(key)), found);
            }
        }
        (Value::Array(one), Value::Array(other)) if one.len() == other.len() && !is_reordered(one, other) => {
            for (index, (one, other)) in one.iter().zip(other).enumerate() {
                differences(one, other, &format!("{pointer}/{index}"), found);
            }
        }
        _ => drop(found.insert(pointer.to_owned())),
    }
}

/// It is random which items of a shuffled list move, so the whole list differs.
fn is_reordered(one: &[Value], other: &[Value]) -> bool {
    one.iter().all(|item| other.contains(item))
}
