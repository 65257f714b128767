//! Flux's sources, and references to them.

use ksync_api::{Repository, RepositorySpec, keys};
use ksync_source::remote_identity;
use serde_json::{Value, json};

use super::artifacts;
use crate::argo::git_url;
use crate::batch::Batch;
use crate::draft::{Draft, compact};
use crate::field::Field;
use crate::input::{Input, Kind, titled};
use crate::leftovers::Advice;
use crate::names::FLUX_HOME;
use crate::report::Severity::{ActionNeeded, Essential, Info};
use crate::report::{Note, Outcome};

const CHART_LAYERS: [&str; 2] =
    ["application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/vnd.cncf.flux.content.v1.tar+gzip"];

pub(super) const ADVICE: &[Advice] = &[
    ("spec.timeout", Info, "ksync's timeouts are fixed"),
    ("spec.interval", Info, "a version is pulled once, and a range is checked at each resync"),
    ("spec.suspend", Essential, "a Repository is always fetched; suspend its Applications, or pin its revision"),
    ("spec.ref.*", Info, "Flux ignores it too, in favour of another entry"),
    ("spec.ref.semverFilter", Essential, "a range selects among all tags"),
    ("spec.include", Essential, "an Application reads one Repository; commit a copy, or use additionalSources"),
    ("spec.recurseSubmodules", Info, "ksync fetches the submodules that an Application reads"),
    ("spec.sparseCheckout", Info, "ksync fetches every file of a commit"),
    ("spec.proxySecretRef", ActionNeeded, "add the entry proxy to the Secret with the credentials"),
    (
        "spec.certSecretRef",
        ActionNeeded,
        "add its ca.crt to the Secret with the credentials; there are no client certificates",
    ),
    ("spec.serviceAccountName", ActionNeeded, "name the pull Secret in secretRef, or use a credential helper"),
    (
        "spec.verify",
        Essential,
        "ksync checks commits and OCI artifacts against keys; it checks no tag, and nothing keyless",
    ),
    ("spec.layerSelector", Essential, "ksync reads the first layer that is an archive"),
    ("spec.insecure", Essential, "plain HTTP needs a Repository of type oci with oci.insecure"),
    ("spec.passCredentials", ActionNeeded, "credentials go only to the repository's own server"),
    ("spec.accessFrom", Info, "a Repository serves its whole namespace"),
];

pub(crate) fn source(batch: &mut Batch, input: &Input) -> Result<Outcome, Note> {
    if let Some(root) = bootstrap_repository(batch, input.kind, &input.namespace, &input.name) {
        batch.options.repository(root).into_iter().for_each(|own| note_differences(input, root, &own.spec));
        return Ok(Outcome::LeftOut("the Repository of the topmost Application stands for it"));
    }
    let home = batch.home_of(input);
    Ok(Outcome::Converted(titled("Repository", &home, &add_in(batch, input, &home)?)))
}

/// `own` is the Repository that stands for the source.
fn note_differences(source: &Input, name: &str, own: &RepositorySpec) {
    let [ignore, url, reference] = ["ignore", "url", "ref"].map(|key| source.spec().get(key));
    if ignore.value.as_str().is_some_and(|text| own.ignore != text) {
        ignore.note(ActionNeeded, format_args!("set the same in spec.ignore of Repository {name}"));
    }
    if url.value.as_str().is_some_and(|url| !own.url().is_empty() && remote_identity(url) != remote_identity(own.url()))
    {
        url.note(ActionNeeded, format_args!("Repository {name} stands for this source, and has another address"));
    }
    let bare = |revision: &str| revision.trim_start_matches("refs/heads/").trim_start_matches("refs/tags/").to_owned();
    let named: Vec<_> = reference.entries().iter().filter_map(|(_, one)| one.value.as_str()).map(bare).collect();
    let followed = own.semver().or(own.follows()).filter(|own| *own != "HEAD").map(bare);
    let is_followed =
        |one: &String| followed.as_ref().map_or(["main", "master", "latest"].contains(&&**one), |own| own == one);
    if !named.is_empty() && !named.iter().any(is_followed) {
        reference
            .note(ActionNeeded, format_args!("Repository {name} stands for this source, so let it follow the same"));
    }
}

