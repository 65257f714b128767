//! Flux's GitRepository and HelmRepository, and references to them.

use ksync_api::keys;
use serde_json::{Value, json};

use crate::Severity::{ActionNeeded, Info};
use crate::draft::{Batch, Draft, chart_repository, labelled_secret};
use crate::input::{Field, Input, Kind, titled};
use crate::leftovers::Advice;
use crate::{Note, Outcome};

const PROVIDER: Advice =
    ("spec.provider", ActionNeeded, "identities are not converted; use a Secret, or a credential helper in --programs");
const TIMEOUT: Advice = ("spec.timeout", Info, "ksync's timeouts are fixed");

pub(super) const GIT_ADVICE: &[Advice] = &[
    PROVIDER,
    TIMEOUT,
    ("spec.suspend", ActionNeeded, "a Repository is always fetched; suspend its Applications, or pin git.revision"),
    ("spec.ref.*", Info, "Flux ignores it too, in favour of another entry"),
    ("spec.ignore", ActionNeeded, "ksync does not ignore files; list the wanted ones in a kustomization"),
    ("spec.include", ActionNeeded, "an Application reads one Repository; commit a copy"),
    ("spec.recurseSubmodules", Info, "ksync fetches the submodules that an Application reads"),
    ("spec.sparseCheckout", Info, "ksync fetches every file of a commit"),
    ("spec.proxySecretRef", ActionNeeded, "add the entry proxy to the Secret of git.auth"),
    ("spec.verify", ActionNeeded, "ksync checks the signature of the commit, and never of a tag; see git.verify"),
];

pub(super) const CHART_ADVICE: &[Advice] = &[
    PROVIDER,
    TIMEOUT,
    ("metadata.labels.*", Info, "a chart repository is not a separate object in ksync"),
    ("metadata.annotations.*", Info, "a chart repository is not a separate object in ksync"),
    ("spec.interval", Info, "a version is pulled once"),
    ("spec.suspend", Info, "a version is pulled once"),
    (
        "spec.certSecretRef",
        ActionNeeded,
        "add its ca.crt to the Secret of chart.secretRef; there are no client certificates",
    ),
    ("spec.insecure", ActionNeeded, "plain HTTP needs a Repository of type oci with oci.insecure"),
    ("spec.passCredentials", ActionNeeded, "credentials go only to the repository's own server"),
];

pub(crate) fn git_repository(batch: &mut Batch, input: &Input) -> Result<Outcome, Note> {
    let home = batch.home_of(&input.namespace).to_owned();
    Ok(Outcome::Converted(titled("Repository", &home, &repository_in(batch, input, &home)?)))
}

/// Makes the Repository in `namespace` unless it is there already, and gives its name.
fn repository_in(batch: &mut Batch, input: &Input, namespace: &str) -> Result<String, Note> {
    let spec = input.spec();
    let mut draft = batch.start_repository(namespace, Some(&input.name), &spec.get("url"))?;
    draft.copy_metadata(input);
    draft.set("git.revision", revision(input));
    draft.set("pollInterval", spec.get("interval").duration());
    draft.set(
        "git.auth.secretRef.name",
        labelled_secret(&spec.get("secretRef.name"), keys::GIT_CREDENTIALS, input, &draft),
    );
    let mode = spec.get("verify.mode");
    if mode.value != "Tag" {
        mode.take_with(|mode| mode.as_str().filter(|mode| mode.eq_ignore_ascii_case("head")));
        let signers = labelled_secret(&spec.get("verify.secretRef.name"), keys::GIT_CREDENTIALS, input, &draft);
        draft.set("git.verify.secretRef.name", signers);
    }
    spec.get("provider").accept("generic");
    spec.get("suspend").accept(false);
    spec.get("recurseSubmodules").accept(false);
    Ok(batch.add_repository(draft))
}

