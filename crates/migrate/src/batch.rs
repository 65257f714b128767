//! The objects that one conversion makes, and where they go.

use std::collections::{BTreeSet, HashMap, HashSet};

use ksync_api::{API_VERSION, Inherited, InheritedAlert, Tool, keys};
use ksync_manifest::Object;
use serde_json::{Value, json};

use crate::draft::Draft;
use crate::field::{Field, is_name};
use crate::input::{Input, Kind, titled};
use crate::installation;
use crate::names::{self, ARGO_HOME, FLUX_HOME};
use crate::options::{KnownCluster, Options};
use crate::report::{NeededSecret, Note, Outcome, Severity};

type Key<'a> = (Kind, &'a str, &'a str);
pub(crate) type Converter = fn(&mut Batch, &Input) -> Result<Outcome, Note>;

pub(crate) struct Made {
    pub(crate) object: Object,
    /// The index of the input whose losses are its own.
    pub(crate) input: usize,
    /// The name that it was meant to have.
    wanted: String,
}

pub(crate) struct Batch<'a> {
    pub(crate) options: &'a Options,
    pub(crate) inputs: &'a [Input],
    /// The input that counts for each kind, namespace and name.
    by_key: HashMap<Key<'a>, &'a Input>,
    /// Those of the Applications and the sets.
    names: HashMap<Key<'a>, String>,
    pub(crate) made: Vec<Made>,
    pub(crate) secrets: BTreeSet<NeededSecret>,
    pub(crate) clusters: Vec<KnownCluster>,
    pub(crate) alerts: Vec<InheritedAlert>,
    pub(crate) default_account: Option<&'a str>,
    pub(crate) has_strict_variables: bool,
    /// The index of the input that is being converted.
    current: usize,
}

fn key(input: &Input) -> Key<'_> {
    (input.kind, &input.namespace, &input.name)
}

impl<'a> Batch<'a> {
    pub(crate) fn new(inputs: &'a [Input], options: &'a Options) -> Self {
        let inherited = options.family.as_ref().map(|family| &family.inherited);
        let installed = || inputs.iter().filter(|input| input.kind == Kind::Installation).map(|input| &input.object);
        let default_account = installed().find_map(installation::default_account);
        let is_strict = installed().find_map(installation::has_strict_variables);
        // A parent renders the same resource twice only if it came from Argo CD, where the last one counts.
        let keyed = inputs.iter().map(|input| (key(input), input));
        let mut batch = Self {
            options,
            inputs,
            by_key: if options.parent().is_some() { keyed.collect() } else { keyed.rev().collect() },
            names: HashMap::new(),
            made: Vec::new(),
            secrets: BTreeSet::new(),
            clusters: options.clusters.clone(),
            alerts: inherited.map(|inherited| inherited.alerts.clone()).unwrap_or_default(),
            default_account: default_account.or(inherited.and_then(|one| one.default_service_account.as_deref())),
            has_strict_variables: is_strict.unwrap_or(inherited.is_some_and(|one| one.strict_variables)),
            current: 0,
        };
        batch.choose_names();
        batch
    }

    fn choose_names(&mut self) {
        let (is_family, mut taken) = (self.is_family(), HashSet::new());
        let mut named: Vec<_> =
            self.inputs.iter().filter(|one| one.kind.is_application() || one.kind == Kind::ApplicationSet).collect();
        named.sort_by_key(|input| is_family && input.namespace != ARGO_HOME);
        // Those that can keep their name come first, so that no made-up name takes it.
        for may_rename in [false, true] {
            for input in &named {
                let scope = (self.home_of(input), input.kind == Kind::ApplicationSet);
                let mut name = names::free(&input.name, |name| taken.contains(&(scope.clone(), name.to_owned())));
                // Nothing refers to an Argo CD Application, so its name may depend on its neighbours.
                let may_keep = input.object.group() == "argoproj.io"
                    && (input.namespace == ARGO_HOME || input.namespace == scope.0)
                    && !name.contains('.');
                if is_family && !(may_keep && name == input.name) {
                    name = names::qualified(input.kind, &input.namespace, &input.name);
                }
                if !self.names.contains_key(&key(input)) && (may_rename || name == input.name) {
                    taken.insert((scope, name.clone()));
                    self.names.insert(key(input), name);
                }
            }
        }
    }