pub(crate) fn helm_repository(batch: &mut Batch, input: &Input) -> Result<Outcome, Note> {
    match input.spec().get("url").is_used() && !batch.is_family() && is_inlined(input) {
        true => Ok(Outcome::Converted("the chart of each HelmRelease that uses it".to_owned())),
        false => source(batch, input),
    }
}

/// What stands for the source that `flux bootstrap` or Flux Operator makes, which is often not in git.
fn bootstrap_repository<'a>(batch: &Batch<'a>, kind: Kind, namespace: &str, name: &str) -> Option<&'a str> {
    let family = batch.options.family.as_ref().filter(|family| family.parent.is_some())?;
    let root = family.inherited.repository.as_deref().filter(|_| namespace == FLUX_HOME && name == FLUX_HOME)?;
    let is_oci = batch.options.repository(root).is_some_and(|own| own.spec.oci.is_some());
    (kind == if is_oci { Kind::OciRepository } else { Kind::GitRepository }).then_some(root)
}

/// Makes the Repository in `namespace` unless it is there already, and gives its name.
fn add_in(batch: &mut Batch, input: &Input, namespace: &str) -> Result<String, Note> {
    let mut draft = batch.start("Repository", namespace, &batch.name_for(input.kind, &input.namespace, &input.name));
    draft.copy_metadata(input);
    describe(batch, input, &mut draft)?;
    Ok(batch.add_copy(input, draft))
}

fn describe(batch: &mut Batch, input: &Input, draft: &mut Draft) -> Result<(), Note> {
    let (spec, namespace) = (input.spec(), draft.namespace().to_owned());
    let label = if input.kind == Kind::GitRepository { keys::GIT_CREDENTIALS } else { keys::REGISTRY_CREDENTIALS };
    let mut secret = |field: &str| batch.secret(&spec.get(field), label, input, &namespace);
    let login = secret("secretRef.name").or_else(|| secret("certSecretRef.name"));
    match input.kind {
        Kind::GitRepository => {
            draft.set("git", git_reference(&spec.get("ref")));
            draft.set("git.url", git_url(&spec.get("url"))?);
            draft.set("git.auth.secretRef.name", login);
            if spec
                .get("verify.mode")
                .take_with(|mode| mode.as_str().unwrap_or("HEAD").eq_ignore_ascii_case("head").then_some(()))
                .is_some()
            {
                draft.set("git.verify.secretRef.name", secret("verify.secretRef.name"));
            }
            spec.get("recurseSubmodules").accept(false);
        }
        Kind::OciRepository => {
            let mut picks = ["digest", "semver", "tag"].into_iter();
            draft.set(
                "oci",
                picks.find(|key| spec.get("ref").get(key).is_set()).map(|key| spec.get("ref").texts(&[key])),
            );
            draft.set("oci.url", address(&spec.get("url"))?);
            draft.set("oci.secretRef.name", login);
            draft.set("oci.insecure", spec.get("insecure").flag());
            if spec.get("verify.secretRef").is_set()
                && (spec.get("verify.provider").accept("cosign") || !spec.get("verify.provider").is_set())
            {
                draft.set("oci.verify.secretRef.name", secret("verify.secretRef.name"));
            }
            let layer = spec.get("layerSelector");
            if layer.value["mediaType"].as_str().is_none_or(|kind| CHART_LAYERS.contains(&kind)) {
                layer.take();
            }
        }
        Kind::HelmRepository => {
            draft.set("helm.url", address(&spec.get("url"))?);
            draft.set("helm.secretRef.name", login);
            // The address says the same.
            spec.get("type").take_with(|kind| (*kind == "oci" || *kind == "default").then_some(()));
            spec.accept_off(&["insecure", "passCredentials"]);
        }
        _ => return Err(input.root().get("kind").refuse("ksync reads no buckets; push the files as an OCI artifact")),
    }
    draft.set("pollInterval", spec.get("interval").duration());
    draft.set("ignore", spec.get("ignore").text());
    spec.get("suspend").accept(false);
    if spec.get("provider").text().is_some_and(|provider| !["generic", "github"].contains(&provider)) {
        draft.set(
            "serviceAccountName",
            batch.options.service_account.as_deref().filter(|_| input.kind != Kind::HelmRepository),
        );
        spec.get("provider").note(
            ActionNeeded,
            "a cloud identity needs a credential helper in the controller's --programs, or use a Secret",
        );
    }
    Ok(())
}

