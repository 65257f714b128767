//! Flux's image automation.

use ksync_api::keys;
use serde_json::{Value, json};

use super::{from_root, source};
use crate::batch::Batch;
use crate::draft::compact;
use crate::field::Field;
use crate::input::{Input, Kind};
use crate::leftovers::Advice;
use crate::report::Severity::{ActionNeeded, Essential, Info};
use crate::report::{Note, Outcome};

pub(super) const ADVICE: &[Advice] = &[
    ("spec.timeout", Info, "ksync's timeouts are fixed"),
    ("spec.interval", Info, "it follows the ImageRepository's"),
    ("spec.accessFrom", Info, "an ImagePolicy serves its whole namespace"),
    ("spec.provider", ActionNeeded, "a cloud identity needs a credential helper in the controller's --programs"),
    ("spec.serviceAccountName", ActionNeeded, "name the pull Secret in secretRef, or use a credential helper"),
    ("spec.certSecretRef", ActionNeeded, "add its ca.crt to the Secret with the credentials"),
    ("spec.filterTags", Essential, "a range selects among all tags"),
    ("spec.digestReflectionPolicy", Info, "a marker gets a digest if its value has one"),
    ("spec.git.commit.messageTemplate", Info, "the message lists the changed lines"),
    ("spec.git.commit.messageTemplateValues", Info, "the message lists the changed lines"),
    ("spec.git.commit.signingKey", Essential, "ksync does not sign its commits"),
];

pub(crate) fn image_policy(batch: &mut Batch, input: &Input) -> Result<Outcome, Note> {
    let (spec, mut draft) = (input.spec(), batch.start_like("ImagePolicy", input));
    let reference = spec.get("imageRepositoryRef");
    let (namespace, name) =
        (reference.get("namespace").name().unwrap_or(&input.namespace), reference.get("name").name());
    let repository = batch.find(Kind::ImageRepository, namespace, name.unwrap_or_default());
    let repository =
        repository.ok_or_else(|| reference.refuse("the ImageRepository must be beside the ImagePolicy"))?;
    let scan = repository.spec();
    draft.0.set(&["metadata", "annotations", keys::MARKER], format!("{}:{}", input.namespace, input.name));
    draft.set("image", scan.get("image").text());
    draft.set("interval", scan.get("interval").duration());
    draft.set("insecure", scan.get("insecure").flag());
    draft.set(
        "secretRef.name",
        batch.secret(&scan.get("secretRef.name"), keys::REGISTRY_CREDENTIALS, repository, draft.namespace()),
    );
    if !scan.get("provider").accept("generic") && scan.get("provider").is_set() {
        draft.set("serviceAccountName", batch.options.service_account.as_deref());
    }
    [&scan, &spec].iter().for_each(|own| own.accept_off(&["suspend"]));
    let exclusions = scan.get("exclusionList");
    if !exclusions.accept(json!([r"^.*\.sig$"])) && exclusions.is_set() || scan.value["suspend"] == true {
        reference.note(Essential, format_args!("something essential of {repository} is lost"));
    }
    draft.set(
        "policy",
        choice(&spec).ok_or_else(|| {
            spec.get("policy").refuse("ksync chooses the highest version, or the last tag in ascending order")
        })?,
    );
    Ok(batch.add_as_result(draft))
}

fn choice(spec: &Field) -> Option<Value> {
    if let Some(range) = spec.get("policy.semver.range").text() {
        return Some(json!({"semver": {"range": range}}));
    }
    let order =
        ["alphabetical", "numerical"].into_iter().find(|order| spec.get("policy").get(order).value.is_object())?;
    spec.get("policy").get(order).get("order").text().is_none_or(|direction| direction == "asc").then_some(())?;
    let regex = spec.get("filterTags.pattern").text().unwrap_or(".*");
    // Without it, Flux sorts by the whole tag.
    let extract =
        spec.get("filterTags.extract").text().or((order == "numerical" && regex.contains('(')).then_some("$0"));
    Some(
        json!({"tagPattern": compact([("regex", regex.into()), ("order", order.into()), ("extract", extract.into())])}),
    )
}

pub(crate) fn image_automation(batch: &mut Batch, input: &Input) -> Result<Outcome, Note> {
    let (spec, mut draft) = (input.spec(), batch.start_like("Repository", input));
    source::copy_into(batch, input, &spec.get("sourceRef"), &mut draft)?;
    let (checkout, push) = (spec.get("git.checkout.ref.branch").text(), spec.get("git.push.branch"));
    draft.set("git.revision", checkout);
    draft.set("pollInterval", spec.get("interval").duration());
    if push.text().is_some_and(|branch| draft.0["spec"]["git"]["revision"] != branch) {
        push.note(ActionNeeded, "the branch must exist, and ksync does not rebase it");
    }
    let settings = compact([
        ("branch", push.text().into()),
        ("path", spec.get("update.path").text().map(from_root).into()),
        ("authorName", spec.get("git.commit.author.name").text().into()),
        ("authorEmail", spec.get("git.commit.author.email").text().into()),
    ]);
    draft.0.set(&["spec", "imageUpdate"], settings);
    spec.get("update.strategy").accept("Setters");
    spec.get("suspend").accept(false);
    Ok(batch.add_as_result(draft))
}
