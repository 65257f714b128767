//! Renders and converts what one root deploys, to any depth.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use ksync_api::{
    Application, ApplicationSet, ApplicationSpec, ConvertedFrom, Failure, LocalRef, ProjectMember, RemoteCluster,
    Repository, Source, Tool, reason,
};
use ksync_desired::{known_clusters, line_of, parent_of, path_in};
use ksync_manifest::{Manifest, Object, ObjectId};
use ksync_migrate::{
    Family, MOST_ANCESTORS, Migration, Note, Options, Outcome, Severity, check_project, convert, describe_left_out,
    is_blocked, is_installation,
};
use ksync_plan::{Desired, Dialect, Owner, Target};
use ksync_render::{Request, ValuesText, VariablesText};
use ksync_source::SecretEntries;
use serde::de::DeserializeOwned;

use super::Finding;
use super::checkout::{CHECKOUT, Checkout};
use super::roots::Root;

#[derive(Default)]
pub(super) struct Walked {
    pub(super) findings: Vec<Finding>,
    /// The files that have given objects, and the folders that were rendered.
    pub(super) reached: BTreeSet<String>,
}

struct Walk<'a> {
    checkout: &'a Checkout,
    walked: Walked,
    repositories: Vec<Repository>,
    clusters: Vec<RemoteCluster>,
    /// The ConfigMaps and Secrets so far, by kind, namespace and name.
    values: BTreeMap<(String, String, String), BTreeMap<String, String>>,
    /// Applications and sets, each with the index of its finding, and the number of its ancestors.
    open: VecDeque<(Object, usize, usize)>,
    /// That number for the one that is being rendered.
    depth: usize,
    /// With their sources, because two parents may define one name.
    seen: BTreeSet<(ObjectId, String)>,
    /// The names of the Applications that conversions have made.
    made: BTreeSet<String>,
    /// Those that others depend on, each with the index of the finding that does.
    needs: Vec<(usize, String)>,
    /// What each AppProject allows, by the name of its ConfigMap.
    projects: BTreeMap<String, String>,
    /// The Applications of a project, each with the index of its finding.
    members: Vec<(usize, ProjectMember)>,
}

fn typed<T: DeserializeOwned>(object: &Object) -> Option<T> {
    serde_json::from_value(object.value().clone()).ok()
}

/// As far as that needs no cluster.
fn refusal_by_a_plan(application: &Application, manifests: &[Manifest]) -> Option<Failure> {
    let (owner, scopes, none) = (Owner::new("", ""), BTreeMap::new(), BTreeMap::new());
    let dialect = Dialect::of_render(&application.spec.source.render);
    let target = Target { dialect, ..Target::new(&owner, application.destination_namespace(), &scopes) };
    // Their values may be encrypted, or come from the cluster.
    let manifests = Vec::from_iter(manifests.iter().filter(|one| !one.object.is("", "Secret")).cloned());
    Desired::prepare(&manifests, (&none, &BTreeMap::new()), &none, &target).err()
}

pub(super) fn walk(checkout: &Checkout, root: &Root) -> Walked {
    let namespace = if root.tool == Tool::Flux { "flux-system" } else { "argocd" };
    let mut source = Source {
        repository_ref: Some(LocalRef { name: CHECKOUT.to_owned() }),
        path: root.path.clone(),
        ..Source::default()
    };
    (source.render.convert, source.render.converted_from) =
        (true, Some(ConvertedFrom { tool: root.tool, ..ConvertedFrom::default() }.into()));
    if !root.values_files.is_empty() {
        source.render.helm.get_or_insert_default().values_files.clone_from(&root.values_files);
    }
    let mut application = Application::new("root-of-check", ApplicationSpec { source, ..ApplicationSpec::default() });
    application.metadata.namespace = Some(namespace.to_owned());
    let repositories = checkout.repositories(&root.top);
    let (walked, clusters, values, open, depth, seen, made, needs, projects, members) = Default::default();
    let mut walk =
        Walk { checkout, walked, repositories, clusters, values, open, depth, seen, made, needs, projects, members };
    walk.walked.findings.push(Finding::of_root(&root.path));
    walk.take_own_settings(&mut application);
    walk.deploy(&application, 0);
    // A source may be defined by an Application that comes later.
    let mut deferred = 0;
    while let Some((object, finding, depth)) = walk.open.pop_front() {
        let application = typed::<Application>(&object).filter(|_| object.kind() == "Application");
        let is_early = application
            .as_ref()
            .is_none_or(|one| one.spec.repositories().iter().any(|name| walk.repository(name).is_none()));
        if is_early && deferred <= walk.open.len() {
            walk.open.push_back((object, finding, depth));
            deferred += 1;
            continue;
        }
        deferred = if is_early { deferred } else { 0 };
        walk.depth = depth;
        match (application, typed::<ApplicationSet>(&object)) {
            _ if depth > MOST_ANCESTORS => walk.walked.findings[finding].add(
                Severity::Essential,
                format!("it has more than {MOST_ANCESTORS} ancestors. Look for a template that deploys itself"),
            ),
            (Some(application), _) => walk.deploy(&application, finding),
            (_, Some(set)) => walk.generate(&set, finding),
            _ => {}
        }
    }
    for (finding, name) in walk.needs.iter().filter(|(_, name)| !walk.made.contains(name)) {
        let message =
            format!("it depends on {name}, which is not in what this root renders; no rollout begins without it");
        walk.walked.findings[*finding].add(Severity::ActionNeeded, message);
    }
    for (finding, member) in &walk.members {
        let (own, name) = (&mut walk.walked.findings[*finding], &member.name);
        // Which objects have a namespace, only a cluster knows.
        match walk.projects.get(&ProjectMember::config_map(name)).map(|spec| check_project(spec.as_bytes(), member, []))
        {
            Some(Ok(())) => {}
            Some(Err(problem)) => own.add(Severity::Essential, problem),
            None => own.add(
                Severity::Info,
                format!("its AppProject {name} is not in what this root deploys; --from-cluster converts that too"),
            ),
        }
    }
    walk.walked
}

