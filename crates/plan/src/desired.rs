//! Rendered manifests, made ready to apply.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ksync_api::{Failure, Operation, SourceSet, reason};
use ksync_manifest::{GroupKind, Manifest, Object, ObjectId, Origin, Redactor};

use crate::dialect::Dialect;
use crate::hook::{self, Hook, HookPhase, Role};
use crate::marks::Owner;
use crate::normalize::{
    defined_scope, fill_null_strings, fold_string_data, folded_pointer, folded_sample, place, tidy,
};
use crate::order::{self, Stage};
use crate::{repeats, secret_fields};

/// Whose objects they are, and where they go.
pub struct Target<'a> {
    pub owner: &'a Owner,
    pub namespace: &'a str,
    /// Whether each kind that the cluster knows is namespaced.
    pub scopes: &'a BTreeMap<GroupKind, bool>,
    pub is_chart: bool,
    pub dialect: Option<Dialect>,
    /// Whether the failure hooks and delete hooks are a part of the state. They are not in a Revision of ksync 0.1.0.
    pub has_event_hooks: bool,
}

impl<'a> Target<'a> {
    pub fn new(owner: &'a Owner, namespace: &'a str, scopes: &'a BTreeMap<GroupKind, bool>) -> Self {
        Self { owner, namespace, scopes, is_chart: false, dialect: None, has_event_hooks: true }
    }
}

/// JSON pointers, by the index of their manifest.
pub type Pointers = BTreeMap<usize, Vec<String>>;

/// What another render had in each field that differs on every render, by the index of the manifest and by pointer.
pub type Samples = BTreeMap<usize, BTreeMap<String, String>>;

#[derive(Clone, Debug)]
pub struct DesiredObject {
    pub object: Object,
    pub origin: Origin,
    pub hook: Option<Hook>,
    /// JSON pointers to the fields that differ on every render.
    pub volatile: Vec<String>,
    /// By pointer, what another render had in those fields. It shows which parts of a text are random.
    pub samples: BTreeMap<String, String>,
    /// The paths of those fields, and of the fields that depend on a secret input.
    pub secret_fields: Vec<String>,
    pub wave: i32,
}

#[derive(Clone, Debug, Default)]
pub struct Desired {
    pub objects: Vec<DesiredObject>,
    /// In git, and so not to be pruned, but never applied.
    pub skipped: BTreeSet<ObjectId>,
    pub notes: Vec<String>,
    /// Why deploying these objects needs approval even under automatic sync.
    pub review: Option<String>,
    /// Whether Kustomize or Jsonnet has built a part of a folder that was taken for one of plain files.
    pub has_detected_build: bool,
}

/// The objects of one render, with what identifies them.
#[derive(Clone, Debug)]
pub struct DesiredState {
    pub desired: Arc<Desired>,
    /// Those of `desired`.
    pub ids: Arc<BTreeSet<ObjectId>>,
    pub hash: String,
    /// What it was rendered from, with every input pinned. A snapshot does not keep this, because its Revision does.
    pub sources: Option<Arc<SourceSet>>,
    pub inputs: Arc<RenderInputs>,
}

/// What went into a render besides its files.
#[derive(Debug, Default)]
pub struct RenderInputs {
    pub secrets: Redactor,
    /// The fingerprint of each object that it has read from the cluster, or `None` if that was absent.
    pub read: BTreeMap<ObjectId, Option<String>>,
    /// Whether another [`ksync_api::Release`] may give other objects. A snapshot does not keep this.
    pub reads_release: bool,
}

impl DesiredState {
    pub fn new(desired: Desired, hash: String) -> Self {
        Self { ids: Arc::new(desired.ids()), desired: Arc::new(desired), hash, sources: None, inputs: Arc::default() }
    }

    #[must_use]
    pub fn with_objects(&self, desired: Desired) -> Self {
        Self { ids: Arc::new(desired.ids()), desired: Arc::new(desired), ..self.clone() }
    }

    /// For a new Revision with the state of an old one.
    #[must_use]
    pub fn without_review(&self) -> Self {
        self.with_objects(Desired { review: None, ..Desired::clone(&self.desired) })
    }

    pub fn has_random_values(&self) -> bool {
        self.desired.objects.iter().any(|desired| !desired.volatile.is_empty())
    }

    /// An object whose kind was unknown when it was rendered was taken to be namespaced. This corrects that.
    #[must_use]
    pub fn with_scopes(self, scopes: &BTreeMap<GroupKind, bool>) -> Self {
        let is_wrong =
            |object: &Object| !object.namespace().is_empty() && scopes.get(&object.group_kind()) == Some(&false);
        if !self.desired.objects.iter().any(|desired| is_wrong(&desired.object)) {
            return self;
        }
        let mut desired = Desired::clone(&self.desired);
        for DesiredObject { object, .. } in desired.objects.iter_mut().filter(|desired| is_wrong(&desired.object)) {
            object.remove(&["metadata", "namespace"]);
        }
        self.with_objects(desired)
    }
}

