//! Runs a generator, and those inside it.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::time::Duration;

use ksync_api::{Failure, LabelSelector, keys, reason};
use kube::ResourceExt;
use serde_json::{Map, Value, json};

use crate::element::{Element, flattened, merged, normalized};
use crate::settings::{Clusters, Combination, Host, KINDS, List, Plugin, decode};
use crate::template::{Engine, Filled};
use crate::{git, injection, pull_requests};

/// What the clusters generator calls the cluster that holds the set.
pub(crate) const HOME: &str = "in-cluster";
const HOME_SERVER: &str = "https://kubernetes.default.svc";
const MOST_ELEMENTS: usize = 10_000;
const DEEPEST: usize = 3;
/// They say where a credential goes, or whose files are read.
const ADDRESSES: [&str; 5] = ["api", "tokenRef", "appSecretName", "configMapRef", "repositoryRef"];

pub(crate) fn invalid(problem: impl Display) -> Failure {
    Failure::new(reason::GENERATOR_FAILED, problem)
}

/// The name of its kind, and its fields.
pub(crate) fn kind_of(generator: &Value) -> Result<(&str, &Value), Failure> {
    let mut kinds = generator.as_object().into_iter().flatten().filter(|(key, _)| *key != "selector");
    match (kinds.next(), kinds.next()) {
        (Some((kind, fields)), None) if KINDS.contains(&kind.as_str()) => Ok((kind, fields)),
        (Some((kind, why)), None) if kind == "blocked" => {
            Err(Failure::new(reason::NOT_CONVERTED, why.as_str().unwrap_or_default()))
        }
        (Some((kind, _)), None) => {
            Err(invalid(format!("{kind} is not a generator that ksync has. Use one of {}", KINDS.join(", "))))
        }
        _ => Err(invalid(format!("set exactly one of {}", KINDS.join(", ")))),
    }
}

pub(crate) struct Run<'a> {
    pub(crate) engine: Engine<'a>,
    /// Whether clusters have the names and the label that they have in Argo CD.
    pub(crate) is_argo_cds: bool,
    /// Those that were asked for their pull requests, or were about to be.
    pub(crate) hosts: RefCell<Vec<Host>>,
    /// The shortest `requeueAfterSeconds`.
    pub(crate) interval: RefCell<Option<Duration>>,
}

