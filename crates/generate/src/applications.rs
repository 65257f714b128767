//! Fills in the template for each element of each generator.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use ksync_api::{Application, ApplicationSet, Failure, GROUP, TemplateMetadata, reason};
use ksync_manifest::with_patch;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::changes::Record;
use crate::element::{Element, merged};
use crate::generators::{HOME, Run, kind_of};
use crate::injection;
use crate::settings::decode;
use crate::template::{Engine, is_template};
use crate::world::World;

const DEFAULT_INTERVAL: Duration = Duration::from_secs(3 * 60);
const LONGEST_NAME: usize = 63;
/// Braces in these can only be a mistake.
const PLAIN_FIELDS: [&str; 6] = [
    "/metadata/name",
    "/spec/serviceAccountName",
    "/spec/source/path",
    "/spec/source/revision",
    "/spec/destination/namespace",
    "/spec/destination/cluster",
];

#[derive(Clone, Default)]
pub struct Generation {
    /// With the labels and annotations that mark them as the set's.
    pub applications: Vec<Application>,
    /// Those that converted Applications need.
    pub repositories: Vec<ksync_api::Repository>,
    pub problems: Vec<Failure>,
    /// The indexes of the generators that have given nothing.
    pub empty: BTreeSet<usize>,
    /// The Applications whose pull requests the host has confirmed as closed.
    pub closed: BTreeSet<String>,
    /// When to ask the generators again.
    pub interval: Duration,
}

/// A spec that is yet to be decoded and held to the policy.
pub struct Candidate<'a> {
    pub spec: &'a Value,
    /// What the spec would be without the values from git and from pull requests. `None` if there are none.
    pub trusted_spec: Option<&'a Value>,
    /// The Repository that has given them.
    pub repository: Option<&'a str>,
}