impl Desired {
    pub fn prepare(
        manifests: &[Manifest],
        (volatile, samples): (&Pointers, &Samples),
        secret: &Pointers,
        target: &Target<'_>,
    ) -> Result<Self, Failure> {
        let mut scopes = target.scopes.clone();
        scopes.extend(manifests.iter().filter_map(|manifest| defined_scope(&manifest.object)));
        let (mut desired, mut generated) = (Self::default(), Vec::new());
        let numbered = repeats::services(manifests.iter().map(|one| &one.object));
        let services: Vec<_> = numbered.values().map(|(service, _)| service).collect();
        for (index, Manifest { object, origin }) in manifests.iter().enumerate() {
            let (object, notes) = numbered.get(&index).map_or((object, &[][..]), |(service, notes)| (service, notes));
            let invalid = |problem| Failure::new(reason::INVALID_MANIFEST, format!("{origin}: {object}: {problem}"));
            let mut object = object.clone();
            target.dialect.iter().for_each(|dialect| dialect.mark(&mut object));
            let role = hook::role(&object).map_err(invalid)?;
            let namespaced = scopes.get(&object.group_kind()).copied().unwrap_or(true);
            place(&mut object, namespaced.then_some(target.namespace), role != Role::Plain).map_err(invalid)?;
            if role == Role::Skipped
                || matches!(&role, Role::Hook(hook) if hook.runs_only_on_events() && !target.has_event_hooks)
            {
                desired.skipped.insert(object.id());
                continue;
            }
            tidy(&mut object);
            fold_string_data(&mut object).map_err(invalid)?;
            if target.is_chart {
                fill_null_strings(&mut object);
            }
            let shortened = repeats::remove(&mut object, &services).map_err(invalid)?;
            let warnings = shortened.iter().flat_map(|list| &list.warnings).chain(notes);
            desired.notes.extend(warnings.map(|warning| format!("{object} ({origin}): {warning}")));
            target.owner.mark(&mut object);
            let [volatile, secret]: [Vec<_>; 2] = [volatile, secret].map(|pointers| {
                pointers
                    .get(&index)
                    .into_iter()
                    .flatten()
                    .map(|pointer| repeats::moved(folded_pointer(&object, pointer), &shortened))
                    .collect()
            });
            let secret_fields = secret_fields::paths_of(&object, volatile.iter().chain(&secret));
            let samples = samples.get(&index).into_iter().flatten().map(|sample| folded_sample(&object, sample));
            let samples = samples.map(|(pointer, text)| (repeats::moved(pointer, &shortened), text)).collect();
            generated.extend(manifests[index].object.name().is_empty().then_some(desired.objects.len()));
            let one = DesiredObject::new(object, origin.clone(), volatile, secret_fields).map_err(invalid)?;
            desired.objects.push(DesiredObject { samples, ..one });
        }
        desired.number_generated_names(&generated);
        desired.settle_duplicates(target.dialect)?;
        Ok(desired)
    }

    /// Adds the values of the Secrets to `secrets`. The names of objects stay readable whatever they equal.
    pub fn collect_secrets(&self, secrets: &mut Redactor) {
        self.objects.iter().for_each(|desired| secrets.add_secret(&desired.object));
        for DesiredObject { object, .. } in &self.objects {
            secrets.allow(object.name());
            secrets.allow(object.namespace());
        }
    }

    /// The object with this identity that is no hook.
    pub fn get(&self, id: &ObjectId) -> Option<&Object> {
        let plain = self.objects.iter().filter(|desired| desired.hook.is_none()).map(|desired| &desired.object);
        plain.filter(|object| object.name() == id.name).find(|object| object.id() == *id)
    }

    pub fn ids(&self) -> BTreeSet<ObjectId> {
        self.objects.iter().map(|desired| desired.object.id()).collect()
    }

    /// The identities that both a hook and an object that is no hook have.
    pub fn shared_names(&self) -> BTreeSet<ObjectId> {
        let hooks = self.objects.iter().filter(|desired| desired.hook.is_some()).map(|desired| desired.object.id());
        hooks.filter(|id| self.get(id).is_some()).collect()
    }

    /// The hooks that run on this event, in order.
    pub fn hooks_at(&self, phase: HookPhase) -> Vec<&DesiredObject> {
        let mut hooks: Vec<_> =
            self.objects.iter().filter(|one| one.hook.iter().any(|hook| hook.runs_at(phase))).collect();
        hooks.sort_by_cached_key(|one| (one.stage(phase), order::kind_rank(&one.object), one.object.id()));
        hooks
    }