fn address<'a>(url: &Field<'a>) -> Result<&'a str, Note> {
    let text = url.text().ok_or_else(|| url.refuse("it must be set"))?;
    match text.split('/').nth(2).is_some_and(|host| host.contains('@')) {
        true => Err(url.refuse("it has credentials in it. Move them to a Secret")),
        false => Ok(text),
    }
}

/// By Flux's order of precedence, and with its default.
fn git_reference(reference: &Field) -> Value {
    let text = |key| reference.get(key).text();
    let named = || {
        text("name").inspect(|name| {
            if name.starts_with("refs/") && !name.starts_with("refs/heads/") && !name.starts_with("refs/tags/") {
                reference.get("name").note(Essential, "ksync fetches only branches and tags");
            }
        })
    };
    let exact = text("commit").or_else(named).map(|revision| json!({"revision": revision}));
    let tagged = || text("tag").map(|tag| json!({"revision": format!("refs/tags/{tag}")}));
    let chosen = exact.or_else(|| text("semver").map(|range| json!({"semver": range}))).or_else(tagged);
    chosen.unwrap_or_else(|| json!({"revision": text("branch").unwrap_or("master")}))
}

/// The kind, the namespace and the name.
fn read<'a>(owner: &'a Input, reference: &Field<'a>) -> Result<(Kind, &'a str, &'a str), Note> {
    let kind = match reference.get("kind").text() {
        Some("GitRepository") => Kind::GitRepository,
        Some("OCIRepository") => Kind::OciRepository,
        Some("HelmRepository") => Kind::HelmRepository,
        Some("ExternalArtifact") => Kind::ArtifactGenerator,
        _ => return Err(reference.get("kind").refuse("ksync reads git, OCI artifacts and chart repositories")),
    };
    let name = reference.get("name").name().ok_or_else(|| reference.get("name").refuse("it must name the source"))?;
    reference.get("apiVersion").take();
    Ok((kind, reference.get("namespace").name().unwrap_or(&owner.namespace), name))
}

/// Whether the reference leads to the repository that the parent reads.
pub(super) fn is_parents(batch: &Batch, owner: &Input, reference: &Field) -> bool {
    let own = batch.options.parent().and_then(|parent| batch.options.repository(parent.repository.as_ref()?));
    own.zip(read(owner, reference).ok()).is_some_and(|(own, (kind, namespace, name))| {
        let named = bootstrap_repository(batch, kind, namespace, name)
            .map_or_else(|| batch.name_for(kind, namespace, name), str::to_owned);
        let url = batch.find(kind, namespace, name).and_then(|source| source.object["spec"]["url"].as_str());
        own.metadata.name == Some(named)
            || url.is_some_and(|url| remote_identity(url) == remote_identity(own.spec.url()))
    })
}

pub(super) fn is_bootstrap(owner: &Input, reference: &Field) -> bool {
    read(owner, reference).is_ok_and(|(_, namespace, name)| namespace == FLUX_HOME && name == FLUX_HOME)
}

