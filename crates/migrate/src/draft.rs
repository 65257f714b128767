//! The objects that are being made, and their names.

use std::collections::{HashMap, HashSet};

use ksync_api::{API_VERSION, keys};
use ksync_manifest::Object;
use ksync_source::GitAddress;
use serde_json::{Value, json};

use crate::input::{Field, Input, Kind, is_name, titled};
use crate::{Note, Options, Outcome, Severity};

const LONGEST_NAME: usize = 63;
/// With one of these on it, the old tool could take the new object for its own, and prune it.
const TOOL_MARKS: [&str; 5] =
    ["argoproj.io/", "fluxcd.io/", "helm.sh/", "kubectl.kubernetes.io/", "app.kubernetes.io/instance"];

/// A Repository or an Application.
pub(crate) struct Draft(Object);

impl Draft {
    /// Sets the field of the spec at a path with dots, unless the value is null, false or empty.
    pub(crate) fn set(&mut self, path: &str, value: impl Into<Value>) {
        let value = value.into();
        if ![json!(null), json!(false), json!(""), json!([]), json!({})].contains(&value) {
            self.0.set(&["spec"].into_iter().chain(path.split('.')).collect::<Vec<_>>(), value);
        }
    }

    pub(crate) fn name(&self) -> &str {
        self.0.name()
    }

    /// Empty if it has none.
    pub(crate) fn namespace(&self) -> &str {
        self.0.namespace()
    }

    pub(crate) fn copy_metadata(&mut self, input: &Input) {
        for part in ["labels", "annotations"] {
            for (key, field) in input.root().get("metadata").get(part).entries() {
                let is_tools = TOOL_MARKS.iter().any(|mark| key.contains(mark));
                if !is_tools
                    && self.0["metadata"][part][key].is_null()
                    && let Some(value) = field.take_with(Value::as_str)
                {
                    self.0.set(&["metadata", part, key], value);
                }
            }
        }
    }
}

pub(crate) struct Batch<'a> {
    options: &'a Options,
    /// The first input of each kind, namespace and name.
    inputs: HashMap<(Kind, &'a str, &'a str), &'a Input>,
    /// The name of the Application that each of those becomes.
    names: HashMap<(Kind, &'a str, &'a str), String>,
    /// Each with the name that it was meant to have.
    repositories: Vec<(String, Object)>,
    applications: Vec<Object>,
}

fn key(input: &Input) -> (Kind, &str, &str) {
    (input.kind, &input.namespace, &input.name)
}

impl<'a> Batch<'a> {
    pub(crate) fn new(inputs: &'a [Input], options: &'a Options) -> Self {
        let by_key = inputs.iter().rev().map(|input| (key(input), input)).collect();
        let mut batch =
            Self { options, inputs: by_key, names: HashMap::new(), repositories: Vec::new(), applications: Vec::new() };
        let deploys =
            |input: &&Input| matches!(input.kind, Kind::ArgoApplication | Kind::Kustomization | Kind::HelmRelease);
        let mut taken = HashSet::new();
        // Those that can keep their name come first, so that no made-up name takes it.
        for may_rename in [false, true] {
            for input in inputs.iter().filter(deploys) {
                let home = batch.home_of(&input.namespace).to_owned();
                let name = free_name(&input.name, |name| taken.contains(&(home.clone(), name.to_owned())));
                if !batch.names.contains_key(&key(input)) && (may_rename || name == input.name) {
                    taken.insert((home, name.clone()));
                    batch.names.insert(key(input), name);
                }
            }
        }
        batch
    }

    /// Runs a converter. One that refuses leaves no Repository behind.
    pub(crate) fn attempt(
        &mut self,
        input: &Input,
        convert: fn(&mut Self, &Input) -> Result<Outcome, Note>,
    ) -> Result<Outcome, Note> {
        if input.kind <= Kind::HelmRepository {
            if !is_name(&input.name) || !(input.namespace.is_empty() || is_name(&input.namespace)) {
                return Err(input
                    .root()
                    .get("metadata")
                    .refuse("it needs a valid name and namespace, with no template in them"));
            }
            if let Some(first) =
                self.find(input.kind, &input.namespace, &input.name).filter(|first| !std::ptr::eq(*first, input))
            {
                return Err(input
                    .root()
                    .get("metadata.name")
                    .refuse(format_args!("{} defines it already", first.origin())));
            }
        }
        let before = self.repositories.len();
        convert(self, input).inspect_err(|_| self.repositories.truncate(before))
    }