    /// The stages of a rollout, in order, each with its objects in order.
    pub fn stages(&self, operation: Operation) -> Vec<(Stage, Vec<&DesiredObject>)> {
        let mut stages: BTreeMap<Stage, Vec<&DesiredObject>> = BTreeMap::new();
        for desired in &self.objects {
            desired.stages(operation).into_iter().for_each(|stage| stages.entry(stage).or_default().push(desired));
        }
        for objects in stages.values_mut() {
            objects.sort_by_cached_key(|desired| {
                let is_for_rollback = desired.hook.iter().any(|hook| !hook.phases(Operation::Rollback).is_empty());
                (order::kind_rank(&desired.object), desired.object.id(), !is_for_rollback)
            });
            // A rollback that runs all hooks may meet an upgrade hook with the name of a rollback hook.
            objects.dedup_by(|one, other| {
                one.object.name() == other.object.name() && one.object.id() == other.object.id()
            });
        }
        stages.into_iter().collect()
    }

    /// Hooks with the same `generateName` get the names `check`, `check-2` and so on.
    fn number_generated_names(&mut self, generated: &[usize]) {
        for &index in generated {
            let stem = self.objects[index].object.name().to_owned();
            for number in 2.. {
                let (own, id) = (&self.objects[index], self.objects[index].object.id());
                let is_in_the_way = |(at, other): (usize, &DesiredObject)| {
                    (at < index || !generated.contains(&at))
                        && other.object.name() == id.name
                        && other.object.id() == id
                        && (other.hook.is_none() || other.clashes_with(own))
                };
                if !self.objects.iter().enumerate().any(is_in_the_way) {
                    break;
                }
                self.objects[index].object.set(&["metadata", "name"], format!("{stem}-{number}"));
            }
        }
    }

    /// They are refused, except that under Argo CD the last one counts.
    fn settle_duplicates(&mut self, dialect: Option<Dialect>) -> Result<(), Failure> {
        let (mut seen, mut replaced) = (BTreeMap::<ObjectId, Vec<usize>>::new(), BTreeSet::new());
        for (index, desired) in self.objects.iter().enumerate() {
            let same = seen.entry(desired.object.id()).or_default();
            for first in same.extract_if(.., |first| self.objects[*first].clashes_with(desired)) {
                let (object, here, there) = (&desired.object, &self.objects[first].origin, &desired.origin);
                let twice = format!("{object} is defined twice, in {here} and in {there}");
                if dialect != Some(Dialect::ArgoCd) {
                    return Err(Failure::new(reason::INVALID_MANIFEST, format!("{twice}. Remove or rename one")));
                }
                self.notes.push(format!("{twice}. As under Argo CD, the last one counts"));
                replaced.insert(first);
            }
            same.push(index);
        }
        replaced.into_iter().rev().for_each(|index| drop(self.objects.remove(index)));
        Ok(())
    }
}

impl DesiredObject {
    pub(crate) fn new(
        object: Object,
        origin: Origin,
        volatile: Vec<String>,
        secret_fields: Vec<String>,
    ) -> Result<Self, String> {
        let hook = if let Role::Hook(hook) = hook::role(&object)? { Some(hook) } else { None };
        Ok(Self {
            wave: order::wave(&object)?,
            object,
            origin,
            hook,
            volatile,
            samples: BTreeMap::new(),
            secret_fields,
        })
    }

    fn stages(&self, operation: Operation) -> Vec<Stage> {
        match &self.hook {
            None if order::kind_rank(&self.object) == 0 => vec![Stage::Foundation],
            None => vec![self.stage(HookPhase::Sync)],
            Some(hook) => hook.phases(operation).into_iter().map(|phase| self.stage(phase)).collect(),
        }
    }

    fn stage(&self, phase: HookPhase) -> Stage {
        let is_alone = self.hook.as_ref().is_some_and(|hook| hook.is_helms);
        let alone = is_alone.then(|| (self.object.name().to_owned(), order::kind_rank(&self.object)));
        Stage::Wave { phase, wave: self.wave, alone }
    }

