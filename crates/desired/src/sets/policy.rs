//! What a value from git or from a pull request may decide: no more than a `.ksync.yaml`.

use ksync_api::{ApplicationSpec, Repository};
use ksync_generate::Candidate;
use kube::ResourceExt;
use serde_json::Value;

use super::SetInputs;
use crate::config_file::decode;
use crate::git_policy::{Switch, forbidden_switches, source_fields};

const CHOSEN: &str = "is chosen by a value from git or from a pull request";

/// The error starts with the field.
pub(super) fn admit(candidate: &Candidate<'_>, inputs: &SetInputs) -> Result<ApplicationSpec, String> {
    let name = |field: &[String]| field.iter().fold("spec".to_owned(), |name, part| format!("{name}.{part}"));
    let spec: ApplicationSpec =
        decode(candidate.spec).map_err(|(field, problem)| format!("{} {problem}", name(&field)))?;
    let Some(trusted) = candidate.trusted_spec else { return Ok(spec) };
    let is_chosen = |pointer: &str| {
        let [own, trusted] = [candidate.spec, trusted].map(|spec| spec.pointer(pointer).unwrap_or(&Value::Null));
        own != trusted
    };
    if is_chosen("/serviceAccountName") {
        return Err(format!("spec.serviceAccountName {CHOSEN}, which is never allowed. Write it in the set"));
    }
    // A Repository that the value has chosen must not bring its own policy.
    let own = spec.source.repository().filter(|_| !is_chosen("/source/repositoryRef"));
    let (wanted, none) = (candidate.repository.or(own), Repository::default());
    let mut all = inputs.repositories.iter().map(|(repository, _)| repository);
    let repository = all.find(|repository| repository.metadata.name.as_deref() == wanted).unwrap_or(&none);
    let refusal = |field: &[String], allowance: &str| {
        let place = wanted
            .map_or("the Application's Repository".to_owned(), |_| format!("Repository/{}", repository.name_any()));
        Err(format!(
            "{} {CHOSEN}. Write it in the set, or set spec.applicationPolicy.{allowance} on {place}",
            name(field)
        ))
    };
    for Switch { field, allowance } in forbidden_switches(&spec, repository) {
        // The program's variables are as free as a chart's values.
        let end = if field.last().is_some_and(|last| last == "plugin") { "/name" } else { "" };
        if is_chosen(&format!("/{}{end}", field.join("/"))) {
            return refusal(&field, allowance);
        }
    }
    // Without a cluster, it would deploy to the one that holds the set.
    if spec.destination.cluster.is_none()
        && is_chosen("/destination/cluster")
        && !repository.spec.application_policy.allow_clusters.iter().any(|one| one == "in-cluster")
    {
        return refusal(&["destination".to_owned(), "cluster".to_owned()], "allowClusters");
    }
    for (source, field) in spec.each_source().zip(source_fields(&spec)) {
        let Some(chart) = source.chart().filter(|chart| chart.secret_ref.is_some()) else { continue };
        let is_own = ["repository", "secretRef"]
            .iter()
            .all(|key| !is_chosen(&format!("/{}/render/helm/chart/{key}", field.join("/"))));
        let host = ksync_source::ChartHost::of(chart).map(|host| host.to_string()).unwrap_or_default();
        if !is_own
            && !repository
                .spec
                .application_policy
                .allow_credential_hosts
                .iter()
                .any(|allowed| allowed.eq_ignore_ascii_case(&host))
        {
            return refusal(&[field, vec!["render.helm.chart.secretRef".to_owned()]].concat(), "allowCredentialHosts");
        }
    }
    Ok(spec)
}