/// By Flux's order of precedence, and with its default.
fn revision(input: &Input) -> String {
    let reference = input.spec().get("ref");
    let text = |key| reference.get(key).text();
    let named = || {
        let name = text("name")?;
        if name.starts_with("refs/") && !name.starts_with("refs/heads/") && !name.starts_with("refs/tags/") {
            reference.get("name").note(ActionNeeded, "ksync fetches only branches and tags");
        }
        Some(name)
    };
    let in_range = || {
        let (range, field) = (text("semver")?, reference.get("semver"));
        let fetched = input.status()["artifact"]["revision"].as_str().and_then(|revision| revision.rsplit_once('@'));
        match fetched {
            Some((tag, _)) => {
                field.note(Info, format_args!("the fetched tag {tag} is pinned; git.semver follows a range"))
            }
            None => field.note(ActionNeeded, "ranges are not converted: set git.semver in place of git.revision"),
        }
        Some(fetched.map_or(range.to_owned(), |(tag, _)| format!("refs/tags/{tag}")))
    };
    let tagged = || text("tag").map(|tag| format!("refs/tags/{tag}"));
    let chosen = text("commit").or_else(named).map(str::to_owned).or_else(in_range).or_else(tagged);
    chosen.unwrap_or_else(|| text("branch").unwrap_or("master").to_owned())
}

/// The name in a `sourceRef`, and the input that it stands for.
fn follow<'a, 'b>(
    batch: &Batch<'b>,
    kind: Kind,
    input: &Input,
    reference: &Field<'a>,
) -> Result<(&'a str, Option<&'b Input>), Note> {
    let name = reference.get("name").name().ok_or_else(|| reference.get("name").refuse("it must name the source"))?;
    reference.get("apiVersion").take();
    Ok((name, batch.find(kind, reference.get("namespace").text().unwrap_or(&input.namespace), name)))
}

/// A Repository serves only its own namespace, so one from another is copied.
pub(super) fn use_git(batch: &mut Batch, input: &Input, reference: &Field, draft: &mut Draft) -> Result<(), Note> {
    let name = match follow(batch, Kind::GitRepository, input, reference)? {
        (name, Some(source)) => repository_in(batch, source, draft.namespace())
            .map_err(|_| reference.refuse(format_args!("GitRepository {name} is not converted")))?,
        (name, None) => {
            reference.note(
                ActionNeeded,
                format_args!(
                    "GitRepository {name} is not in the input; add it, or make that Repository beside the Application"
                ),
            );
            name.to_owned()
        }
    };
    draft.set("source.repositoryRef.name", name);
    Ok(())
}

/// The part of `chart` that a HelmRepository gives.
pub(super) fn chart_of(batch: &Batch, input: &Input, reference: &Field, draft: &Draft) -> Result<Value, Note> {
    let (name, source) = follow(batch, Kind::HelmRepository, input, reference)?;
    let source =
        source.ok_or_else(|| reference.refuse(format_args!("HelmRepository {name} is not in the input; add it")))?;
    let (spec, url) = (source.spec(), source.spec().get("url"));
    let address = url.value.as_str().and_then(|text| chart_repository(&url, text).ok());
    let unusable = || reference.refuse(format_args!("HelmRepository {name} has no url, or one with credentials in it"));
    let mut chart = json!({"repository": address.ok_or_else(unusable)?});
    url.take();
    // The address says the same.
    spec.get("type").accept(if chart["repository"].as_str().is_some_and(|url| url.starts_with("oci:")) {
        "oci"
    } else {
        "default"
    });
    spec.get("provider").accept("generic");
    for key in ["insecure", "passCredentials", "suspend"] {
        spec.get(key).accept(false);
    }
    if let Some(secret) = labelled_secret(&spec.get("secretRef.name"), keys::REGISTRY_CREDENTIALS, source, draft) {
        chart["secretRef"] = json!({"name": secret});
    }
    Ok(chart)
}

pub(crate) fn helm_repository(input: &Input) -> Outcome {
    if input.spec().get("url").is_used() {
        Outcome::Converted("the chart of each HelmRelease that uses it".to_owned())
    } else {
        Outcome::Skipped("it becomes part of an Application, and no converted HelmRelease uses it")
    }
}