impl Walk<'_> {
    fn repository(&self, name: &str) -> Option<&Repository> {
        self.repositories.iter().find(|one| one.metadata.name.as_deref() == Some(name))
    }

    /// Flux's bootstrap Kustomization is in its own output, and may have variables and patches.
    fn take_own_settings(&self, root: &mut Application) {
        let Ok(Some(manifests)) = self.render(root, &root.spec.source) else { return };
        let options = parent_of(root, self.repositories.clone());
        let reports = convert(&manifests, &options).reports;
        let mut own = manifests
            .iter()
            .zip(reports)
            .filter(|(_, report)| matches!(report.outcome, Outcome::LeftOut(_)) && report.loss().is_some());
        let Some((manifest, _)) = own.next() else { return };
        let converted =
            convert(std::slice::from_ref(manifest), &Options { family: Some(Family::default()), ..options });
        if let Some(Application { spec, .. }) = converted.objects.last().and_then(typed) {
            let (own, other) = (&mut root.spec.source.render, spec.source.render);
            (own.substitute, own.kustomize, own.helm) = (other.substitute, other.kustomize, other.helm);
            if own.is_converted_from(Tool::Argocd) {
                (own.kind, own.directory) = (other.kind, other.directory);
                root.spec.destination.namespace = spec.destination.namespace;
            }
        }
    }

    /// `None` if its files are elsewhere.
    fn render(&self, application: &Application, source: &Source) -> Result<Option<Vec<Manifest>>, Failure> {
        let repository = source.repository_ref.as_ref().and_then(|named| self.repository(&named.name));
        let Some(repository) =
            repository.filter(|repository| source.chart().is_none() && self.checkout.has_files_of(repository, source))
        else {
            return Ok(None);
        };
        let home = application.metadata.namespace.clone().unwrap_or_default();
        let variables = source.render.substitute.iter().flat_map(|substitute| &substitute.from);
        let variables = variables.filter_map(|from| {
            Some(VariablesText {
                name: from.name.clone(),
                entries: self.entries(application, from.kind.name(), &from.namespace, &from.name)?.clone(),
                is_secret: false,
            })
        });
        let values = source.render.helm.iter().flat_map(|helm| &helm.values_from).filter_map(|from| {
            let text = self
                .entries(application, from.kind.name(), &from.namespace, &from.name)?
                .get(from.key.as_deref().unwrap_or("values.yaml"))?;
            Some(ValuesText {
                name: from.name.clone(),
                text: text.clone().into(),
                is_secret: false,
                target_path: from.target_path.clone(),
            })
        });
        let mut request = Request {
            application: (home, application.metadata.name.clone().unwrap_or_default()),
            tree: Some(self.checkout.tree.clone()),
            path: source.path.clone(),
            render: source.render.clone(),
            namespace: application.destination_namespace().to_owned(),
            variables_from: variables.collect(),
            values_from: values.collect(),
            tolerates_encryption: true,
            ..Request::default()
        };
        request.render.fetch_remotes = true;
        // The cluster may have the variables that git lacks.
        if let Some(substitute) = &mut request.render.substitute
            && !self.absent_variables(application, source).is_empty()
        {
            (substitute.skip_without_variables, substitute.allow_unset) = (false, true);
        }
        let mut manifests = self.checkout.alone.render(&request, &repository.spec)?.manifests.clone();
        // As the decryption would.
        manifests
            .iter_mut()
            .filter(|_| application.spec.decryption.is_some())
            .for_each(|one| _ = one.object.remove(&["sops"]));
        Ok(Some(manifests))
    }

    fn deploy(&mut self, application: &Application, finding: usize) {
        let mut manifests = Vec::new();
        self.note_needs(application, finding);
        for source in application.spec.each_source() {
            let missing = source.repository_ref.as_ref().filter(|named| self.repository(&named.name).is_none());
            let reads_cluster = source.render.objects_read("").next().is_some();
            let blocked = source
                .repository_ref
                .as_ref()
                .filter(|named| self.repository(&named.name).is_some_and(|one| one.spec.blocked.is_some()));
            if let Some(LocalRef { name }) = blocked {
                self.walked.findings[finding]
                    .add(Severity::Essential, format!("something essential of its source {name} is lost"));
                continue;
            }
            let rendered = self.render(application, source);
            let repository = source.repository().and_then(|name| self.repository(name));
            let folder = repository.and_then(|repository| path_in(&repository.spec, &source.path).ok());
            self.walked.reached.extend(folder.filter(|_| matches!(rendered, Ok(Some(_)))));
            let absent = self.absent_variables(application, source);
            let own = &mut self.walked.findings[finding];
            if !absent.is_empty() && matches!(rendered, Ok(Some(_))) {
                let absent = absent.join(", ");
                own.add(
                    Severity::Info,
                    format!("it was rendered without the variables that the cluster has in {absent}"),
                );
            }
            match (rendered, missing) {
                (_, Some(LocalRef { name })) => own.add(
                    Severity::ActionNeeded,
                    format!("its source {name} is not in what this root deploys; --from-cluster converts that too"),
                ),
                (Ok(Some(rendered)), _) => manifests.extend(rendered),
                (Ok(None), _) => own.skip("its files or its chart are elsewhere"),
                (Err(failure), _) if failure.reason == reason::FETCH_PENDING => {
                    own.skip("it has remote inputs, which --fetch-remotes fetches")
                }
                (Err(failure), _) if failure.reason == reason::DECRYPTION_FAILED => {
                    own.skip("it needs the keys for its encrypted files")
                }
                (Err(failure), _) if reads_cluster || failure.reason == reason::FETCH_FAILED => {
                    own.add(
                        Severity::ActionNeeded,
                        format!("it does not render without what the cluster or the network has: {}", failure.message),
                    );
                }
                (Err(failure), _) if failure.reason == reason::RENDERER_MISSING => {
                    own.skip("the program that renders it is not here")
                }
                (Err(failure), _) if failure.reason == reason::PATH_NOT_FOUND => {
                    own.add(Severity::ActionNeeded, format!("the checkout lacks a file: {}", failure.message));
                }
                (Err(failure), _) => own.add(Severity::Essential, format!("it does not render: {}", failure.message)),
            }
        }
        self.walked.reached.extend(manifests.iter().map(|manifest| manifest.origin.path.clone()));
        if let Some(failure) = refusal_by_a_plan(application, &manifests) {
            self.walked.findings[finding]
                .add(Severity::Essential, format!("it cannot be planned: {}", failure.message));
        }
        for Manifest { object, .. } in
            manifests.iter().filter(|one| one.object.is("", "ConfigMap") || one.object.is("", "Secret"))
        {
            self.note_values(object, application.destination_namespace());
        }
        if application.spec.source.render.convert {
            let options = Options {
                clusters: known_clusters(&self.clusters, ""),
                ..parent_of(application, self.repositories.clone())
            };
            self.record(&manifests, convert(&manifests, &options));
            let installation = manifests.iter().map(|one| &one.object).filter(|object| is_installation(object));
            if let Some(message) = describe_left_out(installation.map(Object::to_string).collect()) {
                self.walked.findings[finding].add(Severity::Info, message);
            }
        }
    }

    fn note_needs(&mut self, Application { spec, .. }: &Application, finding: usize) {
        self.needs.extend(spec.depends_on.iter().map(|one| (finding, one.name.clone())));
        let project = spec.source.render.converted_from.as_ref().and_then(|from| from.project.clone());
        self.members.extend(project.map(|member| (finding, member)));
    }

    fn absent_variables(&self, application: &Application, source: &Source) -> Vec<String> {
        let all = source.render.substitute.iter().flat_map(|substitute| &substitute.from);
        all.filter(|from| self.entries(application, from.kind.name(), &from.namespace, &from.name).is_none())
            .map(|from| format!("{} {}", from.kind.name(), from.name))
            .collect()
    }

    fn entries(
        &self,
        application: &Application,
        kind: &str,
        namespace: &Option<String>,
        name: &str,
    ) -> Option<&BTreeMap<String, String>> {
        let namespace = namespace.as_ref().or(application.metadata.namespace.as_ref())?;
        self.values.get(&(kind.to_owned(), namespace.clone(), name.to_owned()))
    }

    fn add_child(&mut self, object: Object, finding: usize) {
        let spec = &object["spec"];
        if self.seen.insert((object.id(), format!("{}{}", spec["source"], spec["generators"]))) {
            self.open.push_back((object, finding, self.depth + 1));
        }
    }

    fn note_values(&mut self, object: &Object, default_namespace: &str) {
        let texts =
            ["data", "stringData"].into_iter().filter(|part| object.kind() == "ConfigMap" || *part == "stringData");
        let texts = texts
            .filter_map(|part| object[part].as_object())
            .flatten()
            .filter_map(|(key, text)| Some((key.clone(), text.as_str()?.to_owned())));
        let decoded = if object.kind() == "Secret" { SecretEntries::of(object) } else { SecretEntries::default() };
        let decoded = decoded.iter().map(|(key, bytes)| (key.to_owned(), String::from_utf8_lossy(bytes).into_owned()));
        let entries = decoded.chain(texts).filter(|(_, text)| !text.starts_with("ENC[")).collect();
        let namespace = Some(object.namespace()).filter(|own| !own.is_empty()).unwrap_or(default_namespace);
        self.values.insert((object.kind().to_owned(), namespace.to_owned(), object.name().to_owned()), entries);
    }

    fn record(&mut self, manifests: &[Manifest], Migration { objects, made_from, reports, .. }: Migration) {
        let mut indexes = BTreeMap::new();
        for (index, (mut report, manifest)) in reports.into_iter().zip(manifests).enumerate() {
            if matches!(report.outcome, Outcome::Skipped(_)) || is_installation(&manifest.object) {
                continue;
            }
            let line = |pointer: &str| line_of(&self.checkout.tree, manifest, pointer);
            report.origin.line = report.origin.line.or_else(|| line("/kind"));
            report.notes.iter_mut().for_each(|note: &mut Note| {
                note.line = line(&note.pointer).or(report.origin.line).unwrap_or(note.line)
            });
            indexes.insert(index, self.walked.findings.len());
            self.walked.findings.push(Finding::of(report));
        }
        for (object, index) in objects.into_iter().zip(made_from) {
            self.made.extend((object.kind() == "Application").then(|| object.name().to_owned()));
            match object.kind() {
                "ConfigMap" if let Some(spec) = object["data"]["spec"].as_str() => {
                    self.projects.insert(object.name().to_owned(), spec.to_owned());
                }
                "Repository" => self.repositories.extend(typed(&object)),
                "RemoteCluster" => self.clusters.extend(typed(&object)),
                "Application" | "ApplicationSet" if !is_blocked(&object) => {
                    if let Some(finding) = indexes.get(&index) {
                        self.add_child(object, *finding);
                    }
                }
                _ => {}
            }
        }
    }

    fn generate(&mut self, set: &ApplicationSet, finding: usize) {
        let tree_of = |name: &str| {
            self.repository(name)
                .filter(|one| self.checkout.has_files_of(one, &Source::default()))
                .map(|_| self.checkout.tree.clone())
        };
        let generation = self.checkout.alone.generate(set, &self.repositories, &self.clusters, &tree_of);
        let (own, reads_clusters) = (
            &mut self.walked.findings[finding],
            serde_json::json!(set.spec.generators).to_string().contains(r#""clusters":"#),
        );
        for problem in generation.problems {
            match &*problem.reason {
                reason::FETCH_PENDING => own.skip("a generator needs the network"),
                reason::INVALID_TEMPLATE if reads_clusters => own.skip("its Applications depend on the clusters"),
                _ => own.add(Severity::Essential, problem.message),
            }
        }
        if reads_clusters {
            own.skip("its Applications depend on the clusters");
        }
        self.repositories.extend(generation.repositories);
        // The only cluster that is known here is this one, for which such a set may have no files.
        let applications =
            generation.applications.iter().filter(|_| !reads_clusters).map(|one| Object::new(serde_json::json!(one)));
        applications.for_each(|object| self.add_child(object, finding));
    }
}