/// Decodes a spec. The error starts with the field.
type Admit<'a> = &'a dyn Fn(&Candidate<'_>) -> Result<ksync_api::ApplicationSpec, String>;

/// One faulty generator or element holds up no other. `members` are the Applications that the set has now.
pub fn generate(set: &ApplicationSet, members: &[Application], world: &dyn World, admit: Admit<'_>) -> Generation {
    let engine = Engine { world, is_go: set.spec.go_template };
    let run = Run {
        engine,
        is_argo_cds: set.spec.convert.is_some(),
        hosts: Default::default(),
        interval: Default::default(),
    };
    let (mut generation, mut found) = (Generation::default(), BTreeMap::<String, (String, Option<Application>)>::new());
    for (index, generator) in set.spec.generators.iter().enumerate() {
        let path = format!("spec.generators[{index}]");
        let filled = run.elements(generator, &path, &[Element::default()]).and_then(|mut elements| {
            let (elements, (kind, fields)) = (elements.pop().unwrap_or_default(), kind_of(generator)?);
            let filled = fill(&run.engine, set, &fields["template"], &elements)?;
            Ok((kind, elements.into_iter().zip(filled).collect::<Vec<_>>()))
        });
        let Ok((kind, filled)) = filled.map_err(|failure| generation.problems.push(failure)) else { continue };
        generation.empty.extend(filled.is_empty().then_some(index));
        for (element, objects) in filled {
            let place = format!("{path} ({kind}), {}", element.label);
            let converted = |(object, trusted): (Value, Option<Value>)| match set.spec.convert {
                Some(_) => {
                    let object = world.convert(&object).map_err(|problem| format!("template.{problem}"))?;
                    Ok((object, trusted.map(|trusted| world.convert_trusted(&trusted))))
                }
                None => Ok((object, trusted)),
            };
            let made = objects
                .and_then(converted)
                .and_then(|(object, trusted)| application(set, (index, &element), (&object, trusted.as_ref()), admit));
            let problem = match made.map(|made| (found.get_mut(&made.name_any()), made)) {
                Err(problem) => problem,
                // Or whoever can push could put their own in the place of another.
                Ok((Some((first, earlier)), made)) => {
                    *earlier = None;
                    format!("metadata.name: {} is also the name for {first}. Make the names differ", made.name_any())
                }
                Ok((None, made)) => {
                    found.insert(made.name_any(), (place, Some(made)));
                    continue;
                }
            };
            generation.problems.push(Failure::new(reason::INVALID_TEMPLATE, format!("{place}: {problem}")));
        }
    }
    let hosts = run.hosts.into_inner();
    let is_closed = |member: &&Application| {
        let request = Record::of(member).and_then(|record| record.pull_request).unwrap_or_default();
        let mut numbers =
            hosts.iter().filter_map(|host| Some((host, request.strip_prefix(&host.key())?.parse().ok()?)));
        !found.contains_key(&member.name_any())
            && numbers.next().is_some_and(|(host, number)| world.is_closed(host, number))
    };
    Generation {
        closed: members.iter().filter(is_closed).map(ResourceExt::name_any).collect(),
        applications: found.into_values().filter_map(|(_, application)| application).collect(),
        interval: run.interval.into_inner().unwrap_or(DEFAULT_INTERVAL),
        ..generation
    }
}

/// The object for each element, and the one for its trusted parameters alone if it has others.
type Objects = Result<(Value, Option<Value>), String>;

fn fill(
    engine: &Engine<'_>,
    set: &ApplicationSet,
    own_template: &Value,
    elements: &[Element],
) -> Result<Vec<Objects>, Failure> {
    let mut template = json!(set.spec.template);
    if own_template.is_object() {
        template = merged(&template, own_template);
    }
    if set.spec.template_patch.is_some() && !engine.is_go {
        return Err(Failure::new(reason::INVALID_TEMPLATE, "spec.templatePatch needs spec.goTemplate"));
    }
    let (patch, is_trusted) = (json!(set.spec.template_patch), elements.iter().all(Element::is_trusted));
    let whole = json!({"template": template, "templatePatch": patch});
    let filled = engine.fill(&whole, &Vec::from_iter(elements.iter().map(|element| &element.parameters)))?;
    let others = if is_trusted { &[][..] } else { elements };
    let trusted = engine.fill(&whole, &Vec::from_iter(others.iter().map(|element| &element.trusted)))?;
    let harmless: Vec<_> = others.iter().filter(|_| patch.is_string()).map(injection::harmless).collect();
    let harmless = engine.fill(&patch, &Vec::from_iter(&harmless))?;
    let patched = |whole: &Value, harmless: Option<&str>| {
        let text = whole["templatePatch"].as_str().unwrap_or_default();
        match injection::read(text, harmless.unwrap_or(text)).map_err(|problem| format!("templatePatch: {problem}"))? {
            Value::Null => Ok(whole["template"].clone()),
            patch @ Value::Object(_) => Ok(with_patch(&whole["template"], &patch)),
            _ => Err("templatePatch: it must print a map with metadata or spec".to_owned()),
        }
    };
    let objects = |(at, one): (usize, &crate::template::Filled)| {
        if let Some((field, why)) = &one.problem {
            return Err(format!("{field}: {why}"));
        }
        let object = patched(&one.value, harmless.get(at).map(|harmless| harmless.value.as_str().unwrap_or_default()))?;
        let trusted = trusted.get(at).filter(|_| !elements[at].is_trusted());
        Ok((object, trusted.map(|one| patched(&one.value, None).unwrap_or_else(|_| one.value["template"].clone()))))
    };
    Ok(filled.iter().enumerate().map(objects).collect())
}

fn application(
    set: &ApplicationSet,
    (generator, element): (usize, &Element),
    (object, trusted): (&Value, Option<&Value>),
    admit: Admit<'_>,
) -> Result<Application, String> {
    for pointer in PLAIN_FIELDS {
        if let Some(text) = object.pointer(pointer).and_then(Value::as_str).filter(|text| is_template(text)) {
            let advice =
                if set.spec.go_template { "Remove the braces" } else { "Correct the name, or set spec.goTemplate" };
            return Err(format!(
                "template{}: {text:?} names a parameter that the element does not have. {advice}",
                pointer.replace('/', ".")
            ));
        }
    }
    let TemplateMetadata { name, namespace, labels, annotations } =
        decode(object.get("metadata").unwrap_or(&json!({})))
            .map_err(|problem| format!("template.metadata.{problem}"))?;
    let is_word = |word: &str| {
        let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
        !word.is_empty() && word.bytes().all(is_allowed) && word.trim_matches('-') == word
    };
    if name.len() > LONGEST_NAME || !name.split('.').all(is_word) {
        let rule = format!("Use at most {LONGEST_NAME} lower-case letters, digits, dots and dashes");
        return Err(format!(
            "template.metadata.name: {:?} is not a valid name. {rule}",
            ksync_plan::cut(&name, 2 * LONGEST_NAME)
        ));
    }
    if !namespace.is_empty() && Some(&namespace) != set.metadata.namespace.as_ref() {
        return Err(
            "template.metadata.namespace: it must be the set's. Use spec.destination.namespace to deploy elsewhere"
                .into(),
        );
    }
    if let Some(key) = labels.keys().chain(annotations.keys()).find(|key| key.starts_with(&format!("{GROUP}/"))) {
        return Err(format!("template.metadata: {key} has the prefix that is ksync's own. Remove it"));
    }
    let [spec, trusted_spec] = [Some(object), trusted].map(|object| object.map(|object| at_home(&object["spec"])));
    let candidate = Candidate {
        spec: &spec.unwrap_or_default(),
        trusted_spec: trusted_spec.as_ref(),
        repository: element.repository.as_deref(),
    };
    let mut application = Application::new(&name, admit(&candidate).map_err(|problem| format!("template.{problem}"))?);
    let metadata = &mut application.metadata;
    (metadata.namespace, metadata.labels, metadata.annotations) = (set.namespace(), Some(labels), Some(annotations));
    Record::mark(set, &mut application, generator, element.pull_request.clone());
    Ok(application)
}

fn at_home(spec: &Value) -> Value {
    let is_home = spec["destination"]["cluster"] == HOME || spec["destination"]["cluster"] == "";
    if is_home { with_patch(spec, &json!({"destination": {"cluster": null}})) } else { spec.clone() }
}