/// The name of the Repository. One serves only its own namespace, so a source from another is copied.
pub(super) fn follow(batch: &mut Batch, owner: &Input, reference: &Field, home: &str) -> Result<String, Note> {
    let (kind, namespace, name) = read(owner, reference)?;
    let root = bootstrap_repository(batch, kind, namespace, name);
    let unconverted = |_| reference.refuse(format_args!("the source {name} is not converted"));
    if let Some(source) =
        batch.find(kind, namespace, name).filter(|_| root.is_none() && kind != Kind::ArtifactGenerator)
    {
        return add_in(batch, source, home).map_err(unconverted);
    }
    if let Some(added) =
        artifacts::add_named(batch, (namespace, name), home).filter(|_| kind == Kind::ArtifactGenerator)
    {
        return added.map_err(unconverted);
    }
    let own = root.map_or_else(|| batch.name_for(kind, namespace, name), str::to_owned);
    if !batch.is_family() {
        let (severity, kind) =
            (if kind == Kind::GitRepository { ActionNeeded } else { Essential }, &reference.value["kind"]);
        let kind = kind.as_str().unwrap_or_default();
        reference.note(
            severity,
            format_args!("{kind} {name} is not in the input; add it, or make that Repository beside the Application"),
        );
    } else if batch.options.into.as_deref() != Some(home)
        || (batch.options.repository(&own).is_none() && batch.options.shared(&own).is_some())
    {
        let mut copy = batch.start("Repository", home, &batch.private_name(&own, home));
        match copy_into(batch, owner, reference, &mut copy) {
            Ok(()) => return Ok(batch.add(copy)),
            // A switch has made one there, which names a Secret of that namespace.
            Err(_) if batch.options.converted_in(home, &own).is_some() => {}
            Err(note) => return Err(note),
        }
    }
    Ok(own)
}

/// Makes `draft` a Repository of the same files as the source.
pub(super) fn copy_into(batch: &mut Batch, owner: &Input, reference: &Field, draft: &mut Draft) -> Result<(), Note> {
    let (kind, namespace, name) = read(owner, reference)?;
    let root = bootstrap_repository(batch, kind, namespace, name);
    if let Some(source) = batch.find(kind, namespace, name).filter(|_| root.is_none()) {
        if source.object["spec"]["verify"].is_object() && source.object["spec"]["verify"]["secretRef"].is_null()
            || source.spec().get("include").is_set()
        {
            reference.note(Essential, format_args!("something essential of {source} is lost"));
        }
        return describe(batch, source, draft)
            .map_err(|_| reference.refuse(format_args!("the source {name} is not converted")));
    }
    let own = root.map_or_else(|| batch.name_for(kind, namespace, name), str::to_owned);
    let Repository { metadata, spec: known, .. } = (batch.options.repository(&own).or(batch.options.shared(&own)))
        .ok_or_else(|| reference.refuse(format_args!("the source {name} is neither beside it nor converted yet")))?;
    if metadata.namespace.as_deref().or(batch.options.into.as_deref()) != Some(draft.namespace())
        && (known.credentials().0.is_some() || known.signers().is_some())
    {
        let advice = "so it cannot serve another service account. Define a source beside this resource";
        return Err(reference.refuse(format_args!("the source {name} needs a Secret of another namespace, {advice}")));
    }
    let spec = json!(known);
    ["git", "oci", "helm", "pollInterval", "ignore", "root", "mountPath", "folders", "blocked"]
        .into_iter()
        .for_each(|key| draft.set(key, spec[key].clone()));
    Ok(())
}

fn is_inlined(source: &Input) -> bool {
    source.object["spec"]["url"].as_str().is_some_and(|url| url.starts_with("https://") || url.starts_with("oci://"))
}

/// The part of `chart` that a HelmRepository gives.
pub(super) fn chart_of(batch: &mut Batch, owner: &Input, reference: &Field, draft: &mut Draft) -> Result<Value, Note> {
    let (kind, namespace, name) = read(owner, reference)?;
    if let Some(source) = batch.find(kind, namespace, name).filter(|source| !batch.is_family() && is_inlined(source)) {
        let mut described = batch.start("Repository", draft.namespace(), name);
        describe(batch, source, &mut described)
            .map_err(|note| reference.refuse(format_args!("the url of {source}: {}", note.message)))?;
        if source.object["spec"]["insecure"] == true {
            reference.note(Essential, format_args!("something essential of {source} is lost"));
        }
        let helm = &described.0["spec"]["helm"];
        return Ok(compact([("repository", helm["url"].clone()), ("secretRef", helm["secretRef"].clone())]));
    }
    draft.set("source.repositoryRef.name", follow(batch, owner, reference, draft.namespace())?);
    Ok(json!({}))
}
