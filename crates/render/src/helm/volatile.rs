//! Finds the fields that differ on every render, by rendering more than once.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use ksync_api::keys;
use ksync_manifest::{Budget, Manifest, Object, ObjectId};
use serde_json::Value;

use super::names;
use super::run::{Helm, Variant};
use super::scan::Features;
use crate::key::Key;
use crate::transform::compare::{Pointers, differences, keep_outermost, places};
use crate::{Rendered, Result, render_failed, unless_rejected};

/// With this many runs, a random choice among 60 values looks constant only once in 13 million renders.
const RUNS_FOR_FEW_OUTCOMES: usize = 4;

/// Does to the objects of one more run what was done to those of the first.
pub(crate) type Finish<'a> = &'a dyn Fn(Vec<Manifest>) -> Result<Vec<Manifest>>;

/// For a kustomization with `charts`. `run` builds it again, with a shifted clock or without.
pub(crate) fn find_in_kustomization(
    charts: &[Helm<'_>],
    run: &dyn Fn(bool) -> Result<Vec<Manifest>>,
    rendered: &mut Rendered,
) -> Result<()> {
    let Some(first) = charts.first() else { return Ok(()) };
    let features = charts.iter().fold(Features::default(), |all, chart| all | chart.inputs.features);
    let Variation { varying, samples, names: others } =
        varying_fields(features, first.budget, &rendered.manifests, run)?;
    let mut random_names = Vec::new();
    for (index, (mut pointers, samples)) in varying.into_iter().zip(samples).enumerate() {
        if pointers.remove("/metadata/name") {
            let seed = charts.iter().map(|chart| chart.inputs.public_key()).collect::<String>() + &index.to_string();
            let names = others.iter().map(|run| run[index].as_str());
            random_names.push((index, names::stable(rendered.manifests[index].object.name(), names, &seed)));
        }
        if !pointers.is_empty() {
            rendered.samples.insert(index, samples);
            rendered.volatile.insert(index, pointers.into_iter().collect());
        }
    }
    random_names.into_iter().for_each(|(index, name)| names::rename(rendered, index, &name));
    Ok(())
}

pub(super) fn find(helm: &Helm<'_>, finish: Finish<'_>, rendered: &mut Rendered) -> Result<()> {
    let mut manifests = std::mem::take(&mut rendered.manifests);
    let namespace = &helm.inputs.request.namespace;

    // Many charts make a password only if `lookup` does not find their Secret. The same fields must count as
    // volatile before and after that exists, so they are always detected in a render that does not see it.
    let own = own_objects(helm, &manifests);
    let (first, variant) =
        without_own(helm, finish, &own, &manifests)?.unwrap_or_else(|| (manifests.clone(), Variant::default()));
    let run = |shifts_clock| finish(helm.template(Variant { shifts_clock, ..variant }, &first)?);
    let Variation { varying, mut samples, names: other } =
        varying_fields(helm.inputs.features, helm.budget, &first, &run)?;

    let (mut volatile, mut random_names) = (BTreeMap::new(), Vec::new());
    let by_place: HashMap<_, _> =
        places(&manifests).zip(0..).map(|((path, kind, nth), at)| ((path.to_owned(), kind, nth), at)).collect();
    let mut by_id: HashMap<ObjectId, Vec<usize>> = HashMap::new();
    for (at, manifest) in manifests.iter().enumerate() {
        by_id.entry(manifest.object.id()).or_default().push(at);
    }
    for (at, ((generated, mut pointers), (path, kind, nth))) in
        first.iter().zip(varying).zip(places(&first)).enumerate()
    {
        let index = match (
            by_id.get(&generated.object.id()).map(Vec::as_slice),
            own.iter().find(|live| is(&live.id(), generated, namespace)),
        ) {
            (Some([only]), _) => Some(*only),
            // A chart that leaves out an object because it exists does not want it to be pruned.
            (None, Some(live)) => {
                manifests.push(with_live_values(generated, live, &pointers));
                Some(manifests.len() - 1)
            }
            _ => by_place.get(&(path.to_owned(), kind, nth)).copied(),
        };
        if let Some(index) = index.filter(|_| pointers.remove("/metadata/name")) {
            let names = other.iter().map(|run| run[at].as_str());
            random_names.push((
                index,
                names::stable(generated.object.name(), names, &format!("{} {at}", helm.inputs.public_key())),
            ));
        }
        if let Some(index) = index.filter(|_| !pointers.is_empty()) {
            rendered.samples.insert(index, std::mem::take(&mut samples[at]));
            volatile.insert(index, pointers.into_iter().collect());
        }
    }
    // A volatile field may also hold what `lookup` found, such as a host beside a password.
    let own = own_objects(helm, &manifests);
    rendered.read = helm.cluster.fingerprints(|id| {
        own.iter().any(|live| live.id() == *id) || manifests.iter().any(|generated| is(id, generated, namespace))
    });
    if let Some(settings) = helm.cluster.settings_digest(&own) {
        rendered.input_key = Key::default().add(&rendered.input_key).add(settings).finish();
    }
    (rendered.manifests, rendered.volatile) = (manifests, volatile);
    random_names.into_iter().for_each(|(index, name)| names::rename(rendered, index, &name));
    Ok(())
}

/// A render in which `lookup` does not find `own`, if the chart allows one. Many refuse that in an upgrade.
fn without_own<'a>(
    helm: &Helm<'_>,
    finish: Finish<'_>,
    own: &'a [Object],
    like: &[Manifest],
) -> Result<Option<(Vec<Manifest>, Variant<'a>)>> {
    let is_upgrade = helm.inputs.numbered_release().is_some_and(|release| release.is_upgrade);
    for is_first_install in [false, true].into_iter().filter(|first| !own.is_empty() && (is_upgrade || !first)) {
        let variant = Variant { hidden: own, is_first_install, ..Variant::default() };
        if let Some(manifests) = unless_rejected(helm.template(variant, like).and_then(finish), helm.budget)? {
            return Ok(Some((manifests, variant)));
        }
    }
    Ok(None)
}