impl Run<'_> {
    /// The generator's elements for each of `outer`, whose parameters its fields may use. They lack those parameters.
    pub(crate) fn elements(
        &self,
        generator: &Value,
        path: &str,
        outer: &[Element],
    ) -> Result<Vec<Vec<Element>>, Failure> {
        let at = |path: &str, failure: Failure| Failure::new(&failure.reason, format!("{path}: {}", failure.message));
        let (kind, fields) = kind_of(generator).map_err(|failure| at(path, failure))?;
        let (own_path, mut fields) = (format!("{path}.{kind}"), fields.as_object().cloned().unwrap_or_default());
        fields.remove("template");
        let seconds =
            fields.remove("requeueAfterSeconds").and_then(|seconds| seconds.as_u64()).filter(|seconds| *seconds > 0);
        self.interval.replace_with(|known| known.iter().copied().chain(seconds.map(Duration::from_secs)).min());
        let mut all = match kind {
            "matrix" | "merge" => {
                let settings: Combination =
                    decode(&fields.into()).map_err(|problem| at(&own_path, invalid(problem)))?;
                if own_path.matches("generators[").count() > DEEPEST {
                    return Err(at(&own_path, invalid(format!("generators may be nested {DEEPEST} deep"))));
                }
                if kind == "matrix" {
                    self.matrix(&settings, &own_path, outer)?
                } else {
                    self.merge(&settings, &own_path, outer)?
                }
            }
            _ => self.leaf(kind, fields, outer).map_err(|failure| at(&own_path, failure))?,
        };
        if all.iter().map(Vec::len).sum::<usize>() > MOST_ELEMENTS {
            return Err(at(&own_path, invalid(format!("it gives more than {MOST_ELEMENTS} elements. Split the set"))));
        }
        if !generator["selector"].is_null() {
            let selectors = self.interpolate(&generator["selector"], outer).map_err(|failure| at(path, failure))?;
            for ((elements, (selector, trusted)), outer) in all.iter_mut().zip(selectors).zip(outer) {
                let matcher: LabelSelector =
                    decode(&selector).map_err(|problem| at(path, invalid(format!("selector: {problem}"))))?;
                elements.retain(|element| matcher.matches(&element.labels()));
                elements.iter_mut().filter(|_| selector != trusted).for_each(|element| distrust(element, outer));
            }
        }
        Ok(all)
    }

    /// For each of `outer`, the value with all of its parameters, and with the trusted ones alone.
    fn interpolate(&self, value: &Value, outer: &[Element]) -> Result<Vec<(Value, Value)>, Failure> {
        if outer.iter().all(|element| element.parameters == json!({})) {
            return Ok(vec![(value.clone(), value.clone()); outer.len()]);
        }
        let parameters: Vec<_> = outer.iter().map(|element| &element.parameters).collect();
        let filled = self.engine.fill(value, &parameters)?;
        let trusted = match outer.iter().all(Element::is_trusted) {
            true => filled.iter().map(|one| one.value.clone()).collect(),
            false => self
                .engine
                .fill(value, &Vec::from_iter(outer.iter().map(|element| &element.trusted)))?
                .into_iter()
                .map(|one| one.value)
                .collect::<Vec<_>>(),
        };
        let checked = |((Filled { value, problem }, trusted), element): ((Filled, Value), &Element)| match problem {
            Some((field, why)) => {
                Err(Failure::new(reason::INVALID_TEMPLATE, format!("for {}: {field}: {why}", element.label)))
            }
            None => Ok((value, trusted)),
        };
        filled.into_iter().zip(trusted).zip(outer).map(checked).collect()
    }

    fn leaf(
        &self,
        kind: &str,
        mut fields: Map<String, Value>,
        outer: &[Element],
    ) -> Result<Vec<Vec<Element>>, Failure> {
        let values = fields.remove("values").filter(|_| kind != "list");
        let yaml = fields.get("elementsYaml").map(|text| {
            let harmless: Vec<_> = outer.iter().map(injection::harmless).collect();
            self.engine.fill(text, &Vec::from_iter(&harmless))
        });
        let (yaml, mut known, mut all) = (yaml.transpose()?, HashMap::new(), Vec::new());
        for (at, (fields, trusted)) in self.interpolate(&fields.into(), outer)?.into_iter().enumerate() {
            if let Some(field) = chosen_address(&fields, &trusted) {
                return Err(invalid(format!("{field} cannot be chosen by a value from git or from a pull request")));
            }
            let harmless_yaml = yaml.as_ref().and_then(|all| all[at].value.as_str());
            let key = fields.to_string();
            if !known.contains_key(&key) {
                known.insert(key.clone(), self.ask(kind, &fields, harmless_yaml)?);
            }
            let mut elements = known[&key].clone();
            if fields != trusted {
                // Of a list, what the set's author has written out stays trusted.
                for (index, element) in elements.iter_mut().enumerate() {
                    distrust(element, &outer[at]);
                    if let Some(own) = trusted["elements"].get(index) {
                        element.trusted = self.shaped(own);
                    }
                }
            }
            all.push(elements);
            if all.iter().map(Vec::len).sum::<usize>() > MOST_ELEMENTS {
                return Ok(all);
            }
        }
        values.map_or(Ok(()), |values| self.add_values(&values, outer, &mut all))?;
        Ok(all)
    }

    fn ask(&self, kind: &str, fields: &Value, harmless_yaml: Option<&str>) -> Result<Vec<Element>, Failure> {
        match kind {
            "list" => self.list(decode(fields).map_err(invalid)?, harmless_yaml),
            "clusters" => self.clusters(&decode(fields).map_err(invalid)?),
            "git" if fields.get("repoURL").is_some() => {
                Err(invalid("name a Repository in repositoryRef, in place of repoURL"))
            }
            "git" => git::elements(&self.engine, &decode(fields).map_err(invalid)?),
            "pullRequest" => {
                let settings = decode(fields).map_err(invalid)?;
                self.hosts.borrow_mut().push(pull_requests::host_of(&settings)?.0);
                pull_requests::elements(&self.engine, &settings)
            }
            _ => {
                let plugin: Plugin = decode(fields).map_err(invalid)?;
                let input = json!({"generator": {"input": {"parameters": plugin.input.parameters}}});
                let element = |(at, own)| Element::trusted(format!("element {at}"), self.shaped(&merged(own, &input)));
                Ok(self.engine.world.plugin(&plugin)?.iter().enumerate().map(element).collect())
            }
        }
    }

    fn shaped(&self, parameters: &Value) -> Value {
        if self.engine.is_go { parameters.clone() } else { flattened(parameters) }
    }

    fn list(
        &self,
        List { mut elements, elements_yaml }: List,
        harmless_yaml: Option<&str>,
    ) -> Result<Vec<Element>, Failure> {
        let more =
            injection::read(&elements_yaml, harmless_yaml.unwrap_or(&elements_yaml)).and_then(|more| decode(&more));
        let more: Option<Vec<_>> = more.map_err(|problem| invalid(format!("elementsYaml: {problem}")))?;
        elements.extend(more.unwrap_or_default());
        let element = |(at, own): (usize, Map<String, Value>)| {
            Element::trusted(format!("element {at}"), self.shaped(&own.into()))
        };
        Ok(elements.into_iter().enumerate().map(element).collect())
    }

    /// As in Argo CD, the cluster that holds the set is among them unless there is a selector.
    fn clusters(&self, Clusters { selector, flat_list }: &Clusters) -> Result<Vec<Element>, Failure> {
        let parameters = |name: &str, server: &str, metadata: Value| json!({"name": name, "nameNormalized": normalized(name), "server": server, "project": "", "metadata": metadata});
        let (mut all, clusters) = (Vec::new(), self.engine.world.clusters()?);
        for cluster in &clusters {
            let (mut labels, name) = (cluster.labels().clone(), cluster.name_any());
            labels
                .extend(self.is_argo_cds.then(|| ("argocd.argoproj.io/secret-type".to_owned(), "cluster".to_owned())));
            let server =
                if name == HOME { HOME_SERVER } else { cluster.status.as_ref().map_or("", |status| &status.server) };
            let name = cluster.annotations().get(keys::ARGO_NAME).filter(|_| self.is_argo_cds).unwrap_or(&name);
            let metadata = json!({"labels": labels, "annotations": cluster.annotations()});
            all.extend(selector.matches(&labels).then(|| parameters(name, server, metadata)));
        }
        if *selector == LabelSelector::default() && clusters.iter().all(|cluster| cluster.name_any() != HOME) {
            all.push(parameters(HOME, HOME_SERVER, json!({"labels": {}, "annotations": {}})));
        }
        if *flat_list {
            return Ok(vec![Element::trusted("all clusters".to_owned(), self.shaped(&json!({"clusters": all})))]);
        }
        let element = |own: &Value| {
            Element::trusted(format!("cluster {}", own["name"].as_str().unwrap_or_default()), self.shaped(own))
        };
        Ok(all.iter().map(element).collect())
    }

    /// `values` may use the parameters of the element, and those of the generators before it in a matrix.
    fn add_values(&self, values: &Value, outer: &[Element], all: &mut [Vec<Element>]) -> Result<(), Failure> {
        decode::<BTreeMap<String, String>>(values).map_err(|problem| invalid(format!("values: {problem}")))?;
        let contexts = outer.iter().zip(&*all).flat_map(|(outer, elements)| elements.iter().map(|own| outer.over(own)));
        let filled = self.interpolate(&json!({"values": values}), &Vec::from_iter(contexts))?;
        for (element, (values, trusted)) in all.iter_mut().flatten().zip(filled) {
            element.parameters = merged(&element.parameters, &self.shaped(&values));
            element.trusted = merged(&element.trusted, &self.shaped(&trusted));
        }
        Ok(())
    }

    fn matrix(&self, settings: &Combination, path: &str, outer: &[Element]) -> Result<Vec<Vec<Element>>, Failure> {
        let [first, second] = &settings.generators[..] else {
            return Err(invalid(format!("{path}: it takes exactly two generators")));
        };
        let firsts = self.elements(first, &format!("{path}.generators[0]"), outer)?;
        let contexts =
            outer.iter().zip(&firsts).flat_map(|(outer, firsts)| firsts.iter().map(|first| outer.over(first)));
        let mut seconds =
            self.elements(second, &format!("{path}.generators[1]"), &Vec::from_iter(contexts))?.into_iter();
        let mut all = vec![Vec::new(); outer.len()];
        for (pairs, firsts) in all.iter_mut().zip(&firsts) {
            for (first, seconds) in firsts.iter().zip(seconds.by_ref()) {
                for second in seconds {
                    let differs =
                        |(key, own): &(&String, &Value)| second.parameters.get(key).is_some_and(|other| other != *own);
                    let mut own = first.parameters.as_object().into_iter().flatten().filter(|_| !self.engine.is_go);
                    if let Some((key, _)) = own.find(differs) {
                        return Err(invalid(format!(
                            "{path}: both generators set {key}. Rename one, or use pathParamPrefix"
                        )));
                    }
                    pairs.push(first.over(&second));
                }
            }
        }
        Ok(all)
    }

    fn merge(&self, settings: &Combination, path: &str, outer: &[Element]) -> Result<Vec<Vec<Element>>, Failure> {
        let Combination { generators, merge_keys } = settings;
        if generators.len() < 2 || merge_keys.is_empty() {
            return Err(invalid(format!("{path}: it takes at least two generators, and mergeKeys")));
        }
        let key_of = |element: &Element| {
            let labels = element.labels();
            json!(Vec::from_iter(merge_keys.iter().map(|key| (key, labels.get(key))))).to_string()
        };
        let mut all: Vec<Vec<Element>> = Vec::new();
        for (index, generator) in generators.iter().enumerate() {
            let own_path = format!("{path}.generators[{index}]");
            for (at, elements) in self.elements(generator, &own_path, outer)?.into_iter().enumerate() {
                let mut by_key = HashMap::new();
                for element in &elements {
                    if let Some(twin) = by_key.insert(key_of(element), element) {
                        return Err(invalid(format!(
                            "{own_path}: {} and {} have the same mergeKeys",
                            twin.label, element.label
                        )));
                    }
                }
                if index == 0 {
                    all.push(elements);
                    continue;
                }
                for base in &mut all[at] {
                    if let Some(winner) = by_key.get(&key_of(base)) {
                        *base = Element { label: base.label.clone(), ..winner.over(base) };
                    }
                }
            }
        }
        Ok(all)
    }
}

/// For an element that a value of `outer` has chosen.
fn distrust(element: &mut Element, outer: &Element) {
    element.trusted = json!({});
    element.repository = outer.repository.clone().or(element.repository.take());
}

fn chosen_address<'a>(fields: &'a Value, trusted: &Value) -> Option<&'a str> {
    fields.as_object()?.iter().find_map(|(key, value)| match ADDRESSES.contains(&key.as_str()) {
        true => (*value != trusted[key]).then_some(key.as_str()),
        false => ["github", "gitlab", "gitea"].contains(&key.as_str()).then(|| chosen_address(value, &trusted[key]))?,
    })
}
