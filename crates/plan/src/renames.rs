//! A generated ConfigMap or Secret gets a new name with each change of its values. The plan shows that as one change.

use ksync_manifest::Object;

use crate::desired::Desired;
use crate::diff::Comparison;
use crate::step::{Step, Work};

const SHORTEST_HASH: usize = 8;

/// Only what `deployed` has is compared with, since an older leftover may hold secret values that are no longer known.
pub(crate) fn pair(steps: &mut [Step], deployed: &Desired) {
    let with_stem = |is_meant: &dyn Fn(&Step) -> bool| -> Vec<_> {
        let generated = steps.iter().enumerate().filter(|(_, step)| step.hook.is_none() && is_meant(step));
        generated.filter_map(|(index, step)| Some((index, stem(&step.object)?))).collect()
    };
    let old = with_stem(&|step| step.work == Work::Delete && deployed.get(&step.object.id()).is_some());
    let new = with_stem(&|step| step.work == Work::Create);
    let only = |all: &[(usize, String)], stem: &String| {
        let mut same = all.iter().filter(|(_, own)| own == stem);
        same.next().filter(|_| same.next().is_none()).map(|(index, _)| *index)
    };
    for (from, to) in old.iter().filter_map(|(_, stem)| only(&old, stem).zip(only(&new, stem))) {
        let earlier = steps[from].object.id();
        let Some(earlier) = deployed.objects.iter().find(|one| one.object.id() == earlier) else { continue };
        steps[from].renamed_to = Some(steps[to].object.name().to_owned());
        let step = &mut steps[to];
        step.comparison = Comparison::of_manifests(&earlier.object, &step.object);
        step.secret_fields.extend(earlier.secret_fields.iter().cloned());
        step.renamed_from = Some(earlier.object.name().to_owned());
    }
}

/// The identity without the hash that ends the name.
fn stem(object: &Object) -> Option<String> {
    let (stem, hash) = object.name().rsplit_once('-')?;
    let is_hex = hash.bytes().all(|byte| byte.is_ascii_hexdigit());
    // Kustomize's hashes have ten characters, and no vowels.
    let is_kustomizes = hash.len() == 10 && hash.bytes().all(|byte| b"bcdfghkmt2456789".contains(&byte));
    let is_config = object.is("", "ConfigMap") || object.is("", "Secret");
    (is_config && hash.len() >= SHORTEST_HASH && (is_hex || is_kustomizes))
        .then(|| format!("{} {}/{stem}", object.kind(), object.namespace()))
}