/// Those that `lookup` found and that the chart makes, or made before.
pub(super) fn own_objects(helm: &Helm<'_>, manifests: &[Manifest]) -> Vec<Object> {
    let request = &helm.inputs.request;
    let (namespace, name) = &request.application;
    let mut found = helm.cluster.found();
    found.retain(|live| {
        (live.label(keys::APPLICATION) == Some(name) && live.label(keys::APPLICATION_NAMESPACE) == Some(namespace))
            || manifests.iter().any(|generated| is(&live.id(), generated, &request.namespace))
    });
    found
}

fn is(live: &ObjectId, generated: &Manifest, default_namespace: &str) -> bool {
    let namespace = Some(generated.object.namespace()).filter(|own| !own.is_empty()).unwrap_or(default_namespace);
    live.name == generated.object.name()
        && live.kind == generated.object.group_kind()
        && (live.namespace.is_empty() || live.namespace == namespace)
}

struct Variation {
    /// For each object, the pointers of the fields that come out differently in further runs.
    varying: Vec<Pointers>,
    /// For each object, another run's text in those fields.
    samples: Vec<BTreeMap<String, String>>,
    /// For each run, the names of its objects.
    names: Vec<Vec<String>>,
}

fn varying_fields(
    features: Features,
    budget: &Budget,
    first: &[Manifest],
    run: &dyn Fn(bool) -> Result<Vec<Manifest>>,
) -> Result<Variation> {
    let runs = if features.has(Features::FEW_OUTCOMES) {
        RUNS_FOR_FEW_OUTCOMES
    } else {
        features.has(Features::RANDOM).into()
    };
    let (mut varying, mut others) = (vec![BTreeSet::new(); first.len()], Vec::new());
    let mut samples = vec![BTreeMap::new(); first.len()];
    let has_same_objects = |other: &Vec<Manifest>| places(first).eq(places(other));
    for _ in 0..runs {
        // A chart may refuse a date in the future, or make other objects then.
        let run = |shifts_clock| budget.briefly(|| run(shifts_clock));
        let other = match unless_rejected(run(true), budget)?.filter(has_same_objects) {
            Some(other) => other,
            None => run(false)?,
        };
        if !has_same_objects(&other) {
            return Err(render_failed(
                "the chart generates a different set of objects on each run. Remove the random choice from it",
            ));
        }
        for (((one, other), pointers), samples) in first.iter().zip(&other).zip(&mut varying).zip(&mut samples) {
            differences(one.object.value(), other.object.value(), "", pointers);
            for pointer in pointers.iter() {
                let [own, sample] =
                    [one, other].map(|manifest| manifest.object.value().pointer(pointer).and_then(Value::as_str));
                samples.extend(sample.filter(|_| sample != own).map(|sample| (pointer.clone(), sample.to_owned())));
            }
        }
        others.push(other.iter().map(|manifest| manifest.object.name().to_owned()).collect());
    }
    varying.iter_mut().for_each(keep_outermost);
    Ok(Variation { varying, samples, names: others })
}

fn with_live_values(generated: &Manifest, live: &Object, pointers: &Pointers) -> Manifest {
    use base64::Engine;
    let mut generated = generated.clone();
    for pointer in pointers {
        let current = match pointer.strip_prefix("/stringData/") {
            Some(key) => live["data"][key].as_str().and_then(|encoded| {
                let decoded = base64::engine::general_purpose::STANDARD.decode(encoded).ok()?;
                String::from_utf8(decoded).ok().map(Value::from)
            }),
            None => live.value().pointer(pointer).cloned(),
        };
        if let Some((place, current)) = generated.object.value_mut().pointer_mut(pointer).zip(current) {
            *place = current;
        }
    }
    generated
}