    /// An input without a namespace may be in any, since a kustomization can give it one.
    pub(crate) fn find(&self, kind: Kind, namespace: &str, name: &str) -> Option<&'a Input> {
        let inputs: &HashMap<(Kind, &str, &str), &'a Input> = &self.inputs;
        inputs.get(&(kind, namespace, name)).or(inputs.get(&(kind, "", name))).copied()
    }

    /// The new namespace for objects that were in this one.
    pub(crate) fn home_of<'b>(&'b self, namespace: &'b str) -> &'b str {
        self.options.into.as_deref().unwrap_or(namespace)
    }

    pub(crate) fn application_name(&self, input: &Input) -> String {
        let names: &HashMap<(Kind, &str, &str), String> = &self.names;
        names.get(&key(input)).unwrap_or(&input.name).clone()
    }

    /// An Application with manual sync that adopts, and with the service account that `account` names.
    pub(crate) fn start_application(&self, input: &Input, account: Option<&Field>) -> Draft {
        let mut draft = self.start("Application", self.home_of(&input.namespace), &self.application_name(input));
        if draft.name() != input.name {
            let why = format!("it is taken or too long, so the Application is named {}", draft.name());
            input.root().get("metadata.name").note(Severity::Info, why);
        }
        draft.copy_metadata(input);
        let own = account
            .and_then(|field| field.name().inspect(|name| note_move(field, "ServiceAccount", name, input, &draft)));
        draft.set("serviceAccountName", own.or(self.options.service_account.as_deref()));
        draft.set("sync.conflictPolicy", "adopt");
        draft
    }

    pub(crate) fn add_application(&mut self, draft: Draft) -> Outcome {
        let title = titled("Application", draft.namespace(), draft.name());
        self.applications.push(draft.0);
        Outcome::Converted(title)
    }

    /// A Repository of the remote in `url`, and a name that suits it.
    pub(crate) fn start_repository(&self, namespace: &str, name: Option<&str>, url: &Field) -> Result<Draft, Note> {
        let text = url.text().unwrap_or_default();
        let address = GitAddress::parse(text)
            .map_err(|bad| url.refuse(bad.describe("it", "a Secret, and name that in spec.git.auth")))?;
        let mut draft = self.start("Repository", namespace, &name.map_or_else(|| address.short_name(), str::to_owned));
        let bare = address.without_web_user();
        if bare.is_some() {
            let advice = "put it into the Repository's Secret, as `token` or `username`";
            url.note(
                Severity::ActionNeeded,
                format_args!("the part before the @ may be a token, and is left out: {advice}"),
            );
        }
        draft.set("git.url", bare.as_deref().unwrap_or(text));
        Ok(draft)
    }

    /// Gives its name. An equal Repository is shared, and another one of that name makes this one take a number.
    pub(crate) fn add_repository(&mut self, Draft(mut object): Draft) -> String {
        let wanted = object.name().to_owned();
        let neighbours = || self.repositories.iter().filter(|(_, other)| other.namespace() == object.namespace());
        if let Some((_, same)) = neighbours().find(|(name, other)| *name == wanted && other["spec"] == object["spec"]) {
            return same.name().to_owned();
        }
        let name = free_name(&wanted, |name| neighbours().any(|(_, other)| other.name() == name));
        object.set(&["metadata", "name"], &*name);
        self.repositories.push((wanted, object));
        name
    }

    pub(crate) fn into_objects(self) -> Vec<Object> {
        self.repositories.into_iter().map(|(_, object)| object).chain(self.applications).collect()
    }

    fn start(&self, kind: &str, namespace: &str, name: &str) -> Draft {
        let mut object = Object::new(json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}}));
        if !namespace.is_empty() {
            object.set(&["metadata", "namespace"], namespace);
        }
        if let Some(shard) = &self.options.shard {
            object.set(&["metadata", "labels", keys::SHARD], &**shard);
        }
        Draft(object)
    }
}