    pub(crate) fn is_family(&self) -> bool {
        self.options.family.is_some()
    }

    /// Refuses an input whose name is not valid or is taken.
    pub(crate) fn attempt(&mut self, index: usize, input: &Input, convert: Converter) -> Result<Outcome, Note> {
        if input.kind < Kind::Receiver {
            let metadata = input.root().get("metadata");
            if !is_name(&input.name) || !(input.namespace.is_empty() || is_name(&input.namespace)) {
                return Err(metadata.refuse("it needs a valid name and namespace, with no template in them"));
            }
            if let Some(other) = self.counting_instead_of(input) {
                return match self.options.parent() {
                    Some(_) => Ok(Outcome::LeftOut("a later definition counts, as under Argo CD")),
                    None => Err(metadata.get("name").refuse(format_args!("{} defines it already", other.origin))),
                };
            }
        }
        self.convert_as(index, input, convert)
    }

    /// What it makes belongs to the input at `index`. A converter that refuses leaves nothing behind.
    pub(crate) fn convert_as(&mut self, index: usize, input: &Input, convert: Converter) -> Result<Outcome, Note> {
        let before = self.made.len();
        self.current = index;
        convert(self, input).inspect_err(|_| self.made.truncate(before))
    }

    /// An input without a namespace may be in any, since a kustomization can give it one.
    pub(crate) fn find(&self, kind: Kind, namespace: &str, name: &str) -> Option<&'a Input> {
        let inputs: &HashMap<Key<'_>, &'a Input> = &self.by_key;
        inputs.get(&(kind, namespace, name)).or(inputs.get(&(kind, "", name))).copied()
    }

    fn counting_instead_of(&self, input: &Input) -> Option<&'a Input> {
        self.find(input.kind, &input.namespace, &input.name).filter(|other| !std::ptr::eq(*other, input))
    }

    pub(crate) fn all(&self, kind: Kind) -> impl Iterator<Item = &'a Input> + use<'a> {
        let counts = |input: &&Input| input.kind == kind && self.counting_instead_of(input).is_none();
        Vec::from_iter(self.inputs.iter().filter(counts)).into_iter()
    }

    /// The account that Flux acts as, unless that is its own.
    pub(crate) fn account_of<'b>(&self, input: &'b Input) -> Option<&'b str>
    where
        'a: 'b,
    {
        let spec = &input.object["spec"];
        let name = spec["serviceAccountName"].as_str().filter(|name| is_name(name)).or(self.default_account)?;
        let is_fluxs = input.namespace == FLUX_HOME
            && ["kustomize-controller", "helm-controller", "flux-operator"].contains(&name);
        Some(name).filter(|_| {
            matches!(input.kind, Kind::Kustomization | Kind::HelmRelease) && !(is_fluxs && self.is_family())
        })
    }

    /// In a family, a resource that acts as a service account stays beside that.
    pub(crate) fn home_of(&self, input: &Input) -> String {
        let stays = self.is_family() && self.account_of(input).is_some();
        self.options.into.clone().filter(|_| !stays).unwrap_or_else(|| input.namespace.clone())
    }

    /// The name for what a resource becomes, whether or not it is in the input.
    pub(crate) fn name_for(&self, kind: Kind, namespace: &str, name: &str) -> String {
        let names: &HashMap<Key<'_>, String> = &self.names;
        match names.get(&(kind, namespace, name)).or(names.get(&(kind, "", name))) {
            Some(name) => name.clone(),
            None if self.is_family() && kind != Kind::ArgoApplication => names::qualified(kind, namespace, name),
            None => name.to_owned(),
        }
    }

    /// For an object that each parent makes for itself, so that no two of them want the same.
    pub(crate) fn private_name(&self, stem: &str, identity: &str) -> String {
        let maker = self
            .options
            .set
            .as_ref()
            .map(|set| format!("set {set}"))
            .or(self.options.parent().map(|parent| parent.name.clone()));
        maker.map_or_else(|| stem.to_owned(), |maker| names::with_hash(stem, &format!("{maker} {identity}")))
    }

    pub(crate) fn start(&self, kind: &str, namespace: &str, name: &str) -> Draft {
        let version = if ["Secret", "ConfigMap", "ServiceAccount"].contains(&kind) { "v1" } else { API_VERSION };
        let mut object = Object::new(json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}}));
        if !namespace.is_empty() {
            object.set(&["metadata", "namespace"], namespace);
        }
        if let Some(shard) = self.options.shard.as_ref().filter(|_| version == API_VERSION) {
            object.set(&["metadata", "labels", keys::SHARD], &**shard);
        }
        Draft(object)
    }

    /// What `input` becomes, with its name and in its place.
    pub(crate) fn start_like(&self, kind: &str, input: &Input) -> Draft {
        let mut draft =
            self.start(kind, &self.home_of(input), &self.name_for(input.kind, &input.namespace, &input.name));
        draft.copy_metadata(input);
        let wave =
            input.object.annotation("argocd.argoproj.io/sync-wave").filter(|wave| wave.trim().parse::<i32>().is_ok());
        // Only a parent has waves. A set makes its Applications at once.
        if let Some(wave) = wave.filter(|_| self.options.parent().is_some()) {
            draft.0.set(&["metadata", "annotations", keys::SYNC_WAVE], wave);
        }
        draft
    }

    /// An Application that adopts.
    pub(crate) fn start_application(&self, input: &Input, tool: Tool) -> Draft {
        let mut draft = self.start_like("Application", input);
        if draft.name() != input.name && !self.is_family() {
            let why = format!("it is taken or too long, so the Application is named {}", draft.name());
            input.root().get("metadata.name").note(Severity::Info, why);
        }
        draft.set("serviceAccountName", self.account_of(input).or(self.options.service_account.as_deref()));
        draft.set("sync.conflictPolicy", "adopt");
        draft.set("source.render.convertedFrom.tool", json!(tool));
        draft
    }

    /// What an Application in `namespace` passes on to its own children.
    pub(crate) fn inherited_in(&self, namespace: &str) -> Option<Inherited> {
        let mut inherited = self.options.family.as_ref()?.inherited.clone();
        (inherited.alerts, inherited.default_service_account) =
            (self.alerts.clone(), self.default_account.map(str::to_owned));
        inherited.strict_variables = self.has_strict_variables;
        if self.options.into.as_deref() != Some(namespace) {
            (inherited.repository, inherited.alerts, inherited.policy.allow_repositories) = Default::default();
        }
        Some(inherited)
    }

    pub(crate) fn add_application(&mut self, mut draft: Draft) -> Outcome {
        if let Some(mut inherited) = self.inherited_in(draft.namespace()) {
            let own = &draft.0["spec"]["source"]["render"]["convertedFrom"]["inherited"]["repository"];
            inherited.repository = inherited.repository.or(own.as_str().map(str::to_owned));
            let parents = self.options.parent().and_then(|parent| parent.render.converted_from.as_ref());
            // What another cluster gets is for the tool that runs there.
            draft.set("source.render.convert", draft.0["spec"]["destination"]["cluster"].is_null());
            draft.set("source.render.convertedFrom.isAwaited", parents.is_some_and(|parents| parents.awaits_children));
            draft.set("source.render.convertedFrom.inherited", json!(inherited));
        }
        self.add_as_result(draft)
    }

    pub(crate) fn add_as_result(&mut self, draft: Draft) -> Outcome {
        let (kind, namespace) = (draft.0.kind().to_owned(), draft.namespace().to_owned());
        Outcome::Converted(titled(&kind, &namespace, &self.add(draft)))
    }

    pub(crate) fn add(&mut self, draft: Draft) -> String {
        self.add_for(self.current, draft)
    }

    /// For what stands for `input`, although another is being converted.
    pub(crate) fn add_copy(&mut self, input: &Input, draft: Draft) -> String {
        self.add_for(self.inputs.iter().position(|one| std::ptr::eq(one, input)).unwrap_or(self.current), draft)
    }

    /// Gives its name. An equal object is shared, and another one of that name makes this one take a number.
    fn add_for(&mut self, input: usize, Draft(mut object): Draft) -> String {
        let wanted = object.name().to_owned();
        let is_neighbour =
            |other: &Made| other.object.kind() == object.kind() && other.object.namespace() == object.namespace();
        let is_same = |other: &Made| ["spec", "data", "stringData"].iter().all(|key| other.object[key] == object[key]);
        if let Some(same) =
            self.made.iter_mut().find(|other| other.wanted == wanted && is_neighbour(other) && is_same(other))
        {
            for (key, value) in object["metadata"]["labels"].as_object().into_iter().flatten() {
                same.object.set(&["metadata", "labels", key], value.clone());
            }
            return same.object.name().to_owned();
        }
        let name = names::free(&wanted, |name| {
            self.made.iter().any(|other| other.object.name() == name && is_neighbour(other))
        });
        object.set(&["metadata", "name"], &*name);
        self.made.push(Made { object, input, wanted });
        name
    }

    /// The name in `namespace` of the Secret that `field` of `owner` names, and that the controller itself reads.
    pub(crate) fn secret(&mut self, field: &Field, label: &str, owner: &Input, namespace: &str) -> Option<String> {
        Some(self.named_secret((&owner.namespace, field.name()?), label, namespace, field))
    }

    /// In a family, one that is among the inputs is copied.
    pub(crate) fn named_secret(
        &mut self,
        (from, name): (&str, &str),
        label: &str,
        namespace: &str,
        at: &Field,
    ) -> String {
        let keeps_name = !self.is_family() || [namespace, FLUX_HOME, ARGO_HOME].contains(&from);
        let own = if keeps_name { name.to_owned() } else { names::qualified(Kind::Secret, from, name) };
        self.secrets.insert(NeededSecret { namespace: from.to_owned(), name: name.to_owned() });
        let original = [Kind::Secret, Kind::ArgoCluster, Kind::ArgoRepository]
            .iter()
            .find_map(|kind| self.find(*kind, from, name));
        // A parent deploys one of its own namespace as it is, and must not replace the keys that decrypt it.
        let may_copy = |original: &&Input| {
            self.options.parent().is_none()
                || (label != keys::DECRYPTION_KEY && (from != namespace || original.kind != Kind::Secret))
        };
        // A tenant reads the Secrets of its namespace, and could only use this one.
        let is_safe_there = from == namespace || self.options.into.as_deref() == Some(namespace);
        if let Some(original) = original.filter(|_| self.is_family() && is_safe_there).filter(may_copy) {
            let mut copy = self.start("Secret", namespace, &own);
            copy.0.set(&["metadata", "labels", label], "true");
            for part in ["data", "stringData"].into_iter().filter(|part| original.object[part].is_object()) {
                copy.0.set(&[part], original.object[part].clone());
            }
            if let Some(hosts) = self.known_hosts().filter(|_| original.entry("sshPrivateKey").is_some()) {
                copy.0.set(&["stringData", "known_hosts"], hosts.clone());
            }
            return self.add_copy(original, copy);
        }
        if from != namespace && !from.is_empty() {
            let home = if namespace.is_empty() { "the Application's namespace" } else { namespace };
            let new_name = if keeps_name { String::new() } else { format!(", as {own}") };
            at.note(Severity::ActionNeeded, format_args!("Secret {name} is needed in {home} too{new_name}"));
        }
        let flag = if namespace.is_empty() { String::new() } else { format!(" -n {namespace}") };
        at.note(
            Severity::ActionNeeded,
            format_args!("let ksync read it: `kubectl label secret {own}{flag} {label}=true`"),
        );
        own
    }

    /// Argo CD keeps them apart from its keys.
    pub(crate) fn known_hosts(&self) -> Option<&'a Value> {
        let map = self.inputs.iter().find(|input| input.name == "argocd-ssh-known-hosts-cm")?;
        Some(&map.object["data"]["ssh_known_hosts"]).filter(|hosts| hosts.is_string())
    }
}