    /// Charts give one name to hooks of different events, which never exist together.
    fn clashes_with(&self, other: &Self) -> bool {
        let (own, others) = match (&self.hook, &other.hook) {
            (Some(own), Some(others)) => (own, others),
            (Some(hook), None) | (None, Some(hook)) => return hook.runs_at(HookPhase::Sync),
            (None, None) => return true,
        };
        let operations = [Operation::Install, Operation::Upgrade, Operation::Rollback];
        let events = [HookPhase::SyncFail, HookPhase::PreDelete, HookPhase::PostDelete];
        operations
            .into_iter()
            .any(|operation| own.phases(operation).iter().any(|phase| others.phases(operation).contains(phase)))
            || events.into_iter().any(|event| own.runs_at(event) && others.runs_at(event))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn object(kind: &str, name: &str, annotations: Value) -> Value {
        json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "annotations": annotations}})
    }

    fn prepare(objects: Vec<Value>) -> Result<Desired, Failure> {
        let manifest = |(index, object)| Manifest {
            object: Object::new(object),
            origin: Origin { path: "app.yaml".to_owned(), line: Some(index + 1) },
        };
        let manifests: Vec<_> = objects.into_iter().enumerate().map(manifest).collect();
        let scopes = BTreeMap::from([(GroupKind::new("", "Namespace"), false)]);
        Desired::prepare(
            &manifests,
            (&Pointers::new(), &Samples::new()),
            &Pointers::new(),
            &Target::new(&Owner::new("a", "b"), "shop", &scopes),
        )
    }

    fn order(desired: &Desired, operation: Operation) -> Vec<String> {
        let names =
            |objects: Vec<&DesiredObject>| objects.iter().map(|each| each.object.name()).collect::<Vec<_>>().join("+");
        desired.stages(operation).into_iter().map(|(_, objects)| names(objects)).collect()
    }

    #[test]
    fn stages_follow_hooks_waves_and_kinds() {
        let desired = prepare(vec![
            object("Pod", "smoke", json!({"argocd.argoproj.io/hook": "PostSync"})),
            object("Pod", "api", json!({})),
            object("ConfigMap", "settings", json!({})),
            object("Pod", "db", json!({"argocd.argoproj.io/sync-wave": "-1"})),
            object("Pod", "b-upgrade", json!({"helm.sh/hook": "pre-upgrade"})),
            object("Pod", "a-both", json!({"helm.sh/hook": "pre-install, pre-upgrade"})),
            object("Pod", "z-light", json!({"helm.sh/hook": "pre-install", "helm.sh/hook-weight": "-5"})),
            object("Pod", "test", json!({"helm.sh/hook": "test"})),
            object("Namespace", "shop", json!({})),
        ])
        .unwrap();
        assert_eq!(order(&desired, Operation::Install), ["shop", "z-light", "a-both", "db", "settings+api", "smoke"]);
        assert_eq!(order(&desired, Operation::Upgrade), ["shop", "a-both", "b-upgrade", "db", "settings+api", "smoke"]);
        assert_eq!(order(&desired, Operation::Rollback), ["shop", "db", "settings+api"]);
        assert_eq!(order(&desired, Operation::RollbackWithHooks), order(&desired, Operation::Upgrade));
        assert_eq!(order(&desired, Operation::Unchanged), ["shop", "db", "settings+api"]);
    }

    #[test]
    fn an_object_defined_twice_names_both_places() {
        let mut explicit = object("ConfigMap", "settings", json!({}));
        explicit["metadata"]["namespace"] = json!("shop");
        let failure = prepare(vec![object("ConfigMap", "settings", json!({})), explicit]).unwrap_err();
        assert!(failure.message.contains("in app.yaml:1 and in app.yaml:2"), "{failure}");
    }

    #[test]
    fn hooks_may_repeat_a_generated_name_and_a_weight_orders_only_hooks() {
        let metadata = json!({"generateName": "check-", "annotations": {"argocd.argoproj.io/hook": "PostSync"}});
        let hook = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata});
        let plain =
            ["check-2", "z"].map(|name| object("Pod", name, json!({"helm.sh/hook-weight": name.len().to_string()})));
        let desired = prepare([vec![hook; 2], plain.into()].concat()).unwrap();
        assert_eq!(order(&desired, Operation::Install), ["check-2+z", "check+check-3"]);
    }

    #[test]
    fn a_mistyped_annotation_is_an_error_with_its_place() {
        for annotations in [json!({"sync.kuvryn.io/hook": "presync"}), json!({"sync.kuvryn.io/sync-wave": "first"})] {
            let failure = prepare(vec![object("Pod", "migrate", annotations)]).unwrap_err();
            assert!(failure.message.starts_with("app.yaml:1: Pod/migrate: the annotation"), "{failure}");
        }
    }

    #[test]
    fn string_data_becomes_data_and_a_number_is_refused_without_quoting_it() {
        let mut secret = object("Secret", "db", json!({}));
        secret["stringData"] = json!({"pin": "1234"});
        assert_eq!(prepare(vec![secret.clone()]).unwrap().objects[0].object["data"], json!({"pin": "MTIzNA=="}));
        secret["stringData"] = json!({"pin": 1234});
        let message = prepare(vec![secret]).unwrap_err().message;
        assert!(message.contains("stringData.pin") && !message.contains("1234"), "{message}");
    }
}