fn free_name(wanted: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let numbered = |number: usize| {
        let suffix = if number == 1 { String::new() } else { format!("-{number}") };
        let stem = &wanted[..wanted.floor_char_boundary(LONGEST_NAME - suffix.len())];
        format!("{}{suffix}", stem.trim_end_matches(['-', '.']))
    };
    (1..usize::MAX).map(numbered).find(|name| !is_taken(name)).unwrap_or_default()
}

/// ksync follows no reference into another namespace.
pub(crate) fn note_move(field: &Field, kind: &str, name: &str, input: &Input, draft: &Draft) {
    if input.namespace != draft.namespace() && !input.namespace.is_empty() {
        let home = if draft.namespace().is_empty() { "the Application's namespace" } else { draft.namespace() };
        field.note(Severity::ActionNeeded, format_args!("{kind} {name} is needed in {home} too"));
    }
}

/// The name of a Secret that the controller itself reads, and so needs a label.
pub(crate) fn labelled_secret<'a>(field: &Field<'a>, label: &str, input: &Input, draft: &Draft) -> Option<&'a str> {
    let name = field.name()?;
    note_move(field, "Secret", name, input, draft);
    let flag = if draft.namespace().is_empty() { String::new() } else { format!(" -n {}", draft.namespace()) };
    field.note(
        Severity::ActionNeeded,
        format_args!("let ksync read it: `kubectl label secret {name}{flag} {label}=true`"),
    );
    Some(name)
}

/// A chart's version must be exact. In place of a range, the version that the old tool has `deployed` is used.
pub(crate) fn chart_version<'a>(field: &Field<'a>, deployed: &'a Value) -> &'a str {
    let wanted = field.text().unwrap_or("*");
    if ksync_source::is_exact_version(wanted) {
        return wanted;
    }
    match deployed.as_str().filter(|version| ksync_source::is_exact_version(version)) {
        Some(version) => {
            field.note(
                Severity::Info,
                format_args!("the deployed version {version} is pinned; chart.versionRange follows a range"),
            );
            version
        }
        None => {
            field.note(
                Severity::ActionNeeded,
                "ranges are not converted: move this one from chart.version to chart.versionRange",
            );
            wanted
        }
    }
}

pub(crate) fn chart_repository(field: &Field, url: &str) -> Result<String, Note> {
    if url.split('/').nth(2).is_some_and(|host| host.contains('@')) {
        return Err(field.refuse("it has credentials in it. Move them to a Secret"));
    }
    if !url.starts_with("https://") && !url.starts_with("oci://") {
        field.note(
            Severity::ActionNeeded,
            "an address other than https:// and oci:// needs a Repository of type helm, and only http:// works",
        );
    }
    Ok(url.to_owned())
}

/// One rule of `ignoreFields`, unless it has no path or its target is a pattern. `any` is the pattern for all.
pub(crate) fn ignore_rule(target: &Field, paths: &Field, any: &str) -> Option<Value> {
    let is_plain = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "-.:".contains(c));
    let parts = ["group", "kind", "name"].map(|key| (key, target.get(key)));
    let is_simple = |field: &Field| field.value.as_str().map_or(!field.is_set(), |text| text == any || is_plain(text));
    if !parts.iter().all(|(_, field)| is_simple(field)) {
        return None;
    }
    let pointers = paths.items().into_iter().filter_map(|path| {
        path.take_with(|value| value.as_str().filter(|text| text.len() > 1 && text.starts_with('/')))
    });
    let mut rule = json!({"paths": Some(pointers.collect::<Vec<_>>()).filter(|pointers| !pointers.is_empty())?});
    for (key, field) in parts {
        if let Some(text) = field.text().filter(|text| *text != any) {
            rule[key] = text.into();
        }
    }
    Some(rule)
}
